"""Passes of Gaussian components over rows in which NaN stands for a value that was not observed.

A row's score is the marginal one of its observed values. In a component's moments, the others count
with their conditional mean and covariance (Ghahramani and Jordan, 1994).
"""

from typing import Protocol

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.device import tile_spans
from arrayclust._core.dispatch import choose
from arrayclust._core.inputs import refuse_non_finite
from arrayclust._core.rows import Block
from arrayclust.mixture.gaussian.kernels import array_api, cpu
from arrayclust.mixture.gaussian.kernels.base import Gaussians, Moments, Output


class GapKernels(Protocol):
    def gap_sums(
        self, block: Block, gaussians: Gaussians, resp: Array | None, about: np.ndarray
    ) -> Array:
        """Packed moments under `resp` or, without it, under the softmax of the scores.

        For diagonal factors they are of the observed values alone, and the (k, d) counts of those
        come before the log-likelihood.
        """

    def evaluate_gaps(self, X: Array, gaussians: Gaussians, output: Output, out: Array) -> None:
        """As `GaussianKernels.evaluate`."""


def _kernels_for(X: Array) -> GapKernels:
    return choose(X, array_api=array_api, cpu=cpu)


def has_gaps(block: Block) -> bool:
    """Whether there is NaN in the block. Infinity is refused."""
    X, xp = block.X, backend_of(block.X).xp
    try:
        refuse_non_finite(X)
    except ValueError:
        for span in tile_spans(X.shape[0], X.shape[1], array_api.TILE_CELLS, X):
            if xp.any(xp.isinf(tile := X[span, :])):
                refuse_non_finite(xp.where(xp.isnan(tile), 0, tile), "X", block.start + span.start)
        return True
    return False


def is_empty(block: Block) -> Array:
    """For each row, whether nothing of it was observed."""
    X, xp = block.X, backend_of(block.X).xp
    empty = xp.isnan(X[:, 0])
    for column in range(1, X.shape[1]):
        if not xp.any(empty):
            break
        empty &= xp.isnan(X[:, column])
    return empty


def evaluate(X: Array, gaussians: Gaussians, output: Output, out: Array) -> None:
    _kernels_for(X).evaluate_gaps(X, gaussians, output, out)


def moment_sums(block: Block, gaussians: Gaussians, resp: Array | None, about: np.ndarray) -> Array:
    """As `GaussianKernels.moment_sums`, with matrices if the factors are triangular."""
    packed = _kernels_for(block.X).gap_sums(block, gaussians, resp, about)
    if gaussians.factors.ndim == 3:
        return packed
    backend, k = backend_of(packed), len(about)
    xp = backend.xp
    observed, shifts = xp.reshape(packed[k:-1], (3, k, -1)), gaussians.means - about
    absent = xp.maximum(packed[:k][:, None] - observed[2, ...], 0.0)
    expected = backend.put(np.array([shifts, shifts**2 + 1 / gaussians.factors**2]))
    moments = xp.reshape(observed[:2, ...] + absent * expected, (-1,))
    return xp.concat([packed[:k], moments, packed[-1:]])


def expected_moments(block: Block, gaussians: Gaussians, about: np.ndarray) -> Moments:
    """As `GaussianKernels.expected_moments`, with matrices if the factors are triangular."""
    packed = moment_sums(block, gaussians, None, about)
    return Moments.unpack(about, packed, gaussians.factors.ndim == 3)


def column_moments(block: Block, about: np.ndarray) -> Moments:
    """The moments of each column's observed values about (d, 1) points, as of d components.

    In the place of the log-likelihood stands the weight of all rows.
    """
    unit = Gaussians(about.T.copy(), np.ones((1, len(about))), np.zeros(1))
    packed = to_host(_kernels_for(block.X).gap_sums(block, unit, None, unit.means))
    sums, squares, counts = packed[1:-1].reshape(3, -1)
    return Moments(about, counts, sums[:, None], squares[:, None], packed[0])
