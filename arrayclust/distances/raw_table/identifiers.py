"""Tells the columns that name a row from those that describe it."""

import re
from functools import lru_cache

import numpy as np

from arrayclust.distances.cells import Cells
from arrayclust.distances.misread_text import FEW
from arrayclust.distances.raw_table.amounts import tally

BY_NAME = "its name says that it is an identifier"
_THINGS = (
    "account|acct|case|client|cust|customer|employee|household|hh|invoice|item|member|order|"
    "participant|patient|person|policy|product|record|respondent|row|school|serial|session|store|"
    "student|subject|ticket|transaction|user"
)
_NAMES = {
    "row": re.compile(r"row ?names?|unnamed 0|index level \d"),
    "identifier": re.compile(
        rf"(.* )?(id|uuid|guid|identifier|ssn|iban|isbn|({_THINGS}) ?(id|key|no|nr|num|number))"
        r"( \d+)?|id( .*|no|num|code)|(.* )?(tele)?phone (no|number)"
    ),
    "unit": re.compile(
        "client|customer|firm|flight|individual|participant|patient|person|respondent|subject|user"
    ),
    "code": re.compile(r"(.* )?(zip|(zip|post|postal)?code|fips)"),
    "number": re.compile(rf"(.* )?(key|no|nr|number|phone)|index|idx|obs|({_THINGS})"),
    "measure": re.compile(r"(.* )?(age|year)s?( .*)?"),
    "place": re.compile(r"(.* )?(lat|latitude|lon|long|lng|longitude)"),
}


@lru_cache(1024)
def named_as(name: str | int) -> str | None:
    """What the name suggests: a key of `_NAMES`, or nothing."""
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+", str(name))).lower()
    return next((kind for kind, pattern in _NAMES.items() if pattern.fullmatch(words)), None)


def without_copies(table: list[Cells]) -> np.ndarray | slice:
    """One of each set of copies among the rows, so that copies and weights count alike.

    In a table of few or coarse columns, equal rows are no copies, and all count.
    """
    hashes, n_fine = np.zeros(len(table[0].values), np.uint64), 0
    for cells in table:
        hashes ^= cells.values.view(np.uint64)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    if ((ordered := np.sort(hashes))[1:] != ordered[:-1]).all():
        return slice(None)
    rows = np.unique(hashes, return_index=True)[1]
    for cells in table:
        if (n_fine := n_fine + (len(np.unique(cells.values[rows])) > FEW)) == 3:
            return rows
    return slice(None)


def count_known(cells: Cells, rows: np.ndarray | slice) -> int:
    return len(values := cells.values[rows]) - int(np.count_nonzero(np.isnan(values)))


def numbers_identify(name: str | int, values: np.ndarray, n_rows: int) -> str | None:
    """Why these distinct numbers of `n_rows` rows are identifiers, if they are."""
    n, hint = len(values), named_as(name)
    is_unique = n >= 0.99 * n_rows and n > 2
    is_named = hint in ("identifier", "unit")
    if not (is_unique or (is_named and n > FEW)) or not are_whole(values):
        return None
    if is_named or (hint in ("code", "number") and n > FEW):
        return BY_NAME
    density = n / (values.item(-1) - values.item(0) + 1)
    is_count = values[0] in (0, 1) and density > 0.9 and n > FEW
    # So many measurements in so few whole numbers would have coincided a hundred times.
    is_crowded = density > 1 / 8 and n * density / 2 >= 100
    return "it is a running number" if (is_count or is_crowded) and hint != "measure" else None


def text_identifies(cells: Cells, n_rows: int) -> tuple[str, str] | None:
    """Whether the levels in `n_rows` rows are an "identifier" or free "text", and why."""
    n = len(levels := cells.levels or [])
    is_unique = n >= n_rows > 5 or (n > FEW and n > n_rows / 2)
    if named_as(cells.name) == "identifier" and (n > FEW or n >= n_rows > 2):
        return "identifier", BY_NAME
    if not is_unique:
        return None
    if "".join(map(str, levels)).count(" ") >= 3 * n:
        return "text", "it is free text, which seldom repeats"
    return "identifier", "its values seldom or never repeat, as with names and identifiers"


def identifies(cells: Cells, rows: np.ndarray | slice) -> tuple[str, str] | None:
    """The kind of a column that names its `rows`, and the reason, without reading its text."""
    n_rows = count_known(cells, rows)
    if named_as(cells.name) == "row":
        return "identifier", BY_NAME
    if cells.kind == "nominal":
        return text_identifies(cells, n_rows)
    if cells.kind != "numeric" or cells.time is not None:
        return None
    reason = numbers_identify(cells.name, tally(cells.values, None)[0], n_rows)
    return ("identifier", reason) if reason else None


def are_whole(values: np.ndarray) -> bool:
    return bool((values == np.rint(values)).all())
