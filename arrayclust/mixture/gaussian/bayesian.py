"""The BayesianGaussianMixture estimator."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import Array, XpLike, to_host
from arrayclust._core.estimator import public
from arrayclust._core.params import Seed, check_choice, check_real, check_seed
from arrayclust._core.restarts import best_of
from arrayclust._core.rows import Rows
from arrayclust.mixture.gaussian.base import BaseMixture
from arrayclust.mixture.gaussian.checks import check_definite, check_numbers
from arrayclust.mixture.gaussian.covariances import diagonals, has_matrices
from arrayclust.mixture.gaussian.em import iterate
from arrayclust.mixture.gaussian.floors import Floor
from arrayclust.mixture.gaussian.imputation import filled_sample
from arrayclust.mixture.gaussian.kernels import expectations
from arrayclust.mixture.gaussian.kernels.base import Gaussians
from arrayclust.mixture.gaussian.moments import MeanAndCovariance, estimate_nearest
from arrayclust.mixture.gaussian.starts import starting_sample
from arrayclust.mixture.gaussian.variational import Posterior, Priors, VariationalSteps

_PRIOR_TYPES = ("dirichlet_process", "dirichlet_distribution")


@public
class BayesianGaussianMixture(BaseMixture):
    """A mixture of Gaussians, fitted by variational inference.

    It can leave the components that it does not need nearly empty. NaN stands for a value that was
    not observed.

    Parameters
    ----------
    n_components : int, default=1
        The most Gaussians.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        As in `GaussianMixture`.
    tol : float, default=1e-3
        Stop when a step changes the lower bound, a sum over all rows, by less than this.
    reg_covar : float or "auto", default="auto"
        A number is added to the variances of each component's rows. "auto" only stops a collapse,
        in any units, as in `GaussianMixture`.
    max_iter : int, default=100
        The most steps from one start.
    n_init : int, default=1
        The number of starts, of which the result with the highest lower bound is kept.
    init_params : {"kmeans", "k-means||", "k-means++", "random", "random_from_data"}, \
default="kmeans"
        As in `GaussianMixture`.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}, \
