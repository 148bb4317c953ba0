"""From the user's data and ``metric`` to points that kernels can measure."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import issparse

from arrayclust._core.as_rows import as_rows
from arrayclust._core.backend import HOST, Array, Backend, backend_of, is_dask, to_host
from arrayclust._core.inputs import check_weights, refuse_non_finite
from arrayclust._core.params import ParameterError
from arrayclust._core.rows import Block, Rows
from arrayclust.distances import embedding, gower
from arrayclust.distances.by_name import frame_names, in_column_order, in_row_order, learn_labels
from arrayclust.distances.cells import Cells, holds_numbers, read_cells, take_cells
from arrayclust.distances.metric import FLAG_AGREEMENTS, PRECOMPUTED, SPHERE_RADII, Metric
from arrayclust.distances.names import OVERLAPS, WHITENED, MetricLike, parse_metric
from arrayclust.distances.points import (
    AsPoints,
    CsrRows,
    MatrixPoints,
    Points,
    SparsePoints,
    TextPoints,
)
from arrayclust.distances.precomputed import check_distances
from arrayclust.distances.preparation import largest_magnitude
from arrayclust.distances.sparse import (
    checked_csr,
    densified,
    narrowed_sparse,
    sparse_points,
    stays_sparse,
)
from arrayclust.distances.table import (
    LARGEST,
    Column,
    encode_table,
    learn_categories,
    learn_table,
    narrow_columns,
)
from arrayclust.distances.text_rows import as_arguments, numbered, read_texts, takes_strings
from arrayclust.distances.whitening import learn_whitening

State: TypeAlias = dict[str, Any]
"""What a metric has learnt from the fitted rows, as plain data that a model stores."""

_SQUARABLE = 1e150
_SCALED = "X, as the metric scales it,"


class Prepared(NamedTuple):
    """The points as `rows`, the `metric` between them, and the plain `state` that prepares more.

    Rows hold floats: coordinates, or else indices. `as_points` makes a block of them into points.
    """

    rows: Rows
    metric: Metric
    state: State
    as_points: AsPoints

    def whole(self) -> Points:
        """All points at once, for algorithms that need random access."""
        return self.as_points(self.rows.whole().X)

    def map(self, kernel: Callable[..., Array], *args: Any) -> Array:
        """`Rows.map`, with each block as points."""
        return self.rows.map(_on_points, self.as_points, kernel, *args)

    def to_store(self) -> Array:
        """All rows, for a model to keep. They are copied only if they are the user's memory."""
        X = self.rows.whole().X
        is_shared = self.is_plain and not self.rows.are_copied
        return self.rows.backend.xp.asarray(X, copy=True) if is_shared else X

    def targets(self, stored: Array) -> Points:
        """The points that a model has `stored`, as the targets of these."""
        placed = self.rows.backend.put(stored)
        if "sparse" in self.state:
            return stored_points(placed, self.state)
        return self.as_points(placed)

    @property
    def is_plain(self) -> bool:
        """Whether the points are the user's own rows, as floats."""
        coded = not self.state.keys().isdisjoint(["columns", "sparse", "texts"])
        return not (coded or self.metric is PRECOMPUTED or _is_embedded(self.state))


def _on_points(
    block: Block, as_points: AsPoints, kernel: Callable[..., Array], *args: Any
) -> Array:
    return kernel(as_points(block.X), *args)


def _prepared(rows: Rows, state: State, texts: list[Any] | None = None) -> Prepared:
    metric = fitted_metric(state)
    if texts is None:
        return Prepared(rows, metric, state, partial(Points, metric=metric))
    texts = as_arguments(texts, state["strings"])
    return Prepared(rows, metric, state, partial(TextPoints, metric=metric, texts=texts))


