"""Refuses columns of text that would be misread as categories. It converts nothing."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from arrayclust.distances.cells import Cells

# So many levels are a few: ratings from 0 to 10, or months.
FEW = 12
_SEPARATORS = ";\t|,"
_DIGIT = re.compile(r"\d")
_SIGN = r"[-+\u2212]?"
MONEY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽]\s?|(?:USD|EUR|GBP|CHF)\s)?"
_GROUPED = r"\d{1,3}(?:[,.'\u2019\s]\d{2,3})*[,.'\u2019\s]\d{3}"
_NUMBER = re.compile(
    rf"[(<>≤≥~']?=?\s?{_SIGN}{MONEY}{_SIGN}"
    rf"(?P<digits>(?:{_GROUPED}|\d+)(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]\d+|(?<=[.,]\d)\d*[eE]\d+)?"
    r"\s?[-+%‰$€£¥₽)*]?(?P<unit>(?:[^\W\d]|°){1,7}(?:/\w{1,3}|[23])?)?"
)
_YEAR, _MONTH, _DAY = r"(?:1[5-9]|2[0-2])\d\d", r"(?:0?[1-9]|1[0-2])", r"(?:[0-2]?\d|3[01])"
_NAME = r"(?:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_CLOCK = r"\d{1,2}:[0-5]\d(?::[0-5]\d)?(?:[.,]\d+)?\s?(?:[ap]m)?\s?(?:[a-z]{1,4})?(?:[-+][\d:]+)?"
_DATE = "|".join(
    [
        rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}|{_YEAR}{_MONTH}{_DAY}(?=[T\s])",
        rf"{_DAY}[-/]{_DAY}[-/](?:{_YEAR}|\d\d)|{_DAY}\.\s?{_DAY}\.\s?{_YEAR}|[0-3]\d\.[01]\d\.\d\d",
        rf"{_YEAR}[-/m]{_MONTH}|{_MONTH}[-/]{_YEAR}|{_YEAR}[-\s]?(?:q[1-4]|w\d\d)|q[1-4].{_YEAR}",
        rf"(?:{_DAY}(?:\.|st|nd|rd|th)?[-/\s]?)?{_NAME}[-/,\s]*(?:{_DAY}\w{{0,2}},?\s)?\d\d(?:\d\d)?",
    ]
)
_TIME = re.compile(
    rf"(?:[a-z]{{3,9}},?\s)?(?:{_DATE})(?:[T,\s]+(?:{_CLOCK}|\d{{4,6}}Z?))?"
    rf"|(?:-?\d+ days?,? \+?)?{_CLOCK}",
    re.IGNORECASE,
)
_CODE_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|zip|(?:zip|post|postal)?code))$|[a-z](?:ID|Id|Code)$"
)


def check_text(table: list[Cells], kinds: list[Any]) -> None:
    """Refuse the columns of text, with None in `kinds`, that may be no plain categories."""
    for cells, kind in zip(table, kinds, strict=True):
        if kind is None and len(table) == 1:
            refuse_one_column(cells)
        if kind is None and cells.is_text:
            texts = _texts(cells.levels or [])
            if any(map(_DIGIT.search, texts)):
                _refuse_times(cells, texts)
                _refuse_numbers(cells, texts)
            if len(table) == 1:
                _refuse_lines(cells, texts)
            if not is_free_text(cells):
                refuse_other_case(cells, [])


def refuse_one_column(cells: Cells) -> None:
    """Refuse the only column of a table if it looks like a file read with a wrong separator."""
    if cells.is_text or cells.levels is None:
        _refuse_header(cells)


def is_free_text(cells: Cells) -> bool:
    """Whether values seldom repeat, as with identifiers and remarks."""
    return (n_levels := len(cells.levels or [])) > FEW and n_levels > _n_known(cells) / 2


def refuse_other_case(cells: Cells, fitted: list[Any], *, takes_kinds: bool = True) -> None:
    """Refuse levels that differ only in case from a `fitted` one or, without any, each other."""
    texts, known = _texts(cells.levels or []), _texts(fitted)
    if len({*map(str.casefold, both := {*known, *texts})}) == len(both):
        return
    mend = _as_categories(cells)
    if fitted or not takes_kinds:
        mend = "pass a data frame in which the column has a categorical dtype."
    spelled = {text.casefold(): text for text in reversed(known or texts)}
    for code, level in enumerate(texts):
        if (first := spelled.get(level.casefold(), level)) != level:
            raise ValueError(
                f"Column {cells.name!r} has {level!r} in row {(cells.values == code).argmax()}, "
                f"which differs only in case from {'the fitted ' * bool(fitted)}{first!r}. If they "
                f"are one level, spell them alike. If not, {mend}"
            )


def _refuse_times(cells: Cells, texts: list[str]) -> None:
    if (found := _matches(_TIME, texts)) is None:
        return
    stray = _first_stray(cells, [match is None for match in found])
    example = next(match[0] for match in found if match)
    raise ValueError(
        f"Column {cells.name!r} holds dates or times as text, such as {example!r}{stray}, so each "
        "would be a category. Convert it, naming the format: pd.to_datetime(column, format=...) in "
        f"pandas, column.str.to_datetime(...) in polars. If they are categories, "
        f"{_as_categories(cells)}"
    )


def _refuse_numbers(cells: Cells, texts: list[str]) -> None:
    found = _matches(_NUMBER, texts, lambda match: match["unit"] is None or _one_unit(match, texts))
    is_mixed = float in set(map(type, cells.levels or [])) and len(texts) > 1
    if found is None and not is_mixed:
        return
    strays = [not _is_float(text) for text in texts]
    has_stray, numbers = cells.blank is not None or any(strays), [*filter(None, found or [])]
    if not is_mixed and _are_codes(cells, numbers, has_stray):
        return
    if not any(strays):
        mend = f"Convert it, or pass kinds={{{cells.name!r}: 'numeric'}}"
    elif all(_is_float(match[0]) for match in numbers):
        mend = (
            "Make such values gaps and convert it: pd.to_numeric(column, errors='coerce') in "
            "pandas, column.str.strip_chars().cast(float, strict=False) in polars"
        )
    else:
        mend = (
            "Read the file with its marks (decimal=',' or thousands=',' in pandas, "
            "decimal_comma=True in polars), or remove marks and units and convert the column"
        )
    what = "both numbers and text" if is_mixed else "numbers as text"
    stray = _first_stray(cells, strays) or f", such as {texts[0]!r}"
    raise ValueError(
        f"Column {cells.name!r} holds {what}{stray}, so each number would be a category. {mend}. "
        f"If they are categories, {_as_categories(cells)}"
    )


def _matches(
    pattern: re.Pattern[str], texts: list[str], fits: Callable[[re.Match[str]], bool] = bool
) -> list[re.Match[str] | None] | None:
    """The match of each text, if the others are no more than words for gaps and a few slips."""
    found, n_others, n_codes = [], 0, 0
    for text in texts:
        if (match := pattern.fullmatch(text)) is None or not fits(match):
            match, n_others = None, n_others + 1
            # Words for gaps have no digits, unlike the "85123A" among article numbers.
            n_codes += bool(_DIGIT.search(text))
            if 2 * n_others > len(texts) or n_codes > max(2, len(texts) // 50):
                return None
        found.append(match)
    return found if len(texts) - n_others > 1 else None


def _one_unit(match: re.Match[str], texts: list[str]) -> bool:
    """Whether the letters after a number are a unit, which the other numbers have too."""
    some = texts[:: len(texts) // 8 + 1]
    return 2 * sum(text.endswith(match["unit"]) for text in some) > len(some)


def _are_codes(cells: Cells, numbers: list[re.Match[str]], has_stray: bool) -> bool:
    digits = [match["digits"] for match in numbers]
    are_whole, widths = all(map(str.isdigit, digits)), set(map(len, digits))
    if len(numbers) <= FEW:
        repeat = _n_known(cells) >= 2 * len(numbers)
        if are_whole and (repeat or len(numbers) <= 3 or widths == {1}):
            return True
        # Versions such as "2.1", and doses such as "0.5 mg", unless a slip made them text.
        slipped = has_stray and all(_is_float(match[0]) for match in numbers)
        if repeat and not slipped and not any("," in text for text in digits):
            return True
    are_bare = all(match[0] == match["digits"] for match in numbers)
    is_padded = any(re.match(r"0\d", text) for text in digits)
    if are_bare and (is_padded or _CODE_NAME.search(str(cells.name))):
        return True
    # Nothing forced these to be text, so someone may have chosen it.
    are_years = all(re.fullmatch(_YEAR, text) for text in digits)
    are_alike = len(widths) == 1 and min(widths) > 3 and not are_years
    are_distinct = len(numbers) == _n_known(cells) > FEW
    return are_bare and are_whole and not has_stray and (are_alike or are_distinct)


def _refuse_header(cells: Cells) -> None:
    """A file that is read with a wrong separator becomes one column, named by its whole header."""
    for mark in _SEPARATORS:
        in_text = cells.is_text and all(mark in text for text in _texts(cells.levels or []))
        # "Town, state" is a name, and so is "Length, mean, mm".
        n_marks = len(re.findall(r",(?! )" if mark == "," else re.escape(mark), str(cells.name)))
        if n_marks + in_text > 1:
            raise _one_column(cells, "whose name looks like a whole header", mark)


def _refuse_lines(cells: Cells, texts: list[str]) -> None:
    if len(texts) > max(1, 0.9 * _n_known(cells)):
        mark = next((mark for mark in _SEPARATORS if all(mark in text for text in texts)), "")
        if mark or len(texts) > FEW:
            raise _one_column(cells, f"of distinct text such as {texts[0]!r:.80}", mark)


def _one_column(cells: Cells, what: str, separator: str) -> ValueError:
    hint = f" (sep={separator!r} in pandas)" * bool(separator)
    return ValueError(
        f"The table is one column, {cells.name!r:.80}, {what}. If the separator was wrong, read "
        f"the file with the right one{hint}. If it holds categories, {_as_categories(cells, 0)}"
    )


def _first_stray(cells: Cells, strays: list[bool]) -> str:
    found = [] if cells.blank is None else [(cells.blank[0], f"a blank, {cells.blank[1]!r},")]
    if any(strays):
        row = int(np.isin(cells.values, np.flatnonzero(strays)).argmax())
        found.append((row, f"{(cells.levels or [])[int(cells.values[row])]!r:.80}"))
    return " (the first stray value is {1} in row {0})".format(*min(found)) if found else ""


def _as_categories(cells: Cells, position: int | None = None) -> str:
    key = cells.name if position is None else position
    return (
        f"give the column a categorical dtype, or pass kinds={{{key!r}: 'nominal'}} (within "
        "metric_params, for an estimator with metric='gower')."
    )


def _is_float(text: str) -> bool:
    try:
        return text.isascii() and np.isfinite(float(text))
    except ValueError:
        return False


def _texts(levels: list[Any]) -> list[str]:
    if set(map(type, levels)) == {str}:
        return levels
    return [level.decode("latin-1") if type(level) is bytes else str(level) for level in levels]


def _n_known(cells: Cells) -> int:
    return int(np.count_nonzero(~np.isnan(cells.values)))
