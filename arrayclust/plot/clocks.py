"""The times of a table's rows, and the sequences into which they fall."""

from contextlib import suppress
from datetime import date
from itertools import chain
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe

from arrayclust._core.alignment import aligned
from arrayclust._core.backend import to_host
from arrayclust._core.inputs import as_frame
from arrayclust.distances.cells import read_cells
from arrayclust.distances.raw_table.spelled import learn_spelling
from arrayclust.distances.selection import (
    column_names,
    find_columns,
    own_index,
    take_columns,
)
from arrayclust.plot import canvas
from arrayclust.plot.quantities import Quantity, in_axis_units

_DATES = nw.Datetime, nw.Date
# A pause is left blank if it is longer than so many usual steps, and than this share of the whole.
_PAUSE_STEPS, _PAUSE_SHARE = 10, 0.01


class Timeline(NamedTuple):
    """Its `rows` in order. Each lasts from its start to its end."""

    name: object
    rows: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


def _as_column(values: Any, X: Any, name: str) -> Any:
    """A table of one column: that of `X` which `values` names, or else the values."""
    if isinstance(values, str | int):
        return take_columns(X, find_columns(column_names(X), values))
    values = aligned(values, X, name)
    if not hasattr(type(values), "to_frame"):
        values = to_host(values)
    if len(values) != X.shape[0]:
        raise ValueError(f"X has {X.shape[0]} rows, but {name} has {len(values)}.")
    return values[:, None] if isinstance(values, np.ndarray) else values.to_frame()


def read_time(X: Any, time: Any) -> tuple[Quantity | None, list[int]]:
    """Each row's time, if it has one, and the columns of `X` that hold it."""
    if time is None and (index := own_index(X)) is not None:
        index = index.get_level_values(-1)
        # Unnamed whole numbers are what is left of the count after rows were dropped.
        is_named = index.dtype.kind in "iu" and index.name is not None
        is_dated = hasattr(index, "to_timestamp") or isinstance(index[0], date)
        time = index if index.dtype.kind in "mf" or is_named or is_dated else None
    if time is None and (frame := as_frame(X)) is not None:
        dated = (at for at, kind in enumerate(frame.schema.values()) if kind in _DATES)
        texts = (at for at, kind in enumerate(frame.schema.values()) if kind == nw.String)
        found = chain(dated, (at for at in texts if _spells_times(take_columns(X, [at]))))
        time = next((column_names(X)[at] for at in found), None)
    if time is None:
        return None, []
    table = _as_column(time, X, "time")
    (cells,) = read_cells(table)
    if cells.levels and (spelled := learn_spelling(cells, None)):
        cells = spelled[0]
    if cells.levels is not None or not np.isfinite(cells.values).any():
        raise ValueError("time must hold dates or numbers. Convert it, or leave it out.")
    name = canvas.shortened(cells.name) if isinstance(cells.name, str) else "time"
    values = in_axis_units(cells.values, cells.time, cells.zone)
    used = find_columns(column_names(X), time) if isinstance(time, str | int) else []
    return Quantity(values, name + " (seconds)" * (cells.time is np.timedelta64), cells.time), used


def _spells_times(column: Any) -> bool:
    """Whether a column of text reads in one way only, as dates that mostly advance."""
    (cells,) = read_cells(column)
    with suppress(ValueError):
        if cells.levels and (spelled := learn_spelling(cells, None)) and spelled[0].time:
            return 2 * int(np.sum(np.diff(spelled[0].values) > 0)) >= len(cells.values)
    return False


def timelines_of(X: Any, clock: Quantity | None, lengths: Any, by: Any) -> list[Timeline]:
    n = X.shape[0]
    if by is None and lengths is None and is_pandas_dataframe(X) and X.index.nlevels > 1:
        by = X.index.get_level_values(0)
    if by is not None:
        keys, levels = read_cells(_as_column(by, X, "by"))[0].as_codes()
        order = np.argsort(keys, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(keys[order]) != 0) + 1)
        parts = sorted((rows for rows in parts if keys[rows[0]] >= 0), key=lambda rows: rows[0])
        names = [levels[int(keys[rows[0]])] for rows in parts]
    else:
        cuts = _restarts(clock) if lengths is None else np.cumsum(lengths)[:-1]
        parts = np.split(np.arange(n), cuts)
        names = [f"sequence {number}" for number in range(len(parts))]
    return [_timed(name, rows, clock) for name, rows in zip(names, parts, strict=True)]


def _restarts(clock: Quantity | None) -> np.ndarray:
    """The rows at which time starts over. One in a shuffled table, or a clock change, is none."""
    if clock is None:
        return np.empty(0, np.intp)
    whole = np.nanmax(clock.values) - np.nanmin(clock.values)
    steps = np.diff(clock.values)
    cuts = np.flatnonzero(steps < -whole / 10) + 1
    return cuts if np.count_nonzero(steps < 0) < len(steps) / 5 else cuts[:0]


def _timed(name: object, rows: np.ndarray, clock: Quantity | None) -> Timeline:
    if clock is None:
        return Timeline(name, rows, np.arange(len(rows)) - 0.5, np.arange(len(rows)) + 0.5)
    rows = rows[np.isfinite(clock.values[rows])]
    times = clock.values[rows := rows[np.argsort(clock.values[rows], kind="stable")]]
    steps = np.diff(times)
    usual = np.median(steps[steps > 0]) if steps.any() else 1.0
    is_pause = steps > max(_PAUSE_STEPS * usual, _PAUSE_SHARE * steps.sum())
    ends = np.append(np.where(is_pause, times[:-1] + usual, times[1:]), times[-1:] + usual)
    return Timeline(name, rows, times - usual / 2, ends - usual / 2)
