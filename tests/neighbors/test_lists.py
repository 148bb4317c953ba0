import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from arrayclust._core.backend import HOST
from arrayclust._neighbors import neighbor_lists
from arrayclust._neighbors.choice import KD_TREE
from arrayclust.distances import learn_points


def points_of(X, metric="euclidean", backend=HOST, **options):
    return learn_points(X, None, backend, metric, **options).whole()


def assert_lists(found, distances, k):
    expected = np.argsort(distances, kind="stable")[:, :k]
    assert_array_equal(found.rows, expected)
    assert_allclose(found.distances, np.take_along_axis(distances, expected, 1), rtol=1e-12)


@pytest.mark.parametrize("tree", [True, False])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev"])
@pytest.mark.parametrize("k", [1, 9, 33])
def test_ties_go_to_the_lowest_row_and_a_row_leaves_itself_out(force, tree, metric, k):
    force(KD_TREE, tree)
    X = np.random.default_rng(0).integers(0, 7, (600, 3)).astype(float)
    X[::9] = 1
    points, distances = points_of(X, metric), cdist(X, X, metric)
    assert_lists(neighbor_lists(points, k, queries=points[:70]), distances[:70], k)
    np.fill_diagonal(distances, np.inf)
    assert_lists(neighbor_lists(points, k), distances, k)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "canberra"])
def test_wide_rows_on_every_backend(backend, metric):
    X = np.random.default_rng(1).normal(size=(200, 90))
    distances = cdist(X, X, metric) + np.diag(np.full(200, np.inf))
    assert_lists(neighbor_lists(points_of(X, metric, backend), 6), distances, 6)


def test_lists_are_cut_to_the_rows_that_there_are():
    points = points_of([[0.0], [1.0], [3.0]])
    assert_array_equal(neighbor_lists(points, 5).rows, [[1, 2], [0, 2], [1, 0]])
    assert neighbor_lists(points[:1], 5).rows.shape == (1, 0)


def test_a_sparse_matrix_lists_what_each_row_stores():
    matrix = csr_array([[0, 2.0, 1.0], [0, 0, 3.0], [0, 0, 0]])
    found = neighbor_lists(points_of(matrix, "precomputed", incomplete=True), 2)
    assert_array_equal(found.rows, [[2, 1], [2, -1], [-1, -1]])
    assert_array_equal(found.distances, [[1, 2], [3, np.inf], [np.inf, np.inf]])
