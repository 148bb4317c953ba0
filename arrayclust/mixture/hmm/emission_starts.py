"""First guesses at what the states of a hidden Markov model emit."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.spatial.distance import cdist

from arrayclust._core.as_rows import as_rows
from arrayclust._core.backend import HOST, backend_of, to_host
from arrayclust._core.memory import require_memory
from arrayclust._core.rows import Rows
from arrayclust.mixture.gaussian.covariances import compact, expand, has_matrices, precision_factors
from arrayclust.mixture.gaussian.floors import FLOOR_SHARE, Floor, Minimum, SpikeFloor, check_floor
from arrayclust.mixture.gaussian.kernels import kernels_for
from arrayclust.mixture.gaussian.kernels.base import Moments
from arrayclust.mixture.gaussian.moments import (
    MeanAndCovariance,
    estimate,
    estimate_about,
    estimate_nearest,
    estimate_overall,
)
from arrayclust.mixture.gaussian.starts import cross_entropies
from arrayclust.mixture.hmm.baum_welch import HMM
from arrayclust.mixture.hmm.emissions import (
    CategoricalEmission,
    Emission,
    GaussianEmission,
    GaussianPriors,
)
from arrayclust.mixture.hmm.sequences import Sequences
from arrayclust.partition.kmeans.lloyd import lloyd
from arrayclust.partition.kmeans.seeding import kmeans_plusplus

_GUESSES_PER_STATE, _MOST_GUESSES = 12, 48
_WINDOW = 10


class EmissionStarts(Protocol):
    """Bound to the priors and floor of all sequences, but asked about any of them."""

    @property
    def is_partial(self) -> bool:
        """Whether the user gave something of the emissions that does not say where they lie."""

    def given(self, sequences: Sequences) -> Emission | None:
        """The emissions, if the user has said which state is which."""

    def guess(self, sequences: Sequences, rng: np.random.RandomState, attempt: int) -> HMM:
        """A model that owes nothing to what the user gave."""

    def alternatives(self, sequences: Sequences, rng: np.random.RandomState) -> list[HMM]:
        """Guesses of other sorts, for sequences on the host."""

    def of_states(self, sequences: Sequences, states: np.ndarray) -> Emission:
        """The emissions if each step were in its entry of `states`."""

    def costs(self, emission: Any, counts: np.ndarray) -> np.ndarray:
        """How ill learnt state i suits what the user gave of state j's emissions."""

    def completed(self, emission: Any) -> Emission:
        """With what the user gave in the place of its own."""


def hmm_of(transition: np.ndarray, emission: Emission) -> HMM:
    return HMM(np.full(len(transition), 1 / len(transition)), transition, emission)


def _transitions(k: int, pattern: int, rng: np.random.RandomState) -> np.ndarray:
    """By turns a chain that lingers, one that cycles, one that never stays, one that does some of
    each, and any.

    Even transitions are a saddle of the likelihood, which Baum-Welch seldom crosses.
    """
    stay, noise = np.eye(k), rng.dirichlet(np.ones(k), k)
    leave = (1 - stay) * noise + 1e-9
    leave /= leave.sum(axis=1, keepdims=True)
    patterns = stay, np.roll(stay, 1, axis=1), leave, rng.permutation(stay), noise
    # A firm pattern finds faint states, and a loose one those that only partly share it.
    firmness = 0.8 if pattern < 2 * len(patterns) else 0.45
    return firmness * patterns[pattern % len(patterns)] + (1 - firmness) * noise


@dataclass
class CategoricalStarts:
    prior: np.ndarray
    probabilities: np.ndarray | None
    is_partial = False

    def given(self, sequences: Sequences) -> CategoricalEmission | None:
        if self.probabilities is None:
            return None
        return CategoricalEmission(self.probabilities, self.prior)

    def guess(self, sequences: Sequences, rng: np.random.RandomState, attempt: int) -> HMM:
        return self._random(sequences, rng, [attempt])[0]

    def alternatives(self, sequences: Sequences, rng: np.random.RandomState) -> list[HMM]:
        count = min(_GUESSES_PER_STATE * len(self.prior), _MOST_GUESSES)
        return self._random(sequences, rng, range(1, count))

    def _random(
        self, sequences: Sequences, rng: np.random.RandomState, patterns: Iterable[int]
    ) -> list[HMM]:
        k, m = self.prior.shape
        counts = np.bincount(to_host(sequences.steps), sequences.step_weights, m)[:m]
        counts += sequences.weights.min() / m
        return [
            hmm_of(_transitions(k, pattern, rng), self._of(counts * rng.exponential(size=(k, m))))
            for pattern in patterns
        ]

    def of_states(self, sequences: Sequences, states: np.ndarray) -> CategoricalEmission:
        k, m = self.prior.shape
        cells = states * (m + 1) + to_host(sequences.steps)
        counts = np.bincount(cells, sequences.step_weights, k * (m + 1)).reshape(k, -1)
        return self._of(counts[:, :m] + sequences.weights.min() / m)

    def costs(self, emission: CategoricalEmission, counts: np.ndarray) -> np.ndarray:
        return np.zeros((len(counts), len(counts)))

    def completed(self, emission: CategoricalEmission) -> CategoricalEmission:
        return emission

    def _of(self, counts: np.ndarray) -> CategoricalEmission:
        return CategoricalEmission(counts / counts.sum(axis=1, keepdims=True), self.prior)


