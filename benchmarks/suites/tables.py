"""Raw tables: TableEncoder beside the pipeline that users would write, and the way to a report."""

from functools import partial
from typing import Any

import numpy as np

from arrayclust import AutoCluster, TableEncoder, describe
from benchmarks.case import Agreement, Case, Job

AMOUNTS, FLAGS = [f"spent{j}" for j in range(10)], [f"flag{j}" for j in range(6)]
NUMBERS = [f"x{j}" for j in range(6)]


def _customers(n_rows: int) -> Any:
    import pandas as pd

    rng = np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=900).strftime("%d/%m/%Y")
    return pd.DataFrame(
        {name: rng.normal(50, 10, n_rows).clip(10, 90) for name in NUMBERS}
        | {name: rng.lognormal(4, 1, n_rows).round(2) for name in AMOUNTS}
        | {name: rng.integers(2, size=n_rows) for name in FLAGS}
        | {
            "customer": [f"C{number:08}" for number in rng.permutation(n_rows)],
            "since": days[rng.integers(len(days), size=n_rows)],
            "town": pd.Index([f"town {j}" for j in range(40)])[rng.zipf(1.5, n_rows) % 40],
        }
    )


def _ours(table: Any, backend: Any) -> Job:
    return Job(lambda: TableEncoder(prepare=True).fit_transform(table), lambda found: found[:, 0])


def _report(table: Any, backend: Any) -> Job:
    return Job(lambda: describe(table, AutoCluster().fit(table)).to_html(total=AMOUNTS[0]))


def _pipeline(table: Any) -> Job:
    """It is told what each column is."""
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler

    def run() -> Any:
        since = pd.to_datetime(table["since"], dayfirst=True).astype("int64")
        return make_column_transformer(
            (StandardScaler(), [*NUMBERS, "since"]),
            (PowerTransformer(), AMOUNTS),
            ("passthrough", FLAGS),
            (OneHotEncoder(min_frequency=0.01, max_categories=20, sparse_output=False), ["town"]),
        ).fit_transform(table.assign(since=since))

    return Job(run, lambda found: found[:, 0])


def _agree(ours: Any, theirs: Any) -> Agreement:
    gap = float(np.max(np.abs(ours - theirs)))
    return Agreement(gap <= 1e-9, f"the standard scores differ by {gap:.2g}")


CASES = [
    Case(
        f"prepare {n_rows:,} x 25",
        partial(_customers, n_rows),
        _ours,
        {"scikit-learn": _pipeline},
        _agree,
        smoke=n_rows == 500,
    )
    for n_rows in (500, 1000, 100_000)
] + [Case("AutoCluster and report 1M x 25", partial(_customers, 10**6), _report, {}, _agree)]
