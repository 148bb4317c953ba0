"""Lloyd's iteration."""

import math
from typing import NamedTuple

import numpy as np

from arrayclust._core.backend import Array, to_host
from arrayclust._core.device import fetch
from arrayclust._core.progress import progress
from arrayclust._core.rows import Rows
from arrayclust._ops.kmeans import ClusterSums, farthest_rows, lloyd_step, move_centres
from arrayclust.partition.seeding import rows_as_centres


class LloydResult(NamedTuple):
    """`centres` are float64 values that the rows' dtype holds exactly; `sums` describe them.

    `history` is the inertia before each iteration and then at the end.
    """

    centres: Array
    sums: ClusterSums
    inertia: float
    n_iter: int
    converged: bool
    history: list[float]


def lloyd(
    rows: Rows, centres: Array, *, max_iter: int = 300, tol: float = 1e-4, spherical: bool = False
) -> LloydResult:
    """`settle`, and one more pass that describes the centres as the rows' dtype holds them."""
    xp = rows.backend.xp
    centres, converged, history = settle(rows, centres, max_iter, tol, spherical)
    centres = xp.astype(xp.astype(centres, rows.dtype), xp.float64)
    sums = rows.reduce(lloyd_step, centres, spherical)
    inertia = checked_inertia(float(xp.sum(sums.scatter)))
    return LloydResult(centres, sums, inertia, len(history), converged, [*history, inertia])


def settle(
    rows: Rows, centres: Array, max_iter: int = 300, tol: float = 1e-4, spherical: bool = False
) -> tuple[Array, bool, list[float]]:
    """Move float64 `centres` to the means of their rows until they settle.

    They have settled when their squared moves add up to at most `tol` times the mean variance of
    the columns. Returns them, whether they did, and the inertia before each iteration: the weighted
    sum of squared distances, between unit vectors if `spherical`.
    """
    history: list[float] = []
    threshold, converged = None, False
    with progress("k-means", max_iter) as advance:
        while len(history) < max_iter and not converged:
            sums = rows.reduce(lloyd_step, centres, spherical)
            move = move_centres(centres, sums, spherical)
            history.append(checked_inertia(move.inertia))
            if threshold is None:
                scatter, weight = total_scatter(centres, sums)
                # From centres far outside the data, it drowns in rounding.
                if scatter >= 1e-6 * move.inertia:
                    threshold = tol * scatter / weight / rows.n_columns
            converged = move.shift <= (threshold or 0)
            if move.any_empty and (refilled := _refill(rows, centres, sums, spherical)):
                move, converged = move_centres(*refilled, spherical), False
            centres = move.centres
            advance(1)
    return centres, converged, history


def checked_inertia(inertia: float) -> float:
    if not math.isfinite(inertia):
        raise ValueError("The squared distances in X overflow float64. Rescale its columns.")
    return inertia


def total_scatter(centres: Array, sums: ClusterSums) -> tuple[float, float]:
    """The weighted sum of squared distances from the mean of all rows, and their weight."""
    centres, weight, offset, scatter = fetch(centres, *sums)
    total_weight = float(weight.sum())
    gaps = centres - (weight @ centres + offset.sum(axis=0)) / total_weight
    return float(scatter.sum() + np.vdot(gaps, 2 * offset + weight[:, None] * gaps)), total_weight


def _refill(
    rows: Rows, centres: Array, sums: ClusterSums, spherical: bool
) -> tuple[Array, ClusterSums] | None:
    """Hand each empty cluster one of the rows farthest from their centres, if any are off them."""
    weight, offset, scatter = (to_host(part).copy() for part in sums)
    empty = np.flatnonzero(weight == 0)
    far = rows.reduce(farthest_rows, centres, spherical, len(empty))
    if not len(far.rows):
        return None
    points, placed = to_host(rows_as_centres(rows, far.rows, spherical)), to_host(centres).copy()
    np.subtract.at(offset, far.labels, far.weights[:, None] * (points - placed[far.labels]))
    earlier = weight.copy()
    np.subtract.at(weight, far.labels, far.weights)
    weight[weight < 1e-9 * earlier] = 0  # a donor that gave all it had stays where it is
    placed[empty[: len(points)]] = points
    put = rows.backend.put
    return put(placed), ClusterSums(put(weight), put(offset), put(scatter))
