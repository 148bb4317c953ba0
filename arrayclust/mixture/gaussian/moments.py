"""Weighted means and covariances that are accurate wherever the origin lies."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from arrayclust._core.backend import to_host
from arrayclust._core.rows import Block, Rows, require_finite
from arrayclust.mixture.gaussian.covariances import diagonals, per_component, products
from arrayclust.mixture.gaussian.kernels import algebra, expected_moments, gaps
from arrayclust.mixture.gaussian.kernels.base import Assignment, Gaussians, Moments

# How many times the rounding of float64 sums may be magnified by centering them.
_MAGNIFICATION = 1e6


class EmptyColumnError(ValueError):
    """Its argument is the column's number or name."""

    def __str__(self) -> str:
        return (
            f"Column {self.args[0]!r} of X has no observed value: it is NaN in every row that has "
            "weight. Drop the column."
        )


class MeanAndCovariance(NamedTuple):
    """The weight, mean and expanded covariance of each component's rows."""

    counts: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def merge(self, later: Self) -> Self:
        """The pairwise update of Chan, Golub and LeVeque (1979)."""
        counts = self.counts + later.counts
        share = later.counts / np.maximum(counts, 1e-300)
        shifts = later.means - self.means
        between = products(shifts, later.covariances.ndim == 3)
        new = per_component(share, between)
        covariances = (1 - new) * (self.covariances + new * between) + new * later.covariances
        return type(self)(counts, self.means + share[:, None] * shifts, covariances)

    def typical_variances(self, overall: Self) -> np.ndarray:
        """One variance for each column, which a few far rows do not inflate: the median, by weight,
        of the components that vary in it, or else the `overall` one."""
        variances = diagonals(self.covariances)
        order = variances.argsort(axis=0)
        ranked = np.take_along_axis(variances, order, 0)
        running = (self.counts[order] * (ranked > 0)).cumsum(axis=0)
        medians = ranked[(running >= running[-1] / 2).argmax(axis=0), np.arange(ranked.shape[1])]
        return np.where(medians > 0, medians, diagonals(overall.covariances)[0])

    def with_pseudo_row(self, overall: Self, n_rows: int) -> Self:
        """With one more row of typical variance each, so that no tiny cluster starts collapsed."""
        one_row = np.full(len(self.counts), self.counts.sum() / n_rows)
        typical = self.typical_variances(overall)
        expanded = np.diag(typical) if self.covariances.ndim == 3 else typical
        return self.merge(self._replace(counts=one_row, covariances=expanded[None]))


def estimate(
    measure: Callable[[np.ndarray], Moments], about: np.ndarray, floor: np.ndarray
) -> tuple[MeanAndCovariance, float]:
    """Estimates and log-likelihood from ``measure(about)``, redone nearer the means if need be.

    One pass nearly always does. More are needed when a component jumps onto a tight cluster.
    """
    for _ in range(4):
        moments = measure(about)
        about, covariances, resolved = algebra.center(*moments[:4], floor, _MAGNIFICATION)
        if resolved:
            break
        if not np.isfinite(about).all():
            raise ValueError("The squares of X overflow float64. Rescale its columns.")
    return MeanAndCovariance(moments.counts, about, covariances), moments.log_likelihood


def estimate_under(
    rows: Rows, gaussians: Gaussians, matrices: bool, floor: np.ndarray, how: Assignment = "soft"
) -> tuple[MeanAndCovariance, float]:
    """`estimate` under the responsibilities of `gaussians` (Bishop, 2006, eqs. 9.23 to 9.25).

    Rows with gaps need soft ones, and have `matrices` exactly if the Gaussians do.
    """
    if rows.has_gaps:
        incomplete = partial(rows.reduce, gaps.expected_moments, gaussians)
        return estimate(incomplete, gaussians.means, floor)
    measure = partial(rows.reduce, expected_moments, gaussians)
    return estimate(lambda about: measure(about, matrices, how), gaussians.means, floor)


