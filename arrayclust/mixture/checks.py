"""Checks of the model parameters that users set. Each returns a float64 array on the host."""

from typing import Any

import numpy as np

from arrayclust._core.backend import to_host
from arrayclust._ops.gaussians import inverse_cholesky
from arrayclust.mixture.covariances import compact_shape, diagonals, expand, has_matrices


def check_numbers(name: str, values: Any, shape: tuple[int, ...] | None = None) -> np.ndarray:
    try:
        array = np.array(to_host(values), np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers.") from error
    if shape is not None and array.shape != shape:
        raise ValueError(f"{name} should have the shape {shape}, but has the shape {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must not contain NaN or infinity.")
    return array


def check_prior(name: str, values: Any, shape: tuple[int, ...], least: float = 0) -> np.ndarray:
    """Numbers of at least `least` that broadcast to `shape`."""
    array = check_numbers(name, values)
    if array.min() < least:
        raise ValueError(f"{name} must not be less than {least}.")
    try:
        return np.broadcast_to(array, shape)
    except ValueError as error:
        raise ValueError(f"{name} must be a number or fit the shape {shape}.") from error


def check_probabilities(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = check_numbers(name, values, shape)
    sums = array.sum(axis=-1)
    if array.min() < 0 or np.abs(sums - 1).max() > 1e-5:
        subject = f"Each row of {name}" if array.ndim == 2 else name
        raise ValueError(
            f"{subject} must be probabilities that sum to 1, but the least is {array.min():g} and "
            f"they sum to {sums}."
        )
    return array


def check_definite(name: str, values: Any, kind: str, k: int, d: int) -> np.ndarray:
    """Compact covariances or precisions."""
    array = check_numbers(name, values, compact_shape(kind, k, d))
    expanded = expand(kind, array, d)
    if not diagonals(expanded).min() > 0:
        raise ValueError(f"{name} must be positive{'-definite' * has_matrices(kind)}.")
    if has_matrices(kind):
        scales = np.sqrt(diagonals(expanded))
        lopsided = np.abs(expanded - expanded.mT) > 1e-5 * scales[:, :, None] * scales[:, None, :]
        # A fitted matrix may be singular to within rounding.
        if lopsided.any() or inverse_cholesky(expanded * (1 + 1e-12 * np.eye(d)))[1]:
            raise ValueError(f"{name} must be symmetric and positive-definite.")
    return array
