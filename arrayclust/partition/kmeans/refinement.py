"""A local search that lifts k-means out of local minima."""

from collections.abc import Callable
from functools import partial

import numpy as np

from arrayclust._core.backend import Array, to_host
from arrayclust._core.rows import Rows
from arrayclust._core.threads import spans
from arrayclust.distances.kernels import distance_matrix
from arrayclust.distances.metric import SQUARED_EUCLIDEAN
from arrayclust.partition.kmeans.lloyd import SAME_INERTIA, LloydResult, as_centers, bulk_variance

_LEAST_GAIN = 1e-4
_LAST_TRIES = 8


def refine(
    rows: Rows,
    best: LloydResult,
    run_lloyd: Callable[..., LloydResult],
    tol: float,
    rng: np.random.RandomState,
    spherical: bool,
) -> LloydResult:
    """Move the least useful centers into the worst clusters for as long as the inertia falls.

    A move splits the clusters of largest scatter, runs Lloyd's algorithm, merges as many of the
    pairs that cost least, and runs it again. Failures make the moves smaller, then end them.
    This follows Fritzke's "Breathing k-means" (2020), with Ward's cost as the measure of use.
    """
    n_clusters = best.centers.shape[0]
    run_lloyd = partial(run_lloyd, variance=bulk_variance(best.centers, best.sums))

    def placed(centers: np.ndarray) -> Array:
        return rows.backend.put(as_centers(centers, spherical))

    size = min(max(5, n_clusters // 10), n_clusters // 2, rows.n_weighted - n_clusters)
    tries_left = _LAST_TRIES
    while size > 0 and tries_left and best.inertia > 0:
        grown = run_lloyd(placed(_split_worst(best, size, rng)), tol=tol)
        # Rivals must have converged more closely than they differ.
        moved = run_lloyd(placed(_merge_cheapest(grown, size)), tol=tol / 10)
        if moved.inertia > best.inertia * (1 - _LEAST_GAIN):
            tries_left -= size <= 2
            size = min(size, max(2, size * 4 // 5))
        if moved.inertia < best.inertia * (1 - SAME_INERTIA):
            best = moved._replace(history=[*best.history, moved.inertia])
    return best


def _split_worst(run: LloydResult, count: int, rng: np.random.RandomState) -> np.ndarray:
    centers, weight, scatter = map(to_host, (run.centers, run.sums.weight, run.sums.scatter))
    # Jittered, so that a failed move is not simply tried again.
    worst = np.argsort(-scatter * rng.uniform(0.6, 1, len(scatter)), kind="stable")[:count]
    spread = np.sqrt(scatter[worst] / np.where(weight > 0, weight, 1)[worst] / centers.shape[1])
    nudges = 0.05 * spread[:, None] * rng.standard_normal((count, centers.shape[1]))
    split = np.vstack([centers, centers[worst] + nudges])
    split[worst] -= nudges
    return split


def _merge_cheapest(run: LloydResult, count: int) -> np.ndarray:
    centers, weight = to_host(run.centers).copy(), to_host(run.sums.weight).copy()
    while count:
        costs, partners = _cheapest_partners(centers, weight)
        kept, untouched = np.ones((2, len(centers)), bool)
        for one in np.argsort(costs, kind="stable")[:count]:
            # Rounding decides which end of a pair comes first, so it must not matter.
            stays, gone = sorted([one, partners[one]])
            if untouched[gone] and untouched[stays]:
                untouched[[gone, stays]] = kept[gone] = False
                weight[stays] += weight[gone]
                centers[stays] += (
                    (centers[gone] - centers[stays]) * weight[gone] / (weight[stays] or 1)
                )
                count -= 1
        centers, weight = centers[kept], weight[kept]
    return centers


def _cheapest_partners(centers: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cluster, the least rise in inertia from merging it with another, and that other."""
    costs, partners = np.empty(len(centers)), np.empty(len(centers), np.intp)
    for span in spans(len(centers), 2**20 // len(centers)):
        joint = weight[span, None] + weight
        rises = distance_matrix(centers[span], centers, SQUARED_EUCLIDEAN) * weight[span, None]
        rises *= weight / np.where(joint > 0, joint, 1)
        np.fill_diagonal(rises[:, span], np.inf)
        costs[span], partners[span] = rises.min(axis=1), rises.argmin(axis=1)
    return costs, partners
