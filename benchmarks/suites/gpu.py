"""Jobs sized for a large GPU, against GPU libraries and our own CPU path. They need --xp cupy.

With --threads instead, they time the CPU path alone.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin_min

import arrayclust
from arrayclust._core.backend import HOST, Backend, to_host
from benchmarks import gpu_peers
from benchmarks.case import Agreement, Case, Job
from benchmarks.data import blobs, noise
from benchmarks.gpu_peers import warmed

STEPS = 20
_JUDGED_ROWS = 20_000

Ours = Callable[[Any, Backend], Job]
Peers = dict[str, Callable[[Any], Job]]


def case(name: str, data: Any, ours: Ours, peers: Peers, agree: Any, target: float) -> Case:
    def warm(contender: Callable[..., Job]) -> Callable[..., Job]:
        return lambda *given: warmed(contender(*given))

    gpu = {
        peer: job if peer == "arrayclust on the CPU" else warm(job) for peer, job in peers.items()
    }
    return Case(name, data, warm(ours), {}, agree, target, gpu_peers=gpu)


def fitted(name: str, **parameters: Any) -> Ours:
    def job(X: np.ndarray, backend: Backend) -> Job:
        placed, model = backend.put(X), getattr(arrayclust, name)(**parameters)
        return Job(lambda: model.fit(placed), lambda fit: to_host(fit.labels_))

    return job


def alike(least: float) -> Callable[[np.ndarray, np.ndarray], Agreement]:
    def agree(our: np.ndarray, their: np.ndarray) -> Agreement:
        index = adjusted_rand_score(our, their)
        return Agreement(index >= least, f"adjusted Rand index {index:.6f}")

    return agree


def close(tolerance: float) -> Callable[[Any, Any], Agreement]:
    def agree(our: Any, their: Any) -> Agreement:
        gap = float(np.max(abs(our - their)) / np.max(np.abs(their)))
        return Agreement(gap <= tolerance, f"relative difference {gap:.1e}")

    return agree


def kmeans(name: str, data: Any, k: int, peers: dict[str, Any], target: float) -> Case:
    def ours(X: np.ndarray, backend: Backend) -> Job:
        placed = backend.put(X)
        model = arrayclust.KMeans(k, init=placed[:k, :], max_iter=STEPS, tol=0)
        return Job(lambda: model.fit(placed), lambda fit: (X[-_JUDGED_ROWS:], fit_centers(fit)))

    def fit_centers(fit: Any) -> np.ndarray:
        if fit.n_iter_ != STEPS:
            raise ValueError(f"The fit ended after {fit.n_iter_} steps, but peers take {STEPS}.")
        return to_host(fit.cluster_centers_)

    def agree(our: tuple[np.ndarray, np.ndarray], their: np.ndarray | None) -> Agreement:
        if their is None:
            return Agreement(True, "nothing to compare")
        X = our[0].astype(np.float64)
        labels, gaps = zip(
            *(pairwise_distances_argmin_min(X, c) for c in (our[1], their)), strict=True
        )
        ratio, same = gaps[0] @ gaps[0] / (gaps[1] @ gaps[1]), np.mean(labels[0] == labels[1])
        return Agreement(ratio < 1.03, f"inertia {ratio:.4f} of theirs, {same:.2%} of labels equal")

    bound = {peer: partial(job, k=k, steps=STEPS) for peer, job in peers.items()}
    return case(f"kmeans-{name}-k{k}", data, ours, bound, agree, target)


def dbscan(name: str, data: Any, eps: float) -> Case:
    peers = {"flashlib": gpu_peers.flashlib_dbscan, "cuml": gpu_peers.cuml_dbscan}
    bound = {peer: partial(job, eps=eps, min_samples=10) for peer, job in peers.items()}
    # flashlib keeps 32 neighbors of a row, so its labels may differ.
    ours = fitted("DBSCAN", eps=eps, min_samples=10)
    return case(f"dbscan-{name}", data, ours, bound, alike(0.9), 5)


def gmm(kind: str, n: int, d: int, k: int) -> Case:
    def data() -> np.ndarray:
        """The first k rows, which start the means, are from different blobs."""
        centers = np.random.default_rng(1).uniform(-3, 3, (k, d)).astype(np.float32)
        return centers[np.arange(n) % k] + noise(n, d, np.float32)

    def ours(X: np.ndarray, backend: Backend) -> Job:
        placed = backend.put(X)
        start = {"means_init": X[:k], "weights_init": np.full(k, 1 / k)}
        start["precisions_init"] = (
            np.tile(np.eye(d), (k, 1, 1)) if kind == "full" else np.ones((k, d))
        )
        model = arrayclust.GaussianMixture(k, covariance_type=kind, max_iter=STEPS, tol=0, **start)
        return Job(lambda: model.fit(placed), lambda fit: fit.score(placed))

    def agree(our: float, their: float) -> Agreement:
        return Agreement(our > their - 0.01, f"log-likelihood {our:.4f} against {their:.4f}")

    peers: Peers = {"torchgmm": partial(gpu_peers.torchgmm, kind=kind, k=k, steps=STEPS)}
    return case(f"gmm-{kind}-{n}x{d}-k{k}", data, ours, peers, agree, 5)


def hmm(n_sequences: int, length: int, k: int, steps: int = 5) -> Case:
    means = np.random.default_rng(1).normal(0, 3, (k, 3))
    start = {
        "startprob_": np.full(k, 1 / k),
        "transmat_": 0.5 * np.eye(k) + 0.5 / k,
        "means_": means + 0.3,
        "covars_": np.full((k, 3), 2.0),
    }

    def data() -> np.ndarray:
        rng, n = np.random.default_rng(0), n_sequences * length
        states = rng.integers(k, size=n + 1)[(rng.random(n) < 0.2).cumsum()]
        return (means[states] + noise(n, 3)).astype(np.float32).reshape(n_sequences, length, 3)

    def ours(X: np.ndarray, backend: Backend) -> Job:
        placed = backend.put(X)

        def fit() -> Any:
            model = arrayclust.GaussianHMM(k, n_iter=steps, tol=-np.inf, init_params="")
            for name, value in start.items():
                setattr(model, name, value)
            return model.fit(placed)

        return Job(fit, lambda model: to_host(model.means_))

    peers = {"dynamax": gpu_peers.dynamax}
    if length <= 10_000:  # it steps through a sequence in Python
        peers["pomegranate"] = gpu_peers.pomegranate
    bound = {peer: partial(job, start=start, steps=steps) for peer, job in peers.items()}
    return case(f"hmm-{n_sequences}x{length}-k{k}", data, ours, bound, close(0.02), 2)


def silhouette(X: np.ndarray, backend: Backend) -> Job:
    placed, labels = backend.put(X), (X[:, :4] > 0) @ [1, 2, 4, 8]
    return Job(lambda: arrayclust.metrics.silhouette_score(placed, labels))


def seeds(X: np.ndarray, backend: Backend) -> Job:
    draw = partial(arrayclust.kmeans_plusplus, backend.put(X), 256, random_state=0)
    return Job(draw, lambda found: to_host(found[1]))


def against_cpu(name: str, data: Any, ours: Ours, target: float, agree: Any = None) -> Case:
    peers: Peers = {"arrayclust on the CPU": lambda X: ours(X, HOST)}
    return case(name, data, ours, peers, agree or alike(0.9999), target)


def rows(n: int, d: int, n_blobs: int = 0) -> Callable[[], np.ndarray]:
    return (
        partial(blobs, n, d, n_blobs, np.float32) if n_blobs else partial(noise, n, d, np.float32)
    )


SAME_START = {
    "flashlib": gpu_peers.flashlib_kmeans,
    "flash-kmeans": gpu_peers.flash_kmeans,
    "cuml": gpu_peers.cuml_kmeans,
}
ANY_START = SAME_START | {"fastkmeans": gpu_peers.fastkmeans}
M = 10**6

CASES = [
    # fastkmeans' kernel reads past the end of a row unless the columns are a multiple of 16.
    kmeans("10Mx3", rows(10 * M, 3), 256, SAME_START, 2),
    kmeans("10Mx16", rows(10 * M, 16), 64, ANY_START, 2),
    kmeans("10Mx64", rows(10 * M, 64), 1024, ANY_START, 2),
    kmeans("blobs-10Mx32", rows(10 * M, 32, 50), 256, SAME_START, 2),
    kmeans("bandwidth-10Mx64", rows(10 * M, 64), 16, {"copy": gpu_peers.device_copy}, 1),
    kmeans("1Mx128", rows(M, 128), 4096, ANY_START, 1),
    against_cpu("kmeans++-2Mx32-k256", rows(2 * M, 32, 50), seeds, 1, close(0)),
    dbscan("1Mx2", rows(M, 2, 20), 0.03),
    dbscan("1Mx3", rows(M, 3, 20), 0.15),
    against_cpu("dbscan-10Mx2", rows(10 * M, 2, 20), fitted("DBSCAN", eps=0.01, min_samples=10), 1),
    gmm("full", M, 16, 16),
    gmm("diag", M, 64, 64),
    hmm(1000, 1000, 8),
    hmm(200, 1000, 32),
    hmm(1, M, 4),
    hmm(1, 200_000, 32),
    against_cpu("silhouette-200kx16", rows(200_000, 16, 20), silhouette, 10, close(1e-5)),
    against_cpu(
        "kmedoids-100kx16",
        rows(100_000, 16, 20),
        fitted("KMedoids", n_clusters=20, random_state=0),
        10,
    ),
    against_cpu("meanshift-300kx3", rows(300_000, 3, 20), fitted("MeanShift", bandwidth=1.5), 10),
    against_cpu("hdbscan-1Mx3", rows(M, 3, 20), fitted("HDBSCAN", min_cluster_size=20), 10),
    against_cpu("hdbscan-100kx64", rows(100_000, 64, 20), fitted("HDBSCAN"), 10),
    against_cpu("sting-100Mx2", rows(100 * M, 2, 20), fitted("STING"), 10),
    against_cpu("wavecluster-100Mx2", rows(100 * M, 2, 20), fitted("WaveCluster"), 10),
    against_cpu("optics-200kx2", rows(200_000, 2, 20), fitted("OPTICS"), 1),
    against_cpu("optics-30kx256", rows(30_000, 256, 20), fitted("OPTICS"), 5),
    against_cpu(
        "agnes-20kx512", rows(20_000, 512, 20), fitted("AGNES", n_clusters=20, linkage="average"), 5
    ),
    against_cpu("ward-20kx512", rows(20_000, 512, 20), fitted("AGNES", n_clusters=20), 5),
    against_cpu("diana-8kx512", rows(8000, 512, 20), fitted("DIANA", n_clusters=20), 5),
    against_cpu(
        "clique-2Mx50",
        rows(2 * M, 50, 3),
        fitted("CLIQUE", max_dimensions=2, store_members=False),
        5,
    ),
]
