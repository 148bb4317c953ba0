"""Lloyd's algorithm (Lloyd, 1982, "Least squares quantization in PCM")."""

import math
import statistics
from typing import NamedTuple, Self

import array_api_extra as xpx
import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.device import fetch
from arrayclust._core.progress import progress
from arrayclust._core.rows import Block, Rows
from arrayclust.partition.kmeans.kernels import lloyd_step, move_centers, nearest_with_squares
from arrayclust.partition.kmeans.kernels.array_api import SAME_DIRECTION, ClusterSums, unit_length

# A cluster is far out at this many times the usual squared distance from the middle of the rows.
FAR = 400
# The same clusters in another order differ in inertia by rounding alone, which is less than this.
SAME_INERTIA = 1e-10


class LloydResult(NamedTuple):
    """`centers` are float64 values that the rows' dtype holds exactly; `sums` describe them.

    `history` is the inertia before each iteration and then at the end.
    """

    centers: Array
    sums: ClusterSums
    inertia: float
    converged: bool
    history: list[float]


def lloyd(
    rows: Rows,
    centers: Array,
    *,
    max_iter: int = 300,
    tol: float = 1e-4,
    spherical: bool = False,
    variance: float | None = None,
) -> LloydResult:
    """`lloyd_iterations`, and a pass that describes the centers as the rows' dtype holds them."""
    centers, converged, history = lloyd_iterations(
        rows, centers, max_iter, tol, spherical, variance
    )
    return described(rows, centers, spherical, history)._replace(converged=converged)


def described(
    rows: Rows, centers: Array, spherical: bool, history: list[float], reused: bool = True
) -> LloydResult:
    """The result of a pass over the centers as the rows' dtype holds them."""
    xp = rows.backend.xp
    centers = xp.astype(xp.astype(centers, rows.dtype), xp.float64)
    sums = rows.reduce(lloyd_step, centers, spherical, reused)
    inertia = checked_inertia(float(xp.sum(sums.scatter)))
    return LloydResult(centers, sums, inertia, False, [*history, inertia])


def lloyd_iterations(
    rows: Rows,
    centers: Array,
    max_iter: int = 300,
    tol: float = 1e-4,
    spherical: bool = False,
    variance: float | None = None,
) -> tuple[Array, bool, list[float]]:
    """Move float64 `centers` to the means of their rows until they converge.

    That is when their squared moves add up to at most `tol` times the `variance`, by default the
    `bulk_variance`. Returns them, whether they did, and the inertia before each iteration: the
    weighted sum of squared distances, between unit vectors if `spherical`.
    """
    history: list[float] = []
    threshold, converged = None if variance is None else tol * variance, False
    with progress("k-means", max_iter) as advance:
        while len(history) < max_iter and not converged:
            sums = rows.reduce(lloyd_step, centers, spherical)
            move = move_centers(centers, sums, spherical)
            history.append(checked_inertia(move.inertia))
            if threshold is None:
                scatter, weight = _total_scatter(*fetch(centers, *sums))
                # From centers far outside the data, it drowns in rounding.
                if scatter >= 1e-6 * move.inertia:
                    threshold = tol * scatter / weight / rows.n_columns
            converged = move.shift <= (threshold or 0)
            if converged and move.shift and variance is None:
                converged = move.shift <= tol * bulk_variance(centers, sums)
            if move.any_empty and (refilled := refill(rows, centers, sums, spherical)):
                move, converged = move_centers(*refilled, spherical), False
            centers = move.centers
            advance(1)
    return centers, converged, history


def checked_inertia(inertia: float) -> float:
    if not math.isfinite(inertia):
        raise ValueError("The squared distances in X overflow float64. Rescale its columns.")
    return inertia


def bulk_variance(centers: Array, sums: ClusterSums) -> float:
    """The mean variance of the columns, without the clusters that lie or reach far out.

    A single code such as -9999 would otherwise set the tolerance for all the other rows.
    """
    parts = fetch(centers, *sums)
    centers, weight, _, scatter = parts
    radii = scatter / np.where(weight > 0, weight, np.inf)
    radius = statistics.median_low(radii[radii > 0].tolist() or [0.0])
    total, total_weight = _total_scatter(*parts)
    if total > 2 * radius * total_weight:  # or else no cluster inflates it
        gaps = centers - _weighted_quantile(centers, weight, 0.5)
        squares = np.vecdot(gaps, gaps)
        usual = radius + _weighted_quantile(squares[:, None], weight, 0.25)[0]
        is_near = (squares + radii <= FAR * usual) & (weight > 0)
        if not is_near.any():
            return 0.0
        total, total_weight = _total_scatter(*(part[is_near] for part in parts))
    return total / total_weight / centers.shape[1]


