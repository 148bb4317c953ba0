"""Equal rows of a host matrix, found by hashing."""

import numpy as np

from arrayclust._ext.cells import CellIndex


def distinct_rows(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row of finite floats first appears, and which of them each row is."""
    # Adding zero turns -0.0 into 0.0, after which equal values have equal bits.
    bits = np.ascontiguousarray(X + 0.0).view(np.uint16)
    numbers = CellIndex(bits.astype(np.int32)).numbers  # cells cannot be negative
    return np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1)), numbers
