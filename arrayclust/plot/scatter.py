"""The rows as points, colored by cluster."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from arrayclust._core.alignment import aligned
from arrayclust._core.backend import to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.inputs import as_frame, check_matrix, check_weights
from arrayclust._core.params import check_flag, check_int
from arrayclust.distances.cells import Cells, read_cells
from arrayclust.distances.selection import (
    column_names,
    find_columns,
    local_table,
    take_columns,
    take_rows,
)
from arrayclust.metrics.far_values import usual_range
from arrayclust.metrics.groups import Groups, read_groups
from arrayclust.metrics.kinds import encoder_of
from arrayclust.metrics.models import is_model, last_step
from arrayclust.metrics.telling import telling_columns
from arrayclust.plot import canvas
from arrayclust.plot.canvas import Axes, ColumnKeys
from arrayclust.plot.maps import centers_on_sphere, keep_proportions, map_size, place_columns
from arrayclust.plot.projection import clearest_plane, encode, principal_plane
from arrayclust.plot.quantities import Quantity, as_quantity, describing, in_axis_units, read_drawn

_MAX_CELLS = 2**23
_MOST_CENTERS = 30
_FAR_AREA = 24


class _Plane(NamedTuple):
    """Where the rows go, which of them have `far` values, and how to `place` other rows."""

    x: Quantity
    y: Quantity
    far: np.ndarray
    place: Callable[[np.ndarray], np.ndarray]


@takes_tensors
def clusters(
    X: Any,
    labels: Any = None,
    *,
    columns: ColumnKeys | None = None,
    kinds: Any = None,
    centers: Any = True,
    size: Any = None,
    log: bool = True,
    max_points: int = 50_000,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows as points in the colors of their clusters, with the noise in grey.

    More than two columns are projected on their first two principal components. A latitude and
    a longitude are drawn as a map: east to the right, in true proportions, and in one piece across
    the date line.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        In the units that you want to read. It may hold text, dates and gaps.
    labels : array-like of shape (n_samples,), a column name, or a fitted estimator, optional
        Without them, the rows are drawn in one color.
    columns : list of str or int, optional
        The columns to use, by name or position. Two are drawn as they are. By default, all but
        identifiers and constant columns, or the latitude and longitude if the clusters go by place.
    kinds : dict or list, optional
        Overrides the kinds that the column types suggest, as in :func:`arrayclust.describe`.
    centers : bool or array-like of shape (n_clusters, n_features), default=True
        True marks a model's medoids, or its centers on the sphere, and otherwise the mean (or
        commonest level) of each of up to 30 clusters. An array, in the units of a numeric `X`, is
        marked instead.
    size : column name, or array-like of shape (n_samples,), optional
        A point's area is proportional to this.
    log : bool, default=True
        Whether the skewed amounts of a frame go on a logarithmic scale. An array keeps its shapes.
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
    canvas.require_matplotlib()
    X = local_table(X)
    groups = read_groups(np.zeros(X.shape[0], int) if labels is None else labels, X)
    names, limit = column_names(X), check_int("max_points", max_points, 1)
    if columns is None:
        positions = _usual_columns(X, labels, kinds)
    else:
        positions = find_columns(names, columns)
    width, log = len(positions), check_flag("log", log) and as_frame(X) is not None
    places = place_columns(X, labels, positions) if width == 2 else None
    positions, medoids = places or positions, _medoids(labels)
    limit = limit if issparse(X) else min(limit, max(2000, _MAX_CELLS // width))
    rows = np.union1d(_sample(groups, max(1, limit - len(medoids))), medoids)
    rows = rows if X.shape[0] > limit else np.arange(X.shape[0])
    codes, areas, drawn = groups.codes[rows], _relative_areas(X, size, rows), take_rows(X, rows)
    if issparse(X) and width > 2:
        plane = _projected_sparse(csr_array(drawn, dtype=np.float64)[:, positions])
    elif width > 2 and columns is None and kinds is None and _has_encoded(labels, X):
        plane = _projected_encoded(encoder_of(labels), drawn)
    else:
        table = read_drawn(drawn, labels, positions, kinds, log=log and not places)
        plane = _projected(table, codes) if width > 2 else _direct(table, groups, codes)
    x, y, marked = plane.x, plane.y, None
    if not isinstance(centers, bool | np.bool_ | None):
        marked = plane.place(_check_centers(centers, X.shape[1])[:, positions])

    turn = x.circle.turn if places and x.circle else None
    ax = canvas.one_axes(ax, map_size(x, y) if turn else None)
    colors = canvas.group_colors(groups)
    _draw_points(ax, plane, colors[codes], areas * _usual_area(ax, len(rows)))
    if marked is not None:
        _mark(ax, marked, np.full(len(marked), "white"))
    elif centers and len(medoids):
        at = rows.searchsorted(medoids)
        _mark(ax, np.column_stack([x.values[at], y.values[at]]), colors[codes[at]])
        canvas.note(ax, "crosses: medoids")
    elif centers and turn and (own := centers_on_sphere(labels, turn)) is not None:
        _mark(ax, plane.place(own), canvas.colors_of(np.arange(len(own))))
    elif centers and labels is not None and 0 < (n_clusters := groups.n_clusters) <= _MOST_CENTERS:
        means = np.column_stack([_middles(c, codes, len(groups.sizes)) for c in (x, y)])
        _mark(ax, means[:n_clusters], colors[:n_clusters])
    canvas.name_axes(ax, x.name, y.name)
    x.format_axis(ax.xaxis)
    y.format_axis(ax.yaxis)
    if turn:
        keep_proportions(ax, y, turn)
    if legend and labels is not None:
        canvas.group_legend(ax, groups)
    if (n_drawn := np.count_nonzero(~np.isnan(x.values + y.values))) < X.shape[0]:
        canvas.note(ax, f"{n_drawn:,} of {X.shape[0]:,} rows")
    return ax


def _usual_columns(X: Any, labels: Any, kinds: Any) -> list[int]:
    """Of a table with places, only those, unless the clusters go by something else."""
    names = column_names(X)
    if as_frame(X) is None or len(names) < 3:
        return list(range(len(names)))
    positions = describing(X, labels, kinds)
    if places := place_columns(X, labels, positions):
        if is_model(labels) and hasattr(labels, "feature_names_in_"):
            seen = {*labels.feature_names_in_} & {names[at] for at in positions}
            return places if seen == {names[at] for at in places} else positions
        if labels is None or {*telling_columns(X, labels, kinds)[:3]} & {*places}:
            return places
    return positions


def _has_encoded(labels: Any, X: Any) -> bool:
    """Whether the model's encoder has prepared a table with the columns of `X`."""
    if not is_model(labels) or (encoder := encoder_of(labels)) is None:
        return False
    return [*encoder.steps_] == column_names(X)