default="dirichlet_process"
        The prior of the weights: broken sticks, or a symmetric Dirichlet distribution.
    weight_concentration_prior : float, default=None
        Higher values keep more components in use. None is ``1 / n_components``.
    mean_precision_prior : float, default=None
        The number of rows that `mean_prior` counts as. None is 1.
    mean_prior : array of shape (n_features,), default=None
        Where the means are expected. None is the mean of X.
    degrees_of_freedom_prior : float, default=None
        Of the precisions' Wishart prior; above ``n_features - 1``. None is `n_features`.
    covariance_prior : float or array, default=None
        The inverse of that prior's scale, in the shape of one component's covariance. None is the
        covariance of X.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts and `sample`.
    warm_start : bool, default=False
        Make `fit` continue from the last fit.
    verbose : bool or int, default=0
        Show progress bars.
    verbose_interval : int, default=10
        Accepted for compatibility.
    xp : module, str or None, default=None
        Where to compute: an array library, its name, "auto", or None for where X is.
    n_jobs : int or None, default=None
        The most threads to use. None is every usable CPU.

    Attributes
    ----------
    weights_, means_, covariances_, precisions_, precisions_cholesky_, labels_ : array
        As in `GaussianMixture`. The weights, means and precisions are posterior means.
    weight_concentration_ : array of shape (n_components,), or a pair of them
        The parameters of the weights' Dirichlet distribution, or of the sticks' Beta ones.
    mean_precision_ : array of shape (n_components,)
    degrees_of_freedom_ : array of shape (n_components,), or float if tied
    weight_concentration_prior_, mean_precision_prior_, degrees_of_freedom_prior_ : float
    mean_prior_, covariance_prior_ : array
        The priors that were used. A spherical `covariance_prior_` is a float.
    converged_ : bool
    n_iter_ : int
    lower_bounds_ : list of float
        The lower bound on the log-evidence after each step, but for a constant.
    lower_bound_ : float
        The last of those.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    See Also
    --------
    GaussianMixture : The most likely mixture of a given number of Gaussians.

    References
    ----------
    Bishop (2006). Pattern Recognition and Machine Learning, section 10.2.
    Blei and Jordan (2006). Variational inference for Dirichlet process mixtures.

    Examples
    --------
    >>> import numpy as np
    >>> from arrayclust import BayesianGaussianMixture
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0], [10]], 100, axis=0)
    >>> model = BayesianGaussianMixture(n_components=5, random_state=0).fit(X)
    >>> int((model.weights_ > 0.05).sum())
    2
    """

    def __init__(
        self,
        *,
        n_components: int = 1,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | str = "auto",
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: ArrayLike | None = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: ArrayLike | None = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: bool | int = 0,
        verbose_interval: int = 10,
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
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.xp = xp
        self.n_jobs = n_jobs

    def _learn(self, rows: Rows, overall: MeanAndCovariance, floor: Floor, warm: bool) -> None:
        kind, k, put = self.covariance_type, self.n_components, rows.input_device.put
        complete = filled_sample(rows, overall, k) if rows.has_gaps else rows
        priors = self._priors(complete, overall)
        steps = VariationalSteps(rows, kind, k, priors, floor)

        def new_starts() -> Iterator[Posterior]:
            given = complete, self.init_params, has_matrices(kind), k, overall, floor
            rng = check_seed(self.random_state)
            return (steps.update(starting_sample(*given, rng)) for _ in range(self.n_init))

        starts = [Posterior(self._resumed(), *self._shapes())] if warm else new_starts()
        earlier = self.lower_bound_ if warm else -math.inf
        runs = (iterate(steps.step, start, self.max_iter, self.tol, earlier) for start in starts)
        best, history, converged = best_of(
            runs, lambda run: -run[1][-1] if run[1] else 0.0, atol=1e-11 * overall.counts[0]
        )
        self._record(rows, best.mixture, history, converged)
        concentration = tuple(map(put, best.concentration))
        self.weight_concentration_ = concentration if len(concentration) > 1 else concentration[0]
        self.mean_precision_ = put(best.mean_precision)
        self.degrees_of_freedom_ = best.dof[0].item() if kind == "tied" else put(best.dof)
        self.weight_concentration_prior_, self.mean_precision_prior_ = priors[1:3]
        self.mean_prior_, self.degrees_of_freedom_prior_ = put(priors.mean), priors.dof
        self.covariance_prior_: Array = (
            priors.covariance[0].item() if kind == "spherical" else put(priors.covariance)
        )

    def _priors(self, complete: Rows, overall: MeanAndCovariance) -> Priors:
        d, prior_type = complete.n_columns, self.weight_concentration_prior_type
        check_choice("weight_concentration_prior_type", prior_type, _PRIOR_TYPES)

        def positive(name: str, default: float) -> float:
            value = getattr(self, name)
            return default if value is None else check_real(name, value, 0, closed="()")

        if not (dof := positive("degrees_of_freedom_prior", d)) > d - 1:
            raise ValueError(
                f"The parameter 'degrees_of_freedom_prior' should be greater than {d - 1}, but got "
                f"{dof:.3f}."
            )
        mean = overall.means[0] if self.mean_prior is None else self.mean_prior
        return Priors(
            prior_type == "dirichlet_process",
            positive("weight_concentration_prior", 1 / self.n_components),
            positive("mean_precision_prior", 1.0),
            check_numbers("mean_prior", mean, (d,)),
            dof,
            self._covariance_prior(complete, overall),
        )

    def _covariance_prior(self, complete: Rows, overall: MeanAndCovariance) -> np.ndarray:
        kind, d, given = self.covariance_type, complete.n_columns, self.covariance_prior
        if given is None:
            total = overall.counts[0]
            if has_matrices(kind):
                overall = estimate_nearest(complete, overall.means, True, np.zeros(d))
            # Weights that come to less than two rows are shares, and give no sample size.
            own = overall.covariances[0] * (total / (total - 1) if total >= 2 else 1)
            return np.full(d, own.mean()) if kind == "spherical" else own
        if has_matrices(kind):
            return check_definite("covariance_prior", given, "tied", 1, d)
        own = check_numbers("covariance_prior", given, (d,) if kind == "diag" else ())
        return check_definite("covariance_prior", np.full((1, d), own), "diag", 1, d)[0]

    def _shapes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The fitted concentration, mean precision and degrees of freedom, as in a `Posterior`."""
        k, found = len(self._parameter("weights_")), self.weight_concentration_
        parts = found if isinstance(found, tuple) else (found,)
        concentration = [check_numbers("weight_concentration_", part, (k,)) for part in parts]
        dof = np.full(k, to_host(self.degrees_of_freedom_), np.float64)
        return np.array(concentration), self._parameter("mean_precision_", (k,)), dof

    def _gaussians(self) -> Gaussians:
        means, factors, _ = super()._gaussians()
        offsets = expectations.posterior_terms(*self._shapes(), diagonals(factors))[1]
        return Gaussians(means, factors, offsets)
