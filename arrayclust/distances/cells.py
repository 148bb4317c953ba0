"""Reads the columns of a frame, array or list of rows, whatever they hold."""

import math
from collections.abc import Container, Hashable, Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from itertools import compress
from numbers import Real
from operator import methodcaller
from typing import Any, NamedTuple
from unicodedata import normalize

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from arrayclust._core.backend import HOST, backend_of, is_dask, to_host
from arrayclust._core.inputs import as_frame, numeric_matrix, outline_of
from arrayclust.distances.times import as_seconds, numpy_time, period_of, time_type

# From so many rows on, the frame's own library is quicker at finding a column's distinct values.
_LONG_COLUMN = 1000
# From here on, float64 merges integers.
_EXACT_INTEGERS = 2**53


class Cells(NamedTuple):
    """One column as float64 `values`, NaN in the gaps. With `levels`, they are positions in it.

    `kind` is what the column's type suggests. Where float64 does not say what the values are, the
    column also keeps them `exact`: integers, and the text of periods and clock times.

    Times are seconds, and have the type `time`: ``np.datetime64`` (since 1970 in UTC),
    ``np.timedelta64`` or ``datetime.time``. Dates may have a `zone`, or be the starts of periods
    of the frequency `period`. ``as_times(seconds, time, zone, period)`` gives them back.

    A column `is_text` if nothing but that makes it nominal. Its levels have no spaces around them,
    and blanks are gaps, of which `blank` has the first: its row and its text.
    """

    name: str | int
    kind: str
    values: np.ndarray
    levels: list[Any] | None = None
    exact: np.ndarray | None = None
    time: type | None = None
    zone: tzinfo | None = None
    period: str | None = None
    is_text: bool = False
    blank: tuple[int, Any] | None = None

    def as_codes(self) -> tuple[np.ndarray, list[Any]]:
        """The values as positions in a list of levels, and that list."""
        if self.levels is not None:
            return self.values, self.levels
        known = ~np.isnan(self.values)
        codes = np.full(len(known), np.nan)
        exact = self.values if self.exact is None else self.exact
        levels, codes[known] = np.unique(exact[known], return_inverse=True)
        if self.exact is not None:
            return codes, levels.tolist()
        if self.kind == "boolean":
            return codes, levels.astype(bool).tolist()
        return codes, [int(level) if level.is_integer() else level for level in levels.tolist()]


def as_table(X: Any, name: str = "X") -> Any:
    """`X` as something that has a shape, with rows and columns. Its values are not checked."""
    if is_dask(X):
        return X
    if not hasattr(X, "shape"):
        as_frame(X)  # refuses lazy frames
        X = np.asarray(X, dtype=object)
    if len(X.shape) == 1 and X.shape[0] and not issparse(X) and np.ndim(next(iter(X))):
        return numeric_matrix(X, name)  # a column of vectors, unless their lengths differ
    if len(X.shape) != 2 or 0 in X.shape:
        numeric_matrix(np.broadcast_to(0.0, X.shape), name)
    return X


def read_cells(X: Any, name: str = "X", skip: Container[int] = ()) -> list[Cells]:
    """Every column of `X`. Those of an array are named by position.

    The columns at the positions in `skip` are not read, and have nothing but their names.
    """
    X, unread = as_table(X, name), np.empty(0)
    if (frame := as_frame(X)) is not None:
        return [
            Cells(plain(key), "", unread) if at in skip else _from_series(frame.get_column(key))
            for at, key in enumerate(frame.columns)
        ]
    if not isinstance(X, np.ndarray) or X.dtype.kind in "cV":
        X = to_host(numeric_matrix(X, name))
    return [
        Cells(at, "", unread) if at in skip else _from_array(at, column)
        for at, column in enumerate(X.T)
    ]


def kept_rows(cells: Cells, kept: np.ndarray) -> Cells:
    """The column as if it had only the rows in the mask `kept`. A stated order stays whole."""
    values, levels = cells.values[kept], cells.levels
    if levels is not None and cells.kind != "ordered":
        used = np.zeros(len(levels), bool)
        used[values[~np.isnan(values)].astype(np.intp)] = True
        values, levels = look_up(values, used.cumsum() - 1.0), [*compress(levels, used.tolist())]
    exact = None if cells.exact is None else cells.exact[kept]
    return cells._replace(values=values, levels=levels, exact=exact)


def take_cells(X: Any, indices: np.ndarray) -> np.ndarray:
    """These rows of a table, as an array of plain objects with None in the gaps."""
    frame = as_frame(X := as_table(X))
    rows = X[indices].tolist() if frame is None else frame[indices.tolist()].rows()
    return np.array([[_storable(value) for value in row] for row in rows], dtype=object)


def _storable(value: Any) -> Any:
    if _is_gap(value) or _is_blank(value := trimmed(value)):
        return None
    if isinstance(value, date | np.datetime64 | timedelta | np.timedelta64):
        return numpy_time(value.replace(tzinfo=None) if isinstance(value, datetime) else value)
    return float(value) if isinstance(value, Decimal) else plain(value)


