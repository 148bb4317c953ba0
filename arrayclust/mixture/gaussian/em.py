"""Expectation-maximization for Gaussian mixtures (Dempster, Laird and Rubin, 1977)."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.spatial.distance import cdist

from arrayclust._core.dispatch import Engine
from arrayclust._core.progress import progress
from arrayclust._core.rows import Rows
from arrayclust.mixture.gaussian.covariances import (
    SingularCovarianceError,
    compact,
    densities,
    diagonals,
    expand,
    has_matrices,
    precision_diagonals,
    precision_factors,
    products,
)
from arrayclust.mixture.gaussian.floors import Floor, Ridge
from arrayclust.mixture.gaussian.kernels import algebra, expected_moments
from arrayclust.mixture.gaussian.kernels.base import Gaussians
from arrayclust.mixture.gaussian.moments import MeanAndCovariance, estimate_nearest, estimate_under

# Each falls back on the plain step where it would lose accuracy. On 30,000 rows and 16 components,
# the float32 one is 2.5 times as fast (16 columns, full), and the tied one 4.4 times (48 columns).
FLOAT32_STEP, TIED_STEP = Engine(), Engine()
# Below this many multiplications a pass costs less than checking a shortcut.
_SMALL_PASS = 2**19
# How many times the rounding of float32 arithmetic may be magnified.
_MAGNIFICATION = 300.0
_FAR_APART = 300.0  # standard deviations

Model = TypeVar("Model")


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


def m_step(kind: str, sample: MeanAndCovariance, floor: Floor, earlier: Mixture | None) -> Mixture:
    """The M step (Bishop, 2006, eqs. 9.24 to 9.26). It overwrites the covariances of `sample`.

    Components without rows keep their `earlier` covariances or, with none, have only the `floor`.
    """
    counts, means, expanded = sample
    covariances = floor.apply(kind, compact(kind, expanded, counts), earlier and earlier.gaussians)
    if earlier is not None and kind != "tied" and not counts.all():
        covariances[counts == 0] = earlier.covariances[counts == 0]
    return mixture_of(kind, counts, means, covariances)


def e_step(rows: Rows, mixture: Mixture, floor: Floor) -> tuple[MeanAndCovariance, float]:
    """The E step in float64: estimates under the responsibilities, and the log-likelihood."""
    return estimate_under(rows, mixture.gaussians, has_matrices(mixture.kind), floor.least)


def _float32_step(rows: Rows, mixture: Mixture, floor: Floor) -> tuple[Mixture, float] | None:
    """A step in float32 arithmetic, if the covariances before and after it allow that."""
    variances = diagonals(mixture.expanded)
    in_range = variances.min() > 1e-20 and variances.max() < 1e20
    if not (in_range and _inflation(variances, mixture) < _MAGNIFICATION):
        return None
    matrices, gaussians = has_matrices(mixture.kind), mixture.gaussians
    with np.errstate(over="ignore", invalid="ignore"):
        moments = rows.reduce(expected_moments, gaussians, mixture.means, matrices, "soft_float32")
    means, covariances, resolved = algebra.center(*moments[:4], floor.least, _MAGNIFICATION)
    if not (resolved and math.isfinite(moments.log_likelihood) and np.isfinite(covariances).all()):
        return None
    sample = MeanAndCovariance(moments.counts, means, covariances)
    try:
        better = m_step(mixture.kind, sample, floor, mixture)
    except SingularCovarianceError:
        return None
    # Every direction needs far more variance than rounding the moments could give it.
    second = diagonals(moments.squares) / np.maximum(moments.counts, 1e-300)[:, None]
    if matrices and not _inflation(second, better) < 2 * _MAGNIFICATION:
        return None
    return better, moments.log_likelihood


def _inflation(variances: np.ndarray, mixture: Mixture) -> float:
    """The greatest variance inflation factor: a variance over what the other columns leave."""
    return (variances * precision_diagonals(mixture.gaussians.factors)).max()


class _TiedSteps:
    """The tied covariance as that of all rows less that of the means, if enough of it is left.

    Components that lie far from the rest would leave too little. So they form groups, and the
    covariance of all rows is taken within those.
    """

    def __init__(self, rows: Rows, floor: Floor) -> None:
        self.rows, self.floor = rows, floor
        self.groups: np.ndarray | None = None

    def _regroup(self, mixture: Mixture) -> np.ndarray:
        means = mixture.means
        whitened = (means - means[0]) @ mixture.gaussians.factors[0]
        firsts = (cdist(whitened, whitened) < _FAR_APART).argmax(axis=1)
        firsts, groups = np.unique(firsts, return_inverse=True)
        if self.groups is None or not np.array_equal(groups, self.groups):
            self.groups = groups
            own = estimate_nearest(self.rows, means[firsts], True, self.floor.least)
            self.centers, self.pooled = own.means, compact("tied", own.covariances, own.counts)
        return groups

    def step(self, mixture: Mixture) -> tuple[Mixture, float] | None:
        groups, variances = self._regroup(mixture), self.pooled.diagonal()
        if _inflation(variances, mixture) > 1e5:
            return None
        sample, total = estimate_under(self.rows, mixture.gaussians, False, self.floor.least)
        counts, means, own = sample
        weights, gaps = counts / counts.sum(), means - self.centers[groups]
        within = self.pooled - compact("tied", products(gaps, True), counts)
        errors = np.abs(within.diagonal() - weights @ own) + 1e-15 * variances
        within = self.floor.apply("tied", within, mixture.gaussians)
        factors, failed = algebra.inverse_cholesky(within[None])
        if failed or (errors * precision_diagonals(factors)).max() > 1e-9:
            return None
        return mixture_of("tied", counts, means, within), total


def expectation_maximization(
    rows: Rows,
    mixture: Mixture,
    floor: Floor,
    total: float,
    max_iter: int,
    tol: float,
    earlier: float,
) -> EMResult:
    """Improve `mixture` until a step changes the mean log-likelihood by less than `tol`.

    `total` is the rows' weight, and `earlier` is the mean log-likelihood one step before `mixture`.
    """
    kind, large = mixture.kind, rows.n_rows * mixture.means.size > _SMALL_PASS
    single = FLOAT32_STEP.chosen(large) and rows.dtype == rows.backend.xp.float32
    tied = _TiedSteps(rows, floor) if TIED_STEP.chosen(large) and kind == "tied" else None
    if rows.has_gaps:
        single, tied = False, None

    def improve(mixture: Mixture) -> tuple[Mixture, float]:
        if tied is not None:
            step = tied.step(mixture)
        else:
            step = _float32_step(rows, mixture, floor) if single else None
        if step is None:
            sample, log_likelihood = e_step(rows, mixture, floor)
            step = m_step(kind, sample, floor, mixture), log_likelihood
        return step[0], step[1] / total

    return EMResult(*iterate(improve, mixture, max_iter, tol, earlier))


def iterate(
    improve: Callable[[Model], tuple[Model, float]],
    model: Model,
    max_iter: int,
    tol: float,
    earlier: float,
) -> tuple[Model, list[float], bool]:
    """The last model, the objective of each step, and whether that changed by less than `tol`."""
    history = []
    with progress("EM", max_iter) as advance:
        for _ in range(max_iter):
            model, objective = improve(model)
            history.append(objective)
            advance(1)
            if abs(objective - earlier) < tol:
                return model, history, True
            earlier = objective
    return model, history, False


def online_step(mixture: Mixture, batch: MeanAndCovariance, floor: Floor, rate: float) -> Mixture:
    """Online EM (Cappé and Moulines, 2009): move the statistics towards a batch's, by `rate`."""
    kind, d = mixture.kind, mixture.means.shape[1]
    own = compact(kind, batch.covariances, batch.counts)
    own = expand(kind, floor.apply(kind, own, mixture.gaussians), d)
    old = MeanAndCovariance((1 - rate) * mixture.weights, mixture.means, mixture.expanded)
    new = MeanAndCovariance(rate * batch.counts / batch.counts.sum(), batch.means, own)
    return m_step(kind, old.merge(new), Ridge(0, d), mixture)
