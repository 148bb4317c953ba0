"""Sequential passes over a spanning tree, on the host. Its edges come lightest first."""

import numpy as np

from arrayclust._ext.hierarchy import genie, lumbermark, ties
from arrayclust._neighbors import Edges, NeighborLists
from arrayclust.hierarchy.kernels import tree_progress


def with_nearest_ends(tree: Edges, cores: np.ndarray, lists: NeighborLists) -> Edges:
    """The tree under mutual reachability in which, of tied pairs, the nearest are joined."""
    return Edges(*ties.nearest_ends(*tree, cores, *map(np.ascontiguousarray, lists)), tree.weight)


def genie_order(forest: Edges, sizes: np.ndarray, threshold: float) -> np.ndarray:
    """The edges in the order of Genie's merges. Sizes are compared without their fractions."""
    with tree_progress("Merging", len(forest.low)) as callback:
        return genie.merge_order(forest.low, forest.high, sizes, threshold, callback)


def lumbermark_cuts(tree: Edges, sizes: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """For each bound in turn, the heaviest edge that leaves so much on both sides."""
    with tree_progress("Cutting", len(bounds)) as callback:
        return lumbermark.cut_edges(*tree, sizes, bounds, callback)
