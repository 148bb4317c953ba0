"""Passes over all pairs that keep a few values per row. They serve any metric and any width."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.dispatch import choose
from arrayclust._core.memory import require_memory
from arrayclust._core.threads import spans
from arrayclust._ext.neighbors.boruvka import Forest
from arrayclust._neighbors.brute import array_api, cpu
from arrayclust._neighbors.brute.array_api import Ends
from arrayclust._neighbors.forest import HostForest
from arrayclust._neighbors.protocols import NeighborLists, Neighbors, SpanningForest
from arrayclust.distances.distinct import distinct_rows, repeats_often
from arrayclust.distances.kernels import distances_between
from arrayclust.distances.points import Points

# Longer lists are quicker to select from whole tiles than to keep sorted.
_MAX_COUNT = 128
_TILE_CELLS = 2**21
# For a spanning tree, a pass lists so many more neighbors, or edges, which last for several rounds.
_SPARE_NEIGHBORS, _LIST_WIDTH = 16, 8


class BruteKernels(Protocol):
    def lightest_edges(
        self, sources: Ends, targets: Ends, count: int, needed: int
    ) -> tuple[Array, Array]: ...

    def kth_distance(self, points: Points, k: float, weights: Array | None) -> Array: ...


def kernels_for(X: Array) -> BruteKernels:
    fused: BruteKernels = cpu
    return choose(X, array_api=array_api, cpu=fused)


class Neighborhoods(NamedTuple):
    """On the host: each row's core distance, and a bounded list of its nearest rows, in order.

    No other row is nearer than a list's last distance. The row itself fills unused slots.
    """

    cores: np.ndarray
    partners: np.ndarray
    distances: np.ndarray


class BruteKnn:
    """A ``KnnIndex`` that measures every pair."""

    def __init__(self, points: Points) -> None:
        self.points, self._put = points, backend_of(points.X).put

    def lightest_edges(
        self,
        cores: Array,
        labels: Array,
        count: int,
        sources: Ends | None = None,
        needed: int | None = None,
    ) -> tuple[Array, Array]:
        """The `count` lightest edges to points of another label, from `sources` or all points.

        `cores` and `labels` are those of the points. An edge weighs the greatest of its length and
        its ends' cores, and ties go to the lowest point. Returns int32 points and their weights,
        with -1 and infinity in unused slots. After the slots that are `needed`, a list may end
        early, with -1 and a floor under the rest. `count` is at most the number of points.
        """
        targets = Ends(self.points, cores, labels)
        return self._search(sources or targets, targets, count, needed or count)

    def _search(self, sources: Ends, targets: Ends, count: int, needed: int) -> tuple[Array, Array]:
        return kernels_for(sources.X).lightest_edges(sources, targets, count, needed)

    def kth_distance(self, k: float, weights: Array | None = None) -> Array:
        return kernels_for(self.points.X).kth_distance(self.points, k, weights)

    def nearest(self, queries: Points) -> tuple[np.ndarray, np.ndarray]:
        rows, distances = self.lists(queries, 1)
        return rows[:, 0].astype(np.int64), distances[:, 0]

    def k_nearest(self, queries: Points, count: int, weights: np.ndarray) -> Neighbors:
        rows, distances = (self.lists if count <= _MAX_COUNT else self._long_lists)(queries, count)
        return Neighbors(rows.astype(np.int64), distances, weights[rows])

    def neighbor_lists(self, k: int, queries: Points | None = None) -> NeighborLists:
        if queries is not None:
            return NeighborLists(*self.lists(queries, k))
        n = len(self.points)
        found = self.lightest_edges(self._put(np.zeros(n)), self._put(np.arange(n, dtype="i4")), k)
        return NeighborLists(*map(to_host, found))

    def lists(
        self, queries: Points, count: int, needed: int | None = None, cores: Array | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`lightest_edges` from other points, on the host. Without `cores`, the nearest points."""
        put, n, m = self._put, len(self.points), len(queries)
        sources = Ends(queries, put(np.zeros(m)), put(np.zeros(m, np.int32)))
        targets = put(np.zeros(n) if cores is None else cores), put(np.ones(n, np.int32))
        rows, weights = self.lightest_edges(*targets, count, sources, needed)
        return to_host(rows), to_host(weights)

    def _long_lists(self, queries: Points, count: int) -> tuple[np.ndarray, np.ndarray]:
        rows, distances = np.empty((len(queries), count), np.int64), np.empty((len(queries), count))
        for span in spans(len(queries), _TILE_CELLS // len(self.points)):
            tile = to_host(distances_between(queries[span], self.points))
            chosen = np.sort(np.argpartition(tile, count - 1)[:, :count])
            order = np.argsort(np.take_along_axis(tile, chosen, 1), kind="stable")
            rows[span] = np.take_along_axis(chosen, order, 1)
            distances[span] = np.take_along_axis(tile, rows[span], 1)
        return rows, distances

    def neighborhoods(
        self, k: float, weights: Array | None, spare: int, most: int = _MAX_COUNT
    ) -> Neighborhoods:
        """Core distances, and lists that go `spare` rows farther, unless that exceeds `most`."""
        (n, d), count = self.points.X.shape, int(k) + spare
        need = n * (16 * d + 48 * min(count, most))
        require_memory(need, "Searching these rows for neighbors", "Fit on a sample.")
        rows = np.arange(n, dtype=np.int32)[:, None]
        if count > most:
            return Neighborhoods(to_host(self.kth_distance(k, weights)), rows, np.zeros((n, 1)))
        count, own = min(count, n), None if weights is None else to_host(weights)
        needed = k if own is None else k / max(own.min(), k / count) + 1
        partners, distances = self.lists(self.points, count, min(math.ceil(needed), count))
        listed = np.ones((1, count)) if own is None else own[partners]
        cores = array_api.kth_in_order(distances, k, listed)
        if np.any(listed.sum(axis=1) < k):
            cores = to_host(self.kth_distance(k, weights))
        return Neighborhoods(cores, np.where(partners < 0, rows, partners), distances)

    def forest(self, k: float, weights: Array | None, alpha: float) -> SpanningForest:
        X = self.points.X
        if self.points.metric.p and kernels_for(X) is cpu and repeats_often(X):
            return DistinctRowsForest(self.points, k or 1, weights, alpha)
        return BruteForest(self, k or 1, weights, alpha)


class BruteForest(HostForest):
    def __init__(self, index: BruteKnn, k: float, weights: Array | None, alpha: float) -> None:
        self._index, n = index, len(index.points)
        # Among few rows, quick Euclidean passes cost less than long lists that would save one.
        is_quick = index.points.metric.is_euclidean and weights is None
        most = min(_MAX_COUNT, 40 + n // 100) if is_quick else _MAX_COUNT
        cores, partners, distances = index.neighborhoods(k, weights, _SPARE_NEIGHBORS, most)
        super().__init__(Forest(np.arange(n, dtype=np.int32), min(_LIST_WIDTH, n)), cores)
        self.floors = cores * alpha
        self.forest.take_neighbors(self.floors, partners, distances)

    def search(self) -> None:
        if not len(rows := self.forest.points_to_search()):
            return
        points, labels, sources = self._index.points, np.asarray(self.forest.components), None
        put = backend_of(points.X).put
        # Among all rows, the CPU measures each pair only once.
        if kernels_for(points.X) is cpu and len(rows) > len(points) // 2:
            rows = np.arange(len(points))
        else:
            sources = Ends(points.take(rows), put(self.floors[rows]), put(labels[rows]))
        targets = put(self.floors), put(labels)
        found = self._index.lightest_edges(*targets, self.forest.width, sources, needed=1)
        self.forest.take_lists(rows, *map(to_host, found))


class DistinctRowsForest(BruteForest):
    """Searches from the first of each pile of equal rows, whose ties no search can prune.

    The others are leaves. Each hangs on the lowest row that it reaches at its core distance.
    """

    def __init__(self, points: Points, k: float, weights: np.ndarray | None, alpha: float) -> None:
        self._first, self._piles = distinct_rows(points.X)
        if weights is not None or k > 1:  # else every row is enough for itself
            weights = np.bincount(self._piles, weights).astype(np.float64)
        super().__init__(BruteKnn(points.take(self._first)), k, weights, alpha)
        self.cores = self.cores[self._piles]

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        (ends, lengths), first, piles = super().edges(), self._first, self._piles
        low, high = ends.T
        hooks, is_tight = np.arange(len(first)), lengths == self.floors[high]
        np.minimum.at(hooks, high[is_tight], low[is_tight])
        leaves = np.delete(np.arange(len(piles)), first)
        stalks = np.column_stack([first[hooks[piles[leaves]]], leaves])
        return np.vstack([first[ends], stalks]), np.append(lengths, self.floors[piles[leaves]])
