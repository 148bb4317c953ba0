"""Longitudes lie on a circle, so 179.9 is next to -179.9."""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from arrayclust._core.inputs import as_frame
from arrayclust.distances.embedding import latitude_first, named_order
from arrayclust.distances.metric import SPHERE_RADII
from arrayclust.distances.selection import column_names
from arrayclust.metrics.models import is_model, last_step

# A group has a direction if the mean of its unit vectors is this long. All rows together need a
# clearer one, or a map of the world would be cut in an unusual place.
_DIRECTED, _ALL_DIRECTED = 0.5, 0.8


class Circle(NamedTuple):
    """The angles of a full `turn`, as a column writes them: from `start` on."""

    turn: float
    start: float

    def near(self, angles: np.ndarray, middles: np.ndarray | float) -> np.ndarray:
        """The same angles within half a turn of `middles`. Codes such as -9999 stay as they are."""
        turns = np.round((middles - angles) / self.turn)
        return np.where(abs(turns) == 1, angles + self.turn * turns, angles)

    def wrapped(self, angles: np.ndarray) -> np.ndarray:
        """The angles as the column writes them."""
        return self.near(angles, self.start + self.turn / 2)

    def unwrapped(
        self, angles: np.ndarray, codes: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """The angles, moved by whole turns so that they, and each group's, lie side by side.

        Those that go all round the circle stay as they are.
        """
        directed = _ALL_DIRECTED if codes is None else _DIRECTED
        if codes is None:
            codes = np.zeros(len(angles), np.intp)
        else:
            angles = self.unwrapped(angles, None, weights)
        known = np.flatnonzero(abs(angles - self.start - self.turn / 2) <= 1.25 * self.turn)
        if not len(known) or np.ptp(values := angles[known]) <= self.turn / 2:
            return angles
        groups, weights = codes[known], np.ones(len(known)) if weights is None else weights[known]
        radians = values * (math.tau / self.turn)
        x, y = (np.bincount(groups, weights * part(radians)) for part in (np.cos, np.sin))
        totals = np.bincount(groups, weights)
        means = np.bincount(groups, weights * values) / np.where(totals > 0, totals, 1)
        middles = self.near(np.arctan2(y, x) * (self.turn / math.tau), means)
        moved = self.near(values, middles[groups])
        narrower = _widths(moved, groups) < 0.75 * _widths(values, groups)
        chosen = narrower | (np.hypot(x, y) > directed * totals)
        (angles := angles.copy())[known] = np.where(chosen[groups], moved, values)
        return angles


def _widths(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    least, greatest = np.repeat([[np.inf], [-np.inf]], groups.max() + 1, axis=1)
    np.minimum.at(least, groups, values)
    np.maximum.at(greatest, groups, values)
    return greatest - least


def sphere_metric(labels: Any) -> str | None:
    """The name of the metric, if `labels` is a model that measures on the sphere."""
    metric = getattr(last_step(labels), "metric", None) if is_model(labels) else None
    return metric if isinstance(metric, str) and metric in SPHERE_RADII else None


def longitude_columns(X: Any, labels: Any) -> list[int]:
    """The positions of the columns that are longitudes, by their names or a model's metric."""
    names, named = column_names(X), list[int]()
    texts = {} if as_frame(X) is None else dict(enumerate(map(str, names)))
    if re.search("lon|lng", " ".join(texts.values()), re.IGNORECASE):
        axes = {at: named_order([name, ""]) for at, name in texts.items()}
        # Without a latitude beside it, "long" may be any word.
        paired = 1 in axes.values()
        named = [at for at in axes if axes[at] < 0 and (paired or "longitud" in texts[at].lower())]
    if named or not sphere_metric(labels):
        return named
    fitted = list(getattr(last_step(labels), "feature_names_in_", []))
    if fitted and (name := fitted[latitude_first(fitted)]) in names:
        return [names.index(name)]
    return [int(latitude_first(names if named_order(names) else fitted))] if len(names) == 2 else []


def circle_of(values: np.ndarray, labels: Any) -> Circle | None:
    """How a column of longitudes is written; None if most of its values are no angles."""
    angles = values[abs(values) <= 360]
    if 2 * len(angles) <= np.count_nonzero(~np.isnan(values)):
        return None
    radians = sphere_metric(labels) == "haversine" and abs(angles).max() < 6.3
    turn = math.tau if radians else 360.0
    # In float32, pi is rounded up.
    return Circle(turn, 0 if angles.max() > turn * 0.500001 and angles.min() >= 0 else -turn / 2)