def learn_points(
    X: Any,
    sample_weight: Any,
    backend: Backend,
    metric: MetricLike,
    params: Any = None,
    p: float | None = None,
    *,
    incomplete: bool = False,
    infinite: bool = False,
    directed: bool = False,
    sparse: bool = False,
    empty: bool = False,
) -> Prepared:
    """Check `X`, learn what the metric needs from it, and prepare its rows on `backend`.

    With `incomplete`, a precomputed matrix may lack pairs or hold infinity; with `infinite`, only
    the latter; with `directed`, it need not be symmetric. With `sparse`, the rows may be sparse;
    they can then be `SparsePoints`, which have no coordinates. With `empty`, a row of gaps gets
    weight zero under "gower".
    """
    name, order, params = parse_metric(metric, params, p)
    state: State = {"name": name, "p": order}
    if name == "precomputed":
        state |= {"incomplete": incomplete, "infinite": infinite, "directed": directed}
        state |= learn_labels(X)
        return _numbered(X, sample_weight, backend, state, square=True)
    if sparse and issparse(X) and not stays_sparse(X, name):
        X = densified(X)
    if name == "gower" or (name == "hamming" and not holds_numbers(X)):
        if is_dask(X):
            raise TypeError(
                f"metric={name!r} learns a mixed table in one process, so it cannot be fitted on "
                "Dask input. Fit on a sample: predict then takes all of it."
            )
        table = read_cells(X)
        return learn_table_points(table, sample_weight, backend, backend_of(X), name, params, empty)
    if name == "callable":
        state |= {"function": metric, "params": params}
        if (texts := read_texts(X)) is not None:
            points, state["texts"] = numbered(texts, [])
            state["strings"] = takes_strings(texts, partial(state["function"], **params))
            return _prepared(as_rows(points, sample_weight, backend), state, state["texts"])
    elif name in SPHERE_RADII:
        state["latitude_first"] = embedding.latitude_first(frame_names(X))
    elif name in WHITENED:
        state |= {"name": "euclidean", "p": 2.0}
        rows = _embedded(X, sample_weight, backend, state, fit=True).rows
        key = "V" if "V" in params and "VI" not in params else WHITENED[name]
        given = in_column_order(params.get(key), X, key)
        state["whitening"] = learn_whitening(rows, name, given, key)
    elif params.get("w") is not None:
        state["factors"] = _stretch_factors(in_column_order(params["w"], X, "w"), order)
    if sparse and issparse(X):
        return _sparse(X, sample_weight, state, fit=True)
    return _embedded(X, sample_weight, backend, state, fit=True)


def more_points(X: Any, sample_weight: Any, backend: Backend, state: State) -> Prepared:
    """New rows, as sources whose targets are points that were prepared with `state`."""
    if state["name"] == "precomputed":
        return _numbered(X, sample_weight, backend, state, square=False)
    if "sparse" in state:
        return _sparse(X, sample_weight, state, fit=False)
    if "texts" in state:
        if (texts := read_texts(X)) is None:
            raise ValueError("The metric function was fitted on text, but these rows hold none.")
        points, known = numbered(texts, state["texts"])
        return _prepared(as_rows(points, sample_weight, backend), state, known)
    if issparse(X):
        X = densified(X)
    if "columns" in state:
        codes = table_codes(X, state["columns"])
        return _coded(codes, sample_weight, backend, backend_of(X), state)
    return _embedded(X, sample_weight, backend, state, fit=False)


def finite_rows(X: Any) -> Rows:
    """The user's dense rows, checked, where they live."""
    rows = as_rows(X, None, backend_of(X), finite=False)
    rows.require(_finite_magnitude)
    return rows


def table_codes(X: Any, columns: list[Column]) -> Array:
    """A table's cells as float64 codes, on the host. They are lazy if the table is."""
    if is_dask(X):
        from arrayclust._core.dask.inputs import encode_chunks

        return encode_chunks(X, table_codes, columns)
    return encode_table(read_cells(X), columns)


def original_rows(X: Any, prepared: Prepared, indices: np.ndarray) -> Array | None:
    """These rows as the user gave them, on the input's device; None if `X` holds distances."""
    input_device = prepared.rows.input_device
    if prepared.metric.name == "precomputed":
        return None
    if issparse(X):
        return densified(X.tocsr()[indices])
    if "texts" in prepared.state:
        numbers = to_host(prepared.rows.take(indices))[:, 0].astype(np.intp)
        return np.array(prepared.state["texts"], object)[numbers]
    if "columns" in prepared.state and not holds_numbers(X):
        return take_cells(X, indices)
    rows = prepared.rows
    if _is_embedded(prepared.state) or "columns" in prepared.state:
        rows = as_rows(X, None, input_device, finite=False)
    return input_device.put(rows.take(indices))


def fitted_metric(state: State) -> Metric:
    """The metric between points that were prepared with `state`."""
    name = state["name"]
    if name == "gower":
        return Metric(name, terms=gower.terms(state["columns"], to_host(state["weights"])))
    function = partial(state["function"], **state["params"]) if name == "callable" else None
    return Metric(name, None if "sparse" in state else state["p"], function=function)


