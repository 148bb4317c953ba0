"""Each cluster's figures in the telling columns, against those of all rows."""

from textwrap import fill
from typing import Any

import numpy as np

from arrayclust._core.alignment import aligned
from arrayclust._core.backend import to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.inputs import check_weights
from arrayclust._core.params import check_int
from arrayclust.distances.selection import column_names, find_columns, local_table
from arrayclust.metrics.figures import whole_percent
from arrayclust.metrics.groups import read_groups
from arrayclust.metrics.telling import telling_rows
from arrayclust.plot import canvas
from arrayclust.plot.canvas import Axes, ColumnKeys

_MOST_CLUSTERS = 20
# In standard deviations.
_FULL_COLOR = 1.5


@takes_tensors
def profiles(
    X: Any,
    labels: Any,
    *,
    columns: ColumnKeys | None = None,
    kinds: Any = None,
    max_columns: int = 16,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a heat map of the telling columns: each cluster's figure beside that of all rows.

    A figure is a mean, the median of a skewed amount, or the share of a level. It is red above the
    overall one and blue below it. Of many clusters, the 20 largest show.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        In the units that you want to read. It may hold text, dates and gaps.
    labels : array-like of shape (n_samples,), a column name, or a fitted estimator
    columns : str, int or list of them, optional
        The columns to draw, by name or position; by default, the most telling.
    kinds : dict or list, optional
        Overrides the kinds that the column types suggest, as in :func:`arrayclust.describe`.
    max_columns : int, default=16
        The most lines, unless `columns` are given. A category may take a line for several levels.
    sample_weight : array-like of shape (n_samples,), optional
        A row counts as that many copies.
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from arrayclust import plot
    >>> ax = plot.profiles(*load_iris(return_X_y=True, as_frame=True))
    >>> [name.get_text() for name in ax.get_yticklabels()][-1]
    'sepal width (cm)'
    """
    canvas.require_matplotlib()
    groups = read_groups(labels, X := local_table(X))
    count = check_int("max_columns", max_columns, 1)
    positions = None if columns is None else find_columns(column_names(X), columns)
    weights = check_weights(aligned(sample_weight, X, "sample_weight"), X.shape[0])
    weights = None if weights is None else to_host(weights)
    lines = telling_rows(X, labels, kinds, count=count, positions=positions, weights=weights)
    if not lines:
        raise ValueError("There is no column to draw: all are identifiers, free text or constant.")
    totals = np.bincount(groups.codes, weights)
    shown = groups._replace(sizes=totals).largest(_MOST_CLUSTERS)
    contrasts = np.array([[0, *line.contrasts[shown]] for line in lines])
    texts = [[line.texts[at] for at in (-1, *shown)] for line in lines]
    titles = [
        fill(canvas.shortened(line.title, 130) + " (median)" * (line.statistic == "median"), 60)
        for line in lines
    ]
    heads = ["all", *(fill(canvas.shortened(groups.name(at), 30), 14) for at in shown)]
    shares = map(whole_percent, [1.0, *totals[shown] / totals.sum()])

    letters = max(6, _longest_line(heads), *map(_longest_line, texts))
    width = 1.5 + 0.08 * _longest_line(titles) + (0.15 + 0.075 * letters) * len(heads)
    step = 0.3 + 0.14 * max(title.count("\n") for title in titles)
    ax = canvas.one_axes(ax, (max(5, width), max(3, 1.2 + step * len(lines))))
    image = ax.imshow(contrasts, "RdBu_r", vmin=-_FULL_COLOR, vmax=_FULL_COLOR, aspect="auto")
    for (line, at), contrast in np.ndenumerate(contrasts):
        ink = "white" if abs(contrast) > 0.62 * _FULL_COLOR else "black"
        style = {"ha": "center", "va": "center", "fontsize": "small", **canvas.VERBATIM}
        ax.text(at, line, texts[line][at], color=ink, in_layout=False, **style)
    ax.hlines(np.arange(1, len(lines)) - 0.5, -0.5, len(heads) - 0.5, "white", linewidths=1)
    ax.vlines(np.arange(1, len(heads)) - 0.5, -0.5, len(lines) - 0.5, "white", linewidths=1)
    ax.axvline(0.5, color=canvas.INK, linewidth=1)
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    heads = [f"{head}\n{share}" for head, share in zip(heads, shares, strict=True)]
    ax.set_xticks(range(len(heads)), heads, fontsize="small", **canvas.VERBATIM)
    ax.set_yticks(range(len(lines)), titles, **canvas.VERBATIM)
    ax.set_xlabel("cluster, and its share")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.7, ticks=[-1, 0, 1], extend="both")
    bar.set_label("standard deviations from all rows", fontsize="small")
    if groups.n_clusters > _MOST_CLUSTERS:
        canvas.note(ax, f"the {_MOST_CLUSTERS} largest of {groups.n_clusters:,} clusters")
    return ax


def _longest_line(texts: list[str]) -> int:
    return max(map(len, "\n".join(texts).split("\n")))
