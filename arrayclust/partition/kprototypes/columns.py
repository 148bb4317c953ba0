"""From the columns of a table to the standard scores that k-prototypes compares, and back."""

import numpy as np

from arrayclust.distances.cells import Cells, kept_rows, plain
from arrayclust.distances.raw_table.amounts import tally, without_codes
from arrayclust.distances.raw_table.identifiers import identifies, without_copies
from arrayclust.distances.table import Column
from arrayclust.distances.times import as_times
from arrayclust.partition.kprototypes.prototypes import means_and_modes


def standard_scale(
    codes: np.ndarray, weights: np.ndarray, n_levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean or mode, and its standard deviation: 0 for categories and constants.

    A code for a missing value counts for neither, or it would flatten the rest of its column.
    """
    everyone, codes = np.zeros(len(codes), np.int32), codes.copy()

    def usual(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return np.nan_to_num(means_and_modes(values, weights, everyone, 1, levels)[0])

    for j in np.flatnonzero(n_levels == 0):
        _blank_far_codes(codes[:, j], weights)
    codes -= (center := usual(codes, n_levels))
    # The second moment is taken about the mean of what is left, so constant columns have none.
    codes -= (left := usual(codes, 0 * n_levels))
    spread = np.sqrt(usual(np.square(codes, out=codes), 0 * n_levels))
    return center, np.where((n_levels == 0) & (spread > 1e-6 * abs(left)), spread, 0)


def _blank_far_codes(values: np.ndarray, weights: np.ndarray) -> None:
    distinct, totals = tally(values, None if (weights == weights[0]).all() else weights)
    if len(usual := distinct[without_codes(distinct, totals, len(values))]) < len(distinct):
        values[(values < usual[0]) | (values > usual[-1])] = np.nan


def find_identifiers(
    table: list[Cells], is_open: list[bool], counted: np.ndarray
) -> dict[int, tuple[str, str]]:
    """By position, the kind of each column that only names the rows, and the reason.

    Only a column that `is_open` can be one, and never all of them.
    """
    if not counted.all():
        table = [kept_rows(cells, counted) for cells in table]
    rows = without_copies(table)
    found = {j: identifies(cells, rows) for j, cells in enumerate(table) if is_open[j]}
    named = {j: verdict for j, verdict in found.items() if verdict}
    return named if len(named) < len(table) else {}


def reading(column: Column, n_levels: int, factor: float, scale: float) -> tuple[str, str]:
    """The kind that a column counts as, and a sentence on its part in the cost."""
    kind = "boolean" if n_levels and column["kind"] != "nominal" else column["kind"]
    if not factor and not n_levels:
        return "constant", "Left out: it has the same value wherever it has one."
    if n_levels:
        what = "a flag" if kind == "boolean" else "categories"
        return kind, f"Used as {what}: a difference costs {factor:g}."
    what, unit = ("steps in order", " steps") if kind == "ordered" else ("a number", "")
    if "clock" in column:
        what, unit, scale = (
            "a time",
            *((" days", scale / 86400) if scale > 1e5 else (" s", scale)),
        )
    return kind, f"Used as {what}: a difference of {scale:.4g}{unit} costs {factor:g}."


def holds_flags(column: Column, values: np.ndarray) -> bool:
    """Whether the numbers are 0 and 1. In standard deviations, a rare 1 would outweigh the row."""
    is_unit = column["kind"] == "numeric" and (column["low"], column["high"]) == (0, 1)
    return is_unit and "clock" not in column and not np.any((values > 0) & (values < 1))


def count_levels(column: Column) -> int:
    """Zero for a column that is averaged."""
    if column["kind"] in ("numeric", "ordered"):
        return 0
    return max(1, len(column["levels"])) if column["kind"] == "nominal" else 2


def decoded(prototypes: np.ndarray, columns: list[Column], table: list[Cells]) -> np.ndarray:
    if all(column["kind"] == "numeric" and "clock" not in column for column in columns):
        return prototypes
    values = prototypes.astype(object)
    for j, (column, cells) in enumerate(zip(columns, table, strict=True)):
        if column["kind"] != "numeric":
            named = column["kind"] in ("nominal", "ordered")
            levels = (column["levels"] or [None]) if named else [False, True]
            values[:, j] = [levels[round(code)] for code in prototypes[:, j]]
        elif cells.time is not None:
            times = as_times(prototypes[:, j], cells.time, cells.zone, cells.period)
            values[:, j] = [*map(plain, times)] if times.dtype == object else list(times)
    return values
