"""Finds the groups among the rows that the default bounds leave out.

A grid that reached them would be too coarse for the other rows, and its cells need not suit them.
So each has a box of its own. Lengths are in the grid's widths.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from arrayclust._core.rows import Rows
from arrayclust.grid.boxes import outlier_rows
from arrayclust.grid.kernels.cells import Grid, distinct_cells
from arrayclust.grid.sample import Sample

_LEAST_ROWS, _LEAST_OBSERVATIONS = 8, 3
# A gap parts rows if it is so many times what the _LEAST_ROWS rows on one side span.
_GAP_SPANS, _LEAST_GAP = 3, 0.1
# A group is narrower than its distance, or at most about as wide as the other rows are.
_USUAL_WIDTH = 2


class FarGroups(NamedTuple):
    """Each group's box, and the `sides` of one that its rows would fill evenly."""

    boxes: np.ndarray
    sides: np.ndarray

    @classmethod
    def none(cls, n_columns: int) -> Self:
        return cls(np.empty((0, n_columns, 2)), np.empty((0, n_columns)))

    def n_cells(self, grid: Grid, least: int = 1) -> np.ndarray:
        """The number of the grid's cells that each would fill: at `least` so many on each axis."""
        cell = np.diff(grid.ends, axis=0)[0] / grid.shape
        with np.errstate(over="ignore"):
            return (self.sides[:, cell > 0] / cell[cell > 0]).clip(least).prod(axis=1)


def _runs(points: np.ndarray) -> np.ndarray:
    """For every value, the number of clear gaps below it in its column."""
    order, lag = points.argsort(axis=0), _LEAST_ROWS - 1
    ordered = np.take_along_axis(points, order, axis=0)
    spans = np.full((len(points) + lag, points.shape[1]), np.inf)
    spans[lag:-lag] = ordered[lag:] - ordered[:-lag]
    least = _GAP_SPANS * np.minimum(spans[: len(points) - 1], spans[lag + 1 :])
    runs = np.zeros(points.shape, np.int32)
    gaps = np.diff(ordered, axis=0) > least.clip(_LEAST_GAP)
    np.put_along_axis(runs, order[1:], gaps.cumsum(axis=0), axis=0)
    return runs


def _pieces(points: np.ndarray) -> Iterator[np.ndarray]:
    """The places of each set of enough points that no clear gap in any column divides."""
    pending = [np.arange(len(points))] * (len(points) >= _LEAST_ROWS)
    while pending:
        runs = _runs(points[places := pending.pop()])
        if not runs.any():
            yield places
            continue
        labels = distinct_cells(runs)[1]
        large = np.flatnonzero(np.bincount(labels) >= _LEAST_ROWS)
        pending += [places[labels == label] for label in large[::-1]]


def _gaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The gap between `box` and the `others` in each column."""
    return np.maximum(box[:, 0] - others[..., 1], others[..., 0] - box[:, 1])


def _with_groups(
    known: FarGroups, rows: np.ndarray, observations: np.ndarray, ends: np.ndarray
) -> FarGroups:
    """`known`, and the sets of `rows` that are tight beside their distance from the grid."""
    copies = observations.round().clip(1, _LEAST_ROWS).astype(int)
    rows, observations = rows.repeat(copies, axis=0), (observations / copies).repeat(copies)
    units = np.where(ends[1] > ends[0], ends[1] - ends[0], 1)
    points, cores, sides = (rows - ends[0]) / units, [], []
    for places in _pieces(points):
        group = rows[places]
        core = np.column_stack([group.min(axis=0), group.max(axis=0)])
        widths, gaps = (core[:, 1] - core[:, 0]) / units, _gaps(core, ends.T) / units
        is_apart = (widths < gaps).any()
        is_tight = is_apart and widths.max() < max(_USUAL_WIDTH, gaps.max())
        if is_tight and observations[places].sum() >= _LEAST_OBSERVATIONS:
            cores.append(core)
            sides.append(np.sqrt(12) * ((group - core[:, 0]) / units).std(axis=0) * units)
    if not cores:
        return known
    # A margin takes in the rows that were not listed, and new ones, but meets no neighbor.
    neighbors, boxes = np.array([*cores, *known.boxes, ends.T]), []
    for index, core in enumerate(cores):
        gap = np.delete(_gaps(core, neighbors) / units, index, axis=0).max(axis=1).min()
        wanted = ((core[:, 1] - core[:, 0]) / units + _LEAST_GAP) / 2
        boxes.append(core + np.outer(wanted.clip(max=max(0, gap / 3)) * units, [-1, 1]))
    return FarGroups(np.array([*known.boxes, *boxes]), np.array([*known.sides, *sides]))


def find_far_groups(
    rows: Rows, sample: Sample, grid: Grid, known: FarGroups | None = None
) -> FarGroups:
    """The groups outside the `grid`, after those `known` from the rows for which it was laid."""
    groups = known or FarGroups.none(rows.n_columns)
    if known is None and not sample.has_outliers:
        return groups
    while True:  # a large group can crowd a small one out of the list
        outliers, earlier = rows.reduce(outlier_rows, grid, groups.boxes), groups
        if rows.weighted or len(outliers.rows) >= _LEAST_ROWS:
            with np.errstate(over="ignore", invalid="ignore"):
                observations = outliers.weights / sample.row_weight
                groups = _with_groups(groups, outliers.rows, observations, grid.ends)
        if outliers.are_all or groups is earlier:
            return groups


def far_labels(dense: np.ndarray, n_earlier: int) -> np.ndarray:
    """The `dense` groups are the clusters that follow so many, and the others are noise."""
    return np.where(dense, n_earlier + dense.cumsum() - 1, -1).astype(np.int32)
