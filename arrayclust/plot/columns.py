"""One panel per column, with the clusters side by side."""

from collections.abc import Callable
from functools import partial
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np

from arrayclust._core.boundary import takes_tensors
from arrayclust._core.params import check_flag, check_int
from arrayclust._core.threads import parallel_map
from arrayclust.distances.selection import column_names, find_columns, local_table
from arrayclust.metrics.groups import read_groups
from arrayclust.metrics.kinds import chosen_kinds
from arrayclust.metrics.telling import telling_columns
from arrayclust.plot import canvas
from arrayclust.plot.canvas import Axes, ColumnKeys, Panels
from arrayclust.plot.levels import Levels, as_levels, level_colors
from arrayclust.plot.quantities import Quantity, describing, read_drawn

_MOST_COLUMNS = 12
_MOST_FLIERS = 200
_BOX_WIDTH, _CAP = 0.65, 0.3
# The letters that fit along a panel.
_LETTERS = 28


class _Shown(NamedTuple):
    """The clusters in a picture, the rows of each, and the colors of each column's levels."""

    names: list[str]
    colors: list[str]
    rows: list[np.ndarray]
    level_colors: dict[tuple[Any, ...], list[Any]]


@takes_tensors
def boxes(
    X: Any,
    labels: Any,
    *,
    columns: ColumnKeys | None = None,
    kinds: Any = None,
    log: bool = True,
    ax: Panels | None = None,
) -> np.ndarray:
    """Draw a box plot of each cluster, in one panel per column.

    Boxes span the quartiles of all rows, and whiskers reach 1.5 times as far again. A flag gets
    each cluster's share, with a dashed line at that of all rows. Categories, and whole numbers in
    up to seven steps, get stacked shares. Of many clusters, the 20 largest show.

    Parameters
    ----------
    X : array-like or data frame of shape (n_samples, n_features)
        In the units that you want to read. It may hold text, dates and gaps.
    labels : array-like of shape (n_samples,), a column name, or a fitted estimator
    columns : str, int or list of them, optional
        The columns to draw, by name or position. By default, the 12 that tell the clusters apart
        best, in that order, and no identifier.
    kinds : dict or list, optional
        Overrides the kinds that the column types suggest, as in :func:`arrayclust.describe`.
    log : bool, default=True
        Whether skewed amounts get a logarithmic axis, with room for zeros.
    ax : matplotlib Axes or array of them, optional
        One for each column; by default, a new figure. Without `columns`, few axes get the most
        telling ones.

    Returns
    -------
    ndarray of matplotlib Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from arrayclust import plot
    >>> len(plot.boxes(*load_iris(return_X_y=True)))
    4
    """
    return _panels(X, labels, columns, kinds, log, ax, 20, _draw_boxes)[0]


@takes_tensors
def histograms(
    X: Any,
    labels: Any,
    *,
    columns: ColumnKeys | None = None,
    kinds: Any = None,
    log: bool = True,
    bins: int = 30,
    ax: Panels | None = None,
) -> np.ndarray:
    """Draw the clusters' histograms over each other, in one panel per column.

    Flags are drawn as in `boxes`, and categories as the share of each cluster at each level. Of
    many clusters, the 12 largest show.

    Parameters
    ----------
    X, labels, columns, kinds, log, ax
        As in `boxes`.
    bins : int, default=30
        The most bins. A column of whole numbers gets bins of a whole width.

    Returns
    -------
    ndarray of matplotlib Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from arrayclust import plot
    >>> plot.histograms(*load_iris(return_X_y=True), columns=2)[0].get_xlabel()
    'x2'
    """
    draw = partial(_draw_histogram, n_bins=check_int("bins", bins, 1))
    axes, shown = _panels(X, labels, columns, kinds, log, ax, canvas.MOST_IN_LEGEND, draw)
    # At the end of the first row, it pushes no panels apart.
    corner = max(axes, key=lambda panel: tuple(panel.get_position().max[::-1].round(2)))
    canvas.color_legend(corner, shown.colors, shown.names)
    return axes


