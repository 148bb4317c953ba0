"""The rows as points, coloured by cluster."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from arrayclust._core.backend import to_host
from arrayclust._core.inputs import as_frame, check_matrix, check_weights
from arrayclust._core.params import check_int
from arrayclust.distances.cells import Cells, read_cells
from arrayclust.distances.selection import (
    as_times,
    column_names,
    find_columns,
    local_table,
    take_columns,
    take_rows,
)
from arrayclust.metrics.groups import Groups, read_groups
from arrayclust.plot import canvas
from arrayclust.plot.canvas import Axes
from arrayclust.plot.projection import clearest_plane, encode, principal_plane

Placing = Callable[..., np.ndarray]

_MAX_CELLS = 2**23
_MOST_CENTRES = 30
_MOST_TICKS = 30
_JITTER = 0.3


class Coordinate(NamedTuple):
    values: np.ndarray
    title: str
    levels: list[Any] | None = None
    time: type | None = None

    def shown(self, values: np.ndarray) -> np.ndarray:
        return as_times(values, self.time) if self.time is np.datetime64 else values


def clusters(
    X: Any,
    labels: Any = None,
    *,
    columns: Any = None,
    centers: Any = True,
    size: Any = None,
    max_points: int = 50_000,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows as points in the colours of their clusters, with the noise in grey.

    More than two columns are projected on their first two principal components.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        In the units that you want to read. It may hold text, dates and gaps.
    labels : array-like of shape (n_samples,), or a fitted estimator, optional
        Without them, the rows are drawn in one colour.
    columns : list of str or int, optional
        The columns to use, by name or position. Two are drawn as they are.
    centers : bool or array-like of shape (n_clusters, n_features), default=True
        True marks the mean (or commonest level) of each cluster's points, for up to 30 clusters. An
        array, in the units of a numeric `X`, is marked instead.
    size : column name, or array-like of shape (n_samples,), optional
        A point's area is proportional to this.
    max_points : int, default=50_000
        Of more rows, a sample is drawn, in which small clusters keep their rows.
    legend : bool, default=True
        Whether to list the clusters, if there are at most 12.
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from arrayclust import KMeans, plot
    >>> X = load_iris(as_frame=True).data
    >>> ax = plot.clusters(X, KMeans(3, random_state=0).fit(X), columns=[2, 3])
    >>> ax.get_xlabel()
    'petal length (cm)'
    """
    canvas.matplotlib("lines")
    X = local_table(X)
    groups = read_groups(np.zeros(X.shape[0], int) if labels is None else labels, X.shape[0])
    positions = None if columns is None else find_columns(column_names(X), columns)
    width = X.shape[1] if positions is None else len(positions)
    limit = check_int("max_points", max_points, 1)
    rows = _sample(groups, limit if issparse(X) else min(limit, max(2000, _MAX_CELLS // width)))
    codes, areas = groups.codes[rows], _relative_areas(X, size, rows)
    (x, y), place = _coordinates(take_rows(X, rows), positions, groups, codes)
    marked = None
    if not isinstance(centers, bool | np.bool_ | None):
        marked = place(_check_centres(centers, X.shape[1])[:, positions or slice(None)])

    ax, colours = canvas.one_axes(ax), canvas.group_colours(groups)
    _draw_points(ax, x, y, colours[codes], areas * _usual_area(ax, len(rows)))
    if marked is not None:
        _mark(ax, x, y, marked, np.full(len(marked), "white"))
    elif centers and labels is not None and 0 < groups.n_clusters <= _MOST_CENTRES:
        means = np.column_stack([_middles(c, codes, len(groups.sizes)) for c in (x, y)])
        _mark(ax, x, y, means[: groups.n_clusters], colours[: groups.n_clusters])
    canvas.name_axes(ax, x.title, y.title)
    for axis, coordinate in ((ax.xaxis, x), (ax.yaxis, y)):
        if coordinate.levels is not None and len(coordinate.levels) <= _MOST_TICKS:
            canvas.name_ticks(axis, range(len(coordinate.levels)), coordinate.levels)
        elif coordinate.time is np.datetime64:
            canvas.show_dates(axis)
    if legend and labels is not None and groups.n_clusters <= canvas.MOST_IN_LEGEND:
        canvas.colour_legend(ax, colours, [*map(groups.name, range(len(colours)))])
    if (n_drawn := np.count_nonzero(~np.isnan(x.values + y.values))) < X.shape[0]:
        canvas.note(ax, f"{n_drawn:,} of {X.shape[0]:,} rows")
    return ax


def _sample(groups: Groups, limit: int) -> np.ndarray:
    """At most `limit` rows, of which each group gets a part however small it is."""
    if (n := len(groups.codes)) <= limit:
        return np.arange(n)
    floor = min(200, limit / len(groups.sizes) / 2)
    rates = np.maximum(limit / n, np.minimum(1, floor / groups.sizes))
    keys = np.random.default_rng(0).random(n) / rates[groups.codes]
    keys[rates[groups.codes] == 1] = 0
    return np.sort(np.argpartition(keys, limit)[:limit])


def _usual_area(ax: Axes, n_points: int) -> float:
    """In points squared: smaller for more points, and in smaller axes."""
    inches = np.sqrt(ax.bbox.width * ax.bbox.height) / ax.figure.dpi
    return float(np.clip(100 * inches / np.sqrt(n_points), 1.5, 24))


def _relative_areas(X: Any, size: Any, rows: np.ndarray) -> np.ndarray | float:
    if size is None:
        return 1.0
    if isinstance(size, str | int):
        size = read_cells(take_columns(X, find_columns(column_names(X), size)))[0].values
    try:
        values = to_host(check_weights(size, X.shape[0]))[rows]
    except ValueError as error:
        raise ValueError(str(error).replace("sample_weight", "size")) from None
    return 2 * values / (values.mean() or 1)


def _check_centres(centers: Any, n_columns: int) -> np.ndarray:
    centres = to_host(check_matrix(centers, "centers")).astype(np.float64)
    if centres.shape[1] != n_columns:
        raise ValueError(f"centers has {centres.shape[1]} columns, but X has {n_columns}.")
    return centres


def _coordinates(
    X: Any, positions: list[int] | None, groups: Groups, codes: np.ndarray
) -> tuple[list[Coordinate], Placing]:
    """Where the rows of `X` go, and a function that places other rows of numbers."""
    if issparse(X):
        X = csr_array(X, dtype=np.float64)[:, positions or slice(None)]
        if X.shape[1] > 2:
            plane = principal_plane(X)
            return [*map(Coordinate, plane.place(X).T, plane.titles())], plane.place
        X, names = X.toarray(), positions or [0, 1]
    else:
        names = [column_names(X)[p] for p in positions] if positions else column_names(X)
        X = X if positions is None else take_columns(X, positions)
    table, is_frame = read_cells(X), as_frame(X) is not None
    for cells, name in zip(table, names, strict=False):
        if np.isinf(cells.values).any():
            raise ValueError(f"Column {name!r} holds infinity. Replace it with NaN, a gap.")
    if len(table) > 2:
        return _projected(table, codes)
    found = [
        _direct(cells, canvas.column_title(names[c], is_frame), seed=c)
        for c, cells in enumerate(table)
    ]
    if len(found) == 2:
        return found, lambda centres: centres
    strips = Cells("", "nominal", 1.0 * codes, [*map(groups.name, range(len(groups.sizes)))])
    found.append(_direct(strips, "cluster", seed=1))
    return found, lambda centres: np.column_stack([centres, np.arange(len(centres))])


def _direct(cells: Cells, title: str, seed: int) -> Coordinate:
    if cells.kind == "numeric":
        unit = " (seconds)" * (cells.time is np.timedelta64)
        return Coordinate(cells.values, title + unit, None, cells.time)
    codes, levels = cells.as_codes()
    jitter = np.random.default_rng(seed).uniform(-_JITTER, _JITTER, len(codes))
    return Coordinate(codes + jitter, title, levels)


def _projected(table: list[Cells], codes: np.ndarray) -> tuple[list[Coordinate], Placing]:
    if all(cells.levels is None and not np.isnan(cells.values).any() for cells in table):
        matrix = np.array([cells.values for cells in table]).T
        plane = clearest_plane(matrix, codes)
        return [*map(Coordinate, plane.place(matrix).T, plane.titles())], plane.place

    def refuse(centres: np.ndarray) -> np.ndarray:
        raise ValueError("Given centers cannot be placed among text or gaps. Use centers=True.")

    plane = principal_plane(matrix := encode(table))
    return [
        *map(Coordinate, plane.place(matrix).T, plane._replace(standardised=True).titles())
    ], refuse


def _draw_points(
    ax: Axes, x: Coordinate, y: Coordinate, colours: np.ndarray, areas: np.ndarray | float
) -> None:
    """One collection per colour, which draws quickly: noise first, then large to small."""
    distinct, numbers, counts = np.unique(colours, return_inverse=True, return_counts=True)
    style = {"linewidths": 0, "alpha": 0.75, "rasterized": len(colours) > 5000}
    for number in np.lexsort((-counts, distinct != canvas.NOISE)):
        at = np.flatnonzero((numbers == number) & ~np.isnan(x.values + y.values))
        area = areas[at] if isinstance(areas, np.ndarray) else areas
        ax.scatter(
            x.shown(x.values[at]), y.shown(y.values[at]), area, color=distinct[number], **style
        )


def _middles(coordinate: Coordinate, codes: np.ndarray, n_groups: int) -> np.ndarray:
    known = ~np.isnan(coordinate.values)
    values, codes = coordinate.values[known], codes[known]
    counts = np.bincount(codes, minlength=n_groups)
    if not coordinate.levels:
        return np.bincount(codes, values, n_groups) / np.where(counts, counts, np.nan)
    table = np.zeros((n_groups, len(coordinate.levels)), np.int64)
    np.add.at(table, (codes, values.round().astype(np.intp)), 1)
    return np.where(counts, table.argmax(axis=1), np.nan)


def _mark(ax: Axes, x: Coordinate, y: Coordinate, centres: np.ndarray, colours: np.ndarray) -> None:
    style = {"marker": "X", "edgecolors": "black", "linewidths": 1, "zorder": 3}
    ax.scatter(x.shown(centres[:, 0]), y.shown(centres[:, 1]), 110, colours.tolist(), **style)
