"""Learns what the columns of a mixed table are, and codes rows as numbers accordingly."""

import re
from collections.abc import Mapping
from datetime import time
from typing import Any, NotRequired, TypedDict

import numpy as np

from arrayclust._core.params import ParameterError, check_choice
from arrayclust.distances.cells import Cells, level_order, look_up, plain, trimmed
from arrayclust.distances.misread_text import check_text, is_free_text, refuse_other_case
from arrayclust.distances.times import from_local, plain_zone, printed_seconds

KINDS = ("numeric", "ordered", "nominal", "boolean", "asymmetric")
UNSEEN = -1.0
# Beyond this, sums of differences may overflow.
LARGEST = 1e290
FLAGS = {
    **dict.fromkeys([0, "0", "false", "f", "no", "n"], 0.0),
    **dict.fromkeys([1, "1", "true", "t", "yes", "y"], 1.0),
}


class Column(TypedDict):
    """What was learnt of a column, as plain data.

    Its codes are the numbers themselves (dates are seconds since 1970), 0 and 1 for flags, and
    positions in `levels` for ordered and nominal values. `low` and `high` bound the codes seen.
    A column of times says whether it is a `clock`, and may have a `zone` or a `period`. Where
    only text made a column nominal, a new level in `doubtful_case` is refused.
    """

    name: str | int
    kind: str
    levels: list[Any]
    low: float
    high: float
    clock: NotRequired[bool]
    zone: NotRequired[str | float]
    period: NotRequired[str]
    doubtful_case: NotRequired[bool]


def learn_table(
    table: list[Cells], kinds: Any = None, counted: np.ndarray | None = None
) -> tuple[list[Column], np.ndarray]:
    """The columns of `table`, and its codes. Only the rows in the mask `counted` set the ranges."""
    check_text(table, kinds := per_column("kinds", kinds, table))
    columns = []
    codes = np.empty((len(table[0].values), len(table)))
    for c, (cells, kind) in enumerate(zip(table, kinds, strict=True)):
        column = learn_column(cells, kind, counted)
        codes[:, c] = values = encode_column(cells, column)
        seen = values if counted is None else values[counted]
        if (seen := seen[~np.isnan(seen)]).size:
            column["low"], column["high"] = float(seen.min()), float(seen.max())
        columns.append(column)
    return columns, codes


def learn_categories(table: list[Cells]) -> tuple[list[Column], np.ndarray]:
    """`learn_table` for Hamming's distance, under which every column is nominal and has no gaps."""
    columns, codes = learn_table(table, ["nominal"] * len(table))
    for cells, column in zip(table, columns, strict=True):
        if cells.blank:
            raise ValueError(
                f"Column {cells.name!r} has a blank, {cells.blank[1]!r}, in row {cells.blank[0]}, "
                "which is a gap. Give it a word of its own, or use metric='gower'."
            )
        if cells.is_text and not is_free_text(cells):
            refuse_other_case(cells, [], takes_kinds=False)
            column["doubtful_case"] = True
    return columns, codes


def encode_table(table: list[Cells], columns: list[Column]) -> np.ndarray:
    """The float64 codes of `table`: NaN in the gaps, `UNSEEN` for a new nominal value."""
    for cells, column in zip(table, columns, strict=True):
        if cells.is_text and column.get("doubtful_case"):
            refuse_other_case(cells, column["levels"])
    return np.column_stack([encode_column(*pair) for pair in zip(table, columns, strict=True)])


def narrow_columns(columns: list[Column], codes: np.ndarray) -> tuple[list[Column], np.ndarray]:
    """What is needed of `columns` to measure new rows against these `codes`, and their new codes.

    A level that none of them has differs from all, as a new one does, so it goes. Of the least and
    greatest value, which are some row's own, only the difference stays.
    """
    narrowed, codes = [], codes.copy()
    for values, column in zip(codes.T, columns, strict=True):
        narrowed.append(column := column.copy())
        column["low"], column["high"] = 0.0, column["high"] - column["low"]
        if column["kind"] == "nominal" and (levels := column["levels"]):
            known = ~np.isnan(values)
            used, values[known] = np.unique(values[known], return_inverse=True)
            column["levels"], column["high"] = [levels[int(code)] for code in used], 0.0
    return narrowed, codes


def stack_tables(upper: list[Cells], lower: list[Cells]) -> list[Cells]:
    """The rows of `upper`, then those of `lower`."""
    stacked = []
    for first, second in zip(upper, lower, strict=True):
        known = [cells for cells in (first, second) if not np.isnan(cells.values).all()] or [first]
        if len({cells.levels is None for cells in known}) > 1:
            raise ValueError(
                f"Column {first.name!r} holds numbers in one table, text in the other."
            )
        like, exact, levels = known[0], None, None
        if like.levels is None:
            zones = (plain_zone(cells.zone, cells.values) for cells in known if cells.zone)
            zone = next(zones, None)
            values = np.concat([_numbers(first, zone), _numbers(second, zone)])
            if any(cells.exact is not None for cells in known):
                exact = _stack_exact(first, second)
        else:
            levels = list(dict.fromkeys(level for cells in known for level in cells.levels or []))
            values = np.concat([positions(first, levels), positions(second, levels)])
        blank = first.blank or second.blank
        stacked.append(
            like._replace(name=first.name, values=values, levels=levels, exact=exact, blank=blank)
        )
    return stacked


def _stack_exact(*parts: Cells) -> np.ndarray:
    arrays = [cells.values if cells.exact is None else cells.exact for cells in parts]
    # Unlike types would meet in float64.
    return np.concat(arrays, dtype=None if arrays[0].dtype == arrays[1].dtype else object)


