"""A histogram of up to three axes, smoothed to ever coarser resolutions and parted at its valleys.

Counts are in independent rows. Positions have a row for each axis, in cells of the histogram.
"""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from arrayclust.grid.kernels import basins

_RATIO, _MAX_TABLE, _FEWEST_CELLS = math.sqrt(2), 2**20, 6
# The evidence that a valley needs among 30 basins; chance has more tries among more.
_EVIDENCE, _PER_BASINS = 1.6, 0.2
# Each resolution is also parted with so many times as much. Thin shapes need that, and blobs not.
_STRICT = 2.2
# In units of the evidence needed: more than the first adds nothing, and the last shows clusters.
_AMPLE, _WORTHLESS, _PROOF = 3.2, 0.9, 2.2
# A cluster's worth on a neighboring level counts so many times, and a finer level a little more.
_PERSISTENCE, _COARSER = 1.5, 0.9
# A stray row joins a cluster that it drains to within so many coarser levels.
_STRAY_LEVELS = 3
# For each axis: where smoothing pools only so many rows, evidence proves half as much.
_FEW_POOLED = 1.6


class Partition(NamedTuple):
    """Each basin's cluster or -1, and each cluster's highest cell, mass and evidence."""

    clusters: np.ndarray
    peaks: np.ndarray
    mass: np.ndarray
    evidence: np.ndarray


class Scale(NamedTuple):
    """A smoothed table with cells of this `width`, of which the smoothing pools `gain`."""

    table: np.ndarray
    width: float
    origin: float
    gain: float
    basins: np.ndarray
    partitions: list[Partition]

    def places(self, positions: np.ndarray) -> np.ndarray:
        return basins.places(positions, 1 / self.width, self.origin, self.table.shape)

    def positions(self, places: np.ndarray) -> np.ndarray:
        cells = np.array(np.unravel_index(places, self.table.shape), np.float32)
        return (cells + (0.5 - self.origin)) * self.width


