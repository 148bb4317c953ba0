"""K-means in two levels: a few coarse cells, and the centers of each from its own rows alone.

A row then meets about ``2 sqrt(k)`` centers in place of k.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from arrayclust._core.backend import HOST, Array, to_host
from arrayclust._core.grouping import members_by_label
from arrayclust._core.progress import progress, showing_progress
from arrayclust._core.rows import ArrayRows, Block, Rows
from arrayclust._core.sparse_rows import SparseRows
from arrayclust._core.threads import parallel_map, spans
from arrayclust.distances.kernels import distance_matrix
from arrayclust.distances.metric import SQUARED_EUCLIDEAN
from arrayclust.partition.kmeans.kernels import (
    lloyd_step,
    move_centers,
    nearest_centers,
    nearest_with_squares,
)
from arrayclust.partition.kmeans.lloyd import (
    LloydResult,
    described,
    lloyd,
    lloyd_iterations,
    refill,
    rows_as_centers,
)
from arrayclust.partition.kmeans.seeding import kmeans_plusplus

_SAMPLE_PER_CELL, _COARSE_STEPS, _FINE_STEPS = 128, 5, 5
# Of each round of k-means++ in a cell. The CPU's kernel takes them in fours.
_TRIALS = 8
# For a start, each cell draws this many times its share of the seeds.
_SURPLUS = 1.25
# No cell counts as more spread out than this many usual ones, or far codes would take all centers.
_MOST_SPREAD = 8

Result = TypeVar("Result")


class Cell(NamedTuple):
    """Its rows' numbers and weights, its claim to centers, and the seed of its draws."""

    members: np.ndarray
    weights: np.ndarray | None
    claim: float
    seed: int

    def rows_of(self, rows: Rows) -> Rows:
        return weighted_subset(rows, self.members, self.weights)


def weighted_subset(rows: Rows, members: np.ndarray, weights: np.ndarray | None) -> Rows:
    if len(members) == rows.n_rows:
        return rows
    if weights is None:
        return rows.subset(members)
    if isinstance(rows, SparseRows):
        return SparseRows(rows.whole().X[members], weights)
    return ArrayRows(rows.take(members), weights, rows.backend, finite=False)


def fit_in_cells(
    rows: Rows,
    n_clusters: int,
    rng: np.random.RandomState,
    max_iter: int,
    tol: float,
    spherical: bool,
) -> LloydResult:
    """A few of Lloyd's iterations in each cell, and then an exact pass over all centers."""
    cells = _split(rows, n_clusters, rng, spherical)
    counts = _apportioned(cells, n_clusters)

    def fit(at: int) -> tuple[Array, list[float]]:
        own, draws = cells[at].rows_of(rows), np.random.RandomState(cells[at].seed)
        run = iterate(own, rows_as_centers(own, own.sample(counts[at], draws), spherical))
        if _is_uneven(run):
            run = iterate(own, kmeans_plusplus(own, counts[at], draws, spherical, _TRIALS)[0])
        return move_centers(run.centers, run.sums, spherical).centers, run.history

    iterate = partial(lloyd, max_iter=min(max_iter, _FINE_STEPS) - 1, tol=tol, spherical=spherical)
    parts, histories = zip(*_for_cells(rows, "k-means", fit, range(len(cells))), strict=True)
    steps = range(max(map(len, histories)))
    history = [sum(own[min(step, len(own) - 1)] for own in histories) for step in steps]
    describe = partial(described, rows, spherical=spherical, history=history, reused=False)

    result = describe(rows.backend.xp.concat(parts))
    while not to_host(result.sums.weight).all():
        refilled = refill(rows, result.centers, result.sums, spherical)
        if not refilled or (better := describe(refilled[0])).inertia >= result.inertia:
            break
        result = better
    return result


def _is_uneven(run: LloydResult) -> bool:
    """Whether a few wide clusters hold most of the inertia: the start missed some rows."""
    weight, scatter = to_host(run.sums.weight), to_host(run.sums.scatter)
    radii = scatter[weight > 0] / weight[weight > 0]
    order = radii.argsort()
    middle = np.searchsorted(weight[weight > 0][order].cumsum(), weight.sum() / 3)
    return not weight.all() or run.inertia > 2 * radii[order[middle]] * weight.sum()


def suits_cells(rows: Rows, n_clusters: int) -> bool:
    """Whether k-means++ over all rows would take longer than the iterations that follow it."""
    is_large = n_clusters > 1000 and rows.n_columns >= 32 and rows.n_weighted >= 4 * n_clusters
    return is_large and rows.is_quick and not isinstance(rows, SparseRows)


