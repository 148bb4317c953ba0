"""Checks the graphs that users bring."""

from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array, issparse

from arrayclust._core.backend import to_host
from arrayclust._core.inputs import check_matrix, check_shape
from arrayclust._core.memory import require_memory

Affinities: TypeAlias = Any
"""A `csr_array`, or a NumPy matrix."""
_LARGEST, _ROUNDING = 1e150, 1e-12


def check_affinities(X: Any, *, square: bool) -> Affinities:
    """`X` on the host, in float64 if it is sparse, with no entry negative or infinite.

    A sparse result stores only positive entries. It may share memory with `X`.
    """
    X = X.get() if type(X).__module__.startswith("cupyx") else X
    if issparse(X):
        check_shape(X.shape, "X")
        if X.dtype.kind == "c":
            raise ValueError("Complex data not supported in X.")
        matrix = csr_array(X)
        values = matrix.data.astype(np.float64, copy=False)
        matrix = csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
        matrix.check_format()
    else:
        matrix = values = to_host(check_matrix(X))
    if square and matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            "With affinity='precomputed', X must be a square matrix of edge weights; got shape "
            f"{matrix.shape}."
        )
    least, greatest = values.min(initial=1), float(values.max(initial=0))
    if not (least >= 0 and greatest < _LARGEST):
        raise _bad_weight(matrix, int(np.argmin((values >= 0) & (values < np.float64(_LARGEST)))))
    if issparse(matrix) and least == 0:
        matrix = matrix.copy()
        matrix.eliminate_zeros()
    return matrix


def _bad_weight(matrix: Affinities, entry: int) -> ValueError:
    if isinstance(matrix, np.ndarray):
        (row, column), value = divmod(entry, matrix.shape[1]), matrix.flat[entry]
    else:
        row = int(np.searchsorted(matrix.indptr, entry, "right")) - 1
        column, value = matrix.indices[entry], matrix.data[entry]
    place = f"in row {row}, column {column}"
    if value < 0:
        return ValueError(
            f"Negative values in data: edge weights cannot be negative, but there is {value:g} "
            f"{place}. Set such weights to 0, or shift them all."
        )
    found = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
    return ValueError(f"Edge weights must be below {_LARGEST:g}, but there is {found} {place}.")


def is_symmetric(matrix: Affinities) -> bool:
    """Freivalds' test: two products with a random vector cost far less than a transpose."""
    probe = np.random.default_rng(0).uniform(1, 2, matrix.shape[0])
    if isinstance(matrix, np.ndarray):  # this form widens float32 without a copy
        left, right = (np.einsum(f"ij,{i}", matrix, probe, dtype=np.float64) for i in "ij")
    else:
        left, right = probe @ matrix, matrix @ probe
    return np.allclose(left, right, rtol=_ROUNDING, atol=0)


def undirected(matrix: Affinities) -> Affinities:
    """The mean of a square matrix and its transpose."""
    if is_symmetric(matrix):
        return matrix
    n_bytes = matrix.nbytes if isinstance(matrix, np.ndarray) else 40 * matrix.nnz
    require_memory(n_bytes, "Averaging X with its transpose", "Pass a symmetric matrix.")
    mean = matrix + matrix.T
    mean *= 0.5
    return mean


def as_sparse(matrix: Affinities) -> csr_array:
    if isinstance(matrix, np.ndarray):
        need = 48 * int(np.count_nonzero(matrix))
        require_memory(need, "A graph of all these edges", "Keep each row's heaviest ones.")
        return csr_array(matrix).astype(np.float64, copy=False)
    return matrix


def drop_loops(matrix: csr_array) -> None:
    """Remove the diagonal, in place."""
    matrix.data[matrix.indices == matrix.tocoo(copy=False).row] = 0
    matrix.eliminate_zeros()


def from_lists(rows: np.ndarray, weights: np.ndarray, n_columns: int) -> csr_array:
    """A directed graph from neighbor lists, without the slots of weight 0. It owns `weights`."""
    n, k = rows.shape
    starts = k * np.arange(n + 1, dtype=np.int32 if n * k < 2**30 else np.int64)
    matrix = csr_array((weights.ravel(), np.maximum(rows, 0).ravel(), starts), (n, n_columns))
    matrix.eliminate_zeros()
    return matrix


def heaviest_labels(edges: csr_array, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For each row, the label to which its edges, times the `sizes` of their ends, weigh most.

    Ties go to the lowest label, and a row without edges gets -1.
    """
    known = np.flatnonzero(labels >= 0)
    shape = len(labels), int(labels.max()) + 1
    votes = edges @ csr_array((sizes[known], (known, labels[known])), shape)
    votes.sort_indices()
    rows = np.repeat(np.arange(votes.shape[0]), np.diff(votes.indptr))
    most, found = np.zeros(votes.shape[0]), np.full(votes.shape[0], -1, np.int64)
    np.maximum.at(most, rows, votes.data)
    winners = np.flatnonzero(votes.data == most[rows])
    firsts = winners[np.diff(rows[winners], prepend=-1) > 0]
    found[rows[firsts]] = votes.indices[firsts]
    return found
