"""The passes behind the internal validity indices, on a GPU."""

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._cuda.groups import group_moments, group_rows, reduce_groups
from arrayclust._cuda.launcher import blocks_for, launch, launch_in_turns, parts_for
from arrayclust._cuda.tiles import TILE, pack
from arrayclust.distances.kernels.cuda_metric import distances_of, measure_of
from arrayclust.distances.kernels.cuda_strips import strips, takes_products
from arrayclust.distances.points import Points
from arrayclust.metrics.kernels import cuda_silhouette

silhouette_terms = cuda_silhouette.silhouette_terms


def separation_and_diameter(points: Points, sizes: np.ndarray) -> tuple[float, float]:
    X, backend, measure = points.as_floats(), backend_of(points.X), measure_of(points)
    inverted = np.array([0, 2**64 - 1], np.uint64)
    bits = backend.put(np.array([np.inf, 0]).view(np.uint64) ^ inverted)
    given = measure, pack(X), backend.put(np.cumsum(sizes, dtype=np.int64)), len(sizes), bits
    for strip in strips(X, X, takes_products(points.metric, X), triangle=True):
        n, count = strip.n_sources, strip.stop - strip.start
        parts, cost = max(1, min(parts_for(n), count // TILE)), count * measure.cost(X.shape[1])
        launch_in_turns("validity.extremes", n, cost, strip, *given, parts=parts)
    keys = (to_host(bits) ^ inverted).view(np.float64)
    separation, diameter = distances_of(keys, points.metric).tolist()
    return separation, diameter


def deviations(X: Array, labels: np.ndarray, centers: np.ndarray) -> np.ndarray:
    backend = backend_of(X)
    xp = backend.xp
    # The rows that are left out make up a first cluster, which is dropped at the end.
    shifted = backend.put(labels, xp.int32) + 1
    placed = backend.put(np.vstack([np.zeros(X.shape[1]), centers]))
    groups = group_rows(shifted, placed.shape[0])
    sums = group_moments(groups, X, placed)
    lengths = xp.empty_like(shifted, dtype=xp.float64)
    launch("validity.offset_lengths", blocks_for(X.shape[0]), X, shifted, placed, lengths)
    scalars = xp.stack([reduce_groups(groups, lengths), sums.scatter], axis=1)
    return to_host(xp.concat([sums.offset, scalars], axis=1))[1:]
