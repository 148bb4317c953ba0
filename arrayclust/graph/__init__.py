"""Clustering of neighbor graphs."""

from arrayclust.graph.leiden.estimator import Leiden

__all__ = ["Leiden"]
