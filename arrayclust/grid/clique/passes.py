"""CLIQUE's passes over the rows.

The intervals of a grid are numbered axis after axis, and a unit is an ascending int32 row of such
numbers. Bitmaps cost a little for every unit, and binning a lot for every subspace, so a crowded
subspace is binned as a grid of its own: a fit of 200,000 rows in 100 x 100 gains 1.7 times.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.dispatch import PieceSize
from arrayclust._core.grouping import members_by_label
from arrayclust._core.inputs import refuse_non_finite
from arrayclust._core.rows import Block
from arrayclust.grid import kernels as binning
from arrayclust.grid.boxes import box_members, label_boxes
from arrayclust.grid.clique.kernels import kernels_for
from arrayclust.grid.kernels.cells import (
    Grid,
    SlottedUnits,
    distinct_cells,
    find_cells,
    group_starts,
)

CROWDED_UNITS = PieceSize(512)


class Totals(NamedTuple):
    values: np.ndarray

    def merge(self, later: "Totals") -> "Totals":
        return Totals(self.values + later.values)


class Subspace(NamedTuple):
    """The cells of some axes, and the cluster or other number that each belongs to."""

    axes: np.ndarray
    cells: np.ndarray
    numbers: np.ndarray


class ClusterUnits(NamedTuple):
    """Clusters as unions of units.

    Those in `crowded` subspaces apart, cluster ``numbers[i]`` is
    ``units[starts[i]:starts[i + 1]]``. A short unit repeats its last interval. The last clusters
    are `boxes` outside the grid, which come before all others for the rows in them.
    """

    grid: Grid
    n_clusters: int
    crowded: list[Subspace]
    numbers: np.ndarray
    units: np.ndarray
    starts: np.ndarray
    boxes: np.ndarray


@dataclass
class _FirstClusters:
    """What `first_cluster` found for `unions`, kept from the weights to the labels."""

    unions: ClusterUnits | None = None
    first: Array = None


def _split_crowded(
    grid: Grid, units: np.ndarray, numbers: np.ndarray
) -> tuple[list[Subspace], np.ndarray]:
    """The crowded subspaces, and which units are in none of them."""
    sparse = np.ones(len(units), bool)
    if len(units) < CROWDED_UNITS.value:
        return [], sparse
    axis_of = grid.interval_axes
    used = np.zeros(len(axis_of), bool)
    used[units] = True
    most = np.sort(np.bincount(axis_of[used]).clip(1))[-units.shape[1] :]
    if most.prod(dtype=float) < CROWDED_UNITS.value:
        return [], sparse
    subspaces, places = distinct_cells(axis_of[units])
    order = np.argsort(places, kind="stable")
    starts = group_starts(places[order], len(subspaces))
    crowded = []
    for index in np.flatnonzero(np.diff(starts) >= CROWDED_UNITS.value):
        axes, chosen = np.unique(subspaces[index]), order[starts[index] : starts[index + 1]]
        cells = units[chosen, : len(axes)] - grid.first_intervals[axes]
        cells, ranks = distinct_cells(cells)
        by_cell = np.empty_like(numbers, shape=len(cells))
        by_cell[ranks] = numbers[chosen]
        crowded.append(Subspace(axes, cells, by_cell))
        sparse[chosen] = False
    return crowded, sparse


def arrange_units(
    grid: Grid, units: np.ndarray, clusters: np.ndarray, boxes: np.ndarray
) -> ClusterUnits:
    """Arrange padded `units`, which belong to the ascending `clusters`, for the passes."""
    crowded, sparse = _split_crowded(grid, units, clusters)
    numbers, starts = np.unique(clusters[sparse], return_index=True)
    n_clusters, starts = int(clusters.max(initial=-1)) + 1 + len(boxes), np.r_[starts, sparse.sum()]
    return ClusterUnits(grid, n_clusters, crowded, numbers, units[sparse], starts, boxes)


def _slotted(grid: Grid, units: np.ndarray) -> SlottedUnits:
    """The `units` in a grid of the axes that they use."""
    axis_of = grid.interval_axes
    used = np.zeros(len(axis_of), bool)
    used[units] = True
    slots = np.where(used, np.cumsum(used, dtype=np.int32) - 1, -1)
    used_axes = np.bincount(axis_of[used], minlength=len(grid.shape)) > 0
    projected = grid.project(np.flatnonzero(used_axes))
    return SlottedUnits(projected, slots[used_axes[axis_of]], slots.take(units))


def unit_weights(block: Block, grid: Grid, units: np.ndarray) -> Totals:
    """The weight of the rows in each of the sorted `units`, which have two axes or more."""
    totals = np.zeros(len(units))
    crowded, sparse = _split_crowded(grid, units, np.arange(len(units)))
    for axes, cells, numbers in crowded:
        stats = binning.grid_stats(block, grid.project(axes))
        totals[numbers] = np.append(stats.counts, 0.0)[find_cells(stats.cells, cells)]
    if sparse.any():
        slotted = _slotted(grid, units[sparse] if crowded else units)
        totals[sparse] = kernels_for(block.X).unit_weights(block, slotted)
    return Totals(totals)


def first_cluster(block: Block, unions: ClusterUnits) -> Array:
    """The lowest int32 number of a cluster that holds each row, or -1."""
    backend = backend_of(block.X)
    xp, grid = backend.xp, unions.grid
    if len(unions.units):
        units, table = _slotted(grid, unions.units), np.append(unions.numbers, -1).astype(np.int32)
        places = kernels_for(block.X).first_cluster(block, units, unions.starts)
        best = xp.take(backend.put(table), places)
    else:
        best = xp.full(block.X.shape[0], -1, dtype=xp.int32, device=backend.device)
    for axes, cells, numbers in unions.crowded:
        found = binning.kernels_for(block.X).cell_labels(block, grid.project(axes), cells, numbers)
        best = xp.where((found >= 0) & ((found < best) | (best < 0)), found, best)
    numbers = np.arange(unions.n_clusters - len(unions.boxes), unions.n_clusters)
    return label_boxes(block, best, grid, unions.boxes, numbers)


def cluster_labels(block: Block, unions: ClusterUnits, labels: np.ndarray) -> Array:
    """The entry of `labels` for each row's first cluster, or -1. Refuses NaN."""
    backend = backend_of(block.X)
    refuse_non_finite(block.X, first_row=block.start)
    table = backend.put(np.append(np.int32(-1), labels.astype(np.int32)))
    known = block.state(_FirstClusters)
    block.drop(_FirstClusters)
    first = known.first if known.unions is unions else first_cluster(block, unions)
    return backend.xp.take(table, first + 1)


