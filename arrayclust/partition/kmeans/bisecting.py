"""Bisecting k-means."""

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from arrayclust._core.backend import Array, XpLike, backend_of, to_host
from arrayclust._core.estimator import fitting, public
from arrayclust._core.params import (
    ParameterError,
    Seed,
    check_choice,
    check_flag,
    check_int,
    check_real,
    check_seed,
)
from arrayclust._core.progress import progress, showing_progress
from arrayclust._core.restarts import best_of
from arrayclust._core.rows import Block, Rows
from arrayclust._core.work import Work
from arrayclust.partition.kmeans.center_model import CenterModel, warn_of_empty_clusters
from arrayclust.partition.kmeans.kernels import nearest_centers, nearest_directions
from arrayclust.partition.kmeans.lloyd import SAME_INERTIA, LloydResult, lloyd
from arrayclust.partition.kmeans.two_levels import weighted_subset


class Leaf(NamedTuple):
    """A cluster: its node in the tree, its rows' numbers, its center, and its claim to a split."""

    node: int
    members: np.ndarray
    center: Array = None
    inertia: float = 0
    claim: float = 0


def bisect(
    rows: Rows, count: int, run: Callable[[Rows, int], LloydResult], by_size: bool, spherical: bool
) -> tuple[list[Leaf], dict[int, np.ndarray]]:
    """Split the cluster of most inertia, or weight, by ``run(its rows, 2)``, up to `count` leaves.

    Returns the leaves from left to right, and the two centers of each node that was split. Split
    number s has the children ``2 s + 1`` and ``2 s + 2``.
    """
    weights = to_host(rows.whole().weights) if rows.weighted else None
    members = np.arange(rows.n_rows) if weights is None else np.flatnonzero(weights)
    if count == 1:
        only = run(rows, 1)
        return [Leaf(0, members, only.centers, only.inertia)], {}
    leaves, splits = [Leaf(0, members)], dict[int, np.ndarray]()
    with progress("bisecting k-means", count - 1) as advance, showing_progress(False):
        while len(leaves) < count:
            claims = [leaf.claim for leaf in leaves]
            leaf, own = leaves[at := claims.index(max(claims))], rows
            if len(members := leaf.members) < rows.n_rows:
                own = weighted_subset(rows, members, None if weights is None else weights[members])
            best = run(own, 2)
            weight, scatter = to_host(best.sums.weight), to_host(best.sums.scatter)
            if leaf.claim > 0 and not weight.all():  # copies of one row wait for all the others
                leaves[at] = leaf._replace(claim=0)
                continue
            sides = to_host(nearest_centers(own.whole(), best.centers, spherical))
            splits[leaf.node], halves = to_host(best.centers), []
            for side in 0, 1:
                half, center = members.compress(sides == side), best.centers[side : side + 1, :]
                claim = (weight if by_size else scatter)[side] if len(half) > 1 else -1
                halves.append(Leaf(2 * len(splits) - 1 + side, half, center, scatter[side], claim))
            leaves[at : at + 1] = halves
            advance(1)
    return leaves, splits


def descend(
    block: Block, splits: dict[int, np.ndarray], leaves: list[int], spherical: bool
) -> Array:
    """The leaf that each row reaches by the nearer center of every split."""
    backend, n_rows = backend_of(block.X), block.X.shape[0]
    waiting, labels = {0: np.arange(n_rows)}, np.full(n_rows, -1, np.int32)
    for number, (node, pair) in enumerate(splits.items()):
        if not len(members := waiting.pop(node, ())):
            continue
        if node:
            own = Block(block.X[members] if issparse(block.X) else block.take(members))
            sides = to_host(nearest_centers(own, backend.put(pair), spherical))
        elif spherical:
            sides = to_host(nearest_directions(block, backend.put(pair)))
        else:
            sides = to_host(nearest_centers(block, backend.put(pair), False))
        waiting.update({2 * number + 1 + side: members.compress(sides == side) for side in (0, 1)})
    for label, node in enumerate(leaves):
        labels[waiting.get(node, [])] = label
    return backend.put(labels)


