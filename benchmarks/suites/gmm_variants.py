"""Gaussian mixtures on rows with gaps, and Bayesian ones: whole fits of a fixed number of steps."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from arrayclust._core.backend import Backend, to_host
from benchmarks.case import Agreement, Case, Job
from benchmarks.data import blobs, noise, nyc_flights
from benchmarks.suites.gmm import agree

STEPS = 20


def with_gaps(n: int, d: int, k: int, share: float) -> np.ndarray:
    return np.where(np.random.default_rng(0).random((n, d)) < share, np.nan, blobs(n, d, k))


def weather() -> np.ndarray:
    columns = ["temp", "dewp", "humid", "wind_dir", "wind_speed", "wind_gust", "pressure"]
    return np.ascontiguousarray(nyc_flights("weather.csv")[columns])


def ours_with_gaps(X: np.ndarray, backend: Backend, k: int) -> Job:
    from arrayclust import GaussianMixture

    model = GaussianMixture(k, covariance_type="diag", max_iter=STEPS, tol=0, random_state=0)
    placed = backend.put(X)
    return Job(lambda: model.fit(placed), lambda fitted: fitted.score(placed))


def stepmix(X: np.ndarray, k: int) -> Job:
    from stepmix import StepMix

    quiet = {"verbose": 0, "progress_bar": 0, "random_state": 0}
    model = StepMix(k, measurement="continuous_nan", max_iter=STEPS, abs_tol=0, **quiet)
    return Job(lambda: model.fit(X), lambda fitted: fitted.score(X))


def as_likely(ours: float, theirs: float) -> Agreement:
    """The starts differ, and so may the maxima."""
    detail = f"mean log-likelihood {ours:.3f} against {theirs:.3f}"
    return Agreement(ours > theirs - 0.01 * abs(theirs), detail)


def gaps_case(name: str, data: Callable[[], Any], k: int) -> Case:
    peers = {"stepmix": partial(stepmix, k=k)}
    return Case(f"gaps-{name}-k{k}", data, partial(ours_with_gaps, k=k), peers, as_likely, 10)


def ours_bayesian(X: np.ndarray, backend: Backend, **options: Any) -> Job:
    from arrayclust import BayesianGaussianMixture

    placed, model = backend.put(X), BayesianGaussianMixture(**options)
    return Job(lambda: model.fit(placed), lambda fitted: to_host(fitted.means_))


def scikit_learn(X: np.ndarray, **options: Any) -> Job:
    from sklearn.mixture import BayesianGaussianMixture

    model = BayesianGaussianMixture(**options)
    return Job(lambda: model.fit(X), lambda fitted: fitted.means_)


def bayesian_case(name: str, data: Callable[[], Any], kind: str, k: int, steps: int) -> Case:
    options = {"n_components": k, "covariance_type": kind, "max_iter": steps}
    options |= {"tol": 0, "random_state": 0}
    peers = {"scikit-learn": partial(scikit_learn, **options)}
    ours = partial(ours_bayesian, **options)
    return Case(f"bayesian-{kind}-{name}-k{k}", data, ours, peers, agree, 10, name == "smoke")


CASES = [
    gaps_case("1kx4", partial(with_gaps, 1000, 4, 3, 0.1), 3),
    gaps_case("weather-26kx7", weather, 4),
    gaps_case("50kx20", partial(with_gaps, 50_000, 20, 5, 0.3), 5),
    bayesian_case("300x4", partial(noise, 300, 4), "full", 5, 100),
    bayesian_case("300x4", partial(noise, 300, 4), "diag", 5, 100),
    bayesian_case("blobs-50kx8", partial(blobs, 50_000, 8, 6), "full", 10, STEPS),
    bayesian_case("blobs-50kx8", partial(blobs, 50_000, 8, 6), "tied", 10, STEPS),
    bayesian_case("blobs-50kx32", partial(blobs, 50_000, 32, 6), "diag", 10, STEPS),
    bayesian_case("smoke", partial(blobs, 2000, 5, 4), "full", 4, 5),
]
