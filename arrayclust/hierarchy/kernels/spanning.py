"""Sequential passes over a spanning tree, on the host. Its edges come lightest first."""

import numpy as np

from arrayclust._ext.hierarchy import genie, lumbermark
from arrayclust._neighbors import Edges
from arrayclust.hierarchy.kernels import tree_progress


def genie_order(forest: Edges, sizes: np.ndarray, threshold: float) -> np.ndarray:
    """The edges in the order of Genie's merges. Sizes are compared without their fractions."""
    with tree_progress("Merging", len(forest.low)) as callback:
        return genie.merge_order(forest.low, forest.high, sizes, threshold, callback)


def lumbermark_cuts(tree: Edges, sizes: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """For each bound in turn, the heaviest edge that leaves so much on both sides."""
    with tree_progress("Cutting", len(bounds)) as callback:
        return lumbermark.cut_edges(*tree, sizes, bounds, callback)
