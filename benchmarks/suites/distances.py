"""Distance matrices."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from arrayclust import pairwise_distances
from arrayclust._core.backend import to_host
from benchmarks.case import Agreement, Case, Job
from benchmarks.data import blobs, fashion_mnist, noise, nyc_flights, places
from benchmarks.r import r_job

_TEXT = ["carrier", "origin", "dest"]
_NUMBERS = ["month", "dep_delay", "arr_delay", "air_time", "distance"]


def _some_rows(matrix: Any) -> np.ndarray:
    return to_host(matrix[::97, :]).ravel()


def _ours(X: Any, backend: Any, **options: Any) -> Job:
    X = backend.put(X) if isinstance(X, np.ndarray) else X
    return Job(lambda: pairwise_distances(X, xp=backend.xp, **options), _some_rows)


def _cdist(X: np.ndarray, **options: Any) -> Job:
    from scipy.spatial.distance import cdist

    return Job(lambda: cdist(X, X, **options), _some_rows)


def _pdist(X: np.ndarray, **options: Any) -> Job:
    from scipy.spatial.distance import pdist, squareform

    return Job(lambda: squareform(pdist(X, **options)), _some_rows)


def _scikit_learn(X: np.ndarray, **options: Any) -> Job:
    from sklearn import metrics

    return Job(lambda: metrics.pairwise_distances(X, **options), _some_rows)


def _ours_between(pair: np.ndarray, backend: Any, **options: Any) -> Job:
    return _ours(pair[0], backend, Y=backend.put(pair[1]), **options)


def _scikit_learn_between(pair: np.ndarray, **options: Any) -> Job:
    return _scikit_learn(pair[0], Y=pair[1], **options)


def _daisy(frame: Any) -> Job:
    codes = frame.assign(**{name: frame[name].factorize()[0] for name in _TEXT}).to_numpy(float)
    factors = f"X <- as.data.frame(X); X[1:{len(_TEXT)}] <- lapply(X[1:{len(_TEXT)}], factor)"
    answer = "as.matrix(result)[, seq(1, nrow(X), 97)]"
    return r_job("cluster", codes, 'daisy(X, "gower")', answer, factors)


def _agree(ours: np.ndarray, theirs: np.ndarray) -> Agreement:
    error = abs(ours - theirs).max() / theirs.max()
    return Agreement(error < 1e-5, f"off by {error:.0e} of the largest distance")


def _flights(n: int) -> Any:
    return nyc_flights("flights.csv.zip")[_TEXT + _NUMBERS].sample(n, random_state=0)


def _case(name: str, data: Callable[[], Any], peers: str = "all", **options: Any) -> Case:
    known = {"scikit-learn": _scikit_learn, "SciPy cdist": _cdist, "SciPy pdist": _pdist}
    chosen = {key: partial(job, **options) for key, job in known.items() if peers in ("all", key)}
    return Case(name, data, partial(_ours, **options), chosen, _agree, target=2)


def _between(name: str, data: Callable[[], Any], **options: Any) -> Case:
    """From the first half of the rows to the second. The matrix product bounds both sides."""
    ours, peer = partial(_ours_between, **options), partial(_scikit_learn_between, **options)
    return Case(
        name, lambda: np.stack(np.split(data(), 2)), ours, {"scikit-learn": peer}, _agree, 1
    )


CASES = [
    _case("euclidean 300 x 8", lambda: blobs(300, 8, 4)),
    _case("euclidean 8,000 x 3", lambda: noise(8000, 3)),
    _case("euclidean 6,000 x 50 float32", lambda: blobs(6000, 50, 10, np.float32)),
    _case("euclidean 5,000 x 512", lambda: noise(5000, 512), "scikit-learn"),
    _case("euclidean Fashion-MNIST 5,000", lambda: fashion_mnist()[:5000], "scikit-learn"),
    _case("manhattan 5,000 x 20", lambda: noise(5000, 20), metric="cityblock"),
    _case("minkowski 2,000 x 10, p = 2.5", lambda: noise(2000, 10), metric="minkowski", p=2.5),
    _case("cosine 6,000 x 100", lambda: noise(6000, 100), "scikit-learn", metric="cosine"),
    _case(
        "cosine 5,000 x 384 float32",
        lambda: noise(5000, 384, np.float32),
        "scikit-learn",
        metric="cosine",
    ),
    _between("euclidean 2,000 to 2,000 x 1,024", lambda: noise(4000, 1024)),
    _between("euclidean 2,000 to 2,000 x 1,024 float32", lambda: noise(4000, 1024, np.float32)),
    _between("cosine 2,500 to 2,500 x 768", lambda: noise(5000, 768), metric="cosine"),
    _between(
        "cosine 2,500 to 2,500 x 768 float32", lambda: noise(5000, 768, np.float32), metric="cosine"
    ),
    _case("jaccard 3,000 x 200", lambda: noise(3000, 200) > 1, metric="jaccard"),
    _case(
        "haversine places 5,000",
        lambda: np.radians(places()[::40, :2][:5000]),
        "scikit-learn",
        metric="haversine",
    ),
    Case(
        "gower flights 5,000 x 8",
        lambda: _flights(5000),
        partial(_ours, metric="gower"),
        {"R daisy": _daisy},
        _agree,
        target=5,
    ),
    Case("smoke", lambda: noise(200, 20), _ours, {"SciPy cdist": _cdist}, _agree, smoke=True),
]
