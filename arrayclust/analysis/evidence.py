"""The evidence that clusters are real: valleys between them, and their return in other fits."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from arrayclust._core.backend import HOST
from arrayclust._neighbors import Edges
from arrayclust.distances import MetricLike, Points, learn_points
from arrayclust.distances.prepared import empty_rows
from arrayclust.hierarchy.spanning.orders import lumbermark, partitions
from arrayclust.metrics.valleys import Valleys

RESAMPLED_SHARE = 0.8
# A border that a few parameters fix cannot bend through chance gaps, and one that is optimized on
# the neighbor graph finds the most of them.
FLEXIBILITY = {"shape": 0.7, "tree": 1.0, "graph": 1.5}
# One cluster that is so well separated shows that there are some, whatever the others are like.
CLEAR = 0.6
# A few stray rows beside one cloud score less than this.
LEAST_SCORE = 0.02
_N_CUTS = 6


def comparable_points(X: Any, metric: MetricLike, params: Any) -> tuple[Points, np.ndarray]:
    """On the host, the points of the rows that are neither empty nor all gaps, and those rows."""
    prepared = learn_points(X, None, HOST, metric, params, sparse=True, empty=True)
    points, weights = prepared.whole(), prepared.rows.whole().weights
    kept = np.ones(len(points), bool) if weights is None else weights > 0
    if (is_empty := empty_rows(X, prepared)) is not None and not is_empty.all():
        kept &= ~is_empty
    rows = np.flatnonzero(kept)
    return points if kept.all() else points.take(rows), rows


def border_kind(estimator: object) -> str:
    """What forms the borders between this estimator's clusters; a key of `FLEXIBILITY`."""
    if hasattr(estimator, "n_neighbors"):
        return "graph"
    return "shape" if hasattr(estimator, "max_iter") else "tree"


def shows_clusters(valleys: Valleys, labelings: Iterable[np.ndarray], kind: str) -> bool:
    """Whether any of these labelings, whose borders are of this `kind`, rejects a single cloud."""
    for labels in labelings:
        separations, score = valleys.measure(labels, FLEXIBILITY[kind])
        if separations.max(initial=0) > CLEAR or score > LEAST_SCORE:
            return True
    return False


def deepest_cuts(tree: Edges, weights: np.ndarray | None) -> np.ndarray:
    """The labels for two to a few clusters of any shape."""
    most = min(_N_CUTS, len(tree.low) + 1)
    return partitions(lumbermark(tree, most, weights), most)[1:]


def best_overlaps(labels: np.ndarray, again: np.ndarray, n_clusters: int) -> np.ndarray:
    """Each cluster's greatest Jaccard index with one in `again`; NaN if it has none of these rows.

    Hennig, "Cluster-wise assessment of cluster stability", CSDA 52, 2007.
    """
    table = coo_array((np.ones(len(labels)), (labels + 1, again + 1)))
    table.sum_duplicates()
    sizes, others = np.bincount(labels + 1, minlength=n_clusters + 1), np.bincount(again + 1)
    (own, other), shared = table.coords, table.data
    overlaps = np.zeros(n_clusters + 1)
    np.maximum.at(overlaps, own, (other > 0) * shared / (sizes[own] + others[other] - shared))
    return np.where(sizes > 0, overlaps, np.nan)[1:]


def mean_overlaps(overlaps: list[np.ndarray], n_clusters: int) -> np.ndarray:
    """The mean over the resamples that held some rows of the cluster."""
    found = np.reshape(overlaps, (len(overlaps), n_clusters))
    counts = np.count_nonzero(~np.isnan(found), axis=0)
    return np.nansum(found, axis=0) / np.where(counts, counts, np.nan)
