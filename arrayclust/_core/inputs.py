"""Turns data as users hold it into numeric arrays, or says what is wrong with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from arrayclust._core.backend import (
    HOST,
    Array,
    Backend,
    backend_of,
    dask_refusal,
    is_dask,
    to_host,
)
from arrayclust._core.memory import require_memory
from arrayclust._core.tensors import viewed
from arrayclust._core.threads import parallel_map, spans

_SPAN_CELLS = 2**19
# The types that make one array together, and its kinds. Gaps could turn small integers to float32.
_PLAIN_FRAMES = (
    ({nw.Float32(), nw.Float64(), nw.Int32(), nw.Int64()}, "fi"),
    ({nw.Int8(), nw.UInt8(), nw.Int16(), nw.UInt16()}, "iu"),
    ({nw.Boolean()}, "b"),
)
NO_WEIGHT = "sample_weight must contain at least one non-zero weight."


class MixedTableError(ValueError):
    """The rows hold text or gaps, where only numbers will do."""


@contextmanager
def suggesting(advice: str | None) -> Iterator[None]:
    """Add to the refusal of a mixed table what this caller's user can do instead."""
    try:
        yield
    except MixedTableError as error:
        if advice is None:
            raise
        raise ValueError(f"{error} {advice}") from None


def _refusal(message: str, name: str) -> ValueError:
    """Only the rows can be a mixed table: weights, centers and the like cannot."""
    return (MixedTableError if name.partition("[")[0] in ("X", "Y") else ValueError)(message)


def outline_of(X: Any) -> Any:
    """A Dask array or frame without its rows: an ordinary one with the same columns and types."""
    if not hasattr(X, "_meta") or not getattr(X, "ndim", 0):
        raise TypeError(
            f"Expected a Dask array or data frame with rows, got {type(X).__name__}. For an "
            "xarray object, pass its .data."
        )
    if not hasattr(X, "chunks"):
        return X._meta
    if np.isnan(X.shape[1:]).any():
        raise ValueError("The number of columns is unknown. Call .compute_chunk_sizes() first.")
    return np.empty_like(X._meta, shape=(0, *X.shape[1:]))


def as_frame(X: object) -> nw.DataFrame[Any] | None:
    """`X` as a narwhals frame if it is a pandas, polars or Arrow table."""
    if isinstance(X, np.ndarray):
        return None
    if is_dask(X):
        raise dask_refusal("The input")
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first.")
    return frame if isinstance(frame, nw.DataFrame) else None


def check_matrix(
    X: object, name: str = "X", *, finite: bool = True, compact: bool = False
) -> Array:
    """`X` as a finite, C-ordered float32 or float64 matrix, on the backend where it lives."""
    matrix = to_floats(numeric_matrix(X, name), compact)
    if finite:
        refuse_non_finite(matrix, name)
    return matrix


def numeric_matrix(X: object, name: str = "X") -> Array:
    """`X` as a matrix of real numbers with rows and columns, in its own dtype and layout."""
    matrix = numeric_values(X, name)
    check_shape(tuple(matrix.shape), name)
    return matrix


def numeric_values(X: object, name: str) -> Array:
    """`X` as an array of real numbers, of any shape."""
    if isinstance(X, np.ndarray):
        return _numbers(X, name)
    if issparse(X):
        raise TypeError(f"{name} is sparse, but dense data is required. Use {name}.toarray().")
    frame = as_frame(X)
    return _numbers(X, name) if frame is None else _frame_values(frame, name)


def check_shape(shape: tuple[float, ...], name: str) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D array for {name}, got shape {shape}. Reshape your data to one row per "
            f"sample: {name}.reshape(-1, 1) for one column, {name}.reshape(1, -1) for one row, "
            f"{name}.reshape(-1, {name}.shape[-1]) for the pixels of an image."
        )
    for size, what in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"{name} has 0 {what}(s) (shape={shape}) while a minimum of 1 is required."
            )


