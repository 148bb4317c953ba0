"""The CUDA kernels of k-means against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from arrayclust import KMeans
from arrayclust._core.as_rows import as_rows
from arrayclust._core.backend import HOST, to_host
from arrayclust._core.dispatch import BACKEND
from arrayclust._core.draws import passing
from arrayclust._core.rows import Block
from arrayclust._cuda import groups, launcher
from arrayclust._cuda.filter import frame_of, to_halves
from arrayclust.partition.kmeans.kernels import array_api, lloyd_step, nearest_centers
from arrayclust.partition.kmeans.kernels import cuda as kmeans
from arrayclust.partition.kmeans.seeding import kmeans_plusplus
from arrayclust.partition.kprototypes.prototypes import (
    ColumnCosts,
    means_and_modes,
    nearest_prototypes,
)
from tests.data import blobs
from tests.partition.kmeans import test_passes as passes
from tests.partition.kmeans.reference import cluster_sums, squared_distances, unit


@pytest.fixture(params=["halves", "floats", "brute-force"])
def either_search(request, force):
    force(kmeans.FILTER, request.param != "brute-force")
    force(kmeans.TENSOR_CORES, request.param == "halves")


def assert_exact_labels(gpu, X, centers):
    labels = nearest_centers(Block(gpu.put(X)), gpu.put(centers), False)
    assert_array_equal(to_host(labels), squared_distances(X, centers).argmin(axis=1))


@pytest.mark.parametrize("strain", passes.STRAINS)
@pytest.mark.parametrize(("n_columns", "n_centers"), [(2, 70), (37, 19)])
def test_steps_match_brute_force(gpu, either_search, force, strain, n_columns, n_centers):
    force(groups.PIECE_ROWS, 50)
    rng = np.random.default_rng(n_columns)
    X = passes.STRAINS[strain](blobs(300, n_columns), rng)
    weights, centers = rng.integers(0, 4, len(X)) * 0.7, X[:n_centers].astype(np.float64)
    sums = lloyd_step(Block(gpu.put(X), gpu.put(weights)), gpu.put(centers), False)
    labels = squared_distances(X, centers).argmin(axis=1)
    weight, offset, scatter = cluster_sums(X, weights, centers, labels)
    assert_allclose(to_host(sums.weight), weight, rtol=1e-12)
    assert np.all(abs(to_host(sums.offset) - offset) <= 1e-12 * np.sqrt(weight * scatter)[:, None])
    assert_allclose(to_host(sums.scatter), scatter, rtol=1e-12)


@pytest.mark.parametrize("n_columns", [1, 3, 40])
@pytest.mark.parametrize("offset", [0, 50])
def test_rows_next_to_the_border_between_two_centers(gpu, either_search, n_columns, offset):
    rng = np.random.default_rng(n_columns)
    centers = rng.standard_normal((12, n_columns)) + offset * (np.arange(12) % 2)[:, None]
    first = rng.integers(12, size=600)
    second = squared_distances(centers, centers).argsort(axis=1)[first, 1]
    share = 0.5 + rng.choice([-1, 1], 600) * 10 ** rng.uniform(-9, -1, 600)
    X = centers[first] + share[:, None] * (centers[second] - centers[first])
    assert_exact_labels(gpu, X, centers)


@pytest.mark.parametrize("copies", [2, 12])
def test_ties_go_to_the_lowest_center(gpu, either_search, copies):
    X = np.random.default_rng(0).integers(-2, 3, (300, 3)).astype(np.float32)
    X[:100] = 0
    assert_exact_labels(gpu, X, np.tile(X[95:105], (copies, 1)).astype(np.float64))


def test_a_row_at_the_origin_of_the_filter(gpu, either_search):
    centers = np.vstack([np.eye(3), -np.eye(3), np.zeros((1, 3))])
    assert_exact_labels(gpu, np.repeat(centers, [1] * 6 + [40], axis=0), centers)


def test_centers_may_jump_out_of_the_range_of_the_filter(gpu, either_search):
    X, rng = blobs(200, 5), np.random.default_rng(0)
    block = Block(gpu.put(X))
    for spread in (3, 1e9, 1e-9, 4e3, 10.0 ** rng.integers(-3, 9, (17, 1))):
        centers = rng.standard_normal((17, 5)) * spread
        labels = nearest_centers(block, gpu.put(centers), False)
        assert_array_equal(to_host(labels), squared_distances(X, centers).argmin(axis=1))


@pytest.mark.parametrize("strain", ["plain", "float32-utm", "float32-tiny", "outliers"])
def test_the_filter_leaves_few_rows_to_brute_force(gpu, strain):
    X = passes.STRAINS[strain](blobs(400, 20), np.random.default_rng(0))
    labels = gpu.put(np.zeros(len(X), np.int32))
    rows = to_halves(placed := gpu.put(X), frame_of(placed))
    left = kmeans.label_most(rows, kmeans.Exact(placed, None, gpu.put(X[:40] * 1.0)), labels)
    assert int(left.length[0]) <= 8


@pytest.mark.parametrize("n_listed", [1, 9, 70])
def test_teams_share_the_centers_of_a_short_list(gpu, n_listed):
    X, centers = blobs(300, 2).round(), blobs(600, 2, seed=1).round()
    found = gpu.put(np.full(300, -1, np.int32))
    listed = np.arange(n_listed, dtype=np.int32) * 4, np.array([n_listed], np.int32)
    exact = kmeans.Exact(gpu.put(X), None, gpu.put(centers))
    kmeans.label_exactly(exact, kmeans.RowList(*map(gpu.put, listed)), found)
    wanted = np.full(300, -1)
    wanted[: 4 * n_listed : 4] = squared_distances(X, centers).argmin(axis=1)[: 4 * n_listed : 4]
    assert_array_equal(to_host(found), wanted)


@pytest.mark.parametrize("spherical", [False, True])
def test_centers_move_as_in_array_code(gpu, spherical):
    centers, offsets = unit(blobs(5, 40)), blobs(5, 40, seed=1)
    # One cluster is empty, one cancels out, and one moves by rounding alone.
    offsets[:3] = 0 * centers[0], -2 * centers[1], 1e-15 * centers[2]
    sums = array_api.ClusterSums(np.array([0, 2, 1, 3, 0.5]), offsets, np.arange(5.0))
    for span in slice(0, 5), slice(2, 3):
        given = centers[span], array_api.ClusterSums(*(part[span] for part in sums))
        wanted = array_api.move_centers(*given, spherical)
        placed = gpu.put(given[0]), array_api.ClusterSums(*map(gpu.put, given[1]))
        found = kmeans.move_centers(*placed, spherical)
        assert_allclose(to_host(found.centers), wanted.centers, rtol=1e-14)
        assert_allclose(found[1:], wanted[1:], rtol=1e-14)


def test_spherical_labels(gpu, either_search):
    X = blobs(200, 6) * np.random.default_rng(0).uniform(0.01, 100, (200, 1))
    labels = nearest_centers(Block(gpu.put(X)), gpu.put(unit(X[:9])), True)
    assert_array_equal(to_host(labels), squared_distances(unit(X), unit(X[:9])).argmin(axis=1))


@pytest.mark.parametrize(("strain", "spherical"), [("float32-utm", False), ("outliers", True)])
def test_seeding_draws_the_rows_of_the_plain_algorithm(
    gpu, either_search, force, strain, spherical
):
    force(kmeans.SEEDING_ROWS, 300)
    rng = np.random.default_rng(1)
    X = passes.STRAINS[strain](blobs(1000, 5), rng)
    weights = rng.integers(0, 3, len(X)).astype(np.float64)
    rows = as_rows(gpu.put(X), weights, gpu)
    _, found = kmeans_plusplus(rows, 12, np.random.RandomState(3), spherical)
    points = unit(X) if spherical else X
    assert_array_equal(found, passes.plain_plusplus(points, weights, 12, np.random.RandomState(3)))


def test_more_candidates_than_a_tile_holds(gpu, either_search):
    X = blobs(150, 3)
    block = Block(gpu.put(X))
    closest = kmeans.ClosestDistances(block, False, 2)
    closest.add(block, gpu.put(X[:1]), None)
    before, trials = squared_distances(X, X[:1]), squared_distances(X, X[1:20])
    gains = closest.gains(block, gpu.put(X[1:20]))
    assert_allclose(to_host(gains), np.maximum(before - trials, 0).sum(axis=0))
    closest.add(block, gpu.put(X[19:20]), 18)
    assert_allclose(
        to_host(closest.potential(block)), np.minimum(before[:, 0], trials[:, 18]).sum()
    )


@pytest.mark.parametrize("chunk", [2, 400])
def test_draws_land_on_rows_with_potential(gpu, force, chunk):
    force(kmeans.SEEDING_ROWS, chunk)
    weights = np.random.default_rng(0).integers(0, 3, 700).astype(np.float64)
    weights[:9] = weights[300:420] = weights[-5:] = 0
    block = Block(gpu.put(np.zeros((700, 1))), gpu.put(weights))
    targets = np.array([0, 0.5, 1, weights[:300].sum(), weights.sum() - 1, weights.sum(), np.inf])
    found = kmeans.ClosestDistances(block, False, 2).draw(block, gpu.put(targets))
    assert_array_equal(to_host(found), passing(weights, targets))


def test_seeding_runs_out_of_distinct_rows(gpu):
    X = np.repeat([[0.0], [1.0], [5.0]], 4, axis=0)
    found, wanted = (
        kmeans_plusplus(as_rows(backend.put(X), None, backend), 5, np.random.RandomState(0))[1]
        for backend in (gpu, HOST)
    )
    assert_array_equal(found, wanted)
    assert len(set(X[found, 0])) == 3


@pytest.mark.parametrize(("turn_cost", "copies"), [(None, 2), (8000, 2), (8000, 9)])
def test_small_grids_and_short_turns(gpu, either_search, force, turn_cost, copies):
    force(launcher.GPU_THREADS, 64)
    force(launcher.TURN_COST, turn_cost)
    X = np.random.default_rng(0).integers(-2, 3, (450, 4)).astype(np.float32)
    assert_exact_labels(gpu, X, np.tile(X[:10], (copies, 1)).astype(np.float64))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_that_start_off_a_wide_load(gpu, dtype):
    values = blobs(201, 4).astype(dtype).ravel()
    X, centers = values[1:801].reshape(200, 4), blobs(5, 4)
    placed = gpu.xp.reshape(gpu.put(values)[1:801], X.shape)
    labels = nearest_centers(Block(placed), gpu.put(centers), False)
    assert_array_equal(to_host(labels), squared_distances(X, centers).argmin(axis=1))


@pytest.mark.parametrize("kernels", ["cuda", "array_api"])
def test_the_passes_of_k_prototypes(gpu, force, kernels):
    force(groups.PIECE_ROWS, 20)
    rng, n_levels = np.random.default_rng(0), np.array([0, 3, 0, 40])
    X = np.where(n_levels, rng.integers(0, n_levels + (n_levels == 0), (300, 4)), blobs(300, 4))
    prototypes, weights = X[:19].copy(), rng.integers(0, 3, 300) * 0.5
    X[rng.random(X.shape) < 0.2] = np.nan
    factors = np.array([1, 0.7, 2, 3])
    terms = np.where(n_levels, X[:, None] != prototypes, (X[:, None] - prototypes) ** 2)
    costs = np.where(np.isnan(X)[:, None], 0, terms) @ factors
    with BACKEND.forced(kernels):
        labels, least = nearest_prototypes(gpu.put(X), prototypes, ColumnCosts(factors, n_levels))
        found = means_and_modes(gpu.put(X), gpu.put(weights), labels, 20, n_levels)
    assert_array_equal(to_host(labels), costs.argmin(axis=1))
    assert_allclose(to_host(least), costs.min(axis=1), rtol=1e-14)
    assert_allclose(found, means_and_modes(X, weights, to_host(labels), 20, n_levels), rtol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_fit_matches_the_cpu_and_repeats_its_bits(gpu, launched, force, metric):
    force(kmeans.FILTER, True)
    force(kmeans.TENSOR_CORES, True)
    X, model = (
        blobs(300, 30).astype(np.float32),
        KMeans(9, metric=metric, random_state=0, max_iter=4),
    )
    labels, centers = model.fit(X).labels_, model.cluster_centers_
    first = to_host(model.fit(gpu.put(X)).cluster_centers_), model.inertia_
    assert {"labels.by_halves", "plusplus.mark_by_halves"} <= set(launched)
    assert_array_equal(to_host(model.labels_), labels)
    assert_allclose(first[0], centers, rtol=1e-6)
    assert_array_equal(to_host(model.fit(gpu.put(X)).cluster_centers_), first[0])
    assert model.inertia_ == first[1]
