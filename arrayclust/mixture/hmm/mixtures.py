"""Emissions that are a Gaussian mixture in each state, and their starts."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from arrayclust._core.as_rows import as_rows
from arrayclust._core.backend import HOST, Array, backend_of
from arrayclust._core.params import check_seed
from arrayclust._core.rows import Block
from arrayclust.mixture.gaussian import kernels
from arrayclust.mixture.gaussian.covariances import (
    compact,
    count_parameters,
    densities,
    draw,
    has_matrices,
    precision_factors,
    products,
)
from arrayclust.mixture.gaussian.floors import Floor
from arrayclust.mixture.gaussian.kernels import algebra, gaps
from arrayclust.mixture.gaussian.moments import MeanAndCovariance, estimate_about, estimate_nearest
from arrayclust.mixture.hmm.baum_welch import HMM, Learning, viterbi
from arrayclust.mixture.hmm.chain_starts import ChainStarts
from arrayclust.mixture.hmm.emission_starts import (
    CategoricalStarts,
    SplitStarts,
    cluster_centers,
    cluster_labels,
    filled,
    hmm_of,
    rows_of,
)
from arrayclust.mixture.hmm.emissions import EStep
from arrayclust.mixture.hmm.sequences import Sequences


class MixturePriors(NamedTuple):
    """`mean` counts as `mean_weight` rows, and the compact `scatter` as `scatter_weight` rows."""

    weights: np.ndarray
    mean: np.ndarray
    mean_weight: np.ndarray
    scatter: np.ndarray
    scatter_weight: np.ndarray


@dataclass
class MixtureEmission:
    """The weights, means and compact covariances of each state's mixture."""

    kind: str
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    priors: MixturePriors | None = None
    floor: Floor | None = None

    def __post_init__(self) -> None:
        factors = (precision_factors(self.kind, own, self.n_columns) for own in self.covariances)
        self.mixtures = list(map(densities, self.means, factors, self.weights))

    @property
    def n_columns(self) -> int:
        return self.means.shape[2]

    def log_likelihoods(self, sequences: Sequences) -> Array:
        out = sequences.buffer("log_emissions", len(self.means))
        block, has_gaps = Block(sequences.steps), sequences.unobserved is not None
        for state, mixture in enumerate(self.mixtures):
            out[:, state] = kernels.evaluate(block, mixture, "log_likelihoods", has_gaps)
        return out

    def statistics(self, sequences: Sequences, posteriors: Array) -> Array:
        """Each state's mixture takes an E step of its own, with the posteriors as weights."""
        backend, observed, rows = backend_of(posteriors), sequences.observed_weights(), []
        for state, mixture in enumerate(self.mixtures):
            weights = posteriors[:, state] * (1.0 if observed is None else observed)
            block, about = Block(sequences.steps, weights), mixture.means
            if observed is None:
                moments = kernels.expected_moments(block, mixture, about, has_matrices(self.kind))
            else:
                moments = gaps.expected_moments(block, mixture, about)
            rows.append(np.concatenate(moments[1:4], axis=None))
        return backend.put(np.array(rows))

    def m_step(self, sums: np.ndarray, e_step: EStep, letters: str) -> "MixtureEmission":
        """Rabiner (1989), eqs. 52 to 54, with priors. As there, the covariances are taken about
        the means of the step before."""
        assert self.priors is not None
        assert self.floor is not None
        kind, priors, (k, m, d) = self.kind, self.priors, self.means.shape
        weights, means, covariances = self.weights, self.means, self.covariances
        counts, pull = sums[:, :m, None], priors.mean_weight[..., None]
        shifts, squares = sums[:, m : m + m * d].reshape(k, m, d), sums[:, m + m * d :]
        least = 1e-200 * counts.sum() + 1e-300  # with less, a component keeps its parameters
        if "w" in letters:
            weights = algebra.dirichlet_modes(
                sums[:, :m], priors.weights, weights, keeps_zeros=True
            )
        if "m" in letters:
            shifts = shifts + pull * (priors.mean - means)
            means = means + shifts / np.where(counts + pull > least, counts + pull, np.inf)
        if "c" in letters:
            strays = (np.sqrt(pull) * (means - priors.mean)).reshape(-1, d)
            squares = squares + products(strays, has_matrices(kind)).reshape(k, -1)
            if kind == "spherical":
                squares, counts = squares.reshape(k, m, d).mean(axis=2), counts[..., 0]
            elif kind == "tied":
                squares, counts = squares.reshape(k, m, -1).sum(axis=1), counts.sum(1)[..., None]
            elif kind == "full":
                counts = counts[..., None]
            squares = squares.reshape(covariances.shape) + priors.scatter
            divisors = np.maximum(counts + priors.scatter_weight, counts / 2)
            covariances = np.divide(squares, divisors, out=covariances.copy(), where=counts > least)
            for state, earlier in enumerate(self.mixtures):
                covariances[state] = self.floor.apply(kind, covariances[state], earlier)
        return MixtureEmission(kind, weights, means, covariances, priors, self.floor)

    def smoothed(self, share: float) -> "MixtureEmission":
        return self

    def reordered(self, order: np.ndarray) -> "MixtureEmission":
        weights = self.weights[order]
        means = self.means[order]
        covariances = self.covariances[order]
        return replace(self, weights=weights, means=means, covariances=covariances)

    def draw(self, states: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        rows, m = np.empty((len(states), self.n_columns)), self.weights.shape[1]
        for state, weights in enumerate(self.weights):
            if len(places := np.flatnonzero(states == state)):
                counts = np.bincount(rng.choice(m, len(places), p=weights / weights.sum()), None, m)
                rows[rng.permutation(places)] = draw(self.mixtures[state], counts, rng)
        return rows

    def count_parameters(self) -> int:
        k, m, d = self.means.shape
        return k * (m - 1 + count_parameters(self.kind, m, d))


@dataclass
class MixtureStarts(SplitStarts):
    """`overall` describes all sequences. `weights`, `means` and `covariances` are the user's."""

    k: int
    kind: str
    overall: MeanAndCovariance
    priors: MixturePriors
    floor: Floor
    weights: np.ndarray | None
    means: np.ndarray | None
    covariances: np.ndarray | None

    def __post_init__(self) -> None:
        self.is_partial = self.weights is not None or self.covariances is not None

    def given(self, sequences: Sequences) -> MixtureEmission | None:
        if self.means is None:
            return None
        (k, m, d), covariances = self.means.shape, self.covariances
        if covariances is None:
            rows, means = rows_of(sequences, self.overall), self.means.reshape(-1, d)
            flat = estimate_about(rows, means, has_matrices(self.kind), self.overall)
            samples = map(MeanAndCovariance, *(np.split(part, k) for part in flat))
            covariances = self._of(list(samples)).covariances
        return self._emission(np.full((k, m), 1 / m), self.means, covariances)

    def alternatives(self, sequences: Sequences, rng: np.random.RandomState) -> list[HMM]:
        """A state's Gaussians may lie far apart. Then only time says which belong together, so one
        guess clusters the rows first, and finds the states among the clusters' numbers."""
        guesses = super().alternatives(sequences, rng)
        k, n_gaussians = self.k, self.priors.weights.size
        if k < n_gaussians <= sequences.steps.shape[0]:
            clusters = cluster_labels(filled(sequences), n_gaussians, rng)
            symbols = replace(sequences, steps=clusters)
            starts = CategoricalStarts(np.ones((k, n_gaussians)), None)
            learning = Learning("ste", np.ones(k), np.ones((k, k)))
            chain = ChainStarts(starts, learning, None, None, 4).draw(symbols, rng)
            states = viterbi(chain, symbols)[1]
            guesses.append(hmm_of(chain.transition, self.of_states(sequences, states)))
        return guesses

    def of_states(self, sequences: Sequences, states: np.ndarray) -> MixtureEmission:
        X, weights, samples = filled(sequences), sequences.step_weights, []
        m, matrices, rng = self.priors.weights.shape[1], has_matrices(self.kind), check_seed(0)
        for state in range(self.k):
            if len(own := np.flatnonzero(states == state)) < m:
                own = np.append(own, rng.randint(len(X), size=m))
            rows = as_rows(X[own], weights[own], HOST, finite=False)
            centers = cluster_centers(rows, m, rng, polish=True)
            sample = estimate_nearest(rows, centers, matrices, self.floor.least)
            samples.append(sample.with_pseudo_row(self.overall, len(own)))
        return self._of(samples)

    def completed(self, emission: MixtureEmission) -> MixtureEmission:
        return self._emission(
            emission.weights if self.weights is None else self.weights,
            emission.means,
            emission.covariances if self.covariances is None else self.covariances,
        )

    def _of(self, samples: list[MeanAndCovariance]) -> MixtureEmission:
        kind, (counts, means, _) = self.kind, map(np.array, zip(*samples, strict=True))
        covariances = [compact(kind, sample.covariances, sample.counts) for sample in samples]
        floored = np.array([self.floor.apply(kind, own, None) for own in covariances])
        return self._emission(counts / counts.sum(axis=1, keepdims=True), means, floored)

    def _emission(
        self, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray
    ) -> MixtureEmission:
        return MixtureEmission(self.kind, weights, means, covariances, self.priors, self.floor)
