"""The MeanShift estimator."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import ClusterMixin

from arrayclust._core.backend import Array, XpLike, backend_of
from arrayclust._core.device import fetch
from arrayclust._core.estimator import Estimator, fitting, needs_fit, public
from arrayclust._core.inputs import check_matrix
from arrayclust._core.memory import require_memory
from arrayclust._core.params import check_flag, check_int, check_real
from arrayclust._core.rows import Block, Rows
from arrayclust._core.work import Work, all_pairs_work
from arrayclust._neighbors import WithinRadius, index_for
from arrayclust.density.mean_shift.bandwidth import default_bandwidth, weighty_points
from arrayclust.density.mean_shift.kernels import kernels_for
from arrayclust.density.mean_shift.modes import Modes, bin_seeds, climb, strongest_modes
from arrayclust.distances.points import Points
from arrayclust.partition.kmeans.kernels import nearest_centers


def _label_block(block: Block, centers: Array, radius: float | None) -> Array:
    xp, device = backend_of(block.X)
    labels = xp.astype(nearest_centers(block, centers, False), xp.int64)
    if radius is None:
        return labels
    zeros = xp.zeros(centers.shape[0], dtype=xp.int64, device=device)
    index = index_for(Points(centers), WithinRadius(radius, labels.shape[0]))
    return xp.where(index.lowest_label(zeros, Points(block.X)) == 0, labels, -1)


@public
class MeanShift(ClusterMixin, Estimator):
    """Clusters around the peaks of the density, whose number need not be known.

    Each seed moves to the mean of the rows within `bandwidth` of it until it stops. The places
    where seeds stop are the centers, except those within `bandwidth` of a center with more rows
    around it. Each row belongs to the nearest center.

    Parameters
    ----------
    bandwidth : float, optional
        The radius of the flat kernel. By default, :func:`arrayclust.density.estimate_bandwidth` of
        the rows, or of a fixed sample of 20,000 if there are more.
    seeds : array-like of shape (n_seeds, n_features), optional
        Where to start. By default at every row, or see `bin_seeding`.
    bin_seeding : bool, default=False
        Start from the occupied cells of a grid whose side is the bandwidth, which is much faster.
        Ignored if `seeds` are given.
    min_bin_freq : int, default=1
        With `bin_seeding`, use only cells with at least this number, or weight, of rows.
    cluster_all : bool, default=True
        If false, rows farther than the bandwidth from every center get the label -1.
    max_iter : int, default=300
        The most steps that a seed takes after its first.
    n_jobs, xp, verbose
        As for :class:`DBSCAN`.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
        The centers, by falling weight of the rows around them.
    labels_ : array of shape (n_samples,)
        The cluster of each row.
    bandwidth_ : float
        The bandwidth that was given or estimated.
    n_iter_ : int
        The most steps that any seed took after its first.
    n_features_in_, feature_names_in_
        As for :class:`DBSCAN`.

    See Also
    --------
    estimate_bandwidth : The default bandwidth, and others from the same rule.
    KMeans : Centers too, but a given number of them.

    References
    ----------
    Comaniciu and Meer, "Mean shift: a robust approach toward feature space analysis", IEEE
    Transactions on Pattern Analysis and Machine Intelligence, 2002.

    Examples
    --------
    >>> from arrayclust import MeanShift
    >>> X = [[0, 0], [0, 2], [2, 0], [2, 2], [10, 10], [10, 12]]
    >>> model = MeanShift(bandwidth=3).fit(X)
    >>> model.cluster_centers_
    array([[ 1.,  1.],
           [10., 11.]])
    >>> model.predict([[3, 3], [9, 9]])
    array([0, 1])
    """

    _instead_on_dask = "WaveCluster or GaussianMixture"

    def __init__(
        self,
        *,
        bandwidth: float | None = None,
        seeds: ArrayLike | None = None,
        bin_seeding: bool = False,
        min_bin_freq: int = 1,
        cluster_all: bool = True,
        n_jobs: int | None = None,
        max_iter: int = 300,
        xp: XpLike = None,
        verbose: bool = False,
    ) -> None:
        self.bandwidth = bandwidth
        self.seeds = seeds
        self.bin_seeding = bin_seeding
        self.min_bin_freq = min_bin_freq
        self.cluster_all = cluster_all
        self.n_jobs = n_jobs
        self.max_iter = max_iter
        self.xp = xp
        self.verbose = verbose

    def _work(self, n: float, d: float, fit: bool) -> Work:
        seeds_are_rows = self.seeds is None and not self.bin_seeding
        return all_pairs_work(n, d) if fit and seeds_are_rows else Work()

    @fitting
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the centers, and label the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts.

        Returns
        -------
        self : MeanShift
        """
        if self.bandwidth is not None:
            check_real("bandwidth", self.bandwidth, 0, closed="()")
        check_flag("bin_seeding", self.bin_seeding)
        check_flag("cluster_all", self.cluster_all)
        check_int("min_bin_freq", self.min_bin_freq, 1)
        check_int("max_iter", self.max_iter, 0)
        rows = self._rows(X, sample_weight, fit=True, finite=False).widened()
        copies = 3 if self.seeds is not None else 4 if self.bin_seeding else 8
        need = 8 * copies * rows.n_weighted * (rows.n_columns + 1)
        require_memory(need, "Mean shift", "Fit on a sample, or use bin_seeding=True.")
        points, weights = weighty_points(rows)
        self.bandwidth_ = float(self.bandwidth or default_bandwidth(points, weights))
        modes = self._find_modes(points, weights)
        centers = rows.backend.put(strongest_modes(modes, self.bandwidth_), rows.dtype)
        self.cluster_centers_, self.n_iter_ = rows.input_device.put(centers), modes.n_iter
        self._reach = None if self.cluster_all else self.bandwidth_
        self.labels_ = self._label(rows)
        return self

    def _find_modes(self, points: Points, weights: Array | None) -> Modes:
        X, given = points.X, None if self.seeds is None else self._checked_seeds(points)
        if self.bandwidth_ == 0:  # the estimate for very few rows, or for a few large piles
            centers, totals = fetch(*kernels_for(X).tally_rows(X, weights))
            return Modes(centers, totals, 0)
        if given is None and self.bin_seeding:
            seeds = bin_seeds(X, weights, self.bandwidth_, self.min_bin_freq)
        else:
            seeds = kernels_for(X).tally_rows(X if given is None else given, None).places
        modes = climb(points, weights, seeds, self.bandwidth_, self.max_iter)
        if len(modes.centers):
            return modes
        if self.seeds is not None:
            raise ValueError(
                f"No point was within bandwidth={self.bandwidth_:g} of any seed. Raise the "
                "bandwidth, or leave out seeds."
            )
        # In over four columns, the center of a cell can be out of reach of the rows in it.
        return climb(points, weights, X, self.bandwidth_, self.max_iter)

    def _checked_seeds(self, points: Points) -> Array:
        seeds = backend_of(points.X).put(check_matrix(self.seeds, "seeds"), points.X.dtype)
        if seeds.shape[1] != self.n_features_in_:
            raise ValueError(
                f"seeds has {seeds.shape[1]} columns, but X has {self.n_features_in_}."
            )
        return seeds

    @needs_fit
    def predict(self, X: ArrayLike) -> Array:
        """Give each row the nearest center.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            New rows.

        Returns
        -------
        labels : array of shape (n_queries,)
            The cluster of each row. Without `cluster_all`, -1 if no center is within the bandwidth.
        """
        return self._label(self._rows(X, fit=False))

    def _label(self, rows: Rows) -> Array:
        centers = rows.backend.put(self.cluster_centers_, rows.backend.xp.float64)
        return rows.map(_label_block, centers, self._reach)
