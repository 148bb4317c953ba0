"""Decides what becomes of each column of a raw table, and says so in plain words."""

from collections.abc import Iterable
from datetime import time
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np

from arrayclust.distances.cells import Cells
from arrayclust.distances.misread_text import FEW, refuse_one_column
from arrayclust.distances.raw_table import amounts, identifiers
from arrayclust.distances.raw_table.choices import Choices
from arrayclust.distances.raw_table.levels import (
    are_flags,
    as_flags,
    common_levels,
    known_order,
    level_weights,
)
from arrayclust.distances.raw_table.spelled import (
    DATE_ORDERS,
    DECIMAL_MARKS,
    Spelling,
    learn_spelling,
)
from arrayclust.distances.table import Column, encode_column, learn_column
from arrayclust.distances.times import as_times

_SPELLINGS = {
    "decimal-point": "Read as numbers, from text.",
    "decimal-comma": "Read as numbers, from text with decimal commas.",
    "clock": "Read as times of day, from text.",
    "dates": "Read as dates, from text.",
    **{order: f"Read as dates, from text with the {order[:-6]} first." for order in DATE_ORDERS},
}


class Plan(TypedDict):
    """What becomes of a column, as plain data. One that is left out has no `means`.

    Its cells are coded by `column`, after their `spelling` is read; or as their place in `levels`,
    whatever their case if they `fold`. Codes go onto a `scale`, or else each has a column, with a
    last one for the rare levels if there are more `means` than levels. All is times `factor`.
    """

    name: str | int
    kind: str
    step: str
    means: list[float]
    levels: list[Any]
    factor: NotRequired[float]
    column: NotRequired[Column]
    spelling: NotRequired[Spelling]
    fold: NotRequired[bool]
    is_yes_or_no: NotRequired[bool]
    scale: NotRequired[amounts.Scale]


class _Job(NamedTuple):
    """The `weights` of the rows, those `rows` that are no copies, and the encoder's parameters."""

    weights: np.ndarray | None
    rows: np.ndarray | slice
    scale: bool
    gaps: str


def plan_table(
    table: list[Cells], choices: list[Choices], weights: np.ndarray | None, scale: bool, gaps: str
) -> list[Plan]:
    """A plan per column. All rows have a positive weight, and dropped columns need no cells."""
    pairs = list(zip(table, choices, strict=True))
    if not (read := [cells for cells, chosen in pairs if not chosen.is_dropped]):
        raise ValueError("Every column is dropped, by kinds or by column_weights.")
    if len(table) == 1 and choices[0].kinds is None:
        refuse_one_column(table[0])
    job = _Job(weights, identifiers.without_copies(read), scale, gaps)
    plans = [_plan(*pair, job) for pair in pairs]
    _refuse_header_row([(*pair, plan) for pair, plan in zip(pairs, plans, strict=True)])
    # Numbers are all that such a table has to go by.
    for kind in "identifier", "constant":
        if not any(plan["means"] for plan in plans):
            for at, (cells, chosen) in enumerate(pairs):
                is_named = identifiers.named_as(cells.name) in ("row", "identifier")
                if plans[at]["kind"] == kind and cells.levels is None and not is_named:
                    plans[at] = _plan(cells, chosen._replace(kinds=chosen.kinds or "numeric"), job)
    if not any(plan["means"] for plan in plans):
        steps = " ".join(f"{plan['name']!r}: {plan['step']}" for plan in plans[:5])
        raise ValueError(f"No column is left. {steps} To keep a column, name its kind in kinds.")
    return plans


def _refuse_header_row(columns: list[tuple[Cells, Choices, Plan]]) -> None:
    """Under a title, the names of the columns are read as a row, and give no identifier away."""
    words: dict[int, list[str]] = {}
    for cells, chosen, plan in columns:
        strays = plan["spelling"]["strays"] if "spelling" in plan else []
        if (
            chosen.kinds is None
            and len(strays) == 1
            and strays[0] in (levels := cells.levels or [])
        ):
            row = int((cells.values == levels.index(strays[0])).argmax())
            words.setdefault(row, []).append(strays[0])
    for row, found in words.items():
        if len(set(found)) > 2:
            raise ValueError(
                f"Row {row} has {_listed(map(repr, found))} where the other rows have numbers, "
                "like a header or a row of units. Drop it, or read the file from its header on "
                "(header= or skiprows= in pandas)."
            )


