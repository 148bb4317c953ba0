"""Reads numbers and dates that are held as text.

Texts are parsed by shape, with every digit written as 0: a million dates have a few shapes.
"""

import re
from collections.abc import Iterator
from datetime import UTC, time
from typing import Any, NotRequired, TypedDict

import numpy as np

from arrayclust._core.grouping import members_by_label
from arrayclust.distances.cells import Cells, look_up
from arrayclust.distances.misread_text import FEW, MONEY

DATE_ORDERS = ("day-first", "month-first", "year-first")
DECIMAL_MARKS = ("decimal-point", "decimal-comma")
GAP_WORDS = frozenset(
    {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "missing", "unknown"}
    | {"?", "-", "--", ".", "\u2013", "\u2014", "\\n", "#value!", "#div/0!", "#ref!", "#num!"}
)
_ZEROS = str.maketrans("123456789", "0" * 9)
_SIGN = "[-+\u2212]?"
_NUMBERS = {
    style: re.compile(
        rf"'?(?P<open>\()?(?P<sign>{_SIGN})(?P<money>{MONEY})(?P<late>{_SIGN})"
        rf"(?P<digits>(?:0{{1,3}}(?:[{group}'\u2019\s]00)*(?:[{group}'\u2019\s]000)+|0+)"
        rf"(?:[{mark}]0*)?|[{mark}]0+)(?P<power>[eE][-+]?0{{1,3}})?"
        r"\s?(?P<unit>[%‰$€£¥₽]|(?:°|[^\W\d]){2,7}(?:/\w{1,3})?|[gmsl°])?(?(open)\)|(?P<end>-)?)"
    )
    for style, mark, group in zip(DECIMAL_MARKS, ".,", ",.", strict=True)
}
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_CLOCK = (
    r"(?P<H>00?):(?P<M>00)(?::(?P<S>00)(?:[.,](?P<f>0{1,9}))?)?\s?(?P<half>[ap]m)?"
    r"\s?(?P<utc>z|utc|gmt)?(?:(?P<sign>[-+])(?P<zH>00):?(?P<zM>00)?)?"
)
_DATES = [
    re.compile(rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?{date}(?:[t,\s]+{_CLOCK})?", re.I)
    for date in (
        r"(?P<Y>0000)[-/.](?P<m>00?)[-/.](?P<d>00?)",
        r"(?P<a>00?)(?P<mark>[-/.])\s?(?P<b>00?)(?P=mark)\s?(?P<Y>0000|00)",
        rf"(?P<d>00?)(?:\.|st|nd|rd|th)?[-/\s]?{_MONTH}[-/,\s]*(?P<Y>0000|00)",
        rf"{_MONTH}[-/\s](?P<d>00?)(?:st|nd|rd|th)?[-/,\s]+(?P<Y>0000|00)",
        rf"{_MONTH}[-/,\s]*(?P<Y>0000)",
        r"(?P<Y>0000)[-/m](?P<m>00)",
        r"(?P<m>00?)[-/](?P<Y>0000)",
        r"(?P<Y>0000)[-\s]?q(?P<q>0)",
        r"q(?P<q>0)[-/\s](?P<Y>0000)",
    )
] + [re.compile(_CLOCK, re.I)]
_FIELDS = ("Y", "m", "d", "a", "b", "q", "H", "M", "S", "f", "zH", "zM")


class Spelling(TypedDict):
    """How a column writes its values, and the `strays` in it that are read as gaps.

    The `style` is a decimal mark, an order of dates, "dates" that need none, or "clock". Years of
    two digits below `pivot` are in this century.
    """

    style: str
    strays: list[str]
    unit: NotRequired[str]
    pivot: NotRequired[int]


class _Texts:
    def __init__(self, levels: list[Any]) -> None:
        self.levels = levels
        self.texts = levels if set(map(type, levels)) == {str} else [*map(_text, levels)]
        self.joined = "\n".join(self.texts)
        if self.joined.count("\n") >= len(levels):
            self.joined = "\n".join(text.replace("\n", " ") for text in self.texts)
        shapes = self.joined.translate(_ZEROS).split("\n")
        places = {shape: at for at, shape in enumerate(dict.fromkeys(shapes))}
        self.shapes = list(places)
        self.shape_of = np.fromiter(map(places.get, shapes), np.intp, len(levels))

    def by_shape(self) -> Iterator[tuple[str, np.ndarray]]:
        return zip(self.shapes, members_by_label(self.shape_of, len(self.shapes)), strict=True)


def _text(level: Any) -> str:
    return level.decode("latin-1") if isinstance(level, bytes) else str(level)


def learn_spelling(cells: Cells, style: str | None) -> tuple[Cells, Spelling] | None:
    """The numbers or times that the levels spell, and how; None if they are something else.

    A `style` of "numeric" says that they are one or the other.
    """
    levels = cells.levels or []
    some = _Texts(levels[:: len(levels) // 100 + 1])
    if not style and not any("0" in shape for shape in some.shapes):
        return None
    for patterns, learn, styles in (
        (_NUMBERS.values(), _learn_numbers, DECIMAL_MARKS),
        (_DATES, _learn_dates, DATE_ORDERS),
    ):
        fits = np.array([any(each.fullmatch(shape) for each in patterns) for shape in some.shapes])
        if style in (None, "numeric", *styles) and fits[some.shape_of].mean() > 0.2:
            texts = some if len(some.levels) == len(levels) else _Texts(levels)
            values, spelling = learn(cells.name, texts, style if style in styles else None)
            unread = (texts.texts[at] for at in np.flatnonzero(np.isnan(values)))
            spelling["strays"] = sorted(text for text in unread if text.lower() not in GAP_WORDS)
            n_read, n_strays = int(np.sum(~np.isnan(values))), len(spelling["strays"])
            # Beside a few numbers, "3+" or "none" is a category like them.
            most = max(3, n_read // 50) if n_read > FEW or style or "pivot" in spelling else 0
            if n_strays <= min(most, n_read - 1) and (style or not _are_codes(texts, spelling)):
                return _converted(cells, values, spelling), spelling
    if style:
        raise ValueError(
            f"Column {cells.name!r} cannot be read as {style!r}: it has values such as "
            f"{sorted(some.texts)[-3:]!r:.120}. Convert it, or give it another kind."
        )
    return None


def read_spelled(cells: Cells, spelling: Spelling) -> Cells:
    """New levels as they were read at `fit`. What cannot be read so is refused."""
    if not cells.levels:
        return cells._replace(levels=None)
    texts, style = _Texts(cells.levels), spelling["style"]
    if style in DECIMAL_MARKS:
        values = _numbers(texts, style, spelling.get("unit", ""))
    else:
        values = _seconds(_date_fields(texts), style, spelling.get("pivot", 69))
    strays = set(spelling["strays"])
    for at in np.flatnonzero(np.isnan(values)):
        is_gap = (text := texts.texts[at]) in strays or text.lower() in GAP_WORDS
        if not is_gap and (rows := np.flatnonzero(cells.values == at)).size:
            expected = "a number" if style in DECIMAL_MARKS else "a date or time"
            raise ValueError(
                f"Column {cells.name!r} has {text!r:.80} in row {rows[0]}; expected {expected}, "
                "written as at fit. Convert the column, or make that value a gap."
            )
    return _converted(cells, values, spelling)


def _converted(cells: Cells, values: np.ndarray, spelling: Spelling) -> Cells:
    found = Cells(cells.name, "numeric", look_up(cells.values, values))
    if spelling["style"] in DECIMAL_MARKS:
        return found
    if spelling["style"] == "clock":
        return found._replace(time=time)
    first = _text((cells.levels or [])[int(np.isnan(values).argmin())])
    has_zone = re.search(r":\d\d\S*\s?(z|utc|gmt|[-+]\d\d:?\d*)$", first, re.I)
    return found._replace(time=np.datetime64, zone=UTC if has_zone else None)


def _are_codes(texts: _Texts, spelling: Spelling) -> bool:
    """Whether the digits have leading zeros, or are more than a number holds."""
    if spelling["style"] not in DECIMAL_MARKS or any("." in shape for shape in texts.shapes):
        return False
    is_long = any("0" * 16 in shape for shape in texts.shapes)
    return is_long or bool(re.search(r"\n0\d+\n", f"\n{texts.joined}\n"))


def _learn_numbers(
    name: str | int, texts: _Texts, style: str | None
) -> tuple[np.ndarray, Spelling]:
    counts = np.bincount(texts.shape_of)
    point, comma = ([*map(pattern.fullmatch, texts.shapes)] for pattern in _NUMBERS.values())
    if style is None:
        only_point = [at for at, match in enumerate(point) if match and not comma[at]]
        only_comma = [at for at, match in enumerate(comma) if match and not point[at]]
        is_comma = counts[only_comma].sum() > counts[only_point].sum()
        if not only_point and not only_comma:
            # No group of thousands follows a zero.
            is_comma = bool(re.search(r"(?<![\d,])0,", texts.joined))
            dotted = re.findall(r"[\d.]+\.\d{3}", texts.joined) if "." in texts.joined else []
            has_plain = re.search(r"(?<![\d.])[1-9]\d\d?(?![\d.])", texts.joined)
            if dotted and has_plain and not any(text.startswith("0") for text in dotted):
                raise _ambiguous(name, f"The point in {min(dotted)!r} may mark", DECIMAL_MARKS)
        style = DECIMAL_MARKS[int(is_comma)]
    units: dict[str, int] = {"": 0}
    for match, count in zip(comma if style == "decimal-comma" else point, counts, strict=True):
        if match and (unit := _unit(match)):
            units[unit] = units.get(unit, 0) + count
    unit = max(sorted(units), key=units.__getitem__)
    return _numbers(texts, style, unit), Spelling(style=style, strays=[], unit=unit)


def _unit(match: re.Match[str]) -> str:
    return match["money"].strip() + (match["unit"] or "")


def _numbers(texts: _Texts, style: str, unit: str) -> np.ndarray:
    """NaN for a text that is no number in this style, or has another unit."""
    values, is_comma = np.full(len(texts.texts), np.nan), style == "decimal-comma"
    marks = dict.fromkeys(map(ord, ".,'\u2019 \t\xa0\u2009\u202f"), "")
    marks[ord("," if is_comma else ".")] = "."
    for shape, places in texts.by_shape():
        if (match := _NUMBERS[style].fullmatch(shape)) and _unit(match) in ("", unit):
            span = slice(match.start("digits"), max(match.end("digits"), match.end("power")))
            digits = "\n".join([texts.texts[at][span] for at in places.tolist()])
            signs = {match["sign"], match["late"], match["open"], match["end"]}
            sign = -1 if signs & {*"-\u2212("} else 1
            values[places] = sign * np.array(digits.translate(marks).split("\n"), np.float64)
    if texts.texts is not texts.levels:
        for at, level in enumerate(texts.levels):
            if isinstance(level, int | float):
                values[at] = level
    return values


def _learn_dates(name: str | int, texts: _Texts, style: str | None) -> tuple[np.ndarray, Spelling]:
    fields = _date_fields(texts)
    is_open = ~np.isnan(fields["a"])
    pivot = _pivot(fields["a" if style == "year-first" else "Y"][fields["short"] == 1])
    if style is None and not is_open.any():
        style = "clock" if np.isnan(fields["Y"]).all() else "dates"
    if style is None:
        orders = _likely_orders(texts, fields)
        readings = {order: _seconds(fields, order, pivot) for order in orders}
        style = min(orders, key=lambda order: np.isnan(readings[order]).sum())
        unread = np.isnan(best := readings[style])
        for order, other in readings.items():
            if (unread & ~np.isnan(other)).any():
                example = min(texts.texts[at] for at in np.flatnonzero(unread & ~np.isnan(other)))
                raise ValueError(
                    f"Column {name!r} has {style} dates beside {order} ones, such as {example!r}. "
                    f"Convert it, or pass kinds={{{name!r}: 'drop'}}."
                )
            differ = ~unread & (other != best)
            if differ.any() and not np.isnan(other[differ]).any():
                example = min(texts.texts[at] for at in np.flatnonzero(differ))
                raise _ambiguous(name, f"Dates such as {example!r} may be", (style, order))
        if style == "year-first":
            pivot = _pivot(fields["a"][fields["short"] == 1])
    return _seconds(fields, style, pivot), Spelling(style=style, strays=[], pivot=pivot)


def _likely_orders(texts: _Texts, fields: dict[str, np.ndarray]) -> tuple[str, ...]:
    # Nobody writes the month first with points.
    is_dotted = any(re.match(r"00?\.\s?00?\.", shape) for shape in texts.shapes)
    orders = DATE_ORDERS[: 1 if is_dotted else 2]
    is_short = (fields["short"] == 1) & ~np.isnan(fields["a"])
    first, last = (np.unique(fields[name][is_short]) for name in "aY")
    # A table has more days than years, as a rule.
    may_be_years = len(first) < len(last) or first.max(initial=0) > 31
    return (*orders, "year-first") if may_be_years else orders


def _pivot(years: np.ndarray) -> int:
    """The middle of the longest run of two-digit years that do not occur."""
    if not (years := np.unique(years[~np.isnan(years)])).size:
        return 69
    gaps = np.diff(years, append=years[0] + 100)
    return int(years[gaps.argmax()] + (gaps.max() + 1) // 2) % 100


def _ambiguous(name: str | int, doubt: str, styles: tuple[str, ...]) -> ValueError:
    choices = "decimals or thousands" if styles == DECIMAL_MARKS else " or ".join(styles)
    mends = " or ".join(f"kinds={{{name!r}: {style!r}}}" for style in styles)
    return ValueError(
        f"Column {name!r} is ambiguous. {doubt} {choices}. Convert the column, or say which with "
        f"TableEncoder(prepare=True, ...) and {mends}."
    )


def _date_fields(texts: _Texts) -> dict[str, np.ndarray]:
    """The numbers in each text, or NaN. `a` and `b` are a day and a month in an unknown order."""
    n = len(texts.texts)
    fields = {name: np.full(n, np.nan) for name in ("Y", "m", "d", "a", "b", "short", "clock")}
    characters = np.frombuffer(f"\n{texts.joined}".encode("ascii", "replace"), np.uint8)
    starts = np.flatnonzero(characters == ord("\n")) + 1
    for shape, places in texts.by_shape():
        if not (match := next(filter(None, (each.fullmatch(shape) for each in _DATES)), None)):
            continue
        groups, firsts = match.groupdict(), starts[places]
        found: dict[str, Any] = {"m": 1, "d": 1, **dict.fromkeys(_FIELDS[6:], 0)}
        for name in filter(groups.get, _FIELDS):
            found[name] = np.zeros(len(places), np.int32)
            for at in range(*match.span(name)):
                found[name] = 10 * found[name] + (characters[at:][firsts] - ord("0"))
        if groups.get("name"):
            found["m"] = _MONTHS.index(groups["name"].lower()) + 1
        if "q" in found:
            found["m"] = 3 * found["q"] - 2
        if groups["half"]:
            found["H"] = found["H"] % 12 + 12 * (groups["half"].lower() == "pm")
        offset = (60 * found["zH"] + found["zM"]) * (-1 if groups["sign"] == "-" else 1)
        clock = 60 * (60 * found["H"] + found["M"] - offset) + found["S"]
        clock = clock + found["f"] / 10 ** len(groups["f"] or "")
        found["clock"] = np.where((found["M"] < 60) & (found["S"] <= 60), clock, np.nan)
        found["short"] = groups.get("Y") == "00"
        for name in fields.keys() & found.keys():
            fields[name][places] = found[name]
    return fields


def _seconds(fields: dict[str, np.ndarray], style: str, pivot: int) -> np.ndarray:
    """Since 1970, or since midnight for the style "clock". NaN for a day that does not exist."""
    year, month, day, a, b = (fields[name] for name in "Ymdab")
    if style == "clock":
        return np.where(np.isnan(year), fields["clock"], np.nan)
    is_short = fields["short"] == 1
    if (is_open := ~np.isnan(a)).any():
        given = {
            "day-first": (year, b, a),
            "month-first": (year, a, b),
            "year-first": (np.where(is_short, a, np.nan), b, year),
        }.get(style, (np.nan,) * 3)
        year, month, day = map(np.where, [is_open] * 3, given, (year, month, day))
    if is_short.any():
        year = np.where(is_short, year + np.where(year < pivot, 2000, 1900), year)
    is_valid = (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(is_valid, 12 * (year - 1970) + month - 1, 0).astype(np.intp)
    calendar = np.arange(first := months.min(), months.max() + 2).astype("datetime64[M]")
    firsts = calendar.astype("datetime64[D]").astype(np.float64)
    days = firsts[months - first] + day - 1
    is_valid &= days < firsts[months - first + 1]
    return np.where(is_valid, 86400 * days + fields["clock"], np.nan)
