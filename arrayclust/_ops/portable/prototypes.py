"""The nearest prototype in the array API."""

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.threads import spans


def nearest_prototypes(
    X: Array, prototypes: np.ndarray, factors: np.ndarray, caps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    backend = backend_of(X)
    xp = backend.xp
    centres, factor, cap = map(backend.put, (prototypes, factors, caps))
    labels, least = [], []
    for span in spans(X.shape[0], 2**22 // prototypes.size):
        squares = (X[span, None, :] - centres) ** 2
        costs = xp.sum(xp.where(xp.isnan(squares), 0.0, factor * xp.minimum(squares, cap)), axis=2)
        labels.append(xp.astype(xp.argmin(costs, axis=1), xp.int32))
        least.append(xp.min(costs, axis=1))
    return to_host(xp.concat(labels)), to_host(xp.concat(least))
