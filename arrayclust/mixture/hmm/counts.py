"""Poisson and multinomial emissions, whose log-likelihoods are linear in the counts.

A step is held as its counts, with zeros in the gaps; then what its distribution needs to know about
those; and last the part of its log-likelihood that no state changes.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import gammaln

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust.mixture.gaussian.kernels import algebra
from arrayclust.mixture.hmm.emission_starts import SplitStarts, fill
from arrayclust.mixture.hmm.emissions import EStep
from arrayclust.mixture.hmm.sequences import Sequences

_LEAST = 1e-80  # a learnt zero would be kept for good, and make new sequences impossible
_LOG_ZERO = -1e200  # unlike -inf, it can be multiplied by a count of zero


def _log_factorials(counts: np.ndarray) -> np.ndarray:
    """Summed over each row."""
    if (largest := counts.max()) >= counts.size:
        return gammaln(counts + 1).sum(axis=1)
    table = gammaln(np.arange(1, largest + 2))
    return np.einsum("ij->i", table.take(counts.astype(np.intp)))


def as_symbols(counts: np.ndarray, gaps: np.ndarray | None) -> tuple[np.ndarray, np.ndarray] | None:
    """If few rows are possible, the number of each among them, and their `poisson_steps`.

    Emissions are then computed once for each, which makes a step of Baum-Welch 3x as fast.
    """
    if counts.shape[1] > 8:
        return None
    sizes = np.array([column.max() for column in counts.T]) + (1 if gaps is None else 2)
    if sizes.prod() > min(len(counts) / 4, 4096):
        return None
    digits = counts if gaps is None else np.where(gaps, sizes - 1, counts)
    symbols = np.ravel_multi_index(tuple(digits.T.astype(np.int64)), shape := sizes.astype(int))
    rows = np.indices(shape.tolist(), float).reshape(len(sizes), -1).T
    missing = rows == sizes - (gaps is not None)
    return symbols, poisson_steps(np.where(missing, 0, rows), None if gaps is None else missing)


def _rows(sequences: Sequences) -> Array:
    """What the emissions are of: each step or, if those are symbols, each symbol."""
    steps, alphabet = sequences.steps, sequences.alphabet
    return steps if alphabet is None else backend_of(steps).put(alphabet)


def spelled_out(sequences: Sequences) -> Sequences:
    if sequences.alphabet is None:
        return sequences
    steps = sequences.alphabet.take(to_host(sequences.steps), axis=0)
    return replace(sequences, steps=steps, alphabet=None)


def poisson_steps(counts: np.ndarray, gaps: np.ndarray | None) -> np.ndarray:
    """The counts are followed by which of them were observed, or by a single 1."""
    observed = np.ones(len(counts)) if gaps is None else ~gaps
    return np.column_stack([counts, observed, -_log_factorials(counts)])


def multinomial_steps(
    counts: np.ndarray, gaps: np.ndarray | None, n_trials: np.ndarray | None
) -> np.ndarray:
    """If there are gaps, the counts are followed by those and by a number of trials.

    It is positive if `n_trials` says how many fell into the gaps, which then are one category.
    Otherwise it is minus the observed total, on which the step is conditioned.
    """
    totals = np.einsum("ij->i", counts)[:, None]
    if gaps is None:
        return np.column_stack([counts, _log_factorials(totals) - _log_factorials(counts)])
    partly = gaps.any(axis=1, keepdims=True) & ~gaps.all(axis=1, keepdims=True)
    trials = (-totals if n_trials is None else n_trials[:, None] - totals) * partly
    rest = np.maximum(trials, 0)
    constants = _log_factorials(totals + rest) - _log_factorials(rest) - _log_factorials(counts)
    return np.column_stack([counts, gaps, trials, constants])


@dataclass
class CountEmission(ABC):
    """Row i of `rates` is state i's. `overall` has those of all steps, for learning."""

    rates: np.ndarray
    overall: np.ndarray | float = 0.0

    @property
    def n_columns(self) -> int:
        return self.rates.shape[1]

    def _linear(self, steps: Array, middle: np.ndarray) -> Array:
        """The steps times the logs of the rates, the `middle` coefficients and 1."""
        backend, d = backend_of(steps), self.n_columns
        table = np.ones((steps.shape[1], len(self.rates)))
        table[:d], table[d:-1] = _LOG_ZERO, middle
        np.log(self.rates.T, out=table[:d], where=self.rates.T > 0)
        sums = steps @ backend.put(table)
        return sums if self.rates.all() else backend.xp.where(sums > _LOG_ZERO / 2, sums, -np.inf)

    @abstractmethod
    def log_likelihoods(self, sequences: Sequences) -> Array: ...

    def statistics(self, sequences: Sequences, posteriors: Array) -> Array:
        return posteriors.T @ _rows(sequences)

    @abstractmethod
    def m_step(self, sums: np.ndarray, e_step: EStep | None, letters: str) -> Self: ...

    def smoothed(self, share: float) -> Self:
        return replace(self, rates=(1 - share) * self.rates + share * self.overall)

    def reordered(self, order: np.ndarray) -> Self:
        return replace(self, rates=self.rates[order])

    @abstractmethod
    def draw(self, states: np.ndarray, rng: np.random.RandomState) -> np.ndarray: ...

    def count_parameters(self) -> int:
        return self.rates.size

    @abstractmethod
    def coordinates(self, steps: np.ndarray) -> np.ndarray:
        """Square roots, in which all states spread alike, with NaN in the gaps."""


