"""KMeans: 20 steps from one start, and whole default fits."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.case import Agreement, Case, Job
from benchmarks.data import blobs, fashion_mnist, noise, pixels

STEPS = 20
LIBRARIES = {"scikit-learn": "sklearn.cluster", "scikit-learn-intelex": "sklearnex.cluster"}


def inertia(X: np.ndarray, centers: Any) -> float:
    """Measured alike for every contender, on evenly spaced rows."""
    from arrayclust._core.backend import to_host

    rows, centers = X[:: 1 + len(X) // 20_000].astype(float), to_host(centers).astype(float)
    scores = (centers**2).sum(axis=1) - 2 * rows @ centers.T
    return float(((rows - centers[scores.argmin(axis=1)]) ** 2).sum())


def no_worse(ours: float, theirs: float, allowed: float = 1.01) -> Agreement:
    return Agreement(ours <= allowed * theirs, f"inertia {ours / theirs:.5f} of theirs")


def no_worse_on_average(ours: list[float], theirs: list[float]) -> Agreement:
    """Allows for the luck of the seeds: two standard errors of the difference."""
    luck = 2 * np.sqrt((np.var(ours) + np.var(theirs)) / (len(ours) - 1))
    return no_worse(np.mean(ours), np.mean(theirs), 1.01 + luck / np.mean(theirs))


def with_start(data: Callable[[], np.ndarray], k: int) -> tuple[np.ndarray, np.ndarray]:
    X, rng = np.ascontiguousarray(data()), np.random.default_rng(0)
    distinct = np.unique(X[rng.choice(len(X), 8 * k, replace=False)], axis=0)
    return X, rng.permutation(distinct)[:k]


def steps(library: str, data: Any, backend: Any = None, **options: Any) -> Job:
    X, start = data
    placed = backend.put(X) if backend else X
    model = import_module(library).KMeans(len(start), init=start, max_iter=STEPS, tol=0, **options)
    return Job(lambda: model.fit(placed), lambda fitted: inertia(X, fitted.cluster_centers_))


def faiss_steps(data: Any) -> Job:
    import faiss

    # It computes in float32 alone; the conversion is not counted.
    X, start = (array.astype(np.float32) for array in data)
    model = faiss.Kmeans(X.shape[1], len(start), niter=STEPS, max_points_per_centroid=len(X))
    return Job(lambda: model.train(X, init_centroids=start), lambda _: inertia(X, model.centroids))


def default_fits(
    library: str, k: int, n_seeds: int, X: Any, backend: Any = None, **options: Any
) -> Job:
    placed, estimator = backend.put(X) if backend else X, import_module(library).KMeans
    return Job(
        lambda: [estimator(k, random_state=seed, **options).fit(placed) for seed in range(n_seeds)],
        lambda models: [inertia(X, model.cluster_centers_) for model in models],
    )


def peers(job: Callable[..., Job], *args: Any) -> dict[str, Callable[[Any], Job]]:
    return {
        **{name: partial(job, library, *args) for name, library in LIBRARIES.items()},
        "scikit-learn, elkan": partial(job, "sklearn.cluster", *args, algorithm="elkan"),
    }


def step_case(name: str, data: Callable[[], np.ndarray], k: int, target: float) -> Case:
    return Case(
        f"{name} k={k}",
        partial(with_start, data, k),
        partial(steps, "arrayclust"),
        peers(steps) | {"faiss": faiss_steps},
        no_worse,
        target,
    )


def fit_case(name: str, data: Callable[[], Any], k: int, n_seeds: int, target: float) -> Case:
    """faiss is left out: its default fit is 25 steps on a sample, from a random start."""
    ours = partial(default_fits, "arrayclust", k, n_seeds)
    return Case(
        f"fit {name} k={k}",
        data,
        ours,
        peers(default_fits, k, n_seeds),
        no_worse_on_average,
        target,
    )


def retina() -> np.ndarray:
    return pixels()[::2].astype(np.float32)


def fashion(n_rows: int = 70_000) -> np.ndarray:
    return fashion_mnist()[:n_rows].astype(np.float32)


CASES = [
    step_case("pixels 1Mx3 float32", retina, 16, 6),
    step_case("pixels 1Mx3 float32", retina, 256, 6),
    step_case("noise 1Mx4 float64", partial(noise, 10**6, 4), 64, 6),
    step_case("noise 500kx8 float32", partial(noise, 500_000, 8, np.float32), 20, 4),
    step_case("noise 500kx8 float32", partial(noise, 500_000, 8, np.float32), 500, 4),
    step_case("blobs 500kx32 float64", partial(blobs, 500_000, 32, 100), 100, 4),
    step_case("noise 500kx64 float32", partial(noise, 500_000, 64, np.float32), 20, 4),
    step_case("noise 500kx64 float32", partial(noise, 500_000, 64, np.float32), 500, 4),
    step_case("Fashion-MNIST 40kx784 float32", partial(fashion, 40_000), 150, 4),
    step_case("Fashion-MNIST 70kx784 float32", fashion, 100, 2),
    step_case("Fashion-MNIST 70kx784 float32", fashion, 1000, 2),
    fit_case("pixels 262kx3 uint8", partial(pixels, "astronaut"), 64, 2, 3),
    fit_case("blobs 200kx20 float32", partial(blobs, 200_000, 20, 50, np.float32), 50, 8, 3),
    fit_case("Fashion-MNIST 20kx784 float32", partial(fashion, 20_000), 50, 2, 3),
    fit_case("Fashion-MNIST 40kx784 float32", partial(fashion, 40_000), 150, 2, 4),
    fit_case("blobs 300x2 float64", partial(blobs, 300, 2, 5), 8, 20, 2),
    fit_case("noise 300x16 float64", partial(noise, 300, 16), 4, 20, 2),
    Case(
        "smoke",
        partial(with_start, partial(blobs, 5000, 10, 8), 12),
        partial(steps, "arrayclust"),
        {"scikit-learn": partial(steps, "sklearn.cluster")},
        partial(no_worse, allowed=1 + 1e-9),
        smoke=True,
    ),
]