def _numbers(values: Any, name: str) -> Array:
    if is_dask(values):
        raise dask_refusal(name)
    if (backend := backend_of(values)) is not HOST:
        if backend.xp.isdtype(values.dtype, "complex floating"):
            raise ValueError(f"Complex data not supported in {name}.")
        return values
    try:
        array = values if isinstance(values, np.memmap) else np.asarray(values)
    except ValueError as error:
        raise ValueError(f"The rows of {name} must all have the same length.") from error
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    if array.dtype.kind in "OUST":
        if array.ndim == 1 and any(_is_vector(row) for row in array[:1]):
            return _numbers(viewed(array.tolist()), name)  # a column of vectors
        for index, value in enumerate(array.flat):
            if isinstance(value, str | bytes):
                raise _text_refusal(str(value), name, array.shape, index)
        array = array.astype(np.float64)
    elif array.dtype.kind not in "biuf":
        raise ValueError(f"{name} has dtype {array.dtype}. Convert it to numbers.")
    if np.ma.is_masked(values):
        return np.where(values.mask, np.nan, array)
    return array


def _is_vector(cell: object) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def _text_refusal(text: str, name: str, shape: tuple[int, ...], index: int) -> ValueError:
    if not shape:
        return ValueError(
            f"{name} must hold numbers, but is the text {text!r}. If that names a column or a "
            "file, pass the values in it."
        )
    if len(shape) != 2:
        return _refusal(f"{name} holds text ({text!r}). Convert it to numbers.", name)
    column = f"Column {index % shape[1]} of {name}"
    return _refusal(f"{column} holds text ({text!r}). Drop it, or encode it as numbers.", name)


def _frame_values(frame: nw.DataFrame[Any], name: str) -> np.ndarray:
    schema = frame.schema
    # This may be a view. Arrow's or nullable types give objects, and go a column at a time.
    for types, kinds in _PLAIN_FRAMES:
        is_plain = schema and set(schema.values()) <= types
        if is_plain and (values := frame.to_numpy()).dtype.kind in kinds:
            return values
    dtype = np.dtype(np.float32 if set(schema.values()) == {nw.Float32()} else np.float64)
    need = len(frame) * len(schema) * dtype.itemsize
    require_memory(need, f"Converting {name} to floats", "Pass a C-ordered float32 array.")
    values = np.empty(frame.shape, dtype, order="F")
    for place, column in enumerate(schema):
        values[:, place] = _column_values(frame.get_column(column), name)
    return values


def _column_values(column: nw.Series[Any], name: str) -> np.ndarray:
    """Real numbers, with NaN in the gaps."""
    dtype = column.dtype
    if dtype.is_temporal():
        raise ValueError(
            f"Column {column.name!r} of {name} holds dates or times. Convert it to numbers, in the "
            "unit that you want distances in."
        )
    if dtype in (nw.Object, nw.Unknown):
        values, present = np.full(len(column), np.nan), ~np.asarray(column.is_null(), bool)
        numbers = _numbers(column.drop_nulls().to_numpy(), f"{name}[{column.name!r}]")
        if numbers.ndim > 1:
            raise _vectors_refusal(column, name)
        values[present] = numbers
        return values
    if dtype.is_nested():
        raise _vectors_refusal(column, name)
    if not (dtype.is_numeric() or dtype == nw.Boolean):
        found = f"Column {column.name!r} of {name} holds {dtype} values."
        raise _refusal(f"{found} Drop it, or encode it as numbers.", name)
    # NumPy rounds the integers above 2**53, which Arrow's cast refuses.
    is_direct = dtype.is_float() or dtype in (nw.Int64, nw.UInt64)
    return (column if is_direct else column.cast(nw.Float64)).to_numpy()


def _vectors_refusal(column: nw.Series[Any], name: str) -> ValueError:
    return ValueError(
        f"Column {column.name!r} of {name} holds several values per row. To cluster such vectors, "
        f"pass the column itself: {name}[{column.name!r}]."
    )


