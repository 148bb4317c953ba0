"""Whole estimators on the CUDA kernels: the CPU's answers, the same bits twice, and few waits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import arrayclust
from arrayclust._core import rows
from arrayclust._core.backend import backend_of, module_name, to_host
from tests.conftest import STRICT
from tests.contract import through_pickle
from tests.cuda.syncs import counting_syncs
from tests.data import blobs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

SEEDED = {"random_state": 0}
# The parameters, and a kernel that the fit must reach.
MODELS = {
    "KMeans": ({"n_clusters": 4, **SEEDED}, "groups.window_moments"),
    "MiniBatchKMeans": ({"n_clusters": 4, "max_iter": 3, **SEEDED}, "labels.by_brute_force"),
    "KPrototypes": ({"n_clusters": 4, "n_init": 1, **SEEDED}, "prototypes.tally"),
    "KMedoids": ({"n_clusters": 3, "method": "pam"}, "medoids.swap_changes"),
    "CLARANS": ({"n_clusters": 4, "num_local": 1, **SEEDED}, "medoids.two_nearest"),
    "DBSCAN": ({"eps": 0.6}, "radius.lowest_label"),
    "HDBSCAN": ({}, "spanning.find_edges"),
    "OPTICS": ({"metric": "canberra"}, "brute_knn.collect"),
    "MeanShift": ({"bin_seeding": True}, "radius_sums.sums_within"),
    "AGNES": ({"n_clusters": 4, "linkage": "single"}, "spanning.add_edges"),
    "DIANA": ({"n_clusters": 4, "metric": "minkowski", "metric_params": {"p": 3}}, None),
    "STING": ({}, "grid.count_cells"),
    "WaveCluster": ({}, "grid.label_rows"),
    "CLIQUE": ({"n_intervals": 5, "density_threshold": 0.05}, "units.unit_weights"),
    "GaussianMixture": (
        {"n_components": 3, "max_iter": 5, **SEEDED},
        "gaussian_moments.cross_moments",
    ),
    "GaussianHMM": ({"n_components": 3, "n_iter": 3, **SEEDED}, "hmm.count_xi"),
}


def fitted_arrays(model):
    fitted = {name: value for name, value in vars(model).items() if name.endswith("_")}
    return {name: to_host(value) for name, value in fitted.items() if hasattr(value, "dtype")}


def assert_repeats(model, X):
    first = fitted_arrays(model)
    for attribute, value in fitted_arrays(model.fit(X)).items():
        assert_array_equal(value, first[attribute], attribute)


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_matches_the_cpu_and_repeats_its_bits(gpu, launched, name):
    parameters, kernel = MODELS[name]
    X, new = np.split(blobs(240, 2, 4), [200])
    wanted, model = (getattr(arrayclust, name)(**parameters) for _ in range(2))
    wanted.fit(X), model.fit(gpu.put(X))
    assert kernel is None or kernel in launched
    assert backend_of(model.labels_) == gpu
    for attribute, value in fitted_arrays(wanted).items():
        assert_allclose(to_host(getattr(model, attribute)), value, 1e-7, 1e-9, err_msg=attribute)
    assert_array_equal(to_host(model.predict(gpu.put(new))), wanted.predict(new))
    assert_array_equal(through_pickle(model).predict(new), wanted.predict(new))
    assert_repeats(model, gpu.put(X))


@pytest.mark.parametrize("name", ["KMeans", "GaussianMixture", "STING"])
def test_host_rows_stream_through_a_small_gpu(gpu, launched, force, monkeypatch, name):
    force(rows.STREAMED_BLOCK_BYTES, 2000)
    monkeypatch.setattr(rows, "fits_in_memory", lambda need, backend: False)
    model, X = getattr(arrayclust, name)(**MODELS[name][0]), blobs(300, 2, 4)
    wanted = model.fit(X).labels_
    found = model.set_params(xp=module_name(gpu.xp)).fit(X).labels_
    assert MODELS[name][1] in launched
    assert isinstance(found, np.ndarray)
    assert_array_equal(found, wanted)


ITERATIVE = {
    "KMeans": lambda n: arrayclust.KMeans(9, max_iter=n, tol=0, **SEEDED),
    "k-means++": lambda n: arrayclust.KMeans(n, max_iter=1, **SEEDED),
    "MiniBatchKMeans": lambda n: arrayclust.MiniBatchKMeans(
        9, max_iter=n, tol=1e-30, max_no_improvement=None, **SEEDED
    ),
    "KPrototypes": lambda n: arrayclust.KPrototypes(4, max_iter=n, n_init=1, **SEEDED),
    "GaussianMixture": lambda n: arrayclust.GaussianMixture(3, max_iter=n, tol=0, **SEEDED),
    "GaussianHMM": lambda n: arrayclust.GaussianHMM(3, n_iter=n, tol=-np.inf, **SEEDED),
}


def assert_few_waits(name):
    X, counts = STRICT.put(np.random.default_rng(0).random((200, 2))), []
    for n_iterations in (2, 5):
        with counting_syncs() as syncs:
            ITERATIVE[name](n_iterations).fit(X)
        counts.append(len(syncs))
    assert 0 < counts[1] - counts[0] <= 3, syncs


@pytest.mark.parametrize("name", [name for name in ITERATIVE if name != "GaussianHMM"])
def test_waits_per_iteration_of_the_array_api_kernels(name):
    assert_few_waits(name)


@pytest.mark.parametrize("name", ITERATIVE)
@pytest.mark.parametrize(
    "gpu", [pytest.param("emulated", marks=pytest.mark.cuda_source)], indirect=True
)
def test_waits_per_iteration_of_the_cuda_kernels(gpu, name):
    assert_few_waits(name)


@pytest.mark.parametrize(
    "gpu", [pytest.param("emulated", marks=pytest.mark.cuda_source)], indirect=True
)
def test_dbscan_sends_nothing_large_to_the_host(gpu):
    X = gpu.put(blobs(300, 2))
    with counting_syncs() as syncs:
        arrayclust.DBSCAN().fit(X)
    # The one wait on a whole array is for the number of core rows.
    assert len([place for place, size in syncs if size > 1]) <= 1, syncs
    assert len(syncs) <= 4, syncs


@pytest.mark.large
@pytest.mark.parametrize("gpu", [pytest.param("cupy", marks=pytest.mark.gpu)], indirect=True)
@pytest.mark.parametrize(
    ("name", "shape", "parameters"),
    [
        ("KMeans", (10**6, 3), {"n_clusters": 300, "max_iter": 5, **SEEDED}),
        ("KMeans", (200_000, 130), {"n_clusters": 1000, "max_iter": 3, **SEEDED}),
        ("DBSCAN", (10**6, 2), {"eps": 0.01}),
        ("DBSCAN", (10**6, 3), {"eps": 0.5, "min_samples": 200}),
        ("DBSCAN", (30_000, 20), {"eps": 3.8}),
        ("HDBSCAN", (300_000, 3), {}),
        ("HDBSCAN", (20_000, 40), {}),
        ("GaussianMixture", (300_000, 10), {"n_components": 8, "max_iter": 5, **SEEDED}),
        ("STING", (5 * 10**6, 2), {}),
        ("CLIQUE", (10**6, 8), {"max_dimensions": 3}),
    ],
)
def test_many_blocks_at_once(gpu, name, shape, parameters):
    """Only a GPU runs blocks side by side, and only it has real tensor cores."""
    X, model = blobs(*shape), getattr(arrayclust, name)(**parameters)
    wanted = model.fit(X).labels_
    assert_array_equal(to_host(model.fit(gpu.put(X)).labels_), wanted)
    assert_repeats(model, gpu.put(X))
