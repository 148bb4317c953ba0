"""Huang's k-prototypes on coded rows."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.sparse_rows import SparseRows
from arrayclust._ops.prototypes import ColumnCosts, means_and_modes, nearest_prototypes
from arrayclust.partition.seeding import kmeans_plusplus

_SEEDING_ROWS = 4096


class Table(NamedTuple):
    """Coded rows on the host and where `xp` computes. `usual` is each column's mean or mode."""

    codes: np.ndarray
    placed: Array
    weights: np.ndarray
    columns: ColumnCosts
    usual: np.ndarray

    def filled(self, prototypes: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(prototypes), self.usual, prototypes)


class Prototypes(NamedTuple):
    prototypes: np.ndarray
    labels: np.ndarray
    cost: float
    n_iter: int
    converged: bool


def seed_prototypes(table: Table, n_clusters: int, rng: np.random.RandomState) -> np.ndarray:
    """Rows chosen by k-means++, with categories one-hot so that squared distances are the costs."""
    chosen = np.flatnonzero(table.weights)
    if len(chosen) > (size := max(_SEEDING_ROWS, 16 * n_clusters)):
        chosen = rng.choice(chosen, size, replace=False)
    rows, (factors, n_levels) = table.filled(table.codes[chosen]), table.columns
    widths = np.maximum(n_levels, 1)
    slots = np.cumsum(widths) - widths + np.where(n_levels, rows, 0).astype(np.intp)
    _, slots = np.unique(slots.ravel(), return_inverse=True)
    values = np.sqrt(factors) * np.where(n_levels, np.sqrt(0.5), rows)
    one_hot = csr_array((values.ravel(), slots, np.arange(0, rows.size + 1, rows.shape[1])))
    return rows[kmeans_plusplus(SparseRows(one_hot, table.weights[chosen]), n_clusters, rng)[1]]


def kprototypes(table: Table, prototypes: np.ndarray, max_iter: int) -> Prototypes:
    """Alternate between labels and prototypes until the prototypes stay."""
    n_clusters, n_iter, converged = len(prototypes), 0, False
    weights = backend_of(table.placed).put(table.weights)
    labels, costs = nearest_prototypes(table.placed, prototypes, table.columns)
    while n_iter < max_iter and not converged:
        n_iter += 1
        moved = means_and_modes(table.placed, weights, labels, n_clusters, table.columns.n_levels)
        if (empty := np.flatnonzero(np.isnan(moved).all(axis=1))).size:
            costs = to_host(costs)
            worst = np.argsort(-costs * (table.weights > 0), kind="stable")[: len(empty)]
            # Means of equal rows miss them by rounding; those rows are not badly served.
            worst = worst[(costs[worst] > 1e-20) & (table.weights[worst] > 0)]
            moved[empty] = prototypes[empty]
            moved[empty[: len(worst)]] = table.codes[worst]
        moved = table.filled(moved)
        if not (converged := np.array_equal(moved, prototypes)):
            prototypes = moved
            labels, costs = nearest_prototypes(table.placed, prototypes, table.columns)
    cost = float((to_host(costs) * table.weights).sum())
    return Prototypes(prototypes, to_host(labels), cost, n_iter, converged)