def per_column(parameter: str, given: Any, table: list[Cells]) -> list[Any]:
    """One setting or None per column, from a list or from a dict by name or position."""
    names = [cells.name for cells in table]
    settings: list[Any] = [None] * len(names)
    if hasattr(given, "keys"):
        given = dict(given)
    if isinstance(given, Mapping):
        for key, setting in given.items():
            if key not in names and key not in range(len(names)):
                raise ValueError(f"{parameter} names the column {key!r}, but X has only {names}.")
            settings[names.index(key) if key in names else int(key)] = setting
    elif given is not None:
        if isinstance(given, str) or not hasattr(given, "__len__") or len(given) != len(names):
            expected = f"a dict by column, or a list of {len(names)} entries"
            raise ParameterError(parameter, expected, given)
        settings = list(given)
    return settings


def learn_column(cells: Cells, kind: Any, counted: np.ndarray | None = None) -> Column:
    """The kind and levels of one column, without its range."""
    levels: list[Any] = []
    is_guess = kind is None and cells.is_text
    if isinstance(kind, list | tuple | np.ndarray):
        kind, levels = "ordered", list(dict.fromkeys(trimmed(plain(level)) for level in kind))
    else:
        kind = cells.kind if kind is None else check_choice(f"kinds[{cells.name!r}]", kind, KINDS)
        if kind == "ordered" and cells.kind == "nominal":
            raise ValueError(
                f"The values of column {cells.name!r} have no known order. List them from low to "
                f"high instead: kinds={{{cells.name!r}: ['low', 'middle', 'high']}}."
            )
        if kind in ("ordered", "nominal"):
            codes, levels = cells.as_codes()
            if kind == "ordered" and cells.levels is None and counted is not None:
                ranks = np.unique(codes[counted & ~np.isnan(codes)]).astype(np.intp)
                levels = [levels[rank] for rank in ranks] if _ascend(levels) else levels
        if kind == "nominal":
            levels = sorted(levels, key=level_order)
    column = Column(name=cells.name, kind=kind, levels=levels, low=0.0, high=0.0)
    if is_guess and not is_free_text(cells):
        column["doubtful_case"] = True
    if cells.time is not None:
        column["clock"] = cells.time is time
    if cells.zone is not None:
        column["zone"] = plain_zone(cells.zone, cells.values)
    if cells.period is not None:
        column["period"] = cells.period
    return column


def positions(cells: Cells, levels: list[Any]) -> np.ndarray:
    """Each row's place in `levels`, or `UNSEEN`, or NaN for a gap."""
    position = {level: i for i, level in enumerate(levels)}
    codes, found = cells.as_codes()
    places = [position.get(level, UNSEEN) for level in found]
    if missed := [at for at, place in enumerate(places) if place == UNSEEN]:
        # A file's reader makes numbers of the codes in one batch, and text of those in the next.
        by_text = {str(trimmed(level)): i for level, i in position.items()}
        numbers = any(not isinstance(found[at], str) for at in missed)
        by_number = {_code(level): i for level, i in position.items()} if numbers else {}
        for at in missed:
            others = position if isinstance(level := found[at], str) else by_number
            places[at] = by_text.get(str(level), others.get(_code(level), UNSEEN))
    return look_up(codes, places)


def _code(level: Any) -> Any:
    """The number that a level spells, or else the level."""
    if isinstance(level, str) and re.fullmatch(r"-?\d{1,30}(\.\d+)?", level):
        return float(level) if "." in level else int(level)
    return level


def encode_column(cells: Cells, column: Column) -> np.ndarray:
    """The codes of one column."""
    kind, levels = column["kind"], column["levels"]
    if kind == "nominal":
        return positions(cells, levels)
    if kind == "ordered":
        if cells.levels is None and levels and _ascend(levels):
            return np.interp(cells.values, levels, range(len(levels)))
        values = positions(cells, levels)
        _refuse(cells, values == UNSEEN, f"one of its ordered levels, {levels}")
        return values
    if kind == "numeric":
        values = _numbers(cells, column.get("zone"))
        if cells.levels is not None:
            values = look_up(values, (_number(level, column) for level in cells.levels))
        if "clock" in column:
            _refuse(cells, np.isinf(values), "a time, as at fit. Convert the column from text")
        _refuse(cells, np.abs(values) > LARGEST, f"a finite number (up to {LARGEST}) or a gap")
        return values
    codes, found = cells.as_codes()
    words = (level.lower() if isinstance(level, str) else level for level in found)
    values = look_up(codes, (FLAGS.get(word, UNSEEN) for word in words))
    _refuse(cells, values == UNSEEN, "a flag (True or False, 1 or 0, yes or no)")
    return values


def _ascend(levels: list[Any]) -> bool:
    return not any(isinstance(level, str | bytes) for level in levels) and levels == sorted(levels)


def _numbers(cells: Cells, zone: str | float | None) -> np.ndarray:
    """The values, with dates that have no zone of their own read on the clocks of `zone`."""
    if zone is not None and cells.time is np.datetime64 and cells.zone is None:
        return from_local(cells.values, zone)
    return cells.values


def _number(level: Any, column: Column) -> float:
    """Text as a number of this column, or else infinity."""
    try:
        if column.get("clock") or "period" in column:  # as centers show them
            return printed_seconds(str(level), column.get("period"))
        return np.inf if "clock" in column else float(level)
    except ValueError:
        return np.inf


def _refuse(cells: Cells, wrong: np.ndarray, expected: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        value = cells.values[row].item()
        found = value if cells.levels is None else cells.levels[int(value)]
        raise ValueError(f"Column {cells.name!r} has {found!r} in row {row}; expected {expected}.")
