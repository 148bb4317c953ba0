"""What each family of methods makes of one set of rows. They share one tree and one graph."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from arrayclust._core.estimator import Estimator
from arrayclust._core.threads import parallel_map
from arrayclust._neighbors import Edges, linkage_matrix
from arrayclust.analysis.evidence import (
    RESAMPLED_SHARE,
    best_overlaps,
    comparable_points,
    mean_overlaps,
)
from arrayclust.analysis.topics import has_topics
from arrayclust.density import HDBSCAN
from arrayclust.density.hdbscan.kernels import condense
from arrayclust.density.hdbscan.selection import select_clusters
from arrayclust.distances import MetricLike
from arrayclust.distances.selection import take_rows
from arrayclust.graph import Leiden
from arrayclust.graph.leiden.communities import leiden
from arrayclust.graph.similarity import NeighborGraph, bridged, neighbor_graph
from arrayclust.hierarchy import Genie, Lumbermark
from arrayclust.hierarchy.spanning.orders import genie, lumbermark, partitions
from arrayclust.hierarchy.spanning.skeleton import skeleton
from arrayclust.metrics.valleys import N_NEIGHBORS, Valleys
from arrayclust.mixture import GaussianMixture
from arrayclust.partition import KMeans, KMedoids

NARROW_COLUMNS, WIDE_COLUMNS = 3, 100
_TREE_NEIGHBORS = 5
# Among many columns, this share of a column's variance keeps a component from fitting chance.
_RIDGE = 0.01


class Proposal(NamedTuple):
    """An estimator, which may not be fitted, and the labels that it gives."""

    estimator: Estimator
    labels: np.ndarray


class Families:
    """Proposals for the comparable `rows` of a table on the host, whose weights are positive."""

    def __init__(
        self, X: Any, weights: np.ndarray | None, metric: MetricLike, params: Any, seed: int
    ) -> None:
        self._points, self.rows = comparable_points(X, metric, params)
        self.X = X = X if len(self.rows) == X.shape[0] else take_rows(X, self.rows)
        self.weights, self._seed = None if weights is None else weights[self.rows], seed
        self._metric = {"metric": metric, "metric_params": params}
        self.valleys = Valleys(self._points, self.weights, np.random.RandomState(seed))
        self.n_rows, self.n_columns = X.shape[0], X.shape[-1]
        self._orders: dict[int, list[tuple[Estimator, np.ndarray]]] = {}

    @cached_property
    def evenness(self) -> float:
        """1 if the columns have equal spreads, and down to one over their number."""
        spreads = self._points.X.std(axis=0, dtype=np.float64)
        return float(spreads.mean() ** 2 / np.mean(spreads**2)) if spreads.any() else 1.0

    def has_topics(self) -> bool:
        return has_topics(self.valleys, self.n_columns, self._seed)

    def _fitted(self, estimator: Estimator) -> Proposal:
        return Proposal(estimator, estimator.fit(self.X, sample_weight=self.weights).labels_)

    def stability(self, proposal: Proposal, seeds: list[int]) -> np.ndarray:
        """Each cluster's mean overlap with those of a fit to a subset, one for each seed."""
        (estimator, labels), weights = proposal, self.weights
        count, size = int(labels.max()) + 1, math.ceil(RESAMPLED_SHARE * len(labels))

        def refit(seed: int) -> np.ndarray:
            rows = np.sort(np.random.default_rng(seed).choice(len(labels), size, replace=False))
            # A start from the first fit would favor its clusters.
            fresh, model = {"random_state": seed, "means_init": None}, clone(estimator)
            model.set_params(**{name: fresh[name] for name in fresh.keys() & model.get_params()})
            subset = None if weights is None else weights[rows]
            try:
                again = model.fit(take_rows(self.X, rows), sample_weight=subset).labels_
            except ValueError:  # there are enough distinct rows, but not in the subset
                return np.zeros(count)
            return best_overlaps(labels[rows], again, count)

        return mean_overlaps(parallel_map(refit, seeds), count)

    def centers(self, count: int) -> Proposal:
        metric, params = self._metric.values()
        if metric in ("euclidean", "cosine") and not params:
            refine = self.n_columns <= WIDE_COLUMNS
            model = KMeans(count, metric=metric, refine=refine, random_state=self._seed)
            return self._fitted(model)
        medoids = KMedoids(count, method="clara", random_state=self._seed, **self._metric)
        return self._fitted(medoids)

    def mixtures(self, centers: Proposal) -> Iterator[Proposal]:
        """Gaussians that start from k-means, in each form that the rows can support."""
        model, d = centers.estimator, self.n_columns
        if not (isinstance(model, KMeans) and model.metric == "euclidean") or d > WIDE_COLUMNS:
            return
        if not isinstance(self.X, np.ndarray):
            return
        count, is_narrow = model.n_clusters, d <= NARROW_COLUMNS
        variance = 0 if is_narrow else float(np.median(self.X.var(axis=0, dtype=np.float64)))
        ridge = _RIDGE * variance or "auto"
        forms = ["full"] * (self.n_rows >= 3 * count * d) + ["tied", "diag"][: 2 - is_narrow]
        for form in forms:
            start = model.cluster_centers_
            yield self._fitted(
                GaussianMixture(count, covariance_type=form, reg_covar=ridge, means_init=start)
            )
        if is_narrow and count <= 10:  # k-means is a poor start for long clusters
            spread = GaussianMixture(count, init_params="k-means++", n_init=4, tol=3e-4)
            yield self._fitted(spread.set_params(random_state=self._seed))

    @cached_property
    def _tree(self) -> Edges:
        return skeleton(self._points, _TREE_NEIGHBORS, self.weights)

    def tree_cuts(self, count: int) -> Iterator[Proposal]:
        # The cuts nest, so one pass serves all counts up to the next power of two.
        most = min(self.n_rows, 1 << max(4, (count - 1).bit_length()))
        if most not in self._orders:
            tree, weights, shared = self._tree, self.weights, {"M": _TREE_NEIGHBORS, **self._metric}
            orders = [(Genie(**shared), genie(tree, weights))]
            for factor in 0.25, 0.05:
                order = lumbermark(tree, most, weights, factor)
                orders.append((Lumbermark(min_cluster_factor=factor, **shared), order))
            self._orders[most] = [(model, partitions(order, most)) for model, order in orders]
        for model, labels in self._orders[most]:
            settings = model.get_params() | {"n_clusters": count}
            yield Proposal(type(model)(**settings), labels[count - 1])

    def densities(self) -> Iterator[Proposal]:
        """HDBSCAN, with least sizes from a few rows up to a tenth of all."""
        weights = np.ones(self.n_rows) if self.weights is None else self.weights
        tree, cores = self._tree, np.full(self.n_rows, np.inf)
        np.minimum.at(cores, np.append(tree.low, tree.high), np.tile(tree.weight, 2))
        merges, size = linkage_matrix(tree), N_NEIGHBORS
        while size <= weights.sum() / 10:
            condensed = condense(merges, cores, weights, size)
            labels = select_clusters(condensed, weights, "eom", 0, np.inf, False).labels
            model = HDBSCAN(min_cluster_size=size, min_samples=_TREE_NEIGHBORS + 1, **self._metric)
            yield Proposal(model, labels)
            size *= 3

    @cached_property
    def _graph(self) -> NeighborGraph:
        rng = np.random.RandomState(self._seed)
        return neighbor_graph(self._points, N_NEIGHBORS, rng, weights=self.weights)

    @property
    def n_distinct(self) -> int:
        return len(self._graph.points)

    def communities(self, count: int | None) -> Iterator[Proposal]:
        graph, rng = self._graph, np.random.RandomState(self._seed)
        adjacency = graph.adjacency if count is None else bridged(graph, count, rng, "auto")
        found = leiden(adjacency, rng, n_clusters=count, sizes=graph.sizes)
        yield Proposal(
            Leiden(count, random_state=self._seed, **self._metric), found.labels[graph.nodes]
        )
