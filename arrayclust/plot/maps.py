"""Latitude and longitude as a map."""

import math
from typing import Any

import numpy as np

from arrayclust._core.backend import to_host
from arrayclust.distances.embedding import latitude_first, named_order
from arrayclust.distances.selection import column_names
from arrayclust.metrics.longitudes import longitude_columns, sphere_metric
from arrayclust.metrics.models import last_step
from arrayclust.plot.canvas import Axes, winner
from arrayclust.plot.quantities import Quantity

# Nearer a pole, true proportions would leave a sliver.
_MOST_STRETCH = 5


def place_columns(X: Any, labels: Any, positions: list[int]) -> list[int] | None:
    """The longitude and the latitude among these columns, if there is one of each."""
    names = column_names(X)
    across = [at for at in longitude_columns(X, labels) if at in positions]
    if len(across) != 1:
        return None
    others = [at for at in positions if at not in across]
    up = [at for at in others if named_order([names[at], ""]) > 0]
    if not up and sphere_metric(labels):
        fitted = getattr(last_step(labels), "feature_names_in_", names if len(names) == 2 else [])
        up = [at for at in others if names[at] in list(fitted)]
    return across + up if len(up) == 1 else None


def centers_on_sphere(labels: Any, turn: float) -> np.ndarray | None:
    """Longitudes and latitudes of the model's own centers, if it measures on the sphere."""
    model = winner(labels)
    if not (metric := sphere_metric(labels)) or not hasattr(model, "cluster_centers_"):
        return None
    centers = to_host(model.cluster_centers_).astype(np.float64)
    centers = centers * (turn / (360 if metric == "geo_km" else math.tau))
    fitted = list(getattr(last_step(labels), "feature_names_in_", []))
    return centers[:, ::-1] if latitude_first(fitted) else centers


def map_size(longitude: Quantity, latitude: Quantity) -> tuple[float, float]:
    """That of a new figure, in inches."""
    across, up = (
        np.fmax.reduce(c.values) - np.fmin.reduce(c.values) for c in (longitude, latitude)
    )
    return (11, 5) if across > 2 * up else (7, 6)


def keep_proportions(ax: Axes, latitude: Quantity, turn: float) -> None:
    """At the middle latitude, a kilometer east is as long as a kilometer north."""
    known = latitude.values[abs(latitude.values) <= turn / 4 * (1 + 1e-6)]
    if not len(known):
        return
    middle = (known.min() + known.max()) / 2 * math.tau / turn
    ax.set_aspect(1 / max(math.cos(middle), 1 / _MOST_STRETCH), adjustable="box")
    # Places along one meridian or parallel still get some land around them.
    sides = np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim()) * float(ax.get_aspect())
    if sides[0] < sides[1] / 3:
        ax.set_xlim(np.mean(ax.get_xlim()) + sides[1] / 6 * np.array([-1, 1]))
    elif sides[1] < sides[0] / 4:
        half = sides[0] / 8 / float(ax.get_aspect())
        ax.set_ylim(np.mean(ax.get_ylim()) + half * np.array([-1, 1]))
    if sides[0] < sides[1]:
        ax.locator_params(axis="x", nbins=max(3, int(8 * sides[0] / sides[1])), steps=[1, 2, 5, 10])
    ax.yaxis.get_major_formatter().set_useOffset(False)  # type: ignore[attr-defined]
