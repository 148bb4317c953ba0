"""The affinity matrices that scikit-learn's spectral clustering defines."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array, issparse
from sklearn.metrics.pairwise import pairwise_kernels

from arrayclust._core.backend import to_host
from arrayclust._core.inputs import check_matrix
from arrayclust._core.memory import require_memory
from arrayclust._core.threads import parallel_map, spans
from arrayclust._neighbors import neighbor_lists
from arrayclust._neighbors.lists import Approximate
from arrayclust.distances.kernels import distances_between
from arrayclust.distances.points import MatrixPoints, Points
from arrayclust.distances.sparse import checked_csr
from arrayclust.graph.adjacency import Affinities, check_affinities, from_lists

Kernel = str | Callable[..., float]
TILE_CELLS = 2**20


def require_dense(n: int) -> None:
    """Refuse a dense affinity matrix that would not fit together with its Laplacian."""
    job = f"A dense affinity matrix of {n:,} rows"
    require_memory(17 * n * n, job, "Use affinity='nearest_neighbors', or Leiden.")


def connectivity(
    points: Points, n_neighbors: int, rng: np.random.RandomState, approximate: Approximate
) -> csr_array:
    """1 where two rows are among each other's nearest, and 1/2 where one is. A row is its own.

    In a sparse matrix of distances, it is so only if its diagonal entry is stored.
    """
    n, is_given = len(points), isinstance(points, MatrixPoints) and issparse(points.matrix)
    k, queries = (n_neighbors, points) if is_given else (n_neighbors - 1, None)
    rows, distances = neighbor_lists(points, k, queries=queries, approximate=approximate, rng=rng)
    halves = from_lists(rows, 0.5 * np.isfinite(distances), n)
    halves.sort_indices()
    return halves + halves.T if is_given else halves + halves.T + eye_array(n, format="csr")


def gaussian_affinities(points: Points, gamma: float) -> np.ndarray:
    """``exp(-gamma * d²)`` for the distance d between each two points."""
    require_dense(n := len(points))
    matrix = np.empty((n, n))

    def fill(span: slice) -> None:
        tile = matrix[span]
        with np.errstate(over="ignore", invalid="ignore", under="ignore"):
            np.square(to_host(distances_between(points[span], points)), out=tile, dtype=np.float64)
            tile *= -gamma
            np.exp(tile, out=tile)

    parallel_map(fill, spans(n, TILE_CELLS // n))
    return matrix


def kernel_rows(X: Any) -> Affinities:
    """A checked float64 copy of `X`, on the host."""
    return (
        csr_array(checked_csr(X), dtype=np.float64)
        if issparse(X)
        else to_host(check_matrix(X)).astype(np.float64)
    )


def kernel_affinities(
    rows: Affinities, others: Affinities | None, kernel: Kernel, params: dict[str, Any]
) -> Affinities:
    """One of scikit-learn's kernels, or a function. A negative similarity makes no edge."""
    matrix = pairwise_kernels(rows, others, metric=kernel, filter_params=True, **params)
    if not np.isfinite(matrix.sum()):
        raise ValueError(f"affinity={kernel!r} gives NaN or infinity on these rows. Rescale X.")
    return check_affinities(np.maximum(matrix, 0, out=matrix), square=False)
