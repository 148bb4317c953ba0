"""The top of a tree of merges."""

from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series
from sklearn.base import BaseEstimator

from arrayclust._core.backend import to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.params import check_int
from arrayclust.density import HDBSCAN
from arrayclust.hierarchy import Lumbermark
from arrayclust.hierarchy.kernels.dendrogram import among_clusters, cut_labels
from arrayclust.metrics.far_values import usual_top
from arrayclust.metrics.groups import read_groups
from arrayclust.plot import canvas
from arrayclust.plot.branches import branch_lines, leaf_names, leaves_in_order
from arrayclust.plot.canvas import Axes

_USUAL_LEAVES = 30
_MOST_LEAVES = 400
_MOST_IN_WHOLE_TREE = 100
# The room for a name, at the least and in a new figure, in inches.
_LEAST_ROOM, _ROOM = 0.04, 0.14
_MIXED = -1
_FEW, _FAR_RATIO = 0.05, 100


@takes_tensors
def dendrogram(
    model: BaseEstimator,
    labels: Any = None,
    *,
    max_leaves: int | None = None,
    names: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the tree of merges. A branch whose rows share a cluster has that cluster's color.

    A large tree is cut short: a leaf then stands for a branch, and shows its size in brackets.
    Merges that would dwarf the others lie on a logarithmic part of the axis, and those at infinity
    are dashed. The tops of HDBSCAN's and Lumbermark's trees are full of outliers. So unless the
    whole tree is drawn or `labels` are given, their leaves are the clusters, without the noise.

    Parameters
    ----------
    model : AGNES, DIANA, Genie, Lumbermark or HDBSCAN
        Fitted.
    labels : array-like of shape (n_samples,), optional
        What to color by, such as ``model.cut(5)``; by default, ``labels_``.
    max_leaves : int, optional
        By default, all of up to 100 rows. Of more, 30, or as many as there are clusters, up to 400.
    names : sequence of length n_samples, or a pandas frame with an index, optional
        What to call the rows. By default, the index of the frame that was fitted, if it had at most
        400 rows, and otherwise their positions.
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from arrayclust import AGNES, plot
    >>> model = AGNES(2).fit([[0], [9], [1], [11]])
    >>> ax = plot.dendrogram(model, names=["a", "x", "b", "y"])
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['a', 'b', 'x', 'y']
    """
    canvas.require_matplotlib()
    from matplotlib.collections import LineCollection

    model = canvas.fitted(model, "linkage_matrix_", "AGNES, DIANA, Genie, Lumbermark or HDBSCAN")
    merges = to_host(model.linkage_matrix_)
    n = len(merges) + 1
    groups = read_groups(model if labels is None else labels, np.empty((n, 0)))
    indexed = is_pandas_series(labels) and is_pandas_series(names)
    if indexed and labels.index.isin(names.index).all() and not labels.index.equals(names.index):
        raise ValueError(
            "labels and names have their rows in different orders. Put both in the order of the "
            "rows that the model was fitted to."
        )
    if (names := leaf_names(names, None, n)) is None:
        names = getattr(model, "_row_names", None)
    leaf_title = "row position" if names is None else "row"
    usual = int(np.clip(groups.n_clusters, _USUAL_LEAVES, _MOST_LEAVES))
    usual = n if n <= _MOST_IN_WHOLE_TREE else usual
    n_leaves = min(n, usual if max_leaves is None else check_int("max_leaves", max_leaves, 2))
    rows, n_noise = np.arange(n), 0
    by_cluster = isinstance(model, HDBSCAN | Lumbermark) and labels is None and n_leaves < n
    if by_cluster := by_cluster and groups.sizes[: groups.n_clusters].sum() > 1:
        rows = np.flatnonzero(groups.codes < groups.n_clusters)
        merges = among_clusters(
            merges, np.where(groups.codes < groups.n_clusters, groups.codes, -1)
        )
        groups, n, n_noise = groups.of_rows(rows), len(rows), n - len(rows)
        if max_leaves is None and groups.n_clusters > 1:
            n_leaves = min(n_leaves, groups.n_clusters)
        n_leaves = min(n_leaves, n)
    names = rows if names is None else names[rows]

    first = 2 * n - n_leaves  # the number of the lowest merge that is drawn, as a node
    children, heights = merges[first - n :, :2].astype(np.int64), merges[first - n :, 2]
    width = 1.5 + _ROOM * min(n_leaves, _MOST_LEAVES / 2)
    ax = canvas.one_axes(ax, (width, 5.2) if width > 6.4 else None)
    colors = canvas.group_colors(groups)
    sizes = np.where(children < n, 1, merges[np.maximum(children - n, 0), 3]).min(axis=1)
    ceiling = _scale_heights(ax, heights, sizes > _FEW * merges[-1:, 3].sum())
    leaves = leaves_in_order(children, first)
    group_of = _leaf_groups(merges, leaves, groups.codes)
    segments = branch_lines(children, np.minimum(heights, ceiling), first, leaves, range(n_leaves))
    owners, styles = [], ["--" if np.isinf(height) else "-" for height in heights.repeat(3)]
    for node, pair in enumerate(children.tolist(), first):
        group_of[node] = group_of[pair[0]] if group_of[pair[0]] == group_of[pair[1]] else _MIXED
        owners += [group_of[pair[0]], group_of[pair[1]], group_of[node]]

    inks = np.array([*colors, canvas.INK])[np.array(owners, np.intp)].tolist()
    style = {"colors": inks, "linestyles": styles or "-", "capstyle": "projecting"}
    ax.add_collection(LineCollection(list(segments), **style))
    ax.set(xlim=(-1, n_leaves), xticks=[])
    are_clusters = by_cluster and n_leaves == groups.n_clusters
    if n_leaves * _LEAST_ROOM <= ax.bbox.width / ax.figure.dpi:
        texts = [f"({merges[leaf - n, 3]:,.0f})" if leaf >= n else names[leaf] for leaf in leaves]
        if are_clusters:
            counts = groups.sizes
            texts = [f"{groups.name(group_of[x])} ({counts[group_of[x]]:,})" for x in leaves]
        canvas.name_leaves(ax.xaxis, texts)
    leaf_title += ", or (rows in a branch)" * (n_leaves < n)
    canvas.name_axes(ax, "cluster (rows)" if are_clusters else leaf_title, "height")
    if n_noise:
        canvas.note(ax, f"rows of noise left out: {n_noise:,}")
    canvas.group_legend(ax, groups)
    return ax


def _scale_heights(ax: Axes, heights: np.ndarray, joins_many: np.ndarray) -> float:
    """Set up the axis of heights, and return where on it infinity is drawn."""
    from matplotlib.ticker import AutoLocator

    # That large branches join far above the others is what the picture is meant to show.
    telling = heights[joins_many & (heights <= usual_top(heights, _FAR_RATIO))]
    usual = telling.max(initial=usual_top(heights)) or 1
    highest = heights.max(where=np.isfinite(heights), initial=usual)
    marks = {}
    if highest > usual:
        # The usual heights get three quarters of the axis.
        decades = np.log10(highest) - np.log10(usual)
        ax.set_yscale("symlog", linthresh=usual, linscale=3 * decades)
        marks[highest] = f"{highest:.3g}"
    scale, is_open = ax.yaxis.get_transform(), np.isinf(heights).any()
    places = scale.transform(np.array([highest])) * [1.1, 1.15 if is_open else 1.05]
    ceiling, limit = scale.inverted().transform(places)
    if is_open:
        marks[ceiling] = "∞"
    if marks:
        ticks = AutoLocator().tick_values(0, usual)
        marks = {tick: f"{tick:g}" for tick in ticks if tick <= usual} | marks
        ax.set_yticks(list(marks), list(marks.values()))
        ax.minorticks_off()
    ax.set_ylim(0, limit)
    return ceiling


def _leaf_groups(merges: np.ndarray, leaves: list[int], codes: np.ndarray) -> dict[int, int]:
    """The group that all rows under each leaf share, if they do."""
    n = len(codes)
    branches = cut_labels(merges, len(leaves))
    least, most = np.full(len(leaves), n), np.zeros(len(leaves), np.int64)
    np.minimum.at(least, branches, codes)
    np.maximum.at(most, branches, codes)
    numbered = sorted(leaves, key=lambda node: (node < n, node if node < n else -node))
    return dict(zip(numbered, np.where(least == most, least, _MIXED).tolist(), strict=True))