def holds_numbers(X: Any) -> bool:
    """Whether `X` has only flags and numbers, and none that floats would merge."""
    X = outline_of(X) if is_dask(X) else X
    if (frame := as_frame(X)) is not None:
        schema = frame.schema
        long = (frame[name] for name, dtype in schema.items() if dtype in (nw.Int64, nw.UInt64))
        are_numbers = all(dtype.is_numeric() or dtype == nw.Boolean for dtype in schema.values())
        return are_numbers and all(_fit_floats(series.drop_nulls().to_numpy()) for series in long)
    if issparse(X) or backend_of(X) is not HOST:
        return True
    return (X := np.asarray(X)).dtype.kind in "biuf" and _fit_floats(X)


def _fit_floats(X: np.ndarray) -> bool:
    if X.dtype.kind not in "iu" or X.itemsize < 8:
        return True
    return bool(X.min(initial=0) >= -_EXACT_INTEGERS and X.max(initial=0) <= _EXACT_INTEGERS)


def look_up(codes: np.ndarray, table: Iterable[float]) -> np.ndarray:
    """``table[codes]``, with the gaps kept."""
    entries = np.append(table, np.nan) if isinstance(table, np.ndarray) else [*table, np.nan]
    return np.take(entries, np.fmin(codes, len(entries) - 1).astype(np.intp))


def plain(value: Any) -> Any:
    """A level or a column name in a form that a model can store."""
    if isinstance(value, np.generic):
        value = value.item()
    return value if type(value) in (str, bytes, bool, int, float) else str(value)


def trimmed(level: Any) -> Any:
    """Text without what cannot be seen: spaces around it, and how its accents are composed."""
    if isinstance(level, str):
        level = level.strip()
        return level if level.isascii() else normalize("NFC", level.strip("\u200b\ufeff").strip())
    return level.strip() if isinstance(level, bytes) else level


def level_order(level: Any) -> tuple[str, Any]:
    """A key that sorts plain levels of mixed types: numbers first."""
    return type(level).__name__ if isinstance(level, str | bytes) else "", level


def _from_series(series: nw.Series[Any]) -> Cells:
    name, dtype = plain(series.name), series.dtype
    if dtype in (nw.Date, nw.Datetime, nw.Duration):
        zone = None
        if getattr(dtype, "time_zone", None):
            zone = next((value.tzinfo for value in series.drop_nulls().head(1).to_list()), None)
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        elif dtype == nw.Date:
            series = series.cast(nw.Datetime("us"))
        return _from_array(name, series.to_numpy())._replace(zone=zone)
    if dtype in (nw.Int128, nw.UInt128):  # too wide for NumPy
        return _from_objects(name, series.to_list())
    if dtype.is_integer() and series.null_count():
        # With its gaps, the column would come as floats.
        cells = _from_array(name, series.fill_null(0).to_numpy())
        return cells._replace(values=np.where(series.is_null().to_numpy(), np.nan, cells.values))
    if dtype.is_numeric() or dtype == nw.Boolean:
        numbers = series.to_numpy()
        if numbers.dtype == object and dtype.is_numeric():
            numbers = series.cast(nw.Float64).to_numpy()
        return _from_array(name, numbers)
    if dtype == nw.Categorical and series.implementation.is_pandas():
        series = _unwrapped(series)
    places, values = _distinct_values(series)
    if dtype in (nw.Categorical, nw.Enum):
        # In polars only an Enum has an order that the user chose; narwhals may claim others.
        is_polars = series.implementation.is_polars()
        ordered = dtype == nw.Enum if is_polars else nw.is_ordered_categorical(series)
        order = series.cat.get_categories().to_list() if ordered else []
        kind = "ordered" if ordered else "nominal"
        cells = _tidied(Cells(name, kind, *code_objects(name, values, order)))
    elif places is not None and set(map(type, values[:-1])) == {str}:
        codes = np.append(np.arange(len(values) - 1.0), np.nan)
        cells = _tidied(Cells(name, "nominal", codes, values[:-1], is_text=True))
    else:
        cells = _from_objects(name, values)
    if places is None:
        return cells
    blank = cells.blank and (int((places == cells.blank[0]).argmax()), cells.blank[1])
    return cells._replace(values=cells.values.take(places), blank=blank)


def _tidied(cells: Cells) -> Cells:
    """Merge the levels that read alike, and make gaps of the blanks."""
    given = cells.levels or []
    types = set(map(type, given))
    is_ascii = types == {str} and all(map(str.isascii, given))
    levels: list[Any] = [*map(str.strip if is_ascii else trimmed, given)]
    if len(types) > 1:  # a long file is read in pieces, some of them as numbers
        texts = set(levels)
        levels = [str(level) if str(level) in texts else level for level in levels]
    if levels == given and "" not in levels and b"" not in levels:
        return cells
    blanks = [at for at, level in enumerate(levels) if _is_blank(level)]
    if (rows := np.flatnonzero(np.isin(cells.values, blanks))).size:
        cells = cells._replace(blank=(int(rows[0]), given[int(cells.values[rows[0]])]))
    codes, levels = code_objects(cells.name, [None if _is_blank(each) else each for each in levels])
    return cells._replace(values=look_up(cells.values, codes), levels=levels)


