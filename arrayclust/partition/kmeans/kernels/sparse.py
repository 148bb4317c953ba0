"""The passes of k-means over a block in CSR form, which is never made dense."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from arrayclust._core.rows import Block
from arrayclust._core.threads import parallel_map, spans, thread_count
from arrayclust._ext.kmeans import sparse_kmeans
from arrayclust.partition.kmeans.kernels import array_api
from arrayclust.partition.kmeans.kernels.array_api import ClusterSums, unit_factors


@dataclass
class _State:
    """The compiled rows, by whether they are spherical; and the last search, with what it found."""

    rows: dict[bool, sparse_kmeans.CsrRows] = field(default_factory=dict)
    last: tuple[bool, np.ndarray, tuple[np.ndarray, np.ndarray]] | None = None


def _rows(block: Block, spherical: bool) -> sparse_kmeans.CsrRows:
    if spherical not in (rows := block.state(_State).rows):
        X = block.X
        values = X.data.astype(np.float64, copy=False)
        columns = X.indices.astype(np.int32, copy=False)
        if spherical:
            values = values * np.repeat(unit_factors(block), np.diff(X.indptr))
        # One more entry, so that the kernels can point at the first even if X is all zeros.
        if not X.nnz:
            values, columns = np.zeros(1), np.zeros(1, np.int32)
        weights = None if block.weights is None else np.ascontiguousarray(block.weights)
        starts = X.indptr.astype(np.int64)
        rows[spherical] = sparse_kmeans.CsrRows(values, columns, starts, weights, X.shape[1])
    return rows[spherical]


def _distances(
    block: Block, centers: np.ndarray, spherical: bool
) -> tuple[sparse_kmeans.SparseDistances, list[slice]]:
    """The kernel for these centers, and the spans of rows to run it on."""
    kernel = sparse_kmeans.SparseDistances(_rows(block, spherical), centers)
    parallel_map(kernel.lay_out, spans(len(centers), 16 * (1 + 2**16 // centers.shape[1])))
    n_rows = block.X.shape[0]
    return kernel, spans(
        n_rows, 2**21 * n_rows // ((block.X.nnz + 4 * n_rows) * (len(centers) + 8))
    )


def _nearest(block: Block, centers: np.ndarray, spherical: bool) -> tuple[np.ndarray, np.ndarray]:
    # The last step of a fit is followed by a request for its labels.
    last = block.state(_State).last
    if not (
        last and last[0] == spherical and (last[1] is centers or np.array_equal(last[1], centers))
    ):
        kernel, pieces = _distances(block, centers, spherical)
        found = np.empty(block.X.shape[0], np.int32), np.empty(block.X.shape[0])
        parallel_map(partial(kernel.write_nearest, *found), pieces)
        last = block.state(_State).last = spherical, centers, found
    return last[2]


def squared_distances(block: Block, centers: np.ndarray, spherical: bool) -> np.ndarray:
    kernel, pieces = _distances(block, centers, spherical)
    distances = np.empty((block.X.shape[0], len(centers)))
    parallel_map(partial(kernel.write_all, distances), pieces)
    return distances


def center_distances(block: Block, centers: np.ndarray, spherical: bool) -> np.ndarray:
    squares = squared_distances(block, centers, spherical)
    return (squares / 2 if spherical else np.sqrt(squares)).astype(block.X.dtype, copy=False)


def nearest_centers(block: Block, centers: np.ndarray, spherical: bool) -> np.ndarray:
    return _nearest(block, centers, spherical)[0]


def own_squared_distances(
    block: Block, centers: np.ndarray, labels: np.ndarray, spherical: bool
) -> np.ndarray:
    return _nearest(block, centers, spherical)[1]


def inertia(block: Block, centers: np.ndarray, spherical: bool) -> float:
    squares = _nearest(block, centers, spherical)[1]
    if (weights := block.weights) is not None:
        squares = np.where(weights > 0, squares, 0) * weights
    return float(squares.sum())


def lloyd_step(block: Block, centers: np.ndarray, spherical: bool, reused: bool) -> ClusterSums:
    sums = ClusterSums(np.empty(len(centers)), np.empty(centers.shape), np.empty(len(centers)))
    add_up = partial(_rows(block, spherical).add_up, *_nearest(block, centers, spherical), centers)
    n_parts = thread_count() if block.X.nnz + centers.size // 8 > 2**17 else 1
    parallel_map(partial(add_up, *sums), spans(len(centers), -(-len(centers) // n_parts)))
    return sums


class ClosestDistances(array_api.ClosestDistances):
    _tried: np.ndarray

    def gains(self, block: Block, candidates: np.ndarray) -> np.ndarray:
        assert self._closest is not None
        kernel, pieces = _distances(block, candidates, self._spherical)
        self._tried = np.empty((len(candidates), block.X.shape[0]))
        gains = parallel_map(partial(kernel.write_tried, self._closest, self._tried), pieces)
        return sum(gains[1:], gains[0])

    def add(self, block: Block, seed: np.ndarray, tried_as: int | None) -> None:
        if self._closest is None:
            self._closest = squared_distances(block, seed, self._spherical)[:, 0]
            return
        if tried_as is None:
            self.gains(block, seed)
        self._closest = self._tried[tried_as or 0]
