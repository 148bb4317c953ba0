import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from arrayclust._core.threads import thread_limit
from arrayclust._neighbors import joining_edges, neighbor_lists, reachability_tree, spanning_tree
from arrayclust._neighbors.approximate import index
from arrayclust._neighbors.approximate.cells import FLAT_CENTERS
from arrayclust._neighbors.approximate.index import CELLS
from arrayclust._neighbors.approximate.joins import TASK_TERMS
from arrayclust._neighbors.choice import APPROXIMATE, approximate_index
from arrayclust._neighbors.queries import Lists
from tests.neighbors.test_lists import points_of


@pytest.fixture
def no_input_is_small(force):
    force(APPROXIMATE, True)
    force(CELLS, True)


def sheet(n=3000, d=37, seed=0):
    """Rows of six dimensions, curved through `d` columns."""
    rng = np.random.default_rng(seed)
    return np.tanh(rng.normal(size=(n, 6)) @ np.random.default_rng(9).normal(size=(6, d)) / 3)


def changed(X, rows, columns, value):
    X[rows, columns] = value
    return X


INPUTS = {
    "plain": sheet,
    "float32": lambda: sheet().astype("f4"),
    "two columns": lambda: sheet(d=2),
    "far origin": lambda: (sheet() * 100 + 1e7).astype("f4"),
    "tiny": lambda: sheet() * 1e-100,
    "huge float32": lambda: (sheet() * 1e30).astype("f4"),
    "one far code": lambda: changed(sheet(), 5, 3, -9999),
    "common far code": lambda: changed(sheet(), slice(0, None, 3), 3, 1e6),
    "scattered codes": lambda: changed(sheet(), np.arange(900), np.arange(900) % 7, -9999),
    "zero vectors": lambda: changed(sheet(), slice(0, None, 2), slice(None), 0),
    "all equal": lambda: np.ones((1500, 9)),
    "copies": lambda: np.tile(sheet(600), (5, 1)),
    "near copies": lambda: np.tile(sheet(30), (100, 1)) + 1e-7 * sheet(),
}


def recall(found, exact):
    return np.mean(found.distances <= exact.distances[:, -1:])


@pytest.mark.usefixtures("no_input_is_small")
class TestLists:
    @pytest.mark.parametrize("name", INPUTS)
    def test_nearly_all_neighbors_are_found_at_their_true_distances(self, name):
        points = points_of(X := INPUTS[name]())
        found = neighbor_lists(points, 10, approximate="auto")
        assert recall(found, neighbor_lists(points, 10)) > 0.98
        gaps = X[found.rows].astype(float) - X[:, None]
        assert_allclose(found.distances, np.linalg.norm(gaps, axis=2), rtol=1e-12)
        with_own = np.sort(np.column_stack([np.arange(len(X)), found.rows]))
        assert with_own.min() == 0
        assert np.diff(with_own).all()
        assert (np.lexsort(found) == np.arange(10)).all()

    @pytest.mark.parametrize("metric", ["cosine", "correlation", "sqeuclidean"])
    @pytest.mark.parametrize("k", [1, 16, 60])
    def test_metrics_and_lengths(self, metric, k):
        points = points_of(sheet(1500), metric)
        found, exact = neighbor_lists(points, k, approximate=True), neighbor_lists(points, k)
        same = found.rows == exact.rows
        assert same.mean() > 0.98
        assert_array_equal(found.distances[same], exact.distances[same])

    @pytest.mark.parametrize("dtypes", ["ff", "fd", "df"])
    def test_new_rows(self, dtypes):
        X, new = sheet().astype(dtypes[0]), sheet(500, seed=1).astype(dtypes[1])
        new[:20] *= 50
        found = neighbor_lists(points_of(X), 7, queries=points_of(new), approximate=True)
        distances = cdist(new, X)
        assert_allclose(found.distances, np.take_along_axis(distances, found.rows, 1), rtol=1e-12)
        assert np.mean(found.rows == np.argsort(distances)[:, :7]) > 0.98

    def test_centers_in_cells_of_their_own(self, force, instruction_set):
        force(FLAT_CENTERS, 20)
        points = points_of(sheet(6000))
        found = neighbor_lists(points, 15, approximate="auto")
        assert recall(found, neighbor_lists(points, 15)) > 0.99

    def test_the_seed_alone_decides(self, force):
        points = points_of(np.random.default_rng(0).normal(size=(4000, 50)))

        def rows(seed, n_jobs):
            with thread_limit(n_jobs):
                rng = np.random.RandomState(seed)
                return neighbor_lists(points, 15, approximate="auto", rng=rng).rows

        alone = rows(0, 1)
        force(TASK_TERMS, 2**20)
        assert_array_equal(rows(0, 5), alone)
        assert not np.array_equal(rows(1, 1), alone)

    def test_rows_without_structure_get_more_effort(self, monkeypatch):
        monkeypatch.setattr(index, "_PROBES", 4)
        points = points_of(np.random.default_rng(0).normal(size=(4000, 200)))
        exact = neighbor_lists(points, 15)
        assert recall(neighbor_lists(points, 15, approximate="auto"), exact) < 0.75
        assert recall(neighbor_lists(points, 15, approximate=True), exact) > 0.9


