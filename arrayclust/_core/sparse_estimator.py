"""The base of estimators whose `Rows` may be sparse."""

from typing import Any

from scipy.sparse import issparse
from sklearn.utils import Tags

from arrayclust._core.estimator import Estimator
from arrayclust._core.rows import Rows
from arrayclust._core.sparse_rows import sparse_as_rows


class SparseEstimator(Estimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _rows(
        self, X: object, sample_weight: Any = None, *, fit: bool, finite: bool = True
    ) -> Rows:
        if not issparse(X):
            return super()._rows(X, sample_weight, fit=fit, finite=finite)
        self._backend(X, fit=fit)  # a bad xp is refused even so
        rows = sparse_as_rows(X, sample_weight)
        self._check_columns(X, fit=fit)
        return rows
