"""HDBSCAN against fast_hdbscan and hdbscan, which leave the row itself out of min_samples."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

from arrayclust import HDBSCAN
from arrayclust._core.backend import to_host
from benchmarks.case import Agreement, Case, Job
from benchmarks.data import blobs, documents, fashion_mnist, noise, places


def job(model: Any, X: Any, heights: Callable[[], Any]) -> Job:
    """The answer is the labels and the heights of the hierarchy."""
    return Job(lambda: model.fit_predict(X), lambda labels: (to_host(labels), heights()))


def ours(X: np.ndarray, backend: Any, size: int, k: int) -> Job:
    model = HDBSCAN(size, k)
    return job(model, backend.put(X), lambda: to_host(model.linkage_matrix_)[:, 2])


def fast_hdbscan(X: np.ndarray, size: int, k: int) -> Job:
    import fast_hdbscan

    model = fast_hdbscan.HDBSCAN(min_cluster_size=size, min_samples=k - 1)
    model.fit(X[:2000])  # compiles
    return job(model, X, lambda: model.single_linkage_tree_.to_numpy()[:, 2])


def hdbscan(X: np.ndarray, size: int, k: int) -> Job:
    import hdbscan

    # Its default spanning tree is approximate, and gives other clusters.
    model = hdbscan.HDBSCAN(size, k - 1, core_dist_n_jobs=-1, approx_min_span_tree=False)
    return job(model, X, lambda: model.single_linkage_tree_.to_numpy()[:, 2])


def scikit_learn(X: np.ndarray, size: int, k: int) -> Job:
    import sklearn.cluster

    algorithm = "brute" if X.shape[1] > 20 or X.shape[0] < 1000 else "auto"
    model = sklearn.cluster.HDBSCAN(size, k, algorithm=algorithm, copy=True)
    return job(model, X, lambda: model._single_linkage_tree_["value"])


NAMES = {fast_hdbscan: "fast_hdbscan", hdbscan: "hdbscan", scikit_learn: "scikit-learn"}


def agree(answer: tuple[np.ndarray, np.ndarray], other: tuple[np.ndarray, np.ndarray]) -> Agreement:
    # The heights are unique. The labels also depend on how each library cuts edges of equal weight.
    score = adjusted_rand_score(answer[0], other[0])
    gap = abs(answer[1].sum() / other[1].sum(dtype=np.float64) - 1)
    detail = f"tree weights {gap:.0e} apart; adjusted Rand index {score:.4f}"
    return Agreement(gap < 1e-4 and score > 0.8, detail)


def case(
    name: str, data: Callable[[], np.ndarray], size: int, k: int, *peers: Any, **more: Any
) -> Case:
    jobs = {NAMES[peer]: partial(peer, size=size, k=k) for peer in peers}
    return Case(name, data, partial(ours, size=size, k=k), jobs, agree, **more)


CASES = [
    case("smoke", lambda: blobs(1500, 3, 6), 20, 5, scikit_learn, smoke=True),
    case("blobs-300x2", lambda: blobs(300, 2, 4), 15, 5, fast_hdbscan, hdbscan, scikit_learn),
    case("blobs-150000x2", lambda: blobs(150_000, 2, 20), 500, 10, fast_hdbscan, hdbscan, target=2),
    case("places-234908x2", lambda: places()[:, :2], 50, 50, fast_hdbscan, target=2),
    case("noise-150000x4", lambda: noise(150_000, 4), 5, 5, fast_hdbscan, target=2),
    case(
        "blobs-150000x10-f32", lambda: blobs(150_000, 10, 30, "f4"), 50, 5, fast_hdbscan, target=2
    ),
    case("blobs-1000000x3", lambda: blobs(1_000_000, 3, 30), 1000, 10, fast_hdbscan, target=2),
    case("fashion-4000x784", lambda: fashion_mnist()[:4000], 15, 5, scikit_learn),
    case("wide-blobs-1000x384-f32", lambda: blobs(1000, 384, 8, "f4"), 15, 5, scikit_learn),
    case("wide-blobs-10000x384-f32", lambda: blobs(10_000, 384, 20, "f4"), 15, 5, scikit_learn),
    case("sparse-6000x50000", lambda: documents(6000), 15, 5, scikit_learn),
]
