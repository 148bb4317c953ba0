"""The coordinates in which the standardised and Mahalanobis distances are Euclidean."""

from typing import Any

import numpy as np

from arrayclust._core.backend import backend_of, to_host
from arrayclust._core.memory import require_memory
from arrayclust._core.params import ParameterError
from arrayclust._core.rows import Block, Rows
from arrayclust._ops.pieces import in_pieces

_ROUNDING = 1e-12


def learn_whitening(rows: Rows, name: str, given: Any) -> tuple[np.ndarray, np.ndarray]:
    """The origin and axes for `embedding.whitened`, from the `given` V or VI or else the rows."""
    first = rows.draw(1, np.random.RandomState(0)) if rows.weighted else np.zeros(1, np.intp)
    origin, d = to_host(rows.take(first))[0].astype(np.float64), rows.n_columns
    if name == "seuclidean":
        if given is not None:
            variances = _checked("V", given, (d,), "one variance above zero per column")
            if not np.all(variances > 0):
                raise ParameterError("V", "one variance above zero per column", given)
        else:
            variances = _covariance(rows, origin, full=False)
        return origin, 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
    require_memory(6 * 8 * d * d, "Decorrelating the columns", "Use metric='seuclidean'.")
    if given is None:
        values, vectors, spreads = _spectrum(_covariance(rows, origin, full=True))
        values = np.where(values > _ROUNDING * values[-1], values, np.inf)
        return origin, (vectors / np.sqrt(values)).T / spreads
    expected = f"the inverse of a covariance matrix, of shape {(d, d)}"
    inverse = _checked("VI", given, (d, d), expected)
    values, vectors, spreads = _spectrum((inverse + inverse.T) / 2)
    if values[0] < -1e-6 * values[-1]:
        raise ParameterError("VI", expected, given)
    return origin, (vectors * np.sqrt(np.maximum(values, 0))).T * spreads


def _checked(name: str, given: Any, shape: tuple[int, ...], expected: str) -> np.ndarray:
    values = to_host(given)
    if values.shape != shape or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise ParameterError(name, expected, given)
    return values.astype(np.float64)


def _spectrum(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eigenvalues and vectors once the units are divided out, and those units."""
    spreads = np.sqrt(np.abs(matrix.diagonal()))
    spreads[spreads == 0] = 1
    values, vectors = np.linalg.eigh(matrix / spreads / spreads[:, None])
    return values, vectors, spreads


def _covariance(rows: Rows, origin: np.ndarray, *, full: bool) -> np.ndarray:
    """The sample covariance matrix, or its diagonal, with each row counted by its weight."""
    weight, offset, _ = map(sum, zip(*rows.each(_moments, origin, False), strict=True))
    squares: Any = sum(part[2] for part in rows.each(_moments, origin + offset / weight, full))
    if not np.isfinite(squares).all():
        raise ValueError("The variances of X overflow float64. Rescale its columns.")
    return squares / max(1, rows.n_weighted - 1) * (rows.n_weighted / weight)


def _moments(block: Block, origin: np.ndarray, full: bool) -> tuple[Any, ...]:
    backend = backend_of(block.X)
    xp, origin = backend.xp, backend.put(origin)

    def measure(span: slice) -> tuple[Any, ...]:
        X = xp.astype(block.X[span, :], xp.float64) - origin
        weights = xp.ones_like(X[:, 0]) if block.weights is None else block.weights[span]
        pulls = X * weights[:, None]
        squares = pulls.T @ X if full else xp.sum(pulls * X, axis=0)
        return float(xp.sum(weights)), to_host(xp.sum(pulls, axis=0)), to_host(squares)

    d = block.X.shape[1]
    pieces = in_pieces(block.X, measure, max(2**17 // d, 8 * d * full))
    return tuple(map(sum, zip(*pieces, strict=True)))
