"""Clustering of neighbor graphs."""

from arrayclust.graph.leiden.estimator import Leiden
from arrayclust.graph.neighbors import KNeighborsTransformer, kneighbors_graph
from arrayclust.graph.spectral.estimator import SpectralClustering, spectral_clustering

__all__ = [
    "KNeighborsTransformer",
    "Leiden",
    "SpectralClustering",
    "kneighbors_graph",
    "spectral_clustering",
]
