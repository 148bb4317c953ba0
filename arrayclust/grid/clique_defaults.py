"""Chooses CLIQUE's intervals and threshold where the user has left them to the data."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from arrayclust._core.rows import Block, Rows
from arrayclust._ops.cells import CellStats, Grid, label_cells
from arrayclust._ops.grid import Ranges, cell_labels, grid_stats
from arrayclust.grid.layout import adaptive_grid, even_grid
from arrayclust.grid.sample import WIDEST_SIDE, Sample
from arrayclust.grid.threshold import choose_cut

# The defaults suit clusters in all columns together: always in up to _FEW_COLUMNS, and in up to
# _SEVERAL_COLUMNS if the rows form such clusters. Each of those has 2**columns projections.
_FEW_COLUMNS, _SEVERAL_COLUMNS = 3, 8
_USUAL_INTERVALS = 10
_WIDENING, _MAX_WIDENINGS = 1.2, 7
_GOOD_AGREEMENT, _FAIR_AGREEMENT = 0.9, 0.6


class Settings(NamedTuple):
    """A grid and a share of the rows, which is None if `chance_share` is to give it."""

    grid: Grid
    share: float | None


def chance_share(grid: Grid, counts: np.ndarray, sample: Sample) -> float:
    """A share that a dense interval does not reach when an unrelated column cuts it up."""
    peaks = np.maximum.reduceat(counts, grid.first_intervals)[np.array(grid.shape) > 1]
    peaks = peaks / sample.survey.weight
    typical = float(np.median(peaks))
    chance = typical * min(peaks.max(), max(0.5, typical))
    return min(1.2 * chance + 4 * np.sqrt(chance / sample.n_observations), 0.9 * typical)


def _sample_labels(sample: Sample, grid: Grid, cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return cell_labels(Block(sample.rows), grid, cells, labels)


def _agreement(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    """Of the pairs of rows that either labelling puts in one cluster, the share that both do."""
    joint = np.unique((first.astype(np.int64) << 32) + second, return_inverse=True)[1]
    joint[(first < 0) | (second < 0)] = -1
    one, other, both = (
        np.square(np.bincount(labels + 1, weights / weights.max())[1:]).sum()
        for labels in (first, second, joint)
    )
    return both / (one + other - both) if both else 0.0


def _are_compact(sample: Sample, labels: np.ndarray) -> bool:
    """Whether most rows lie in clusters that are narrow in every column."""
    weights, narrow = sample.weights / sample.weights.sum(), 0.0
    varies = sample.lengths > 0
    shares = np.bincount(labels + 1, weights)[1:]
    for label in np.flatnonzero(shares > 0.02):
        inside = labels == label
        lower, upper = np.quantile(
            sample.rows[inside][:, varies],
            [0.1, 0.9],
            axis=0,
            weights=weights[inside],
            method="inverted_cdf",
        )
        narrow += shares[label] * np.all(upper - lower < 0.65 * sample.lengths[varies])
    return narrow > 0.6 and shares.max() < 0.95


def _thresholds(stats: CellStats, by_cell: np.ndarray) -> Iterator[float]:
    """Single thresholds to stand in for those of the cells, the likeliest first."""
    counts = np.sort(stats.counts)
    below = np.cumsum(counts)
    leave_half = by_cell[by_cell < counts[np.searchsorted(below, below[-1] / 2)]]
    yield (highest := leave_half.max(initial=by_cell.min()))
    yield 0.75 * highest
    if (trimming := counts[np.searchsorted(below, below[-1] / 20)]) > highest:
        yield trimming


def _whole_space(
    rows: Rows, sample: Sample, grids: Iterator[Grid], max_cells: float
) -> Settings | None:
    """The settings under which faces best join what corners join in the first of `grids`.

    The result is None if, in more than a few columns, those are no compact clusters.
    """
    few = np.count_nonzero(sample.lengths) <= _FEW_COLUMNS
    best, wanted = None, None
    most, good = -1 if few else _FAIR_AGREEMENT, _GOOD_AGREEMENT
    for grid in grids:
        stats = rows.reduce(grid_stats, grid)
        if not len(stats.cells):
            return Settings(grid, 0.0)
        cut = choose_cut(stats.cells, stats.counts, sample.row_weight, corners=True)
        if wanted is None:
            wanted = _sample_labels(sample, grid, stats.cells, cut.labels)
            if not (few or _are_compact(sample, wanted)):
                return None
            if few and wanted.max() < 1:  # faces may yet part what corners join
                good = 0.0
        for threshold in _thresholds(stats, cut.thresholds):
            dense = stats.counts > threshold
            if not few and np.count_nonzero(dense) > max_cells:
                continue
            labels = label_cells(stats.cells, dense, corners=False)
            found = _sample_labels(sample, grid, stats.cells, labels)
            if (agreement := _agreement(wanted, found, sample.weights)) > most:
                best, most = Settings(grid, threshold / sample.survey.weight), agreement
            if most >= good:
                return best
    return best


def _widening_grids(rows: Rows, sample: Sample, bounds: Ranges | None) -> Iterator[Grid]:
    side = sample.cell_side()
    for _ in range(_MAX_WIDENINGS):
        yield adaptive_grid(rows, sample, side, bounds)
        if side == WIDEST_SIDE:
            return
        side = min(side * _WIDENING, WIDEST_SIDE)


def choose_settings(
    rows: Rows,
    sample: Sample,
    shape: list[int] | None,
    bounds: Ranges | None,
    share: float | None,
    max_units: int,
) -> Settings:
    """Fill in the `shape` and the `share` where they are None."""
    n_axes = int(np.count_nonzero(np.less(*sample.survey.ranges)))
    if shape is None:
        grids = _widening_grids(rows, sample, bounds)
    else:
        grids = iter([even_grid(rows, sample, shape, bounds)])
    if share is None and n_axes <= _SEVERAL_COLUMNS:
        if found := _whole_space(rows, sample, grids, max_units / 2**n_axes):
            return found
    elif shape is not None or n_axes <= _FEW_COLUMNS:
        return Settings(next(grids), share)
    if shape is None:
        size = np.clip(np.sqrt(sample.n_observations / 10), 3, _USUAL_INTERVALS)
        shape = [int(size)] * rows.n_columns
    return Settings(even_grid(rows, sample, shape, bounds), share)
