"""Coordinates for a graph's nodes, in which its normalized cuts are plain to see."""

import math
import warnings
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import connected_components

from arrayclust._core.memory import require_memory
from arrayclust._core.threads import spans
from arrayclust.graph.adjacency import Affinities, drop_loops
from arrayclust.graph.spectral.eigenvectors import block_width, lowest_eigenpairs
from arrayclust.graph.spectral.kernels import DenseLaplacian, SparseLaplacian

_TILE_CELLS = 2**20
# Up to so many nodes, or so many per vector of a block, a full decomposition is quickest.
_FEW_NODES, _NODES_PER_VECTOR = 200, 5
# Smaller entries change no eigenvector, and their products are subnormal, which is slow.
_NEGLIGIBLE = 1e-40
_ROUNDING = 1e-11
_FAINT_DEGREE, _FAINT_ROUNDS, _FARTHEST = 1e-4, 8, 1e12


class Embedding(NamedTuple):
    """A row of `vectors` for each node, and their eigenvalues in the Laplacian, lowest first.

    Each connected component has an eigenvalue of exactly 0. A row is all zeros if its node has no
    edge, or if there are more components than columns and its own is among the smallest.
    """

    vectors: np.ndarray
    values: np.ndarray


def spectral_embedding(
    adjacency: Affinities,
    n_components: int,
    rng: np.random.RandomState,
    weights: np.ndarray | None = None,
    tol: float = math.inf,
) -> Embedding:
    """The leading eigenvectors of the random walk on a symmetric graph (Shi and Malik 2000).

    A node of weight w stands for w nodes; the diagonal counts only between those. There are no
    more columns than nodes with edges.
    """
    matrix = _weighted(adjacency, weights)
    degrees = matrix @ np.ones(n := matrix.shape[0])
    components = _components(matrix)
    sizes = np.bincount(components, (degrees > 0) * (1 if weights is None else weights))
    largest = np.argsort(-sizes, kind="stable")[: min(n_components, np.count_nonzero(sizes))]
    vectors = (components[:, None] == largest) / np.sqrt(np.bincount(components, degrees)[largest])
    values, nodes = np.zeros(len(largest)), np.flatnonzero(degrees)
    if count := min(n_components, len(nodes)) - len(largest):
        if len(nodes) < n:
            matrix = (
                matrix[np.ix_(nodes, nodes)]
                if isinstance(matrix, np.ndarray)
                else matrix[nodes][:, nodes]
            )
        found = _eigenpairs(matrix, degrees[nodes], vectors[nodes], count, rng, tol)
        vectors = np.hstack([vectors, np.zeros((n, count))])
        vectors[nodes, -count:] = found.vectors
        values = np.append(values, np.maximum(found.values, np.finfo(np.float64).tiny))
    vectors *= math.sqrt(degrees.sum())
    return Embedding(np.clip(vectors, -_FARTHEST, _FARTHEST, out=vectors), values)


def _weighted(adjacency: Affinities, weights: np.ndarray | None) -> Affinities:
    """A float64 copy with the edges between all that the nodes stand for."""
    loops = np.zeros(adjacency.shape[0])
    if weights is not None:
        loops = adjacency.diagonal() * np.maximum(weights - 1, 0) / weights.max()
        weights = weights / weights.max()
        loops *= weights
    if isinstance(adjacency, np.ndarray):
        require_memory(8 * adjacency.size, "The Laplacian of a dense graph", "Make it sparse.")
    matrix = adjacency.astype(np.float64)
    if weights is not None:
        _scale(matrix, weights)
    if isinstance(matrix, np.ndarray):
        np.fill_diagonal(matrix, loops)
        return matrix
    drop_loops(matrix)
    return csr_array(matrix + diags_array(loops)) if loops.any() else matrix


def _scale(matrix: Affinities, factors: np.ndarray) -> None:
    """Multiply the rows and the columns, in place."""
    if isinstance(matrix, np.ndarray):
        matrix *= factors
        matrix *= factors[:, None]
    else:
        matrix.data *= factors[matrix.indices]
        matrix.data *= np.repeat(factors, np.diff(matrix.indptr))


def _components(matrix: Affinities) -> np.ndarray:
    if not isinstance(matrix, np.ndarray):
        return connected_components(matrix, connection="strong")[1]
    # SciPy would first make it sparse, in three times the memory.
    components = np.full(n := len(matrix), -1)
    for root in range(n):
        waiting = [root] if components[root] < 0 else []
        components[waiting] = root
        while waiting and (is_new := components < 0).any():
            rows, waiting = waiting[-1 - _TILE_CELLS // n :], waiting[: -1 - _TILE_CELLS // n]
            reached = np.flatnonzero(matrix[rows].any(axis=0) & is_new)
            components[reached] = root
            waiting += reached.tolist()
    return components


def _eigenpairs(
    matrix: Affinities,
    degrees: np.ndarray,
    constants: np.ndarray,
    count: int,
    rng: np.random.RandomState,
    tol: float,
) -> Embedding:
    """The `count` eigenpairs that follow the `constants` on components. It overwrites `matrix`."""
    n, roots, width = len(degrees), np.sqrt(degrees), block_width(count)
    faint = np.flatnonzero(degrees < _FAINT_DEGREE * np.median(degrees))
    faint_edges, known = matrix[faint], constants * roots[:, None]
    _scale(matrix, 1 / roots)
    if isinstance(matrix, np.ndarray):
        for span in spans(n, _TILE_CELLS // n):
            matrix[span] *= matrix[span] > _NEGLIGIBLE
    job = f"Finding {count:,} eigenvectors of {n:,} nodes"
    require_memory(48 * n * min(n, width + known.shape[1]), job, "Ask for fewer, or use Leiden.")
    if n <= max(_FEW_NODES, _NODES_PER_VECTOR * width) + known.shape[1]:
        dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
        # The known vectors move beyond the end of the spectrum.
        values, vectors = eigh(np.eye(n) - dense + 3 * known @ known.T, driver="evd")
    else:
        kind = DenseLaplacian if isinstance(matrix, np.ndarray) else SparseLaplacian
        values, vectors = lowest_eigenpairs(kind(matrix), known, count, rng, tol)
    if values[count] < _ROUNDING:
        warnings.warn(
            "The graph all but falls into more pieces than there are clusters, so the choice among "
            "them is arbitrary. If the affinity is a kernel, lower gamma or rescale X.",
            stacklevel=2,
        )
    values, vectors = values[:count], vectors[:, :count] / roots[:, None]
    # That division magnifies the errors at nodes with faint edges. Their neighbors know better.
    is_smooth = values < 0.9
    for _ in range(_FAINT_ROUNDS if len(faint) else 0):
        means = faint_edges @ vectors[:, is_smooth] / degrees[faint, None]
        vectors[np.ix_(faint, is_smooth)] = means / (1 - values[is_smooth])
    return Embedding(vectors, values)
