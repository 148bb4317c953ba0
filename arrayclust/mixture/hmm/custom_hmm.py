"""BaseHMM, which takes its emissions from the methods of a subclass."""

from copy import copy, deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import Array, XpLike, backend_of, to_host
from arrayclust._core.estimator import public
from arrayclust._core.params import Seed
from arrayclust.mixture.hmm.base import CHAIN_ATTRIBUTES, HOOKS
from arrayclust.mixture.hmm.emission_starts import SplitStarts
from arrayclust.mixture.hmm.emissions import EStep
from arrayclust.mixture.hmm.row_hmm import RowHMM
from arrayclust.mixture.hmm.sequences import Sequences

_OF_ANY_FIT = frozenset(
    [
        *CHAIN_ATTRIBUTES.values(),
        *("labels_", "log_likelihoods_", "converged_", "n_iter_"),
        *("n_features_in_", "feature_names_in_"),
    ]
)


@public
class BaseHMM(RowHMM):
    """The base of hidden Markov models with emissions of your own.

    Define `log_emissions` and `fit_emissions`, and keep their parameters in attributes whose names
    end in an underscore. Both get read-only float64 NumPy rows, which may be any part of the steps.
    A step that is all NaN is no evidence, and never reaches them.

    Parameters
    ----------
    n_components, startprob_prior, transmat_prior
        As in `GaussianHMM`.
    params, init_params : str, default="ste"
        Which of the start, transitions and emissions `fit` learns, and which it starts afresh.
    algorithm, random_state, n_iter, tol, verbose, implementation, n_init, xp, n_jobs
        As in `GaussianHMM`.

    Attributes
    ----------
    startprob_, transmat_, labels_, converged_, n_iter_, log_likelihoods_, n_features_in_
        As in `GaussianHMM`.

    See Also
    --------
    GaussianHMM, GMMHMM, CategoricalHMM, PoissonHMM, MultinomialHMM : With built-in emissions.

    References
    ----------
    Rabiner (1989). A tutorial on hidden Markov models and selected applications in speech
    recognition.

    Examples
    --------
    >>> import numpy as np
    >>> from arrayclust import BaseHMM
    >>> class ExponentialHMM(BaseHMM):
    ...     def log_emissions(self, X):
    ...         return -X / self.scales_ - np.log(self.scales_)
    ...
    ...     def fit_emissions(self, X, weights):
    ...         self.scales_ = X[:, 0] @ weights / weights.sum(axis=0)
    >>> waits = [[1], [2], [1], [2], [300], [100], [200]]
    >>> model = ExponentialHMM(2, random_state=0).fit(waits)
    >>> np.sort(model.scales_).round(-1)
    array([  0., 200.])
    """

    _attributes = CHAIN_ATTRIBUTES | {"e": "the model"}
    _by_column = "e"
    _idle_hooks = RowHMM._idle_hooks.difference(HOOKS)

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float = 1e-2,
        verbose: bool | int = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        *,
        n_init: int = 1,
        xp: XpLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.algorithm = algorithm
        self.random_state = random_state
        self.n_iter = n_iter
        self.tol = tol
        self.verbose = verbose
        self.params = params
        self.init_params = init_params
        self.implementation = implementation
        self.n_init = n_init
        self.xp = xp
        self.n_jobs = n_jobs

    def log_emissions(self, X: np.ndarray) -> ArrayLike:
        """The log-density of each row in each state.

        Parameters
        ----------
        X : ndarray of shape (n_samples, n_features)
            It may hold NaN, but no row of nothing else.

        Returns
        -------
        log_densities : array of shape (n_samples, n_components)
        """
        raise NotImplementedError(f"{type(self).__name__} must define log_emissions(X).")

    def fit_emissions(self, X: np.ndarray, weights: np.ndarray) -> None:
        """Set the attributes under which each state's weighted rows are most likely, or more so.

        The first call of each start finds none of those attributes, and gets a rough split.

        Parameters
        ----------
        X : ndarray of shape (n_samples, n_features)
        weights : ndarray of shape (n_samples, n_components)
            The state probabilities of each row, times its sequence's weight.
        """
        raise NotImplementedError(
            f"{type(self).__name__} must define fit_emissions(X, weights), unless 'e' is left out "
            "of params and init_params."
        )

    def sample_emissions(self, states: np.ndarray, rng: np.random.RandomState) -> ArrayLike:
        """Draw a row from each of the states. Only `sample` needs this.

        Parameters
        ----------
        states : ndarray of shape (n_samples,)
        rng : RandomState

        Returns
        -------
        X : array of shape (n_samples, n_features)
        """
        raise NotImplementedError(f"{type(self).__name__} must define sample_emissions to sample.")

    def count_emission_parameters(self) -> int:
        """For `aic` and `bic`. By default, the number of values in the emissions' attributes."""
        return sum(np.size(value) for value in self._own_attributes().values())

    @property
    def n_features(self) -> int:
        """hmmlearn's name for `n_features_in_`."""
        return self.n_features_in_

    @n_features.setter
    def n_features(self, value: int) -> None:
        self.n_features_in_ = value

    def _own_attributes(self) -> dict[str, Any]:
        found = vars(self).items()
        return {name: value for name, value in found if name[-1] == "_" and name not in _OF_ANY_FIT}

    def _given(self, letter: str) -> bool:
        return "e" not in self.init_params if letter == "e" else super()._given(letter)

    def _emission(self) -> "CustomEmission":
        return CustomEmission(self)

    def _keep_emission(self, emission: "CustomEmission", sequences: Sequences) -> None:
        kept = _OF_ANY_FIT | self.get_params(deep=False).keys()
        learnt = vars(emission.model).items()
        self.__dict__.update({name: value for name, value in learnt if name not in kept})

    def _emission_starts(self, sequences: Sequences) -> "CustomStarts":
        model, is_given = copy(self), self._given("e")
        for name in ["labels_", *(() if is_given else self._own_attributes())]:
            model.__dict__.pop(name, None)
        return CustomStarts(model, is_given, self.n_components)


