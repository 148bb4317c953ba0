"""The spanning tree that Genie and Lumbermark cut."""

import numpy as np

from arrayclust._core.backend import backend_of
from arrayclust._neighbors import (
    Edges,
    NeighborLists,
    nearest_point,
    neighbor_lists,
    reachability_tree,
    spanning_tree,
)
from arrayclust._neighbors.approximate.spanning import list_width
from arrayclust._neighbors.graph.symmetric import is_graph
from arrayclust._neighbors.spanning import tilted_tree
from arrayclust.distances.distinct import first_equal_rows
from arrayclust.distances.points import IndexedPoints, Points
from arrayclust.hierarchy.incomplete import by_components
from arrayclust.hierarchy.kernels.spanning import with_nearest_ends
from arrayclust.hierarchy.tree import with_followers

# Among few rows, a core distance that reaches more than one in so many hides every gap.
_ROWS_PER_NEIGHBOR = 5


def skeleton(
    points: Points,
    n_neighbors: int,
    weights: np.ndarray | None = None,
    *,
    approximate: bool = False,
    rng: np.random.RandomState | None = None,
) -> Edges:
    """The mutual reachability tree in which copies of a row hang on its first, at length 0.

    Core distances reach `n_neighbors` other rows. The `weights` are positive, and on the host.
    """
    total = len(points) if weights is None else weights.sum()
    if n_neighbors > 1 and total < min(len(points), n_neighbors + 1):
        raise ValueError(
            f"M={n_neighbors} counts rows by their weights, which sum to only {total:g}. Scale "
            "sample_weight so that an ordinary row weighs 1, or pass M=0."
        )
    count = int(min(n_neighbors, total // _ROWS_PER_NEIGHBOR))
    # The nearest neighbor is never farther than an edge is long, so it changes no edge.
    k = count + 1 if count > 1 else 0
    rows = np.arange(len(points))
    originals = _originals(points) if k else rows
    if len(copies := np.flatnonzero(originals != rows)):
        # Mutual reachability ties a copy with all its neighbors, and could hang it on any of them.
        rows = np.delete(rows, copies)
        points, weights = points.take(rows), np.bincount(originals, weights)[rows].astype(float)
    if k and len(points) > 1:
        tree = _smoothed_tree(points, k, weights, approximate, rng)
    else:
        tree = spanning_tree(points, approximate=approximate, rng=rng)
    if len(points) > 1 and np.isinf(tree.weight[-1]):
        tree = by_components(points, None, tree)
    if len(copies):
        tree = with_followers(tree, rows, copies, np.searchsorted(rows, originals[copies]))
    return tree


def _smoothed_tree(
    points: Points,
    k: int,
    weights: np.ndarray | None,
    approximate: bool,
    rng: np.random.RandomState | None,
) -> Edges:
    """The tree under mutual reachability, with its many ties broken by distance.

    The cuts see the tree's shape, which would otherwise hang on the order of the rows.
    """
    placed = None if weights is None else backend_of(points.X).put(weights)
    # Breaking them during the search is twice as quick as listing the neighbors for it.
    if (tree := tilted_tree(points, k, placed)) is not None:
        return tree
    # An approximate tree needs longer lists, and would search again for them.
    width = max(k - 1, list_width(k, weights) if approximate else 0)
    lists = neighbor_lists(points, width, approximate=approximate, rng=rng)
    tree, cores = reachability_tree(
        points, k, placed, approximate=approximate, rng=rng, lists=lists
    )
    if np.isinf(cores).mean() > 0.5:
        raise ValueError(
            f"M={k - 1} needs the distances from each row to so many neighbors, but X gives most "
            "rows fewer. Build the graph with more neighbors, or lower M."
        )
    return with_nearest_ends(tree, cores, NeighborLists(*(part[:, : k - 1] for part in lists)))


def _originals(points: Points) -> np.ndarray:
    """For each row, the first that equals it."""
    rows = np.arange(len(points))
    if is_graph(points):
        return rows
    if isinstance(points, IndexedPoints):
        nearest, distances = nearest_point(points, points)
        equal = np.where(distances == 0, nearest, rows)
        return np.where(equal[equal] == equal, equal, rows)
    return first_equal_rows(points.X)
