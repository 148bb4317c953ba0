"""HDBSCAN's condensed tree, as icicles."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from arrayclust._core.boundary import takes_tensors
from arrayclust.density.hdbscan.condensed import CondensedHierarchy
from arrayclust.density.hdbscan.kernels import highest_chosen
from arrayclust.metrics.far_values import usual_top
from arrayclust.plot import canvas
from arrayclust.plot.canvas import Axes

_MOST_ICICLES, _MOST_STEPS, _MOST_NAMED = 2000, 64, 40
_GAP = 0.25


@takes_tensors
def condensed_tree(model: BaseEstimator, *, log_size: bool = False, ax: Axes | None = None) -> Axes:
    """Draw all the clusters that HDBSCAN chose among. The chosen ones have their labels' colors.

    Density rises downward. A cluster is as wide as the rows that it still holds, so its area is its
    stability. Of very many clusters, the largest are drawn.

    Parameters
    ----------
    model : HDBSCAN
        Fitted.
    log_size : bool, default=False
        Whether widths are logarithms, which shows small clusters beside large ones.
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from arrayclust import HDBSCAN, plot
    >>> model = HDBSCAN(3).fit([[0.0], [0.1], [0.2], [0.3], [5.0], [5.5], [6.0], [6.5]])
    >>> sorted(label.get_text() for label in plot.condensed_tree(model).get_xticklabels())
    ['0', '1']
    """
    hierarchy = canvas.fitted(model, "condensed_tree_", "HDBSCAN").condensed_tree_
    return draw_icicles(hierarchy, ax, log_size)


def draw_icicles(
    hierarchy: CondensedHierarchy,
    ax: Axes | None,
    log_size: bool,
    colored: bool = True,
    named: bool = True,
    palette: Any = None,
) -> Axes:
    """`condensed_tree`. A `palette` lists colors for the labels 0, 1, ..."""
    canvas.require_matplotlib()
    from matplotlib.collections import LineCollection, PolyCollection
    from matplotlib.colors import to_rgba_array

    tree, chosen, ax = hierarchy.tree, hierarchy.selection.clusters, canvas.one_axes(ax)
    # A parent is larger than its children and comes before them, so these form a tree.
    drawn = np.sort(np.argsort(-tree.size, kind="stable")[:_MOST_ICICLES])
    width = np.log1p if log_size else np.asarray
    parents = np.searchsorted(drawn, tree.parent[drawn])
    x = _centers(parents, width(tree.size[drawn]))
    least = hierarchy.least_exits()
    tops, bottoms = 1 / tree.birth[drawn], 1 / np.maximum(tree.death, least)[drawn]

    order = np.lexsort([-tree.exit, tree.last_cluster])
    starts = np.searchsorted(tree.last_cluster[order], np.arange(len(tree.parent) + 1))
    outlines = []
    for cluster, center, top, bottom in zip(drawn, x, tops, bottoms, strict=True):
        rows = order[starts[cluster] : starts[cluster + 1]]
        densities = 1 / np.maximum(tree.exit[rows], least[cluster])
        left = tree.size[cluster] - np.append(0, np.cumsum(hierarchy.weights[rows]))
        steps = np.linspace(top, bottom, min(_MOST_STEPS, len(rows) + 2))
        steps = np.union1d(steps, densities[:: 1 + len(rows) // _MOST_STEPS].clip(top, bottom))
        held = left[np.searchsorted(densities, steps[:-1], "right")].clip(0)
        half, levels = np.repeat(width(held) / 2, 2), np.repeat(steps, 2)[1:-1]
        sides = np.append(center + half, center - half[::-1]), np.append(levels, levels[::-1])
        outlines.append(np.column_stack(sides))

    labels = np.full(len(tree.parent) + 1, -1)
    labels[chosen] = np.arange(len(chosen))
    owners = labels[highest_chosen(tree.parent, labels[:-1] >= 0)[drawn]]
    inks = canvas.as_rgba(canvas.colors_of(owners if colored else np.full(len(drawn), -1)))
    if colored and palette is not None:
        given = to_rgba_array(palette)
        inks[owners >= 0] = given[owners[owners >= 0] % len(given)]
    # The part of a chosen cluster below its own split is paler.
    inks[(owners >= 0) & (labels[drawn] < 0), 3] = 0.45
    ax.add_collection(PolyCollection(outlines, facecolors=inks, edgecolors=inks, linewidths=0.5))
    links = np.stack([np.column_stack([ends, tops]) for ends in (x[parents], x)], axis=1)[1:]
    ax.add_collection(LineCollection(list(links), colors=canvas.INK, linewidths=0.5))

    ax.autoscale_view()
    deepest = min(
        bottoms.max(), max(usual_top(bottoms), 2 * tops[labels[drawn] >= 0].max(initial=0))
    )
    ax.set(ylim=(1.03 * deepest or 1, 0), xticks=[])
    shown = np.flatnonzero(labels[drawn] >= 0)
    if named and len(shown) <= _MOST_NAMED:
        size = "x-small" if len(shown) > 15 else "medium"
        canvas.name_ticks(ax.xaxis, x[shown], labels[drawn[shown]].tolist(), fontsize=size)
    title = "cluster (width: logarithm of rows)" if log_size else "cluster (width: rows)"
    canvas.name_axes(ax, title, "density (λ = 1 / distance)")
    if len(drawn) < len(tree.parent):
        canvas.note(ax, f"the {len(drawn):,} largest of {len(tree.parent):,} clusters")
    if deepest < bottoms.max():
        canvas.note(ax, f"densities go on to {bottoms.max():.3g}")
    return ax


def _centers(parents: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Where each icicle hangs. A branch has a band of its own, which its children share."""
    gap = _GAP * np.median(widths)
    needs, below = widths + gap, np.zeros(len(parents))
    offsets, centers = np.zeros((2, len(parents)))
    for node in range(len(parents) - 1, 0, -1):
        needs[node] = max(needs[node], below[node])
        offsets[node] = below[parents[node]] + needs[node] / 2
        below[parents[node]] += needs[node]
    for node in range(1, len(parents)):
        centers[node] = centers[parents[node]] - below[parents[node]] / 2 + offsets[node]
    return centers
