"""AffinityPropagation, which must take scikit-learn's steps to scikit-learn's labels."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from arrayclust._core.backend import to_host
from benchmarks.case import Agreement, Case, Job
from benchmarks.data import blobs


def estimator(library: str, damping: float, X: np.ndarray, backend: Any = None) -> Job:
    placed = backend.put(X) if backend else X
    model = import_module(library).AffinityPropagation(damping=damping, random_state=0)
    return Job(lambda: model.fit_predict(placed), lambda labels: (to_host(labels), model.n_iter_))


def agree(ours: tuple[np.ndarray, int], theirs: tuple[np.ndarray, int]) -> Agreement:
    n_other = np.count_nonzero(ours[0] != theirs[0])
    return Agreement(not n_other, f"{n_other} labels differ; {ours[1]} and {theirs[1]} iterations")


def case(name: str, n_rows: int, damping: float = 0.8, **more: Any) -> Case:
    peers = {"scikit-learn": partial(estimator, "sklearn.cluster", damping)}
    ours = partial(estimator, "arrayclust", damping)
    return Case(name, partial(blobs, n_rows, 8, 10), ours, peers, agree, **more)


CASES = [
    case("smoke", 100, smoke=True),
    case("blobs-150x8", 150),
    case("blobs-600x8", 600, target=5),
    case("blobs-2000x8", 2000, target=5),
    case("defaults-1500x8", 1500, 0.5, target=5),
]