def first_cluster_weights(block: Block, unions: ClusterUnits) -> Totals:
    """The weight of the rows for which each cluster is the first."""
    weights = None if block.weights is None else to_host(block.weights)
    state = block.state(_FirstClusters)
    state.unions, state.first = unions, first_cluster(block, unions)
    return Totals(np.bincount(to_host(state.first) + 1, weights, unions.n_clusters + 1)[1:])


def cluster_members(block: Block, unions: ClusterUnits, dtype: type) -> list[np.ndarray]:
    """Each cluster's rows, in order and on the host."""
    members: dict[int, np.ndarray] = {}
    grid = unions.grid
    if len(unions.units):
        found = kernels_for(block.X).members(block, _slotted(grid, unions.units), unions.starts)
        members.update(zip(unions.numbers.tolist(), found, strict=True))
    for axes, cells, numbers in unions.crowded:
        clusters, places = np.unique(numbers, return_inverse=True)
        labels = binning.kernels_for(block.X).cell_labels(block, grid.project(axes), cells, places)
        found = members_by_label(to_host(labels), len(clusters))
        members.update(zip(clusters.tolist(), found, strict=True))
    found = [members[cluster] for cluster in range(unions.n_clusters - len(unions.boxes))]
    found = [r.astype(dtype, copy=False) for r in found + box_members(block, grid, unions.boxes)]
    return [rows + block.start for rows in found] if block.start else found
