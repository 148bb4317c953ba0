"""Clustering into a given number of groups around centers or medoids."""

from arrayclust.partition.kmeans.bisecting import BisectingKMeans
from arrayclust.partition.kmeans.estimator import KMeans
from arrayclust.partition.kmeans.functions import k_means, kmeans_plusplus
from arrayclust.partition.kmeans.minibatch import MiniBatchKMeans
from arrayclust.partition.kmedoids.estimator import CLARANS, KMedoids
from arrayclust.partition.kprototypes.estimator import KPrototypes

__all__ = [
    "CLARANS",
    "BisectingKMeans",
    "KMeans",
    "KMedoids",
    "KPrototypes",
    "MiniBatchKMeans",
    "k_means",
    "kmeans_plusplus",
]
