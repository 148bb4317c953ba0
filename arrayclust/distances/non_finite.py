"""Rows that hold infinity or NaN. As in scikit-learn, HDBSCAN gives them labels of their own."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing

from arrayclust._core.backend import HOST, backend_of, to_host
from arrayclust._core.inputs import numeric_matrix

INFINITE, MISSING = -2, -3


def non_finite_labels(X: Any) -> np.ndarray | None:
    """`INFINITE`, `MISSING` or 0 for each row. None if all are 0, or if X is no numeric matrix."""
    try:
        values: Any = X.tocoo() if issparse(X) else to_host(numeric_matrix(X))
    except (TypeError, ValueError):
        return None
    labels = np.zeros(values.shape[0], np.int64)
    for test, label in (np.isinf, INFINITE), (np.isnan, MISSING):
        labels[values.row[test(values.data)] if issparse(X) else test(values).any(axis=1)] = label
    return labels if labels.any() else None


def with_stand_ins(X: Any, labels: np.ndarray) -> Any:
    """`X` in its own container, with a finite row in the place of each labeled one."""
    rows = np.where(labels < 0, labels.argmax(), np.arange(len(labels)))
    if (backend := backend_of(X)) is not HOST:
        return backend.xp.take(X, backend.put(rows), axis=0)
    return X.tocsr()[rows] if issparse(X) else _safe_indexing(X, rows)
