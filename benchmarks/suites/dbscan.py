"""DBSCAN in few columns, on the globe and in many columns."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

from arrayclust._core.backend import to_host
from benchmarks.case import Agreement, Case, Job
from benchmarks.data import blobs, documents, fashion_mnist, noise, pixels, places

PYPI, SKLEARN, INTELEX, FAISS = "dbscan", "scikit-learn", "scikit-learn-intelex", "faiss"
NARROW, WIDE = [PYPI, SKLEARN], [SKLEARN, INTELEX]


class Answer(NamedTuple):
    labels: np.ndarray
    exact: bool


def estimator(library: str, options: dict[str, Any], X: np.ndarray, backend: Any = None) -> Job:
    placed = backend.put(X) if backend else X
    model = import_module(library).DBSCAN(n_jobs=-1, **options)
    # scikit-learn-intelex measures float32 input in float32.
    exact = library != "sklearnex.cluster"
    return Job(lambda: model.fit_predict(placed), lambda labels: Answer(to_host(labels), exact))


def pypi_dbscan(options: dict[str, Any], X: np.ndarray) -> Job:
    """It has its own border rule and splits some chains. Conversion to float64 is not counted."""
    import dbscan

    X = np.ascontiguousarray(X, np.float64)
    return Job(lambda: dbscan.DBSCAN(X, **options), lambda found: Answer(found[0], exact=False))


def faiss_bits(options: dict[str, Any], X: np.ndarray) -> Job:
    """Only its search for neighbors is counted: not packing the bits, nor the clustering."""
    import faiss

    packed, (n_rows, n_bits) = np.packbits(X, axis=1), X.shape
    index = faiss.IndexBinaryFlat(n_bits)
    index.add(packed)

    def cluster(found: tuple[np.ndarray, ...]) -> Answer:
        starts, _, columns = found
        graph = csr_array((np.ones(len(columns)), columns, starts.astype(int)), (n_rows, n_rows))
        model = DBSCAN(1, min_samples=options["min_samples"], metric="precomputed")
        return Answer(model.fit_predict(graph), exact=True)

    return Job(lambda: index.range_search(packed, int(options["eps"] * n_bits) + 1), cluster)


PEERS: dict[str, Callable[..., Job]] = {
    FAISS: faiss_bits,
    PYPI: pypi_dbscan,
    SKLEARN: partial(estimator, "sklearn.cluster"),
    INTELEX: partial(estimator, "sklearnex.cluster"),
}


def agree(ours: Answer, theirs: Answer) -> Agreement:
    if np.array_equal(ours.labels, theirs.labels):
        return Agreement(True, "the same labels")
    score = adjusted_rand_score(ours.labels, theirs.labels)
    return Agreement(not theirs.exact and score > 0.95, f"adjusted Rand index {score:.4f}")


def case(
    name: str,
    data: Callable[[], np.ndarray],
    eps: float,
    min_samples: int,
    peers: list[str],
    target: float | None = 2,
    smoke: bool = False,
    **more: Any,
) -> Case:
    options = {"eps": eps, "min_samples": min_samples, **more}
    jobs = {peer: partial(PEERS[peer], options) for peer in peers}
    return Case(name, data, partial(estimator, "arrayclust", options), jobs, agree, target, smoke)


def uniform(n_rows: int, n_columns: int) -> np.ndarray:
    return np.random.default_rng(0).random((n_rows, n_columns))


def fingerprints(n_rows: int, n_bits: int) -> np.ndarray:
    """Copies of 30 random rows of bits, each with up to a fifth of them flipped."""
    rng = np.random.default_rng(0)
    flipped = rng.random((n_rows, n_bits)) < rng.uniform(0, 0.2, (n_rows, 1))
    return (rng.random((30, n_bits)) < 0.5)[rng.integers(30, size=n_rows)] ^ flipped


def degrees() -> np.ndarray:
    return np.ascontiguousarray(places()[:, :2])


CASES = [
    case("smoke", lambda: blobs(3000, 3, 6), 0.5, 5, [SKLEARN], None, smoke=True),
    case("blobs-300x2", lambda: blobs(300, 2, 3), 0.5, 5, NARROW, None),
    case("blobs-300x50", lambda: blobs(300, 50, 3), 9.0, 5, WIDE, None),
    case("blobs-200000x2", lambda: blobs(200_000, 2, 20), 0.08, 10, NARROW),
    case("places-234908x2", degrees, 0.2, 10, NARROW),
    case("pixels-262144x3", lambda: pixels("astronaut"), 2.5, 30, [PYPI]),
    case("dense-blobs-1000000x3", lambda: blobs(1_000_000, 3, 12), 1.0, 20, [PYPI]),
    case("noise-400000x4-f32", lambda: noise(400_000, 4, "f4"), 0.2, 8, [PYPI]),
    case("blobs-200000x5", lambda: blobs(200_000, 5, 20), 1.0, 10, [PYPI]),
    case("uniform-500000x2", lambda: uniform(500_000, 2), 0.003, 5, [PYPI]),
    case("uniform-5000000x2", lambda: uniform(5_000_000, 2), 0.003 / 10**0.5, 5, [PYPI]),
    case("all-in-reach-3000000x3", lambda: uniform(3_000_000, 3), 2.0, 5, [], None),
    case("pile-1000000x3", lambda: np.ones((1_000_000, 3)), 0.5, 5, [], None),
    case(
        "haversine-places-234908x2",
        lambda: np.radians(degrees()),
        10 / 6371,
        10,
        [SKLEARN],
        target=20,
        metric="haversine",
    ),
    case("wide-noise-30000x30-f32", lambda: noise(30_000, 30, "f4"), 4.4, 5, WIDE),
    case("wide-blobs-20000x128", lambda: blobs(20_000, 128, 10), 13.5, 10, WIDE),
    case("wide-noise-10000x500-f32", lambda: noise(10_000, 500, "f4"), 28.2, 5, WIDE),
    case("wide-fashion-10000x784", lambda: fashion_mnist()[:10_000].astype("f4"), 1100.5, 5, WIDE),
    case("wide-cosine-10000x384", lambda: noise(10_000, 384), 0.83, 5, [SKLEARN], metric="cosine"),
    case("hamming-6000x384", lambda: fingerprints(6000, 384), 0.12, 5, [FAISS], metric="hamming"),
    case("hamming-20000x256", lambda: fingerprints(20_000, 256), 0.1, 5, [FAISS], metric="hamming"),
    case(
        "sparse-10000x50000", lambda: documents(10_000), 0.62, 5, [SKLEARN], None, metric="cosine"
    ),
]
