"""Genie and Lumbermark."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import XpLike
from arrayclust._core.estimator import fitting, public
from arrayclust._core.params import Seed, check_flag, check_int, check_real, check_seed
from arrayclust._core.work import Work, search_work
from arrayclust._neighbors import Edges, linkage_matrix
from arrayclust.distances import MetricLike
from arrayclust.hierarchy.spanning.orders import genie, lumbermark
from arrayclust.hierarchy.spanning.skeleton import skeleton
from arrayclust.hierarchy.tree import TreeEstimator, hang_weightless_rows


def _rising_linkage(merges: Edges) -> np.ndarray:
    """The linkage matrix, with each height lowered to the least of those that follow it."""
    return linkage_matrix(merges._replace(weight=np.minimum.accumulate(merges.weight[::-1])[::-1]))


class SpanningTreeEstimator(TreeEstimator):
    """An estimator that merges along a spanning tree, in an order of its own."""

    _instead_on_dask = "KMeans with many clusters, and then this estimator on its centers"
    M: int
    approximate: bool
    random_state: Seed

    def _work(self, n: float, d: float, fit: bool) -> Work:
        return search_work(n, d) if fit and self.approximate is not True else Work()

    def _checked_rule(self) -> dict[str, Any]:
        """The parameters that order the edges."""
        raise NotImplementedError

    def _link(self, tree: Edges, n_clusters: int) -> np.ndarray:
        """The linkage matrix. What later cuts need of the `tree` is kept."""
        raise NotImplementedError

    @fitting
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Build the spanning tree, and cut it.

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
        n_neighbors = check_int("M", self.M, 0)
        approximate = check_flag("approximate", self.approximate)
        self._rule, rng = self._checked_rule(), check_seed(self.random_state)
        prepared = self._points(X, sample_weight, fit=True)
        self._keep_rows(prepared)
        n_clusters, points, weights = self._count_clusters(), prepared.whole(), self._masses
        if weights is None or weights.all():
            tree = skeleton(points, n_neighbors, weights, approximate=approximate, rng=rng)
        else:
            rows = np.flatnonzero(weights)
            tree = skeleton(
                points.take(rows), n_neighbors, weights[rows], approximate=approximate, rng=rng
            )
            tree, self._strays = hang_weightless_rows(tree, points, weights)
        self._merges = self._link(tree, n_clusters)
        self._keep_labels(self._cut_labels(n_clusters), prepared.rows.input_device)
        self._warn_of_infinite_merges()
        return self


@public
class Genie(SpanningTreeEstimator):
    """Single linkage that keeps the clusters' sizes from growing too unequal.

    It finds clusters of any shape, and spends none on a few outliers. While the Gini index of the
    sizes is above a threshold, a smallest cluster merges with its nearest.

    Parameters
    ----------
    n_clusters : int, default=2
        How many clusters ``labels_`` has. :meth:`cut` gives any other number without a new fit.
    gini_threshold : float, default=0.3
        From 0 to 1. Lower values give more equal sizes, and 1 gives single linkage.
    M : int, default=0
        Above 1, distances are mutual reachabilities, with core distances that reach so many other
        rows, or a fifth of all if that is less. It is HDBSCAN's ``min_samples - 1``.
    metric : str or callable, default="euclidean"
        Any metric of :func:`pairwise_distances`, or "precomputed": then X is a square matrix of
        distances, in which infinity or, if it is sparse, a missing entry means out of reach.
    metric_params : dict, optional
        Parameters of the metric, such as ``p`` for "minkowski".
    approximate : bool, default=False
        Whether many wide rows may get their tree from approximate neighbors, in less than
        quadratic time.
    random_state : int or generator, optional
        Seeds the approximate search.
    xp, n_jobs, verbose
        As for :class:`AGNES`.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row. No row is noise.
    n_clusters_ : int
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
        The hierarchy in SciPy's format. A merge is lowered to the least height of those after it.
    children_, distances_, coefficient_, n_leaves_
        As for :class:`AGNES`.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    See Also
    --------
    Lumbermark : Cuts the same tree from the top, and allows more unequal sizes.

    References
    ----------
    M. Gagolewski, M. Bartoszuk and A. Cena, "Genie: A new, fast, and outlier-resistant
    hierarchical clustering algorithm", *Information Sciences* 363, 2016.

    Examples
    --------
    >>> from arrayclust import Genie
    >>> X = [[0], [1], [2], [3], [10], [11], [12], [13], [40]]
    >>> model = Genie(n_clusters=2).fit(X)
    >>> model.labels_
    array([1, 1, 1, 1, 0, 0, 0, 0, 0])
    >>> model.predict([[4], [9]])
    array([1, 0])
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        gini_threshold: float = 0.3,
        M: int = 0,
        metric: MetricLike = "euclidean",
        metric_params: dict[str, Any] | None = None,
        approximate: bool = False,
        random_state: Seed = None,
        xp: XpLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.gini_threshold = gini_threshold
        self.M = M
        self.metric = metric
        self.metric_params = metric_params
        self.approximate = approximate
        self.random_state = random_state
        self.xp = xp
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _checked_rule(self) -> dict[str, Any]:
        return {"gini_threshold": check_real("gini_threshold", self.gini_threshold, 0, 1, "[]")}

    def _link(self, tree: Edges, n_clusters: int) -> np.ndarray:
        return _rising_linkage(genie(tree, self._masses, **self._rule))


