"""Picks rows and columns of a table as users hold it."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy.sparse import issparse

from arrayclust._core.backend import HOST, backend_of, dask_refusal, is_dask
from arrayclust._core.device import on_input_device
from arrayclust._core.inputs import as_frame
from arrayclust.distances.cells import as_table, plain


def local_table(X: Any) -> Any:
    """`as_table`, for jobs that need all rows in this process."""
    if is_dask(X):
        raise dask_refusal("X")
    return as_table(X)


def take_rows(X: Any, rows: np.ndarray) -> Any:
    """These rows of anything with a shape, in the same kind of container."""
    if (frame := as_frame(X)) is not None:
        return frame[rows].to_native()
    if issparse(X):
        return X.tocsr()[rows]
    return _take(X, rows, 0)


def _take(X: Any, positions: np.ndarray, axis: int) -> Any:
    if (backend := backend_of(X)) is HOST:
        return np.asanyarray(X)[(slice(None),) * axis + (positions,)]
    with on_input_device(X):
        return backend.xp.take(X, backend.put(positions), axis=axis)


def column_names(X: Any) -> list[Any]:
    """The names of a frame's columns, or else their positions."""
    frame = as_frame(X)
    return list(range(X.shape[1])) if frame is None else [*map(plain, frame.columns)]


def own_index(X: Any) -> Any:
    """The index of a pandas frame, unless it only counts the rows."""
    if not is_pandas_dataframe(X):
        return None
    from pandas import RangeIndex

    counts = X.index.name is None and X.index.equals(RangeIndex(len(X)))
    return None if counts else X.index


def row_names(X: Any) -> np.ndarray | None:
    """The `own_index` as text."""
    if (index := own_index(X)) is None:
        return None
    if index.nlevels > 1:
        return np.array([", ".join(map(str, key)) for key in index])
    return np.array(index.astype(str), str)


def find_columns(names: list[Any], wanted: Any) -> list[int]:
    """The positions of the `wanted` column or columns, given by name or position."""
    found = []
    for key in [wanted] if isinstance(wanted, str) or not np.iterable(wanted) else wanted:
        if key not in names and key not in range(len(names)):
            raise ValueError(f"There is no column {key!r}; the columns are {names}.")
        found.append(names.index(key) if key in names else int(key))
    if not found:
        raise ValueError("columns is empty. Name at least one.")
    return found


def take_columns(X: Any, positions: list[int]) -> Any:
    """These columns of anything with a shape, in the same kind of container."""
    if (frame := as_frame(X)) is not None:
        return frame[:, positions].to_native()
    if issparse(X):
        return X.tocsr()[:, positions]
    return _take(X, np.array(positions), 1)
