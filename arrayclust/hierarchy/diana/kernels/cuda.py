"""DIANA's splits of large clusters, on a GPU that holds all distances; see splitting.cu."""

from functools import partial

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.dispatch import PieceSize
from arrayclust._cuda.launcher import blocks_for_warps, launch
from arrayclust._ext.core.progress import ProgressCallback
from arrayclust._ext.diana.splinter import GpuSplitter, MemberDistances
from arrayclust.distances.kernels import distances_between
from arrayclust.distances.points import MatrixPoints, Points
from arrayclust.hierarchy.diana.kernels import cpu

# In a cluster of up to so many rows, the host makes a move as quickly as a GPU does.
HOST_ROWS = PieceSize(1024)
# One block reads so many distances between two waits: 0.2 s on two float64 lanes.
TURN_CELLS = PieceSize(2**26)


def splitter(points: Points, by_nearest: bool, callback: ProgressCallback) -> GpuSplitter:
    assert not by_nearest
    matrix, is_norm = distances_between(points), (points.metric.p or 0) >= 1
    tabulate = partial(cpu.tabulate, MatrixPoints.of(matrix))
    between = MemberDistances(len(points), None, tabulate, HOST_ROWS.value)
    return GpuSplitter(between, points.pair_cost, is_norm, callback, partial(_split, matrix))


def _split(
    matrix: Array, rows: np.ndarray, totals: np.ndarray, seed: int, tie: float
) -> np.ndarray:
    """Grow a splinter group as ``GpuSplitter`` asks, and survey both parts."""
    backend, size = backend_of(matrix), len(rows)
    xp, sums = backend.xp, backend.put(totals.copy())
    cluster, subtotal = (matrix, matrix.shape[0], backend.put(rows), size), xp.zeros_like(sums)
    # All of it is fetched after each turn, though only the last turn fills it.
    found = xp.zeros(3 * size + 1, dtype=xp.float64, device=backend.device)
    mover, moved, following = seed, 0, found[3 * size :]
    while True:
        last = moved + TURN_CELLS.value // size + 1
        launch("splitting.grow", 1, cluster, mover, moved, last, tie, sums, subtotal, following)
        launch("splitting.survey", blocks_for_warps(size), cluster, sums, following, found)
        answer = to_host(found)
        if (mover := int(answer[-1])) < 0:
            return answer[:-1].reshape(size, 3)
        moved = last
