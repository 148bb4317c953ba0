"""The GaussianMixture estimator."""

import math
import warnings
from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from arrayclust._core.backend import Array, XpLike, backend_of, to_host
from arrayclust._core.estimator import Estimator, fitting, needs_fit, public
from arrayclust._core.memory import require_memory
from arrayclust._core.params import (
    Seed,
    check_choice,
    check_flag,
    check_int,
    check_real,
    check_seed,
)
from arrayclust._core.restarts import best_of
from arrayclust._core.rows import Block, Rows
from arrayclust._core.work import Work
from arrayclust.mixture.gaussian import em
from arrayclust.mixture.gaussian.checks import check_definite, check_numbers, check_probabilities
from arrayclust.mixture.gaussian.covariances import (
    COVARIANCE_TYPES,
    compact_shape,
    count_parameters,
    densities,
    draw,
    expand,
    has_matrices,
    precisions_of,
)
from arrayclust.mixture.gaussian.floors import FLOOR_SHARE, USUAL_RIDGE, Floor, mixture_floor
from arrayclust.mixture.gaussian.kernels import evaluate
from arrayclust.mixture.gaussian.kernels.base import Gaussians, Output
from arrayclust.mixture.gaussian.moments import MeanAndCovariance, estimate_about, estimate_overall
from arrayclust.mixture.gaussian.starts import METHODS, covariances_of, matched, starting_mixture


