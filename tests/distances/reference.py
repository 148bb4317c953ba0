"""Independent answers for the tests of distances, indices and medoids."""

import json
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

R = json.loads(Path(__file__).with_name("r_answers.json").read_text())

METRICS = [
    *[(name, {}) for name in ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine")],
    *[(name, {}) for name in ("correlation", "hamming", "jaccard", "haversine", "geo_km", "gower")],
    *[("minkowski", {"p": p}) for p in (0.5, 3, 2.7)],
]


def sample(metric, n, d=5, seed=0):
    """Rows that suit `metric`."""
    rng = np.random.default_rng(seed)
    if metric in ("haversine", "geo_km"):
        degrees = rng.uniform(-1, 1, (n, 2)) * [90, 180]
        return degrees if metric == "geo_km" else np.radians(degrees)
    if metric in ("hamming", "jaccard"):
        return rng.integers(0, 3, (n, d)).astype(float)
    X = rng.normal(size=(n, d)) + 3 * rng.integers(0, 2, (n, 1))
    if metric == "gower":
        X[:, 1:][rng.random((n, d - 1)) < 0.2] = np.nan
    return X


def distances(X, Y, metric="euclidean", **params):
    X, Y = np.asarray(X, float), np.asarray(Y, float)
    if metric == "geo_km":
        return 6371.0088 * distances(np.radians(X), np.radians(Y), "haversine")
    if metric == "haversine":
        halves = np.sin((X[:, None] - Y) / 2) ** 2
        rings = np.cos(X[:, :1]) * np.cos(Y[:, 0])
        return 2 * np.arcsin(np.sqrt(halves[..., 0] + rings * halves[..., 1]))
    if metric == "gower":
        both = np.vstack([X, Y])
        return np.nanmean(abs(X[:, None] - Y) / (np.nanmax(both, 0) - np.nanmin(both, 0)), axis=2)
    if metric == "jaccard":
        X, Y = X != 0, Y != 0
    return cdist(X, Y, metric, **params)
