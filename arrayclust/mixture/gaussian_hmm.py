"""The GaussianHMM estimator."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from arrayclust._core.backend import Array, XpLike, backend_of, to_host
from arrayclust._core.estimator import public
from arrayclust._core.memory import require_memory
from arrayclust._core.params import Seed, check_choice, check_int, check_real
from arrayclust._core.rows import Rows, as_rows
from arrayclust._ops.mixture_algebra import GaussianPriors
from arrayclust.mixture.baum_welch import HiddenChain
from arrayclust.mixture.checks import check_definite, check_numbers, check_prior
from arrayclust.mixture.covariances import (
    COVARIANCE_TYPES,
    compact,
    diagonals,
    expand,
    has_matrices,
    in_small_units,
    products,
)
from arrayclust.mixture.emissions import GaussianEmission, floored
from arrayclust.mixture.hmm import HiddenMarkovModel
from arrayclust.mixture.sequence_input import edges_of, join
from arrayclust.mixture.sequences import Sequences, require_tables
from arrayclust.mixture.spread import Spread, nearest_spread, overall_spread
from arrayclust.partition.lloyd import lloyd
from arrayclust.partition.seeding import kmeans_plusplus

DEFAULT_MIN_COVAR = 1e-3
DEFAULT_COVARS_PRIOR = 1e-2


@public
class GaussianHMM(HiddenMarkovModel):
    """A hidden Markov model whose states emit Gaussian rows.

    Parameters
    ----------
    n_components : int, default=1
        The number of states.
    covariance_type : {"diag", "full", "tied", "spherical"}, default="diag"
        A diagonal for each state, a matrix for each, one matrix for all, or a variance for each.
    min_covar : float, default=1e-3
        No learnt variance, in any direction, is less. At the default, a column whose own variance
        is below 0.1 gets 1e-3 of that variance instead.
    startprob_prior : float or array of shape (n_components,), default=1.0
        The Dirichlet prior of `startprob_`; 1 is none.
    transmat_prior : float or array of shape (n_components, n_components), default=1.0
        The Dirichlet prior of each row of `transmat_`.
    means_prior, means_weight : float or array, default=0
        Each mean is pulled towards `means_prior` as if by `means_weight` rows.
    covars_prior : float or array, default=1e-2
        Added to each state's sums of squares and products. At the default, it is relative to the
        variance of a column whose whole sum of squares is below 1.
    covars_weight : float, default=1
        Its excess over 1, or for matrices over n_features, is added to each state's row count.
    algorithm : {"viterbi", "map"}, default="viterbi"
        How `predict` and `labels_` choose states: the best path, or the best state at each step.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts and `sample`.
    n_iter : int, default=10
        The most steps from one start.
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

    Examples
    --------
    >>> from arrayclust import GaussianHMM
    >>> days = [[[1.0], [1.2], [9.0], [9.1]], [[0.9], [8.8], [9.2]]]
    >>> model = GaussianHMM(2, random_state=0).fit(days)
    >>> model.means_[model.predict([[1.1], [1.0], [9.5]])].ravel().round()
    array([1., 1., 9.])
    """

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float = DEFAULT_MIN_COVAR,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        means_prior: Any = 0,
        means_weight: Any = 0,
        covars_prior: Any = DEFAULT_COVARS_PRIOR,
        covars_weight: float = 1,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 10,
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
    def covars_(self, values: Any) -> None:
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

    @property
    def n_features(self) -> int:
        """hmmlearn's name for the number of columns. It follows `means_`, whatever is assigned."""
        return np.shape(self.means_)[-1]

    @n_features.setter
    def n_features(self, value: int) -> None:
        check_int("n_features", value, 1)

    def _kind(self) -> str:
        return check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)

    def _covariances(self, d: int) -> np.ndarray:
        if not hasattr(self, "_covars_"):
            raise ValueError("covars_ is not set. Set it, or call fit.")
        return check_definite("covars_", self._covars_, self._kind(), self.n_components, d)

    def _emission(self) -> GaussianEmission:
        d = np.shape(self._attribute("means_"))[-1]
        means = check_numbers("means_", self.means_, (self.n_components, d))
        return GaussianEmission(self._kind(), means, self._covariances(d))

    def _keep_emission(self, emission: GaussianEmission, sequences: Sequences) -> None:
        self.means_ = sequences.home.put(emission.means)
        self._covars_ = sequences.home.put(emission.covariances)

    def _sequences(self, X: Any, lengths: Any, *, fit: bool) -> Sequences:
        steps, lengths = join(X, lengths)
        rows = self._rows(steps, fit=fit)
        if not fit and rows.n_columns != (d := np.shape(self.means_)[-1]):
            raise ValueError(f"X has {rows.n_columns} features, but means_ has {d}.")
        return Sequences(rows.whole().X, edges_of(lengths, rows.n_rows), rows.home)

    def _priors(self, overall: Spread) -> tuple[GaussianPriors, np.ndarray]:
        """The priors, and the floor of each column's variance."""
        kind, k, variances = self._kind(), self.n_components, diagonals(overall.covariances)[0]
        d, matrices = len(variances), has_matrices(kind)
        floor = np.full(d, check_real("min_covar", self.min_covar, 0))
        if self.min_covar == DEFAULT_MIN_COVAR:
            floor = in_small_units(self.min_covar, variances, 100 * self.min_covar)
        shape = {"full": (k, d, d), "tied": (1, d, d)}.get(kind, (k, d))
        scatter = check_prior("covars_prior", self.covars_prior, shape, -np.inf if matrices else 0)
        if np.ndim(self.covars_prior) == 0 and self.covars_prior == DEFAULT_COVARS_PRIOR:
            units = in_small_units(1.0, variances, 1 / overall.counts[0])
            scatter = scatter * products(np.sqrt(units)[None], matrices)
        priors = GaussianPriors(
            check_prior("means_prior", self.means_prior, (k, d), -np.inf),
            check_prior("means_weight", self.means_weight, (k, d)),
            scatter,
            max(check_real("covars_weight", self.covars_weight) - (d if matrices else 1), 0),
        )
        return priors, floor

    def _starts(
        self, sequences: Sequences, weights: np.ndarray, rng: np.random.RandomState
    ) -> Iterator[HiddenChain]:
        kind, k, d = self._kind(), self.n_components, sequences.steps.shape[1]
        if has_matrices(kind):
            require_memory(80 * k * d * d, "Fitting covariance matrices", "Use 'diag' ones.")
        require_tables(sequences, sequences.longest, 2 * k)
        by_step = None if (weights == 1).all() else weights.repeat(sequences.lengths)
        rows = as_rows(sequences.steps, by_step, backend_of(sequences.steps), finite=False)
        overall = overall_spread(rows, has_matrices(kind))
        priors, floor = self._priors(overall)
        for attempt in count():
            if self._given("m", "means_"):
                means = check_numbers("means_", self.means_, (k, d))
                spread = Spread(np.ones(k), means, overall.covariances.repeat(k, axis=0))
            else:
                spread = _clusters(rows, k, overall, floor, rng, polish=attempt == 0)
            if self._given("c", "_covars_"):
                covariances = self._covariances(d)
            else:
                covariances = compact(kind, spread.covariances, spread.counts)
                covariances = floored(kind, covariances, floor)
            emission = GaussianEmission(kind, spread.means, covariances, priors, floor)
            yield self._started(np.full((k, k), 1 / k), emission)


def _clusters(
    rows: Rows,
    k: int,
    overall: Spread,
    floor: np.ndarray,
    rng: np.random.RandomState,
    *,
    polish: bool,
) -> Spread:
    """The best of a few k-means results or, to differ from it, the rows around k-means++ seeds."""
    if rows.n_rows < k:
        raise ValueError(
            f"Expected n_samples >= n_components, but got n_components = {k} and n_samples = "
            f"{rows.n_rows}."
        )
    if polish:
        runs = [lloyd(rows, kmeans_plusplus(rows, k, rng)[0], max_iter=20) for _ in range(3)]
        # The same clusters in another order differ only slightly; the first is kept.
        enough = min(run.inertia for run in runs) * (1 + 1e-3)
        centres = next(run.centres for run in runs if run.inertia <= enough)
    else:
        centres = kmeans_plusplus(rows, k, rng)[0]
    spread = nearest_spread(rows, to_host(centres), overall.covariances.ndim == 3, floor)
    # One row's worth of the overall spread keeps a tiny cluster from starting out collapsed.
    one_row = np.full(k, overall.counts[0] / rows.n_rows)
    return spread.merge(Spread(one_row, spread.means, overall.covariances))
