"""Checks of the model parameters that users set. Each returns a float64 array on the host."""

import numpy as np

from arrayclust._core.backend import to_host
from arrayclust.mixture.gaussian.covariances import (
    compact_shape,
    diagonals,
    expand,
    has_matrices,
    products,
)
from arrayclust.mixture.gaussian.kernels import algebra


def _floats(name: str, values: object, shape: tuple[int, ...] | None) -> np.ndarray:
    try:
        array = np.array(to_host(values), np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers.") from error
    if shape is not None and array.shape != shape:
        raise ValueError(
            f"The parameter {name!r} should have the shape of {shape}, but got {array.shape}."
        )
    return array


def check_numbers(name: str, values: object, shape: tuple[int, ...] | None = None) -> np.ndarray:
    array = _floats(name, values, shape)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must not contain NaN or infinity.")
    return array


def check_prior(name: str, values: object, shape: tuple[int, ...], least: float = 0) -> np.ndarray:
    """Numbers of at least `least`, broadcast to `shape`."""
    array, prior = check_numbers(name, values), np.empty(shape)
    if (array < least).any():
        raise ValueError(f"{name} must not be less than {least}.")
    try:
        prior[...] = array
    except ValueError as error:
        raise ValueError(f"{name} must be a number or fit the shape {shape}.") from error
    return prior


def check_probabilities(name: str, values: object, shape: tuple[int, ...]) -> np.ndarray:
    array = _floats(name, values, shape)
    if not (array.min() >= 0 and np.abs(array.sum(axis=-1) - 1).max() <= 1e-5):
        subject = f"Each row of {name}" if array.ndim == 2 else name
        raise ValueError(
            f"{subject} must be probabilities that sum to 1, but the least is {array.min():g} and "
            f"they sum to {array.sum(axis=-1)}."
        )
    return array


def check_definite(name: str, values: object, kind: str, k: int, d: int) -> np.ndarray:
    """Compact covariances or precisions."""
    array = check_numbers(name, values, compact_shape(kind, k, d))
    expanded = expand(kind, array, d)
    wanted = "symmetric, positive-definite" if has_matrices(kind) else "positive"
    if (diagonals(expanded) <= 0).any():
        raise ValueError(f"{name!r} should be {wanted}.")
    if has_matrices(kind):
        # A fitted matrix may be singular to within rounding.
        widened = expanded.copy()
        diagonals(widened)[...] *= 1 + 1e-12
        tolerance = 1e-5 * products(np.sqrt(diagonals(expanded)), True)
        is_symmetric = (np.abs(expanded - expanded.mT) <= tolerance).all()
        if not is_symmetric or algebra.inverse_cholesky(widened)[1]:
            raise ValueError(f"{name!r} should be {wanted}.")
    return array