@dataclass
class PoissonEmission(CountEmission):
    """`prior` counts are added to those of all steps, and `prior_weight` to their number."""

    prior: np.ndarray | float = 0.0
    prior_weight: np.ndarray | float = 0.0

    def log_likelihoods(self, sequences: Sequences) -> Array:
        expected = self.rates.sum(axis=1) if sequences.unobserved is None else self.rates.T
        return self._linear(_rows(sequences), -expected)

    def m_step(self, sums: np.ndarray, e_step: EStep | None, letters: str) -> Self:
        if "l" not in letters:
            return self
        counts, seen = sums[:, : self.n_columns], sums[:, self.n_columns : -1]
        total = seen.sum(axis=0) + 1e-300
        means = np.divide(counts, seen, out=self.rates.copy(), where=seen > 1e-200 * total)
        rates = (self.prior + total * means) / (self.prior_weight + total)
        return replace(self, rates=np.maximum(rates, _LEAST * (self.rates > 0)))

    def draw(self, states: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        return rng.poisson(self.rates[states])

    def coordinates(self, steps: np.ndarray) -> np.ndarray:
        d = self.n_columns
        return np.where(steps[:, d:-1] > 0, np.sqrt(steps[:, :d]), np.nan)


@dataclass
class MultinomialEmission(CountEmission):
    """The `rates` of a state sum to 1. Only drawing needs `n_trials`."""

    n_trials: int | None = None

    def _lumped(self, steps: Array) -> tuple[Array, Array, Array]:
        """The gaps, the signed trials, and by state the probability of where those fell."""
        backend, gaps, trials = backend_of(steps), steps[:, self.n_columns : -2], steps[:, -2:-1]
        shares = backend.xp.where(trials > 0, gaps, 1 - gaps) @ backend.put(self.rates.T)
        return gaps, trials, shares + 1e-280

    def log_likelihoods(self, sequences: Sequences) -> Array:
        scores = self._linear(sequences.steps, np.zeros(1))
        if sequences.unobserved is None:
            return scores
        _, trials, shares = self._lumped(sequences.steps)
        return scores + trials * backend_of(scores).xp.log(shares)

    def statistics(self, sequences: Sequences, posteriors: Array) -> Array:
        counts = super().statistics(sequences, posteriors)[:, : self.n_columns]
        if sequences.unobserved is None:
            return counts
        gaps, trials, shares = self._lumped(sequences.steps)
        expected = (posteriors * abs(trials) / shares).T @ gaps
        return counts + expected * backend_of(counts).put(self.rates)

    def m_step(self, sums: np.ndarray, e_step: EStep | None, letters: str) -> Self:
        if "e" not in letters:
            return self
        rates = algebra.dirichlet_modes(sums, np.ones(sums.shape), self.rates, keeps_zeros=True)
        return replace(self, rates=rates)

    def draw(self, states: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        if self.n_trials is None:
            raise ValueError("For sampling, a single n_trials must be given.")
        generator = np.random.default_rng(rng.randint(2**32, size=4, dtype=np.uint32))
        shares = self.rates / self.rates.sum(axis=1, keepdims=True)
        return generator.multinomial(self.n_trials, shares[states])

    def count_parameters(self) -> int:
        return self.rates.size - len(self.rates)

    def coordinates(self, steps: np.ndarray) -> np.ndarray:
        counts, gaps = steps[:, : self.n_columns], steps[:, self.n_columns : -2]
        if gaps.size:
            counts = fill(np.where(gaps > 0, np.nan, counts))
        return np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1))


class CountStarts(SplitStarts):
    """`emission` has the priors and, if `is_given`, the user's rates. Otherwise they are even."""

    n_seeded = 8

    def __init__(self, emission: CountEmission, is_given: bool, sequences: Sequences) -> None:
        self.emission, self.is_given, self.k = emission, is_given, len(emission.rates)
        if not is_given:
            pooled = np.broadcast_to(sequences.step_weights, (self.k, sequences.steps.shape[0])).T
            emission.rates = self._learnt(sequences, pooled).rates
            emission.overall = emission.rates[0]

    def given(self, sequences: Sequences) -> CountEmission | None:
        return self.emission if self.is_given else None

    def coordinates(self, sequences: Sequences) -> np.ndarray:
        roots = self.emission.coordinates(to_host(spelled_out(sequences).steps))
        return roots if sequences.unobserved is None else fill(roots)

    def of_states(self, sequences: Sequences, states: np.ndarray) -> CountEmission:
        return self._learnt(sequences, self.posteriors(sequences, states))

    def _learnt(self, sequences: Sequences, posteriors: np.ndarray) -> CountEmission:
        sequences = spelled_out(sequences)
        posteriors = backend_of(sequences.steps).put(np.ascontiguousarray(posteriors))
        sums = to_host(self.emission.statistics(sequences, posteriors))
        return self.emission.m_step(sums, None, "el")
