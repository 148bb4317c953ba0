"""The questions that indexes answer. An index owns all that it builds from its points.

Distances are float64, and weights default to 1. An ``Array`` lives beside the points, and an
``np.ndarray`` on the host.
"""

from typing import NamedTuple, Protocol

import numpy as np

from arrayclust._core.backend import Array
from arrayclust.distances.points import Points


class RadiusIndex(Protocol):
    """Points are neighbors if they are at most `eps` apart. No list of neighbors is ever stored.

    An index may prepare for the `labels` or `terms` that come with `queries`, so those must not
    change in place between calls.
    """

    def count(self, limit: float, weights: Array | None = None) -> Array:
        """The weight of each point's neighbors, itself included, up to `limit`.

        The result is float64, or of an integer type that holds `limit`. Weights are added up in
        no fixed order.
        """

    def components(self, members: Array) -> Array:
        """Number the sets of `members` (a mask) that chains of neighboring members connect.

        The int64 numbers follow the order of the sets' first rows. Other points get -1.
        """

    def lowest_label(self, labels: Array, queries: Points | None = None) -> Array:
        """The lowest of the int64 `labels` among each query's neighbors, or -1 if none has one.

        A point labeled -1 has no label. Without `queries`, those points are the queries, the
        others keep their labels, and `labels` may be overwritten.
        """

    def sums(self, terms: Array, queries: Points) -> Array:
        """For each query, the sum of the float64 rows of `terms` that belong to its neighbors."""


class Neighbors(NamedTuple):
    """A line per query, nearest first. Unused slots are infinitely far."""

    rows: np.ndarray
    distances: np.ndarray
    weights: np.ndarray


class NeighborLists(NamedTuple):
    """A line per query: int32 `rows` by rising distance and then row, and float64 `distances`.

    Only a sparse matrix of distances can leave slots unused. They hold -1 and infinity.
    """

    rows: np.ndarray
    distances: np.ndarray


class SpanningForest(Protocol):
    """Components on their way to the minimum spanning tree. Edges order by (weight, low, high)."""

    cores: np.ndarray
    """Each row's core distance."""

    @property
    def n_components(self) -> int: ...

    def add_lightest_edges(self) -> None:
        """One round of Boruvka's method: components take the lightest edges out of them."""

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """The (low, high) pairs and the weights of the finished tree, in any order."""


class KnnIndex(Protocol):
    """The nearest points, and the lightest edges out of components."""

    def nearest(self, queries: Points) -> tuple[np.ndarray, np.ndarray]:
        """The lowest of the nearest rows to each query, and its distance."""

    def k_nearest(self, queries: Points, count: int, weights: np.ndarray) -> Neighbors:
        """The `count` nearest rows to each query. Every call must pass equal `weights`.

        Equal points may be listed as their first, with the weight of all.
        """

    def neighbor_lists(self, k: int, queries: Points | None = None) -> NeighborLists:
        """The `k` nearest rows to each query or, by default, the `k` others nearest to each row."""

    def kth_distance(self, k: float, weights: Array | None = None) -> Array:
        """Each row's least distance within which the rows, itself included, weigh `k`.

        It is infinite where they never do.
        """

    def forest(self, k: float, weights: Array | None, alpha: float) -> SpanningForest:
        """A forest of single rows, whose core distances are their `kth_distance`, or 0 if `k` is.

        An edge weighs the greatest of its length and `alpha` times the core distances of its ends.
        """
