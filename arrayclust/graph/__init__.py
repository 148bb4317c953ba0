"""Clustering of neighbor graphs."""

from arrayclust.graph.leiden.estimator import Leiden
from arrayclust.graph.spectral.estimator import SpectralClustering, spectral_clustering

__all__ = ["Leiden", "SpectralClustering", "spectral_clustering"]