def test_the_index_is_used_only_where_it_is_allowed_and_pays():
    X = np.random.default_rng(0).normal(size=(6000, 20))

    def is_used(X, approximate=True, metric="euclidean", query=(15,)):
        return bool(approximate_index(points_of(X, metric), Lists(*query), approximate, None))

    assert is_used(X)
    assert is_used(np.vstack([X, -X]), "auto")
    assert not any([is_used(X, False), is_used(X, "auto"), is_used(X[:900]), is_used(X[:, :2])])
    assert not any([is_used(X, metric="manhattan"), is_used(X, query=(15, 10))])


def islands(count, size):
    rng = np.random.default_rng(0)
    return np.repeat(rng.normal(size=(count, 37)) * 9, size, axis=0) + sheet(count * size)


def assert_nearly_the_exact_tree(X, k, weights=None, alpha=1.0, rtol=0.05, **options):
    points = points_of(X)
    exact, true_cores = reachability_tree(points, k, weights, alpha)
    tree, cores = reachability_tree(points, k, weights, alpha, approximate=True, **options)
    assert len(joining_edges(tree.low, tree.high, len(X))) == len(tree.low) == len(X) - 1
    assert np.mean(cores == true_cores) > 0.98
    lengths = np.linalg.norm(X[tree.low] - X[tree.high], axis=1) / alpha
    assert_allclose(tree.weight, np.max([lengths, cores[tree.low], cores[tree.high]], axis=0))
    assert_allclose(tree.weight, exact.weight, rtol=rtol)


@pytest.mark.usefixtures("no_input_is_small")
class TestTree:
    @pytest.mark.parametrize("k", [0, 5, 30])
    @pytest.mark.parametrize("shape", [(1, 2000), (4, 500), (60, 40)])
    def test_islands_are_bridged_by_real_distances(self, shape, k):
        assert_nearly_the_exact_tree(islands(*shape), k)

    def test_piles_of_copies(self):
        assert_nearly_the_exact_tree(np.tile(sheet(100), (20, 1)), 5, rtol=0.3)

    def test_an_island_that_no_other_is_nearest_to(self):
        assert_nearly_the_exact_tree(np.vstack([sheet(900) + 500, islands(4, 100)]), 5)

    def test_weights_and_alpha(self):
        weights = np.random.default_rng(0).integers(1, 4, 2000).astype(float)
        weights[:300] = 0.05  # their lists weigh too little
        X = islands(5, 400)
        assert_nearly_the_exact_tree(X, 8, weights, 1.5)

    def test_an_outlier_between_two_islands_is_no_bridge(self):
        X = np.vstack([sheet(800), -sheet(800), np.zeros((1, 37))])
        X[:800, 0], X[800:, 0], X[-1, :2] = -5, 5, (0, 300)
        X[:-1, 1] = 0
        tree = spanning_tree(points_of(X), approximate=True)
        assert 10 <= tree.weight[-2] < 10.2

    @pytest.mark.parametrize("width", [2, 15])
    def test_ready_lists(self, width):
        X = islands(3, 500)
        assert_nearly_the_exact_tree(X, 5, lists=neighbor_lists(points_of(X), width))
