"""A sample of the rows, as the model saw them, and the evidence for the clusters in it."""

import math
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from scipy.stats import rankdata
from sklearn.base import clone

from arrayclust._core.backend import to_host
from arrayclust._core.inputs import as_frame
from arrayclust.analysis.evidence import (
    FLEXIBILITY,
    RESAMPLED_SHARE,
    best_overlaps,
    border_kind,
    comparable_points,
    mean_overlaps,
)
from arrayclust.analysis.page.source import Source
from arrayclust.analysis.topics import has_topics
from arrayclust.analysis.view import View, view_of
from arrayclust.distances.cells import Cells, holds_numbers, kept_rows
from arrayclust.distances.raw_table.choices import Choices
from arrayclust.distances.raw_table.matrix import planned_codes, planned_matrix
from arrayclust.distances.raw_table.plan import plan_table
from arrayclust.distances.selection import take_columns, take_rows
from arrayclust.metrics.kinds import used_positions
from arrayclust.metrics.models import is_model, last_step
from arrayclust.metrics.telling import WIDE_COLUMNS
from arrayclust.metrics.valleys import Valleys

_SAMPLED_ROWS, _N_RESAMPLES = 4000, 5
# With fewer rows in the sample, a cluster shows no valley however far it lies.
_FEWEST_ROWS = 15
# Columns whose ranks correlate so closely tell a reader the same thing.
_ALIKE = 0.85


class Sample(NamedTuple):
    """Random `rows`, their groups with -1 for noise, and one or more `views` of them.

    The first is the model's own if `is_seen`. Others are guesses at what the labels came from.
    """

    rows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None
    views: list[View]
    is_seen: bool


def draw_sample(source: Source, table: dict[int, Cells]) -> Sample:
    groups, weights = source.rows.groups, source.rows.weights
    n_rows = len(groups.codes)
    rows = np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, _SAMPLED_ROWS), False))
    X, seen = take_rows(source.X, rows), []
    X = X if issparse(X) or as_frame(X) is not None else to_host(X)
    if is_model(source.labels):
        # X need not be the table that the model was fitted to.
        with suppress(ValueError, TypeError):
            view = view_of(source.labels, X)
            comparable_points(*view)
            seen = [view]
    labels = np.where(groups.codes[rows] < groups.n_clusters, groups.codes[rows], -1)
    guesses = _guesses(X, source, [kept_rows(cells, rows) for cells in table.values()], [*table])
    return Sample(
        rows, labels, None if weights is None else weights[rows], seen + guesses, bool(seen)
    )


def _guesses(X: Any, source: Source, table: list[Cells], positions: list[int]) -> list[View]:
    """The table on a common scale and, if it has only numbers, in their own units."""
    views, used = [], used_positions(X, source.kinds)
    is_wide = len(used) > WIDE_COLUMNS and holds_numbers(take_columns(X, used))
    if not is_wide:
        with suppress(ValueError):  # every column is constant
            plans = plan_table(table, [Choices()] * len(table), None, True, "mean")
            pairs = [pair for pair in zip(table, plans, strict=True) if pair[1]["means"]]
            codes, plans = [planned_codes(*pair) for pair in pairs], [plan for _, plan in pairs]
            views.append(View(planned_matrix(codes, plans, np.float64, fill=True)))
    if (columns := used if is_wide else positions) and holds_numbers(X := take_columns(X, columns)):
        with suppress(ValueError):  # there are gaps
            comparable_points(X, "euclidean", None)
            views.append(View(X))
    return views


def rank_scores(values: np.ndarray) -> np.ndarray:
    """Centered ranks of length one, so that products are correlations. A gap is 0."""
    ranks = rankdata(values, nan_policy="omit")
    ranks = np.nan_to_num(ranks - (np.count_nonzero(~np.isnan(values)) + 1) / 2)
    return ranks / (np.linalg.norm(ranks) or 1)


