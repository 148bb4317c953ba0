"""The passes behind the internal validity indices, on a GPU."""

from typing import Any

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.rows import Block
from arrayclust._ops.cuda.groups import group_rows, reduce_groups
from arrayclust._ops.cuda.kmeans import cluster_sums
from arrayclust._ops.cuda.launcher import blocks_for, launch, launch_in_turns
from arrayclust._ops.cuda.measure import measure_of
from arrayclust._ops.cuda.tiles import pack
from arrayclust._ops.metric import Points


def silhouette_terms(points: Points, sizes: np.ndarray) -> tuple[Array, Array]:
    return _over_all_pairs("validity.silhouette_terms", points, sizes)


def separation_and_diameter(points: Points, sizes: np.ndarray) -> tuple[float, float]:
    xp = backend_of(points.X).xp
    separations, diameters = _over_all_pairs("validity.extremes", points, sizes, len(sizes))
    return float(xp.min(separations)), float(xp.max(diameters))


def _over_all_pairs(
    kernel: str, points: Points, sizes: np.ndarray, *extra: Any
) -> tuple[Array, Array]:
    backend, (n, d) = backend_of(points.X), points.X.shape
    xp, ends = backend.xp, backend.put(np.cumsum(sizes, dtype=np.int64))
    first, second = (xp.empty(n, dtype=xp.float64, device=backend.device) for _ in range(2))
    given = measure_of(points.metric, backend), pack(points.X), ends
    launch_in_turns(kernel, n, n * points.metric.pair_cost(d), *given, *extra, first, second)
    return first, second


def deviations(X: Array, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    backend = backend_of(X)
    xp = backend.xp
    # The rows that are left out make up a first cluster, which is dropped at the end.
    shifted = backend.put(labels, xp.int32) + 1
    placed = backend.put(np.vstack([np.zeros(X.shape[1]), centres]))
    groups = group_rows(shifted, placed.shape[0])
    sums = cluster_sums(Block(X), placed, False, groups)
    lengths = xp.empty_like(shifted, dtype=xp.float64)
    launch("validity.offset_lengths", blocks_for(X.shape[0]), X, shifted, placed, lengths)
    scalars = xp.stack([reduce_groups(groups, lengths), sums.scatter], axis=1)
    return to_host(xp.concat([sums.offset, scalars], axis=1))[1:]
