"""Places on the Earth as directions, for ``metric="geo_km"``."""

import math
from typing import Any

from arrayclust._core.backend import Array, backend_of
from arrayclust._core.memory import require_memory
from arrayclust._core.rows import Block
from arrayclust.distances.embedding import on_sphere, require_two_columns
from arrayclust.distances.kernels import distance_matrix
from arrayclust.distances.metric import Metric


def as_directions(places: Array, swapped: bool) -> Array:
    """Float64 unit vectors for latitude and longitude in degrees, or the reverse if `swapped`."""
    require_two_columns(places.shape[1], "geo_km")
    return on_sphere(Block(places), True, swapped)


def as_places(directions: Array, swapped: bool) -> Array:
    """The inverse of `as_directions`, with longitudes from -180 to 180."""
    xp = backend_of(directions).xp
    x, y, z = (directions[:, axis] for axis in range(3))
    angles = [xp.atan2(z, xp.hypot(x, y)), xp.atan2(y, x)]
    return xp.stack(angles[::-1] if swapped else angles, axis=1) * (180 / math.pi)


def kilometers(block: Block, centers: Array, dtype: Any) -> Array:
    """The great-circle distance from each direction of the block to each center."""
    backend = backend_of(centers)
    need = block.X.shape[0] * centers.shape[0] * backend.xp.finfo(dtype).bits / 8
    require_memory(
        need, "A distance per row and center", "Transform fewer rows at a time.", backend
    )
    return distance_matrix(block.X, centers, Metric("geo_km", 2.0), dtype)
