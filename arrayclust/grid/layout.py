"""Lays a grid over the data."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.params import ParameterError
from arrayclust._core.rows import Rows
from arrayclust.grid.kernels import Ranges, spacing
from arrayclust.grid.kernels.cells import MAX_CELLS, Grid
from arrayclust.grid.sample import Sample

_OUTLIER_SHARE = 0.01
# A grid that sizes its own cells can afford to cover more, and leaves out more only if it must.
_ADAPTIVE_OUTLIER_SHARES = (0.0005, 0.01, 0.1, 0.3)
# Cells narrower than this many steps of a rounded column would be visibly unequal in values held.
_SNAP_STEPS = 16


def check_shape(name: str, value: object, n_columns: int) -> list[int] | None:
    """The number of cells on each axis, or None for "auto"."""
    if isinstance(value, str) and value == "auto":
        return None
    given = list(value) if np.iterable(value) else [value] * n_columns
    sizes = [int(size) if isinstance(size, Integral) else 0 for size in given]
    if len(sizes) != n_columns or not all(1 <= size <= MAX_CELLS for size in sizes):
        expected = f"'auto', an integer from 1 to {MAX_CELLS}, or one for each of the {n_columns}"
        raise ParameterError(name, expected + " columns", value)
    return sizes


def check_bounds(bounds: ArrayLike | None, n_columns: int) -> Ranges | None:
    if bounds is None:
        return None
    expected = f"a finite (lower, upper) pair, or one for each of the {n_columns} columns"
    try:
        lower, upper = np.broadcast_to(np.asarray(bounds, float), (n_columns, 2)).T
    except (TypeError, ValueError) as error:
        raise ParameterError("bounds", expected, bounds) from error
    if np.shape(bounds)[-1:] != (2,) or not np.all(np.isfinite([lower, upper]) & (lower <= upper)):
        raise ParameterError("bounds", expected, bounds)
    return Ranges(lower, upper)


def _cells_needed(ranges: Ranges, widths: np.ndarray) -> np.ndarray:
    """A column that is constant in the sample gets three cells, which keep its extremes apart."""
    with np.errstate(all="ignore"):
        return np.where(widths > 0, 2 * ((ranges.upper / 2 - ranges.lower / 2) / widths), 3)


def adaptive_grid(
    rows: Rows, sample: Sample, side: float | np.ndarray, bounds: Ranges | None, split: int = 1
) -> Grid:
    """Cells of about this `side`, in the sample's lengths, each cut in `split` along every axis."""
    widths, most = side * sample.lengths, MAX_CELLS // split - 2
    steps = np.where(widths < _SNAP_STEPS * sample.steps, sample.steps, 0)
    snapped = steps > 0
    widths[snapped] = np.round(widths[snapped] / steps[snapped]).clip(1) * steps[snapped]
    for share in _ADAPTIVE_OUTLIER_SHARES:
        ranges = bounds or sample.fenced_ranges(rows, share)
        if (needed := _cells_needed(ranges, widths)).max() <= most:
            break
    edges = []
    for axis, (lower, upper) in enumerate(zip(*ranges, strict=True)):
        n_cells = max(1, round(min(needed[axis], most)))
        if snapped[axis] and bounds is None and needed[axis] <= most:
            lower -= steps[axis] / (2 * split)  # no value lies on an edge
            n_cells = int((upper - lower) / widths[axis]) + 1
            upper = lower + n_cells * widths[axis]
        edges.append(spacing.even_edges(lower, upper, n_cells * split))
    return Grid(edges)


def even_grid(rows: Rows, sample: Sample, shape: list[int], bounds: Ranges | None) -> Grid:
    """A grid of this `shape`, within `bounds` or else over the data without its far outliers."""
    lower, upper = bounds or sample.fenced_ranges(rows, _OUTLIER_SHARE)
    return Grid(list(map(spacing.even_edges, lower.tolist(), upper.tolist(), shape)))
