"""The estimators as plain functions, under scikit-learn's names."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import HOST, Array, backend_of
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.inputs import check_matrix
from arrayclust._core.params import check_int, check_real
from arrayclust.density.dbscan.estimator import DBSCAN
from arrayclust.density.mean_shift.estimator import MeanShift
from arrayclust.density.mean_shift.modes import bin_seeds
from arrayclust.density.optics.estimator import OPTICS


def dbscan(
    X: ArrayLike, eps: float = 0.5, *, sample_weight: ArrayLike | None = None, **parameters: Any
) -> tuple[Array, Array]:
    """Fit a :class:`DBSCAN`.

    Parameters
    ----------
    X, sample_weight
        As for :meth:`DBSCAN.fit`.
    eps, **parameters
        As for :class:`DBSCAN`, but `metric` is "minkowski" by default, so that `p` takes effect.

    Returns
    -------
    core_sample_indices, labels : array

    Examples
    --------
    >>> from arrayclust import dbscan
    >>> dbscan([[0], [1], [2], [10]], eps=1, min_samples=3)
    (array([1]), array([ 0,  0,  0, -1]))
    """
    model = DBSCAN(eps, **{"metric": "minkowski", **parameters}).fit(X, None, sample_weight)
    return model.core_sample_indices_, model.labels_


def mean_shift(
    X: ArrayLike, *, sample_weight: ArrayLike | None = None, **parameters: Any
) -> tuple[Array, Array]:
    """Fit a :class:`MeanShift`.

    Parameters
    ----------
    X, sample_weight
        As for :meth:`MeanShift.fit`.
    **parameters
        As for :class:`MeanShift`.

    Returns
    -------
    cluster_centers, labels : array

    Examples
    --------
    >>> from arrayclust import mean_shift
    >>> centers, labels = mean_shift([[0], [1], [2], [10]], bandwidth=3)
    >>> centers.tolist(), labels.tolist()
    ([[1.0], [10.0]], [0, 0, 0, 1])
    """
    model = MeanShift(**parameters).fit(X, None, sample_weight)
    return model.cluster_centers_, model.labels_


@takes_tensors
def get_bin_seeds(X: ArrayLike, bin_size: float, min_bin_freq: int = 1) -> Array:
    """The seeds of ``MeanShift(bin_seeding=True)``: the centers of a grid's occupied cells.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    bin_size : float
        The side of a cell. If it is 0, or no two rows share a cell, the rows are the seeds.
    min_bin_freq : int, default=1
        Cells with fewer rows get no seed.

    Returns
    -------
    seeds : array of shape (n_seeds, n_features)

    Examples
    --------
    >>> from arrayclust import get_bin_seeds
    >>> get_bin_seeds([[0.9], [1.2], [4.1]], bin_size=1).tolist()
    [[1.0], [4.0]]
    """
    size, least = check_real("bin_size", bin_size, 0), check_int("min_bin_freq", min_bin_freq, 1)
    rows = HOST.put(check_matrix(X), np.float64)
    return backend_of(X).put(bin_seeds(rows, None, size, least) if size else rows)


def compute_optics_graph(X: ArrayLike, **parameters: Any) -> tuple[Array, Array, Array, Array]:
    """Order the rows as :class:`OPTICS` does.

    Parameters
    ----------
    X
        As for :meth:`OPTICS.fit`.
    **parameters
        As for :class:`OPTICS`.

    Returns
    -------
    ordering, core_distances, reachability, predecessor : array of shape (n_samples,)

    Examples
    --------
    >>> from arrayclust import compute_optics_graph
    >>> compute_optics_graph([[0], [10], [1], [12]], min_samples=2)[0].tolist()
    [0, 2, 1, 3]
    """
    model = OPTICS(**parameters).fit(X)
    return model.ordering_, model.core_distances_, model.reachability_, model.predecessor_