def stored_points(X: Array, state: State) -> Points:
    """The points that a model has stored, unless its metric is "precomputed"."""
    metric = fitted_metric(state)
    if "sparse" in state:
        rows = CsrRows(*state["sparse"])
        return SparsePoints(X, metric, rows=rows, n_columns=rows.columns.max(initial=0) + 1)
    if "texts" in state:
        return TextPoints(X, metric, texts=as_arguments(state["texts"], state["strings"]))
    return Points(X, metric)


def narrowed(state: State, points: Array) -> tuple[State, Array]:
    """A state that knows no more of the fitted rows than these `points`, and the points in it."""
    if "sparse" in state:
        kept = narrowed_sparse(state, to_host(points)[:, 0].astype(np.intp))
        return kept, np.arange(points.shape[0], dtype=np.float64)[:, None]
    if "texts" in state:
        rows = np.array(state["texts"], object)[to_host(points)[:, 0].astype(np.intp)]
        points, texts = numbered(rows, [])
        return state | {"texts": texts}, points
    if "columns" in state:
        columns, codes = narrow_columns(state["columns"], to_host(points))
        return state | {"columns": columns}, codes
    return state, points


def empty_rows(X: Any, prepared: Prepared) -> np.ndarray | None:
    """Marks the rows that have nothing to share with others, if the metric measures what is."""
    if (name := prepared.state["name"]) not in OVERLAPS:
        return None
    if "sparse" in prepared.state:
        return np.diff(checked_csr(X).indptr) == 0
    return np.concat(list(prepared.rows.each(_empty_points, name in ("cosine", "correlation"))))


def _empty_points(block: Block, are_directions: bool) -> np.ndarray:
    xp = backend_of(block.X).xp
    return to_host(block.X[:, -1] == 1 if are_directions else ~xp.any(block.X != 0, axis=1))


def learn_table_points(
    table: list[Cells],
    sample_weight: Any,
    backend: Backend,
    input_device: Backend,
    name: str,
    params: dict[str, Any],
    empty: bool = False,
) -> Prepared:
    """`learn_points` for a mixed table that has been read."""
    weights = check_weights(sample_weight, len(table[0].values))
    state: State = {"name": name, "p": None}
    if name == "hamming":
        state["columns"], codes = learn_categories(table)
        return _coded(codes, weights, backend, input_device, state)
    counted = None if weights is None else to_host(weights) > 0
    state["columns"], codes = learn_table(table, params.get("kinds"), counted)
    state["weights"] = gower.column_weights(params.get("weights"), table)
    rows, metric, *_ = prepared = _coded(codes, weights, backend, input_device, state)
    if empty:
        rows.exclude(gower.only_gaps, metric)
    if not (empty and rows.n_weighted):
        rows.require(gower.refuse_empty_rows, metric)
    return prepared


def _coded(
    codes: Array, sample_weight: Any, backend: Backend, input_device: Backend, state: State
) -> Prepared:
    placed = codes if is_dask(codes) else input_device.put(codes)
    rows = as_rows(placed, sample_weight, backend, finite=state["name"] != "gower")
    return _prepared(rows, state)


def _numbered(
    X: Any, sample_weight: Any, backend: Backend, state: State, *, square: bool
) -> Prepared:
    takes = {key: state.get(key, False) for key in ("incomplete", "infinite", "directed")}
    matrix, has_gaps = check_distances(in_row_order(X, state), square=square, compact=True, **takes)
    if square:
        state["unreachable"] = has_gaps
    numbers = backend_of(matrix).put(np.arange(matrix.shape[0], dtype=np.float64)[:, None])
    matrix = matrix if issparse(matrix) else backend.put(matrix)
    rows = as_rows(numbers, sample_weight, backend, finite=False)
    return Prepared(rows, PRECOMPUTED, state, partial(MatrixPoints, matrix=matrix, square=square))


