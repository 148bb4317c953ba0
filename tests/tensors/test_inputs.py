"""Tensors as users hold them, and the way back."""

import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone

import arrayclust
from arrayclust import DBSCAN, GaussianHMM, GaussianMixture, KMeans, metrics
from arrayclust._core import tensors
from arrayclust._core.tensors import Origin, viewed
from tests.contract import through_pickle
from tests.tensors.test_public_names import LABELS, X

SMALL = np.round((X - 1000) * 8)


def kmeans(**settings):
    return KMeans(3, random_state=0, **settings)


def test_neither_library_is_imported():
    program = """
import sys, arrayclust
for xp in None, "auto", "torch", "jax.numpy":
    arrayclust.KMeans(2, xp=xp).fit([[0], [1], [5]]).predict([[2]])
    arrayclust.pairwise_distances([[0], [1]], xp=xp)
assert not {"torch", "jax", "cupy"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_view_copies_nothing(library):
    tensor = library.put(X)
    assert np.shares_memory(viewed(tensor), viewed(tensor))


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float16", "int8", "bool"])
def test_narrow_types(library, dtype):
    tensor = library.put(SMALL, dtype)
    values = np.array(tensor.tolist(), "f4" if "float" in dtype else "f8")
    found, wanted = (KMeans(2, random_state=0).fit(data) for data in (tensor, values))
    library.assert_returned(found.cluster_centers_, wanted.cluster_centers_)
    assert found.inertia_ == wanted.inertia_


def test_bfloat16_in_a_numpy_array(jax):
    found = kmeans().fit(SMALL.astype(jax.numpy.bfloat16)).cluster_centers_
    assert_array_equal(found, kmeans().fit(SMALL).cluster_centers_, strict=True)


def test_xp_may_name_the_library(library):
    wanted = kmeans().fit(X)
    for xp in library.xp, library.xp.__name__, "auto", np:
        assert clone(kmeans(xp=xp)).fit(library.put(X)).inertia_ == wanted.inertia_
        assert_array_equal(kmeans(xp=xp).fit(X).labels_, wanted.labels_, strict=True)
        assert metrics.silhouette_score(X, LABELS, xp=xp) == metrics.silhouette_score(X, LABELS)


def test_parameters_may_be_tensors_and_stay_so(library):
    init, wanted = library.put(X[::40]), KMeans(3, init=X[::40]).fit(X)
    model = KMeans(3, init=init).fit(X)
    assert model.init is init
    assert_array_equal(model.cluster_centers_, wanted.cluster_centers_, strict=True)
    assert_array_equal(through_pickle(model).init, X[::40], strict=True)
    w, eps = np.array([1, 4], "f4"), np.array(0.25, "f4")
    found = DBSCAN(library.put(eps), metric_params={"w": library.put(w)}).fit_predict(X)
    assert_array_equal(found, DBSCAN(0.25, metric_params={"w": w}).fit_predict(X), strict=True)


def test_a_failed_fit_keeps_the_parameters_and_the_earlier_fit(library):
    model = KMeans(3, init=(init := library.put(X[::40]))).fit(library.put(X))
    with pytest.raises(ValueError, match="NaN in row 0"):
        model.fit(X * np.nan)
    assert model.init is init
    assert isinstance(model.labels_, library.type)


def test_fitted_arrays_follow_the_last_fit_and_are_made_once(library):
    model = kmeans().fit(library.put(X))
    assert model.labels_ is model.labels_
    assert type(through_pickle(model).labels_) is np.ndarray
    assert type(model.fit(X).labels_) is np.ndarray


def test_fitted_arrays_may_be_set(library):
    model, other = GaussianMixture(3, random_state=0).fit(X), GaussianMixture(3, random_state=0)
    other.fit(X).means_ = model.means_ + 1
    model.means_ = library.put(model.means_ + 1)
    assert isinstance(model.means_, library.type)
    assert model.score(X) == other.score(X)


def test_results_follow_x_alone(torch, jax):
    model = kmeans().fit(torch.tensor(X), sample_weight=jax.numpy.ones(len(X)))
    assert isinstance(model.labels_, torch.Tensor)
    assert isinstance(model.predict(jax.numpy.asarray(X)), jax.Array)
    assert type(model.predict(X.tolist())) is np.ndarray
    assert type(kmeans().fit_predict(X, sample_weight=torch.ones(len(X)))) is np.ndarray


def test_precomputed_distances(library):
    matrix, model = arrayclust.pairwise_distances(X), DBSCAN(metric="precomputed")
    library.assert_returned(model.fit_predict(library.put(matrix)), model.fit_predict(matrix))


def test_sequences_and_their_lengths(library):
    def states(*given, **lengths):
        return GaussianHMM(2, random_state=0).fit_predict(*given, **lengths)

    put, wanted = library.put, states(X, lengths=[50, 70])
    library.assert_returned(states(put(X), lengths=put(np.array([50, 70]))), wanted)
    library.assert_returned(states([put(X[:50]), put(X[50:])]), wanted)
    library.assert_returned(states(put(X.reshape(2, 60, 2))), states(X, lengths=[60, 60]))


def test_rows_in_a_list_or_a_column(library):
    rows, wanted = [library.put(row) for row in X], kmeans().fit_predict(X)
    library.assert_returned(kmeans().fit_predict(rows), wanted)
    column = np.fromiter(rows, object)
    assert_array_equal(kmeans().fit_predict(pd.Series(column)), wanted, strict=True)
    assert metrics.rand_score(list(library.put(LABELS)), LABELS) == 1


def test_frames_as_output(library):
    found, wanted = (
        kmeans().set_output(transform="pandas").fit_transform(data) for data in (library.put(X), X)
    )
    pd.testing.assert_frame_equal(found, wanted)


def test_bad_tensors_get_the_usual_messages(library):
    for data, message in (X[0], "2D array"), (X[:0], "0 sample"), (X.astype("c8"), "Complex"):
        with pytest.raises(ValueError, match=message):
            kmeans().fit(library.put(data))


@pytest.mark.filterwarnings("ignore::UserWarning")  # some layouts are in beta
def test_torch_layouts(torch):
    tensor, wanted = torch.tensor(SMALL), kmeans().fit(SMALL).inertia_
    strided = tensor.T.contiguous().T, tensor.repeat_interleave(2, 1)[:, ::2]
    quantized = torch.quantize_per_tensor(tensor, 1.0, 0, torch.qint8)
    for data in *strided, torch.nn.Parameter(tensor), tensor.to_sparse(1), quantized:
        assert kmeans().fit(data).inertia_ == wanted
    sparse = tensor.to_sparse(), tensor.to_sparse_csr(), tensor.to_sparse_csc()
    for data in *sparse, sparse[0].half(), sparse[0].bfloat16(), sparse[0].requires_grad_():
        assert isinstance(viewed(data), csr_array)
        assert (model := kmeans().fit(data)).inertia_ == wanted
        assert isinstance(model.labels_, torch.Tensor)
    nested = torch.nested.nested_tensor([tensor[:50], tensor[50:]])
    assert [len(sequence) for sequence in viewed(nested)] == [50, 70]
    with pytest.raises(ValueError, match="'meta' device"):
        kmeans().fit(tensor.to("meta"))


def test_a_sparse_tensor_keeps_the_zeros_that_it_stores(torch):
    graph = torch.sparse_coo_tensor([[0, 1], [1, 0]], [0.0, 0.0], (3, 3), check_invariants=True)
    assert DBSCAN(min_samples=2, metric="precomputed").fit_predict(graph).tolist() == [0, 0, -1]


def test_torch_gets_arrays_that_it_cannot_share(torch):
    for array in X[::-1], np.broadcast_to(X[0], (3, 2)):
        assert_array_equal(Origin("torch", torch.device("cpu")).returned(array), array)


def test_apples_gpus_get_float32(torch, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device: tensor)
    origin = Origin("torch", SimpleNamespace(type="mps"))
    assert origin.returned(np.ones(2)).dtype == torch.float32
    assert origin.returned(np.ones(2, np.int64)).dtype == torch.int64


def test_a_tensor_on_a_gpu_is_viewed_by_cupy_or_else_copied(torch, monkeypatch):
    class OnGpu(torch.Tensor):
        is_cuda = True

        def __dlpack_device__(self):
            return 2, 0

        def cpu(self):
            return self.as_subclass(torch.Tensor)

    tensor = torch.tensor(X).as_subclass(OnGpu)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(from_dlpack=lambda tensor: "view"))
    monkeypatch.setattr(tensors, "gpu_problem", lambda: None)
    assert viewed(tensor) == "view"
    monkeypatch.setattr(tensors, "gpu_problem", lambda: "no driver")
    assert_array_equal(viewed(tensor), X)


@pytest.mark.gpu
def test_a_tensor_on_a_real_gpu(torch):
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA build of PyTorch")
    tensor = torch.tensor(X, device="cuda", requires_grad=True)
    assert viewed(tensor).data.ptr == tensor.data_ptr()
    labels = kmeans().fit_predict(tensor)
    assert labels.device == tensor.device
    assert_array_equal(labels.cpu(), kmeans().fit_predict(X))


def test_jax_gets_64_bits_if_it_has_them(jax):
    with jax.enable_x64():
        found = kmeans().fit(jax.numpy.asarray(X, float)).cluster_centers_
    assert_array_equal(
        np.asarray(found), kmeans().fit(X.astype(float)).cluster_centers_, strict=True
    )


def test_a_result_that_overflows_32_bits_stays_in_numpy(jax):
    labels = np.zeros(50_000, np.int32)
    found = metrics.pair_confusion_matrix(jax.numpy.asarray(labels), labels)
    assert found[1, 1] == 50_000 * 49_999
    assert type(Origin("jax", None).returned(np.array([1e60]))) is np.ndarray
    assert isinstance(Origin("jax", None).returned(np.array([np.inf, np.nan])), jax.Array)


def test_under_jax_grad_the_clustering_is_a_constant(jax):
    def loss(rows):
        model = kmeans().fit(rows)
        return ((rows - model.cluster_centers_[model.labels_]) ** 2).sum()

    model = kmeans().fit(SMALL)
    assert_array_equal(jax.grad(loss)(SMALL), 2 * (SMALL - model.cluster_centers_[model.labels_]))
    with pytest.raises(TypeError, match=r"jax\.jit.*pure_callback"):
        jax.jit(loss)(SMALL)


def test_sparse_jax_arrays_are_refused_by_name(jax):
    from jax.experimental.sparse import BCOO

    with pytest.raises(TypeError, match=r"JAX's sparse.*todense"):
        kmeans().fit(BCOO.fromdense(X))
