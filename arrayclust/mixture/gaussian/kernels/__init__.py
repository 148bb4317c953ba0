"""Passes of Gaussian components over rows.

Parameters and statistics are small, and are float64 NumPy arrays on every backend. Results with an
entry per row stay beside the rows.
"""

from typing import Protocol

import numpy as np

from arrayclust._core.backend import Array, backend_of
from arrayclust._core.dispatch import choose
from arrayclust._core.rows import Block
from arrayclust._ext.gaussian import algebra as algebra
from arrayclust._ext.gaussian import expectations as expectations
from arrayclust.mixture.gaussian.kernels import array_api, cpu, cuda, gaps
from arrayclust.mixture.gaussian.kernels.base import Assignment, Gaussians, Moments, Output


class GaussianKernels(Protocol):
    def expected_moments(
        self, block: Block, gaussians: Gaussians, about: np.ndarray, matrices: bool, how: Assignment
    ) -> Moments:
        """The E step (Bishop, 2006, eq. 9.23) and the sums for the M step, in one pass.

        Responsibilities are the softmax of the scores, or their argmax if "hard". Those below 1e-21
        may count as zero. "soft_float32" raises that to 1e-13, and allows float32 arithmetic on
        float32 rows, with float64 sums over more than a few hundred. A kernel that takes it up
        rounds `about` to float32; it may overflow, since the caller checks the result.
        """

    def moment_sums(self, block: Block, resp: Array, about: np.ndarray, matrices: bool) -> Array:
        """The moments of the rows under given float64 responsibilities, of shape (n, k).

        They stay beside the rows, as one vector, so that several can be added up without a wait.
        """

    def evaluate(self, X: Array, gaussians: Gaussians, output: Output, out: Array) -> None:
        """Per row, in float64: the scores' int64 argmax, log-sum-exp or softmax, or the scores."""


def kernels_for(X: Array) -> GaussianKernels:
    return choose(X, array_api=array_api, cpu=cpu, cuda=cuda)


def expected_moments(
    block: Block, gaussians: Gaussians, about: np.ndarray, matrices: bool, how: Assignment = "soft"
) -> Moments:
    """For `Rows.reduce`, whose blocks may be on other machines and so choose for themselves."""
    return kernels_for(block.X).expected_moments(block, gaussians, about, matrices, how)


def evaluate(block: Block, gaussians: Gaussians, output: Output, has_gaps: bool = False) -> Array:
    """For `Rows.map`: the kernel's result in a new array."""
    (xp, device), n = backend_of(block.X), block.X.shape[0]
    shape = (n, len(gaussians.means)) if output in ("posteriors", "log_densities") else n
    out = xp.empty(shape, dtype=xp.int64 if output == "labels" else xp.float64, device=device)
    (gaps.evaluate if has_gaps else kernels_for(block.X).evaluate)(block.X, gaussians, output, out)
    return out
