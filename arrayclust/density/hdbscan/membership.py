"""Soft membership: how a row divides among the chosen clusters."""

import numpy as np

from arrayclust._core.backend import to_host
from arrayclust._core.threads import parallel_map, spans
from arrayclust._neighbors import nearest_point
from arrayclust.density.hdbscan.condensed import CondensedHierarchy
from arrayclust.density.hdbscan.kernels import preorder
from arrayclust.density.hdbscan.selection import strength
from arrayclust.density.reachability import labels_within
from arrayclust.distances.kernels import distances_between
from arrayclust.distances.out_of_reach import measures_overlap, shares_nothing
from arrayclust.distances.points import Points

_TILE_CELLS = 2**19
# A cluster with more exemplars is searched through an index, and the others share tiles.
_MOST_IN_TILES = 256


class Exemplars:
    """A hierarchy, and its exemplars among the `fitted` points, which are those with weight."""

    def __init__(self, hierarchy: CondensedHierarchy, fitted: Points) -> None:
        self.hierarchy = hierarchy
        rows, starts = hierarchy.exemplars()
        rows, counts = hierarchy.among_weighted(rows), np.diff(starts, append=len(rows))
        self._is_few = counts <= _MOST_IN_TILES
        self._few = fitted.take(rows[np.repeat(self._is_few, counts)])
        self._starts = np.cumsum(counts[self._is_few]) - counts[self._is_few]
        self._many = {
            label: fitted.take(rows[starts[label] : starts[label] + counts[label]])
            for label in np.flatnonzero(~self._is_few)
        }

    def distances(self, queries: Points) -> np.ndarray:
        """From each query to the nearest exemplar of each cluster."""
        found = np.empty((len(queries), len(self._is_few)))

        def measure(span: slice) -> None:
            tile = to_host(distances_between(queries[span], self._few))
            found[span, self._is_few] = np.minimum.reduceat(tile, self._starts, axis=1)

        if len(self._few):
            parallel_map(measure, spans(len(queries), 16 + _TILE_CELLS // len(self._few)))
        for label, points in self._many.items():
            found[:, label] = nearest_point(points, queries)[1]
        return found


def memberships(
    exemplars: Exemplars, queries: Points, anchors: np.ndarray, heights: np.ndarray
) -> np.ndarray:
    """The shares of queries that hang on the fitted rows `anchors` at these `heights`."""
    tree, selection = exemplars.hierarchy.tree, exemplars.hierarchy.selection
    shares = exemplars.distances(queries)
    if not shares.size:
        return shares
    heights = np.maximum(heights, tree.exit[anchors])
    labels = labels_within(selection.labels[anchors], heights, selection.radii)
    sources, source_of = np.unique(tree.last_cluster[anchors], return_inverse=True)
    partings = _partings(exemplars.hierarchy, sources)

    def divide(span: slice) -> None:
        joins = np.maximum(partings[source_of[span]], heights[span, None])
        if measures_overlap(queries.metric):
            joins[shares_nothing(joins)] = np.inf
        shares[span] = _shares(shares[span], joins, labels[span], selection.peaks)

    parallel_map(divide, spans(len(queries), 1 + _TILE_CELLS // 8 // shares.shape[1]))
    return shares


def _partings(hierarchy: CondensedHierarchy, sources: np.ndarray) -> np.ndarray:
    """The height at which each of the `sources` parts from each chosen cluster; 0 within it."""
    tree, chosen = hierarchy.tree, hierarchy.selection.clusters
    places, ends = preorder(tree.parent)
    births, line = np.empty((2, len(places)))
    births[places], wanted = tree.birth, places[sources]
    table = np.empty((len(sources), len(chosen)))
    # In preorder, two clusters part at the highest birth after the first, up to the second.
    for label, (start, end) in enumerate(zip(places[chosen], ends[chosen], strict=True)):
        line[:start] = np.maximum.accumulate(births[start:0:-1])[::-1]
        line[start:end] = 0
        line[end:] = np.maximum.accumulate(births[end:])
        table[:, label] = line[wanted]
    return table


def _shares(
    distances: np.ndarray, joins: np.ndarray, labels: np.ndarray, peaks: np.ndarray
) -> np.ndarray:
    """Divide each row's strength by the inverse square of distance times height of joining."""
    distances = np.where(np.isinf(distances), joins, distances)  # a graph lists few pairs
    nearest, lowest = distances.min(axis=1, keepdims=True), joins.min(axis=1, keepdims=True)
    # A member joins its own cluster lowest. No other may outdo that by having nearer exemplars.
    members = np.flatnonzero(labels >= 0)
    distances[members, labels[members]] = nearest[members, 0]
    closeness = np.divide(nearest, distances, out=np.ones_like(joins), where=distances > nearest)
    closeness *= np.divide(lowest, joins, out=np.ones_like(joins), where=joins > lowest)
    closeness *= closeness
    best = closeness.argmax(axis=1)
    heights = joins[np.arange(len(best)), best]
    totals = strength(peaks[best], heights) * np.isfinite(heights)
    return closeness * (totals / np.maximum(closeness.sum(axis=1), 1e-300))[:, None]
