"""KMeans under size limits, and BisectingKMeans."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from operator import attrgetter
from typing import Any

import numpy as np

from benchmarks.case import Case, Job
from benchmarks.data import blobs, noise, places
from benchmarks.suites.kmeans import fashion, no_worse, no_worse_on_average


def limited(path: str, options: dict[str, Any], X: np.ndarray, backend: Any = None) -> Job:
    library, name = path.split(".")
    model = getattr(import_module(library), name)(random_state=0, **options)
    return Job(lambda: model.fit(X), attrgetter("inertia_"))


def limit_case(name: str, data: Callable[[], np.ndarray], k: int, low: int, high: int) -> Case:
    """One start each: the peer's default ten take minutes."""
    options = {"n_clusters": k, "size_min": low, "size_max": high, "n_init": 1}
    peer = partial(limited, "k_means_constrained.KMeansConstrained", options)
    ours = partial(limited, "arrayclust.KMeans", options)
    return Case(f"limits {name} k={k}", data, ours, {"k-means-constrained": peer}, no_worse, 20)


def shards(n_rows: int, k: int) -> Case:
    """Equal sizes, with the default starts. The peer's arcs alone would take gigabytes."""
    options = {"n_clusters": k, "size_min": n_rows // k, "size_max": n_rows // k}
    ours = partial(limited, "arrayclust.KMeans", options)
    return Case(f"shards {n_rows:,}x10 k={k}", partial(blobs, n_rows, 10, 7), ours, {}, no_worse)


def bisecting(library: str, k: int, n_seeds: int, X: Any, backend: Any = None) -> Job:
    placed, estimator = backend.put(X) if backend else X, import_module(library).BisectingKMeans
    return Job(
        lambda: [estimator(k, random_state=seed).fit(placed).inertia_ for seed in range(n_seeds)]
    )


def bisecting_case(name: str, data: Callable[[], Any], k: int, n_seeds: int) -> Case:
    is_smoke = name == "smoke"
    return Case(
        name if is_smoke else f"bisecting {name} k={k}",
        data,
        partial(bisecting, "arrayclust", k, n_seeds),
        {"scikit-learn": partial(bisecting, "sklearn.cluster", k, n_seeds)},
        no_worse_on_average,
        None if is_smoke else 3,
        is_smoke,
    )


CASES = [
    limit_case("blobs 25kx10", partial(blobs, 25_000, 10, 7), 10, 2250, 2750),
    limit_case("noise 25kx2", partial(noise, 25_000, 2), 20, 1250, 1250),
    limit_case("places 25k", lambda: places()[::9, :2][:25_000], 12, 1900, 2300),
    shards(10**6, 50),
    bisecting_case("blobs 300x2", partial(blobs, 300, 2, 5), 8, 20),
    bisecting_case("noise 2000x16", partial(noise, 2000, 16), 8, 10),
    bisecting_case("places", places, 50, 2),
    bisecting_case("blobs 200kx20", partial(blobs, 200_000, 20, 50), 32, 2),
    bisecting_case("Fashion-MNIST 10kx784 float32", partial(fashion, 10_000), 16, 2),
    bisecting_case("smoke", partial(blobs, 2000, 5, 8), 8, 3),
]
