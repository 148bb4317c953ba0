"""The passes of k-medoids, fused with the distance kernels."""

from functools import reduce
from typing import Any

import numpy as np

from arrayclust._core.rows import Block
from arrayclust._core.threads import parallel_map, spans, thread_count
from arrayclust._ext.dispatch import simd
from arrayclust._ops.cpu.distances import Operand, make_tiles, rows_per_task
from arrayclust._ops.cpu.lattice import Lattice
from arrayclust._ops.metric import Metric

Nearest = tuple[np.ndarray, np.ndarray, np.ndarray]

# Bounds the partial scores that are held until they are added up.
_WAVE_CELLS = 2**22
_LATTICE_COLUMNS = 48
_LATTICE_ROWS = 2000


def two_nearest(block: Block, medoids: np.ndarray, metric: Metric) -> Nearest:
    n, d = block.X.shape
    # Only a search, which has scored swaps, makes enough passes to repay an operand.
    sources: Any = block.cache.get("operand", block.X)
    tiles = make_tiles(sources, medoids, metric)
    found = np.empty(n, np.int64), np.empty(n), np.empty(n)
    kernel = simd("medoids").two_nearest
    pieces = spans(n, rows_per_task(metric.pair_cost(d) * (len(medoids) + 16)))
    parallel_map(lambda span: kernel(tiles, span.start, span.stop, *found), pieces)
    return found


def swap_scores(
    block: Block, nearest: Nearest, k: int, candidates: np.ndarray, metric: Metric
) -> np.ndarray:
    tiles = make_tiles(_operand(block), candidates, metric, exact=False)
    return _score(block, tiles, nearest, k, metric)


def swap_bounds(
    block: Block, nearest: Nearest, k: int, candidates: np.ndarray, metric: Metric
) -> np.ndarray | None:
    n, d = block.X.shape
    wide = metric.is_euclidean and d >= _LATTICE_COLUMNS and n >= _LATTICE_ROWS
    if not wide or _operand(block).words is not None:
        return None
    if "lattice" not in block.cache:
        block.cache["lattice"] = Lattice.of(block.X)
    tiles, unit, slack = block.cache["lattice"].tiles(candidates, metric)
    slot, first, second = nearest
    # Moving the medoids away by the slack is the same as moving the candidates closer.
    moved = slot, first / unit + slack, second / unit + slack
    return unit * _score(block, tiles, moved, k, metric)


def _operand(block: Block) -> Operand:
    if "operand" not in block.cache:
        block.cache["operand"] = Operand(block.X)
    return block.cache["operand"]


def _score(block: Block, tiles: Any, nearest: Nearest, k: int, metric: Metric) -> np.ndarray:
    n, d = block.X.shape
    weights = None if block.weights is None else np.ascontiguousarray(block.weights)
    kernel = simd("medoids").swap_scores

    def score(span: slice) -> Any:
        return kernel(tiles, span.start, span.stop, k, *nearest, weights)

    pieces = spans(n, rows_per_task(metric.pair_cost(d) * tiles.n_targets, max(256, 8 * k)))
    per_wave = max(2 * thread_count(), _WAVE_CELLS // (k * tiles.n_targets))
    waves = (parallel_map(score, pieces[wave]) for wave in spans(len(pieces), per_wave))
    return reduce(np.add, (totals for wave in waves for totals in wave))
