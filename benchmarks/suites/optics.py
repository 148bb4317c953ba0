"""OPTICS against R's dbscan package. Our time includes the xi extraction; R's does not."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from arrayclust import OPTICS
from arrayclust._core.backend import to_host
from benchmarks.case import Agreement, Case, Job
from benchmarks.data import blobs, noise, places
from benchmarks.r import r_job

MIN_SAMPLES = 10


def distances_of(model: Any) -> np.ndarray:
    return np.append(to_host(model.core_distances_), to_host(model.reachability_))


def ours(X: np.ndarray, backend: Any, eps: float) -> Job:
    X = backend.put(X)
    return Job(lambda: OPTICS(min_samples=MIN_SAMPLES, max_eps=eps).fit(X), distances_of)


def r_dbscan(X: np.ndarray, eps: float) -> Job:
    # Given no radius, R takes the greatest core distance.
    call = f"optics(X, eps = {eps if eps < np.inf else 'NULL'}, minPts = {MIN_SAMPLES})"
    return r_job("dbscan", X, call, "c(result$coredist, result$reachdist)")


def scikit_learn(X: np.ndarray, eps: float) -> Job:
    import sklearn.cluster

    model = sklearn.cluster.OPTICS(min_samples=MIN_SAMPLES, max_eps=eps)
    return Job(lambda: model.fit(X), distances_of)


def agree(answer: np.ndarray, other: np.ndarray) -> Agreement:
    # Of equally reachable rows R takes the highest, which changes the ordering and with it some
    # reachabilities.
    cores, reaches = np.isclose(answer, other).reshape(2, -1).mean(axis=1)
    detail = f"{cores:.1%} of core distances and {reaches:.1%} of reachabilities are equal"
    return Agreement(cores > 0.9999 and reaches > 0.5, detail)


def case(
    name: str, data: Callable[[], np.ndarray], eps: float, peer: str = "R dbscan", **more: Any
) -> Case:
    job = {"R dbscan": r_dbscan, "scikit-learn": scikit_learn}[peer]
    return Case(name, data, partial(ours, eps=eps), {peer: partial(job, eps=eps)}, agree, **more)


CASES = [
    case("smoke", lambda: blobs(300, 3, 4), np.inf, "scikit-learn", smoke=True),
    case("blobs-300x2", lambda: blobs(300, 2, 4), np.inf, "scikit-learn"),
    case("noise-50000x2-eps0.05", lambda: noise(50_000, 2), 0.05, target=3),
    case("blobs-50000x3", lambda: blobs(50_000, 3, 20), np.inf, target=3),
    case("noise-50000x5-eps0.5", lambda: noise(50_000, 5), 0.5, target=3),
    case("blobs-50000x16-eps5", lambda: blobs(50_000, 16, 50), 5, target=3),
    case("places-234908x2-eps0.3", lambda: places()[:, :2], 0.3, target=3),
    case("blobs-1000000x2-eps0.03", lambda: blobs(1_000_000, 2, 30), 0.03, target=3),
]
