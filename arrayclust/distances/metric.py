"""The description of a distance, as kernels need it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from arrayclust._core.backend import Array, backend_of
from arrayclust._core.dispatch import choose
from arrayclust._ext.distances import distances as simd

EARTH_RADIUS_KM = 6371.0088
SPHERE_RADII = {"haversine": 1.0, "geo_km": EARTH_RADIUS_KM}
# For unit vectors, 1 - cos is half the squared distance.
SQUARE_FACTORS = {"sqeuclidean": 1.0, "cosine": 0.5, "correlation": 0.5}
# Between flags, a distance is the share of mismatches. A match counts this much, if both flags are
# set and if neither is.
FLAG_AGREEMENTS = {
    "jaccard": (1.0, 0.0),
    "dice": (2.0, 0.0),
    "sokalsneath": (0.5, 0.0),
    "rogerstanimoto": (0.5, 0.5),
}
# Two absent flags weigh this much: nothing beside any other column, but enough to put rows that
# share nothing else at distance 0.
ABSENT_WEIGHT = 1e-200


class GowerTerms(NamedTuple):
    """Per column, on the host: where both rows have a value, it adds ``min(slope * |x - y|, cap)``
    to the numerator and `weight` to the denominator, or `zeros_weight` if both values are 0.
    """

    slope: np.ndarray
    cap: np.ndarray
    weight: np.ndarray
    zeros_weight: np.ndarray


@dataclass(frozen=True, eq=False)
class Metric:
    """A distance between prepared points. It holds no data.

    `name` is never an alias, and it is "minkowski" only if `p` is not 1, 2 or infinity. `p` is the
    order of the norm between the points' coordinates where the metric is, or grows with, such a
    norm. Points that have no coordinates have no `p`.
    """

    name: str
    p: float | None = None
    terms: GowerTerms | None = None
    function: Callable[[Any, Any], float] | None = None

    @property
    def is_euclidean(self) -> bool:
        """Whether the distance grows with the Euclidean distance between the points."""
        return self.p == 2

    @property
    def formula(self) -> tuple[str, float]:
        """The name of the fused kernels' formula between coordinates, and its factor or order."""
        if self.name in SQUARE_FACTORS:
            return "SQUARE", SQUARE_FACTORS[self.name]
        if self.name in SPHERE_RADII:
            return "ARC", 2 * SPHERE_RADII[self.name]
        if self.is_euclidean:
            return "LENGTH", 1.0
        return "FLAGS" if self.name in FLAG_AGREEMENTS else self.name.upper(), self.p or 1.0

    def is_empty(self, points: Array) -> Array:
        """Which points have only gaps in the columns that count under "gower"."""
        assert self.terms is not None
        backend = backend_of(points)
        return backend.xp.all(
            backend.xp.isnan(points) | backend.put(self.terms.weight == 0), axis=1
        )

    def pair_cost(self, n_columns: int) -> int:
        """Roughly what one distance costs, in columns of a Euclidean one. It sizes the tasks."""
        if self.function is not None:
            return 2**17
        return (n_columns + 12) * {"minkowski": 30, "gower": 4, "canberra": 4}.get(self.name, 1)

    def from_squared(self, squared: Array) -> Array:
        """The distances for an array of squared Euclidean distances. Infinity stays infinite."""
        if self.name in SQUARE_FACTORS:
            return squared * SQUARE_FACTORS[self.name]
        if self.name in SPHERE_RADII:
            arcs = choose(squared, array_api=_arcs, cpu=_arcs_as_in_tiles)
            return arcs(squared, 2 * SPHERE_RADII[self.name])
        return backend_of(squared).xp.sqrt(squared)

    def squared_radius(self, distance: float) -> float:
        """The largest squared Euclidean distance at which points are within `distance`."""
        # Non-negative floats are ordered as their bits are, so this search ends on the exact one.
        low, high = 0, int(np.float64(np.inf).view(np.int64)) + 1
        while high - low > 1:
            bits = np.arange(low, high, max(1, (high - low) // 256), dtype=np.int64)
            inside = np.count_nonzero(self.from_squared(bits.view(np.float64)) <= distance)
            low, high = int(bits[inside - 1]), int(bits[inside]) if inside < len(bits) else high
        return float(np.int64(low).view(np.float64))


def _arcs(squared: Array, diameter: float) -> Array:
    xp = backend_of(squared).xp
    chord = xp.sqrt(squared)
    return xp.where(xp.isinf(chord), chord, xp.asin(xp.where(chord > 2, 1.0, chord / 2)) * diameter)


def _arcs_as_in_tiles(squared: np.ndarray, diameter: float) -> np.ndarray:
    return simd.from_squared(squared.ravel(), simd.Formula.ARC, diameter).reshape(squared.shape)


EUCLIDEAN = Metric("euclidean", 2.0)
SQUARED_EUCLIDEAN = Metric("sqeuclidean", 2.0)
PRECOMPUTED = Metric("precomputed")
