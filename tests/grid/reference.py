"""The definitions, written as plainly as possible."""

from collections import Counter
from itertools import combinations, product

import numpy as np
from scipy.sparse.csgraph import connected_components


def cells_of(X, edges):
    """Each value's interval, or -1."""
    found = np.empty(X.shape, int)
    for j, axis in enumerate(edges):
        column = X[:, j].astype(np.float64)
        found[:, j] = (column[:, None] >= axis[:-1]).sum(axis=1) - 1
        found[column > axis[-1], j] = -1
    return found


def components(cells, corners):
    gaps = abs(cells[:, None] - cells[None])
    return connected_components((gaps.max(axis=2) if corners else gaps.sum(axis=2)) <= 1)[1]


def subspace_clusters(X, edges, threshold, weights=None):
    """``{(dimensions, units): members}`` from a search of every subspace."""
    weights = np.ones(len(X)) if weights is None else weights
    cells, found = cells_of(X, edges), {}
    for size in range(1, X.shape[1] + 1):
        for dimensions in combinations(range(X.shape[1]), size):
            rows, totals = list(map(tuple, cells[:, dimensions].tolist())), Counter()
            for unit, weight in zip(rows, weights, strict=True):
                totals[unit] += weight
            dense = [u for u, w in totals.items() if w / weights.sum() > threshold and min(u) >= 0]
            labels = components(np.array(dense), corners=False) if dense else []
            for label in set(labels):
                units = frozenset(u for u, of in zip(dense, labels, strict=True) if of == label)
                found[dimensions, units] = [i for i, unit in enumerate(rows) if unit in units]
    return found


def box_cells(first, last):
    return set(product(*(range(a, b + 1) for a, b in zip(first, last, strict=True))))
