"""Trees from given distances of which some are infinite or missing, and so out of reach."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from arrayclust._core.backend import to_host
from arrayclust._core.memory import require_memory
from arrayclust._neighbors import Edges, spanning_tree
from arrayclust._neighbors.graph.symmetric import graph_of, is_graph
from arrayclust.distances.kernels import distances_between
from arrayclust.distances.points import MatrixPoints, Points

_FARTHEST = 1e300


def filled(points: Points, factor: float) -> tuple[Points, float]:
    """Points on the host with `factor` times the greatest distance for infinity; that distance."""
    n = len(points)
    require_memory(
        17 * n * n,
        f"A whole matrix for {n:,} rows that reach each other",
        "AGNES with linkage='single' needs none.",
    )
    if is_graph(points):
        graph, matrix = graph_of(points).tocoo(), np.full((n, n), np.inf)
        matrix[graph.coords] = graph.data
    else:
        matrix = np.require(to_host(distances_between(points)), requirements="W")
    greatest = float(matrix.max(initial=0, where=np.isfinite(matrix))) or 1.0
    far = max(greatest, min(factor * greatest, _FARTHEST))
    return MatrixPoints.of(np.minimum(matrix, far, out=matrix)), greatest


def by_components(
    points: Points, build: Callable[[np.ndarray], Edges] | None, tree: Edges | None = None
) -> Edges:
    """The merges in each set of rows that finite distances connect; then the sets, at infinity.

    ``build(rows)`` gives the merges of one set. Without it, they follow the spanning `tree`.
    """
    n, tree = len(points), tree or spanning_tree(points)
    edges = Edges(*(column[np.isfinite(tree.weight)] for column in tree))
    links = coo_array((np.ones(len(edges.low), bool), edges[:2]), shape=(n, n))
    components = connected_components(links, directed=False)[1]
    sizes, rows = np.bincount(components), np.argsort(components, kind="stable")
    starts = np.cumsum(sizes) - sizes
    if build is not None and len(edges.low):
        parts = []
        for start, size in zip(starts[sizes > 1], sizes[sizes > 1], strict=True):
            members = rows[start : start + size]
            low, high, heights = build(members)
            parts.append((members[low], members[high], heights, np.maximum.accumulate(heights)))
        *columns, turns = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(turns, kind="stable")
        edges = Edges(*(column[order] for column in columns))
    # The largest sets are the last to merge, so that a cut into too few still parts them.
    firsts = rows[starts[np.argsort(sizes, kind="stable")]]
    last = firsts[:-1], firsts[1:], np.full(len(firsts) - 1, np.inf)
    return Edges(*map(np.append, edges, last))
