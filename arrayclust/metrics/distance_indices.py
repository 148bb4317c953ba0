"""Internal indices that look at every pair of rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import Array, XpLike, to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.device import on_input_device
from arrayclust._core.params import Seed
from arrayclust._core.threads import thread_limit
from arrayclust.distances import MetricLike
from arrayclust.metrics.clusters import Clusters, contrast, read_clusters
from arrayclust.metrics.kernels import kernels_for


@takes_tensors
def silhouette_samples(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    include_noise: bool = False,
    xp: XpLike = None,
    n_jobs: int | None = None,
    **metric_params: Any,
) -> Array:
    """Each row's silhouette, (b - a) / max(a, b) (Rousseeuw 1987).

    a is its mean distance to the rest of its cluster, and b the least mean distance to another.

    Parameters
    ----------
    X, labels, metric, include_noise, xp, n_jobs, **metric_params
        As in `silhouette_score`.

    Returns
    -------
    array of shape (n_samples,)
        From -1 to 1; 0 for a row alone in its cluster, and NaN for noise that is left out.

    Examples
    --------
    >>> from arrayclust.metrics import silhouette_samples
    >>> silhouette_samples([[0], [2], [8], [10], [50]], [0, 0, 1, 1, -1]).round(2)
    array([0.78, 0.71, 0.71, 0.78,  nan])
    """
    with thread_limit(n_jobs), on_input_device(X):
        clusters = read_clusters(
            X, labels, metric, metric_params, include_noise, xp, sparse=True, all_pairs=True
        )
        return clusters.input_device.put(_silhouettes(clusters))


@takes_tensors
def silhouette_score(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    sample_size: int | None = None,
    random_state: Seed = None,
    include_noise: bool = False,
    xp: XpLike = None,
    n_jobs: int | None = None,
    **metric_params: Any,
) -> float:
    """The mean silhouette of the rows. Higher is better.

    Parameters
    ----------
    X : array-like or data frame of shape (n_samples, n_features)
        The rows, or their distances if `metric` is ``"precomputed"``.
    labels : array-like of shape (n_samples,)
        The cluster of each row: any integers or strings.
    metric : str or callable, default="euclidean"
        Any metric of ``pairwise_distances``.
    sample_size : int, optional
        Score only a random sample of this many rows.
    random_state : int, RandomState, Generator or None, default=None
        Seeds that sample.
    include_noise : bool, default=False
        Whether the labels -1, -2 and -3 count as clusters. By default, those rows are left out.
    xp : module, str or None, default=None
        Where to compute: an array library, ``"auto"``, or None for where the input is.
    n_jobs : int, optional
        The number of threads; by default, every usable CPU.
    **metric_params
        The metric's parameters.

    Returns
    -------
    float
        From -1 to 1.

    Examples
    --------
    >>> from arrayclust.metrics import silhouette_score
    >>> round(silhouette_score([[0], [2], [8], [10], [50]], [0, 0, 1, 1, -1]), 3)
    0.746
    """
    with thread_limit(n_jobs), on_input_device(X):
        given = X, labels, metric, metric_params, include_noise, xp
        clusters = read_clusters(
            *given, sparse=True, all_pairs=True, sample=(sample_size, random_state)
        )
        return float(np.mean(_silhouettes(clusters)[clusters.labels >= 0]))


@takes_tensors
def dunn_score(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    include_noise: bool = False,
    xp: XpLike = None,
    n_jobs: int | None = None,
    **metric_params: Any,
) -> float:
    """The least distance between clusters over the greatest within one (Dunn 1974).

    Parameters
    ----------
    X, labels, metric, include_noise, xp, n_jobs, **metric_params
        As in `silhouette_score`.

    Returns
    -------
    float
        Higher is better. It is 0 if two clusters share a point, and otherwise infinite if each
        cluster is a single point.

    Examples
    --------
    >>> from arrayclust.metrics import dunn_score
    >>> dunn_score([[0], [2], [8], [10], [50]], [0, 0, 1, 1, -1])
    3.0
    """
    with thread_limit(n_jobs), on_input_device(X):
        clusters = read_clusters(
            X, labels, metric, metric_params, include_noise, xp, sparse=True, all_pairs=True
        )
        clusters.require_several()
        points = clusters.points.take(clusters.order())
        separation, diameter = kernels_for(points).separation_and_diameter(points, clusters.sizes)
    if not diameter:
        return math.inf if separation else 0.0
    return separation / diameter


def _silhouettes(clusters: Clusters) -> np.ndarray:
    clusters.require_several()
    order, sizes = clusters.order(), clusters.sizes
    points = clusters.points.take(order)
    own, other = map(to_host, kernels_for(points).silhouette_terms(points, sizes))
    companions = np.repeat(sizes - 1, sizes)
    own = own / np.maximum(companions, 1)
    values = np.full(len(clusters.labels), np.nan)
    values[order] = contrast(other, own) * (companions > 0)
    return values
