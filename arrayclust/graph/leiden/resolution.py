"""Chooses the resolution: from the graph alone, or so as to give a number of communities."""

import math
import statistics

import numpy as np
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.special import entr

from arrayclust._core.progress import progress
from arrayclust.graph.leiden.kernels import Graph
from arrayclust.graph.leiden.modularity import optimize

# The scan lowers the resolution by this factor a step, and fits slopes over so many steps each way.
_STEP, _REACH = math.sqrt(2), 5
# A scan starts from communities of about ten nodes, at a resolution of the nodes over this.
_NODES_PER_RESOLUTION = 30
# A plateau must keep so many nats; one stray group beside a shapeless mass keeps fewer.
_LEAST_SCORE, _NEARLY_BEST = 0.05, 0.75
_TRIES, _CLOSE_ENOUGH = 8, 1.05


def stable_resolution(graph: Graph, rng: np.random.RandomState) -> tuple[float, np.ndarray | None]:
    """The resolution around which the communities change least, and a start for finding them.

    Without clusters, the best cuts of a d-dimensional neighbor graph gain entropy at the steady
    rate of d / (d + 1) per unit of log resolution. Real clusters hold it back. Each resolution
    scores that shortfall, times the entropy, so that of two plateaus the more informative wins,
    times the share of the weight inside communities, which must exceed a half. Without any
    plateau, the resolution is 1.
    """
    if not len(graph.weights):
        return 1.0, None
    n, total, lowest = graph.n_nodes, graph.degrees.sum(), 1 / len(graph.weights)
    resolution = max(n / _NODES_PER_RESOLUTION, min(n, 16))
    merges, steps, n_last = [], [], _REACH + 1
    with progress("Resolutions") as advance:
        while n_last:
            # Each step merges the communities of the last, so only the first sees the whole graph.
            merges.append(optimize(graph, resolution, rng))
            graph = graph.aggregate(merges[-1])
            shares = graph.degrees / total
            cut, chance = graph.weights.sum() / total, resolution * np.square(shares).sum()
            steps.append((resolution, entr(shares).sum(), cut, chance))
            resolution /= _STEP
            n_last -= not cut or resolution < lowest
            advance(1)
    resolutions, entropies, cuts, chances = np.transpose(steps)
    # At an optimum, the cut is d times the chance term. Small communities show d best.
    steady_rate = max(0.5, cuts[2] / (cuts[2] + chances[2]))
    scores = entropies * (1 - cuts) * (steady_rate - _rates(entropies)) * (cuts < 0.5)
    if scores.max() < _LEAST_SCORE:
        return 1.0, None
    # The summit of a broad hump moves with the seed, and its middle does not.
    best = statistics.median_low(np.flatnonzero(scores >= _NEARLY_BEST * scores.max()))
    labels = merges[best]
    for finer in reversed(merges[:best]):
        labels = labels[finer]
    return float(resolutions[best]), labels


def _rates(entropies: np.ndarray) -> np.ndarray:
    """The least-squares slope against log resolution around each step of a scan."""
    offsets = math.log(_STEP) * np.arange(_REACH, -_REACH - 1, -1)
    padded = np.r_[entropies[0] + offsets[:_REACH], entropies, np.full(_REACH, entropies[-1])]
    return np.correlate(padded, offsets / np.square(offsets).sum())


def exact_count(
    graph: Graph, n_clusters: int, rng: np.random.RandomState, n_iterations: int
) -> tuple[float, np.ndarray]:
    """A resolution that gives `n_clusters` or a few more, and its communities merged to that many.

    The count jumps as the resolution rises, so that a search alone may never hit it.
    """
    n_components, components = connected_components(graph.matrix(), connection="strong")
    if n_components > n_clusters:
        n_isolated = np.count_nonzero(np.diff(graph.starts) == 0)
        raise ValueError(
            f"The graph has {n_components:,} connected components, of which {n_isolated:,} are "
            f"single nodes, so it has no n_clusters={n_clusters} connected communities. Raise "
            "n_clusters, add edges between the components, or leave out the small ones."
        )
    if n_components == n_clusters:
        return 0.0, components
    low, high, resolution, n_tries = 0.0, math.inf, 1.0, 0
    best, fewest = np.arange(graph.n_nodes, dtype=np.int32), graph.n_nodes
    with progress("Resolutions") as advance:
        while n_tries < _TRIES and resolution < 1e6 * graph.n_nodes:
            labels = optimize(graph, resolution, rng, n_iterations)
            if (count := int(labels.max()) + 1) < n_clusters:
                low = resolution
            else:
                high = resolution
                best, fewest = (labels, count) if count <= fewest else (best, fewest)
                if fewest <= _CLOSE_ENOUGH * n_clusters:
                    break
            n_tries += high < math.inf
            # The count grows about as the root of the resolution.
            factor = (n_clusters / count) ** 2
            resolution *= max(factor, 1.5) if factor > 1 else min(factor, 0.5)
            if not low < resolution < high:
                resolution = math.sqrt(low * high)
            advance(1)
    return (high if high < math.inf else low), _merged(graph, best, n_clusters)


def _merged(graph: Graph, labels: np.ndarray, n_clusters: int) -> np.ndarray:
    """Merge adjacent communities, first those that the highest resolution would join."""
    graph = graph.aggregate(labels)
    while (excess := graph.n_nodes - n_clusters) > 0:
        costs = graph.matrix().tocoo()
        logs = np.log(graph.degrees[np.array(costs.coords)]).sum(axis=0) - np.log(costs.data)
        costs.data = logs - logs.min() + 1  # SciPy takes 0 for no edge
        tree = minimum_spanning_tree(costs.tocsr())
        tree.data[np.argsort(tree.data, kind="stable")[max(1, excess // 8) :]] = 0
        tree.eliminate_zeros()
        groups = connected_components(tree, directed=False)[1]
        graph, labels = graph.aggregate(groups), groups[labels]
    return labels
