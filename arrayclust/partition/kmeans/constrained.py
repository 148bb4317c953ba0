"""K-means with limits on the size of each cluster.

Lloyd's assignment becomes a transport problem (Bradley, Bennett and Demiriz, 2000, "Constrained
k-means clustering"). Its prices carry over between iterations, and from a sample to all rows.
"""

import math
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.sparse import issparse

from arrayclust._core.progress import progress, showing_progress
from arrayclust._core.restarts import best_of
from arrayclust._core.rows import Block, Rows
from arrayclust._core.threads import parallel_map
from arrayclust.partition.kmeans.kernels import nearest_centers
from arrayclust.partition.kmeans.kernels.transport import Transport
from arrayclust.partition.kmeans.limits import Limits
from arrayclust.partition.kmeans.lloyd import SAME_INERTIA, checked_inertia
from arrayclust.partition.kmeans.packing import Trades, packed, rounded

_LEAST_SAMPLE, _SAMPLE_PER_CENTER, _GROWTH, _REGIONS = 3000, 12, 6, 128
# A row is heavy if fewer than this many make up an average cluster.
_HEAVY = 50


class Run(NamedTuple):
    """`history` is the inertia before each iteration and then at the end."""

    centers: np.ndarray
    prices: np.ndarray
    labels: np.ndarray
    inertia: float
    converged: bool
    history: list[float]


class Settings(NamedTuple):
    """Squared moves that add up to `threshold` end a run. `stored` rounds as a model does."""

    max_iter: int
    threshold: float
    spherical: bool
    stored: Callable[[np.ndarray], np.ndarray]


