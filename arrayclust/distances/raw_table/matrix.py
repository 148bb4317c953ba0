"""Carries out the plans for the columns of a raw table."""

import numpy as np

from arrayclust._core.threads import parallel_map, spans
from arrayclust.distances.cells import Cells
from arrayclust.distances.raw_table.amounts import scaled
from arrayclust.distances.raw_table.levels import as_flags, folded
from arrayclust.distances.raw_table.plan import Plan
from arrayclust.distances.raw_table.spelled import Spelling, read_spelled
from arrayclust.distances.table import UNSEEN, encode_column, positions

# Columns are written a few at a time into rows, which must stay in the cache meanwhile.
_BLOCK_ROWS = 8192


def planned_codes(cells: Cells, plan: Plan) -> np.ndarray:
    """The numbers of a column before their scale, or the places of its levels; NaN for a gap."""
    if (column := plan.get("column")) and column["kind"] == "ordered":
        return encode_column(cells, column)
    if cells.levels is not None and "period" not in (column or {}):
        if plan.get("is_yes_or_no") and "spelling" not in plan:
            cells = as_flags(cells)
        elif spelling := plan.get("spelling"):
            cells = read_spelled(cells, spelling)
        elif column:
            style = {None: "decimal-point", False: "dates", True: "clock"}[column.get("clock")]
            cells = read_spelled(cells, Spelling(style=style, strays=[]))
    if column:
        return encode_column(cells, column)
    levels = plan["levels"]
    if plan["fold"] and cells.levels is not None:
        cells, levels = cells._replace(levels=[*map(folded, cells.levels)]), [*map(folded, levels)]
    codes = positions(cells, levels)
    codes[codes == UNSEEN] = np.nan if "scale" in plan else len(levels)
    return codes


def planned_matrix(
    codes: list[np.ndarray], plans: list[Plan], dtype: type, *, fill: bool
) -> np.ndarray:
    """The encoded table. Gaps become the means if they are to `fill`, and otherwise NaN."""
    starts = np.cumsum([0, *(len(plan["means"]) for plan in plans)]).tolist()
    matrix = np.empty((len(codes[0]), starts[-1]), dtype)

    def write(span: slice) -> None:
        block = np.empty((starts[-1], span.stop - span.start), dtype)
        for values, plan, start in zip(codes, plans, starts, strict=False):
            part = block[start : start + len(plan["means"])]
            if "scale" in plan:
                part[0] = values = scaled(values[span], plan["scale"])
            else:
                np.equal(values := values[span], np.arange(len(part))[:, None], out=part)
            if (gaps := np.isnan(values)).any():
                part[:, gaps] = np.array(plan["means"])[:, None] if fill else np.nan
            if plan["factor"] != 1:
                part *= plan["factor"]
        matrix[span] = block.T

    parallel_map(write, spans(len(matrix), min(_BLOCK_ROWS, 2**21 // starts[-1])))
    return matrix


def planned_names(name: str, plan: Plan) -> list[str]:
    """The names of the encoded columns."""
    if plan["kind"] == "boolean" and plan["levels"]:
        return [f"{name}_{plan['levels'][1]}"]
    if plan["kind"] != "nominal":
        return [name] * len(plan["means"])
    levels, other = [*map(str, plan["levels"])], "other"
    while other in levels:
        other += "_rare"
    return [f"{name}_{level}" for level in [*levels, other][: len(plan["means"])]]
