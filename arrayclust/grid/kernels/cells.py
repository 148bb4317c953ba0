"""Grids, and the lists of occupied cells that passes over them return. All live on the host.

A cell is a row of int32 interval numbers. Lists of cells are sorted lexicographically.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from arrayclust._ext.distances import distinct as hashing
from arrayclust._ext.grid.adjacency import connect, search
from arrayclust._ext.grid.cells import crop as crop
from arrayclust._ext.grid.cells import distinct, filter_last_axis, pool

# Sorting cells takes a table as long as an axis.
MAX_CELLS = 2**15
# To hash so many cells takes as long as one binary search among them. Among 250,000 cells, search
# is 15 times as fast for 1,000 wanted ones, and hashing 4 times as fast for 250,000.
_CELLS_PER_SEARCH = 10


class Grid:
    """The edges of the intervals on each axis, and the ascending columns that the axes cut.

    By default they cut all. An interval holds its lower edge, and the last one its upper edge too.
    """

    def __init__(self, edges: Sequence[np.ndarray], columns: np.ndarray | None = None) -> None:
        self.edges, self.columns = edges, np.arange(len(edges)) if columns is None else columns
        self.shape = tuple([len(axis) - 1 for axis in edges])

    @cached_property
    def ends(self) -> np.ndarray:
        """Two rows: the first and the last edge of each axis."""
        return np.array([[axis[end] for axis in self.edges] for end in (0, -1)])

    @cached_property
    def first_intervals(self) -> np.ndarray:
        """The number of each axis's first interval, if all are numbered axis after axis."""
        return np.array([*accumulate(self.shape[:-1], initial=0)], np.int32)

    @cached_property
    def interval_axes(self) -> np.ndarray:
        return np.arange(len(self.shape), dtype=np.int32).repeat(self.shape)

    def cells_at(self, keys: np.ndarray) -> np.ndarray:
        """The cells with these `keys`, which number all of the grid's cells in C order."""
        cells = np.empty((len(keys), len(self.shape)), np.int32)
        for axis in reversed(range(1, len(self.shape))):
            quotients = keys // self.shape[axis]  # vectorized, unlike divmod and unravel_index
            cells[:, axis], keys = keys - quotients * self.shape[axis], quotients
        cells[:, 0] = keys
        return cells

    def project(self, axes: np.ndarray) -> Self:
        return type(self)([self.edges[axis] for axis in axes], self.columns[axes])


class CellStats(NamedTuple):
    """The occupied cells, their weight, and the moments of an attribute if there is one.

    A row of `moments` has the mean, the weighted sums of the 2nd to 4th powers of deviations from
    it, the minimum and the maximum.
    """

    cells: np.ndarray
    counts: np.ndarray
    moments: np.ndarray | None = None

    def merge(self, later: "CellStats") -> "CellStats":
        return merge_stats([self, later])


class SlottedUnits(NamedTuple):
    """CLIQUE's units as rows of slots. `slots` has one for each interval in use, and else -1."""

    grid: Grid
    slots: np.ndarray
    rows: np.ndarray


def halved(edges: np.ndarray) -> np.ndarray:
    """The edges of the intervals taken in pairs."""
    return edges[::2] if len(edges) % 2 else np.concatenate([edges[::2], edges[-1:]])


def merge_stats(parts: Iterable[CellStats]) -> CellStats:
    """One sorted list from several, which need not be sorted themselves."""
    cells, counts, moments = zip(*parts, strict=True)
    joined = None if moments[0] is None else np.concatenate(moments)
    return combine(np.concatenate(cells), np.concatenate(counts), joined)[0]


def combine(
    cells: np.ndarray, counts: np.ndarray, moments: np.ndarray | None, halvings: int = 0
) -> tuple[CellStats, np.ndarray]:
    """The statistics of the distinct ``cells >> halvings``, and each cell's place among them."""
    merged, places = distinct(cells, halvings)
    return CellStats(merged, *pool(places, len(merged), counts, moments)), places


def distinct_cells(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``np.unique(cells, axis=0, return_inverse=True)``, many times faster."""
    return distinct(np.ascontiguousarray(cells), 0)


def cell_finder(known: np.ndarray, n_wanted: int) -> Callable[[np.ndarray], np.ndarray]:
    """Gives the place of each of so many cells, in any order, among the `known` ones, or -1."""
    if _CELLS_PER_SEARCH * n_wanted < len(known):
        return partial(search, known)
    return hashing.RowIndex(known, np.empty(len(known), np.int64), len(known)).find


def find_cells(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return cell_finder(known, len(wanted))(np.ascontiguousarray(wanted))


def connected_cells(
    cells: np.ndarray, *, corners: bool, starts: np.ndarray | None = None
) -> np.ndarray:
    """Number the sets of cells that are joined through faces, or `corners` too, by first cell.

    `starts` divides `cells` into the lists of separate grids.
    """
    return connect(cells, [0, len(cells)] if starts is None else starts.tolist(), corners)


def label_cells(cells: np.ndarray, chosen: np.ndarray, *, corners: bool) -> np.ndarray:
    """The connected set of each `chosen` cell, and -1 for the others."""
    labels, places = np.full(len(cells), -1, np.int32), np.flatnonzero(chosen)
    labels[places] = connected_cells(cells.take(places, axis=0), corners=corners)
    return labels


def filter_cells(
    cells: np.ndarray, values: np.ndarray, filters: Sequence[Sequence[float]], limit: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Convolve each axis with its filter and keep the odd places, as a wavelet transform does.

    Cells that are not listed are zero. The result is None if it has over `limit` cells.
    """
    for taps in reversed(filters):
        if (filtered := filter_last_axis(cells, values, taps, limit)) is None:
            return None
        cells, values = filtered
    return cells, values


def group_starts(sorted_groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Where each group begins, and where the last ends."""
    return sorted_groups.searchsorted(np.arange(n_groups + 1, dtype=sorted_groups.dtype))
