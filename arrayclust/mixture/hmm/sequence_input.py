"""Turns sequences as users hold them into steps laid end to end."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse import issparse

from arrayclust._core.backend import HOST, Backend, backend_of, dask_refusal, is_dask, to_host
from arrayclust._core.inputs import as_frame, check_weights, numeric_matrix
from arrayclust._core.rows import Block
from arrayclust.mixture.gaussian.kernels.gaps import has_gaps, is_empty
from arrayclust.mixture.hmm.sequences import Sequences


def join(
    X: Any, lengths: object, *, symbols: bool = False, width: int | None = None
) -> tuple[Any, Any]:
    """If `X` is a collection of sequences, their steps and lengths. Otherwise both unchanged.

    A matrix of numbers is one sequence of rows, but a matrix of `symbols` with several columns has
    a sequence in each row. `width` is the number of columns in a step, if that is known.
    """
    if issparse(X):
        raise TypeError("X is sparse, but dense data is required. Use X.toarray().")
    X = _unless_series(X)
    if symbols:
        _refuse_masked([X])
    ragged = isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 1
    if (ragged or isinstance(X, list | tuple)) and len(X) and not _is_single(X[0]):
        items = list(X)
        sizes = _lengths(items)
        if not (_is_rectangle(items, sizes) and (symbols or _are_rows(X, lengths, width))):
            steps = _concatenated(items)
            if symbols and backend_of(steps) is HOST:
                steps = np.asarray(steps)
            return steps, _agreeing(sizes, lengths)
    if backend_of(X) is HOST and (symbols or ragged):
        X = _as_array(list(X) if ragged else X)
    shape = tuple(getattr(X, "shape", ()))
    if len(shape) == 3 or (symbols and len(shape) == 2 and shape[1] > 1):
        steps = backend_of(X).xp.reshape(X, (shape[0] * shape[1], *shape[2:]))
        return steps, _agreeing(np.full(shape[0], shape[1]), lengths)
    return X, lengths


def _is_gap(value: object) -> bool:
    """None, NaN or pandas' NA."""
    return (
        value is None
        or type(value).__name__ == "NAType"
        or (isinstance(value, float | np.floating) and bool(np.isnan(value)))
    )


def _is_single(value: object) -> bool:
    return np.isscalar(value) or _is_gap(value)


def unobserved_steps(steps: Any) -> np.ndarray | None:
    """Which rows of a matrix are all NaN; None if it has no NaN. Infinity is refused."""
    block = Block(steps)
    return to_host(is_empty(block)) if has_gaps(block) else None


def _agreeing(found: np.ndarray, lengths: Any) -> np.ndarray:
    if lengths is not None and not np.array_equal(lengths, found):
        raise ValueError("X is a collection of sequences already, so leave lengths out.")
    return found


def symbol_sequences(X: Any, lengths: object, *, words: bool = False) -> Sequences:
    """Sequences of numbers or text, on the host. Without `lengths`, each item of `X` is one.

    A string is a sequence of characters, unless the symbols are known to be `words`.
    """
    if isinstance(X, str | Iterator):
        raise ValueError(f"X must be a list of sequences, not a {type(X).__name__}.")
    X = _unless_series(X)
    is_collection = lengths is None and isinstance(X, list | tuple | np.ndarray)
    if is_collection and len(X) and all(isinstance(item, str) for item in X):
        if words:
            raise ValueError(
                "X is a flat list of text, but the fitted symbols are words. Pass a list of "
                "sequences, such as [X], or lengths."
            )
        X = [list(item) for item in X]
    steps, found = join(X, lengths, symbols=True)
    values = to_host(steps)
    unobserved = None
    if values.dtype == object:
        values, unobserved = plain_symbols(values)
    if not values.size:
        numeric_matrix(np.empty(values.shape))
    if values.ndim > 2 or values.size != len(values) or (found is None and values.ndim < 2):
        raise ValueError(
            "Expected sequences of symbols. Reshape your data to a list of them or pass lengths; "
            "for steps of several numbers, use component=GaussianHMM(...)."
        )
    if values.dtype.kind not in "US":
        unobserved = unobserved_steps(numeric_matrix(values.reshape(-1, 1)))
    if values.dtype.kind == "f" and (np.abs(values, dtype=float) >= 2**53).any():
        raise ValueError(
            "Symbols this large may have been rounded onto each other. Pass them as text, or in "
            "arrays of one integer dtype."
        )
    found = np.ones(len(values), int) if found is None else found
    return replace(sequences_of(values.ravel(), found, backend_of(steps)), unobserved=unobserved)


def _as_array(values: Any) -> np.ndarray:
    array = np.asarray(values)
    # NumPy would turn a NaN among text into the text "nan".
    return np.array(values, object) if array.dtype.kind == "U" and array is not values else array


