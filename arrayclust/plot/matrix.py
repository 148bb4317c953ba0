"""The table itself as a picture, with the trees of its rows and columns."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from arrayclust._core.backend import to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.params import check_flag, check_int
from arrayclust.distances import MetricLike
from arrayclust.distances.cells import read_cells
from arrayclust.distances.selection import (
    column_names,
    find_columns,
    local_table,
    take_rows,
)
from arrayclust.hierarchy import AGNES
from arrayclust.metrics.groups import Groups, read_groups
from arrayclust.metrics.models import is_model
from arrayclust.plot import canvas
from arrayclust.plot.branches import branch_lines, leaf_names, leaves_in_order
from arrayclust.plot.canvas import Axes, ColumnKeys
from arrayclust.plot.projection import as_matrix
from arrayclust.plot.quantities import describing, read_drawn

_MOST_COLUMNS, _MOST_CELLS, _MOST_BRANCHES, _MOST_NAMED = 10_000, 2**21, 500, 100
# Shares of the side of the map.
_TREE, _STRIP = 0.18, 0.025
_FULL_COLOR = 2.5
_PIXELS = 500
_GAP_COLOR = "#9a9a9a"


class _Side(NamedTuple):
    """The `order` of the rows or columns, and the tree that gives it, if there is one."""

    order: np.ndarray
    merges: np.ndarray | None


@takes_tensors
def heatmap(
    X: Any,
    labels: Any = None,
    *,
    columns: ColumnKeys | None = None,
    kinds: Any = None,
    standardize: bool = True,
    linkage: str = "ward",
    metric: MetricLike = "euclidean",
    names: Any = None,
    max_rows: int = 2000,
    ax: Axes | None = None,
) -> Axes:
    """Draw the table in colors, with its rows and its columns in the order of their trees.

    A category gets a column for each common level. Gaps are grey.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        It may hold text, dates and gaps.
    labels : array-like of shape (n_samples,), a column name, or a fitted estimator, optional
        Shown as a strip of colors beside the rows. An estimator with a tree, such as ``AGNES``,
        lends that tree to the rows; the clusters of any other stay together.
    columns : list of str or int, optional
        The columns to draw. By default, all but identifiers and constant ones; of very many,
        those that vary most.
    kinds : dict or list, optional
        Overrides the kinds that the column types suggest, as in :func:`arrayclust.describe`.
    standardize : bool, default=True
        Whether each column counts from its mean, in standard deviations, and a skewed amount by its
        logarithm. Pass False for columns that share a unit.
    linkage, metric
        Those of the ``AGNES`` that builds the trees.
    names : column name, or sequence of length n_samples, optional
        What to call the rows; by default, a pandas index. Up to 100 are named.
    max_rows : int, default=2000
        Of more rows, a sample is drawn.
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from arrayclust import plot
    >>> X = [[0, 9, 1], [8, 0, 9], [1, 8, 0], [9, 1, 7]]
    >>> [name.get_text() for name in plot.heatmap(X, names=list("axby")).get_yticklabels()]
    ['a', 'b', 'x', 'y']
    """
    canvas.require_matplotlib()
    X, standardize = local_table(X), check_flag("standardize", standardize)
    n, agnes = X.shape[0], AGNES(1, linkage=linkage, metric=metric)
    groups = read_groups(np.zeros(n, int) if labels is None else labels, X)
    row_names = leaf_names(names, X, n)
    own_tree = _tree_of(labels, n)
    limit = min(n, check_int("max_rows", max_rows, 2))
    if own_tree is None:
        rows = np.sort(np.random.default_rng(0).choice(n, limit, replace=False))
    else:  # evenly along the tree, so that each branch keeps its share of the side
        rows = _ordered(own_tree).order[((np.arange(limit) + 0.5) * n / limit).astype(np.intp)]
    drawn, most = take_rows(X, rows), min(_MOST_COLUMNS, max(100, _MOST_CELLS // limit))
    if columns is None:
        positions = describing(drawn, labels, kinds, _most_varied(drawn, most))
        positions = (
            [at for at in positions if column_names(X)[at] != names]
            if isinstance(names, str)
            else positions
        )
    else:
        positions = find_columns(column_names(X), columns)
    table = read_drawn(drawn, labels, positions, kinds, log=standardize)
    values, titles = as_matrix(table, standardize=standardize)
    means = np.nanmean(values, axis=0)
    filled = np.where(np.isnan(values), means, values)
    across = _ordered(_merges(agnes, filled.T))
    down = (
        _ordered(_merges(agnes, filled)) if own_tree is None else _Side(np.arange(limit), own_tree)
    )
    if own_tree is None and is_model(labels):
        down = _Side(down.order[np.argsort(groups.codes[rows[down.order]], kind="stable")], None)
    rows, width = rows[down.order], len(titles)

    named = row_names is not None and limit <= _MOST_NAMED
    # The names of the columns stand upright, and must not take their room from the cells.
    letters = max(len(canvas.shortened(title)) for title in titles) * (width <= _MOST_NAMED)
    height = np.clip(3 + 0.11 * limit * named, 7, 14) + 0.07 * letters
    ax = canvas.one_axes(ax, (np.clip(3.5 + 0.17 * width, 7, 12), height))
    image = _draw_cells(ax, values[np.ix_(down.order, across.order)], standardize)
    left = -0.5 if labels is None else _draw_strip(ax, groups, rows, width)
    _draw_tree(ax, down.merges, limit, left, _TREE * width, is_upright=False)
    _draw_tree(ax, across.merges, width, -0.5, _TREE * limit, is_upright=True)
    ax.set_xlim(left - 1.02 * _TREE * width * (down.merges is not None), width - 0.5)
    ax.set_ylim(limit - 0.5, -0.5 - 1.02 * _TREE * limit)
    ax.spines[:].set_visible(False)
    ax.yaxis.tick_right()
    ax.yaxis.set_label_position("right")
    ax.tick_params(length=0)
    ax.set(xticks=[], yticks=[])
    if named and row_names is not None:
        canvas.name_leaves(ax.yaxis, row_names[rows])
    if width <= _MOST_NAMED:
        canvas.name_leaves(ax.xaxis, [titles[at] for at in across.order])
    count = f"{limit:,} of {n:,} rows" if limit < n else f"{n:,} rows" * (not named)
    cut = f" of {X.shape[1]:,}" * (columns is None and X.shape[1] > most)
    canvas.name_axes(
        ax, f"{len(positions):,}{cut} columns" * bool(cut or width > _MOST_NAMED), count
    )
    bar = ax.figure.colorbar(image, ax=ax, location="bottom", shrink=0.3, aspect=18, pad=0.02)
    bar.set_label("standard deviations from the mean" * standardize, fontsize="small")
    return ax


def _most_varied(X: Any, count: int) -> list[int] | None:
    if X.shape[1] <= count:
        return None
    if issparse(X):
        X = csr_array(X, dtype=np.float64)
        spreads = (X * X).mean(axis=0) - X.mean(axis=0) ** 2
    else:
        spreads = np.array([np.nanvar(cells.values) for cells in read_cells(X)])
    return np.argsort(-spreads, kind="stable")[:count].tolist()


def _tree_of(labels: Any, n: int) -> np.ndarray | None:
    merges = getattr(canvas.winner(labels), "linkage_matrix_", None) if is_model(labels) else None
    return to_host(merges) if merges is not None and merges.shape[0] == n - 1 else None


def _merges(agnes: AGNES, X: np.ndarray) -> np.ndarray:
    return agnes.fit(X).linkage_matrix_ if len(X) > 1 else np.empty((0, 4))


def _ordered(merges: np.ndarray) -> _Side:
    return _Side(np.array(leaves_in_order(merges[:, :2].astype(np.int64), len(merges) + 1)), merges)


def _draw_cells(ax: Axes, values: np.ndarray, standardize: bool) -> Any:
    from matplotlib import colormaps

    # A few extreme cells would leave all others pale.
    known = values[~np.isnan(values)]
    low, high = np.quantile(known, [0.01, 0.99])
    low, high = (low, high) if low < high else (known.min(), known.max())
    if is_signed := standardize or low < 0 < high:
        low = -(high := _FULL_COLOR if standardize else max(-low, high))
    colors = colormaps["RdBu_r" if is_signed else "viridis"].with_extremes(bad=_GAP_COLOR)
    style: canvas.Style = {"vmin": low, "vmax": high, "aspect": "auto", "interpolation": "nearest"}
    style["extent"] = -0.5, values.shape[1] - 0.5, len(values) - 0.5, -0.5
    if max(values.shape) > _PIXELS:
        # Cells that share a pixel are blended, which must not blur the other side.
        style["interpolation"] = "antialiased"
        for axis, length in enumerate(values.shape):
            values = values.repeat(max(1, _PIXELS // length), axis)
    return ax.imshow(values, colors, **style)


def _draw_strip(ax: Axes, groups: Groups, rows: np.ndarray, width: int) -> float:
    """Draw the labels beside the rows, and return where their strip begins."""
    colors, right = canvas.group_colors(groups), -0.5 - 0.2 * _STRIP * width
    extent = right - _STRIP * width, right, len(rows) - 0.5, -0.5
    strip = canvas.as_rgba(colors)[groups.codes[rows], None]
    ax.imshow(strip, aspect="auto", extent=extent, interpolation="nearest")
    if groups.n_clusters <= len(canvas.PALETTE):
        canvas.color_legend(ax, colors, [*map(groups.name, range(len(colors)))], above=True)
    return extent[0]


def _draw_tree(
    ax: Axes, merges: np.ndarray | None, side: int, base: float, depth: float, *, is_upright: bool
) -> None:
    """Draw the top of a tree along a `side` of so many cells, from `base` outward."""
    from matplotlib.collections import LineCollection

    if merges is None or not len(merges):
        return
    n = len(merges) + 1
    first = 2 * n - min(n, _MOST_BRANCHES)
    children, heights = merges[first - n :, :2].astype(np.int64), merges[first - n :, 2]
    leaves = np.array(leaves_in_order(children, first))
    sizes = np.where(leaves < n, 1, merges[np.maximum(leaves - n, 0), 3])
    middles = (sizes.cumsum() - sizes / 2) * side / n - 0.5
    top = 1.1 * heights.max(where=np.isfinite(heights), initial=0) or 1
    lines = branch_lines(children, np.minimum(heights / top, 1), first, leaves.tolist(), middles)
    lines[..., 1] = base - depth * lines[..., 1]
    lines = lines if is_upright else lines[..., ::-1]
    ax.add_collection(LineCollection(list(lines), colors=canvas.INK, linewidths=0.7))
