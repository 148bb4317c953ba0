"""Reads the columns of a frame, array or list of rows, whatever they hold."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from datetime import UTC, date, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from arrayclust._core.backend import HOST, backend_of, is_dask, to_host
from arrayclust._core.inputs import as_frame, numeric_matrix, outline_of

# From so many rows on, the frame's own library is quicker at finding a column's distinct values.
_LONG_COLUMN = 1000


class Cells(NamedTuple):
    """One column as float64 `values`, NaN in the gaps. With `levels`, they are positions in it.

    `kind` is what the column's type suggests. An integer column also keeps its `integers`, since
    float64 would merge large identifiers. Dates and durations are seconds, and have a NumPy `time`
    type.
    """

    name: str | int
    kind: str
    values: np.ndarray
    levels: list[Any] | None = None
    integers: np.ndarray | None = None
    time: type | None = None

    def as_codes(self) -> tuple[np.ndarray, list[Any]]:
        """The values as positions in a list of levels, and that list."""
        if self.levels is not None:
            return self.values, self.levels
        if self.integers is not None:
            levels, places = np.unique(self.integers, return_inverse=True)
            return places.astype(np.float64), levels.tolist()
        known = ~np.isnan(self.values)
        codes = np.full(len(known), np.nan)
        levels, codes[known] = np.unique(self.values[known], return_inverse=True)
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
        if X.ndim == 1 and X.size and np.ndim(X[0]):
            raise ValueError(f"The rows of {name} must all have the same length.")
    if len(X.shape) != 2 or 0 in X.shape:
        numeric_matrix(np.broadcast_to(0.0, X.shape), name)
    return X


def read_cells(X: Any, name: str = "X") -> list[Cells]:
    """Every column of `X`. Those of an array are named by position."""
    X = as_table(X, name)
    if (frame := as_frame(X)) is not None:
        return [_from_series(frame.get_column(column)) for column in frame.columns]
    if not isinstance(X, np.ndarray) or X.dtype.kind in "cV":
        X = to_host(numeric_matrix(X, name))
    return [_from_array(position, column) for position, column in enumerate(X.T)]


def take_cells(X: Any, indices: np.ndarray) -> np.ndarray:
    """These rows of a table, as an array of plain objects with None in the gaps."""
    frame = as_frame(X := as_table(X))
    rows = X[indices].tolist() if frame is None else frame[indices.tolist()].rows()
    return np.array([[_storable(value) for value in row] for row in rows], dtype=object)


def _storable(value: Any) -> Any:
    if _is_gap(value):
        return None
    if isinstance(value, date | np.datetime64):
        return _instant(value)
    if isinstance(value, timedelta | np.timedelta64):
        return np.timedelta64(value)
    return float(value) if isinstance(value, Decimal) else plain(value)


def holds_numbers(X: Any) -> bool:
    """Whether the types of `X` promise that it has only numbers and flags."""
    X = outline_of(X) if is_dask(X) else X
    if (frame := as_frame(X)) is not None:
        return all(dtype.is_numeric() or dtype == nw.Boolean for dtype in frame.schema.values())
    return issparse(X) or backend_of(X) is not HOST or np.asarray(X).dtype.kind in "biuf"


def look_up(codes: np.ndarray, table: Iterable[float]) -> np.ndarray:
    """``table[codes]``, with the gaps kept."""
    return np.array([*table, np.nan])[np.nan_to_num(codes, nan=-1).astype(np.intp)]


def plain(value: Any) -> Any:
    """A level or a column name in a form that a model can store."""
    if isinstance(value, np.generic):
        value = value.item()
    return value if type(value) in (str, bytes, bool, int, float) else str(value)


def level_order(level: Any) -> tuple[str, Any]:
    """A key that sorts plain levels of mixed types: numbers first."""
    return type(level).__name__ if isinstance(level, str | bytes) else "", level


def _from_series(series: nw.Series[Any]) -> Cells:
    name, dtype = plain(series.name), series.dtype
    if dtype in (nw.Date, nw.Datetime, nw.Duration):
        if getattr(dtype, "time_zone", None):
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        elif dtype == nw.Date:
            series = series.cast(nw.Datetime("us"))
        return _from_array(name, series.to_numpy())
    if dtype.is_numeric() or dtype == nw.Boolean:
        numbers = series.to_numpy()
        if numbers.dtype == object and dtype.is_numeric():
            numbers = series.cast(nw.Float64).to_numpy()
        return _from_array(name, numbers)
    if dtype == nw.Categorical and series.implementation.is_pandas():
        series = _unwrapped(series)
    places, values = _distinct_values(series)
    if dtype in (nw.Categorical, nw.Enum):
        # In polars only an Enum has an order that the user chose.
        is_polars = series.implementation.is_polars()
        ordered = dtype == nw.Enum if is_polars else nw.is_ordered_categorical(series)
        order = series.cat.get_categories().to_list() if ordered else []
        cells = Cells(name, "ordered" if ordered else "nominal", *code_objects(name, values, order))
    else:
        cells = _from_objects(name, values)
    return cells if places is None else cells._replace(values=cells.values.take(places))


def _unwrapped(series: nw.Series[Any]) -> nw.Series[Any]:
    """A pandas column of Arrow's dictionary type has no ``.cat``, so Arrow must read it."""
    native = series.to_native()
    if not hasattr(native.dtype, "pyarrow_dtype"):
        return series
    return nw.from_native(native.array.__arrow_array__(), series_only=True)


