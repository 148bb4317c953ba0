"""The Leiden algorithm at one resolution (Traag, Waltman and van Eck 2019)."""

import math

import numpy as np
from scipy.sparse.csgraph import connected_components

from arrayclust.graph.leiden.kernels import Adjacency, Graph, renumber

# From single nodes, communities grow far sooner by merging than by moves at their borders. So on
# a large graph the first moves end after one round.
_LARGE_GRAPH = 5000
# Nodes are visited in runs, whose edges lie together in memory.
_RUN = 16


def modularity(graph: Graph, labels: np.ndarray, resolution: float) -> float:
    """The share of the weight inside communities, less `resolution` times that by chance."""
    if not (total := graph.degrees.sum()):
        return 0.0
    merged = graph.aggregate(labels)
    expected = np.square(merged.degrees / total).sum()
    return float(1 - merged.weights.sum() / total - resolution * expected)


def optimize(
    graph: Graph,
    resolution: float,
    rng: np.random.RandomState,
    n_iterations: int = 1,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Connected communities of high modularity, numbered by first appearance.

    Each iteration goes on from the last, and the first from `start` or from single nodes. With
    `n_iterations` of -1, they end when one changes nothing.
    """
    labels = np.arange(graph.n_nodes, dtype=np.int32) if start is None else start
    penalty = resolution / (graph.degrees.sum() or 1)
    visits = max(graph.n_nodes, _LARGE_GRAPH) if start is None else math.inf
    while n_iterations:
        earlier, labels = labels, _iteration(graph, labels.copy(), penalty, rng, visits)
        visits = math.inf
        is_stable = n_iterations < 0 and np.array_equal(earlier, labels)
        n_iterations = 0 if is_stable else n_iterations - 1
    return labels


def _iteration(
    graph: Graph, labels: np.ndarray, penalty: float, rng: np.random.RandomState, visits: float
) -> np.ndarray:
    """Move, refine and aggregate until every community is one node, and so is connected."""
    nodes = np.arange(graph.n_nodes, dtype=np.int32)
    while len(graph.weights):
        adjacency, order = Adjacency(*graph), _random_order(graph.n_nodes, rng)
        adjacency.move_nodes(labels, penalty, order, visits)
        visits = math.inf
        if renumber(labels) == graph.n_nodes:
            break
        parts = adjacency.refine(labels, penalty, order)
        if (n_parts := renumber(parts)) == graph.n_nodes:
            # Only ties hold these communities together.
            parts = _connected_parts(graph, labels)
            if (n_parts := renumber(parts)) == graph.n_nodes:
                break
        graph, nodes = Graph(*adjacency.aggregate(parts, n_parts)), parts[nodes]
        finer, labels = labels, np.empty(n_parts, np.int32)
        labels[parts] = finer
    return nodes


def _random_order(n: int, rng: np.random.RandomState) -> np.ndarray:
    run = _RUN if n > _LARGE_GRAPH else 1
    order = (run * rng.permutation(-(-n // run))[:, None] + rng.permutation(run)).astype(np.int32)
    return order[order < n]


def _connected_parts(graph: Graph, labels: np.ndarray) -> np.ndarray:
    inner = graph.matrix().copy()
    inner.data *= np.repeat(labels, np.diff(graph.starts)) == labels[graph.columns]
    inner.eliminate_zeros()
    return connected_components(inner, directed=False)[1]
