"""The first prototypes, by name."""

import numpy as np
from scipy.sparse import csr_array

from arrayclust._core.sparse_rows import SparseRows
from arrayclust.partition.kmeans.seeding import kmeans_plusplus
from arrayclust.partition.kprototypes.prototypes import CodedTable, nearest_prototypes

_SEEDING_ROWS = 4096


def _plusplus(table: CodedTable, n_clusters: int, rng: np.random.RandomState) -> np.ndarray:
    """Rows chosen by k-means++, with categories one-hot so that squared distances are the costs."""
    chosen = np.arange(len(table.weights))
    if len(chosen) > (size := max(_SEEDING_ROWS, 16 * n_clusters)):
        chosen = rng.choice(chosen, size, replace=False)
    rows, (factors, n_levels) = table.filled(table.codes[chosen]), table.columns
    widths = np.maximum(n_levels, 1)
    slots = np.cumsum(widths) - widths + np.where(n_levels, rows, 0).astype(np.intp)
    _, slots = np.unique(slots.ravel(), return_inverse=True)
    values = np.sqrt(factors) * np.where(n_levels, np.sqrt(0.5), rows)
    one_hot = csr_array((values.ravel(), slots, np.arange(0, rows.size + 1, rows.shape[1])))
    return rows[kmeans_plusplus(SparseRows(one_hot, table.weights[chosen]), n_clusters, rng)[1]]


def _random(table: CodedTable, n_clusters: int, rng: np.random.RandomState) -> np.ndarray:
    shares = table.weights / table.weights.sum()
    return table.filled(table.codes[rng.choice(len(shares), n_clusters, replace=False, p=shares)])


def _huang(table: CodedTable, n_clusters: int, rng: np.random.RandomState) -> np.ndarray:
    """Each value is drawn by its frequency, and each made-up row gives way to the nearest one."""
    shares, (n_rows, n_columns) = table.weights / table.weights.sum(), table.codes.shape
    drawn = rng.choice(n_rows, (n_clusters, n_columns), p=shares)
    rows, chosen = table.filled(table.codes), []
    is_taken = np.zeros(n_rows, bool)
    for made_up in rows[drawn, np.arange(n_columns)]:
        chosen.append(np.where(is_taken, np.inf, _costs(table, rows, made_up)).argmin())
        is_taken |= _costs(table, rows, rows[chosen[-1]]) == 0
    return rows[chosen]


def _cao(table: CodedTable, n_clusters: int, rng: np.random.RandomState) -> np.ndarray:
    """The densest row, then those with the greatest density times cost against the chosen.

    Density adds up the shares of a row's categories, and a normal curve of each of its numbers.
    """
    rows, shares = table.filled(table.codes), table.weights / table.weights.sum()
    density = np.zeros(len(rows))
    for values, factor, n_levels in zip(rows.T, *table.columns, strict=True):
        if n_levels:
            levels = values.astype(np.intp)
            density += factor * np.bincount(levels, shares)[levels]
        else:
            density += factor * np.exp(-(values**2) / 2) / np.sqrt(2 * np.pi)
    chosen, least = [density.argmax()], np.full(len(rows), np.inf)
    while len(chosen) < n_clusters:
        least = np.minimum(least, _costs(table, rows, rows[chosen[-1]]))
        chosen.append((density * least).argmax())
    return rows[chosen]


def _costs(table: CodedTable, rows: np.ndarray, prototype: np.ndarray) -> np.ndarray:
    return nearest_prototypes(rows, prototype[None], table.columns)[1]


SEEDINGS = {"k-means++": _plusplus, "random": _random, "huang": _huang, "cao": _cao}
