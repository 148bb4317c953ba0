"""Does a valley of density part each cluster from its neighbors?

The edges of a neighbor graph that cross a surface, each weighted by the density at its ends,
estimate the mass on that surface (Narayanan, Belkin and Niyogi, "On the relation between low
density separation, spectral clustering and graph cuts", NIPS 2006). In a cloud with one peak, a
border carries about as much as a cut through the middle of the weaker cluster beside it, or more.
So their ratio compares any labels with a unimodal null, whatever the shapes or the method.
"""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csr_array
from scipy.spatial.distance import squareform
from scipy.special import entr

from arrayclust._neighbors import NeighborLists, neighbor_lists
from arrayclust.distances.distinct import count_values, distinct_rows
from arrayclust.distances.kernels import distances_between
from arrayclust.distances.points import IndexedPoints, Points
from arrayclust.metrics.kernels.borders import fluxes, graph_order, middle_shares, moments

N_NEIGHBORS, _FEWEST_NEIGHBORS = 15, 5
_ROWS_PER_NEIGHBOR, _N_SQUARINGS = 4, 7
_MOST_AXES, _MOST_LEADING_AXES, _N_PIVOTS = 32, 16, 64
# A log ratio within the first of these, plus the second over the number of edges in the cut, is
# found by chance in Gaussian, uniform and skewed clouds, and along thin curves.
_MARGIN, _CHANCE = 0.15, 130.0
# A long, thin cluster has a place for a chance gap in each so many rows per edge of its cut. The
# deepest of p such gaps is about the second times sqrt(log(p) / edges).
_ROWS_PER_PLACE, _SPREAD = 2, 7.0
# The log ratio at which a valley counts as three quarters of an empty gap.
_DEEP = 1.5
# How much more a border without a valley counts against a labeling than one with a valley, for it.
_PENALTY = 2.0
# Each border after the clearest is one more try at a chance gap, and must pay this.
_TOLL = 0.17
# Spacings beyond so many times the usual count alike, so that no strength overflows.
_DENSITY_RANGE = 1e6


class Evidence(NamedTuple):
    """`separations`, for each label from 0 up, are 1 if a gap surrounds its rows, 0 if its worst
    border is a valley that chance just explains, and down to -1 if it is none.

    The `score` is the entropy of the labels, in nats, as far as valleys bear it out. One cluster
    scores 0, and slices of one cloud less.
    """

    separations: np.ndarray
    score: float


class _Edges(NamedTuple):
    """Each row's neighbors, its edges' strengths, and its distance to the last, over the usual."""

    neighbors: np.ndarray
    strengths: np.ndarray
    cores: np.ndarray


class _View(NamedTuple):
    """A neighbor graph, as lists and in symmetric form, and coordinates to cut clusters along."""

    lists: NeighborLists
    edges: _Edges
    graph: csr_array
    coordinates: np.ndarray


