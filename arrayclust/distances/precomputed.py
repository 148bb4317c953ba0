"""Checks the distance matrices that users bring."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from arrayclust._core.backend import HOST, Array, backend_of, to_host
from arrayclust._core.inputs import check_matrix, check_shape, float_dtype
from arrayclust._core.memory import require_memory
from arrayclust._core.threads import spans
from arrayclust.distances.preparation import kernels_for

# Shares of a row's typical distance. Dot products in float32 are off by a few units in the last
# place, and a square root magnifies that near 0, but makes nothing negative.
_DIAGONAL_ROUNDING, _ROUNDING, _NEGATIVE_ROUNDING = 5e-3, 1e-3, 3e-5
# How far 1 - cos strays if the vectors are float32, however close they are.
_COSINE_ROUNDING = 2.0**-18
_BAND_CELLS = 2**20


class _AsymmetryError(ValueError):
    """A distance differs with the direction, by more than rounding."""


def check_distances(
    X: Any,
    *,
    square: bool,
    incomplete: bool = False,
    infinite: bool = False,
    directed: bool = False,
    compact: bool = False,
) -> tuple[Array, bool]:
    """`X` as a float matrix of distances, where it lives, with rounding errors mended; and
    whether it may have a pair that is out of reach.

    An `infinite` matrix may hold infinity. So may an `incomplete` one, which may also lack pairs:
    if it is sparse, it is returned in CSR form, and need not be symmetric. If it is both, a
    sparse one whose missing pairs could all be zeros between copies is ambiguous. The diagonal of
    an incomplete matrix is taken as 0, unless it is that of similarities. A dense one that may be
    `directed`, and is not symmetric, is returned in CSR form too.
    """
    if issparse(X):
        check_shape(X.shape, "X")
        matrix = csr_array(X, dtype=np.float64 if incomplete else float_dtype(X, HOST), copy=True)
        matrix.sum_duplicates()
    else:
        matrix = check_matrix(X, finite=False, compact=compact)
    if square and matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"Distance matrix should be square, got matrix of shape {tuple(matrix.shape)}. The "
            "precomputed distance matrix of n rows has shape (n, n)."
        )
    if issparse(matrix):
        if incomplete:
            if infinite and square:
                _refuse_lost_zeros(matrix)
            return _checked_sparse(matrix, float_dtype(X, HOST)), True
        matrix = _completed(matrix)
    try:
        return _checked(matrix, square, incomplete or infinite, lenient=incomplete)
    except _AsymmetryError:
        # One triangle alone is a way to write a symmetric matrix. Its zeros are no distances.
        if not directed or not (
            np.triu(rows := to_host(matrix), 1).any() and np.tril(rows, -1).any()
        ):
            raise
    n = len(rows)
    require_memory(
        24 * n * n, "Distances that are not symmetric", "Pass a sparse matrix of the near pairs."
    )
    values = np.maximum(rows, 0, dtype=np.float64)
    np.fill_diagonal(values, 0)
    return csr_array((values.ravel(), np.tile(np.arange(n), n), n * np.arange(n + 1))), True


def _checked_sparse(matrix: csr_array, given_dtype: Any) -> csr_array:
    data, starts = matrix.data, matrix.indptr
    entries = np.flatnonzero(~(data >= 0))
    entries = entries[~_is_cosine_rounding(data[entries].astype(given_dtype), 0)]
    for entry, row in zip(entries, np.searchsorted(starts, entries, "right") - 1, strict=True):
        if not -data[entry] <= _NEGATIVE_ROUNDING * _typical(data[starts[row] : starts[row + 1]]):
            raise _bad_entry(data[entry], row, matrix.indices[entry])
    np.maximum(data, 0, out=data)
    return matrix


def _missing_pairs(matrix: csr_array) -> Iterator[tuple[int, int, bool]]:
    """Each row's first missing column, and whether the two have the same distances to the rest.

    Making a matrix sparse drops its zeros, so copies may lack their pair.
    """
    n, m = matrix.shape
    counts = np.diff(matrix.indptr)
    if n == m:
        rows = np.repeat(np.arange(n, dtype=matrix.indices.dtype), counts)
        counts = counts + 1 - np.bincount(rows[rows == matrix.indices], minlength=n)

    def spelt_out(row: int) -> np.ndarray:
        values, stored = np.full(m, np.nan), slice(*matrix.indptr[row : row + 2])
        values[matrix.indices[stored]] = matrix.data[stored]
        if n == m:
            values[row] = 0
        return values

    for row in np.flatnonzero(counts < m).tolist():
        values = spelt_out(row)
        column = int(np.isnan(values).argmax())
        pair = np.nan_to_num([values, spelt_out(column)]) if n == m and counts[row] > 1 else None
        yield row, column, pair is not None and np.allclose(pair[0], pair[1], _ROUNDING, atol=0)


def _refuse_lost_zeros(matrix: csr_array) -> None:
    pairs = _missing_pairs(matrix)
    if (first := next(pairs, None)) and first[2] and all(alike for _, _, alike in pairs):
        raise ValueError(
            f"Sparse X has no distance between rows {first[0]} and {first[1]}, which are otherwise "
            "alike. If they are copies, pass X.toarray(). If they are out of each other's reach, "
            "pass a dense matrix with infinity there."
        )


def _completed(matrix: csr_array) -> np.ndarray:
    n, m = matrix.shape
    for row, column, are_copies in _missing_pairs(matrix):
        if not are_copies:
            raise ValueError(
                f"With metric='precomputed', this needs every distance, but sparse X has none in "
                f"row {row}, column {column}. If what is missing is 0, pass X.toarray(). For a "
                "graph of neighbors, use DBSCAN, HDBSCAN or OPTICS."
            )
    require_memory(n * m * matrix.dtype.itemsize, "Making sparse X dense", "Pass it dense.")
    return matrix.toarray()


def _checked(matrix: Array, square: bool, infinite: bool, *, lenient: bool) -> tuple[Array, bool]:
    backend, kernels = backend_of(matrix), kernels_for(matrix)
    bands = np.array(kernels.survey(matrix, square))
    least, (greatest, excess, asymmetry) = bands[:, 0].min(), bands[:, 1:].max(axis=0).tolist()
    xp, unreachable = backend.xp, greatest == np.inf
    if least == -np.inf or (unreachable and not infinite):
        for band, rows in _bands(matrix):
            for i, j in np.argwhere(~(rows > -np.inf if infinite else np.isfinite(rows)))[:1]:
                raise _bad_entry(rows[i, j], band.start + i, j)
    if least < 0:
        _refuse_negative(matrix)
    diagonal = to_host(xp.linalg.diagonal(matrix)) if square else np.zeros(1)
    if has_diagonal := diagonal.any():
        peaks_at_one = np.allclose(np.append(diagonal, greatest), 1, atol=_ROUNDING)
        _check_diagonal(matrix, diagonal, lenient, peaks_at_one)
    if excess > 0:
        _refuse_asymmetry(matrix)
    if least >= 0 and not asymmetry and not has_diagonal:
        return matrix, unreachable
    n_bytes = matrix.shape[0] * matrix.shape[1] * xp.finfo(matrix.dtype).bits // 8
    require_memory(n_bytes, "Mending the rounding errors in X", "Make it symmetric.", backend)
    return kernels.symmetrised(matrix) if square else xp.where(matrix < 0, 0.0, matrix), unreachable


def _refuse_negative(matrix: Array) -> None:
    for band, rows in _bands(matrix):
        lowest = rows.min(axis=1)
        for i in np.flatnonzero((lowest < 0) & ~_is_cosine_rounding(lowest, 0)):
            if -lowest[i] > _NEGATIVE_ROUNDING * _typical(rows[i]):
                raise _bad_entry(lowest[i], band.start + i, rows[i].argmin())


def _check_diagonal(matrix: Array, diagonal: np.ndarray, lenient: bool, peaks_at_one: bool) -> None:
    """Beyond rounding, a diagonal is refused. If `lenient`, only that of similarities is."""
    message = ""
    for row in np.flatnonzero((diagonal > 0) & ~_is_cosine_rounding(diagonal, 0)).tolist():
        own, values = diagonal[row], to_host(matrix[row, :])
        if own > _DIAGONAL_ROUNDING * (typical := _typical(values[values != own])):
            message = (
                f"The precomputed distance matrix contains non-zero elements on the diagonal: row "
                f"{row} has {own} there. Is it a matrix of similarities?"
            )
            if not lenient or (peaks_at_one and typical > 0):
                raise ValueError(f"{message} If not, use np.fill_diagonal(X, 0).")
            if not peaks_at_one:
                break
    if message:
        warnings.warn(f"{message} The diagonal is taken as 0.", stacklevel=2)


def _refuse_asymmetry(matrix: Array) -> None:
    for band, rows in _bands(matrix):
        mirrored = to_host(matrix[:, band]).T
        cells = np.nonzero(
            np.maximum(rows, mirrored) * (1 - _ROUNDING) > np.minimum(rows, mirrored)
        )
        here, there = rows[cells], mirrored[cells]
        errors = np.zeros_like(rows)
        errors[cells] = np.where(_is_cosine_rounding(here, there), 0, np.abs(here - there))
        for i in np.flatnonzero(errors.any(axis=1)):
            if errors[i, j := errors[i].argmax()] > _ROUNDING * _typical(rows[i]):
                row = band.start + i
                raise _AsymmetryError(
                    "The precomputed distance matrix must be symmetric, but two values differ: "
                    f"X[{row}, {j}] is {rows[i, j]} and X[{j}, {row}] is {mirrored[i, j]}. "
                    "(X + X.T) / 2 is symmetric."
                )


def _bands(matrix: Array) -> Iterator[tuple[slice, np.ndarray]]:
    for band in spans(matrix.shape[0], _BAND_CELLS // matrix.shape[1]):
        yield band, to_host(matrix[band, :])


def _typical(row: np.ndarray) -> float:
    """The median of the distinct magnitudes, in which a code counts once however common it is."""
    values = np.unique(np.abs(row[np.isfinite(row) & (row != 0)]))
    return float(values[(len(values) - 1) // 2]) if len(values) else 0.0


def _is_cosine_rounding(values: np.ndarray, expected: Any) -> np.ndarray:
    """Among near copies, 1 - cos is all rounding, so no entry gives a scale. What tells it from
    small units is that a difference from 1 lacks the digits below the last place of 1.
    """
    step = np.finfo(values.dtype).eps / 8
    with np.errstate(invalid="ignore", over="ignore"):
        is_coarse = ((values / step) % 1 == 0) & ((expected / step) % 1 == 0)
        return is_coarse & (np.abs(values - expected) <= _COSINE_ROUNDING)


def _bad_entry(value: float, row: int, column: int) -> ValueError:
    found = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value}"
    prefix = "Negative values in data: with" if value < 0 else "With"
    return ValueError(
        f"{prefix} metric='precomputed', X must hold distances, but it has {found} in row {row}, "
        f"column {column}."
    )