def _sparse(X: Any, sample_weight: Any, state: State, *, fit: bool) -> Prepared:
    matrix = checked_csr(X)
    if scaled := "factors" in state:
        _check_factors(state["factors"], matrix.shape[1])
        matrix.data *= state["factors"][matrix.indices]
    largest = float(np.abs(matrix.data).max(initial=0))
    is_tiny = fit and 0 < largest < 1 / _SQUARABLE
    if state["name"].endswith("euclidean") and (is_tiny or largest > _SQUARABLE):
        raise _unsquarable(largest, scaled)
    numbers = np.arange(matrix.shape[0], dtype=np.float64)[:, None]
    rows = as_rows(backend_of(X).put(numbers), sample_weight, HOST, finite=False)
    as_points = sparse_points(matrix, state, fit=fit)
    return Prepared(rows, fitted_metric(state), state, as_points)


def _is_embedded(state: State) -> bool:
    named = state["name"] in ("cosine", "correlation", *FLAG_AGREEMENTS, *SPHERE_RADII)
    return named or "factors" in state or "whitening" in state


def _embedded(X: Any, sample_weight: Any, backend: Backend, state: State, *, fit: bool) -> Prepared:
    name, metric = state["name"], fitted_metric(state)
    if not _is_embedded(state):
        rows = as_rows(X, sample_weight, backend, finite=False)
        rows = rows.widened() if name == "callable" else rows
        require_in_range(rows, metric, fit=fit, scaled=False)
        return _prepared(rows, state)
    given = finite_rows(X)
    if name in SPHERE_RADII:
        embedding.require_two_columns(given.n_columns, name)
        # New rows without telling names have the fitted order, as do all for older models.
        order = "latitude_first" in state and embedding.named_order(frame_names(X))
        swapped = order < 0 if order else not state.get("latitude_first", True)
        points = given.map(embedding.on_sphere, name == "geo_km", swapped)
    elif name in FLAG_AGREEMENTS:
        points = given.map(embedding.as_flags)
    elif "whitening" in state:
        points = given.map(embedding.whitened, *map(to_host, state["whitening"]))
    elif "factors" in state:
        _check_factors(state["factors"], given.n_columns)
        points = given.map(embedding.stretched, state["factors"])
    else:
        points = given.map(embedding.directions, name == "correlation")
    rows = as_rows(points, sample_weight, backend, finite=False)
    if "whitening" in state or "factors" in state:
        require_in_range(rows, metric, fit=fit, scaled=True)
    elif fit:
        rows.keep()
    return _prepared(rows, state)


def require_in_range(rows: Rows, metric: Metric, *, fit: bool, scaled: bool) -> None:
    """Refuse points whose distances leave float64. Those of a fit are kept for more passes."""
    if not fit:
        rows.require(_largest_magnitude, metric, scaled)
        return
    rows.keep()
    largest = max(rows.each(_largest_magnitude, metric, scaled))
    if metric.is_euclidean and 0 < largest < 1 / _SQUARABLE:
        raise _unsquarable(largest, scaled)


def _finite_magnitude(block: Block) -> float:
    if not math.isfinite(largest := largest_magnitude(block.X)):
        refuse_non_finite(block.X, first_row=block.start)
    return largest


def _largest_magnitude(block: Block, metric: Metric, scaled: bool) -> float:
    largest = largest_magnitude(block.X) if scaled else _finite_magnitude(block)
    if metric.is_euclidean and not largest <= _SQUARABLE:
        raise _unsquarable(largest, scaled)
    if largest > LARGEST and metric.name not in ("hamming", "callable"):
        name = _SCALED if scaled else "X"
        raise ValueError(f"Sums of distances overflow, as {name} reaches {largest:.3g}. Rescale X.")
    if metric.name == "braycurtis":
        embedding.refuse_negative(block)
    return largest


def _unsquarable(largest: float, scaled: bool) -> ValueError:
    return ValueError(
        f"The largest magnitude in {_SCALED if scaled else 'X'} is {largest:.3g}, whose square "
        "does not fit in float64. Rescale X."
    )


def _check_factors(factors: np.ndarray, n_columns: int) -> None:
    if len(factors) != n_columns:
        raise ValueError(f"w has {len(factors)} entries for {n_columns} columns.")


def _stretch_factors(w: Any, order: Any) -> np.ndarray:
    weights = to_host(w)
    numbers = weights.ndim == 1 and weights.dtype.kind in "biuf"
    if not (numbers and np.all(np.isfinite(weights) & (weights >= 0))):
        raise ParameterError("w", "one finite weight per column, none of them negative", w)
    return np.where(weights > 0, weights.astype(np.float64) ** (1 / order), 0)