def estimate_nearest(
    rows: Rows,
    centers: np.ndarray,
    matrices: bool,
    floor: np.ndarray,
    units: np.ndarray | float = 1.0,
) -> MeanAndCovariance:
    """Of the rows that are nearest to each center, with the columns in these `units`."""
    unit = Gaussians(centers, np.full(centers.shape, 1 / units), np.zeros(len(centers)))
    return estimate_under(rows, unit, matrices, floor, "hard" if len(centers) > 1 else "soft")[0]


def estimate_about(
    rows: Rows, means: np.ndarray, matrices: bool, overall: MeanAndCovariance
) -> MeanAndCovariance:
    """Components at these `means`, with the weight and covariance of the rows that are nearest."""
    centers, owners, shared = np.unique(means, return_inverse=True, return_counts=True, axis=0)
    variances, zeros = diagonals(overall.covariances)[0], np.zeros(rows.n_columns)
    # Each pass measures the columns in the deviations that the last one found.
    for _ in range(3 if rows.n_columns > 1 else 1):
        units = np.sqrt(np.where(variances > 0, variances, np.inf))
        sample = estimate_nearest(rows, centers, matrices, zeros, units)
        variances = sample.typical_variances(overall)
    about = sample.covariances + products(sample.means - centers, matrices)
    sample = MeanAndCovariance(sample.counts, centers, about)
    counts, _, covariances = sample.with_pseudo_row(overall, rows.n_weighted)
    # Components that share a mean can differ only in width, and would never part by themselves.
    ranks = np.tril(owners[:, None] == owners, -1).sum(axis=1)
    widths = 4.0 ** (1 - (2 * ranks + 1) / shared[owners])
    covariances = covariances[owners] * per_component(1 / widths, covariances)
    return MeanAndCovariance((counts / shared)[owners], means, covariances)


def estimate_overall(rows: Rows, allow_gaps: bool = False) -> MeanAndCovariance:
    """Of all rows, as one diagonal component. Unweighted rows need no other check for NaN.

    If it may find gaps and does, it sets `rows.has_gaps`.
    """
    origin = max(rows.each(_heaviest_row), key=lambda found: found[0])[1]
    try:
        with np.errstate(invalid="ignore"):
            if rows.has_gaps:
                sample = _estimate_observed(rows, np.nan_to_num(origin))
            else:
                sample = estimate_nearest(rows, origin, False, np.zeros(rows.n_columns))
        # Squared distances saturate at 1e290.
        if not (largest := sample.covariances.max()) < 1e280:
            raise ValueError("The squares of X overflow float64. Rescale its columns.")
        if largest < 1e-290 and (abs(sample.means - origin) > 0).any():
            raise ValueError("The squares of X underflow float64. Rescale its columns.")
    except ValueError:
        if not allow_gaps:
            list(rows.each(require_finite))
        elif not rows.has_gaps and find_gaps(rows):
            return estimate_overall(rows, allow_gaps)
        raise
    return sample


def find_gaps(rows: Rows) -> bool:
    """Set and return `rows.has_gaps`. Infinity is refused."""
    rows.has_gaps = sum(rows.each(gaps.has_gaps)) > 0
    return rows.has_gaps


def _estimate_observed(rows: Rows, origin: np.ndarray) -> MeanAndCovariance:
    """The mean and variance of each column's observed values, with the weight of all rows."""
    columns, total = estimate(partial(rows.reduce, gaps.column_moments), origin.T, np.zeros(1))
    if not columns.counts.all():
        raise EmptyColumnError(int(columns.counts.argmin()))
    variances = np.maximum(columns.covariances.T, 0)
    return MeanAndCovariance(np.array([total]), columns.means.T, variances)


def _heaviest_row(block: Block) -> tuple[float, np.ndarray]:
    row, weight = 0, float(block.X.shape[0] > 0)
    if weight and block.weights is not None:
        weights = to_host(block.weights)
        row = int(weights.argmax())
        weight = weights[row]
    return weight, to_host(block.X[row : row + 1, :]).astype(np.float64)
