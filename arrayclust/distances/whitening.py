"""The coordinates in which the standardised and Mahalanobis distances are Euclidean."""

from typing import Any

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.memory import require_memory
from arrayclust._core.params import ParameterError
from arrayclust._core.pieces import in_pieces
from arrayclust._core.rows import Block, Rows

# Eigenvalues under this share of the greatest have few digits left, and are measured again.
_RESOLVED = 1e-6
# A direction is real if it has this share of the columns' spread, however few digits they have.
_SURELY_REAL = 1e-6
# Columns that were shifted after they were computed keep errors of up to this share of the spread.
_INHERITED_ROUNDING = 1e-11
_SAMPLE_ROWS = 64


def learn_whitening(rows: Rows, name: str, given: Any, key: str) -> tuple[np.ndarray, np.ndarray]:
    """The origin and axes for `embedding.whitened`, from the V or VI (`key`) or else the rows."""
    first = rows.draw(1, np.random.RandomState(0)) if rows.weighted else np.zeros(1, np.intp)
    origin, d = to_host(rows.take(first))[0].astype(np.float64), rows.n_columns
    if name == "seuclidean":
        expected = "one variance above zero per column"
        if given is None:
            variances = _covariance(rows, origin, full=False)
        elif not np.all((variances := _checked("V", given, (d,), expected)) > 0):
            raise ParameterError("V", expected, given)
        return origin, 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
    require_memory(6 * 8 * d * d, "Decorrelating the columns", "Use metric='seuclidean'.")
    if given is None:
        return origin, _decorrelating_axes(rows, origin)
    if key == "V":
        expected = f"a positive-definite covariance matrix, of shape {(d, d)}"
        values, vectors, spreads = _spectrum(_checked("V", given, (d, d), expected))
        if values[0] <= d * np.finfo(float).eps * values[-1]:
            raise ParameterError("V", expected, given)
        return origin, (vectors / np.sqrt(values)).T / spreads
    expected = f"the inverse of a covariance matrix, of shape {(d, d)}"
    inverse = _checked("VI", given, (d, d), expected)
    values, vectors, spreads = _spectrum((inverse + inverse.T) / 2)
    if values[0] < -1e-6 * values[-1]:
        raise ParameterError("VI", expected, given)
    return origin, (vectors * np.sqrt(np.maximum(values, 0))).T * spreads


def _decorrelating_axes(rows: Rows, origin: np.ndarray) -> np.ndarray:
    """One axis per row, of variance 1; or zeros, for a direction in which only rounding varies.

    A covariance matrix squares the ratios of the spreads, and so loses the narrow directions. They
    are measured again in the rotated rows, once what the wide ones explain has been taken out.
    """
    values, vectors, spreads = _spectrum(covariance := _covariance(rows, origin, full=True))
    axes, d = vectors.T / spreads, len(spreads)
    wide = values > _RESOLVED * values[-1]
    found, narrow = axes[wide] / np.sqrt(values[wide, None]), axes[~wide]
    if len(found) < np.count_nonzero(varies := covariance.diagonal() > 0):
        errors = _rounding_errors(rows, spreads) * varies
        while len(narrow):
            n_found = len(found)
            rotated = _covariance(rows, origin, full=True, axes=np.concat([found, narrow]))
            cross = rotated[:n_found, n_found:]
            slopes = np.linalg.solve(rotated[:n_found, :n_found], cross).T
            values, vectors = np.linalg.eigh(rotated[n_found:, n_found:] - slopes @ cross)
            narrow = vectors.T @ (narrow - slopes @ found)
            floors = np.minimum(np.linalg.norm(narrow * errors, axis=1), _SURELY_REAL) ** 2
            # What the constant columns span has no error of its own, but the rotation's.
            real = values > np.maximum(floors, np.finfo(float).eps ** 2)
            wide = values >= _RESOLVED * values[-1]
            found = np.concat([found, narrow[wide & real] / np.sqrt(values[wide & real, None])])
            narrow = narrow[~wide] if (real & ~wide).any() else narrow[:0]
    return np.concat([found, np.zeros((d - len(found), d))])


def _rounding_errors(rows: Rows, spreads: np.ndarray) -> np.ndarray:
    """How far each column may be off, by the digits that a sample of its values has."""
    sample = to_host(rows.take(rows.draw(_SAMPLE_ROWS, np.random.RandomState(0)))).astype(float)
    centers = np.median(sample, axis=0)
    sizes, deviations = np.abs(centers) + spreads, np.median(np.abs(sample - centers), axis=0)
    errors = 16 * np.finfo(float).eps * sizes + _INHERITED_ROUNDING * deviations
    with np.errstate(over="ignore", invalid="ignore"):
        is_whole = np.all(sample % 1 == 0, axis=0)
        is_single = np.all(sample.astype(np.float32) == sample, axis=0)
        is_single &= ~is_whole | (sizes > 2**24)
        # Text keeps few decimals. Whole numbers are counts or clock readings, and exact.
        last_places = np.zeros_like(sample)
        for decimals in range(14, 0, -1):
            last_places[np.round(sample, decimals) == sample] = 10.0**-decimals
    last_places[sample % 1 == 0] = np.nan
    printed = np.nanquantile(np.concat([last_places, 0 * sample[:1]]), 0.75, axis=0)
    return errors + np.where(is_single, 4 * np.finfo(np.float32).eps * sizes, printed)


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


def _covariance(
    rows: Rows, origin: np.ndarray, *, full: bool, axes: np.ndarray | None = None
) -> np.ndarray:
    """The weighted sample covariance matrix or its diagonal, of the columns or along `axes`."""
    weight, offset, _ = map(sum, zip(*rows.each(_moments, origin, False, None), strict=True))
    mean = origin + offset / weight
    squares: Any = sum(part[2] for part in rows.each(_moments, mean, full, axes))
    if not np.isfinite(squares).all():
        raise ValueError("The variances of X overflow float64. Rescale its columns.")
    return squares / max(1, rows.n_weighted - 1) * (rows.n_weighted / weight)


def _moments(block: Block, origin: np.ndarray, full: bool, axes: Array | None) -> tuple[Any, ...]:
    backend = backend_of(block.X)
    xp, origin = backend.xp, backend.put(origin)

    def measure(span: slice) -> tuple[Any, ...]:
        X = xp.astype(block.X[span, :], xp.float64) - origin
        X = X if axes is None else X @ backend.put(axes).T
        weights = xp.ones_like(X[:, 0]) if block.weights is None else block.weights[span]
        pulls = X * weights[:, None]
        squares = pulls.T @ X if full else xp.sum(pulls * X, axis=0)
        return float(xp.sum(weights)), to_host(xp.sum(pulls, axis=0)), to_host(squares)

    d = block.X.shape[1]
    pieces = in_pieces(block.X, measure, max(2**17 // d, 8 * d * full))
    return tuple(map(sum, zip(*pieces, strict=True)))
