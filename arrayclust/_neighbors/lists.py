"""The k nearest rows of every row, or of new ones, as lists on the host."""

import numpy as np

from arrayclust._core.memory import require_memory
from arrayclust._neighbors.choice import Approximate, approximate_index
from arrayclust._neighbors.fitted import FittedPoints
from arrayclust._neighbors.protocols import NeighborLists
from arrayclust._neighbors.queries import Lists
from arrayclust.distances.points import Points


def neighbor_lists(
    points: Points | FittedPoints,
    k: int,
    *,
    queries: Points | None = None,
    approximate: Approximate = False,
    rng: np.random.RandomState | None = None,
) -> NeighborLists:
    """The `k` nearest points to each query or, without `queries`, to each point but for itself.

    The lists are shorter if there are fewer points to list. Without `rng`, an approximate search
    draws from a fixed seed.
    """
    fitted = points if isinstance(points, FittedPoints) else FittedPoints(points)
    points = fitted.points
    n_queries = len(points if queries is None else queries)
    k = min(k, len(points) - (queries is None))
    if not (k and n_queries):
        return NeighborLists(np.empty((n_queries, k), np.int32), np.empty((n_queries, k)))
    require_memory(
        32 * k * n_queries, f"Listing {k:,} neighbors of {n_queries:,} rows", "Ask for fewer."
    )
    query = Lists(k, n_queries)
    index = approximate_index(points, query, approximate, rng) or fitted.index_for(query)
    return index.neighbor_lists(k, queries)
