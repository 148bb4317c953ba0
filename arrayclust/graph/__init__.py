"""Clustering of neighbor graphs."""

from arrayclust.graph.leiden.estimator import Leiden
from arrayclust.graph.neighbors import KNeighborsTransformer, kneighbors_graph
from arrayclust.graph.propagation.estimator import AffinityPropagation, affinity_propagation
from arrayclust.graph.spectral.estimator import SpectralClustering, spectral_clustering

__all__ = [
    "AffinityPropagation",
    "KNeighborsTransformer",
    "Leiden",
    "SpectralClustering",
    "affinity_propagation",
    "kneighbors_graph",
    "spectral_clustering",
]
