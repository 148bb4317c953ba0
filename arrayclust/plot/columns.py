"""One panel per column, with the clusters side by side."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from arrayclust._core.boundary import takes_tensors
from arrayclust._core.params import check_int
from arrayclust._core.threads import parallel_map
from arrayclust.distances.cells import Cells, level_order
from arrayclust.distances.selection import column_names, find_columns, local_table
from arrayclust.metrics.groups import read_groups
from arrayclust.plot import canvas
from arrayclust.plot.canvas import Axes, ColumnKeys, Panels
from arrayclust.plot.quantities import Quantity, read_drawn

_MOST_COLUMNS = 12
_MOST_LEVELS = 8
_MOST_FLIERS = 200
_BOX_WIDTH, _CAP = 0.65, 0.3
# Unlike the clusters' colors, so that a level is not taken for a cluster.
_LEVEL_COLORS = "#8dd3c7 #bebada #fb8072 #80b1d3 #fdb462 #b3de69 #fccde5 #ffed6f #d9d9d9"


class _Shown(NamedTuple):
    """The clusters in a picture, and the rows of each."""

    names: list[str]
    colors: list[str]
    rows: list[np.ndarray]


@takes_tensors
def boxes(
    X: Any,
    labels: Any,
    *,
    columns: ColumnKeys | None = None,
    kinds: Any = None,
    ax: Panels | None = None,
) -> np.ndarray:
    """Draw a box plot of each cluster, in one panel per column.

    Boxes span the quartiles of all rows, and whiskers reach 1.5 times as far again. A column of
    categories gets each cluster's shares as a stacked bar. Of many clusters, the 20 largest show.

    Parameters
    ----------
    X : array-like or data frame of shape (n_samples, n_features)
        In the units that you want to read. It may hold text, dates and gaps.
    labels : array-like of shape (n_samples,), or a fitted estimator
    columns : str, int or list of them, optional
        The columns to draw, by name or position; by default, the first 12.
    kinds : dict or list, optional
        Overrides the kinds that the column types suggest, as in :func:`arrayclust.describe`.
    ax : matplotlib Axes or array of them, optional
        One for each column; by default, a new figure.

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
    return _panels(X, labels, columns, kinds, ax, 20, _draw_boxes)[0]


@takes_tensors
def histograms(
    X: Any,
    labels: Any,
    *,
    columns: ColumnKeys | None = None,
    kinds: Any = None,
    bins: int = 30,
    ax: Panels | None = None,
) -> np.ndarray:
    """Draw the clusters' histograms over each other, in one panel per column.

    A column of categories gets a bar per level and cluster. Of many clusters, the 12 largest show.

    Parameters
    ----------
    X, labels, columns, kinds, ax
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
    axes, shown = _panels(X, labels, columns, kinds, ax, canvas.MOST_IN_LEGEND, draw)
    canvas.color_legend(axes[-1], shown.colors, shown.names)
    return axes


def _panels(
    X: Any,
    labels: Any,
    columns: ColumnKeys | None,
    kinds: Any,
    ax: Panels | None,
    most_clusters: int,
    draw: Callable[[Axes, Cells | Quantity, _Shown], None],
) -> tuple[np.ndarray, _Shown]:
    """`draw` fills one panel."""
    canvas.require_matplotlib()
    names = column_names(X := local_table(X))
    groups = read_groups(labels, X)
    wanted = range(len(names))[:_MOST_COLUMNS] if columns is None else columns
    positions = find_columns(names, wanted)
    chosen, order = groups.largest(most_clusters), groups.order()
    starts = np.cumsum(groups.sizes) - groups.sizes
    shown = _Shown(
        [*map(groups.name, chosen)],
        canvas.group_colors(groups)[chosen].tolist(),
        [order[starts[group] :][: groups.sizes[group]] for group in chosen],
    )
    table = read_drawn(X, labels, positions, kinds, groups.codes)
    for panel, column in zip(axes := canvas.many_axes(ax, len(table)), table, strict=True):
        draw(panel, column, shown)
    left_out = []
    if groups.n_clusters > most_clusters:
        left_out.append(f"the {most_clusters} largest of {groups.n_clusters:,} clusters")
    if columns is None and len(names) > len(positions):
        left_out.append(f"{len(positions)} of {len(names):,} columns")
    if left_out:
        canvas.note(axes[0], ", ".join(left_out))
    return axes, shown


def _known(column: np.ndarray, shown: _Shown) -> list[np.ndarray]:
    """Each cluster's values, in order."""

    def known(rows: np.ndarray) -> np.ndarray:
        values = column.take(rows)
        values.sort()  # gaps go last
        return values[: values.searchsorted(np.nan)]

    return parallel_map(known, shown.rows)


def _level_counts(cells: Cells, shown: _Shown) -> tuple[list[Any], np.ndarray]:
    """The commonest levels and then the rest as one, with each cluster's count of each."""
    codes, levels = cells.as_codes()
    parts = _known(codes, shown)
    counts = np.array([np.bincount(part.astype(np.intp), minlength=len(levels)) for part in parts])
    common = np.argsort(-counts.sum(axis=0), kind="stable")[:_MOST_LEVELS].tolist()
    common.sort(key=None if cells.kind == "ordered" else lambda at: level_order(levels[at]))
    names, kept = [levels[at] for at in common], counts[:, common]
    if len(common) == len(levels):
        return names, kept
    return [*names, "(other)"], np.column_stack([kept, counts.sum(axis=1) - kept.sum(axis=1)])


def _note_far_values(ax: Axes, column: Quantity, fate: str) -> None:
    if count := int(column.is_far.sum()):
        canvas.note(ax, f"{count:,} far value{'s' * (count > 1)} {fate}")


