"""One value per row, in a telling order: silhouettes, k-distances and reachabilities."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from arrayclust._core.backend import XpLike, backend_of, is_dask, resolve_backend, to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.device import on_input_device
from arrayclust._core.params import check_int, check_real
from arrayclust._core.threads import thread_limit
from arrayclust._neighbors import kth_distance
from arrayclust.distances import MetricLike, learn_points
from arrayclust.distances.cells import read_cells
from arrayclust.distances.selection import local_table
from arrayclust.distances.table import per_column
from arrayclust.metrics import silhouette_samples
from arrayclust.metrics.far_values import usual_top
from arrayclust.metrics.groups import read_groups
from arrayclust.metrics.models import is_model, metric_of
from arrayclust.plot import canvas
from arrayclust.plot.canvas import Axes

# More steps than a picture has pixels across would only slow it down.
_MOST_STEPS = 2000
_MOST_SILHOUETTES = 30


@takes_tensors
def silhouette(
    X: Any,
    labels: Any,
    *,
    metric: MetricLike | None = None,
    sample_size: int = 10_000,
    xp: XpLike = None,
    n_jobs: int | None = None,
    ax: Axes | None = None,
    **metric_params: Any,
) -> Axes:
    """Draw each cluster's silhouettes, from its best row down, and their overall mean.

    Noise is left out. Of many clusters, the 30 largest show.

    Parameters
    ----------
    X : array-like or data frame of shape (n_samples, n_features)
        The rows as they were given to ``fit``, or their distances if `metric` is ``"precomputed"``.
    labels : array-like of shape (n_samples,), or a fitted estimator or pipeline
        A pipeline is scored on what its last step sees, and ``AutoCluster`` on its encoded table.
    metric : str or callable, optional
        Any metric of ``pairwise_distances``. By default the estimator's, with its parameters
        (Gower's for ``KPrototypes``), and "euclidean" for plain labels.
    sample_size : int, default=10_000
        Of more rows, a random sample is scored.
    xp, n_jobs, **metric_params
        As for :func:`arrayclust.metrics.silhouette_samples`.
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from arrayclust import plot
    >>> plot.silhouette(*load_iris(return_X_y=True)).get_xlabel()
    'silhouette (mean 0.50)'
    """
    canvas.require_matplotlib()
    if is_model(labels):
        X, metric, metric_params = _as_measured(labels, X, metric, metric_params)
    metric = "euclidean" if metric is None else metric
    groups = read_groups(labels, _shaped(X, metric))
    clustered = rows = np.flatnonzero(groups.codes < groups.n_clusters)
    if len(rows) > check_int("sample_size", sample_size, 3):
        rows = np.random.default_rng(0).choice(rows, sample_size, replace=False)
    codes = np.full(len(groups.codes), -1)
    codes[rows] = groups.codes[rows]
    found = silhouette_samples(X, codes, metric=metric, xp=xp, n_jobs=n_jobs, **metric_params)
    values, codes = to_host(found)[rows], codes[rows]

    ax, colors = canvas.one_axes(ax), canvas.group_colors(groups)
    shown = np.intersect1d(groups.largest(_MOST_SILHOUETTES), codes)
    parts = [np.sort(values[codes == group])[::-1] for group in shown]
    gap, top, middles = 0.1 * sum(map(len, parts)) / len(parts), 0.0, []
    for group, part in zip(shown, parts, strict=True):
        edges = top + np.arange(len(part) + 1)
        ax.fill_betweenx(edges, np.pad(part, (0, 1)), step="post", color=colors[group], linewidth=0)
        middles.append(top + len(part) / 2)
        top = edges[-1] + gap
    ax.axvline(values.mean(), color=canvas.INK, linestyle="--", linewidth=1)
    ax.set(xlim=(min(0, values.min() - 0.02), 1), ylim=(top, -gap))
    canvas.name_ticks(ax.yaxis, middles, [*map(groups.name, shown)])
    canvas.name_axes(ax, f"silhouette (mean {values.mean():.2f})", "cluster")
    if (n_drawn := sum(map(len, parts))) < len(clustered):
        canvas.note(ax, f"{n_drawn:,} of {len(clustered):,} rows")
    return ax


def _shaped(X: Any, metric: MetricLike) -> Any:
    """`X` as a table, or as the vector of texts that a function may measure."""
    if not callable(metric) or is_dask(X):
        return local_table(X)
    return X if hasattr(X, "shape") else np.asarray(X, object)


def _as_measured(
    model: BaseEstimator, X: Any, metric: MetricLike | None, params: dict[str, Any]
) -> tuple[Any, MetricLike, dict[str, Any]]:
    """The rows, metric and parameters of `model`, but for those that the user has chosen."""
    last = canvas.winner(model)
    takes_matrix = get_tags(last).input_tags.pairwise
    if metric != "precomputed" or takes_matrix:
        X = canvas.seen_by_winner(model, X)
    own, own_params = metric_of(last, getattr(last, "n_features_in_", 0))
    if own == "gower" and hasattr(last, "steps_"):  # it may have left out identifiers
        outline = read_cells(X, skip=range(len(last.kinds_)))
        given = per_column("column_weights", own_params["weights"], outline)
        pairs = zip(last.kinds_, given, strict=True)
        own_params["weights"] = [0 if kind in ("identifier", "text") else w for kind, w in pairs]
    if metric is None and takes_matrix and own != "precomputed":
        raise ValueError(
            f"This {type(last).__name__} was fitted to similarities. Pass rows or distances as X, "
            "and name their metric."
        )
    return (X, own, own_params | params) if metric in (None, own) else (X, metric, params)


@takes_tensors
def k_distance(
    X: Any,
    min_samples: int = 5,
    *,
    eps: float | None = None,
    metric: MetricLike = "euclidean",
    xp: XpLike = None,
    n_jobs: int | None = None,
    ax: Axes | None = None,
    **metric_params: Any,
) -> Axes:
    """Draw the sorted radii at which the rows become DBSCAN's core rows.

    The scale is logarithmic if the radii span more than a factor of 100.

    Parameters
    ----------
    X : array-like or data frame of shape (n_samples, n_features)
        The rows, or their distances if `metric` is ``"precomputed"``.
    min_samples : int, default=5
        As for ``DBSCAN``: it counts the row itself.
    eps : float, optional
        A radius to mark, with the number of rows that it makes core rows.
    metric : str or callable, default="euclidean"
        Any metric of ``pairwise_distances``.
    xp, n_jobs, **metric_params
        As for ``pairwise_distances``.
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from arrayclust import plot
    >>> plot.k_distance([[0], [1], [3], [7]], 2).lines[0].get_ydata().tolist()
    [1.0, 1.0, 2.0, 4.0]
    """
    canvas.require_matplotlib()
    k = check_int("min_samples", min_samples, 1)
    radius = None if eps is None else check_real("eps", eps, 0, closed="()")
    with thread_limit(n_jobs), on_input_device(X):
        backend = resolve_backend(xp, backend_of(X))
        given = _shaped(X, metric), None, backend, metric, metric_params
        points = learn_points(*given, incomplete=True, sparse=True, empty=True).whole()
        if k > len(points):
            raise ValueError(f"min_samples={k} is more than the {len(points)} rows of X.")
        distances = np.sort(to_host(kth_distance(points, k)))

    ax, n, top = canvas.one_axes(ax), len(distances), usual_top(distances)
    n_drawn = int(distances.searchsorted(top, "right"))
    at = np.unique(np.linspace(0, n_drawn - 1, min(n_drawn, _MOST_STEPS)).round().astype(np.intp))
    ax.plot(100 * (at + 1) / n, distances[at], color=canvas.PALETTE[0])
    positive = distances[(distances > 0) & (distances <= top)]
    if len(positive) and top > 100 * positive[len(positive) // 100]:
        ax.set_yscale("log", nonpositive="mask")
    if n_far := np.count_nonzero(distances > top):
        canvas.note(ax, f"not drawn: {n_far:,} of {n:,} rows, which need up to {distances[-1]:.3g}")
    if radius is not None:
        ax.axhline(radius, color=canvas.INK, linestyle="--", linewidth=1)
        text = f"eps={radius:g}: {np.sum(distances <= radius):,} of {n:,} are core rows"
        ax.annotate(text, (0.02, radius), (0, 3), ax.get_yaxis_transform(), "offset points")
    canvas.name_axes(ax, "rows (%)", f"radius that holds {k} rows")
    return ax


@takes_tensors
def reachability(model: BaseEstimator, labels: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw OPTICS's reachabilities in its ordering, where clusters are valleys.

    Rows that nothing reached stand at the full height, as do a few that would dwarf the others. Of
    many rows, each bar shows the highest of a run, so no wall between valleys is lost.

    Parameters
    ----------
    model : OPTICS
        Fitted.
    labels : array-like of shape (n_samples,), optional
        What to color by, such as ``model.extract_dbscan(eps)``; by default, ``labels_``.
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from arrayclust import OPTICS, plot
    >>> plot.reachability(OPTICS(min_samples=10).fit(load_iris().data)).get_ylabel()
    'reachability'
    """
    canvas.require_matplotlib()
    from matplotlib.collections import PolyCollection

    model = canvas.fitted(model, "reachability_", "OPTICS")
    ordering = to_host(model.ordering_)
    heights, n = to_host(model.reachability_)[ordering], len(ordering)
    groups = read_groups(model if labels is None else labels, ordering)
    eps = model.eps if labels is None and model.cluster_method == "dbscan" else None
    highest = heights.max(where=np.isfinite(heights), initial=0)
    top = 1.05 * (max(usual_top(heights), min(highest, eps or 0)) or 1)
    edges = np.unique(np.linspace(0, n, _MOST_STEPS + 1).round().astype(np.intp))
    left, right = edges[:-1], edges[1:]
    heights = np.minimum(np.maximum.reduceat(heights, left), top)
    colors = canvas.group_colors(groups)
    corners = np.array(
        [(left, 0 * heights), (left, heights), (right, heights), (right, 0 * heights)]
    )
    faces = canvas.as_rgba(colors[groups.codes[ordering[(left + right) // 2]]])

    ax = canvas.one_axes(ax)
    bars = PolyCollection(list(corners.transpose(2, 0, 1)), color=faces, linewidths=0.5)
    ax.add_collection(bars)
    ax.set(xlim=(0, n), ylim=(0, top))
    if highest > top:
        canvas.note(ax, f"cut off: the highest finite bar is {highest:.3g}")
    if eps is not None:
        ax.axhline(eps, color=canvas.INK, linestyle="--", linewidth=1)
    canvas.name_axes(ax, "rows in cluster order", "reachability")
    canvas.group_legend(ax, groups)
    return ax
