"""Neighbour queries on a sparse matrix of distances, in which a missing pair is infinitely far."""

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from arrayclust._core.backend import to_host
from arrayclust._ops.linkage import Edges, sorted_edges
from arrayclust._ops.metric import Points


def is_graph(points: Points) -> bool:
    return issparse(points.metric.matrix)


def entries_between(sources: Points, targets: Points) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, columns = (to_host(side.X)[:, 0].astype(np.int64) for side in (sources, targets))
    assert sources.metric.matrix is not None
    entries = sources.metric.matrix[rows][:, columns].tocoo()
    return entries.row.astype(np.int64), entries.col.astype(np.int64), entries.data


def graph_of(points: Points) -> csr_array:
    """Every pair that is stored either way round, and each row with itself; rows nearest first."""
    if "graph" not in points.cache:
        n, (rows, columns, stored) = len(points), entries_between(points, points)
        pairs = np.concatenate([rows * n + columns, columns * n + rows, np.arange(n) * (n + 1)])
        distances = np.concatenate([stored, stored, np.zeros(n)])
        order = np.argsort(distances, kind="stable")
        order = order[np.sort(np.unique(pairs[order], return_index=True)[1])]
        order = order[np.argsort(pairs[order] // n, kind="stable")]
        rows, columns = np.divmod(pairs[order], n)
        starts = np.searchsorted(rows, np.arange(n + 1))
        points.cache["graph"] = csr_array((distances[order], columns, starts), shape=(n, n))
    return points.cache["graph"]


def kth_distance(points: Points, k: float, weights: np.ndarray | None) -> np.ndarray:
    graph = graph_of(points)
    weights = np.ones(len(points)) if weights is None else weights
    cores, totals = np.full(len(points), np.inf), np.zeros(len(points))
    rows, entries = np.arange(len(points)), graph.indptr[:-1]
    while len(rows):
        totals[rows] += weights[graph.indices[entries]]
        done = totals[rows] >= k
        cores[rows[done]] = graph.data[entries[done]]
        more = ~done & (entries + 1 < graph.indptr[rows + 1])
        rows, entries = rows[more], entries[more] + 1
    return cores


def nearest_point(points: Points, queries: Points) -> tuple[np.ndarray, np.ndarray]:
    rows, columns, stored = entries_between(queries, points)
    order = np.lexsort((columns, stored, rows))
    found, first = np.unique(rows[order], return_index=True)
    nearest, distances = np.zeros(len(queries), np.int64), np.full(len(queries), np.inf)
    nearest[found], distances[found] = columns[order[first]], stored[order[first]]
    return nearest, distances


def spanning_tree(points: Points, cores: np.ndarray) -> Edges:
    """Parts of the graph that do not touch are joined to row 0 by infinite edges."""
    graph = graph_of(points).tocoo()
    weights = np.maximum(graph.data, np.maximum(cores[graph.row], cores[graph.col]))
    kept = (graph.row < graph.col) & np.isfinite(weights)
    edges = sorted_edges(np.column_stack([graph.row[kept], graph.col[kept]]), weights[kept])
    # SciPy takes a weight of 0 for no edge and breaks ties its own way; ranks have neither.
    ranks = csr_array((np.arange(1.0, len(edges.low) + 1), edges[:2]), shape=graph.shape)
    forest = minimum_spanning_tree(ranks)
    chosen = np.sort(forest.data).astype(np.int64) - 1
    parts = connected_components(forest, directed=False)[1]
    firsts = np.sort(np.unique(parts, return_index=True)[1])[1:]
    joins = np.zeros_like(firsts), firsts, np.full(len(firsts), np.inf)
    return Edges(*(np.append(old[chosen], new) for old, new in zip(edges, joins, strict=True)))
