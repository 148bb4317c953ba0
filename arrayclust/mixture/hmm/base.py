"""What the hidden Markov estimators share."""

import math
import warnings
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from arrayclust._core.alignment import aligned
from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.estimator import Estimator, fitting, needs_fit
from arrayclust._core.memory import require_memory
from arrayclust._core.params import (
    ParameterError,
    Seed,
    check_choice,
    check_int,
    check_real,
    check_seed,
)
from arrayclust._core.restarts import best_of
from arrayclust.mixture.gaussian.checks import check_prior, check_probabilities
from arrayclust.mixture.hmm.baum_welch import (
    HMM,
    BaumWelchResult,
    Learning,
    baum_welch,
    draw_states,
    log_likelihoods,
    posteriors,
    refuse_impossible,
    viterbi,
)
from arrayclust.mixture.hmm.chain_starts import ROUND_STEPS, ChainStarts
from arrayclust.mixture.hmm.emission_starts import EmissionStarts
from arrayclust.mixture.hmm.emissions import Emission
from arrayclust.mixture.hmm.sequence_input import lengths_by_position, sequence_weights
from arrayclust.mixture.hmm.sequences import Sequences

DECODERS = ("viterbi", "map")
CHAIN_ATTRIBUTES = {"s": "startprob_", "t": "transmat_"}
HOOKS = ("log_emissions", "fit_emissions", "sample_emissions", "count_emission_parameters")
_HMMLEARN_HOOKS = (
    *("_compute_log_likelihood", "_compute_likelihood", "_generate_sample_from_state", "_init"),
    *("_do_mstep", "_do_estep", "_estep_begin", "_initialize_sufficient_statistics", "_check"),
    *(f"_accumulate_sufficient_statistics{way}" for way in ("", "_log", "_scaling")),
    *("_get_n_fit_scalars_per_param", "_check_and_set_n_features", "_compute_lower_bound"),
    *("_needs_init", "_fit_log", "_fit_scaling", "_decode_viterbi", "_decode_map"),
    *("_compute_posteriors_log", "_compute_posteriors_scaling", "_score_log", "_score_scaling"),
)


class Monitor(NamedTuple):
    """The course of a fit, under hmmlearn's names."""

    history: list[float]
    iter: int
    n_iter: int
    tol: float
    converged: bool
    verbose: bool | int


