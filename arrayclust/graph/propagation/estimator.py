"""The AffinityPropagation estimator, and its function."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from arrayclust._core.backend import HOST, Array, XpLike, backend_of, to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.estimator import fitting, needs_fit, public
from arrayclust._core.inputs import numeric_values
from arrayclust._core.memory import require_memory
from arrayclust._core.params import (
    ParameterError,
    Seed,
    check_choice,
    check_flag,
    check_int,
    check_real,
    check_seed,
)
from arrayclust._core.rows import Block, Rows
from arrayclust._core.sparse_estimator import SparseEstimator
from arrayclust.distances.kernels import distances_between
from arrayclust.distances.prepared import learn_points
from arrayclust.graph.propagation.exemplars import (
    Exemplars,
    add_noise,
    is_uniform,
    line_spans,
    median_similarity,
    propagate,
)
from arrayclust.partition.kmeans.kernels import nearest_centers

_AFFINITIES = "euclidean", "precomputed"
_DEGENERATE = (
    "Affinity propagation did not converge, this model may return degenerate cluster centers and "
    "labels."
)
_EMPTY = "Affinity propagation did not converge and this model will not have any cluster centers."
_ADVICE = "Raise damping, for example to 0.9, and max_iter."


def _label_block(block: Block, exemplars: Array) -> Array:
    """`exemplars` are centers, or the numbers of columns of similarities."""
    xp, device = backend_of(exemplars)
    if not exemplars.shape[0]:
        return xp.full(block.X.shape[0], -1, dtype=xp.int64, device=device)
    if exemplars.ndim == 1:
        return xp.argmax(xp.take(block.X, exemplars, axis=1), axis=1)
    return xp.astype(nearest_centers(block, exemplars, False), xp.int64)


@public
class AffinityPropagation(ClusterMixin, SparseEstimator):
    """Clusters around exemplars, which the rows choose among themselves by passing messages.

    It holds three matrices of all pairs: 24 bytes a pair, or 2.4 GB for 10,000 rows.

    Parameters
    ----------
    damping : float, default=0.5
        The share of its last value that a message keeps, from 0.5 to below 1. Raise it if the
        messages oscillate.
    max_iter : int, default=200
        The most iterations.
    convergence_iter : int, default=15
        Stop when the exemplars have been the same for so many iterations.
    copy : bool, default=True
        Ignored: X is never changed.
    preference : float or array-like of shape (n_samples,), optional
        How well each row suits as an exemplar. Higher values give more clusters. By default, the
        median similarity.
    affinity : {"euclidean", "precomputed"}, default="euclidean"
        The similarity is minus the squared distance, or ``X[i, k]`` is that of row i to the
        exemplar k. A given matrix need not be symmetric.
    random_state : int, generator or None, default=None
        The seed of the noise in the last bits of the similarities, which breaks ties.
    xp, n_jobs, verbose
        As for :class:`KMeans`.

    Attributes
    ----------
    cluster_centers_indices_ : array of shape (n_clusters,)
        The rows that are exemplars.
    cluster_centers_ : array of shape (n_clusters, n_features)
        Those rows, unless the similarities were given.
    labels_ : array of shape (n_samples,)
        The cluster of each row; all -1 if no exemplar emerged.
    affinity_matrix_ : array of shape (n_samples, n_samples)
        The similarities, with the noise, and with the preferences on the diagonal.
    n_iter_ : int
        The number of iterations.
    converged_ : bool
        Whether the exemplars settled. If not, `fit` warns.
    n_features_in_, feature_names_in_
        As for :class:`KMeans`.

    See Also
    --------
    KMedoids : A given number of exemplars, for far more rows.
    Leiden : Finds the number of clusters too, from a sparse graph.

    References
    ----------
    Frey and Dueck, "Clustering by passing messages between data points", Science, 2007.

    Examples
    --------
    >>> from arrayclust import AffinityPropagation
    >>> X = [[1, 2], [1, 4], [1, 0], [9, 2], [9, 4], [9, 0]]
    >>> model = AffinityPropagation(random_state=0).fit(X)
    >>> model.cluster_centers_
    array([[1., 2.],
           [9., 2.]])
    >>> model.predict([[0, 0], [8, 4]])
    array([0, 1])
    """

    def __init__(
        self,
        *,
        damping: float = 0.5,
        max_iter: int = 200,
        convergence_iter: int = 15,
        copy: bool = True,
        preference: ArrayLike | None = None,
        affinity: str = "euclidean",
        verbose: bool = False,
        random_state: Seed = None,
        xp: XpLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.damping = damping
        self.max_iter = max_iter
        self.convergence_iter = convergence_iter
        self.copy = copy
        self.preference = preference
        self.affinity = affinity
        self.verbose = verbose
        self.random_state = random_state
        self.xp = xp
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.affinity == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    @fitting
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the exemplars, and label the rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows or, with ``affinity="precomputed"``, a dense square matrix of similarities.
        y : ignored

        Returns
        -------
        self : AffinityPropagation
        """
        damping = check_real("damping", self.damping, 0.5, 1)
        max_iter = check_int("max_iter", self.max_iter, 1)
        patience = check_int("convergence_iter", self.convergence_iter, 1)
        check_flag("copy", self.copy)
        is_given = check_choice("affinity", self.affinity, _AFFINITIES) == "precomputed"
        rng, rows = check_seed(self.random_state), self._checked_rows(X, is_given, fit=True)
        preference = self._given_preference(n := rows.n_rows)
        S = _similarities(rows, is_given)
        preference = np.asarray(median_similarity(S) if preference is None else preference)
        if n == 1 or is_uniform(S, preference):
            message = "All samples have mutually equal similarities. Returning arbitrary cluster "
            warnings.warn(message + "center(s).", stacklevel=3)
            labels = np.arange(n) * (preference.flat[0] > S[0, -1])
            found = Exemplars(np.unique(labels), labels, 0, True)
        else:
            np.fill_diagonal(S, preference)
            add_noise(S, rng)
            found = propagate(S, rows.backend, damping, max_iter, patience)
        if not found.converged:
            outcome = _DEGENERATE if len(found.rows) else _EMPTY
            warnings.warn(f"{outcome} {_ADVICE}", ConvergenceWarning, stacklevel=3)
        put = rows.input_device.put
        self.cluster_centers_indices_, self.labels_ = put(found.rows), put(found.labels)
        self.affinity_matrix_, self.n_iter_, self.converged_ = put(S), found.n_iter, found.converged
        self.__dict__.pop("cluster_centers_", None)
        if not is_given:
            self.cluster_centers_ = put(rows.take(found.rows))
        return self

    def _checked_rows(self, X: Any, is_given: bool, *, fit: bool) -> Rows:
        if is_given and issparse(X):
            raise TypeError(
                "Sparse data was passed for X, but dense data is required with "
                "affinity='precomputed'. Use X.toarray(), or Leiden for a sparse graph."
            )
        return self._rows(X, fit=fit)

    def _given_preference(self, n: int) -> np.ndarray | None:
        if self.preference is None:
            return None
        if not isinstance(self.preference, str | dict):
            values = to_host(numeric_values(self.preference, "preference")).astype(float).ravel()
            if len(values) in (1, n) and np.isfinite(values).all():
                return values
        expected = f"None, a finite number, or one for each of the {n} rows"
        raise ParameterError("preference", expected, self.preference)

    @needs_fit
    def predict(self, X: ArrayLike) -> Array:
        """Give each row the most similar exemplar.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            New rows or, with ``affinity="precomputed"``, their similarities to the fitted rows.

        Returns
        -------
        labels : array of shape (n_queries,)
            All -1, with a warning, if there are no exemplars.
        """
        centers: Any = getattr(self, "cluster_centers_", None)
        rows = self._checked_rows(X, centers is None, fit=False)
        if centers is None:
            exemplars = rows.backend.put(self.cluster_centers_indices_)
        else:
            centers = centers.toarray() if issparse(centers) else centers
            exemplars = rows.backend.put(centers, rows.backend.xp.float64)
        if not exemplars.shape[0]:
            warnings.warn(
                "This model does not have any cluster centers because affinity propagation did not "
                "converge. Labeling every sample as '-1'.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return rows.map(_label_block, exemplars)


def _similarities(rows: Rows, is_given: bool) -> np.ndarray:
    """A new matrix on the host, in Fortran order, if it fits beside the messages."""
    n, backend = rows.n_rows, rows.backend
    if is_given and n != rows.n_columns:
        raise ValueError(
            f"The matrix of similarities must be a square array. Got {(n, rows.n_columns)} instead."
        )
    dtype = np.dtype("f4" if rows.dtype == backend.xp.float32 else "f8")
    job = f"Affinity propagation on {n:,} rows"
    advice = "Fit on a sample and predict the rest, or use KMedoids or Leiden."
    # Off the host, an iteration has temporaries.
    require_memory(n * n * (dtype.itemsize + (16 if backend is HOST else 44)), job, advice, backend)
    require_memory(n * n * dtype.itemsize, job, advice)
    X = rows.whole().X
    if is_given:
        source, S = to_host(X), np.empty((n, n), dtype, order="F")
    else:
        points = learn_points(X, None, backend, "sqeuclidean", None, sparse=True).whole()
        source = S = np.require(to_host(distances_between(points, None, rows.dtype)), None, "W").T
    for span in line_spans(n, n):
        np.multiply(source[:, span], 1 if is_given else -1, out=S[:, span])
        if not is_given and np.isinf(S[:, span].min()):
            raise ValueError(f"The squared distances in X overflow {dtype}. Rescale its columns.")
    return S


@takes_tensors
def affinity_propagation(
    S: ArrayLike, *, return_n_iter: bool = False, **options: Any
) -> tuple[Array, Array] | tuple[Array, Array, int]:
    """The exemplars and labels that `AffinityPropagation` finds from similarities.

    Parameters
    ----------
    S : array-like of shape (n_samples, n_samples)
        The similarity of each row to each possible exemplar.
    return_n_iter : bool, default=False
        Whether to return the number of iterations too.
    **options
        Any other parameters of `AffinityPropagation`.

    Returns
    -------
    cluster_centers_indices : array of shape (n_clusters,)
    labels : array of shape (n_samples,)
    n_iter : int
        Only with `return_n_iter`.

    Examples
    --------
    >>> from arrayclust import affinity_propagation, pairwise_distances
    >>> S = -pairwise_distances([[0], [1], [2], [10], [11], [12]], metric="manhattan")
    >>> affinity_propagation(S, preference=-5, random_state=0)
    (array([1, 4]), array([0, 0, 0, 1, 1, 1]))
    """
    check_flag("return_n_iter", return_n_iter)
    model = AffinityPropagation(affinity="precomputed", **options).fit(S)
    found = model.cluster_centers_indices_, model.labels_
    return (*found, model.n_iter_) if return_n_iter else found
