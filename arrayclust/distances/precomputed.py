"""Checks the distance matrices that users bring."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.inputs import check_matrix
from arrayclust._core.memory import require_memory
from arrayclust._ops.pieces import in_pieces

# As a share of the largest distance. Distances from float32 dot products are off by this much.
_ROUNDING = float(np.finfo(np.float32).eps) ** 0.5
_SIDE = 256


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
    backend = backend_of(matrix)
    xp = backend.xp

    def extremes(band: slice) -> tuple[float, ...]:
        values = matrix[band, :]
        least, greatest = float(xp.min(values)), float(xp.max(values))
        finite = greatest if greatest < np.inf else xp.max(xp.where(xp.isinf(values), 0, values))
        mirrored = not square or all(
            xp.all(matrix[band, other] == matrix[other, band].T)
            for other in _from_diagonal(band, matrix)
        )
        return least, greatest, float(finite), mirrored, band.start, band.stop

    least, greatest, finite, mirrored, *borders = np.array(in_pieces(matrix, extremes, _SIDE)).T
    slack = _ROUNDING * float(np.nan_to_num(finite).max())
    if (wrong := ~(least >= -slack) | (np.isinf(greatest) & (not incomplete))).any():
        band = slice(*(int(border[wrong.argmax()]) for border in borders))
        values = to_host(matrix[band, :])
        i, j = np.argwhere(~(values >= -slack) | (np.isinf(values) & (not incomplete)))[0]
        raise _bad_entry(values[i, j], band.start + i, j)
    diagonal = to_host(xp.linalg.diagonal(matrix)) if square else np.zeros(1)
    if diagonal.max() > slack:
        raise ValueError(
            f"With metric='precomputed', X must hold distances, which are 0 on the diagonal, but "
            f"row {diagonal.argmax()} has {diagonal.max()} there. Is it a matrix of similarities?"
        )
    if least.min() >= 0 and mirrored.all() and not diagonal.any():
        return matrix
    n_bytes = matrix.shape[0] * matrix.shape[1] * xp.finfo(matrix.dtype).bits // 8
    require_memory(n_bytes, "Mending the rounding errors in X", "Make it symmetric.", backend)
    return _symmetrised(matrix, slack) if square else xp.where(matrix < 0, 0, matrix)


def _symmetrised(matrix: Array, slack: float) -> Array:
    xp, device = backend_of(matrix)
    mended = xp.empty_like(matrix)

    def mend(band: slice) -> None:
        for other in _from_diagonal(band, matrix):
            upper, lower = matrix[band, other], matrix[other, band].T
            tile = xp.minimum(upper, lower)
            if xp.any(apart := xp.maximum(upper, lower) > tile + slack):
                i, j = (np.argwhere(to_host(apart))[0] + [band.start, other.start]).tolist()
                raise ValueError(
                    f"With metric='precomputed', X must be symmetric, but X[{i}, {j}] is "
                    f"{float(matrix[i, j])} and X[{j}, {i}] is {float(matrix[j, i])}. "
                    "(X + X.T) / 2 is symmetric."
                )
            tile = xp.where(tile < 0, 0, tile)
            if other == band:
                tile = xp.where(xp.eye(tile.shape[0], dtype=xp.bool, device=device), 0, tile)
            mended[band, other], mended[other, band] = tile, tile.T

    in_pieces(matrix, mend, _SIDE)
    return mended


def _from_diagonal(band: slice, matrix: Array) -> list[slice]:
    """The columns that cut a band of rows into squares, from the diagonal on."""
    n, side = matrix.shape[0], band.stop - band.start
    return [slice(start, min(start + side, n)) for start in range(band.start, n, side)]


def _bad_entry(value: float, row: int, column: int) -> ValueError:
    found = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value}"
    prefix = "Negative values in data: with" if value < 0 else "With"
    return ValueError(
        f"{prefix} metric='precomputed', X must hold distances, but it has {found} in row {row}, "
        f"column {column}."
    )
