"""Starting mixtures. A seed makes the draws that it makes in scikit-learn."""

from copy import copy, deepcopy

import numpy as np
from scipy.optimize import linear_sum_assignment

from arrayclust._core.backend import backend_of, to_host
from arrayclust._core.dispatch import PieceSize
from arrayclust._core.rows import Block, Rows
from arrayclust._core.threads import spans
from arrayclust.mixture.gaussian.covariances import (
    diagonals,
    expand,
    has_matrices,
    precision_factors,
    precisions_of,
)
from arrayclust.mixture.gaussian.em import Mixture, m_step, mixture_of
from arrayclust.mixture.gaussian.floors import Floor, Ridge
from arrayclust.mixture.gaussian.kernels import algebra, kernels_for
from arrayclust.mixture.gaussian.kernels.base import Moments
from arrayclust.mixture.gaussian.moments import MeanAndCovariance, estimate, estimate_nearest
from arrayclust.partition.kmeans.lloyd import lloyd_iterations
from arrayclust.partition.kmeans.seeding import STARTS

METHODS = ("kmeans", "k-means||", "k-means++", "random", "random_from_data")
DRAWS_AT_ONCE = PieceSize(2**20)
_MOST_SHUFFLED = 2**24
# Stretches of rows, each with the generator as it is before their draws.
Draws = list[tuple[slice, np.random.RandomState]]


def starting_mixture(
    rows: Rows,
    method: str,
    kind: str,
    k: int,
    overall: MeanAndCovariance,
    floor: Floor,
    rng: np.random.RandomState,
) -> Mixture:
    sample = starting_sample(rows, method, has_matrices(kind), k, overall, floor, rng)
    if method in ("k-means++", "random_from_data"):
        # As narrow in one column as in another, so that rows go to the nearest seed.
        narrowest = copy(floor).apply("spherical", np.zeros(1), None).item()
        floor = Ridge(narrowest, rows.n_columns)
    return m_step(kind, sample, floor, None)


def starting_sample(
    rows: Rows,
    method: str,
    matrices: bool,
    k: int,
    overall: MeanAndCovariance,
    floor: Floor,
    rng: np.random.RandomState,
) -> MeanAndCovariance:
    """Of the rows that each component starts with. There may be no gaps in them."""
    if method in ("kmeans", "k-means||"):
        seed = STARTS["k-means++" if method == "kmeans" else method]
        centers = lloyd_iterations(rows, seed(rows, k, rng))[0]
        return estimate_nearest(rows, to_host(centers), matrices, floor.least)
    if method == "random":
        return _estimate_random(rows, overall.means.repeat(k, axis=0), matrices, floor.least, rng)
    if method == "k-means++":
        seeds = STARTS[method](rows, k, rng)
    elif rows.weighted or rows.n_rows > _MOST_SHUFFLED:
        seeds = STARTS["random"](rows, k, rng)
    else:
        seeds = rows.take(rng.choice(rows.n_rows, k, replace=False))
    zeros = np.zeros((k, *(1 + matrices) * [rows.n_columns]))
    return MeanAndCovariance(np.ones(k), to_host(seeds).astype(np.float64), zeros)


def cross_entropies(counts: np.ndarray, expanded: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Minus the log-likelihood, but for a constant, of the rows of cluster i about their own mean
    under the precision j. All are expanded, and there is one of each for every cluster."""
    traces = expanded.reshape(len(counts), -1) @ precisions_of(factors).reshape(len(counts), -1).T
    return counts[:, None] * (traces / 2 - np.log(diagonals(factors)).sum(axis=1))


def matched(
    start: Mixture, counts: np.ndarray | None = None, covariances: np.ndarray | None = None
) -> Mixture:
    """The `start` with its components in the order that suits the weights and covariances which
    the user gave, and with those in the place of its own."""
    kind, (k, d) = start.kind, start.means.shape
    costs = np.zeros((k, k))
    if counts is not None:
        costs -= start.weights[:, None] * np.log(np.maximum(counts, 1e-300))
    if covariances is not None and kind != "tied":
        costs += cross_entropies(
            start.weights, start.expanded, precision_factors(kind, covariances, d)
        )
    order = linear_sum_assignment(costs.T)[1]
    if covariances is None:
        covariances = start.covariances if kind == "tied" else start.covariances[order]
    weights = start.weights[order] if counts is None else counts
    return mixture_of(kind, weights, start.means[order], covariances)


def covariances_of(kind: str, precisions: np.ndarray, d: int) -> np.ndarray:
    """The inverses of compact, positive-definite `precisions`."""
    if not has_matrices(kind):
        return 1 / precisions
    factors, failed = algebra.inverse_cholesky(expand(kind, precisions, d))
    if failed:
        raise ValueError("precisions_init must be symmetric and positive-definite.")
    return precisions_of(factors).reshape(precisions.shape)


def _estimate_random(
    rows: Rows, about: np.ndarray, matrices: bool, floor: np.ndarray, rng: np.random.RandomState
) -> MeanAndCovariance:
    """Estimates under random responsibilities, which are never all held: each block redraws."""
    k = len(about)
    draws_at = []
    for span in spans(rows.n_rows, DRAWS_AT_ONCE.value // k):
        draws_at.append((span, deepcopy(rng)))
        rng.random_sample((span.stop - span.start) * k)

    def measure(at: np.ndarray) -> Moments:
        return rows.reduce(_random_moments, draws_at, at, matrices)

    return estimate(measure, about, floor)[0]


def _random_moments(block: Block, draws_at: Draws, about: np.ndarray, matrices: bool) -> Moments:
    kernels, sums = kernels_for(block.X), 0.0
    for span, rng in draws_at:
        first, stop = max(span.start, block.start), min(span.stop, block.start + block.X.shape[0])
        if first < stop:
            draws = deepcopy(rng).random_sample((stop - span.start, len(about)))
            draws = draws[first - span.start :]
            resp = backend_of(block.X).put(draws / draws.sum(axis=1, keepdims=True))
            own = slice(first - block.start, stop - block.start)
            weights = None if block.weights is None else block.weights[own]
            sums += kernels.moment_sums(Block(block.X[own, :], weights), resp, about, matrices)
    return Moments.unpack(about, sums, matrices)
