"""The rounds of Boruvka's method on the host, around any search for the lightest edges."""

from abc import ABC, abstractmethod

import numpy as np

from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.neighbors.boruvka import Forest
from arrayclust.distances.metric import SPHERE_RADII, Metric

_TASK_POINTS = 2**14


class HostForest(ABC):
    """A ``SpanningForest``. Points keep their edges, and search only when those run out."""

    def __init__(self, forest: Forest, cores: np.ndarray) -> None:
        self.forest, self.cores = forest, cores

    @property
    def n_components(self) -> int:
        return self.forest.n_components

    def add_lightest_edges(self) -> None:
        n = self.forest.n_points
        if self.n_components < n:
            parallel_map(self.forest.update_bounds, spans(n, _TASK_POINTS))
        self.search()
        self.forest.merge()

    @abstractmethod
    def search(self) -> None:
        """Give new edges to the points that need them."""

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        return self.forest.edges()


def key_factor(metric: Metric, alpha: float) -> float | None:
    """What multiplies a key (under a Euclidean metric, a square) as `alpha` does a distance.

    On a sphere nothing does: keys measure chords, and a multiple of an arc is none of its chord.
    """
    if alpha != 1 and metric.name in SPHERE_RADII:
        return None
    return alpha**2 if metric.name == "euclidean" else alpha
