"""Density-based clustering validation."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import XpLike, backend_of, to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.device import on_input_device
from arrayclust._core.params import Seed, check_int
from arrayclust._core.threads import thread_limit
from arrayclust._neighbors import lightest_edges
from arrayclust.distances import MetricLike
from arrayclust.distances.cells import as_table
from arrayclust.distances.points import Points
from arrayclust.metrics.clusters import contrast, read_clusters
from arrayclust.metrics.kernels.density import all_points_core_distances, cluster_trees

# A smaller tree has no internal node.
LEAST_CLUSTER_SIZE = 3


@takes_tensors
def dbcv_score(
    X: ArrayLike,
    labels: ArrayLike,
    *,
    metric: MetricLike = "euclidean",
    n_dimensions: int | None = None,
    sample_size: int | None = None,
    random_state: Seed = None,
    xp: XpLike = None,
    n_jobs: int | None = None,
    **metric_params: Any,
) -> float:
    """How much denser the clusters are inside than the gaps between them. Higher is better.

    Unlike the silhouette, it suits clusters of any shape, and noise lowers it. Each cluster gets a
    spanning tree under mutual reachability. Its sparseness is the heaviest edge between internal
    nodes, and its separation the lightest edge from those to another cluster's. It scores
    (separation - sparseness) / max(separation, sparseness), times its share of all rows.

    Parameters
    ----------
    X : array-like or data frame of shape (n_samples, n_features)
        The rows, or their distances if `metric` is ``"precomputed"``.
    labels : array-like of shape (n_samples,)
        The cluster of each row. -1 is noise, as are clusters of fewer than three rows.
    n_dimensions : int, optional
        The dimension in which density is estimated: by default, the number of columns. It is
        required with ``"precomputed"``.
    sample_size : int, optional
        Score only a random sample of this many of the clustered rows. Time is quadratic in them.
    random_state : int, RandomState, Generator or None, default=None
        Seeds that sample.
    xp : module, str or None, default=None
        Where to compute the separations: an array library, ``"auto"``, or None for where the
        input is. The trees are grown on the CPU.
    metric, n_jobs, **metric_params
        As in `silhouette_score`.

    Returns
    -------
    float
        From -1 to 1.

    References
    ----------
    Moulavi, Jaskowiak, Campello, Zimek and Sander, "Density-based clustering validation", SDM 2014.

    Examples
    --------
    >>> from arrayclust.metrics import dbcv_score
    >>> X = [[0], [1], [2], [11], [12], [13], [40], [70]]
    >>> round(dbcv_score(X, [0, 0, 0, 1, 1, 1, -1, -1]), 3)
    0.659
    """
    with thread_limit(n_jobs), on_input_device(X):
        given = X, labels, metric, metric_params, False, xp
        clusters = read_clusters(*given, sparse=True, sample=(sample_size, random_state))
        if n_dimensions is None and clusters.points.metric.name == "precomputed":
            raise ValueError(
                "With metric='precomputed', pass n_dimensions: the number of columns of the data "
                "that the distances came from."
            )
        if n_dimensions is None and callable(metric) and np.ndim(X) == 1:
            raise ValueError("Texts have no columns, so pass n_dimensions; 2 is a usual choice.")
        n_dimensions = as_table(X).shape[1] if n_dimensions is None else n_dimensions
        clustered_share = clusters.n_clustered / clusters.n_rows
        large = clusters.sizes >= LEAST_CLUSTER_SIZE
        if large.sum() < 2:
            raise ValueError(
                f"DBCV needs 2 or more clusters of at least {LEAST_CLUSTER_SIZE} rows, but the "
                f"labels have {large.sum()}."
            )
        points = clusters.points.take(clusters.order()[np.repeat(large, clusters.sizes)])
        sizes = clusters.sizes[large]
        validities = _validities(points, sizes, check_int("n_dimensions", n_dimensions, 1))
    return float(clustered_share * (validities @ sizes) / clusters.sizes.sum())


def _validities(points: Points, sizes: np.ndarray, n_dimensions: int) -> np.ndarray:
    """The validity index of each cluster, for points that are sorted by cluster."""
    labels, starts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
    cores = all_points_core_distances(points, sizes, n_dimensions)
    # Most edges tie. With the densest rows first, the order of the input does not choose the tree.
    order = np.lexsort((cores, labels))
    points, cores = points.take(order), cores[order]
    edges, weights = cluster_trees(points, sizes, cores)

    internal = np.bincount(edges.ravel()) > 1
    first_edges = starts - np.arange(len(sizes))
    inner = np.where(internal[edges].all(axis=1), weights, -1)
    sparseness = np.maximum.reduceat(inner, first_edges)
    # A star has one internal node and no internal edge.
    sparseness = np.where(sparseness < 0, np.maximum.reduceat(weights, first_edges), sparseness)

    nodes, put = np.flatnonzero(internal), backend_of(points.X).put
    owners = put(labels[nodes].astype(np.int32))
    lightest = to_host(lightest_edges(points.take(nodes), put(cores[nodes]), owners)[1])[:, 0]
    separation = np.minimum.reduceat(lightest, np.searchsorted(nodes, starts))
    return contrast(separation, sparseness)
