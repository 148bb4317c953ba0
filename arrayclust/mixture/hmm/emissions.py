"""What the states of a hidden Markov model emit, and how that is learnt."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol, Self

import numpy as np

from arrayclust._core.backend import Array, backend_of
from arrayclust._core.rows import Block
from arrayclust.mixture.gaussian.covariances import (
    compact,
    count_parameters,
    densities,
    draw,
    expand,
    has_matrices,
    precision_diagonals,
    precision_factors,
    products,
)
from arrayclust.mixture.gaussian.floors import Floor
from arrayclust.mixture.gaussian.kernels import algebra, gaps, kernels_for
from arrayclust.mixture.gaussian.kernels.base import Moments
from arrayclust.mixture.gaussian.moments import MeanAndCovariance, estimate
from arrayclust.mixture.hmm.sequences import Sequences

Statistics = Callable[[Sequences, Array], Array]
EStep = Callable[[Statistics], np.ndarray]


class Emission(Protocol):
    """Parameters together with their priors.

    `log_likelihoods` are by state, for each step or, if those are symbols, for each symbol.
    `statistics` turns a batch's posteriors into sufficient statistics, which stay beside it.
    `m_step` gets their total, and may repeat the `e_step` with another function in their place.
    """

    @property
    def n_columns(self) -> int: ...
    def log_likelihoods(self, sequences: Sequences) -> Array: ...
    def statistics(self, sequences: Sequences, posteriors: Array) -> Array: ...
    def m_step(self, sums: np.ndarray, e_step: EStep, letters: str) -> Self: ...
    def smoothed(self, share: float) -> Self: ...
    def reordered(self, order: np.ndarray) -> Self: ...
    def draw(self, states: np.ndarray, rng: np.random.RandomState) -> np.ndarray: ...
    def count_parameters(self) -> int: ...


def smooth_distribution(probabilities: np.ndarray, share: float) -> np.ndarray:
    """Distributions learnt from a few sequences must leave the others possible."""
    return (1 - share) * probabilities + share / probabilities.shape[-1]


class CategoricalEmission(NamedTuple):
    """Row i of `probabilities` is state i's. The symbol after the last says nothing."""

    probabilities: np.ndarray
    prior: np.ndarray | None = None

    @property
    def n_columns(self) -> int:
        return 1

    def log_likelihoods(self, sequences: Sequences) -> Array:
        k, m = self.probabilities.shape
        table = np.zeros((m + 1, k))
        with np.errstate(divide="ignore"):
            np.log(self.probabilities.T, out=table[:m])
        return backend_of(sequences.steps).put(table)

    def statistics(self, sequences: Sequences, posteriors: Array) -> Array:
        return posteriors

    def m_step(self, sums: np.ndarray, e_step: EStep, letters: str) -> "CategoricalEmission":
        """Rabiner (1989), eq. 40c."""
        assert self.prior is not None
        if "e" not in letters:
            return self
        counts = sums[:-1].T
        modes = algebra.dirichlet_modes(counts, self.prior, self.probabilities, keeps_zeros=False)
        return CategoricalEmission(modes, self.prior)

    def smoothed(self, share: float) -> "CategoricalEmission":
        return CategoricalEmission(smooth_distribution(self.probabilities, share), self.prior)

    def reordered(self, order: np.ndarray) -> "CategoricalEmission":
        return CategoricalEmission(self.probabilities[order], self.prior)

    def draw(self, states: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        draws, symbols = rng.random_sample(len(states)), np.empty((len(states), 1), np.int64)
        for state, running in enumerate(self.probabilities.cumsum(axis=1)):
            own = states == state
            symbols[own, 0] = running.searchsorted(draws[own] * running[-1], "right")
        return symbols

    def count_parameters(self) -> int:
        return self.probabilities.size - len(self.probabilities)


class GaussianPriors(NamedTuple):
    """`mean` counts as `mean_weight` rows, and the expanded `scatter` as `scatter_weight` rows.

    If it `fades`, the scatter fades out for variances below 0.1, which it would swamp.
    """

    mean: np.ndarray
    mean_weight: np.ndarray
    scatter: np.ndarray
    scatter_weight: float
    fades: bool


@dataclass
class GaussianEmission:
    """Means and compact covariances. Only learning needs `priors` and the `floor`."""

    kind: str
    means: np.ndarray
    covariances: np.ndarray
    priors: GaussianPriors | None = None
    floor: Floor | None = None

    def __post_init__(self) -> None:
        factors = precision_factors(self.kind, self.covariances, self.means.shape[1])
        self.gaussians = densities(self.means, factors, np.ones(len(self.means)))

    @property
    def n_columns(self) -> int:
        return self.means.shape[1]

    def log_likelihoods(self, sequences: Sequences) -> Array:
        out = sequences.buffer("log_emissions", len(self.means))
        evaluate = kernels_for(out).evaluate if sequences.unobserved is None else gaps.evaluate
        evaluate(sequences.steps, self.gaussians, "log_densities", out)
        return out

    def statistics(self, sequences: Sequences, posteriors: Array, about: Array = None) -> Array:
        about = self.means if about is None else about
        block = Block(sequences.steps, sequences.observed_weights())
        if sequences.unobserved is not None:
            return gaps.moment_sums(block, self.gaussians, posteriors, about)
        return kernels_for(block.X).moment_sums(block, posteriors, about, has_matrices(self.kind))

    def m_step(self, sums: np.ndarray, e_step: EStep, letters: str) -> "GaussianEmission":
        """Rabiner (1989), eqs. 53 and 54, with priors."""
        kind, covariances, floor = self.kind, self.covariances, self.floor
        assert floor is not None

        def measure(about: np.ndarray) -> Moments:
            own = sums if about is self.means else e_step(partial(self.statistics, about=about))
            return Moments.unpack(about, own, has_matrices(kind))

        sample = estimate(measure, self.means, floor.least)[0]
        means, new = self._map_estimates(sample, "m" in letters)
        if "c" in letters:
            covariances = new[0] if kind == "tied" else compact(kind, new, sample.counts)
            covariances = floor.apply(kind, covariances, self.gaussians)
        return GaussianEmission(kind, means, covariances, self.priors, floor)

    def _map_estimates(
        self, sample: MeanAndCovariance, learns_means: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The most probable means and expanded covariances."""
        assert self.priors is not None
        mean, mean_weight, scatter, scatter_weight, fades = self.priors
        precisions = precision_diagonals(self.gaussians.factors)
        if fades and precisions.max() > 10:
            counts = sample.counts.sum() if self.kind == "tied" else sample.counts[:, None]
            scales = np.minimum(10 / precisions, 1) * np.sqrt(np.minimum(counts, 1))
            scatter = scatter * products(scales, has_matrices(self.kind))
        means, new = self.means.copy(), expand(self.kind, self.covariances, self.n_columns).copy()
        own, scatter, out = np.atleast_3d(sample.covariances, scatter, new)
        priors = mean, mean_weight, scatter, scatter_weight
        algebra.gaussian_modes(sample.counts, sample.means, own, *priors, learns_means, means, out)
        return means, new

    def smoothed(self, share: float) -> "GaussianEmission":
        return self

    def reordered(self, order: np.ndarray) -> "GaussianEmission":
        covariances = self.covariances if self.kind == "tied" else self.covariances[order]
        return replace(self, means=self.means[order], covariances=covariances)

    def draw(self, states: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        by_state = draw(self.gaussians, np.bincount(states, minlength=len(self.means)), rng)
        rows = np.empty_like(by_state)
        rows[states.argsort(kind="stable")] = by_state
        return rows

    def count_parameters(self) -> int:
        return count_parameters(self.kind, *self.means.shape)
