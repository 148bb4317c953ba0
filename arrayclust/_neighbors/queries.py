"""What an index will be asked, as far as that bears on which one is quickest."""

import math
from typing import NamedTuple


class WithinRadius(NamedTuple):
    """Questions about the points within `eps`. `needs_sums` announces ``RadiusIndex.sums``."""

    eps: float
    n_queries: float = math.inf
    needs_sums: bool = False


class Nearest(NamedTuple):
    """``KnnIndex.nearest``."""

    n_queries: float = math.inf


class KNearest(NamedTuple):
    """``KnnIndex.k_nearest``."""

    n_queries: float = math.inf


class Lists(NamedTuple):
    """``KnnIndex.neighbor_lists``."""

    k: int
    n_queries: float = math.inf


class KthDistance(NamedTuple):
    """``KnnIndex.kth_distance``."""

    k: float


class SpanningTree(NamedTuple):
    """``KnnIndex.forest``."""

    alpha: float


class Ordering(NamedTuple):
    """The core distances and the sequential walk of OPTICS."""

    k: float


class AllPairs(NamedTuple):
    """``BruteKnn.lightest_edges``, between any labels."""


Query = WithinRadius | Nearest | KNearest | Lists | KthDistance | SpanningTree | Ordering | AllPairs
