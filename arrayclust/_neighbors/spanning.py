"""Minimum spanning trees. Edges order by (weight, low row, high row), which leaves one."""

import numpy as np

from arrayclust._core.backend import Array, to_host
from arrayclust._core.progress import progress
from arrayclust._ext.neighbors import brute_knn
from arrayclust._neighbors.approximate.spanning import (
    bridged_tree,
    core_distances,
    least_width,
    list_width,
)
from arrayclust._neighbors.choice import Approximate, approximate_index, index_for, suits_prim
from arrayclust._neighbors.edges import Edges, sorted_edges
from arrayclust._neighbors.kdtree.knn import KDTreeKnn
from arrayclust._neighbors.nearest import kth_distance
from arrayclust._neighbors.protocols import NeighborLists, SpanningForest
from arrayclust._neighbors.queries import Lists, SpanningTree
from arrayclust.distances.kernels import host_tiles
from arrayclust.distances.points import Points

# Weights keep half of their digits, and the lengths of tied edges are compared by the other half.
_TILT = 2.0**-27


def spanning_tree(
    points: Points, *, approximate: Approximate = False, rng: np.random.RandomState | None = None
) -> Edges:
    """The minimum spanning tree of the points."""
    return reachability_tree(points, 0, approximate=approximate, rng=rng)[0]


def reachability_tree(
    points: Points,
    k: float,
    weights: Array | None = None,
    alpha: float = 1.0,
    *,
    approximate: Approximate = False,
    rng: np.random.RandomState | None = None,
    lists: NeighborLists | None = None,
) -> tuple[Edges, np.ndarray]:
    """The spanning tree under mutual reachability, and the core distances, on the host.

    A row's core distance is its ``kth_distance``, or 0 if `k` is. An edge weighs the greatest of
    its ends' core distances and their distance over `alpha`. An approximate tree is built on
    the points' `lists` of neighbors, if those are given and reach the core distances.
    """
    own = to_host(weights) if approximate and weights is not None else None
    query = Lists(list_width(k, own))
    if index := approximate_index(points, query, approximate, rng):
        if lists is None or lists.rows.shape[1] < least_width(k, own):
            lists = index.neighbor_lists(query.k)
        cores = core_distances(points, lists, k, own)
        low, high, lengths = bridged_tree(index, lists, cores * alpha)
        ends = np.column_stack([low, high])
    elif suits_prim(points):
        cores = kth_distance(points, k, weights) if k else np.zeros(len(points))
        ends, lengths = brute_knn.prim(host_tiles(points), cores * alpha)
    else:
        forest = index_for(points, SpanningTree(alpha)).forest(k, weights, alpha)
        (ends, lengths), cores = _boruvka(forest), forest.cores
        del forest  # the sort can reuse its memory, which is quicker than fresh pages
    if alpha != 1:
        lengths = np.maximum(lengths / alpha, cores[ends].max(axis=1))
    return sorted_edges(ends, lengths), cores


def tilted_tree(points: Points, k: float, weights: Array | None = None) -> Edges | None:
    """A `reachability_tree` in which the shorter of tied edges win; None unless a k-d tree serves.

    A trace of each edge's length is added to its weight. `k` is positive.
    """
    index = index_for(points, SpanningTree(1.0)) if points.metric.p else None
    if not isinstance(index, KDTreeKnn):
        return None
    return sorted_edges(*_boruvka(index.forest(k, weights, 1.0, _TILT)))


def _boruvka(forest: SpanningForest) -> tuple[np.ndarray, np.ndarray]:
    """Boruvka's method (1926), on an index as in March, Ram and Gray, "Fast Euclidean minimum
    spanning tree: algorithm, analysis, and applications", KDD 2010.
    """
    with progress("Spanning tree", forest.n_components - 1) as advance:
        while (before := forest.n_components) > 1:
            forest.add_lightest_edges()
            advance(before - forest.n_components)
    return forest.edges()
