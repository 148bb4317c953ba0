"""CLIQUE's bottom-up search for dense units, and their grouping into clusters."""

from typing import NamedTuple

import numpy as np

from arrayclust._core.progress import progress
from arrayclust._core.rows import Rows
from arrayclust._ops.cells import Grid, connected_cells, distinct_cells, group_starts
from arrayclust._ops.units import first_intervals, interval_axes, join_units, unit_weights

CANDIDATES_PER_UNIT = 100


class SearchTooLargeError(ValueError):
    """The search found more dense units or candidates than its limit."""


class DenseUnits(NamedTuple):
    """The sorted dense units with one number of axes, and their weights."""

    units: np.ndarray
    weights: np.ndarray


class Clusters(NamedTuple):
    """Clusters with one number of axes. Cluster i has ``units[starts[i]:starts[i + 1]]``.

    `cells` are the same units as intervals of the cluster's `axes`.
    """

    axes: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    cells: np.ndarray
    starts: np.ndarray


def _code_length(coverages: np.ndarray) -> float:
    """The bits that it takes to write the rounded-up mean and each deviation from it."""
    if not len(coverages):
        return 0.0
    mean = np.ceil(coverages.mean())
    return float(np.log2(max(mean, 1)) + np.log2(abs(coverages - mean).clip(1)).sum())


def least_kept_coverage(coverages: np.ndarray) -> float:
    """The cut of least description length. Equal coverages stay together, and all may be kept."""
    ordered = np.sort(coverages)[::-1]
    cuts = np.append(np.flatnonzero(ordered[1:] < ordered[:-1]) + 1, len(ordered))[::-1]
    best = min(cuts, key=lambda cut: _code_length(ordered[:cut]) + _code_length(ordered[cut:]))
    return float(ordered[best - 1])


def _pruned(grid: Grid, dense: DenseUnits, row_weight: float) -> DenseUnits:
    subspace = distinct_cells(interval_axes(grid)[dense.units])[1]
    coverages = np.round(np.bincount(subspace, dense.weights) / row_weight)
    kept = (coverages >= least_kept_coverage(coverages))[subspace]
    return DenseUnits(dense.units[kept], dense.weights[kept])


def search(
    rows: Rows,
    grid: Grid,
    interval_weights: np.ndarray,
    least_weight: float,
    *,
    max_axes: int,
    max_units: int,
    prune_by: float | None,
) -> list[DenseUnits]:
    """All units that weigh more than `least_weight`, by number of axes, with a pass for each.

    With `prune_by`, the weight of one row, subspaces that cover few rows are dropped on the way.
    """
    least_weight *= 1 + 1e-12  # it is a rounded product, and equality is not enough
    # A constant column would double every subspace and tell nothing.
    varies = np.array([edges[0] < edges[-1] for edges in grid.edges])
    varies[0] |= not varies.any()
    first = np.flatnonzero((interval_weights > least_weight) & varies[interval_axes(grid)])
    dense = DenseUnits(first.astype(np.int32)[:, None], interval_weights[first])
    levels: list[DenseUnits] = []
    with progress("CLIQUE") as advance:
        while len(dense.units):
            levels.append(dense)
            advance(1)
            if sum(len(level.units) for level in levels) > max_units:
                raise _too_large(f"more than max_units={max_units:,} dense units", len(levels))
            if len(levels) == max_axes:
                break
            candidates = join_units(grid, dense.units, CANDIDATES_PER_UNIT * max_units)
            if candidates is None:
                found = f"more than {CANDIDATES_PER_UNIT} * max_units={max_units:,} candidate units"
                raise _too_large(found, len(levels) + 1)
            if not len(candidates):
                break
            weights = rows.reduce(unit_weights, grid, candidates).values
            dense = DenseUnits(candidates[weights > least_weight], weights[weights > least_weight])
            if prune_by is not None and len(dense.units):
                dense = _pruned(grid, dense, prune_by)
    return levels


def _too_large(found: str, n_axes: int) -> SearchTooLargeError:
    return SearchTooLargeError(
        f"CLIQUE found {found} by subspaces of {n_axes} column(s). A dense unit of k columns has "
        "2**k dense projections, so the search can explode. Raise density_threshold, set "
        "max_dimensions or prune=True, drop columns that repeat others, or raise max_units."
    )


def connect_units(grid: Grid, dense: DenseUnits) -> Clusters:
    """Join the dense units of each subspace through their faces."""
    subspaces, subspace = distinct_cells(interval_axes(grid)[dense.units])
    order = np.argsort(subspace, kind="stable")
    cells = dense.units - first_intervals(grid)[subspaces[subspace]]
    starts = group_starts(subspace[order], len(subspaces))
    labels = connected_cells(cells[order], corners=False, starts=starts)
    weights = np.bincount(labels, dense.weights[order])
    by_cluster = np.argsort(labels, kind="stable")
    order, starts = order[by_cluster], group_starts(labels[by_cluster], len(weights))
    axes = subspaces[subspace[order[starts[:-1]]]]
    return Clusters(axes, weights, dense.units[order], cells[order], starts)