def _plan(cells: Cells, chosen: Choices, job: _Job) -> Plan:
    kind, notes = chosen.kinds, []
    if chosen.is_dropped:
        return _left_out(cells, kind if chosen.column_weights else "drop", "it was asked to be")
    if kind is None and identifiers.named_as(cells.name) == "row":
        return _left_out(cells, "identifier", identifiers.BY_NAME)
    spelling = None
    if cells.levels and kind in (None, "numeric", "boolean", *DATE_ORDERS, *DECIMAL_MARKS):
        if len(cells.levels) <= FEW and cells.kind != "ordered" and are_flags(cells.levels):
            cells = as_flags(cells)
        elif (cells.is_text or kind) and (
            read := learn_spelling(cells, None if kind == "boolean" else kind)
        ):
            cells, spelling = read
            notes.append(_SPELLINGS[spelling["style"]])
            if spelling["strays"]:
                notes.append(f"Could not read {_listed(map(repr, spelling['strays']))}.")
    if isinstance(kind, list) or kind == "ordered" or (kind is None and cells.kind == "ordered"):
        plan = _plan_ordered(cells, chosen, job)
    elif cells.levels is not None or kind == "nominal":
        plan = _plan_levels(cells, chosen, job)
    else:
        plan = _plan_numbers(cells, chosen, job)
    if not plan["means"]:
        return plan
    if kind in ("boolean", "asymmetric") and plan["kind"] != "boolean":
        raise ValueError(f"Column {cells.name!r} is no flag: it does not have two values.")
    if spelling:
        plan["spelling"] = spelling
    notes.append(plan["step"])
    if job.gaps == "mean" and (gaps := np.isnan(cells.values)).any():
        share = _percent(np.average(gaps, weights=job.weights))
        notes.append(f"Gaps ({share} of the rows) count as the average.")
    if chosen.column_weights != 1:
        notes.append(f"It has {chosen.column_weights:g} times the usual say, as asked.")
    plan["step"] = " ".join(notes)
    plan["factor"] = chosen.column_weights**0.5
    return plan


def _left_out(cells: Cells, kind: str, reason: str) -> Plan:
    return Plan(name=cells.name, kind=kind, step=f"Left out: {reason}.", means=[], levels=[])


def _constant(cells: Cells, n_values: int) -> Plan:
    reason = "it has the same value wherever it has one" if n_values else "it is empty"
    return _left_out(cells, "constant", reason)


def _plan_numbers(cells: Cells, chosen: Choices, job: _Job) -> Plan:
    column = learn_column(cells, "numeric")
    values, weights = amounts.tally(encode_column(cells, column), job.weights)
    n_rows, hint = identifiers.count_known(cells, job.rows), identifiers.named_as(cells.name)
    if not len(values) or (len(values) == 1 and chosen.kinds is None):
        return _constant(cells, len(values))
    if chosen.kinds is None and cells.time is None and len(values) > 2:
        if reason := identifiers.numbers_identify(cells.name, values, n_rows):
            return _left_out(cells, "identifier", reason)
        if hint in ("identifier", "unit", "code") and identifiers.are_whole(values):
            plan = _plan_levels(cells, chosen, job)
            plan["step"] += " Its name says that its numbers are codes." * bool(plan["means"])
            return plan
    usual = amounts.without_codes(values, weights, n_rows) if chosen.trim else slice(0, len(values))
    codes = [*values[: usual.start].tolist(), *values[usual.stop :].tolist()]
    values, weights = values[usual], weights[usual]
    is_flag = len(values) == 2 and chosen.kinds != "numeric"
    is_flag |= chosen.kinds in ("boolean", "asymmetric") and values.tolist() in ([0], [1])
    what = "Used as a number" if cells.time in (None, np.timedelta64) else "Used as a point in time"
    if not job.scale:
        scale, step = amounts.linear(), f"{what}, in its own units."
    elif is_flag:
        low, high = values.tolist() if len(values) == 2 else (0.0, 1.0)
        scale = amounts.linear(low, (high - low) / amounts.MISMATCH)
        if chosen.trim:
            scale["low"], scale["high"] = low - (high - low), high + (high - low)
        pair = "yes or no" if (low, high) == (0, 1) else " or ".join(_shown([low, high], cells))
        step = f"Used as a flag: {pair}."
    elif len(values) < 3:
        mean, spread = amounts.moments(values, weights)
        scale, step = amounts.linear(mean, spread or 1.0), f"{what}, on the common scale."
    else:
        is_amount = cells.time in (None, np.timedelta64) and hint != "place"
        tame = chosen.tame if is_amount or chosen.tame else False
        scale = amounts.learn_scale(values, weights, tame, chosen.trim)
        step = _scale_step(what, scale, values, cells, is_forced=bool(tame))
    if job.scale and codes:
        scale["codes"] = codes
        step += (
            " Far from all other values, like a code or a typing error, and so taken as a gap:"
            f" {_listed(_shown(codes, cells))}."
        )
    is_centered = job.scale and not is_flag
    mean = 0.0 if is_centered else amounts.moments(amounts.scaled(values, scale), weights)[0]
    kind = "boolean" if is_flag else "numeric"
    plan = Plan(name=cells.name, kind=kind, step=step, means=[mean], levels=[], scale=scale)
    plan["column"], plan["is_yes_or_no"] = column, is_flag and {*values.tolist()} <= {0, 1}
    return plan


def _scale_step(
    what: str, scale: amounts.Scale, values: np.ndarray, cells: Cells, *, is_forced: bool
) -> str:
    step = f"{what}, on the common scale."
    if scale["knee"]:
        why = "as asked" if is_forced else "so that its long tail does not dominate"
        step = f"{what}, on a compressed (log-like) scale, {why}."
    for side, end, is_passed in (
        ("below", scale["low"], values[0] < scale["low"]),
        ("above", scale["high"], values[-1] > scale["high"]),
    ):
        if is_passed:
            limit = _shown([end], cells)[0]
            step += f" The few values {side} {limit} count as {limit}."
    return step


