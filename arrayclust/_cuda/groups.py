"""Reductions by label without float atomics, whose order would change the bits between runs."""

from typing import NamedTuple

from arrayclust._core.backend import Array, backend_of
from arrayclust._core.dispatch import Engine, PieceSize
from arrayclust._cuda.launcher import blocks_for, blocks_for_warps, launch

PIECE_ROWS, _MOST_WINDOW = PieceSize(512), 1024
# Up to so many groups, and labels read by all of them, each picks out its rows sooner than the host
# starts a sort.
UNSORTED_GROUPS, _FEW_GROUPS, _FEW_READS = Engine(), 64, 2**24


class Reduction(NamedTuple):
    kind: int


SUM, MIN, MAX = map(Reduction, range(3))


class Groups(NamedTuple):
    """See groups.cuh. Without an `order`, the rows are sorted already."""

    order: Array | None
    starts: Array | None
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
    return _moments("groups.piece_moments", groups, X, factors, weights, centers)


def label_moments(
    labels: Array, X: Array, centers: Array, weights: Array | None, factors: Array | None
) -> GroupMoments:
    """`group_moments` of the groups that int32 `labels` name."""
    n_groups, window = centers.shape[0], min(_MOST_WINDOW, 2 * PIECE_ROWS.value)
    if not UNSORTED_GROUPS.chosen(n_groups <= min(_FEW_GROUPS, _FEW_READS / max(1, X.shape[0]))):
        return group_moments(
            group_rows(labels, n_groups), X, centers, weights=weights, factors=factors
        )
    groups = Groups(None, None, n_groups, n_groups * -(-X.shape[0] // window), window)
    return _moments("groups.window_moments", groups, X, factors, weights, centers, labels)


def _moments(kernel: str, groups: Groups, X: Array, *arguments: Array | None) -> GroupMoments:
    xp, device = backend_of(X)
    pieces = xp.empty((groups.n_pieces, X.shape[1] + 2), dtype=xp.float64, device=device)
    launch(kernel, blocks_for_warps(groups.n_pieces), X, *arguments, groups, pieces)
    weight, scatter = (xp.empty(groups.n_groups, dtype=xp.float64, device=device) for _ in range(2))
    offset = xp.empty((groups.n_groups, X.shape[1]), dtype=xp.float64, device=device)
    grid = blocks_for_warps(groups.n_groups * pieces.shape[1])
    launch("groups.join_moments", grid, groups, pieces, weight, offset, scatter)
    return GroupMoments(weight, offset, scatter)


def join_pieces(groups: Groups, pieces: Array, reduction: Reduction = SUM) -> Array:
    """From a row of values for each piece to a row for each group."""
    xp, device = backend_of(pieces)
    totals = xp.empty((groups.n_groups, pieces.shape[1]), dtype=xp.float64, device=device)
    launch("groups.join_pieces", blocks_for_warps(totals.size), groups, pieces, reduction, totals)
    return totals
