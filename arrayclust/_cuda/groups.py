"""Reductions by label without float atomics, whose order would change the bits between runs."""

from typing import NamedTuple

from arrayclust._core.backend import Array, backend_of
from arrayclust._core.dispatch import PieceSize
from arrayclust._cuda.launcher import blocks_for, blocks_for_warps, launch

PIECE_ROWS = PieceSize(512)


class Reduction(NamedTuple):
    kind: int


SUM, MIN, MAX = map(Reduction, range(3))


class Groups(NamedTuple):
    """See groups.cuh. Without an `order`, the rows are sorted already."""

    order: Array | None
    starts: Array
    n_groups: int
    n_pieces: int
    window: int


class GroupMoments(NamedTuple):
    """Float64 moments of each group about its center: sums of w, w (x - c) and w |x - c|^2."""

    weight: Array
    offset: Array
    scatter: Array


def groups_from(order: Array | None, starts: Array, n_rows: int, least_window: int = 0) -> Groups:
    n_groups, window = starts.shape[0] - 1, max(PIECE_ROWS.value, least_window)
    return Groups(order, starts, n_groups, n_groups + n_rows // window, window)


def stable_order(keys: Array, n_keys: int) -> Array:
    """The order that sorts integers in ``range(n_keys)``."""
    xp = backend_of(keys).xp
    # A radix sort makes one pass for each byte of its keys.
    widths = (xp.uint8, xp.uint16, xp.uint32, xp.uint64)
    narrowest = next(dtype for dtype in widths if n_keys - 1 <= xp.iinfo(dtype).max)
    return xp.argsort(xp.astype(keys, narrowest, copy=False), stable=True)


def group_rows(labels: Array, n_groups: int, least_window: int = 0) -> Groups:
    """Sort the rows by their int32 labels, which lie in ``range(n_groups)``."""
    xp, device = backend_of(labels)
    n_rows, order = labels.shape[0], stable_order(labels, n_groups)
    starts = xp.empty(n_groups + 1, dtype=xp.int64, device=device)
    launch("groups.find_starts", blocks_for(n_groups + 1), labels, order, n_rows, n_groups, starts)
    return groups_from(order, starts, n_rows, least_window)


def reduce_groups(groups: Groups, values: Array, reduction: Reduction = SUM) -> Array:
    """From a float64 value for each row to one for each group."""
    xp, device = backend_of(values)
    pieces = xp.empty((groups.n_pieces, 1), dtype=xp.float64, device=device)
    grid = blocks_for_warps(groups.n_pieces)
    launch("groups.reduce_pieces", grid, groups, values, reduction, pieces)
    return join_pieces(groups, pieces, reduction)[:, 0]


def group_moments(
    groups: Groups,
    X: Array,
    centers: Array,
    *,
    weights: Array | None = None,
    factors: Array | None = None,
) -> GroupMoments:
    """For `groups` with an order. A row x of `X` is first scaled by its float64 factor, if any."""
    xp, device = backend_of(centers)
    pieces = xp.empty((groups.n_pieces, centers.shape[1] + 2), dtype=xp.float64, device=device)
    grid = blocks_for_warps(groups.n_pieces)
    launch("groups.piece_moments", grid, X, factors, weights, centers, groups, pieces)
    weight, scatter = (xp.empty(groups.n_groups, dtype=xp.float64, device=device) for _ in range(2))
    offset = xp.empty((groups.n_groups, centers.shape[1]), dtype=xp.float64, device=device)
    grid = blocks_for_warps(groups.n_groups * pieces.shape[1])
    launch("groups.join_moments", grid, groups, pieces, weight, offset, scatter)
    return GroupMoments(weight, offset, scatter)


def join_pieces(groups: Groups, pieces: Array, reduction: Reduction = SUM) -> Array:
    """From a row of values for each piece to a row for each group."""
    xp, device = backend_of(pieces)
    totals = xp.empty((groups.n_groups, pieces.shape[1]), dtype=xp.float64, device=device)
    launch("groups.join_pieces", blocks_for_warps(totals.size), groups, pieces, reduction, totals)
    return totals
