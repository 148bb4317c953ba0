"""K-prototypes (Huang 1998), on rows that are coded as float64, with NaN in the gaps."""

from typing import NamedTuple

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.memory import require_memory
from arrayclust.partition.kprototypes.kernels import Slots, kernels_for


class ColumnCosts(NamedTuple):
    """A column costs its factor times the squared difference from the prototype or, if it holds
    categories (`n_levels` is above zero), times 1 if they differ.
    """

    factors: np.ndarray
    n_levels: np.ndarray


class CodedTable(NamedTuple):
    """Coded rows of positive weight, on the host and where `xp` computes.

    `usual` is each column's mean or mode.
    """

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


def nearest_prototypes(
    X: Array, prototypes: np.ndarray, columns: ColumnCosts
) -> tuple[Array, Array]:
    """Beside `X`, each row's cheapest prototype (the lowest on a tie) and that cost."""
    # Two category numbers differ by at least 1, so this cap makes their square a simple mismatch.
    caps = np.where(columns.n_levels, 1.0, np.inf)
    return kernels_for(X).nearest_prototypes(X, prototypes, columns.factors, caps)


def all_costs(X: Array, prototypes: np.ndarray, columns: ColumnCosts) -> Array:
    """Beside `X`, the cost of each row against each prototype."""
    costs = [nearest_prototypes(X, prototype[None], columns)[1] for prototype in prototypes]
    return backend_of(X).xp.stack(costs, axis=1)


def means_and_modes(
    X: Array, weights: Array, labels: Array, n_clusters: int, n_levels: np.ndarray
) -> np.ndarray:
    """On the host, each cluster's weighted mean or lowest mode of each column, or else NaN."""
    widths = np.where(n_levels, n_levels, 2)
    slots = Slots(np.cumsum(widths) - widths, n_levels, (n_clusters, int(widths.sum())))
    need = 8 * n_clusters * slots.shape[1]
    require_memory(need, "Counting the categories", "Drop columns that are identifiers.")
    sums = to_host(kernels_for(X).tally(X, weights, labels, slots))
    found = np.full((n_clusters, X.shape[1]), np.nan)
    for j, (first, width) in enumerate(zip(slots.first.tolist(), widths.tolist(), strict=True)):
        part = sums[:, first : first + width]
        if n_levels[j]:
            np.copyto(found[:, j], part.argmax(axis=1), where=part.any(axis=1))
        else:
            np.divide(part[:, 1], part[:, 0], out=found[:, j], where=part[:, 0] > 0)
    return found


def kprototypes(table: CodedTable, prototypes: np.ndarray, max_iter: int) -> Prototypes:
    """Alternate between labels and prototypes until the prototypes stay."""
    n_clusters, n_iter, converged = len(prototypes), 0, False
    weights = backend_of(table.placed).put(table.weights)
    labels, costs = nearest_prototypes(table.placed, prototypes, table.columns)
    while n_iter < max_iter and not converged:
        n_iter += 1
        moved = means_and_modes(table.placed, weights, labels, n_clusters, table.columns.n_levels)
        if (empty := np.flatnonzero(np.isnan(moved).all(axis=1))).size:
            costs = to_host(costs)
            worst = np.argsort(-costs, kind="stable")[: len(empty)]
            # Means of equal rows miss them by rounding; those rows are not badly served.
            worst = worst[costs[worst] > 1e-20]
            moved[empty] = prototypes[empty]
            moved[empty[: len(worst)]] = table.codes[worst]
        moved = table.filled(moved)
        if not (converged := np.array_equal(moved, prototypes)):
            prototypes = moved
            labels, costs = nearest_prototypes(table.placed, prototypes, table.columns)
    cost = float((to_host(costs) * table.weights).sum())
    return Prototypes(prototypes, to_host(labels), cost, n_iter, converged)