def _panels(
    X: Any,
    labels: Any,
    columns: ColumnKeys | None,
    kinds: Any,
    log: bool,
    ax: Panels | None,
    most_clusters: int,
    draw: Callable[[Axes, Levels | Quantity, _Shown], None],
) -> tuple[np.ndarray, _Shown]:
    """`draw` fills one panel."""
    canvas.require_matplotlib()
    names = column_names(X := local_table(X))
    groups = read_groups(labels, X)
    if columns is None:
        positions = (telling_columns(X, labels, kinds) or describing(X, labels, kinds))[
            :_MOST_COLUMNS
        ]
    else:
        positions = find_columns(names, columns)
    if columns is None and ax is not None:
        positions = positions[: max(1, np.asarray(ax, object).size)]
    given = chosen_kinds(X, None, kinds)
    read = read_drawn(X, labels, positions, kinds, groups.codes, log=check_flag("log", log))
    table = [
        as_levels(column, stays_number=str(given.get(at)) == "numeric")
        for at, column in zip(positions, read, strict=True)
    ]
    chosen, order = groups.largest(most_clusters), groups.order()
    starts = np.cumsum(groups.sizes) - groups.sizes
    shown = _Shown(
        [*map(groups.name, chosen)],
        canvas.group_colors(groups)[chosen].tolist(),
        [order[starts[group] :][: groups.sizes[group]] for group in chosen],
        level_colors([column for column in table if isinstance(column, Levels)]),
    )
    # Words go beside or below a panel, and must not take its room.
    levels = [
        level for c in table if isinstance(c, Levels) and c.kind != "flag" for level in c.levels
    ]
    beside, below = (levels, shown.names) if draw is _draw_boxes else ([], levels)
    width, height = (
        0.05 * min(14, max((len(str(x)) for x in words), default=0)) for words in (beside, below)
    )
    lines = max(len(column.name) for column in table) // _LETTERS
    axes = canvas.many_axes(ax, len(table), 2.85 + height + 0.2 * lines, 3.3 + width + 0.2 * lines)
    for panel, column in zip(axes, table, strict=True):
        draw(panel, column, shown)
    left_out = []
    if groups.n_clusters > most_clusters:
        left_out.append(f"the {most_clusters} largest of {groups.n_clusters:,} clusters")
    if columns is None and len(names) > len(positions):
        left_out.append(f"the {len(positions)} most telling of {len(names):,} columns")
    if left_out:
        canvas.note(axes[0], "\n".join(left_out))
    return axes, shown


def _known(column: np.ndarray, shown: _Shown) -> list[np.ndarray]:
    """Each cluster's values, in order."""

    def known(rows: np.ndarray) -> np.ndarray:
        values = column.take(rows)
        values.sort()  # gaps go last
        return values[: values.searchsorted(np.nan)]

    return parallel_map(known, shown.rows)


def _shares(column: Levels, shown: _Shown) -> np.ndarray:
    """Of each cluster's rows that have a level, the share at each."""
    parts, width = _known(column.codes, shown), len(column.levels)
    counts = np.array([np.bincount(part.astype(np.intp), minlength=width) for part in parts])
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def _share_axis(ax: Axes) -> None:
    from matplotlib.ticker import PercentFormatter

    ax.set_ylim(0, min(1, ax.get_ylim()[1]))
    ax.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=int(ax.get_ylim()[1] < 0.05)))


def _draw_boxes(ax: Axes, column: Levels | Quantity, shown: _Shown) -> None:
    places, title = range(len(shown.names)), column.name
    if isinstance(column, Quantity):
        _draw_quartiles(ax, parts := _known(column.values, shown), shown.colors, column)
        for edge, marker in zip(column.edges, "v^", strict=True):
            if at := [at for at, part in enumerate(parts) if len(part) and edge in part[[0, -1]]]:
                ax.plot(at, [edge] * len(at), marker, color=canvas.INK, clip_on=False)
        column.format_axis(ax.yaxis)
        column.note_far_values(ax, "at the edge")
    elif column.kind == "flag":
        ax.bar(places, _shares(column, shown)[:, 1], 0.8, color=shown.colors)
        if len(known := column.codes[~np.isnan(column.codes)]):
            ax.axhline(known.mean(), color=canvas.INK, linestyle="--", linewidth=1)
        title += " (share)" if column.levels[1] == 1 else f": {column.levels[1]} (share)"
    else:
        shares, colors = _shares(column, shown), shown.level_colors[column.key]
        bottoms, title = np.cumsum(shares, axis=1) - shares, f"{title} (share)"
        bars = [
            ax.bar(places, share, 0.8, bottom, color=color)
            for share, bottom, color in zip(shares.T, bottoms.T, colors, strict=True)
        ]
        canvas.legend(
            ax, bars[::-1], [fill(canvas.shortened(x, 30), 14) for x in column.levels[::-1]]
        )
    if isinstance(column, Levels):
        _share_axis(ax)
    canvas.name_axes(ax, "cluster", title, letters=_LETTERS)
    canvas.name_x_ticks(ax, shown.names)
    ax.set_xlim(-0.6, len(shown.names) - 0.4)


