"""The ways in which AutoCluster reads a table."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone

from arrayclust._core.backend import to_host
from arrayclust.analysis.auto.families import NARROW_COLUMNS, WIDE_COLUMNS
from arrayclust.distances import TableEncoder
from arrayclust.distances.cells import holds_numbers

# Up to so many times apart, the spreads of a few columns are part of the shapes in them.
_LIKE_SPREADS = 8


def encoders_for(X: Any, sample: Any, sample_weight: Any) -> list[TableEncoder | None]:
    """Fitted encoders that are worth trying on `X`. None takes it as it is.

    Numbers may share a unit or not, so they are tried both ways unless their spreads are alike.
    """
    if issparse(X) or (X.shape[1] > WIDE_COLUMNS and holds_numbers(X)):
        return [None]
    scaled = TableEncoder(prepare=True).fit(X, sample_weight=sample_weight)
    if not set(scaled.kinds_) <= {"numeric", "identifier", "constant"} or not holds_numbers(X):
        return [scaled]
    own_units: TableEncoder | None = None
    if set(scaled.kinds_) - {"numeric"} or np.isnan(values := np.asarray(sample, float)).any():
        own_units = clone(scaled).set_params(scale=False).fit(X, sample_weight=sample_weight)
        values = to_host(own_units.transform(sample))
    spreads = values.std(axis=0, dtype=np.float64)
    if len(spreads) <= NARROW_COLUMNS and spreads.max() <= _LIKE_SPREADS * spreads.min():
        return [own_units]
    return [own_units, scaled]
