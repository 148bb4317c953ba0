"""What is read straight off the table of two labelings."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy.sparse import csr_matrix

from arrayclust._core.alignment import aligned
from arrayclust._core.backend import Array, XpLike, backend_of, is_dask
from arrayclust._core.boundary import takes_tensors
from arrayclust.metrics.contingency_table import ContingencyTable, count_cells


def tabulate(labels_true: object, labels_pred: object, xp: XpLike) -> ContingencyTable:
    if is_dask(labels_true) or is_dask(labels_pred):
        from arrayclust.metrics.distributed import tabulate_chunks

        return tabulate_chunks(labels_true, labels_pred, xp)
    return count_cells(labels_true, aligned(labels_pred, labels_true, "labels_pred"), xp)


@takes_tensors
def contingency_matrix(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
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
        Two labelings of the same rows: any integers or strings. -1 is a label like any other.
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
        raise ValueError("Cannot set 'eps' when sparse=True: it would fill the table.")
    table = tabulate(labels_true, labels_pred, xp)
    most = table.counts.max(initial=0)
    if np.issubdtype(dtype, np.integer) and most > np.iinfo(np.dtype(dtype).name).max:
        raise ValueError(f"dtype={np.dtype(dtype)} cannot hold a count of {most:,}.")
    if sparse:
        return csr_matrix((table.counts, table.sorted_cells()), table.shape, dtype)
    matrix = table.dense(table.counts, dtype, "Pass sparse=True.")
    return backend_of(labels_true).put(matrix if eps is None else matrix + eps)


@takes_tensors
def cluster_jaccard_matrix(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, xp: XpLike = None
) -> Array:
    """The overlap of each class with each cluster, as sets: shared rows over rows in either.

    Parameters
    ----------
    labels_true, labels_pred, xp
        As in `contingency_matrix`.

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
