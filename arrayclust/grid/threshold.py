"""Chooses the clusters of a histogram where the user has given no threshold.

Counts are in independent rows, so that chance varies a count c by sqrt(c), and its root by 1/2.
"""

import math
from typing import NamedTuple

import numpy as np

from arrayclust.grid.background import find_background
from arrayclust.grid.kernels.cells import connected_cells, label_cells
from arrayclust.grid.scale_space import cell_positions, persistent_clusters, scales

# With more axes or fewer rows, nothing is smoothed, and clusters are the connected dense cells.
MAX_SMOOTHED_AXES, LEAST_SMOOTHED_ROWS = 3, 24
# Around a cluster's typical row, a block of cells that holds so many rows is seldom empty.
_BLOCK_ROWS = 8
# In standard deviations above the background.
_MARGIN = 3.0
# The threshold rises by this factor, at most so many times.
_RISE, _MAX_RISES = 1.3, 32
# A major cluster has this share of the rows, and a typical count well above the threshold.
_MAJOR_SHARE, _MAJOR_RATIO, _MAJOR_ROOT_GAP = 0.01, 2.5, 1.5
# A set of cells is more than chance if the root of its count is this far above the threshold's.
_REAL_ROOT_GAP = 2.0


class Cut(NamedTuple):
    """Each cell's cluster, the lowest threshold, and each cluster's `reach`.

    A cluster extends over the empty cells among its own, in blocks of ``2 ** reach`` cells a side.
    """

    labels: np.ndarray
    threshold: float
    reach: np.ndarray = np.empty(0, np.int32)


