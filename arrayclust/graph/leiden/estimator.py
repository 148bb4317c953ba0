"""Leiden: the communities of a neighbor graph, or of a given one."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, diags_array
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from arrayclust._core.backend import Array, XpLike, backend_of, to_host
from arrayclust._core.estimator import fitting, needs_fit, public
from arrayclust._core.inputs import check_weights
from arrayclust._core.params import (
    ParameterError,
    Seed,
    check_choice,
    check_cluster_count,
    check_flag,
    check_int,
    check_real,
    check_seed,
)
from arrayclust._core.work import Work, search_work
from arrayclust._neighbors import NeighborsEstimator
from arrayclust._neighbors.lists import Approximate
from arrayclust.distances import MetricLike, Points
from arrayclust.distances.prepared import empty_rows
from arrayclust.graph.adjacency import as_sparse, check_affinities, heaviest_labels, undirected
from arrayclust.graph.leiden.communities import leiden
from arrayclust.graph.similarity import bridged, edges_to, neighbor_graph


@public
class Leiden(ClusterMixin, NeighborsEstimator):
    """Communities of the graph that links each row to its nearest neighbors.

    The method of choice for embeddings. It finds the number of clusters, leaves no row as noise,
    and every community is connected. It is a heuristic for the greatest modularity.

    Parameters
    ----------
    n_clusters : int, optional
        Give exactly this many communities. It cannot be combined with a numeric `resolution`.
    resolution : float or "auto", optional
        Higher values give more and smaller communities. "auto" takes the resolution around which
        they change least. The default is "auto" for rows, and the customary 1 for a given graph.
    n_neighbors : int, default=15
        How many others each row links to, but at most half of them. Equal rows count as one.
    metric : str or callable, default="euclidean"
        Any metric of :func:`pairwise_distances`, or "precomputed" for a square matrix of
        distances, which may be sparse. For embeddings not of length one, consider "cosine".
    metric_params : dict, optional
        Arguments of the metric.
    affinity : {"nearest_neighbors", "precomputed"}, default="nearest_neighbors"
        With "precomputed", X is a sparse or dense matrix of edge weights, none of them negative.
        A directed graph is averaged with its transpose. A node without edges is a community.
    approximate : bool or "auto", default="auto"
        Whether the neighbor search may miss a few neighbors; "auto" where that saves seconds.
    n_iterations : int, default=2
        How often the algorithm runs, each time from the last result; -1 until nothing changes.
    random_state : int or generator, optional
        A seed gives the same labels on any number of threads.
    n_jobs, xp, verbose
        As for :class:`DBSCAN`. Only the neighbor search can run on a GPU.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Communities, numbered from the largest down. Only a row that cannot be compared, such as a
        zero vector under "cosine", gets -1.
    n_clusters_ : int
    resolution_ : float
        The resolution that was given, chosen or found for `n_clusters`.
    modularity_ : float
        The modularity of the communities at `resolution_`.
    n_features_in_ : int
    feature_names_in_ : array of str

    See Also
    --------
    SpectralClustering : Cuts a graph into a few parts by its eigenvectors.
    HDBSCAN : Also finds the number of clusters, and leaves sparse regions as noise.

    References
    ----------
    Traag, Waltman and van Eck, "From Louvain to Leiden: guaranteeing well-connected communities",
    Scientific Reports 9, 2019.

    Examples
    --------
    >>> from arrayclust import Leiden
    >>> X = [[0.0], [0.1], [0.2], [0.3], [5.0], [5.1], [5.2], [5.3]]
    >>> model = Leiden(random_state=0).fit(X)
    >>> model.labels_.tolist()
    [0, 0, 0, 0, 1, 1, 1, 1]
    >>> model.predict([[4.0]]).tolist()
    [1]
    """

    _takes_incomplete_distances = _takes_sparse_rows = True

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        resolution: float | Literal["auto"] | None = None,
        n_neighbors: int = 15,
        metric: MetricLike = "euclidean",
        metric_params: dict[str, Any] | None = None,
        affinity: str = "nearest_neighbors",
        approximate: Approximate = "auto",
        n_iterations: int = 2,
        random_state: Seed = None,
        n_jobs: int | None = None,
        xp: XpLike = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.resolution = resolution
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.metric_params = metric_params
        self.affinity = affinity
        self.approximate = approximate
        self.n_iterations = n_iterations
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.xp = xp
        self.verbose = verbose

    @fitting
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the communities.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows or, with ``affinity="precomputed"``, the adjacency matrix.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            How many rows each row stands for. Rows of weight zero are labeled as new ones are.

        Returns
        -------
        self
        """
        options, rng = self._checked_options(), check_seed(self.random_state)
        self._n_neighbors, self._approximate = self.n_neighbors, self.approximate
        if self.affinity == "precomputed":
            labels = self._fit_graph(X, sample_weight, rng, options)
        else:
            labels = self._fit_rows(X, sample_weight, rng, options)
        self.labels_, self.n_clusters_ = backend_of(X).put(labels), int(labels.max()) + 1
        return self

    def _fit_graph(
        self, X: Any, sample_weight: Any, rng: np.random.RandomState, options: dict[str, Any]
    ) -> np.ndarray:
        self._backend(X, fit=True)
        adjacency = whole = as_sparse(undirected(check_affinities(X, square=True)))
        self._check_columns(X, fit=True)
        n, given = whole.shape[0], check_weights(sample_weight, whole.shape[0])
        self._sizes = sizes = np.ones(n) if given is None else to_host(given).copy()
        if given is not None:
            scaling = diags_array(sizes / sizes.max(), format="csr")[sizes > 0]
            adjacency = scaling @ whole @ scaling.T
        self._fitted_points, self._fitted_labels = None, np.full(n, -1, np.int64)
        self._fitted_labels[sizes > 0] = self._communities(
            adjacency, sizes[sizes > 0], rng, options
        )
        labels = self._fitted_labels.copy()
        if not sizes.all():
            labels[sizes == 0] = self._votes(whole[sizes == 0])
        return labels

    def _fit_rows(
        self, X: Any, sample_weight: Any, rng: np.random.RandomState, options: dict[str, Any]
    ) -> np.ndarray:
        prepared = self._points(X, sample_weight, fit=True)
        whole, given = prepared.whole(), prepared.rows.whole().weights
        weights = np.ones(len(whole)) if given is None else to_host(given)
        is_empty = empty_rows(X, prepared)
        is_comparable = np.ones(len(whole), bool) if is_empty is None else ~is_empty
        if not len(rows := np.flatnonzero(is_comparable & (weights > 0))):
            raise ValueError(f"Every row of X is zero or empty under metric={self.metric!r}.")
        points = whole if len(rows) == len(whole) else whole.take(rows)
        search: dict[str, Any] = {"rng": rng, "approximate": self.approximate}
        graph = neighbor_graph(points, self.n_neighbors, weights=weights[rows], **search)
        if self.n_clusters is not None:
            check_cluster_count(self.n_clusters, len(whole), len(whole) - len(rows))
            if self.n_clusters > len(graph.points):
                raise ValueError(
                    f"n_clusters={self.n_clusters}, but X has only {len(graph.points)} distinct "
                    "rows. Lower n_clusters."
                )
            graph = graph._replace(adjacency=bridged(graph, self.n_clusters, **search))
        self._fitted_labels = self._communities(graph.adjacency, graph.sizes, rng, options)
        labels = np.full(len(whole), -1, np.int64)
        labels[rows] = self._fitted_labels[graph.nodes]
        points = graph.points
        self._sizes = graph.sizes
        del graph  # before X is copied
        if len(weightless := np.flatnonzero(is_comparable & (weights == 0))):
            labels[weightless] = self._labels_near(points, whole.take(weightless))
        stored, is_shared = points.as_floats(), points is whole and prepared.is_plain
        self._fitted_points = backend_of(stored).xp.asarray(stored, copy=is_shared or None)
        return labels

    def _communities(
        self,
        graph: csr_array,
        sizes: np.ndarray,
        rng: np.random.RandomState,
        options: dict[str, Any],
    ) -> np.ndarray:
        if self.n_clusters is not None:
            check_cluster_count(self.n_clusters, len(sizes))
        labels, self.resolution_, self.modularity_ = leiden(graph, rng, sizes=sizes, **options)
        return labels

    @needs_fit
    def predict(self, X: ArrayLike) -> Array:
        """Give each row the community to which its edges would be heaviest.

        A row that equals a fitted one gets its label, and one without edges gets -1.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            New rows or, if the fit took a precomputed matrix, their affinities or distances to the
            fitted rows.

        Returns
        -------
        labels : array of shape (n_samples,)
        """
        if self._fitted_points is None:
            edges = as_sparse(check_affinities(X, square=False))
            self._check_columns(X, fit=False)
            return backend_of(X).put(self._votes(edges))
        prepared = self._points(X, fit=False)
        labels = self._labels_near(prepared.targets(self._fitted_points), prepared.whole())
        if (is_empty := empty_rows(X, prepared)) is not None:
            labels[is_empty] = -1
        return prepared.rows.input_device.put(labels)

    def _labels_near(self, points: Points, queries: Points) -> np.ndarray:
        return self._votes(edges_to(points, queries, self._n_neighbors, self._approximate))

    def _votes(self, edges: csr_array) -> np.ndarray:
        return heaviest_labels(edges, self._fitted_labels, self._sizes)

    def _checked_options(self) -> dict[str, Any]:
        check_choice("affinity", self.affinity, ("nearest_neighbors", "precomputed"))
        check_int("n_neighbors", self.n_neighbors, 1)
        if self.approximate != "auto":
            check_flag("approximate", self.approximate)
        if not check_int("n_iterations", self.n_iterations, -1):
            raise ParameterError("n_iterations", "a positive integer or -1", self.n_iterations)
        resolution = self.resolution
        if resolution is None:
            resolution = 1.0 if self.affinity == "precomputed" else "auto"
        elif isinstance(resolution, str):
            check_choice("resolution", resolution, ("auto",))
        elif self.n_clusters is not None:
            raise ValueError("Give either n_clusters or resolution, and leave the other None.")
        else:
            resolution = check_real("resolution", resolution, 0)
        n_clusters = (
            None if self.n_clusters is None else check_int("n_clusters", self.n_clusters, 1)
        )
        return {
            "resolution": resolution,
            "n_clusters": n_clusters,
            "n_iterations": self.n_iterations,
        }

    def _work(self, n: float, d: float, fit: bool) -> Work:
        return search_work(n, d) if fit and self.affinity != "precomputed" else Work()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.affinity == "precomputed":
            tags.input_tags.pairwise = tags.input_tags.positive_only = True
        return tags
