"""Each source's lightest edges so far; see heap.cuh."""

import math
from typing import NamedTuple

from arrayclust._core.backend import Array, Backend
from arrayclust._cuda.launcher import blocks_for, launch


class Heaps(NamedTuple):
    weights: Array
    partners: Array
    n_sources: int
    size: int
    n_parts: int


def empty_heaps(n_sources: int, size: int, n_parts: int, backend: Backend) -> Heaps:
    (xp, device), shape = backend, (n_parts, size, n_sources)
    weights = xp.full(shape, math.inf, dtype=xp.float64, device=device)
    partners = xp.full(shape, 2**32 - 1, dtype=xp.uint32, device=device)
    return Heaps(weights, partners, n_sources, size, n_parts)


def sort_heaps(heaps: Heaps, rows: Array | None, partners: Array, weights: Array) -> None:
    """Empty each source's heaps into its row of the results: the one in `rows`, or its own."""
    launch("brute_knn.sort_heaps", blocks_for(heaps.n_sources), heaps, rows, partners, weights)
