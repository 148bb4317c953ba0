"""From the user's grid to the estimators that are tried."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from arrayclust._core.backend import backend_of, resolve_backend, to_host
from arrayclust._core.params import ParameterError, check_int
from arrayclust._core.threads import thread_limit
from arrayclust._neighbors import kth_distance
from arrayclust.density import OPTICS
from arrayclust.density.optics.extraction import check_size
from arrayclust.distances import learn_points
from arrayclust.hierarchy import AGNES
from arrayclust.metrics.far_values import usual_top
from arrayclust.metrics.models import front_steps, last_step, metric_of, nested_pipelines

COUNT_NAMES = ("n_clusters", "n_components")
_N_RADII = 14
_GROWTH, _ROWS_PER_CLUSTER, _FINEST_STEP = 1.5, 20, 25


class Candidate(NamedTuple):
    """`params` as the user named them, the steps in `front` of the clustering `estimator` if it
    ends a pipeline, and the swept parameters of each by their own names.
    """

    params: dict[str, Any]
    front: BaseEstimator | None
    estimator: BaseEstimator
    front_params: dict[str, Any]
    own_params: dict[str, Any]

    def with_radius(self, name: str, eps: float) -> "Candidate":
        return self._replace(
            params=self.params | {name: eps},
            estimator=clone(self.estimator).set_params(eps=eps),
            own_params=self.own_params | {"eps": eps},
        )


def check_grid(
    estimator: BaseEstimator, grid: object, named: dict[str, Any], n_rows: int
) -> dict[str, list[Any]]:
    """The values to try for each parameter."""
    if isinstance(estimator, type) or not hasattr(estimator, "get_params"):
        raise ParameterError("estimator", "an estimator instance, such as KMeans()", estimator)
    if not isinstance(grid, Mapping | None):
        raise ParameterError("grid", "a dict from parameter names to their values", grid)
    settings = {**(grid or {}), **named} or _usual_grid(last_step(estimator), n_rows)
    for name, values in settings.items():
        single = isinstance(values, str | Mapping) or not np.iterable(values)
        values = [values] if single else values
        settings[name] = [v.item() if isinstance(v, np.generic) else v for v in values]
        if not settings[name]:
            raise ValueError(f"{name} has no values to try.")
    return settings


def _usual_grid(estimator: BaseEstimator, n_rows: int) -> dict[str, Any]:
    known = estimator.get_params()
    if count := next((name for name in COUNT_NAMES if name in known), None):
        return {count: range(1, max(3, min(12, n_rows)))}
    if "eps" in known:
        return {"eps": "auto"}
    raise ValueError(
        f"Name a parameter of {type(estimator).__name__} and the values to try, as in "
        "sweep(HDBSCAN(), X, min_cluster_size=[5, 10, 20])."
    )


def further_counts(tried: list[int], best: int, n_rows: int) -> list[int]:
    """What the usual grid goes on with: more if the best is near its end, else those beside it."""
    if (last := max(tried)) < _GROWTH * best and _ROWS_PER_CLUSTER * _GROWTH * last <= n_rows:
        return [round(_GROWTH * last)]
    below = max((count for count in tried if count < best), default=best)
    above = min((count for count in tried if count > best), default=best)
    far = [count for count in (below, above) if abs(count - best) > max(1, best // _FINEST_STEP)]
    return [(count + best) // 2 for count in far]


def expand(estimator: BaseEstimator, grid: dict[str, list[Any]]) -> Iterator[Candidate]:
    """Every combination of the values. The last parameter varies fastest."""
    prefix = "".join(f"{pipeline.steps[-1][0]}__" for pipeline in nested_pipelines(estimator))
    known = estimator.get_params()
    full = {name: prefix + name if prefix + name in known else name for name in grid}
    if unknown := [name for name in grid if full[name] not in known]:
        last = last_step(estimator)
        raise ValueError(
            f"{type(last).__name__} has no parameter {unknown[0]!r}. It has "
            f"{', '.join(last.get_params(deep=False))}."
        )
    for values in product(*grid.values()):
        settings = dict(zip(full.values(), values, strict=True))
        whole = clone(clone(estimator).set_params(**settings))
        own = {n.removeprefix(prefix): v for n, v in settings.items() if n.startswith(prefix)}
        others = {n: v for n, v in settings.items() if not n.startswith(prefix)}
        steps = [(f"step{at}", step) for at, step in enumerate(front_steps(whole))]
        front = whole[:-1].set_params(steps=steps) if steps else None
        last = last_step(whole)
        last.set_params(**_implied(last, own) | own)
        yield Candidate(dict(zip(grid, values, strict=True)), front, last, others, own)


def _implied(estimator: BaseEstimator, swept: dict[str, Any]) -> dict[str, Any]:
    """The settings without which a swept parameter is refused or has no effect."""
    if isinstance(estimator, OPTICS) and "eps" in swept:
        return {"cluster_method": "dbscan"}
    if isinstance(estimator, AGNES) and swept.keys() & {"n_clusters", "distance_threshold"}:
        return {"n_clusters": None, "distance_threshold": None}
    return {}


def propose_radii(estimator: BaseEstimator, X: Any, sample_weight: ArrayLike | None) -> list[float]:
    """Radii in even ratios, from where a tenth of the rows are core rows to where all are."""
    backend = resolve_backend(getattr(estimator, "xp", None), backend_of(X))
    metric, params = metric_of(estimator, X.shape[-1])
    prepared = learn_points(
        X, sample_weight, backend, metric, params, incomplete=True, sparse=True, empty=True
    )
    weights = prepared.rows.whole().weights
    counted = np.ones(prepared.rows.n_rows) if weights is None else to_host(weights)
    if isinstance(estimator, OPTICS):
        k = check_size("min_samples", estimator.min_samples, counted.sum())
    else:
        k = check_int("min_samples", estimator.min_samples, 1)
    points = prepared.whole()
    with thread_limit(getattr(estimator, "n_jobs", None)):
        distances = to_host(kth_distance(points, max(2, k), weights))[counted > 0]
        if not distances.any():  # every row has enough copies, so the gaps between those count
            first = np.unique(to_host(points.X), axis=0, return_index=True)[1]
            distances = to_host(kth_distance(points.take(first[counted[first] > 0]), 2)) / 2
    distances = distances[(distances > 0) & (distances <= usual_top(distances))]
    if not len(distances):
        raise ValueError(
            f"eps='auto' has nothing to go by: X has fewer than min_samples={k} rows within "
            "reach of each other, or they are all equal."
        )
    low, high = np.quantile(distances, [0.1, 0.995])
    limit = getattr(estimator, "max_eps", np.inf)
    radii = np.geomspace(min(low, high / 1.1), 1.5 * high, _N_RADII)
    return sorted({min(limit, float(f"{radius:.3g}")) for radius in radii})
