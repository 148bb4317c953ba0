"""The base of estimators that take ``metric``."""

from typing import Any

import numpy as np
from sklearn.utils import Tags

from arrayclust._core.estimator import Estimator
from arrayclust.distances.by_name import in_row_order
from arrayclust.distances.cells import as_table
from arrayclust.distances.names import GOWER_ADVICE, MetricLike
from arrayclust.distances.prepared import Prepared, learn_points, more_points


class MetricEstimator(Estimator):
    """Reads ``metric`` and, if the subclass has them, ``metric_params`` and ``p``."""

    metric: MetricLike
    _takes_incomplete_distances = False
    """Whether a precomputed matrix may be sparse with pairs missing, or hold infinity."""
    _takes_infinite_distances = False
    """Whether it may hold infinity, even though it must have every pair."""
    _takes_directed_distances = False
    """Whether a dense one may be asymmetric."""
    _takes_sparse_rows = False
    _mixed_table_advice = GOWER_ADVICE

    def _points(self, X: Any, sample_weight: Any = None, *, fit: bool) -> Prepared:
        """Check the input and prepare it for the metric, where ``xp`` says."""
        backend = self._backend(X, fit=fit)
        if fit:
            params, p = getattr(self, "metric_params", None), getattr(self, "p", None)
            takes = {"empty": True, "incomplete": self._takes_incomplete_distances}
            takes["infinite"] = self._takes_infinite_distances
            takes["directed"] = self._takes_directed_distances
            takes["sparse"] = self._takes_sparse_rows
            points = learn_points(X, sample_weight, backend, self.metric, params, p, **takes)
            self._check_columns(_with_columns(X, points.state), fit=True)
            self._metric_state = points.state
            return points
        # Changed columns explain other faults, so they are reported first.
        state = self._metric_state
        X = X if "texts" in state else as_table(X)
        self._check_columns(_with_columns(X, state), fit=False)
        return more_points(X, sample_weight, backend, state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.pairwise = inputs.positive_only = self.metric == "precomputed"
        inputs.sparse = (
            self._takes_incomplete_distances if inputs.pairwise else self._takes_sparse_rows
        )
        inputs.allow_nan = self.metric == "gower"
        inputs.string = self.metric in ("gower", "hamming")
        return tags


def _with_columns(X: Any, state: dict[str, Any]) -> Any:
    """`X` with the columns that the metric reads."""
    if "texts" in state and np.ndim(X) == 1:
        return np.empty((1, 1))
    return in_row_order(X, state)
