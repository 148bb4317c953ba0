"""Passes that bin rows. Their results are on the host, except for labels."""

from typing import NamedTuple

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.rows import Block, count_weighted
from arrayclust._ops.cells import CellStats, Grid
from arrayclust._ops.cpu import grid as cpu
from arrayclust._ops.cuda import grid as cuda
from arrayclust._ops.forms import choose
from arrayclust._ops.portable import grid as portable


class Ranges(NamedTuple):
    """The least and greatest value of each column."""

    lower: np.ndarray
    upper: np.ndarray

    def merge(self, later: "Ranges") -> "Ranges":
        return Ranges(np.minimum(self.lower, later.lower), np.maximum(self.upper, later.upper))


class Survey(NamedTuple):
    """What is known of the rows of positive weight before there is a grid."""

    ranges: Ranges
    n_rows: int
    weight: float
    sample: np.ndarray
    sample_weights: np.ndarray

    def merge(self, later: "Survey") -> "Survey":
        return Survey(
            self.ranges.merge(later.ranges),
            self.n_rows + later.n_rows,
            self.weight + later.weight,
            np.concatenate([self.sample, later.sample]),
            np.concatenate([self.sample_weights, later.sample_weights]),
        )


class IntervalStats(NamedTuple):
    """The weight and the range of values in every interval, axis after axis."""

    counts: np.ndarray
    ranges: Ranges

    def merge(self, later: "IntervalStats") -> "IntervalStats":
        return IntervalStats(self.counts + later.counts, self.ranges.merge(later.ranges))


def column_ranges(block: Block, fences: Ranges | None = None) -> Ranges:
    """The range of the values within `fences`, in rows of positive weight. Refuses NaN."""
    form = choose(
        block.X, portable=portable.column_ranges, cpu=cpu.column_ranges, cuda=cuda.column_ranges
    )
    return Ranges(*form(block, fences))


def weighted_by_start(block: Block) -> tuple[int, int]:
    """The block's start, and the number of its rows of positive weight."""
    return block.start, count_weighted(block)


def survey_rows(block: Block, sampled: np.ndarray, first_ranks: dict[int, int] | None) -> Survey:
    """Ranges, totals and the rows of the sorted ranks `sampled`. Refuses NaN.

    Only rows of positive weight have a rank. If there are others, `first_ranks` maps each block's
    start to its first rank.
    """
    backend = backend_of(block.X)
    xp, n_rows, start = backend.xp, block.X.shape[0], block.start
    ranges = column_ranges(block)
    if first_ranks is not None:
        ranked = xp.nonzero(block.weights)[0]
        n_rows, start = ranked.shape[0], first_ranks[start]
    first, last = np.searchsorted(sampled, [start, start + n_rows])
    here = backend.put(sampled[first:last] - start)
    if first_ranks is not None:
        here = xp.take(ranked, here)
    sample = to_host(xp.take(block.X, here, axis=0)).astype(np.float64, copy=False)
    if block.weights is None:
        return Survey(ranges, n_rows, float(n_rows), sample, np.ones(len(sample)))
    weights = to_host(xp.take(block.weights, here))
    return Survey(ranges, n_rows, float(xp.sum(block.weights)), sample, weights)


def grid_stats(block: Block, grid: Grid, values: Array | None = None) -> CellStats:
    """The cells that hold weight. `values` is an attribute, from `Rows.aligned`."""
    if values is not None:
        values = block.own(values)
    return choose(block.X, portable=portable.grid_stats, cpu=cpu.grid_stats, cuda=cuda.grid_stats)(
        block, grid, values
    )


def interval_stats(block: Block, grid: Grid) -> IntervalStats:
    form = choose(
        block.X, portable=portable.interval_stats, cpu=cpu.interval_stats, cuda=cuda.interval_stats
    )
    counts, lower, upper = form(block, grid).T
    return IntervalStats(counts, Ranges(lower, upper))


def cell_labels(block: Block, grid: Grid, cells: np.ndarray, labels: np.ndarray) -> Array:
    """The int32 label of each row's cell, or -1 if that is not among `cells`. Refuses NaN."""
    form = choose(
        block.X, portable=portable.cell_labels, cpu=cpu.cell_labels, cuda=cuda.cell_labels
    )
    return form(block, grid, cells, labels)
