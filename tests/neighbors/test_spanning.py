import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csr_array
from scipy.spatial import cKDTree

from arrayclust._core.backend import to_host
from arrayclust._core.threads import thread_limit
from arrayclust._ext.neighbors.kdtree import KDTree
from arrayclust._neighbors import (
    Nearest,
    index_for,
    kth_distance,
    linkage_matrix,
    nearest_point,
    reachability_tree,
    sorted_edges,
    spanning_tree,
)
from arrayclust._neighbors.choice import PRIM, suits_prim
from arrayclust._neighbors.kdtree.knn import KDTreeKnn
from arrayclust.distances.metric import Metric
from arrayclust.distances.points import MatrixPoints, Points
from tests.data import uneven_blobs
from tests.density import reachability_reference as naive
from tests.density.reachability_reference import INPUTS

NORMS = [Metric("manhattan", 1.0), Metric("chebyshev", np.inf), Metric("minkowski", 3.0)]


@pytest.fixture(autouse=True)
def _no_input_is_small(force):
    """These inputs stand for large ones, which Prim's method does not get."""
    force(PRIM, False)


def assert_same_edges(edges, expected):
    assert_array_equal(edges[:2], expected[:2])
    assert_allclose(edges.weight, expected[2], rtol=1e-13)


@pytest.mark.parametrize(
    "X",
    [
        np.random.default_rng(0).normal(size=(70_000, 2)),
        2.0 ** np.arange(-1000, 1000)[:, None],
        np.repeat(2.0 ** np.arange(200), 40)[:, None],
        np.zeros((500, 3), np.float32),
        np.ones((1, 1)),
    ],
    ids=["several-tasks", "lopsided", "lopsided-piles", "equal", "one-row"],
)
def test_the_tree_is_shallow_and_its_boxes_are_tight(X):
    tree = KDTree(X, 16)
    assert_array_equal(np.sort(tree.order), np.arange(len(X)))
    assert_array_equal(tree.columns[:, : len(X)].T, X[tree.order])
    start, stop, child, parent = tree.nodes.T
    inner = np.flatnonzero(child)
    assert_array_equal([parent[child[inner]], parent[child[inner] + 1]], [inner, inner])
    assert_array_equal([*start[tree.leaves], len(X)], [0, *stop[tree.leaves]])
    assert set(stop[tree.leaves] - start[tree.leaves]) <= set(range(1, 17))
    for side, extreme in enumerate([np.minimum, np.maximum]):
        boxes = tree.boxes[:, side]
        assert_array_equal(boxes[tree.leaves], extreme.reduceat(X[tree.order], start[tree.leaves]))
        assert_array_equal(boxes[inner], extreme(boxes[child[inner]], boxes[child[inner] + 1]))
    ancestors = tree.leaves
    for _ in range(64):
        ancestors = parent[ancestors[ancestors > 0]]
    assert not ancestors.any()


