"""Finds flags and known orders among the levels of a column, and the levels worth a column."""

import re
from typing import Any

import numpy as np

from arrayclust.distances.cells import Cells, level_order, look_up
from arrayclust.distances.raw_table.spelled import GAP_WORDS
from arrayclust.distances.table import FLAGS

_SCALES = [
    scale.split(",")
    for scale in (
        "none,very low,low,medium,med,mid,middle,moderate,average,normal,high,very high",
        "none,mild,moderate,severe,very severe",
        "very small,small,medium,large,big,very large",
        "xs,s,m,l,xl,xxl",
        "never,rarely,seldom,occasionally,sometimes,often,frequently,usually,very often,always",
        "very poor,very bad,poor,bad,fair,average,good,very good,excellent",
        *(
            f"strongly {no},very {no},{no},somewhat {no},slightly {no},neutral,undecided,"
            f"neither {yes} nor {no},slightly {yes},somewhat {yes},{yes},very {yes},strongly {yes}"
            for no, yes in (
                ("disagree", "agree"),
                ("dissatisfied", "satisfied"),
                ("unlikely", "likely"),
            )
        ),
    )
]
_AMOUNT = r"[$€£]?(\d{1,3}(?:,\d{3})+|\d+(?:\.\d+)?)(k?)"
_BAND = re.compile(
    rf"(<=?|≤|under|less than|below|up to)?(>=?|≥|over|more than|above)?[\[(]?\s?{_AMOUNT}"
    rf"(?:\s?(?:-|\u2013|to|,)\s?{_AMOUNT}[\])]?)?\s?(\+|or more|and over|or older)?\s?([a-z]*)"
)


def folded(level: Any) -> Any:
    return level.casefold() if isinstance(level, str) else level


def are_flags(levels: list[Any]) -> bool:
    """Whether the levels are words for yes and no, and for gaps."""
    words = {*map(folded, levels)} - GAP_WORDS
    # "F", "N" and "T" are three codes.
    are_codes = len(words) > 2 and all(len(str(word)) == 1 for word in words)
    return words <= FLAGS.keys() and len({FLAGS[word] for word in words}) == 2 and not are_codes


def as_flags(cells: Cells) -> Cells:
    """Words for yes and no as 1 and 0, and other words as gaps."""
    flags = (FLAGS.get(folded(level), np.nan) for level in cells.levels or [])
    return Cells(cells.name, "boolean", look_up(cells.values, flags))


def known_order(levels: list[Any]) -> list[Any] | None:
    """From low to high, the answers of a common scale, or bands such as "18-24" and "65+"."""
    words = {str(folded(level)): level for level in levels if folded(level) not in GAP_WORDS}
    if len(words) < 3:
        return None
    for scale in _SCALES:
        if words.keys() <= set(scale):
            return [words[word] for word in scale if word in words]
    bands = []
    for word, level in words.items():
        if not (match := _BAND.fullmatch(word)):
            return None
        under, over, low, k, high, high_k, plus, unit = match.groups()
        start = float(low.replace(",", "")) * (1000 if k or (high_k and low.isdigit()) else 1)
        end = float(high.replace(",", "")) * (1000 if high_k else 1) if high else start
        span = (-np.inf, start) if under else (start, np.inf if over or plus else end)
        bands.append((*span, unit.rstrip("s"), level))
    bands.sort(key=lambda band: band[:2])
    edges = [edge for band in bands for edge in band[:2]]
    are_bands = edges == sorted(edges) and any(band[0] < band[1] for band in bands)
    has_one_unit = len({band[2] for band in bands} - {""}) < 2
    return [band[3] for band in bands] if are_bands and has_one_unit else None


def level_weights(cells: Cells, weights: np.ndarray | None, *, fold: bool) -> dict[Any, float]:
    """The weight of each level, in their order. If they `fold`, under the usual spelling."""
    codes, levels = cells.as_codes()
    places = np.where(np.isnan(codes), len(levels), codes).astype(np.intp)
    totals = np.bincount(places, weights, len(levels) + 1)[:-1].tolist()
    spellings: dict[Any, Any] = {}
    found: dict[Any, float] = {}
    for level, total in sorted(
        zip(levels, totals, strict=True), key=lambda pair: (-pair[1], level_order(pair[0]))
    ):
        usual = spellings.setdefault(folded(level) if fold else level, level)
        found[usual] = found.get(usual, 0.0) + total
    return {level: found[level] for level in sorted(found, key=lambda x: level_order(folded(x)))}


def common_levels(totals: dict[Any, float], least: float, most: int) -> list[Any]:
    """The levels of weight `least` or more. With one for the others, they fill `most` columns."""
    common = [level for level, total in totals.items() if total >= least * (1 - 1e-9)]
    if len(common) + (len(common) < len(totals)) > most:
        whole = sum(totals.values())
        kept = {*sorted(common, key=lambda level: -round(totals[level] / whole, 12))[: most - 1]}
        common = [level for level in common if level in kept]
    return common
