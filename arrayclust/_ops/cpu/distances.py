"""Distances from the SIMD kernels."""

from functools import partial
from typing import Any

import numpy as np

from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.dispatch import simd
from arrayclust._ext.tiles import PythonTiles, StoredTiles
from arrayclust._ops.metric import SPHERE_RADII, SQUARE_FACTORS, Metric
from arrayclust._ops.portable import distances as portable

_TASK_TERMS = 2**22


def make_tiles(sources: np.ndarray, targets: np.ndarray, metric: Metric) -> Any:
    """An ``_ext.tiles.Tiles`` between host points, for any metric."""
    if isinstance(metric.matrix, np.ndarray):
        return StoredTiles(metric.matrix, sources[:, 0], targets[:, 0])
    if metric.name in ("precomputed", "callable"):
        return PythonTiles(partial(portable.distance_tile, metric=metric), sources, targets)
    kernels = simd("distances")
    formula, constant = metric.name.upper(), metric.p or 0.0
    if metric.name in SQUARE_FACTORS:
        formula, constant = "SQUARE", SQUARE_FACTORS[metric.name]
    elif metric.name in SPHERE_RADII:
        formula, constant = "ARC", 2 * SPHERE_RADII[metric.name]
    elif metric.is_euclidean:
        formula = "LENGTH"
    return kernels.ComputedTiles(sources, targets, kernels.Formula[formula], constant, metric.terms)


def distance_tile(sources: np.ndarray, targets: np.ndarray, metric: Metric) -> np.ndarray:
    return distance_matrix(sources, targets, metric, np.float64)


def distance_matrix(
    sources: np.ndarray, targets: np.ndarray | None, metric: Metric, dtype: Any
) -> np.ndarray:
    targets = sources if targets is None else targets
    matrix = np.empty((len(sources), len(targets)))
    if matrix.size:
        tiles = make_tiles(sources, targets, metric)
        pieces = spans(len(sources), max(4, _TASK_TERMS // targets.size))
        parallel_map(lambda span: tiles.write(matrix[span], span.start), pieces)
    return matrix.astype(dtype, copy=False)