def plain_symbols(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Objects as text or as floats, and where the gaps are, if there are any."""
    is_text = np.array([isinstance(value, str) for value in values.flat], bool)
    gaps = np.zeros(values.size, bool)
    gaps[~is_text] = list(map(_is_gap, values.ravel()[~is_text]))
    if is_text.any() and not (is_text | gaps).all():
        step = (is_text | gaps).argmin()
        raise ValueError(
            f"X mixes text with {values.flat[step]!r}, at step {step}. Fill or drop it."
        )
    filler, dtype = ("", np.str_) if is_text.any() else (np.nan, np.float64)
    plain = np.where(gaps.reshape(values.shape), filler, values).astype(dtype)
    return plain, gaps if gaps.any() else None


def _unless_series(X: Any) -> Any:
    if is_dask(X):
        raise dask_refusal("X")
    return X.to_numpy() if _is_series(X) else X


def _is_series(X: object) -> bool:
    if isinstance(X, np.ndarray | list) or len(getattr(X, "shape", ())) > 1:
        return False
    return isinstance(nw.from_native(X, pass_through=True, allow_series=True), nw.Series)


def _refuse_masked(items: list[Any]) -> None:
    if np.ma.MaskedArray in map(type, items) and any(map(np.ma.is_masked, items)):
        raise ValueError("X has masked values. Give them as NaN.")


def _lengths(items: list[Any]) -> np.ndarray:
    try:
        lengths = np.fromiter(
            (item.shape[0] if hasattr(item, "shape") else len(item) for item in items), np.int64
        )
    except (TypeError, IndexError) as error:
        raise ValueError("X mixes sequences with single or missing values.") from error
    _refuse_masked(items)
    if not lengths.all():
        raise ValueError(f"Sequence {lengths.argmin()} of X is empty. Drop it.")
    return lengths


def _is_rectangle(items: list[Any], lengths: np.ndarray) -> bool:
    return np.ndim(items[0]) == 1 and lengths.min() == lengths.max() and not _is_series(items[0])


def _are_rows(X: Any, lengths: object, width: int | None) -> bool:
    """Whether equally long, flat items are the steps of one sequence, and not sequences."""
    count, size = len(X), np.shape(X[0])[0]
    if size == 1:
        return True
    if lengths is not None:
        return bool(np.sum(to_host(lengths)) != count * size)
    if width is not None:
        return width > 1
    # Nested lists are how a table is written out, but a table has more rows than columns.
    if isinstance(X, list | tuple) and isinstance(X[0], list | tuple) and count >= size:
        return True
    raise ValueError(
        f"X is ambiguous: it may be {count} sequences of {size} steps, or one sequence of {count} "
        f"rows with {size} columns. For sequences, pass lengths=[{size}] * {count}, or give each "
        f"the shape ({size}, 1). For rows, pass one matrix: numpy.vstack(X)."
    )


def _concatenated(items: list[Any]) -> Any:
    has_frames = any(hasattr(item, "columns") for item in items)
    frames: list[Any] = [as_frame(item) for item in items] if has_frames else []
    if any(frame is None or frame.columns != frames[0].columns for frame in frames):
        raise ValueError("The sequences in X must all have the same columns.")
    if frames:
        return nw.concat(_alike(frames)).to_native()
    try:
        if isinstance(items[0], list | tuple):
            steps = _as_array(list(chain.from_iterable(items)))
        else:
            steps = backend_of(items[0]).xp.concat(items)
    except ValueError as error:
        raise ValueError("The sequences in X must all have the same columns.") from error
    return steps[:, None] if steps.ndim == 1 else steps


def _alike(frames: list[nw.DataFrame[Any]]) -> list[nw.DataFrame[Any]]:
    """`frames` with one dtype for each column. Of their libraries, only pandas sees to that."""
    if len({frame.implementation for frame in frames}) > 1:
        raise ValueError("The frames in X must all come from the same library.")
    if frames[0].implementation.is_pandas_like():
        return frames
    schemas, casts = [frame.schema for frame in frames], []
    for name in schemas[0]:
        dtypes = [schema[name] for schema in schemas]
        if all(dtype == dtypes[0] for dtype in dtypes):
            continue
        if all(dtype in (nw.String, nw.Categorical, nw.Enum) for dtype in dtypes):
            casts.append(nw.col(name).cast(nw.String))
        elif all(dtype.is_numeric() or dtype == nw.Boolean for dtype in dtypes):
            casts.append(nw.col(name).cast(nw.Float64))
        else:
            found = " and ".join(sorted(set(map(str, dtypes))))
            raise ValueError(f"Column {name!r} of X holds {found} values. Give it one dtype.")
    return [frame.with_columns(casts) for frame in frames] if casts else frames


def sequences_of(steps: Any, lengths: Any, input_device: Backend) -> Sequences:
    n_steps = steps.shape[0]
    lengths = np.atleast_1d(to_host(n_steps if lengths is None else lengths))
    if lengths.ndim != 1 or lengths.dtype.kind not in "iuf" or not np.all(lengths % 1 == 0):
        raise ValueError("lengths must be a list of whole numbers, one for each sequence.")
    if (total := lengths.sum()) != n_steps:
        raise ValueError(f"lengths sum to {total}, but X has {n_steps} samples.")
    if lengths.min() < 1:
        raise ValueError(f"Sequence {lengths.argmin()} has length {lengths.min()}. Drop it.")
    offsets = np.cumulative_sum(lengths, dtype=np.int64, include_initial=True)
    return Sequences(steps, offsets, np.ones(len(lengths)), input_device)


def sequence_weights(weights: Any, count: int) -> np.ndarray:
    if weights is None:
        return np.ones(count)
    weights = to_host(weights)
    if weights.ndim == 1 and len(weights) != count:
        raise ValueError(f"Expected one weight per sequence, {count}, got {len(weights)}.")
    return to_host(check_weights(weights, count))


def lengths_by_position(y: Any, lengths: object, X: object) -> object:
    """hmmlearn's second argument is `lengths`, where scikit-learn passes a target for each row."""
    if y is None or lengths is not None:
        return lengths
    y, n_rows = to_host(y), X.shape[0] if hasattr(X, "shape") else len(np.asarray(X, object))
    single_steps = n_rows > 1 and y.dtype.kind in "iu" and (y == 1).all()
    return None if y.shape[:1] == (n_rows,) and not single_steps else y
