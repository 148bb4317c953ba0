"""Chooses the density above which cells belong to clusters.

Counts are in independent rows, so that chance varies a count c by sqrt(c), and its root by 1/2.
"""

from typing import NamedTuple

import numpy as np

from arrayclust._ops.cells import connected_cells

_RUNG = 1.3
_MAX_RUNGS = 16
# A major cluster has this share of the rows, and a typical count well above the threshold.
_MAJOR_SHARE, _MAJOR_RATIO, _MAJOR_ROOT_GAP = 0.01, 2.0, 1.5
# A set of cells is more than chance if the root of its count is this far above the threshold's.
_REAL_ROOT_GAP = 2.0


class Cut(NamedTuple):
    """A threshold, and the cluster of each cell or -1."""

    threshold: float
    labels: np.ndarray


def label_cells(cells: np.ndarray, chosen: np.ndarray, *, corners: bool) -> np.ndarray:
    """The connected set of each `chosen` cell, and -1 for the others."""
    labels = np.full(len(cells), -1, np.int32)
    labels[chosen] = connected_cells(cells.compress(chosen, axis=0), corners=corners)
    return labels


def keep_clusters(labels: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`labels` with the `kept` clusters numbered consecutively, and -1 for the others."""
    return np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1).astype(np.int32)[labels]


def _log_extent(cells: np.ndarray) -> float:
    """The log of the number of cells, empty ones too, in the part of the grid that has data."""
    total = 0.0
    for column in cells.T:
        used = np.flatnonzero(np.bincount(column))
        total += np.log(1 + np.diff(used).clip(max=max(2, len(used) // 4)).sum())
    return total


def _noise_ceiling(cells: np.ndarray, counts: np.ndarray) -> float:
    """A count that the sparse background seldom reaches."""
    n_empty = max(0.0, np.exp(min(_log_extent(cells), 100)) - len(cells))
    ordered = np.sort(counts)
    sums = np.concatenate([[0], np.cumsum(ordered)])
    lower_quartile = int((len(cells) + n_empty) / 4 - n_empty)
    limit, ceiling = 0.0, max(1.5, ordered[lower_quartile] if lower_quartile >= 0 else 0)
    while ceiling > limit:
        limit, n_below = ceiling, np.searchsorted(ordered, ceiling, side="right")
        mean = max(0.0, sums[n_below]) / max(n_below + n_empty, 1)
        ceiling = mean + max(mean, 3 * np.sqrt(mean))
    return max(ceiling, 0.5)


def _count_major(labels: np.ndarray, counts: np.ndarray, threshold: float, total: float) -> int:
    mass = np.bincount(labels, counts)
    typical = (np.bincount(labels, counts * counts) / mass - 1).clip(0)
    clear = np.maximum(_MAJOR_RATIO * threshold, (np.sqrt(threshold) + _MAJOR_ROOT_GAP) ** 2)
    return int(np.count_nonzero((mass >= _MAJOR_SHARE * total) & (typical >= clear)))


def _separating(cells: np.ndarray, counts: np.ndarray, lowest: float) -> float:
    """The lowest threshold that separates the most major clusters and leaves half the rows in."""
    total = counts[counts > lowest].sum()
    threshold, best, most = lowest, lowest, 0
    for _ in range(_MAX_RUNGS):
        dense = counts > threshold
        cells, counts = cells.compress(dense, axis=0), counts[dense]
        if counts.sum() <= total / 2:
            break
        # Through faces alone, a thin slanted cluster would fall into pieces that all look major.
        n_major = _count_major(connected_cells(cells, corners=True), counts, threshold, total)
        if n_major > most:
            best, most = threshold, n_major
        threshold = max(threshold * _RUNG, threshold + 1)
    return best


def choose_cut(cells: np.ndarray, values: np.ndarray, unit: float, *, corners: bool) -> Cut:
    """The clusters that stand out from the background. One independent row adds `unit`.

    If none does, they are the connected sets of all cells that hold something.
    """
    if not len(cells):
        return Cut(0.0, np.empty(0, np.int32))
    counts = values / unit
    threshold = _separating(cells, counts, _noise_ceiling(cells, counts))
    labels = label_cells(cells, counts > threshold, corners=corners)
    mass, n_cells = np.bincount(labels + 1, counts)[1:], np.bincount(labels + 1)[1:]
    real = np.sqrt(mass) > np.sqrt(threshold * n_cells) + _REAL_ROOT_GAP
    if real.any():
        real |= mass >= 0.1 * mass.sum()  # among a few dozen rows, little is beyond chance
        return Cut(threshold * unit, keep_clusters(labels, real))
    labels = label_cells(cells, counts > 0, corners=corners)
    mass = np.bincount(labels + 1, counts)[1:]
    return Cut(0.0, keep_clusters(labels, mass >= min(2.5, 0.1 * mass.sum())))
