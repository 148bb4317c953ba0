"""Checks the distance matrices that users bring."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.inputs import check_matrix
from arrayclust._core.memory import require_memory
from arrayclust._core.threads import spans
from arrayclust._ops.preparation import survey, symmetrised

# As a share of the largest distance. Distances from float32 dot products are off by this much.
_ROUNDING = float(np.finfo(np.float32).eps) ** 0.5
_BAND_CELLS = 2**20


def check_distances(X: Any, *, square: bool, incomplete: bool) -> Array:
    """`X` as a float matrix of distances, where it lives, with rounding errors mended.

    An `incomplete` matrix may hold infinity, or be sparse: then it is returned in CSR form, and
    need not be symmetric.
    """
    if issparse(X) and incomplete:
        matrix = csr_array(X, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
    else:
        matrix = check_matrix(X, finite=False)
    if square and matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"With metric='precomputed', X must be a square matrix of distances; got shape "
            f"{tuple(matrix.shape)}."
        )
    return _checked_sparse(matrix) if issparse(matrix) else _checked(matrix, square, incomplete)


def _checked_sparse(matrix: csr_array) -> csr_array:
    slack = _ROUNDING * matrix.data.max(initial=0, where=np.isfinite(matrix.data))
    if (wrong := ~(matrix.data >= -slack)).any():
        entry = wrong.argmax()
        raise _bad_entry(matrix.data[entry], *(axis[entry] for axis in matrix.tocoo().coords))
    np.maximum(matrix.data, 0, out=matrix.data)
    return matrix


def _checked(matrix: Array, square: bool, incomplete: bool) -> Array:
    backend, found = backend_of(matrix), survey(matrix, square)
    xp, slack = backend.xp, _ROUNDING * found.finite
    if found.least < -slack or (found.greatest == np.inf and not incomplete):
        highest = np.inf if incomplete else sys.float_info.max
        i, j = _first_where(matrix, lambda rows, _: ~((rows >= -slack) & (rows <= highest)))
        raise _bad_entry(float(matrix[i, j]), i, j)
    diagonal = to_host(xp.linalg.diagonal(matrix)) if square else np.zeros(1)
    if (highest := diagonal.max()) > slack:
        raise ValueError(
            f"With metric='precomputed', X must hold distances, which are 0 on the diagonal, but "
            f"row {diagonal.argmax()} has {highest} there. Is it a matrix of similarities?"
        )
    if found.asymmetry > slack:
        i, j = _first_where(matrix, lambda rows, band: abs(rows - matrix[:, band].T) > slack)
        raise ValueError(
            f"With metric='precomputed', X must be symmetric, but X[{i}, {j}] is "
            f"{float(matrix[i, j])} and X[{j}, {i}] is {float(matrix[j, i])}. "
            "(X + X.T) / 2 is symmetric."
        )
    if found.least >= 0 and not found.asymmetry and not highest:
        return matrix
    n_bytes = matrix.shape[0] * matrix.shape[1] * xp.finfo(matrix.dtype).bits // 8
    require_memory(n_bytes, "Mending the rounding errors in X", "Make it symmetric.", backend)
    return symmetrised(matrix) if square else xp.where(matrix < 0, 0.0, matrix)


def _first_where(matrix: Array, is_wrong: Callable[[Array, slice], Array]) -> tuple[int, int]:
    """The first cell that `is_wrong` marks, given a band of rows in float64 and their numbers."""
    xp, bands = backend_of(matrix).xp, spans(matrix.shape[0], _BAND_CELLS // matrix.shape[1])
    marked = ((b, to_host(is_wrong(xp.astype(matrix[b, :], xp.float64), b))) for b in bands)
    with np.errstate(invalid="ignore"):
        band, marks = next(pair for pair in marked if pair[1].any())
    row, column = divmod(int(marks.argmax()), matrix.shape[1])
    return band.start + row, column


def _bad_entry(value: float, row: int, column: int) -> ValueError:
    found = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value}"
    prefix = "Negative values in data: with" if value < 0 else "With"
    return ValueError(
        f"{prefix} metric='precomputed', X must hold distances, but it has {found} in row {row}, "
        f"column {column}."
    )