def _plan_ordered(cells: Cells, chosen: Choices, job: _Job) -> Plan:
    kind = chosen.kinds or "ordered"
    if kind == "ordered" and cells.kind == "nominal":
        kind = known_order(cells.levels or []) or kind
    column = learn_column(cells, kind)
    values, weights = amounts.tally(encode_column(cells, column), job.weights)
    if len(values) < 2:
        return _constant(cells, len(values))
    plan = _ranked(cells, column["levels"], values, weights, job)
    plan["column"] = column
    return plan


def _ranked(
    cells: Cells, levels: list[Any], ranks: np.ndarray, weights: np.ndarray, job: _Job
) -> Plan:
    """The plan for two levels, or for more in an order."""
    if len(levels) == 2:
        kind, step = "boolean", f"Used as a flag: {levels[0]} or {levels[1]}."
    else:
        kind, step = "ordered", f"Used as steps in order: {_listed(map(str, levels), 8)}."
    scale = amounts.linear()
    if job.scale and len(ranks) == 2:
        scale = amounts.linear(ranks.item(0), (ranks.item(1) - ranks.item(0)) / amounts.MISMATCH)
    elif job.scale:
        scale = amounts.learn_scale(ranks, weights, tame=False, trim=False)
    means = [amounts.moments(amounts.scaled(ranks, scale), weights)[0]]
    return Plan(name=cells.name, kind=kind, step=step, means=means, levels=levels, scale=scale)


def _plan_levels(cells: Cells, chosen: Choices, job: _Job) -> Plan:
    is_guess = chosen.kinds is None
    n_rows = identifiers.count_known(cells, job.rows)
    if is_guess and (found := identifiers.text_identifies(cells, n_rows)):
        return _left_out(cells, *found)
    fold = cells.is_text and chosen.kinds != "nominal"
    totals = level_weights(cells, job.weights, fold=fold)
    if len(totals) < 2:
        return _constant(cells, len(totals))
    order = list(totals) if len(totals) == 2 else known_order(list(totals)) if is_guess else None
    if order:
        weights = np.array([totals[level] for level in order])
        plan = _ranked(cells, order, np.arange(float(len(order))), weights, job)
        if len(order) < len(totals):
            others = (repr(level) for level in totals if level not in order)
            plan["step"] += f" {_listed(others)} counts as a gap."
    else:
        plan = _plan_nominal(cells, totals, chosen)
    if plan["means"] and fold and len(totals) < len(cells.levels or []):
        plan["step"] += " Spellings that differ only in capitals are merged."
    plan["fold"] = fold
    return plan


def _plan_nominal(cells: Cells, totals: dict[Any, float], chosen: Choices) -> Plan:
    whole, least = sum(totals.values()), chosen.min_frequency
    levels = common_levels(totals, least * whole if least < 1 else least, chosen.max_categories)
    is_scattered = sum(totals[level] for level in levels) < 0.2 * whole
    if is_scattered and chosen.kinds is None and least == Choices().min_frequency:
        reason = f"its {len(totals):,} different values are too scattered to form groups"
        return _left_out(cells, "identifier", reason)
    levels = levels or common_levels(totals, 0, chosen.max_categories)
    means = [totals[level] / whole for level in levels]
    step = f"Used as {len(totals):,} categories."
    if n_rare := len(totals) - len(levels):
        means.append(1 - sum(means))
        rare = (str(level) for level in totals if level not in levels)
        which = f"The {n_rare:,} rarest" if n_rare > 4 else f"The rare {_listed(rare, 4)}"
        verb = "counts" if n_rare == 1 else "count together"
        step += f' {which} ({_percent(means[-1])} of the rows) {verb} as "other".'
    return Plan(name=cells.name, kind="nominal", step=step, means=means, levels=levels)


def _shown(values: list[float], cells: Cells) -> list[str]:
    if cells.time is np.datetime64:
        dates = as_times(np.array(values), cells.time, cells.zone)
        return [
            str(date).replace("T", " ").removesuffix(" 00:00") for date in dates.astype("M8[m]")
        ]
    if cells.time is time:
        return [*map(str, as_times(np.array(values).round(), time))]
    unit = " seconds" * (cells.time is np.timedelta64)
    return [f"{value:{',.0f' if 1e4 <= abs(value) < 1e15 else '.6g'}}{unit}" for value in values]


def _listed(words: Iterable[str], most: int = 3) -> str:
    *first, last = (f"{word:.40}" for word in words)
    if len(first) >= most:
        first, last = first[: most - 1], f"{len(first) - most + 2:,} more"
    return f"{', '.join(first)} and {last}" if first else last


def _percent(share: float) -> str:
    return "under 0.1%" if share < 0.001 else f"{share:.{int(not 0.0995 < share < 0.99)}%}"
