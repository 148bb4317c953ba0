"""The PoissonHMM and MultinomialHMM estimators."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from arrayclust._core.backend import Array, XpLike, backend_of, to_host
from arrayclust._core.estimator import public
from arrayclust._core.memory import require_memory
from arrayclust._core.params import ParameterError, Seed
from arrayclust.mixture.gaussian.checks import check_numbers, check_prior
from arrayclust.mixture.hmm.base import CHAIN_ATTRIBUTES
from arrayclust.mixture.hmm.counts import (
    CountEmission,
    CountStarts,
    MultinomialEmission,
    PoissonEmission,
    as_symbols,
    multinomial_steps,
    poisson_steps,
    spelled_out,
)
from arrayclust.mixture.hmm.row_hmm import RowHMM
from arrayclust.mixture.hmm.sequences import Sequences

Steps = tuple[np.ndarray, np.ndarray | None]  # rows, or symbols and their alphabet


class CountHMM(RowHMM):
    n_features_in_: int

    @abstractmethod
    def _steps(self, counts: np.ndarray, gaps: np.ndarray | None, fit: bool) -> Steps: ...

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.positive_only = True
        return tags

    def _sequences(
        self, X: object, lengths: object, *, fit: bool, several: bool = False
    ) -> Sequences:
        sequences = super()._sequences(X, lengths, fit=fit, several=several)
        counts, gaps = to_host(sequences.steps), None
        require_memory(40.0 * counts.size, "Reading the counts", "Pass fewer steps or columns.")
        counts = counts.astype(np.float64, copy=False)
        if sequences.unobserved is not None:
            gaps = np.isnan(counts)
            counts = np.where(gaps, 0, counts)
        if (wrong := np.rint(counts.clip(0, 2**53)) != counts).any():
            row, column = np.argwhere(wrong)[0]
            raise ValueError(
                "Negative values in data: " * bool(counts.min() < 0) + "X must hold counts, which "
                f"are nonnegative integers, but row {row}, column {column} has "
                f"{counts[row, column]:g}. Give a missing count as NaN, or use GaussianHMM."
            )
        steps, alphabet = self._steps(counts, gaps, fit)
        return replace(sequences, steps=backend_of(sequences.steps).put(steps), alphabet=alphabet)

    def _keep_emission(self, emission: CountEmission, sequences: Sequences) -> None:
        name = self._attributes[self._by_column]
        setattr(self, name, sequences.input_device.put(emission.rates))

    def _first_rates(self, sequences: Sequences) -> np.ndarray:
        """The user's, or even ones."""
        k, d = self.n_components, self.n_features_in_
        sequences.require_buffers(int(sequences.lengths.max()), 2 * k)
        if not self._given(self._by_column):
            return np.full((k, d), 1 / d)
        name = self._attributes[self._by_column]
        return check_numbers(name, self._emission().rates, (k, d))

    @abstractmethod
    def _emission(self) -> CountEmission: ...


@public
class PoissonHMM(CountHMM):
    """A hidden Markov model whose states emit independent Poisson counts.

    NaN is a count that was not observed, and is marginalized exactly.

    Parameters
    ----------
    n_components, startprob_prior, transmat_prior
        As in `GaussianHMM`.
    lambdas_prior, lambdas_weight : float or array of shape (n_components, n_features), default=0.0
        Over n steps, a state with the mean count m gets the rate ``(lambdas_prior + n * m) /
        (lambdas_weight + n)``.
    params, init_params : str, default="stl"
        Which of the start, transitions and rates `fit` learns, and which it starts afresh even if
        their attributes are set.
    algorithm, random_state, n_iter, tol, verbose, implementation, n_init, xp, n_jobs
        As in `GaussianHMM`.

    Attributes
    ----------
    lambdas_ : array of shape (n_components, n_features)
        The mean counts of each state.
    startprob_, transmat_, labels_, converged_, n_iter_, log_likelihoods_, n_features_in_
        As in `GaussianHMM`.

    See Also
    --------
    MultinomialHMM : For counts whose total says nothing of the state.

    References
    ----------
    Zucchini, MacDonald and Langrock (2016). Hidden Markov Models for Time Series.

    Examples
    --------
    >>> from arrayclust import PoissonHMM
    >>> calls = [[1], [0], [2], [1], [21], [float("nan")], [19], [20]]
    >>> model = PoissonHMM(2, random_state=0).fit(calls)
    >>> model.lambdas_[model.labels_, 0].round()
    array([ 1.,  1.,  1.,  1., 20., 20., 20., 20.])
    """

    _attributes = CHAIN_ATTRIBUTES | {"l": "lambdas_"}
    _by_column = "l"

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        lambdas_prior: ArrayLike = 0.0,
        lambdas_weight: ArrayLike = 0.0,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float = 1e-2,
        verbose: bool | int = False,
        params: str = "stl",
        init_params: str = "stl",
        implementation: str = "log",
        *,
        n_init: int = 1,
        xp: XpLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.lambdas_prior = lambdas_prior
        self.lambdas_weight = lambdas_weight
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

    def _steps(self, counts: np.ndarray, gaps: np.ndarray | None, fit: bool) -> Steps:
        return as_symbols(counts, gaps) or (poisson_steps(counts, gaps), None)

    def _gaps(self, sequences: Sequences) -> Array:
        return spelled_out(sequences).steps[:, self.n_features_in_ : -1] == 0

    def _emission(self) -> PoissonEmission:
        rates = self._attribute("lambdas_")
        rates = check_numbers("lambdas_", rates, (self.n_components, self.n_features))
        return PoissonEmission(check_prior("lambdas_", rates, rates.shape))

    def _emission_starts(self, sequences: Sequences) -> CountStarts:
        rates = self._first_rates(sequences)
        prior = check_prior("lambdas_prior", self.lambdas_prior, rates.shape)
        weight = check_prior("lambdas_weight", self.lambdas_weight, rates.shape)
        return CountStarts(PoissonEmission(rates, 0.0, prior, weight), self._given("l"), sequences)


