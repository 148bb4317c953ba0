"""Keeps an index of a model's rows from one batch of new rows to the next."""

import math
from typing import overload
from weakref import WeakKeyDictionary

from arrayclust._core.backend import Array, Backend
from arrayclust._neighbors.choice import index_for, repays_tree
from arrayclust._neighbors.protocols import KnnIndex, RadiusIndex
from arrayclust._neighbors.queries import KNearest, Lists, Nearest, WithinRadius
from arrayclust.distances import MetricEstimator, Points, Prepared


class FittedPoints:
    """Points, and the indexes built of them. If they are `kept`, even one query repays a tree."""

    def __init__(self, points: Points, kept: bool = False) -> None:
        self.points, self._kept = points, kept
        self._indexes: dict[tuple[type, tuple[float, ...]], RadiusIndex | KnnIndex] = {}

    def __reduce__(self) -> tuple[type, tuple[Points]]:
        return FittedPoints, (self.points,)  # a Dask worker builds indexes of its own

    @overload
    def index_for(self, query: WithinRadius) -> RadiusIndex: ...
    @overload
    def index_for(self, query: Nearest | KNearest | Lists) -> KnnIndex: ...
    def index_for(self, query: WithinRadius | Nearest | KNearest | Lists) -> RadiusIndex | KnnIndex:
        if not (self._kept or repays_tree(query)):
            return index_for(self.points, query)
        query = query._replace(n_queries=math.inf)
        if (key := (type(query), query)) not in self._indexes:
            self._indexes[key] = index_for(self.points, query)
        return self._indexes[key]


# Beside the models, not in them, so that pickles and copies leave the indexes out.
_kept: WeakKeyDictionary[MetricEstimator, tuple[Array, Backend, FittedPoints]] = WeakKeyDictionary()


class NeighborsEstimator(MetricEstimator):
    """The base of estimators that label new rows by their neighbors among stored points."""

    def _points(self, X: object, sample_weight: object = None, *, fit: bool) -> Prepared:
        if fit:
            _kept.pop(self, None)
        return super()._points(X, sample_weight, fit=fit)

    def _fitted(self, stored: Array, new: Prepared) -> FittedPoints:
        """The `stored` points, for measuring `new` ones. Their index is kept for the next call."""
        if new.metric.p is None:
            return FittedPoints(new.targets(stored))
        # With xp="auto", a fit on a GPU may be followed by many small batches on the host.
        kept, backend = _kept.get(self), new.rows.backend
        if kept is None or kept[0] is not stored or kept[1] != backend:
            kept = _kept[self] = stored, backend, FittedPoints(new.targets(stored), kept=True)
        return kept[2]
