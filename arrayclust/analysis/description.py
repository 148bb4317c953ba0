"""One row per cluster, in the units of the data."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from arrayclust._core.backend import to_host
from arrayclust._core.inputs import as_frame, numeric_matrix, to_floats
from arrayclust._core.params import check_choice
from arrayclust._core.threads import thread_limit
from arrayclust.analysis.profiles import (
    Profile,
    profile_categories,
    profile_numbers,
    with_gaps_as_trait,
)
from arrayclust.analysis.report import Report, Shown, percent, rounded
from arrayclust.distances.cells import read_cells
from arrayclust.distances.selection import as_times, local_table, time_type
from arrayclust.distances.table import KINDS, learn_table, per_column
from arrayclust.metrics.groups import Groups, read_groups

_LEAST_STRENGTH = 0.5
_MOST_TRAITS = 3
_SHOWN_CLUSTERS = 20
_SHOWN_COLUMNS = 12


class _Column(NamedTuple):
    name: str
    profile: Profile
    time: type | None = None

    def statistic(self, name: str) -> np.ndarray:
        kind = np.timedelta64 if self.time and name == "std" else self.time
        return as_times(self.profile.statistics[name], kind)

    def text(self, group: int) -> str:
        values = [values[group] for values in self.profile.statistics.values()]
        gaps = f", {self.profile.gaps[group]:,} missing" * bool(self.profile.gaps[group])
        if np.isnan(values[-1]):
            return gaps.removeprefix(", ")
        if "mode" in self.profile.statistics:
            return f"{values[0]} ({percent(values[1])}){gaps}"
        if self.time:
            mean, std, low, high = map(self._time_text, values, (True, False, True, True))
        else:
            mean, std, low, high = (rounded(value, self.profile.spread) for value in values)
        return (mean if values[2] == values[3] else f"{mean} ± {std} ({low} to {high})") + gaps

    def _time_text(self, seconds: float, is_value: bool) -> str:
        spread = self.profile.spread or abs(seconds)
        if is_value and self.time is np.datetime64:
            unit: Any = "D" if self.profile.spread > 5 * 86400 else "s"
            return str(np.datetime_as_string(as_times(np.array(seconds), self.time), unit))
        units = {"d": 86400, "h": 3600, "min": 60}
        name, size = next((unit for unit in units.items() if spread >= unit[1]), ("s", 1))
        return f"{rounded(seconds / size, spread / size)} {name}"


class Description(Report):
    """What :func:`describe` returns: a table with one row per cluster, and a last one for noise.

    Print it, index it by column name, or call ``to_pandas()`` or ``to_dict()``. Its columns:

    - ``cluster``, ``size`` and ``share``. The label of the noise is -1.
    - ``representative``: the position in X of the cluster's most typical row.
    - ``set_apart_by``: up to three columns in which it differs from the other rows, in words.
    - ``<column>_mean``, ``_std``, ``_min`` and ``_max`` for numbers, dates and durations.
    - ``<column>_mode`` and ``_mode_share`` for categories and flags.
    - ``<column>_missing`` where a column has gaps.

    Examples
    --------
    >>> from arrayclust import describe
    >>> describe([[1.0], [3.0], [8.0], [50.0]], [0, 0, 1, -1]).to_pandas()[["size", "x0_mean"]]
             size  x0_mean
    cluster
     0          2      2.0
     1          1      8.0
    -1          1     50.0
    """

    def __init__(self, groups: Groups, columns: list[_Column], representatives: np.ndarray) -> None:
        self._groups, self._profiled = groups._replace(codes=np.empty(0)), columns
        self._columns = {
            "cluster": groups.labels,
            "size": groups.sizes,
            "share": groups.sizes / groups.sizes.sum(),
            "representative": representatives,
            "set_apart_by": _traits(columns),
        }
        for column in columns:
            for name in column.profile.statistics:
                self._columns[f"{column.name}_{name}"] = column.statistic(name)
            if column.profile.gaps.any():
                self._columns[f"{column.name}_missing"] = column.profile.gaps

    def to_pandas(self) -> Any:
        """The whole table as a pandas frame, indexed by cluster."""
        return super().to_pandas().set_index("cluster")

    def _shown(self) -> tuple[str, list[Shown]]:
        groups, rows = self._groups, self._groups.largest(_SHOWN_CLUSTERS)
        telling = [-column.profile.strengths[rows].max() for column in self._profiled]
        chosen = np.sort(np.argsort(telling, kind="stable")[:_SHOWN_COLUMNS])
        counts = {"cluster": groups.n_clusters, "row": int(groups.sizes.sum())}
        heading = " in ".join(f"{n:,} {what}{'s' * (n != 1)}" for what, n in counts.items())
        if groups.has_noise:
            heading += f", of which {percent(self['share'][-1])} are noise"
        if len(rows) < len(self):
            heading += f"\nShown: the {_SHOWN_CLUSTERS} largest; to_pandas() has all"
        if len(chosen) < len(self._profiled):
            heading += f"\nShown: the {_SHOWN_COLUMNS} most telling columns; to_pandas() has all"
        return heading, [
            Shown("cluster", [groups.name(row) for row in rows]),
            Shown("size", [f"{size:,}" for size in groups.sizes[rows]]),
            Shown("share", [*map(percent, self["share"][rows])]),
            Shown("representative", [*map(str, self["representative"][rows])]),
            Shown("set apart by", list(self["set_apart_by"][rows]), left=True),
            *(
                Shown(column.name, [*map(column.text, rows)], left=True)
                for column in map(self._profiled.__getitem__, chosen)
            ),
        ]


def describe(X: Any, labels: Any, *, kinds: Any = None, n_jobs: int | None = None) -> Description:
    """Describe each cluster: its size, a typical row, its columns, and what sets it apart.

    Pass the data in the units that you want to read, whatever scaling the model saw. Gaps are left
    out of each statistic and counted. Time is linear in the rows.

    Parameters
    ----------
    X : array-like or data frame of shape (n_samples, n_features)
        Numbers, text, flags, dates and gaps. The columns of an array are named x0, x1 and so on.
    labels : array-like of shape (n_samples,), or a fitted estimator
        The cluster of each row: any integers or strings, with -1 for noise.
    kinds : dict or list, optional
        Overrides the kinds that the column types suggest, as for ``metric="gower"``:
        ``{"postcode": "nominal"}`` gives the mode of a column of numbers.
    n_jobs : int, optional
        The number of threads; by default, every usable CPU.

    Returns
    -------
    Description
        A table with one row per cluster, and a last one for the noise if there is any.

    Examples
    --------
    >>> import pandas as pd
    >>> from arrayclust import describe
    >>> people = pd.DataFrame({"age": [20, 23, 26, 60, 64], "by": ["bike"] * 3 + ["car"] * 2})
    >>> table = describe(people, [0, 0, 0, 1, 1]).to_pandas()
    >>> table[["size", "set_apart_by", "age_mean", "by_mode"]]
             size        set_apart_by  age_mean by_mode
    cluster
    0           3  low age, by = bike      23.0    bike
    1           2  high age, by = car      62.0     car
    """
    X = local_table(X)
    groups, costs = read_groups(labels, X.shape[0]), np.zeros(X.shape[0])
    with thread_limit(n_jobs):
        columns = [
            column._replace(profile=with_gaps_as_trait(column.profile, groups.sizes))
            for column in _profile(X, kinds, groups, costs)
        ]
    least = np.full(len(groups.sizes), np.inf)
    np.minimum.at(least, groups.codes, costs)
    typical = np.flatnonzero(costs <= least[groups.codes] * (1 + 1e-9))
    first = np.unique(groups.codes[typical], return_index=True)[1]
    return Description(groups, columns, typical[first])


def _profile(X: Any, kinds: Any, groups: Groups, costs: np.ndarray) -> Iterator[_Column]:
    is_frame = as_frame(X) is not None
    if kinds is None and not is_frame and getattr(X.dtype, "kind", "f") in "iuf":
        # Reading a wide matrix column by column would copy it, and slowly.
        matrix = to_host(numeric_matrix(X))
        matrix = matrix if matrix.dtype in (np.float32, np.float64) else to_floats(matrix)
        for position, profile in enumerate(profile_numbers(matrix, groups, costs)):
            yield _finite(_Column(f"x{position}", profile))
        return
    table = read_cells(X)
    for position, kind in enumerate(per_column("kinds", kinds, table)):
        cells = table[position]
        name = str(cells.name) if is_frame else f"x{position}"
        if isinstance(kind, str):
            check_choice(f"kinds[{cells.name!r}]", kind, KINDS)
        if (cells.kind if kind is None else str(kind)) == "numeric":
            plain = cells.levels is None
            values = cells.values[:, None] if plain else learn_table([cells], ["numeric"])[1]
            (profile,) = profile_numbers(values, groups, costs)
            yield _finite(_Column(name, profile, time_type(X, position, cells)))
        else:
            yield _Column(name, profile_categories(*cells.as_codes(), groups, costs))


def _finite(column: _Column) -> _Column:
    if np.isinf([column.profile.statistics[end] for end in ("min", "max")]).any():
        raise ValueError(f"Column {column.name!r} holds infinity. Replace it with NaN, a gap.")
    return column


def _traits(columns: list[_Column]) -> np.ndarray:
    strengths = np.column_stack([column.profile.strengths for column in columns])
    strongest = np.argsort(-strengths.round(9), axis=1, kind="stable")[:, :_MOST_TRAITS]
    telling = np.take_along_axis(strengths, strongest, axis=1) >= _LEAST_STRENGTH

    def words(group: int) -> str:
        chosen = (columns[c] for c in strongest[group][telling[group]])
        return ", ".join(c.profile.traits[group].replace("{}", c.name, 1) for c in chosen)

    return np.array([*map(words, range(len(strengths)))], object)