def _draw_boxes(ax: Axes, column: Cells | Quantity, shown: _Shown) -> None:
    if isinstance(column, Quantity):
        _draw_quartiles(ax, parts := _known(column.values, shown), shown.colors)
        for edge, marker in zip(column.edges, "v^", strict=True):
            if at := [at for at, part in enumerate(parts) if len(part) and edge in part[[0, -1]]]:
                ax.plot(at, [edge] * len(at), marker, color=canvas.INK, clip_on=False)
        column.format_axis(ax.yaxis)
        _note_far_values(ax, column, "at the edge")
        canvas.name_axes(ax, "cluster", column.name)
    else:
        levels, counts = _level_counts(column, shown)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        bottoms, places = np.cumsum(shares, axis=1) - shares, range(len(shares))
        colors = _LEVEL_COLORS.split()[: len(levels)]
        bars = [
            ax.bar(places, share, 0.8, bottom, color=color)
            for share, bottom, color in zip(shares.T, bottoms.T, colors, strict=True)
        ]
        canvas.legend(ax, bars[::-1], [canvas.shortened(level, 14) for level in levels[::-1]])
        canvas.name_axes(ax, "cluster", f"{column.name} (share)")
    canvas.name_x_ticks(ax, shown.names)
    ax.set_xlim(-0.6, len(shown.names) - 0.4)


def _draw_quartiles(ax: Axes, parts: list[np.ndarray], colors: list[str]) -> None:
    """As ``ax.bxp`` would, but with one artist for all lines, where that makes six for each box."""
    from matplotlib.collections import LineCollection
    from matplotlib.patches import Rectangle

    strokes, fliers = [], [np.empty((2, 0))]
    for at, box in ((at, _box(values)) for at, values in enumerate(parts) if len(values)):
        corner, height = (at - _BOX_WIDTH / 2, box["q1"]), box["q3"] - box["q1"]
        ax.add_patch(Rectangle(corner, _BOX_WIDTH, height, fc=colors[at], ec=canvas.INK))
        for level, half in ("med", _BOX_WIDTH / 2), ("whislo", _CAP / 2), ("whishi", _CAP / 2):
            strokes.append([(at - half, box[level]), (at + half, box[level])])
        strokes += [[(at, box[a]), (at, box[b])] for a, b in (("q1", "whislo"), ("q3", "whishi"))]
        fliers.append(np.array([np.full(len(box["fliers"]), at), box["fliers"]]))
    ax.add_collection(LineCollection(strokes, colors="black", linewidths=1))
    ax.plot(*np.hstack(fliers), ".", markersize=3, color=canvas.INK)


def _box(values: np.ndarray) -> dict[str, Any]:
    """The statistics of sorted `values`."""
    places = np.array([0.25, 0.5, 0.75]) * (len(values) - 1)
    below, above = values[np.floor(places).astype(int)], values[np.ceil(places).astype(int)]
    q1, median, q3 = below + (above - below) * (places % 1)
    first = np.searchsorted(values, q1 - 1.5 * (q3 - q1))
    last = np.searchsorted(values, q3 + 1.5 * (q3 - q1), "right")
    fliers = np.concat([values[:first], values[last:]])
    if len(fliers) > _MOST_FLIERS:  # those that would fall on the same spot are drawn once
        spots = np.floor((fliers - values[0]) / np.ptp(values) * _MOST_FLIERS)
        fliers = fliers[np.unique(spots, return_index=True)[1]]
    whiskers = {"whislo": min(q1, values[first]), "whishi": max(q3, values[last - 1])}
    return {"q1": q1, "med": median, "q3": q3, "fliers": fliers, **whiskers}


def _draw_histogram(ax: Axes, column: Cells | Quantity, shown: _Shown, n_bins: int) -> None:
    if isinstance(column, Quantity):
        if (far := column.is_far).any():
            _note_far_values(ax, column, "left out")
            column = column._replace(values=np.where(far, np.nan, column.values))
        parts = _known(column.values, shown)
        edges = _edges(parts, n_bins)
        for values, color in zip(parts, shown.colors, strict=True):
            counts = np.diff(values.searchsorted(edges[:-1]), append=len(values))
            style: canvas.Style = {"facecolor": color + "55", "edgecolor": color, "linewidth": 1.2}
            layer = 0.9 if color == canvas.NOISE else 1
            ax.stairs(counts, edges, fill=True, zorder=layer, **style)
        ax.locator_params(axis="x", nbins=4)
        column._replace(edges=(-np.inf, np.inf)).format_axis(ax.xaxis)
    elif (found := _level_counts(column, shown))[0]:
        (levels, counts), width = found, 0.8 / len(shown.rows)
        lefts = np.arange(len(levels)) - 0.4
        for at, color in enumerate(shown.colors):
            ax.bar(lefts + (at + 0.5) * width, counts[at], width, color=color)
        canvas.name_x_ticks(ax, levels)
    canvas.name_axes(ax, str(column.name), "rows")


def _edges(parts: list[np.ndarray], n_bins: int) -> np.ndarray:
    ends = [end for values in parts if len(values) for end in values[[0, -1]]] or [0.0]
    low, high = min(ends), max(ends)
    # Bins of a broken width would hold unequally many whole numbers, and look like a comb.
    if high - low < 100 * n_bins and all((values == values.round()).all() for values in parts):
        width = np.ceil((high - low + 1) / n_bins)
        return low - 0.5 + width * np.arange((high - low) // width + 2)
    if low < high:
        return np.linspace(low, high, n_bins + 1)
    return low + abs(low) * np.array([-0.05, 0.05])
