"""Kernels that bin rows. Their results are on the host, except for labels."""

from typing import NamedTuple, Protocol

import numpy as np

from arrayclust._core.backend import Array
from arrayclust._core.dispatch import choose
from arrayclust._core.rows import Block
from arrayclust._ext.grid import basins as basins
from arrayclust._ext.grid import spacing as spacing
from arrayclust.grid.kernels import array_api, cpu, cuda
from arrayclust.grid.kernels.cells import CellStats, Grid


class GridKernels(Protocol):
    """`fences` and ranges have two rows: the lower and the upper end of each column."""

    def column_ranges(self, block: Block, fences: np.ndarray | None) -> np.ndarray:
        """The range of the values in rows of positive weight: within `fences`, or refusing NaN."""

    def rows_beyond(self, block: Block, fences: np.ndarray) -> np.ndarray:
        """The places of the rows that have a value beyond the `fences`."""

    def boxes_of(self, block: Block, places: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """The first of `boxes` that holds the row at each of `places`, or -1."""

    def grid_stats(self, block: Block, grid: Grid, values: Array | None) -> CellStats:
        """The cells that hold weight, with the moments of their rows' `values`."""

    def interval_stats(self, block: Block, grid: Grid) -> np.ndarray:
        """A row for each interval: its weight, and its least and greatest value."""

    def cell_labels(self, block: Block, grid: Grid, cells: np.ndarray, labels: np.ndarray) -> Array:
        """The int32 label of each row's cell, or -1 if not among the `cells`. Refuses NaN."""


def kernels_for(X: Array) -> GridKernels:
    return choose(X, array_api=array_api, cpu=cpu, cuda=cuda)


class Ranges(NamedTuple):
    """The least and greatest value of each column."""

    lower: np.ndarray
    upper: np.ndarray

    def merge(self, later: "Ranges") -> "Ranges":
        return Ranges(np.minimum(self.lower, later.lower), np.maximum(self.upper, later.upper))

    def lie_within(self, fences: np.ndarray) -> bool:
        return not ((self.lower < fences[0]) | (self.upper > fences[1])).any()


class IntervalStats(NamedTuple):
    """The weight and the range of values in every interval, axis after axis."""

    counts: np.ndarray
    ranges: Ranges

    def merge(self, later: "IntervalStats") -> "IntervalStats":
        return IntervalStats(self.counts + later.counts, self.ranges.merge(later.ranges))


def column_ranges(block: Block, fences: Ranges | None = None) -> Ranges:
    within = None if fences is None else np.array(fences, np.float64)
    return Ranges(*kernels_for(block.X).column_ranges(block, within))


def grid_stats(block: Block, grid: Grid, values: Array | None = None) -> CellStats:
    """`values` is an attribute, from `Rows.aligned`."""
    own = None if values is None else block.own(values)
    return kernels_for(block.X).grid_stats(block, grid, own)


def interval_stats(block: Block, grid: Grid) -> IntervalStats:
    counts, lower, upper = kernels_for(block.X).interval_stats(block, grid).T
    return IntervalStats(counts, Ranges(lower, upper))
