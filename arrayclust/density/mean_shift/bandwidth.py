"""The bandwidth of mean shift, estimated from the distances to near rows."""

import math

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.as_rows import as_rows
from arrayclust._core.backend import Array, XpLike, backend_of, resolve_backend, to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.device import on_input_device
from arrayclust._core.params import Seed, check_int, check_real, check_seed
from arrayclust._core.rows import Rows
from arrayclust._core.threads import thread_limit
from arrayclust._neighbors import kth_distance
from arrayclust.distances.metric import EUCLIDEAN
from arrayclust.distances.points import Points
from arrayclust.distances.prepared import require_in_range

DEFAULT_QUANTILE = 0.3
# The estimate takes quadratic time, and more rows than these hardly change it.
DEFAULT_SAMPLE_ROWS = 20_000
# A radius of more than so many typical ones is that of an outlier, or of a code such as -9999.
_FAR = 10


@takes_tensors
def estimate_bandwidth(
    X: ArrayLike,
    *,
    quantile: float = DEFAULT_QUANTILE,
    n_samples: int | None = None,
    random_state: Seed = 0,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
    xp: XpLike = None,
) -> float:
    """The mean radius of the ball around a row that holds a share of all rows.

    Far rows are left out of the mean: at the default `quantile`, those whose radius is over ten
    times the median.

    The time is quadratic in the number of rows that are used, and the memory is linear.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
        The rows.
    quantile : float, default=0.3
        The share of the rows, between 0 and 1. Lower values give mean shift more clusters.
    n_samples : int, optional
        Use a random sample of so many rows. By default, all of them.
    random_state : int, generator or None, default=0
        Seeds that sample.
    sample_weight : array-like of shape (n_rows,), optional
        How many times each row counts.
    n_jobs, xp
        As for :class:`DBSCAN`.

    Returns
    -------
    bandwidth : float

    Examples
    --------
    >>> from arrayclust import estimate_bandwidth
    >>> estimate_bandwidth([[0], [1], [10], [12]], quantile=0.5)
    np.float64(1.5)
    """
    quantile = check_real("quantile", quantile, 0, 1, "[]")
    rng = check_seed(random_state)
    with thread_limit(n_jobs), on_input_device(X):
        rows = as_rows(X, sample_weight, resolve_backend(xp, backend_of(X)), finite=False)
        points, weights = weighty_points(rows)
        if n_samples is not None:
            points, weights = _sample(points, weights, check_int("n_samples", n_samples, 1), rng)
        return np.float64(_mean_radius(points, weights, quantile))


def default_bandwidth(points: Points, weights: Array | None) -> float:
    if len(points) > DEFAULT_SAMPLE_ROWS:
        points, weights = _sample(points, weights, DEFAULT_SAMPLE_ROWS, check_seed(0))
    return _mean_radius(points, weights, DEFAULT_QUANTILE)


def weighty_points(rows: Rows) -> tuple[Points, Array | None]:
    """The rows of positive weight, in float64, and their weights."""
    require_in_range(rows, EUCLIDEAN, fit=True, scaled=False)
    block, xp = rows.whole(), rows.backend.xp
    points = Points(rows.backend.put(block.X, xp.float64))
    if block.weights is None:
        return points, None
    (kept,) = xp.nonzero(block.weights > 0)
    return points.take(kept), xp.take(block.weights, kept)


def _sample(
    points: Points, weights: Array | None, count: int, rng: np.random.RandomState
) -> tuple[Points, Array | None]:
    backend = backend_of(points.X)
    chosen = backend.put(rng.permutation(len(points))[:count])
    return points.take(chosen), None if weights is None else backend.xp.take(weights, chosen)


def _mean_radius(points: Points, weights: Array | None, quantile: float) -> float:
    xp = backend_of(points.X).xp
    total = len(points) if weights is None else float(xp.sum(weights))
    if weights is None or xp.all(weights == xp.round(weights)):
        share: float = max(1, math.floor(quantile * total))
    else:
        # Sums of fractions depend on their order, and none must fall short of the whole.
        share = quantile * total * (1 - 1e-9)
    radii = to_host(kth_distance(points, share, weights))
    counts = np.ones(len(radii)) if weights is None else to_host(weights)
    typical = np.quantile(radii, 0.5, weights=counts, method="inverted_cdf")
    # Where most rows lie in piles, each pile counts once.
    typical = typical or np.quantile(np.unique(radii), 0.5, method="lower")
    # Smaller balls differ more between the middle of a cluster and its edge.
    near = radii * min(1, quantile / DEFAULT_QUANTILE) <= _FAR * typical
    return float(np.average(radii[near], weights=counts[near]))