@public
class Lumbermark(SpanningTreeEstimator):
    """Cut the longest edges of the spanning tree that leave a sizable piece on both sides.

    It finds a given number of clusters of any shape and of differing densities, and spends none on
    a few outliers. Where no edge leaves enough, the least size is halved until one does, so there
    are always `n_clusters`.

    Parameters
    ----------
    n_clusters : int, default=2
        How many clusters ``labels_`` has. :meth:`cut` gives any other number without a new fit.
    min_cluster_factor : float, default=0.25
        From 0 to 1. The cut that makes k clusters leaves at least this times n / k rows each side.
    M : int, default=5
        Above 1, distances are mutual reachabilities, with core distances that reach so many other
        rows, or a fifth of all if that is less. It is HDBSCAN's ``min_samples - 1``.
    nested : bool, default=True
        If False, k is `n_clusters` for every cut, and a partition need not refine a coarser one.
    skip_leaves : bool or "auto", default="auto"
        Whether the tree's leaves, which include most outliers, are left out when sizes are
        compared. The least size shrinks in proportion. "auto" means ``M > 0``.
    min_cluster_size : int, default=10
        A floor under the least size, for few rows or many clusters.
    metric : str or callable, default="euclidean"
        Any metric of :func:`pairwise_distances`, or "precomputed": then X is a square matrix of
        distances, in which infinity or, if it is sparse, a missing entry means out of reach.
    metric_params : dict, optional
        Parameters of the metric, such as ``p`` for "minkowski".
    approximate : bool, default=False
        Whether many wide rows may get their tree from approximate neighbors, in less than
        quadratic time.
    random_state : int or generator, optional
        Seeds the approximate search.
    xp, n_jobs, verbose
        As for :class:`AGNES`.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row. No row is noise.
    n_clusters_ : int
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
        The cuts, above single linkage within each cluster, in SciPy's format. A merge is lowered to
        the least height of those after it.
    children_, distances_, coefficient_, n_leaves_
        As for :class:`AGNES`.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    See Also
    --------
    Genie : Merges along the same tree from the bottom, and favors equal sizes.
    HDBSCAN : Chooses the number of clusters on this tree, and leaves noise out.

    References
    ----------
    M. Gagolewski, "Lumbermark: Resistant clustering by chopping up mutual reachability minimum
    spanning trees", arXiv:2604.07143, 2026.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn.metrics import adjusted_rand_score
    >>> from arrayclust import Lumbermark
    >>> X, moon = make_moons(500, noise=0.06, random_state=0)
    >>> X[0] = 100, 100
    >>> model = Lumbermark(n_clusters=2).fit(X)
    >>> adjusted_rand_score(moon[1:], model.labels_[1:])
    1.0
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        min_cluster_factor: float = 0.25,
        M: int = 5,
        nested: bool = True,
        skip_leaves: bool | str = "auto",
        min_cluster_size: int = 10,
        metric: MetricLike = "euclidean",
        metric_params: dict[str, Any] | None = None,
        approximate: bool = False,
        random_state: Seed = None,
        xp: XpLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.min_cluster_factor = min_cluster_factor
        self.nested = nested
        self.skip_leaves = skip_leaves
        self.min_cluster_size = min_cluster_size
        self.M = M
        self.metric = metric
        self.metric_params = metric_params
        self.approximate = approximate
        self.random_state = random_state
        self.xp = xp
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _checked_rule(self) -> dict[str, Any]:
        factor, skip = self.min_cluster_factor, self.skip_leaves
        return {
            "min_cluster_factor": check_real("min_cluster_factor", factor, 0, 1, "[]"),
            "min_cluster_size": check_int("min_cluster_size", self.min_cluster_size, 1),
            "skip_leaves": check_flag("skip_leaves", self.M > 0 if skip == "auto" else skip),
            "nested": check_flag("nested", self.nested),
        }

    def _link(self, tree: Edges, n_clusters: int) -> np.ndarray:
        self._tree = tuple(tree)
        return self._merges_for(n_clusters)

    def _merges_for(self, n_clusters: int) -> np.ndarray:
        tree = Edges(*self._tree)
        return _rising_linkage(lumbermark(tree, n_clusters, self._masses, **self._rule))
