"""The splits of divisive analysis."""

from typing import NamedTuple

import numpy as np

from arrayclust._core.backend import backend_of, to_host
from arrayclust._core.memory import fits_in_memory
from arrayclust._ext.splinter import Splitter
from arrayclust._ops.distances import distance_matrix, host_tiles
from arrayclust._ops.linkage import Edges
from arrayclust._ops.merging import tree_progress
from arrayclust._ops.metric import EUCLIDEAN, Metric, Points

_LARGEST_MATRIX_BYTES = 2**29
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
    if _matrix_pays(points):
        xp = backend_of(points.X).xp
        # The nearest rule compares distances for equality.
        matrix = distance_matrix(points.X, None, points.metric, xp.float64, exact=by_nearest)
        numbers = np.arange(len(points), dtype=np.float64)[:, None]
        points = Points(numbers, Metric("precomputed", matrix=to_host(matrix), square=True))
    X = to_host(points.X)
    tiles = host_tiles(X, np.concat([X, X[:1]]), points.metric)
    with tree_progress("Splitting", n_splits) as pulse:
        low, high, diameters, labels = Splitter(tiles, X.shape[1], by_nearest, pulse).run(n_splits)
    return Splits(Edges(low, high, diameters), labels)


def _matrix_pays(points: Points) -> bool:
    n, n_columns = points.X.shape
    n_bytes = 8 * n * n
    return (
        points.metric.pair_cost(n_columns) > _CHEAP_PAIR
        and n_bytes <= _LARGEST_MATRIX_BYTES
        and fits_in_memory(2 * n_bytes)
        and fits_in_memory(2 * n_bytes, backend_of(points.X))
    )
