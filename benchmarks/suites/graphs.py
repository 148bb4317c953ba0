"""Leiden against igraph, NetworKit and EVoC; spectral clustering against SciPy's Lanczos."""

import gzip
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score

from arrayclust import Leiden, SpectralClustering
from arrayclust._core.backend import to_host
from arrayclust._neighbors import neighbor_lists
from arrayclust.distances import Points
from benchmarks.case import Agreement, Case, Job
from benchmarks.data import fashion_mnist, noise


def graph_of(X: np.ndarray) -> sparse.csr_array:
    """15 neighbors of each row, with mutual ones weighted 2."""
    rows = neighbor_lists(Points(np.ascontiguousarray(X, np.float32)), 15, approximate="auto").rows
    starts = np.arange(0, rows.size + 1, 15, dtype=np.int32)
    links = sparse.csr_array((np.ones(rows.size), rows.ravel(), starts), (len(X), len(X)))
    return links + links.T


def labeled_fashion() -> tuple[np.ndarray, np.ndarray]:
    folder = Path("/usr/share/datasets/fashion-mnist")
    files = [folder / f"{part}-labels-idx1-ubyte.gz" for part in ("train", "t10k")]
    kinds = [np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=8) for f in files]
    return fashion_mnist().astype(np.float32), np.concatenate(kinds)


def _inner_and_total(graph: sparse.csr_array, labels: Any) -> tuple[np.ndarray, np.ndarray]:
    edges, labels = graph.tocoo(), np.unique(labels, return_inverse=True)[1]
    sources = labels[edges.row]
    inner = np.bincount(sources, edges.data * (sources == labels[edges.col]))
    return inner, np.bincount(sources, edges.data)


def modularity(graph: sparse.csr_array, labels: Any) -> float:
    inner, total = _inner_and_total(graph, labels)
    return inner.sum() / total.sum() - np.square(total / total.sum()).sum()


def association(graph: sparse.csr_array, labels: Any) -> float:
    """The mean share of a cluster's edges that stay in it: 1 less the normalized cut over k."""
    return np.mean(np.divide(*_inner_and_total(graph, labels)))


def no_lower(name: str, slack: float) -> Callable[[float, float], Agreement]:
    return lambda ours, theirs: Agreement(
        ours >= theirs - slack, f"{name} {ours:.4f} against {theirs:.4f}"
    )


def our_leiden(graph: sparse.csr_array, backend: Any) -> Job:
    model = Leiden(affinity="precomputed", resolution=1, random_state=0)
    return Job(lambda: model.fit_predict(graph), partial(modularity, graph))


def igraph(graph: sparse.csr_array) -> Job:
    import igraph

    def run() -> list[int]:
        edges = sparse.triu(graph, format="coo")
        theirs = igraph.Graph(graph.shape[0], np.column_stack(edges.coords))
        return theirs.community_leiden("modularity", edges.data.tolist()).membership

    return Job(run, partial(modularity, graph))


def networkit(graph: sparse.csr_array) -> Job:
    import networkit

    def run() -> list[int]:
        edges = sparse.triu(graph, format="coo")
        ends = tuple(end.astype(np.uint64) for end in edges.coords)
        theirs = networkit.GraphFromCoo((edges.data, ends), graph.shape[0], weighted=True)
        return networkit.community.ParallelLeiden(theirs).run().getPartition().getVector()

    return Job(run, partial(modularity, graph))


def our_labels(data: tuple[np.ndarray, np.ndarray], backend: Any) -> Job:
    X, model = backend.put(data[0]), Leiden(random_state=0)
    return Job(lambda: to_host(model.fit_predict(X)), partial(adjusted_mutual_info_score, data[1]))


def evoc(data: tuple[np.ndarray, np.ndarray]) -> Job:
    from evoc import EVoC

    EVoC().fit(data[0][:3000].copy())  # compiles
    return Job(lambda: EVoC().fit_predict(data[0]), partial(adjusted_mutual_info_score, data[1]))


def our_spectral(graph: sparse.csr_array, backend: Any, k: int) -> Job:
    model = SpectralClustering(k, affinity="precomputed", random_state=0)
    return Job(lambda: model.fit_predict(graph), partial(association, graph))


def lanczos(graph: sparse.csr_array, k: int) -> Job:
    def run() -> np.ndarray:
        scaling = sparse.diags_array(graph.sum(axis=1) ** -0.5)
        # The tolerance is about that of our solver; SciPy's default is far tighter.
        vectors = eigsh(scaling @ graph @ scaling, k, which="LA", tol=1e-5)[1]
        return KMeans(k, n_init=10, random_state=0).fit_predict(scaling @ vectors)

    return Job(run, partial(association, graph))


def leiden_case(name: str, data: Callable[[], np.ndarray]) -> Case:
    peers, agree = {"igraph": igraph, "networkit": networkit}, no_lower("modularity", 0.003)
    return Case(name, lambda: graph_of(data()), our_leiden, peers, agree, target=2)


def spectral_case(name: str, data: Callable[[], np.ndarray], k: int, **more: Any) -> Case:
    ours, peers = partial(our_spectral, k=k), {"scipy": partial(lanczos, k=k)}
    return Case(name, lambda: graph_of(data()), ours, peers, no_lower("association", 0.01), **more)


CASES = [
    spectral_case("smoke", lambda: noise(1500, 2), 4, smoke=True),
    leiden_case("leiden-fashion-70000", fashion_mnist),
    leiden_case("leiden-noise-100000x3", lambda: noise(100_000, 3)),
    Case(
        "labels-fashion-70000x784",
        labeled_fashion,
        our_labels,
        {"evoc": evoc},
        no_lower("AMI", 0),
        target=2,
    ),
    spectral_case("spectral-fashion-70000-k10", fashion_mnist, 10, target=2),
    spectral_case("spectral-fashion-20000-k50", lambda: fashion_mnist()[:20_000], 50, target=2),
]
