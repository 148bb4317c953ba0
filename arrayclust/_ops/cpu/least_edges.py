"""Selections from tiles of distances, on the thread pool."""

import numpy as np

import arrayclust._ext.least_edges as kernel
from arrayclust._core.progress import progress
from arrayclust._core.threads import parallel_map, spans
from arrayclust._ops.cpu.distances import make_tiles
from arrayclust._ops.metric import Metric
from arrayclust._ops.portable.least_edges import Ends, kth_in_rows

_TASK_TERMS = 2**24
_TILE_CELLS = 2**19


def least_edges(
    sources: Ends, targets: Ends, metric: Metric, count: int
) -> tuple[np.ndarray, np.ndarray]:
    n_sources, tiles = len(sources.X), make_tiles(sources.X, targets.X, metric)
    partners, weights = np.empty((n_sources, count), np.int32), np.empty((n_sources, count))
    # A callable metric is slow enough for one source to be a task.
    size = 1 if metric.function else max(32, _TASK_TERMS // (targets.X.size + 8 * len(targets.X)))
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

    size = 1 if metric.function else max(8, _TILE_CELLS // len(X))
    return np.concatenate(parallel_map(select, spans(len(X), size)))
