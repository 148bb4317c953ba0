"""A nearly minimum spanning tree: that of a neighbor graph, and of bridges between its parts.

Every edge has its true length, so no merge is lower than in the exact tree.
"""

import math

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from arrayclust._core.threads import spans
from arrayclust._neighbors.approximate.index import ApproximateKnn
from arrayclust._neighbors.brute.array_api import kth_in_order, kth_in_rows
from arrayclust._neighbors.edges import Edges, joining_edges, sorted_edges
from arrayclust._neighbors.protocols import NeighborLists
from arrayclust.distances.kernels import distances_between
from arrayclust.distances.points import Points

_FEWEST_NEIGHBORS, _SPARE_NEIGHBORS = 8, 7
_PIECE_CELLS = 2**22
# An edge so many times as heavy as all that one of its ends has listed may be a detour, as through
# an outlier between two clusters. A bridge is sought there too.
_DETOUR = 1.5
# Bridges are sought from about so many rows in all: from a sample, and then from the far ends of
# the best ones so far. Each row gives so many.
_BRIDGE_SEARCHES, _BRIDGES_PER_ROW = (1024, 128, 128), 7


def least_width(k: float, weights: np.ndarray | None) -> int:
    """How many neighbors give most rows their core distance, and some choice of edges."""
    usual = 1 if weights is None else float(np.quantile(weights, 0.25))
    return max(_FEWEST_NEIGHBORS, math.ceil(k / max(usual, k / 2**30)) - 1 if k else 0)


def list_width(k: float, weights: np.ndarray | None) -> int:
    """How many neighbors to list for a tree."""
    return least_width(k, weights) + _SPARE_NEIGHBORS


def core_distances(
    points: Points, lists: NeighborLists, k: float, weights: np.ndarray | None
) -> np.ndarray:
    """Each row's ``kth_distance`` among its listed neighbors or, if those weigh too little, all."""
    n, width = lists.rows.shape
    cores, own = np.zeros(n), np.ones(n) if weights is None else weights
    for span in spans(n, _PIECE_CELLS // width):
        listed = np.column_stack([own[span], own[lists.rows[span]]])
        cores[span] = kth_in_order(np.pad(lists.distances[span], [(0, 0), (1, 0)]), k, listed)
    short = np.flatnonzero(np.isinf(cores))
    for span in spans(len(short), max(32, _PIECE_CELLS // n)):
        cores[short[span]] = kth_in_rows(
            distances_between(points.take(short[span]), points), k, own
        )
    return cores


def bridged_tree(index: ApproximateKnn, lists: NeighborLists, floors: np.ndarray) -> Edges:
    """The tree in which an edge weighs the greatest of its length and its ends' `floors`."""
    n, width = lists.rows.shape
    tree = Edges(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    for span in spans(width, max(2, _PIECE_CELLS // n)):
        some = NeighborLists(lists.rows[:, span], lists.distances[:, span])
        tree = _with_edges(tree, np.arange(n), some, floors)
    reach = _DETOUR * np.maximum(lists.distances[:, -1], floors)
    is_direct = tree.weight <= np.minimum(reach[tree.low], reach[tree.high])
    labels = _components(tree.low[is_direct], tree.high[is_direct], n)
    while labels.any():  # the rounds of Boruvka's method, which the largest component sits out
        largest = np.bincount(labels).argmax()
        rows = np.flatnonzero(labels != largest)
        # The other rows have listed their nearest outsiders.
        rows = index.rng.permutation(rows[(labels[lists.rows[rows]] == labels[rows, None]).all(1)])
        owners = labels[rows]
        for budget in _BRIDGE_SEARCHES if len(rows) else ():
            chosen = _first_of_each(owners, max(1, budget // len(np.unique(owners))))
            rows, owners = rows[chosen], owners[chosen]
            bridges = index.nearest_outside(rows, labels, _BRIDGES_PER_ROW)
            tree = _with_edges(tree, rows, bridges, floors)
            order = np.argsort(bridges.distances[:, 0], kind="stable")
            order = order[np.sort(np.unique(bridges.rows[order, 0], return_index=True)[1])]
            rows, owners = bridges.rows[order, 0], owners[order]
        ends = labels[np.column_stack(tree[:2])]
        ends = ends[ends[:, 0] != ends[:, 1]]
        components, first = np.unique(ends, return_index=True)
        low, high = ends[first[components != largest] // 2].T
        labels = _components(low, high, int(labels.max()) + 1)[labels]
    return tree


def _with_edges(tree: Edges, rows: np.ndarray, lists: NeighborLists, floors: np.ndarray) -> Edges:
    """The minimum spanning forest of a `tree` and the listed edges from `rows` (Kruskal, 1956)."""
    used = lists.rows >= 0
    near, far = np.broadcast_to(rows[:, None], used.shape)[used], lists.rows[used]
    weights = np.maximum(lists.distances[used], np.maximum(floors[near], floors[far]))
    ends = np.empty((len(tree.low) + len(near), 2), np.int32)
    ends[:, 0] = np.append(tree.low, np.minimum(near, far))
    ends[:, 1] = np.append(tree.high, np.maximum(near, far))
    edges = sorted_edges(ends, np.append(tree.weight, weights))
    kept = joining_edges(edges.low, edges.high, len(floors))
    return Edges(*(part[kept] for part in edges))


def _components(low: np.ndarray, high: np.ndarray, n: int) -> np.ndarray:
    graph = coo_array((np.ones(len(low)), (low, high)), shape=(n, n))
    return connected_components(graph, directed=False)[1].astype(np.int32)


def _first_of_each(owners: np.ndarray, count: int) -> np.ndarray:
    """The places of the first `count` of each value."""
    order = np.argsort(owners, kind="stable")
    return order[np.arange(len(order)) - np.searchsorted(owners[order], owners[order]) < count]
