"""The merges of agglomerative linkages. Edges come in order, and join one row of each cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from arrayclust._core.backend import backend_of, to_host
from arrayclust._core.memory import fits_in_memory, require_memory
from arrayclust._core.progress import progress
from arrayclust._ext.dispatch import simd
from arrayclust._ext.graph_merging import GraphMerger, edge_lengths
from arrayclust._ext.merging import Centres
from arrayclust._ext.pulse import Pulse
from arrayclust._ops.distances import distance_matrix, host_tiles
from arrayclust._ops.linkage import Edges
from arrayclust._ops.metric import EUCLIDEAN, Metric, Points

CENTRE_LINKAGES = ("ward", "centroid", "median")
# Each distance is needed about four times. If it costs more than this, a matrix is quicker.
_CHEAP_PAIR = EUCLIDEAN.pair_cost(40)
_CHEAP_PRODUCT = EUCLIDEAN.pair_cost(128)
_LEAST_MASS = 1e-300


@contextmanager
def tree_progress(label: str, n_steps: int) -> Iterator[Pulse]:
    """The pulse for an engine, which signals distances that are not finite by OverflowError."""
    with progress(label, n_steps) as advance:
        pulse = Pulse(advance)
        try:
            yield pulse
        except OverflowError:
            raise ValueError(
                "The distances, or their products with the weights, do not fit in float64. "
                "Rescale X or sample_weight."
            ) from None
        pulse.report(n_steps)


def tabulated(points: Points, *, exact: bool) -> Points:
    """The same points with all their distances, made on their backend and kept on the host."""
    xp = backend_of(points.X).xp
    matrix = to_host(distance_matrix(points.X, None, points.metric, xp.float64, exact=exact))
    numbers = np.arange(len(points), dtype=np.float64)[:, None]
    return Points(numbers, Metric("precomputed", matrix=matrix, square=True))


def can_tabulate(points: Points) -> bool:
    need = 2 * 8 * len(points) ** 2  # the matrix, and as much room beside it
    return fits_in_memory(need) and fits_in_memory(need, backend_of(points.X))


def merge_by_rows(points: Points, masses: np.ndarray, linkage: str) -> Edges:
    """Complete, average or weighted linkage, for any metric."""
    n, n_columns = points.X.shape
    engine = simd("row_search")
    require_memory(
        engine.row_bytes(n),
        f"linkage={linkage!r} on {n:,} rows",
        "linkage='single' needs no distance matrix, and with metric='euclidean' neither do 'ward', "
        "'centroid' and 'median'. A sparse connectivity graph avoids it for every linkage.",
    )
    cheap = _CHEAP_PRODUCT if points.metric.is_euclidean else _CHEAP_PAIR
    if points.metric.pair_cost(n_columns) > cheap and can_tabulate(points):
        points, n_columns = tabulated(points, exact=False), 1
    tiles = host_tiles(points.X, points.X, points.metric, exact=False)
    pair_cost = points.metric.pair_cost(n_columns)
    with tree_progress("Merging", n - 1) as pulse:
        merger = engine.RowMerger(tiles, n_columns, pair_cost, linkage, masses, pulse)
        return _by_height(Edges(*merger.run(pulse)))


def merge_by_centres(points: Points, masses: np.ndarray, linkage: str) -> Edges:
    """Ward's, centroid or median linkage between Euclidean points, in linear memory."""
    points = Points(to_host(points.X))
    with tree_progress("Merging", len(points) - 1) as pulse:
        centres = _centres(points, masses, linkage)
        merger = simd("centre_search").CentreMerger(centres, masses, linkage, pulse)
        low, high, costs = merger.run(pulse)
    edges = Edges(low, high, centres.heights(costs))
    return _by_height(edges) if linkage == "ward" else edges


def merge_along_graph(
    points: Points, masses: np.ndarray, linkage: str, low: np.ndarray, high: np.ndarray
) -> Edges:
    """Any linkage but single, along distinct edges, sorted by `low`, that connect all rows."""
    with tree_progress("Merging", len(points) - 1) as pulse:
        if linkage not in CENTRE_LINKAGES:
            lengths = paired_distances(points, low, high)
            return Edges(*GraphMerger(linkage, masses, low, high, lengths, None).run(pulse))
        centres = _centres(points, masses, linkage)
        low, high, costs = GraphMerger(linkage, masses, low, high, None, centres).run(pulse)
        return Edges(low, high, centres.heights(costs))


def paired_distances(points: Points, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The length of each edge, on the host. The edges are sorted by `low`."""
    starts = np.searchsorted(low, np.arange(len(points) + 1))
    return edge_lengths(host_tiles(points.X, points.X, points.metric), starts, high)


def _centres(points: Points, masses: np.ndarray, linkage: str) -> Centres:
    if linkage == "ward" and masses.min() < _LEAST_MASS:
        raise ValueError(
            f"linkage='ward' divides by sample_weight, but one weight is {masses.min():.3g}. "
            f"Set those under {_LEAST_MASS} to 0, or rescale them all."
        )
    n, n_columns = points.X.shape
    need = n * (24 * n_columns + 100)
    require_memory(need, f"linkage={linkage!r} on {n:,} rows", "Fit on a sample.")
    return Centres(to_host(points.X), masses, linkage)


def _by_height(edges: Edges) -> Edges:
    order = np.argsort(edges.weight, kind="stable")
    return Edges(*(column[order] for column in edges))
