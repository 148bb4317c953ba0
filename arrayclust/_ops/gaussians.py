"""Passes of Gaussian components over rows.

Parameters and statistics are small, and are float64 NumPy arrays on every backend. Results with an
entry per row stay beside the rows.
"""

from operator import add
from typing import Literal, NamedTuple

import numpy as np

import arrayclust._ext.gaussian_algebra as gaussian_algebra
from arrayclust._core.backend import Array
from arrayclust._core.rows import Block
from arrayclust._ops.cpu import gaussians as cpu
from arrayclust._ops.cuda import gaussians as cuda
from arrayclust._ops.forms import choose
from arrayclust._ops.portable import gaussians as portable

Output = Literal["labels", "log_likelihoods", "posteriors", "log_densities"]


class Gaussians(NamedTuple):
    """Component c gives row x the score ``offsets[c] - |(x - means[c]) factors[c]|^2 / 2``.

    `factors` are the diagonals (k, d), upper triangles (k, d, d) or one shared upper triangle
    (1, d, d) of the precisions' Cholesky factors. `offsets` are finite. A squared distance
    saturates at 1e290.
    """

    means: np.ndarray
    factors: np.ndarray
    offsets: np.ndarray


class Moments(NamedTuple):
    """Sums over rows of r, r g and r g^2, for weighted responsibilities r and gaps g = x - about.

    `squares` has shape (k, d), or (k, d, d) for whole outer products.
    """

    about: np.ndarray
    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    log_likelihood: float

    def merge(self, later: "Moments") -> "Moments":
        return Moments(self.about, *map(add, self[1:], later[1:]))


def em_step(
    block: Block,
    gaussians: Gaussians,
    about: np.ndarray,
    matrices: bool,
    narrow: bool = False,
    hard: bool = False,
) -> Moments:
    """The moments of the rows under the softmax of their scores, or under its argmax if `hard`.

    `narrow` allows float32 arithmetic on float32 rows, with float64 sums over more than a few
    hundred. Such a form rounds `about` to float32 and returns that; it may overflow, since the
    caller checks the result. Responsibilities below 1e-21 (narrow: 1e-13) may count as zero.
    """
    form = choose(block.X, portable=portable.em_step, cpu=cpu.em_step, cuda=cuda.em_step)
    return Moments(*form(block.X, block.weights, gaussians, about, matrices, narrow, hard))


def weighted_moments(block: Block, shares: Array, about: np.ndarray, matrices: bool) -> Moments:
    """The moments of the rows under given float64 responsibilities, of shape (n, k)."""
    form = choose(
        block.X,
        portable=portable.weighted_moments,
        cpu=cpu.weighted_moments,
        cuda=cuda.weighted_moments,
    )
    return Moments(*form(block.X, block.weights, shares, about, matrices))


def evaluate(block: Block, gaussians: Gaussians, output: Output) -> Array:
    """Per row, in float64: the scores' int64 argmax, log-sum-exp or softmax, or the scores."""
    form = choose(block.X, portable=portable.evaluate, cpu=cpu.evaluate, cuda=cuda.evaluate)
    return form(block.X, gaussians, output)


def inverse_cholesky(covariances: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Upper triangles U whose U U^T invert `covariances`, and the numbers of those that failed."""
    factors = covariances.copy()
    return factors, gaussian_algebra.invert_in_place(factors)


def inverse_roots(variances: np.ndarray, d: int) -> np.ndarray | None:
    """The (k, d) factors of (k, d) or (k,) `variances`, or None unless all are positive."""
    return gaussian_algebra.inverse_roots(variances.ravel(), len(variances), d)


def centre(
    moments: Moments, floor: np.ndarray, limit: float
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Means, covariances, and whether the means are within ``sqrt(limit)`` deviations of `about`.

    Variances far below their column's `floor` need not be resolved.
    """
    return gaussian_algebra.centre(*moments[:4], floor, limit)


def log_normalisers(diagonals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The offsets of weighted densities whose factors have these `diagonals`."""
    return gaussian_algebra.log_normalisers(diagonals, weights)
