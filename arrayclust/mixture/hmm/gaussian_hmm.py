"""The GaussianHMM estimator."""

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import Array, XpLike, backend_of, to_host
from arrayclust._core.estimator import public
from arrayclust._core.params import Seed, check_choice, check_real
from arrayclust.mixture.gaussian.checks import check_definite, check_numbers, check_prior
from arrayclust.mixture.gaussian.covariances import (
    COVARIANCE_TYPES,
    diagonals,
    expand,
    has_matrices,
)
from arrayclust.mixture.hmm.base import CHAIN_ATTRIBUTES
from arrayclust.mixture.hmm.emission_starts import GaussianStarts, overall_and_floor
from arrayclust.mixture.hmm.emissions import GaussianEmission, GaussianPriors
from arrayclust.mixture.hmm.row_hmm import RowHMM
from arrayclust.mixture.hmm.sequences import Sequences

_USUAL_COVARS_PRIOR = 1e-2  # hmmlearn's


@public
class GaussianHMM(RowHMM):
    """A hidden Markov model whose states emit Gaussian rows.

    NaN is a value that was not observed, and is marginalized exactly.

    Parameters
    ----------
    n_components : int, default=1
        The number of states.
    covariance_type : {"diag", "full", "tied", "spherical"}, default="diag"
        A diagonal for each state, a matrix for each, one matrix for all, or a variance for each.
    min_covar : float or "auto", default="auto"
        No learnt variance, in any direction, is less than a number. "auto" only stops a collapse,
        in any units: its floor is far below the spacing of each column's values.
    startprob_prior : float or array of shape (n_components,), default=1.0
        The Dirichlet prior of `startprob_`; 1 is none.
    transmat_prior : float or array of shape (n_components, n_components), default=1.0
        The Dirichlet prior of each row of `transmat_`.
    means_prior, means_weight : float or array, default=0
        Each mean is pulled towards `means_prior` as if by `means_weight` rows.
    covars_prior : float, array or "auto", default="auto"
        Added to each state's sums of squares and products. "auto" is 1e-2, which fades out for
        variances below 0.1.
    covars_weight : float, default=1
        Its excess over 1, or for matrices over n_features, is added to each state's row count.
    algorithm : {"viterbi", "map"}, default="viterbi"
        How `predict` and `labels_` choose states: the best path, or the best state at each step.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts and `sample`.
    n_iter : int, default=1000
        The most steps from one start. If they run out, `fit` warns.
    tol : float, default=1e-2
        Stop when a step changes the total log-likelihood by less than this.
    verbose : bool, default=False
        Show progress bars.
    params, init_params : str, default="stmc"
        Which of the start, transitions, means and covariances `fit` learns, and which it starts
        afresh even if their attributes are set.
    implementation : {"log", "scaling"}, default="log"
        Accepted for compatibility. Scaling is used wherever it is exact, and logarithms elsewhere.
    n_init : int, default=1
        The number of starts, of which the most likely result is kept.
    xp : module, str or None, default=None
        Where to compute: an array library, its name, "auto", or None for where X is.
    n_jobs : int or None, default=None
        The most threads to use. None is every usable CPU.

    Attributes
    ----------
    startprob_ : array of shape (n_components,)
    transmat_ : array of shape (n_components, n_components)
    means_ : array of shape (n_components, n_features)
    covars_ : array of shape (n_components, n_features, n_features)
        Always read as whole matrices. Set it in that shape, or as (n_components, n_features) if
        diag, (n_features, n_features) if tied and (n_components,) if spherical.
    labels_ : array of shape (n_samples,)
        The state of each fitted step.
    converged_ : bool
        Whether `tol` was met. Running out of steps does not count.
    n_iter_ : int
    log_likelihoods_ : list of float
        The log-likelihood before each step.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    See Also
    --------
    CategoricalHMM : For steps that are symbols.
    GaussianMixture : For rows whose order does not matter.
    SequenceMixture : Clusters whole sequences.

    References
    ----------
    Rabiner (1989). A tutorial on hidden Markov models and selected applications in speech
    recognition.

    Examples
    --------
    >>> from arrayclust import GaussianHMM
    >>> days = [[[1.0], [1.2], [9.0], [9.1]], [[0.9], [8.8], [9.2]]]
    >>> model = GaussianHMM(2, random_state=0).fit(days)
    >>> model.means_[model.predict([[1.1], [1.0], [9.5]])].ravel().round()
    array([1., 1., 9.])
    """

    _attributes = CHAIN_ATTRIBUTES | {"m": "means_", "c": "_covars_"}
    _by_column = "m"

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float | str = "auto",
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        means_prior: ArrayLike = 0,
        means_weight: ArrayLike = 0,
        covars_prior: ArrayLike = "auto",
        covars_weight: float = 1,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float = 1e-2,
        verbose: bool | int = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "log",
        *,
        n_init: int = 1,
        xp: XpLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.min_covar = min_covar
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.means_prior = means_prior
        self.means_weight = means_weight
        self.covars_prior = covars_prior
        self.covars_weight = covars_weight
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

    @property
    def covars_(self) -> Array:
        """The states' covariance matrices."""
        given, d = to_host(self._covars_), np.shape(self.means_)[1]
        if given.ndim < 3:
            given = expand(self.covariance_type, given, d)
        matrices = given if given.ndim == 3 else given[:, :, None] * np.eye(d)
        whole = np.broadcast_to(matrices, (self.n_components, d, d)).copy()
        return backend_of(self._covars_).put(whole)

    @covars_.setter
    def covars_(self, values: ArrayLike) -> None:
        kind, array = self._kind(), check_numbers("covars_", values)
        # Other types may come as the whole matrices that reading gives.
        if array.ndim == 3 and kind == "tied" and (array == array[0]).all():
            array = array[0]
        elif array.ndim == 3 and not has_matrices(kind):
            is_diagonal = np.count_nonzero(array) == np.count_nonzero(diagonals(array))
            array = diagonals(array) if is_diagonal else array
        if array.ndim == 2 and kind == "spherical" and (array == array[:, :1]).all():
            array = array[:, 0]
        elif kind == "spherical" and array.size == self.n_components:
            array = array.ravel()
        d = array.shape[-1] if array.ndim else 1
        self._covars_ = check_definite("covars_", array, kind, self.n_components, d)

    def _kind(self) -> str:
        return check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)

    def _covariances(self, d: int) -> np.ndarray:
        covariances = self._attribute("_covars_")
        return check_definite("covars_", covariances, self._kind(), self.n_components, d)

    def _emission(self) -> GaussianEmission:
        d = np.shape(self._attribute("means_"))[-1]
        means = check_numbers("means_", self.means_, (self.n_components, d))
        return GaussianEmission(self._kind(), means, self._covariances(d))

    def _keep_emission(self, emission: GaussianEmission, sequences: Sequences) -> None:
        self.means_ = sequences.input_device.put(emission.means)
        self._covars_ = sequences.input_device.put(emission.covariances)

    def _emission_starts(self, sequences: Sequences) -> GaussianStarts:
        kind, k, d = self._kind(), self.n_components, sequences.steps.shape[1]
        matrices = has_matrices(kind)
        sequences.require_buffers(int(sequences.lengths.max()), 2 * k)
        overall, floor = overall_and_floor(sequences, self.min_covar, kind, k)
        fades = isinstance(self.covars_prior, str) and self.covars_prior == "auto"
        scatter = _USUAL_COVARS_PRIOR if fades else self.covars_prior
        shape = {"full": (k, d, d), "tied": (1, d, d)}.get(kind, (k, d))
        priors = GaussianPriors(
            check_prior("means_prior", self.means_prior, (k, d), -np.inf),
            check_prior("means_weight", self.means_weight, (k, d)),
            check_prior("covars_prior", scatter, shape, -np.inf if matrices else 0),
            max(check_real("covars_weight", self.covars_weight) - (d if matrices else 1), 0),
            fades,
        )
        means = check_numbers("means_", self.means_, (k, d)) if self._given("m") else None
        covariances = self._covariances(d) if self._given("c") else None
        return GaussianStarts(kind, overall, priors, floor, means, covariances)

    def _migrate(self, found: int) -> None:
        super()._migrate(found)
        if found < 2:
            for name, default in ("min_covar", 1e-3), ("covars_prior", _USUAL_COVARS_PRIOR):
                if np.array_equal(getattr(self, name), default):
                    setattr(self, name, "auto")
