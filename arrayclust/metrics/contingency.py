"""What is read straight off the table of two labellings."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_matrix

from arrayclust._core.backend import Array, XpLike, backend_of, is_dask
from arrayclust._core.params import check_choice
from arrayclust.metrics.table import Table, count_cells

_AVERAGES: dict[str, Callable[[float, float], float]] = {
    "arithmetic": lambda a, b: (a + b) / 2,
    "geometric": lambda a, b: (a * b) ** 0.5,
    "min": min,
    "max": max,
}


def tabulate(labels_true: Any, labels_pred: Any, xp: XpLike) -> Table:
    if is_dask(labels_true) or is_dask(labels_pred):
        from arrayclust.metrics.chunked import tabulate_chunks

        return tabulate_chunks(labels_true, labels_pred, xp)
    return count_cells(labels_true, labels_pred, xp)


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