def fill(X: np.ndarray, spare: np.ndarray | float = 0.0) -> np.ndarray:
    """Each run of NaN in a column mirrors the values before it, or else takes the `spare` one.

    That is only for starts. A repeated value would make a state without spread.
    """
    X, places = X.copy(), np.arange(len(X))
    for column, last_resort in zip(X.T, np.broadcast_to(spare, X.shape[1]), strict=True):
        gaps = np.isnan(column)
        known, missing = places[~gaps], places[gaps]
        if not len(known):
            column[:] = last_resort
            continue
        before = np.maximum(known.searchsorted(missing) - 1, 0)
        mirrored = np.abs(before + 1 - np.abs(missing - known[before])) % len(known)
        column[missing] = column[known[mirrored]]
    return X


def filled(sequences: Sequences) -> np.ndarray:
    X = to_host(sequences.steps)
    return X if sequences.unobserved is None else fill(X)


def rows_of(sequences: Sequences, overall: MeanAndCovariance | None = None) -> Rows:
    """The steps as weighted rows without gaps."""
    by_step = None if (sequences.weights == 1).all() else sequences.step_weights
    X = sequences.steps
    if sequences.unobserved is not None:
        X = fill(to_host(X), 0.0 if overall is None else overall.means[0])
    return as_rows(X, by_step, backend_of(sequences.steps), finite=False)


def overall_and_floor(
    sequences: Sequences, min_covar: object, kind: str, n_gaussians: int
) -> tuple[MeanAndCovariance, Floor]:
    rows, d = rows_of(sequences), sequences.steps.shape[1]
    if has_matrices(kind):
        require_memory(80 * n_gaussians * d * d, "Fitting covariance matrices", "Use 'diag' ones.")
    overall = estimate_overall(rows)
    if (amount := check_floor("min_covar", min_covar)) is None:
        return overall, SpikeFloor(rows, FLOOR_SHARE * overall.covariances[0])
    return overall, Minimum(amount, d)


class SplitStarts(ABC):
    """Starts for any emissions that can be estimated once the steps are split among the states."""

    k: int
    n_seeded = 0  # how many more guesses to make around random steps
    is_partial = False

    @abstractmethod
    def of_states(self, sequences: Sequences, states: np.ndarray) -> Emission: ...

    def coordinates(self, sequences: Sequences) -> np.ndarray:
        """The steps as points for k-means."""
        return filled(sequences)

    def posteriors(self, sequences: Sequences, states: np.ndarray) -> np.ndarray:
        """Each state also gets one average step, so that none starts empty or at an extreme."""
        return (np.eye(self.k)[states] + 1 / len(states)) * sequences.step_weights[:, None]

    def guess(self, sequences: Sequences, rng: np.random.RandomState, attempt: int) -> HMM:
        states = cluster_labels(self.coordinates(sequences), self.k, rng, polish=attempt == 0)
        return hmm_of(np.full((self.k, self.k), 1 / self.k), self.of_states(sequences, states))

    def alternatives(self, sequences: Sequences, rng: np.random.RandomState) -> list[HMM]:
        X, k = self.coordinates(sequences), self.k
        splits = _splits(X, k, rng) + [
            (_transitions(k, pattern, rng), cluster_labels(X, k, rng, polish=False))
            for pattern in range(self.n_seeded)
        ]
        return [hmm_of(matrix, self.of_states(sequences, states)) for matrix, states in splits]

    def costs(self, emission: Any, counts: np.ndarray) -> np.ndarray:
        return np.zeros((self.k, self.k))

    def completed(self, emission: Any) -> Emission:
        return emission