def constrained_kmeans(
    rows: Rows,
    weights: np.ndarray,
    limits: Limits,
    starts: list[np.ndarray],
    rng: np.random.RandomState,
    settings: Settings,
) -> Run | None:
    """The best run on rows that are on the host, or None if their weights could not be packed.

    Its labels are for the rows of positive weight.
    """
    k = len(starts[0])
    begun = [(centers, np.zeros(k)) for centers in starts]
    for drawn in _samples(rows, weights, starts, rng, settings.spherical):
        low, high = (limit * len(drawn) / weights.sum() for limit in limits)
        scaled = Limits(math.floor(low), math.ceil(high))
        runs = _runs(rows.subset(drawn).whole(), np.ones(len(drawn)), scaled, begun, settings)
        # A sample can misjudge a close race, so the better quarter goes on.
        runs = sorted(runs, key=attrgetter("inertia"))[: (len(runs) + 2) // 4 or 1]
        begun = [(run.centers, run.prices) for run in runs]

    block, weights = rows.whole(), weights[used := weights > 0]
    block = block if used.all() else Block(block.X[used])
    unit = weights[0] if weights.min() == weights.max() else 1.0
    limits = limits if unit == 1 else limits.in_steps(unit)
    if not (runs := _runs(block, weights / unit, limits, begun, settings, is_last=True)):
        return None
    best = best_of(runs, attrgetter("inertia"), SAME_INERTIA)
    return best._replace(inertia=best.inertia * unit, history=[x * unit for x in best.history])


def _samples(
    rows: Rows,
    weights: np.ndarray,
    starts: list[np.ndarray],
    rng: np.random.RandomState,
    spherical: bool,
) -> Iterator[np.ndarray]:
    """The rows of ever larger samples, in which every region and heavy row has its exact share."""
    size = max(_LEAST_SAMPLE, _SAMPLE_PER_CENTER * len(starts[0]))
    if 2 * size > rows.n_weighted:
        return
    seeds = np.concatenate(starts[: 1 + _REGIONS // len(starts[0])])
    order = rng.permutation(np.flatnonzero(weights))
    order = order[np.argsort(nearest_centers(rows.whole(), seeds, spherical)[order], kind="stable")]
    running = weights[order].cumsum()
    while 2 * size <= rows.n_weighted:
        marks = (np.arange(size) + rng.random_sample()) * (running[-1] / size)
        yield order[running[:-1].searchsorted(marks)]
        size *= _GROWTH


def _runs(
    block: Block,
    weights: np.ndarray,
    limits: Limits,
    begun: list[tuple[np.ndarray, np.ndarray]],
    settings: Settings,
    is_last: bool = False,
) -> list[Run]:
    """The runs from these centers and prices that end within the limits."""
    are_equal = weights.min() == weights.max()

    def run(start: tuple[np.ndarray, np.ndarray]) -> Run | None:
        flow = Transport(block, weights, len(start[0]), settings.spherical)
        _begin(flow, *start, limits, are_equal)
        centers, converged, history = _iterate(flow, start[0], limits, settings)
        if not are_equal:
            return _in_whole_rows(flow, centers, limits, settings, converged, history)
        centers = settings.stored(centers) if is_last else centers
        inertia = _assign(flow, centers, limits, 1e-11 if is_last else 1e-3)
        return Run(centers, flow.prices, flow.labels(), inertia, converged, [*history, inertia])

    # The first run tells whether the weights can be packed at all.
    if not all(first := [] if are_equal and len(begun) > 1 else [run(begun[0])]):
        return []
    with showing_progress(False):
        return list(filter(None, first + parallel_map(run, begun[len(first) :])))


def _begin(
    flow: Transport, centers: np.ndarray, prices: np.ndarray, limits: Limits, are_equal: bool
) -> None:
    """Start from a flow within the limits, so that the arcs always allow one."""
    flow.prices[:] = prices
    flow.measure(centers)
    nearest = (flow.costs + prices[flow.heads]).argmin(axis=1)
    order = np.argsort(flow.heads[np.arange(len(nearest)), nearest], kind="stable")
    running = flow.weights[order].cumsum()
    shares = (running - flow.weights[order] / 2) / running[-1]
    flow.place(order, np.minimum(shares * len(centers), len(centers) - 1).astype(np.int32), centers)
    flow.solve(*limits)
    _assign(flow, centers, limits, 1e-2)


def _assign(flow: Transport, centers: np.ndarray, limits: Limits, tolerance: float) -> float:
    """Bring the flow's inertia within a relative `tolerance` of the least, and return it."""
    for _ in range(50):
        inertia, gap = flow.measure(centers)
        if gap <= tolerance * checked_inertia(inertia):
            return inertia
        flow.solve(*limits)
    return flow.measure(centers)[0]


def _iterate(
    flow: Transport, centers: np.ndarray, limits: Limits, settings: Settings
) -> tuple[np.ndarray, bool, list[float]]:
    """Lloyd's iterations from a flow to `centers`. Each solves once, which never costs more."""
    history: list[float] = []
    with progress("k-means within limits", settings.max_iter) as advance:
        while True:
            history.append(float(np.einsum("ij,ij", flow.flows, flow.costs)))
            means, loads = flow.means(centers)
            if not loads.all():
                _refill(flow, means, np.flatnonzero(loads == 0))
            shift, centers = np.square(means - centers).sum(), means
            advance(1)
            if shift <= settings.threshold or len(history) == settings.max_iter:
                return centers, bool(shift <= settings.threshold), history
            flow.measure(centers)
            flow.solve(*limits)
            # With no tolerance, rounding alone would keep the centers moving.
            if len(history) > 2 and abs(history[-3] - history[-1]) <= 1e-14 * history[-1]:
                return centers, True, history


def _refill(flow: Transport, centers: np.ndarray, empty: np.ndarray) -> None:
    """Move the `empty` centers onto the rows that are farthest from their own."""
    squares = np.where(flow.flows > 0, flow.costs, 0).max(axis=1)
    far = np.argsort(-squares, kind="stable")[: len(empty)]
    points = flow.rows(far[squares[far] > 0])
    centers[empty[: points.shape[0]]] = points.toarray() if issparse(points) else points


def _in_whole_rows(
    flow: Transport,
    centers: np.ndarray,
    limits: Limits,
    settings: Settings,
    converged: bool,
    history: list[float],
) -> Run | None:
    """Round the flow, and iterate again around the heavy rows, for as long as that gains."""
    weights, best, idle = flow.weights, None, 0
    everyone, heavy = np.arange(len(weights)), weights > weights.sum() / len(centers) / _HEAVY
    for turn in range(min(settings.max_iter, 12)):
        _assign(flow, centers, limits, 1e-4)
        labels = rounded(flow, centers, limits)
        if (
            labels is None
            and (labels := best.labels if best else packed(flow, centers, limits)) is None
        ):
            return None
        flow.place(everyone, labels, centers)
        if heavy.any():
            centers = flow.means(centers)[0]
            flow.place(everyone, Trades(flow, centers, limits, labels).improved(), centers)
        centers = settings.stored(flow.means(centers)[0])
        inertia = flow.measure(centers)[0]
        idle = idle + 1 if best and inertia > best.inertia * (1 - 1e-3) else 0
        if not best or inertia < best.inertia:
            history = [*history, inertia]
            best = Run(centers, flow.prices, flow.labels(), inertia, converged, history)
        if idle == 2 or not heavy.any():
            break
        flow.pinned[:] = heavy & (turn % 2 == 0)
        flow.solve(*limits)
        if flow.pinned.any():
            centers = _iterate(flow, centers, limits, settings)[0]
    return best