def keep_clusters(labels: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """`labels` with the `kept` clusters numbered consecutively, and -1 for the others."""
    numbers = np.zeros(len(kept) + 1, np.int32)
    numbers[:-1] = kept.cumsum() * kept
    return (numbers - 1).take(labels)


def _log_extent(cells: np.ndarray) -> float:
    """The log of the number of cells, empty ones too, in the part of the grid that has data."""
    total = 0.0
    for column in cells.T:
        used = np.bincount(column).nonzero()[0]
        total += math.log(1 + np.minimum(used[1:] - used[:-1], max(2, len(used) // 4)).sum())
    return total


def _ceiling(mean: float) -> float:
    """A count that a background of this `mean` seldom reaches."""
    return mean + max(mean, _MARGIN * math.sqrt(mean))


def _background(cells: np.ndarray, counts: np.ndarray) -> float:
    """The mean count of the sparse cells, with the empty ones."""
    n_empty = max(0.0, math.exp(min(_log_extent(cells), 100)) - len(cells))
    ordered = np.sort(counts)
    sums = ordered.cumsum()
    lower_quartile = int((len(cells) + n_empty) / 4 - n_empty)
    limit, ceiling = 0.0, max(1.5, ordered.item(lower_quartile) if lower_quartile >= 0 else 0)
    while ceiling > limit:
        limit, n_below = ceiling, int(ordered.searchsorted(ceiling, side="right"))
        mean = max(0.0, sums.item(n_below - 1)) / (n_below + n_empty) if n_below else 0.0
        ceiling = _ceiling(mean)
    return mean


def _clear(threshold: float) -> float:
    """The least typical count of a major cluster."""
    return max(_MAJOR_RATIO * threshold, (math.sqrt(threshold) + _MAJOR_ROOT_GAP) ** 2)


def _are_major(
    labels: np.ndarray, counts: np.ndarray, threshold: float, total: float
) -> np.ndarray:
    mass = np.bincount(labels, counts)
    typical = np.bincount(labels, counts * counts) / mass - 1
    return (mass >= _MAJOR_SHARE * total) & (typical >= _clear(threshold))


def _separating_thresholds(cells: np.ndarray, counts: np.ndarray, level: float) -> np.ndarray:
    """A threshold for each cell: `level`, and higher where clusters touch.

    It rises in a connected set only if that falls into major clusters which keep half its rows.
    """
    thresholds = np.full(len(cells), level)
    # Each cell that may yet be cut belongs to a group, which had `group_mass` when it was formed.
    places, groups = np.arange(len(cells)), np.zeros(len(cells), np.intp)
    total = counts[counts > level].sum()
    group_mass, members = np.array([total]), groups.copy()
    for _ in range(_MAX_RISES):
        if counts.max() - 1 < _clear(level):
            break
        dense = counts > level
        lasting = np.bincount(groups, counts * dense, len(group_mass)) > group_mass / 2
        lasting &= group_mass >= 2 * _MAJOR_SHARE * total
        kept = np.flatnonzero(dense & lasting[groups])
        if not len(kept):
            break
        cells, counts = cells.take(kept, axis=0), counts[kept]
        places, groups = places[kept], groups[kept]
        # Through faces alone, a thin slanted cluster would fall into pieces that all look major.
        pieces = connected_cells(cells, corners=True)
        major = _are_major(pieces, counts, level, total)
        owners = np.empty(len(major), np.intp)
        owners[pieces] = groups
        splits = np.bincount(owners, major, len(group_mass)) >= 2
        if splits.any():
            thresholds[splits[members]] = level
            groups = np.where(splits[groups], len(group_mass) + pieces, groups)
            group_mass = np.append(group_mass, np.bincount(pieces, counts))
            members[places] = groups
        level = max(level * _RISE, level + 1)
    return thresholds


def _connected_cut(cells: np.ndarray, counts: np.ndarray, *, corners: bool) -> Cut:
    """The dense sets of cells that are beyond chance, or else the sets of occupied cells."""
    level = max(0.5, _ceiling(_background(cells, counts)))
    thresholds = _separating_thresholds(cells, counts, level)
    labels = label_cells(cells, dense := counts > thresholds, corners=corners)
    mass, least = (np.bincount(labels + 1, column)[1:] for column in (counts, thresholds))
    real = np.sqrt(mass) > np.sqrt(least) + _REAL_ROOT_GAP
    if real.any():
        real |= mass >= 0.1 * mass.sum()  # among a few dozen rows, little is beyond chance
        return Cut(keep_clusters(labels, real), float(thresholds.min()))
    if not dense.all():
        labels = label_cells(cells, counts > 0, corners=corners)
    mass = np.bincount(labels + 1, counts)[1:]
    return Cut(keep_clusters(labels, mass >= min(2.5, 0.1 * mass.sum())), 0.0)


def choose_cut(
    cells: np.ndarray, values: np.ndarray, row_weight: float, *, corners: bool, gain: float = 1
) -> Cut:
    """The clusters of `values`, in which a filter has pooled `gain` cells on each axis."""
    if not len(cells):
        return Cut(np.empty(0, np.int32), 0.0)
    positions, counts = cell_positions(cells), values / row_weight
    n_axes = len(positions)
    if not 0 < n_axes <= MAX_SMOOTHED_AXES or counts.sum() < LEAST_SMOOTHED_ROWS - 0.5:
        cut = _connected_cut(cells, counts * gain**n_axes, corners=corners)
        return Cut(cut.labels, cut.threshold * row_weight / gain**n_axes)
    counts = np.maximum(counts, 0)
    levels = list(scales(positions, counts, gain**2 / (4 * math.pi), corners=corners))
    labels = persistent_clusters(levels, positions, counts)
    noise, threshold, typical = find_background(levels, positions, counts, labels)
    labels[noise] = -1
    # Clusters are numbered by their first cells, as connected sets are.
    first = np.full(len(typical) + 1, len(labels))
    np.minimum.at(first, labels, np.arange(len(labels)))
    kept = first[:-1].argsort()[: np.count_nonzero(first[:-1] < len(labels))]
    numbers = np.full(len(first), -1, np.int32)
    numbers[kept] = np.arange(len(kept))
    reach = np.ceil(np.log2(_BLOCK_ROWS / typical[kept].clip(1e-6, _BLOCK_ROWS)) / n_axes)
    return Cut(numbers.take(labels), threshold * row_weight, reach.astype(np.int32))
