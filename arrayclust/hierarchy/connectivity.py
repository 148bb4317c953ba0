"""Graphs that say which rows are neighbours, and so which clusters may merge."""

import warnings
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array, issparse, triu
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from arrayclust._core.backend import to_host
from arrayclust._core.inputs import numeric_matrix
from arrayclust._core.memory import require_memory
from arrayclust._ops.linkage import Edges
from arrayclust._ops.merging import paired_distances
from arrayclust._ops.metric import Points
from arrayclust._ops.nearest import nearest_point

_BYTES_PER_EDGE = 120


def check_connectivity(connectivity: Any, n_rows: int) -> csr_array:
    """A symmetric boolean graph, with an edge wherever `connectivity` has a nonzero entry.

    A zero that is stored in a sparse matrix is no edge.
    """
    if not issparse(connectivity):
        connectivity = to_host(numeric_matrix(connectivity, "connectivity"))
    if connectivity.shape != (n_rows, n_rows):
        raise ValueError(
            f"connectivity must have a row and a column for each row of X, so shape "
            f"{(n_rows, n_rows)}; got {connectivity.shape}."
        )
    graph = csr_array(connectivity, dtype=np.float64)
    if np.isnan(graph.data).any():
        raise ValueError("connectivity contains NaN. Use 0 for rows that are not neighbours.")
    graph = graph != 0
    return graph + graph.T


def connected_edges(graph: csr_array, points: Points) -> tuple[np.ndarray, np.ndarray, int]:
    """The edges in (low, high) order, completed to connect all rows, and the components it had."""
    n_components, components = connected_components(graph, directed=False)
    if n_components > 1:
        bridges = _bridges(points, components, n_components)
        graph = graph + coo_array((np.ones(len(bridges[0]), bool), bridges), shape=graph.shape)
        warnings.warn(
            f"The connectivity graph has {n_components} connected components. To complete the "
            "tree, each two of them were joined at their nearest rows.",
            stacklevel=7,
        )
    upper = triu(graph, 1, format="csr")
    upper.sort_indices()
    low, high = upper.tocoo().coords
    return low.astype(np.int64), high.astype(np.int64), n_components


def _bridges(points: Points, components: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The nearest two rows of each two components, as (low, high)."""
    require_memory(
        count * (count - 1) // 2 * _BYTES_PER_EDGE,
        f"Joining the {count:,} components of the connectivity graph",
        "Give each row more neighbours.",
    )
    # Each component is searched by the smaller ones, so that most rows are seldom queries.
    sizes = np.bincount(components)
    order = np.lexsort((components, sizes[components]))
    borders = np.concat([[0], np.cumsum(np.sort(sizes))])
    ranks = np.repeat(np.arange(count), np.sort(sizes))
    ends = []
    for rank in range(1, count):
        queries, targets = order[: borders[rank]], order[borders[rank] : borders[rank + 1]]
        nearest, lengths = nearest_point(points.take(targets), points.take(queries))
        least = np.minimum.reduceat(lengths, borders[:rank])
        best = np.flatnonzero(lengths == least[ranks[: len(queries)]])
        best = best[np.searchsorted(best, borders[:rank])]
        ends.append(np.sort([queries[best], targets[nearest[best]]], axis=0))
    low, high = np.concat(ends, axis=1)
    return low, high


def graph_spanning_tree(points: Points, low: np.ndarray, high: np.ndarray) -> Edges:
    """Single linkage along edges that are in (low, high) order and connect all rows."""
    lengths = paired_distances(points, low, high)
    order = np.argsort(lengths, kind="stable")
    # SciPy reads a length of zero as no edge, and breaks ties in its own way; ranks avoid both.
    ranks = np.arange(1.0, len(order) + 1)
    ends = low[order].astype(np.int32), high[order].astype(np.int32)  # as SciPy 1.15 needs them
    ranked = csr_array((ranks, ends), shape=(len(points),) * 2)
    chosen = order[np.sort(minimum_spanning_tree(ranked).data).astype(np.intp) - 1]
    return Edges(low[chosen], high[chosen], lengths[chosen])
