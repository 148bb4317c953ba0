"""The Birch estimator."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags

from arrayclust._core.backend import Array, XpLike, backend_of
from arrayclust._core.estimator import fitting, needs_fit, public
from arrayclust._core.params import ParameterError, check_flag, check_int, check_real
from arrayclust._core.progress import progress
from arrayclust._core.rows import Rows
from arrayclust._core.sparse_estimator import SparseEstimator
from arrayclust.hierarchy.agnes.estimator import AGNES
from arrayclust.hierarchy.birch.kernels import FeatureTree, subcluster_labels
from arrayclust.hierarchy.birch.nodes import Node, linked_nodes
from arrayclust.partition.kmeans.kernels import center_distances


@public
class Birch(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, SparseEstimator):
    """Summarizes the rows by small subclusters in one pass, and then clusters those.

    Each row descends a tree to a near subcluster. It joins that if the radius stays within
    `threshold`, and otherwise starts a new one. The result depends on the order of the rows.

    Parameters
    ----------
    threshold : float, default=0.5
        The greatest radius of a subcluster, in the units of X: the root mean square distance of its
        rows from their mean.
    branching_factor : int, default=50
        The most entries in a node of the tree.
    n_clusters : int, clusterer or None, default=3
        How to cluster the centers of the subclusters: into so many by Ward's linkage, by this
        estimator's ``fit_predict``, or not at all. Each center counts once, whatever its weight.
    compute_labels : bool, default=True
        Whether a fit sets ``labels_``, which takes a second pass.
    xp, n_jobs, verbose
        As for :class:`KMeans`. The tree grows on the host, on one thread.

    Attributes
    ----------
    subcluster_centers_ : array of shape (n_subclusters, n_features)
        The mean of each subcluster.
    subcluster_weights_, subcluster_radii_ : array of shape (n_subclusters,)
        The number, or weight, of the rows that each has absorbed, and its radius.
    subcluster_labels_ : array of shape (n_subclusters,)
        The cluster of each subcluster.
    labels_ : array of shape (n_samples,)
        For each row of the last batch, the cluster of the nearest subcluster.
    root_, dummy_leaf_ : object
        The root of the tree, and a node whose ``next_leaf_`` is the first leaf. Each reading makes
        a copy of the tree.
    n_features_in_, feature_names_in_
        As for :class:`KMeans`.

    See Also
    --------
    MiniBatchKMeans : Learns from batches too, with a given number of centers.
    AGNES : Ward's linkage on the rows themselves.

    References
    ----------
    Zhang, Ramakrishnan and Livny, "BIRCH: an efficient data clustering method for very large
    databases", SIGMOD, 1996.

    Lang and Schubert, "BETULA: numerically stable CF-trees for BIRCH clustering", SISAP, 2020.

    Examples
    --------
    >>> from arrayclust import Birch
    >>> model = Birch(n_clusters=None).fit([[0, 1], [0.5, 1], [0, -1], [0.5, -1]])
    >>> model.subcluster_centers_
    array([[ 0.25,  1.  ],
           [ 0.25, -1.  ]])
    >>> model.partial_fit([[0.25, 1], [9, 9]]).subcluster_weights_
    array([3., 2., 1.])
    >>> model.predict([[0, -2], [8, 8]])
    array([1, 2])
    """

    _instead_on_dask = "Birch.partial_fit on one computed chunk at a time, or KMeans"

    def __init__(
        self,
        *,
        threshold: float = 0.5,
        branching_factor: int = 50,
        n_clusters: int | ClusterMixin | None = 3,
        compute_labels: bool = True,
        xp: XpLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.threshold = threshold
        self.branching_factor = branching_factor
        self.n_clusters = n_clusters
        self.compute_labels = compute_labels
        self.xp = xp
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self.subcluster_centers_.shape[0]

    @property
    @needs_fit
    def root_(self) -> Node:
        """The top node. Each of its ``subclusters_`` has a ``child_``, unless it is a leaf."""
        return linked_nodes(self._tree)[0]

    @property
    @needs_fit
    def dummy_leaf_(self) -> Node:
        """An empty node, from which ``next_leaf_`` leads through all the leaves."""
        return linked_nodes(self._tree)[1]

    @fitting
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Grow a new tree, and cluster its subclusters.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            A row counts as so many copies, which stay together.

        Returns
        -------
        self : Birch
        """
        self._check_parameters()
        rows = self._rows(X, sample_weight, fit=True)
        self._grow(rows, None)
        self._cluster_subclusters()
        self._keep_labels(rows)
        return self

    @fitting
    def partial_fit(
        self, X: ArrayLike | None = None, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Add rows to the tree, and cluster its subclusters again.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features), optional
            More rows. Without them, only the subclusters are clustered, and ``labels_`` stays.
        y, sample_weight
            As in `fit`.

        Returns
        -------
        self : Birch
        """
        self._check_parameters()
        state = getattr(self, "_tree", None)
        if X is None:
            if state is None:
                raise NotFittedError("This Birch instance is not fitted yet. Pass X.")
            self._cluster_subclusters()
            return self
        rows = self._rows(X, sample_weight, fit=state is None)
        self._grow(rows, state)
        self._cluster_subclusters()
        self._keep_labels(rows)
        return self

    def _check_parameters(self) -> None:
        check_real("threshold", self.threshold, 0, closed="()")
        check_int("branching_factor", self.branching_factor, 2)
        check_flag("compute_labels", self.compute_labels)
        final = self.n_clusters
        is_count = isinstance(final, Integral) and int(final) >= 1
        is_model = hasattr(final, "fit_predict") and not isinstance(final, type)
        if not (is_count or is_model or final is None):
            raise ParameterError("n_clusters", "an integer >= 1, a clusterer or None", final)

    def _grow(self, rows: Rows, state: dict[str, Any] | None) -> None:
        tree = FeatureTree(state, rows.n_columns, float(self.threshold), int(self.branching_factor))
        with progress("Birch", rows.n_rows) as advance:
            list(rows.each(tree.insert, advance))
        self._tree, features, put = tree.state(), tree.subclusters(), rows.input_device.put
        # One float32 batch must not round the centers of float64 ones.
        is_single = rows.dtype == rows.backend.xp.float32 and (not state or state["is_single"])
        self._tree["is_single"] = bool(is_single)
        self.subcluster_centers_ = put(features[:, :-2].astype("f4" if is_single else "f8"))
        self.subcluster_weights_ = put(features[:, -2].copy())
        self.subcluster_radii_ = put(np.sqrt(features[:, -1] / features[:, -2]))

    def _cluster_subclusters(self) -> None:
        centers, count = self.subcluster_centers_, self._n_features_out
        final: Any = self.n_clusters
        if isinstance(final, Integral) and count < int(final):
            warnings.warn(
                f"Number of subclusters found ({count}) by BIRCH is less than ({final}). Decrease "
                "the threshold.",
                ConvergenceWarning,
                stacklevel=4,
            )
            final = None
        elif isinstance(final, Integral):
            final = AGNES(int(final), xp=self.xp, verbose=bool(self.verbose))
        labels = np.arange(count) if final is None else final.fit_predict(centers)
        self.subcluster_labels_ = backend_of(centers).put(labels)

    def _keep_labels(self, rows: Rows) -> None:
        self.__dict__.pop("labels_", None)
        if self.compute_labels:
            self.labels_ = self._label(rows)

    def _centers_for(self, rows: Rows) -> Array:
        return rows.backend.put(self.subcluster_centers_, rows.backend.xp.float64)

    def _label(self, rows: Rows) -> Array:
        labels = rows.backend.put(self.subcluster_labels_)
        return rows.map(subcluster_labels, self._centers_for(rows), labels)

    @needs_fit
    def predict(self, X: ArrayLike) -> Array:
        """Give each row the cluster of the nearest subcluster.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_queries, n_features)
            New rows.

        Returns
        -------
        labels : array of shape (n_queries,)
        """
        return self._label(self._rows(X, fit=False))

    @needs_fit
    def transform(self, X: ArrayLike) -> Array:
        """The distance from each row to the center of each subcluster.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_queries, n_features)
            The rows to measure.

        Returns
        -------
        array of shape (n_queries, n_subclusters)
        """
        rows = self._rows(X, fit=False).widened()
        return rows.map(center_distances, self._centers_for(rows), False)
