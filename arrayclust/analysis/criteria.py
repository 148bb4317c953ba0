"""Which row of a sweep is the best."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

Columns = dict[str, np.ndarray]
Scorer = Callable[[Any, np.ndarray], float]

# Rows contend only if their silhouette is within this share of the best one.
_SILHOUETTE_SLACK = 0.25
# A cluster of most rows is believed only if it stands this clear, and the others are no crumbs.
_CLEAR_DBCV = 0.7
_LEAST_REST = 0.05


class Criterion(NamedTuple):
    """`scores` are higher for better rows. `column` is the one that shows them."""

    description: str
    scores: Callable[[Columns], np.ndarray]
    column: str = "score"


def _by_column(name: str, sign: int) -> Criterion:
    word = "highest" if sign > 0 else "lowest"
    return Criterion(f"the {word} {name}", lambda table: sign * table[name], name)


BY_COLUMN = {
    **{name: _by_column(name, -1) for name in ("bic", "davies_bouldin")},
    **{n: _by_column(n, 1) for n in ("silhouette", "calinski_harabasz", "dbcv", "stability")},
}


def _compactness(table: Columns, n_columns: int) -> np.ndarray:
    """The silhouette alone joins the two nearest of well-separated clusters; Calinski-Harabasz
    alone goes on splitting where there are few columns. In d columns a cloud's scatter falls as
    k ** (-2 / d), so that index sinks with k whatever the clusters, unless it gets that power too.
    """
    silhouette, best = table["silhouette"], np.fmax.reduce(table["silhouette"])
    power = min(1, 2 / n_columns)
    scores = silhouette * table["calinski_harabasz"] ** power * (1 - table["noise_share"])
    scores[silhouette < best - _SILHOUETTE_SLACK * abs(best)] = np.nan
    scores[silhouette == 1] = np.inf  # no scatter, for which Calinski-Harabasz is 1 by convention
    return scores


def _stability(table: Columns) -> np.ndarray:
    return np.nan_to_num(table.get("stability", 1), nan=1).clip(0)


def _rest(table: Columns) -> np.ndarray:
    """The share of rows in other clusters than the largest."""
    return (1 - table["noise_share"] - table["largest_share"]).clip(0)


def _density(table: Columns) -> np.ndarray:
    """DBCV alone rewards one huge cluster beside a far crumb, and fragments that chance made."""
    dbcv, largest, rest = table["dbcv"], table["largest_share"], _rest(table)
    believed = (largest <= 0.5) | ((dbcv >= _CLEAR_DBCV) & (rest >= _LEAST_REST))
    balance = np.where(believed, 1, rest / np.maximum(largest, 0.5))
    return np.where(dbcv > 0, dbcv * _stability(table) * balance, dbcv)


def choose_criterion(
    asked: str | Scorer, columns: list[str], estimator: object, n_columns: int
) -> Criterion:
    """The criterion that was asked for or, for "auto", the one that suits these columns."""
    if callable(asked):
        return _by_column("score", 1)
    if asked != "auto":
        if asked not in columns:
            raise ValueError(
                f"criterion={asked!r} does not apply to this {type(estimator).__name__}. Use "
                f"'auto' or one of {[name for name in columns if name in BY_COLUMN]}."
            )
        return BY_COLUMN[asked]
    if "bic" in columns:
        return _by_column("stepped_bic" if "stepped_bic" in columns else "bic", -1)
    if "dbcv" in columns:
        return Criterion("dbcv x stability, lowered if one cluster holds most rows", _density)
    if "calinski_harabasz" in columns:
        words = "silhouette x calinski_harabasz" + f" ** (2 / {n_columns})" * (n_columns > 2)
        return Criterion(
            f"{words}, among high silhouettes", partial(_compactness, n_columns=n_columns)
        )
    return Criterion(
        "stability x the share of rows in other clusters than the largest",
        lambda table: _stability(table) * _rest(table),
    )
