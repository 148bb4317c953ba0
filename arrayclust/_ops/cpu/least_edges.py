"""Selections from tiles of distances, on the thread pool."""

import math
from typing import Any

import numpy as np

from arrayclust._core.progress import progress
from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.dispatch import simd
from arrayclust._ops.cpu.distances import Operand, make_tiles
from arrayclust._ops.cpu.lattice import Lattice
from arrayclust._ops.metric import SQUARE_FACTORS, Metric
from arrayclust._ops.portable import least_edges as portable
from arrayclust._ops.portable.least_edges import Ends

_TASK_TERMS = 2**24
_TILE_CELLS = 2**19
# Rounding the rows pays from so many columns, and targets for each one that is measured again.
_ROUNDED_COLUMNS, _ROUNDED_TARGETS = 8, 6
# So many more edges are listed from rounded rows, which may have them in another order.
_SPARE_EDGES = 7
# Fewer sources do not repay a copy of the targets in another layout.
_FEW_SOURCES = 8


def least_edges(
    sources: Ends, targets: Ends, metric: Metric, count: int, needed: int
) -> tuple[np.ndarray, np.ndarray]:
    if count == 1 and len(sources.X) < _FEW_SOURCES:
        return portable.least_edges(sources, targets, metric, count)
    size = max(count, needed + _SPARE_EDGES)
    if not _suits_rounding(sources.X, targets.X, metric, size):
        return _select(sources, targets, metric, count)
    partners, weights = _select(sources, targets, metric, count, size)
    unsure = (partners[:, needed - 1] < 0) & (weights[:, needed - 1] < np.inf)
    if len(rows := np.flatnonzero(unsure)):
        again = Ends(*(part[rows] for part in sources))
        partners[rows], weights[rows] = _select(again, targets, metric, count)
    return partners, weights


def _suits_rounding(sources: np.ndarray, targets: np.ndarray, metric: Metric, size: int) -> bool:
    return (
        metric.is_euclidean
        and targets.shape[1] >= _ROUNDED_COLUMNS
        and len(targets) >= _ROUNDED_TARGETS * size
        # Small integers have quick tiles that are exact.
        and any(Operand(X[:32]).words is None for X in (sources, targets))
    )


def _rounded_tiles(sources: np.ndarray, targets: np.ndarray, metric: Metric) -> tuple[Any, Any]:
    """Tiles between the rounded rows, and the kernels' ``Gauge`` of them."""
    far = Lattice.of(targets, None if sources is targets else sources)
    near = far if sources is targets else Lattice.on(sources, far.origin, far.step)
    terms = far.step, near.error + far.error, SQUARE_FACTORS.get(metric.name, 0)
    return near.tiles_to(far), simd("least_edges").Gauge(sources, targets, *terms)


def _select(
    sources: Ends, targets: Ends, metric: Metric, count: int, rounded_size: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """With a `rounded_size`, so many edges are listed between rounded rows, and then weighed."""
    kernels, n = simd("least_edges"), len(sources.X)
    if rounded_size:
        tiles, gauge = _rounded_tiles(sources.X, targets.X, metric)
    else:
        tiles, gauge = make_tiles(sources.X, targets.X, metric), kernels.Gauge()
    size = -(-(rounded_size or count) // kernels.GROUP_SIZE) * kernels.GROUP_SIZE
    lists = kernels.EdgeLists(tiles, sources, targets, size, sources.X is targets.X, gauge)
    cost = metric.pair_cost(targets.X.shape[1])
    step = _TASK_TERMS // cost // len(targets.X)
    if not metric.function and metric.name != "minkowski":  # Ctrl-C would wait for those
        step = 32 * max(1, step // 32)
    with progress("Nearest rows", n) as advance:

        def search(span: slice) -> None:
            lists.search(span.start, span.stop)
            advance(span.stop - span.start)

        parallel_map(search, spans(n, step))
    found = np.empty((n, count), np.int32), np.empty((n, count))
    step = _TASK_TERMS // 16 // size // (cost if rounded_size else 1)
    parallel_map(lambda span: lists.write(span, *found), spans(n, step))
    return found


def kth_distance(X: np.ndarray, metric: Metric, k: float, weights: np.ndarray | None) -> np.ndarray:
    own = np.ones(len(X)) if weights is None else np.ascontiguousarray(weights)
    if math.fsum(own) < k:
        return np.full(len(X), np.inf)
    if _suits_rounding(X, X, metric, 2 * _SPARE_EDGES):
        tiles, gauge = _rounded_tiles(X, X, metric)
    else:
        tiles, gauge = make_tiles(X, X, metric), None

    def select(span: slice) -> np.ndarray:
        tile = np.empty((span.stop - span.start, len(X)))
        tiles.write(tile, span.start)
        if weights is None:
            found = portable.kth_in_rows(tile, k, None)
        else:
            found = simd("least_edges").weighted_kth(tile, k, own)
        if gauge:
            gauge.correct(tile, span.start, k, own, found)
        return found

    size = 1 if metric.function else max(32 if metric.sparse else 8, _TILE_CELLS // len(X))
    return np.concatenate(parallel_map(select, spans(len(X), size)))