@public
class GaussianMixture(DensityMixin, Estimator):
    """A mixture of Gaussians, fitted by expectation-maximization.

    Parameters
    ----------
    n_components : int, default=1
        The number of Gaussians.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        A matrix for each component, one matrix for all, a diagonal for each, or a variance for
        each.
    tol : float, default=1e-3
        Stop when a step changes the mean log-likelihood by less than this.
    reg_covar : float or "auto", default="auto"
        A number is added to each variance. "auto" only stops a collapse, in any units: it adds
        1e-6 where that is slight, and has a floor far below the spacing of each column's values.
    max_iter : int, default=100
        The most steps from one start.
    n_init : int, default=1
        The number of starts, of which the most likely result is kept.
    init_params : {"kmeans", "k-means||", "k-means++", "random", "random_from_data"}, \
default="kmeans"
        Start from k-means clusters (seeded by k-means++ or by k-means||), k-means++ seeds, random
        responsibilities or random rows. On Dask input, k-means|| takes the place of k-means++.
    weights_init : array of shape (n_components,), default=None
        The starting weights.
    means_init : array of shape (n_components, n_features), default=None
        The starting means. What is not given then comes from the rows that are nearest to them.
    precisions_init : array, default=None
        The starting inverse covariances, in the shape of `covariances_`.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts and `sample`.
    warm_start : bool, default=False
        Make `fit` continue from the last fit.
    verbose : bool or int, default=0
        Show progress bars.
    verbose_interval : int, default=10
        Accepted for compatibility.
    learning_decay : float in [0.5, 1], default=0.7
        For `partial_fit`: the t-th of equal batches gets the share ``t ** -learning_decay``. At 1
        all batches count alike; lower values forget the early ones sooner.
    xp : module, str or None, default=None
        Where to compute: an array library, its name, "auto", or None for where X is.
    n_jobs : int or None, default=None
        The most threads to use. None is every usable CPU.

    Attributes
    ----------
    weights_ : array of shape (n_components,)
    means_ : array of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : array
        Of shape (n_components, n_features, n_features) if full, (n_features, n_features) if tied,
        (n_components, n_features) if diag and (n_components,) if spherical.
    labels_ : array of shape (n_samples,)
        The most probable component of each row, of the last batch after `partial_fit`.
    converged_ : bool
    n_iter_ : int
    lower_bounds_ : list of float
        The weighted mean log-likelihood before each step.
    lower_bound_ : float
        The last of those.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    See Also
    --------
    KMeans : Hard assignments to spherical clusters.
    GaussianHMM : For rows whose order matters.

    References
    ----------
    Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM algorithm.
    Bishop (2006). Pattern Recognition and Machine Learning, section 9.2.
    Cappé and Moulines (2009). On-line expectation-maximization algorithm for latent data models.

    Examples
    --------
    >>> from arrayclust import GaussianMixture
    >>> X = [[1, 2], [1, 4], [1, 0], [10, 2], [10, 4], [10, 0]]
    >>> model = GaussianMixture(2, random_state=0).fit(X, sample_weight=[1, 1, 1, 3, 3, 3])
    >>> model.weights_[model.predict([[0, 0], [12, 3]])]
    array([0.25, 0.75])
    """

    _instead_on_dask = None

    weights_: Array
    means_: Array
    covariances_: Array
    precisions_: Array
    precisions_cholesky_: Array
    # Methods read those attributes, so that users may set or edit them. After a float32 fit they
    # are rounded, and these little-endian float64 bytes stand in for each until it is changed.
    _unrounded: dict[str, bytes]
    _ridge: np.ndarray | float  # the most that the floor of later batches may be
    _seen: tuple[int, float]  # batches and weight

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | str = "auto",
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: bool | int = 0,
        verbose_interval: int = 10,
        learning_decay: float = 0.7,
        xp: XpLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.learning_decay = learning_decay
        self.xp = xp
        self.n_jobs = n_jobs

    def _work(self, n: float, d: float, fit: bool) -> Work:
        per_value = d if self.covariance_type == "full" else 2
        return Work(n * d * per_value * self.n_components * (20 * self.n_init if fit else 1))

    @fitting
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mixture.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
        y : ignored
        sample_weight : array of shape (n_samples,), default=None
            A row of weight w counts as w copies of it.

        Returns
        -------
        self
        """
        self._fit(X, sample_weight)
        if not self.converged_ and self.max_iter > 0:
            warnings.warn(
                f"The best start did not converge in max_iter={self.max_iter} steps. Raise "
                "max_iter or tol, or try other starts.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def fit_predict(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """Fit, and return `labels_`.

        Parameters
        ----------
        X, y, sample_weight : as in `fit`

        Returns
        -------
        labels : array of shape (n_samples,)
        """
        return self.fit(X, sample_weight=sample_weight).labels_

    @fitting
    def partial_fit(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Take one step of online EM on a batch. The first batch is fitted in full.

        Parameters
        ----------
        X, y, sample_weight : as in `fit`

        Returns
        -------
        self
        """
        if not hasattr(self, "_seen"):
            self._fit(X, sample_weight)
            return self
        self._check_parameters()
        rows, mixture = self._new_rows(X, sample_weight), self._resumed()
        floor = mixture_floor(self.reg_covar, rows, np.full(rows.n_columns, self._ridge))
        batch, log_likelihood = em.e_step(rows, mixture, floor)
        weight = float(batch.counts.sum())
        n_batches, total = self._seen[0] + 1, self._seen[1] + weight
        rate = min(1.0, n_batches ** (1 - self.learning_decay) * weight / total)
        mixture = em.online_step(mixture, batch, floor, rate)
        self._seen = n_batches, total
        self._record(rows, mixture, [*self.lower_bounds_, log_likelihood / weight], converged=False)
        return self

    @needs_fit
    def predict(self, X: ArrayLike) -> Array:
        """The most probable component of each row.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)

        Returns
        -------
        labels : array of shape (n_samples,)
        """
        return self._new_rows(X).map(evaluate, self._gaussians(), "labels")

    @needs_fit
    def predict_proba(self, X: ArrayLike) -> Array:
        """The posterior probabilities of the components.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)

        Returns
        -------
        resp : array of shape (n_samples, n_components)
        """
        return self._evaluate(X, "posteriors")

    @needs_fit
    def score_samples(self, X: ArrayLike) -> Array:
        """The log-density of the mixture at each row.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)

        Returns
        -------
        log_densities : array of shape (n_samples,)
        """
        return self._evaluate(X, "log_likelihoods")

    @needs_fit
    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """The weighted mean log-density of the rows.

        Parameters
        ----------
        X, y, sample_weight : as in `fit`

        Returns
        -------
        float
        """
        total, weight = self._log_likelihood(X, sample_weight)
        return total / weight

    @needs_fit
    def bic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The Bayesian information criterion; lower is better. Weights count as repeats.

        Parameters
        ----------
        X, sample_weight : as in `fit`

        Returns
        -------
        float
        """
        total, weight = self._log_likelihood(X, sample_weight)
        return self._n_parameters() * math.log(weight) - 2 * total

    @needs_fit
    def aic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Akaike's information criterion; lower is better.

        Parameters
        ----------
        X, sample_weight : as in `fit`

        Returns
        -------
        float
        """
        return 2 * self._n_parameters() - 2 * self._log_likelihood(X, sample_weight)[0]

    @needs_fit
    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Random rows from the mixture, ordered by component, and their components.

        Parameters
        ----------
        n_samples : int, default=1

        Returns
        -------
        X : array of shape (n_samples, n_features)
        labels : array of shape (n_samples,)
        """
        check_int("n_samples", n_samples, 1)
        means, kind = self._parameter("means_"), self.covariance_type
        require_memory(n_samples * 32 * means.shape[1], "Sampling", "Draw fewer rows.")
        # As in scikit-learn, this alone reads covariances_ and not their factors.
        covariances = self._parameter("covariances_", compact_shape(kind, *means.shape))
        weights = self._parameter("weights_", means.shape[:1])
        mixture = em.mixture_of(kind, weights, means, covariances)
        rng, put = check_seed(self.random_state), backend_of(self.means_).put
        counts = rng.multinomial(n_samples, mixture.weights)
        return put(draw(mixture.gaussians, counts, rng)), put(np.arange(len(counts)).repeat(counts))

    def _check_parameters(self) -> None:
        check_int("n_components", self.n_components, 1)
        check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        check_real("tol", self.tol, 0, closed="[]")
        check_int("max_iter", self.max_iter, 0)
        check_int("n_init", self.n_init, 1)
        check_choice("init_params", self.init_params, METHODS)
        check_flag("warm_start", self.warm_start)
        check_int("verbose_interval", self.verbose_interval, 1)
        check_real("learning_decay", self.learning_decay, 0.5, 1, "[]")

    def _fit(self, X: ArrayLike, sample_weight: ArrayLike | None) -> None:
        self._check_parameters()
        warm = self.warm_start and hasattr(self, "converged_")
        rows = self._rows(X, sample_weight, fit=not warm, finite=sample_weight is not None)
        k, d = self.n_components, rows.n_columns
        if rows.n_weighted < k:
            raise ValueError(
                f"Expected n_samples >= n_components, but got n_components = {k} and n_samples = "
                f"{rows.n_weighted}{' of positive weight' * rows.weighted}."
            )
        if has_matrices(self.covariance_type):
            require_memory(80 * k * d * d, "Fitting covariance matrices", "Use 'diag' ones.")
        overall = estimate_overall(rows)
        total = float(overall.counts[0])
        floor = mixture_floor(self.reg_covar, rows, FLOOR_SHARE * overall.covariances[0])
        earlier = self.lower_bound_ if warm else -math.inf
        runs = (
            em.expectation_maximization(rows, start, floor, total, self.max_iter, self.tol, earlier)
            for start in ([self._resumed()] if warm else self._starts(rows, overall, floor))
        )
        # A log-likelihood shifts with the units, so its rounding is absolute.
        best = best_of(runs, lambda run: -run.history[-1] if run.history else 0.0, atol=1e-11)
        self._ridge = floor.bound
        self._seen = 1, total
        self._record(rows, *best)

    def _migrate(self, found: int) -> None:
        super()._migrate(found)
        if found < 2 and self.reg_covar == USUAL_RIDGE:
            self.reg_covar = "auto"

    def _resumed(self) -> em.Mixture:
        gaussians, kind = self._gaussians(), self.covariance_type
        covariances = self._parameter("covariances_", compact_shape(kind, *gaussians.means.shape))
        if (k := len(gaussians.means)) != self.n_components:
            raise ValueError(
                f"A fit of {k} components cannot be continued with "
                f"n_components={self.n_components}."
            )
        return em.Mixture(kind, self._parameter("weights_"), covariances, gaussians)

    def _starts(self, rows: Rows, overall: MeanAndCovariance, floor: Floor) -> Iterator[em.Mixture]:
        kind, k, d = self.covariance_type, self.n_components, rows.n_columns
        given: dict[str, np.ndarray] = {}
        if self.weights_init is not None:
            given["counts"] = check_probabilities("weights_init", self.weights_init, (k,))
        if self.means_init is not None:
            given["means"] = check_numbers("means_init", self.means_init, (k, d))
        if self.precisions_init is not None:
            precisions = check_definite("precisions_init", self.precisions_init, kind, k, d)
            given["covariances"] = covariances_of(kind, precisions, d)
        if "means" in given:
            own = {"counts": np.ones(k)}
            if "covariances" not in given:
                sample = estimate_about(rows, given["means"], has_matrices(kind), overall)
                start = em.m_step(kind, sample, floor, None)
                own = {"counts": start.weights, "covariances": start.covariances}
            yield em.mixture_of(kind, **own | given)
            return
        rng = check_seed(self.random_state)
        for _ in range(self.n_init):
            start = starting_mixture(rows, self.init_params, kind, k, overall, floor, rng)
            yield matched(start, **given) if given else start

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "means_")

    def _record(
        self, rows: Rows, mixture: em.Mixture, history: list[float], converged: bool
    ) -> None:
        factors = mixture.gaussians.factors
        precisions = precisions_of(factors)
        if mixture.kind in ("tied", "spherical"):
            part = np.s_[0] if mixture.kind == "tied" else np.s_[:, 0]
            factors, precisions = factors[part].copy(), precisions[part].copy()
        arrays = {
            "weights_": mixture.weights,
            "means_": mixture.means,
            "covariances_": mixture.covariances,
            "precisions_": precisions,
            "precisions_cholesky_": factors,
        }
        self._unrounded = {}
        single = rows.dtype == rows.backend.xp.float32
        if single and max(precisions.max(), mixture.covariances.max()) < 1e37:
            read = (name for name in arrays if name != "precisions_")
            self._unrounded = {name: np.asarray(arrays[name], "<f8").tobytes() for name in read}
            arrays = {name: array.astype(np.float32) for name, array in arrays.items()}
        for name, array in arrays.items():
            setattr(self, name, rows.input_device.put(array))
        self.labels_ = rows.map(evaluate, mixture.gaussians, "labels")
        self.converged_, self.n_iter_, self.lower_bounds_ = converged, len(history), history
        self.lower_bound_ = history[-1] if history else -math.inf

    def _parameter(self, name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
        if not hasattr(self, name):
            raise NotFittedError(f"{name} is not set. Set it, or call fit.")
        array = to_host(getattr(self, name))
        if shape is not None and array.shape != shape:
            raise ValueError(
                f"{name} has the shape {array.shape}, but means_ and covariance_type="
                f"{self.covariance_type!r} call for {shape}. Fit the model again."
            )
        if stored := getattr(self, "_unrounded", {}).get(name):
            unrounded = np.frombuffer(stored, "<f8").astype(np.float64, copy=False)
            if unrounded.astype(np.float32).tobytes() == array.tobytes():
                return unrounded.reshape(array.shape)
        return np.ascontiguousarray(array, np.float64)

    def _gaussians(self) -> Gaussians:
        means = self._parameter("means_")
        (k, d), kind = means.shape, self.covariance_type
        factors = self._parameter("precisions_cholesky_", compact_shape(kind, k, d))
        weights = self._parameter("weights_", (k,))
        return densities(means, expand(kind, factors, d), weights)

    def _new_rows(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> Rows:
        rows = self._rows(X, sample_weight, fit=False)
        if rows.n_columns != (d := np.shape(self.means_)[1]):
            raise ValueError(f"X has {rows.n_columns} features, but means_ has {d}.")
        return rows

    def _evaluate(self, X: ArrayLike, output: Output) -> Array:
        rows = self._new_rows(X)
        single = bool(getattr(self, "_unrounded", None)) and rows.dtype == rows.backend.xp.float32
        return rows.map(_evaluate_as, self._gaussians(), output, single)

    def _log_likelihood(self, X: ArrayLike, sample_weight: ArrayLike | None) -> tuple[float, float]:
        """The weighted sum of the log-densities, and the sum of the weights."""
        sums = self._new_rows(X, sample_weight).each(_weighted_score, self._gaussians())
        total, weight = map(math.fsum, zip(*sums, strict=True))
        return total, weight

    def _n_parameters(self) -> int:
        k, d = np.shape(self.means_)
        return count_parameters(self.covariance_type, k, d) + k - 1


def _evaluate_as(block: Block, gaussians: Gaussians, output: Output, single: bool) -> Array:
    backend = backend_of(block.X)
    if output == "posteriors":
        need = (8 + 4 * single) * block.X.shape[0] * len(gaussians.means)
        require_memory(need, "predict_proba", "Pass fewer rows, or use predict.", backend)
    values = evaluate(block, gaussians, output)
    with np.errstate(over="ignore"):
        return backend.xp.astype(values, backend.xp.float32) if single else values


def _weighted_score(block: Block, gaussians: Gaussians) -> tuple[float, float]:
    xp = backend_of(block.X).xp
    scores = evaluate(block, gaussians, "log_likelihoods")
    if block.weights is None:
        return float(xp.sum(scores)), block.X.shape[0]
    return float(xp.sum(scores * block.weights)), float(xp.sum(block.weights))