def alike_columns(scores: dict[int, np.ndarray]) -> set[tuple[int, int]]:
    """The pairs of positions, in both orders, whose `rank_scores` say much the same."""
    positions, matrix = [*scores], np.array([*scores.values()], ndmin=2)
    pairs = np.argwhere(abs(matrix @ matrix.T) > _ALIKE).tolist()
    return {(positions[one], positions[other]) for one, other in pairs}


def holds_topics(sample: Sample) -> bool:
    """Whether these are embeddings whose groups are real, though most of them touch."""
    if not sample.views or (n_columns := sample.views[0].X.shape[-1]) <= WIDE_COLUMNS:
        return False
    points, _ = comparable_points(*sample.views[0])
    return has_topics(Valleys(points, None, np.random.RandomState(0)), n_columns, 0)


def separations(source: Source, sample: Sample) -> np.ndarray:
    """As `AutoCluster.separation_`, for each cluster; NaN where it cannot be told."""
    groups = source.rows.groups
    found = np.full(count := groups.n_clusters, np.nan)
    if source.separation is not None:
        return source.separation[groups.labels[:count]]
    sizes = np.bincount(sample.labels + 1, minlength=count + 1)[1:]
    if np.count_nonzero(sizes) < 2 or sizes.max() < _FEWEST_ROWS:
        return found
    kind = border_kind(last_step(source.labels)) if is_model(source.labels) else "tree"
    measured = []
    for view in sample.views[: 1 if sample.is_seen else None]:
        points, rows = comparable_points(*view)
        weights = None if sample.weights is None else sample.weights[rows]
        valleys = Valleys(points, weights, np.random.RandomState(0))
        labels = sample.labels[rows]
        measured.append(own := valleys.measure(labels, FLEXIBILITY[kind]).separations)
        if 2 <= len(large := np.flatnonzero(sizes >= _FEWEST_ROWS)) < np.count_nonzero(sizes):
            # A few rows beside a large cluster must not hide the valleys around it.
            labels = np.where(np.isin(labels, large), labels, -1)
            again = valleys.measure(labels, FLEXIBILITY[kind]).separations
            own[: len(again)] = np.maximum(own[: len(again)], again)
    if measured:
        best = max(measured, key=lambda each: each @ sizes[: len(each)])
        found[: len(best)] = best
    return np.where((sizes >= _FEWEST_ROWS) | (found > 0), found, np.nan)


def stabilities(source: Source, sample: Sample) -> np.ndarray:
    """As `AutoCluster.stability_`, for each cluster; NaN where it cannot be told."""
    groups = source.rows.groups
    unknown = np.full(count := groups.n_clusters, np.nan)
    if source.stability is not None:
        return source.stability[groups.labels[:count]]
    # The rows of a sequence cannot be drawn apart.
    if count < 2 or not sample.is_seen or hasattr(model := last_step(source.labels), "transmat_"):
        return unknown
    params, n_rows = model.get_params(deep=False), len(sample.rows)
    # A radius or a least size that suits all rows does not suit a thin sample of them.
    has_count = (params.get("n_clusters") or params.get("n_components")) is not None
    if n_rows < len(groups.codes) and (not has_count or n_rows < _FEWEST_ROWS * count):
        return unknown
    overlaps, size = [], math.ceil(RESAMPLED_SHARE * n_rows)
    for seed in range(_N_RESAMPLES):
        rows = np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False))
        fresh = {"random_state": seed, "verbose": False}
        again = clone(model).set_params(**{name: fresh[name] for name in fresh.keys() & params})
        given = {} if sample.weights is None else {"sample_weight": sample.weights[rows]}
        try:
            with warnings.catch_warnings(action="ignore"):
                labels = to_host(again.fit(take_rows(sample.views[0].X, rows), **given).labels_)
        except (ValueError, TypeError):  # its parameters suit only the whole table
            return unknown
        overlaps.append(best_overlaps(sample.labels[rows], np.maximum(labels, -1), count))
    return mean_overlaps(overlaps, count)