def cell_positions(cells: np.ndarray) -> np.ndarray:
    """The cells' centers on the axes that vary, with the longest empty stretches shortened."""
    positions = []
    for column in cells.T.astype(np.intp, order="C"):
        if len(used := np.bincount(column).nonzero()[0]) > 1:
            centers = np.full(used[-1] + 1, 0.5, np.float32)
            centers[used[1:]] += np.minimum(used[1:] - used[:-1], max(8, len(used) // 4)).cumsum()
            positions.append(centers.take(column))
    return np.array(positions)


def scales(
    positions: np.ndarray, counts: np.ndarray, variance: float, *, corners: bool
) -> Iterator[Scale]:
    """From fine to coarse. The counts are blurred already by this `variance` on each axis."""
    n_axes, extent = len(positions), positions.max(axis=1).tolist()
    width = origin = ratio = 1.0
    while math.prod(size / width + 5 for size in extent) > _MAX_TABLE:
        width, variance = width + 1, 1 / 12
    shape = [int(size / width) + 3 for size in extent]
    places = basins.places(positions, 1 / width, 1, shape)
    table = np.bincount(places, counts, math.prod(shape)).astype(np.float32)
    offsets = np.array([*product((-1, 0, 1), repeat=n_axes)])
    offsets = offsets[offsets.any(axis=1) if corners else abs(offsets).sum(axis=1) == 1]
    while ratio == 1 or max(extent) > _FEWEST_CELLS * width:
        for axis in range(n_axes):
            table = basins.smooth(table.reshape(math.prod(shape[:axis]), shape[axis], -1), ratio)
            shape[axis] = table.shape[1]
        table = table.reshape(shape)
        width, origin = width * ratio, (origin - 1) / ratio + 2
        variance = variance / ratio**2 + 1 / 4
        gain, ratio = (4 * math.pi * (variance - 1 / 12)) ** (n_axes / 2), _RATIO
        steps = (offsets @ table.strides // table.itemsize).tolist()
        watershed = basins.Watershed(table.ravel(), steps, n_axes, gain)
        least = _EVIDENCE * ((len(watershed) + 8) / 38) ** _PER_BASINS
        found = [watershed.clusters(least * factor) for factor in (1, _STRICT)]
        partitions = [Partition(*parts[:3], parts[3] / least) for parts in found]
        yield Scale(table, width, origin, gain, watershed.basin_of, partitions)


def _scores(levels: list[Scale], strict: int, total: float) -> list[float]:
    """The worth of each level's clusters: their evidence there, and next door if they persist."""
    parts = [level.partitions[strict] for level in levels]
    own = [np.log(np.minimum(part.evidence, _AMPLE) / _WORTHLESS) for part in parts]
    worth = [values.copy() for values in own]
    for i, (fine, coarse) in enumerate(pairwise(parts)):
        if len(fine.mass) > 1 and len(coarse.mass) > 1:
            below, above = levels[i : i + 2]
            up = coarse.clusters[above.basins[above.places(below.positions(fine.peaks))]]
            ratio = fine.mass / coarse.mass[up]
            alike = _PERSISTENCE * np.minimum(ratio, 1 / ratio) ** 2 * (up >= 0)
            worth[i] += alike * own[i + 1][up]
            np.add.at(worth[i + 1], up, alike * own[i])
    # By the root of the mass, parts are worth more than their whole unless their evidence is weak.
    return [
        np.sqrt(np.minimum(part.mass, abs(total - part.mass))) @ values * _COARSER**i
        if len(values) > 1
        else 0.0
        for i, (part, values) in enumerate(zip(parts, worth, strict=True))
    ]


def _labels(
    levels: list[Scale], strict: int, positions: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """The first level's clusters. The coarser ones add strays to them, and sparser clusters."""
    first, *others = levels
    places, n_clusters = first.places(positions), len(first.partitions[strict].mass)
    labels = first.partitions[strict].clusters.take(first.basins.take(places))
    heights = first.table.take(places)
    for i, level in enumerate(others):
        if not len(left := np.flatnonzero(labels < 0)):
            break
        clusters, _, mass, _ = level.partitions[strict]
        drains = level.basins.take(level.places(positions.take(left, axis=1)))
        new = np.bincount(clusters[drains] + 1, counts[left], len(mass) + 1)[1:] > mass / 2
        owners = np.append(np.where(new, n_clusters + new.cumsum() - 1, -1), -1)[clusters]
        if i < _STRAY_LEVELS:
            basin, top = level.basins.take(level.places(positions)), np.zeros(len(owners), "f")
            np.maximum.at(top, basin, held := heights * (labels >= 0))
            tops = np.flatnonzero((held == top.take(basin)) & (held > 0))
            np.maximum.at(owners, basin[tops], labels[tops])
        labels[left] = owners[drains]
        n_clusters += new.sum()
    return labels


def _proof(level: Scale) -> float:
    """The evidence for a second cluster, less where so few rows are pooled that each is a peak."""
    if len(evidence := level.partitions[1].evidence) < 2:
        return 0
    pooled = level.gain * np.square(level.table).sum() / level.table.sum()
    return float(np.sort(evidence)[-2] / (1 + (_FEW_POOLED * level.table.ndim / pooled) ** 3))


def persistent_clusters(
    levels: list[Scale], positions: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Each cell's cluster, or -1. Without proof of two clusters, all cells are one."""
    # The finest level has the most and the longest chance valleys.
    if max(_proof(levels[0]) / 2, *map(_proof, levels[1:]), 0) < _PROOF:
        return np.zeros(len(counts), np.int32)
    strict, best = divmod(
        int(np.argmax([_scores(levels, strict, counts.sum()) for strict in (0, 1)])), len(levels)
    )
    return _labels(levels[best:], strict, positions, counts)
