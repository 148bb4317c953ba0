"""Wide rows rounded to 16-bit integers, between which distances are several times quicker."""

import math
from typing import Any, NamedTuple

import numpy as np

from arrayclust._ops.cpu.distances import Operand, make_tiles
from arrayclust._ops.metric import Metric
from arrayclust._ops.pieces import in_pieces

_RADIUS = 32_000


class Lattice(NamedTuple):
    """Each row is ``origin + step * rounded``, but for an error of at most `error` steps."""

    origin: np.ndarray
    step: float
    rounded: Operand
    error: float

    @classmethod
    def of(cls, X: np.ndarray, others: np.ndarray | None = None) -> "Lattice":
        """The rows of `X`, on the finest lattice that has room for them and for the `others`."""
        origin = X[:: max(1, len(X) // 256)].mean(axis=0, dtype=np.float64)
        radius = max(in_pieces(X, lambda span: _longest(X[span] - origin)))
        if others is not None:
            radius = max(radius, *in_pieces(others, lambda span: _longest(others[span] - origin)))
        step = radius / _RADIUS or 1.0
        return cls.on(X, origin, step)

    @classmethod
    def on(cls, X: np.ndarray, origin: np.ndarray, step: float) -> "Lattice":
        rounded = np.empty(X.shape, np.float32)

        def round_off(span: slice) -> float:
            steps = (X[span] - origin) / step
            rounded[span] = np.rint(steps)
            return _longest(steps - rounded[span])

        error = max(in_pieces(X, round_off))
        return cls(origin, step, Operand(rounded), error)

    def tiles(self, targets: np.ndarray, metric: Metric) -> tuple[Any, float, float]:
        """Tiles, a `unit` and a `slack`: no true distance is below ``unit * (tile - slack)``."""
        steps = (targets - self.origin) / self.step
        rounded = np.rint(steps)
        # The last term covers the rounding of floats.
        error = self.error + _longest(steps - rounded) + 1e-6
        farthest = _RADIUS + self.error + _longest(rounded)
        # The metric is a length or a square, so an error weighs most on the farthest pair.
        squares = np.array([self.step, farthest, farthest + error]) ** 2
        unit, near, far = metric.from_squared(squares) / [metric.from_squared(np.ones(1))[0], 1, 1]
        return make_tiles(self.rounded, rounded, metric, exact=False), unit, far - near


def _longest(rows: np.ndarray) -> float:
    return math.sqrt(np.einsum("ij,ij->i", rows, rows).max())
