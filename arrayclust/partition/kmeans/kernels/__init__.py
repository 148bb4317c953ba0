"""The passes of k-means, and the choice of their implementation for each block of rows.

`centers` are float64 and live beside the block. With `spherical`, each row counts as scaled to
length one. A row belongs to the center at the least float64 distance, the lowest on a tie.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.sparse import issparse

from arrayclust._core.backend import HOST, Array, backend_of
from arrayclust._core.dispatch import PieceSize, choose
from arrayclust._core.memory import require_memory
from arrayclust._core.rows import Block
from arrayclust.partition.kmeans.kernels import array_api, cpu, cuda, sparse
from arrayclust.partition.kmeans.kernels.array_api import ClusterSums, Move

# Up to this many rows, reading the centers as they are beats preparing them: for one row and
# 4,096 x 384 centers, about 20 times.
FEW_ROWS = PieceSize(64)


class ClosestDistances(Protocol):
    """For k-means++, the squared distance from each row of a block to its closest seed.

    Their weighted sum is the potential; before the first seed, they all count as one. Arguments and
    results stay on the block's backend, so that none of this waits for a GPU.
    """

    def gains(self, block: Block, candidates: Array) -> Array:
        """By how much each candidate would lower the potential."""

    def add(self, block: Block, seed: Array, tried_as: int | None) -> None:
        """Add a seed. `tried_as` is its place in the last call of `gains`, if it was in it."""

    def potential(self, block: Block) -> Array:
        """The weighted sum of the squared distances."""

    def draw(self, block: Block, targets: Array) -> Array:
        """For each target, the first row of the block at which the running potential exceeds it."""


class KMeansKernels(Protocol):
    """What array_api.py, cpu.py, cuda.py and sparse.py each provide."""

    def lloyd_step(
        self, block: Block, centers: Array, spherical: bool, reused: bool
    ) -> ClusterSums:
        """The moments of each center's rows. `reused` says that more passes will follow."""

    def nearest_centers(self, block: Block, centers: Array, spherical: bool) -> Array:
        """The int32 label of each row."""

    def inertia(self, block: Block, centers: Array, spherical: bool) -> float:
        """The weighted sum of the squared distances to the nearest centers."""

    def own_squared_distances(
        self, block: Block, centers: Array, labels: Array, spherical: bool
    ) -> Array:
        """Each row's squared distance to its nearest center, which `labels` name."""

    def center_distances(self, block: Block, centers: Array, spherical: bool) -> Array:
        """The Euclidean or cosine distance from each row to each center, in the block's dtype."""

    @property
    def ClosestDistances(self) -> Callable[[Block, bool, int], ClosestDistances]:
        """Takes the block, `spherical`, and the number of seeds to come."""


def kernels_for(X: Array) -> KMeansKernels:
    if issparse(X):
        return sparse
    return choose(X, array_api=array_api, cpu=cpu, cuda=cuda)


# The passes that `Rows` runs. They choose block by block, since a block may be on a Dask worker.


def lloyd_step(block: Block, centers: Array, spherical: bool, reused: bool = True) -> ClusterSums:
    return kernels_for(block.X).lloyd_step(block, centers, spherical, reused and block.is_kept)


def nearest_centers(block: Block, centers: Array, spherical: bool) -> Array:
    return kernels_for(block.X).nearest_centers(block, centers, spherical)


def nearest_in_place(block: Block, centers: Array, spherical: bool) -> Array | None:
    """The labels of a few rows, or None where the usual pass must find them.

    Here alone, `centers` may be float32, may live elsewhere, and need not be finite.
    """
    if kernels_for(block.X) is not cpu or backend_of(centers) is not HOST:
        return None
    if not spherical:
        return cpu.nearest_in_place(block, centers, False)
    # Only then is it plain that `nearest_directions` would give no -1.
    is_placed = centers[0].all() and not zero_rows(block).any()
    return cpu.nearest_in_place(block, centers, True) if is_placed else None


def two_means_in_place(
    block: Block, members: np.ndarray, start: Array, max_iter: int, tol: float, far: float
) -> cpu.Split | None:
    """Lloyd's algorithm with two centers on these rows, or None where the usual passes must run."""
    if kernels_for(block.X) is not cpu or not cpu.TWO_MEANS.chosen(True):
        return None
    return cpu.two_means_in_place(block, members, start, max_iter, tol, far)


def block_inertia(block: Block, centers: Array, spherical: bool) -> float:
    return kernels_for(block.X).inertia(block, centers, spherical)


def nearest_with_squares(block: Block, centers: Array, spherical: bool) -> tuple[Array, Array]:
    """Each row's label, and its squared distance to that center."""
    kernels = kernels_for(block.X)
    labels = kernels.nearest_centers(block, centers, spherical)
    return labels, kernels.own_squared_distances(block, centers, labels, spherical)


def center_distances(block: Block, centers: Array, spherical: bool) -> Array:
    backend = backend_of(centers)
    need = block.X.shape[0] * centers.shape[0] * backend.xp.finfo(block.X.dtype).bits / 8
    require_memory(
        need, "A distance per row and center", "Transform fewer rows at a time.", backend
    )
    found = kernels_for(block.X).center_distances(block, centers, spherical)
    if spherical and backend.xp.any(zero_rows(block)):  # they are at a right angle to everything
        return backend.xp.where(array_api.unit_factors(block)[:, None] == 0, 1.0, found)
    return found


def nearest_directions(block: Block, centers: Array) -> Array:
    """Spherical labels, with -1 for a row that is zero wherever a center is not."""
    xp = backend_of(centers).xp
    if xp.all(used := xp.any(centers != 0, axis=0)):
        is_placed = array_api.unit_factors(block) > 0
    else:
        is_placed = array_api.has_entries(block.X, used)
    return xp.where(is_placed, nearest_centers(block, centers, True), -1)


def zero_rows(block: Block) -> Array:
    return array_api.unit_factors(block) == 0


def share_quantizer(block: Block, earlier: Block) -> None:
    """Let a batch use what an `earlier` one of the same data has learned of its range."""
    block.state(cpu.Layouts).quantizers = earlier.state(cpu.Layouts).quantizers


def move_centers(centers: Array, sums: ClusterSums, spherical: bool) -> Move:
    """Each center at the mean of its rows, or where it is if it has none. This syncs once."""
    move = choose(
        centers, array_api=array_api.move_centers, cpu=cpu.move_centers, cuda=cuda.move_centers
    )
    return move(centers, sums, spherical)
