"""Spectral clustering, with scikit-learn's interface."""

import math
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn.base import ClusterMixin
from sklearn.metrics.pairwise import kernel_metrics
from sklearn.utils import Tags

from arrayclust._core.backend import Array, XpLike, backend_of, to_host
from arrayclust._core.boundary import takes_tensors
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
from arrayclust._core.threads import spans
from arrayclust._core.work import Work, search_work
from arrayclust._neighbors import NeighborsEstimator
from arrayclust._neighbors.lists import Approximate
from arrayclust.distances import MetricLike, Points, learn_points
from arrayclust.graph.adjacency import Affinities, check_affinities, heaviest_labels, undirected
from arrayclust.graph.similarity import edges_to
from arrayclust.graph.spectral import affinity as affinities
from arrayclust.graph.spectral.assignment import METHODS, assign_labels
from arrayclust.graph.spectral.embedding import spectral_embedding

_BY_DISTANCE = ("rbf", "nearest_neighbors", "precomputed_nearest_neighbors")
_MORE_EDGES = {"rbf": "lower gamma or rescale X", "nearest_neighbors": "raise n_neighbors"}
# An eigenvector whose eigenvalue in the random walk is this small says nothing about new rows.
_LEAST_EIGENVALUE = 1e-10


@public
class SpectralClustering(ClusterMixin, NeighborsEstimator):
    """Cuts a graph of the rows where it is thinnest, by the eigenvectors of its Laplacian.

    It finds a known number of clusters of any shape. With ``affinity="nearest_neighbors"``, memory
    is linear in the rows; the default kernel needs 17 bytes for each pair.

    Parameters
    ----------
    n_clusters : int, default=8
    eigen_solver : {"arpack", "lobpcg", "amg"}, optional
        Accepted as in scikit-learn, and ignored.
    n_components : int, optional
        The number of eigenvectors; by default `n_clusters`.
    random_state : int or generator, optional
    n_init : int, default=10
        The number of starts of k-means.
    gamma : float, default=1.0
        The coefficient of the kernel. It depends on the units of X.
    affinity : str or callable, default="rbf"
        "rbf" for ``exp(-gamma * distance**2)``; "nearest_neighbors"; "precomputed" for a matrix of
        edge weights, none of them negative; "precomputed_nearest_neighbors" for one of distances;
        or any kernel of scikit-learn's ``pairwise_kernels``, whose negative values make no edge.
        A directed graph is averaged with its transpose.
    n_neighbors : int, default=10
        The neighbors of a row, itself included, in a neighbor graph and in `predict`.
    eigen_tol : float or "auto", default="auto"
        A bound on the eigenvectors' residuals. They always end far below the gap in the spectrum.
    assign_labels : {"kmeans", "discretize", "cluster_qr"}, default="kmeans"
        How eigenvectors become labels. The last two give a cluster for each eigenvector.
    degree : float, default=3
    coef0 : float, default=1
        Parameters of the polynomial and sigmoid kernels.
    kernel_params : dict, optional
        Arguments of a callable `affinity`.
    metric : str or callable, default="euclidean"
        The distance for "rbf" and "nearest_neighbors": any of :func:`pairwise_distances`.
    metric_params : dict, optional
        Arguments of the metric.
    approximate : bool or "auto", default=False
        Whether the neighbor search may miss a few neighbors; "auto" where that saves seconds.
    n_jobs, xp, verbose
        As for :class:`DBSCAN`. Only distances and the neighbor search can run on a GPU.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
    affinity_matrix_ : ndarray or sparse matrix of shape (n_samples, n_samples)
        It is on the host.
    eigenvalues_ : array of shape (n_components,)
        The lowest of the normalized Laplacian. A jump after the k-th suggests k clusters.
    n_features_in_ : int
    feature_names_in_ : array of str

    See Also
    --------
    Leiden : Finds the number of clusters, and is quicker when there are many.

    Notes
    -----
    If the graph has `n_clusters` connected components or more, the largest are the clusters. Rows
    of the others, and rows without edges, are labeled by their nearest rows or, if the affinity
    has no distances, join the smallest cluster.

    References
    ----------
    Shi and Malik, "Normalized cuts and image segmentation", PAMI 2000. Yu and Shi, "Multiclass
    spectral clustering", ICCV 2003. Damle, Minden and Ying, "Simple, direct and efficient multi-way
    spectral clustering", 2019.

    Examples
    --------
    >>> from arrayclust import SpectralClustering
    >>> X = [[1, 1], [2, 1], [1, 0], [4, 7], [3, 5], [3, 6]]
    >>> model = SpectralClustering(2, random_state=0).fit(X)
    >>> (model.labels_ == model.labels_[0]).tolist()
    [True, True, True, False, False, False]
    >>> (model.predict([[1, 2], [4, 6]]) == model.labels_[0]).tolist()
    [True, False]
    """

    _takes_sparse_rows = _takes_incomplete_distances = True
    eigenvalues_: Array
    _kernel: tuple[affinities.Kernel, dict[str, Any]] | None
    _extension: tuple[np.ndarray, np.ndarray, np.ndarray] | None

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: Seed = None,
        n_init: int = 10,
        gamma: float = 1.0,
        affinity: affinities.Kernel = "rbf",
        n_neighbors: int = 10,
        eigen_tol: float | str = "auto",
        assign_labels: str = "kmeans",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        metric: MetricLike = "euclidean",
        metric_params: dict[str, Any] | None = None,
        approximate: Approximate = False,
        n_jobs: int | None = None,
        xp: XpLike = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.eigen_solver = eigen_solver
        self.n_components = n_components
        self.random_state = random_state
        self.n_init = n_init
        self.gamma = gamma
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.eigen_tol = eigen_tol
        self.assign_labels = assign_labels
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.metric = metric
        self.metric_params = metric_params
        self.approximate = approximate
        self.n_jobs = n_jobs
        self.xp = xp
        self.verbose = verbose

    @fitting
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows, or the square matrix that `affinity` names.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            How many rows each row stands for. An edge counts the product of its ends' weights.
            Rows of weight zero are labeled as new ones are.

        Returns
        -------
        self
        """
        self._check_parameters()
        rng, self._search = check_seed(self.random_state), (self.n_neighbors, self.approximate)
        self._kernel, self._fitted_points, self._extension = None, None, None
        points, matrix = self._read(X)
        n = len(points) if matrix is None else matrix.shape[0]
        given = check_weights(sample_weight, n)
        self._sizes = sizes = np.ones(n) if given is None else to_host(given).copy()
        check_cluster_count(self.n_clusters, n, int((sizes == 0).sum()))
        if matrix is None:
            matrix = self._graph_of(points, sizes > 0, rng)
        labels = self._cut(matrix, None if given is None else sizes, rng, points is None)
        self._fitted_labels, rest = labels, np.flatnonzero(labels < 0)
        if points is not None:
            kept = np.flatnonzero(labels >= 0)
            stored = (fitted := points.take(kept)).as_floats()
            self._fitted_points = stored
            self._fitted_labels = labels[kept]
            self._sizes = sizes[kept]
            if len(rest):
                labels[rest] = self._labels_near(fitted, points.take(rest))
        elif len(rest):
            labels[rest] = self._extended(matrix[rest])
        labels[labels < 0] = np.argmin(np.bincount(labels[labels >= 0], sizes[labels >= 0]))
        self.affinity_matrix_ = csr_matrix(matrix) if issparse(matrix) else matrix
        put = backend_of(X).put
        self.labels_, self.eigenvalues_ = put(labels.copy()), put(self.eigenvalues_)
        return self

    def _read(self, X: Any) -> tuple[Any, Affinities | None]:
        """Points if the affinity comes from their distances, and otherwise the matrix itself."""
        if self.affinity in _BY_DISTANCE[:2]:
            return self._points(X, fit=True).whole(), None
        backend, points, matrix = self._backend(X, fit=True), None, None
        if self.affinity == "precomputed_nearest_neighbors":
            prepared = learn_points(X, None, backend, "precomputed", incomplete=True)
            points, self._metric_state = prepared.whole(), prepared.state
        elif self.affinity == "precomputed":
            matrix = undirected(check_affinities(X, square=True))
        else:
            params = dict(self.kernel_params or {})
            if not callable(self.affinity):
                params |= {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
            self._kernel, self._kernel_rows = (self.affinity, params), affinities.kernel_rows(X)
            affinities.require_dense(self._kernel_rows.shape[0])
            matrix = undirected(
                affinities.kernel_affinities(self._kernel_rows, None, *self._kernel)
            )
        self._check_columns(X, fit=True)
        return points, matrix

    def _graph_of(
        self, points: Points, counts: np.ndarray, rng: np.random.RandomState
    ) -> Affinities:
        if self.affinity == "rbf":
            return affinities.gaussian_affinities(points, self.gamma)
        if counts.all():
            return affinities.connectivity(points, self.n_neighbors, rng, self.approximate)
        rows, n = np.flatnonzero(counts), len(counts)
        inner = self._graph_of(points.take(rows), counts[rows], rng).tocoo()
        return csr_array((inner.data, (rows[inner.row], rows[inner.col])), (n, n))

    def _cut(
        self,
        matrix: Affinities,
        weights: np.ndarray | None,
        rng: np.random.RandomState,
        extends: bool,
    ) -> np.ndarray:
        """Labels, which are -1 for the nodes that the embedding leaves out."""
        k, counts = self.n_clusters, self._sizes > 0
        n_components = self.n_components or k
        tol = math.inf if isinstance(self.eigen_tol, str) else self.eigen_tol
        vectors, values = spectral_embedding(matrix, max(n_components, k), rng, weights, tol)
        rows, self.eigenvalues_ = np.flatnonzero(vectors.any(axis=1)), values[:n_components]
        advice = _MORE_EDGES.get(str(self.affinity), "add edges")
        if len(rows) < k and k > 1:
            raise ValueError(
                f"Only {len(rows)} rows have any affinity to another, too few for n_clusters={k}. "
                f"To connect more, {advice}."
            )
        if len(rows) and (len(rows) < counts.sum() or not values[1:].all()):
            warnings.warn(
                "Graph is not fully connected, so the clusters follow its largest components. If "
                f"that is not wanted, {advice}.",
                stacklevel=4,
            )
        if self.verbose:
            print(f"Computing label assignment using {self.assign_labels}")
        labels = np.full(len(counts), -1, np.int64)
        if not len(rows):
            return np.where(counts, 0, labels)
        vectors, kept = vectors[:, :n_components], None if weights is None else weights[rows]
        found = assign_labels(
            vectors[rows], k, rng, self.assign_labels, kept, self.n_init, self.verbose
        )
        labels[rows] = found.labels
        if extends:
            walks = 1 - self.eigenvalues_
            walks[np.abs(walks) < _LEAST_EIGENVALUE] = np.inf
            self._extension = (
                vectors / walks @ found.axes,
                found.offsets,
                self._sizes * (labels >= 0),
            )
        return labels

    @needs_fit
    def predict(self, X: ArrayLike) -> Array:
        """Label new rows. The clusters do not change.

        Under "rbf" and neighbor graphs, the nearest fitted rows vote, and a row that equals one
        gets its label. Under other affinities, a row is placed in the embedding by Nyström's
        extension. A row without any edge gets -1.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            New rows or, if the fit took a precomputed matrix, their affinities or distances to the
            fitted rows.

        Returns
        -------
        labels : array of shape (n_samples,)
        """
        if self._fitted_points is not None:
            prepared = self._points(X, fit=False)
            labels = self._labels_near(prepared.targets(self._fitted_points), prepared.whole())
            return prepared.rows.input_device.put(labels)
        rows = affinities.kernel_rows(X) if self._kernel else check_affinities(X, square=False)
        self._check_columns(X, fit=False)
        parts = []
        for span in spans(rows.shape[0], 16 * affinities.TILE_CELLS // len(self._sizes)):
            edges = rows[span]
            if self._kernel:
                edges = affinities.kernel_affinities(edges, self._kernel_rows, *self._kernel)
            parts.append(self._extended(edges))
        return backend_of(X).put(np.concatenate(parts))

    def _labels_near(self, points: Points, queries: Points) -> np.ndarray:
        edges = edges_to(points, queries, *self._search)
        return heaviest_labels(edges, self._fitted_labels, self._sizes)

    def _extended(self, edges: Affinities) -> np.ndarray:
        if self._extension is None:
            return np.zeros(edges.shape[0], np.int64)
        scores, offsets, sizes = self._extension
        degrees = edges @ sizes
        sums = edges @ (scores * sizes[:, None]) + degrees[:, None] * offsets
        return np.where(degrees > 0, sums.argmax(axis=1), -1)

    def _check_parameters(self) -> None:
        for name in ("n_clusters", "n_init", "n_neighbors"):
            check_int(name, getattr(self, name), 1)
        if self.n_components is not None:
            check_int("n_components", self.n_components, 1)
        for name, least in ("gamma", 0), ("degree", 0), ("coef0", -math.inf):
            check_real(name, getattr(self, name), least)
        if self.eigen_tol != "auto":
            check_real("eigen_tol", self.eigen_tol, 0)
        if self.approximate != "auto":
            check_flag("approximate", self.approximate)
        check_choice("eigen_solver", self.eigen_solver, (None, "arpack", "lobpcg", "amg"))
        check_choice("assign_labels", self.assign_labels, METHODS)
        if not callable(self.affinity):
            names = {*_BY_DISTANCE, "precomputed", *kernel_metrics()}
            check_choice("affinity", self.affinity, sorted(names))
        if not isinstance(self.kernel_params, dict | None):
            raise ParameterError("kernel_params", "a dict or None", self.kernel_params)
        if self.metric != "euclidean" and self.affinity not in _BY_DISTANCE[:2]:
            raise ValueError("metric applies only to affinity='rbf' and 'nearest_neighbors'.")

    def _work(self, n: float, d: float, fit: bool) -> Work:
        return search_work(n, d) if fit and self.affinity == "nearest_neighbors" else Work()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.affinity in ("precomputed", "precomputed_nearest_neighbors"):
            tags.input_tags.pairwise = tags.input_tags.positive_only = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # A pickle names no class of SciPy's.
        state = super().__getstate__()
        names = [name for name, value in state.items() if issparse(value)]
        parts = {name: state.pop(name) for name in names}
        state["_sparse"] = {k: ((m.data, m.indices, m.indptr), m.shape) for k, m in parts.items()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        matrices = {name: csr_matrix(*parts) for name, parts in state.pop("_sparse").items()}
        super().__setstate__(state | matrices)


@takes_tensors
def spectral_clustering(affinity: ArrayLike, *, n_clusters: int = 8, **options: Any) -> Array:
    """The labels that `SpectralClustering` gives to the nodes of a graph.

    Parameters
    ----------
    affinity : array-like or sparse matrix of shape (n_samples, n_samples)
        The edge weights, none of them negative.
    n_clusters : int, default=8
    **options
        Any other parameters of `SpectralClustering`.

    Returns
    -------
    labels : array of shape (n_samples,)

    Examples
    --------
    >>> from arrayclust import spectral_clustering
    >>> graph = [[0, 9, 1, 0], [9, 0, 0, 1], [1, 0, 0, 9], [0, 1, 9, 0]]
    >>> labels = spectral_clustering(graph, n_clusters=2)
    >>> (labels == labels[0]).tolist()
    [True, True, False, False]
    """
    return SpectralClustering(n_clusters, affinity="precomputed", **options).fit_predict(affinity)