def _observed(sequences: Sequences, by_step: Array) -> np.ndarray:
    values = to_host(by_step).astype(np.float64, copy=False)
    values = values[:] if sequences.unobserved is None else values[~sequences.unobserved]
    values.flags.writeable = False
    return values


@dataclass
class CustomEmission:
    """The methods of `model`, which is never changed: each M step works on a copy.

    They take rows and not statistics, so the E step leaves its `batches` of rows and weights here.
    """

    model: BaseHMM
    blank: BaseHMM | None = None  # the model before any fit
    batches: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)

    @property
    def n_columns(self) -> int:
        return getattr(self.model, "n_features_in_", 1)

    def log_likelihoods(self, sequences: Sequences) -> Array:
        X, k = _observed(sequences, sequences.steps), self.model.n_components
        found = np.asarray(self.model.log_emissions(X), np.float64) if len(X) else np.empty((0, k))
        if found.shape != (len(X), k):
            raise ValueError(f"log_emissions must return the shape {len(X), k}, not {found.shape}.")
        if not (usable := found < np.inf).all():
            row, state = np.argwhere(~usable)[0]
            raise ValueError(
                f"log_emissions returned {found[row, state]} for the row {X[row]} in state {state}."
            )
        scores = np.zeros((sequences.steps.shape[0], k))
        scores[slice(None) if sequences.unobserved is None else ~sequences.unobserved] = found
        return backend_of(sequences.steps).put(scores)

    def statistics(self, sequences: Sequences, posteriors: Array) -> Array:
        # A state that is never visited must not divide by zero.
        weights = _observed(sequences, posteriors) + 1e-200
        self.batches.append((_observed(sequences, sequences.steps), weights))
        return backend_of(posteriors).put(np.zeros(1))

    def _refitted(self, model: BaseHMM, order: np.ndarray | slice) -> "CustomEmission":
        X, weights = map(np.concatenate, zip(*self.batches, strict=True))
        self.batches.clear()
        if not len(X):
            return self
        model = deepcopy(model)
        model.fit_emissions(X, weights[:, order])
        return CustomEmission(model, self.blank)

    def m_step(self, sums: np.ndarray, e_step: EStep | None, letters: str) -> "CustomEmission":
        if "e" not in letters:
            return CustomEmission(self.model, self.blank)
        return self._refitted(self.model, slice(None))

    def smoothed(self, share: float) -> "CustomEmission":
        return self

    def reordered(self, order: np.ndarray) -> "CustomEmission":
        """Only the user knows how the attributes are laid out, so this refits the last E step."""
        assert self.blank is not None
        return self._refitted(self.blank, order)

    def draw(self, states: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        return np.reshape(self.model.sample_emissions(states, rng), (len(states), -1))

    def count_parameters(self) -> int:
        return self.model.count_emission_parameters()


@dataclass
class CustomStarts(SplitStarts):
    model: BaseHMM
    is_given: bool
    k: int

    def given(self, sequences: Sequences) -> CustomEmission | None:
        return CustomEmission(self.model) if self.is_given else None

    def of_states(self, sequences: Sequences, states: np.ndarray) -> CustomEmission:
        emission = CustomEmission(self.model, self.model)
        sums = emission.statistics(sequences, self.posteriors(sequences, states))
        return emission.m_step(sums, None, "e")
