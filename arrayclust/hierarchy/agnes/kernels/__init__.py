"""The merges of agglomerative linkages. Edges come in order, and join one row of each cluster."""

from typing import Protocol

import numpy as np

from arrayclust._core.backend import Array
from arrayclust._core.dispatch import Engine
from arrayclust._ext.core.progress import ProgressCallback
from arrayclust._neighbors import Edges
from arrayclust.distances.kernels import distances_between
from arrayclust.distances.metric import SQUARED_EUCLIDEAN
from arrayclust.distances.points import MatrixPoints, Points
from arrayclust.hierarchy.agnes.kernels import cpu, cuda
from arrayclust.hierarchy.agnes.kernels.cpu import CENTER_LINKAGES
from arrayclust.hierarchy.kernels import suits_gpu, tree_progress

# A whole matrix gains 1.5x over lazy rows on 1,000 x 10, and 3.8x over the tree of centers on
# 800 x 300. On 10,000 x 3, lazy rows gain 4.6x over the matrix, and the tree of centers 27x.
HOST_MATRIX = Engine()
_MOST_MATRIX_ROWS = 2000  # 32 MB
# Up to this width, the host's boxes can rule out most centers, while a GPU would read all pairs.
_BOXED_COLUMNS = 32
# A light, far row costs a matrix of mean squares as many digits as the ratio of the weights has.
_WEIGHT_RANGE = 1e4


class MatrixKernels(Protocol):
    def merge_in_matrix(
        self, matrix: Array, weights: np.ndarray, linkage: str, callback: ProgressCallback
    ) -> Edges:
        """Merges and their costs. It overwrites the distances, or with centers their squares."""


def kernels_for(points: Points, weights: np.ndarray, linkage: str) -> MatrixKernels | None:
    """The kernels that merge in a whole matrix, or None where it is better to do without one."""
    n, n_columns = points.X.shape
    most_rows, gpu_pays = _MOST_MATRIX_ROWS, True
    if linkage in CENTER_LINKAGES:
        if isinstance(points, MatrixPoints):
            return cpu
        if weights.min() < max(weights.max() / _WEIGHT_RANGE, cpu.LEAST_WEIGHT):
            return None
        most_rows, gpu_pays = min(most_rows, 300 + 8 * n_columns), n_columns > _BOXED_COLUMNS
    if _is_reducible(linkage) and suits_gpu(points, gpu_pays):
        return cuda
    return cpu if HOST_MATRIX.chosen(n <= most_rows) else None


def merge_all(points: Points, weights: np.ndarray, linkage: str) -> Edges:
    """Any linkage but single, where any two clusters may merge."""
    if kernels := kernels_for(points, weights, linkage):
        edges = _merge_in_matrix(kernels, points, weights, linkage)
    elif linkage in CENTER_LINKAGES:
        edges = cpu.merge_by_centers(points, weights, linkage)
    else:
        edges = cpu.merge_by_rows(points, weights, linkage)
    if not _is_reducible(linkage):
        return edges
    order = np.argsort(edges.weight, kind="stable")
    return Edges(*(column[order] for column in edges))


def _is_reducible(linkage: str) -> bool:
    """Whether no merge brings a cluster nearer to any other, so that merges may be out of turn."""
    return linkage not in ("centroid", "median")


def _merge_in_matrix(
    kernels: MatrixKernels, points: Points, weights: np.ndarray, linkage: str
) -> Edges:
    heaviest = float(weights.max())
    with tree_progress("Merging", len(points) - 1) as callback:
        if linkage not in CENTER_LINKAGES:
            matrix = distances_between(points, exact=False)
            return kernels.merge_in_matrix(matrix, weights, linkage, callback)
        if isinstance(points, MatrixPoints):
            cpu.check_weights(weights / heaviest, linkage)
            squares, scale = cpu.scaled_squares(points, linkage)
        else:
            squares = distances_between(Points(points.X, SQUARED_EUCLIDEAN), exact=False)
            scale = 1.0
        low, high, costs = kernels.merge_in_matrix(squares, weights / heaviest, linkage, callback)
    heights = np.sqrt(2 * costs) * heaviest**0.5 if linkage == "ward" else np.sqrt(costs)
    return Edges(low, high, heights / scale)
