"""The nearest points from a k-d tree, for the metrics that grow with a p-norm.

The searches compare keys: squared distances under a Euclidean metric, and else the distances.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import scipy.spatial

from arrayclust._core.backend import Array, to_host
from arrayclust._core.memory import require_memory
from arrayclust._core.progress import progress
from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.neighbors import tree_search
from arrayclust._ext.neighbors.boruvka import Forest
from arrayclust._ext.neighbors.kdtree import KDTree
from arrayclust._neighbors.forest import HostForest, key_factor
from arrayclust._neighbors.protocols import NeighborLists, Neighbors
from arrayclust.distances.distinct import distinct_rows
from arrayclust.distances.kernels.cuda_metric import distances_of
from arrayclust.distances.points import Points

# For the searches and what is made of their results.
_BYTES_PER_ROW = 120
# The trial takes so many leaves, but under a slow formula only one in so many.
_TRIAL_LEAVES, _SLOW_STRIDE = 16, 24
# Up to this k a sorting network serves: on 100,000 x 2 rows, 9 ms against 23 for selection.
_SMALL_K = 64
_TASK_ENTRIES, _LEAST_TASK_LEAVES = 2**14, 64


class KDTreeKnn:
    """A ``KnnIndex`` of points on the host. The tree is built when it is first needed."""

    def __init__(self, points: Points) -> None:
        assert points.metric.p is not None
        self.points, self.p = points, points.metric.p
        self._is_slow = points.metric.name == "minkowski"
        self._distinct: tuple[scipy.spatial.KDTree, np.ndarray, np.ndarray] | None = None

    @cached_property
    def tree(self) -> KDTree:
        need = len(self.points) * (10 * self.points.X.shape[1] + _BYTES_PER_ROW)
        require_memory(need, "Searching these rows for neighbors", "Fit on a sample.")
        return KDTree(self.points.X, tree_search.LEAF_SIZE)

    def measured_share(self) -> float:
        """The share of all leaves that a few trial searches had to measure."""
        tree = self.tree
        stride = max(len(tree.leaves) // _TRIAL_LEAVES + 1, _SLOW_STRIDE * self._is_slow)
        leaves, search = tree.leaves[::stride].copy(), tree_search.SmallKthSearch(tree, self.p)
        search.run(leaves, 8, np.empty(len(self.points)))
        return search.n_scans / np.diff(tree.nodes[leaves, :2]).sum() / len(tree.leaves)

    def nearest(self, queries: Points) -> tuple[np.ndarray, np.ndarray]:
        summaries = self._summaries
        rows, keys = np.empty(len(queries), np.int64), np.empty(len(queries))

        def search(span: slice) -> None:
            X = queries.X[span].astype(np.float64, copy=False)
            tree_search.EdgeSearch(summaries, self.p).nearest(X, rows[span], keys[span])

        parallel_map(search, spans(len(queries), 16 * max(1, self._task_leaves())))
        return rows, distances_of(keys, self.points.metric)

    def k_nearest(self, queries: Points, count: int, weights: np.ndarray) -> Neighbors:
        """From SciPy's tree, on whose order of ties and last bits HDBSCAN's results depend."""
        if self._distinct is None:
            # Every query near a pile of equal rows would measure all of them.
            first, piles = distinct_rows(self.points.X)
            tree = scipy.spatial.KDTree(self.points.X[first], balanced_tree=False)
            self._distinct = tree, np.append(first, 0), np.bincount(piles, weights)
        (tree, first, totals), metric = self._distinct, self.points.metric
        parts = parallel_map(
            lambda span: tree.query(queries.X[span], range(1, count + 1), p=self.p),
            spans(len(queries), _TASK_ENTRIES // count),
        )
        distances, found = map(np.concatenate, zip(*parts, strict=True))
        if metric.is_euclidean and metric.name != "euclidean":
            distances = metric.from_squared(distances**2)
        return Neighbors(first[found], distances, totals.take(found, mode="clip"))

    def neighbor_lists(self, k: int, queries: Points | None = None) -> NeighborLists:
        summaries, n = self._summaries, len(self.points if queries is None else queries)
        rows, keys = np.empty((n, k), np.int32), np.empty((n, k))
        with progress("Nearest rows", len(self.tree.leaves) if queries is None else n) as advance:

            def from_leaves(leaves: np.ndarray) -> None:
                tree_search.ListSearch(summaries, self.p, rows, keys).from_leaves(leaves)
                advance(len(leaves))

            def from_queries(X: np.ndarray, span: slice) -> None:
                search = tree_search.ListSearch(summaries, self.p, rows[span], keys[span])
                search.from_queries(X[span].astype(np.float64, copy=False))
                advance(span.stop - span.start)

            cost = k * (1 + k // 32)  # longer lists take more insertions, and slower ones
            if queries is None:
                self.for_leaves(from_leaves, cost)
            else:
                parallel_map(
                    partial(from_queries, queries.X), spans(n, 16 * self._task_leaves(cost))
                )
        return NeighborLists(rows, distances_of(keys, self.points.metric))

    def kth_distance(self, k: float, weights: Array | None = None) -> np.ndarray:
        return self.by_row(self.kth_keys(k, weights))

    def kth_keys(self, k: float, weights: Array | None) -> np.ndarray:
        """The keys of `kth_distance`, in the tree's order and padded as its columns are."""
        tree = self.tree
        keys = np.zeros(tree.columns.shape[1])
        ordered = None if weights is None else to_host(weights)[tree.order]
        with progress("Core distances", len(tree.leaves)) as advance:

            def search(leaves: np.ndarray) -> None:
                if ordered is None and k <= _SMALL_K:
                    tree_search.SmallKthSearch(tree, self.p).run(leaves, math.ceil(k), keys)
                else:
                    tree_search.KthSearch(tree, self.p).run(leaves, k, ordered, keys)
                advance(len(leaves))

            self.for_leaves(search, k)
        return keys

    def by_row(self, keys: np.ndarray) -> np.ndarray:
        """Each row's distance, from the key at each position in the tree."""
        distances = np.empty(len(self.points))
        distances[self.tree.order] = distances_of(keys[: len(distances)], self.points.metric)
        return distances

    def forest(
        self, k: float, weights: Array | None, alpha: float, tilt: float = 0
    ) -> KDTreeForest:
        if not k:
            return KDTreeForest(self, np.zeros(len(self.points)), None)
        keys = self.kth_keys(k, weights)
        cores = self.by_row(keys)
        keys *= key_factor(self.points.metric, alpha)
        return KDTreeForest(self, cores, keys, tilt)

    def for_leaves(self, task: Callable[[np.ndarray], object], k: float = 1) -> None:
        """Share out the leaves. A `k` of 0 says that few of their points will search."""
        leaves, size = self.tree.leaves, self._task_leaves(k)
        if k:
            size = min(size, max(_LEAST_TASK_LEAVES, len(leaves) // 8))
        parallel_map(lambda span: task(leaves[span]), spans(len(leaves), size))

    def _task_leaves(self, k: float = 1) -> int:
        # A search slows down quickly with the columns, and Ctrl-C waits for the tasks in hand.
        most = 64 if self._is_slow else 1024
        return (most >> self.points.X.shape[1] // 2) // (1 + int(k) // 32)

    @cached_property
    def _summaries(self) -> tree_search.Summaries:
        return tree_search.Summaries(self.tree, None)


class KDTreeForest(HostForest):
    """No edge is lighter than the `floors` of its ends, which are keys in the tree's order."""

    def __init__(
        self, index: KDTreeKnn, cores: np.ndarray, floors: np.ndarray | None, tilt: float = 0
    ) -> None:
        self._tilt = tilt
        self._index, self._summaries = index, tree_search.Summaries(index.tree, floors)
        forest = Forest(index.tree.order, tree_search.LIST_WIDTH, tree_search.LEAF_SIZE)
        super().__init__(forest, cores)

    def search(self) -> None:
        index, summaries, forest = self._index, self._summaries, self.forest
        if not (is_first := forest.n_components == forest.n_points):
            summaries.follow(forest)
        searcher = partial(tree_search.EdgeSearch, summaries, index.p, self._tilt)
        index.for_leaves(lambda leaves: searcher().find_edges(leaves, forest), is_first)

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        ends, keys = super().edges()
        return ends, distances_of(keys, self._index.points.metric)
