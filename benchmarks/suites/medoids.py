"""k-medoids. A peer's time includes its distance matrix, unless both are given one."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

import arrayclust
from benchmarks.case import Agreement, Case, Job
from benchmarks.data import blobs, fashion_mnist, noise

_inertia = attrgetter("inertia_")


def _ours(name: str, k: int, X: np.ndarray, backend: Any, **options: Any) -> Job:
    model, X = getattr(arrayclust, name)(k, random_state=0, **options), backend.put(X)
    return Job(lambda: model.fit(X), _inertia)


def _kmedoids(k: int, X: np.ndarray, method: str = "fasterpam", metric: str = "euclidean") -> Job:
    import kmedoids
    from sklearn.metrics import pairwise_distances

    search = {
        "fasterpam": partial(kmedoids.fasterpam, random_state=0),
        "pam": partial(kmedoids.fastpam1, init="build"),
    }[method]
    if metric == "precomputed":
        return Job(lambda: search(X, k), attrgetter("loss"))
    return Job(lambda: search(pairwise_distances(X, metric=metric), k), attrgetter("loss"))


def _scikit_clarans(name: str, k: int, X: np.ndarray) -> Job:
    import clarans

    return Job(lambda: getattr(clarans, name)(n_clusters=k, random_state=0).fit(X), _inertia)


def _matrix(n: int) -> np.ndarray:
    return arrayclust.pairwise_distances(blobs(n, 8, 4))


def _costs(slack: float, ours: float, theirs: float) -> Agreement:
    return Agreement(ours <= theirs * (1 + slack), f"cost {ours / theirs - 1:+.2%}")


def _pam(name: str, data: Callable[[], Any], k: int, target: Any = 3, **options: Any) -> Case:
    ours, peer = partial(_ours, "KMedoids", k, **options), partial(_kmedoids, k, **options)
    return Case(f"{name}, k = {k}", data, ours, {"kmedoids": peer}, partial(_costs, 0.01), target)


def _clarans(name: str, data: Callable[[], Any], k: int) -> Case:
    peers = {
        f"scikit-clarans {kind}": partial(_scikit_clarans, kind, k)
        for kind in ("CLARANS", "FastCLARANS")
    }
    ours = partial(_ours, "CLARANS", k)
    return Case(f"CLARANS {name}, k = {k}", data, ours, peers, partial(_costs, 1e-9), target=2)


def _alone(name: str, data: Callable[[], Any], k: int, **options: Any) -> Case:
    ours = partial(_ours, "KMedoids", k, **options)
    return Case(f"{name}, k = {k}", data, ours, {}, partial(_costs, 0))


CASES = [
    _pam("KMedoids 300 x 8", lambda: blobs(300, 8, 4), 4, target=None),
    _pam("KMedoids precomputed 300", lambda: _matrix(300), 4, target=None, metric="precomputed"),
    _pam("KMedoids precomputed 5,000", lambda: _matrix(5000), 4, metric="precomputed"),
    _pam("KMedoids 5,000 x 2", lambda: noise(5000, 2), 10),
    _pam("KMedoids 10,000 x 16", lambda: blobs(10_000, 16, 20), 20),
    _pam("KMedoids 10,000 x 8 float32", lambda: noise(10_000, 8, np.float32), 100),
    _pam("KMedoids 20,000 x 50", lambda: blobs(20_000, 50, 10), 10),
    _pam("KMedoids 8,000 x 300", lambda: blobs(8000, 300, 10), 10),
    _pam("KMedoids Fashion-MNIST 10,000", lambda: fashion_mnist()[:10_000], 10),
    _pam("KMedoids manhattan 8,000 x 10", lambda: noise(8000, 10), 5, metric="manhattan"),
    _pam("PAM 5,000 x 10", lambda: blobs(5000, 10, 10), 10, target=None, method="pam"),
    _alone("KMedoids 60,000 x 10", lambda: blobs(60_000, 10, 10), 10),
    _alone("CLARA 1M x 10", lambda: blobs(10**6, 10, 10), 10, method="clara"),
    _clarans("300 x 8", lambda: blobs(300, 8, 4), 4),
    _clarans("5,000 x 2", lambda: blobs(5000, 2, 10), 10),
    _clarans("10,000 x 16", lambda: blobs(10_000, 16, 20), 20),
]
