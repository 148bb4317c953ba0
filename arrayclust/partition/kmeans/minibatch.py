"""K-means on small random batches."""

import warnings
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import Array, XpLike, to_host
from arrayclust._core.device import fetch
from arrayclust._core.estimator import fitting, public
from arrayclust._core.params import Seed, check_flag, check_int, check_real, check_seed
from arrayclust._core.progress import progress
from arrayclust._core.restarts import best_of
from arrayclust._core.rows import Rows
from arrayclust.distances.kernels import distance_matrix
from arrayclust.distances.metric import EUCLIDEAN
from arrayclust.partition.kmeans.center_model import CenterModel, warn_of_empty_clusters
from arrayclust.partition.kmeans.kernels import (
    block_inertia,
    lloyd_step,
    move_centers,
    share_quantizer,
)
from arrayclust.partition.kmeans.kernels.array_api import ClusterSums
from arrayclust.partition.kmeans.lloyd import (
    bulk_variance,
    checked_inertia,
    farthest_rows,
    rows_as_centers,
)


class Running(NamedTuple):
    """Float64 centers, the weight that each has absorbed, and the rows since the last review.

    They are on the host, so that a step waits for a device only once, for the batch's sums.
    """

    centers: np.ndarray
    absorbed: np.ndarray
    unreviewed: int = 0


class BatchStep(NamedTuple):
    state: Running
    sums: ClusterSums
    inertia: float
    shift: float


def minibatch_step(
    batch: Rows, state: Running, ratio: float, rng: np.random.RandomState, spherical: bool
) -> BatchStep:
    """Make each center the mean of all rows that it has ever won (Sculley, 2010, Algorithm 1).

    Now and then, centers that won less than `ratio` times the most restart at rows of the batch.
    """
    placed = batch.backend.put(state.centers)
    sums = ClusterSums(*fetch(*batch.reduce(lloyd_step, placed, spherical, False)))
    absorbed = state.absorbed + sums.weight
    move = move_centers(state.centers, sums._replace(weight=absorbed), spherical)
    state = Running(move.centers, absorbed, state.unreviewed + batch.n_rows)
    if ratio and (move.any_empty or state.unreviewed >= 10 * absorbed.shape[0]):
        per_row = move.inertia / sums.weight.sum()
        state = _restart_starved(batch, state, ratio, per_row, rng, spherical)
    return BatchStep(state, sums, checked_inertia(move.inertia), move.shift)


