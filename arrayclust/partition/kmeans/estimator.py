"""The KMeans estimator."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import Array, XpLike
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
from arrayclust._core.work import Work
from arrayclust.partition.kmeans.center_model import CenterModel, warn_of_empty_clusters
from arrayclust.partition.kmeans.lloyd import SAME_INERTIA, lloyd
from arrayclust.partition.kmeans.refinement import refine
from arrayclust.partition.kmeans.two_levels import fit_in_cells

# Up to this many centers, an exact fit takes few more distances than one in two levels.
_FEW_CENTERS = 256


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
        callable, and otherwise 1.
    max_iter : int, default=300
        The most iterations from one start.
    tol : float, default=1e-4
        Stop when the centers' squared moves add up to at most this times the mean weighted
        variance of the columns. Clusters far from the rest, as of a code for gaps, are left out
        of that variance.
    verbose : bool, default=False
        Show progress bars.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts. A seed draws the same rows on every backend.
    copy_x : bool, default=True
        Ignored, since X is never modified.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Ignored: both give the same result, and distance bounds are always used.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means: only the direction of a row counts, and the centers have
        length one. A row of zeros has none: it affects nothing, and gets the label -1.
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
    xp : module, str or None, default=None
        Where to compute: ``numpy``, ``cupy``, their names, "auto" (a GPU if one is usable) or None
        (where X is).
    n_jobs : int or None, default=None
        The number of CPU threads; None is every usable CPU. It does not affect the result.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
        In float32 if X is, and otherwise in float64.
    labels_ : int32 array of shape (n_samples,)
        The nearest of ``cluster_centers_`` to each row.
    inertia_ : float
        The weighted sum of squared distances, or of cosine distances, to the nearest center.
    inertia_history_ : ndarray of shape (n_iter_ + 1,)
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
    (2020), "Breathing k-means".

    Examples
    --------
    >>> from arrayclust import KMeans
    >>> model = KMeans(2, random_state=0).fit([[1, 1], [1, 3], [9, 1], [9, 3]])
    >>> model.cluster_centers_
    array([[9., 2.],
           [1., 2.]])
    >>> model.predict([[0, 0], [8, 8]])
    array([1, 0], dtype=int32)
    """

    _random_restarts = 10
    _instead_on_dask = None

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
        self.xp = xp
        self.n_jobs = n_jobs

    def _work(self, n: float, d: float, fit: bool) -> Work:
        return Work(n * d * self.n_clusters * (20 if fit else 1), float32=True)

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
        spherical, rows = self._spherical, self._weighted_rows(X, sample_weight, fit=True)
        run_lloyd = partial(lloyd, rows, max_iter=max_iter, tol=tol, spherical=spherical)
        rng = check_seed(self.random_state)

        n_starts, k = self._count_starts(rows), self.n_clusters
        if self.approximate and k > _FEW_CENTERS and isinstance(self.init, str) and rows.is_local:
            starts = range(1 if self.n_init == "auto" else n_starts)
            runs = (fit_in_cells(rows, k, rng, max_iter, tol, spherical) for _ in starts)
        else:
            runs = (run_lloyd(self._start(rows, rng)) for _ in range(n_starts))
        best = best_of(runs, attrgetter("inertia"), SAME_INERTIA)
        if self.refine:
            best = refine(rows, best, run_lloyd, tol, rng, spherical)

        self._keep_centers(rows, best.centers)
        self.labels_ = self._labels(rows)
        self.inertia_ = best.inertia * self._inertia_factor
        self.inertia_history_ = np.array(best.history) * self._inertia_factor
        self.n_iter_, self.converged_ = len(best.history) - 1, best.converged
        n_found = int(rows.backend.xp.count_nonzero(best.sums.weight))
        warn_of_empty_clusters(n_found, self.n_clusters)
        return self
