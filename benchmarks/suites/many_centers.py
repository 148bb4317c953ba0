"""KMeans with thousands of centers: exact steps, the fit in two levels, and one-row predictions."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.case import Agreement, Case, Job
from benchmarks.data import blobs, noise, token_vectors
from benchmarks.suites.kmeans import fashion, inertia, no_worse

STEPS, CALLS = 10, 200
SUPER = "SuperKMeans"


def tokens(step: int = 1) -> np.ndarray:
    return np.ascontiguousarray(token_vectors()[::step], np.float32)


def fit(library: str, k: int, options: dict[str, Any], X: np.ndarray, backend: Any = None) -> Job:
    placed = backend.put(X) if backend else X
    model = import_module(library).KMeans(k, random_state=0, **options)
    return Job(lambda: model.fit(placed), lambda fitted: inertia(X, fitted.cluster_centers_))


def super_kmeans(k: int, X: np.ndarray, *, labels: bool = False, **options: Any) -> Job:
    """Its training returns centers alone. With `labels`, it also labels the rows, as we do."""
    from superkmeans import SuperKMeans

    def run() -> np.ndarray:
        model = SuperKMeans(k, X.shape[1], sampling_fraction=1.0, **options)
        centers = model.train(X)
        if labels:
            model.assign_training_points(X, centers)
        return centers

    return Job(run, partial(inertia, X))


def one_row_calls(data: Any, backend: Any) -> Job:
    from arrayclust import KMeans

    (centers, rows), model = data, KMeans()
    model.cluster_centers_, placed = backend.put(centers), [backend.put(r[None]) for r in rows]
    return Job(lambda: [int(model.predict(row)[0]) for row in placed])


def faiss_calls(data: Any) -> Job:
    import faiss

    centers, rows = data
    index = faiss.IndexFlatL2(centers.shape[1])
    index.add(centers)
    return Job(lambda: [int(index.search(row[None], 1)[1][0, 0]) for row in rows])


_STEPS = {"init": "random", "n_init": 1, "max_iter": STEPS, "tol": 0}


def step_case(name: str, data: Callable[[], np.ndarray], k: int) -> Case:
    flat = partial(super_kmeans, k, hierarchical=False, early_termination=False, iters=STEPS)
    # Both start from random rows, though not the same ones.
    agree = partial(no_worse, allowed=1.005)
    ours = partial(fit, "arrayclust", k, _STEPS)
    return Case(f"{name} k={k}", data, ours, {SUPER: flat}, agree, 2)


def two_level_case(name: str, *, labels: bool) -> Case:
    return Case(
        f"approximate tokens 250kx384 k=5000, {name}",
        tokens,
        partial(fit, "arrayclust", 5000, {"approximate": True}),
        {SUPER: partial(super_kmeans, 5000, hierarchical=True, labels=labels)},
        partial(no_worse, allowed=1.0),
        2,
    )


CASES = [
    step_case("Fashion-MNIST 60kx784", partial(fashion, 60_000), 1200),
    step_case("tokens 63kx384", partial(tokens, 4), 2000),
    two_level_case("the peer labels too", labels=True),
    two_level_case("the peer only trains", labels=False),
    Case(
        f"{CALLS} one-row predictions, 4096x384",
        lambda: (noise(4096, 384, np.float32), noise(CALLS, 384, np.float32, seed=1)),
        one_row_calls,
        {"faiss": faiss_calls},
        lambda ours, theirs: Agreement(ours == theirs, "same labels"),
        1,
    ),
    Case(
        "smoke",
        partial(blobs, 5000, 40, 30),
        partial(fit, "arrayclust", 256, _STEPS),
        {"scikit-learn": partial(fit, "sklearn.cluster", 256, _STEPS)},
        no_worse,
        smoke=True,
    ),
]
