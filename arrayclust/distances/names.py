"""Turns ``metric``, ``metric_params`` and ``p`` into one canonical description."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from arrayclust._core.params import ParameterError, check_real
from arrayclust.distances.metric import FLAG_AGREEMENTS

MetricLike: TypeAlias = str | Callable[..., float]

ALIASES = {
    "l1": "manhattan",
    "cityblock": "manhattan",
    "l2": "euclidean",
    "infinity": "chebyshev",
    "p": "minkowski",
    "matching": "hamming",
}
NORM_ORDERS = {
    "manhattan": 1.0,
    "chebyshev": math.inf,
    **dict.fromkeys(
        ["euclidean", "sqeuclidean", "cosine", "correlation", "haversine", "geo_km"], 2.0
    ),
}
WHITENED = {"seuclidean": "V", "mahalanobis": "VI"}
"""Euclidean distance in other coordinates, and the parameter that gives those."""
OVERLAPS = ("cosine", "correlation", "jaccard", "dice", "sokalsneath", "braycurtis")
"""Under these, rows that have nothing in common are at distance 1."""
GOWER_ADVICE = "Or use metric='gower', which takes text and gaps."
_OTHERS = ["minkowski", "hamming", "canberra", "braycurtis", "gower", "precomputed"]
NAMES = sorted([*NORM_ORDERS, *WHITENED, *FLAG_AGREEMENTS, *_OTHERS])
_PARAMETERS = {
    "minkowski": ["p", "w"],
    "gower": ["kinds", "weights"],
    "seuclidean": ["V"],
    "mahalanobis": ["VI", "V"],
    **{name: ["w"] for name in ("euclidean", "sqeuclidean", "manhattan")},
}


def parse_metric(metric: Any, params: Any, p: Any) -> tuple[str, float | None, dict[str, Any]]:
    """The canonical name, the order of its norm if it has one, and the other parameters.

    As in scikit-learn, `p` matters only to "minkowski", and one in `params` goes first.
    """
    if params is not None and not isinstance(params, Mapping):
        raise ParameterError("metric_params", "a dict or None", params)
    params = dict(params or {})
    if callable(metric):
        return "callable", None, params
    if not isinstance(metric, str) or (name := ALIASES.get(metric, metric)) not in NAMES:
        raise ParameterError("metric", f"a function or one of {', '.join(NAMES)}", metric)
    allowed = _PARAMETERS.get(name, [])
    if unknown := [key for key in params if key not in allowed]:
        takes = " and ".join(allowed) or "none"
        raise ValueError(f"metric={metric!r} has no parameter {unknown[0]!r}; it takes {takes}.")
    if name != "minkowski":
        return name, NORM_ORDERS.get(name), params
    p = params.pop("p", p)
    order = 2.0 if p is None else check_real("p", p, 0, math.inf, "(]")
    return {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}.get(order, name), order, params
