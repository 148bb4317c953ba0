"""STING's top-down search (Wang, Yang and Muntz 1997), which reads the pyramid alone."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from arrayclust.grid.base import record
from arrayclust.grid.kernels.cells import (
    CellStats,
    Grid,
    connected_cells,
    distinct_cells,
    group_starts,
    pool,
)
from arrayclust.grid.sting.pyramid import Level, build_pyramid, summary


class Condition(NamedTuple):
    """At least `share` of the attribute's values lie in [`low`, `high`], at this `confidence`."""

    low: float
    high: float
    share: float
    confidence: float


@record
class Region:
    """Connected cells of the finest level, or a far group, that answer a query.

    Attributes
    ----------
    cells : ndarray of shape (n_cells, n_features)
        Empty for a far group.
    bounds : ndarray of shape (n_features, 2)
        The smallest box around the region.
    area, count, density : float
    mean, std, minimum, maximum : float, or None without an attribute
    share : (float, float), or None without a value range
        Bounds on the share of the region's values that lie in the range.
    """

    cells: np.ndarray
    bounds: np.ndarray
    area: float
    count: float
    density: float
    share: tuple[float, float] | None
    mean: float | None = None
    std: float | None = None
    minimum: float | None = None
    maximum: float | None = None


def share_bounds(level: Level, chosen: np.ndarray, condition: Condition) -> np.ndarray:
    """Two rows: the least and the greatest share of each `chosen` cell's values in the range."""
    fields = ("count", "mean", "std", "minimum", "maximum", "distribution")
    n, mean, std, least, most, kind = (getattr(level, name)[chosen] for name in fields)
    low, high = condition.low, condition.high
    z = ndtri((1 + condition.confidence) / 2)
    # A cell without spread gives NaN here, and is settled by its range below.
    with np.errstate(all="ignore"):
        to_low, to_high = (low - mean) / std, (high - mean) / std
        overlap = (np.minimum(high, most) - np.maximum(low, least)) / (most - least)
        share = np.where(kind == "normal", ndtr(to_high) - ndtr(to_low), overlap).clip(0, 1)
        # Wilson's interval keeps its width where the share is near 0 or 1.
        margin = z * np.sqrt(n * share * (1 - share) + z * z / 4)
        fitted = (n * share + z * z / 2 + np.array([-margin, margin])) / (n + z * z)
        # The one-sided Chebyshev inequality holds for any values.
        below = np.where(least >= low, 0, 1 / (1 + to_low.clip(max=0) ** 2))
        above = np.where(most <= high, 0, 1 / (1 + to_high.clip(0) ** 2))
        greatest = 1 / (1 + np.maximum(to_low, -to_high).clip(0) ** 2)
        certain = np.array([(1 - below - above).clip(0), greatest])
    bounds = np.where(kind == "none", certain, fitted.clip(*certain))
    bounds = np.where(np.isnan(bounds), [[0], [1]], bounds)
    bounds[:, (least >= low) & (most <= high)] = 1
    bounds[:, (most < low) | (least > high)] = 0
    return bounds


def relevant_leaves(
    pyramid: list[Level], least_count: float, condition: Condition | None = None
) -> np.ndarray:
    """Which leaves hold `least_count` and may meet the `condition`.

    A cell at any level is dropped only if it could not hold one such leaf: to judge it by its own
    density would lose a dense leaf inside a sparse parent.
    """
    least_count *= 1 - 1e-12  # it is the rounded product of a density and an area
    if condition is None:  # the ancestors of a leaf that holds enough hold enough too
        return pyramid[-1].count >= least_count
    alive = np.ones(1, bool)
    for level in pyramid:
        alive = alive.take(level.parent) & (level.count >= least_count)
        chosen = np.flatnonzero(alive)
        counts = level.count[chosen]
        needed = (counts if level is pyramid[-1] else least_count) * condition.share
        alive[chosen] = share_bounds(level, chosen, condition)[1] * counts >= needed
    return alive


def join_leaves(blocks: np.ndarray, *, corners: bool) -> np.ndarray:
    """The connected set of each leaf, given the block of cells in which each lies."""
    distinct, places = distinct_cells(blocks)
    return connected_cells(distinct, corners=corners).take(places)


def gather_regions(
    leaves: Level,
    moments: np.ndarray | None,
    chosen: np.ndarray,
    labels: np.ndarray,
    *,
    spans: np.ndarray,
    cell_area: float,
    min_area: float,
    condition: Condition | None,
) -> list[Region]:
    """The sets of the `chosen` leaves, by their `labels`, that cover `min_area`.

    A leaf `spans` its own cell, and perhaps a share of empty ones.
    """
    if not len(chosen):
        return []
    cells, weights = leaves.cells[chosen], leaves.count[chosen]
    n_regions = int(labels.max()) + 1
    counts, pooled = pool(labels, n_regions, weights, None if moments is None else moments[chosen])
    shares: list[tuple[float, float] | None] = [None] * n_regions
    if condition is not None:
        inside = share_bounds(leaves, chosen, condition) * weights
        least, most = ((np.bincount(labels, row) / counts).tolist() for row in inside)
        shares = list(zip(least, most, strict=True))
    order = np.argsort(labels, kind="stable")
    cells, starts = cells[order], group_starts(labels[order], n_regions)
    first, last = np.minimum.reduceat(cells, starts[:-1]), np.maximum.reduceat(cells, starts[:-1])
    ends = np.stack([first, last + 1], axis=2)
    bounds = np.stack([edges[ends[:, j]] for j, edges in enumerate(leaves.edges)], axis=1)
    with np.errstate(over="ignore"):
        areas = np.bincount(labels, spans[chosen]) * cell_area
    return _regions(cells, starts, bounds, shares, areas, counts, pooled, min_area)


def far_regions(
    boxes: np.ndarray,
    stats: CellStats,
    areas: np.ndarray,
    dense: np.ndarray,
    *,
    min_area: float,
    condition: Condition | None,
) -> list[Region]:
    """The `dense` far groups that meet the `condition` and cover `min_area`."""
    pyramid = build_pyramid(Grid([np.arange(len(boxes) + 1.0)]), stats)
    chosen = np.flatnonzero(dense & relevant_leaves(pyramid, 0, condition))
    shares: list[tuple[float, float] | None] = [None] * len(chosen)
    if condition is not None:
        shares = list(zip(*share_bounds(pyramid[-1], chosen, condition).tolist(), strict=True))
    cells, starts = np.empty((0, boxes.shape[1]), np.int32), np.zeros(len(chosen) + 1, int)
    counts, moments = stats.counts[chosen], None if stats.moments is None else stats.moments[chosen]
    return _regions(cells, starts, boxes[chosen], shares, areas[chosen], counts, moments, min_area)


def _regions(
    cells: np.ndarray,
    starts: np.ndarray,
    bounds: np.ndarray,
    shares: list[tuple[float, float] | None],
    areas: np.ndarray,
    counts: np.ndarray,
    pooled: np.ndarray | None,
    min_area: float,
) -> list[Region]:
    with np.errstate(over="ignore", divide="ignore"):
        densities = counts / areas
    fields = {"area": areas, "count": counts, "density": densities}
    fields.update(zip(("mean", "std", "minimum", "maximum"), summary(counts, pooled), strict=False))
    return [
        Region(
            cells[starts[i] : starts[i + 1]],
            bounds[i],
            share=shares[i],
            **{name: column.item(i) for name, column in fields.items()},
        )
        for i in np.flatnonzero(areas >= min_area * (1 - 1e-12)).tolist()
    ]
