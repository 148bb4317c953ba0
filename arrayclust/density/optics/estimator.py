"""OPTICS: one ordering of the rows that holds the clusters at every density."""

import math
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import Array, XpLike, backend_of, to_host
from arrayclust._core.estimator import fitting, needs_fit, public
from arrayclust._core.params import check_choice, check_real
from arrayclust._neighbors import FittedPoints, Nearest
from arrayclust.density.neighbor_counts import check_neighbor_counts
from arrayclust.density.optics.extraction import (
    Extraction,
    by_radius,
    by_steepness,
    check_size,
    check_xi,
)
from arrayclust.density.optics.kernels import ClusterOrder, optics_order
from arrayclust.density.reachability import (
    ReachabilityEstimator,
    Sample,
    check_reachable,
    labels_within,
    sample_of,
)
from arrayclust.distances.names import OVERLAPS, MetricLike
from arrayclust.distances.out_of_reach import shares_nothing, within_reach
from arrayclust.distances.points import Points


def cluster_order(sample: Sample, min_samples: int, max_eps: float) -> ClusterOrder:
    """The ordering of all rows. Those of no weight come last, unreached."""
    found = optics_order(sample.points, min_samples, sample.weights, max_eps)
    weighted = sample.weights is not None
    check_neighbor_counts(sample.points, found.core_distances, min_samples, weighted, max_eps)
    if not len(sample.weightless):
        return found
    ordering = np.append(sample.rows[found.ordering], sample.weightless)
    reachability, cores = np.full((2, len(ordering)), np.inf)
    predecessor = np.full(len(ordering), -1)
    reachability[sample.rows], cores[sample.rows] = found.reachability, found.core_distances
    predecessor[sample.rows] = np.append(sample.rows, -1)[found.predecessor]
    return ClusterOrder(ordering, reachability, predecessor, cores)


def _nearest_in_reach(fitted: FittedPoints, queries: Points) -> tuple[np.ndarray, np.ndarray]:
    nearest, distances = fitted.index_for(Nearest(len(queries))).nearest(queries)
    return nearest, np.where(within_reach(distances, fitted.points, queries), distances, np.inf)


def _label_block(
    queries: Points, fitted: FittedPoints, labels: np.ndarray, radii: np.ndarray
) -> Array:
    nearest, distances = _nearest_in_reach(fitted, queries)
    return backend_of(queries.X).put(labels_within(labels[nearest], distances, radii))


