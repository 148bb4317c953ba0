"""Lloyd's step on the CPU: margins skip rows, a sketch filters the rest, float64 decides."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from arrayclust._core.rows import Block
from arrayclust._core.threads import parallel_map, spans, thread_count
from arrayclust._ext.dispatch import simd
from arrayclust._ops.cpu.sketch import BATCH_ROWS, batch_spans, points_of
from arrayclust._ops.portable.kmeans import ClusterSums


class _Lloyd:
    """Labels, margins and moments, which carry over from one set of centres to the next."""

    def __init__(self, points: Any, n_centres: int) -> None:
        self.points, self.n_centres = points, n_centres
        self.assignment = simd("kmeans").Assignment(points)
        self.moments: Any = None
        # Labels are exact, so here alone the borders may follow the number of threads.
        self.spans = batch_spans(points, n_centres, 6 * thread_count())
        self.interruptible = spans(points.n_batches, 2**26 // BATCH_ROWS // (points.n_columns + 8))

    def assign(self, centres: np.ndarray) -> int:
        self.assignment.aim(centres.copy())
        return sum(parallel_map(self.assignment.update, self.spans))

    def step(self, centres: np.ndarray) -> ClusterSums:
        n_changed, n_rows = self.assign(centres), self.points.n_rows
        is_first = self.moments is None
        if is_first:
            self.moments = simd("kmeans").Moments(self.assignment)
        if is_first or 2 * n_changed > n_rows:
            self.moments.discard()
            self._book(self.moments.recount, n_rows)
        elif n_changed:
            self._book(self.moments.follow, 4 * n_changed)
        sums = ClusterSums(np.empty(len(centres)), np.empty(centres.shape), np.empty(len(centres)))
        while self.moments.about_centres(*sums):
            self._book(self.moments.recount, n_rows)
        return sums

    def _book(self, kernel: Callable[[slice, slice], None], n_entries: int) -> None:
        n_parts = 1 + n_entries * (self.points.n_columns + 16) // 2**19
        if n_parts > 1:
            n_parts = min(n_parts, thread_count())
        clusters = spans(self.n_centres, -(-self.n_centres // n_parts))
        for batches in self.interruptible:
            parallel_map(partial(kernel, batches), clusters)


def _take_state(block: Block, centres: np.ndarray, spherical: bool, *, reused: bool) -> _Lloyd:
    # It leaves the cache while in use, so that an interrupted pass cannot leave it half updated.
    state = block.cache.pop("lloyd", None)
    points = points_of(block, spherical, len(centres), reused=reused)
    if state is None or state.points is not points or state.n_centres != len(centres):
        return _Lloyd(points, len(centres))
    return state


def lloyd_step(block: Block, centres: np.ndarray, spherical: bool, reused: bool) -> ClusterSums:
    state = _take_state(block, centres, spherical, reused=reused)
    sums = state.step(centres)
    block.cache["lloyd"] = state
    return sums


def nearest_centres(block: Block, centres: np.ndarray, spherical: bool) -> np.ndarray:
    state = _take_state(block, centres, spherical, reused=False)
    if state.moments is None:
        state.assign(centres)
        return state.assignment.current_labels()
    state.step(centres)
    block.cache["lloyd"] = state
    return state.assignment.current_labels().copy()
