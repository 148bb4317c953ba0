"""Whole trees of AGNES and DIANA against fastcluster, quitefastmst, SciPy and R."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import arrayclust
from arrayclust._core.backend import to_host
from benchmarks.case import Agreement, Case, Job
from benchmarks.data import blobs, fashion_mnist, noise, places
from benchmarks.r import r_job

Data = Callable[[], np.ndarray]
TARGETS = {"single": 2, "ward": 4, "centroid": 3, "median": 3, "average": 3, "complete": 3}


def heights(merges: Any) -> np.ndarray:
    return to_host(merges)[:, 2]


def our_tree(X: np.ndarray, backend: Any, linkage: str) -> Job:
    model = arrayclust.DIANA() if linkage == "diana" else arrayclust.AGNES(linkage=linkage)
    X = backend.put(X)
    return Job(lambda: model.fit(X).linkage_matrix_, heights)


def our_five_clusters(X: np.ndarray, backend: Any) -> Job:
    model, X = arrayclust.DIANA(5), backend.put(X)
    return Job(lambda: model.fit_predict(X), to_host)


def matrix(X: np.ndarray, linkage: str) -> Job:
    import fastcluster

    return Job(lambda: fastcluster.linkage(X, linkage), heights)


def vector(X: np.ndarray, linkage: str) -> Job:
    import fastcluster

    return Job(lambda: fastcluster.linkage_vector(X, linkage), heights)


def scipy(X: np.ndarray, linkage: str) -> Job:
    from scipy.cluster import hierarchy

    return Job(lambda: hierarchy.linkage(X, linkage), heights)


def spanning(X: np.ndarray, linkage: str) -> Job:
    """The spanning tree alone, with neither a linkage matrix nor labels."""
    import quitefastmst

    return Job(lambda: quitefastmst.mst_euclid(X), lambda found: found[0])


def r(X: np.ndarray, linkage: str) -> Job:
    return r_job("cluster", X, "diana(X)", "result$height")


NAMES = {
    matrix: "fastcluster",
    vector: "fastcluster (vector)",
    scipy: "SciPy",
    spanning: "quitefastmst",
    r: "R cluster",
}


def agree(ours: np.ndarray, theirs: np.ndarray) -> Agreement:
    ours, theirs = np.sort(ours), np.sort(theirs)
    error = np.max(np.abs(ours - theirs) / np.maximum(ours, 1e-6 * ours[-1]))
    return Agreement(error < 1e-6, f"heights within {error:.0e}")


def case(linkage: str, name: str, data: Data, *peers: Any, **more: Any) -> Case:
    jobs = {NAMES[peer]: partial(peer, linkage=linkage) for peer in peers}
    return Case(f"{linkage}-{name}", data, partial(our_tree, linkage=linkage), jobs, agree, **more)


def target(linkage: str, name: str, data: Data, *peers: Any) -> Case:
    return case(linkage, name, data, *peers, target=TARGETS.get(linkage, 50))


def images(n_rows: int) -> np.ndarray:
    """Fashion-MNIST, with the ties among its integer distances broken."""
    return fashion_mnist()[:n_rows] + noise(n_rows, 784) / 100


CASES = [
    case("ward", "smoke", lambda: blobs(1000, 3, 5), scipy, smoke=True),
    case("average", "smoke", lambda: blobs(1000, 3, 5), scipy, smoke=True),
    case("ward", "300x2", lambda: blobs(300, 2, 4), matrix, vector, scipy),
    case("centroid", "300x10", lambda: noise(300, 10), matrix, vector, scipy),
    case("single", "300x10", lambda: noise(300, 10), matrix, vector, scipy),
    case("ward", "noise-800x300", lambda: noise(800, 300), matrix, scipy),
    case("average", "300x2", lambda: blobs(300, 2, 4), matrix, scipy),
    case("diana", "300x2", lambda: blobs(300, 2, 4), r),
    target("single", "noise-200kx2", lambda: noise(200_000, 2), spanning),
    case("single", "places-235kx2", lambda: places()[:, :2].copy(), spanning, target=4),
    target("single", "blobs-200kx5", lambda: blobs(200_000, 5, 20), spanning),
    target("single", "blobs-200kx10", lambda: blobs(200_000, 10, 50), spanning),
    target("ward", "noise-20kx2", lambda: noise(20_000, 2), vector),
    target("ward", "noise-20kx10", lambda: noise(20_000, 10), matrix, vector),
    target("ward", "blobs-20kx50", lambda: blobs(20_000, 50, 10), matrix, vector),
    target("ward", "fashion-5kx784", lambda: images(5000), matrix),
    target("centroid", "blobs-20kx3", lambda: blobs(20_000, 3, 10), vector),
    target("centroid", "noise-10kx50", lambda: noise(10_000, 50), matrix, vector),
    target("median", "noise-20kx10", lambda: noise(20_000, 10), vector),
    target("median", "fashion-5kx784", lambda: images(5000), matrix),
    target("average", "blobs-10kx2", lambda: blobs(10_000, 2, 10), matrix),
    target("average", "noise-20kx10", lambda: noise(20_000, 10), matrix),
    target("average", "noise-30kx3", lambda: noise(30_000, 3), matrix),
    case("average", "blobs-14kx30", lambda: blobs(14_000, 30, 10), matrix, target=5),
    case("average", "noise-14kx30", lambda: noise(14_000, 30), matrix, target=5),
    target("average", "fashion-5kx784", lambda: images(5000), matrix),
    target("complete", "noise-10kx50", lambda: noise(10_000, 50), matrix),
    target("complete", "blobs-20kx3", lambda: blobs(20_000, 3, 10), matrix),
    target("diana", "blobs-1500x3", lambda: blobs(1500, 3, 5), r),
    target("diana", "noise-1500x30", lambda: noise(1500, 30), r),
    target("diana", "blobs-4000x10", lambda: blobs(4000, 10, 5), r),
    case("ward", "noise-300kx3", lambda: noise(300_000, 3)),
    case("single", "noise-1Mx3", lambda: noise(1_000_000, 3)),
    Case("diana-5-clusters-40kx3", lambda: noise(40_000, 3), our_five_clusters, {}, agree),
    Case("diana-5-clusters-12kx200", lambda: noise(12_000, 200), our_five_clusters, {}, agree),
]
