"""Neighbor queries on a sparse matrix of distances, in which a missing pair is infinitely far."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, issparse

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.neighbors.boruvka import Forest
from arrayclust._ext.neighbors.graphs import lightest_edges, symmetrize
from arrayclust._neighbors.forest import HostForest
from arrayclust._neighbors.protocols import NeighborLists, Neighbors
from arrayclust.distances.points import MatrixPoints, Points

_TASK_ENTRIES = 2**18


def is_graph(points: Points) -> bool:
    return isinstance(points, MatrixPoints) and issparse(points.matrix)


def matrix_between(sources: Points, targets: Points) -> csr_array:
    assert isinstance(sources, MatrixPoints)
    matrix = sources.matrix
    for axis, side in enumerate([sources, targets]):
        chosen = to_host(side.X)[:, 0]
        if not np.array_equal(chosen, np.arange(matrix.shape[axis])):
            matrix = matrix[:, chosen] if axis else matrix[chosen]
    return matrix


def entries_between(sources: Points, targets: Points) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    matrix = matrix_between(sources, targets)
    return np.repeat(np.arange(len(sources)), np.diff(matrix.indptr)), matrix.indices, matrix.data


def graph_of(points: Points) -> csr_array:
    """Every pair that is stored either way round, and each row with itself; rows nearest first."""
    n, mirrored = len(points), matrix_between(points, points).tocsc()
    matrix = mirrored.tocsr()  # each conversion sorts the indices
    pieces = spans(n, _TASK_ENTRIES * n // (n + matrix.nnz))
    parts = parallel_map(lambda s: symmetrize(matrix, mirrored, s.start, s.stop), pieces)
    distances, columns, counts = map(np.concatenate, zip(*parts, strict=True))
    starts = np.cumulative_sum(counts, dtype=np.int64, include_initial=True)
    return csr_array((distances, columns, starts), shape=(n, n))


def _least(
    rows: np.ndarray, columns: np.ndarray, stored: np.ndarray, n_rows: int, count: int
) -> NeighborLists:
    """The `count` least entries of each row. The `rows` must be in ascending order."""
    order = np.lexsort((columns, stored, rows))
    ranks = np.arange(len(order)) - np.searchsorted(rows, np.arange(n_rows))[rows]
    order, slots = order[ranks < count], (rows[ranks < count], ranks[ranks < count])
    nearest, distances = np.full((n_rows, count), -1, np.int32), np.full((n_rows, count), np.inf)
    nearest[slots], distances[slots] = columns[order], stored[order]
    return NeighborLists(nearest, distances)


class GraphKnn:
    """A ``KnnIndex`` in which a pair counts if it is stored either way round."""

    def __init__(self, points: Points) -> None:
        self.points = points

    @cached_property
    def lists(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The int64 starts, int32 columns and distances of `graph_of` the points."""
        graph = graph_of(self.points)
        return graph.indptr.astype(np.int64), graph.indices.astype(np.int32), graph.data

    def nearest(self, queries: Points) -> tuple[np.ndarray, np.ndarray]:
        rows, distances, _ = self.k_nearest(queries, 1, np.ones(len(self.points)))
        return rows[:, 0], distances[:, 0]

    def k_nearest(self, queries: Points, count: int, weights: np.ndarray) -> Neighbors:
        nearest, distances = _least(*self._entries(queries), len(queries), count)
        nearest = np.maximum(nearest, 0, dtype=np.int64)
        return Neighbors(nearest, distances, weights[nearest])

    def neighbor_lists(self, k: int, queries: Points | None = None) -> NeighborLists:
        """As in scikit-learn, these are among the columns that a query's own row stores."""
        sources = self.points if queries is None else queries
        rows, columns, stored = entries_between(sources, self.points)
        kept = (rows != columns) | (queries is not None)
        return _least(rows[kept], columns[kept], stored[kept], len(sources), k)

    def kth_distance(self, k: float, weights: Array | None = None) -> Array:
        (starts, columns, distances), n = self.lists, len(self.points)
        weights = np.ones(n) if weights is None else to_host(weights)
        cores, totals = np.full(n, np.inf), np.zeros(n)
        rows, entries = np.arange(n), starts[:-1]
        while len(rows):
            totals[rows] += weights[columns[entries]]
            done = totals[rows] >= k
            cores[rows[done]] = distances[entries[done]]
            more = ~done & (entries + 1 < starts[rows + 1])
            rows, entries = rows[more], entries[more] + 1
        return backend_of(self.points.X).put(cores)

    def forest(self, k: float, weights: Array | None, alpha: float) -> "GraphForest":
        return GraphForest(self, to_host(self.kth_distance(k, weights)), alpha)

    def _entries(self, queries: Points) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By rising query: the queries, points and distances of the stored pairs."""
        rows, columns, stored = entries_between(queries, self.points)
        if not (isinstance(queries, MatrixPoints) and queries.square):
            return rows, columns, stored
        # A pair may be stored the other way round, or both ways.
        back = entries_between(self.points, queries)
        rows, columns, stored = map(np.append, (rows, columns, stored), (back[1], back[0], back[2]))
        order = np.argsort(stored)
        order = order[np.unique((rows * len(self.points) + columns)[order], return_index=True)[1]]
        return rows[order], columns[order], stored[order]


class GraphForest(HostForest):
    """Parts of the graph that do not touch are joined to row 0 by infinite edges."""

    def __init__(self, index: GraphKnn, cores: np.ndarray, alpha: float) -> None:
        super().__init__(Forest(np.arange(len(cores), dtype=np.int32), 2), cores)
        self._lists, self._floors = index.lists, cores * alpha

    def search(self) -> None:
        rows, components = self.forest.points_to_search(), np.asarray(self.forest.components)
        partners, weights = np.empty((len(rows), 1), np.int32), np.empty((len(rows), 1))
        graph = *self._lists, self._floors, components
        parallel_map(
            lambda span: lightest_edges(*graph, rows[span], partners[span], weights[span]),
            spans(len(rows), _TASK_ENTRIES * len(components) // len(self._lists[1])),
        )
        self.forest.take_lists(rows, partners, weights)
