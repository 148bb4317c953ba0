"""Searches among wide Euclidean rows, which the filter screens on the tensor cores.

It marks a strip of sources at a time against all targets; see screen.cuh. Blocks share out both, so
a few thousand rows fill a GPU.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from arrayclust._core.backend import Array, backend_of
from arrayclust._core.dispatch import Engine, PieceSize
from arrayclust._core.memory import fits_in_memory
from arrayclust._core.threads import spans
from arrayclust._cuda.filter import HALF_COST, PASS, Halves, can_filter, frame_of, to_halves
from arrayclust._cuda.launcher import (
    GPU_THREADS,
    blocks_for,
    blocks_for_warps,
    launch,
    turn_cost,
    wait_for,
)
from arrayclust._cuda.source import THREADS, WARP
from arrayclust._neighbors.brute.array_api import Ends
from arrayclust._neighbors.cuda.bvh import has_boxes
from arrayclust._neighbors.cuda.heaps import empty_heaps, sort_heaps
from arrayclust.distances.kernels.cuda_metric import measure_of
from arrayclust.distances.points import Points

SCREEN = Engine()
# With fewer terms in all distances, launches take longer than float32 differences.
_SCREEN_FROM_TERMS = 2**24
# The most pairs in a strip, and in all the strips whose marks are kept between queries.
STRIP_PAIRS, KEPT_PAIRS = PieceSize(2**30), PieceSize(2**33)
# The most targets that one warp may have to measure for a source.
WARP_TARGETS = PieceSize(2**17)
_LONGEST_RUN = 4096


class Marks(NamedTuple):
    bits: Array
    start: int
    stop: int
    n_words: int


class RoundedEnds(NamedTuple):
    X: Array
    halves: Halves
    cores: Array
    floors: Array
    labels: Array


def suits_screen(points: Points, n_queries: int) -> bool:
    if not points.metric.is_euclidean or has_boxes(points) or not can_filter(points.X):
        return False
    return SCREEN.chosen(n_queries * points.X.size >= _SCREEN_FROM_TERMS)


class Screen:
    def __init__(self, targets: Array) -> None:
        self._X, self._backend = targets, backend_of(targets)
        self._halves = to_halves(targets, frame_of(targets))
        self._n_passes = -(-targets.shape[0] // PASS)
        self._kept: dict[float, list[Marks]] = {}

    def within(self, radius: float, sources: Array | None = None) -> Iterable[Marks]:
        """Exactly the pairs whose squares are at most `radius`, from `sources` or the targets."""
        if sources is not None:
            return self._within(radius, sources)
        n_pairs = self._X.shape[0] ** 2
        fits = n_pairs <= KEPT_PAIRS.value
        if radius not in self._kept and fits and fits_in_memory(n_pairs / 2, self._backend):
            self._kept = {radius: list(self._within(radius, self._X))}
        return self._kept.get(radius) or self._within(radius, self._X)

    def _within(self, radius: float, sources: Array) -> Iterator[Marks]:
        halves = self._rounded(sources)
        for span in self._strips(sources):
            within, close = self._new_marks(span), self._new_marks(span)
            given = halves, self._halves, radius, within, close
            if count := self._mark("screened_radius.mark", span, *given):
                # A warp's run of words should hold a close call for each lane.
                n_words = (span.stop - span.start) * close.n_words
                run = max(WARP, min(_LONGEST_RUN, WARP * n_words // count))
                exact = sources, self._X, radius, close, run, within
                self._settle("screened_radius.settle", count, -(-n_words // run), 1, *exact)
            yield within

    def lightest_edges(self, sources: Ends, targets: Ends, count: int) -> tuple[Array, Array]:
        (xp, device), measure = self._backend, measure_of(targets.points)
        partners = xp.empty((sources.X.shape[0], count), dtype=xp.int32, device=device)
        weights = xp.empty_like(partners, dtype=xp.float64)
        ends = self._rounded_ends(sources), self._rounded_ends(targets)
        parts = -(-self._X.shape[0] // WARP_TARGETS.value)
        for span in self._strips(sources.X):
            size, marks = span.stop - span.start, self._new_marks(span)
            bounds = self._bounds(span, count, *ends)
            n_marks = self._mark("screened_knn.mark", span, *ends, bounds, marks)
            heaps = empty_heaps(size, count, parts, self._backend)
            self._settle("screened_knn.collect", n_marks, size, parts, measure, *ends, marks, heaps)
            sort_heaps(heaps, None, partners[span, :], weights[span, :])
        return partners, weights

    def _bounds(self, span: slice, count: int, *ends: RoundedEnds) -> Array | None:
        """For each source, a rounded key that `count` of its edges are within."""
        # With four groups for each edge, about a seventh more edges than are wanted pass.
        (xp, device), grid = self._backend, self._grid(span, count)
        if 4 * grid[1] < count:
            return None
        least = xp.empty((span.stop - span.start, 4 * grid[1]), dtype=xp.float32, device=device)
        launch("screened_knn.least_in_groups", grid, (span.start, span.stop), *ends, least)
        return xp.sort(least, axis=1)[:, count - 1]

    def _rounded(self, X: Array) -> Halves:
        return self._halves if X is self._X else to_halves(X, self._halves.frame)

    def _rounded_ends(self, ends: Ends) -> RoundedEnds:
        xp, n = self._backend.xp, ends.X.shape[0]
        floors = xp.empty_like(ends.cores, dtype=xp.float32)
        given = ends.cores, measure_of(ends.points), self._halves.frame
        launch("screened_knn.round_cores", blocks_for(n), n, *given, floors)
        return RoundedEnds(ends.X, self._rounded(ends.X), ends.cores, floors, ends.labels)

    def _strips(self, sources: Array) -> list[slice]:
        pairs = min(STRIP_PAIRS.value, int(turn_cost(sources) / HALF_COST) // sources.shape[1])
        return spans(sources.shape[0], max(1, pairs // self._X.shape[0] // THREADS) * THREADS)

    def _grid(self, span: slice, least_parts: int = 1) -> tuple[int, int]:
        n_blocks = blocks_for(span.stop - span.start)
        parts = max(least_parts, 2 * blocks_for(GPU_THREADS.value) // n_blocks)
        return n_blocks, min(parts, self._n_passes, 2**16 - 1)

    def _new_marks(self, span: slice) -> Marks:
        (xp, device), size = self._backend, span.stop - span.start
        bits = xp.empty((size, 4 * self._n_passes), dtype=xp.uint16, device=device)
        return Marks(bits, span.start, span.stop, 2 * self._n_passes)

    def _mark(self, kernel: str, span: slice, *arguments: Any) -> int:
        """How many pairs are left to float64. Waiting for that lets Ctrl-C in."""
        xp, device = self._backend
        count = xp.zeros(1, dtype=xp.uint64, device=device)
        launch(kernel, self._grid(span), *arguments, count)
        return int(count[0])

    def _settle(self, kernel: str, n_pairs: int, n_warps: int, parts: int, *arguments: Any) -> None:
        n_shares = min(n_warps, -(-2 * n_pairs * self._X.shape[1] // turn_cost(self._X)))
        for share in range(n_shares):
            grid = blocks_for_warps(-(-n_warps // n_shares)), parts
            launch(kernel, grid, (share, n_shares), *arguments)
            if n_shares > 1:
                wait_for(self._X)
