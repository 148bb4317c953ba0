"""The state of k-means++ on the CPU."""

from functools import partial

import numpy as np

from arrayclust._core.rows import Block
from arrayclust._core.threads import parallel_map
from arrayclust._ext.dispatch import simd
from arrayclust._ops.cpu.sketch import batch_spans, points_of


class Coverage:
    def __init__(self, block: Block, spherical: bool, n_seeds: int) -> None:
        points = points_of(block, spherical, n_seeds, reused=True)
        self._seeds = simd("kmeans").Seeds(points)
        self._spans = batch_spans(points, 16)
        self._is_empty = True

    def gains(self, block: Block, candidates: np.ndarray) -> np.ndarray:
        self._seeds.propose(candidates, False)
        first, *rest = parallel_map(self._seeds.try_out, self._spans)
        return sum(rest, first)

    def add(self, block: Block, seed: np.ndarray, tried_as: int | None) -> None:
        if self._is_empty:
            self._seeds.propose(seed, True)
        elif tried_as is None:
            self.gains(block, seed)
        parallel_map(partial(self._seeds.accept, tried_as or 0), self._spans)
        self._is_empty = False

    def mass(self, block: Block) -> float:
        return self._seeds.mass()

    def draw(self, block: Block, targets: np.ndarray) -> np.ndarray:
        return self._seeds.draw(targets)
