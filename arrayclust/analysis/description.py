"""One row per cluster, in the units of the data."""

from collections.abc import Iterator, Mapping
from datetime import tzinfo
from functools import cached_property
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy.sparse import csr_array, issparse

from arrayclust._core.alignment import aligned
from arrayclust._core.backend import to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.inputs import as_frame, check_weights, numeric_matrix, to_floats
from arrayclust._core.memory import require_memory
from arrayclust._core.params import check_int
from arrayclust._core.threads import spans, thread_limit
from arrayclust.analysis.page.source import Source, known_evidence
from arrayclust.analysis.profiles import (
    Grouped,
    Profile,
    profile_categories,
    profile_numbers,
    profile_steps,
)
from arrayclust.analysis.report import Report, Shown
from arrayclust.distances.selection import column_names, local_table, take_rows
from arrayclust.distances.times import as_times
from arrayclust.metrics.figures import moment, percent, rounded
from arrayclust.metrics.groups import read_groups
from arrayclust.metrics.kernels.summaries import FloatMatrix
from arrayclust.metrics.kinds import (
    chosen_kinds,
    infinity_refusal,
    is_identifier,
    read_columns,
    used_positions,
)
from arrayclust.metrics.longitudes import circle_of, longitude_columns

if TYPE_CHECKING:
    import pandas as pd

_LEAST_STRENGTH = 0.5
# A cluster without such a trait gets weaker ones, if they are so many standard errors from none.
_SLIGHT_STRENGTH, _CHANCE = 0.2, 4
_MOST_TRAITS = 3
_SHOWN_CLUSTERS = 20
_SHOWN_COLUMNS = 12
# What the statistics of one cluster in one column take while they are computed.
_CELL_BYTES = 250
_STACKED_CELLS = 2**22
# The statistics that are values of the column.
_PLACES = ("mean", "min", "max")
_IN_TIME = {"low {}": "early {}", "high {}": "late {}"}


class _Time(NamedTuple):
    """What seconds stand for, as in `Cells`."""

    kind: type
    zone: tzinfo | None = None
    period: str | None = None


class _Part(NamedTuple):
    """The profile of the columns at these `positions`."""

    positions: list[int]
    names: list[str]
    profile: Profile
    times: list[_Time | None]


class _Column(NamedTuple):
    name: str
    profile: Profile
    at: int
    time: _Time | None

    def statistics(self) -> Iterator[tuple[str, np.ndarray]]:
        for name, values in self.profile.statistics.items():
            time = self.time if name in _PLACES else self.time and _Time(np.timedelta64)
            found = values[:, self.at]
            yield f"{self.name}_{name}", as_times(found, *time) if time else found
        if np.count_nonzero(gaps := self.profile.gaps[:, self.at]):
            yield f"{self.name}_missing", gaps

    @property
    def spread(self) -> float:
        return self.profile.spreads.item(self.at)

    def trait(self, group: int) -> str:
        words = self.profile.traits[group, self.at]
        if self.time and self.time.kind is not np.timedelta64:
            words = _IN_TIME.get(words, words)
        return words.replace("{}", self.name, 1)

    def text(self, group: int) -> str:
        values = [values[group, self.at] for values in self.profile.statistics.values()]
        n_gaps = self.profile.gaps[group, self.at]
        gaps = f", {n_gaps:,} missing" * bool(n_gaps)
        if np.isnan(values[-1]):
            return gaps.removeprefix(", ")
        if "mode" in self.profile.statistics:
            return f"{values[0]} ({percent(values[1])}){gaps}"
        if self.time:
            mean, std, low, high = map(self._time_text, values, (True, False, True, True))
        else:
            mean, std, low, high = (rounded(value, self.spread) for value in values)
        return (mean if values[2] == values[3] else f"{mean} ± {std} ({low} to {high})") + gaps

    def _time_text(self, seconds: float, is_value: bool) -> str:
        time = self.time if is_value and self.time else _Time(np.timedelta64)
        return moment(seconds, self.spread, *time)


