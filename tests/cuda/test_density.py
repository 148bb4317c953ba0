"""What MeanShift and OPTICS leave to the GPU, and how often they wait for it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from arrayclust import OPTICS, MeanShift
from arrayclust._core.backend import to_host
from arrayclust._neighbors.choice import GPU_CORES
from arrayclust.density.optics.kernels import UPDATES_BY_SEARCH
from tests.cuda.syncs import counting_syncs
from tests.data import blobs
from tests.density import reachability_reference as naive
from tests.density.test_mean_shift import naive_centers
from tests.density.test_optics import assert_same_order

emulated = pytest.mark.parametrize(
    "gpu", [pytest.param("emulated", marks=pytest.mark.cuda_source)], indirect=True
)


@emulated
@pytest.mark.parametrize(("n_columns", "bin_seeding"), [(2, False), (2, True), (14, False)])
def test_a_step_of_mean_shift_waits_once_and_for_two_numbers(gpu, n_columns, bin_seeding):
    X, waits = np.zeros((150, n_columns)), []
    X[:, :2] = np.random.default_rng(0).random((150, 2))
    for max_iter in 1, 3:
        model = MeanShift(bandwidth=0.3, bin_seeding=bin_seeding, max_iter=max_iter)
        with counting_syncs() as syncs:
            model.fit(gpu.put(X))
        assert model.n_iter_ == max_iter
        waits.append([size for _, size in syncs])
    assert len(waits[1]) - len(waits[0]) == waits[1].count(2) - waits[0].count(2) == 2, waits


def test_mean_shift_finds_the_modes_of_the_definition(gpu):
    X = blobs(100, 2, 4)
    model = MeanShift(bandwidth=1.5).fit(gpu.put(X))
    assert_allclose(to_host(model.cluster_centers_), naive_centers(X, 1.5), atol=1e-12)


@pytest.mark.parametrize("name", ["blobs", "lattice", "offset"])
@pytest.mark.parametrize("p", [1, 2])
def test_optics_orders_by_core_distances_from_the_gpu(gpu, launched, force, name, p):
    X = naive.INPUTS[name]
    weights = np.random.default_rng(0).integers(1, 5, len(X)) / 2 if p == 1 else None
    small = OPTICS(p=p).fit(gpu.put(X), sample_weight=weights)
    assert "kth.kth_key" not in launched
    force(GPU_CORES, True)
    model = OPTICS(p=p).fit(gpu.put(X), sample_weight=weights)
    assert "kth.kth_key" in launched
    assert_same_order(model, naive.optics(naive.distances(X, p), 5, weights=weights))
    assert_array_equal(to_host(model.reachability_), to_host(small.reachability_))


def test_optics_measures_wide_rows_that_wait_on_the_gpu(gpu, launched, force):
    force(UPDATES_BY_SEARCH, True)
    X = naive.INPUTS["wide"]
    assert_same_order(OPTICS().fit(gpu.put(X)), naive.optics(naive.distances(X), 5))
    assert launched.count("brute_knn.collect") > 1
