"""Agglomerative nesting."""

import math
from collections.abc import Callable
from inspect import signature
from typing import Any, Self

from numpy.typing import ArrayLike
from scipy.sparse import issparse

from arrayclust._core.backend import HOST, XpLike, to_host
from arrayclust._core.estimator import fitting, public
from arrayclust._core.memory import require_memory
from arrayclust._core.params import Seed, check_choice, check_flag, check_real, check_seed
from arrayclust.distances import MetricLike, Prepared
from arrayclust.distances.names import parse_metric
from arrayclust.distances.prepared import learn_points
from arrayclust.distances.sparse import densified
from arrayclust.hierarchy.agnes.agglomerate import LINKAGES, agglomerate
from arrayclust.hierarchy.agnes.connectivity import check_connectivity
from arrayclust.hierarchy.agnes.kernels.cpu import CENTER_LINKAGES
from arrayclust.hierarchy.tree import TreeEstimator, clusters_left


def _gives_matrix(metric: Any) -> bool:
    """Whether `metric` is a function of all rows, as in scikit-learn, and not of two."""
    try:
        parameters = signature(metric).parameters.values() if callable(metric) else ()
    except ValueError:  # a compiled function
        return False
    needed = [p for p in parameters if p.default is p.empty and p.kind < p.KEYWORD_ONLY]
    return len(needed) == 1 and needed[0].kind != needed[0].VAR_POSITIONAL


