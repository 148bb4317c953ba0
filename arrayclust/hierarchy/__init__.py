"""Hierarchical clustering, from the bottom up and from the top down."""

from arrayclust.hierarchy.agnes import AGNES, AgglomerativeClustering
from arrayclust.hierarchy.diana import DIANA

__all__ = ["AGNES", "DIANA", "AgglomerativeClustering"]
