"""Reads flat clusters off an OPTICS ordering."""

from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.params import ParameterError, check_flag, check_real
from arrayclust.density.optics.kernels import XiScan


class Extraction(NamedTuple):
    """Labels along the ordering, each cluster's radius and, for xi, all the nested clusters."""

    labels: np.ndarray
    radii: np.ndarray
    hierarchy: np.ndarray | None = None


def check_size(name: str, value: object, total: float) -> int:
    """A number of rows that is given as such, or as a share of the `total`."""
    if isinstance(value, Integral) and int(value) >= 2:
        return int(value)
    if isinstance(value, Real) and 0 <= float(value) <= 1:
        return max(2, int(float(value) * total))
    raise ParameterError(name, "an integer >= 2, or a share of the rows in [0, 1]", value)


def check_xi(xi: object, predecessor_correction: object) -> tuple[float, bool]:
    xi = check_real("xi", xi, 0, 1, "[]")
    return xi, check_flag("predecessor_correction", predecessor_correction)


def by_steepness(
    reachability: np.ndarray,
    predecessor: np.ndarray,
    ordering: np.ndarray,
    weights: np.ndarray,
    min_samples: int,
    min_size: int,
    xi: float,
    correct: bool,
) -> Extraction:
    """The xi clusters of the rows in `ordering`. A radius is the greatest reachability inside."""
    plot = reachability[ordering]
    positions = np.full(len(reachability) + 1, -1)  # the last entry is for rows with no predecessor
    positions[ordering] = np.arange(len(ordering))
    sources = positions[predecessor[ordering]] if correct else None
    labels, hierarchy = XiScan(plot, sources, weights[ordering], xi, min_samples, min_size).run()
    # A cluster's first row is reached from outside it.
    inside = np.flatnonzero((labels[1:] == labels[:-1]) & (labels[1:] >= 0)) + 1
    radii = np.zeros(labels.max() + 1)
    np.maximum.at(radii, labels[inside], plot[inside])
    return Extraction(labels, radii, hierarchy)


def by_radius(
    reachability: np.ndarray, core_distances: np.ndarray, ordering: np.ndarray, eps: float
) -> Extraction:
    """DBSCAN's clusters: a core row that is out of reach starts one, and others are noise."""
    finite = min(eps, np.finfo(np.float64).max)
    reached, is_core = reachability[ordering] <= finite, core_distances[ordering] <= finite
    starts = np.cumsum(is_core & ~reached)
    return Extraction(np.where(reached | is_core, starts - 1, -1), np.full(starts[-1], eps))


def _by_row(extraction: Extraction, ordering: np.ndarray) -> np.ndarray:
    labels = np.empty_like(extraction.labels)
    labels[ordering] = extraction.labels
    return labels


def _checked(ordering: ArrayLike, **others: ArrayLike) -> list[np.ndarray]:
    order = to_host(ordering)
    is_list = order.ndim == 1 and order.size and order.dtype.kind in "iu"
    if not (is_list and np.array_equal(np.sort(order), np.arange(len(order)))):
        raise ValueError("ordering must hold each row number once.")
    arrays = [to_host(values) for values in others.values()]
    for name, values in zip(others, arrays, strict=True):
        if values.shape != order.shape:
            raise ValueError(f"{name} has shape {values.shape}, but ordering has {order.shape}.")
    return [*arrays, order]


@takes_tensors
def cluster_optics_xi(
    *,
    reachability: ArrayLike,
    predecessor: ArrayLike,
    ordering: ArrayLike,
    min_samples: float,
    min_cluster_size: float | None = None,
    xi: float = 0.05,
    predecessor_correction: bool = True,
) -> tuple[Array, Array]:
    """Find the valleys of a reachability plot.

    Parameters
    ----------
    reachability, predecessor, ordering : array-like of shape (n_samples,)
        The attributes of a fitted :class:`OPTICS`.
    min_samples, min_cluster_size, xi, predecessor_correction
        As for :class:`OPTICS`.

    Returns
    -------
    labels : array of shape (n_samples,)
    clusters : array of shape (n_clusters, 2)
        As ``cluster_hierarchy_``.

    Examples
    --------
    >>> from arrayclust import OPTICS, cluster_optics_xi
    >>> model = OPTICS(min_samples=2).fit([[0], [1], [2], [10], [11], [12]])
    >>> labels, clusters = cluster_optics_xi(
    ...     reachability=model.reachability_,
    ...     predecessor=model.predecessor_,
    ...     ordering=model.ordering_,
    ...     min_samples=2,
    ... )
    >>> clusters.tolist()
    [[0, 2], [3, 5], [0, 5]]
    """
    reach, given, order = _checked(ordering, reachability=reachability, predecessor=predecessor)
    n, size = len(order), min_samples if min_cluster_size is None else min_cluster_size
    sizes = check_size("min_samples", min_samples, n), check_size("min_cluster_size", size, n)
    steepness = check_xi(xi, predecessor_correction)
    found = by_steepness(reach.astype(np.float64), given, order, np.ones(n), *sizes, *steepness)
    put = backend_of(ordering).put
    return put(_by_row(found, order)), put(found.hierarchy)


@takes_tensors
def cluster_optics_dbscan(
    *, reachability: ArrayLike, core_distances: ArrayLike, ordering: ArrayLike, eps: float
) -> Array:
    """Cut a reachability plot at one radius, which gives DBSCAN's clusters of the core rows.

    Parameters
    ----------
    reachability, core_distances, ordering : array-like of shape (n_samples,)
        The attributes of a fitted :class:`OPTICS`.
    eps : float
        The radius; at most the ``max_eps`` of the fit.

    Returns
    -------
    labels : array of shape (n_samples,)

    Examples
    --------
    >>> from arrayclust import OPTICS, cluster_optics_dbscan
    >>> model = OPTICS(min_samples=2).fit([[0], [1], [2], [10], [11], [30]])
    >>> cluster_optics_dbscan(
    ...     reachability=model.reachability_,
    ...     core_distances=model.core_distances_,
    ...     ordering=model.ordering_,
    ...     eps=3,
    ... ).tolist()
    [0, 0, 0, 1, 1, -1]
    """
    reach, cores, order = _checked(
        ordering, reachability=reachability, core_distances=core_distances
    )
    found = by_radius(reach, cores, order, check_real("eps", eps, 0, closed="[]"))
    return backend_of(ordering).put(_by_row(found, order))
