"""The tree that every hierarchy gives: its attributes, its cuts, and labels for new rows."""

import math
import warnings
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin

from arrayclust._core.backend import HOST, Array, Backend, backend_of, to_host
from arrayclust._core.estimator import needs_fit
from arrayclust._core.params import check_cluster_count, check_real
from arrayclust._neighbors import (
    Edges,
    FittedPoints,
    Nearest,
    NeighborsEstimator,
    linkage_matrix,
    nearest_point,
)
from arrayclust.distances import Points, Prepared
from arrayclust.distances.out_of_reach import within_reach
from arrayclust.distances.prepared import stored_points
from arrayclust.distances.selection import own_index, row_names
from arrayclust.hierarchy.kernels.dendrogram import coefficient, cophenetic_correlation, cut_labels

TREE_ATTRIBUTES = ("linkage_matrix_", "children_", "distances_", "coefficient_")
MOST_NAMED_ROWS = 400


def clusters_left(stops: np.ndarray) -> int:
    """How many clusters there are just before the first merge that is marked in `stops`."""
    return len(stops) + 1 - int(stops.argmax()) if stops.any() else 1


def with_followers(
    edges: Edges, rows: np.ndarray, followers: np.ndarray, hosts: np.ndarray
) -> Edges:
    """Edges among `rows` as edges among all, after some of length 0 from `followers` to `hosts`."""
    return Edges(
        np.concat([followers, rows[edges.low]]),
        rows[np.concat([hosts, edges.high])],
        np.concat([np.zeros(len(followers)), edges.weight]),
    )


def hang_weightless_rows(
    edges: Edges, points: Points, weights: np.ndarray
) -> tuple[Edges, np.ndarray]:
    """From the edges among the rows with weight: those of all rows, and the strays.

    A row of weight zero joins its nearest other row first, at height 0. A stray reaches none.
    """
    counted, ignored = np.flatnonzero(weights), np.flatnonzero(weights == 0)
    hosts, distances = nearest_point(kept := points.take(counted), others := points.take(ignored))
    strays = ignored[~within_reach(distances, kept, others)]
    return with_followers(edges, counted, ignored, hosts), strays


