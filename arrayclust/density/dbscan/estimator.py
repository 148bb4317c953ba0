"""The DBSCAN estimator."""

import warnings
from typing import Any, Self

from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn.base import ClusterMixin
from sklearn.exceptions import NotFittedError

from arrayclust._core.as_rows import as_rows
from arrayclust._core.backend import Array, XpLike, to_host
from arrayclust._core.estimator import fitting, needs_fit, public
from arrayclust._core.params import check_choice, check_int, check_real
from arrayclust._core.work import Work, search_work
from arrayclust._neighbors import FittedPoints, NeighborsEstimator, WithinRadius
from arrayclust.density.dbscan.clusters import dbscan
from arrayclust.density.neighbor_counts import check_neighbor_lists
from arrayclust.distances import MetricLike, Points, Prepared
from arrayclust.distances.points import MatrixPoints
from arrayclust.distances.prepared import narrowed, original_rows
from arrayclust.distances.selection import take_rows


def _label_block(queries: Points, cores: FittedPoints, labels: Array, eps: float) -> Array:
    return cores.index_for(WithinRadius(eps, len(queries))).lowest_label(labels, queries)


@public
class DBSCAN(ClusterMixin, NeighborsEstimator):
    """Clusters of rows that are chained together through dense neighborhoods.

    A row is a core row if at least `min_samples` rows, itself included, lie within `eps` of it.
    Core rows within `eps` of each other share a cluster, which also takes the other rows within
    their reach. The rest is noise. The labels are exact, and memory is linear in the number of rows
    for every `eps`.

    Parameters
    ----------
    eps : float, default=0.5
        The greatest distance between neighbors, in the unit of the metric.
    min_samples : int, default=5
        The number, or total weight, of neighbors that makes a core row.
    metric : str or callable, default="euclidean"
        Any metric of :func:`arrayclust.pairwise_distances`, or "precomputed" for a dense or sparse
        matrix of distances. "geo_km" takes latitude and longitude in degrees, and `eps` in
        kilometres. "gower" takes tables of mixed types, with gaps.
    metric_params : dict, optional
        The parameters of the metric.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Ignored; the index is chosen from the metric and the number of columns.
    leaf_size : int, default=30
        Ignored.
    p : float, optional
        The order of the "minkowski" metric; 2 if not given.
    n_jobs : int, optional
        The number of threads. By default, every CPU that the process may use.
    xp : module, str or None, default=None
        Where to compute: an array module, its name, "auto", or None for where `X` is.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        The cluster of each row, or -1 for noise. Clusters are numbered by their first core rows.
    core_sample_indices_ : array of shape (n_core_samples,)
        The core rows, in ascending order.
    components_ : array of shape (n_core_samples, n_features)
        A copy of the core rows.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if `X` had them.

    See Also
    --------
    HDBSCAN, OPTICS : Clusters of differing densities, with no `eps` to choose.

    References
    ----------
    Ester, Kriegel, Sander and Xu, "A density-based algorithm for discovering clusters in large
    spatial databases with noise", KDD 1996.

    Examples
    --------
    >>> from arrayclust import DBSCAN
    >>> X = [[0, 0], [0, 1], [1, 0], [10, 10], [10, 11], [11, 10], [50, 50]]
    >>> model = DBSCAN(eps=1.5, min_samples=3).fit(X)
    >>> model.labels_
    array([ 0,  0,  0,  1,  1,  1, -1])
    >>> model.predict([[11, 11], [5, 5]])
    array([ 1, -1])
    """

    _instead_on_dask = None
    _takes_incomplete_distances = _takes_directed_distances = _takes_sparse_rows = True

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: MetricLike = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        xp: XpLike = None,
        verbose: bool = False,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs
        self.xp = xp
        self.verbose = verbose

    def _work(self, n: float, d: float, fit: bool) -> Work:
        return search_work(n, d) if fit else Work()

    @fitting
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows or, with ``metric="precomputed"``, the square matrix of their distances.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts towards `min_samples`.

        Returns
        -------
        self : DBSCAN
        """
        eps = check_real("eps", self.eps, 0, closed="()")
        min_samples = check_int("min_samples", self.min_samples, 1)
        check_choice("algorithm", self.algorithm, ["auto", "ball_tree", "kd_tree", "brute"])
        check_int("leaf_size", self.leaf_size, 1)
        prepared = self._points(X, sample_weight, fit=True)
        if self.p is not None and (self.metric_params or {}).get("p", self.p) != self.p:
            warnings.warn(
                "Parameter p is found in metric_params. The corresponding parameter from __init__ "
                "is ignored.",
                SyntaxWarning,
                stacklevel=3,
            )
        rows, self._eps = prepared.rows, eps
        self.__dict__.pop("_clustered", None)
        if not rows.is_local:
            return self._fit_on_dask(X, prepared, min_samples)
        labels, is_core = dbscan(prepared.whole(), eps, min_samples, rows.whole().weights)
        (core_rows,) = rows.backend.xp.nonzero(is_core)
        if not core_rows.shape[0] and sample_weight is None:
            check_neighbor_lists(prepared.whole(), min_samples, eps)
        put = rows.input_device.put
        self.labels_, self.core_sample_indices_ = put(labels), put(core_rows)
        self._core_points = put(prepared.whole().take(core_rows).as_floats())
        self._core_labels = put(rows.backend.xp.take(labels, core_rows))
        self.components_ = self._given_core_rows(X, prepared)
        self._metric_state, kept = narrowed(prepared.state, self._core_points)
        self._core_points = put(kept)
        return self

    def _fit_on_dask(self, X: ArrayLike, prepared: Prepared, min_samples: int) -> Self:
        from arrayclust.density.dbscan.distributed import distributed_dbscan

        given = as_rows(X, None, prepared.rows.input_device, finite=False)
        found = distributed_dbscan(prepared.rows, given, prepared.metric, self._eps, min_samples)
        self.labels_, self.core_sample_indices_, self.components_, self._clustered = found
        self._core_points = None
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_clustered", None)  # it lives on the workers
        if issparse(state.get("components_")):
            rows = state["components_"]
            parts = rows.data, rows.indices, rows.indptr
            state["components_"] = parts, rows.shape, isinstance(rows, csr_matrix)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if isinstance(stored := state.get("components_"), tuple):
            parts, shape, is_matrix = stored
            self.components_ = (csr_matrix if is_matrix else csr_array)(parts, shape)

    def _given_core_rows(self, X: Any, prepared: Prepared) -> Any:
        if prepared.is_plain and not issparse(X):
            return self._core_points
        rows = to_host(self.core_sample_indices_)
        if issparse(X):
            return X.tocsr()[rows]
        if isinstance(points := prepared.whole(), MatrixPoints):
            matrix = points.matrix
            found = matrix[rows].toarray() if issparse(matrix) else take_rows(matrix, rows)
            return prepared.rows.input_device.put(found)
        return original_rows(X, prepared, rows)

    @needs_fit
    def predict(self, X: ArrayLike) -> Array:
        """Give each row the lowest-numbered cluster that has a core row within `eps` of it.

        The clusters do not change. On the fitted rows, this reproduces `labels_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            New rows or, with ``metric="precomputed"``, their distances to the fitted rows.

        Returns
        -------
        labels : array of shape (n_queries,)
            The cluster of each row, or -1 if it is out of reach.
        """
        prepared = self._points(X, fit=False)
        if hasattr(self, "_clustered"):
            from arrayclust.density.dbscan.distributed import distributed_labels

            return distributed_labels(self._clustered, prepared.rows, prepared.metric, self._eps)
        if self._core_points is None:
            raise NotFittedError(
                "This DBSCAN was fitted on Dask input and then pickled or copied, which leaves its "
                "core rows on the workers. Fit it again, or predict before you save it."
            )
        cores = self._fitted(self._core_points, prepared)
        labels = prepared.rows.backend.put(self._core_labels)
        return prepared.map(_label_block, cores, labels, self._eps)
