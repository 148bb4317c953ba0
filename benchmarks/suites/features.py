"""FeatureAgglomeration: a fit, and the pooled columns."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import cluster
from sklearn.datasets import load_digits
from sklearn.feature_extraction.image import grid_to_graph

from arrayclust import FeatureAgglomeration
from arrayclust._core.backend import to_host
from benchmarks.case import Agreement, Case, Job
from benchmarks.data import fashion_mnist, noise


def ours(X: np.ndarray, backend: Any, **params: Any) -> Job:
    placed = backend.put(X)
    return Job(lambda: FeatureAgglomeration(**params).fit_transform(placed), to_host)


def scikit_learn(X: np.ndarray, **params: Any) -> Job:
    return Job(lambda: cluster.FeatureAgglomeration(**params).fit_transform(X))


def agree(pooled: np.ndarray, other: np.ndarray) -> Agreement:
    error = np.abs(pooled - other).max() / np.abs(other).max()
    return Agreement(bool(error < 1e-6), f"pooled values differ by {error:.1e} of the greatest")


def case(name: str, data: Callable[[], np.ndarray], **params: Any) -> Case:
    peers = {"scikit-learn": partial(scikit_learn, **params)}
    target = None if name == "smoke" else 3
    return Case(name, data, partial(ours, **params), peers, agree, target, smoke=target is None)


CASES = [
    case("smoke", lambda: noise(300, 40), n_clusters=5),
    case("digits-1797x64", lambda: load_digits().data, n_clusters=16),
    case("noise-500000x16", lambda: noise(500_000, 16), n_clusters=4),
    case("noise-200x5000", lambda: noise(200, 5000), n_clusters=50),
    case("fashion-20000x784", lambda: fashion_mnist()[:20_000], n_clusters=50),
    case(
        "fashion-grid-20000x784",
        lambda: fashion_mnist()[:20_000],
        n_clusters=50,
        connectivity=grid_to_graph(28, 28),
    ),
]
