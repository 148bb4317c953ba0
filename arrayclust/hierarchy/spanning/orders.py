"""Genie and Lumbermark, as functions from a spanning tree to its edges in the order of merging.

The tree's edges come lightest first. Those of length zero join copies of a row, which always merge
first, and infinite ones always merge last. Weights are on the host.
"""

import numpy as np

from arrayclust._neighbors import Edges, linkage_matrix
from arrayclust.hierarchy.kernels.dendrogram import cut_labels
from arrayclust.hierarchy.kernels.spanning import genie_order, lumbermark_cuts

# Genie scans the edges once for each distinct size, so large or fractional weights are measured in
# units of which the median row has this many.
_UNITS_PER_ROW = 16


def genie(tree: Edges, weights: np.ndarray | None = None, gini_threshold: float = 0.3) -> Edges:
    """Single linkage, but a smallest cluster merges while the sizes' Gini index is too high.

    Gagolewski, Bartoszuk and Cena, Information Sciences 363, 2016.
    """
    distinct, sizes = _without_copies(tree, weights)
    if sizes.min() < sizes.max():
        median = np.median(sizes)
        if median > _UNITS_PER_ROW or (sizes % 1).any():
            sizes = np.minimum(sizes / median, 2.0**52) * _UNITS_PER_ROW
    else:
        sizes = np.ones(len(sizes))
    n_copies, n_finite = len(tree.low) - len(distinct.low), np.searchsorted(distinct.weight, np.inf)
    order = np.arange(len(tree.low))
    forest = _take(distinct, slice(n_finite))
    order[n_copies : n_copies + n_finite] = n_copies + genie_order(forest, sizes, gini_threshold)
    return _take(tree, order)


def lumbermark(
    tree: Edges,
    n_clusters: int,
    weights: np.ndarray | None = None,
    min_cluster_factor: float = 0.25,
    min_cluster_size: float = 10,
    skip_leaves: bool = True,
    nested: bool = True,
) -> Edges:
    """Cut the heaviest edges that leave enough on both sides. The cuts merge last, first cut last.

    If `nested`, the cuts for fewer clusters are the first of these.
    Gagolewski, arXiv:2604.07143, 2026.
    """
    distinct, sizes = _without_copies(tree, weights)
    n, total = len(sizes), sizes.sum()
    if skip_leaves:
        degrees = np.bincount(distinct.low, minlength=n) + np.bincount(distinct.high, minlength=n)
        sizes = np.maximum(sizes - (degrees == 1), 0)
    counts = np.arange(2, min(n_clusters, n) + 1)
    counts = counts if nested else np.full(len(counts), n_clusters)
    bounds = sizes.sum() * np.maximum(min_cluster_factor / counts, min_cluster_size / total)
    cuts = len(tree.low) - len(distinct.low) + lumbermark_cuts(distinct, sizes, bounds)
    return _take(tree, np.append(np.delete(np.arange(len(tree.low)), cuts), cuts[::-1]))


def partitions(merges: Edges, max_clusters: int) -> np.ndarray:
    """Row ``k - 1`` has the int32 labels before the last ``k - 1`` merges, up to `max_clusters`."""
    finest, top = _contracted(merges, max_clusters)
    small = linkage_matrix(top)
    table = np.array([cut_labels(small, k) for k in range(1, max_clusters + 1)], np.int32)
    return table.take(finest, axis=1)


def _take(edges: Edges, which: np.ndarray | slice) -> Edges:
    return Edges(*(column[which] for column in edges))


def _contracted(merges: Edges, n_groups: int) -> tuple[np.ndarray, Edges]:
    """Each row's group when so many are left, and the remaining edges as edges between groups."""
    groups = cut_labels(linkage_matrix(merges), n_groups)
    low, high, weight = _take(merges, slice(len(groups) - n_groups, None))
    return groups, Edges(groups[low], groups[high], weight)


def _without_copies(tree: Edges, weights: np.ndarray | None) -> tuple[Edges, np.ndarray]:
    """The tree on the distinct rows, and the weight of each with its copies."""
    n = len(tree.low) + 1
    weights = np.ones(n) if weights is None else np.ascontiguousarray(weights, np.float64)
    if not (n_copies := int(np.searchsorted(tree.weight, 0, "right"))):
        return tree, weights
    piles, distinct = _contracted(tree, n - n_copies)
    return distinct, np.bincount(piles, weights)
