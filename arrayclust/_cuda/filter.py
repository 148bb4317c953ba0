"""The rounded points that decide most comparisons of distances; see filter.cuh."""

from typing import NamedTuple

from arrayclust._core.backend import Array, backend_of
from arrayclust._cuda.launcher import blocks_for, launch
from arrayclust._cuda.source import THREADS
from arrayclust._cuda.tiles import TILE

PASS = 64
# A product on the tensor cores, and a difference in float32, take under these shares of the time of
# a float64 column. They only size launches.
HALF_COST, FLOAT_COST = 1 / 32, 1 / 8
_STEP = 16
_SAMPLE, _GOLDEN = 256, (5**0.5 - 1) / 2
# Rows are numbered in 32 bits, and the error bounds grow with the columns.
_LIMITS = (2**31 - 2**8, 2**15)


class Floats(NamedTuple):
    values: Array | None = None
    frame: Array | None = None
    n_rows: int = 0
    n_columns: int = 0


class Halves(NamedTuple):
    values: Array
    squares: Array
    residuals: Array
    worst: Array
    frame: Array
    n_rows: int
    n_columns: int


def can_filter(X: Array) -> bool:
    return all(0 < size < limit for size, limit in zip(X.shape, _LIMITS, strict=True))


def frame_of(X: Array, factors: Array | None = None) -> Array:
    """A scale and an origin from medians, which codes in under half of a column do not move.

    The scale is a power of two and the origin is of the data's own values, so small integers stay
    exact. A poor frame costs time, not accuracy.
    """
    (xp, device), n_rows = backend_of(X), X.shape[0]
    # An even stride could fall in step with the rows, as with sensors that take turns.
    shares = xp.arange(min(n_rows, _SAMPLE), dtype=xp.float64, device=device) * _GOLDEN % 1.0
    rows = xp.astype(shares * n_rows, xp.int64)
    sample = xp.astype(xp.take(X, rows, axis=0), xp.float64)
    if factors is not None:
        sample = sample * xp.take(factors, rows)[:, None]
    middle = sample.shape[0] // 2
    origin = xp.sort(sample, axis=0)[middle, :]
    gaps = xp.abs(sample - origin)
    spread = xp.max(xp.sort(gaps, axis=0)[middle, :])
    # Where every column is mostly one value, the median of the rows that differ at all stands in.
    sizes = xp.sort(xp.max(gaps, axis=1))
    rank = sizes.shape[0] - 1 - xp.count_nonzero(sizes, axis=0, keepdims=True) // 2
    spread = xp.where(spread > 0, spread, xp.take(sizes, rank))
    spread = xp.minimum(xp.maximum(xp.where(spread > 0, spread, 1.0), 2.0**-390), 2.0**390)
    # Half precision then reaches 2**12 times below the spread, and 2**16 times above it.
    return xp.concat([2.0 ** (-2 - xp.floor(xp.log2(spread))), origin])


def to_floats(
    X: Array, frame: Array, factors: Array | None = None, order: Array | None = None
) -> Floats:
    """The rows of `X`, times their float64 `factors`, in an int64 `order`."""
    (xp, device), (n_rows, n_columns) = backend_of(X), X.shape
    size = -(-n_rows // TILE) * TILE * n_columns
    values = xp.empty(size, dtype=xp.float32, device=device)
    launch("rounding.to_floats", blocks_for(size), X, factors, order, frame, size, values)
    return Floats(values, frame, n_rows, n_columns)


def to_halves(X: Array, frame: Array, factors: Array | None = None) -> Halves:
    (xp, device), (n_rows, n_columns) = backend_of(X), X.shape
    padded = blocks_for(n_rows) * THREADS
    values = xp.empty(padded * -(-n_columns // _STEP) * _STEP, dtype=xp.uint16, device=device)
    squares, residuals = (xp.empty(padded, dtype=xp.float32, device=device) for _ in range(2))
    parts = values, squares, residuals, xp.zeros(1, dtype=xp.uint32, device=device)
    launch("rounding.to_halves", blocks_for(4 * padded), X, factors, frame, *parts)
    return Halves(*parts, frame, n_rows, n_columns)
