"""The four covariance types, for mixtures and hidden Markov models alike.

In their compact form, covariances have scikit-learn's shapes: full (k, d, d), tied (d, d), diag
(k, d) and spherical (k,). Expanded, each component has its own matrix or diagonal.
"""

from itertools import cycle, pairwise

import numpy as np
from scipy.linalg.blas import dtrsm

from arrayclust._core.threads import parallel_map, spans
from arrayclust.mixture.gaussian.kernels import algebra
from arrayclust.mixture.gaussian.kernels.base import Gaussians

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")


class SingularCovarianceError(ValueError):
    """A component has no spread in some direction, so its density is infinite."""

    def __str__(self) -> str:
        return (
            "Fitting the mixture model failed because some components have ill-defined empirical "
            "covariance (for instance caused by singleton or collapsed samples). Try to decrease "
            "the number of components, increase reg_covar, or scale the input data. In a hidden "
            "Markov model, increase min_covar."
        )


def has_matrices(kind: str) -> bool:
    return kind in ("full", "tied")


def compact_shape(kind: str, k: int, d: int) -> tuple[int, ...]:
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[kind]


def count_parameters(kind: str, k: int, d: int) -> int:
    """Free parameters of the means and covariances."""
    triangle = d * (d + 1) // 2
    return k * d + {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}[kind]


def diagonals(expanded: np.ndarray) -> np.ndarray:
    """A (k, d) view, writable if `expanded` is C-ordered."""
    if expanded.ndim == 2:
        return expanded
    return expanded.reshape(len(expanded), -1)[:, :: expanded.shape[1] + 1]


def products(gaps: np.ndarray, matrices: bool) -> np.ndarray:
    """Each row's outer product with itself, or only its diagonal."""
    return gaps[:, :, None] * gaps[:, None, :] if matrices else gaps * gaps


def per_component(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    return values[:, None, None] if like.ndim == 3 else values[:, None]


def compact(kind: str, expanded: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The most likely covariances of this type, given the components' own."""
    if kind == "tied":
        return (expanded * per_component(counts / counts.sum(), expanded)).sum(axis=0)
    return expanded.mean(axis=1) if kind == "spherical" else expanded


def expand(kind: str, values: np.ndarray, d: int) -> np.ndarray:
    """Undo `compact`, except that a tied matrix stays single: shape (1, d, d)."""
    if kind == "tied":
        return values[None]
    return values.repeat(d).reshape(-1, d) if kind == "spherical" else values


def precision_factors(kind: str, covariances: np.ndarray, d: int) -> np.ndarray:
    """Expanded Cholesky factors of the inverses of compact `covariances`."""
    expanded = expand(kind, covariances, d)
    if not has_matrices(kind):
        if not covariances.min() > 0:
            raise SingularCovarianceError
        return 1 / np.sqrt(expanded)
    factors, failed = algebra.inverse_cholesky(expanded)
    for c in failed:
        factors[c] = _factor_of_rounded(expanded[c])
    return factors


def _factor_of_rounded(covariance: np.ndarray) -> np.ndarray:
    """Where columns depend on each other and are large, rounding swallows the regularisation."""
    for margin in (1e-14, 1e-12, 1e-10):
        widened = covariance + np.diag(margin * len(covariance) * covariance.diagonal())
        factors, failed = algebra.inverse_cholesky(widened[None])
        if not failed:
            return factors[0]
    raise SingularCovarianceError


def precisions_of(factors: np.ndarray) -> np.ndarray:
    return factors @ factors.mT if factors.ndim == 3 else factors * factors


def precision_diagonals(factors: np.ndarray) -> np.ndarray:
    squares = factors * factors
    return squares.sum(axis=2) if factors.ndim == 3 else squares


def densities(means: np.ndarray, factors: np.ndarray, weights: np.ndarray) -> Gaussians:
    """Components whose scores are the logs of `weights` times their densities."""
    return Gaussians(means, factors, algebra.log_normalizers(diagonals(factors), weights))


def at_least(expanded: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The most likely matrices that are, in no direction, below the diagonal matrix `floor`."""
    if not floor.any():
        return expanded
    # Whitened by their sum, the two commute, whatever the columns' units are.
    total = expanded + np.diag(floor)
    factors = precision_factors("full", total, len(floor))
    if (precision_diagonals(factors) @ floor).max() <= 0.5:
        return expanded
    ratios, directions = np.linalg.eigh(factors.mT * floor @ factors)
    lifts = total @ factors @ directions * np.sqrt(np.maximum(2 * ratios - 1, 0))[:, None, :]
    return expanded + lifts @ lifts.mT


def draw(gaussians: Gaussians, counts: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """`counts` rows from each component in turn."""
    means, factors, _ = gaussians
    rows = np.empty((counts.sum(), means.shape[1]))
    pieces = spans(rows.size, 2**18)
    seeds = rng.randint(2**32, size=(len(pieces), 2), dtype=np.uint32)

    def fill(number: int) -> None:
        # A Generator draws normal values several times as fast as a RandomState.
        np.random.default_rng(seeds[number]).standard_normal(out=rows.ravel()[pieces[number]])

    parallel_map(fill, range(len(pieces)))
    bounds = pairwise([0, *counts.cumsum().tolist()])
    for (first, stop), mean, factor in zip(bounds, means, cycle(factors)):
        own = rows[first:stop]
        if factor.ndim == 1:
            own *= 1 / factor
        elif len(own):
            own[:] = dtrsm(1.0, factor.T, own.T, lower=True, overwrite_b=True).T
        own += mean
    return rows
