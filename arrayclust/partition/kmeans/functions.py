"""K-means and its seeding as functions, under scikit-learn's names."""

from typing import Any

from numpy.typing import ArrayLike
from scipy.sparse import issparse

from arrayclust._core.alignment import aligned
from arrayclust._core.as_rows import as_rows
from arrayclust._core.backend import Array, XpLike, backend_of, resolve_backend
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.device import on_input_device
from arrayclust._core.params import Seed, check_flag, check_int, check_seed
from arrayclust._core.rows import Rows
from arrayclust._core.sparse_rows import SparseRows
from arrayclust._core.threads import thread_limit
from arrayclust.distances.metric import EUCLIDEAN
from arrayclust.distances.prepared import require_in_range
from arrayclust.partition.kmeans import seeding
from arrayclust.partition.kmeans.center_model import check_center_count
from arrayclust.partition.kmeans.estimator import KMeans


def k_means(
    X: object,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    return_n_iter: bool = False,
    **options: Any,
) -> tuple[Any, ...]:
    """Fit `KMeans`, and return its results.

    Parameters
    ----------
    X, sample_weight
        As in `KMeans.fit`.
    n_clusters : int
        The number of centers.
    return_n_iter : bool, default=False
        Whether to return the number of iterations too.
    **options
        Any other parameters of `KMeans`.

    Returns
    -------
    tuple
        ``cluster_centers_``, ``labels_``, ``inertia_`` and, if asked for, ``n_iter_``.

    Examples
    --------
    >>> from arrayclust import k_means
    >>> k_means([[1], [3], [9]], 2, init=[[0], [10]])[1:]
    (array([0, 0, 1], dtype=int32), 2.0)
    """
    check_flag("return_n_iter", return_n_iter)
    model = KMeans(n_clusters, **options).fit(X, sample_weight=sample_weight)
    results = model.cluster_centers_, model.labels_, model.inertia_
    return (*results, model.n_iter_) if return_n_iter else results


@takes_tensors
def kmeans_plusplus(
    X: object,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    x_squared_norms: ArrayLike | None = None,
    random_state: Seed = None,
    n_local_trials: int | None = None,
    xp: XpLike = None,
    n_jobs: int | None = None,
) -> tuple[Array, Array]:
    """Choose well-spread rows by greedy k-means++, as `KMeans` does for up to 1,000 centers.

    Parameters
    ----------
    X, sample_weight
        As in `KMeans.fit`.
    n_clusters : int
        The number of rows to choose.
    x_squared_norms : optional
        Ignored, since distances come from differences.
    n_local_trials : int, optional
        The candidates per round; by default ``2 + int(log(n_clusters))``. 1 is plain k-means++.
    random_state, xp, n_jobs
        As in `KMeans`.

    Returns
    -------
    centers : array of shape (n_clusters, n_features)
        The chosen rows.
    indices : array of shape (n_clusters,)
        Their numbers.

    Examples
    --------
    >>> from arrayclust import kmeans_plusplus
    >>> kmeans_plusplus([[0], [1], [50]], 2, random_state=0)[1]
    array([1, 2])
    """
    if n_local_trials is not None:
        check_int("n_local_trials", n_local_trials, 1)
    backend = resolve_backend(xp, backend_of(X))
    sample_weight = aligned(sample_weight, X, "sample_weight")
    with thread_limit(n_jobs), on_input_device(X):
        rng = check_seed(random_state)
        if issparse(X):
            rows: Rows = SparseRows(X, sample_weight)
        else:
            rows = as_rows(X, sample_weight, backend, finite=False)
            require_in_range(rows, EUCLIDEAN, fit=True, scaled=False)
        count = check_center_count(n_clusters, rows)
        indices = seeding.kmeans_plusplus(rows, count, rng, n_trials=n_local_trials)[1]
        return rows.input_device.put(rows.take(indices)), rows.input_device.put(indices)
