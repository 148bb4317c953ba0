"""The GaussianMixture estimator."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import XpLike
from arrayclust._core.estimator import fitting, needs_fit, public
from arrayclust._core.params import (
    Seed,
    check_real,
    check_seed,
)
from arrayclust._core.restarts import best_of
from arrayclust._core.rows import Rows
from arrayclust.mixture.gaussian import em
from arrayclust.mixture.gaussian.base import BaseMixture
from arrayclust.mixture.gaussian.checks import check_definite, check_numbers, check_probabilities
from arrayclust.mixture.gaussian.covariances import (
    count_parameters,
    has_matrices,
)
from arrayclust.mixture.gaussian.floors import USUAL_RIDGE, Floor, mixture_floor
from arrayclust.mixture.gaussian.imputation import filled_sample
from arrayclust.mixture.gaussian.kernels import gaps
from arrayclust.mixture.gaussian.moments import (
    MeanAndCovariance,
    estimate_about,
    find_gaps,
)
from arrayclust.mixture.gaussian.starts import covariances_of, matched, starting_mixture


@public
class GaussianMixture(BaseMixture):
    """A mixture of Gaussians, fitted by expectation-maximization.

    NaN stands for a value that was not observed, and is integrated out.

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
    BayesianGaussianMixture : Leaves the components that it does not need nearly empty.
    KMeans : Hard assignments to spherical clusters.
    GaussianHMM : For rows whose order matters.

    References
    ----------
    Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM algorithm.
    Bishop (2006). Pattern Recognition and Machine Learning, section 9.2.
    Ghahramani and Jordan (1994). Supervised learning from incomplete data via an EM approach.
    Cappé and Moulines (2009). On-line expectation-maximization algorithm for latent data models.

    Examples
    --------
    >>> from arrayclust import GaussianMixture
    >>> X = [[1, 2], [1, 4], [1, 0], [10, 2], [10, 4], [10, 0]]
    >>> model = GaussianMixture(2, random_state=0).fit(X, sample_weight=[1, 1, 1, 3, 3, 3])
    >>> model.weights_[model.predict([[0, 0], [12, 3]])]
    array([0.25, 0.75])
    """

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
        if find_gaps(rows) and rows.exclude(gaps.is_empty) and not rows.n_weighted:
            self._record(rows, mixture, self.lower_bounds_, self.converged_)
            return self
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
    def bic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The Bayesian information criterion; lower is better. Weights count as repeats.

        Rows in which nothing was observed do not count.

        Parameters
        ----------
        X, sample_weight : as in `fit`

        Returns
        -------
        float
        """
        total, _, weight = self._log_likelihood(X, sample_weight)
        if not weight:
            raise ValueError("X has no observed value in a row of positive weight.")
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

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_real("learning_decay", self.learning_decay, 0.5, 1, "[]")

    def _learn(self, rows: Rows, overall: MeanAndCovariance, floor: Floor, warm: bool) -> None:
        total, earlier = float(overall.counts[0]), self.lower_bound_ if warm else -math.inf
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

    def _starts(self, rows: Rows, overall: MeanAndCovariance, floor: Floor) -> Iterator[em.Mixture]:
        kind, k, d = self.covariance_type, self.n_components, rows.n_columns
        given: dict[str, np.ndarray] = {}
        if self.weights_init is not None:
            with _naming("weights_init"):
                given["counts"] = check_probabilities("weights", self.weights_init, (k,))
        if self.means_init is not None:
            with _naming("means_init"):
                given["means"] = check_numbers("means", self.means_init, (k, d))
        if self.precisions_init is not None:
            with _naming("precisions_init"):
                precisions = check_definite(f"{kind} precision", self.precisions_init, kind, k, d)
            given["covariances"] = covariances_of(kind, precisions, d)
        if rows.has_gaps and not {"means", "covariances"} <= given.keys():
            rows = filled_sample(rows, overall, k)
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

    def _n_parameters(self) -> int:
        k, d = np.shape(self.means_)
        return count_parameters(self.covariance_type, k, d) + k - 1


@contextmanager
def _naming(parameter: str) -> Iterator[None]:
    """The checks use scikit-learn's words for a start, on which its callers match."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Invalid {parameter}: {error}") from None