def _draw_quartiles(ax: Axes, parts: list[np.ndarray], colors: list[str], column: Quantity) -> None:
    """As ``ax.bxp`` would, but with one artist for all lines, where that makes six for each box."""
    from matplotlib.collections import LineCollection
    from matplotlib.patches import Rectangle

    strokes, fliers = [], [np.empty((2, 0))]
    for at, box in (
        (at, _box(values, column.forward)) for at, values in enumerate(parts) if len(values)
    ):
        corner, height = (at - _BOX_WIDTH / 2, box["q1"]), box["q3"] - box["q1"]
        ax.add_patch(Rectangle(corner, _BOX_WIDTH, height, fc=colors[at], ec=canvas.INK))
        for level, half in ("med", _BOX_WIDTH / 2), ("whislo", _CAP / 2), ("whishi", _CAP / 2):
            strokes.append([(at - half, box[level]), (at + half, box[level])])
        strokes += [[(at, box[a]), (at, box[b])] for a, b in (("q1", "whislo"), ("q3", "whishi"))]
        fliers.append(np.array([np.full(len(box["fliers"]), at), box["fliers"]]))
    ax.add_collection(LineCollection(strokes, colors="black", linewidths=[2, 1, 1, 1, 1]))
    ax.plot(*np.hstack(fliers), ".", markersize=3, color=canvas.INK)


def _box(values: np.ndarray, forward: Callable[..., np.ndarray] = np.asarray) -> dict[str, Any]:
    """The statistics of sorted `values`. Whiskers go by the lengths that `forward` gives."""
    places = np.array([0.25, 0.5, 0.75]) * (len(values) - 1)
    below, above = values[np.floor(places).astype(int)], values[np.ceil(places).astype(int)]
    q1, median, q3 = below + (above - below) * (places % 1)
    lengths, (low, high) = forward(values), forward(np.array([q1, q3]))
    first = np.searchsorted(lengths, low - 1.5 * (high - low))
    last = np.searchsorted(lengths, high + 1.5 * (high - low), "right")
    fliers = np.concat([values[:first], values[last:]])
    if len(fliers) > _MOST_FLIERS:  # those that would fall on the same spot are drawn once
        spots = np.floor((forward(fliers) - lengths[0]) / np.ptp(lengths) * _MOST_FLIERS)
        fliers = fliers[np.unique(spots, return_index=True)[1]]
    whiskers = {"whislo": min(q1, values[first]), "whishi": max(q3, values[last - 1])}
    return {"q1": q1, "med": median, "q3": q3, "fliers": fliers, **whiskers}


def _draw_histogram(ax: Axes, column: Levels | Quantity, shown: _Shown, n_bins: int) -> None:
    if isinstance(column, Quantity):
        if (far := column.is_far).any():
            column.note_far_values(ax, "left out")
            column = column._replace(values=np.where(far, np.nan, column.values))
        parts = _known(column.values, shown)
        edges = _edges(parts, n_bins, column)
        for values, color in zip(parts, shown.colors, strict=True):
            counts = np.diff(values.searchsorted(edges[:-1]), append=len(values))
            style: canvas.Style = {"facecolor": color + "55", "edgecolor": color, "linewidth": 1.2}
            layer = 0.9 if color == canvas.NOISE else 1
            ax.stairs(counts, edges, fill=True, zorder=layer, **style)
        ax.locator_params(axis="x", nbins=4)
        column._replace(edges=(-np.inf, np.inf)).format_axis(ax.xaxis)
        canvas.name_axes(ax, column.name, "rows", letters=_LETTERS)
    elif column.kind == "flag":
        _draw_boxes(ax, column, shown)
    else:
        shares, width = _shares(column, shown), 0.8 / len(shown.rows)
        lefts = np.arange(len(column.levels)) - 0.4
        for at, color in enumerate(shown.colors):
            ax.bar(lefts + (at + 0.5) * width, shares[at], width, color=color)
        _share_axis(ax)
        canvas.name_x_ticks(ax, column.levels)
        canvas.name_axes(ax, column.name, "share of the cluster", letters=_LETTERS)


def _edges(parts: list[np.ndarray], n_bins: int, column: Quantity) -> np.ndarray:
    ends = [end for values in parts if len(values) for end in values[[0, -1]]] or [0.0]
    low, high = min(ends), max(ends)
    if low == high and low % 1:
        return low + abs(low) * np.array([-0.05, 0.05])
    # Bins of a broken width would hold unequally many whole numbers, and look like a comb.
    are_whole = all((values == values.round()).all() for values in parts)
    if are_whole and (low == high or (high - low < 100 * n_bins and not column.log)):
        width = np.ceil((high - low + 1) / n_bins)
        return low - 0.5 + width * np.arange((high - low) // width + 2)
    start, stop = column.forward(np.array([low, high]))
    edges = column.back(np.linspace(start, stop, n_bins + 1))
    edges[[0, -1]] = low, high
    if are_whole and column.log and max(-low, high) < 2**50:
        return np.unique(np.append(np.ceil(edges[:-1]) - 0.5, high + 0.5))
    return edges
