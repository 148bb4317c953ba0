"""The k-medoids estimators."""

import math
import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from arrayclust._core.backend import Array, XpLike, backend_of, to_host
from arrayclust._core.estimator import fitting, needs_fit, public
from arrayclust._core.memory import require_memory
from arrayclust._core.params import (
    ParameterError,
    Seed,
    check_choice,
    check_cluster_count,
    check_int,
    check_seed,
)
from arrayclust._core.rows import Block
from arrayclust._core.work import Work
from arrayclust.distances import MetricEstimator, MetricLike, Prepared
from arrayclust.distances.kernels import distances_between
from arrayclust.distances.points import Points
from arrayclust.distances.prepared import empty_rows, narrowed, original_rows
from arrayclust.partition.kmeans.center_model import warn_of_empty_clusters
from arrayclust.partition.kmedoids.far_rows import past_far_rows, with_finite_distances
from arrayclust.partition.kmedoids.medoid_set import MedoidSet, Objects
from arrayclust.partition.kmedoids.passes import medoid_cost, reached_medoid, two_nearest
from arrayclust.partition.kmedoids.searches import Outcome, clara, clarans, faster_pam, pam
from arrayclust.partition.kmedoids.starts import STARTS, at_random


class _MedoidEstimator(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, MetricEstimator
):
    n_clusters: int
    random_state: Seed
    _takes_sparse_rows = _takes_infinite_distances = True

    def _search(self, objects: Objects, k: int, rng: np.random.RandomState) -> MedoidSet:
        raise NotImplementedError

    @fitting
    def fit(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Choose the medoids.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows or, with ``metric="precomputed"``, a square matrix of distances.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight zero gets a label, but is never a medoid.

        Returns
        -------
        self
        """
        prepared = self._points(X, sample_weight, fit=True)
        rows = prepared.rows
        k = check_cluster_count(self.n_clusters, rows.n_rows, rows.n_rows - rows.n_weighted)
        objects = searched = Objects(rows, prepared.as_points)
        if prepared.state.get("unreachable"):
            searched = with_finite_distances(objects)
        elif (empty := empty_rows(X, prepared)) is not None and empty.any():
            searched = objects.without(empty) if (~empty)[objects.eligible].sum() >= k else objects
        medoids = self._search(searched, k, check_seed(self.random_state))
        if searched is not objects:
            medoids = MedoidSet(objects, medoids.indices)
        if not math.isfinite(medoids.cost):
            raise ValueError("The sum of the distances overflows. Rescale X or sample_weight.")
        self._keep(X, prepared, medoids)
        return self

    def _keep(self, X: Any, prepared: Prepared, medoids: MedoidSet) -> None:
        rows, k = prepared.rows, len(medoids.indices)
        self._metric_state, self._medoids = narrowed(prepared.state, medoids.points.as_floats())
        self._n_features_out = k
        self.medoid_indices_ = rows.input_device.put(medoids.indices)
        self.cluster_centers_ = original_rows(X, prepared, medoids.indices)
        self.labels_ = rows.map(reached_medoid, medoids.points)
        self.inertia_ = medoids.cost
        # Only a medoid that is at distance 0 from another can be left without rows.
        if len(np.unique(to_host(medoids.clusters_of(medoids.points)))) < k:
            used = set().union(*rows.each(_labels_used, medoids.points))
            warn_of_empty_clusters(len(used), k, stacklevel=5)

    def _migrate(self, found: int) -> None:
        super()._migrate(found)
        if found < 2 and self.__sklearn_is_fitted__():
            state = self._metric_state | {"infinite": True}
            self._metric_state, self._medoids = narrowed(state, self._medoids)

    @needs_fit
    def predict(self, X: Any) -> Array:
        """The cluster of each row's nearest medoid, or -1 if none is in reach.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features)
            New rows or, with ``metric="precomputed"``, their distances to the fitted rows.

        Returns
        -------
        array of shape (n_queries,)
        """
        new = self._points(X, fit=False)
        return new.rows.map(reached_medoid, new.targets(self._medoids), new.as_points)

    @needs_fit
    def transform(self, X: Any) -> Array:
        """The distance from each row to each medoid.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features)
            New rows or, with ``metric="precomputed"``, their distances to the fitted rows.

        Returns
        -------
        array of shape (n_queries, n_clusters)
        """
        new = self._points(X, fit=False)
        return new.map(_distances, new.targets(self._medoids))

    @needs_fit
    def score(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the weighted sum of the distances from the rows to their nearest medoids.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_queries, n_features)
            New rows or, with ``metric="precomputed"``, their distances to the fitted rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_queries,), optional
            The weight of each row.

        Returns
        -------
        float
        """
        new = self._points(X, sample_weight, fit=False)
        return -sum(new.rows.each(medoid_cost, new.targets(self._medoids), new.as_points))


