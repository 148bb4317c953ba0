"""The sampled rows as dots in a plane, for the page to draw."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from arrayclust._core.backend import to_host
from arrayclust._core.inputs import numeric_matrix
from arrayclust.analysis.page.sample import Sample, rank_scores
from arrayclust.distances.cells import Cells, holds_numbers
from arrayclust.distances.embedding import named_order
from arrayclust.metrics.longitudes import Circle
from arrayclust.metrics.telling import cell_text, column_title
from arrayclust.plot.projection import principal_plane

WIDTH, HEIGHT, _MARGIN = 640, 420, 18
_MOST_DOTS = 2500
# A column explains a direction if their ranks correlate so closely.
_EXPLAINS = 0.6


class Picture(NamedTuple):
    """Dots as x, y and group; each group's middle; and the axes' titles, if they are columns.

    If they are not, `trends` say what lies to the right and at the top, or are empty words.
    """

    dots: list[tuple[int, int, int]]
    middles: dict[int, tuple[int, int]]
    axes: list[str]
    trends: list[str]


def picture_of(
    sample: Sample,
    codes: np.ndarray,
    table: dict[int, Cells],
    circles: dict[int, Circle | None],
    scores: dict[tuple[str | None, str], np.ndarray],
) -> Picture | None:
    """`scores` are the `rank_scores` of columns, by the words for their two ends."""
    codes, columns, trends = codes[sample.rows], [*table.values()], []
    if is_plain := 0 < len(table) <= 2 and all(cells.levels is None for cells in columns):
        order = [*table]
        if any(circles.values()) or named_order([str(cells.name) for cells in columns]):
            order.sort(key=lambda at: not circles.get(at))  # longitude goes across
        columns, parts = [table[at] for at in order], []
        for at, cells in zip(order, columns, strict=True):
            values = cells.values[sample.rows]
            parts.append(circle.unwrapped(values) if (circle := circles.get(at)) else values)
        # Rows of one column are spread out, so that they do not hide each other.
        xy = np.column_stack([*parts, np.random.default_rng(0).random(len(codes))][:2])
    elif (found := _projected(sample, codes)) is None:
        return None
    else:
        xy, trends = found, [_trend(values, scores) for values in found.T]
    shown = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(xy).all(axis=1)))
    if len(shown := shown[:_MOST_DOTS]) < 2:
        return None
    xy, codes = xy[shown], codes[shown]
    # Far values go to the edge, and leave the picture to the others.
    low, high = np.quantile(xy, [0.02, 0.98], axis=0)
    reach = np.where(high > low, high - low, np.inf)
    xy = xy.clip(low - reach, high + reach)
    low, high, axes = xy.min(axis=0), xy.max(axis=0), []
    if is_plain:
        for at, cells, *ends in zip(order, columns, low, high, strict=False):
            scale, circle = (ends[1] - ends[0]) / 3, circles.get(at)
            ends = circle.wrapped(np.array(ends)).tolist() if circle else ends
            first, last = (cell_text(end, scale, cells) for end in ends)
            axes.append(f"{column_title(cells)}, from {first} to {last}")
    sizes, room = np.where(high > low, high - low, 1), np.array([WIDTH, HEIGHT]) - 2 * _MARGIN
    scales = room / sizes
    if is_plain and len(order) == 2 and circles.get(order[0]):
        aspect = np.array([max(np.cos(np.radians((low[1] + high[1]) / 2)), 0.1), 1])
        scales = aspect * (scales / aspect).min()
    xy = ((xy - (low + high) / 2) * scales * [1, -1] + [WIDTH / 2, HEIGHT / 2]).round().astype(int)
    middles = {}
    for group in np.unique(codes).tolist():
        own = xy[codes == group]
        # A real dot, since the middle of a ring is not in it.
        x, y = own[abs(own - np.median(own, axis=0)).sum(axis=1).argmin()].tolist()
        middles[group] = x, y
    return Picture([*map(tuple, np.column_stack([xy, codes]).tolist())], middles, axes, trends)


def _trend(direction: np.ndarray, scores: dict[tuple[str | None, str], np.ndarray]) -> str:
    ranks = rank_scores(direction)
    found = [(float(ranks @ column), words) for words, column in scores.items()]
    closest, words = max(found, key=lambda pair: abs(pair[0]), default=(0, ("", "")))
    return str(words[closest > 0]) if abs(closest) > _EXPLAINS else ""


def _projected(sample: Sample, codes: np.ndarray) -> np.ndarray | None:
    """The principal plane of the view in which the clusters overlap least."""
    planes = []
    for view in sample.views:
        if view.metric != "gower" and holds_numbers(view.X):
            X = view.X
            X = (
                csr_array(X, dtype=float)
                if issparse(X)
                else to_host(numeric_matrix(X)).astype(float)
            )
            if np.isfinite(X.data if issparse(X) else X).all():
                planes.append(principal_plane(X).place(X))
    sizes = np.maximum(np.bincount(codes), 1)

    def overlap(xy: np.ndarray) -> float:
        ranks = xy.argsort(axis=0).argsort(axis=0)
        means = np.column_stack([np.bincount(codes, values) / sizes for values in ranks.T])
        return float(np.mean((ranks - means[codes]) ** 2))

    return min(planes, key=overlap, default=None)
