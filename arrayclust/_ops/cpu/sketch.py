"""Prepares a block for the k-means kernels, which filter distances on a 16-bit copy."""

from functools import partial
from typing import Any

import numpy as np

from arrayclust._core.memory import fits_in_memory
from arrayclust._core.rows import Block
from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.dispatch import simd
from arrayclust._ops.portable.kmeans import unit_factors

BATCH_ROWS = 64
# Below this many rows times centres times columns, a pass in float64 is over sooner.
LEAST_WORK_TO_SKETCH = 2**17
_GRID_SAMPLE = 512


def points_of(block: Block, spherical: bool, n_centres: int, *, reused: bool) -> Any:
    """The block as the kernels' ``Points``. Its sketch is stored if it will be `reused`."""
    points = block.cache.get(key := f"points/{spherical}")
    if points is not None:
        return points
    factors = unit_factors(block) if spherical else None
    weights = None if block.weights is None else np.ascontiguousarray(block.weights)
    points = block.cache[key] = simd("kmeans").Points(block.X, weights, factors)
    n_rows, n_columns = block.X.shape
    if n_rows >= 16 and n_rows * n_centres * (n_columns + 8) >= LEAST_WORK_TO_SKETCH:
        points.lay_grid(*_grid(block.X, factors))
        if reused and fits_in_memory(4 * n_rows * points.n_lines * 4):
            points.store(partial(parallel_map, items=batch_spans(points, 64)))
    return points


def _grid(X: np.ndarray, factors: np.ndarray | None) -> tuple[np.ndarray, float]:
    """The centre and radius of a ball around nearly all rows. It affects speed, never results."""
    count = min(len(X), _GRID_SAMPLE)
    # Steps of the golden ratio cannot fall in with a period of the data, such as an image's width.
    chosen = (np.arange(count) * 0.6180339887498949 % 1 * len(X)).astype(np.intp)
    sample = X[chosen].astype(np.float64)
    if factors is not None:
        sample *= factors[chosen, None]
    # The mean of the middle half is neither dragged by outliers nor pinned to a common value.
    few = np.sort(sample[:32], axis=0)
    origin = few[len(few) // 4 : -(len(few) // 4)].mean(axis=0)
    sample -= origin
    lengths = np.sort(np.sqrt(np.einsum("ij,ij->i", sample, sample)))
    extent = 1.5 * lengths[-1]
    if usual := lengths[int(0.97 * count)]:
        extent = min(extent, 8 * usual)
    return origin, float(extent) if 1e-150 < extent < 1e150 else 1.0


def batch_spans(points: Any, n_centres: int, n_spans: int = 32) -> list[slice]:
    """About `n_spans` spans of batches, each worth a dispatch and short enough to interrupt."""
    cycles = BATCH_ROWS * (4 + (n_centres + 8) * points.n_lines // 32)
    size = min(max(-(-points.n_batches // n_spans), 2**19 // cycles), 2**27 // cycles)
    return spans(points.n_batches, size)