def _medoids(labels: Any) -> np.ndarray:
    found = getattr(last_step(labels), "medoid_indices_", None) if is_model(labels) else None
    return np.empty(0, np.intp) if found is None else to_host(found)


def _mark(ax: Axes, centers: np.ndarray, colors: np.ndarray) -> None:
    area = 110 * min(1, _MOST_CENTERS / 2 / len(centers)) ** 0.5
    canvas.mark_centers(ax, centers, colors, s=area, linewidths=area / 110)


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
        values = to_host(check_weights(aligned(size, X, "size"), X.shape[0]))[rows]
    except ValueError as error:
        raise ValueError(str(error).replace("sample_weight", "size")) from None
    values = values.clip(max=usual_range(values[:, None])[1])
    return 2 * values / (values.mean() or 1)


def _check_centers(centers: Any, n_columns: int) -> np.ndarray:
    centers = to_host(check_matrix(centers, "centers")).astype(np.float64)
    if centers.shape[1] != n_columns:
        raise ValueError(f"centers has {centers.shape[1]} columns, but X has {n_columns}.")
    return centers


def _direct(table: list[Quantity | Cells], groups: Groups, codes: np.ndarray) -> _Plane:
    """Two columns as they are, or one against the clusters."""
    strips = Cells("cluster", "nominal", 1.0 * codes, [*map(groups.name, range(len(groups.sizes)))])
    x, y = map(as_quantity, [*table, strips][:2], (0, 1))

    def place(centers: np.ndarray) -> np.ndarray:
        second = _placed(y, centers[:, 1]) if len(table) == 2 else np.arange(len(centers))
        return np.column_stack([_placed(x, centers[:, 0]), second])

    return _Plane(x, y, x.is_far | y.is_far, place)


