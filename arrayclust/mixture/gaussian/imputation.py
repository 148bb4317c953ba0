"""Complete rows to start from, in the place of rows with gaps. Only the starts see them."""

import numpy as np

from arrayclust._core.as_rows import as_rows
from arrayclust._core.backend import HOST, to_host
from arrayclust._core.params import check_seed
from arrayclust._core.rows import Block, Rows
from arrayclust.mixture.gaussian.kernels import evaluate
from arrayclust.mixture.gaussian.kernels.base import Gaussians
from arrayclust.mixture.gaussian.moments import MeanAndCovariance
from arrayclust.partition.kmeans.seeding import STARTS

_SAMPLED_ROWS, _SAMPLED_CELLS = 2**14, 2**21
_CELLS_PER_COMPONENT, _ROUNDS = 4, 3


def filled_sample(rows: Rows, overall: MeanAndCovariance, k: int) -> Rows:
    """The rows of positive weight or, if they are many, a draw of the same weight; `filled`."""
    size, rng = max(min(_SAMPLED_ROWS, _SAMPLED_CELLS // rows.n_columns), 128 * k), check_seed(0)
    if rows.n_weighted <= size:
        X, weights = map(np.concatenate, zip(*rows.each(_weighted_rows), strict=True))
    else:
        drawn = np.concatenate([rows.draw(size, rng), rows.sample(k, rng)])
        numbers, counts = np.unique(drawn, return_counts=True)
        X, weights = to_host(rows.take(numbers)), counts * (overall.counts / len(drawn))
    return as_rows(filled(X, overall, k, rng), None if (weights == 1).all() else weights, HOST)


def _weighted_rows(block: Block) -> tuple[np.ndarray, np.ndarray]:
    weights = np.ones(block.X.shape[0]) if block.weights is None else to_host(block.weights)
    places = np.flatnonzero(weights)
    return to_host(block.take(places)), weights[places]


def filled(
    X: np.ndarray, overall: MeanAndCovariance, k: int, rng: np.random.RandomState
) -> np.ndarray:
    """A float64 copy of `X` in which each gap holds the value of a similar row (a hot deck).

    Rows are similar if they share a cell of a k-means, on their observed values, that is finer than
    k components. Means in the gaps would form clusters of their own, and shrink the variances.
    """
    missing, (n, d) = np.isnan(X), X.shape
    standard = _standardized(X, overall)
    zeroed = np.where(missing, 0, standard)
    # The fullest rows make the truest seeds.
    n_cells, counts = min(_CELLS_PER_COMPONENT * k, n), missing.sum(axis=1)
    last = max(n_cells, n // 4) - 1
    fullest = zeroed[counts <= np.partition(counts, last)[last]]
    centers = STARTS["k-means++"](as_rows(fullest, None, HOST), n_cells, rng)
    for _ in range(_ROUNDS):
        unit = Gaussians(centers, np.ones((n_cells, d)), np.zeros(n_cells))
        cells = evaluate(Block(standard), unit, "labels", has_gaps=True)
        places = (cells[:, None] * d + np.arange(d)).ravel()
        sums, seen = (np.bincount(places, v.ravel(), centers.size) for v in (zeroed, ~missing))
        centers = np.divide(sums, seen, out=centers.flatten(), where=seen > 0).reshape(-1, d)
    result, order = X.astype(np.float64), cells.argsort(kind="stable")
    for column in np.flatnonzero(missing.any(axis=0)):
        takers, donors = np.flatnonzero(missing[:, column]), order[~missing[order, column]]
        sizes = np.bincount(cells[donors], minlength=n_cells)
        size, first = sizes[cells[takers]], (sizes.cumsum() - sizes)[cells[takers]]
        # A cell without this column draws from all rows.
        size, first = np.where(size > 0, size, len(donors)), np.where(size > 0, first, 0)
        values = X[donors, column] if len(donors) else overall.means[:, column]
        result[takers, column] = values[first + (rng.random_sample(len(takers)) * size).astype(int)]
    return result


def _standardized(X: np.ndarray, overall: MeanAndCovariance) -> np.ndarray:
    """About the medians and in units of the range between the outer deciles, which far codes do
    not move. Where that range is zero, the variance stands in."""
    ranked = np.sort(X[:: 1 + len(X) // 2048], axis=0).astype(np.float64)
    ranks = np.multiply.outer([0.1, 0.5, 0.9], np.count_nonzero(~np.isnan(ranked), axis=0))
    low, middle, high = np.take_along_axis(ranked, ranks.astype(np.intp), 0)
    scales = np.where(high > low, high - low, 3 * np.sqrt(overall.covariances))
    return (X - np.where(np.isnan(middle), overall.means, middle)) / np.where(scales > 0, scales, 1)
