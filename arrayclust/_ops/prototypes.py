"""The passes of k-prototypes, over float64 codes with NaN in the gaps.

A column with `n_levels` above zero holds category numbers. A row's cost against a prototype adds,
over the columns where it has a value, the column's factor times the squared difference or, for a
category, times 1 if they differ.
"""

from typing import NamedTuple

import numpy as np

from arrayclust._core.backend import Array
from arrayclust._core.memory import require_memory
from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.prototypes import tally
from arrayclust._ops.cpu import prototypes as cpu
from arrayclust._ops.forms import choose
from arrayclust._ops.portable import prototypes as portable


class ColumnCosts(NamedTuple):
    factors: np.ndarray
    n_levels: np.ndarray


def nearest_prototypes(
    X: Array, prototypes: np.ndarray, columns: ColumnCosts
) -> tuple[np.ndarray, np.ndarray]:
    """On the host, each row's cheapest prototype (the lowest on a tie) and that cost."""
    nearest = choose(X, portable=portable.nearest_prototypes, cpu=cpu.nearest_prototypes)
    return nearest(X, prototypes, columns.factors, np.where(columns.n_levels, 1.0, np.inf))


def means_and_modes(
    X: np.ndarray, weights: np.ndarray, labels: np.ndarray, n_clusters: int, n_levels: np.ndarray
) -> np.ndarray:
    """Each cluster's weighted mean or lowest mode of each column; NaN where it has no value."""
    widths = np.where(n_levels, n_levels, 2)
    first_slots, shape = np.cumsum(widths) - widths, (n_clusters, int(widths.sum()))
    n_slots = shape[0] * shape[1]
    require_memory(8 * n_slots, "Counting the categories", "Drop columns that are identifiers.")

    def count(span: slice) -> np.ndarray:
        slots = np.zeros(shape)
        tally(X[span], weights[span], labels[span], first_slots, n_levels, slots)
        return slots

    size = max(max(2**19, 8 * n_slots) // X.shape[1], len(X) // 64)
    slots = sum(parallel_map(count, spans(len(X), size)), np.zeros(shape))
    found = np.full((n_clusters, X.shape[1]), np.nan)
    for j, part in enumerate(np.split(slots, first_slots[1:], axis=1)):
        if n_levels[j]:
            np.copyto(found[:, j], part.argmax(axis=1), where=part.any(axis=1))
        else:
            np.divide(part[:, 1], part[:, 0], out=found[:, j], where=part[:, 0] > 0)
    return found
