"""Clustering into a given number of groups around centres or medoids."""

from arrayclust.partition.kmeans import KMeans

__all__ = ["KMeans"]
