"""Merging on the host: in a whole matrix, by lazy rows, by a tree of centers or along a graph."""

import math

import numpy as np

from arrayclust._core.backend import Array, to_host
from arrayclust._core.dispatch import Engine
from arrayclust._core.memory import require_memory
from arrayclust._ext.agnes import center_search, row_search
from arrayclust._ext.agnes.graph_merging import GraphMerger, MatrixCenters, edge_lengths
from arrayclust._ext.agnes.merging import Centers
from arrayclust._ext.core.progress import ProgressCallback
from arrayclust._neighbors import Edges, neighbor_lists
from arrayclust.distances.kernels import distances_between, host_tiles
from arrayclust.distances.metric import EUCLIDEAN
from arrayclust.distances.points import MatrixPoints, Points
from arrayclust.distances.preparation import largest_magnitude
from arrayclust.hierarchy.kernels import can_tabulate, tree_progress

CENTER_LINKAGES = ("ward", "centroid", "median")
LEAST_WEIGHT = 1e-300
# Lazy rows need each distance about four times. Looking it up gains 7.4x on 3,000 x 784.
LOOK_UP = Engine()
_CHEAP_PAIR, _CHEAP_PRODUCT = EUCLIDEAN.pair_cost(40), EUCLIDEAN.pair_cost(128)
# Given distances are scaled to about this power of two, so that no unit makes their squares vanish.
_SCALED_EXPONENT = 440


def merge_in_matrix(
    matrix: Array, weights: np.ndarray, linkage: str, callback: ProgressCallback
) -> Edges:
    matrix = np.require(to_host(matrix), requirements="W")  # DLPack may give a read-only one
    return Edges(*row_search.MatrixMerger(matrix, weights, linkage).run(callback))


def merge_by_rows(points: Points, weights: np.ndarray, linkage: str) -> Edges:
    """Complete, average or weighted linkage, for any metric."""
    n, n_columns = points.X.shape
    require_memory(
        row_search.row_bytes(n),
        f"linkage={linkage!r} on {n:,} rows",
        "linkage='single' needs no distance matrix, and with metric='euclidean' neither do 'ward', "
        "'centroid' and 'median'. A sparse connectivity graph avoids it for every linkage.",
    )
    cheap = _CHEAP_PRODUCT if points.metric.is_euclidean else _CHEAP_PAIR
    if LOOK_UP.chosen(points.pair_cost > cheap) and can_tabulate(points.X, n * n):
        points, n_columns = MatrixPoints.of(to_host(distances_between(points, exact=False))), 1
    tiles = host_tiles(points, exact=False)
    merger = row_search.RowMerger(tiles, n_columns, points.pair_cost, linkage, weights)
    if merger.list_width and not isinstance(points, MatrixPoints):
        merger.take_neighbors(*neighbor_lists(points, merger.list_width))
    with tree_progress("Merging", n - 1) as callback:
        return Edges(*merger.run(callback))


def merge_by_centers(points: Points, weights: np.ndarray, linkage: str) -> Edges:
    """Ward's, centroid or median linkage between Euclidean points."""
    with tree_progress("Merging", len(points) - 1) as callback:
        centers = _centers(points, weights, linkage)
        merger = center_search.CenterMerger(centers, weights, linkage, callback)
        low, high, costs = merger.run(callback)
    return Edges(low, high, centers.heights(costs))


def merge_along_graph(
    points: Points, weights: np.ndarray, linkage: str, edges: np.ndarray, bridges: np.ndarray
) -> Edges:
    """Any linkage but single: along the `edges` as far as they go, and then along the `bridges`.

    Both are distinct pairs of rows, as a line of low ends in order and a line of high ends.
    """
    with tree_progress("Merging", len(points) - 1) as callback:
        centers = _centers(points, weights, linkage) if linkage in CENTER_LINKAGES else None
        merger = GraphMerger(linkage, weights, centers)
        for low, high in [edges, bridges] if bridges.size else [edges]:
            lengths = paired_distances(points, low, high) if centers is None else None
            kept, gone, costs = merger.run_along(low, high, lengths, callback)
        return Edges(kept, gone, costs if centers is None else centers.heights(costs))


def paired_distances(points: Points, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The length of each edge, on the host. The edges are sorted by `low`."""
    starts = np.searchsorted(low, np.arange(len(points) + 1))
    return edge_lengths(host_tiles(points), starts, high)


def scaled_squares(points: Points, linkage: str) -> tuple[np.ndarray, float]:
    """On the host, the squares of given distances once they are scaled; and the scale."""
    n = len(points)
    require_memory(8 * n * n, f"linkage={linkage!r} on {n:,} rows of distances", "Pass the rows.")
    matrix = np.require(to_host(distances_between(points)), requirements="W")
    exponent = _SCALED_EXPONENT - math.frexp(largest_magnitude(matrix))[1]
    scale = math.ldexp(1, min(exponent, 1000))
    matrix *= scale
    return np.square(matrix, out=matrix), scale


def check_weights(weights: np.ndarray, linkage: str) -> None:
    if linkage == "ward" and weights.min() < LEAST_WEIGHT:
        raise ValueError(
            f"linkage='ward' divides by sample_weight, but one weight is {weights.min():.3g}. "
            f"Set those under {LEAST_WEIGHT} to 0, or rescale them all."
        )


def _centers(points: Points, weights: np.ndarray, linkage: str) -> Centers:
    check_weights(weights, linkage)
    if isinstance(points, MatrixPoints):
        return MatrixCenters(*scaled_squares(points, linkage), weights, linkage)
    n, n_columns = points.X.shape
    need = n * (24 * n_columns + 100)
    require_memory(need, f"linkage={linkage!r} on {n:,} rows", "Fit on a sample.")
    return Centers(to_host(points.X), weights, linkage)