def _labels_used(block: Block, medoids: Points) -> set[int]:
    return set(np.unique(to_host(two_nearest(block, medoids).slot)).tolist())


def _distances(points: Points, medoids: Points) -> Array:
    need, advice = 8 * len(points) * len(medoids), "Transform fewer rows at a time."
    require_memory(need, "A distance per row and medoid", advice, backend_of(medoids.X))
    return distances_between(points, medoids)


@public
class KMedoids(_MedoidEstimator):
    """Choose the k rows that minimise the sum of every row's distance to the nearest of them.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of medoids.
    metric : str or callable, default="euclidean"
        Any metric of ``pairwise_distances``, including ``"gower"`` and ``"precomputed"``.
    metric_params : dict, optional
        The metric's parameters, such as ``{"p": 3}`` or Gower's ``kinds`` and ``weights``.
    method : {"fasterpam", "pam", "clara"}, default="fasterpam"
        ``"pam"`` always makes the best swap. ``"fasterpam"`` swaps eagerly, and also ends where no
        swap gains. Both take quadratic time. ``"clara"`` searches samples, in linear time.
    init : {"auto", "random", "k-medoids++", "build"} or array of int, default="auto"
        The first medoids, or their row numbers. ``"auto"`` is ``"build"`` for PAM and otherwise
        ``"random"``.
    max_iter : int, optional
        A limit on the passes over all candidate rows. By default the search runs to its end.
    n_draws : int, default=5
        How many samples CLARA draws.
    sample_size : int, optional
        The rows in each of them; by default 1,000 or ``20 * n_clusters``, whichever is more.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the start, the order of the candidates and the samples.
    xp, n_jobs, verbose
        As in `KMeans`.

    Attributes
    ----------
    medoid_indices_ : array of shape (n_clusters,)
        The row numbers of the medoids, ascending. Cluster i belongs to the i-th.
    cluster_centers_ : array of shape (n_clusters, n_features) or None
        Those rows of `X`: objects for a mixed table, None for ``"precomputed"``.
    labels_ : array of shape (n_samples,)
        The cluster of each row. It is -1 for a row that is infinitely far from every medoid or,
        under a metric such as ``"cosine"`` or ``"jaccard"``, shares nothing with any.
    inertia_ : float
        The weighted sum of the finite distances from the rows to their nearest medoids.
    n_iter_ : int
        The passes over the candidates; for CLARA, the most that a sample took.
    converged_ : bool
        Whether the search ended by itself, rather than at `max_iter`.
    n_features_in_, feature_names_in_
        As in `KMeans`.

    See Also
    --------
    CLARANS : A randomised search, in less than quadratic time.
    KMeans : Means as centers, for Euclidean distances.

    References
    ----------
    Kaufman and Rousseeuw (1990), "Finding Groups in Data", chapters 2 and 3.
    Schubert and Rousseeuw (2021), "Fast and eager k-medoids clustering".

    Examples
    --------
    >>> from arrayclust import KMedoids
    >>> X = [[1, 1], [2, 1], [3, 1], [9, 8], [9, 9], [9, 13]]
    >>> model = KMedoids(2, metric="manhattan", method="pam").fit(X)
    >>> model.medoid_indices_, model.inertia_
    (array([1, 4]), 7.0)
    >>> model.predict([[0, 0], [8, 8]])
    array([0, 1])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: MetricLike = "euclidean",
        metric_params: dict[str, Any] | None = None,
        method: str = "fasterpam",
        init: Any = "auto",
        max_iter: int | None = None,
        n_draws: int = 5,
        sample_size: int | None = None,
        random_state: Seed = None,
        xp: XpLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.method = method
        self.init = init
        self.max_iter = max_iter
        self.n_draws = n_draws
        self.sample_size = sample_size
        self.random_state = random_state
        self.xp = xp
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _work(self, n: float, d: float, fit: bool) -> Work:
        return Work(3 * n * n * d) if fit and self.method != "clara" else Work()

    @property
    def _instead_on_dask(self) -> str | None:  # type: ignore[override]
        return None if self.method == "clara" else "method='clara', or CLARANS"

    def _search(self, objects: Objects, k: int, rng: np.random.RandomState) -> MedoidSet:
        method = check_choice("method", self.method, ("fasterpam", "pam", "clara"))
        max_passes = math.inf if self.max_iter is None else check_int("max_iter", self.max_iter, 0)
        n_draws = check_int("n_draws", self.n_draws, 1)
        size = max(1000, 20 * k) if self.sample_size is None else self.sample_size
        size = check_int("sample_size", size, k)
        given, start = None, STARTS["build" if method == "pam" else "random"]
        if not isinstance(self.init, str):
            given = self._given_start(objects, k)
        elif check_choice("init", self.init, ("auto", *STARTS)) != "auto":
            start = STARTS[self.init]

        def solve(objects: Objects, given: np.ndarray | None = None) -> Outcome:
            if method == "pam" or start is not at_random:
                objects = objects.stored_if_worthwhile()
            first = start(objects, k, rng) if given is None else given
            if method == "pam":
                return pam(objects, first, max_passes)
            return faster_pam(objects, first, max_passes, rng)

        def search(objects: Objects, given: np.ndarray | None) -> Outcome:
            if method == "clara" and size < objects.n_eligible:
                first = at_random(objects, k, rng) if given is None else given
                return clara(MedoidSet(objects, first), solve, n_draws, size, rng)
            kept = objects.eligible
            outcome = solve(objects.held(), None if given is None else kept.searchsorted(given))
            return outcome._replace(indices=kept[outcome.indices])

        medoids, outcome = past_far_rows(objects, search(objects, given), search, rng)
        _, self.n_iter_, self.converged_ = outcome
        if max_passes and not self.converged_:
            message = f"The search was stopped at max_iter={max_passes}; swaps may still gain."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return medoids

    def _given_start(self, objects: Objects, k: int) -> np.ndarray:
        given = to_host(self.init)
        numbers = given.shape == (k,) and given.dtype.kind in "iu"
        if not (numbers and len(np.intersect1d(given, objects.eligible)) == k):
            expected = f"a method's name, or the numbers of {k} different rows of weight above zero"
            raise ParameterError("init", expected, self.init)
        return given.astype(np.int64)


@public
class CLARANS(_MedoidEstimator):
    """k-medoids by randomised search, for tables on which quadratic time is too long.

    A trial draws a row and costs, over all rows, putting it in the place of each medoid. A gain is
    taken and resets the count of failures.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of medoids.
    num_local : int, default=2
        How many searches to run, each from random medoids. The best result is kept.
    max_neighbors : int, optional
        A search ends after this many trials in a row have failed. By default 1.25% of
        ``k * (n - k)``, and at least 250. As a trial covers k swaps, k counts only up to 4.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts and the trials.
    metric, metric_params, xp, n_jobs, verbose
        As in `KMedoids`.

    Attributes
    ----------
    medoid_indices_, cluster_centers_, labels_, inertia_, n_features_in_, feature_names_in_
        As in `KMedoids`.

    See Also
    --------
    KMedoids : PAM, FasterPAM and CLARA.

    References
    ----------
    Ng and Han (2002), "CLARANS: a method for clustering objects for spatial data mining".

    Examples
    --------
    >>> from arrayclust import CLARANS
    >>> X = [[1, 1], [2, 1], [3, 1], [9, 8], [9, 9], [9, 13]]
    >>> CLARANS(2, random_state=0).fit(X).cluster_centers_
    array([[2., 1.],
           [9., 9.]])
    """

    _instead_on_dask = None

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        num_local: int = 2,
        max_neighbors: int | None = None,
        metric: MetricLike = "euclidean",
        metric_params: dict[str, Any] | None = None,
        random_state: Seed = None,
        xp: XpLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.num_local = num_local
        self.max_neighbors = max_neighbors
        self.metric = metric
        self.metric_params = metric_params
        self.random_state = random_state
        self.xp = xp
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _search(self, objects: Objects, k: int, rng: np.random.RandomState) -> MedoidSet:
        n_searches = check_int("num_local", self.num_local, 1)
        if self.max_neighbors is None:
            patience = max(250, min(k, 4) * (objects.n_eligible - k) // 80)
        else:
            patience = check_int("max_neighbors", self.max_neighbors, 1)
        search = partial(clarans, k=k, n_searches=n_searches, patience=patience, rng=rng)
        return past_far_rows(objects, search(objects, None), search, rng)[0]
