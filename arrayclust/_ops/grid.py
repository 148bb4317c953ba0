"""Passes that bin rows. Their results are on the host, except for labels."""

from typing import Any, NamedTuple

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
    sample_weights: np.ndarray | None

    def merge(self, later: "Survey") -> "Survey":
        weights: list[Any] = [self.sample_weights, later.sample_weights]
        return Survey(
            self.ranges.merge(later.ranges),
            self.n_rows + later.n_rows,
            self.weight + later.weight,
            np.concatenate([self.sample, later.sample]),
            None if weights[0] is None else np.concatenate(weights),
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
    found = form(block, fences)
    return Ranges(found[0], found[1])


def weighted_by_start(block: Block) -> tuple[int, int]:
    """The block's start, and the number of its rows of positive weight."""
    return block.start, count_weighted(block)


def survey_rows(block: Block, sampled: np.ndarray, first_ranks: dict[int, int] | None) -> Survey:
    """Ranges, totals and the rows of the sorted ranks `sampled`. Refuses NaN.

    Only rows of positive weight have a rank. If there are others, `first_ranks` maps each block's
    start to its first rank.
    """
    X, weights, n_rows, start = block.X, block.weights, block.X.shape[0], block.start
    ranges, backend = column_ranges(block), backend_of(X)
    xp, total = backend.xp, float(n_rows if weights is None else backend.xp.sum(weights))
    if first_ranks is not None:
        ranked = xp.nonzero(weights)[0]
        n_rows, start = ranked.shape[0], first_ranks[start]
    first, last = sampled.searchsorted((start, start + n_rows)).tolist()
    if last - first < X.shape[0]:
        here = backend.put(sampled[first:last] - start)
        here = here if first_ranks is None else xp.take(ranked, here)
        X, weights = xp.take(X, here, axis=0), None if weights is None else xp.take(weights, here)
    sample = to_host(X).astype(np.float64, copy=False)
    return Survey(ranges, n_rows, total, sample, None if weights is None else to_host(weights))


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
    """The int32 label of each row's cell, or -1 if not among the sorted `cells`. Refuses NaN."""
    form = choose(
        block.X, portable=portable.cell_labels, cpu=cpu.cell_labels, cuda=cuda.cell_labels
    )
    return form(block, grid, cells, labels)
