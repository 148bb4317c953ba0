"""Clusters as regions of high density."""

from arrayclust.density.bandwidth import estimate_bandwidth
from arrayclust.density.dbscan import DBSCAN
from arrayclust.density.extraction import cluster_optics_dbscan, cluster_optics_xi
from arrayclust.density.hdbscan import HDBSCAN
from arrayclust.density.mean_shift import MeanShift
from arrayclust.density.optics import OPTICS

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "OPTICS",
    "MeanShift",
    "cluster_optics_dbscan",
    "cluster_optics_xi",
    "estimate_bandwidth",
]
