"""From an adjacency matrix to its communities."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from arrayclust.graph.leiden.kernels import Graph
from arrayclust.graph.leiden.modularity import modularity, optimize
from arrayclust.graph.leiden.resolution import exact_count, stable_resolution


class Communities(NamedTuple):
    """The int64 `labels` of the nodes, and their `modularity` at the `resolution` that was used."""

    labels: np.ndarray
    resolution: float
    modularity: float


def leiden(
    adjacency: csr_array,
    rng: np.random.RandomState,
    *,
    resolution: float | Literal["auto"] = "auto",
    n_clusters: int | None = None,
    n_iterations: int = 2,
    sizes: np.ndarray | None = None,
) -> Communities:
    """Connected communities of a symmetric matrix that stores only positive entries.

    `n_clusters`, which is at most the number of nodes, overrides `resolution`. Communities are
    numbered from the largest down, by the `sizes` of their nodes.
    """
    graph = Graph.of(adjacency)
    if n_clusters is not None:
        resolution, labels = exact_count(graph, n_clusters, rng, n_iterations)
    else:
        start = None
        if resolution == "auto":
            resolution, start = stable_resolution(graph, rng)
        labels = optimize(graph, resolution, rng, n_iterations, start)
    ranks = np.argsort(np.argsort(-np.bincount(labels, sizes), kind="stable"))
    return Communities(ranks[labels], resolution, modularity(graph, labels, resolution))
