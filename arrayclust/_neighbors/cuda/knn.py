"""The nearest points and the minimum spanning tree on a GPU."""

import math
from functools import cached_property

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._cuda.groups import MAX, MIN, SUM
from arrayclust._cuda.launcher import blocks_for, launch
from arrayclust._neighbors.brute.array_api import Ends
from arrayclust._neighbors.brute.knn import BruteKnn
from arrayclust._neighbors.cuda.bvh import Bvh, build_bvh, has_boxes
from arrayclust._neighbors.cuda.heaps import empty_heaps, sort_heaps
from arrayclust._neighbors.cuda.screen import Screen, suits_screen
from arrayclust._neighbors.forest import key_factor
from arrayclust._neighbors.kdtree.knn import KDTreeKnn
from arrayclust._neighbors.protocols import SpanningForest
from arrayclust.distances.kernels.cuda_metric import distances_of, measure_of
from arrayclust.distances.points import Points

# A screened list of up to so many neighbors finds the k-th sooner than searches without boxes do.
_LISTED_K = 128
# Up to so many columns, the search of a subtree takes as long as that of the whole tree.
_WHOLE_SEARCH_COLUMNS = 6


class CudaKnn(BruteKnn):
    """A ``KnnIndex`` on a GPU. Without boxes in its tree, it measures every pair."""

    @cached_property
    def tree(self) -> Bvh:
        return build_bvh(self.points)

    @cached_property
    def screen(self) -> Screen:
        return Screen(self.points.X)

    def _search(self, sources: Ends, targets: Ends, count: int, needed: int) -> tuple[Array, Array]:
        backend, n = backend_of(sources.X), sources.X.shape[0]
        if n and suits_screen(self.points, n):
            return self.screen.lightest_edges(sources, targets, count)
        xp, tree = backend.xp, self.tree._replace(measure=measure_of(sources.points))
        asking = tree.points if sources.X is targets.X else tree.queries(sources.points)
        prunes_well = tree.boxes is not None and sources.X.shape[1] <= _WHOLE_SEARCH_COLUMNS
        heaps = empty_heaps(n, count, 1 if prunes_well else tree.parts_for(n), backend)
        theirs = tree.arrange(targets.cores), tree.arrange(targets.labels), tree.lowest_rows()
        ours = asking, sources.cores, sources.labels
        tree.search("brute_knn.collect", n, *theirs, heaps, *ours, parts=heaps.n_parts)
        partners = xp.empty((n, count), dtype=xp.int32, device=backend.device)
        weights = xp.empty_like(partners, dtype=xp.float64)
        sort_heaps(heaps, asking.rows, partners, weights)
        return partners, weights

    def kth_distance(self, k: float, weights: Array | None = None) -> Array:
        (xp, device), n = backend_of(self.points.X), len(self.points)
        if weights is None and 0 < k <= min(n, _LISTED_K) and suits_screen(self.points, n):
            cores = xp.zeros(n, dtype=xp.float64, device=device)
            labels = xp.zeros_like(cores, dtype=xp.int32)
            sources = Ends(self.points, cores, labels + 1)
            lists = self.lightest_edges(cores, labels, math.ceil(k), sources)[1]
            return xp.asarray(lists[:, -1], copy=True)
        return distances_of(self.tree.by_row(self.kth_keys(k, weights)), self.points.metric)

    def kth_keys(self, k: float, weights: Array | None) -> Array:
        """By position in the tree, the key within which each point's neighbors weigh `k`."""
        xp, tree = backend_of(self.points.X).xp, self.tree
        keys = xp.empty_like(tree.rows, dtype=xp.float64)
        weights = None if weights is None else tree.arrange(weights)
        node_weights = tree.summarize(xp.ones_like(keys) if weights is None else weights, SUM)
        # One search bounds the key. The others fix five bits each: 31 rounded ones, and then 63.
        tree.search("kth.kth_key", len(self.points), k, weights, node_weights, keys, passes=21)
        return keys

    def forest(self, k: float, weights: Array | None, alpha: float) -> SpanningForest:
        if has_boxes(self.points) and (factor := key_factor(self.points.metric, alpha)):
            return CudaForest(self, k, weights, factor)
        return super().forest(k, weights, alpha)


class CudaForest:
    """A ``SpanningForest`` that stays on the GPU; see spanning.cu. The tree must have boxes."""

    def __init__(self, index: CudaKnn, k: float, weights: Array | None, factor: float) -> None:
        (xp, device), tree, n = backend_of(index.points.X), index.tree, len(index.points)
        self._tree, self._metric, self.n_components = tree, index.points.metric, n
        self._parents = xp.arange(n, dtype=xp.int32, device=device)
        self._components = xp.astype(self._parents, xp.float64)
        keys = index.kth_keys(k, weights) if k else xp.zeros_like(self._components)
        self.cores = distances_of(to_host(tree.by_row(keys)), self._metric) if k else np.zeros(n)
        self._floors = keys * factor
        self._fixed_summaries = tree.summarize(self._floors, MIN), tree.lowest_rows()
        self._lightest = xp.full_like(self._parents, -1), xp.asarray(self._floors, copy=True)
        self._n_edges = xp.zeros(1, dtype=xp.int32, device=device)
        self._edges = xp.empty((n, 2), dtype=xp.int32, device=device), xp.empty_like(keys)

    def add_lightest_edges(self) -> None:
        tree, floors, components, found = self._tree, self._floors, self._components, self._lightest
        (xp, device), n = backend_of(floors), floors.shape[0]
        bounds, least = (xp.full(n, 2**63 - 1, dtype=xp.uint64, device=device) for _ in range(2))
        nodes = *self._fixed_summaries, *(tree.summarize(components, side) for side in (MIN, MAX))
        grid, forest = blocks_for(n), (self._parents, self._n_edges, *self._edges)
        launch("spanning.first_bounds", grid, tree, floors, components, *found, bounds)
        tree.search("spanning.find_edges", n, floors, components, nodes, bounds, *found)
        launch("spanning.break_ties", grid, tree, components, bounds, *found, least)
        launch("spanning.add_edges", grid, tree, components, least, *found, *forest)
        launch("spanning.name_components", grid, n, self._parents, components)
        self.n_components = n - int(self._n_edges[0])

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        xp, (ends, keys) = backend_of(self._floors).xp, self._edges
        order = xp.argsort(keys[:-1], stable=False)  # the host's sort then finds them nearly sorted
        ends, keys = to_host(xp.take(ends, order, axis=0)), to_host(xp.take(keys, order))
        return ends, distances_of(keys, self._metric)


class KDTreeWithCudaCores(KDTreeKnn):
    """A tree of the host's copy of points whose index on the GPU finds the k-th distances."""

    def __init__(self, points: Points, on_gpu: CudaKnn) -> None:
        super().__init__(points)
        self._on_gpu = on_gpu

    def kth_keys(self, k: float, weights: Array | None) -> np.ndarray:
        by_row = self._on_gpu.tree.by_row(self._on_gpu.kth_keys(k, weights))
        keys = np.zeros(self.tree.columns.shape[1])  # the tree is built while the GPU searches
        keys[: len(self.points)] = to_host(by_row)[self.tree.order]
        return keys
