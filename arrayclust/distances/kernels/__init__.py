"""Distances between prepared points. They are computed in float64, from direct differences."""

from collections.abc import Iterator
from typing import Any, Protocol

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.dispatch import choose
from arrayclust._core.threads import spans
from arrayclust._ext.distances.tiles import Tiles
from arrayclust.distances.kernels import array_api, cpu, cuda
from arrayclust.distances.kernels.cuda_metric import if_measurable
from arrayclust.distances.metric import Metric
from arrayclust.distances.points import Points, SparsePoints

_TILE_CELLS = 2**21


class DistanceKernels(Protocol):
    def distance_matrix(
        self, sources: Points, targets: Points | None, dtype: Any, exact: bool, /
    ) -> Array:
        """See `distances_between`."""


def kernels_for(points: Points) -> DistanceKernels:
    if isinstance(points, SparsePoints):
        return cpu
    return choose(points.X, array_api=array_api, cpu=cpu, cuda=if_measurable(points, cuda))


def distances_between(
    sources: Points, targets: Points | None = None, dtype: Any = None, *, exact: bool = True
) -> Array:
    """The distance from each source to each target or, without `targets`, to each source.

    The result is in `dtype`, by default float64, and the caller bounds its size. Unless `exact`,
    the distances may be off by about 1e-12, relatively, where that is quicker; cosine and
    correlation distances in float32, by up to 2e-5.
    """
    dtype = backend_of(sources.X).xp.float64 if dtype is None else dtype
    return kernels_for(sources).distance_matrix(sources, targets, dtype, exact)


def tiles_of(points: Points) -> Iterator[tuple[slice, Array]]:
    """The distances from a few rows at a time to all."""
    for span in spans(len(points), _TILE_CELLS // len(points)):
        yield span, distances_between(points[span], points)


def distance_matrix(
    X: Array, Y: Array | None, metric: Metric, dtype: Any = None, *, exact: bool = True
) -> Array:
    """`distances_between` for two matrices of coordinates."""
    targets = None if Y is None else Points(Y, metric)
    return distances_between(Points(X, metric), targets, dtype, exact=exact)


def distances_to_few(many: Any, few: Array, name: str, *, transposed: bool) -> Array | None:
    """Float64 distances from a user's matrix, in one pass and with no checks or copies before it.

    From one row to 100,000, that is five times as fast. None means that they take the usual way:
    for this metric or backend, or since a value is out of range. `few` is a float matrix. The
    result has a row for each of `many`, unless `transposed`.
    """
    if name in ("euclidean", "sqeuclidean", "cosine") and kernels_for(Points(few)) is cpu:
        return cpu.distances_to_few(many, few, name, transposed)
    return None


def host_tiles(sources: Points, targets: Points | None = None, *, exact: bool = True) -> Tiles:
    """Distances on demand for a sequential routine, from points on any backend."""
    sources = sources.to_host()
    targets = sources if targets is None else targets.like(to_host(targets.X))
    return cpu.make_tiles(sources, targets, exact=exact)
