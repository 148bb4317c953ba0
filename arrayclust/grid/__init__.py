"""Clustering of the cells of a grid, in time that is linear in the rows."""

from arrayclust.grid.clique import CLIQUE
from arrayclust.grid.sting import STING
from arrayclust.grid.wavecluster import WaveCluster

__all__ = ["CLIQUE", "STING", "WaveCluster"]