def _restart_starved(
    batch: Rows,
    state: Running,
    ratio: float,
    inertia_per_row: float,
    rng: np.random.RandomState,
    spherical: bool,
) -> Running:
    centers, absorbed = state.centers, state.absorbed
    count = min(int(np.count_nonzero(absorbed < ratio * absorbed.max())), batch.n_weighted // 2)
    order = np.argsort(absorbed, kind="stable")
    starved, fed = np.split(order, [min(count, len(order) - 1)])
    if len(won := starved[absorbed[starved] > 0]):
        # A small cluster stays if it is so far out that it saves an average cluster's inertia.
        gaps = distance_matrix(centers[won], centers[fed], EUCLIDEAN).min(axis=1)
        needed = won[absorbed[won] * gaps**2 > inertia_per_row * absorbed.mean()]
        starved = np.setdiff1d(starved, needed)
    if not len(starved):
        return state._replace(unreviewed=0)
    drawn = batch.subset(batch.sample(len(starved), rng))
    points = _off_center(drawn, centers, len(starved), spherical)
    starved, centers, absorbed = np.sort(starved)[: len(points)], centers.copy(), absorbed.copy()
    # From zero they would be starved again at once.
    centers[starved], absorbed[starved] = points, absorbed[fed[0]]
    return Running(centers, absorbed)


def _off_center(rows: Rows, centers: np.ndarray, limit: int, spherical: bool) -> np.ndarray:
    """Up to `limit` of the rows farthest from the centers, as new ones. None lies on a center."""
    far = rows.reduce(farthest_rows, rows.backend.put(centers), spherical, limit).rows
    return to_host(rows_as_centers(rows, np.sort(far), spherical)) if len(far) else centers[:0]


class _Plateau:
    """Watches the batches' inertia per row, smoothed over about half a pass through the data."""

    def __init__(self, rate: float, patience: int | None) -> None:
        self._rate, self._patience = min(rate, 1.0), patience
        self.smoothed: float | None = None
        self._lowest, self._waited = np.inf, 0

    def is_reached(self, inertia: float) -> bool:
        earlier = inertia if self.smoothed is None else self.smoothed
        self.smoothed = earlier + self._rate * (inertia - earlier)
        self._waited = 0 if self.smoothed < self._lowest else self._waited + 1
        self._lowest = min(self._lowest, self.smoothed)
        return self._patience is not None and self._waited >= self._patience


@public
class MiniBatchKMeans(CenterModel):
    """K-means that learns from small random batches, or from a stream through `partial_fit`.

    Parameters
    ----------
    n_clusters, init, verbose, random_state, metric, xp, n_jobs
        As in `KMeans`.
    max_iter : int, default=100
        The most passes over the data.
    batch_size : int, default=1024
        The rows in a batch. They are drawn by weight.
    compute_labels : bool, default=True
        Whether to label all rows at the end.
    tol : float, default=0.0
        If positive, stop when the centers' squared moves in one step add up to at most this times
        the mean variance of the columns, as in `KMeans`.
    max_no_improvement : int or None, default=10
        Stop after this many batches in a row that do not lower the smoothed inertia.
    init_size : int or None, default=None
        The rows that a start is chosen from; by default three times ``batch_size``.
    n_init : int or "auto", default="auto"
        The number of starts, of which only the best is run. "auto" is 3 for "random" or a callable,
        and otherwise 1.
    reassignment_ratio : float, default=0.01
        Centers that have won less than this share of the largest weight restart at random rows,
        unless they hold a small group far from the other centers. Unless this is 0, a cluster that
        the final labels of `fit` leave empty takes the row farthest from its center.

    Attributes
    ----------
    cluster_centers_, labels_, n_features_in_, feature_names_in_
        As in `KMeans`. After `partial_fit`, the labels are those of its rows.
    inertia_ : float
        As in `KMeans`; an estimate from the batches if ``compute_labels=False``.
    n_iter_ : int
        The number of passes over the data, rounded up.
    n_steps_ : int
        The number of batches.

    See Also
    --------
    KMeans : Reads all rows in every iteration, and reaches a slightly lower inertia.

    References
    ----------
    Sculley (2010), "Web-scale k-means clustering".

    Examples
    --------
    >>> from arrayclust import MiniBatchKMeans
    >>> model = MiniBatchKMeans(2, init=[[0.0], [9.0]])
    >>> for batch in ([[1.0], [10.0]], [[3.0], [12.0]]):
    ...     model = model.partial_fit(batch)
    >>> model.cluster_centers_
    array([[ 2.],
           [11.]])
    """

    _random_restarts = 3
    _instead_on_dask = "KMeans, or partial_fit on one computed chunk after another"
    _next_seed: int
    _running: tuple[np.ndarray | None, np.ndarray, int]

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | Array | Callable[..., Array] = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: bool | int = False,
        compute_labels: bool = True,
        random_state: Seed = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        metric: str = "euclidean",
        xp: XpLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.metric = metric
        self.xp = xp
        self.n_jobs = n_jobs

    def _check_parameters(self) -> None:
        check_int("max_iter", self.max_iter, 1)
        check_int("batch_size", self.batch_size, 1)
        check_flag("compute_labels", self.compute_labels)
        check_real("tol", self.tol, 0)
        check_real("reassignment_ratio", self.reassignment_ratio, 0)
        if self.max_no_improvement is not None:
            check_int("max_no_improvement", self.max_no_improvement, 0)
        if self.init_size is not None:
            check_int("init_size", self.init_size, 1)

    def _best_start(self, rows: Rows, rng: np.random.RandomState) -> Running:
        n_starts, size = self._count_starts(rows), self.init_size or 3 * self.batch_size
        if size < self.n_clusters:
            if self.init_size:
                message = f"init_size={size} should be larger than n_clusters={self.n_clusters}."
                warnings.warn(f"{message} Using 3 * n_clusters.", RuntimeWarning, stacklevel=4)
            size = 3 * self.n_clusters

        def some_rows() -> Rows:
            return rows if size >= rows.n_weighted else rows.subset(rows.draw(size, rng))

        def inertia(centers: Array) -> float:
            return sum(judges.each(block_inertia, centers, self._spherical))

        judges = some_rows()
        starts = [self._start(some_rows(), rng) for _ in range(n_starts)]
        centers = best_of(starts, inertia)
        return Running(to_host(centers), np.zeros(self.n_clusters))

    @fitting
    def fit(self, X: object, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the centers of `X`, starting afresh.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows to draw batches from.
        y, sample_weight
            As in `KMeans.fit`.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._check_parameters()
        spherical, rows = self._spherical, self._weighted_rows(X, sample_weight, fit=True)
        size = min(self.batch_size, rows.n_weighted)
        rng, first_batch = check_seed(self.random_state), None
        plateau = _Plateau(2 * size / (rows.n_weighted + 1), self.max_no_improvement)
        most_steps = self.max_iter * rows.n_weighted // size
        outcome = "Stopped (max_iter)"
        with progress("batches", most_steps) as advance:
            state = self._best_start(rows, rng)
            for n_steps in range(1, most_steps + 1):
                batch = rows.subset(rows.draw(size, rng))
                first_batch = first_batch or batch.whole()
                share_quantizer(batch.whole(), first_batch)
                step = minibatch_step(batch, state, self.reassignment_ratio, rng, spherical)
                earlier, state = state, step.state
                advance(1)
                # The first step measures the start, not the progress.
                if n_steps == 1:
                    continue
                if plateau.is_reached(step.inertia / size):
                    outcome = "Converged (lack of improvement in inertia)"
                    break
                if self.tol and step.shift <= self.tol * bulk_variance(earlier.centers, step.sums):
                    outcome = "Converged (small centers change)"
                    break
        if self.verbose:
            print(f"{outcome} after {n_steps} of {most_steps} steps.")
        self._next_seed = int(rng.randint(2**31))
        self.n_steps_, self.n_iter_ = n_steps, -(-n_steps * size // rows.n_weighted)
        weights = to_host(rows.whole().weights) if rows.weighted else None
        total = rows.n_rows if weights is None else float(weights.sum())
        # In the units of sample_weight, for a later partial_fit.
        state = state._replace(absorbed=state.absorbed * (total / rows.n_weighted))
        self._keep(rows, state, (plateau.smoothed or step.inertia / size) * total)
        if self.compute_labels and self.reassignment_ratio:
            warn_of_empty_clusters(self._fill_clusters(rows, weights, state), self.n_clusters)
        return self

    def _fill_clusters(self, rows: Rows, weights: np.ndarray | None, state: Running) -> int:
        """Move the centers without rows to rows that the batches missed; count those with rows."""
        while True:
            sizes = np.bincount(to_host(self.labels_) + 1, weights, self.n_clusters + 1)[1:]
            empty, centers = np.flatnonzero(sizes == 0), to_host(self._centers_for(rows)).copy()
            points = _off_center(rows, centers, len(empty), self._spherical) if len(empty) else ()
            if not len(points):
                return self.n_clusters - len(empty)
            centers[empty[: len(points)]], inertia = points, self.inertia_
            self._keep(rows, state._replace(centers=centers), 0.0)
            if self.inertia_ >= inertia:  # the rows differ from the centers by rounding alone
                return self.n_clusters - len(empty)

    @fitting
    def partial_fit(
        self, X: object, y: object = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Update the centers with `X` as one batch.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The batch. The first one also gives the start.
        y, sample_weight
            As in `KMeans.fit`.

        Returns
        -------
        self
            The updated estimator.
        """
        self._check_parameters()
        is_first = not hasattr(self, "_running")
        rows = self._weighted_rows(X, sample_weight, fit=is_first)
        if not rows.n_weighted:
            self._keep(rows, self._resumed(rows), 0.0)
            return self
        rng = check_seed(self.random_state if is_first else self._next_seed)
        state = self._best_start(rows, rng) if is_first else self._resumed(rows)
        step = minibatch_step(rows, state, self.reassignment_ratio, rng, self._spherical)
        self._next_seed = int(rng.randint(2**31))
        self.n_steps_ = getattr(self, "n_steps_", 0) + 1
        self._keep(rows, step.state, step.inertia)
        return self

    def _resumed(self, rows: Rows) -> Running:
        """The state after the last batch. Users may have changed ``cluster_centers_`` since."""
        lost, absorbed, unreviewed = self._running
        centers = to_host(self._centers_for(rows))
        if centers.shape[0] != absorbed.shape[0]:
            raise ValueError(f"cluster_centers_ must keep its {absorbed.shape[0]} rows.")
        return Running(centers if lost is None else centers + lost, absorbed, unreviewed)

    def _keep(self, rows: Rows, state: Running, estimated_inertia: float) -> None:
        self._keep_centers(rows, rows.backend.put(state.centers))
        # Without what rounding loses, late batches would be too light to move float32 centers.
        is_rounded = rows.dtype != rows.backend.xp.float64
        lost = state.centers - to_host(self._centers_for(rows)) if is_rounded else None
        self._running = (lost, state.absorbed, state.unreviewed)
        self.inertia_ = self._inertia_factor * estimated_inertia
        self.__dict__.pop("labels_", None)
        if self.compute_labels:
            self.inertia_, self.labels_ = self._inertia(rows), self._labels(rows)
