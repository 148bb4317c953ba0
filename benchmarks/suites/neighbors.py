"""Neighbor graphs against scikit-learn, pynndescent and EVoC, and the approximate tree."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

from arrayclust import HDBSCAN, KNeighborsTransformer, kneighbors_graph
from arrayclust._core.backend import to_host
from benchmarks.case import Agreement, Case, Job
from benchmarks.data import blobs, fashion_mnist, token_vectors

K, TRIAL_ROWS = 15, 1000


def job(X: np.ndarray, search: Callable[[], np.ndarray]) -> Job:
    """`search` lists K + 1 rows for each, itself included. The answer is its recall on a sample."""

    def recall(found: np.ndarray) -> float:
        rows = np.random.default_rng(1).choice(len(X), TRIAL_ROWS, replace=False)
        exact = KNeighborsTransformer().fit(X).kneighbors(X[rows], K + 1, return_distance=False)
        hits = (exact[:, :, None] == found[rows, None]).any(axis=2) & (exact != rows[:, None])
        return hits.sum() / (K * TRIAL_ROWS)

    return Job(search, recall)


def ours(X: np.ndarray, backend: Any, approximate: bool = True) -> Job:
    options: dict[str, Any] = {"include_self": True, "approximate": approximate, "random_state": 0}
    placed = backend.put(X)
    return job(X, lambda: kneighbors_graph(placed, K + 1, **options).indices.reshape(-1, K + 1))


def scikit_learn(X: np.ndarray) -> Job:
    import sklearn.neighbors

    graph = partial(sklearn.neighbors.kneighbors_graph, X, K + 1, include_self=True, n_jobs=-1)
    return job(X, lambda: graph().indices.reshape(-1, K + 1))


def pynndescent(X: np.ndarray) -> Job:
    from pynndescent import NNDescent

    index = partial(NNDescent, X, n_neighbors=K + 1, random_state=0, n_jobs=-1)
    index()  # compiles; a sample would miss the code for large inputs
    return job(X, lambda: index().neighbor_graph[0])


def evoc(X: np.ndarray) -> Job:
    """It measures cosines, so it takes only the cases of unit vectors."""
    from evoc.knn_graph import knn_graph

    knn_graph(X[:3000], n_neighbors=K + 1)  # compiles
    return job(X, lambda: knn_graph(X, n_neighbors=K + 1, random_state=np.random.RandomState(0))[0])


def no_lower_recall(recall: float, other: float) -> Agreement:
    return Agreement(recall >= other, f"recall {recall:.3f} against {other:.3f}")


def hdbscan(X: np.ndarray, backend: Any = None, approximate: bool = False) -> Job:
    model = HDBSCAN(approximate=approximate, random_state=0)
    return Job(partial(model.fit_predict, backend.put(X) if backend else X), to_host)


def same_clusters(labels: np.ndarray, other: np.ndarray) -> Agreement:
    score = adjusted_rand_score(labels, other)
    return Agreement(score >= 0.95, f"adjusted Rand index {score:.4f}")


def images() -> np.ndarray:
    return fashion_mnist()[:60_000].astype(np.float32)


def unit_tokens() -> np.ndarray:
    X = token_vectors()[:120_000].astype(np.float32)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def exact_case(name: str, *shape: int, **more: Any) -> Case:
    data, exact = partial(blobs, *shape, 8), partial(ours, approximate=False)
    return Case(name, data, exact, {"scikit-learn": scikit_learn}, no_lower_recall, **more)


CASES = [
    exact_case("smoke", 2000, 20, smoke=True),
    exact_case("exact-200000x3", 200_000, 3),
    exact_case("exact-20000x384", 20_000, 384),
    Case("fashion-60000x784", images, ours, {"pynndescent": pynndescent}, no_lower_recall, 2),
    Case(
        "tokens-120000x384",
        unit_tokens,
        ours,
        {"pynndescent": pynndescent, "evoc": evoc},
        no_lower_recall,
        2,
    ),
    Case(
        "hdbscan-fashion-60000x784",
        images,
        partial(hdbscan, approximate=True),
        {"exact": hdbscan},
        same_clusters,
        4,
    ),
]
