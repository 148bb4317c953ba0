"""The filter changes no answer, on data that strains its bounds."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from arrayclust._core.backend import to_host
from arrayclust._cuda import launcher
from arrayclust._cuda.filter import frame_of
from arrayclust._neighbors import AllPairs, WithinRadius, index_for, spanning_tree
from arrayclust._neighbors.brute.knn import Ends
from arrayclust._neighbors.cuda import screen
from arrayclust.distances.kernels import distances_between
from arrayclust.distances.metric import Metric
from arrayclust.distances.points import Points
from tests.cuda.test_neighbors import assert_radius_queries, kruskal, radius
from tests.data import blobs
from tests.neighbors.test_brute import by_sorting, lightest_edges
from tests.partition.kmeans import test_passes as passes

N = 140


def with_codes(code, share=0.3):
    def strain(X, rng):
        X[rng.random(len(X)) < share, 0] = code
        return X

    return strain


STRAINS = {
    **passes.STRAINS,
    "codes": with_codes(-9999),
    "fill-values": with_codes(9.97e36),
    "underflow": lambda X, rng: X * 1e-161,
    "nearly-a-lattice": lambda X, rng: X.round() + 10 ** rng.uniform(-12, -2, X.shape),
    "tenths": lambda X, rng: X.round() * 0.1 + 7,
    "piles": lambda X, rng: X[np.arange(len(X)) // 20],
}
# Boxes under each norm, float32 with no boxes, and the tensor cores.
SEARCHES = {
    "euclidean": (2, Metric("euclidean", 2.0)),
    "manhattan": (3, Metric("manhattan", 1.0)),
    "unboxed": (13, Metric("chebyshev", np.inf)),
    "screened": (20, Metric("euclidean", 2.0)),
}


@pytest.fixture(autouse=True)
def screened(force):
    force(screen.SCREEN, True)


def strained(gpu, strain, n_columns, metric):
    X = STRAINS[strain](blobs(N, n_columns), np.random.default_rng(0))
    points = Points(X, metric)
    return Points(gpu.put(X), metric), distances_between(points, points)


def assert_lightest_edges(gpu, points, matrix, count):
    cores = np.sort(matrix)[:, 3] * (np.arange(N) % 2)
    ends = Ends(points, cores, (np.arange(N) // 9).astype(np.int32))
    placed = Ends(points, *map(gpu.put, ends[1:]))
    found = lightest_edges(placed, placed, count)
    assert_array_equal(list(map(to_host, found)), by_sorting(matrix, ends, ends, count))


@pytest.mark.parametrize("strain", STRAINS)
@pytest.mark.parametrize("search", SEARCHES)
def test_searches_give_the_answers_of_float64(gpu, launched, strain, search):
    points, matrix = strained(gpu, strain, *SEARCHES[search])
    assert_radius_queries(gpu, points, matrix, radius(matrix, 0.03))
    assert_lightest_edges(gpu, points, matrix, 5)
    found = index_for(points, AllPairs()).kth_distance(7)
    assert_array_equal(to_host(found), np.sort(matrix)[:, 6])
    assert ("screened_knn.least_in_groups" in launched) == (search == "screened")


@pytest.mark.parametrize("strain", STRAINS)
def test_spanning_trees_are_those_of_float64(gpu, strain):
    points, matrix = strained(gpu, strain, 2, Metric("sqeuclidean", 2.0))
    low, high, _ = kruskal(matrix)
    assert set(zip(*spanning_tree(points)[:2], strict=True)) == set(zip(low, high, strict=True))


@pytest.mark.parametrize("search", ["euclidean", "screened"])
def test_one_bit_of_eps_decides(gpu, search):
    points, matrix = strained(gpu, "plain", *SEARCHES[search])
    distance = radius(matrix, 0.1)
    for eps in 0.0, np.nextafter(distance, 0), distance, 1e300:
        counts = index_for(points, WithinRadius(eps)).count(float(N))
        assert_array_equal(to_host(counts), np.sum(matrix <= eps, axis=1))


@pytest.mark.parametrize("count", [2, 30])
def test_a_screen_in_strips_parts_and_shares(gpu, launched, force, count):
    force(screen.KEPT_PAIRS, 0)
    force(screen.STRIP_PAIRS, 1)
    force(screen.WARP_TARGETS, 50)
    force(launcher.TURN_COST, 20_000)
    force(launcher.GPU_THREADS, 1)
    points, matrix = strained(gpu, "fill-values", 13, Metric("cosine", 2.0))
    assert_lightest_edges(gpu, points, matrix, count)
    assert launched.count("screened_knn.collect") > launched.count("screened_knn.mark") == 2
    assert_radius_queries(gpu, points, matrix, radius(matrix, 0.05))
    assert launched.count("screened_radius.settle") > launched.count("screened_radius.mark") == 9


@pytest.mark.parametrize("share", [0.01, 0.2, 0.4])
def test_codes_do_not_move_the_frame(gpu, share):
    X = np.random.default_rng(0).standard_normal((1000, 4))
    frame = to_host(frame_of(gpu.put(np.where(blobs(1000, 4, 1) % 1 < share, -9999, X))))
    assert 1 / 8 <= frame[0] <= 1 / 2
    assert np.all(abs(frame[1:]) < 2)
