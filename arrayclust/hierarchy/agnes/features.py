"""Agglomerative nesting of the columns, to reduce their number."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from arrayclust._core.backend import HOST, Array, XpLike, backend_of, to_host
from arrayclust._core.estimator import Estimator, fitting, needs_fit, public
from arrayclust._core.grouping import members_by_label
from arrayclust._core.inputs import numeric_matrix, numeric_values, refuse_non_finite
from arrayclust._core.params import ParameterError, check_int
from arrayclust._core.pieces import in_pieces
from arrayclust._core.rows import Block
from arrayclust._core.threads import parallel_map, spans
from arrayclust.distances import MetricLike, Points
from arrayclust.distances.kernels import distances_between
from arrayclust.distances.metric import SQUARED_EUCLIDEAN
from arrayclust.hierarchy.agnes.estimator import AGNES

# Up to so many clusters, a dense product is quicker than a sparse one.
_DENSE_CLUSTERS = 24
_TALL_ROWS, _TALL_COLUMNS, _BLOCK_CELLS = 10_000, 64, 100_000
_TREE = ("linkage_matrix_", "children_", "distances_", "n_leaves_", "n_connected_components_")


def _is_tall(matrix: Array) -> bool:
    n_rows, n_columns = matrix.shape
    return isinstance(matrix, np.ndarray) and n_columns <= _TALL_COLUMNS and n_rows >= _TALL_ROWS


def _column_distances(matrix: np.ndarray) -> np.ndarray:
    """Summed over blocks that stay in the cache: transposing all of X would take longer."""

    def squares(span: slice) -> np.ndarray:
        columns = np.ascontiguousarray(matrix[span].T, np.float64)
        return distances_between(Points(columns, SQUARED_EUCLIDEAN))

    return np.sqrt(sum(parallel_map(squares, spans(len(matrix), _BLOCK_CELLS // matrix.shape[1]))))


def _pooled(block: Block, labels: np.ndarray, pool: Callable[..., Any], dtype: Any) -> Array:
    X, backend, sizes = block.X, backend_of(block.X), np.bincount(labels)
    if pool is not np.mean:
        values = to_host(X)
        groups = members_by_label(labels, len(sizes))
        return backend.put(np.column_stack([pool(values[:, group], axis=1) for group in groups]))
    xp, divisors = backend.xp, backend.put(sizes, backend.xp.float64)
    if backend is HOST and len(sizes) > _DENSE_CLUSTERS:
        members = csr_array((np.ones(len(labels)), labels, np.arange(len(labels) + 1)))
    else:
        members = xp.astype(backend.put(labels[:, None] == np.arange(len(sizes))), xp.float64)
    means = xp.empty((X.shape[0], len(sizes)), dtype=dtype, device=backend.device)

    def average(span: slice) -> None:
        sums = xp.astype(X[span, :], xp.float64, copy=False) @ members
        means[span, :] = xp.astype(sums / divisors, dtype, copy=False)

    in_pieces(X, average, max(16, 2**17 // X.shape[1]))
    return means


@public
class FeatureAgglomeration(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Cluster the columns as :class:`AGNES` does rows, and pool each cluster into one column.

    Parameters
    ----------
    n_clusters : int or None, default=2
        How many columns `transform` gives. It must be None if `distance_threshold` is given.
    metric, metric_params, linkage, distance_threshold
        As for :class:`AGNES`, between columns.
    connectivity : sparse matrix, array-like or callable, optional
        A square matrix that is nonzero for neighboring columns, or a function of ``X.T``.
    pooling_func : callable, default=numpy.mean
        Called with ``axis=1`` on the columns of a cluster, as a NumPy array.
    memory, compute_full_tree, compute_distances, xp, n_jobs, verbose
        As for :class:`AGNES`.

    Attributes
    ----------
    labels_ : ndarray of shape (n_features,)
        The cluster of each column.
    n_clusters_ : int
    linkage_matrix_, children_, distances_, n_leaves_, n_connected_components_
        As for :class:`AGNES`. The leaves are the columns.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    See Also
    --------
    AGNES : The same tree over the rows.

    References
    ----------
    L. Kaufman and P. J. Rousseeuw, *Finding Groups in Data*, chapter 5, 1990.

    Examples
    --------
    >>> from arrayclust import FeatureAgglomeration
    >>> model = FeatureAgglomeration(n_clusters=2).fit([[1, 3, 20], [2, 4, 30]])
    >>> model.labels_
    array([0, 0, 1])
    >>> model.transform([[5, 7, 40]])
    array([[ 6., 40.]])
    """

    _instead_on_dask = "AGNES on the transpose of a few rows"
    labels_: Array
    n_clusters_: int

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: MetricLike = "euclidean",
        metric_params: dict[str, Any] | None = None,
        linkage: str = "ward",
        distance_threshold: float | None = None,
        connectivity: ArrayLike | Callable[..., ArrayLike] | None = None,
        pooling_func: Callable[..., Any] = np.mean,
        memory: object = None,
        compute_full_tree: bool | str = "auto",
        compute_distances: bool = False,
        xp: XpLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.connectivity = connectivity
        self.pooling_func = pooling_func
        self.memory = memory
        self.compute_full_tree = compute_full_tree
        self.compute_distances = compute_distances
        self.xp = xp
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Build the tree of the columns, and cut it. The model keeps no copy of X.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            With ``metric="precomputed"``, a square matrix of distances between the columns.
        y : ignored

        Returns
        -------
        self
        """
        if not callable(self.pooling_func):
            raise ParameterError("pooling_func", "a function that takes axis=1", self.pooling_func)
        matrix = numeric_matrix(X)
        n, k = matrix.shape[1], self.n_clusters
        if k is not None and check_int("n_clusters", k, 1) > n:
            raise ValueError(f"n_features={n} should be >= n_clusters={k}.")
        self._check_columns(X, fit=True)
        shared = vars(AGNES()).keys() & vars(self).keys()
        tree, columns = AGNES(**{name: getattr(self, name) for name in shared}), matrix.T
        is_plain = self.metric == "euclidean" and not self.metric_params
        if is_plain and self.connectivity is None and _is_tall(matrix):
            distances = _column_distances(matrix)
            if np.isfinite(distances).all():  # or else AGNES finds the cause
                tree, columns = tree.set_params(metric="precomputed"), distances
        try:
            tree.fit(columns)
        except ValueError:
            if self.metric != "precomputed":
                refuse_non_finite(matrix)  # AGNES has named the row as the column
            raise
        for name in ("labels_", "n_clusters_", *_TREE):
            setattr(self, name, getattr(tree, name))
        self._n_features_out = self.n_clusters_
        return self

    @needs_fit
    def transform(self, X: ArrayLike) -> Array:
        """Pool the columns of each cluster.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
        """
        rows = self._rows(X, fit=False)
        rows = rows if self.pooling_func is np.mean else rows.widened()
        return rows.map(_pooled, to_host(self.labels_), self.pooling_func, rows.dtype)

    @needs_fit
    def inverse_transform(self, X: ArrayLike) -> Array:
        """Give each fitted column the value of its cluster.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_clusters) or (n_clusters,)

        Returns
        -------
        ndarray of shape (n_samples, n_features) or (n_features,)
        """
        values = numeric_values(X, "X")
        if tuple(values.shape[-1:]) != (self.n_clusters_,):
            raise ValueError(
                f"X needs a column for each of {self.n_clusters_} clusters; got {values.shape}."
            )
        backend = backend_of(values)
        return backend.xp.take(values, backend.put(self.labels_), axis=-1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
