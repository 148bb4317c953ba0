"""HDBSCAN's hierarchy (Campello et al. 2013), and where other rows would join it."""

import math
from typing import NamedTuple

import numpy as np

from arrayclust._core.threads import spans
from arrayclust._neighbors import (
    FittedPoints,
    KNearest,
    linkage_matrix,
    reachability_tree,
    sorted_edges,
)
from arrayclust.density.neighbor_counts import check_neighbor_counts
from arrayclust.density.reachability import Sample
from arrayclust.distances.out_of_reach import measures_overlap, shares_nothing, within_reach
from arrayclust.distances.points import Points

_LIST_CELLS = 2**20
# A fitted row that is so much nearer than the other neighbors is the row itself, rounded.
_SAME_ROW = 1e-5


class Density(NamedTuple):
    """Of the fitted rows of positive weight: core distances and weights, and the parameters."""

    cores: np.ndarray
    weights: np.ndarray
    min_samples: int
    alpha: float


def density_hierarchy(
    points: Points,
    sample: Sample,
    min_samples: int,
    alpha: float,
    approximate: bool = False,
    rng: np.random.RandomState | None = None,
    marks: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The linkage matrix under mutual reachability, and each row's core distance and weight.

    Rows of no weight with negative `marks` join at infinity.
    """
    edges, cores = reachability_tree(
        sample.points, min_samples, sample.weights, alpha, approximate=approximate, rng=rng
    )
    check_neighbor_counts(sample.points, cores, min_samples, sample.weights is not None)
    weights = sample.host_weights()
    if len(sample.weightless):
        # A row of no weight hangs from its anchor, where it can join nothing to anything.
        density = Density(cores, weights, min_samples, alpha)
        weightless = points.take(sample.weightless)
        anchor, hanging = anchors(FittedPoints(sample.points), density, weightless)
        if marks is not None:
            hanging[marks[sample.weightless] < 0] = np.inf
        hooks = np.column_stack([sample.rows[anchor], sample.weightless])
        ends = np.vstack([sample.rows[np.column_stack(edges[:2])], np.sort(hooks)])
        edges = sorted_edges(ends, np.append(edges.weight, hanging))
        by_row = np.argsort(np.append(sample.rows, sample.weightless))
        cores = np.append(cores, hanging)[by_row]
        weights = np.append(weights, np.zeros(len(hanging)))[by_row]
    merges = linkage_matrix(edges)
    if measures_overlap(points.metric):
        # Rounding must not put a row nearer to one of the clusters that it shares nothing with.
        for heights, factor in (cores, 1), (merges[:, 2], 1), (merges[:, 2], alpha):
            heights[shares_nothing(heights * factor)] = 1 / factor
    return merges, cores, weights


def anchors(
    fitted: FittedPoints, density: Density, queries: Points
) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the neighbor of least mutual reachability, and that reachability.

    As in the fit, a row counts towards its own core distance, and its neighbors are the rows
    within that. A copy of a fitted row takes that row's place.
    """
    cores, weights, min_samples, alpha = density
    rows, heights = np.empty(len(queries), np.int64), np.empty(len(queries))
    count, waiting = math.ceil(min_samples / weights[:1000].mean()), np.arange(len(queries))
    while len(waiting):
        count, short = min(count, len(fitted.points)), []
        for span in spans(len(waiting), _LIST_CELLS // count):
            chosen = waiting[span]
            batch = queries.take(chosen)
            near = fitted.index_for(KNearest(len(batch))).k_nearest(batch, count, weights)
            enough = np.cumsum(near.weights, axis=1) >= min_samples - 1
            radii = np.where(enough, near.distances, np.inf).min(axis=1, keepdims=True)
            nearest, last = near.distances[:, :1], near.distances[:, -1]
            is_copy = nearest <= _SAME_ROW * np.where(np.isfinite(radii), radii, 0)
            own = np.where(is_copy | (min_samples == 1), 0, radii)
            reaches = np.maximum(np.maximum(near.distances / alpha, own), cores[near.rows])
            usable = near.distances <= np.where(is_copy, nearest, radii)
            usable &= within_reach(near.distances, fitted.points, batch)
            reaches[~usable] = np.inf
            best = np.arange(len(chosen)), reaches.argmin(axis=1)
            rows[chosen], heights[chosen] = near.rows[best], reaches[best]
            short.append(chosen[~enough[:, -1] & np.isfinite(last) & (count < len(fitted.points))])
        count, waiting = 4 * count, np.concatenate(short)
    return rows, heights
