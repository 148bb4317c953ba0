"""The KMeans estimator."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.as_rows import as_rows
from arrayclust._core.backend import HOST, Array, Backend, XpLike, is_dask, to_host
from arrayclust._core.estimator import fitting, public
from arrayclust._core.params import (
    Seed,
    check_choice,
    check_flag,
    check_int,
    check_real,
    check_seed,
)
from arrayclust._core.restarts import best_of
from arrayclust._core.rows import Rows
from arrayclust._core.work import Work
from arrayclust.distances.by_name import frame_names
from arrayclust.distances.embedding import (
    latitude_first,
    named_order,
    on_sphere,
    require_two_columns,
)
from arrayclust.distances.metric import EARTH_RADIUS_KM
from arrayclust.partition.kmeans import sphere
from arrayclust.partition.kmeans.center_model import CenterModel, warn_of_empty_clusters
from arrayclust.partition.kmeans.constrained import Run, Settings, constrained_kmeans
from arrayclust.partition.kmeans.limits import Limits, attainable, check_limits
from arrayclust.partition.kmeans.lloyd import SAME_INERTIA, LloydResult, bulk_variance, lloyd
from arrayclust.partition.kmeans.refinement import refine
from arrayclust.partition.kmeans.seeding import STARTS
from arrayclust.partition.kmeans.two_levels import fit_in_cells

# Up to this many centers, an exact fit takes few more distances than one in two levels.
_FEW_CENTERS = 256
# Under size limits, starts differ more. Their luck evens out over about this many centers in all.
_LIMITED_STARTS, _LIMITED_CENTERS = 10, 400


@public
class KMeans(CenterModel):
    """K-means clustering by Lloyd's algorithm.

    Labels are those of a float64 search over all centers, wherever the origin lies and whatever
    the units are. X may be a SciPy sparse matrix, which stays sparse unless it is narrow or nearly
    full, or a Dask array or data frame, which is never collected: then results with an entry per
    row are lazy.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of centers.
    init : {"k-means++", "k-means||", "random"}, array of shape (n_clusters, n_features) or \
