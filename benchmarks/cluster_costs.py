"""What an iteration of KMeans costs on a Dask cluster: ``python -m benchmarks.cluster_costs``.

Each figure is the difference between a long and a short fit. Bytes are all the traffic on the
loopback interface, so nothing else should be using it.
"""

from time import perf_counter
from typing import Any

import numpy as np
import psutil

from arrayclust import KMeans
from benchmarks.data import noise
from benchmarks.suites.scaling import N_WORKERS, on_workers, start_client

N_COLUMNS, N_CLUSTERS = 16, 32
SHORT, LONG = 2, 12
SIZES = [(200_000, 2), (200_000, 8), (200_000, 128), (4_000_000, 8)]


def loopback_bytes() -> int:
    counters = psutil.net_io_counters(pernic=True)
    return sum(counter.bytes_sent for name, counter in counters.items() if name.startswith("lo"))


def fit_cost(X: Any, start: np.ndarray, n_iterations: int) -> tuple[float, int]:
    sent, began = loopback_bytes(), perf_counter()
    model = KMeans(N_CLUSTERS, init=start, max_iter=n_iterations, tol=0, n_jobs=N_WORKERS).fit(X)
    assert model.n_iter_ == n_iterations
    return perf_counter() - began, loopback_bytes() - sent


def per_iteration(X: Any, start: np.ndarray) -> np.ndarray:
    short, long = (np.min([fit_cost(X, start, n) for _ in range(3)], axis=0) for n in (SHORT, LONG))
    return (long - short) / (LONG - SHORT)


def main() -> None:
    start_client()
    print("| Rows | Chunks | In memory | On the cluster | Overhead | Bytes moved | Per chunk |")
    print("|--:|--:|--:|--:|--:|--:|--:|")
    for n_rows, n_chunks in SIZES:
        X = noise(n_rows, N_COLUMNS)
        alone = 1000 * per_iteration(X, X[:N_CLUSTERS])[0]
        seconds, sent = per_iteration(on_workers(X, n_chunks), X[:N_CLUSTERS])
        spread = 1000 * seconds
        times = " | ".join(f"{ms:.1f} ms" for ms in (alone, spread, spread - alone))
        sizes = f"{sent / 1000:,.0f} kB | {sent / n_chunks / 1000:.1f} kB"
        print(f"| {n_rows:,} | {n_chunks} | {times} | {sizes} |", flush=True)


if __name__ == "__main__":
    main()
