"""Builds the bounding volume hierarchy of bvh.cuh, and summaries of its nodes."""

import math
from typing import Any, NamedTuple

from arrayclust._core.backend import Array, backend_of
from arrayclust._cuda.filter import Floats, can_filter, frame_of, to_floats
from arrayclust._cuda.groups import MAX, MIN, Reduction
from arrayclust._cuda.launcher import blocks_for, launch, launch_in_turns, parts_for
from arrayclust._cuda.tiles import TILE, Tiles, pack
from arrayclust.distances.kernels.cuda_metric import Measure, measure_of
from arrayclust.distances.points import Points

# In more columns, boxes prune too little to make up for threads that part ways.
MAX_COLUMNS = 12
# Positions are 32-bit.
MAX_POINTS = 2**31 - 2**9
_SAMPLE = 4096


class Sorted(NamedTuple):
    tiles: Tiles
    floats: Floats
    rows: Array


class Bvh(NamedTuple):
    measure: Measure
    tiles: Tiles
    floats: Floats
    rows: Array
    depth: int
    lower: Array | None
    upper: Array | None
    boxes: Array | None

    @property
    def points(self) -> Sorted:
        return Sorted(self.tiles, self.floats, self.rows)

    def queries(self, points: Points) -> Sorted:
        return _sorted_points(points, self.floats.frame)

    def arrange(self, values: Array) -> Array:
        """Values by row, as values by position."""
        return backend_of(values).xp.take(values, self.rows, axis=0)

    def by_row(self, values: Array) -> Array:
        """Float64 values by position, as values by row."""
        by_row, n = backend_of(values).xp.empty_like(values), self.tiles.n_rows
        launch("bvh.scatter", blocks_for(n), n, self.rows, values, by_row)
        return by_row

    def lowest_rows(self) -> Array:
        xp = backend_of(self.rows).xp
        return self.summarize(xp.astype(self.rows, xp.float64), MIN)

    def summarize(self, values: Array, reduction: Reduction) -> Array:
        """For each node, the reduction of float64 `values`, which are by position."""
        xp = backend_of(values).xp
        return _summarize(pack(xp.reshape(values, (self.tiles.n_rows, -1))), self.depth, reduction)

    def parts_for(self, n_queries: int) -> int:
        """Into how many subtrees to split each search."""
        return min(parts_for(n_queries), 2 ** max(0, self.depth - 2))

    def search(self, kernel: str, n_queries: int, *arguments: Any, **options: Any) -> None:
        """Launch a kernel that takes a Span or Turn of queries, this tree, and `arguments`."""
        _, n_rows, n_columns = self.tiles
        is_linear = self.lower is None
        # A guess at how many points a search meets; it only sizes the turns.
        met = n_rows if is_linear else min(n_rows, 2 ** (9 + n_columns))
        cost = met * self.measure.cost(n_columns)
        launch_in_turns(kernel, n_queries, cost, self, *arguments, cuts=is_linear, **options)


def has_boxes(points: Points) -> bool:
    return points.metric.p in (1, 2, math.inf) and points.X.shape[1] <= MAX_COLUMNS


def _sorted_points(points: Points, frame: Array | None) -> Sorted:
    """The points, so ordered that the threads of a warp search the same part of a tree."""
    X, (xp, device) = points.as_floats(), backend_of(points.X)
    if len(points) > MAX_POINTS:
        raise ValueError(f"A search on a GPU takes up to {MAX_POINTS:,} rows. Fit on a sample.")
    if has_boxes(points) and len(points) > TILE:
        rows = hilbert_order(X, _cube(X))
    else:
        rows = xp.arange(len(points), dtype=xp.int64, device=device)
    floats = Floats() if frame is None else to_floats(X, frame, order=rows)
    return Sorted(pack(X, rows), floats, rows)


def build_bvh(points: Points) -> Bvh:
    (xp, device), is_norm = backend_of(points.X), points.metric.p in (1, 2, math.inf)
    frame = frame_of(points.X) if is_norm and can_filter(points.X) else None
    tiles, floats, rows = _sorted_points(points, frame)
    depth = (max(0, len(points) - 1) // TILE).bit_length()
    lower = upper = boxes = None
    if has_boxes(points) and frame is not None:
        lower, upper = _summarize(tiles, depth, MIN), _summarize(tiles, depth, MAX)
        boxes = xp.empty((*lower.shape, 2), dtype=xp.float32, device=device)
        given = lower.size, tiles.n_columns, lower, upper, frame
        launch("bvh.round_boxes", blocks_for(lower.size), *given, boxes)
    return Bvh(measure_of(points), tiles, floats, rows, depth, lower, upper, boxes)


def hilbert_order(X: Array, cube: Array) -> Array:
    """Rows in one cell of the curve stay unsorted, so the cells must be finer than any cluster."""
    xp, device = backend_of(X)
    low = xp.empty(X.shape[0], dtype=xp.uint64, device=device)
    high = xp.empty_like(low) if X.shape[1] > 2 else None
    launch("bvh.curve_places", blocks_for(X.shape[0]), X, cube, low, high)
    rows = xp.argsort(low, stable=True)
    return rows if high is None else xp.take(rows, xp.argsort(xp.take(high, rows), stable=True))


def _cube(X: Array) -> Array:
    """The corner and side of a cube around the rows, less the far outliers that would blur it."""
    xp = backend_of(X).xp
    sample = xp.sort(xp.astype(X[:: -(-X.shape[0] // _SAMPLE), :], xp.float64), axis=0)
    skipped = sample.shape[0] // 128
    low, high = sample[skipped, :], sample[-1 - skipped, :]
    spread = xp.max(high - low, keepdims=True)
    spread = xp.where(spread > 0, spread, xp.max(sample[-1, :] - sample[0, :]))
    # The fewer the columns, the more bits each has to spare for the tails.
    margin = 2.0 ** (min(32 // X.shape[1], 8) - 2)
    return xp.concat([low - margin * spread, (1 + 2 * margin) * spread])


def _summarize(values: Tiles, depth: int, reduction: Reduction) -> Array:
    xp, device = backend_of(values.values)
    done, width = 2**depth, values.n_columns
    nodes = xp.empty((2 * done, width), dtype=xp.float64, device=device)
    launch("bvh.reduce_leaves", blocks_for(done * width), values, depth, reduction, nodes)
    while done > 1:
        first = max(1, done // 32)
        launch("bvh.reduce_levels", blocks_for(done * width), first, done, width, reduction, nodes)
        done = first
    return nodes
