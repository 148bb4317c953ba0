"""Variational inference for Gaussian mixtures (Bishop, 2006, section 10.2).

Its pass over the rows is that of EM, with other offsets.
"""

from typing import NamedTuple

import numpy as np

from arrayclust._core.rows import Rows
from arrayclust.mixture.gaussian.covariances import (
    compact,
    diagonals,
    precision_factors,
    precisions_of,
    products,
)
from arrayclust.mixture.gaussian.em import Mixture, e_step
from arrayclust.mixture.gaussian.floors import Floor, Ridge
from arrayclust.mixture.gaussian.kernels import algebra, expectations
from arrayclust.mixture.gaussian.kernels.base import Gaussians
from arrayclust.mixture.gaussian.moments import MeanAndCovariance

# As in scikit-learn: a component without rows still has a trace of the ridge.
_TRACE = 10 * np.finfo(np.float64).eps


class Priors(NamedTuple):
    """The weights have a Dirichlet process if `sticks`, and else a Dirichlet distribution."""

    sticks: bool
    concentration: float
    mean_precision: float
    mean: np.ndarray
    dof: float
    covariance: np.ndarray  # of one component, expanded


class Posterior(NamedTuple):
    """The scores of `mixture` are expected log-densities. `concentration` has a row, or with
    sticks the two of their Beta distributions."""

    mixture: Mixture
    concentration: np.ndarray
    mean_precision: np.ndarray
    dof: np.ndarray
    log_normalizer: float = 0.0


class VariationalSteps:
    def __init__(self, rows: Rows, kind: str, k: int, priors: Priors, floor: Floor) -> None:
        self.rows, self.kind, self.priors, self.floor = rows, kind, priors, floor
        # A tied matrix is the mean of the k that the components would have.
        self._copies = k if kind == "tied" else 1
        scatters = np.repeat(self._copies * priors.covariance[None], k // self._copies, axis=0)
        means = np.tile(priors.mean, (k, 1))
        self._modes = means, np.full(means.shape, priors.mean_precision), np.atleast_3d(scatters)

    def update(self, sample: MeanAndCovariance, earlier: Gaussians | None = None) -> Posterior:
        """Eqs. 10.58 to 10.63, and Blei and Jordan (2006) for sticks. It overwrites `sample`."""
        kind, priors, floor, copies = self.kind, self.priors, self.floor, self._copies
        counts, own = sample.counts + _TRACE, sample.covariances
        # A number is added to the rows' covariances. Only the posterior ones need a floor.
        if is_ridge := isinstance(floor, Ridge):
            own = floor.apply("diag" if own.ndim == 2 else "full", own, None)
        means, new = self._modes[0].copy(), self._modes[2].copy()
        given = counts, sample.means, own.reshape(*means.shape, -1), *self._modes
        algebra.gaussian_modes(*given, copies * priors.dof, True, means, new)
        new = new.reshape(-1, *own.shape[1:])
        covariances = new[0] if kind == "tied" else compact(kind, new, counts)
        if not is_ridge:
            covariances = floor.apply(kind, covariances, earlier)
        factors = precision_factors(kind, covariances, means.shape[1])
        if priors.sticks:
            concentration = np.array([1 + counts, np.full(len(counts), priors.concentration)])
            concentration[1, :-1] += counts[:0:-1].cumsum()[::-1]
        else:
            concentration = priors.concentration + counts[None]
        dof = priors.dof + (np.full(copies, counts.sum() / copies) if kind == "tied" else counts)
        shapes = concentration, priors.mean_precision + counts, dof
        weights, offsets, normalizer = expectations.posterior_terms(*shapes, diagonals(factors))
        mixture = Mixture(kind, weights, covariances, Gaussians(means, factors, offsets))
        return Posterior(mixture, *shapes, normalizer)

    def step(self, posterior: Posterior) -> tuple[Posterior, float]:
        """The next posterior, and the lower bound on the log-evidence but for a constant."""
        means, factors, offsets = gaussians = posterior.mixture.gaussians
        sample, log_likelihood = e_step(self.rows, posterior.mixture, self.floor)
        # The entropy of the responsibilities is what the log-sum-exp has over the expected score.
        second = sample.covariances + products(sample.means - means, factors.ndim == 3)
        distances = (second * precisions_of(factors)).reshape(len(means), -1).sum(axis=1)
        entropy = log_likelihood - sample.counts @ (offsets - distances / 2)
        better = self.update(sample, gaussians)
        return better, float(entropy + better.log_normalizer)
