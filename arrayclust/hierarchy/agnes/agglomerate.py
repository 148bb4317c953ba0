"""Agglomerative nesting (Kaufman and Rousseeuw, 1990, chapter 5): merge the nearest clusters."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from arrayclust._neighbors import Edges, joining_edges, linkage_matrix, spanning_tree
from arrayclust.distances.points import Points
from arrayclust.hierarchy.agnes.connectivity import merge_connected
from arrayclust.hierarchy.agnes.kernels import merge_all
from arrayclust.hierarchy.agnes.kernels.cpu import CENTER_LINKAGES
from arrayclust.hierarchy.incomplete import by_components, filled
from arrayclust.hierarchy.tree import with_weightless_rows

LINKAGES = ("single", "complete", "average", "weighted", *CENTER_LINKAGES)
# In greatest distances: what stands in for infinity, and a height that only it can give.
_FAR, _TOO_HIGH = 2.0**400, 2.0**64


def agglomerate(
    points: Points,
    linkage: str,
    weights: np.ndarray | None,
    graph: csr_array | None,
    incomplete: bool,
    rng: np.random.RandomState | None = None,
) -> tuple[np.ndarray, int, np.ndarray]:
    """The linkage matrix, the number of the graph's components, and the rows that are strays.

    `with_weightless_rows` defines strays. `incomplete` says that some distances are out of reach.
    With `rng`, single linkage may be approximate.
    """
    if weights is None or weights.all():
        weights = np.ones(len(points)) if weights is None else weights
        edges, n_components = _merge(points, linkage, weights, graph, incomplete, rng)
        return linkage_matrix(edges), n_components, np.empty(0, np.int64)
    counted = np.flatnonzero(weights)
    kept, graph = points.take(counted), None if graph is None else graph[counted][:, counted]
    edges, n_components = _merge(kept, linkage, weights[counted], graph, incomplete, rng)
    merges, strays = with_weightless_rows(edges, points, weights)
    return merges, n_components, strays


def _merge(
    points: Points,
    linkage: str,
    weights: np.ndarray,
    graph: csr_array | None,
    incomplete: bool,
    rng: np.random.RandomState | None,
) -> tuple[Edges, int]:
    if len(points) == 1:
        return Edges(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)), 1
    if not incomplete:
        if graph is not None:
            return merge_connected(points, weights, linkage, graph)
        return _merge_freely(points, weights, linkage, rng), 1
    if graph is not None:
        whole, greatest = filled(points, _FAR)
        edges, n_components = merge_connected(whole, weights, linkage, graph)
        edges.weight[_count_finite(edges, greatest) :] = np.inf
        return edges, n_components
    if linkage == "single":
        return by_components(points, None), 1
    return by_components(points, partial(_merge_component, points, weights, linkage)), 1


def _merge_freely(
    points: Points, weights: np.ndarray, linkage: str, rng: np.random.RandomState | None = None
) -> Edges:
    if linkage == "single":  # which is the minimum spanning tree (Gower and Ross, 1969)
        return spanning_tree(points, approximate=rng is not None, rng=rng)
    return merge_all(points, weights, linkage)


def _merge_component(points: Points, weights: np.ndarray, linkage: str, rows: np.ndarray) -> Edges:
    """Clusters with any pair out of reach merge last, at infinity, the nearest rows first."""
    whole, greatest = filled(points.take(rows), _FAR)
    edges = _merge_freely(whole, weights[rows], linkage)
    if (count := _count_finite(edges, greatest)) == len(rows) - 1:
        return edges
    tree = spanning_tree(whole)
    low, high = np.append(edges.low[:count], tree.low), np.append(edges.high[:count], tree.high)
    heights = np.append(edges.weight[:count], np.full(len(tree.low), np.inf))
    chosen = joining_edges(low, high, len(rows))
    return Edges(low[chosen], high[chosen], heights[chosen])


def _count_finite(edges: Edges, greatest: float) -> int:
    return int(np.argmax(np.append(edges.weight > _TOO_HIGH * greatest, True)))