def with_weightless_rows(
    edges: Edges, points: Points, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`hang_weightless_rows`, with a linkage matrix for the edges."""
    edges, strays = hang_weightless_rows(edges, points, weights)
    return linkage_matrix(edges), strays


class NamedLeaves(NeighborsEstimator):
    """Keeps the index of a frame that is short enough for a dendrogram to name its rows."""

    _row_names: np.ndarray | None = None

    def _points(self, X: object, sample_weight: object = None, *, fit: bool) -> Prepared:
        if fit:
            self.__dict__.pop("_row_names", None)
            if (index := own_index(X)) is not None and len(index) <= MOST_NAMED_ROWS:
                self._row_names = row_names(X)
        return super()._points(X, sample_weight, fit=fit)


class TreeEstimator(ClusterMixin, NamedLeaves):
    """An estimator whose fit is a binary tree over the rows.

    The public arrays are copies, which users may change. Those of the tree are made when they are
    first read.
    """

    _takes_incomplete_distances = _takes_infinite_distances = _takes_sparse_rows = True
    _numbers_by_heap = False
    _merges: np.ndarray
    _strays: np.ndarray = np.empty(0, np.int64)
    """The rows of weight zero that are out of reach of all the others."""
    n_clusters: int | None

    def _keep_rows(self, prepared: Prepared) -> None:
        """Begin a new fit: keep its rows, and forget the last tree."""
        block = prepared.rows.whole()
        self._fitted_points = prepared.to_store()
        self._masses = None if block.weights is None else to_host(block.weights).copy()
        self.n_leaves_ = prepared.rows.n_rows
        for name in ("_merges", "_strays", *TREE_ATTRIBUTES):
            self.__dict__.pop(name, None)

    def _keep_labels(self, labels: np.ndarray, input_device: Backend) -> None:
        self._labels, self.labels_ = labels.astype(np.int32), input_device.put(labels)
        self.n_clusters_ = int(labels.max()) + 1

    def _count_clusters(self) -> int:
        """How many clusters the parameters ask for."""
        return check_cluster_count(self.n_clusters, self.n_leaves_, self._count_weightless())

    def _count_weightless(self) -> int:
        return 0 if self._masses is None else int(np.count_nonzero(self._masses == 0))

    def _merges_for(self, n_clusters: int) -> np.ndarray:
        """The linkage matrix that a fit with so many clusters would give."""
        return self._merges

    def _cut_labels(self, n_clusters: int, merges: np.ndarray | None = None) -> np.ndarray:
        merges = self._merges if merges is None else merges
        labels = cut_labels(merges, n_clusters, by_heap=self._numbers_by_heap)
        labels[self._strays] = -1
        return labels

    def _has_gaps(self) -> bool:
        """Whether some of the fitted distances are infinite or missing."""
        return self._metric_state.get("unreachable", False)

    def _warn_of_infinite_merges(self) -> None:
        if not self._has_gaps():
            return
        if (least := clusters_left(np.isinf(self._merges[:, 2]))) > self.n_clusters_:
            warnings.warn(
                f"With n_clusters={self.n_clusters_}, rows that are out of each other's reach "
                f"share a cluster. It takes n_clusters={least} to keep them apart.",
                stacklevel=4,
            )

    def _row_weights(self) -> np.ndarray:
        return np.ones(self.n_leaves_) if self._masses is None else self._masses

    def _stored_points(self) -> Points:
        stored, state = self._fitted_points, self._metric_state
        backend = HOST if "sparse" in state else self._backend(stored, fit=False)
        return stored_points(backend.put(stored), state)

    @cached_property
    @needs_fit
    def linkage_matrix_(self) -> Array:
        """The whole tree in SciPy's format."""
        return backend_of(self.labels_).put(self._merges.copy())

    @cached_property
    @needs_fit
    def children_(self) -> Array:
        """The two nodes of each merge. Merge ``i`` makes node ``n_samples + i``."""
        return backend_of(self.labels_).put(self._merges[:, :2].astype(np.int64))

    @cached_property
    @needs_fit
    def distances_(self) -> Array:
        """The height of each merge."""
        return backend_of(self.labels_).put(self._merges[:, 2].copy())

    @cached_property
    @needs_fit
    def coefficient_(self) -> float:
        """The mean of 1 - (height at which a row first merges) / (greatest finite height)."""
        return coefficient(self._merges, self._row_weights())

    @needs_fit
    def cut(self, n_clusters: int | None = None, *, height: float | None = None) -> Array:
        """Label the fitted rows by another cut of the tree. ``labels_`` does not change.

        Parameters
        ----------
        n_clusters : int, optional
            Undo the last ``n_clusters - 1`` merges. This gives exactly so many clusters, even
            where heights are tied or fall.
        height : float, optional
            Stop before the first merge that is higher than this. Give it or `n_clusters`.

        Returns
        -------
        ndarray of shape (n_samples,)
            The ``labels_`` that a fit with so many clusters would give.

        Examples
        --------
        >>> from arrayclust import AGNES
        >>> model = AGNES(linkage="single").fit([[0], [1], [5], [7], [20]])
        >>> model.cut(n_clusters=3)
        array([2, 2, 0, 0, 1])
        >>> model.cut(height=4)
        array([0, 0, 0, 0, 1])
        """
        if (n_clusters is None) == (height is None):
            raise ValueError("Give exactly one of n_clusters and height.")
        if height is None:
            n_clusters = check_cluster_count(n_clusters, self.n_leaves_)
            labels = self._cut_labels(n_clusters, self._merges_for(n_clusters))
        else:
            limit = check_real("height", height, 0, closed="[]")
            labels = self._cut_labels(clusters_left(self._merges[:, 2] > limit))
        return backend_of(self.labels_).put(labels)

    @needs_fit
    def predict(self, X: ArrayLike) -> Array:
        """Give each row the label of the nearest fitted row; of the lowest, among equals.

        A row gets -1 if it is out of reach of them all: at an infinite distance or, if they are
        sparse or the metric is one such as "cosine" or "jaccard", with no column in common.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            With ``metric="precomputed"``, the distances to the fitted rows.

        Returns
        -------
        ndarray of shape (n_queries,)

        Examples
        --------
        >>> from arrayclust import AGNES
        >>> AGNES().fit([[0], [1], [5], [7]]).predict([[2], [4]])
        array([1, 0])
        """
        new = self._points(X, fit=False)
        fitted, labels = self._fitted(self._fitted_points, new), self._labels
        if self._masses is not None and not self._masses.all():
            counted = np.flatnonzero(self._masses)
            fitted, labels = FittedPoints(fitted.points.take(counted)), labels[counted]
        return new.map(_nearest_label, fitted, labels)

    @needs_fit
    def cophenetic_correlation(self, X: ArrayLike | None = None) -> float:
        """How well the heights at which pairs of rows join agree with their distances.

        This is Pearson's correlation over all pairs for which both are finite. It takes quadratic
        time but no matrix.

        Parameters
        ----------
        X : array-like, optional
            The data that was fitted. Only ``metric="precomputed"`` needs it again.

        Returns
        -------
        float

        Raises
        ------
        ValueError
            If all the distances or all the heights are equal.

        Examples
        --------
        >>> from arrayclust import AGNES
        >>> model = AGNES(linkage="average").fit([[0], [1], [5], [7], [20]])
        >>> round(model.cophenetic_correlation(), 3)
        0.956
        """
        if X is not None:
            points = self._points(X, fit=False).whole()
        elif self._metric_state["name"] == "precomputed":
            raise ValueError("With metric='precomputed', pass the distance matrix as X again.")
        else:
            points = self._stored_points()
        if len(points) != self.n_leaves_:
            raise ValueError(f"X has {len(points)} rows, but the tree has {self.n_leaves_}.")
        if math.isnan(found := cophenetic_correlation(self._merges, points, self._row_weights())):
            raise ValueError(
                "There is no cophenetic correlation, because all pairs of rows are at the same "
                "distance or join at the same height."
            )
        return found


def _nearest_label(queries: Points, fitted: FittedPoints, labels: np.ndarray) -> np.ndarray:
    nearest, distances = fitted.index_for(Nearest(len(queries))).nearest(queries)
    reached = within_reach(distances, fitted.points, queries)
    return np.where(reached, labels[nearest].astype(np.int64), -1)
