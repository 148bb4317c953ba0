"""AutoCluster, sweep, describe, DBCV and a plot, beside what users would write for them."""

import io
from functools import partial
from typing import Any

import numpy as np

from arrayclust import AutoCluster, KMeans, describe, metrics, plot, sweep
from benchmarks.case import Agreement, Case, Job
from benchmarks.data import blobs, noise, places

COUNTS = range(2, 12)


def _labelled(n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    X = blobs(n_rows, n_columns, 6)
    return X, KMeans(6, refine=True, random_state=0).fit_predict(X)


def _automatic(X: np.ndarray, backend: Any) -> Job:
    X = backend.put(X)
    return Job(lambda: AutoCluster().fit(X).n_clusters_)


def _our_sweep(X: np.ndarray, backend: Any) -> Job:
    X = backend.put(X)
    return Job(
        lambda: sweep(KMeans(), X, n_clusters=COUNTS),
        lambda result: result.best_params_["n_clusters"],
    )


def _sklearn_loop(X: np.ndarray) -> Job:
    """The same fits and indices, but no stability and no second look."""
    from sklearn import cluster
    from sklearn import metrics as indices

    def score(k: int) -> float:
        labels = cluster.KMeans(k, random_state=0).fit_predict(X)
        indices.davies_bouldin_score(X, labels)
        silhouette = indices.silhouette_score(X, labels, sample_size=5000, random_state=0)
        return silhouette * indices.calinski_harabasz_score(X, labels)

    return Job(lambda: max(COUNTS, key=score))


def _our_description(data: Any, backend: Any) -> Job:
    X, labels = map(backend.put, data)
    return Job(lambda: describe(X, labels), lambda found: found["x0_std"])


def _pandas_groups(data: Any) -> Job:
    import pandas as pd

    frame = pd.DataFrame(data[0])
    return Job(
        lambda: frame.groupby(data[1]).agg(["mean", "std", "min", "max"]),
        lambda found: found[0, "std"].to_numpy(),
    )


def _mixed_table(n_rows: int) -> tuple[Any, np.ndarray]:
    import pandas as pd

    X, labels = _labelled(n_rows, 6)
    table, rng = pd.DataFrame(X).add_prefix("x"), np.random.default_rng(0)
    table["x1"] = table["x1"].mask(rng.random(n_rows) < 0.05)
    table["town"] = np.char.add("town ", (5 * labels + rng.integers(9, size=n_rows)).astype(str))
    table["plan"] = pd.Categorical.from_codes(labels % 3, ["free", "pro", "team"])
    return table, labels


def _our_table(data: Any, backend: Any) -> Job:
    return Job(lambda: describe(*data).to_dict(), lambda found: found["x1_std"])


def _pandas_table(data: Any) -> Job:
    def run() -> Any:
        groups = data[0].groupby(data[1])
        numbers = groups[[f"x{j}" for j in range(6)]].agg(["mean", "std", "min", "max"])
        return numbers, [groups[name].value_counts() for name in ("town", "plan")]

    return Job(run, lambda found: found[0]["x1", "std"].to_numpy())


def _our_dbcv(data: Any, backend: Any) -> Job:
    X, labels = map(backend.put, data)
    return Job(lambda: metrics.dbcv_score(X, labels))


def _our_picture(data: Any, backend: Any) -> Job:
    from matplotlib.figure import Figure

    X, labels = map(backend.put, data)
    return Job(
        lambda: plot.clusters(X, labels, ax=Figure().subplots()).figure.savefig(io.BytesIO())
    )


def _within(tolerance: float) -> Any:
    def agree(ours: Any, theirs: Any) -> Agreement:
        gap = float(np.max(np.abs(ours - theirs)))
        return Agreement(gap <= tolerance, f"differs by {gap:.2g}")

    return agree


CASES = [
    *(
        Case(f"AutoCluster {name}", data, _automatic, {}, _within(0))
        for name, data in {
            "places 10k x 2": lambda: places()[::23][:10_000, :2],
            "blobs 10k x 10": lambda: blobs(10_000, 10, 12),
            "blobs 10k x 90": lambda: blobs(10_000, 90, 30),
            "noise 10k x 50": lambda: noise(10_000, 50),
            "blobs 1M x 10": lambda: blobs(10**6, 10, 12),
        }.items()
    ),
    *(
        Case(
            f"sweep KMeans {name}, k=2..11",
            data,
            _our_sweep,
            {"scikit-learn": _sklearn_loop},
            _within(0),
        )
        for name, data in {
            "300 x 10": lambda: blobs(300, 10, 6),
            "1M x 10": lambda: blobs(10**6, 10, 6),
        }.items()
    ),
    Case(
        "describe 1M x 10",
        lambda: _labelled(10**6, 10),
        _our_description,
        {"pandas": _pandas_groups},
        _within(1e-9),
    ),
    *(
        Case(
            f"describe mixed frame, {n_rows:,} rows",
            partial(_mixed_table, n_rows),
            _our_table,
            {"pandas": _pandas_table},
            _within(1e-9),
        )
        for n_rows in (300, 500_000)
    ),
    # No peer gives the same answer: most edges tie, and each breaks the ties in its own way.
    Case(
        "dbcv 20k x 5",
        lambda: _labelled(20_000, 5),
        _our_dbcv,
        {},
        _within(0),
    ),
    Case(
        "plot.clusters 1M x 10, saved", lambda: _labelled(10**6, 10), _our_picture, {}, _within(0)
    ),
]
