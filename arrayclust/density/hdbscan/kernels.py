"""HDBSCAN's tree of clusters, and sequential passes over it. Everything is on the host."""

from typing import NamedTuple

import numpy as np

from arrayclust._ext.hdbscan import condensed_tree
from arrayclust._ext.hdbscan.condensed_tree import (
    highest_chosen,
    least_below,
    most_stable,
    preorder,
    raised,
)
from arrayclust._ext.hierarchy.dendrogram import cut_labels

__all__ = [
    "CondensedTree",
    "condense",
    "cut_labels",
    "highest_chosen",
    "least_below",
    "most_stable",
    "preorder",
    "raised",
]


class CondensedTree(NamedTuple):
    """Per cluster, from the root down: its parent, the distances at which it appears and at which
    the last of it leaves, its size and its stability. Per row: its last cluster, and the distance
    at which it leaves that.
    """

    parent: np.ndarray
    birth: np.ndarray
    death: np.ndarray
    size: np.ndarray
    stability: np.ndarray
    last_cluster: np.ndarray
    exit: np.ndarray


def condense(
    merges: np.ndarray, cores: np.ndarray, weights: np.ndarray, min_size: float
) -> CondensedTree:
    """The clusters that weigh `min_size` or more in a linkage matrix with rising heights."""
    table, last_cluster, exits = condensed_tree.condense(merges, cores, weights, min_size)
    parent, birth, death, size, stability = np.ascontiguousarray(table.T)
    parent = parent.astype(np.int64)
    return CondensedTree(parent, birth, death, size, stability, last_cluster, exits)
