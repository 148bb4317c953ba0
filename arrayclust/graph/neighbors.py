"""The graph of each row's nearest neighbors, as a sparse matrix."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from arrayclust._core.backend import Array, XpLike, backend_of
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.estimator import fitting, needs_fit, public
from arrayclust._core.params import Seed, check_choice, check_flag, check_int, check_seed
from arrayclust._core.work import Work, search_work
from arrayclust._neighbors import FittedPoints, NeighborLists, NeighborsEstimator, neighbor_lists
from arrayclust.distances import MetricLike, Points, Prepared
from arrayclust.distances.names import parse_metric
from arrayclust.distances.points import MatrixPoints
from arrayclust.distances.prepared import stored_points

_MODES = ("distance", "connectivity")
_ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute")


@public
class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsEstimator):
    """Turn rows into a sparse matrix of their nearest fitted rows.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether the matrix holds distances, zeros included, or ones.
    n_neighbors : int, default=5
        The entries in each row. A fitted row is its own first neighbor, so "distance" adds one.
    algorithm, leaf_size
        Accepted for scikit-learn's sake. The index is chosen from the data.
    metric : str or callable, default="minkowski"
        Any metric of :func:`pairwise_distances`, or "precomputed": then X holds distances to the
        fitted rows and, if it is sparse, a row's neighbors are among those that it stores.
    p : float, default=2
        The order of "minkowski".
    metric_params : dict, optional
        Arguments of the metric.
    approximate : bool, default=False
        Allow a search that misses a few neighbors, and whose time grows about as the number of
        rows. The distances to those that it finds are exact. It serves dense rows on the CPU under
        Euclidean, cosine, correlation and Mahalanobis distance; other jobs, and small ones, stay
        exact.
    random_state : int, generator or None, default=None
        The seed of the approximate search.
    xp : module, str or None, default=None
        Where to compute: an array module, its name, "auto", or None for where X is.
    n_jobs : int, optional
        The number of threads; by default, all usable CPUs.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    effective_metric_ : str or callable
        The metric under its usual name, such as "euclidean" for "minkowski" with ``p=2``.
    effective_metric_params_ : dict
        Its arguments.
    n_samples_fit_ : int
        The number of fitted rows.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    See Also
    --------
    kneighbors_graph : The same matrix from a function.

    References
    ----------
    W. Dong, M. Charikar and K. Li, "Efficient k-nearest neighbor graph construction for generic
    similarity measures", WWW 2011.

    Examples
    --------
    >>> from arrayclust import KNeighborsTransformer
    >>> model = KNeighborsTransformer(n_neighbors=1)
    >>> model.fit_transform([[0], [1], [5]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 4., 0.]])
    >>> model.kneighbors([[4.5]])
    (array([[0.5]]), array([[2]]))
    """

    _instead_on_dask = "KMeans with many clusters, and then a graph of its centers"
    _takes_incomplete_distances = _takes_sparse_rows = True

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        approximate: bool = False,
        random_state: Seed = None,
        xp: XpLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.approximate = approximate
        self.random_state = random_state
        self.xp = xp
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Keep the rows among which neighbors will be sought.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            With ``metric="precomputed"``, a square matrix of distances.
        y : ignored

        Returns
        -------
        self
        """
        self._keep(self._learn(X))
        return self

    @fitting
    def fit_transform(self, X: ArrayLike, y: object = None) -> csr_matrix:
        """Fit, and give the graph of the fitted rows, in half the time of the two steps.

        Each row comes first in its own list, even if it has copies.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        graph : CSR matrix of shape (n_samples, n_samples)
        """
        prepared = self._learn(X)
        graph = self._graph_among(prepared.whole(), self._row_entries(), self.mode, True)
        self._keep(prepared)
        return graph

    @needs_fit
    def transform(self, X: ArrayLike) -> csr_matrix:
        """The graph from new rows to their nearest fitted ones.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)

        Returns
        -------
        graph : CSR matrix of shape (n_queries, n_samples_fit)
            The entries of each row are stored nearest first.
        """
        return self.kneighbors_graph(X, self._row_entries(), self.mode)

    @needs_fit
    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Array | tuple[Array, Array]:
        """The nearest fitted rows, nearest first. Ties go to the lowest row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), optional
            By default the fitted rows, which are then not their own neighbors.
        n_neighbors : int, optional
            By default, the model's.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : array of shape (n_queries, n_neighbors)
            Only with `return_distance`.
        indices : array of shape (n_queries, n_neighbors)
        """
        rows, distances = self._lists_for(X, n_neighbors)
        put = backend_of(X).put
        indices = put(rows.astype(np.int64))
        return (put(distances), indices) if return_distance else indices

    @needs_fit
    def kneighbors_graph(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> csr_matrix:
        """`kneighbors` as a sparse matrix.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), optional
            By default the fitted rows, which are then not their own neighbors.
        n_neighbors : int, optional
            By default, the model's.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the matrix holds ones or distances.

        Returns
        -------
        graph : CSR matrix of shape (n_queries, n_samples_fit)
        """
        check_choice("mode", mode, _MODES)
        return _as_graph(self._lists_for(X, n_neighbors), mode, self.n_samples_fit_)

    @fitting
    def _graph_of(self, X: ArrayLike, include_self: bool) -> csr_matrix:
        """The graph of the rows, without the copy of them that a fit keeps."""
        return self._graph_among(self._learn(X).whole(), self.n_neighbors, self.mode, include_self)

    @needs_fit
    def _own_graph(self, n_neighbors: int, mode: str, include_self: bool) -> csr_matrix:
        k = check_int("n_neighbors", n_neighbors, 1)
        return self._graph_among(self._own_points(), k, mode, include_self)

    def _work(self, n: float, d: float, fit: bool) -> Work:
        return search_work(n, d) if fit and not self.approximate else Work()

    def _row_entries(self) -> int:
        return self.n_neighbors + (self.mode == "distance")

    def _learn(self, X: ArrayLike) -> Prepared:
        check_choice("mode", self.mode, _MODES)
        check_int("n_neighbors", self.n_neighbors, 1)
        check_choice("algorithm", self.algorithm, _ALGORITHMS)
        check_int("leaf_size", self.leaf_size, 1)
        rng = check_seed(self.random_state)
        self._seed = int(rng.randint(2**31)) if check_flag("approximate", self.approximate) else 0
        name, order, params = parse_metric(self.metric, self.metric_params, self.p)
        prepared = self._points(X, fit=True)
        self.effective_metric_ = self.metric if name == "callable" else name
        self.effective_metric_params_ = params | ({"p": order} if name == "minkowski" else {})
        self.n_samples_fit_ = self._n_features_out = prepared.rows.n_rows
        return prepared

    def _keep(self, prepared: Prepared) -> None:
        points = prepared.whole()
        stored = points.as_floats()
        self._fitted_points = backend_of(stored).xp.asarray(stored, copy=prepared.is_plain or None)
        matrix: Any = points.matrix if isinstance(points, MatrixPoints) else None
        self._matrix = (matrix.data, matrix.indices, matrix.indptr) if issparse(matrix) else matrix

    def _own_points(self) -> Points:
        backend = self._backend(self._fitted_points, fit=False)
        if self._matrix is None:
            return stored_points(backend.put(self._fitted_points), self._metric_state)
        if isinstance(self._matrix, tuple):
            return MatrixPoints.of(csr_array(self._matrix, (self.n_samples_fit_,) * 2))
        return MatrixPoints.of(backend.put(self._matrix))

    def _lists_for(self, X: ArrayLike | None, n_neighbors: int | None) -> NeighborLists:
        k = check_int("n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors, 1)
        if X is None:
            return self._lists(self._own_points(), k)
        prepared = self._points(X, fit=False)
        return self._lists(self._fitted(self._fitted_points, prepared), k, prepared.whole())

    def _graph_among(self, points: Points, k: int, mode: str, include_self: bool) -> csr_matrix:
        self._check_count(k, n := len(points), with_self=include_self)
        rows, distances = self._lists(points, k - include_self)
        if include_self:
            rows = np.column_stack([np.arange(n, dtype=np.int32), rows])
            distances = np.column_stack([np.zeros(n), distances])
        return _as_graph(NeighborLists(rows, distances), mode, n)

    def _lists(
        self, points: Points | FittedPoints, k: int, queries: Points | None = None
    ) -> NeighborLists:
        n_queries = self.n_samples_fit_ if queries is None else len(queries)
        self._check_count(k, n_queries, with_self=queries is not None)
        rng = np.random.RandomState(self._seed) if self.approximate else None
        lists = neighbor_lists(points, k, queries=queries, approximate=self.approximate, rng=rng)
        for row in np.flatnonzero(lists.rows[:, -1:] < 0)[:1]:
            raise ValueError(
                f"{k} neighbors are needed, but row {row} of the precomputed matrix has only "
                f"{np.count_nonzero(lists.rows[row] >= 0)}. Lower n_neighbors, or store more."
            )
        return lists

    def _check_count(self, k: int, n_queries: int, *, with_self: bool) -> None:
        if k >= self.n_samples_fit_ + with_self:
            raise ValueError(
                f"Expected n_neighbors <{'=' * with_self} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {self.n_samples_fit_}, n_samples = {n_queries}."
            )


def _as_graph(lists: NeighborLists, mode: str, n_columns: int) -> csr_matrix:
    n, k = lists.rows.shape
    values = lists.distances.ravel() if mode == "distance" else np.ones(n * k)
    starts = np.arange(0, n * k + 1, k, dtype=np.int32 if n * k < 2**31 else np.int64)
    kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    return kind((values, lists.rows.ravel(), starts), shape=(n, n_columns))


@takes_tensors
def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: MetricLike = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    approximate: bool = False,
    random_state: Seed = None,
    xp: XpLike = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> csr_matrix:
    """The sparse matrix of each row's nearest neighbors.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows, or a fitted :class:`KNeighborsTransformer` or scikit-learn neighbors model.
    n_neighbors : int
        The entries in each row.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the matrix holds ones or distances, zeros included.
    metric, p, metric_params
        As for :class:`KNeighborsTransformer`.
    include_self : bool or "auto", default=False
        Whether each row is its own first neighbor. "auto" means that it is under "connectivity".
    approximate, random_state, xp, n_jobs, verbose
        As for :class:`KNeighborsTransformer`.

    Returns
    -------
    graph : CSR matrix of shape (n_samples, n_samples)
        The entries of each row are stored nearest first. Ties go to the lowest row.

    Examples
    --------
    >>> from arrayclust import kneighbors_graph
    >>> kneighbors_graph([[0], [3], [1]], 1, mode="distance").toarray()
    array([[0., 0., 1.],
           [0., 0., 2.],
           [1., 0., 0.]])
    """
    is_auto = isinstance(include_self, str) and include_self == "auto"
    with_self = mode == "connectivity" if is_auto else check_flag("include_self", include_self)
    measure: dict[str, Any] = {"metric": metric, "p": p, "metric_params": metric_params}
    if isinstance(X, KNeighborsTransformer) or hasattr(X, "_fit_X"):
        for name, value in measure.items():
            if value != (fitted := X.get_params()[name]):
                raise ValueError(f"Got {value} for {name}, while the estimator has {fitted}.")
        if isinstance(X, KNeighborsTransformer):
            return X._own_graph(n_neighbors, check_choice("mode", mode, _MODES), with_self)
        X = X._fit_X
    model = KNeighborsTransformer(
        mode=mode,
        n_neighbors=n_neighbors,
        approximate=approximate,
        random_state=random_state,
        xp=xp,
        n_jobs=n_jobs,
        verbose=verbose,
        **measure,
    )
    return model._graph_of(X, with_self)
