"""The public distance matrix."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from arrayclust._core.backend import (
    Array,
    Backend,
    XpLike,
    backend_of,
    dask_refusal,
    is_dask,
    resolve_backend,
)
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.device import on_input_device
from arrayclust._core.inputs import as_frame, check_matrix, float_dtype, numeric_matrix, suggesting
from arrayclust._core.memory import require_memory
from arrayclust._core.threads import thread_limit
from arrayclust.distances.by_name import frame_names, in_row_order, learn_labels
from arrayclust.distances.cells import as_table, holds_numbers, read_cells
from arrayclust.distances.embedding import named_order
from arrayclust.distances.kernels import distances_between, distances_to_few
from arrayclust.distances.metric import SPHERE_RADII
from arrayclust.distances.names import GOWER_ADVICE, MetricLike, parse_metric
from arrayclust.distances.points import Points
from arrayclust.distances.precomputed import check_distances
from arrayclust.distances.prepared import learn_points, learn_table_points, more_points
from arrayclust.distances.table import stack_tables
from arrayclust.distances.text_rows import read_texts

_FEW_ROWS, _MANY_ROWS = 8, 1024


@takes_tensors
def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: MetricLike = "euclidean",
    *,
    ensure_all_finite: bool | str = True,
    xp: XpLike = None,
    n_jobs: int | None = None,
    **metric_params: Any,
) -> Array:
    """The distance from each row of `X` to each row of `Y`.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n, n_features)
        With ``"gower"`` and ``"hamming"``, columns may hold text and categories. So they may with
        a function, for which `X` can also be a list of strings.
    Y : array-like, sparse matrix or data frame of shape (m, n_features), optional
        By default `X`; the result is then exactly symmetric, with zeros on the diagonal.
    metric : str or callable, default="euclidean"
        ``"euclidean"``, ``"sqeuclidean"``, ``"manhattan"``, ``"chebyshev"``, ``"minkowski"``,
        ``"cosine"``, ``"correlation"``, ``"seuclidean"``, ``"mahalanobis"``, ``"canberra"``,
        ``"braycurtis"``, ``"hamming"``, ``"jaccard"``, ``"dice"``, ``"sokalsneath"``,
        ``"rogerstanimoto"``, ``"haversine"`` (radians), ``"geo_km"`` (degrees in, kilometres out),
        ``"gower"``, ``"precomputed"``, or a symmetric function of two rows. Latitude comes before
        longitude, unless a frame's column names say otherwise.
    ensure_all_finite : bool or str, default=True
        Ignored: only ``"gower"`` takes NaN, and no metric takes infinity.
    xp : module, str or None, default=None
        Where to compute: an array library, ``"auto"``, or None for where `X` is.
    n_jobs : int, optional
        The number of threads; by default, every usable CPU.
    **metric_params
        ``p`` and the column weights ``w`` for Minkowski's family; ``kinds`` and ``weights`` for
        ``"gower"``, which takes its ranges from `X` and `Y` together; anything for a function.
        ``V`` for ``"seuclidean"`` and ``VI`` for ``"mahalanobis"`` are by default those of `X`.

    Returns
    -------
    array of shape (n, m)
        float32 if the input is, otherwise float64.

    Examples
    --------
    >>> import pandas as pd
    >>> from arrayclust import pairwise_distances
    >>> pairwise_distances([[0, 0], [3, 4]])
    array([[0., 5.],
           [5., 0.]])
    >>> people = pd.DataFrame({"age": [20, 30, 60], "town": ["Oslo", "Rome", None]})
    >>> pairwise_distances(people, metric="gower")[0]
    array([0.   , 0.625, 1.   ])
    """
    if is_dask(X) or is_dask(Y):
        raise dask_refusal("X" if is_dask(X) else "Y")
    input_device = backend_of(X)
    backend = resolve_backend(xp, input_device)
    Y = None if Y is X else Y
    name, _, params = parse_metric(metric, metric_params, None)
    with thread_limit(n_jobs), on_input_device(X), suggesting(GOWER_ADVICE):
        if name == "precomputed":
            X = in_row_order(X, learn_labels(X)) if Y is None else X
            return check_distances(X, square=Y is None)[0]
        if Y is not None:
            _check_same_columns(X, Y, name)
        if name not in ("gower", "hamming", "callable", *SPHERE_RADII) and not params:
            X, Y = _as_array(X, "X"), _as_array(Y, "Y")
        if Y is not None and not params and (matrix := _query(X, Y, backend, name)) is not None:
            return matrix.astype("float32") if _is_narrow(X) and _is_narrow(Y) else matrix
        targets: Points | None
        mixed = name == "hamming" and Y is not None and not (holds_numbers(X) and holds_numbers(Y))
        if mixed or (name == "gower" and Y is not None):
            sources, targets = _stacked(X, Y, backend, name, params)
        else:
            prepared = learn_points(X, None, backend, metric, metric_params, sparse=True)
            backend = prepared.rows.backend
            sources = prepared.whole()
            targets = None if Y is None else _prepare_second(Y, backend, prepared.state)
        narrow = _is_narrow(X) and (Y is None or _is_narrow(Y))
        n, m = len(sources), len(sources if targets is None else targets)
        for place in (backend, input_device):
            require_memory(
                n * m * (4 if narrow else 8),
                f"A {n:,} x {m:,} distance matrix",
                "Pass metric= to the estimator or index instead: they need no matrix.",
                place,
            )
        dtype = backend.xp.float32 if narrow else backend.xp.float64
        return input_device.put(distances_between(sources, targets, dtype, exact=False))


def _check_same_columns(X: Any, Y: Any, metric: str) -> None:
    widths = _width(X, "X", metric), _width(Y, "Y", metric)
    if widths[0] != widths[1]:
        raise ValueError("X has {} columns, but Y has {}.".format(*widths))
    if metric in SPHERE_RADII:
        orders = [named_order(frame_names(side)) for side in (X, Y)]
        if all(orders):
            return
        if min(orders) < 0:
            named, other = "XY" if orders[0] else "YX"
            raise ValueError(
                f"The columns of {named} are longitude, then latitude, but those of {other} do not "
                "say which is which. Name them too, or put the latitude first in both."
            )
    first, second = as_frame(X), as_frame(Y)
    if first is None or second is None:
        return
    # Unrelated names, such as pickup and drop-off coordinates, are matched by position.
    places = {name: position for position, name in enumerate(second.columns)}
    for position, name in enumerate(first.columns):
        if places.get(name, position) != position:
            raise ValueError(f"Column {name!r} is in different places in X and Y. Reorder them.")


def _width(X: Any, name: str, metric: str) -> int:
    if metric == "callable" and (texts := read_texts(X)) is not None:
        return texts[:1].size
    return as_table(X, name).shape[1]


def _as_array(X: Any, name: str) -> Any:
    """A frame's numbers, read once. Anything else is left as it is."""
    return numeric_matrix(X, name) if hasattr(X, "columns") else X


