"""The table of two labellings, and what is read straight off it."""

from collections.abc import Callable
from operator import length_hint
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_matrix

from arrayclust._core.backend import HOST, Array, XpLike, backend_of, resolve_backend
from arrayclust._core.device import on_input_device
from arrayclust._core.memory import require_memory
from arrayclust._core.params import check_choice
from arrayclust._core.threads import parallel_map
from arrayclust._ops.labels import count_pairs
from arrayclust.metrics.labels import Coded, read_labels

_THREADED_LABELS = 2**16
_AVERAGES: dict[str, Callable[[float, float], float]] = {
    "arithmetic": lambda a, b: (a + b) / 2,
    "geometric": lambda a, b: (a * b) ** 0.5,
    "min": min,
    "max": max,
}


class Table(NamedTuple):
    """The cells that are not empty, and the totals. Positions are the codes of the `labellings`."""

    rows: np.ndarray
    columns: np.ndarray
    counts: np.ndarray
    row_totals: np.ndarray
    column_totals: np.ndarray
    labellings: tuple[Coded, Coded]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.row_totals), len(self.column_totals)

    def sorted_cells(self) -> tuple[np.ndarray, np.ndarray]:
        first, second = self.labellings
        return first.ranks()[self.rows], second.ranks()[self.columns]

    def dense(self, values: np.ndarray, dtype: DTypeLike, alternative: str) -> np.ndarray:
        n_bytes = self.shape[0] * self.shape[1] * np.dtype(dtype).itemsize
        require_memory(n_bytes, "A table of {:,} x {:,} clusters".format(*self.shape), alternative)
        matrix = np.zeros(self.shape, dtype)
        matrix[self.sorted_cells()] = values
        return matrix


def tabulate(labels_true: Any, labels_pred: Any, xp: XpLike) -> Table:
    backend = resolve_backend(xp, backend_of(labels_true))
    given = [(labels_true, "labels_true", backend), (labels_pred, "labels_pred", backend)]
    threaded = backend is HOST and length_hint(labels_true) > _THREADED_LABELS
    with on_input_device(labels_true):
        first, second = (parallel_map if threaded else map)(lambda task: read_labels(*task), given)
    if (lengths := (first.codes.shape[0], second.codes.shape[0]))[0] != lengths[1]:
        raise ValueError("labels_true has {} labels, but labels_pred has {}.".format(*lengths))
    shape = len(first.levels), len(second.levels)
    if not lengths[0]:
        none = np.empty(0, np.int64)
        return Table(none, none, none, none, none, (first, second))
    with on_input_device(first.codes):
        rows, columns, counts = count_pairs(first.codes, second.codes, shape)
    row_totals, column_totals = (np.bincount(at, counts).astype(np.int64) for at in (rows, columns))
    return Table(rows, columns, counts, row_totals, column_totals, (first, second))


def contingency_matrix(
    labels_true: Any,
    labels_pred: Any,
    *,
    eps: float | None = None,
    sparse: bool = False,
    dtype: DTypeLike = np.int64,
    xp: XpLike = None,
) -> Array:
    """How many rows each true class (row) shares with each predicted cluster (column).

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n_samples,)
        Two labellings of the same rows: any integers or strings. -1 is a label like any other.
    eps : float, optional
        Added to every cell.
    sparse : bool, default=False
        Whether to return a SciPy CSR matrix.
    dtype : dtype, default=numpy.int64
        The type of the counts.
    xp : module, str or None, default=None
        Where to compute: an array library, ``"auto"``, or None for where the input is.

    Returns
    -------
    array or CSR matrix of shape (n_classes, n_clusters)
        Both axes are in the order of the sorted labels.

    Examples
    --------
    >>> from arrayclust.metrics import contingency_matrix
    >>> contingency_matrix([0, 0, 1, 1], ["a", "a", "b", "c"])
    array([[2, 0, 0],
           [0, 1, 1]])
    """
    if sparse and eps is not None:
        raise ValueError("eps cannot be added to a sparse table.")
    table = tabulate(labels_true, labels_pred, xp)
    if sparse:
        return csr_matrix((table.counts, table.sorted_cells()), table.shape, dtype)
    matrix = table.dense(table.counts, dtype, "Pass sparse=True.")
    return backend_of(labels_true).put(matrix if eps is None else matrix + eps)


def cluster_jaccard_matrix(labels_true: Any, labels_pred: Any, *, xp: XpLike = None) -> Array:
    """The overlap of each class with each cluster, as sets: shared rows over rows in either.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n_samples,)
        Two labellings of the same rows: any integers or strings. -1 is a label like any other.
    xp : module, str or None, default=None
        Where to compute: an array library, ``"auto"``, or None for where the input is.

    Returns
    -------
    array of shape (n_classes, n_clusters)
        Both axes are in the order of the sorted labels. A row's maximum says how well that class
        was recovered.

    Examples
    --------
    >>> from arrayclust.metrics import cluster_jaccard_matrix
    >>> cluster_jaccard_matrix([0, 0, 1, 1], ["a", "a", "b", "c"])
    array([[1. , 0. , 0. ],
           [0. , 0.5, 0.5]])
    """
    table = tabulate(labels_true, labels_pred, xp)
    either = table.row_totals[table.rows] + table.column_totals[table.columns] - table.counts
    advice = "Start from contingency_matrix(sparse=True)."
    return backend_of(labels_true).put(table.dense(table.counts / either, np.float64, advice))


def normalized_mutual_info_score(
    labels_true: Any, labels_pred: Any, *, average_method: str = "arithmetic", xp: XpLike = None
) -> float:
    """The mutual information of two labellings, over the average of their entropies.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n_samples,)
        Two labellings of the same rows: any integers or strings. -1 is a label like any other.
    average_method : {"arithmetic", "geometric", "min", "max"}, default="arithmetic"
        How the two entropies are averaged.
    xp : module, str or None, default=None
        Where to compute: an array library, ``"auto"``, or None for where the input is.

    Returns
    -------
    float
        From 0 to 1, which means the same partition.

    Examples
    --------
    >>> from arrayclust.metrics import normalized_mutual_info_score
    >>> round(normalized_mutual_info_score([0, 0, 1, 1], ["a", "a", "b", "c"]), 3)
    0.8
    """
    average = _AVERAGES[check_choice("average_method", average_method, _AVERAGES)]
    table = tabulate(labels_true, labels_pred, xp)
    if table.shape[0] == table.shape[1] == len(table.counts):
        return 1.0
    if 1 in table.shape:
        return 0.0
    n = float(table.counts.sum())
    expected = table.row_totals[table.rows] / n * table.column_totals[table.columns]
    information = np.sum(table.counts * np.log(table.counts / expected))
    entropies = (np.sum(t * np.log(n / t)) for t in (table.row_totals, table.column_totals))
    return float(np.clip(information / average(*entropies), 0, 1))
