"""The weighted neighbor graph of some points, and the edges from new points into it."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import connected_components

from arrayclust._neighbors import NeighborLists, neighbor_lists, spanning_tree
from arrayclust._neighbors.lists import Approximate
from arrayclust.distances.distinct import first_equal_rows
from arrayclust.distances.metric import SQUARE_FACTORS
from arrayclust.distances.points import IndexedPoints, Points
from arrayclust.graph.adjacency import from_lists

# However far a row lies, it keeps its edges.
_MAX_EXPONENT = 30.0


class NeighborGraph(NamedTuple):
    """A symmetric `adjacency` matrix with a node for each distinct row, and the rows' `nodes`.

    `points` are the nodes themselves, and `sizes` the total weight of each one's rows.
    """

    adjacency: csr_array
    nodes: np.ndarray
    points: Points
    sizes: np.ndarray


def neighbor_graph(
    points: Points,
    n_neighbors: int,
    rng: np.random.RandomState,
    *,
    weights: np.ndarray | None = None,
    approximate: Approximate = "auto",
) -> NeighborGraph:
    """Link each distinct row to its nearest others, or to half of them if that is fewer.

    A link of length d weighs ``exp(-d² / (s t))``, where s and t are the distances from its ends to
    their last neighbors (Zelnik-Manor and Perona 2004), times the positive weight of the row that
    makes it. An edge is the sum of the links between its ends.
    """

    def lists_of(some: Points) -> NeighborLists:
        k = min(n_neighbors, max(1, (len(some) - 1) // 2))
        return neighbor_lists(some, k, approximate=approximate, rng=rng)

    lists = lists_of(points) if isinstance(points, IndexedPoints) else None
    nodes = first_equal_rows(points.X) if lists is None else _touching_rows(lists)
    _, firsts, nodes = np.unique(nodes, return_index=True, return_inverse=True)
    if len(firsts) < len(points):
        points, lists = points.take(firsts), None
    rows, distances = lists or lists_of(points)
    sizes = np.bincount(nodes, weights).astype(np.float64)
    links = _similarities(points, rows, distances, among_themselves=True)
    links *= (sizes / sizes.max())[:, None]
    directed = from_lists(rows, links, len(points))
    if len(points) <= n_neighbors:
        # With too few others to fill its list, a row's own copies are its neighbors.
        directed += diags_array(sizes / sizes.max() * np.clip(sizes - 1, 0, n_neighbors))
    return NeighborGraph(directed + directed.T, nodes, points, sizes)


def _touching_rows(lists: NeighborLists) -> np.ndarray:
    """Numbers the sets of rows at distance 0, for points whose coordinates cannot be compared."""
    zeros = from_lists(lists.rows, (lists.distances == 0).astype(np.float64), len(lists.rows))
    return connected_components(zeros, directed=False)[1]


def _similarities(
    points: Points, rows: np.ndarray, distances: np.ndarray, *, among_themselves: bool
) -> np.ndarray:
    is_listed = (rows >= 0) & np.isfinite(distances)
    lengths = np.where(is_listed, distances, 0)
    if points.metric.name in SQUARE_FACTORS:
        np.sqrt(lengths, out=lengths)
    scales = lengths.max(axis=1, initial=np.finfo(np.float64).tiny)
    with np.errstate(over="ignore"):
        exponents = lengths / (scales[rows] if among_themselves else scales[:, None])
    lengths /= -scales[:, None]
    exponents *= lengths
    np.exp(np.fmax(exponents, -_MAX_EXPONENT, out=exponents), out=exponents)
    return np.multiply(exponents, is_listed, out=exponents)


def edges_to(
    points: Points, queries: Points, n_neighbors: int, approximate: Approximate
) -> csr_array:
    """Links from each query to its nearest points. One that equals a point links to that alone."""
    rows, distances = neighbor_lists(points, n_neighbors, queries=queries, approximate=approximate)
    links = _similarities(points, rows, distances, among_themselves=False)
    links[distances[:, 0] == 0, 1:] = 0
    return from_lists(rows, links, len(points))


def bridged(
    graph: NeighborGraph, n_components: int, rng: np.random.RandomState, approximate: Approximate
) -> csr_array:
    """The adjacency matrix, with faint edges across the shortest gaps if it has more components."""
    adjacency = graph.adjacency
    count, components = connected_components(adjacency, connection="strong")
    if count <= n_components:
        return adjacency
    low, high, lengths = spanning_tree(graph.points, approximate=approximate, rng=rng)
    if not (across := (components[low] != components[high]) & np.isfinite(lengths)).any():
        return adjacency
    lengths = np.maximum(lengths[across], np.finfo(np.float64).tiny)
    weights = 1e-6 * adjacency.data.mean() * np.maximum(lengths.min() / lengths, 1e-20) ** 2
    bridges = csr_array((weights, (low[across], high[across])), adjacency.shape)
    return adjacency + bridges + bridges.T
