"""Clustering into a given number of groups around centres or medoids."""

from arrayclust.partition.kmeans import KMeans
from arrayclust.partition.medoids import CLARANS, KMedoids

__all__ = ["CLARANS", "KMeans", "KMedoids"]