class Valleys:
    """Measures any number of labelings of the same points, which are on the host."""

    def __init__(
        self, points: Points, weights: np.ndarray | None, rng: np.random.RandomState
    ) -> None:
        is_plain = points.metric.p is not None and not isinstance(points, IndexedPoints)
        if is_plain and (spread := _dequantized(points.X, rng)) is not points.X:
            points = points.like(spread)
        # Copies would fill each other's lists, and make an island of every row.
        self._rows, piles = distinct_rows(points.X)
        self.n_distinct = len(self._rows)
        self._weights = np.bincount(piles, weights).astype(np.float64)
        self._weights /= self._weights.mean()
        self._views: list[_View] = []
        if self.n_distinct < 4:
            return
        points = points.take(self._rows)
        coordinates = points.X if is_plain else _pivot_distances(points, rng)
        self.components, self.n_leading = _principal_components(coordinates)
        self._views.append(self._view(points, self.components))
        # Among many columns of noise, neighbors say little, while a projection keeps the valleys.
        if is_plain and self.components.shape[1] > max(self.n_leading, 3):
            leading = np.ascontiguousarray(self.components[:, : self.n_leading])
            self._views.append(self._view(Points(leading), leading))

    def _view(self, points: Points, coordinates: np.ndarray) -> _View:
        n = len(points)
        # On a line, a border is one point, so that more neighbors must tell a gap from chance.
        most = N_NEIGHBORS * (3 if coordinates.shape[1] == 1 else 1)
        lists = neighbor_lists(points, min(most, max(2, n // _ROWS_PER_NEIGHBOR)))
        neighbors = (edges := self._edges(lists, n)).neighbors
        starts = np.arange(n + 1, dtype=np.int32) * neighbors.shape[1]
        graph = csr_array((np.ones(neighbors.size, bool), neighbors.ravel(), starts), (n, n))
        return _View(lists, edges, graph + graph.T, coordinates)

    def _edges(self, lists: NeighborLists, counts: np.ndarray | int) -> _Edges:
        """Each row's density goes by so many neighbors. One out of reach is the row itself."""
        known, own = np.isfinite(lists.distances), np.arange(len(lists.rows), dtype=np.int32)
        neighbors, lengths = np.where(known, lists.rows, own[:, None]), lists.distances
        lengths = np.maximum.accumulate(np.where(known, lengths, 0), axis=1)
        usual = np.median(lengths[lengths[:, -1] > 0, -1]) if lengths.any() else 1
        lengths = np.clip(lengths / usual, 1 / _DENSITY_RANGE, _DENSITY_RANGE)
        cores = lengths[own, np.minimum(counts, lengths.shape[1]) - 1]
        roots = np.sqrt(self._weights)
        reaches = np.maximum(np.maximum(lengths, cores[:, None]), cores[neighbors])
        return _Edges(neighbors, roots[:, None] * roots[neighbors] / reaches**2, cores)

    def measure(self, labels: np.ndarray, flexibility: float = 1) -> Evidence:
        """Noise goes with a cluster that the graph leads it to, and adds nothing to the score.

        `flexibility` is how much more the method gains from chance gaps than a cut of the spanning
        tree does.
        """
        count, labels = int(labels.max()) + 1, labels[self._rows].astype(np.int32)
        if not self._views or len(np.unique_values(labels[labels >= 0])) < 2:
            return Evidence(np.full(count, -1.0), 0.0)
        covered = self._weights[labels >= 0].sum() / len(labels)
        labels = _without_noise(self._views[0], labels)
        totals = np.bincount(labels, self._weights, count)
        depths = [self._depths(view, labels, totals, flexibility * _CHANCE) for view in self._views]
        borders = np.tanh((np.max(depths, axis=0) - _MARGIN) / _DEEP)
        is_group = np.bincount(labels, minlength=count) > 1
        score = covered * _separated_information(borders, totals / totals.sum(), flexibility)
        return Evidence(np.where(is_group, borders.min(axis=1), -1), score)

    def _depths(
        self, view: _View, labels: np.ndarray, totals: np.ndarray, chance: float
    ) -> np.ndarray:
        """For each two clusters, the log ratio of the flux through a cut of the weaker to that
        through their border, less chance.
        """
        count, weights = len(totals), self._weights
        (neighbors, strengths, cores), sizes = view.edges, np.bincount(labels, minlength=count)
        if ((sizes > _FEWEST_NEIGHBORS) & (sizes <= neighbors.shape[1])).any():
            # However far a small cluster lies, its rows' lists would reach beyond it.
            counts = np.where(sizes > _FEWEST_NEIGHBORS, sizes - 1, neighbors.shape[1])
            neighbors, strengths, cores = self._edges(view.lists, counts[labels])
        if view.coordinates.shape[1] == 1:  # its many edges stand on few rows
            chance *= 2 * max(1, neighbors.shape[1] / N_NEIGHBORS)
        # Outliers must not turn a cluster's axis.
        axes = _longest_axes(moments(view.coordinates, weights / cores**2, labels, count))
        # A straight cut is the cheapest in a blob, and one that follows the graph in a curve.
        orders = (
            np.argsort(np.vecdot(view.coordinates, axes[labels])),
            graph_order(view.graph.indptr, view.graph.indices, labels),
        )
        shares = np.column_stack([middle_shares(o, weights, labels, totals) for o in orders])
        across, within, edges = fluxes(neighbors, strengths, labels, shares, count)
        across, within, edges = across + across.T, within.min(axis=1), edges.min(axis=1)
        weaker = np.where(within[:, None] < within, *np.ogrid[:count, :count])
        places = np.maximum(sizes / (_ROWS_PER_PLACE * (edges + 1)), 1)
        deepest = _SPREAD * np.sqrt(np.log(places) / (edges + 1))
        with np.errstate(divide="ignore", invalid="ignore"):
            depths = np.log(within[weaker] / across) - (chance / edges + deepest)[weaker]
        return np.where(across > 0, depths, np.inf)


def _longest_axes(triangles: np.ndarray) -> np.ndarray:
    """By the power method, with squaring: eigh would take half the time of a wide search."""
    scatters = triangles + np.tril(triangles, -1).mT
    for _ in range(_N_SQUARINGS):
        traces = np.trace(scatters, axis1=1, axis2=2)
        scatters = scatters / np.where(traces > 0, traces, 1)[:, None, None]
        scatters = scatters @ scatters
    longest = np.diagonal(scatters, axis1=1, axis2=2).argmax(axis=1)
    axes = scatters[np.arange(len(scatters)), longest]
    return axes / np.maximum(np.linalg.norm(axes, axis=1, keepdims=True), np.finfo(float).tiny)


def _separated_information(borders: np.ndarray, shares: np.ndarray, flexibility: float) -> float:
    """Clusters merge across their weakest borders first. Each merge undoes some of the labels'
    entropy, which counts in proportion to that border's separation.
    """
    merges, sizes = linkage(squareform(borders + 1, checks=False), "single"), shares.tolist()
    for low, high in merges[:, :2].astype(int).tolist():
        sizes.append(sizes[low] + sizes[high])
    terms, separations = entr(sizes), merges[:, 2] - 1
    separations[:-1] -= _TOLL * flexibility**2 * (separations[:-1] < 1)
    gains = terms[merges[:, :2].astype(int)].sum(axis=1) - terms[len(shares) :]
    return float(gains @ np.minimum(separations, _PENALTY * separations))


def _without_noise(view: _View, labels: np.ndarray) -> np.ndarray:
    """Noise takes the label of its nearest labeled neighbor, until no more has one."""
    while len(noise := np.flatnonzero(labels < 0)):
        around = labels[view.edges.neighbors[noise]]
        found = around[np.arange(len(noise)), (around >= 0).argmax(axis=1)]
        labels[noise] = found if found.max() >= 0 else np.bincount(labels + 1)[1:].argmax()
    return labels


def _dequantized(X: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """`X`, with counts, flags and rounded values spread over their steps, which are no valleys."""
    n_values = count_values(X)
    repeating = np.flatnonzero((n_values > 1) & (2 * n_values <= len(X)))
    if not len(repeating):
        return X
    X, n_distinct = X.copy(), len(distinct_rows(X)[0])
    for column in repeating:
        values, places = np.unique(X[:, column], return_inverse=True)
        gaps = np.diff(values)
        # Unless they are evenly spaced, values that repeat only because whole rows do have no step.
        is_even = len(gaps) > 1 and np.median(gaps) < 1.001 * gaps.min()
        if is_even or 2 * len(values) <= n_distinct:
            steps = np.minimum(np.append(gaps, np.inf), np.insert(gaps, 0, np.inf))
            steps = np.minimum(steps, 3 * np.quantile(gaps, 0.5, method="lower"))
            X[:, column] += steps[places] * rng.uniform(-0.5, 0.5, len(X))
    return X


def _pivot_distances(points: Points, rng: np.random.RandomState) -> np.ndarray:
    """Coordinates for any metric: the distances to a few rows."""
    pivots = rng.choice(len(points), min(len(points), _N_PIVOTS), replace=False)
    distances = distances_between(points, points.take(pivots))
    return np.minimum(distances, distances.max(initial=0, where=np.isfinite(distances)))


def _principal_components(X: np.ndarray) -> tuple[np.ndarray, int]:
    """The first few, and how many of them stand above the Marchenko-Pastur edge of the others."""
    X = X - np.median(X[:: 1 + len(X) // 1000], axis=0).astype(np.float64)
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    # A few far rows must not make an axis of their own.
    reach = np.quantile(lengths, 0.9)
    pulled = X / np.maximum(lengths, reach or 1)
    pulled -= pulled.mean(axis=0)
    if len(X) < X.shape[1]:
        variances, axes = np.linalg.eigh(pulled @ pulled.T)
        axes = np.linalg.qr(pulled.T @ axes[:, : -_MOST_AXES - 1 : -1])[0]
    else:
        variances, axes = np.linalg.eigh(pulled.T @ pulled)
        axes = axes[:, : -_MOST_AXES - 1 : -1]
    edge = np.median(variances) * (1 + np.sqrt(min(X.shape) / max(X.shape))) ** 2
    n_leading = int(np.clip(np.count_nonzero(variances > edge), 2, _MOST_LEADING_AXES))
    return X @ axes / (reach or 1), n_leading
