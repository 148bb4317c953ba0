"""WaveCluster's transform of a histogram (Sheikholeslami, Chatterjee and Zhang 1998)."""

import math
from collections.abc import Iterator
from dataclasses import field

import numpy as np

from arrayclust._core.memory import require_memory
from arrayclust.grid.base import record
from arrayclust.grid.far_groups import FarGroups, far_labels
from arrayclust.grid.kernels.cells import (
    CellStats,
    Grid,
    crop,
    filter_cells,
    find_cells,
    label_cells,
)
from arrayclust.grid.sample import SMOOTHED_FULLNESS, Sample
from arrayclust.grid.threshold import choose_cut, keep_clusters
from arrayclust.grid.wavecluster.wavelets import Taps, delay, noise_gain

_MAX_COORDINATES = 2**25
# Every so many occupied cells mostly show that each component holds rows, in a fifth of the time.
_STRIDE = 31
_UNCHANGED = (0.0, 1.0)


@record
class Resolution:
    """The approximation at one level of the transform.

    Attributes
    ----------
    edges : list of ndarray
        Cell ``c`` spans ``edges[j][c[j]]`` to ``edges[j][c[j] + 1]`` in column ``j``.
    cells : ndarray of shape (n_cells, n_features)
        The cells within the filter's reach of a row.
    coefficients : ndarray of shape (n_cells,)
        The smoothed number (or weight) of rows per cell of the finest grid.
    labels : ndarray of shape (n_cells,)
    threshold : float
    n_clusters : int
    far_labels : ndarray of shape (n_groups,)
        The cluster of each far group, or -1.
    reach : ndarray
        With an automatic threshold, cluster ``k`` also covers the cells that are not listed in
        its blocks of ``2 ** reach[k]`` cells a side.
    """

    edges: list[np.ndarray]
    cells: np.ndarray
    coefficients: np.ndarray
    labels: np.ndarray
    threshold: float
    n_clusters: int
    far_labels: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    reach: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))


def _approximations(
    stats: CellStats, filters: list[Taps], n_levels: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The cells and values of each level. Zeros pad the grid, and values keep their total."""
    cells, values = stats.cells, stats.counts
    limit = max(_MAX_COORDINATES // len(filters), 4 * len(cells))
    for _ in range(n_levels):
        if (filtered := filter_cells(cells, values, filters, limit)) is None:
            raise ValueError(
                f"In {len(filters)} columns this wavelet spreads {len(cells):,} cells over more "
                f"than the limit of {limit:,}. Use wavelet='haar', which does not spread, or "
                "fewer cells or columns."
            )
        cells, values = filtered
        need = 3 * (cells.nbytes + values.nbytes)
        require_memory(need, "Labelling a level of the transform", "Use fewer cells or columns.")
        yield filtered


def fullness(taps: Taps) -> float:
    """A filter that smooths needs fewer rows in a cell, and one that sharpens noise needs more."""
    return SMOOTHED_FULLNESS if noise_gain(taps, 1) < 1.2 else 1.4


def _coarse_edges(edges: np.ndarray, shift: int, level: int) -> np.ndarray:
    inner = edges[-shift % 2**level or 2**level : -1 : 2**level]
    return np.concatenate([edges[:1], inner, edges[-1:]])


def _hold_rows(
    cells: np.ndarray, labels: np.ndarray, occupied: np.ndarray, shifts: list[int], level: int
) -> np.ndarray:
    """Which of the components that `labels` number hold rows."""
    n_found = int(labels.max(initial=-1)) + 1
    for some in (occupied[::_STRIDE], occupied)[len(occupied) < _STRIDE**2 :]:
        places = find_cells(cells, (some + np.array(shifts, np.int32)) >> level)
        holds_rows = np.bincount(labels[places[places >= 0]] + 1, minlength=n_found + 1)[1:] > 0
        if holds_rows.all():
            break
    return holds_rows


def resolutions(
    grid: Grid,
    stats: CellStats,
    taps: Taps,
    n_levels: int,
    threshold: float | None,
    sample: Sample,
    far: FarGroups,
    far_counts: np.ndarray,
) -> Iterator[Resolution]:
    """Transform the histogram, and find the clusters at each level."""
    varies = [size > 1 for size in grid.shape]
    filters = [taps if axis_varies else _UNCHANGED for axis_varies in varies]
    n_axes = sum(varies)
    for level, (cells, values) in enumerate(_approximations(stats, filters, n_levels), 1):
        shifts = [delay(taps, level) * axis_varies for axis_varies in varies]
        coefficients = np.ldexp(values, -level * n_axes)
        if threshold is None:
            gain = 1 / noise_gain(taps, level)
            labels, lowest, reach = choose_cut(
                cells, values, sample.row_weight, corners=True, gain=gain
            )
            cut = math.ldexp(lowest, -level * n_axes)
        else:
            cut, reach = threshold, np.empty(0, np.int32)
            dense = coefficients > cut * (1 + 1e-12) if cut else values > 0  # they may underflow
            labels = label_cells(cells, dense, corners=True)
        if not (kept := _hold_rows(cells, labels, stats.cells, shifts, level)).all():
            labels, reach = keep_clusters(labels, kept), reach[kept[: len(reach)]]
        n_clusters = int(kept.sum())
        edges = [_coarse_edges(*axis, level) for axis in zip(grid.edges, shifts, strict=True)]
        # The overhang beyond the grid has joined what it could, and holds no rows.
        first, shape = [shift >> level for shift in shifts], [len(axis) - 1 for axis in edges]
        cells, inside = crop(cells, first, shape)
        dense = far_counts > (threshold * far.n_cells(grid, 2**level) if threshold else 0)
        apart, n_clusters = far_labels(dense, n_clusters), n_clusters + int(dense.sum())
        coefficients, labels = coefficients[inside], labels[inside]
        yield Resolution(edges, cells, coefficients, labels, cut, n_clusters, apart, reach)
