"""NN-descent: the neighbors of a row are likely neighbors of one another.

W. Dong, M. Charikar and K. Li, "Efficient k-nearest neighbor graph construction for generic
similarity measures", WWW 2011.
"""

from __future__ import annotations

import numpy as np

from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.neighbors import joins
from arrayclust._neighbors.approximate.joins import Groups, task_rows

# The rounds end when this share of the neighbors is new, or less.
_SETTLED, _MOST_ROUNDS = 0.01, 12


def descend(lists: joins.Lists, width: int, order: np.ndarray) -> None:
    """Join the `width` nearest neighbors of each row, and about as many rows that list it."""
    for _ in range(_MOST_ROUNDS):
        graph, n_new = lists.marked(width)
        if n_new <= _SETTLED * graph.size:
            break
        _local_joins(lists, graph, order)


def _local_joins(lists: joins.Lists, graph: np.ndarray, order: np.ndarray) -> None:
    """Near rows follow one another in `order`, so that their neighbors are in the cache."""
    (n, width), reverse = graph.shape, Groups(*joins.invert(graph, len(graph), 1))
    parallel_map(
        lambda span: lists.join_around(graph, reverse, 2 * width // 3, order[span]),
        spans(n, task_rows(lists, 8 * width**2)),
    )
