"""The cells of a grid, and CLIQUE's boxes."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from arrayclust._core.backend import to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.params import check_int
from arrayclust.distances.cells import read_cells
from arrayclust.distances.selection import local_table, take_columns, take_rows
from arrayclust.metrics.models import seen_by
from arrayclust.plot import canvas
from arrayclust.plot.canvas import Axes, ColumnKeys, Panels

_MOST_PIXELS = 600
_MOST_POINTS = 10_000
_FAINT_NOISE = "#dedede"


@takes_tensors
def cells(model: BaseEstimator, *, columns: ColumnKeys = (0, 1), ax: Axes | None = None) -> Axes:
    """Draw the cells of the grid in the colors of their clusters; other occupied cells are grey.

    Where several cells fall on one spot, because the grid is very fine or has more columns, a
    cluster hides noise.

    Parameters
    ----------
    model : STING or WaveCluster
        Fitted.
    columns : pair of str or int, default=(0, 1)
        The two columns, by name or position.
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from arrayclust import WaveCluster, plot
    >>> X, _ = make_moons(5000, noise=0.05, random_state=0)
    >>> plot.cells(WaveCluster().fit(X)).get_xlabel()
    'x0'
    """
    canvas.require_matplotlib()
    model = canvas.fitted(model, "cell_labels_", "STING or WaveCluster")
    names, pair = canvas.plane_of(model, len(model.edges_), columns)
    edges, places = [], []
    for column in pair:
        given = _with_width(to_host(model.edges_[column]))
        step = -(-(len(given) - 1) // _MOST_PIXELS)
        edges.append(np.append(given[:-1:step], given[-1]))
        places.append(to_host(model.cells_)[:, column] // step)
    labels, empty = to_host(model.cell_labels_), -2
    image = np.full((len(edges[1]) - 1, len(edges[0]) - 1), empty, labels.dtype)
    np.maximum.at(image, (places[1], places[0]), labels)
    colors = canvas.colors_of(np.arange(model.n_clusters_))
    table = canvas.as_rgba(np.array([*colors, "none", _FAINT_NOISE]))

    ax = canvas.one_axes(ax)
    ax.pcolorfast(*edges, table[image])
    canvas.name_axes(ax, *names)
    _note_far_groups(ax, model.n_clusters_ - 1 - int(labels.max(initial=-1)))
    if 0 < len(colors) <= canvas.MOST_IN_LEGEND:
        canvas.color_legend(ax, colors, [*map(str, range(len(colors)))])
    return ax


@takes_tensors
def subspaces(
    model: BaseEstimator, X: Any = None, *, max_subspaces: int = 6, ax: Panels | None = None
) -> np.ndarray:
    """Draw CLIQUE's clusters as boxes, in one panel per subspace.

    Subspaces come in the order of ``clusters_``. Those whose clusters label no rows are left out,
    as they are shadows of others. A subspace of more than two columns is seen from its first two.

    Parameters
    ----------
    model : CLIQUE
        Fitted.
    X : array-like of shape (n_samples, n_features), optional
        Rows to draw behind the boxes: as points, or as a histogram in a subspace of one column.
    max_subspaces : int, default=6
        The most panels.
    ax : matplotlib Axes or array of them, optional
        One for each subspace; by default, a new figure.

    Returns
    -------
    ndarray of matplotlib Axes

    Examples
    --------
    >>> import numpy as np
    >>> from arrayclust import CLIQUE, plot
    >>> X = np.random.default_rng(0).uniform(0, 10, (3000, 4))
    >>> X[:1000, [1, 3]] = X[:1000, [1, 3]] / 5 + 4
    >>> plot.subspaces(CLIQUE(10, 0.05).fit(X), X)[0].get_ylabel()
    'x3'
    """
    canvas.require_matplotlib()
    whole, model = model, canvas.fitted(model, "clusters_", "CLIQUE")
    found = model.clusters_[: model.n_clusters_]
    if not found:
        raise ValueError("This CLIQUE found no cluster to draw. Lower density_threshold.")
    every = list(dict.fromkeys(cluster.dimensions for cluster in found))
    shown = every[: check_int("max_subspaces", max_subspaces, 1)]
    if X is not None:
        model._check_columns(X := local_table(seen_by(whole, X)), fit=False)
        n = X.shape[0]
        X = take_rows(X, np.random.default_rng(0).choice(n, min(n, _MOST_POINTS), replace=False))
    axes = canvas.many_axes(ax, len(shown))
    for panel, dimensions in zip(axes, shown, strict=True):
        members = {i: c for i, c in enumerate(found) if c.dimensions == dimensions}
        _draw_subspace(panel, model, dimensions, members, X)
    if len(shown) < len(every):
        canvas.note(axes[-1], f"{len(shown)} of {len(every)} subspaces")
    return axes


def _draw_subspace(
    ax: Axes, model: BaseEstimator, dimensions: tuple[int, ...], members: dict[int, Any], X: Any
) -> None:
    seen, names = list(dimensions[:2]), canvas.fitted_names(model, len(model.edges_))
    edges = [_with_width(model.edges_[column]) for column in seen]
    if X is not None:
        values = [column.values for column in read_cells(take_columns(X, seen))]
        if len(seen) == 2:
            area = np.clip(5000 / len(values[0]), 1, 12)
            ax.scatter(values[0], values[1], area, color="#888888", linewidths=0, rasterized=True)
        else:
            shares = np.histogram(values[0], edges[0])[0] / len(values[0])
            ax.stairs(shares, edges[0], fill=True, color=canvas.NOISE)
    colors = canvas.colors_of(np.array(list(members)))
    for cluster, color in zip(members.values(), colors, strict=True):
        style = {"facecolor": color + "55", "edgecolor": color}
        for low, high in np.unique(cluster.boxes[:, :, :2], axis=0):
            spans = [axis[[a, b + 1]] for axis, a, b in zip(edges, low, high, strict=True)]
            if len(spans) == 1:
                ax.axvspan(*spans[0], **style)
            else:
                ax.fill_between(spans[0], *spans[1], **style)
    _note_far_groups(ax, sum(not len(cluster.units) for cluster in members.values()))
    ax.set_xlim(edges[0][0], edges[0][-1])
    if len(seen) == 2:
        ax.set_ylim(edges[1][0], edges[1][-1])
    titles = [canvas.shortened(names[column]) for column in dimensions]
    canvas.name_axes(ax, titles[0], titles[1] if len(seen) == 2 else "share of rows")
    if titles[2:]:
        rest = canvas.shortened("also in " + ", ".join(titles[2:]))
        ax.set_title(rest, loc="left", fontsize="small", **canvas.VERBATIM)
    if len(members) <= canvas.MOST_IN_LEGEND:
        canvas.color_legend(ax, colors, [*map(str, members)])


def _note_far_groups(ax: Axes, count: int) -> None:
    """Axes that reached them would shrink the grid to a dot."""
    if count:
        text = f"{count} cluster{'s' * (count > 1)} far outside the grid"
        ax.text(0.01, 0.01, text, transform=ax.transAxes, fontsize="small")


def _with_width(edges: np.ndarray) -> np.ndarray:
    """A constant column has one cell of no width, which would not show."""
    if edges[-1] > edges[0]:
        return edges
    return edges[0] + (abs(edges[0]) or 1) * np.array([-0.05, 0.05])
