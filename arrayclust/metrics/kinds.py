"""Which columns tables and pictures show as quantities, and which as categories."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from arrayclust._core.backend import to_host
from arrayclust._core.inputs import as_frame
from arrayclust._core.params import check_choice
from arrayclust.distances import TableEncoder
from arrayclust.distances.cells import Cells, look_up, read_cells
from arrayclust.distances.misread_text import FEW, check_text
from arrayclust.distances.raw_table.choices import Choices
from arrayclust.distances.raw_table.identifiers import are_whole, identifies, named_as
from arrayclust.distances.raw_table.levels import as_flags, folded, known_order, level_weights
from arrayclust.distances.raw_table.matrix import planned_codes
from arrayclust.distances.raw_table.plan import Plan, plan_table
from arrayclust.distances.raw_table.spelled import read_spelled
from arrayclust.distances.selection import column_names, find_columns, take_columns
from arrayclust.distances.table import KINDS, encode_column, learn_column, learn_table, per_column
from arrayclust.metrics.models import front_steps, is_model, last_step, metric_of

# The user has vouched for the column, and its type says how to show it.
_AS_READ = object()
# The column holds the labels, or the model's encoder found that it only names the rows.
_LABELS, _NAMES_ROWS = object(), object()
# The encoder was told to leave the column out, or found it constant. It is never refused.
_UNUSED = object()
_PROBED_ROWS = 2000


class _Planned(NamedTuple):
    plan: Plan


def read_columns(X: Any, positions: list[int], kinds: dict[int, Any]) -> list[Cells]:
    """These columns, given the `chosen_kinds`. Text that can be read in several ways is refused."""
    names = column_names(X)
    X = X if positions == list(range(len(names))) else take_columns(X, positions)
    read = read_cells(X.toarray() if issparse(X) else X)
    return [
        _read(cells._replace(name=names[at]), kinds.get(at), is_alone=len(names) == 1)
        for at, cells in zip(positions, read, strict=True)
    ]


def _read(cells: Cells, kind: Any, *, is_alone: bool) -> Cells:
    if kind is None and cells.kind == "numeric" and cells.levels is None and not is_alone:
        return cells
    if isinstance(kind, _Planned):
        return _as_planned(cells, kind.plan)
    if kind is _LABELS or kind is _NAMES_ROWS:
        kind = _AS_READ
    elif kind is None or kind is _UNUSED:
        # One column out of several is no sign of a wrong separator.
        others = [Cells("", "numeric", np.empty(0))] * (not is_alone)
        try:
            check_text([cells, *others], [None] * (1 + len(others)))
        except ValueError:
            with suppress(ValueError):
                plan = plan_table([cells], [Choices()], None, True, "nan")[0]
                if "spelling" in plan or _case_merged(cells) is not cells:
                    return _as_planned(cells, plan)
            if kind is None:
                raise
        kind = _AS_READ
        if cells.kind == "nominal" and len(levels := cells.levels or []) <= 2 * FEW:
            order = known_order(levels) or []
            kind = order if len(order) == len(levels) > 0 else kind
    return _as_kind(cells, kind)


def _as_planned(cells: Cells, plan: Plan) -> Cells:
    """The column as a `TableEncoder` read it, but with its rare levels and its own units."""
    if plan["kind"] == "ordered":
        return Cells(cells.name, "ordered", planned_codes(cells, plan), plan["levels"])
    if cells.levels is not None and "spelling" in plan:
        cells = read_spelled(cells, plan["spelling"])
    elif plan.get("is_yes_or_no") and len(cells.levels or []) > 2:
        cells = as_flags(cells)
    elif plan.get("fold"):
        cells = _case_merged(cells)
    return _as_kind(cells, "nominal" if plan["kind"] == "nominal" else None)


def _case_merged(cells: Cells) -> Cells:
    """Levels that differ only in case go under their usual spelling."""
    if cells.levels is None or len({*map(folded, cells.levels)}) == len(cells.levels):
        return cells
    levels = list(level_weights(cells, None, fold=True))
    places = {folded(level): at for at, level in enumerate(levels)}
    codes = look_up(cells.values, [places[folded(level)] for level in cells.levels])
    return cells._replace(values=codes, levels=levels)


def used_positions(X: Any, kinds: dict[int, Any]) -> list[int]:
    """Given the `chosen_kinds`, all columns but the labels and those known to name the rows."""
    given = map(kinds.get, range(X.shape[1]))
    return [at for at, kind in enumerate(given) if kind is not _LABELS and kind is not _NAMES_ROWS]


def naming_positions(kinds: dict[int, Any]) -> list[int]:
    """The columns in which the model's encoder found identifiers or free text."""
    return [at for at, kind in kinds.items() if kind is _NAMES_ROWS]


