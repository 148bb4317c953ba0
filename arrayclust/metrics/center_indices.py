"""Internal indices that measure from the centers of the clusters."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import Array, XpLike, backend_of, is_dask, resolve_backend, to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.device import on_input_device
from arrayclust._core.threads import thread_limit
from arrayclust.distances import MetricLike, learn_points
from arrayclust.distances.kernels import tiles_of
from arrayclust.distances.names import parse_metric
from arrayclust.distances.points import Points
from arrayclust.metrics.clusters import Clusters, Means, cluster_means, read_clusters
from arrayclust.metrics.kernels import deviations


@takes_tensors
def sum_of_squared_errors(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    include_noise: bool = False,
    xp: XpLike = None,
    n_jobs: int | None = None,
    **metric_params: Any,
) -> float:
    """The sum of the squared distances from the rows to the means of their clusters.

    Under other metrics, a cluster adds the squared distances of all its pairs over its size, which
    is the same number in the Euclidean case.

    Parameters
    ----------
    X, labels, include_noise, xp, n_jobs, **metric_params
        As in `silhouette_score`.
    metric : str or callable, default="euclidean"
        Any metric of ``pairwise_distances``. Other than ``"euclidean"``, they take time quadratic
        in the size of a cluster.

    Returns
    -------
    float
        Lower is tighter; it falls as clusters are added.

    Examples
    --------
    >>> from arrayclust.metrics import sum_of_squared_errors
    >>> sum_of_squared_errors([[0], [2], [8], [10], [50]], [0, 0, 1, 1, -1])
    4.0
    """
    with thread_limit(n_jobs), on_input_device(X):
        clusters = _read(X, labels, metric, metric_params, include_noise, xp)
        if isinstance(clusters, Means):
            return float(clusters.deviations.squares.sum())
        return sum(map(_pair_scatter, clusters.members()), 0.0)


@takes_tensors
def calinski_harabasz_score(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    include_noise: bool = False,
    xp: XpLike = None,
    n_jobs: int | None = None,
    **metric_params: Any,
) -> float:
    """The scatter between clusters over that within them, per degree of freedom. Higher is better.

    The index of Calinski and Harabasz (1974), with scatter as in `sum_of_squared_errors`.

    Parameters
    ----------
    X, labels, include_noise, xp, n_jobs, **metric_params
        As in `silhouette_score`.
    metric : str or callable, default="euclidean"
        Any metric of ``pairwise_distances``. Other than ``"euclidean"``, they take time quadratic
        in the number of rows.

    Returns
    -------
    float
        The pseudo-F ratio. It is 1 if no cluster has any scatter.

    Examples
    --------
    >>> from arrayclust.metrics import calinski_harabasz_score
    >>> calinski_harabasz_score([[0], [2], [8], [10], [50]], [0, 0, 1, 1, -1])
    32.0
    """
    with thread_limit(n_jobs), on_input_device(X):
        clusters = _read(X, labels, metric, metric_params, include_noise, xp)
        clusters.require_several()
        sizes = clusters.sizes
        if isinstance(clusters, Means):
            means = clusters.means - clusters.means[sizes.argmax()]
            between = sizes @ np.sum((means - sizes @ means / sizes.sum()) ** 2, axis=1)
            within = clusters.deviations.squares.sum()
        else:
            within = sum(map(_pair_scatter, clusters.members()))
            between = _pair_scatter(clusters.points.take(clusters.order())) - within
    k, n = len(sizes), sizes.sum()
    return float(between * (n - k) / (within * (k - 1))) if within else 1.0


@takes_tensors
def davies_bouldin_score(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    include_noise: bool = False,
    xp: XpLike = None,
    n_jobs: int | None = None,
    **metric_params: Any,
) -> float:
    """The mean, over clusters, of the worst ratio of two clusters' spreads to their distance.

    A spread is the mean distance to the center: the centroid or, under other metrics, the medoid.
    Lower is better (Davies and Bouldin 1979).

    Parameters
    ----------
    X, labels, include_noise, xp, n_jobs, **metric_params
        As in `silhouette_score`.
    metric : str or callable, default="euclidean"
        Any metric of ``pairwise_distances``. Other than ``"euclidean"``, they take time quadratic
        in the size of a cluster.

    Returns
    -------
    float
        At least 0; infinite if two clusters with any spread have the same center.

    Examples
    --------
    >>> from arrayclust.metrics import davies_bouldin_score
    >>> davies_bouldin_score([[0], [2], [8], [10], [50]], [0, 0, 1, 1, -1])
    0.25
    """
    with thread_limit(n_jobs), on_input_device(X):
        clusters = _read(X, labels, metric, metric_params, include_noise, xp)
        clusters.require_several()
        backend = resolve_backend(xp, backend_of(X))
        if isinstance(clusters, Means):
            centers, totals = Points(backend.put(clusters.means)), clusters.deviations.lengths
        else:
            medoids, sums = zip(*map(_medoid, clusters.members()), strict=True)
            centers = clusters.points.like(backend.xp.stack(medoids))
            totals = np.array(sums)
        spreads, worst = totals / clusters.sizes, []
        for span, tile in tiles_of(centers):
            apart, together = to_host(tile), spreads[span, None] + spreads
            np.fill_diagonal(together[:, span], 0)
            ratios = np.where(together > 0, math.inf, 0)
            worst.append(np.divide(together, apart, out=ratios, where=apart > 0).max(axis=1))
        return float(np.concat(worst).mean())


def _read(
    X: ArrayLike,
    labels: ArrayLike,
    metric: MetricLike,
    params: dict[str, Any],
    include_noise: bool,
    xp: XpLike,
) -> Means | Clusters:
    """The clusters about their means, or all their points if the metric is not Euclidean."""
    if is_dask(X) and parse_metric(metric, params, None)[0] == "euclidean":
        from arrayclust.metrics.distributed import means_of_chunks

        prepared = learn_points(X, None, resolve_backend(xp, backend_of(X)), metric, params)
        return means_of_chunks(prepared.rows, labels, include_noise)
    clusters = read_clusters(X, labels, metric, params, include_noise, xp)
    points, codes, sizes = clusters[:3]
    if points.metric.name != "euclidean":
        return clusters
    means = cluster_means(points.X, codes, sizes)
    return Means(sizes, means, deviations(points.X, codes, means), len(codes))


def _pair_scatter(points: Points) -> float:
    xp = backend_of(points.X).xp
    return sum(float(xp.sum(tile * tile)) for _, tile in tiles_of(points)) / (2 * len(points))


def _medoid(points: Points) -> tuple[Array, float]:
    """The most central point, and the sum of its distances."""
    xp = backend_of(points.X).xp
    sums = np.concat([to_host(xp.sum(tile, axis=1)) for _, tile in tiles_of(points)])
    central = int(np.argmax(sums <= sums.min() * (1 + 1e-12)))
    return points.X[central, :], float(sums[central])
