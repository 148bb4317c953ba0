"""The splits of divisive analysis."""

from typing import NamedTuple

import numpy as np

from arrayclust._core.backend import to_host
from arrayclust._ext.splinter import Splitter
from arrayclust._ops.distances import host_tiles
from arrayclust._ops.linkage import Edges
from arrayclust._ops.merging import can_tabulate, tabulated, tree_progress
from arrayclust._ops.metric import EUCLIDEAN, Points

_MOST_TABULATED_ROWS = 8192  # half a gigabyte
# A distance is read several times, so one that costs more than this is quicker to look up.
_CHEAP_PAIR = EUCLIDEAN.pair_cost(12)


class Splits(NamedTuple):
    """One row of each half and the diameter for each split, and labels after the last of them.

    The clusters are numbered in the order in which they would be split next.
    """

    edges: Edges
    labels: np.ndarray


def split_clusters(points: Points, n_splits: int, by_nearest: bool) -> Splits:
    """Split the widest cluster `n_splits` times."""
    n, n_columns = points.X.shape
    is_costly = points.metric.pair_cost(n_columns) > _CHEAP_PAIR
    if is_costly and n <= _MOST_TABULATED_ROWS and can_tabulate(points):
        points = tabulated(points, exact=True)  # ties between distances decide splits
    X = to_host(points.X)
    tiles = host_tiles(X, np.concat([X, X[:1]]), points.metric)
    with tree_progress("Splitting", n_splits) as pulse:
        low, high, diameters, labels = Splitter(tiles, X.shape[1], by_nearest, pulse).run(n_splits)
    return Splits(Edges(low, high, diameters), labels)
