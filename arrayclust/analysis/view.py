"""Rows as a fitted model saw them, and which new rows are unlike those."""

from typing import Any, NamedTuple

import numpy as np

from arrayclust._core.backend import HOST, backend_of
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.inputs import as_frame
from arrayclust._core.params import check_real
from arrayclust._core.threads import spans, thread_limit
from arrayclust._neighbors import nearest_point
from arrayclust.distances import MetricLike, learn_points
from arrayclust.distances.prepared import more_points
from arrayclust.distances.selection import (
    column_names,
    find_columns,
    local_table,
    take_columns,
    take_rows,
)
from arrayclust.metrics.groups import labels_of
from arrayclust.metrics.models import is_model, last_step, metric_of, seen_by

_KNOWN_ROWS, _FEWEST_ROWS = 10_000, 20
_BLOCK_CELLS = 2**23


class View(NamedTuple):
    X: Any
    metric: MetricLike = "euclidean"
    params: dict[str, Any] | None = None


def view_of(model: Any, X: Any) -> View:
    """What the model clusters for the rows of `X`, which may have further columns."""
    if (fitted := getattr(model, "feature_names_in_", None)) is not None and as_frame(
        X
    ) is not None:
        X = take_columns(X, find_columns(column_names(X), fitted.tolist()))
    elif (width := getattr(model, "n_features_in_", X.shape[1])) != X.shape[1]:
        raise ValueError(f"X has {X.shape[1]} columns, but the model was fitted to {width}.")
    X, last = seen_by(model, X), last_step(model)
    if (encoder := getattr(last, "encoder_", None)) is not None:
        X = encoder.transform(X)
    metric, params = metric_of(last, X.shape[1])
    if "precomputed" in (metric, getattr(last, "affinity", None)):
        raise ValueError("The model was fitted to precomputed distances, and knows no columns.")
    if metric == "gower" and hasattr(last, "kinds_") and params.get("weights") is None:
        params["weights"] = [float(kind not in ("identifier", "text")) for kind in last.kinds_]
    return View(X, metric, params)


@takes_tensors
def novel_rows(
    model: Any, X: Any, new: Any, *, share: float = 0.01, n_jobs: int | None = None
) -> Any:
    """Flag the `new` rows that are unlike those to which `model` was fitted.

    ``predict`` gives most models' nearest cluster however far away it is. Here a row is novel if it
    lies farther from the old rows, as the model measures, than all but a `share` of those lie from
    each other. So while nothing changes, about that share is flagged. Several times as many mean
    that it is time to fit again.

    Parameters
    ----------
    model : fitted estimator or pipeline
        It says how rows are prepared and measured.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The old rows. Of up to 10,000, half are the neighbors and half set the limit.
    new : array-like, sparse matrix or data frame of shape (n_new, n_features)
    share : float, default=0.01
        The share of false alarms.
    n_jobs : int, optional
        The number of threads; by default, every usable CPU.

    Returns
    -------
    array of bool of shape (n_new,)

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from arrayclust import KMeans, novel_rows
    >>> X, _ = make_blobs(400, centers=[[0, 0], [9, 9]], random_state=0)
    >>> novel_rows(KMeans(2).fit(X), X, [[0.5, 0], [9, 0]])
    array([False,  True])
    """
    check_real("share", share, 0, 1)
    if not is_model(model):
        raise TypeError(f"model must be a fitted estimator; got {type(model).__name__}.")
    labels_of(model)
    X, new = local_table(X), local_table(new)
    if X.shape[0] < _FEWEST_ROWS:
        raise ValueError(f"X has {X.shape[0]} rows; to know what is usual takes {_FEWEST_ROWS}.")
    drawn = np.random.default_rng(0).choice(X.shape[0], min(X.shape[0], _KNOWN_ROWS), False)
    with thread_limit(n_jobs):
        view = view_of(model, take_rows(X, drawn))
        prepared = learn_points(
            view.X, None, HOST, view.metric, view.params, sparse=True, empty=True
        )
        points = prepared.whole()
        known, probes = (points.take(half) for half in np.array_split(np.arange(len(points)), 2))
        limit = np.quantile(nearest_point(known, probes)[1], 1 - share, method="higher")
        found = np.empty(new.shape[0], bool)
        for span in spans(len(found), max(_KNOWN_ROWS, _BLOCK_CELLS // view.X.shape[1])):
            block = view_of(model, take_rows(new, np.arange(span.start, span.stop))).X
            queries = more_points(block, None, HOST, prepared.state).whole()
            found[span] = nearest_point(known, queries)[1] > limit
    return backend_of(new).put(found)
