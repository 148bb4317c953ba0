"""Pictures of clusterings, drawn with matplotlib, which comes with the ``plot`` extra.

Every function takes ``ax``, returns the axes that it drew on, and accepts device arrays.
"""

from arrayclust.plot.columns import boxes, histograms
from arrayclust.plot.condensed import condensed_tree
from arrayclust.plot.contrasts import profiles
from arrayclust.plot.grids import cells, subspaces
from arrayclust.plot.matrix import heatmap
from arrayclust.plot.mixtures import ellipses
from arrayclust.plot.orderings import k_distance, reachability, silhouette
from arrayclust.plot.scatter import clusters
from arrayclust.plot.timelines import regimes
from arrayclust.plot.trees import dendrogram

__all__ = [
    "boxes",
    "cells",
    "clusters",
    "condensed_tree",
    "dendrogram",
    "ellipses",
    "heatmap",
    "histograms",
    "k_distance",
    "profiles",
    "reachability",
    "regimes",
    "silhouette",
    "subspaces",
]
