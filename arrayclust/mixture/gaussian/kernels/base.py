"""What the Gaussian kernels take and return."""

from operator import add
from typing import Literal, NamedTuple

import numpy as np

from arrayclust._core.backend import Array, to_host

Output = Literal["labels", "log_likelihoods", "posteriors", "log_densities"]
Assignment = Literal["soft", "soft_float32", "hard"]


class Gaussians(NamedTuple):
    """Component c gives row x the score ``offsets[c] - |(x - means[c]) factors[c]|^2 / 2``.

    `factors` are the diagonals (k, d), upper triangles (k, d, d) or one shared upper triangle
    (1, d, d) of the precisions' Cholesky factors. `offsets` are finite. A squared distance
    saturates at 1e290.
    """

    means: np.ndarray
    factors: np.ndarray
    offsets: np.ndarray

    def peaks(self) -> np.ndarray:
        """Each column's share of the log of a density's peak."""
        factors = self.factors if self.factors.ndim == 2 else self.factors.diagonal(0, 1, 2)
        return np.log(factors / np.sqrt(2 * np.pi), order="C")


class Moments(NamedTuple):
    """Sufficient statistics: sums over rows of r, r g and r g^2, for weighted responsibilities r
    and gaps g = x - about. `squares` has shape (k, d), or (k, d, d) for whole outer products."""

    about: np.ndarray
    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    log_likelihood: float

    @staticmethod
    def unpack(about: np.ndarray, packed: Array, matrices: bool) -> "Moments":
        """From one vector that has the fields after `about`, in order."""
        (k, d), packed = about.shape, to_host(packed)
        body = packed[k:-1].reshape(-1, d)
        squares = body[k:].reshape(k, d, d) if matrices else body[k:]
        return Moments(about, packed[:k], body[:k], squares, float(packed[-1]))

    def merge(self, later: "Moments") -> "Moments":
        return Moments(self.about, *map(add, self[1:], later[1:]))
