"""The passes of k-medoids, fused with the distance kernels."""

from functools import reduce
from typing import Any

import numpy as np

from arrayclust._core.rows import Block
from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.dispatch import simd
from arrayclust._ops.cpu.distances import Operand, make_tiles, rows_per_task
from arrayclust._ops.metric import Metric

Nearest = tuple[np.ndarray, np.ndarray, np.ndarray]

# Bounds the partial scores that are held until they are added up.
_MOST_TASKS = 64


def two_nearest(block: Block, medoids: np.ndarray, metric: Metric) -> Nearest:
    n, d = block.X.shape
    # Only a search, which has scored swaps, makes enough passes to repay an operand.
    tiles = make_tiles(block.cache.get("operand", block.X), medoids, metric)
    found = np.empty(n, np.int64), np.empty(n), np.empty(n)
    kernel = simd("medoids").two_nearest
    pieces = spans(n, rows_per_task(metric.pair_cost(d) * (len(medoids) + 16)))
    parallel_map(lambda span: kernel(tiles, span.start, span.stop, *found), pieces)
    return found


def swap_scores(
    block: Block, nearest: Nearest, k: int, candidates: np.ndarray, metric: Metric
) -> np.ndarray:
    n, d = block.X.shape
    if "operand" not in block.cache:
        block.cache["operand"] = Operand(block.X)
    tiles = make_tiles(block.cache["operand"], candidates, metric, exact=False)
    weights = None if block.weights is None else np.ascontiguousarray(block.weights)
    kernel = simd("medoids").swap_scores

    def score(span: slice) -> Any:
        return kernel(tiles, span.start, span.stop, k, *nearest, weights)

    pieces = spans(n, rows_per_task(metric.pair_cost(d) * len(candidates), max(256, 8 * k)))
    waves = (parallel_map(score, pieces[wave]) for wave in spans(len(pieces), _MOST_TASKS))
    return reduce(np.add, (totals for wave in waves for totals in wave))
