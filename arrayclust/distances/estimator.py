"""The base of estimators that take ``metric``."""

from typing import Any

from sklearn.utils import Tags

from arrayclust._core.estimator import Estimator
from arrayclust.distances.cells import as_table
from arrayclust.distances.names import MetricLike
from arrayclust.distances.points import Prepared, learn_points, more_points


class MetricEstimator(Estimator):
    """Reads ``metric`` and, if the subclass has them, ``metric_params`` and ``p``."""

    metric: MetricLike
    _takes_incomplete_distances = False
    """Whether a precomputed matrix may be sparse or hold infinity."""

    def _points(self, X: Any, sample_weight: Any = None, *, fit: bool) -> Prepared:
        """Check the input and prepare it for the metric, where ``xp`` says."""
        backend = self._backend(X, fit=fit)
        if fit:
            params, p = getattr(self, "metric_params", None), getattr(self, "p", None)
            incomplete = self._takes_incomplete_distances
            points = learn_points(
                X, sample_weight, backend, self.metric, params, p, incomplete=incomplete
            )
            self._check_columns(X, fit=True)
            self._metric_state = points.state
            return points
        # Changed columns explain other faults, so they are reported first.
        self._check_columns(X := as_table(X), fit=False)
        return more_points(X, sample_weight, backend, self._metric_state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.pairwise = inputs.positive_only = self.metric == "precomputed"
        inputs.sparse = inputs.pairwise and self._takes_incomplete_distances
        inputs.allow_nan = self.metric == "gower"
        inputs.string = self.metric in ("gower", "hamming")
        return tags