callable, default="k-means++"
        The start: greedy k-means++, its variant that needs few passes, rows drawn by weight, the
        given centers, or the result of ``init(X, n_clusters, random_state=...)``. On Dask input,
        and on data that is too large for memory, "k-means||" takes the place of "k-means++".
        For over 1,000 centers in dense rows of at least 32 columns, "k-means++" runs within coarse
        cells, which takes a fraction of the time.
    n_init : int or "auto", default="auto"
        The number of starts, of which the lowest inertia is kept. "auto" is 10 for "random" or a
        callable, and otherwise 1. Where size limits bind, it is 10 for up to 40 clusters and fewer
        beyond, and many rows are first fitted through a sample, on which the starts are compared.
    max_iter : int, default=300
        The most iterations from one start.
    tol : float, default=1e-4
        Stop when the centers' squared moves add up to at most this times the mean weighted
        variance of the columns. Clusters far from the rest, as of a code for gaps, are left out
        of that variance.
    verbose : bool, default=False
        Show progress bars, and print the course of each start.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts. A seed draws the same rows on every backend.
    copy_x : bool, default=True
        Ignored, since X is never modified.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Ignored: both give the same result, and distance bounds are always used.
    metric : {"euclidean", "cosine", "geo_km"}, default="euclidean"
        "cosine" is spherical k-means: only the direction of a row counts, and the centers have
        length one. A row of zeros has none: it affects nothing, and gets the label -1. "geo_km"
        takes latitude and longitude in degrees, in that order unless the columns' names say
        otherwise, as directions from the center of the Earth. Centers, also those of `init`, are
        then places in the same order, and `transform` gives great-circle kilometers.
    refine : bool, default=False
        After the best start has converged, keep moving the least useful centers into the worst
        clusters while that lowers the inertia. With many clusters this does better than more
        starts. Each move that is kept counts as one iteration.
    approximate : bool, default=False
        Fit in two levels: cut the rows into about ``sqrt(n_clusters)`` cells, and run at most five
        iterations in each, from a start of its own choosing. The centers have then not converged,
        so the inertia is a few percent higher; ``labels_`` and ``inertia_`` are still exact for
        them. This has no effect with up to 256 clusters, with an array or a callable as `init`, or
        on Dask input.
    size_min, size_max : float or None, default=None
        The least and the most rows in a cluster or, with `sample_weight`, their total weight. They
        always hold for ``labels_``: limits that cannot hold, or weights that could not be packed
        within them, raise a ValueError. A row is never split. `predict` knows no limits, and gives
        the nearest center. Such a fit runs on the CPU, and not on Dask input.
    xp : module, str or None, default=None
        Where to compute: ``numpy``, ``cupy``, their names, "auto" (a GPU if it is quicker) or None
        (where X is).
    n_jobs : int or None, default=None
        The number of CPU threads; None is every usable CPU. It does not affect the result.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
        In float32 if X is, and otherwise in float64.
    labels_ : int32 array of shape (n_samples,)
        The nearest of ``cluster_centers_`` to each row, as far as the size limits allow.
    inertia_ : float
        The weighted sum of squared distances, or of cosine distances, to each row's center. Under
        "geo_km" it is of straight lines through the Earth, in square kilometers.
    inertia_history_ : ndarray of shape (n_iter + 1,)
        The inertia of the start, then after each iteration.
    n_iter_ : int
        The number of iterations from the start that was kept.
    converged_ : bool
        Whether those iterations met ``tol``. Never so after a fit in two levels alone.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if X has column names that are all strings.

    See Also
    --------
    MiniBatchKMeans : Learns from small batches, or from a stream.
    KMedoids : Takes any metric, and has rows of X as its centers.
    KPrototypes : For tables with categories and gaps.

    References
    ----------
    Lloyd (1982), "Least squares quantization in PCM". Arthur and Vassilvitskii (2007),
    "k-means++: the advantages of careful seeding". Hamerly (2010), "Making k-means even faster".
    Bahmani et al. (2012), "Scalable k-means++". Ding et al. (2015), "Yinyang k-means". Fritzke
    (2020), "Breathing k-means". Bradley, Bennett and Demiriz (2000), "Constrained k-means
    clustering".

    Examples
    --------
    >>> from arrayclust import KMeans
    >>> model = KMeans(2, random_state=0).fit([[1, 1], [1, 3], [9, 1], [9, 3]])
    >>> model.cluster_centers_
    array([[9., 2.],
           [1., 2.]])
    >>> model.predict([[0, 0], [8, 8]])
    array([1, 0], dtype=int32)
    >>> KMeans(2, size_max=2, random_state=0).fit_predict([[0], [1], [2], [9]])
    array([0, 0, 1, 1], dtype=int32)
    """

    inertia_history_: np.ndarray
    _random_restarts = 10
    _instead_on_dask = None
    _metrics = ("euclidean", "cosine", "geo_km")

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | Array | Callable[..., Array] = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: bool | int = False,
        random_state: Seed = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
        refine: bool = False,
        approximate: bool = False,
        size_min: float | None = None,
        size_max: float | None = None,
        xp: XpLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.refine = refine
        self.approximate = approximate
        self.size_min = size_min
        self.size_max = size_max
        self.xp = xp
        self.n_jobs = n_jobs

    def _work(self, n: float, d: float, fit: bool) -> Work:
        return Work(n * d * self.n_clusters * (20 if fit else 1), float32=True)

    def _backend(self, X: object, *, fit: bool) -> Backend:
        backend = super()._backend(X, fit=fit)
        return HOST if fit and (self.size_min, self.size_max) != (None, None) else backend

    @property
    def _is_geographic(self) -> bool:
        return self._spherical and self.metric == "geo_km"

    @property
    def _swapped(self) -> bool:
        """Whether the longitude is the first column."""
        return not latitude_first(list(getattr(self, "feature_names_in_", [])))

    @property
    def _inertia_factor(self) -> float:
        return EARTH_RADIUS_KM**2 if self._is_geographic else super()._inertia_factor

    def _as_given(self, points: Array) -> Array:
        return sphere.as_places(points, self._swapped) if self._is_geographic else points

    def _as_fitted(self, points: Array) -> Array:
        return sphere.as_directions(points, self._swapped) if self._is_geographic else points

    def _directions(self, X: object, sample_weight: object, *, fit: bool) -> tuple[Rows, Any]:
        """Places as rows of unit vectors, and the dtype of results."""
        places = as_rows(X, None, self._backend(X, fit=fit))
        require_two_columns(places.n_columns, "geo_km")
        self._check_columns(X, fit=fit)
        order = named_order(frame_names(X))
        directions = places.map(on_sphere, True, order < 0 if order else self._swapped)
        rows = as_rows(directions, sample_weight, places.backend, finite=False)
        if fit:
            rows.keep()
        return rows, places.dtype

    def _rows(
        self, X: object, sample_weight: object = None, *, fit: bool, finite: bool = True
    ) -> Rows:
        if self._is_geographic:
            return self._directions(X, sample_weight, fit=fit)[0]
        return super()._rows(X, sample_weight, fit=fit, finite=finite)

    @fitting
    def fit(self, X: object, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the centers of `X`.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows to cluster.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A row of weight w counts as w copies of it.

        Returns
        -------
        self
            The fitted estimator.
        """
        max_iter, tol = check_int("max_iter", self.max_iter, 1), check_real("tol", self.tol, 0)
        check_flag("copy_x", self.copy_x)
        check_flag("refine", self.refine)
        check_flag("approximate", self.approximate)
        check_choice("algorithm", self.algorithm, ["lloyd", "elkan"])
        if (limits := check_limits(self.size_min, self.size_max)) and is_dask(X):
            raise TypeError(
                "size_min and size_max need all rows in one process. Fit on X.compute(), not on "
                "Dask input."
            )
        if self._is_geographic:
            rows, dtype = self._directions(X, sample_weight, fit=True)
        else:
            rows = self._weighted_rows(X, sample_weight, fit=True)
            dtype = rows.dtype
        spherical = self._spherical
        run_lloyd = partial(lloyd, rows, max_iter=max_iter, tol=tol, spherical=spherical)
        rng = check_seed(self.random_state)

        n_starts, k = self._count_starts(rows), self.n_clusters
        if limits:
            weights = np.ones(rows.n_rows) if (given := rows.whole().weights) is None else given
            limits = attainable(limits, weights, k, sample_weight is not None)
        if self.approximate and k > _FEW_CENTERS and isinstance(self.init, str) and rows.is_local:
            starts = range(1 if self.n_init == "auto" else n_starts)
            runs = (fit_in_cells(rows, k, rng, max_iter, tol, spherical) for _ in starts)
        else:
            runs = (run_lloyd(self._start(rows, rng)) for _ in range(n_starts))
        logged = map(self._logged, runs) if self.verbose else runs
        best = best_of(logged, attrgetter("inertia"), SAME_INERTIA)
        if self.refine:
            best = refine(rows, best, run_lloyd, tol, rng, spherical)

        self._store(rows, best, dtype)
        self.labels_, sizes = self._labels(rows), best.sums.weight
        if self._is_geographic and dtype != rows.dtype:
            self.inertia_ = self.inertia_history_[-1] = self._inertia(rows)
        if limits:
            labels, used = to_host(self.labels_).copy(), weights > 0
            if limits.misses(np.bincount(labels[used], weights[used], k)).any():
                run = self._within(limits, rows, weights, best, n_starts, rng, dtype)
                self._store(rows, run, dtype)
                labels = labels if used.all() else to_host(self._labels(rows)).copy()
                labels[used], sizes = run.labels, np.bincount(run.labels)
                self.labels_ = rows.input_device.put(labels)
        warn_of_empty_clusters(int(rows.backend.xp.count_nonzero(sizes)), self.n_clusters)
        return self

    def _logged(self, run: LloydResult) -> LloydResult:
        print("Initialization complete")
        for number, inertia in enumerate(run.history[:-1]):
            print(f"Iteration {number}, inertia {inertia * self._inertia_factor}.")
        reason = "the center shift is within tolerance" if self.tol else "strict convergence"
        print(f"Converged: {reason}." if run.converged else "Stopped at max_iter.")
        return run

    def _store(self, rows: Rows, run: LloydResult | Run, dtype: Any) -> None:
        self._keep_centers(rows, run.centers)
        if self._is_geographic:
            places = rows.backend.put(self._as_given(run.centers), dtype)
            self.cluster_centers_ = rows.input_device.put(places)
        self.inertia_ = run.inertia * self._inertia_factor
        self.inertia_history_ = np.array(run.history) * self._inertia_factor
        self.n_iter_, self.converged_ = len(run.history) - 1, run.converged

    def _within(
        self,
        limits: Limits,
        rows: Rows,
        weights: np.ndarray,
        plain: LloydResult,
        n_starts: int,
        rng: np.random.RandomState,
        dtype: Any,
    ) -> Run:
        """The fit under size limits that the `plain` one breaks, which is one of its starts."""
        k, spherical = self.n_clusters, self._spherical
        if not (isinstance(self.init, str) or callable(self.init)):
            starts = [self._start(rows, rng)]
        else:
            if self.n_init == "auto":
                n_starts = min(_LIMITED_STARTS, 1 + _LIMITED_CENTERS // k)
            # Random rows crowd where the weight is, as centers under tight limits must.
            at_random = partial(STARTS["random"], rows, k, rng, spherical)
            starts = [plain.centers] + [
                at_random() if at % 3 and isinstance(self.init, str) else self._start(rows, rng)
                for at in range(1, n_starts)
            ]

        def stored(centers: np.ndarray) -> np.ndarray:
            return self._as_fitted(self._as_given(centers).astype(dtype)).astype(np.float64)

        threshold = self.tol * bulk_variance(plain.centers, plain.sums)
        settings = Settings(self.max_iter, threshold, spherical, stored)
        if (run := constrained_kmeans(rows, weights, limits, starts, rng, settings)) is None:
            raise ValueError(
                f"No way was found to pack the rows' sample_weight into n_clusters={k} within "
                f"size_min={self.size_min} and size_max={self.size_max}. A row is never split, so "
                "widen the limits, or enter the heaviest rows as several lighter ones."
            )
        return run

    def _distances(self, X: object) -> Array:
        if not self._is_geographic:
            return super()._distances(X)
        rows, dtype = self._directions(X, None, fit=False)
        return rows.map(sphere.kilometers, self._centers_for(rows), dtype)