@public
class MultinomialHMM(CountHMM):
    """A hidden Markov model whose states share out trials among the columns.

    NaN is a count that was not observed. With `n_trials`, the gaps of a step hold the remaining
    trials. Without, only how the observed trials fell among their own columns counts.

    Parameters
    ----------
    n_components, startprob_prior, transmat_prior
        As in `GaussianHMM`.
    n_trials : int, array of shape (n_samples,) or None, default=None
        The total of each step. None allows any.
    params, init_params : str, default="ste"
        Which of the start, transitions and emissions `fit` learns, and which it starts afresh even
        if their attributes are set.
    algorithm, random_state, n_iter, tol, verbose, implementation, n_init, xp, n_jobs
        As in `GaussianHMM`.

    Attributes
    ----------
    emissionprob_ : array of shape (n_components, n_features)
    n_trials_ : int or None
        The total of the complete fitted steps, if they all have the same. `sample` may use it.
    startprob_, transmat_, labels_, converged_, n_iter_, log_likelihoods_, n_features_in_
        As in `GaussianHMM`.

    See Also
    --------
    CategoricalHMM : For steps that are single symbols.
    PoissonHMM : For counts whose total depends on the state.

    References
    ----------
    Zucchini, MacDonald and Langrock (2016). Hidden Markov Models for Time Series.

    Examples
    --------
    >>> from arrayclust import MultinomialHMM
    >>> votes = [[9, 1], [17, 3], [10, 0], [2, 8], [4, 16], [2, 8]]
    >>> model = MultinomialHMM(2, random_state=0).fit(votes)
    >>> model.emissionprob_[model.labels_, 0].round(1)
    array([0.9, 0.9, 0.9, 0.2, 0.2, 0.2])
    """

    _attributes = CHAIN_ATTRIBUTES | {"e": "emissionprob_"}
    _by_column = "e"

    def __init__(
        self,
        n_components: int = 1,
        n_trials: ArrayLike | None = None,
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
        self.n_trials = n_trials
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

    def _steps(self, counts: np.ndarray, gaps: np.ndarray | None, fit: bool) -> Steps:
        totals, trials = np.einsum("ij->i", counts), None
        complete = np.ones(len(counts), bool) if gaps is None else ~gaps.any(axis=1)
        if self.n_trials is not None:
            trials = check_prior("n_trials", self.n_trials, totals.shape)
            if (wrong := (totals > trials) | (complete & (totals < trials))).any():
                row = wrong.argmax()
                raise ValueError(
                    f"The counts of each step should add up to the number of trials, but row {row} "
                    f"has {totals[row]:g} and n_trials is {trials[row]:g}. None allows any total."
                )
            if (np.rint(trials) != trials).any():
                raise ParameterError("n_trials", "whole numbers", self.n_trials)
        if fit:
            self.n_trials_ = _only_value(totals[complete])
        return multinomial_steps(counts, gaps, trials), None

    def _gaps(self, sequences: Sequences) -> Array:
        return sequences.steps[:, self.n_features_in_ : -2] > 0

    def _emission(self) -> MultinomialEmission:
        d = np.shape(self._attribute("emissionprob_"))[-1]
        rates = self._probabilities("emissionprob_", self.n_components, d)
        if self.n_trials is None:
            return MultinomialEmission(rates, n_trials=getattr(self, "n_trials_", None))
        trials = check_numbers("n_trials", self.n_trials).ravel()
        return MultinomialEmission(rates, n_trials=_only_value(trials))

    def _emission_starts(self, sequences: Sequences) -> CountStarts:
        if self.n_features_in_ == 1 < self.n_components:
            raise ValueError(
                "With n_features=1, all trials fall into the one column, in every state. Use "
                "CategoricalHMM for symbols, or PoissonHMM for counts."
            )
        emission = MultinomialEmission(self._first_rates(sequences))
        return CountStarts(emission, self._given("e"), sequences)


def _only_value(values: np.ndarray) -> int | None:
    return int(values[0]) if len(values) and (values == values[0]).all() else None