def _placed(column: Quantity | Cells, numbers: np.ndarray) -> np.ndarray:
    if not isinstance(column, Quantity):
        return numbers
    return column.place(in_axis_units(numbers, column.time, column.zone))


def _projected_encoded(encoder: Any, X: Any) -> _Plane:
    """The plane of the table as the model saw it."""
    matrix = np.nan_to_num(to_host(encoder.transform(X)).astype(np.float64))
    plane = principal_plane(matrix)

    def place(centers: np.ndarray) -> np.ndarray:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # they have no names
            return plane.place(to_host(encoder.transform(centers)))

    x, y = map(Quantity, plane.place(matrix).T, plane.titles())
    return _Plane(x, y, np.zeros(len(matrix), bool), place)


def _projected(table: list[Quantity | Cells], codes: np.ndarray) -> _Plane:
    numbers = [column for column in table if isinstance(column, Quantity)]
    far = np.any([np.zeros(len(codes), bool), *(column.is_far for column in numbers)], axis=0)
    is_plain = all(c.levels is None and not np.isnan(c.values).any() for c in table)
    if is_plain:
        plane = clearest_plane(matrix := np.array([column.values for column in table]).T, codes)
    else:
        matrix = encode(table)
        plane = principal_plane(matrix)._replace(standardized=True)

    def place(centers: np.ndarray) -> np.ndarray:
        if not is_plain:
            raise ValueError("Given centers cannot be placed among text or gaps. Use centers=True.")
        return plane.place(np.column_stack([*map(_placed, table, centers.T)]))

    x, y = map(Quantity, plane.place(matrix).T, plane.titles())
    return _Plane(x, y, far, place)


def _projected_sparse(X: csr_array) -> _Plane:
    X.sum_duplicates()
    low, high = usual_range(X)
    low, high = np.minimum(low, 0), np.maximum(high, 0)  # zeros stay zeros
    given, X.data = X.data, X.data.clip(low[X.indices], high[X.indices])
    far, plane = np.zeros(X.shape[0], bool), principal_plane(X)
    far[X.tocoo().coords[0][given != X.data]] = True
    x, y = map(Quantity, plane.place(X).T, plane.titles())
    return _Plane(x, y, far, lambda centers: plane.place(centers.clip(low, high)))


def _draw_points(ax: Axes, plane: _Plane, colors: np.ndarray, areas: np.ndarray | float) -> None:
    """One collection per color, which draws quickly: noise first, then large to small."""
    distinct, numbers, counts = np.unique(colors, return_inverse=True, return_counts=True)
    style: canvas.Style = {"linewidths": 0, "alpha": 0.75, "rasterized": len(colors) > 5000}
    x, y = plane.x.values, plane.y.values
    for number in np.lexsort((-counts, distinct != canvas.NOISE)):
        at = np.flatnonzero((numbers == number) & ~np.isnan(x + y) & ~plane.far)
        area = areas[at] if isinstance(areas, np.ndarray) else areas
        ax.scatter(x[at], y[at], area, color=distinct[number], **style)
    if len(at := np.flatnonzero(plane.far & ~np.isnan(x + y))):
        faces = canvas.as_rgba(colors[at])
        ax.scatter(x[at], y[at], _FAR_AREA, faces, marker="D", clip_on=False, **style)
        canvas.note(ax, f"◆ {len(at):,} of the rows had far values, drawn nearer")


def _middles(column: Quantity, codes: np.ndarray, n_groups: int) -> np.ndarray:
    """A group's far values count only if it has no others."""
    values, far = column.values, column.is_far
    if column.circle is not None:
        values = column.circle.unwrapped(np.where(far, np.nan, values), codes)
        values[far] = column.values[far]
    known = ~np.isnan(values)
    known &= ~far | (np.bincount(codes[known & ~far], minlength=n_groups) == 0)[codes]
    values, codes = values[known], codes[known]
    counts = np.bincount(codes, minlength=n_groups)
    if not column.levels:
        means = np.bincount(codes, values, n_groups) / np.where(counts, counts, np.nan)
        return column.place(means)
    table = np.zeros((n_groups, len(column.levels)), np.int64)
    np.add.at(table, (codes, values.round().astype(np.intp)), 1)
    return np.where(counts, table.argmax(axis=1), np.nan)