class Description(Report):
    """What :func:`describe` returns: a table with one row per cluster, and a last one for noise.

    Print it, index it by column name, or call ``to_pandas()`` or ``to_dict()``; ``to_html()``
    writes a report. Its columns:

    - ``cluster``, ``size`` and ``share``. The label of the noise is -1.
    - ``weight``, if the rows have weights. ``share`` is then that of the weight.
    - ``representative``: the cluster's most typical row, by its label in a pandas frame's index,
      and otherwise by position. ``representative_position`` is always its position in X.
    - ``set_apart_by``: up to three columns in which it differs from the other rows, in words.
    - ``<column>_mean``, ``_std``, ``_min`` and ``_max`` for numbers and times. Longitudes run
      eastwards from ``_min`` to ``_max``.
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

    _source: Source | None = None

    def __init__(self, source: Source, parts: list[_Part], typical: np.ndarray) -> None:
        self._source, rows, index = source, source.rows, source.index
        self._has_index = index is not None
        self._groups = groups = rows.groups._replace(codes=np.empty(0))
        order = np.argsort(np.concatenate([part.positions for part in parts]))
        columns = [
            _Column(name, part.profile, at, time)
            for part in parts
            for at, (name, time) in enumerate(zip(part.names, part.times, strict=True))
        ]
        self._profiled = [columns[at] for at in order.tolist()]
        self._strengths = np.hstack([part.profile.strengths for part in parts]).take(order, axis=1)
        self._overview = {
            "cluster": groups.labels,
            "size": groups.sizes,
            **({} if rows.weights is None else {"weight": rows.totals}),
            "share": rows.totals / rows.totals.sum(),
            "representative": typical if index is None else _index_labels(index[typical]),
            "representative_position": typical,
            "set_apart_by": _traits(self._profiled, self._strengths, groups.sizes),
        }

    def __getstate__(self) -> dict[str, Any]:
        # A description may be passed on to those who must not have the rows.
        return {name: value for name, value in vars(self).items() if name != "_source"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Older pickles know no index, and keep only the type of a time.
        columns = [
            column._replace(time=_Time(column.time)) if isinstance(column.time, type) else column
            for column in state["_profiled"]
        ]
        vars(self).update({"_has_index": False} | state | {"_profiled": columns})

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:  # type: ignore[override]
        # Wide data has very many, and printing needs few of them.
        return self._overview | dict(chain.from_iterable(map(_Column.statistics, self._profiled)))

    def __getitem__(self, name: str) -> np.ndarray:
        return self._overview[name] if name in self._overview else super().__getitem__(name)

    def __len__(self) -> int:
        return len(self._groups.sizes)

    def to_pandas(self) -> "pd.DataFrame":
        table = super().to_pandas()
        for column in self._profiled:
            if column.time and column.time.zone:
                for name in _PLACES:
                    key, seconds = f"{column.name}_{name}", column.profile.statistics[name]
                    table[key] = as_times(seconds[:, column.at], np.datetime64)
                    table[key] = table[key].dt.tz_localize("UTC").dt.tz_convert(column.time.zone)
        return table.set_index("cluster")

    def to_html(
        self,
        path: str | PathLike[str] | None = None,
        *,
        total: Any = None,
        title: str = "Segments",
        names: Mapping[Any, str] | None = None,
        n_members: int = 3,
    ) -> str | None:
        """Write a report for a reader who does not program, as one self-contained page.

        It names each cluster, says whether it is real and stable, and has a heat map of the telling
        columns, a picture and typical members. It reads X again, so leave that unchanged till then.

        Parameters
        ----------
        path : str or path-like, optional
            The file to write.
        total : str, list of str, or array-like of shape (n_samples,), optional
            Amounts, such as revenue, of which to show each cluster's share: one or more columns by
            name, or a value for each row.
        title : str, default="Segments"
        names : dict, optional
            Your own names for some or all clusters, by label.
        n_members : int, default=3
            How many typical rows of each cluster are shown, with their identifiers. 0 shows none.

        Returns
        -------
        str or None
            The page, if there is no `path`.
        """
        from arrayclust.analysis.page.content import render  # Jinja is slow to import

        if self._source is None:
            raise ValueError("A stored description has no rows to report on. Call describe again.")
        with thread_limit(self._source.n_jobs):
            page = render(
                self._source, total, title, names or {}, check_int("n_members", n_members, 0)
            )
        if path is None:
            return page
        Path(path).write_text(page, "utf-8", "replace")
        return None

    def _shown(self) -> tuple[str, list[Shown]]:
        groups = self._groups
        rows = groups._replace(sizes=self["share"]).largest(_SHOWN_CLUSTERS)
        telling = -self._strengths[rows].max(axis=0)
        chosen = np.sort(np.argsort(telling, kind="stable")[:_SHOWN_COLUMNS])
        counts = {"cluster": groups.n_clusters, "row": int(groups.sizes.sum())}
        heading = " in ".join(f"{n:,} {what}{'s' * (n != 1)}" for what, n in counts.items())
        if groups.has_noise:
            heading += f", of which {percent(self['share'][-1])} are noise"
            heading += " by weight" * ("weight" in self._overview)
        if len(rows) < len(self):
            heading += f"\nShown: the {_SHOWN_CLUSTERS} largest; to_pandas() has all"
        if len(chosen) < len(self._profiled):
            heading += f"\nShown: the {_SHOWN_COLUMNS} most telling columns; to_pandas() has all"
        weights, prefix = [], "" if self._has_index else "row "
        if "weight" in self._overview:
            weights = [Shown("weight", [rounded(total, total) for total in self["weight"][rows]])]
        return heading, [
            Shown("cluster", [groups.name(row) for row in rows]),
            Shown("size", [f"{size:,}" for size in groups.sizes[rows]]),
            *weights,
            Shown("share", [*map(percent, self["share"][rows])]),
            Shown("representative", [f"{prefix}{row}" for row in self["representative"][rows]]),
            Shown("set apart by", list(self["set_apart_by"][rows]), left=True),
            *(
                Shown(column.name, [*map(column.text, rows)], left=True)
                for column in map(self._profiled.__getitem__, chosen)
            ),
        ]


@takes_tensors
def describe(
    X: Any, labels: Any, *, sample_weight: Any = None, kinds: Any = None, n_jobs: int | None = None
) -> Description:
    """Describe each cluster: its size, a typical row, its columns, and what sets it apart.

    Pass the data in the units that you want to read, whatever scaling the model saw. Gaps are left
    out of each statistic and counted. Time is linear in the rows.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        Numbers, text, flags, dates and gaps. The columns of an array are named x0, x1 and so on.
    labels : array-like of shape (n_samples,), str, or a fitted estimator
        The cluster of each row: any integers or strings, with -1 for noise. A pandas Series is
        matched to a pandas X by index, as is `sample_weight`. A string names a column of X.
    sample_weight : array-like of shape (n_samples,), optional
        A row counts as that many copies, except in ``size`` and ``_missing``, which count rows.
        Rows of weight zero are left out altogether.
    kinds : dict or list, optional
        Overrides the kinds that the column types suggest, as for ``metric="gower"``:
        ``{"postcode": "nominal"}`` gives the mode of a column of numbers. An estimator that is
        passed for `labels` brings its own.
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
    groups, kept, index = read_groups(labels, X), None, _own_index(X)
    sample_weight = aligned(sample_weight, X, "sample_weight")
    if (weights := check_weights(sample_weight, X.shape[0])) is not None:
        weights = to_host(weights)
        if not weights.all():
            kept = np.flatnonzero(weights)
            X, groups, weights = take_rows(X, kept), groups.of_rows(kept), weights[kept]
    n_groups = len(groups.sizes)
    job = f"Describing {n_groups:,} clusters in {X.shape[1]:,} columns"
    require_memory(_CELL_BYTES * n_groups * X.shape[1], job, "Pass fewer columns.")
    totals = groups.sizes if weights is None else np.bincount(groups.codes, weights)
    rows = Grouped(groups, weights, totals, costs := np.zeros(X.shape[0]))
    if issparse(X) and kinds is not None:
        raise TypeError("The columns of sparse X are numbers. For kinds, pass X.toarray().")
    chosen = chosen_kinds(X, labels, kinds)
    with thread_limit(n_jobs):
        parts = list(_profile(X, labels, chosen, rows))
    least = np.full(n_groups, np.inf)
    np.minimum.at(least, groups.codes, costs)
    typical = np.flatnonzero(costs <= (least * (1 + 1e-9) + 1e-9).take(groups.codes))
    typical = typical[np.unique(groups.codes[typical], return_index=True)[1]]
    # Columns that are added to the frame or dropped from it later must not shift the others.
    X = X.copy(deep=False) if is_pandas_dataframe(X) else X
    source = Source(X, labels, chosen, rows, kept, index, n_jobs, *known_evidence(labels))
    return Description(source, parts, typical if kept is None else kept[typical])