@public
class AGNES(TreeEstimator):
    """Agglomerative clustering: merge the two nearest clusters until one is left.

    ``AgglomerativeClustering`` is a second name for this class.

    Parameters
    ----------
    n_clusters : int or None, default=2
        How many clusters ``labels_`` has. It must be None if `distance_threshold` is given.
    metric : str or callable, default="euclidean"
        Any metric of :func:`pairwise_distances`, or "precomputed": then X is a square matrix of
        distances, in which infinity or, if it is sparse, a missing entry means out of reach.
        Ward's, centroid and median linkage take "euclidean", or precomputed Euclidean distances.
        A function with one required argument is given X, and returns the matrix of distances.
    metric_params : dict, optional
        Parameters of the metric, such as ``p`` for "minkowski".
    linkage : str, default="ward"
        The distance between two clusters:

        - "single", "complete", "average": the least, greatest or mean distance between their rows.
        - "weighted": after a merge, the mean of the two parts' distances, whatever their sizes.
        - "centroid": the distance between their means.
        - "median": as "centroid", but a merged cluster is centered midway between its parts.
        - "ward": the square root of twice the rise in the sum of squared errors.
    distance_threshold : float, optional
        Clusters at this distance or more are not merged in ``labels_``.
    connectivity : sparse matrix, array-like or callable, optional
        A square matrix that is nonzero for neighboring rows, or a function of X that gives one.
        Only clusters with neighboring rows may merge, until each component is one cluster.
    memory, compute_full_tree, compute_distances
        Accepted for scikit-learn's sake. The whole tree and its heights are always computed.
    approximate : bool, default=False
        For single linkage only: allow a tree that is built on approximate neighbors, which is
        several times as quick for many wide rows. Every height is a true distance between two
        rows, but a few are too great. It is exact with `connectivity`, and wherever
        :class:`KNeighborsTransformer` is.
    random_state : int, generator or None, default=None
        The seed of the approximate search.
    xp : module, str or None, default=None
        Where to compute distances: an array module, its name, "auto", or None for where X is.
    n_jobs : int, optional
        The number of threads; by default, all usable CPUs.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row.
    n_clusters_ : int
        The number of clusters in ``labels_``.
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
        The tree, as ``scipy.cluster.hierarchy.linkage`` gives it.
    children_ : ndarray of shape (n_samples - 1, 2)
        The two nodes of each merge. Rows are nodes, and merge ``i`` makes node ``n_samples + i``.
    distances_ : ndarray of shape (n_samples - 1,)
        The height of each merge. Under centroid and median linkage, or with `connectivity`, it
        may be less than the one before. It is infinite between clusters that are out of reach.
    coefficient_ : float
        The agglomerative coefficient, from 0 for no structure to 1.
    n_leaves_ : int
        The number of rows.
    n_connected_components_ : int
        The number of components of `connectivity`, or 1 without it.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    See Also
    --------
    DIANA : The same kind of tree, built from the top down.
    HDBSCAN : Single linkage that allows for density and noise.

    References
    ----------
    L. Kaufman and P. J. Rousseeuw, *Finding Groups in Data*, chapter 5, 1990.

    G. N. Lance and W. T. Williams, "A general theory of classificatory sorting strategies: 1.
    Hierarchical systems", *The Computer Journal* 9(4), 1967.

    Examples
    --------
    >>> from arrayclust import AGNES
    >>> X = [[0, 0], [0, 1], [6, 0], [6, 2], [9, 6]]
    >>> model = AGNES(n_clusters=2, linkage="single").fit(X)
    >>> model.labels_
    array([1, 1, 0, 0, 0])
    >>> model.distances_
    array([1., 2., 5., 6.])
    >>> model.cut(n_clusters=3)
    array([1, 1, 0, 0, 2])
    """

    _instead_on_dask = "KMeans with many clusters, and then AGNES on its centers"
    _numbers_by_heap = True

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: MetricLike = "euclidean",
        metric_params: dict[str, Any] | None = None,
        linkage: str = "ward",
        distance_threshold: float | None = None,
        connectivity: ArrayLike | Callable[..., ArrayLike] | None = None,
        memory: object = None,
        compute_full_tree: bool | str = "auto",
        compute_distances: bool = False,
        approximate: bool = False,
        random_state: Seed = None,
        xp: XpLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.connectivity = connectivity
        self.memory = memory
        self.compute_full_tree = compute_full_tree
        self.compute_distances = compute_distances
        self.approximate = approximate
        self.random_state = random_state
        self.xp = xp
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Build the whole tree, and cut it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            With ``metric="precomputed"``, a square matrix of distances.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            A row counts as so many copies. One of weight zero follows its nearest other row.

        Returns
        -------
        self
        """
        self._check_parameters()
        prepared = self._points(self._with_coordinates(X), sample_weight, fit=True)
        rows = prepared.rows
        self._keep_rows(prepared)
        if self.n_clusters is not None:
            self._count_clusters()  # to refuse a wrong one before the work
        graph = self.connectivity(X) if callable(self.connectivity) else self.connectivity
        graph = None if self.connectivity is None else check_connectivity(graph, rows.n_rows)
        rng = check_seed(self.random_state) if self.approximate else None
        self._merges, self.n_connected_components_, self._strays = agglomerate(
            prepared.whole(), self.linkage, self._masses, graph, self._has_gaps(), rng
        )
        self._keep_labels(self._cut_labels(self._count_clusters()), rows.input_device)
        self._warn_of_infinite_merges()
        return self

    def _points(self, X: Any, sample_weight: Any = None, *, fit: bool) -> Prepared:
        if not _gives_matrix(self.metric):
            return super()._points(X, sample_weight, fit=fit)
        if not fit:
            raise ValueError("To measure rows after the fit, metric must take two rows, not all X.")
        self._check_columns(X, fit=True)
        function: Any = self.metric
        matrix = function(X if issparse(X) else to_host(X), **(self.metric_params or {}))
        points = learn_points(matrix, sample_weight, HOST, "precomputed", incomplete=True)
        self._metric_state = points.state
        return points

    def _with_coordinates(self, X: Any) -> Any:
        """`X`, made dense if the linkage needs centers."""
        if self.linkage not in CENTER_LINKAGES or not issparse(X) or self.metric == "precomputed":
            return X
        require_memory(
            32 * math.prod(X.shape),
            f"linkage={self.linkage!r}, which makes sparse X dense,",
            "linkage='average', 'complete', 'weighted' and 'single' keep it sparse.",
        )
        return densified(X)

    def _check_parameters(self) -> None:
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold has to be set. To use "
                "distance_threshold, pass n_clusters=None."
            )
        if self.distance_threshold is not None:
            check_real("distance_threshold", self.distance_threshold, 0, closed="[]")
        linkage = check_choice("linkage", self.linkage, LINKAGES)
        check_seed(self.random_state)
        if check_flag("approximate", self.approximate) and linkage != "single":
            raise ValueError(
                f"approximate=True needs linkage='single', but linkage={linkage!r}. For many rows, "
                "fit KMeans with many clusters, and then AGNES on its centers."
            )
        name = parse_metric(self.metric, self.metric_params, None)[0]
        if linkage in CENTER_LINKAGES and name not in ("euclidean", "precomputed"):
            raise ValueError(
                f"linkage={linkage!r} can only work with Euclidean distances between vectors, but "
                f"metric={self.metric!r}. Use linkage='average', 'complete', 'weighted' or "
                "'single' with this metric."
            )

    def _count_clusters(self) -> int:
        if self.n_clusters is not None:
            return super()._count_clusters()
        too_high = self._merges[self._count_weightless() :, 2] >= self.distance_threshold
        # Along a graph heights can fall, and there scikit-learn counts the high ones.
        return clusters_left(too_high) if self.connectivity is None else int(too_high.sum()) + 1


AgglomerativeClustering = AGNES
