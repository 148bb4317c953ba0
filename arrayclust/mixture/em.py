"""Expectation-maximisation for Gaussian mixtures (Dempster, Laird and Rubin, 1977)."""

import math
from typing import NamedTuple

import numpy as np

from arrayclust._core.progress import progress
from arrayclust._core.rows import Rows
from arrayclust._ops.gaussians import Gaussians, Moments, em_step
from arrayclust._ops.mixture_algebra import centre, inverse_cholesky
from arrayclust.mixture.covariances import (
    compact,
    densities,
    diagonals,
    expand,
    has_matrices,
    precision_diagonals,
    precision_factors,
    products,
)
from arrayclust.mixture.spread import Spread, overall_spread, settled

# Below this many multiplications a pass costs less than checking a shortcut.
_SMALL_PASS = 2**19
# How many times the rounding of float32 arithmetic may be magnified.
_NARROW_MAGNIFICATION = 300.0


class Mixture(NamedTuple):
    """Float64 parameters with compact covariances, and the densities that follow from them."""

    kind: str
    weights: np.ndarray
    covariances: np.ndarray
    gaussians: Gaussians

    @property
    def means(self) -> np.ndarray:
        return self.gaussians.means

    @property
    def expanded(self) -> np.ndarray:
        return expand(self.kind, self.covariances, self.means.shape[1])


class EMResult(NamedTuple):
    """`history` has the mean log-likelihood before each step."""

    mixture: Mixture
    history: list[float]
    converged: bool


def mixture_of(
    kind: str, counts: np.ndarray, means: np.ndarray, covariances: np.ndarray
) -> Mixture:
    weights = counts / math.fsum(counts.tolist())
    factors = precision_factors(kind, covariances, means.shape[1])
    return Mixture(kind, weights, covariances, densities(means, factors, weights))


def maximise(kind: str, spread: Spread, ridge: np.ndarray, earlier: Mixture | None) -> Mixture:
    """The mixture that `spread` describes, whose covariances it overwrites.

    Components without rows keep their `earlier` covariances or, with none, have only the `ridge`.
    """
    counts, means, covariances = spread
    variances = diagonals(covariances)
    variances += ridge
    if earlier is not None and 0.0 in counts.tolist():
        kept = np.broadcast_to(earlier.expanded, covariances.shape)
        covariances[counts == 0] = kept[counts == 0]
    return mixture_of(kind, counts, means, compact(kind, covariances, counts))


def responsibility_spread(rows: Rows, mixture: Mixture, ridge: np.ndarray) -> tuple[Spread, float]:
    """The E step in float64: the spread under the posteriors, and the log-likelihood."""
    matrices = has_matrices(mixture.kind)

    def measure(about: np.ndarray) -> Moments:
        return rows.reduce(em_step, mixture.gaussians, about, matrices)

    return settled(measure, mixture.means, ridge)


def _narrow_step(rows: Rows, mixture: Mixture, ridge: np.ndarray) -> tuple[Mixture, float] | None:
    """A step in float32 arithmetic, if the covariances before and after it allow that."""
    if not _suits_float32(mixture):
        return None
    matrices = has_matrices(mixture.kind)
    with np.errstate(over="ignore", invalid="ignore"):
        moments = rows.reduce(em_step, mixture.gaussians, mixture.means, matrices, True)
    means, covariances, resolved = centre(moments, ridge, _NARROW_MAGNIFICATION)
    if not (resolved and math.isfinite(moments.log_likelihood) and np.isfinite(covariances).all()):
        return None
    spread = Spread(moments.counts, means, covariances)
    if matrices and not _well_conditioned(spread, moments, ridge):
        return None
    return maximise(mixture.kind, spread, ridge, mixture), moments.log_likelihood


def _suits_float32(mixture: Mixture) -> bool:
    variances = diagonals(mixture.expanded)
    inflation = variances * precision_diagonals(mixture.gaussians.factors)
    in_range = variances.min() > 1e-20 and variances.max() < 1e20
    return in_range and inflation.max() < _NARROW_MAGNIFICATION


def _well_conditioned(spread: Spread, moments: Moments, ridge: np.ndarray) -> bool:
    """Whether every direction has far more variance than rounding the moments could give it."""
    factors, failed = inverse_cholesky(spread.covariances + np.diag(ridge))
    if failed:
        return False
    second = diagonals(moments.squares) / np.maximum(moments.counts, 1e-300)[:, None]
    return (second * precision_diagonals(factors)).max() < 2 * _NARROW_MAGNIFICATION


def _tied_step(
    rows: Rows, mixture: Mixture, ridge: np.ndarray, overall: Spread
) -> tuple[Mixture, float] | None:
    """The tied covariance as the overall one less that of the means, if enough of it is left."""
    variances = diagonals(overall.covariances)
    if (variances * precision_diagonals(mixture.gaussians.factors)).max() > 1e5:
        return None

    def measure(about: np.ndarray) -> Moments:
        return rows.reduce(em_step, mixture.gaussians, about, False)

    (counts, means, own), log_likelihood = settled(measure, mixture.means, ridge)
    shares = counts / counts.sum()
    between = compact("tied", products(means - overall.means, True), counts)
    within = overall.covariances - between + np.diag(ridge)
    factors, failed = inverse_cholesky(within)
    if failed:
        return None
    errors = np.abs(diagonals(within) - ridge - shares @ own) + 1e-15 * variances
    if (errors * precision_diagonals(factors)).max() > 1e-9:
        return None
    return mixture_of("tied", counts, means, within[0]), log_likelihood


def expectation_maximisation(
    rows: Rows,
    mixture: Mixture,
    ridge: np.ndarray,
    total: float,
    *,
    max_iter: int,
    tol: float,
    earlier: float = -math.inf,
) -> EMResult:
    """Improve `mixture` until a step changes the mean log-likelihood by less than `tol`.

    `ridge` is added to the variances, `total` is the rows' weight, and `earlier` is the mean
    log-likelihood one step before `mixture`.
    """
    kind, history = mixture.kind, []
    large = rows.n_rows * mixture.means.size > _SMALL_PASS
    narrow = large and rows.dtype == rows.backend.xp.float32
    overall = overall_spread(rows, True) if large and kind == "tied" and max_iter else None
    with progress("EM", max_iter) as advance:
        for _ in range(max_iter):
            if overall is not None:
                step = _tied_step(rows, mixture, ridge, overall)
            else:
                step = _narrow_step(rows, mixture, ridge) if narrow else None
            if step is None:
                spread, log_likelihood = responsibility_spread(rows, mixture, ridge)
                step = maximise(kind, spread, ridge, mixture), log_likelihood
            mixture = step[0]
            history.append(step[1] / total)
            advance(1)
            if abs(history[-1] - earlier) < tol:
                return EMResult(mixture, history, True)
            earlier = history[-1]
    return EMResult(mixture, history, False)


def online_step(mixture: Mixture, batch: Spread, ridge: np.ndarray, rate: float) -> Mixture:
    """Move the mixture's statistics towards a batch's, by `rate` (Cappé and Moulines, 2009)."""
    diagonals(batch.covariances)[...] += ridge
    old = Spread((1 - rate) * mixture.weights, mixture.means, mixture.expanded)
    blend = old.merge(batch._replace(counts=rate * batch.counts / batch.counts.sum()))
    return maximise(mixture.kind, blend, 0 * ridge, mixture)