class HiddenMarkovModel(Estimator, ABC):
    """The methods read the public attributes, so a model whose attributes are set needs no fit."""

    _instead_on_dask = "GaussianMixture if the order of the rows does not matter"
    _attributes: ClassVar[dict[str, str]] = CHAIN_ATTRIBUTES  # by their letters in `params`
    _idle_hooks: ClassVar[frozenset[str]] = frozenset(HOOKS + _HMMLEARN_HOOKS)
    n_components: int
    startprob_prior: ArrayLike
    transmat_prior: ArrayLike
    algorithm: str
    random_state: Seed
    n_iter: int
    tol: float
    params: str
    init_params: str
    implementation: str
    n_init: int

    @abstractmethod
    def _sequences(self, X: object, lengths: object, *, fit: bool) -> Sequences: ...

    @abstractmethod
    def _emission_starts(self, sequences: Sequences) -> EmissionStarts: ...

    @abstractmethod
    def _emission(self) -> Emission: ...

    @abstractmethod
    def _keep_emission(self, emission: Any, sequences: Sequences) -> None: ...

    def _learnable(self, sequences: Sequences) -> Sequences:
        """The sequences of positive weight, as a fit can read them."""
        return sequences

    def _readable(self, sequences: Sequences) -> Sequences:
        """Sequences that had no part in the fit, as the fitted emissions can read them."""
        return sequences

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "startprob_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _refuse_idle_hooks(self) -> None:
        owners = (self, *type(self).__mro__)
        if found := set().union(*(vars(owner).keys() & self._idle_hooks for owner in owners)):
            raise TypeError(
                f"{type(self).__name__} defines {', '.join(sorted(found))}, which would never be "
                "called. For emissions of your own, subclass arrayclust.BaseHMM, and define only "
                "log_emissions(X) and fit_emissions(X, weights)."
            )

    def _given(self, letter: str) -> bool:
        return letter not in self.init_params and hasattr(self, self._attributes[letter])

    def _keeps_attributes(self) -> bool:
        return any(map(self._given, self._attributes))

    def _warn_of_replacing(self) -> None:
        """Attributes of a model that was never fitted are the user's own."""
        lost = [key for key in self.init_params if hasattr(self, self._attributes.get(key, ""))]
        if lost and not hasattr(self, "n_iter_"):
            names = ", ".join(self._attributes[letter].lstrip("_") for letter in lost)
            kept = "".join(letter for letter in self.init_params if letter not in lost)
            advice = f"To start from what you set, pass init_params={kept!r}."
            warnings.warn(f"fit replaces {names}. {advice}", stacklevel=4)

    def _attribute(self, name: str) -> Any:
        if not hasattr(self, name):
            raise ValueError(f"{name.lstrip('_')} is not set. Set it, or call fit.")
        return getattr(self, name)

    def _probabilities(self, name: str, *shape: int) -> np.ndarray:
        return check_probabilities(name, self._attribute(name), shape)

    def _model(self) -> HMM:
        self._refuse_idle_hooks()
        k = check_int("n_components", self.n_components, 1)
        start = self._probabilities("startprob_", k)
        return HMM(start, self._probabilities("transmat_", k, k), self._emission())

    def _starts(self, sequences: Sequences, learning: Learning) -> ChainStarts:
        k = self.n_components
        if not sequences.n_observed:
            raise ValueError("X holds nothing but gaps.")
        return ChainStarts(
            self._emission_starts(sequences),
            learning,
            self._probabilities("startprob_", k) if self._given("s") else None,
            self._probabilities("transmat_", k, k) if self._given("t") else None,
            min(ROUND_STEPS, self.n_iter // 10),
        )

    def _new_sequences(self, X: object, lengths: object) -> Sequences:
        return self._readable(self._sequences(X, lengths, fit=False))

    def _learning(self) -> Learning:
        """Check the parameters that all fits share."""
        self._refuse_idle_hooks()
        k = check_int("n_components", self.n_components, 1)
        require_memory(200.0 * k * k, "The transition matrix", "Use fewer states.")
        check_choice("algorithm", self.algorithm, DECODERS)
        check_choice("implementation", self.implementation, ("log", "scaling"))
        check_int("n_iter", self.n_iter, 0)
        check_int("n_init", self.n_init, 1)
        check_real("tol", self.tol, closed="[]")
        for name in ("params", "init_params"):
            if not isinstance(getattr(self, name), str):
                raise ParameterError(name, "a string of letters", getattr(self, name))
        return Learning(
            self.params,
            check_prior("startprob_prior", self.startprob_prior, (k,)),
            check_prior("transmat_prior", self.transmat_prior, (k, k)),
        )

    def _keep(self, result: BaumWelchResult, sequences: Sequences) -> None:
        self.startprob_ = sequences.input_device.put(result.model.start)
        self.transmat_ = sequences.input_device.put(result.model.transition)
        self._keep_emission(result.model.emission, sequences)
        self.log_likelihoods_, self.converged_ = result.history, result.converged
        self.n_iter_ = len(result.history)

    @property
    def monitor_(self) -> Monitor:
        """`log_likelihoods_`, `n_iter_` and `converged_` as `history`, `iter` and `converged`."""
        history = getattr(self, "log_likelihoods_", [])
        converged = getattr(self, "converged_", False)
        return Monitor(history, len(history), self.n_iter, self.tol, converged, self.verbose)

    @monitor_.setter
    def monitor_(self, value: object) -> None:
        raise AttributeError("monitor_ cannot be replaced. Set tol and n_iter to stop a fit.")

    @fitting
    def fit(
        self, X: object, y: object = None, *, lengths: object = None, sequence_weight: object = None
    ) -> Self:
        """Learn the parameters by Baum-Welch.

        Parameters
        ----------
        X : array of shape (n_samples, n_features), or list of sequences
            The steps of all sequences end to end, or one array for each sequence. NaN is a gap.
        y : ignored, or the lengths
            As in hmmlearn, `lengths` may be passed here. A value with an entry for each row is
            taken for a scikit-learn target and ignored.
        lengths : array of int, default=None
            The number of steps in each sequence. None means a single one.
        sequence_weight : array of shape (n_sequences,), default=None
            A sequence of weight w counts as w copies of it.

        Returns
        -------
        self
        """
        learning = self._learning()
        everything = self._sequences(X, lengths_by_position(y, lengths, X), fit=True)
        weights = sequence_weights(aligned(sequence_weight, X, "sequence_weight"), len(everything))
        sequences = self._learnable(everything.weighted(weights))
        self._warn_of_replacing()
        starts, rng = self._starts(sequences, learning), check_seed(self.random_state)
        models = (starts.draw(sequences, rng, attempt) for attempt in range(self.n_init))
        best = best_of(
            (baum_welch(model, sequences, learning, self.n_iter, self.tol) for model in models),
            lambda run: -float(sequences.weights @ log_likelihoods(run.model, sequences)),
        )
        self._keep(best, everything)
        readable = sequences if weights.all() else self._readable(everything)
        self.labels_ = everything.input_device.put(_decode(best.model, readable, self.algorithm)[2])
        # No step can meet a negative tol, which asks for exactly n_iter of them.
        if not best.converged and self.n_iter > 0 and self.tol >= 0:
            warnings.warn(
                f"The best start did not converge in n_iter={self.n_iter} steps. Raise n_iter or "
                "tol, or try other starts.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def fit_predict(
        self, X: object, y: object = None, *, lengths: object = None, sequence_weight: object = None
    ) -> Array:
        """Fit, and return `labels_`.

        Parameters
        ----------
        X, y, lengths, sequence_weight : as in `fit`

        Returns
        -------
        states : array of shape (n_samples,)
        """
        return self.fit(X, y, lengths=lengths, sequence_weight=sequence_weight).labels_

    @needs_fit
    def decode(
        self, X: object, lengths: object = None, algorithm: str | None = None
    ) -> tuple[float, Array]:
        """A score and the state of each step, end to end.

        Parameters
        ----------
        X, lengths : as in `fit`
        algorithm : {"viterbi", "map"} or None, default=None
            "viterbi" gives the most probable path and its log-probability. "map" gives each step's
            most probable state and, as hmmlearn does, the sum of their probabilities. None is the
            estimator's own.

        Returns
        -------
        score : float
        states : array of shape (n_samples,)
        """
        algorithm = check_choice("algorithm", algorithm or self.algorithm, DECODERS)
        model, sequences = self._model(), self._new_sequences(X, lengths)
        by_sequence, score, states = _decode(model, sequences, algorithm)
        refuse_impossible(by_sequence)
        return score, sequences.input_device.put(states)

    @needs_fit
    def predict(self, X: object, lengths: object = None) -> Array:
        """The state of each step, by `algorithm`.

        Parameters
        ----------
        X, lengths : as in `fit`

        Returns
        -------
        states : array of shape (n_samples,)
        """
        return self.decode(X, lengths)[1]

    def _posteriors(self, X: object, lengths: object, *, look_ahead: bool) -> tuple[float, Array]:
        model, sequences = self._model(), self._new_sequences(X, lengths)
        by_sequence, probabilities = posteriors(model, sequences, look_ahead=look_ahead)
        refuse_impossible(by_sequence)
        return float(by_sequence.sum()), sequences.input_device.put(probabilities)

    @needs_fit
    def score_samples(self, X: object, lengths: object = None) -> tuple[float, Array]:
        """The results of `score` and `predict_proba`.

        Parameters
        ----------
        X, lengths : as in `fit`

        Returns
        -------
        log_likelihood : float
        posteriors : array of shape (n_samples, n_components)
        """
        return self._posteriors(X, lengths, look_ahead=True)

    @needs_fit
    def predict_proba(self, X: object, lengths: object = None) -> Array:
        """Each step's state probabilities, given its whole sequence.

        Parameters
        ----------
        X, lengths : as in `fit`

        Returns
        -------
        posteriors : array of shape (n_samples, n_components)
        """
        return self._posteriors(X, lengths, look_ahead=True)[1]

    @needs_fit
    def filter_proba(self, X: object, lengths: object = None) -> Array:
        """Each step's state probabilities, given only that step and the ones before it.

        Parameters
        ----------
        X, lengths : as in `fit`

        Returns
        -------
        posteriors : array of shape (n_samples, n_components)
        """
        return self._posteriors(X, lengths, look_ahead=False)[1]

    @needs_fit
    def score_sequences(self, X: object, lengths: object = None) -> Array:
        """The log-likelihood of each sequence; -inf if it is impossible.

        Parameters
        ----------
        X, lengths : as in `fit`

        Returns
        -------
        log_likelihoods : array of shape (n_sequences,)
        """
        model, sequences = self._model(), self._new_sequences(X, lengths)
        return sequences.input_device.put(log_likelihoods(model, sequences))

    @needs_fit
    def score(self, X: object, y: object = None, *, lengths: object = None) -> float:
        """The log-likelihood of all sequences.

        Parameters
        ----------
        X, y, lengths : as in `fit`

        Returns
        -------
        float
        """
        return float(to_host(self.score_sequences(X, lengths_by_position(y, lengths, X))).sum())

    def _n_parameters(self) -> int:
        return self.n_components**2 - 1 + self._emission().count_parameters()

    @needs_fit
    def aic(self, X: object, lengths: object = None) -> float:
        """Akaike's information criterion; lower is better.

        Parameters
        ----------
        X, lengths : as in `fit`

        Returns
        -------
        float
        """
        return 2 * self._n_parameters() - 2 * self.score(X, lengths=lengths)

    @needs_fit
    def bic(self, X: object, lengths: object = None) -> float:
        """The Bayesian information criterion, with observed steps as samples; lower is better.

        Parameters
        ----------
        X, lengths : as in `fit`

        Returns
        -------
        float
        """
        model, sequences = self._model(), self._new_sequences(X, lengths)
        penalty = self._n_parameters() * math.log(max(sequences.n_observed, 1))
        return penalty - 2 * float(log_likelihoods(model, sequences).sum())

    @needs_fit
    def sample(
        self, n_samples: int = 1, random_state: Seed = None, currstate: int | None = None
    ) -> tuple[Array, Array]:
        """One random sequence and its states.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, RandomState, Generator or None, default=None
            None is the estimator's own.
        currstate : int or None, default=None
            The first state. None draws it.

        Returns
        -------
        X : array of shape (n_samples, n_features)
        states : array of shape (n_samples,)
        """
        model, put = self._model(), backend_of(self.startprob_).put
        need = check_int("n_samples", n_samples, 1) * (100.0 + 32 * model.emission.n_columns)
        require_memory(need, "Sampling", "Draw fewer steps.")
        if currstate is not None and check_int("currstate", currstate, 0) >= self.n_components:
            raise ParameterError("currstate", f"less than {self.n_components}", currstate)
        rng = check_seed(self.random_state if random_state is None else random_state)
        states = draw_states(model, n_samples, rng, currstate)
        return put(model.emission.draw(states, rng)), put(states)

    @takes_tensors
    def get_stationary_distribution(self) -> Array:
        """State probabilities that `transmat_` leaves unchanged; the most even of several."""
        k = self.n_components
        transition = self._probabilities("transmat_", k, k)
        # Subtracting from a diagonal near 1 would lose rare transitions.
        flows = transition - np.diag(transition.diagonal())
        flows -= np.diag(flows.sum(axis=1))
        balance = np.vstack([flows.T / (np.abs(flows).max() or 1.0), np.ones(k)])
        solution = np.maximum(np.linalg.lstsq(balance, np.eye(k + 1)[k])[0], 0)
        return backend_of(self.transmat_).put(solution / solution.sum())


def _decode(model: HMM, sequences: Sequences, algorithm: str) -> tuple[np.ndarray, float, Array]:
    if algorithm == "viterbi":
        by_sequence, states = viterbi(model, sequences)
        return by_sequence, float(by_sequence.sum()), states
    by_sequence, probabilities = posteriors(model, sequences)
    xp = backend_of(probabilities).xp
    score = float(xp.sum(xp.max(probabilities, axis=1)))
    return by_sequence, score, xp.argmax(probabilities, axis=1)