def _is_blank(level: Any) -> bool:
    return isinstance(level, str | bytes) and not level


def _unwrapped(series: nw.Series[Any]) -> nw.Series[Any]:
    """A pandas column of Arrow's dictionary type has no ``.cat``, on which narwhals fails."""
    native = series.to_native()
    if not hasattr(native.dtype, "pyarrow_dtype"):
        return series
    return nw.from_native(native.array.__arrow_array__(), series_only=True)


def _distinct_values(series: nw.Series[Any]) -> tuple[np.ndarray | None, list[Any]]:
    """Each row's place among the values as they first appear; or None, and every row's value."""
    if len(series) >= _LONG_COLUMN and series.dtype in (nw.String, nw.Categorical, nw.Enum):
        if series.implementation.is_pandas():
            # narwhals has no `factorize`, and the way below takes 15 times as long on pandas' text.
            with suppress(TypeError):  # a nested value among text, which `code_objects` names
                places, found = series.to_native().factorize()
                return places, [*found.tolist(), None]
        elif series.implementation.is_pyarrow():
            if series.dtype == nw.String:
                coded = series.to_native().dictionary_encode().combine_chunks()
                return coded.indices.fill_null(-1).to_numpy(), [*coded.dictionary.to_pylist(), None]
        elif series.null_count() < len(series):
            found = series.unique(maintain_order=True).drop_nulls().to_list()
            codes = series.replace_strict(found, range(len(found)), return_dtype=nw.Int64)
            return codes.fill_null(-1).to_numpy(), [*found, None]
    return None, series.to_list()


def _from_array(name: str | int, values: np.ndarray) -> Cells:
    if np.ma.is_masked(values):
        return _from_objects(name, values.tolist())
    if values.dtype.kind in "mM":
        return Cells(name, "numeric", as_seconds(values), time=values.dtype.type)
    if values.dtype.kind in "biuf":
        kind = "boolean" if values.dtype.kind == "b" else "numeric"
        integers = np.asarray(values) if values.dtype.kind in "iu" else None
        return Cells(name, kind, np.asarray(values, np.float64), exact=integers)
    return _from_objects(name, values.tolist())


def _from_objects(name: str | int, values: list[Any]) -> Cells:
    codes, levels = code_objects(name, values)
    if set(map(type, values)) <= {str, type(None)} and levels:
        return _tidied(Cells(name, "nominal", codes, levels, is_text=True))
    present = [value for value in dict.fromkeys(values) if not _is_gap(value)]
    if all(_is_number(value) for value in present):
        flags = present and all(isinstance(value, bool | np.bool_) for value in present)
        numbers = look_up(codes, map(float, present))
        exact = None
        if np.any(abs(numbers) >= _EXACT_INTEGERS):
            whole = [int(value) if _is_whole(value) else float(value) for value in present]
            exact = _by_row(codes, np.array(whole, object))
        return Cells(name, "boolean" if flags else "numeric", numbers, exact=exact)
    kind, period = time_type(present[0]), period_of(present[0])
    if kind is None or any(time_type(value) is not kind for value in present):
        cells = _tidied(Cells(name, "nominal", codes, levels, is_text=True))
        if cells.blank and any(not isinstance(value, str | bytes) for value in present):
            known = [None if _is_blank(trimmed(value)) else value for value in values]
            return _from_objects(name, known)._replace(blank=cells.blank)
        return cells
    seconds = look_up(codes, as_seconds(np.array([*map(numpy_time, present)])))
    exact = _by_row(codes, np.array(levels)) if period or kind is time else None
    # Of mixed offsets, such as winter's and summer's, the greatest moves no date back a day.
    zoned = (value for value in present if isinstance(value, datetime) and value.tzinfo)
    zone = getattr(max(zoned, key=methodcaller("utcoffset"), default=None), "tzinfo", None)
    return Cells(name, "numeric", seconds, None, exact, kind, zone, period)


def _by_row(codes: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Each row's level, and any level in the gaps."""
    return levels[np.nan_to_num(codes).astype(np.intp)]


def _is_whole(value: Any) -> bool:
    return math.isfinite(value) and value == int(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64)


def code_objects(
    name: str | int, values: list[Any], order: Iterable[Any] = ()
) -> tuple[np.ndarray, list[Any]]:
    """Each value's position among the distinct ones, which begin with `order`; NaN for a gap."""
    try:
        codes: dict[Hashable, float] = dict.fromkeys([*order, *values], np.nan)
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} holds nested values ({error}), but each argument must be a string "
            "or a number. Drop or flatten it."
        ) from error
    levels = [value for value in codes if not _is_gap(value)]
    codes.update(zip(levels, range(len(levels)), strict=True))
    return np.fromiter(map(codes.get, values), np.float64, len(values)), [*map(plain, levels)]


def _is_gap(value: Any) -> bool:
    # NaN and NaT differ from themselves, and pandas' NA does not say.
    same = value == value
    return value is None or not (same is True or same is np.True_)
