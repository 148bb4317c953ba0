"""Equal rows of a host matrix, found by hashing."""

import numpy as np

import arrayclust._ext.distinct as kernel


def distinct_rows(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first appears, and which of them each row is. NaN equals NaN."""
    return kernel.distinct_rows(np.ascontiguousarray(X, np.float64))
