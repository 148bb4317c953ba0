"""Reads flat clusters off HDBSCAN's hierarchy."""

from typing import NamedTuple

import numpy as np

from arrayclust.density.hdbscan import kernels
from arrayclust.density.hdbscan.kernels import CondensedTree

# Heights so close may differ only by rounding in float32, like those between unrelated documents.
_TIED = 1e-6


class Selection(NamedTuple):
    """Each row's label and strength of membership. For each label: the greatest height inside its
    cluster, the cluster's number in the tree, and the height that counts as full membership.
    """

    labels: np.ndarray
    probabilities: np.ndarray
    radii: np.ndarray
    clusters: np.ndarray
    peaks: np.ndarray


def select_clusters(
    tree: CondensedTree,
    weights: np.ndarray,
    method: str,
    epsilon: float,
    max_size: float,
    allow_root: bool,
) -> Selection:
    """Choose clusters by excess of mass ("eom") or as the leaves, none split below `epsilon`."""
    allowed = np.ones(len(tree.parent), bool)
    allowed[0] = allow_root
    if method == "eom":
        chosen = kernels.most_stable(tree.parent, tree.stability, allowed & (tree.size <= max_size))
    else:
        chosen = allowed.copy()
        chosen[tree.parent[1:]] = False
    if epsilon:
        chosen = kernels.raised(tree.parent, chosen, (tree.birth < epsilon) & allowed[tree.parent])
    # A row that joins only at the split is on neither side.
    radii = np.nextafter(tree.birth * (1 - _TIED), 0)
    # The root reaches to infinity, so it keeps only the rows that stay with it to the end.
    radii[0] = epsilon or min(tree.death[0], radii[0])
    owners = kernels.highest_chosen(tree.parent, chosen)[tree.last_cluster]
    owners[tree.exit > radii[owners]] = -1
    labels, clusters = numbered(owners, weights, -tree.size, tree.death)
    peaks = _peaks(tree, owners, weights)
    probabilities = strength(peaks[owners], tree.exit) * (labels >= 0)
    return Selection(labels, probabilities, radii[clusters], clusters, peaks[clusters])


def strength(peaks: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The density at each height as a share of that at its peak, up to 1."""
    return np.divide(peaks, heights, out=np.ones(len(heights)), where=heights > peaks)


def _peaks(tree: CondensedTree, owners: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The distance that counts as full membership: a cluster's death, or its last exit above 0."""
    if tree.death.all():
        return tree.death
    # Equal rows never part, and beside their infinite density all others would have none.
    rows = np.flatnonzero((owners >= 0) & (tree.exit > 0) & (weights > 0))
    least = tree.birth.copy()
    np.minimum.at(least, owners[rows], tree.exit[rows])
    return np.where(tree.death > 0, tree.death, least)


def cut_at(merges: np.ndarray, weights: np.ndarray, height: float, min_size: float) -> np.ndarray:
    """Labels for what a linkage matrix merges below `height`; -1 for groups under `min_size`."""
    groups = kernels.cut_labels(merges, len(weights) - int(np.searchsorted(merges[:, 2], height)))
    sizes = np.bincount(groups, weights)
    return numbered(np.where(sizes[groups] >= min_size, groups, -1), weights, -sizes)[0]


def numbered(
    groups: np.ndarray, weights: np.ndarray, *keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Labels for the groups, in the order of their `keys` and first rows; each label's group."""
    n = len(groups)
    firsts = np.full(len(keys[0]) + 1, n)  # the last entry takes the noise
    np.minimum.at(firsts, groups, np.where(weights > 0, np.arange(n), n))
    present = np.flatnonzero(firsts[:-1] < n)
    ordered = present[np.lexsort([key[present] for key in (firsts, *reversed(keys))])]
    labels = np.full(len(firsts), -1)
    labels[ordered] = np.arange(len(ordered))
    return labels[groups], ordered
