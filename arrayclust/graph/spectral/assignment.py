"""Three ways from a spectral embedding to labels."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, svd
from scipy.sparse import csr_array

from arrayclust.partition.kmeans.estimator import KMeans

METHODS = ("kmeans", "discretize", "cluster_qr")
_MAX_ROTATIONS = 30


class Assignment(NamedTuple):
    """The `labels`, and a rule for new rows: take the greatest of ``vector @ axes + offsets``."""

    labels: np.ndarray
    axes: np.ndarray
    offsets: np.ndarray


def assign_labels(
    vectors: np.ndarray,
    n_clusters: int,
    rng: np.random.RandomState,
    method: str = "kmeans",
    weights: np.ndarray | None = None,
    n_init: int = 10,
    verbose: bool | int = False,
) -> Assignment:
    """Only "kmeans" reads `n_clusters` and `n_init`. The others give a cluster per column."""
    if method == "kmeans":
        model = KMeans(n_clusters, n_init=n_init, random_state=rng, verbose=verbose)
        labels, centers = model.fit_predict(vectors, sample_weight=weights), model.cluster_centers_
        return Assignment(labels.astype(np.int64), centers.T, -np.square(centers).sum(axis=1) / 2)
    counts = np.ones(len(vectors)) if weights is None else weights
    axes = _pivoted_axes(vectors) if method == "cluster_qr" else _fitted_axes(vectors, counts, rng)
    scores = np.abs(vectors @ axes) if method == "cluster_qr" else vectors @ axes
    return Assignment(scores.argmax(axis=1), axes, np.zeros(axes.shape[1]))


def _nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = svd(matrix, lapack_driver="gesvd")
    return left @ right


def _pivoted_axes(vectors: np.ndarray) -> np.ndarray:
    """Damle, Minden and Ying (2019): the orthogonal axes closest to the most independent rows."""
    pivots = qr(vectors.T, mode="r", pivoting=True)[1][: vectors.shape[1]]
    return _nearest_rotation(vectors[pivots].T)


def _fitted_axes(
    vectors: np.ndarray, weights: np.ndarray, rng: np.random.RandomState
) -> np.ndarray:
    """Yu and Shi (2003): turn the axes toward the rows' directions and relabel, until stable."""
    (n, k), tiny = vectors.shape, np.finfo(np.float64).tiny
    scales = 1 / np.maximum(np.sqrt(weights @ np.square(vectors) / weights.sum()), tiny)
    directions = vectors * scales
    directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), tiny)
    axes, overlaps, row = np.empty((k, k)), np.zeros(n), rng.randint(n)
    for column in range(k):
        axes[:, column] = directions[row]
        overlaps += np.abs(directions @ directions[row])
        row = int(overlaps.argmin())
    labels = np.full(n, -1)
    for _ in range(_MAX_ROTATIONS):
        earlier, labels = labels, (directions @ axes).argmax(axis=1)
        if np.array_equal(earlier, labels):
            break
        axes = _nearest_rotation(
            directions.T @ csr_array((weights, (np.arange(n), labels)), (n, k))
        )
    return scales[:, None] * axes