def is_identifier(cells: Cells, kind: Any = None) -> bool:
    """Whether a column of this chosen `kind` names the rows, and so explains no cluster."""
    if isinstance(cells.name, int) and cells.levels is None:
        return False  # an array of numbers holds measurements
    if kind is not None and kind is not _UNUSED:
        return kind is _NAMES_ROWS
    if cells.levels is None and named_as(cells.name) is None:
        if cells.values.item(0) % 1 > 0:
            return False
        some = cells.values[:: 1 + len(cells.values) // _PROBED_ROWS]
        some = some[~np.isnan(some)]
        if not are_whole(some) or len(np.unique(some)) < 0.9 * len(some):
            return False
    return identifies(cells, slice(None)) is not None


def infinity_refusal(name: str | int, X: Any) -> ValueError:
    is_square = X.shape[0] == X.shape[1] > 2
    other = " If X holds distances, pass the table that they came from." * is_square
    return ValueError(f"Column {name!r} holds infinity. Replace it with NaN, a gap.{other}")


def chosen_kinds(X: Any, labels: Any, kinds: Any) -> dict[int, Any]:
    """By position: the user's `kinds`, and then those of the model that stands for the `labels`."""
    found = _kinds_of_model(X, labels) | _kinds_of_encoder(X, labels) if is_model(labels) else {}
    found |= dict.fromkeys(_copies_of_labels(X, labels), _LABELS)
    if kinds is not None:
        found |= _by_position(kinds, column_names(X))
    if isinstance(labels, str):
        found[find_columns(column_names(X), labels)[0]] = _LABELS
    return found


def _copies_of_labels(X: Any, model: Any) -> list[int]:
    """The columns that were added to a frame since the fit, and hold the model's labels."""
    if not (is_model(model) and hasattr(model, "feature_names_in_")):
        return []
    if (frame := as_frame(X)) is None or not hasattr(last := last_step(model), "labels_"):
        return []
    fitted = set(model.feature_names_in_)
    added = (at for at, name in enumerate(frame.columns) if name not in fitted)
    return [
        at
        for at in added
        if frame[:, at].dtype.is_integer()
        and np.array_equal(frame[:, at].to_numpy(), to_host(last.labels_))
    ]


def encoder_of(model: Any) -> TableEncoder | None:
    """The encoder that prepared a raw table for this model or pipeline, if one did."""
    first = next(iter(front_steps(model)), None) or getattr(last_step(model), "encoder_", None)
    return first if isinstance(first, TableEncoder) and hasattr(first, "steps_") else None


def encoded_columns(X: Any, model: Any) -> dict[Any, Cells]:
    """By name, the columns that the model's encoder uses, as it reads them; none without one."""
    kinds = _kinds_of_encoder(X, model)
    positions = [at for at, kind in kinds.items() if isinstance(kind, _Planned)]
    return {cells.name: cells for cells in read_columns(X, positions, kinds)} if positions else {}


def _kinds_of_encoder(X: Any, model: Any) -> dict[int, Any]:
    if (encoder := encoder_of(model)) is None:
        return {}
    places = {name: at for at, name in enumerate(column_names(X))}
    if not hasattr(encoder, "feature_names_in_") and encoder.n_features_in_ != len(places):
        return {}  # nothing says which columns of X the model saw
    left_out = {"identifier": _NAMES_ROWS, "text": _NAMES_ROWS}
    return {
        places[plan["name"]]: (
            _Planned(plan) if plan["means"] else left_out.get(plan["kind"], _UNUSED)
        )
        for plan in encoder._plans
        if plan["name"] in places
    }


def _by_position(kinds: Any, names: list[Any]) -> dict[int, Any]:
    outline = [Cells(name, "numeric", np.empty(0)) for name in names]
    given = per_column("kinds", kinds, outline)
    return {position: kind for position, kind in enumerate(given) if kind is not None}


def _kinds_of_model(X: Any, whole: Any) -> dict[int, Any]:
    model = last_step(whole)
    metric, params = metric_of(model, width := getattr(model, "n_features_in_", 0))
    if metric != "gower" or params.get("kinds") is None:
        return {}
    names, fitted = column_names(X), list(getattr(model, "feature_names_in_", range(width)))
    if fitted == list(range(width)):
        if model is not whole or width != len(names):
            return {}  # nothing says which columns of X the model saw
        fitted = names
    return {
        names.index(fitted[position]): (
            kind if isinstance(kind, list) or str(kind) in ("numeric", "nominal") else _AS_READ
        )
        for position, kind in _by_position(params["kinds"], fitted).items()
        if fitted[position] in names
    }


def _as_kind(cells: Cells, kind: Any) -> Cells:
    """The column as plain quantities if its kind is "numeric", and otherwise with its levels."""
    if isinstance(kind, str):
        check_choice(f"kinds[{cells.name!r}]", kind, KINDS)
    if isinstance(kind, list) and cells.levels is not None:
        column = learn_column(cells, kind)
        return Cells(cells.name, "ordered", encode_column(cells, column), column["levels"])
    if (cells.kind if kind is None or kind is _AS_READ else str(kind)) != "numeric":
        shown = "ordered" if cells.kind == "ordered" else "nominal"
        return cells if cells.kind == "boolean" else Cells(cells.name, shown, *cells.as_codes())
    if cells.levels is None:
        return cells._replace(kind="numeric")
    return Cells(cells.name, "numeric", learn_table([cells], ["numeric"])[1][:, 0])
