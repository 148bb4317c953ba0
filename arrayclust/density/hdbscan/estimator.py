"""HDBSCAN: the most stable clusters over all of DBSCAN's radii."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from arrayclust._core.as_rows import as_rows
from arrayclust._core.backend import HOST, Array, XpLike, backend_of, is_dask, to_host
from arrayclust._core.estimator import fitting, needs_fit, public
from arrayclust._core.inputs import check_weights
from arrayclust._core.memory import require_memory
from arrayclust._core.params import (
    Seed,
    check_choice,
    check_flag,
    check_int,
    check_real,
    check_seed,
)
from arrayclust._core.work import Work, search_work
from arrayclust._neighbors import FittedPoints
from arrayclust.density.hdbscan.centers import centers_of
from arrayclust.density.hdbscan.condensed import CondensedHierarchy
from arrayclust.density.hdbscan.hierarchy import Density, anchors, density_hierarchy
from arrayclust.density.hdbscan.kernels import condense
from arrayclust.density.hdbscan.membership import Exemplars, memberships
from arrayclust.density.hdbscan.selection import cut_at, select_clusters
from arrayclust.density.reachability import (
    ReachabilityEstimator,
    check_reachable,
    labels_within,
    sample_of,
)
from arrayclust.distances import MetricLike
from arrayclust.distances.non_finite import MISSING, non_finite_labels, with_stand_ins
from arrayclust.distances.points import Points
from arrayclust.distances.prepared import Prepared, fitted_metric, original_rows, stored_points
from arrayclust.hierarchy.tree import NamedLeaves

_ON_DEMAND = ("outlier_scores_", "cluster_persistence_", "exemplar_indices_", "exemplars_")


def _label_block(
    queries: Points, fitted: FittedPoints, density: Density, labels: np.ndarray, radii: np.ndarray
) -> Array:
    anchor, heights = anchors(fitted, density, queries)
    return backend_of(queries.X).put(labels_within(labels[anchor], heights, radii))


def _membership_block(
    queries: Points, fitted: FittedPoints, density: Density, rows: np.ndarray, exemplars: Exemplars
) -> Array:
    anchor, heights = anchors(fitted, density, queries)
    return backend_of(queries.X).put(memberships(exemplars, queries, rows[anchor], heights))


def _marked(labels: Array, marks: np.ndarray | None) -> Array:
    if marks is None:
        return labels
    return backend_of(labels).put(np.where(marks < 0, marks, to_host(labels)))


@public
class HDBSCAN(ReachabilityEstimator, NamedLeaves):
    """Clusters of differing densities, chosen from the hierarchy of all DBSCAN clusterings.

    The spanning tree behind the hierarchy is exact by default, and memory is linear in the rows.

    Parameters
    ----------
    min_cluster_size : int, default=5
        The fewest rows, or the least weight, in a cluster.
    min_samples : int, optional
        A row's core distance reaches this many rows, itself included. By default
        `min_cluster_size`. Larger values smooth the density and give more noise.
    cluster_selection_epsilon : float, default=0.0
        Clusters are not split at distances below this.
    max_cluster_size : int, optional
        The most rows, or the greatest weight, in a cluster that "eom" chooses.
    metric : str or callable, default="euclidean"
        Any metric of :func:`pairwise_distances`, or "precomputed": then X is a square matrix of
        distances, in which infinity or, if it is sparse, a missing entry means out of reach.
    metric_params : dict, optional
        Arguments of the metric.
    alpha : float, default=1.0
        Distances between rows are divided by this before they are compared with core distances.
    algorithm, leaf_size, copy
        Accepted as in scikit-learn or the hdbscan package, and ignored. X is never modified.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        Choose the most stable clusters (excess of mass), or the finest ones.
    allow_single_cluster : bool, default=False
        Whether all rows together may be chosen as the one cluster.
    store_centers : {"centroid", "medoid", "both"}, optional
        Which centers to compute. Medoids take time quadratic in the size of a cluster.
    approximate : bool, default=False
        Whether many wide rows may get their tree from approximate neighbors, in less than
        quadratic time.
    random_state : int or generator, optional
        Seeds the approximate search.
    calculate_probabilities : bool, default=False
        Whether ``probabilities_`` holds the table of :meth:`predict_proba`. BERTopic reads it
        there, and needs it to reduce outliers with ``strategy="probabilities"``.
    prediction_data, approx_min_span_tree, gen_min_span_tree, core_dist_n_jobs, memory
        Accepted as in the hdbscan package, and ignored. Every model can predict.
    n_jobs, xp, verbose
        As for :class:`DBSCAN`.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Clusters, numbered from the largest down; -1 is noise. Rows that hold infinity get -2, and
        those with NaN -3; they affect nothing.
    probabilities_ : array of shape (n_samples,)
        How long each row stays in its cluster, from 0 (noise) to 1 (to the end). NaN for -3.
        With `calculate_probabilities`, a share for each cluster: (n_samples, n_clusters).
    outlier_scores_ : array of shape (n_samples,)
        From 0 at a peak of density to 1 for a row that is far from all (GLOSH).
    cluster_persistence_ : array of shape (n_clusters,)
        How long a cluster's rows stay in it on average, from 0 to 1.
    exemplars_, exemplar_indices_ : lists of n_clusters arrays
        The rows at each cluster's peaks of density, and their positions in X.
    condensed_tree_ : object
        The tree of all candidate clusters, with ``to_numpy``, ``to_pandas``, ``to_networkx`` and
        ``plot``. It and the four attributes above are computed when they are read.
    core_distances_ : array of shape (n_samples,)
    linkage_matrix_ : array of shape (n_samples - 1, 4)
        The single-linkage tree under mutual reachability, in SciPy's format.
    centroids_, medoids_ : arrays of shape (n_clusters, n_features)
        As `store_centers` asks. Rows count by probability times weight. Under a geographic metric,
        a centroid is the mean on the sphere.
    n_features_in_ : int
    feature_names_in_ : array of str

    See Also
    --------
    DBSCAN : One level of the hierarchy, for a radius that you choose.
    OPTICS : An ordering of the rows that shows the same levels.

    References
    ----------
    Campello, Moulavi and Sander, "Density-based clustering based on hierarchical density
    estimates", PAKDD 2013.

    Campello, Moulavi, Zimek and Sander, "Hierarchical density estimates for data clustering,
    visualization, and outlier detection", ACM TKDD 10(1), 2015.

    Examples
    --------
    >>> from arrayclust import HDBSCAN
    >>> X = [[0.0], [0.1], [0.2], [0.3], [5.0], [5.5], [6.0], [6.5], [30.0]]
    >>> model = HDBSCAN(min_cluster_size=3).fit(X)
    >>> model.labels_.tolist()
    [0, 0, 0, 0, 1, 1, 1, 1, -1]
    >>> model.predict([[5.2], [-20.0]]).tolist()
    [1, -1]
    """

    _instead_on_dask = "DBSCAN or WaveCluster"
    _algorithms = (
        *ReachabilityEstimator._algorithms,
        *(
            "best",
            "generic",
            "prims_kdtree",
            "prims_balltree",
            "boruvka_kdtree",
            "boruvka_balltree",
        ),
    )

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: MetricLike = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
        *,
        approximate: bool = False,
        random_state: Seed = None,
        calculate_probabilities: bool = False,
        prediction_data: bool = False,
        approx_min_span_tree: bool = True,
        gen_min_span_tree: bool = False,
        core_dist_n_jobs: int | None = None,
        memory: object = None,
        xp: XpLike = None,
        verbose: bool = False,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.approximate = approximate
        self.random_state = random_state
        self.calculate_probabilities = calculate_probabilities
        self.prediction_data = prediction_data
        self.approx_min_span_tree = approx_min_span_tree
        self.gen_min_span_tree = gen_min_span_tree
        self.core_dist_n_jobs = core_dist_n_jobs
        self.memory = memory
        self.xp = xp
        self.verbose = verbose

    @fitting
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            How many rows each row stands for.

        Returns
        -------
        self
        """
        min_size = check_int("min_cluster_size", self.min_cluster_size, 2)
        size_name = "min_cluster_size" if self.min_samples is None else "min_samples"
        min_samples = check_int(size_name, getattr(self, size_name), 1)
        alpha = check_real("alpha", self.alpha, 0, closed="()")
        choice = self._checked_choice()
        search = check_flag("approximate", self.approximate), check_seed(self.random_state)
        self._check_hints()
        self._check_centers()
        check_flag("calculate_probabilities", self.calculate_probabilities)

        X, prepared, marks = self._finite_points(X, sample_weight, min_samples)
        sample = sample_of(prepared)
        check_reachable(size_name, min_samples, sample, f"({min_samples}) must be at most")
        merges, cores, weights = density_hierarchy(
            prepared.whole(), sample, min_samples, alpha, *search, marks
        )
        tree = condense(merges, cores, weights, min_size)
        selection = select_clusters(tree, weights, *choice)
        labels, probabilities, radii = selection[:3]

        self._remember(prepared, sample, labels, radii)
        self._cores = cores[sample.rows] if len(sample.weightless) else cores
        self._min_samples, self._alpha = min_samples, alpha
        self._weights = None if sample.weights is None else weights.copy()
        self._rule = min_size, *choice
        self._exemplar_rows = self._weightless_points = None
        if len(sample.weightless):
            self._weightless_points = prepared.whole().take(sample.weightless).as_floats()
        if not (prepared.is_plain or issparse(X) or prepared.metric.name == "precomputed"):
            # The model keeps these rows only in the form that the metric measures.
            rows, _ = CondensedHierarchy(tree, selection, weights).exemplars()
            self._exemplar_rows = original_rows(X, prepared, rows) if len(rows) else np.empty(0)
        put = prepared.rows.input_device.put
        self.labels_ = _marked(put(labels), marks)
        self.probabilities_ = put(
            probabilities if marks is None else np.where(marks == MISSING, np.nan, probabilities)
        )
        self.core_distances_, self.linkage_matrix_ = put(cores), put(merges)
        for name in ("centroids_", "medoids_", *_ON_DEMAND):
            self.__dict__.pop(name, None)
        if self.store_centers:
            given = self.store_centers, X, prepared.whole(), labels, probabilities * weights
            centers = centers_of(*given, latitude_first=prepared.state.get("latitude_first", True))
            self.__dict__.update({name: put(value) for name, value in centers.items()})
        if self.calculate_probabilities:
            self.probabilities_ = self.predict_proba(X if self.metric == "precomputed" else None)
        return self

    def _finite_points(
        self, X: Any, sample_weight: Any = None, min_samples: int = 0
    ) -> tuple[Any, Any, Any]:
        """`X` and its points, in which rows that are not finite have weightless stand-ins; and the
        `non_finite_labels`. A fit passes `min_samples`. Without a finite row there are no points.
        """
        fit = min_samples > 0
        try:
            return X, self._points(X, sample_weight, fit=fit), None
        except ValueError:
            marks = None if self.metric in ("precomputed", "gower") else non_finite_labels(X)
            # Where too few rows are left, the fault is a column's, and the error names it.
            if marks is None or np.count_nonzero(marks == 0) < min_samples:
                raise
        if marks.all():
            self._check_columns(X, fit=False)
            return X, None, marks
        given = check_weights(sample_weight, len(marks))
        weights = (marks == 0) * (1.0 if given is None else to_host(given))
        X = with_stand_ins(X, marks)
        return X, self._points(X, weights if fit else None, fit=fit), marks

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags

    @needs_fit
    def predict(self, X: ArrayLike) -> Array:
        """Give each row the cluster that it would join, or -1. The clusters do not change.

        A row gets a core distance among the fitted rows. It joins its neighbor of least mutual
        reachability, if that is less than the distance at which the neighbor's cluster splits off.
        On the fitted rows, this reproduces `labels_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            New rows or, with ``metric="precomputed"``, their distances to the fitted rows.

        Returns
        -------
        labels : array of shape (n_samples,)
        """
        _, prepared, marks = self._finite_points(X)
        if prepared is None:
            return backend_of(X).put(marks)
        fitted, density = self._fitted(self._fitted_points, prepared), self._density()
        found = prepared.map(_label_block, fitted, density, self._fitted_labels, self._radii)
        return _marked(found, marks)

    @needs_fit
    def predict_proba(self, X: ArrayLike | None = None) -> Array:
        """How strongly each row belongs to each cluster. Noise gets its shares too.

        A row's shares sum to its strength of membership, which for a clustered row of the fit is
        its ``probabilities_``; the rest is noise. A share falls with the distance to the cluster's
        nearest exemplar and with the height at which the row joins the cluster. Unless the row is
        noise, its greatest share is that of its label.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features), optional
            As for :meth:`predict`. By default, the fitted rows.

        Returns
        -------
        array of shape (n_samples, n_clusters)

        Examples
        --------
        >>> from arrayclust import HDBSCAN
        >>> X = [[0.0], [0.1], [0.2], [0.3], [5.0], [5.5], [6.0], [6.5]]
        >>> HDBSCAN(3).fit(X).predict_proba([[5.5], [3.0]]).round(2).tolist()
        [[0.0, 1.0], [0.05, 0.35]]
        """
        hierarchy = self._hierarchy()
        rows = np.flatnonzero(hierarchy.weights)
        prepared, marks = (None, None) if X is None else self._finite_points(X)[1:]
        if prepared is None and marks is not None:
            return backend_of(X).put(np.zeros((len(marks), len(self._radii))))
        n, k = len(hierarchy.weights), len(self._radii)
        if not is_dask(X):  # its table stays lazy
            n = n if prepared is None else prepared.rows.n_rows
            advice = "Pass a slice of X at a time, or raise min_cluster_size."
            require_memory(12 * n * k, f"A table of {n:,} rows by {k:,} clusters", advice)
        if prepared is not None:
            fitted = self._fitted(self._fitted_points, prepared)
            exemplars = Exemplars(hierarchy, fitted.points)
            shares = prepared.map(_membership_block, fitted, self._density(), rows, exemplars)
            if marks is None:
                return shares
            return shares * backend_of(shares).put(1.0 * (marks == 0))[:, None]
        points = self._all_points(hierarchy.weights)
        exemplars = Exemplars(hierarchy, points if len(rows) == n else points.take(rows))
        found = memberships(exemplars, points, np.arange(n), hierarchy.tree.exit)
        return backend_of(self.labels_).put(found)

    @cached_property
    @needs_fit
    def outlier_scores_(self) -> Array:
        """One less each row's density over the greatest in the last cluster that it is part of."""
        return backend_of(self.labels_).put(self._hierarchy().outlier_scores())

    @cached_property
    @needs_fit
    def cluster_persistence_(self) -> Array:
        """Each cluster's stability per row, as a share of the greatest density of all."""
        return backend_of(self.labels_).put(self._hierarchy().persistence())

    @cached_property
    @needs_fit
    def exemplar_indices_(self) -> list[Array]:
        """For each cluster, the positions of the rows that stay to the end of its leaves."""
        rows, starts = self._hierarchy().exemplars()
        return [backend_of(self.labels_).put(part) for part in np.split(rows, starts)[1:]]

    @cached_property
    @needs_fit
    def exemplars_(self) -> list[Array]:
        """For each cluster, the rows at its ``exemplar_indices_``."""
        hierarchy = self._hierarchy()
        (rows, starts), found = hierarchy.exemplars(), self._exemplar_rows
        if found is None:
            if not self._holds_own_rows():
                raise AttributeError(
                    "This model does not hold its rows as they were given: they were sparse or "
                    "distances, or it was saved in a format before 3. Take them from X by "
                    "exemplar_indices_."
                )
            found = to_host(self._fitted_points)[hierarchy.among_weighted(rows)]
        parts = np.split(np.array(to_host(found)), starts)[1:]
        return parts if found.dtype == object else [*map(backend_of(self.labels_).put, parts)]

    @property
    @needs_fit
    def condensed_tree_(self) -> CondensedHierarchy:
        """The tree of all candidate clusters."""
        return self._hierarchy()

    def _hierarchy(self) -> CondensedHierarchy:
        """What `fit` read off the linkage matrix, which is quicker to redo than to store."""
        merges, cores = to_host(self.linkage_matrix_), to_host(self.core_distances_)
        weights = np.ones(len(cores)) if self._weights is None else self._weights
        min_size, choice = self._rule[0], self._rule[1:]
        tree = condense(np.ascontiguousarray(merges), cores, weights, min_size)
        selection = select_clusters(tree, weights, *choice)
        if not np.array_equal(selection.labels[weights > 0], self._fitted_labels):
            raise NotFittedError(
                "This model's clusters no longer follow from its hierarchy: linkage_matrix_ or "
                "core_distances_ was changed, or it was saved in a format before 3 with other "
                "rules or parameters than now. Fit it again."
            )
        return CondensedHierarchy(tree, selection, weights)

    def _all_points(self, weights: np.ndarray) -> Points:
        """The fitted rows, with those of weight zero in their places."""
        stored, state, others = self._fitted_points, self._metric_state, self._weightless_points
        if state["name"] == "precomputed" or (others is None and not weights.all()):
            raise ValueError(
                "Pass the fitted X to predict_proba: a model does not keep precomputed distances, "
                "nor did it keep rows of weight zero in formats before 3."
            )
        if others is not None:
            by_row = np.argsort(np.argsort(weights == 0, kind="stable"))
            stored = np.vstack([to_host(stored), to_host(others)])[by_row]
        backend = HOST if "sparse" in state else self._backend(stored, fit=False)
        return stored_points(backend.put(stored), state)

    def _holds_own_rows(self) -> bool:
        rows, state = as_rows(self._fitted_points[:1], None, HOST, finite=False), self._metric_state
        is_plain = Prepared(rows, fitted_metric(state), state, Points).is_plain
        return is_plain and state["name"] != "precomputed"

    def _density(self) -> Density:
        given = self._weights
        weights = np.broadcast_to(1.0, len(self._cores)) if given is None else given[given > 0]
        return Density(self._cores, weights, self._min_samples, self._alpha)

    def _work(self, n: float, d: float, fit: bool) -> Work:
        return search_work(n, d) if fit and self.approximate is not True else Work()

    def _migrate(self, found: int) -> None:
        super()._migrate(found)
        if found < 2 and hasattr(self, "_radii"):
            # Those radii bound the distance to the nearest row, and no core distance.
            self._cores, self._min_samples, self._alpha = np.zeros(len(self._fitted_labels)), 1, 1.0
        if found < 3 and hasattr(self, "_radii"):
            self._exemplar_rows = self._weightless_points = None
            self._rule = (
                self.min_cluster_size,
                self.cluster_selection_method,
                self.cluster_selection_epsilon,
                self.max_cluster_size or math.inf,
                self.allow_single_cluster,
            )

    @needs_fit
    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Array:
        """The labels of DBSCAN without its border rows, from the fitted hierarchy.

        Parameters
        ----------
        cut_distance : float
            Rows are joined if their mutual reachability is below this.
        min_cluster_size : int, default=5
            Smaller groups are noise.

        Returns
        -------
        labels : array of shape (n_samples,)
        """
        height = check_real("cut_distance", cut_distance, 0, closed="[]")
        min_size = check_int("min_cluster_size", min_cluster_size, 1)
        merges = to_host(self.linkage_matrix_)
        weights = np.ones(len(merges) + 1) if self._weights is None else self._weights
        found, fitted = cut_at(merges, weights, height, min_size), to_host(self.labels_)
        return backend_of(self.labels_).put(np.where(fitted < -1, fitted, found))

    def _checked_choice(self) -> tuple[str, float, float, bool]:
        method, limit = self.cluster_selection_method, self.max_cluster_size
        return (
            check_choice("cluster_selection_method", method, ("eom", "leaf")),
            check_real("cluster_selection_epsilon", self.cluster_selection_epsilon, 0),
            math.inf if limit is None else check_int("max_cluster_size", limit, 1),
            check_flag("allow_single_cluster", self.allow_single_cluster),
        )

    def _check_centers(self) -> None:
        check_choice("store_centers", self.store_centers, (None, "centroid", "medoid", "both"))
        if self.store_centers and self.metric in ("precomputed", "gower"):
            source = "metric='gower'" if self.metric == "gower" else "a precomputed distance matrix"
            raise ValueError(
                f"Cannot store centers when using {source}. store_centers needs rows of "
                "coordinates: pass store_centers=None."
            )
