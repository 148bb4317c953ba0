"""Birch from the rows to their labels. All libraries grow the same subclusters."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

from arrayclust._core.backend import to_host
from benchmarks.case import Agreement, Case, Job
from benchmarks.data import blobs

Answer = tuple[int, np.ndarray | None]


def estimator(library: str, threshold: float, X: np.ndarray, backend: Any = None) -> Job:
    placed = backend.put(X) if backend else X
    model = import_module(library).Birch(threshold=threshold, n_clusters=10)
    return Job(
        lambda: model.fit_predict(placed),
        lambda labels: (model.subcluster_centers_.shape[0], to_host(labels)),
    )


def betula(threshold: float, X: np.ndarray) -> Job:
    from betula_cluster import Betula

    tree = {"absorb": "radius", "branching": 50, "leaf_cap": 50, "max_leaves": len(X)}
    model = Betula(10, feature="spherical", method="ward", threshold=threshold**2, **tree)
    # Its last step weighs the subclusters, so its labels are not comparable.
    return Job(lambda: model.fit_predict(X), lambda _: (model.n_leaves_, None))


PEERS = {"betula-cluster": betula, "scikit-learn": partial(estimator, "sklearn.cluster")}


def agree(ours: Answer, theirs: Answer) -> Agreement:
    counts = f"{ours[0]} and {theirs[0]} subclusters"
    if theirs[1] is None:
        return Agreement(ours[0] == theirs[0], counts)
    score = adjusted_rand_score(ours[1], theirs[1])
    return Agreement(ours[0] == theirs[0] and score == 1, f"{counts}; adjusted Rand index {score}")


def case(
    name: str, data: Callable[[], np.ndarray], threshold: float, *peers: str, **more: Any
) -> Case:
    jobs = {peer: partial(PEERS[peer], threshold) for peer in peers}
    return Case(name, data, partial(estimator, "arrayclust", threshold), jobs, agree, **more)


CASES = [
    case("smoke", lambda: blobs(300, 2, 10), 0.5, "scikit-learn", smoke=True),
    case("blobs-300x2", lambda: blobs(300, 2, 10), 0.5, *PEERS),
    case("blobs-3000x4", lambda: blobs(3000, 4, 10), 1.0, *PEERS),
    case("blobs-50000x6", lambda: blobs(50_000, 6, 10), 1.8, *PEERS, target=2),
    case("blobs-10000x128", lambda: blobs(10_000, 128, 10), 11.2, *PEERS),
    case("blobs-1000000x2", lambda: blobs(1_000_000, 2, 10), 0.5, "betula-cluster", target=2),
]
