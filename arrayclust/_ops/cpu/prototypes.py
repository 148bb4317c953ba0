"""The nearest prototype on the CPU."""

import numpy as np

from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.prototypes import write_nearest


def nearest_prototypes(
    X: np.ndarray, prototypes: np.ndarray, factors: np.ndarray, caps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    labels, least = np.empty(len(X), np.int32), np.empty(len(X))
    by_column = np.ascontiguousarray(prototypes.T)
    parallel_map(
        lambda span: write_nearest(X[span], by_column, factors, caps, labels[span], least[span]),
        spans(len(X), 2**20 // prototypes.size),
    )
    return labels, least