@pytest.mark.parametrize("name", INPUTS)
def test_trees_are_kruskals_ties_included(backend, name):
    X = INPUTS[name]
    D, points = naive.distances(X), Points(backend.put(X))
    assert_same_edges(spanning_tree(points), naive.kruskal(D))
    edges, cores = reachability_tree(points, 5)
    assert_allclose(cores, naive.cores(D, 5), rtol=1e-13)
    assert_same_edges(edges, naive.kruskal(naive.mutual_reachability(D, 5)))


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("name", INPUTS)
def test_few_rows_get_the_same_tree(name, force):
    points = Points(INPUTS[name])
    expected = spanning_tree(points), reachability_tree(points, 5, alpha=2)[0]
    force(PRIM, None)
    assert suits_prim(points)
    assert_array_equal(spanning_tree(points), expected[0])
    assert_array_equal(reachability_tree(points, 5, alpha=2)[0], expected[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_prims_method_on_a_stored_matrix_with_ties_and_gaps(dtype, force):
    D = naive.distances(np.random.default_rng(0).integers(0, 40, (500, 2)), 1).astype(dtype)
    D[:90, 90:] = D[90:, :90] = np.inf
    points = MatrixPoints.of(D)
    expected = spanning_tree(points), reachability_tree(points, 5)[0]
    force(PRIM, None)
    assert suits_prim(points)
    assert_array_equal(spanning_tree(points), expected[0])
    assert_array_equal(reachability_tree(points, 5)[0], expected[1])


@pytest.mark.parametrize("share", [0, 0.004, 0.02, 0.3])
@pytest.mark.parametrize("k", [0, 4])
def test_a_sparse_graph_has_the_tree_of_its_dense_matrix(share, k):
    rng = np.random.default_rng(0)
    rows, columns = np.nonzero(rng.random((150, 150)) < share)
    stored = rng.choice([0, 1, 2, 3, np.inf], len(rows))
    D = np.full((150, 150), np.inf)
    D[rows, columns] = stored
    np.fill_diagonal(D, 0)
    graph = csr_array((stored, (rows, columns)), D.shape)
    W = naive.mutual_reachability(np.minimum(D, D.T), k)
    assert_same_edges(reachability_tree(MatrixPoints.of(graph), k)[0], naive.kruskal(W))


@pytest.mark.parametrize("metric", NORMS, ids=lambda metric: metric.name)
def test_other_norms(backend, metric):
    X = INPUTS["blobs"][:150]
    W = naive.mutual_reachability(naive.distances(X, metric.p), 3)
    assert_same_edges(reachability_tree(Points(backend.put(X), metric), 3)[0], naive.kruskal(W))


@pytest.mark.parametrize("name", ["blobs", "wide"])
@pytest.mark.parametrize(("k", "scale", "alpha"), [(4, 1.0, 1.5), (6, 1 / 64, 1), (115, 1.0, 0.5)])
def test_weights_alpha_and_large_k(backend, name, k, scale, alpha):
    X = INPUTS[name]
    weights = np.random.default_rng(0).integers(1, 9, len(X)) * scale
    edges, _ = reachability_tree(Points(backend.put(X)), k, backend.put(weights), alpha)
    W = naive.mutual_reachability(naive.distances(X), k, weights, alpha)
    assert_allclose(edges.weight, naive.kruskal(W)[2], rtol=1e-13)
    assert_allclose(edges.weight, W[edges.low, edges.high], rtol=1e-13)


@pytest.mark.parametrize("k", [1, 2, 12, 100, 240, 241])
def test_kth_distance(backend, k):
    X = INPUTS["lattice"]
    found = to_host(kth_distance(Points(backend.put(X)), k))
    assert_array_equal(found, naive.cores(naive.distances(X), k))


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("k", [7, 64, 180])
def test_kth_distance_in_a_deeper_tree(k):
    X = uneven_blobs(3000).round(1)
    assert_allclose(kth_distance(Points(X), k), cKDTree(X).query(X, [k])[0][:, 0], rtol=1e-13)


@pytest.mark.parametrize("n_queries", [3, 80])
def test_the_nearest_point_is_the_lowest_of_equals(backend, n_queries):
    X = INPUTS["lattice"]
    queries = np.random.default_rng(1).integers(-6, 34, (n_queries, 2)) / 2
    D = naive.distances(np.vstack([queries, X]))[:n_queries, n_queries:]
    rows, found = nearest_point(Points(backend.put(X)), Points(backend.put(queries)))
    assert_array_equal(rows, D.argmin(axis=1))
    assert_array_equal(found, D.min(axis=1))


def _towns(rng):
    """Dense groups far apart, in which most rows lie deep inside their component."""
    scales = np.repeat(10.0 ** rng.uniform(-3, 0, 8), 500)[:, None]
    return np.repeat(rng.uniform(0, 30, (8, 2)), 500, axis=0) + scales * rng.normal(size=(4000, 2))


DEEP_INPUTS = {
    "towns": _towns,
    "rounded-towns": lambda rng: _towns(rng).round(2),
    "ties-in-all-but-the-last-bits": lambda rng: rng.permutation(
        np.indices((60, 60)).reshape(2, -1).T / 10
    ),
    "subnormal-squares": lambda rng: np.append(rng.normal(size=(2000, 2)) * 1e-156, [[1, 1]], 0),
}


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("k", [0, 4])
@pytest.mark.parametrize("name", DEEP_INPUTS)
def test_a_deep_tree_gives_prims_edges(name, k, force):
    points = Points(DEEP_INPUTS[name](np.random.default_rng(0)))
    edges, _ = reachability_tree(points, k)
    force(PRIM, True)
    expected, _ = reachability_tree(points, k)
    # Prim's method compares roots, which tie in a few places where the squares do not.
    assert_array_equal(edges.weight, expected.weight)
    if name == "towns":
        assert_array_equal(edges, expected)


def test_many_rows_give_the_same_bits_on_any_number_of_threads():
    X = np.random.default_rng(0).integers(0, 60, (70_000, 3)).astype(float)
    results = []
    for n_jobs in (1, 4):
        with thread_limit(n_jobs):
            results.append(reachability_tree(Points(X), 6))
    assert_array_equal(results[0][0], results[1][0])
    assert_array_equal(results[0][1][:2000], cKDTree(X).query(X[:2000], 6)[0][:, -1])


@pytest.mark.parametrize(("rank", "uses_tree"), [(2, True), (20, False)])
def test_the_linkage_matrix_is_scipys_whether_or_not_a_tree_prunes(rank, uses_tree):
    rng = np.random.default_rng(0)
    points = Points(rng.normal(size=(2000, rank)) @ rng.normal(size=(rank, 20)))
    assert isinstance(index_for(points, Nearest()), KDTreeKnn) == uses_tree
    assert_allclose(linkage_matrix(spanning_tree(points)), linkage(points.X, "single"), rtol=1e-13)


def test_a_pile_of_equal_rows_is_a_star():
    edges = spanning_tree(Points(np.zeros((200_000, 3))))
    assert_array_equal(edges, [np.zeros(199_999), np.arange(1, 200_000), np.zeros(199_999)])


def test_one_row_has_no_edges(backend):
    assert linkage_matrix(spanning_tree(Points(backend.put(np.ones((1, 2)))))).shape == (0, 4)


@pytest.mark.parametrize(("n", "n_runs"), [(500, 1), (100_000, 1), (100_000, 40)])
def test_edges_that_differ_in_their_last_bits_are_sorted(n, n_runs):
    rng = np.random.default_rng(0)
    weights = (1 + rng.integers(0, 50, n) * 2.0**-52) * rng.integers(1, n_runs + 1, n)
    weights = np.append(weights, [np.inf, -0.0, 0.0])
    ends = rng.integers(0, 30, (len(weights), 2))
    order = np.lexsort((ends[:, 1], ends[:, 0], weights))
    assert_array_equal(sorted_edges(ends, weights), [*ends[order].T, weights[order]])
