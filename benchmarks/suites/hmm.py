"""Hidden Markov models: Baum-Welch steps from the same start, and Viterbi decoding."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from arrayclust._core.backend import Backend, to_host
from benchmarks.case import Agreement, Case, Job
from benchmarks.data import nyc_flights

STEPS = 5
SMALL = "gaussian-one-300-k4"  # the target is for long or many sequences


class Problem(NamedTuple):
    """Observations, and the attributes of the model to start from or to decode with."""

    X: np.ndarray
    lengths: np.ndarray | None
    start: dict[str, np.ndarray]
    name: str
    options: dict[str, Any]


def _chain(k: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    transition = 0.7 * np.eye(k) + 0.3 * rng.dirichlet(np.ones(k), k)
    return {"startprob_": np.full(k, 1 / k), "transmat_": transition}


def made_up(kind: str | None, n: int, k: int, mean_length: int | None = None) -> Problem:
    """Steps of 3 Gaussian columns or, with no `kind`, of 20 symbols, from lingering states."""
    rng = np.random.default_rng(0)
    states = rng.integers(k, size=n)[(rng.random(n) < 0.2).cumsum()]
    lengths = None
    if mean_length:
        lengths = np.diff(np.unique([0, n, *rng.integers(n, size=n // mean_length)]))
    if kind is None:
        symbols = (3 * states + rng.geometric(0.3, n)) % 20
        emission = {"emissionprob_": rng.dirichlet(np.ones(20), k)}
        return Problem(symbols[:, None], lengths, _chain(k, rng) | emission, "CategoricalHMM", {})
    means = rng.normal(0, 2, (k, 3))
    X = means[states] + rng.standard_normal((n, 3))
    emission = {"means_": means + 0.5, "covars_": np.full((k, 3), 2.0)}
    return Problem(X, lengths, _chain(k, rng) | emission, "GaussianHMM", {"covariance_type": kind})


def mixtures(kind: str, n: int, k: int) -> Problem:
    """The same steps, with three Gaussians in each state."""
    X, lengths, start, _, options = made_up(kind, n, k)
    means = start["means_"][:, None] + np.linspace(-0.5, 0.5, 3)[:, None]
    covariances = np.tile(np.eye(3), (k, 3, 1, 1)) if kind == "full" else np.ones((k, 3, 3))
    emission = {"weights_": np.full((k, 3), 1 / 3), "means_": means, "covars_": covariances}
    return Problem(X, lengths, start | emission, "GMMHMM", options | {"n_mix": 3})


def counts(name: str, n: int, k: int, d: int) -> Problem:
    """Poisson counts, or 30 trials, in each step."""
    rng = np.random.default_rng(0)
    states = rng.integers(k, size=n)[(rng.random(n) < 0.2).cumsum()]
    if name == "PoissonHMM":
        rates = rng.gamma(2, 5, (k, d))
        X, emission = rng.poisson(rates[states]), {"lambdas_": rates + 1}
        return Problem(X, None, _chain(k, rng) | emission, name, {})
    shares = rng.dirichlet(np.ones(d), k)
    X, emission = rng.multinomial(30, shares[states]), {"emissionprob_": (shares + 1 / d) / 2}
    return Problem(X, None, _chain(k, rng) | emission, name, {"n_trials": 30})


def departures(k: int) -> Problem:
    """Flights in each hour of a year from three airports."""
    table = nyc_flights("flights.csv.zip")
    hours = table["time_hour"].str[:13].to_numpy().astype("datetime64[h]").astype(int)
    X = np.zeros((np.ptp(hours) + 1, 3), int)
    np.add.at(X, (hours - hours.min(), table["origin"].factorize()[0]), 1)
    emission = {"lambdas_": np.linspace([1.0] * 3, 25, k)}
    return Problem(X, None, _chain(k, np.random.default_rng(0)) | emission, "PoissonHMM", {})


def weather(k: int) -> Problem:
    """Hourly temperature, dew point, humidity and pressure at three airports."""
    table = nyc_flights("weather.csv")
    X = table[["temp", "dewp", "humid", "pressure"]].ffill().bfill().to_numpy()
    means = np.array([part.mean(axis=0) for part in np.array_split(X[X[:, 0].argsort()], k)])
    emission = {"means_": means, "covars_": np.tile(np.cov(X.T), (k, 1, 1))}
    lengths = table.groupby("origin", sort=False).size().to_numpy()
    start = _chain(k, np.random.default_rng(0)) | emission
    return Problem(X, lengths, start, "GaussianHMM", {"covariance_type": "full"})


def _job(library: Any, problem: Problem, X: Any, task: str) -> Job:
    def model() -> Any:
        options = {"n_iter": STEPS, "tol": -np.inf, "init_params": "", "implementation": "scaling"}
        k = len(problem.start["startprob_"])
        made = getattr(library, problem.name)(k, **options | problem.options)
        for name, value in problem.start.items():
            setattr(made, name, value)
        return made

    if task == "fit":
        return Job(lambda: model().fit(X, problem.lengths), lambda fit: to_host(fit.transmat_))
    ready = model()
    return Job(lambda: ready.decode(X, problem.lengths), lambda found: to_host(found[1]))


def ours(problem: Problem, backend: Backend, task: str) -> Job:
    from arrayclust import mixture

    return _job(mixture, problem, backend.put(problem.X), task)


def hmmlearn(problem: Problem, task: str) -> Job:
    from hmmlearn import hmm

    return _job(hmm, problem, problem.X, task)


def agree(our: np.ndarray, their: np.ndarray) -> Agreement:
    if our.ndim == 1:
        # Repeated symbols make paths that tie to within rounding.
        return Agreement((our == their).mean() > 0.98, f"{(our == their).mean():.2%} of states")
    gap = np.abs(our - their).max()
    return Agreement(gap < 1e-6, f"transitions to {gap:.0e}")


def case(task: str, name: str, data: Callable[[], Problem], smoke: bool = False) -> Case:
    peers = {"hmmlearn": partial(hmmlearn, task=task)}
    target = None if smoke or name == SMALL else 10 if name in FAMILIES else 5
    return Case(f"{task}-{name}", data, partial(ours, task=task), peers, agree, target, smoke)


PROBLEMS = {
    "gaussian-one-500k-k4": partial(made_up, "diag", 500_000, 4),
    "gaussian-one-100k-k16": partial(made_up, "diag", 100_000, 16),
    "gaussian-one-20k-k64": partial(made_up, "diag", 20_000, 64),
    "gaussian-5000x20-k8": partial(made_up, "diag", 100_000, 8, 20),
    SMALL: partial(made_up, "diag", 300, 4),
    "categorical-one-500k-k4": partial(made_up, None, 500_000, 4),
    "categorical-one-100k-k16": partial(made_up, None, 100_000, 16),
    "categorical-2000x20-k32": partial(made_up, None, 40_000, 32, 20),
    "weather-3x8700-k6": partial(weather, 6),
}
FAMILIES = {
    "poisson-one-100-k2": partial(counts, "PoissonHMM", 100, 2, 1),
    "poisson-one-200k-k4": partial(counts, "PoissonHMM", 200_000, 4, 1),
    "poisson-departures-k6": partial(departures, 6),
    "multinomial-one-300-k3": partial(counts, "MultinomialHMM", 300, 3, 5),
    "multinomial-one-50k-k4": partial(counts, "MultinomialHMM", 50_000, 4, 10),
    "gmm-diag-one-300-k3": partial(mixtures, "diag", 300, 3),
    "gmm-full-one-30k-k4": partial(mixtures, "full", 30_000, 4),
}
CASES = [
    *(case(task, *named) for named in (PROBLEMS | FAMILIES).items() for task in ("fit", "decode")),
    case("fit", "poisson-smoke", partial(counts, "PoissonHMM", 2000, 3, 2), smoke=True),
    case("fit", "smoke", partial(made_up, "diag", 2000, 4, 100), smoke=True),
]
