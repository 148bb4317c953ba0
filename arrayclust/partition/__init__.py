"""Clustering into a given number of groups around centres or medoids."""

from arrayclust.partition.functions import k_means, kmeans_plusplus
from arrayclust.partition.kmeans import KMeans
from arrayclust.partition.kprototypes import KPrototypes
from arrayclust.partition.medoids import CLARANS, KMedoids
from arrayclust.partition.minibatch import MiniBatchKMeans

__all__ = [
    "CLARANS",
    "KMeans",
    "KMedoids",
    "KPrototypes",
    "MiniBatchKMeans",
    "k_means",
    "kmeans_plusplus",
]
