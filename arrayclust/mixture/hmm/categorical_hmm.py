"""The CategoricalHMM estimator."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from arrayclust._core.backend import HOST, Array, XpLike, backend_of, to_host
from arrayclust._core.estimator import public
from arrayclust._core.inputs import numeric_matrix
from arrayclust._core.memory import require_memory
from arrayclust._core.params import Seed, check_int
from arrayclust.mixture.gaussian.checks import check_prior
from arrayclust.mixture.hmm.base import CHAIN_ATTRIBUTES, HiddenMarkovModel
from arrayclust.mixture.hmm.emission_starts import CategoricalStarts
from arrayclust.mixture.hmm.emissions import CategoricalEmission
from arrayclust.mixture.hmm.sequence_input import (
    join,
    plain_symbols,
    sequences_of,
    unobserved_steps,
)
from arrayclust.mixture.hmm.sequences import GAP, Sequences


@public
class CategoricalHMM(HiddenMarkovModel):
    """A hidden Markov model whose states emit the symbols 0, 1, 2, ...

    X is a column or flat list of symbols, a list of sequences, or a matrix with a sequence in each
    row. NaN or None is a step that was not observed. So is a symbol that no state emits, such as
    one that `fit` did not see.

    Parameters
    ----------
    n_components, startprob_prior, transmat_prior
        As in `GaussianHMM`.
    emissionprob_prior : float or array of shape (n_components, n_features), default=1.0
        The Dirichlet prior of each row of `emissionprob_`. Above 1, no symbol becomes impossible.
    n_features : int or None, default=None
        The number of symbols. None means one more than the largest in X.
    params, init_params : str, default="ste"
        Which of the start, transitions and emissions `fit` learns, and which it starts afresh even
        if their attributes are set.
    algorithm, random_state, n_iter, tol, verbose, implementation, n_init, xp, n_jobs
        As in `GaussianHMM`.

    Attributes
    ----------
    emissionprob_ : array of shape (n_components, n_features)
    startprob_, transmat_, labels_, converged_, n_iter_, log_likelihoods_
        As in `GaussianHMM`.

    See Also
    --------
    GaussianHMM : For steps that are rows of numbers.
    SequenceMixture : Clusters whole sequences.

    References
    ----------
    Rabiner (1989). A tutorial on hidden Markov models and selected applications in speech
    recognition.

    Examples
    --------
    >>> from arrayclust import CategoricalHMM
    >>> model = CategoricalHMM(2)
    >>> model.startprob_, model.transmat_ = [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]]
    >>> model.emissionprob_ = [[0.8, 0.2], [0.1, 0.9]]
    >>> model.predict([0, 1, 0, 0, 1, 1, 1])
    array([0, 0, 0, 0, 1, 1, 1])
    """

    _attributes = CHAIN_ATTRIBUTES | {"e": "emissionprob_"}

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        *,
        emissionprob_prior: ArrayLike = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float = 1e-2,
        verbose: bool | int = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        n_init: int = 1,
        xp: XpLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.emissionprob_prior = emissionprob_prior
        self.n_features = n_features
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.positive_only = True
        return tags

    def _n_symbols(self) -> int | None:
        """How many symbols `fit` is to learn, if that is known without the data."""
        if self._given("e"):
            return np.shape(self.emissionprob_)[-1]
        return None if self.n_features is None else check_int("n_features", self.n_features, 1)

    def _emission(self) -> CategoricalEmission:
        m = self.n_features or np.shape(self._attribute("emissionprob_"))[-1]
        return CategoricalEmission(self._probabilities("emissionprob_", self.n_components, m))

    def _keep_emission(self, emission: CategoricalEmission, sequences: Sequences) -> None:
        self.emissionprob_ = sequences.input_device.put(emission.probabilities)

    def _sequences(self, X: object, lengths: object, *, fit: bool) -> Sequences:
        steps, lengths = join(X, lengths, symbols=True)
        symbols, unobserved = _checked_symbols(steps, self._n_symbols() if fit else None)
        symbols = self._backend(steps, fit=fit).put(symbols)
        return replace(sequences_of(symbols, lengths, backend_of(steps)), unobserved=unobserved)

    def _learnable(self, sequences: Sequences) -> Sequences:
        if sequences.unobserved is None:
            return sequences
        symbols, xp = sequences.steps, backend_of(sequences.steps).xp
        return replace(sequences, steps=xp.where(symbols < GAP, symbols, self._count(sequences)))

    def _count(self, sequences: Sequences) -> int:
        """How many symbols `fit` is to learn from these sequences."""
        symbols, unobserved = sequences.steps, sequences.unobserved
        seen = symbols if unobserved is None else to_host(symbols) * ~unobserved
        return self._n_symbols() or int(backend_of(seen).xp.max(seen)) + 1

    def _readable(self, sequences: Sequences) -> Sequences:
        backend, symbols = backend_of(sequences.steps), sequences.steps
        emitted = np.count_nonzero(to_host(self.emissionprob_), axis=0) > 0
        if int(backend.xp.max(symbols)) >= (m := len(emitted)):
            symbols = backend.xp.where(symbols < m, symbols, m)
        if not emitted.all():
            numbers = np.where(np.append(emitted, False), np.arange(m + 1), m)
            symbols = backend.xp.take(backend.put(numbers), symbols)
        return replace(sequences, steps=symbols)

    def _emission_starts(self, sequences: Sequences) -> CategoricalStarts:
        k, m = self.n_components, self._count(sequences)
        require_memory(1000.0 * (k + 1) * m, f"Emitting {m} symbols", "Number them 0, 1, 2, ...")
        prior = check_prior("emissionprob_prior", self.emissionprob_prior, (k, m))
        given = self._emission().probabilities if self._given("e") else None
        return CategoricalStarts(prior, given)


def _refuse_negative(symbols: Array) -> None:
    if (least := float(backend_of(symbols).xp.min(symbols))) < 0:
        raise ValueError(f"Negative values in data: symbols count from 0, but X holds {least:g}.")


def _checked_symbols(steps: Array, n_symbols: int | None) -> tuple[Array, np.ndarray | None]:
    """A column or vector of whole numbers as a contiguous int64 vector, and where its gaps are."""
    backend = backend_of(steps)
    xp = backend.xp
    may_be_text = backend is HOST and steps.dtype.kind in "OUST"
    if may_be_text and any(isinstance(step, str | bytes) for step in steps.flat):
        raise ValueError(
            "X holds text, but symbols are the numbers 0, 1, 2, ... Number them with "
            "numpy.unique(X, return_inverse=True)."
        )
    steps, unobserved = plain_symbols(steps)[0] if may_be_text else steps, None
    column = numeric_matrix(steps[:, None] if steps.ndim == 1 else steps)
    if column.shape[1] != 1:
        raise ValueError(f"Each step must be one symbol, but X has {column.shape[1]} per step.")
    if xp.isdtype(column.dtype, "real floating"):
        if (unobserved := unobserved_steps(column)) is not None:
            column = xp.where(xp.isnan(column), 0.0, column)
        column = xp.astype(column, xp.float64, copy=False)
        _refuse_negative(column)
        if not xp.all((column == xp.round(column)) & (xp.abs(column) < 2.0**63)):
            raise ValueError("Symbols must be whole numbers, but X holds fractions or huge values.")
    symbols = backend.put(xp.reshape(column, (-1,)), xp.int64)
    symbols = np.ascontiguousarray(symbols) if backend is HOST else symbols
    _refuse_negative(symbols)
    if n_symbols is not None and (largest := int(xp.max(symbols))) >= n_symbols:
        raise ValueError(
            f"X holds the symbol {largest}, but the model is to emit only 0 to {n_symbols - 1}. "
            "Raise n_features, or widen the emissionprob_ that you set."
        )
    if unobserved is not None:
        symbols = xp.where(backend.put(unobserved), GAP, symbols)
    return symbols, unobserved
