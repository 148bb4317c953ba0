"""Queries within a radius on a GPU. They count and unite as they search, and keep no lists."""

import math
from functools import cached_property
from typing import Any

from arrayclust._core.backend import Array, backend_of
from arrayclust._cuda.groups import MIN, SUM
from arrayclust._cuda.launcher import blocks_for, blocks_for_warps, launch
from arrayclust._neighbors.cuda.bvh import Bvh, build_bvh
from arrayclust._neighbors.cuda.screen import Screen, suits_screen
from arrayclust.distances.kernels.cuda_metric import key_of, measure_of
from arrayclust.distances.points import Points


class CudaRadius:
    """A ``RadiusIndex`` of one or more points on a GPU. For `sums`, its tree must have boxes."""

    def __init__(self, points: Points, eps: float) -> None:
        self._points, self.radius = points, key_of(eps, points.metric)
        self._backend, self._n = backend_of(points.X), len(points)
        self._screen = Screen(points.X) if suits_screen(points, len(points)) else None
        self._summed: tuple[Array, Array, Array] | None = None

    @cached_property
    def tree(self) -> Bvh:
        return build_bvh(self._points)

    def _over_marks(self, kernel: str, *arguments: Any, sources: Array | None = None) -> None:
        assert self._screen is not None
        for marks in self._screen.within(self.radius, sources):
            launch(kernel, blocks_for_warps(marks.stop - marks.start), marks, *arguments)

    def count(self, limit: float, weights: Array | None = None) -> Array:
        xp, device = self._backend
        counts = xp.empty(self._n, dtype=xp.float64, device=device)
        if self._screen:
            self._over_marks("screened_radius.count_within", limit, weights, counts)
        else:
            weights = None if weights is None else self.tree.arrange(weights)
            self.tree.search("radius.count_within", self._n, self.radius, limit, weights, counts)
        return counts

    def components(self, members: Array) -> Array:
        (xp, device), n = self._backend, self._n
        numbers = xp.arange(n, dtype=xp.int32, device=device)
        parents, rows = xp.asarray(numbers, copy=True), None if self._screen else self.tree.rows
        if self._screen:
            self._over_marks("screened_radius.join_neighbors", members, parents)
        else:
            self._join_in_tree(members, parents)
        first_rows, roots = xp.full_like(numbers, n), xp.empty_like(numbers)
        sets = members, parents, first_rows, roots
        launch("radius.find_first_rows", blocks_for(n), n, rows, *sets)
        leaders = xp.where(members, xp.take(first_rows, xp.maximum(roots, 0)), 0)
        leads = xp.astype(members & (leaders == numbers), xp.int64)
        return xp.where(members, xp.take(xp.cumulative_sum(leads), leaders) - 1, -1)

    def _join_in_tree(self, members: Array, parents: Array) -> None:
        (xp, device), tree, tight = self._backend, self.tree, None
        positions = xp.where(tree.arrange(members), xp.astype(parents, xp.float64), math.inf)
        joining = positions, tree.summarize(positions, MIN), parents
        if tree.boxes is not None:
            tight = xp.empty(tree.boxes.shape[0], dtype=xp.bool, device=device)
            launch("radius.find_tight_nodes", blocks_for(tight.size), tree, self.radius, tight)
            launch("radius.join_tight_nodes", blocks_for(self._n), tree, tight, *joining)
        tree.search("radius.join_neighbors", self._n, self.radius, tight, *joining)

    def lowest_label(self, labels: Array, queries: Points | None = None) -> Array:
        (xp, device), keep = self._backend, queries is None
        n = self._n if queries is None else len(queries)
        found = xp.full(n, -1, dtype=xp.int64, device=device)
        if n and self._screen:
            given = xp.astype(labels, xp.int64, copy=False), keep, found
            sources = None if queries is None else queries.X
            self._over_marks("screened_radius.lowest_label", *given, sources=sources)
        elif n:
            tree, asking = self.tree, self.tree.points
            if queries is not None:
                tree, asking = tree._replace(measure=measure_of(queries)), tree.queries(queries)
            known = tree.arrange(xp.where(labels < 0, math.inf, xp.astype(labels, xp.float64)))
            summed = known, tree.summarize(known, MIN)
            tree.search("radius.lowest_label", n, self.radius, *summed, asking, keep, found)
        return found

    def sums(self, terms: Array, queries: Points) -> Array:
        (xp, device), tree, n = self._backend, self.tree, len(queries)
        if self._summed is None or self._summed[0] is not terms:
            arranged = tree.arrange(terms)
            self._summed = terms, arranged, tree.summarize(arranged, SUM)
        parts, width = tree.parts_for(n), terms.shape[1]
        sums = xp.empty((parts, n, width), dtype=xp.float64, device=device)
        given = self.radius, *self._summed[1:], tree.queries(queries)
        tree.search("radius_sums.sums_within", n, *given, sums, parts=parts, WIDTH=width)
        return xp.sum(sums, axis=0)
