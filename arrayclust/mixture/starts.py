"""Starting mixtures. A seed makes the draws that it makes in scikit-learn."""

from copy import deepcopy

import numpy as np

from arrayclust._core.backend import backend_of, to_host
from arrayclust._core.rows import Block, Rows
from arrayclust._core.threads import spans
from arrayclust._ops.gaussians import Moments, moment_sums, moments_of
from arrayclust._ops.mixture_algebra import inverse_cholesky
from arrayclust.mixture.covariances import expand, has_matrices
from arrayclust.mixture.em import Mixture, maximise
from arrayclust.mixture.spread import Spread, nearest_spread, settled
from arrayclust.partition.lloyd import settle
from arrayclust.partition.starts import STARTS

METHODS = ("kmeans", "k-means||", "k-means++", "random", "random_from_data")
_DRAWS_AT_ONCE = 2**20
_MOST_SHUFFLED = 2**24


def starting_mixture(
    rows: Rows,
    method: str,
    kind: str,
    k: int,
    overall: Spread,
    ridge: np.ndarray,
    rng: np.random.RandomState,
) -> Mixture:
    matrices, d = has_matrices(kind), rows.n_columns
    if method in ("kmeans", "k-means||"):
        seed = STARTS["k-means++" if method == "kmeans" else method]
        centres = settle(rows, seed(rows, k, rng))[0]
        spread = nearest_spread(rows, to_host(centres), matrices, ridge)
    elif method == "random":
        spread = _random_spread(rows, overall.means.repeat(k, axis=0), matrices, ridge, rng)
    else:
        if method == "k-means++":
            seeds = STARTS[method](rows, k, rng)
        elif rows.weighted or rows.n_rows > _MOST_SHUFFLED:
            seeds = STARTS["random"](rows, k, rng)
        else:
            seeds = rows.take(rng.choice(rows.n_rows, k, replace=False))
        no_spread = np.zeros((k, d, d) if matrices else (k, d))
        spread = Spread(np.ones(k), to_host(seeds).astype(np.float64), no_spread)
    return maximise(kind, spread, ridge, None)


def covariances_of(kind: str, precisions: np.ndarray, d: int) -> np.ndarray:
    """The inverses of compact, positive-definite `precisions`."""
    if not has_matrices(kind):
        return 1 / precisions
    factors, failed = inverse_cholesky(expand(kind, precisions, d))
    if failed:
        raise ValueError("precisions_init must be symmetric and positive-definite.")
    return (factors @ factors.mT).reshape(precisions.shape)


def _random_spread(
    rows: Rows, about: np.ndarray, matrices: bool, ridge: np.ndarray, rng: np.random.RandomState
) -> Spread:
    """The spread under random responsibilities, which are never all held.

    A copy of the generator at each stretch of rows lets any block redraw its own.
    """
    k = len(about)
    stretches = []
    for span in spans(rows.n_rows, _DRAWS_AT_ONCE // k):
        stretches.append((span, deepcopy(rng)))
        rng.random_sample((span.stop - span.start) * k)

    def measure(at: np.ndarray) -> Moments:
        return rows.reduce(_random_moments, stretches, at, matrices)

    return settled(measure, about, ridge)[0]


def _random_moments(
    block: Block,
    stretches: list[tuple[slice, np.random.RandomState]],
    about: np.ndarray,
    matrices: bool,
) -> Moments:
    sums = 0.0
    for span, rng in stretches:
        first, stop = max(span.start, block.start), min(span.stop, block.start + block.X.shape[0])
        if first < stop:
            draws = deepcopy(rng).random_sample((stop - span.start, len(about)))
            draws = draws[first - span.start :]
            shares = backend_of(block.X).put(draws / draws.sum(axis=1, keepdims=True))
            own = slice(first - block.start, stop - block.start)
            weights = None if block.weights is None else block.weights[own]
            sums += moment_sums(Block(block.X[own, :], weights), shares, about, matrices)
    return moments_of(about, sums, matrices)