@dataclass
class GaussianStarts:
    """`overall` describes all sequences. `means` and `covariances` are the user's."""

    kind: str
    overall: MeanAndCovariance
    priors: GaussianPriors
    floor: Floor
    means: np.ndarray | None
    covariances: np.ndarray | None

    @property
    def is_partial(self) -> bool:
        return self.covariances is not None

    def given(self, sequences: Sequences) -> GaussianEmission | None:
        if self.means is None:
            return None
        if self.covariances is not None:
            return self._emission(self.means, self.covariances)
        rows = rows_of(sequences, self.overall)
        return self._of(estimate_about(rows, self.means, has_matrices(self.kind), self.overall))

    def guess(self, sequences: Sequences, rng: np.random.RandomState, attempt: int) -> HMM:
        rows, k = rows_of(sequences, self.overall), len(self.priors.mean)
        centers = cluster_centers(rows, k, rng, polish=attempt == 0)
        sample = estimate_nearest(rows, centers, has_matrices(self.kind), self.floor.least)
        emission = self._of(sample.with_pseudo_row(self.overall, rows.n_rows))
        return hmm_of(np.full((k, k), 1 / k), emission)

    def alternatives(self, sequences: Sequences, rng: np.random.RandomState) -> list[HMM]:
        splits = _splits(filled(sequences), len(self.priors.mean), rng)
        return [hmm_of(matrix, self.of_states(sequences, states)) for matrix, states in splits]

    def of_states(self, sequences: Sequences, states: np.ndarray) -> GaussianEmission:
        rows, k = rows_of(sequences, self.overall), len(self.priors.mean)
        matrices = has_matrices(self.kind)
        resp = rows.backend.put(np.eye(k)[states])

        def measure(about: np.ndarray) -> Moments:
            sums = kernels_for(resp).moment_sums(rows.whole(), resp, about, matrices)
            return Moments.unpack(about, sums, matrices)

        sample = estimate(measure, self.overall.means.repeat(k, axis=0), self.floor.least)[0]
        return self._of(sample.with_pseudo_row(self.overall, rows.n_rows))

    def costs(self, emission: GaussianEmission, counts: np.ndarray) -> np.ndarray:
        kind, d = self.kind, emission.n_columns
        if self.covariances is None or kind == "tied":
            return np.zeros((len(counts), len(counts)))
        factors = precision_factors(kind, self.covariances, d)
        return cross_entropies(counts, expand(kind, emission.covariances, d), factors)

    def completed(self, emission: GaussianEmission) -> GaussianEmission:
        if self.covariances is None:
            return emission
        return self._emission(emission.means, self.covariances)

    def _of(self, sample: MeanAndCovariance) -> GaussianEmission:
        covariances = compact(self.kind, sample.covariances, sample.counts)
        return self._emission(sample.means, self.floor.apply(self.kind, covariances, None))

    def _emission(self, means: np.ndarray, covariances: np.ndarray) -> GaussianEmission:
        return GaussianEmission(self.kind, means, covariances, self.priors, self.floor)


def _splits(
    X: np.ndarray, k: int, rng: np.random.RandomState
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Transitions and states, for states that k-means cannot see: those that differ in columns of
    small units, in their variance, or in anything else that lasts."""
    X = X.astype(np.float64)
    if (n_windows := len(X) // _WINDOW) < 2 * k:
        return []
    X = (X - X[0]) / np.where((scales := X.std(axis=0)) > 0, scales, np.inf)
    windows = X[: n_windows * _WINDOW].reshape(n_windows, _WINDOW, -1)
    widths = windows.std(axis=1)
    widths = np.log(np.maximum(widths, np.median(widths, axis=0) / 100 + 1e-12))
    lasting = cluster_labels(np.hstack([windows.mean(axis=1), widths]), k, rng)
    even, numbers = np.full((k, k), 1 / k), np.arange(len(X))
    lingering = 0.9 * np.eye(k) + 0.1 * even
    return [
        (even, cluster_labels(X, k, rng)),
        (lingering, lasting[np.minimum(numbers // _WINDOW, n_windows - 1)]),
        (lingering, numbers * 3 * k // len(X) % k),
    ]


def cluster_labels(
    X: np.ndarray, k: int, rng: np.random.RandomState, *, polish: bool = True
) -> np.ndarray:
    centers = cluster_centers(as_rows(X, None, HOST, finite=False), k, rng, polish=polish)
    return cdist(X, centers, "sqeuclidean").argmin(axis=1)


def cluster_centers(rows: Rows, k: int, rng: np.random.RandomState, *, polish: bool) -> np.ndarray:
    """The best of a few k-means results or, to differ from it, k-means++ seeds."""
    if rows.n_rows < k:
        raise ValueError(
            f"Expected n_samples >= n_components, but got n_components = {k} and n_samples = "
            f"{rows.n_rows}."
        )
    if not polish:
        return to_host(kmeans_plusplus(rows, k, rng)[0])
    runs = [lloyd(rows, kmeans_plusplus(rows, k, rng)[0], max_iter=20) for _ in range(3)]
    # The same clusters in another order differ only slightly; the first is kept.
    enough = min(run.inertia for run in runs) * (1 + 1e-3)
    return to_host(next(run.centers for run in runs if run.inertia <= enough))
