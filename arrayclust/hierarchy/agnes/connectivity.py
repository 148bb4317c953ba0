"""Graphs that say which rows are neighbors, and so which clusters may merge."""

import warnings
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse, triu
from scipy.sparse.csgraph import connected_components

from arrayclust._core.backend import to_host
from arrayclust._core.inputs import numeric_matrix
from arrayclust._core.memory import require_memory
from arrayclust._neighbors import Edges, joining_edges, nearest_point
from arrayclust.distances.points import Points
from arrayclust.hierarchy.agnes.kernels.cpu import merge_along_graph, paired_distances

_BYTES_PER_EDGE = 120


def check_connectivity(connectivity: Any, n_rows: int) -> csr_array:
    """A symmetric boolean graph, with an edge wherever `connectivity` has a nonzero entry.

    A zero that is stored in a sparse matrix is no edge.
    """
    if not issparse(connectivity):
        connectivity = to_host(numeric_matrix(connectivity, "connectivity"))
    if connectivity.shape != (n_rows, n_rows):
        raise ValueError(
            f"Wrong shape for connectivity matrix: {connectivity.shape}. It must have a row and a "
            f"column for each leaf of the tree, so shape {(n_rows, n_rows)}."
        )
    graph = csr_array(connectivity, dtype=np.float64)
    if np.isnan(graph.data).any():
        raise ValueError("connectivity contains NaN. Use 0 for rows that are not neighbors.")
    graph = graph != 0
    return graph + graph.T


def merge_connected(
    points: Points, weights: np.ndarray, linkage: str, graph: csr_array
) -> tuple[Edges, int]:
    """The merges within the graph's components, then those between them; and how many it has."""
    n_components, components = connected_components(graph, directed=False)
    upper = triu(graph, 1, format="csr")
    upper.sort_indices()
    edges, bridges = np.array(upper.tocoo().coords, np.int64), np.empty((2, 0), np.int64)
    if n_components > 1:
        bridges = _bridges(points, components, n_components)
        warnings.warn(
            f"the number of connected components of the connectivity matrix is {n_components} > 1. "
            "Completing it to avoid stopping the tree early. They merge last, as if each two of "
            "them were joined at their nearest rows.",
            stacklevel=7,
        )
    if linkage == "single":
        merges = _spanning_tree(points, edges, bridges)
    else:
        merges = merge_along_graph(points, weights, linkage, edges, bridges)
    if 1 < n_components < len(points):
        # So that a cut at any height, too, parts the components before it parts one of them.
        inner, outer = np.split(merges.weight, [len(points) - n_components])
        np.maximum(outer, np.nextafter(inner.max(), np.inf), out=outer)
    return merges, n_components


def _bridges(points: Points, components: np.ndarray, count: int) -> np.ndarray:
    """The nearest two rows of each two components: a line of low ends, and one of high ends."""
    require_memory(
        count * (count - 1) // 2 * _BYTES_PER_EDGE,
        f"Joining the {count:,} components of the connectivity graph",
        "Give each row more neighbors.",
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
    bridges = np.concat(ends, axis=1)
    return np.ascontiguousarray(bridges[:, np.lexsort(bridges[::-1])])


def _spanning_tree(points: Points, edges: np.ndarray, bridges: np.ndarray) -> Edges:
    """Kruskal's algorithm along the `edges`, then the `bridges`. Each are in (low, high) order."""
    inner, outer = (
        paired_distances(points, *part) if part.size else np.empty(0) for part in (edges, bridges)
    )
    order = np.append(np.argsort(inner, kind="stable"), len(inner) + np.argsort(outer, stable=True))
    (low, high), lengths = np.hstack([edges, bridges]), np.append(inner, outer)
    chosen = order[joining_edges(low[order], high[order], len(points))]
    return Edges(low[chosen], high[chosen], lengths[chosen])
