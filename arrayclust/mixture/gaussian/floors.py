"""Variance floors, which keep a Gaussian from collapsing onto rows that are equal or collinear."""

from functools import cached_property
from typing import Protocol

import numpy as np

from arrayclust._core.backend import to_host
from arrayclust._core.params import ParameterError, check_real, check_seed
from arrayclust._core.rows import Rows
from arrayclust.mixture.gaussian.covariances import at_least, diagonals, expand, has_matrices
from arrayclust.mixture.gaussian.kernels import algebra
from arrayclust.mixture.gaussian.kernels.base import Gaussians

FLOOR_SHARE = 1e-6
USUAL_RIDGE = 1e-6  # scikit-learn's
_SPIKE_SHARE = 1e-2
_SAMPLED_ROWS, _SAMPLED_CELLS = 2048, 2**22


class Floor(Protocol):
    """Variances far below their column's value in `least` need not be resolved."""

    least: np.ndarray
    bound: np.ndarray  # the most that `least` can become

    def apply(self, kind: str, covariances: np.ndarray, earlier: Gaussians | None) -> np.ndarray:
        """Compact `covariances`, which may be overwritten, kept from collapsing.

        `earlier` has the components of the step before, if there was one.
        """


def check_floor(name: str, value: object) -> float | None:
    """The variance that the user set, or None for "auto"."""
    if not isinstance(value, str):
        return check_real(name, value, 0)
    if value != "auto":
        raise ParameterError(name, "'auto' or a number of at least 0", value)
    return None


def _variances(kind: str, covariances: np.ndarray) -> np.ndarray:
    """A writable view, with a row for each covariance."""
    if kind == "spherical":
        return covariances[:, None]
    return diagonals(covariances[None] if kind == "tied" else covariances)


class Ridge:
    """Adds `amount` to every variance."""

    def __init__(self, amount: float, d: int) -> None:
        self.least = self.bound = np.full(d, float(amount))

    def apply(self, kind: str, covariances: np.ndarray, earlier: Gaussians | None) -> np.ndarray:
        variances = _variances(kind, covariances)
        variances += self.least[0]
        return covariances


class Minimum(Ridge):
    """Raises the variance in every direction to `amount`."""

    def apply(self, kind: str, covariances: np.ndarray, earlier: Gaussians | None) -> np.ndarray:
        if not has_matrices(kind):
            return np.maximum(covariances, self.least[0])
        expanded = expand(kind, covariances, len(self.least))
        return at_least(expanded, self.least).reshape(covariances.shape)


class SpacingFloor:
    """A floor for each column that is far below the spacing of its values in `rows`.

    It is at most `bound`, and so is measured only once a component is that narrow. Besides, `ridge`
    is added where it is slight beside a component's own variance.
    """

    def __init__(self, rows: Rows, bound: np.ndarray, ridge: float = 0.0) -> None:
        self._rows, self.bound, self._ridge = rows, bound, ridge
        self.least, self._is_measured = np.zeros(len(bound)), False

    def apply(self, kind: str, covariances: np.ndarray, earlier: Gaussians | None) -> np.ndarray:
        variances = _variances(kind, covariances)
        factors = None if earlier is None else earlier.factors
        is_small = algebra.add_ridge(variances, factors, self._ridge, self.bound)
        if is_small and not self._is_measured:
            self.least = self.bound = _spacing_floors(_sorted_sample(self._rows), self.bound)
            self._is_measured = True
        if self._is_measured:
            if has_matrices(kind):
                # For columns that depend on each other. Wide ones may yet differ by little.
                variances += np.minimum(self.least, USUAL_RIDGE)
            least = self.least.min() if kind == "spherical" else self.least
            np.maximum(variances, least, out=variances)
        return covariances


class SpikeFloor(SpacingFloor):
    """Also keeps a component off a value that is repeated amid unrepeated ones, such as a return of
    zero on holidays. Its likelihood there would outweigh all that the other rows say."""

    def __init__(self, rows: Rows, bound: np.ndarray) -> None:
        super().__init__(rows, bound)
        self._suspect = np.where(bound > 0, _SPIKE_SHARE / FLOOR_SHARE * bound, np.inf)

    @cached_property
    def _spikes(self) -> np.ndarray:
        return np.array([_spike(values) for values in _sorted_sample(self._rows)]).T

    def apply(self, kind: str, covariances: np.ndarray, earlier: Gaussians | None) -> np.ndarray:
        variances = _variances(kind, covariances)
        if (is_narrow := (variances <= self._suspect).any()) or has_matrices(kind):
            super().apply(kind, covariances, earlier)
        if is_narrow and earlier is not None and kind != "tied":
            places, radii = self._spikes
            least = np.minimum(radii**2 / 3, self._suspect) * (abs(earlier.means - places) < radii)
            least = least.min(axis=1, keepdims=True) if kind == "spherical" else least
            np.maximum(variances, least, out=variances)
        return covariances


def mixture_floor(reg_covar: object, rows: Rows, bound: np.ndarray) -> Floor:
    if (amount := check_floor("reg_covar", reg_covar)) is None:
        return SpacingFloor(rows, bound, USUAL_RIDGE)
    return Ridge(amount, rows.n_columns)


def _sorted_sample(rows: Rows) -> np.ndarray:
    """Some values of each column, in a row."""
    drawn = rows.draw(min(_SAMPLED_ROWS, 16 + _SAMPLED_CELLS // rows.n_columns), check_seed(0))
    return np.sort(to_host(rows.take(np.unique(drawn))).T.astype(np.float64, order="C"))


def _spike(values: np.ndarray) -> tuple[float, float]:
    """The commonest of sorted `values`, and how far its copies would reach if they lay as closely
    as their neighbors. That is zero unless distinct values crowd it from both sides."""
    if not len(values := values[~np.isnan(values)]):
        return 0.0, 0.0
    distinct, counts = np.unique(values, return_counts=True)
    at = counts.argmax()
    side = min(counts[at] // 2, len(values) // 40)
    if not 4 <= side <= at < len(distinct) - side:
        return 0.0, 0.0
    gaps = np.abs(distinct[at - side : at + side + 1] - distinct[at])
    radius, nearest = min(gaps[0], gaps[-1]), max(gaps[side - 1], gaps[side + 1])
    is_spike = counts[at - side : at + side + 1].sum() - counts[at] <= 4 * side
    return distinct[at], radius if is_spike and nearest < radius / 2 else 0.0


def _spacing_floors(values: np.ndarray, bound: np.ndarray) -> np.ndarray:
    """From the lower quartile of the gaps between sorted, distinct `values`, which is blind to far
    values and to ties. Its square is taken once for each gap, as more rows lie closer."""
    values = np.nan_to_num(np.fmax.accumulate(values, axis=1))  # NaN comes last, and becomes a tie
    gaps = np.diff(values, prepend=values[:, :1])
    # Values such as 0.3 - 0.2 and 0.1 are ties.
    gaps[gaps <= 1e-9 * np.minimum(np.abs(values), values[:, -1:] - values[:, :1])] = np.inf
    gaps.sort()
    counts = np.maximum(np.count_nonzero(gaps < np.inf, axis=1), 1)
    quartiles = gaps[np.arange(len(gaps)), (counts - 1) // 4]
    floors = np.minimum(FLOOR_SHARE * counts * quartiles**2, bound)
    # A constant column has no scale, and counts the same for all components.
    others = np.sort(floors[floors > 0]) if floors.any() else [FLOOR_SHARE]
    return np.where(floors > 0, np.maximum(floors, 1e-300), others[(len(others) - 1) // 2])