def _query(X: Any, Y: Any, backend: Backend, name: str) -> Array | None:
    """The matrix if one array has so few rows that preparing the other is most of the job."""
    if not all(isinstance(side, np.ndarray) and holds_numbers(side) for side in (X, Y)):
        return None
    few, many = sorted([X, Y], key=len)
    if len(few) > _FEW_ROWS or len(many) < _MANY_ROWS:
        return None
    placed = backend.put(check_matrix(few, finite=False))
    return distances_to_few(many, placed, name, transposed=few is X)


def _stacked(
    X: Any, Y: Any, backend: Backend, name: str, params: dict[str, Any]
) -> tuple[Points, Points]:
    upper = read_cells(X)
    table = stack_tables(upper, read_cells(Y, "Y"))
    points = learn_table_points(table, None, backend, backend, name, params).whole()
    n = len(upper[0].values)
    return points[:n], points[n:]


def _prepare_second(Y: Any, backend: Backend, state: dict[str, Any]) -> Points:
    try:
        return more_points(Y, None, backend, state).whole()
    except (TypeError, ValueError) as error:
        error.add_note("The fault is in the second argument, Y.")
        raise


def _is_narrow(X: Any) -> bool:
    if (frame := as_frame(X)) is not None:
        return all(dtype == nw.Float32 for dtype in frame.schema.values())
    input_device = backend_of(X)
    return (
        hasattr(X, "dtype")
        and holds_numbers(X)
        and float_dtype(X, input_device) == input_device.xp.float32
    )
