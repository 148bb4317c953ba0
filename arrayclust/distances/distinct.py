"""Equal rows of a matrix, found by hashing, and equal values in its columns."""

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._ext.distances import distinct as kernel

_SAMPLE_ROWS, _MANY_REPEATS = 128, 4
_SCREENED_COLUMNS = 16


def distinct_rows(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first appears, and which of them each row is. NaN equals NaN."""
    return kernel.distinct_rows(np.ascontiguousarray(X, np.float64))


def first_equal_rows(X: Array) -> np.ndarray:
    """For each row, the first that equals it."""
    (n_rows, n_columns), backend = X.shape, backend_of(X)
    # A few columns tell most wide rows apart, without a float64 copy of them all.
    first, piles = distinct_rows(to_host(X[:, :: -(-n_columns // _SCREENED_COLUMNS)]))
    if n_columns <= _SCREENED_COLUMNS:
        return first[piles]
    rows = np.arange(n_rows)
    if len(suspects := np.flatnonzero(np.bincount(piles)[piles] > 1)):
        first, piles = distinct_rows(to_host(backend.xp.take(X, backend.put(suspects), axis=0)))
        rows[suspects] = suspects[first[piles]]
    return rows


def count_values(X: np.ndarray) -> np.ndarray:
    """The number of distinct values in each column."""
    ordered = np.sort(X, axis=0)
    return 1 + np.count_nonzero(ordered[1:] != ordered[:-1], axis=0)


def repeats_often(X: np.ndarray) -> bool:
    """Whether a sample suggests large piles of equal rows."""
    rows = np.random.default_rng(0).choice(len(X), min(len(X), _SAMPLE_ROWS), replace=False)
    return len(rows) - len(distinct_rows(X[rows])[0]) >= _MANY_REPEATS
