"""What is read off a linkage matrix in SciPy's format, on the host."""

import math

import numpy as np

from arrayclust._core.backend import to_host
from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.hierarchy.dendrogram import cophenetic_sums, leaf_order
from arrayclust._ext.hierarchy.dendrogram import cut_labels as cut_labels
from arrayclust._neighbors import Edges, linkage_matrix
from arrayclust._neighbors.graph.symmetric import graph_of, is_graph
from arrayclust.distances.kernels import distances_between
from arrayclust.distances.points import MatrixPoints, Points

_BAND_ROWS, _BAND_CELLS = 128, 2**22
_LEAST_CELLS = 2**17  # fewer are not worth a thread


def _greatest_finite(values: np.ndarray) -> float:
    return float(values.max(initial=0, where=np.isfinite(values)))


def among_clusters(merges: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The linkage matrix of the rows that are not noise, with the merges between clusters last.

    Each cluster's rows must be those of one branch, but for noise.
    """
    order, joints = leaf_order(merges)
    places = np.flatnonzero(labels[order] >= 0)
    joints, rows = np.maximum.reduceat(joints[: places[-1]], places[:-1]), order[places]
    turns = np.lexsort([joints, labels[rows[:-1]] != labels[rows[1:]]])
    rows = (np.cumsum(labels >= 0) - 1)[rows]
    return linkage_matrix(Edges(rows[:-1][turns], rows[1:][turns], merges[joints[turns], 2]))


def coefficient(merges: np.ndarray, weights: np.ndarray) -> float:
    """The weighted mean of 1 - (height at which a row first merges) / (greatest height), or 0.

    Infinite heights count as the greatest finite one.
    """
    heights = np.minimum(merges[:, 2], _greatest_finite(merges[:, 2]))
    if not heights.any():
        return 0.0
    order, joints = leaf_order(merges)
    # A row first meets one of its two neighbors in leaf order. Rows of weight zero do not count.
    places = np.flatnonzero(weights[order])
    joints = np.maximum.reduceat(joints[: places[-1]], places[:-1])
    first = np.minimum(np.append(joints[0], joints), np.append(joints, joints[-1]))
    shares = weights[order[places]] / weights.max()
    return 1 - float(np.average(heights[first] / heights.max(), weights=shares))


def cophenetic_correlation(merges: np.ndarray, points: Points, weights: np.ndarray) -> float:
    """Over pairs of rows, the correlation of their distance with the height at which they join.

    A pair weighs the product of its weights, or nothing if either quantity is infinite. The result
    is NaN if either is constant.
    """
    n = len(points)
    if n < 3:
        return math.nan
    order, joints = leaf_order(merges)
    if is_graph(points):
        points = MatrixPoints(points.X, matrix=graph_of(points).sorted_indices(), square=False)
    points, weights = points.take(order), weights[order] / weights.max()
    heights = merges[:, 2] / (_greatest_finite(merges[:, 2]) or 1.0)
    # Both quantities are shifted by a value that they take, against cancellation, and scaled.
    places = np.flatnonzero(weights)
    meetings = np.maximum.reduceat(joints[: places[-1]], places[:-1])
    if not len(joining := np.flatnonzero(np.isfinite(heights[meetings]))):
        return math.nan
    first, later = int(places[joining[0]]), places[joining[0] + 1 :]
    levels = heights[np.maximum.accumulate(meetings[joining[0] :])]
    sample = to_host(distances_between(points[first : first + 1], points))[0, later]
    counted = np.flatnonzero(np.isfinite(sample + levels))
    shift, level = (sample[counted[-1]], levels[counted[-1]]) if len(counted) else (0, 0)
    shift, unit = float(shift), _greatest_finite(sample) or 1.0
    heights -= level

    def band_sums(band: slice) -> np.ndarray:
        tile = (distances_between(points[band], points[band.start :]) - shift) / unit
        tile = np.ascontiguousarray(to_host(tile))
        return cophenetic_sums(tile, joints[band.start :], heights, weights[band.start :])

    bands = spans(n - 1, min(max(_BAND_ROWS, _LEAST_CELLS // n), _BAND_CELLS // n + 16))
    total, d, h, dd, hh, dh = np.sum(parallel_map(band_sums, bands), axis=0).tolist()
    spread = (total * dd - d * d) * (total * hh - h * h)
    return max(-1.0, min(1.0, (total * dh - d * h) / math.sqrt(spread))) if spread > 0 else math.nan