def _own_index(X: object) -> "pd.Index | None":
    """The index of a pandas frame, unless it only counts the rows."""
    if not is_pandas_dataframe(X):
        return None
    from pandas import RangeIndex

    counts = X.index.name is None and X.index.equals(RangeIndex(len(X)))
    return None if counts else X.index


def _index_labels(index: "pd.Index") -> np.ndarray:
    if index.dtype.kind in "iuf" and not index.hasnans:
        return np.array(index)
    return np.fromiter(index, object, len(index))


def _profile(X: Any, labels: Any, chosen: dict[int, Any], rows: Grouped) -> Iterator[_Part]:
    is_frame, positions = as_frame(X) is not None, list(range(X.shape[1]))
    names = [f"x{position}" for position in positions]
    longitudes = longitude_columns(X, labels)
    is_plain = not (chosen or longitudes or is_frame)
    if issparse(X) or (is_plain and getattr(X.dtype, "kind", "f") in "iuf"):
        # Reading a wide matrix column by column would copy it, and slowly.
        yield _numbers(_float_matrix(X), positions, names, [None] * len(names), rows)
        return
    if not (positions := used_positions(X, chosen)):
        raise ValueError("X has no column to describe, other than labels and identifiers.")
    table = dict(zip(positions, read_columns(X, positions, chosen), strict=True))
    names, plain = [*map(str, column_names(X))] if is_frame else names, []
    for position, cells in table.items():
        alone = [position], [names[position]]
        if is_identifier(cells, chosen.get(position)):
            # It has its statistics, but neither sets a cluster apart nor makes a row typical.
            aside = rows._replace(costs=np.zeros(X.shape[0]))
            if cells.kind == "numeric":
                part = _numbers(cells.values[:, None], *alone, [None], aside)
            else:
                part = _Part(*alone, profile_categories(*cells.as_codes(), aside), [None])
            part.profile.strengths[:] = 0
            yield part
        elif cells.kind == "ordered":
            yield _Part(*alone, profile_steps(*cells.as_codes(), rows), [None])
        elif cells.kind != "numeric":
            yield _Part(*alone, profile_categories(*cells.as_codes(), rows), [None])
        elif position in longitudes and (circle := circle_of(cells.values, labels)):
            angles = circle.unwrapped(cells.values, rows.groups.codes, rows.weights)
            part = _numbers(angles[:, None], *alone, [None], rows)
            for name in _PLACES:
                part.profile.statistics[name] = circle.wrapped(part.profile.statistics[name])
            yield part
        else:
            plain.append(position)
    for span in spans(len(plain), _STACKED_CELLS // X.shape[0]):
        some = [table[position] for position in plain[span]]
        times = [None if c.time is None else _Time(c.time, c.zone, c.period) for c in some]
        matrix = np.array([cells.values for cells in some]).T
        yield _numbers(matrix, plain[span], [names[at] for at in plain[span]], times, rows)


def _float_matrix(X: Any) -> FloatMatrix:
    if not issparse(X):
        matrix = to_host(numeric_matrix(X))
        return matrix if matrix.dtype in (np.float32, np.float64) else to_floats(matrix)
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported in X.")
    matrix = csr_array(X, dtype=np.float64)
    matrix.check_format()
    if not matrix.has_canonical_format:
        (matrix := matrix.copy()).sum_duplicates()
    return matrix


def _numbers(
    X: FloatMatrix, positions: list[int], names: list[str], times: list[_Time | None], rows: Grouped
) -> _Part:
    profile = profile_numbers(X, rows)
    if (infinite := np.isinf([profile.statistics[end] for end in ("min", "max")])).any():
        raise infinity_refusal(names[infinite.any(axis=(0, 1)).argmax()], X)
    return _Part(positions, names, profile, times)


def _traits(columns: list[_Column], strengths: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    chances = _CHANCE * np.sqrt(1 / sizes + 1 / np.maximum(sizes.sum() - sizes, 1))

    def words(group: int) -> str:
        telling, prefix = np.flatnonzero(strengths[group] >= _LEAST_STRENGTH), ""
        if not len(telling):
            least = max(_SLIGHT_STRENGTH, chances[group])
            telling, prefix = np.flatnonzero(strengths[group] >= least), "slightly: "
        order = (-strengths[group, telling].round(9)).argsort(kind="stable")[:_MOST_TRAITS]
        chosen = map(columns.__getitem__, telling[order])
        found = ", ".join(column.trait(group) for column in chosen)
        return found and prefix + found

    return np.array([*map(words, range(len(strengths)))], object)
