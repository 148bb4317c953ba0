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
from arrayclust.distances.cells import Cells, look_up
from arrayclust.distances.prepared import more_points
from arrayclust.distances.raw_table.levels import folded, level_weights
from arrayclust.distances.selection import (
    column_names,
    find_columns,
    local_table,
    take_columns,
    take_rows,
)
from arrayclust.metrics.far_values import usual_range
from arrayclust.metrics.groups import labels_of
from arrayclust.metrics.kinds import encoded_columns
from arrayclust.metrics.models import is_model, last_step, metric_of, seen_by

_KNOWN_ROWS, _FEWEST_ROWS = 10_000, 20
_BLOCK_CELLS = 2**23
# A number is strange if it lies beyond the old ones by so many times their range.
_BEYOND = 3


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

    ``TableEncoder(prepare=True)`` clips far values, pools new levels and fills gaps. Behind one, as
    in ``AutoCluster``, a row is therefore also novel if it has a number far beyond the old ones, or
    a new level or a gap in a column where the old rows give no reason to expect one.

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
        view, old = view_of(model, X := take_rows(X, drawn)), encoded_columns(X, model)
        prepared = learn_points(
            view.X, None, HOST, view.metric, view.params, sparse=True, empty=True
        )
        points = prepared.whole()
        known, probes = (points.take(half) for half in np.array_split(np.arange(len(points)), 2))
        limit = np.quantile(nearest_point(known, probes)[1], 1 - share, method="higher")
        found = np.empty(new.shape[0], bool)
        for span in spans(len(found), max(_KNOWN_ROWS, _BLOCK_CELLS // view.X.shape[1])):
            block = take_rows(new, np.arange(span.start, span.stop))
            queries = more_points(view_of(model, block).X, None, HOST, prepared.state).whole()
            found[span] = nearest_point(known, queries)[1] > limit
            for name, cells in encoded_columns(block, model).items():
                found[span] |= _are_strange(old[name], cells, share / len(old))
    return backend_of(new).put(found)


def _are_strange(old: Cells, new: Cells, chance: float) -> np.ndarray:
    """Which `new` cells hold what had no more than this `chance`, going by the `old` ones."""
    known, n_old = old.values[~np.isnan(old.values)], len(old.values)
    strange = np.isnan(new.values) & (len(known) == n_old)
    if not len(known) or (old.levels is None) != (new.levels is None):
        return strange
    if new.levels is None:
        low, high = usual_range(known[:, None])
        usual = known[(known >= low) & (known <= high)]
        reach = _BEYOND * np.ptp(usual) or np.inf
        is_far = (new.values < usual.min() - reach) | (new.values > usual.max() + reach)
        return strange | (is_far & ~np.isin(new.values, known))
    counts = {folded(level): n for level, n in level_weights(old, None, fold=True).items() if n}
    # Good and Turing: new levels are about as common as those that were seen once.
    if sum(n == 1 for n in counts.values()) / n_old <= chance:
        strange |= look_up(new.values, [folded(level) not in counts for level in new.levels]) == 1
    return strange
