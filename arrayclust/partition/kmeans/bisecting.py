"""Bisecting k-means."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from arrayclust._core.backend import HOST, Array, XpLike, backend_of, to_host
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
from arrayclust._core.rows import ArrayRows, Block, Rows
from arrayclust._core.work import Work
from arrayclust.partition.kmeans.center_model import CenterModel, warn_of_empty_clusters
from arrayclust.partition.kmeans.kernels import (
    nearest_centers,
    nearest_directions,
    two_means_in_place,
)
from arrayclust.partition.kmeans.kernels.cpu import Split
from arrayclust.partition.kmeans.lloyd import FAR, SAME_INERTIA, lloyd, rows_as_centers
from arrayclust.partition.kmeans.two_levels import weighted_subset


class Leaf(NamedTuple):
    """A cluster: its node in the tree, its rows' numbers, its center and its inertia."""

    node: int
    members: np.ndarray
    center: Array = None
    inertia: float = 0


def bisect(
    members: np.ndarray, count: int, split: Callable[[np.ndarray], Split], by_size: bool
) -> tuple[list[Leaf], dict[int, np.ndarray]]:
    """`split` the cluster of most inertia, or of most weight, until there are `count`.

    Returns the leaves from left to right, and the two centers of each node that was split. Split
    number s has the children ``2 s + 1`` and ``2 s + 2``.
    """
    leaves, claims, splits = [Leaf(0, members)], [0.0], dict[int, np.ndarray]()
    with progress("bisecting k-means", count - 1) as advance, showing_progress(False):
        while len(leaves) < count:
            at = claims.index(max(claims))
            centers, weight, scatter, halves = split(leaves[at].members)
            if claims[at] > 0 and not all(weight):  # copies of one row wait for all the others
                claims[at] = 0
                continue
            splits[leaves[at].node] = centers
            nodes = 2 * len(splits) - 1, 2 * len(splits)
            leaves[at : at + 1] = map(Leaf, nodes, halves, centers, scatter)
            sizes = zip(weight if by_size else scatter, halves, strict=True)
            claims[at : at + 1] = [size if len(half) > 1 else -1 for size, half in sizes]
            advance(1)
    return leaves, splits


def descend(
    block: Block, splits: dict[int, np.ndarray], leaves: list[int], spherical: bool
) -> Array:
    """The leaf that each row reaches by the nearer center of every split."""
    backend, n_rows = backend_of(block.X), block.X.shape[0]
    waiting, labels = {0: np.arange(n_rows)}, np.full(n_rows, -1, np.int32)
    for number, (node, pair) in enumerate(splits.items()):
        if (members := waiting.pop(node, None)) is None or not len(members):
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

        whole, stop = rows.widened().whole(), (max_iter, tol, FAR)
        run = partial(lloyd, max_iter=max_iter, tol=tol, spherical=spherical)
        weights = None if whole.weights is None else to_host(whole.weights)

        def split(members: np.ndarray) -> Split:
            own_weights = None if weights is None else weights[members]
            own = cache(partial(weighted_subset, rows, members, own_weights))

            def once() -> Split:
                if self.init == "random":  # which needs no copy of the rows
                    blank = np.empty((len(members), 1), np.float32)
                    drawn = ArrayRows(blank, own_weights, HOST, finite=False).sample(2, rng)
                    start = rows_as_centers(rows, members[drawn], spherical)
                else:
                    start = self._start(own(), rng, 2)
                if not spherical and (found := two_means_in_place(whole, members, start, *stop)):
                    return found
                centers, (weight, _, scatter), *_ = run(own(), start)
                sides = to_host(nearest_centers(own().whole(), centers, spherical))
                halves = [members[sides == side] for side in (0, 1)]
                return Split(to_host(centers), [*to_host(weight)], [*to_host(scatter)], halves)

            runs = (once() for _ in range(n_starts))
            return best_of(runs, lambda found: sum(found.scatter), SAME_INERTIA)

        members = np.arange(rows.n_rows) if weights is None else np.flatnonzero(weights)
        leaves, self._splits = bisect(members, self.n_clusters, split, strategy == strategies[1])
        if not self._splits:
            only = run(rows, self._start(rows, rng))
            leaves = [Leaf(0, members, to_host(only.centers)[0], only.inertia)]
        self._leaves = [leaf.node for leaf in leaves]
        self._keep_centers(rows, rows.backend.put(np.array([leaf.center for leaf in leaves])))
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