@public
class OPTICS(ReachabilityEstimator):
    """Orders the rows so that clusters of any density are valleys in their reachability.

    The ordering is exact, and memory is linear in the rows for every `max_eps`.
    :meth:`extract_xi` and :meth:`extract_dbscan` read other clusterings off it with no refit.

    Parameters
    ----------
    min_samples : int or float, default=5
        A row's core distance reaches this many rows, itself included, or this share of them.
    max_eps : float, default=inf
        Rows farther apart than this do not reach each other.
    metric : str or callable, default="minkowski"
        Any metric of :func:`pairwise_distances`, or "precomputed": then X is a square matrix of
        distances, in which infinity or, if it is sparse, a missing entry means out of reach.
    p : float, default=2
        The order of the Minkowski metric.
    metric_params : dict, optional
        Arguments of the metric.
    cluster_method : {"xi", "dbscan"}, default="xi"
        Take the valleys with steep sides as clusters, or cut at the radius `eps`.
    eps : float, optional
        The radius for "dbscan"; by default `max_eps`.
    xi : float, default=0.05
        For "xi", the least relative change in reachability that is steep.
    predecessor_correction : bool, default=True
        For "xi", drop rows from a valley's end that were reached from outside it.
    min_cluster_size : int or float, optional
        For "xi", the fewest rows in a cluster, or their share; by default `min_samples`.
    algorithm, leaf_size, memory
        Accepted as in scikit-learn, and ignored.
    n_jobs, xp, verbose
        As for :class:`DBSCAN`.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Clusters, numbered along the ordering; -1 is noise. For "xi", the innermost valleys.
    ordering_ : array of shape (n_samples,)
        The rows in cluster order. ``reachability_[ordering_]`` is the reachability plot.
    reachability_, core_distances_ : arrays of shape (n_samples,)
        By row; infinite beyond `max_eps`.
    predecessor_ : array of shape (n_samples,)
        The row from which each was reached, or -1.
    cluster_hierarchy_ : array of shape (n_clusters, 2)
        For "xi", the first and last position in `ordering_` of every valley, inner ones first.
    n_features_in_ : int
    feature_names_in_ : array of str

    See Also
    --------
    HDBSCAN : Chooses among the clusters of all densities by their stability.
    cluster_optics_xi, cluster_optics_dbscan : Read clusters off the fitted arrays.

    References
    ----------
    Ankerst, Breunig, Kriegel and Sander, "OPTICS: ordering points to identify the clustering
    structure", SIGMOD 1999. Schubert and Gertz, "Improving the cluster structure extracted from
    OPTICS plots", LWDA 2018.

    Examples
    --------
    >>> from arrayclust import OPTICS
    >>> model = OPTICS(min_samples=2).fit([[0], [1], [2], [10], [11], [12]])
    >>> model.labels_.tolist()
    [0, 0, 0, 1, 1, 1]
    >>> model.reachability_.tolist()
    [inf, 1.0, 1.0, 8.0, 1.0, 1.0]
    >>> model.extract_dbscan(eps=9).tolist()
    [0, 0, 0, 0, 0, 0]
    """

    _instead_on_dask = "DBSCAN or WaveCluster"

    def __init__(
        self,
        *,
        min_samples: float = 5,
        max_eps: float = math.inf,
        metric: MetricLike = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        cluster_method: str = "xi",
        eps: float | None = None,
        xi: float = 0.05,
        predecessor_correction: bool = True,
        min_cluster_size: float | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        memory: object = None,
        n_jobs: int | None = None,
        xp: XpLike = None,
        verbose: bool = False,
    ) -> None:
        self.min_samples = min_samples
        self.max_eps = max_eps
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.cluster_method = cluster_method
        self.eps = eps
        self.xi = xi
        self.predecessor_correction = predecessor_correction
        self.min_cluster_size = min_cluster_size
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.memory = memory
        self.n_jobs = n_jobs
        self.xp = xp
        self.verbose = verbose

    @fitting
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Order the rows and extract clusters.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            What each row counts for in `min_samples` and `min_cluster_size`.

        Returns
        -------
        self
        """
        self._max_eps = check_real("max_eps", self.max_eps, 0, closed="[]")
        is_xi = check_choice("cluster_method", self.cluster_method, ("xi", "dbscan")) == "xi"
        eps = self._max_eps if is_xi or self.eps is None else self._checked_eps(self.eps)
        steepness = check_xi(self.xi, self.predecessor_correction)
        self._check_hints()

        prepared = self._points(X, sample_weight, fit=True)
        sample = sample_of(prepared)
        self._weights = np.zeros(prepared.rows.n_rows)
        self._weights[sample.rows] = sample.host_weights()
        self._stand_ins = np.empty(0, np.int64), np.empty(0)
        if len(sample.weightless):
            ignored = prepared.whole().take(sample.weightless)
            nearest, distances = _nearest_in_reach(FittedPoints(sample.points), ignored)
            self._stand_ins = sample.rows[nearest], distances
        self._min_samples = check_size("min_samples", self.min_samples, self._weights.sum())
        check_reachable("min_samples", self._min_samples, sample)
        min_size = self._checked_size(self.min_cluster_size)
        check_reachable("min_cluster_size", min_size, sample)

        # Clusters are read off on the host, before the results go to the input's device.
        order = cluster_order(sample, self._min_samples, self._max_eps)
        self.ordering_, self.reachability_, self.predecessor_, self.core_distances_ = order
        if np.isinf(self.reachability_).all() and self._max_eps < np.inf:
            message = "All reachability values are inf. Set a larger max_eps. Every row is noise."
            warnings.warn(message, stacklevel=3)
        found = self._by_steepness(min_size, *steepness) if is_xi else self._by_radius(eps)
        labels, put = self._labels(found), prepared.rows.input_device.put
        placed = map(put, order)
        self.ordering_, self.reachability_, self.predecessor_, self.core_distances_ = placed
        self.labels_ = put(labels)
        self.__dict__.pop("cluster_hierarchy_", None)
        if is_xi:
            self.cluster_hierarchy_ = put(found.hierarchy)
        self._remember(prepared, sample, labels, found.radii)
        return self

    @needs_fit
    def predict(self, X: ArrayLike) -> Array:
        """Give each row the label of its nearest fitted row, or -1 if it is too far from that.

        Too far is beyond `eps` or, for "xi", beyond the greatest reachability inside the cluster.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            New rows or, with ``metric="precomputed"``, their distances to the fitted rows.

        Returns
        -------
        labels : array of shape (n_samples,)
        """
        prepared = self._points(X, fit=False)
        fitted = self._fitted(self._fitted_points, prepared)
        return prepared.map(_label_block, fitted, self._fitted_labels, self._radii)

    @needs_fit
    def extract_xi(
        self,
        xi: float = 0.05,
        min_cluster_size: float | None = None,
        predecessor_correction: bool = True,
    ) -> Array:
        """The labels that ``cluster_method="xi"`` gives with these values. The model is unchanged.

        Parameters
        ----------
        xi, min_cluster_size, predecessor_correction
            As for the class.

        Returns
        -------
        labels : array of shape (n_samples,)
        """
        steepness = check_xi(xi, predecessor_correction)
        return self._labels(self._by_steepness(self._checked_size(min_cluster_size), *steepness))

    @needs_fit
    def extract_dbscan(self, eps: float) -> Array:
        """The labels that ``cluster_method="dbscan"`` gives with `eps`. The model is unchanged.

        Parameters
        ----------
        eps : float
            The radius; at most `max_eps`.

        Returns
        -------
        labels : array of shape (n_samples,)
        """
        return self._labels(self._by_radius(self._checked_eps(eps)))

    def _checked_eps(self, eps: object) -> float:
        if (radius := check_real("eps", eps, 0, closed="[]")) > self._max_eps:
            raise ValueError(
                f"Specify an epsilon smaller than {self._max_eps}. Got {radius}. Or fit with a "
                "larger max_eps."
            )
        return radius

    def _checked_size(self, size: object) -> int:
        if size is None:
            return self._min_samples
        return check_size("min_cluster_size", size, self._weights.sum())

    def _counted_order(self) -> np.ndarray:
        return to_host(self.ordering_)[: len(self._weights) - len(self._stand_ins[0])]

    def _by_steepness(self, min_size: int, xi: float, correct: bool) -> Extraction:
        reachability = to_host(self.reachability_)
        if self._metric_state["name"] in OVERLAPS:
            reachability = np.where(shares_nothing(reachability), np.inf, reachability)
        graph = reachability, to_host(self.predecessor_), self._counted_order()
        return by_steepness(*graph, self._weights, self._min_samples, min_size, xi, correct)

    def _by_radius(self, eps: float) -> Extraction:
        reachability, cores = to_host(self.reachability_), to_host(self.core_distances_)
        return by_radius(reachability, cores, self._counted_order(), eps)

    def _labels(self, found: Extraction) -> Array:
        counted, weightless = np.split(to_host(self.ordering_), [len(found.labels)])
        labels = np.empty(len(self._weights), np.int64)
        labels[counted] = found.labels
        stand_ins, distances = self._stand_ins
        labels[weightless] = labels_within(labels[stand_ins], distances, found.radii)
        return backend_of(self.ordering_).put(labels)