def _weighted_quantile(values: np.ndarray, weight: np.ndarray, share: float) -> np.ndarray:
    """Of each column. NumPy's own takes them one at a time."""
    order, columns = values.argsort(axis=0), np.arange(values.shape[1])
    ranks = (weight[order].cumsum(axis=0) >= share * weight.sum()).argmax(axis=0)
    return values[order[ranks, columns], columns]


def _total_scatter(
    centers: np.ndarray, weight: np.ndarray, offset: np.ndarray, scatter: np.ndarray
) -> tuple[float, float]:
    """The weighted sum of squared distances from the mean of all rows, and their weight."""
    total_weight = float(weight.sum())
    # Not by BLAS, whose threads would go on spinning through the next pass.
    gaps = centers - (np.einsum("i,ij", weight, centers) + offset.sum(axis=0)) / total_weight
    between = 2 * np.einsum("ij,ij->i", gaps, offset) + weight * np.einsum("ij,ij->i", gaps, gaps)
    return float(scatter.sum() + between.sum()), total_weight


def refill(
    rows: Rows, centers: Array, sums: ClusterSums, spherical: bool
) -> tuple[Array, ClusterSums] | None:
    """Hand each empty cluster one of the rows farthest from their centers, if any are off them."""
    weight, offset, scatter = (to_host(part).copy() for part in sums)
    empty = np.flatnonzero(weight == 0)
    far = rows.reduce(farthest_rows, centers, spherical, len(empty))
    if not len(far.rows):
        return None
    points, placed = to_host(rows_as_centers(rows, far.rows, spherical)), to_host(centers).copy()
    np.subtract.at(offset, far.labels, far.weights[:, None] * (points - placed[far.labels]))
    earlier = weight.copy()
    np.subtract.at(weight, far.labels, far.weights)
    weight[weight < 1e-9 * earlier] = 0  # a donor that gave all it had stays where it is
    placed[empty[: len(points)]] = points
    put = rows.backend.put
    return put(placed), ClusterSums(put(weight), put(offset), put(scatter))


class FarRows(NamedTuple):
    """Up to `limit` rows, on the host, by falling squared distance from their center."""

    limit: int
    rows: np.ndarray
    squared_distances: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    def merge(self, later: Self) -> Self:
        joined = map(np.concatenate, zip(self[1:], later[1:], strict=True))
        return type(self)(self.limit, *joined).ordered()

    def ordered(self) -> Self:
        order = np.argsort(-self.squared_distances, kind="stable")[: self.limit]
        return type(self)(self.limit, *(column[order] for column in self[1:]))


def farthest_rows(block: Block, centers: Array, spherical: bool, limit: int) -> FarRows:
    """The rows of positive weight that are farthest from their centers, and not on them."""
    xp = backend_of(centers).xp
    labels, distances = nearest_with_squares(block, centers, spherical)
    if block.weights is not None:
        distances = xp.where(block.weights > 0, distances, 0.0)
    floor = SAME_DIRECTION if spherical else 0.0
    rank = max(0, distances.shape[0] - limit)
    (rows,) = xp.nonzero((distances >= xpx.partition(distances, rank)[rank]) & (distances > floor))
    distances, labels = xp.take(distances, rows), xp.take(labels, rows)
    weights = xp.ones_like(distances) if block.weights is None else xp.take(block.weights, rows)
    columns = rows + block.start, distances, labels, weights
    return FarRows(limit, *map(to_host, columns)).ordered()


def as_centers(points: Array, spherical: bool) -> Array:
    """Rows in float64, and at length one if `spherical`."""
    xp = backend_of(points).xp
    points = xp.astype(points, xp.float64, copy=False)
    return unit_length(points) if spherical else points


def rows_as_centers(rows: Rows, indices: np.ndarray, spherical: bool) -> Array:
    return as_centers(rows.take(indices), spherical)