def _distinct_values(series: nw.Series[Any]) -> tuple[np.ndarray | None, list[Any]]:
    """Each row's place among the values as they first appear; or None, and every row's value."""
    if len(series) >= _LONG_COLUMN and series.dtype in (nw.String, nw.Categorical, nw.Enum):
        if series.implementation.is_polars() and series.null_count() < len(series):
            found = series.unique(maintain_order=True).drop_nulls().to_list()
            codes = series.cast(nw.Enum(found)).to_native().to_physical()
            return codes.cast(int).fill_null(-1).to_numpy(), [*found, None]
        if series.implementation.is_pandas():
            with suppress(TypeError):  # a nested value among text, which `code_objects` names
                places, found = series.to_native().factorize()
                return places, [*found, None]
    return None, series.to_list()


def _from_array(name: str | int, values: np.ndarray) -> Cells:
    if np.ma.is_masked(values):
        return _from_objects(name, values.tolist())
    if values.dtype.kind in "mM":
        lengths = values - np.datetime64(0, "s") if values.dtype.kind == "M" else values
        return Cells(name, "numeric", lengths / np.timedelta64(1, "s"), time=values.dtype.type)
    if values.dtype.kind in "biuf":
        kind = "boolean" if values.dtype.kind == "b" else "numeric"
        integers = np.asarray(values) if values.dtype.kind in "iu" else None
        return Cells(name, kind, np.asarray(values, np.float64), integers=integers)
    return _from_objects(name, values.tolist())


def _from_objects(name: str | int, values: list[Any]) -> Cells:
    codes, levels = code_objects(name, values)
    present = [value for value in dict.fromkeys(values) if not _is_gap(value)]
    if all(_is_number(value) for value in present):
        flags = present and all(isinstance(value, bool | np.bool_) for value in present)
        return Cells(name, "boolean" if flags else "numeric", look_up(codes, map(float, present)))
    if all(isinstance(value, date | np.datetime64) for value in present):
        seconds = _from_array(name, np.array([*map(_instant, present)])).values
        return Cells(name, "numeric", look_up(codes, seconds), time=np.datetime64)
    if all(isinstance(value, timedelta | np.timedelta64) for value in present):
        seconds = _from_array(name, np.array([*map(np.timedelta64, present)])).values
        return Cells(name, "numeric", look_up(codes, seconds), time=np.timedelta64)
    return Cells(name, "nominal", codes, levels)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64)


def _instant(value: Any) -> np.datetime64:
    if getattr(value, "tzinfo", None):
        value = value.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64(value, "us")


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
