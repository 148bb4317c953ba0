"""Equal rows of a host matrix, found by hashing."""

import numpy as np

import arrayclust._ext.modes as kernel


def distinct_rows(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row of finite floats first appears, and which of them each row is."""
    return kernel.distinct_rows(np.ascontiguousarray(X, np.float64))
