"""The passes of k-prototypes on a GPU."""

import numpy as np

from arrayclust._core.backend import Array, backend_of
from arrayclust._cuda.groups import group_rows, join_pieces
from arrayclust._cuda.launcher import blocks_for, launch, launch_in_turns
from arrayclust._cuda.tiles import pack
from arrayclust.partition.kprototypes.kernels.array_api import Slots


def nearest_prototypes(
    X: Array, prototypes: np.ndarray, factors: np.ndarray, caps: np.ndarray
) -> tuple[Array, Array]:
    backend = backend_of(X)
    labels = backend.xp.empty(X.shape[0], dtype=backend.xp.int32, device=backend.device)
    least = backend.xp.empty_like(labels, dtype=backend.xp.float64)
    given = pack(backend.put(prototypes)), backend.put(factors), backend.put(caps)
    launch_in_turns("prototypes.nearest", X.shape[0], 2 * prototypes.size, X, *given, labels, least)
    return labels, least


def tally(X: Array, weights: Array, labels: Array, slots: Slots) -> Array:
    backend, (n_clusters, width) = backend_of(X), slots.shape
    # With no fewer rows than slots to a piece, the pieces take about as much memory as a column.
    groups = group_rows(labels, n_clusters, least_window=width)
    pieces = backend.xp.zeros(
        (groups.n_pieces, width), dtype=backend.xp.float64, device=backend.device
    )
    given = backend.put(slots.first), backend.put(slots.n_levels), width, pieces
    launch("prototypes.tally", blocks_for(groups.n_pieces * X.shape[1]), X, weights, groups, *given)
    return join_pieces(groups, pieces)
