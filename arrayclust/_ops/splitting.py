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
_CHEAP_PAIR_IN_FEW_SPLITS = EUCLIDEAN.pair_cost(40)
_FEW_SPLITS = 16


class Splits(NamedTuple):
    """One row of each half and the diameter for each split, and labels after the last of them.

    The clusters are numbered in the order in which they would be split next.
    """

    edges: Edges
    labels: np.ndarray


def split_clusters(points: Points, n_splits: int, by_nearest: bool) -> Splits:
    """Split the widest cluster `n_splits` times."""
    is_norm = (points.metric.p or 0) >= 1
    cheap = _CHEAP_PAIR_IN_FEW_SPLITS if n_splits <= _FEW_SPLITS else _CHEAP_PAIR
    is_costly = points.metric.pair_cost(points.X.shape[1]) > cheap
    if is_costly and len(points) <= _MOST_TABULATED_ROWS and can_tabulate(points):
        points = tabulated(points, exact=True)  # ties between distances decide splits
    X = to_host(points.X)
    tiles = host_tiles(X, np.concat([X, X[:1]]), points.metric)
    with tree_progress("Splitting", n_splits) as pulse:
        splitter = Splitter(tiles, points.metric.pair_cost(X.shape[1]), is_norm, by_nearest, pulse)
        low, high, diameters, labels = splitter.run(n_splits)
    return Splits(Edges(low, high, diameters), labels)
