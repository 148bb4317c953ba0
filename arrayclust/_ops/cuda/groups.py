"""Sums by label without float atomics, whose order would change the bits from run to run."""

from typing import NamedTuple

from arrayclust._core.backend import Array, backend_of
from arrayclust._ops.cuda.launcher import blocks_for, blocks_for_warps, launch

WINDOW = 512


class Groups(NamedTuple):
    """See groups.cuh."""

    order: Array
    starts: Array
    n_groups: int
    n_pieces: int
    window: int


def group_rows(labels: Array, n_groups: int) -> Groups:
    """Sort the rows by their int32 labels, which lie in ``range(n_groups)``."""
    xp, device = backend_of(labels)
    n_rows = labels.shape[0]
    # A radix sort makes one pass for each byte of its keys.
    key = xp.uint8 if n_groups <= 2**8 else xp.uint16 if n_groups <= 2**16 else xp.int32
    order = xp.argsort(xp.astype(labels, key, copy=False), stable=True)
    starts = xp.empty(n_groups + 1, dtype=xp.int64, device=device)
    launch("groups.find_starts", blocks_for(n_groups + 1), labels, order, n_rows, n_groups, starts)
    return Groups(order, starts, n_groups, n_groups + n_rows // WINDOW, WINDOW)


def add_pieces(groups: Groups, pieces: Array) -> Array:
    """From a row of sums for each piece to a row for each group."""
    xp, device = backend_of(pieces)
    totals = xp.empty((groups.n_groups, pieces.shape[1]), dtype=xp.float64, device=device)
    launch("groups.add_pieces", blocks_for_warps(totals.size), groups, pieces, totals)
    return totals
