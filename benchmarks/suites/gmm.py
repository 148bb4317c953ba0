"""Gaussian mixtures: a fixed number of EM steps from the same start, and whole default fits."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from arrayclust._core.backend import Backend, to_host
from benchmarks.case import Agreement, Case, Job
from benchmarks.data import blobs, noise, pixels


def options(X: np.ndarray, kind: str, k: int, steps: int | None) -> dict[str, Any]:
    """With no `steps`, the defaults: a k-means start and as many steps as convergence takes."""
    common = {"n_components": k, "covariance_type": kind, "random_state": 0}
    if steps is None:
        return common
    d = X.shape[1]
    units = {"full": np.tile(np.eye(d), (k, 1, 1)), "tied": np.eye(d), "diag": np.ones((k, d))}
    return common | {
        "weights_init": np.full(k, 1 / k, X.dtype),
        "means_init": X[:: len(X) // k][:k].copy(),
        "precisions_init": (units.get(kind, np.ones(k)) / X.var()).astype(X.dtype),
        "max_iter": steps,
        "tol": 0,
    }


def ours(X: np.ndarray, backend: Backend, **job: Any) -> Job:
    from arrayclust import GaussianMixture

    placed, model = backend.put(X), GaussianMixture(**options(X, **job))
    return Job(lambda: model.fit(placed), lambda fitted: to_host(fitted.means_))


def scikit_learn(X: np.ndarray, **job: Any) -> Job:
    from sklearn.mixture import GaussianMixture

    model = GaussianMixture(**options(X, **job))
    return Job(lambda: model.fit(X), lambda fitted: fitted.means_)


def daal(X: np.ndarray, kind: str, k: int, steps: int) -> Job:
    import daal4py

    start = options(X, kind, k, steps)
    d, variance = X.shape[1], X.var()
    one = np.eye(d, dtype=X.dtype) if kind == "full" else np.ones((1, d), X.dtype)

    def run() -> Any:
        algorithm = daal4py.em_gmm(
            k,
            fptype="float" if X.dtype == np.float32 else "double",
            maxIterations=steps,
            accuracyThreshold=0.0,
            regularizationFactor=1e-6,
            covarianceStorage="full" if kind == "full" else "diagonal",
        )
        weights, means = start["weights_init"][None].copy(), start["means_init"].copy()
        return algorithm.compute(X, weights, means, [one * variance for _ in range(k)])

    return Job(run, lambda result: result.means)


def agree(our_means: np.ndarray, their_means: np.ndarray) -> Agreement:
    gap = np.abs(our_means - their_means).max() / np.abs(their_means).max()
    return Agreement(gap < (1e-2 if our_means.dtype == np.float32 else 1e-4), f"means to {gap:.0e}")


def case(
    name: str,
    data: Callable[[], Any],
    kind: str,
    k: int,
    steps: int | None,
    smoke: bool = False,
    target: float | None = None,
) -> Case:
    job = {"kind": kind, "k": k, "steps": steps}
    against_daal = kind in ("full", "diag") and steps is not None and not smoke
    peer = ("daal4py", daal) if against_daal else ("scikit-learn", scikit_learn)
    peers = {peer[0]: partial(peer[1], **job)}
    target = target or (2 if against_daal else 5)
    return Case(f"{kind}-{name}-k{k}", data, partial(ours, **job), peers, agree, target, smoke)


f32 = np.float32
CASES = [
    case("noise-1Mx4-f64", partial(noise, 1_000_000, 4), "full", 8, 10),
    case("noise-100kx16-f32", partial(noise, 100_000, 16, f32), "full", 16, 10),
    case("noise-100kx32-f64", partial(noise, 100_000, 32), "full", 8, 10),
    case("blobs-100kx12-f64", partial(blobs, 100_000, 12, 64), "full", 64, 10),
    case("pixels-262kx3-f64", lambda: pixels("astronaut") + noise(262_144, 3), "full", 16, 10),
    case("noise-100kx32-f64", partial(noise, 100_000, 32), "diag", 16, 10),
    case("noise-100kx128-f32", partial(noise, 100_000, 128, f32), "diag", 8, 10),
    case("noise-100kx64-f64", partial(noise, 100_000, 64), "diag", 32, 10),
    case("noise-120kx40-f64", partial(noise, 120_000, 40), "diag", 48, 10, target=4),
    case("noise-150kx12-f64", partial(noise, 150_000, 12), "full", 14, 10, target=4),
    case("blobs-150kx12-f64", partial(blobs, 150_000, 12, 14), "full", 14, 10, target=4),
    case("noise-100kx16-f64", partial(noise, 100_000, 16), "tied", 8, 10),
    case("noise-100kx64-f64", partial(noise, 100_000, 64), "spherical", 16, 10),
    case("blobs-100kx8-f32", partial(blobs, 100_000, 8, 16, f32), "spherical", 16, 10),
    *(
        case("defaults-300x4", partial(noise, 300, 4), kind, 3, None)
        for kind in ("full", "tied", "diag", "spherical")
    ),
    case("smoke", partial(blobs, 2000, 5, 4), "full", 4, 5, smoke=True),
]
