"""What GaussianMixture and BayesianGaussianMixture share."""

import math
import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.estimator import Estimator, fitting, needs_fit
from arrayclust._core.memory import require_memory
from arrayclust._core.params import (
    Seed,
    check_choice,
    check_flag,
    check_int,
    check_real,
    check_seed,
)
from arrayclust._core.rows import Block, Rows
from arrayclust._core.work import Work
from arrayclust.mixture.gaussian import em
from arrayclust.mixture.gaussian.covariances import (
    COVARIANCE_TYPES,
    compact_shape,
    densities,
    draw,
    expand,
    has_matrices,
    precisions_of,
)
from arrayclust.mixture.gaussian.floors import FLOOR_SHARE, Floor, mixture_floor
from arrayclust.mixture.gaussian.kernels import evaluate, gaps
from arrayclust.mixture.gaussian.kernels.base import Gaussians, Output
from arrayclust.mixture.gaussian.moments import (
    EmptyColumnError,
    MeanAndCovariance,
    estimate_overall,
    find_gaps,
)
from arrayclust.mixture.gaussian.starts import METHODS


class BaseMixture(DensityMixin, Estimator):
    """Checks the input, and reads a fitted mixture. Subclasses `_learn` it."""

    n_components: int
    covariance_type: str
    tol: float
    reg_covar: float | str
    max_iter: int
    n_init: int
    init_params: str
    random_state: Seed
    warm_start: bool
    verbose_interval: int

    _instead_on_dask = None

    weights_: Array
    means_: Array
    covariances_: Array
    precisions_: Array
    precisions_cholesky_: Array
    # Methods read those attributes, so that users may set or edit them. After a float32 fit they
    # are rounded, and these little-endian float64 bytes stand in for each until it is changed.
    _unrounded: dict[str, bytes]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _work(self, n: float, d: float, fit: bool) -> Work:
        per_value = d if self.covariance_type == "full" else 2
        return Work(n * d * per_value * self.n_components * (20 * self.n_init if fit else 1))

    @fitting
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the mixture.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            NaN stands for a value that was not observed, here and in the other methods.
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
                "Best performing initialization did not converge. Try different init parameters, "
                "or increase max_iter, tol, or check for degenerate data. It stopped at "
                f"max_iter={self.max_iter}.",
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
        return self._new_rows(X).map(_evaluate_as, self._gaussians(), "labels", False)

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
        total, weight, _ = self._log_likelihood(X, sample_weight)
        return total / weight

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
        if check_int("n_samples", n_samples) < 1:
            raise ValueError(f"Invalid value for 'n_samples': {n_samples}. Draw at least one row.")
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

    def _fit(self, X: ArrayLike, sample_weight: ArrayLike | None) -> None:
        self._check_parameters()
        warm = self.warm_start and hasattr(self, "converged_")
        rows = self._rows(X, sample_weight, fit=not warm, finite=False)
        k, d = self.n_components, rows.n_columns
        if has_matrices(self.covariance_type):
            require_memory(80 * k * d * d, "Fitting covariance matrices", "Use 'diag' ones.")
        overall = self._overall(rows)
        if rows.n_weighted < k:
            raise ValueError(
                f"Expected n_samples >= n_components, but got n_components = {k} and n_samples = "
                f"{rows.n_weighted}{' of positive weight' * rows.weighted}"
                f"{' and with an observed value' * rows.has_gaps}."
            )
        floor = mixture_floor(self.reg_covar, rows, FLOOR_SHARE * overall.covariances[0])
        self._learn(rows, overall, floor, warm)

    def _learn(self, rows: Rows, overall: MeanAndCovariance, floor: Floor, warm: bool) -> None:
        """Fit from new starts or, if `warm`, from the last fit, and `_record` the result."""
        raise NotImplementedError

    def _overall(self, rows: Rows) -> MeanAndCovariance:
        """Also finds the gaps, and takes the weight from rows in which nothing was observed."""
        if rows.weighted:
            find_gaps(rows)
        try:
            overall = estimate_overall(rows, allow_gaps=True)
        except EmptyColumnError as error:
            names = getattr(self, "feature_names_in_", range(rows.n_columns))
            raise EmptyColumnError(names[error.args[0]]) from None
        if rows.has_gaps and rows.exclude(gaps.is_empty):
            return estimate_overall(rows, allow_gaps=True)
        return overall

    def _resumed(self) -> em.Mixture:
        gaussians, kind = self._gaussians(), self.covariance_type
        covariances = self._parameter("covariances_", compact_shape(kind, *gaussians.means.shape))
        if (k := len(gaussians.means)) != self.n_components:
            raise ValueError(
                f"A fit of {k} components cannot be continued with "
                f"n_components={self.n_components}."
            )
        return em.Mixture(kind, self._parameter("weights_"), covariances, gaussians)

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
        self.labels_ = rows.map(evaluate, mixture.gaussians, "labels", rows.has_gaps)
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
        """The caller must look for gaps, which also refuses infinity."""
        rows = self._rows(X, sample_weight, fit=False, finite=False)
        if rows.n_columns != (d := np.shape(self.means_)[1]):
            raise ValueError(f"X has {rows.n_columns} features, but means_ has {d}.")
        return rows

    def _evaluate(self, X: ArrayLike, output: Output) -> Array:
        rows = self._new_rows(X)
        single = bool(getattr(self, "_unrounded", None)) and rows.dtype == rows.backend.xp.float32
        return rows.map(_evaluate_as, self._gaussians(), output, single)

    def _log_likelihood(self, X: ArrayLike, sample_weight: ArrayLike | None) -> tuple[float, ...]:
        """The weighted sum of the log-densities, the weight of all rows, and of those not empty."""
        sums = self._new_rows(X, sample_weight).each(_weighted_score, self._gaussians())
        return tuple(map(math.fsum, zip(*sums, strict=True)))


def _evaluate_as(block: Block, gaussians: Gaussians, output: Output, single: bool) -> Array:
    backend = backend_of(block.X)
    if output == "posteriors":
        need = (8 + 4 * single) * block.X.shape[0] * len(gaussians.means)
        require_memory(need, "predict_proba", "Pass fewer rows, or use predict.", backend)
    values = evaluate(block, gaussians, output, gaps.has_gaps(block))
    with np.errstate(over="ignore"):
        return backend.xp.astype(values, backend.xp.float32) if single else values


def _weighted_score(block: Block, gaussians: Gaussians) -> tuple[float, float, float]:
    xp, has_gaps = backend_of(block.X).xp, gaps.has_gaps(block)

    def total(values: Array) -> float:
        return float(xp.sum(values if block.weights is None else values * block.weights))

    scores = evaluate(block, gaussians, "log_likelihoods", has_gaps)
    weight = block.X.shape[0] if block.weights is None else float(xp.sum(block.weights))
    observed = total(xp.astype(~gaps.is_empty(block), xp.float64)) if has_gaps else weight
    return total(scores), weight, observed
