"""Selections from tiles of distances, on the thread pool."""

from typing import Any

import numpy as np

import arrayclust._ext.least_edges as kernel
from arrayclust._core.progress import progress
from arrayclust._core.threads import parallel_map, spans
from arrayclust._ops.cpu.distances import Operand, make_tiles
from arrayclust._ops.cpu.lattice import Lattice
from arrayclust._ops.metric import EUCLIDEAN, Metric
from arrayclust._ops.portable.least_edges import Ends, kth_in_rows

_TASK_TERMS = 2**24
_TILE_CELLS = 2**19
# Rounding the rows pays from so many columns, sources and targets per listed edge.
_ROUNDED_COLUMNS, _ROUNDED_SOURCES, _ROUNDED_TARGETS = 32, 256, 32
# So many more edges are listed from rounded rows, which may have them in another order.
_SPARE_EDGES = 8


def least_edges(
    sources: Ends, targets: Ends, metric: Metric, count: int
) -> tuple[np.ndarray, np.ndarray]:
    n_sources, n_columns = sources.X.shape
    if (
        metric.is_euclidean
        and n_columns >= _ROUNDED_COLUMNS
        and n_sources >= _ROUNDED_SOURCES
        and len(targets.X) >= _ROUNDED_TARGETS * (count + _SPARE_EDGES)
        and any(Operand(side.X[:256]).words is None for side in (sources, targets))
    ):
        return _by_rounding(sources, targets, metric, count)
    return _select(make_tiles(sources.X, targets.X, metric), sources, targets, metric, count)


def _by_rounding(
    sources: Ends, targets: Ends, metric: Metric, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """List edges between rounded rows, weigh those exactly, and check that no other can matter."""
    others = None if sources.X is targets.X else sources.X
    far = Lattice.of(targets.X, others)
    near = far if others is None else Lattice.on(others, far.origin, far.step)
    # Every formula is a multiple of the length or of its square.
    unit, at_two = metric.from_squared(np.array([1.0, 4.0]))
    power = 1 if at_two == 2 * unit else 0.5
    asking, asked = (
        side._replace(cores=(side.cores / unit) ** power / far.step) for side in (sources, targets)
    )
    tiles = make_tiles(near.rounded, far.rounded.X, EUCLIDEAN, exact=False)
    listed, rough = _select(tiles, asking, asked, metric, count + _SPARE_EDGES)
    # The margins cover the rounding of floats, and squares too small to keep their digits.
    least = (rough[:, -1] * (1 - 1e-9) - near.error - far.error - 1e-6) * far.step - 1e-150
    floors = metric.from_squared(np.maximum(least, 0) ** 2)
    partners, weights = _weigh(sources, targets, metric, listed, count)
    if len(rows := np.flatnonzero((listed[:, -1] >= 0) & ~(weights[:, -1] < floors))):
        unsure = Ends(*(part[rows] for part in sources))
        tiles = make_tiles(unsure.X, targets.X, metric)
        partners[rows], weights[rows] = _select(tiles, unsure, targets, metric, count)
    return partners, weights


def _weigh(
    sources: Ends, targets: Ends, metric: Metric, listed: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `count` least of the `listed` edges, by their exact weights."""
    dtype = np.result_type(sources.X, targets.X)
    A, B = (np.ascontiguousarray(side.X, dtype) for side in (sources, targets))

    def weigh(span: slice) -> tuple[np.ndarray, ...]:
        partners, absent = listed[span], listed[span] < 0
        weights = metric.from_squared(kernel.paired_squares(A[span], B, np.maximum(partners, 0)))
        cores = np.maximum(sources.cores[span, None], targets.cores[partners])
        weights = np.where(absent, np.inf, np.maximum(weights, cores))
        order = np.lexsort((partners.view(np.uint32), weights))[:, :count]
        return tuple(np.take_along_axis(part, order, axis=1) for part in (partners, weights))

    pieces = spans(len(A), _TASK_TERMS // 4 // listed.shape[1] // A.shape[1])
    partners, weights = map(np.concatenate, zip(*parallel_map(weigh, pieces), strict=True))
    return partners, weights


def _select(
    tiles: Any, sources: Ends, targets: Ends, metric: Metric, count: int
) -> tuple[np.ndarray, np.ndarray]:
    n_sources, cost = len(sources.X), len(targets.X) * metric.pair_cost(targets.X.shape[1])
    partners, weights = np.empty((n_sources, count), np.int32), np.empty((n_sources, count))
    size = 32 * max(1, _TASK_TERMS // cost // 32)
    if metric.function or metric.name == "minkowski":  # so slow that Ctrl-C would wait for these
        size = _TASK_TERMS // cost
    with progress("Nearest rows", n_sources) as advance:

        def search(span: slice) -> None:
            kernel.least_edges(tiles, span, *sources[1:], *targets[1:], partners, weights)
            advance(span.stop - span.start)

        parallel_map(search, spans(n_sources, size))
    return partners, weights


def kth_distance(X: np.ndarray, metric: Metric, k: float, weights: np.ndarray | None) -> np.ndarray:
    tiles = make_tiles(X, X, metric)

    def select(span: slice) -> np.ndarray:
        tile = np.empty((span.stop - span.start, len(X)))
        tiles.write(tile, span.start)
        return kth_in_rows(tile, k, weights)

    size = 1 if metric.function else max(32 if metric.sparse else 8, _TILE_CELLS // len(X))
    return np.concatenate(parallel_map(select, spans(len(X), size)))
