"""The SequenceMixture estimator."""

import math
import warnings
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from arrayclust._core.backend import Array, XpLike, backend_of, to_host
from arrayclust._core.estimator import Estimator, fitting, needs_fit, public
from arrayclust._core.memory import require_memory
from arrayclust._core.params import ParameterError, Seed, check_int, check_real, check_seed
from arrayclust._core.restarts import best_of
from arrayclust.mixture.hmm.base import HiddenMarkovModel
from arrayclust.mixture.hmm.baum_welch import BaumWelchResult, log_likelihoods, refuse_impossible
from arrayclust.mixture.hmm.emission_starts import CategoricalStarts
from arrayclust.mixture.hmm.row_hmm import RowHMM
from arrayclust.mixture.hmm.sequence_input import (
    lengths_by_position,
    sequence_weights,
    symbol_sequences,
)
from arrayclust.mixture.hmm.sequences import Sequences
from arrayclust.mixture.sequence_mixture import em
from arrayclust.mixture.sequence_mixture.chains import MarkovChains


@public
class SequenceMixture(Estimator):
    """Clusters whole sequences with a mixture of Markov chains or of hidden Markov models.

    X is a list of sequences, an array with a sequence in each row, or steps laid end to end with
    `lengths`. Symbols may be numbers or text, and a string is a sequence of characters. A symbol
    that `fit` did not see counts for no cluster. NaN or None is a gap, and is marginalized exactly.

    Parameters
    ----------
    n_clusters : int, default=2
        The number of clusters.
    component : hidden Markov model or None, default=None
        The model of one cluster, whose states, priors and `params` are used. None is a first-order
        Markov chain over the symbols.
    smoothing : float, default=1.0
        This many transitions from each symbol, or emissions from each hidden state, are spread
        evenly over all symbols, so that no sequence is impossible.
    n_init : int, default=5
        The number of starts, of which the most likely result is kept.
    max_iter : int, default=1000
        The most steps from one start.
    tol : float, default=1e-5
        Stop when a step changes the mean log-likelihood per sequence by less than this.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts.
    verbose : bool, default=False
        Show progress bars.
    xp : module, str or None, default=None
        Where hidden Markov models compute. Markov chains are sparse counts on the host.
    n_jobs : int or None, default=None
        The most threads to use. None is every usable CPU.

    Attributes
    ----------
    labels_ : array of shape (n_sequences,)
    weights_ : array of shape (n_clusters,)
    symbols_ : ndarray of shape (n_symbols,)
        The sorted symbols, unless the steps are rows. The models number them in this order.
    startprob_ : array of shape (n_clusters, n_symbols)
        For Markov chains.
    transmat_ : array of shape (n_clusters, n_symbols, n_symbols)
        For Markov chains.
    components_ : list of estimators
        For hidden Markov models, the fitted model of each cluster.
    converged_ : bool
    n_iter_ : int
    log_likelihoods_ : list of float
        The mean log-likelihood per sequence at the start and after each step.

    See Also
    --------
    CategoricalHMM, GaussianHMM : Label the steps of sequences.

    References
    ----------
    Smyth (1997). Clustering sequences with hidden Markov models.
    Cadez et al. (2003). Model-based clustering and visualization of navigation patterns on a web
    site.

    Examples
    --------
    >>> from arrayclust import SequenceMixture
    >>> visits = [
    ...     ["home", "shop", "cart", "pay"],
    ...     ["home", "shop", "shop", "cart", "pay"],
    ...     ["news", "sport", "news"],
    ...     ["news", "sport", "sport", "news"],
    ... ]
    >>> model = SequenceMixture(2, random_state=0).fit(visits)
    >>> model.labels_ == model.predict([["home", "shop", "cart"]])
    array([ True,  True, False, False])
    """

    _instead_on_dask = "GaussianMixture if the order of the rows does not matter"

    symbols_: np.ndarray

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        component: HiddenMarkovModel | None = None,
        smoothing: float = 1.0,
        n_init: int = 5,
        max_iter: int = 1000,
        tol: float = 1e-5,
        random_state: Seed = None,
        verbose: bool | int = False,
        xp: XpLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.component = component
        self.smoothing = smoothing
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose
        self.xp = xp
        self.n_jobs = n_jobs

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @fitting
    def fit(
        self, X: object, y: object = None, sample_weight: object = None, *, lengths: object = None
    ) -> Self:
        """Cluster the sequences.

        Parameters
        ----------
        X : list of sequences, or array
            An array has a sequence in each row or, with `lengths`, their steps end to end.
        y : ignored, or the lengths
            As in `GaussianHMM.fit`, it is taken for `lengths` unless it has an entry for each row.
        sample_weight : array of shape (n_sequences,), default=None
            A sequence of weight w counts as w copies of it.
        lengths : array of int, default=None
            The number of steps in each sequence.

        Returns
        -------
        self
        """
        k = check_int("n_clusters", self.n_clusters, 1)
        check_real("smoothing", self.smoothing, 0, closed="()")
        if not isinstance(self.component, HiddenMarkovModel | None):
            raise ParameterError(
                "component", "a hidden Markov model, such as a GaussianHMM, or None", self.component
            )
        if self.component is not None and self.component._keeps_attributes():
            raise ValueError(
                "Each cluster starts afresh, so the attributes that are set on component cannot "
                "be kept. Leave its init_params at the default."
            )
        lengths = lengths_by_position(y, lengths, X)
        for name in ("components_", "symbols_", "startprob_", "transmat_"):
            self.__dict__.pop(name, None)
        template = None if self.component is None else clone(self.component).set_params(xp=self.xp)
        everything = self._sequences(X, lengths, template, sample_weight, fit=True)
        sequences = everything.weighted(sequence_weights(sample_weight, len(everything)))
        weights = sequences.weights
        if len(weights) < k:
            raise ValueError(
                f"n_clusters={k} needs as many sequences of positive weight, but X has "
                f"{len(weights)} (n_samples={len(weights)}). Pass a list of sequences, or lengths."
            )
        _require_memory(k, everything)
        put = everything.input_device.put
        if template is None:
            m = len(self.symbols_)
            require_memory(16.0 * k * m * m, f"Chains over {m} symbols", "Merge rare symbols.")
            chains = MarkovChains(sequences, m, self.smoothing)
            best: em.SequenceEMResult = self._best_run(chains, weights, None)
            rows = np.array([chains.probabilities(model) for model in best.models])
            self.startprob_, self.transmat_ = put(rows[:, -1]), put(rows[:, :-1])
        else:
            if hasattr(self, "symbols_"):
                template.n_features = len(self.symbols_)
            starts = template._starts(template._learnable(sequences), template._learning())
            if isinstance(starts.emissions, CategoricalStarts):
                starts.emissions.prior += self.smoothing / len(self.symbols_)
            family = em.HiddenMarkovModels(sequences, starts)
            best = self._best_run(family, weights, sequences.lengths / template.n_components)
            self.components_ = [copy(template) for _ in best.models]
            for component, model in zip(self.components_, best.models, strict=True):
                component._keep(BaumWelchResult(model, [], best.converged), everything)
        self.weights_, self.log_likelihoods_ = put(best.proportions), best.history
        self.converged_, self.n_iter_ = best.converged, len(best.history) - 1
        self.labels_ = put(self._e_step(everything)[0].argmax(axis=0))
        if not best.converged:
            message = f"The best start did not converge in max_iter={self.max_iter} steps."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def fit_predict(
        self, X: object, y: object = None, sample_weight: object = None, *, lengths: object = None
    ) -> Array:
        """Fit, and return `labels_`.

        Parameters
        ----------
        X, y, sample_weight, lengths : as in `fit`

        Returns
        -------
        labels : array of shape (n_sequences,)
        """
        return self.fit(X, y, sample_weight, lengths=lengths).labels_

    def _best_run(
        self, family: em.Family[em.Model], weights: np.ndarray, steps_per_state: np.ndarray | None
    ) -> em.SequenceEMResult[em.Model]:
        max_iter, tol = check_int("max_iter", self.max_iter, 1), check_real("tol", self.tol, 0)
        rng = check_seed(self.random_state)

        def run(attempt: int) -> em.SequenceEMResult[em.Model]:
            models = em.seeded_models(family, self.n_clusters, weights, rng)
            if steps_per_state is not None:
                models = em.restarted(family, models, weights, steps_per_state, rng)
            elif attempt % 2:
                models = em.annealed(family, models, weights)
            return em.sequence_em(family, models, weights, max_iter, tol)

        attempts = range(check_int("n_init", self.n_init, 1))
        return best_of(map(run, attempts), lambda result: -result.history[-1])

    def _sequences(
        self, X: object, lengths: object, model: object, weights: object = None, *, fit: bool
    ) -> Sequences:
        if isinstance(model, RowHMM):
            return model._sequences(X, lengths, fit=fit, several=True)
        words = not fit and self.symbols_.dtype.kind == "U" and self.symbols_.itemsize > 4
        everything = symbol_sequences(X, lengths, words=words)
        values, unobserved = everything.steps, everything.unobserved
        if fit:
            counted = everything.where(sequence_weights(weights, len(everything)) > 0)
            if not counted.n_observed:
                raise ValueError("X holds nothing but gaps.")
            seen = slice(None) if counted.unobserved is None else ~counted.unobserved
            self.symbols_ = np.unique(counted.steps[seen])
        elif not everything.n_observed:
            values = self.symbols_[:1].repeat(len(values))
        elif (values.dtype.kind == "U") != (self.symbols_.dtype.kind == "U"):
            raise ValueError(
                f"X holds {values.dtype} symbols, but the fit saw {self.symbols_.dtype}."
            )
        m = len(self.symbols_)
        numbers: Array = self.symbols_.searchsorted(values)
        numbers[self.symbols_[np.minimum(numbers, m - 1)] != values] = m
        if unobserved is not None:
            numbers[unobserved] = m
        backend = self._backend(everything.input_device.put(np.zeros(1)), fit=fit)
        return replace(everything, steps=numbers if model is None else backend.put(numbers))

    def _e_step(self, sequences: Sequences) -> tuple[np.ndarray, np.ndarray]:
        _require_memory(self.weights_.shape[0], sequences)
        if hasattr(self, "components_"):
            scores = [log_likelihoods(part._model(), sequences) for part in self.components_]
        else:
            chains = MarkovChains(sequences, len(self.symbols_), self.smoothing)
            parameters = to_host(self.startprob_), to_host(self.transmat_)
            scores = list(map(chains.log_likelihoods_under, *parameters))
        return em.responsibilities(np.array(scores), to_host(self.weights_))

    def _new(self, X: object, lengths: object) -> Sequences:
        return self._sequences(X, lengths, getattr(self, "components_", [None])[0], fit=False)

    @needs_fit
    def predict_proba(self, X: object, lengths: object = None) -> Array:
        """The posterior probabilities of the clusters.

        Parameters
        ----------
        X, lengths : as in `fit`

        Returns
        -------
        posteriors : array of shape (n_sequences, n_clusters)
        """
        sequences = self._new(X, lengths)
        posteriors, likelihoods = self._e_step(sequences)
        refuse_impossible(likelihoods)
        return sequences.input_device.put(posteriors.T.copy())

    @needs_fit
    def predict(self, X: object, lengths: object = None) -> Array:
        """The most probable cluster of each sequence.

        Parameters
        ----------
        X, lengths : as in `fit`

        Returns
        -------
        labels : array of shape (n_sequences,)
        """
        posteriors = self.predict_proba(X, lengths)
        return backend_of(posteriors).xp.argmax(posteriors, axis=1)

    @needs_fit
    def score_samples(self, X: object, lengths: object = None) -> Array:
        """The log-likelihood of each sequence.

        Parameters
        ----------
        X, lengths : as in `fit`

        Returns
        -------
        log_likelihoods : array of shape (n_sequences,)
        """
        sequences = self._new(X, lengths)
        return sequences.input_device.put(self._e_step(sequences)[1])

    @needs_fit
    def score(self, X: object, y: object = None, *, lengths: object = None) -> float:
        """The mean log-likelihood per sequence.

        Parameters
        ----------
        X, y, lengths : as in `fit`

        Returns
        -------
        float
        """
        return float(to_host(self.score_samples(X, lengths_by_position(y, lengths, X))).mean())

    def _n_parameters(self) -> int:
        if hasattr(self, "components_"):
            return sum(part._n_parameters() + 1 for part in self.components_) - 1
        return self.weights_.shape[0] * len(self.symbols_) ** 2 - 1

    @needs_fit
    def bic(self, X: object, lengths: object = None) -> float:
        """The Bayesian information criterion, with each sequence as a sample; lower is better.

        Parameters
        ----------
        X, lengths : as in `fit`

        Returns
        -------
        float
        """
        scores = to_host(self.score_samples(X, lengths))
        return self._n_parameters() * math.log(len(scores)) - 2 * float(scores.sum())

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
        return 2 * self._n_parameters() - 2 * float(to_host(self.score_samples(X, lengths)).sum())


def _require_memory(k: int, sequences: Sequences) -> None:
    need = 48.0 * k * len(sequences)
    require_memory(need, "Scoring each sequence in each cluster", "Use fewer of either.")
