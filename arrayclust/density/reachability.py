"""What HDBSCAN and OPTICS share: the rows that count, and keeping them for new rows."""

from typing import NamedTuple

import numpy as np
from sklearn.base import ClusterMixin

from arrayclust._core.backend import Array, to_host
from arrayclust._core.memory import require_memory
from arrayclust._core.params import check_choice, check_int
from arrayclust._neighbors import NeighborsEstimator
from arrayclust.distances.points import Points
from arrayclust.distances.prepared import Prepared


class Sample(NamedTuple):
    """The rows of positive weight: their `points`, `weights` if any, and numbers; and the rest."""

    points: Points
    weights: Array | None
    rows: np.ndarray
    weightless: np.ndarray

    def host_weights(self) -> np.ndarray:
        return np.ones(len(self.rows)) if self.weights is None else to_host(self.weights)


def sample_of(prepared: Prepared) -> Sample:
    require_memory(100 * prepared.rows.n_rows, "A hierarchy of these rows", "Fit on a sample.")
    points, weights = prepared.whole(), prepared.rows.whole().weights
    if weights is None or (counts := to_host(weights) > 0).all():
        return Sample(points, weights, np.arange(len(points)), np.empty(0, np.int64))
    rows, weightless = np.flatnonzero(counts), np.flatnonzero(~counts)
    weights = prepared.rows.backend.put(to_host(weights)[rows])
    return Sample(points.take(rows), weights, rows, weightless)


def check_reachable(
    name: str, size: int, sample: Sample, rule: str = "must be no greater than"
) -> int:
    """Refuse a number of rows that the whole sample does not come to, in the words of `rule`."""
    total = len(sample.rows) if sample.weights is None else float(sample.host_weights().sum())
    if size > total:
        found = f"n_samples={total}" if sample.weights is None else f"a total weight of {total:g}"
        raise ValueError(
            f"{name} {rule} the number of samples. {name}={size} is more than X holds: {found}."
        )
    return size


def labels_within(labels: np.ndarray, distances: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """The `labels`, or -1 where the distance is beyond that cluster's radius or is infinite."""
    within = (distances <= np.append(radii, 0.0)[labels]) & np.isfinite(distances)
    return np.where(within, labels, -1)


class ReachabilityEstimator(ClusterMixin, NeighborsEstimator):
    """Keeps the fitted rows, their labels and the clusters' radii, for labeling new rows."""

    algorithm: str
    leaf_size: int
    _algorithms: tuple[str, ...] = ("auto", "brute", "kd_tree", "ball_tree")
    _takes_incomplete_distances = _takes_sparse_rows = True

    def _check_hints(self) -> None:
        check_choice("algorithm", self.algorithm, self._algorithms)
        check_int("leaf_size", self.leaf_size, 1)

    def _remember(
        self, prepared: Prepared, sample: Sample, labels: np.ndarray, radii: np.ndarray
    ) -> None:
        is_whole = not len(sample.weightless)
        self._fitted_points = prepared.to_store() if is_whole else sample.points.as_floats()
        self._fitted_labels, self._radii = labels[sample.rows], radii
