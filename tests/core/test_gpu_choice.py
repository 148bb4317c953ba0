"""Where ``xp`` sends a job, against a mock of the few calls that this makes to CuPy."""

import sys
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import arrayclust
from arrayclust._core import backend as module
from arrayclust._core.backend import HOST, Backend, gpu_problem, resolve_backend
from arrayclust._core.work import Work, all_pairs_work, search_work
from arrayclust._neighbors import fitted
from tests.conftest import STRICT

# Multiprocessors, the ratio of float32 to float64, and the compute capability.
GPUS = {"H100": (132, 2, "90"), "RTX 4090": (128, 64, "89"), "RTX 3060": (28, 64, "86")}


class Device:
    def __init__(self, name):
        count, ratio, self.compute_capability = GPUS[name]
        self.attributes = {"MultiProcessorCount": count, "SingleToDoublePrecisionPerfRatio": ratio}

    def __enter__(self):
        pass

    def __exit__(self, *error):
        pass


def mock_gpu(monkeypatch, name="H100", version="14.2.0"):
    cupy, device = ModuleType("cupy"), Device(name)
    cupy.__version__, cupy.cuda = version, SimpleNamespace(Device=lambda: device)
    cupy.arange = lambda n: SimpleNamespace(device=device)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    return Backend(cupy, device)


def shaped(*shape):
    return np.broadcast_to(0.0, shape)


def one_pass(n, d):
    return Work(20 * n * d)


@pytest.mark.parametrize(
    ("name", "threads", "shape", "work_of", "from_host", "from_gpu"),
    [
        ("H100", 16, (10**6, 4), all_pairs_work, True, True),
        ("H100", 16, (10**4, 4), all_pairs_work, False, True),  # small
        ("H100", 2, (10**9, 8), one_pass, False, True),  # the copy takes longer
        ("RTX 4090", 8, (10**6, 4), all_pairs_work, False, True),  # about level
        ("RTX 3060", 8, (10**6, 4), all_pairs_work, False, False),
        ("RTX 3060", 8, (10**4, 4), all_pairs_work, False, True),
        ("RTX 4090", 8, (10**6, 384), search_work, True, True),
        ("RTX 4090", 8, (10**4, 500), search_work, False, True),
        ("H100", 8, (10**7, 16), search_work, False, True),  # only the CPU prunes
    ],
)
def test_a_job_moves_only_if_that_pays(
    monkeypatch, name, threads, shape, work_of, from_host, from_gpu
):
    gpu = mock_gpu(monkeypatch, name)
    monkeypatch.setattr(module, "thread_count", lambda: threads)
    job = module.work_on(shaped(*shape), work_of)
    assert module._quicker_is_gpu(HOST, *job) == from_host
    assert module._quicker_is_gpu(gpu, *job) == from_gpu


@pytest.fixture
def looks(monkeypatch):
    """A record of each look for a GPU, which is what imports CuPy."""
    looks = []
    monkeypatch.setattr(module, "gpu_problem", lambda: looks.append(1) or "no driver")
    return looks


def test_a_small_job_does_not_look_for_a_gpu(looks):
    X = np.random.default_rng(0).normal(size=(300, 3))
    for name in "KMeans", "DBSCAN", "HDBSCAN", "MeanShift", "KMedoids", "GaussianMixture", "STING":
        model = getattr(arrayclust, name)(xp="auto")
        model.fit(X).predict(X.tolist())
    arrayclust.pairwise_distances(X, xp="auto")
    arrayclust.metrics.silhouette_score(X, X[:, 0] > 0, xp="auto")
    assert not looks


@pytest.mark.parametrize("name", ["DBSCAN", "MeanShift", "KMedoids", "GaussianMixture"])
def test_a_large_job_looks_for_a_gpu_and_does_without(looks, name):
    assert getattr(arrayclust, name)(xp="auto")._backend(shaped(10**7, 900), fit=True) is HOST
    assert looks


def test_work_that_stays_on_the_host_does_not_look_for_a_gpu(looks):
    square = shaped(10**6, 10**6)
    for metric, X in ("precomputed", square), (max, square), ("l2", csr_array(square.shape)):
        arrayclust.DBSCAN(metric=metric, xp="auto")._backend(X, fit=True)
    assert not looks


def test_rows_fitted_on_a_device_are_indexed_once_for_batches_on_the_host():
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = arrayclust.DBSCAN().fit(STRICT.put(X))
    wanted, first = model.predict(X), fitted._kept[model]
    assert_array_equal(model.predict(X[:5]), wanted[:5])
    assert fitted._kept[model] is first
    assert_array_equal(module.to_host(model.predict(STRICT.put(X))), wanted)


def test_bad_input_keeps_its_own_message():
    with pytest.raises(ValueError, match="'n_components' parameter"):
        arrayclust.GaussianMixture("many", xp="auto").fit(np.eye(3))
    with pytest.raises(ValueError, match="Expected a 2D array"):
        arrayclust.DBSCAN(xp="auto").fit(np.ones(3))


@pytest.mark.parametrize("version", ["13.6.0", "14.1.1"])
def test_an_old_cupy_is_refused_by_name(monkeypatch, version):
    gpu = mock_gpu(monkeypatch, version=version)
    for xp, input_device in ("cupy", HOST), (None, gpu):
        with pytest.raises(RuntimeError, match=f"CuPy {version} is installed, but 14.2 or later"):
            resolve_backend(xp, input_device)
    assert resolve_backend("auto", gpu) is HOST


@pytest.mark.parametrize("version", ["14.2.0", "14.10.0", "15.0.0a1"])
def test_a_newer_cupy_is_taken(monkeypatch, version):
    mock_gpu(monkeypatch, version=version)
    assert gpu_problem() is None


def test_a_large_array_goes_to_the_gpu_in_slices(monkeypatch):
    sizes = []

    class Placed(np.ndarray):
        def set(self, values):
            assert (values.dtype, values.shape) == (self.dtype, self.shape)
            sizes.append(values.nbytes)
            self[...] = values

    gpu = mock_gpu(monkeypatch)
    gpu.xp.empty = lambda shape, dtype: Placed(shape, dtype)
    monkeypatch.setattr(module, "_SLICE_BYTES", 100)
    X = np.arange(30, dtype=">f8").reshape(3, 10).T
    assert_array_equal(gpu.put(X), X)
    assert sizes == [96, 96, 48]
