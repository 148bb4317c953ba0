"""Genie and Lumbermark against their authors' packages."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from arrayclust import Genie, Lumbermark
from arrayclust._core.backend import to_host
from benchmarks.case import Agreement, Case, Job
from benchmarks.data import blobs, fashion_mnist, places

PACKAGES = {Genie: "genieclust", Lumbermark: "lumbermark"}


def ours(X: np.ndarray, backend: Any, kind: type, k: int, **params: Any) -> Job:
    placed = backend.put(X)
    return Job(lambda: kind(k, **params).fit_predict(placed), to_host)


def authors(X: np.ndarray, kind: type, k: int) -> Job:
    theirs = getattr(import_module(PACKAGES[kind]), kind.__name__)
    return Job(lambda: theirs(k).fit_predict(X))


def single_linkage(X: np.ndarray) -> Job:
    return Job(lambda: AgglomerativeClustering(6, linkage="single").fit_predict(X))


def agree(labels: np.ndarray, other: np.ndarray) -> Agreement:
    # Ties of mutual reachability, and copies of a row, are settled differently.
    score = adjusted_rand_score(labels, other)
    return Agreement(score > 0.9, f"adjusted Rand index {score:.4f}")


def case(kind: type, name: str, data: Callable[[], np.ndarray], k: int) -> Case:
    peers = {PACKAGES[kind]: partial(authors, kind=kind, k=k)}
    name = f"{kind.__name__.lower()}-{name}"
    return Case(name, data, partial(ours, kind=kind, k=k), peers, agree, target=2)


INPUTS = [
    ("blobs-1000x2", lambda: blobs(1000, 2, 5), 5),
    ("blobs-10000x2", lambda: blobs(10_000, 2, 10), 10),
    ("places-234908x2", lambda: places()[:, :2], 30),
    ("blobs-30000x10", lambda: blobs(30_000, 10, 20), 20),
    ("fashion-4000x784", lambda: fashion_mnist()[:4000], 10),
]
CASES = [
    Case(
        "smoke",
        lambda: blobs(1500, 3, 6),
        partial(ours, kind=Genie, k=6, gini_threshold=1),
        {"scikit-learn": single_linkage},
        agree,
        smoke=True,
    ),
    *(case(kind, *job) for kind in PACKAGES for job in INPUTS),
]
