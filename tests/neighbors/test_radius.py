"""Every radius index, against a full matrix of distances."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from arrayclust._core.backend import HOST, to_host
from arrayclust._core.threads import thread_limit
from arrayclust._neighbors import WithinRadius, index_for, thin_out
from arrayclust._neighbors.brute.radius import TILE_SIDE
from arrayclust._neighbors.choice import BIT_SCREEN, NARROW_COLUMNS
from arrayclust._neighbors.kdtree.bits import BIT_METRICS, BitRadius
from arrayclust._neighbors.kdtree.quantized import PRINCIPAL_AXES
from arrayclust._neighbors.kdtree.radius import TASK_LEAVES
from arrayclust.density.dbscan.clusters import core_mask
from arrayclust.distances.distinct import distinct_rows
from arrayclust.distances.kernels import array_api
from arrayclust.distances.metric import Metric
from arrayclust.distances.points import Points

WIDTHS = [1, 2, 5, 7, 8, 33, 100]


@pytest.fixture(autouse=True)
def small_pieces(force):
    force(TILE_SIDE, 170)
    force(TASK_LEAVES, 2)


def index_of(X, eps, **options):
    return index_for(Points(X), WithinRadius(float(eps), **options))


def distances(A, B):
    A, B = A.astype(np.float64), B.astype(np.float64)
    return np.sqrt(sum((a[:, None] - b) ** 2 for a, b in zip(A.T, B.T, strict=True)))


def clumps(n_rows, n_columns, seed=0):
    """Rows near a plane, at uneven densities, so that every radius leaves something to find."""
    rng = np.random.default_rng(seed)
    flat = rng.normal(size=(n_rows, 2)) * rng.choice([0.2, 1], (n_rows, 1))
    flat += rng.uniform(-6, 6, (5, 2))[rng.integers(5, size=n_rows)]
    return flat @ rng.normal(size=(2, n_columns)) + rng.normal(0, 0.05, (n_rows, n_columns))


def lowest_labels(near, labels):
    lowest = np.where(near & (labels >= 0), labels, 10**9).min(axis=1)
    return np.where(lowest < 10**9, lowest, -1)


def check_queries(X, eps, backend, limit=6):
    check_with_one_index(X, eps, backend, limit)
    if backend is HOST and X.shape[1] > NARROW_COLUMNS:
        with PRINCIPAL_AXES.forced(True):  # as for many rows
            check_with_one_index(X, eps, backend, limit)


def check_with_one_index(X, eps, backend, limit):
    check_index(index_of(backend.put(X), eps), distances(X, X) <= eps, backend, limit)


def check_index(index, near, backend, limit):
    X, rng = to_host(index.points.X), np.random.default_rng(1)
    counts = index.count(float(limit))
    np.testing.assert_array_equal(to_host(counts), np.minimum(near.sum(axis=1), limit))

    members = rng.random(len(X)) < 0.7
    expected = np.full(len(X), -1)
    expected[members] = connected_components(near[members][:, members])[1]
    found = index.components(backend.put(members))
    np.testing.assert_array_equal(to_host(found), expected)

    labels = np.where(members, rng.integers(20, size=len(X)), -1)
    found = index.lowest_label(backend.put(labels.copy()))
    expected = lowest_labels(near, labels)
    np.testing.assert_array_equal(to_host(found), np.where(members, labels, expected))
    queries = index.points.like(backend.put(X[::-2].copy()))
    found = index.lowest_label(backend.put(labels), queries)
    np.testing.assert_array_equal(to_host(found), expected[::-2])


@pytest.mark.parametrize("n_columns", WIDTHS)
def test_queries_with_a_pair_at_exactly_eps(backend, n_columns):
    X = clumps(330, n_columns).astype(np.float32 if n_columns % 2 else np.float64)
    check_queries(X, np.sort(distances(X, X), axis=None)[8 * len(X)], backend)


@pytest.mark.parametrize("n_columns", [2, 5, 40])
@pytest.mark.parametrize(("share", "limit"), [(0.001, 3), (0.02, 30), (0.3, 400), (1, 1400)])
def test_deep_trees_at_every_radius(instruction_set, n_columns, share, limit):
    X = clumps(700 if n_columns > 5 else 1500, n_columns, seed=2)
    check_queries(X, np.quantile(distances(X[:200], X[200:]), share), HOST, limit)


@pytest.mark.parametrize("n_columns", [3, 24])
@pytest.mark.parametrize("eps", [1, np.nextafter(1, 0), np.sqrt(2), np.sqrt(3)])
def test_lattices_and_piles_are_all_ties(backend, n_columns, eps):
    rng = np.random.default_rng(0)
    X = rng.integers(7, size=(170, 3)) if n_columns == 3 else rng.random((170, n_columns)) < 0.1
    check_queries(X.astype(np.float32), eps, backend)


def check_bits(X, metric):
    """At radii that some pairs meet exactly, from none to all of them."""
    points = Points(X, Metric(metric))
    apart = array_api.distance_tile(points, points)
    for eps in [*np.quantile(apart, [0, 0.01, 0.05, 0.5], method="lower"), np.inf]:
        with BIT_SCREEN.forced(True):
            index = index_for(points, WithinRadius(float(eps)))
        assert isinstance(index, BitRadius)
        check_index(index, apart <= eps, HOST, 6)


@pytest.mark.parametrize("metric", BIT_METRICS)
@pytest.mark.parametrize("n_columns", [3, 64, 300])
def test_bits_with_pairs_at_exactly_eps(instruction_set, metric, n_columns):
    rng = np.random.default_rng(0)
    patterns = rng.random((6, n_columns)) < np.linspace(0, 0.9, 6)[:, None]
    flipped = rng.random((270, n_columns)) < rng.uniform(-0.02, 0.1, (270, 1))
    check_bits((patterns[rng.integers(6, size=270)] ^ flipped).astype(np.float32), metric)


@pytest.mark.parametrize("levels", [[-1, 1], [0, 0.5, 1, 1e300]])
def test_hamming_screens_other_values_than_bits(instruction_set, levels):
    places = np.digitize(clumps(200, 40), [0, 2, 5][: len(levels) - 1])
    check_bits(np.array(levels, float)[places], "hamming")


def test_hamming_queries_may_hold_values_that_the_bits_do_not(force):
    force(BIT_SCREEN, True)
    points = Points(np.eye(40), Metric("hamming"))
    index, queries = index_for(points, WithinRadius(0.0)), np.eye(40)
    queries[::2] *= 2
    found = index.lowest_label(np.arange(40), points.like(queries))
    np.testing.assert_array_equal(found, np.where(np.arange(40) % 2, np.arange(40), -1))


@pytest.mark.parametrize("n_columns", [2, 17])
@pytest.mark.parametrize("kind", ["tiny", "huge", "offset", "outliers", "far groups", "halving"])
def test_awkward_coordinates(backend, n_columns, kind):
    X, unit = clumps(160, n_columns), {"tiny": 1e-30, "huge": 1e30}.get(kind, 1)
    eps = np.quantile(distances(X, X), 0.04) * unit
    X *= unit
    if kind == "offset":
        X = (X + 6.4e6).astype(np.float32)
    elif kind == "outliers":
        X[:6], X[6] = 1e30, -1e100
    elif kind == "far groups":
        X[:, 0] += 1.7e9 * (np.arange(len(X)) % 3)
    elif kind == "halving":
        X[:, 0] = 2.0 ** np.arange(-80, 80)
    check_queries(X, eps, backend)


@pytest.mark.parametrize("n_columns", [2, 20])
@pytest.mark.parametrize("limit", [4.0, 150.0])
def test_weighted_counts(backend, n_columns, limit):
    X, weights = clumps(300, n_columns), np.random.default_rng(0).integers(8, size=300) / 4
    apart = distances(X, X)
    eps = float(np.quantile(apart, limit / 300))
    counts = index_of(backend.put(X), eps).count(limit, backend.put(weights))
    np.testing.assert_array_equal(to_host(counts), np.minimum((apart <= eps) @ weights, limit))


def test_fractions_that_make_a_whole_reach_the_limit(backend):
    index, weights = index_of(backend.put(np.zeros((10, 1))), 1), backend.put(np.full(10, 0.1))
    assert np.all(to_host(core_mask(index, 1, weights)))


@pytest.mark.parametrize("n_columns", [1, 3, 30])
@pytest.mark.parametrize("weighted", [False, True])
def test_sums(backend, n_columns, weighted):
    X, rng = clumps(400, n_columns), np.random.default_rng(0)
    weights = rng.random(len(X)) if weighted else np.ones(len(X))
    radius = np.quantile(distances(X, X), 0.3)
    index = index_of(backend.put(X), radius, needs_sums=True)
    terms = backend.put(np.column_stack([X * weights[:, None], weights]))
    for centers in X[:70] + 0.01, np.vstack([X[:2], X[:1] + 1e6]):
        near = (distances(centers, X) <= radius) * weights
        sums = to_host(index.sums(terms, Points(backend.put(centers))))
        np.testing.assert_allclose(sums[:, -1], near.sum(axis=1), rtol=1e-13)
        totals = np.maximum(sums[:, -1:], 1e-300)
        np.testing.assert_allclose(sums[:, :-1] / totals, near @ X / totals, atol=1e-12)


@pytest.mark.parametrize("n_columns", [2, 30])
def test_thinning_is_greedy(instruction_set, n_columns):
    X = clumps(400, n_columns)
    apart = distances(X, X)
    radius, kept = np.quantile(apart, 0.03), []
    for row in range(len(X)):
        if np.all(apart[row, kept] > radius):
            kept.append(row)
    assert np.flatnonzero(thin_out(X, radius)).tolist() == kept


@pytest.mark.parametrize("n_columns", [2, 16])
def test_threads_that_race_to_join_agree(n_columns):
    X, members = clumps(20_000, n_columns), np.ones(20_000, bool)
    results = []
    for n_jobs in 1, 4, 7:
        with thread_limit(n_jobs):
            results.append(index_of(X, 0.016 * n_columns).components(members))
    assert 10 < results[0].max() < 15_000
    np.testing.assert_array_equal(results[1:], [results[0]] * 2)


def test_more_leaves_than_remember_each_other():
    rng = np.random.default_rng(0)
    along = np.cumsum(rng.choice([0.5, 2], 280_000, p=[0.99, 0.01]))
    X = (along[:, None] * np.full(8, 8**-0.5)).astype(np.float32)
    found = index_of(X, 1).components(np.ones(len(X), bool))
    np.testing.assert_array_equal(found, np.cumsum(np.diff(along, prepend=along[0]) > 1))


def test_distinct_rows():
    first, numbers = distinct_rows(np.array([[0.0, -1], [2, 3], [-0.0, -1], [2, 3], [3, 2]]))
    assert (first.tolist(), numbers.tolist()) == ([0, 1, 4], [0, 1, 0, 1, 2])
    gaps = np.array([[np.nan, 1], [1, np.nan], [-np.nan, 1], [1, 1]])
    assert distinct_rows(gaps)[1].tolist() == [0, 1, 0, 2]