@public
class BisectingKMeans(CenterModel):
    """K-means from the top down: one cluster at a time is split in two.

    The clusters for a smaller `n_clusters` are unions of those for a larger one. `predict` follows
    the splits, so a row may not get the nearest of ``cluster_centers_``, which `score` uses.

    Parameters
    ----------
    n_clusters, max_iter, tol, verbose, random_state, copy_x, algorithm, xp, n_jobs
        As in `KMeans`. `max_iter` and `tol` hold for each split.
    init : {"random", "k-means++", "k-means||"} or callable, default="random"
        The start of each split. A callable gets the cluster's rows and ``n_clusters=2``.
    n_init : int, default=1
        The number of starts for each split, of which the lowest inertia is kept.
    bisecting_strategy : {"biggest_inertia", "largest_cluster"}, default="biggest_inertia"
        Which cluster to split next: that of most inertia, or that of most rows or weight.
    metric : {"euclidean", "cosine"}, default="euclidean"
        As in `KMeans`.

    Attributes
    ----------
    cluster_centers_, n_features_in_, feature_names_in_
        As in `KMeans`.
    labels_ : int32 array of shape (n_samples,)
        The cluster that each row reaches by the nearer center of every split.
    inertia_ : float
        The weighted sum of squared distances, or of cosine distances, to those clusters' centers.

    See Also
    --------
    KMeans : Moves all centers together, and reaches a lower inertia.

    References
    ----------
    Steinbach, Karypis and Kumar (2000), "A comparison of document clustering techniques".

    Examples
    --------
    >>> from arrayclust import BisectingKMeans
    >>> model = BisectingKMeans(3, random_state=0).fit([[0], [1], [10], [11], [30], [31]])
    >>> sorted(model.cluster_centers_[:, 0].tolist())
    [0.5, 10.5, 30.5]
    """

    _random_restarts = 1
    _instead_on_dask = "KMeans"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | Callable[..., Array] = "random",
        n_init: int = 1,
        random_state: Seed = None,
        max_iter: int = 300,
        verbose: bool | int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
        metric: str = "euclidean",
        xp: XpLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose
        self.tol = tol
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.bisecting_strategy = bisecting_strategy
        self.metric = metric
        self.xp = xp
        self.n_jobs = n_jobs

    def _work(self, n: float, d: float, fit: bool) -> Work:
        return Work(n * d * 2 * np.log2(self.n_clusters + 1) * (20 if fit else 1), float32=True)

    @fitting
    def fit(self, X: object, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Split `X` until there are ``n_clusters`` clusters.

        Parameters
        ----------
        X, y, sample_weight
            As in `KMeans.fit`, but not Dask input.

        Returns
        -------
        self
            The fitted estimator.
        """
        max_iter, tol = check_int("max_iter", self.max_iter, 1), check_real("tol", self.tol, 0)
        check_flag("copy_x", self.copy_x)
        check_choice("algorithm", self.algorithm, ["lloyd", "elkan"])
        strategies = ["biggest_inertia", "largest_cluster"]
        strategy = check_choice("bisecting_strategy", self.bisecting_strategy, strategies)
        if not (isinstance(self.init, str) or callable(self.init)):
            raise ParameterError("init", "'random', 'k-means++' or a callable", self.init)
        spherical, rows = self._spherical, self._weighted_rows(X, sample_weight, fit=True)
        n_starts, rng = self._count_starts(rows), check_seed(self.random_state)

        def run(own: Rows, count: int) -> LloydResult:
            starts = (self._start(own, rng, count) for _ in range(n_starts))
            runs = (lloyd(own, c, max_iter=max_iter, tol=tol, spherical=spherical) for c in starts)
            return best_of(runs, attrgetter("inertia"), SAME_INERTIA)

        leaves, splits = bisect(rows, self.n_clusters, run, strategy == strategies[1], spherical)
        self._splits, self._leaves = splits, [leaf.node for leaf in leaves]
        self._keep_centers(rows, rows.backend.xp.concat([leaf.center for leaf in leaves]))
        self.inertia_ = float(sum(leaf.inertia for leaf in leaves)) * self._inertia_factor
        if rows.n_weighted < rows.n_rows:
            self.labels_ = self._labels(rows)
        else:
            labels = np.empty(rows.n_rows, np.int32)
            for label, leaf in enumerate(leaves):
                labels[leaf.members] = label
            self.labels_ = rows.input_device.put(labels)
        warn_of_empty_clusters(sum(len(leaf.members) > 0 for leaf in leaves), self.n_clusters)
        return self

    def _labels(self, rows: Rows) -> Array:
        if not self._splits:
            return super()._labels(rows)
        return rows.map(descend, self._splits, self._leaves, self._spherical)
