"""The centroids and medoids that ``store_centers`` asks for."""

import math
from typing import Any

import numpy as np
from scipy.sparse import issparse

from arrayclust._core.backend import backend_of, to_host
from arrayclust._core.grouping import members_by_label
from arrayclust._core.inputs import check_matrix
from arrayclust._core.sparse_rows import SparseRows
from arrayclust.distances.kernels import tiles_of
from arrayclust.distances.metric import SPHERE_RADII
from arrayclust.distances.points import Points


def centers_of(
    kind: str,
    X: Any,
    points: Points,
    labels: np.ndarray,
    strengths: np.ndarray,
    *,
    latitude_first: bool,
) -> dict[str, np.ndarray]:
    """By attribute, the "centroid" or "medoid" of each cluster, or "both"."""
    X = SparseRows(X, None).whole().X if issparse(X) else to_host(check_matrix(X))
    counted = np.where(strengths > 0, labels, -1)
    clusters = members_by_label(counted, int(counted.max()) + 1)
    centers = {}
    if kind != "medoid":
        if (name := points.metric.name) in SPHERE_RADII:
            axes = [0, 1] if latitude_first else [1, 0]
            places = (X.toarray() if issparse(X) else X)[:, axes]
            turn = 360 if name == "geo_km" else math.tau
            means = [_mean_place(places[rows], strengths[rows], turn)[axes] for rows in clusters]
        else:
            means = [strengths[rows] @ X[rows] / strengths[rows].sum() for rows in clusters]
        centers["centroids_"] = np.array(means, X.dtype).reshape(-1, X.shape[1])
    if kind != "centroid":
        chosen = [rows[_medoid(points.take(rows), strengths[rows])] for rows in clusters]
        found = X[np.array(chosen, np.int64)]
        centers["medoids_"] = found.toarray() if issparse(found) else found
    return centers


def _medoid(points: Points, strengths: np.ndarray) -> int:
    """The point with the least sum of distances to the others, each times its strength."""
    factors = backend_of(points.X).put(strengths)
    sums = [to_host(tile @ factors) for _, tile in tiles_of(points)]
    return int(np.argmin(np.concatenate(sums)))


def _mean_place(places: np.ndarray, strengths: np.ndarray, turn: float) -> np.ndarray:
    """The place under the weighted mean of (latitude, longitude) rows on the sphere.

    A full `turn` is 360 or 2 pi. The longitude is written as the rows write theirs.
    """
    latitude, longitude = places.T.astype(np.float64) * (math.tau / turn)
    ring = strengths * np.cos(latitude)
    x, y, z = ring @ np.cos(longitude), ring @ np.sin(longitude), strengths @ np.sin(latitude)
    north, east = np.array([math.atan2(z, math.hypot(x, y)), math.atan2(y, x)]) * (turn / math.tau)
    from_zero = longitude.min() >= 0 and longitude.max() > math.pi * (1 + 1e-6)
    return np.array([north, east % turn if from_zero else east])
