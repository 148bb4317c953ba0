"""Lloyd's iteration."""

import math
from typing import NamedTuple

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.progress import progress
from arrayclust._core.rows import Rows
from arrayclust._ops.kmeans import ClusterSums, farthest_rows, lloyd_step
from arrayclust.partition.seeding import rows_as_centres, unit_length

# A squared move below this share of a cluster's mean squared radius is rounding in its sums.
_ROUNDING = 1e-24
# Unit vectors with the same direction differ by less than this, squared.
_SAME_DIRECTION = 1e-28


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
    """Move float64 `centres` to the means of their rows until they settle.

    They have settled when their squared moves add up to at most `tol` times the mean variance of
    the columns. Inertia is the weighted sum of squared distances, between unit vectors if
    `spherical`.
    """
    xp = rows.backend.xp
    history: list[float] = []
    threshold, converged = None, False
    with progress("k-means", max_iter) as advance:
        while len(history) < max_iter and not converged:
            sums = rows.reduce(lloyd_step, centres, spherical)
            moved, moves = _means(centres, sums, spherical)
            figures = [sums.scatter, moves, sums.weight]
            if threshold is None:
                figures.append(_scatter_about_mean(centres, sums))
            # The iteration's one transfer from the device.
            on_host = to_host(xp.stack(figures))
            inertia, shift, weight, *total_scatter = on_host.sum(axis=1).tolist()
            history.append(_checked(inertia))
            # From centres far outside the data, the total scatter drowns in rounding.
            if threshold is None and total_scatter[0] >= 1e-6 * inertia:
                threshold = tol * total_scatter[0] / weight / rows.n_columns
            converged = shift <= (threshold or 0)
            if not on_host[2].all() and (repaired := _refill(rows, centres, sums, spherical)):
                moved, converged = _means(*repaired, spherical)[0], False
            centres = moved
            advance(1)
    centres = xp.astype(xp.astype(centres, rows.dtype), xp.float64)
    sums = rows.reduce(lloyd_step, centres, spherical)
    inertia = _checked(float(xp.sum(sums.scatter)))
    return LloydResult(centres, sums, inertia, len(history), converged, [*history, inertia])


def _checked(inertia: float) -> float:
    if not math.isfinite(inertia):
        raise ValueError("The squared distances in X overflow float64. Rescale its columns.")
    return inertia


def _means(centres: Array, sums: ClusterSums, spherical: bool) -> tuple[Array, Array]:
    """The new centres, and the square of each one's move. Those of empty clusters stay."""
    xp = backend_of(centres).xp
    weight = xp.where(sums.weight > 0, sums.weight, math.inf)
    means = centres + sums.offset / weight[:, None]
    noise = sums.scatter / weight * _ROUNDING
    if spherical:
        # Rows that cancel out have no mean direction.
        has_direction = xp.any(means != 0, axis=1, keepdims=True)
        means = xp.where(has_direction, unit_length(means), centres)
        noise = noise + _SAME_DIRECTION
    steps = means - centres
    moves = xp.vecdot(steps, steps)
    return means, xp.where(moves > noise, moves, 0.0)


def _scatter_about_mean(centres: Array, sums: ClusterSums) -> Array:
    """Each cluster's weighted sum of squared distances from the mean of all rows."""
    xp = backend_of(centres).xp
    weight = sums.weight[:, None]
    mean = xp.sum(centres * weight + sums.offset, axis=0) / xp.sum(weight)
    gaps = centres - mean
    return sums.scatter + xp.vecdot(gaps, 2 * sums.offset + weight * gaps)


def _refill(
    rows: Rows, centres: Array, sums: ClusterSums, spherical: bool
) -> tuple[Array, ClusterSums] | None:
    """Hand each empty cluster one of the rows farthest from their centres, if any are off them."""
    weight, offset, scatter = (to_host(part).copy() for part in sums)
    empty = np.flatnonzero(weight == 0)
    floor = _SAME_DIRECTION if spherical else 0.0
    far = rows.reduce(farthest_rows, centres, spherical, len(empty), floor)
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
