"""The tree of `AGNES` from plain functions, under scikit-learn's names."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import XpLike, backend_of, to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.params import check_flag
from arrayclust.distances import MetricLike
from arrayclust.hierarchy.agnes.estimator import AGNES


@takes_tensors
def linkage_tree(
    X: Any,
    connectivity: ArrayLike | None = None,
    n_clusters: int | None = None,
    linkage: str = "complete",
    affinity: MetricLike = "euclidean",
    return_distance: bool = False,
    *,
    xp: XpLike = None,
) -> tuple[Any, ...]:
    """Build the tree of :class:`AGNES`.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or (n_samples,)
    connectivity, linkage, xp
        As for :class:`AGNES`.
    n_clusters : int, optional
        With `connectivity`, leave out the merges that follow once so many clusters are left.
    affinity : str or callable, default="euclidean"
        The `metric` of :class:`AGNES`.
    return_distance : bool, default=False
        Whether to return `distances`.

    Returns
    -------
    children : ndarray of shape (n_merges, 2)
        The two nodes of each merge. Rows are nodes, and merge ``i`` makes node ``n_samples + i``.
    n_connected_components, n_leaves : int
    parents : ndarray of shape (n_nodes,) or None
        Each node's parent, or itself if it has none. None without `connectivity`.
    distances : ndarray of shape (n_merges,)
        The height of each merge.

    Examples
    --------
    >>> from arrayclust import linkage_tree
    >>> children, *_, heights = linkage_tree([0, 1, 5], return_distance=True)
    >>> children.tolist(), heights.tolist()
    ([[0, 1], [2, 3]], [1.0, 5.0])
    """
    n_results = 4 + check_flag("return_distance", return_distance)
    if connectivity is None and n_clusters is not None:
        message = "Partial build of the tree is implemented only for structured clustering"
        warnings.warn(f"{message}. Without connectivity, n_clusters is ignored.", stacklevel=3)
    k = 1 if connectivity is None or n_clusters is None else n_clusters
    if (X.ndim if hasattr(X, "ndim") else np.ndim(X[:1])) == 1:
        X = (backend := backend_of(X)).put(X)
        X = backend.xp.reshape(X, (-1, 1))
    tree = AGNES(k, metric=affinity, linkage=linkage, connectivity=connectivity, xp=xp).fit(X)
    n, parents = tree.n_leaves_, None
    if connectivity is not None:
        parents = np.arange(2 * n - k)
        parents[to_host(tree.children_)[: n - k]] = parents[n:, None].copy()
        parents = backend_of(tree.children_).put(parents)
    # Under single linkage, scikit-learn returns every merge.
    end = n - 1 if linkage == "single" else n - k
    children, heights = tree.children_[:end, :], tree.distances_[:end]
    return (children, tree.n_connected_components_, n, parents, heights)[:n_results]


def ward_tree(
    X: ArrayLike,
    *,
    connectivity: ArrayLike | None = None,
    n_clusters: int | None = None,
    return_distance: bool = False,
    xp: XpLike = None,
) -> tuple[Any, ...]:
    """:func:`linkage_tree` under Ward's linkage.

    Parameters
    ----------
    X, connectivity, n_clusters, return_distance, xp
        As for :func:`linkage_tree`.

    Returns
    -------
    children, n_connected_components, n_leaves, parents, distances
        As from :func:`linkage_tree`.

    Examples
    --------
    >>> from arrayclust import ward_tree
    >>> ward_tree([[0], [1], [5]])[0].tolist()
    [[0, 1], [2, 3]]
    """
    return linkage_tree(X, connectivity, n_clusters, "ward", "euclidean", return_distance, xp=xp)
