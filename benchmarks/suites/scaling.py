"""KMeans and DBSCAN on a Dask cluster of worker processes on this machine."""

import atexit
import logging
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.case import Case, Job
from benchmarks.data import blobs, noise
from benchmarks.suites.kmeans import STEPS, inertia, no_worse, with_start

N_WORKERS = 2


def start_client(**options: Any) -> Any:
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=N_WORKERS,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
        **options,
    )
    client = Client(cluster)
    atexit.register(cluster.close)
    atexit.register(client.close)
    return client


def on_workers(X: np.ndarray, n_chunks: int) -> Any:
    """`X` in the workers' memory, dealt out evenly."""
    import dask.array as da
    from distributed import get_client

    client, parts = get_client(), np.array_split(X, n_chunks)
    workers = list(client.nthreads())
    futures = [
        client.scatter(part, workers=[workers[at % len(workers)]], hash=False)
        for at, part in enumerate(parts)
    ]
    return da.concatenate(
        [
            da.from_delayed(*held, X.dtype)
            for held in zip(futures, map(np.shape, parts), strict=True)
        ]
    ).persist()


def fits(library: str, X: np.ndarray, k: int, **options: Any) -> Job:
    estimator = import_module(library).KMeans
    start_client()
    lazy = on_workers(X, 4 * N_WORKERS)
    # The workers import and compile before the clock starts.
    estimator(k, init=X[:k].copy(), max_iter=1).fit(on_workers(X[:8000], 4 * N_WORKERS))
    model = estimator(k, random_state=0, **options)
    return Job(lambda: model.fit(lazy), lambda fitted: inertia(X, fitted.cluster_centers_))


def steps(library: str, data: Any, backend: Any = None) -> Job:
    X, start = data
    return fits(library, X, len(start), init=start, max_iter=STEPS, tol=0)


def default_fit(library: str, k: int, X: np.ndarray, backend: Any = None) -> Job:
    return fits(library, X, k)


def against_dask_ml(
    name: str, data: Callable[[], Any], job: Callable[..., Job], *args: Any
) -> Case:
    peers = {"dask-ml": partial(job, "dask_ml.cluster", *args)}
    return Case(name, data, partial(job, "arrayclust", *args), peers, no_worse, target=3)


def dbscan(X: np.ndarray, backend: Any) -> Job:
    from arrayclust import DBSCAN

    start_client()
    lazy = on_workers(X, 4 * N_WORKERS)
    DBSCAN(0.01).fit(on_workers(X[:8000], 4 * N_WORKERS))
    return Job(lambda: DBSCAN(0.01, min_samples=10).fit(lazy), lambda _: None)


CASES = [
    against_dask_ml(
        "20 steps, noise 2M x 16, k=32",
        partial(with_start, partial(noise, 2_000_000, 16), 32),
        steps,
    ),
    against_dask_ml(
        "20 steps, blobs 4M x 3 float32, k=16",
        partial(with_start, partial(blobs, 4_000_000, 3, 40, np.float32), 16),
        steps,
    ),
    against_dask_ml(
        "default fit, blobs 1M x 32, k=20", partial(blobs, 1_000_000, 32, 20), default_fit, 20
    ),
    against_dask_ml("default fit, blobs 300 x 4, k=3", partial(blobs, 300, 4, 3), default_fit, 3),
    Case("DBSCAN, blobs 5M x 2", partial(blobs, 5_000_000, 2, 20), dbscan, {}, no_worse),
]
