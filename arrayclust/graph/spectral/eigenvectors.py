"""The lowest eigenpairs of a normalized Laplacian, by subspace iteration.

Each round damps the rest of the spectrum with a Chebyshev polynomial (Zhou and Saad 2007). Where
the eigenvalues lie too close for that, as on thin shapes, it uses the inverse instead. Unlike
Lanczos, a block finds repeated eigenvalues, and reads the matrix once for many vectors.
"""

import math
import warnings

import numpy as np
from scipy.linalg import eigh, qr
from sklearn.exceptions import ConvergenceWarning

from arrayclust._core.dispatch import Engine
from arrayclust._core.progress import progress
from arrayclust.graph.spectral.kernels import PANEL, Laplacian, Step

INVERSE = Engine()

# Residuals end below this share of the gap to the eigenvalues outside the block.
_ANGLE, _LEAST_RESIDUAL = 1e-3, 1e-10
_SHIFT = 1e-11
# A round that magnified some directions more would leave too little of the others.
_MAX_GAIN, _MAX_DEGREE, _MAX_ROUNDS = 1e5, 200, 150


def block_width(count: int) -> int:
    """Spare vectors widen the gap on which convergence depends."""
    return PANEL * math.ceil((1.15 * count + 5) / PANEL)


def lowest_eigenpairs(
    laplacian: Laplacian, known: np.ndarray, count: int, rng: np.random.RandomState, tol: float
) -> tuple[np.ndarray, np.ndarray]:
    """The `count` lowest eigenpairs beside the `known` vectors, with residuals of at most `tol`.

    Upper bounds on the next few eigenvalues follow theirs.
    """
    width, n_steps, solve = block_width(count), 0, None
    block = np.random.default_rng(rng.randint(2**31)).random((len(known), width)) - 0.5
    block = laplacian.recur(block, _chebyshev(0.3, 8))
    with progress("Eigenvectors") as advance:
        for _ in range(_MAX_ROUNDS):
            values, block, residuals = _rayleigh_ritz(laplacian, block, known)
            last, top = max(values[count - 1], 0), max(values[-1], _LEAST_RESIDUAL)
            goal = max(min(tol, _ANGLE * max(top - last, top / 100)), _LEAST_RESIDUAL)
            if (excess := residuals[:count].max() / goal) <= 1:
                break
            cutoff = min(max(top, 1.02 * last), (2 + top) / 2, 1.99)
            needed = math.log(4 * excess) / max(_growth(last, cutoff), 1e-9)
            if solve is None and INVERSE.chosen(
                top < 0.05 and laplacian.repays_factoring(n_steps + needed, width)
            ):
                solve = laplacian.inverse(_SHIFT)
            if solve is None:
                most = math.log(_MAX_GAIN) / _growth(max(values[0], 0), cutoff)
                degree = math.ceil(min(needed, most, _MAX_DEGREE))
                block = laplacian.recur(block, _chebyshev(cutoff, degree))
                n_steps += degree
            else:
                block = solve(block)
            advance(1)
        else:
            values, block, _ = _rayleigh_ritz(laplacian, block, known)
            warnings.warn(
                "The eigenvectors did not converge, as many eigenvalues are nearly equal. Use more "
                "neighbors or a lower gamma, or use Leiden.",
                ConvergenceWarning,
                stacklevel=2,
            )
    return values, block[:, :count]


def _growth(value: float, cutoff: float) -> float:
    """The log of the factor by which each degree of `_chebyshev` favors an eigenvalue."""
    return math.acosh(1 + max(2 * (cutoff - value) / (2 - cutoff), 1e-15))


def _chebyshev(cutoff: float, degree: int) -> list[Step]:
    """The recurrence of the polynomial that is smallest on the eigenvalues from `cutoff` to 2."""
    a, b = 2 / (2 - cutoff), cutoff / (2 - cutoff)
    return [(a, b, 0.0)] + [(2 * a, 2 * b, -1.0)] * (degree - 1)


def _rayleigh_ritz(
    laplacian: Laplacian, block: np.ndarray, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best eigenpairs in the span of `block` less that of `known`, and their residuals."""
    block -= known @ (known.T @ block)
    gram = block.T @ block
    lengths = np.sqrt(gram.diagonal())
    if not lengths.all() or np.linalg.eigvalsh(gram / np.outer(lengths, lengths))[0] < 1e-9:
        block = qr(np.hstack([known, block]), mode="economic")[0][:, known.shape[1] :]
        gram = np.eye(len(gram))
    image = laplacian.recur(block, [(-1.0, 1.0, 0.0)])
    values, rotation = eigh(block.T @ image, gram)
    block, image = block @ rotation, image @ rotation
    image -= block * values
    return values, block, np.sqrt(np.einsum("ij,ij->j", image, image))
