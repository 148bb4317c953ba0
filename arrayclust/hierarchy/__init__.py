"""Hierarchical clustering, from the bottom up and from the top down."""

from arrayclust.hierarchy.agnes.estimator import AGNES, AgglomerativeClustering
from arrayclust.hierarchy.birch.estimator import Birch
from arrayclust.hierarchy.diana.estimator import DIANA
from arrayclust.hierarchy.spanning.estimator import Genie, Lumbermark

__all__ = ["AGNES", "DIANA", "AgglomerativeClustering", "Birch", "Genie", "Lumbermark"]
