"""The k-means kernels of every backend against brute force, on data that strains the filters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from arrayclust._core.as_rows import as_rows
from arrayclust._core.backend import to_host
from arrayclust._core.rows import Block
from arrayclust._ext.dispatch import SUPPORTED
from arrayclust.partition.kmeans.kernels import (
    block_inertia,
    cpu,
    groups,
    lloyd_step,
    nearest_centers,
)
from arrayclust.partition.kmeans.seeding import kmeans_plusplus
from tests.data import blobs
from tests.partition.kmeans.reference import assert_nearest, cluster_sums, squared_distances, unit


def with_outliers(X, rng):
    X[rng.choice(len(X), 5)] *= 1e12
    return X


def far_apart(X, rng):
    return X * 1e-4 + 1e4 * rng.integers(3, size=(len(X), 1))


STRAINS = {
    "plain": lambda X, rng: X,
    "timestamps": lambda X, rng: X * 100 + 1.7e9,
    "float32-utm": lambda X, rng: (X * 3 + 5e6).astype(np.float32),
    "float32-tiny": lambda X, rng: (X * 1e-30).astype(np.float32),
    "float32-huge": lambda X, rng: (X * 1e30).astype(np.float32),
    "outliers": with_outliers,
    "heavy-tails": lambda X, rng: np.exp(1.5 * X),
    "tight-groups-far-apart": far_apart,
    "uneven-columns": lambda X, rng: X * 10.0 ** rng.integers(-6, 6, X.shape[1]),
}


@pytest.fixture(params=["quantized", "direct", "groups"])
def either_way(request, force):
    """Inputs this small would seldom be quantized, and larger ones always."""
    is_quantized = request.param == "quantized"
    if not is_quantized and request.node.callspec.params.get("backend") not in (None, *SUPPORTED):
        pytest.skip("only the CPU kernels have this choice")
    force(cpu.QUANTIZED_ROWS, is_quantized)
    if request.param == "groups" and any(word in request.node.name for word in ("seeding", "few")):
        pytest.skip("these never meet groups")
    force(groups.GROUPS, request.param == "groups")
    force(cpu.BOXES, False if request.param == "groups" else None)


pytestmark = pytest.mark.usefixtures("either_way")


@pytest.mark.parametrize("strain", STRAINS)
@pytest.mark.parametrize(("n_columns", "n_centers"), [(1, 21), (3, 50), (2, 2), (6, 50), (37, 19)])
def test_steps_match_brute_force(backend, strain, n_columns, n_centers):
    rng = np.random.default_rng(n_columns)
    X = STRAINS[strain](blobs(5003 if n_columns < 5 else 1003, n_columns), rng)
    weights = rng.integers(0, 4, len(X)) * 0.7
    block = Block(backend.put(X), backend.put(weights))
    centers = X[:n_centers].astype(np.float64)
    for _ in range(5):
        sums = [to_host(part) for part in lloyd_step(block, backend.put(centers), False)]
        labels = to_host(nearest_centers(block, backend.put(centers), False))
        assert_nearest(X, centers, labels)
        weight, offset, scatter = cluster_sums(X, weights, centers, labels)
        assert_allclose(sums[0], weight, rtol=1e-10)
        assert np.all(abs(sums[1] - offset) <= 1e-10 * np.sqrt(weight * scatter)[:, None])
        assert_allclose(sums[2], scatter, rtol=1e-9)
        fresh = Block(block.X, block.weights)
        assert block_inertia(fresh, backend.put(centers), False) == pytest.approx(
            scatter.sum(), rel=1e-9, abs=0
        )
        centers = centers + offset / np.where(weight > 0, weight, 1)[:, None]


@pytest.mark.parametrize("n_columns", [2, 20])
def test_ties_go_to_the_lowest_center(backend, n_columns):
    X = np.random.default_rng(0).integers(0, 4, (2500, n_columns)).astype(np.float32)
    centers = np.vstack([X[:12], X[:12]]).astype(np.float64)
    block, expected = Block(backend.put(X)), squared_distances(X, centers).argmin(axis=1)
    assert_array_equal(to_host(nearest_centers(block, backend.put(centers), False)), expected)
    lloyd_step(block, backend.put(centers), False)
    assert_array_equal(to_host(nearest_centers(block, backend.put(centers), False)), expected)


@pytest.mark.parametrize("n_columns", [2, 5])
def test_centers_may_jump_anywhere_between_steps(backend, n_columns):
    X, rng = blobs(2100, n_columns), np.random.default_rng(0)
    block = Block(backend.put(X))
    for spread in (3, 1e9, 1e-9, 40, 3, 3):
        centers = rng.standard_normal((17, n_columns)) * spread
        sums = lloyd_step(block, backend.put(centers), False)
        assert_nearest(X, centers, nearest_centers(block, backend.put(centers), False))
        inertia = squared_distances(X, centers).min(axis=1).sum()
        assert to_host(sums.scatter).sum() == pytest.approx(inertia, rel=1e-10)


def test_four_columns_with_many_centers(instruction_set):
    X = blobs(9000, 4)
    block, centers = Block(X), X[:260].copy()
    sums, labels = lloyd_step(block, centers, False), nearest_centers(block, centers, False)
    assert_nearest(X, centers, labels)
    for found, wanted in zip(sums, cluster_sums(X, 1.0, centers, labels), strict=True):
        assert_allclose(found, wanted, atol=1e-10)


def test_a_heavy_row_leaves_no_trace_in_the_cluster_that_it_left(backend):
    X, weights = blobs(3000, 5), np.ones(3000)
    X[0], weights[0] = 50, 1e17
    block = Block(backend.put(X), backend.put(weights))
    centers = np.vstack([X[1:8], [[900] * 5]])
    lloyd_step(block, backend.put(centers), False)
    centers[-1] = 50
    sums = lloyd_step(block, backend.put(centers), False)
    expected = cluster_sums(X, weights, centers, squared_distances(X, centers).argmin(axis=1))
    for found, wanted in zip(sums, expected, strict=True):
        assert_allclose(to_host(found), wanted, rtol=1e-10)


def plain_plusplus(X, weights, n_clusters, rng):
    def draw(potentials, count):
        return np.searchsorted(
            np.cumsum(potentials), rng.random_sample(count) * potentials.sum(), "right"
        )

    chosen = [draw(weights, 1)[0]]
    while len(chosen) < n_clusters:
        closest = squared_distances(X, X[chosen]).min(axis=1)
        drawn = draw(closest * weights, 2 + int(np.log(n_clusters)))
        gains = weights @ np.maximum(closest[:, None] - squared_distances(X, X[drawn]), 0)
        chosen.append(drawn[np.argmax(gains >= gains.max() * (1 - 1e-11))])
    return chosen


@pytest.mark.parametrize("strain", ["plain", "float32-utm", "outliers", "tight-groups-far-apart"])
@pytest.mark.parametrize(("n_columns", "spherical"), [(2, False), (5, False), (11, True)])
def test_seeding_draws_the_rows_of_the_plain_algorithm(backend, strain, n_columns, spherical):
    rng = np.random.default_rng(1)
    X = STRAINS["outliers" if spherical and strain != "plain" else strain](
        blobs(4200, n_columns), rng
    )
    weights = rng.integers(0, 3, len(X)).astype(np.float64)
    rows = as_rows(backend.put(X), weights, backend)
    _, found = kmeans_plusplus(rows, 12, np.random.RandomState(3), spherical)
    points = unit(X) if spherical else X
    assert_array_equal(found, plain_plusplus(points, weights, 12, np.random.RandomState(3)))


@pytest.mark.parametrize("n_columns", [5, 8, 13, 16, 64])
def test_near_ties_fall_alike_among_many_rows_and_alone(instruction_set, n_columns):
    rng = np.random.default_rng(0)
    # Rows on the diagonal are equally far from all these centers, but for rounding.
    centers = rng.permuted(np.tile(rng.normal(size=n_columns), (40, 1)), axis=1)
    X = rng.normal(size=(600, 1)) * np.ones(n_columns)
    with groups.GROUPS.forced(False):
        alone = [nearest_centers(Block(row[None]), centers, False)[0] for row in X]
    assert len(set(alone)) > 2
    assert_array_equal(nearest_centers(Block(X), centers, False), alone)


@pytest.mark.parametrize("n_rows", [1, 3, 9, 17, 65])
def test_a_few_rows_find_the_nearest_of_many_centers(instruction_set, n_rows):
    for n_columns in (3, 9, 40):
        X, centers = blobs(n_rows, n_columns), blobs(9000, n_columns, seed=1)
        assert_nearest(X, centers, nearest_centers(Block(X), centers, False))