def float_dtype(matrix: Array, backend: Backend, compact: bool = False) -> Any:
    """The dtype on `backend` of results for `matrix`: float32 if it is a float no wider.

    The `compact` dtype is float32 also for the booleans and integers that this holds exactly.
    """
    dtype, xp = matrix.dtype, backend_of(matrix).xp
    if isinstance(dtype, np.dtype):
        narrow = dtype.kind == "f" and dtype.itemsize <= 4
    else:
        narrow = xp.isdtype(dtype, "real floating") and xp.finfo(dtype).bits <= 32
    if compact and not narrow:
        narrow = _is_small_integer(dtype, xp)
    return backend.xp.float32 if narrow else backend.xp.float64


def _is_small_integer(dtype: Any, xp: Any) -> bool:
    if isinstance(dtype, np.dtype):
        return dtype.kind in "biu" and dtype.itemsize <= 2
    return dtype in (xp.bool, xp.int8, xp.uint8, xp.int16, xp.uint16)


def to_floats(matrix: Array, compact: bool = False) -> Array:
    """A numeric matrix as native float32 or float64, copied only if need be."""
    backend = backend_of(matrix)
    dtype = float_dtype(matrix, backend, compact)
    if backend is not HOST:
        # Flattening copies exactly when the layout is not C order.
        flat = backend.xp.reshape(backend.put(matrix, dtype), (-1,))
        return backend.xp.reshape(flat, matrix.shape)
    if matrix.dtype == dtype and matrix.flags.c_contiguous and matrix.flags.aligned:
        return np.asarray(matrix)
    need = matrix.size * np.dtype(dtype).itemsize
    require_memory(need, "Converting X to floats", "Pass a C-ordered float32 array.")
    floats = np.empty(matrix.shape, dtype)
    # Short spans keep both sides of a transposing copy in the cache.
    pieces = spans(len(matrix), max(256, _SPAN_CELLS // 4 // matrix.shape[1]))
    parallel_map(lambda span: np.copyto(floats[span], matrix[span]), pieces)
    return floats


def refuse_non_finite(matrix: Array, name: str = "X", first_row: int = 0) -> None:
    """Raise at the first NaN or infinity in `matrix`, whose rows count from `first_row`."""
    backend = backend_of(matrix)
    xp = backend.xp
    cells = _SPAN_CELLS if backend is HOST else 2**28
    pieces = spans(matrix.shape[0], cells // matrix.shape[1])

    def is_finite(span: slice) -> bool:
        return bool(xp.all(xp.isfinite(matrix[span, :])))

    finite = parallel_map(is_finite, pieces) if backend is HOST else list(map(is_finite, pieces))
    if all(finite):
        return
    span = pieces[finite.index(False)]
    piece = to_host(matrix[span, :])
    row, column = np.argwhere(~np.isfinite(piece))[0]
    found = "NaN" if np.isnan(piece[row, column]) else "infinity"
    message = (
        f"Input {name} contains {found} in row {first_row + span.start + row}, column {column}. "
        "Drop or fill such values."
    )
    raise _refusal(message, name) if found == "NaN" else ValueError(message)


def check_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """One finite, non-negative float64 weight per row, where it lives; None stays None."""
    if sample_weight is None:
        return None
    weights = _numbers(sample_weight, "sample_weight")
    xp, device = backend_of(weights)
    if weights.ndim == 0:
        weights = xp.full(n_rows, float(weights), dtype=xp.float64, device=device)
    if tuple(weights.shape) != (n_rows,):
        raise ValueError(
            f"sample_weight.shape == {tuple(weights.shape)}, expected {(n_rows,)}: one per row."
        )
    weights = valid_weights(weights)
    if not xp.any(weights > 0):
        raise ValueError(NO_WEIGHT)
    return weights


def valid_weights(weights: Array, first_row: int = 0) -> Array:
    """A vector as float64. Raises at the first entry that is negative or not finite."""
    weights = _numbers(weights, "sample_weight")
    xp, device = backend_of(weights)
    weights = xp.asarray(xp.astype(weights, xp.float64), device=device)
    valid = xp.isfinite(weights) & (weights >= 0)
    if not xp.all(valid):
        row = int(np.argmin(to_host(valid)))
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {first_row + row} has "
            f"{float(weights[row])}."
        )
    return weights
