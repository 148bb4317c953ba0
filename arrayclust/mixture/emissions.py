"""What the states of a hidden Markov model emit, and how that is learnt."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.memory import require_memory
from arrayclust._core.rows import Block
from arrayclust._ops.gaussians import Gaussians, Moments, evaluate, weighted_moments
from arrayclust._ops.markov import Evidence, batch_cells
from arrayclust.mixture.covariances import (
    at_least,
    compact,
    count_parameters,
    densities,
    diagonals,
    draw,
    expand,
    has_matrices,
    per_component,
    precision_factors,
    products,
)
from arrayclust.mixture.sequences import Sequences
from arrayclust.mixture.spread import Spread, settled

# A state with less than this share of all visits keeps its parameters.
_NO_EVIDENCE = 1e-200


class Emission(Protocol):
    """Parameters together with their priors. `collect` gives statistics that have ``merge``."""

    @property
    def n_columns(self) -> int: ...
    def batch_steps(self, sequences: Sequences) -> int: ...
    def evidence(self, sequences: Sequences) -> Evidence: ...
    def collect(self, sequences: Sequences, visits: Array) -> Any: ...
    def updated(self, statistics: Any, letters: str) -> Self: ...
    def softened(self) -> Self: ...
    def draw(self, states: np.ndarray, rng: np.random.RandomState) -> np.ndarray: ...
    def count_parameters(self) -> int: ...


def dirichlet_mode(counts: np.ndarray, prior: np.ndarray | float, old: np.ndarray) -> np.ndarray:
    """The most probable distributions along the last axis; `old` where nothing was counted."""
    masses = np.maximum(counts + (prior - 1), 0)
    totals = masses.sum(axis=-1, keepdims=True)
    return np.divide(masses, totals, out=old.copy(), where=totals > 1e-300)


def soften(probabilities: np.ndarray) -> np.ndarray:
    """Distributions learnt from a few sequences must leave the others possible."""
    return 0.9 * probabilities + 0.1 / probabilities.shape[-1]


class SymbolCounts(NamedTuple):
    by_symbol: np.ndarray

    def merge(self, later: "SymbolCounts") -> "SymbolCounts":
        return SymbolCounts(self.by_symbol + later.by_symbol)


@dataclass(frozen=True)
class CategoricalEmission:
    """Row i of `probabilities` is state i's. The symbol after the last says nothing."""

    probabilities: np.ndarray
    prior: np.ndarray | float = 1.0
    n_columns = 1

    def batch_steps(self, sequences: Sequences) -> int:
        return int(sequences.edges[-1])

    def evidence(self, sequences: Sequences) -> Evidence:
        k, m = self.probabilities.shape
        table = np.zeros((m + 1, k))
        with np.errstate(divide="ignore"):
            np.log(self.probabilities.T, out=table[:m])
        return Evidence(backend_of(sequences.steps).put(table), sequences.steps, sequences.edges)

    def collect(self, sequences: Sequences, visits: Array) -> SymbolCounts:
        return SymbolCounts(to_host(visits)[:-1])

    def updated(self, statistics: SymbolCounts, letters: str) -> "CategoricalEmission":
        if "e" not in letters:
            return self
        mode = dirichlet_mode(statistics.by_symbol.T, self.prior, self.probabilities)
        return CategoricalEmission(mode, self.prior)

    def softened(self) -> "CategoricalEmission":
        return CategoricalEmission(soften(self.probabilities), self.prior)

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
    No variance falls below `floor`, which is given by column."""

    mean: np.ndarray
    mean_weight: np.ndarray
    scatter: np.ndarray
    scatter_weight: float
    floor: np.ndarray


@dataclass(frozen=True)
class GaussianEmission:
    """Means and compact covariances. Only learning needs `priors`."""

    kind: str
    means: np.ndarray
    covariances: np.ndarray
    priors: GaussianPriors | None = None

    @property
    def n_columns(self) -> int:
        return self.means.shape[1]

    @cached_property
    def gaussians(self) -> Gaussians:
        factors = precision_factors(self.kind, self.covariances, self.means.shape[1])
        return densities(self.means, factors, np.ones(len(self.means)))

    def batch_steps(self, sequences: Sequences) -> int:
        return batch_cells(sequences.steps) // len(self.means)

    def evidence(self, sequences: Sequences) -> Evidence:
        require_tables(sequences, sequences.steps.shape[0], len(self.means))
        table = evaluate(Block(sequences.steps), self.gaussians, "log_densities")
        return Evidence(table, None, sequences.edges)

    def collect(self, sequences: Sequences, visits: Array) -> Spread:
        def measure(about: np.ndarray) -> Moments:
            return weighted_moments(Block(sequences.steps), visits, about, has_matrices(self.kind))

        assert self.priors is not None
        return settled(measure, self.means, self.priors.floor)[0]

    def updated(self, statistics: Spread, letters: str) -> "GaussianEmission":
        assert self.priors is not None
        counts, observed, _ = statistics
        seen = counts > _NO_EVIDENCE * counts.sum()
        means, covariances = self.means, self.covariances
        if "m" in letters:
            weight = self.priors.mean_weight
            pull = weight / np.maximum(weight + counts[:, None], 1e-300)
            means = np.where(seen[:, None], observed + pull * (self.priors.mean - observed), means)
        if "c" in letters:
            covariances = self._covariances_about(means, statistics, seen)
        return replace(self, means=means, covariances=covariances)

    def _covariances_about(self, means: np.ndarray, spread: Spread, seen: np.ndarray) -> np.ndarray:
        assert self.priors is not None
        kind, priors, matrices = self.kind, self.priors, has_matrices(self.kind)
        scatter = spread.covariances + products(spread.means - means, matrices)
        scatter *= per_component(spread.counts, scatter)
        if priors.mean_weight.any():
            scatter += products(np.sqrt(priors.mean_weight) * (means - priors.mean), matrices)
        counts = spread.counts
        if kind == "tied":
            scatter, counts, seen = scatter.sum(axis=0)[None], counts.sum()[None], np.ones(1, bool)
        # The prior's scatter over next to no rows would be an enormous variance.
        least = 1e-5 if diagonals(priors.scatter).any() else 1e-300
        divisors = per_component(np.maximum(counts + priors.scatter_weight, least), scatter)
        old = expand(kind, self.covariances, means.shape[1])
        new = np.where(per_component(seen, scatter), (scatter + priors.scatter) / divisors, old)
        return floored(kind, compact(kind, new, counts), priors.floor)

    def softened(self) -> "GaussianEmission":
        return self

    def draw(self, states: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        by_state = draw(self.gaussians, np.bincount(states, minlength=len(self.means)), rng)
        rows = np.empty_like(by_state)
        rows[states.argsort(kind="stable")] = by_state
        return rows

    def count_parameters(self) -> int:
        return count_parameters(self.kind, *self.means.shape)


def require_tables(sequences: Sequences, n_steps: int, k: int) -> None:
    """Room for the log-densities and posteriors of `n_steps` of the steps."""
    backend = backend_of(sequences.steps)
    require_memory(16 * n_steps * k, "The longest sequence", "Cut it up with lengths.", backend)


def floored(kind: str, covariances: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Compact `covariances`, raised to the `floor` of each column."""
    if kind == "spherical":
        return np.maximum(covariances, floor.max())
    return at_least(expand(kind, covariances, len(floor)), floor).reshape(covariances.shape)