def start_in_cells(
    rows: Rows, n_clusters: int, rng: np.random.RandomState, spherical: bool
) -> Array:
    """Float64 centers from greedy k-means++ in each cell.

    The cells draw too many seeds, which move to the means of their rows. The least useful are then
    dropped, such as one of two in a cluster that a border cuts. A cell that loses none draws again.
    """
    cells = _split(rows, n_clusters, rng, spherical)
    sizes = np.array([len(cell.members) for cell in cells])
    counts = np.minimum(_SURPLUS * _apportioned(cells, n_clusters) + 4, sizes).astype(int)

    def seed(at: int) -> tuple[np.ndarray, np.ndarray]:
        own, draws = cells[at].rows_of(rows), np.random.RandomState(cells[at].seed)
        seeds = kmeans_plusplus(own, counts[at], draws, spherical, _TRIALS)[0]
        sums = own.reduce(lloyd_step, seeds, spherical)
        return to_host(move_centers(seeds, sums, spherical).centers), to_host(sums.weight)

    found: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    due = list(range(len(cells)))
    while due:
        found.update(zip(due, _for_cells(rows, "k-means++ in cells", seed, due), strict=True))
        means, weight = map(np.concatenate, zip(*found.values(), strict=True))
        kept = np.sort(np.argsort(-_merging_costs(means, weight), kind="stable")[:n_clusters])
        n_kept = np.diff(kept.searchsorted(counts.cumsum()), prepend=0)
        due = np.flatnonzero((n_kept == counts) & (counts < sizes)).tolist()
        counts[due] = np.minimum(2 * counts, sizes)[due]
    return rows.backend.put(means[kept])


def _merging_costs(means: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For each cluster, the least rise in inertia from merging it into a heavier one."""
    order = np.argsort(-weight, kind="stable")[: np.count_nonzero(weight)]
    costs, means, weight = np.zeros(len(means)), means[order], weight[order]

    def least(span: slice) -> None:
        own, others = weight[span, None], weight[: span.stop]
        rises = distance_matrix(means[span], means[: span.stop], SQUARED_EUCLIDEAN, exact=False)
        rises *= others / (own + others)
        rises[:, span][np.triu_indices(len(own))] = np.inf
        costs[order[span]] = rises.min(axis=1) * weight[span]

    parallel_map(least, spans(len(order), max(16, min(256, 2**22 // len(order)))))
    return costs


def _split(rows: Rows, n_clusters: int, rng: np.random.RandomState, spherical: bool) -> list[Cell]:
    """The rows of positive weight, by their nearest of about ``sqrt(n_clusters)`` centers."""
    n_cells = math.isqrt(n_clusters)
    sample = rows.subset(rows.draw(_SAMPLE_PER_CELL * n_cells, rng))
    start = rows_as_centers(sample, np.arange(n_cells), spherical)
    with showing_progress(False):
        centers = lloyd_iterations(sample, start, _COARSE_STEPS, spherical=spherical)[0]
    sampled, squares = map(to_host, nearest_with_squares(sample.whole(), centers, spherical))
    usual = np.median(squares[squares > 0]) if squares.any() else 1.0
    totals = np.bincount(sampled, np.minimum(squares / usual, _MOST_SPREAD), n_cells) + 1
    spreads = totals / (np.bincount(sampled, minlength=n_cells) + 1)

    labels = to_host(rows.map(nearest_centers, centers, spherical))
    weights = to_host(rows.map(_weights)) if rows.weighted else None
    if weights is not None:
        labels = np.where(weights > 0, labels, -1)
    scatters = np.bincount(labels + 1, weights, n_cells + 1)[1:] * spreads
    # With m centers, a cell's inertia is about its scatter times m ** (-2 / d).
    claims = (scatters / scatters.max()) ** (rows.n_columns / (rows.n_columns + 2))
    members = members_by_label(labels, n_cells)
    return [
        Cell(own, None if weights is None else weights[own], claim, seed)
        for own, claim, seed in zip(members, claims, rng.randint(2**31, size=n_cells), strict=True)
        if len(own)
    ]


def _weights(block: Block) -> Array:
    return block.weights


def _apportioned(cells: list[Cell], n_clusters: int) -> np.ndarray:
    """Each cell's number of centers, by Adams's method: at least one, and at most one a row."""
    sizes = [min(len(cell.members), n_clusters) for cell in cells]
    ranks = [np.arange(size) / max(c.claim, 1e-200) for c, size in zip(cells, sizes, strict=True)]
    seats = np.argsort(np.concatenate(ranks), kind="stable")[:n_clusters]
    return np.bincount(np.searchsorted(np.cumsum(sizes), seats, side="right"))


def _for_cells(
    rows: Rows, label: str, task: Callable[[int], Result], numbers: Sequence[int]
) -> list[Result]:
    with progress(label, len(numbers)) as advance, showing_progress(False):

        def counted(at: int) -> Result:
            result = task(at)
            advance(1)
            return result

        if rows.backend is HOST:
            return parallel_map(counted, numbers)
        return [counted(at) for at in numbers]
