"""Which columns tell the clusters apart, and each cluster's figure in them beside the overall one.

A column's strength is the share of its variation that lies between the clusters, less the share
that chance gives. Numbers count by their ranks, so that neither units nor far values matter.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from arrayclust._core.backend import to_host
from arrayclust._core.grouping import by_label
from arrayclust._core.inputs import as_frame, numeric_matrix, to_floats
from arrayclust.distances.cells import Cells, holds_numbers, level_order
from arrayclust.distances.misread_text import FEW
from arrayclust.distances.raw_table.identifiers import are_whole
from arrayclust.distances.raw_table.levels import are_flags, as_flags
from arrayclust.distances.selection import take_rows
from arrayclust.metrics.far_values import usual_range
from arrayclust.metrics.figures import moment, rounded, whole_percent
from arrayclust.metrics.groups import Groups, read_groups
from arrayclust.metrics.kernels.summaries import summarize
from arrayclust.metrics.kinds import chosen_kinds, is_identifier, read_columns, used_positions
from arrayclust.metrics.longitudes import Circle, circle_of, longitude_columns

_SAMPLED_ROWS, _FEWEST_PER_GROUP, _SAMPLED_CELLS = 20_000, 20, 2**23
# Of more columns of numbers than the first, the second so many are picked by their means alone.
WIDE_COLUMNS, _SHORTLIST = 100, 48
_COMMON_LEVELS, _SHOWN_LEVELS = 50, 3
# A rare level must not look telling just because its standard deviation is small.
_LEAST_SPREAD = 0.25
_SKEWNESS = 0.8
# A contrast that earns a place for the sake of one group.
_MARKED = 0.4


class Telling(NamedTuple):
    """A row of the heat map: a column's mean or median, or the share of one `level` in it.

    `values` and `texts` have an entry for each group, and a last one for all rows. `contrasts` are
    the groups' distances from that, in standard deviations. `words` say "below" and "above" it.
    """

    position: int
    title: str
    statistic: str
    values: np.ndarray
    texts: list[str]
    contrasts: np.ndarray
    strength: float
    words: tuple[str | None, str]
    level: str | None = None
    column: str = ""

    @property
    def has_ends(self) -> bool:
        """Whether the `words` are the two ends of a scale, and name no level."""
        return self.words[1] != self.title


class _Rows(NamedTuple):
    """The groups and the weights of some rows."""

    codes: np.ndarray
    weights: np.ndarray
    n_groups: int

    def take(self, rows: np.ndarray) -> "_Rows":
        return _Rows(self.codes[rows], self.weights[rows], self.n_groups)

    def sums(self, values: np.ndarray | float) -> np.ndarray:
        return np.bincount(self.codes, self.weights * values, self.n_groups)


def telling_columns(X: Any, labels: Any, kinds: Any = None) -> list[int]:
    """The positions of the columns, the most telling first, without identifiers and constants."""
    groups = read_groups(labels, X)
    table = candidates(X, chosen_kinds(X, labels, kinds), groups)
    return [*dict.fromkeys(row.position for row in _ranked(table, groups, None))]


def telling_rows(
    X: Any,
    labels: Any,
    kinds: Any = None,
    *,
    count: int = 16,
    positions: list[int] | None = None,
    weights: np.ndarray | None = None,
) -> list[Telling]:
    """The heat map: its `count` most telling rows, or all those for the columns at `positions`."""
    groups, chosen = read_groups(labels, X), chosen_kinds(X, labels, kinds)
    if positions is None:
        table = candidates(X, chosen, groups)
    else:
        table = dict(zip(positions, read_columns(X, positions, chosen), strict=True))
    circles = circles_in(table, X, labels)
    if positions is None:
        return most_telling(contrasts(table, groups, weights, circles, count), count)
    return _all_rows(table, _whole(groups, weights), circles)


def candidates(X: Any, kinds: dict[int, Any], groups: Groups) -> dict[int, Cells]:
    """By position, the columns that may be telling, given the `chosen_kinds`."""
    positions = used_positions(X, kinds)
    if len(positions) > WIDE_COLUMNS and holds_numbers(X):
        positions = _shortlist(X, positions, groups)
    table = zip(positions, read_columns(X, positions, kinds) if positions else [], strict=True)
    return {at: cells for at, cells in table if not is_identifier(cells, kinds.get(at))}


def circles_in(table: dict[int, Cells], X: Any, labels: Any) -> dict[int, Circle | None]:
    held = (at for at in longitude_columns(X, labels) if at in table and not table[at].levels)
    return {at: circle_of(table[at].values, labels) for at in held}


def _shortlist(X: Any, positions: list[int], groups: Groups) -> list[int]:
    most = _SAMPLED_ROWS if issparse(X) else min(_SAMPLED_ROWS, _SAMPLED_CELLS // X.shape[1])
    rows, sample = _sample(groups, None, most)
    X = take_rows(X, rows)
    if issparse(X):
        (X := csr_array(X, dtype=np.float64)).sum_duplicates()
    elif (frame := as_frame(X)) is not None:
        X = np.column_stack(
            [cells.values for cells in read_columns(X, [*range(frame.shape[1])], {})]
        )
    else:
        X = to_floats(to_host(numeric_matrix(X)))
    found = summarize(X, sample.codes, sample.weights, sample.n_groups)
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = found.weight / found.weight.sum(axis=0)
        between = shares * (found.mean - np.nansum(shares * found.mean, axis=0)) ** 2
        parts = np.nan_to_num(between / np.nansum(between + shares * found.std**2, axis=0))
    parts = parts[:, positions]
    own = parts[groups.largest(_SHORTLIST // 2)].argmax(axis=1)
    ranked = dict.fromkeys([*own, *np.argsort(-parts.sum(axis=0), kind="stable")[:_SHORTLIST]])
    return sorted(positions[at] for at in [*ranked][:_SHORTLIST])


def _whole(groups: Groups, weights: np.ndarray | None) -> _Rows:
    weights = np.ones(len(groups.codes)) if weights is None else weights
    return _Rows(groups.codes, weights, len(groups.sizes))


def _sample(groups: Groups, weights: np.ndarray | None, most: int) -> tuple[np.ndarray, _Rows]:
    """About equally many rows of each group, weighted to stand for it."""
    chances = np.minimum(max(most / len(groups.sizes), _FEWEST_PER_GROUP) / groups.sizes, 1)
    if len(groups.codes) <= most:
        chances[:] = 1
    draws = np.random.default_rng(0).random(len(groups.codes), np.float32)
    codes = groups.codes[rows := np.flatnonzero(draws < chances.take(groups.codes))]
    given = 1 if weights is None else weights[rows]
    return rows, _Rows(codes, given / chances[codes], len(groups.sizes))


def _ranked(table: dict[int, Cells], groups: Groups, weights: np.ndarray | None) -> list[Telling]:
    """The rows of all columns in a sample, the strongest first."""
    rows, sample = _sample(groups, weights, _SAMPLED_ROWS)
    some = {at: cells._replace(values=cells.values[rows]) for at, cells in table.items()}
    return sorted(_all_rows(some, sample, {}), key=lambda row: -row.strength)


def contrasts(
    table: dict[int, Cells],
    groups: Groups,
    weights: np.ndarray | None,
    circles: dict[int, Circle | None],
    count: int,
) -> list[Telling]:
    """Exact rows, the strongest first, from enough columns to fill `count` and name each group."""
    if len(groups.codes) > _SAMPLED_ROWS and len(table) > count:
        kept = {row.position for row in most_telling(_ranked(table, groups, weights), 2 * count)}
        table = {at: cells for at, cells in table.items() if at in kept}
    rows = _all_rows(table, _whole(groups, weights), circles)
    return sorted(rows, key=lambda row: -row.strength)


def most_telling(ranked: list[Telling], count: int) -> list[Telling]:
    """Each group's most marked row, and then the strongest. A column's rows stay together."""
    distinct: dict[Any, Telling] = {}
    for at, row in enumerate(ranked):
        # Several columns may repeat one fact, as a level such as "no contract" does.
        repeats = row.level is not None and row.words[0] is None
        distinct.setdefault((row.level, row.values.tobytes()) if repeats else at, row)
    if not (rows := [*distinct.values()]):
        return []
    marks = np.abs([row.contrasts for row in rows])
    own = np.unique(marks.argmax(axis=0)[marks.max(axis=0) > _MARKED]).tolist()
    chosen = [rows[at] for at in sorted([*dict.fromkeys([*own, *range(len(rows))])][:count])]
    order = [*dict.fromkeys(row.position for row in chosen)]
    return sorted(chosen, key=lambda row: order.index(row.position))


def _all_rows(
    table: dict[int, Cells], rows: _Rows, circles: dict[int, Circle | None]
) -> list[Telling]:
    found: list[Telling] = []
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        for at, cells in table.items():
            cells = cells._replace(name=(name := column_title(cells)))
            own = _column_rows(at, cells, rows, circles.get(at))
            found += [row._replace(column=name) for row in own]
    return found


def column_title(cells: Cells) -> str:
    return f"x{cells.name}" if isinstance(cells.name, int) else str(cells.name)


def _column_rows(at: int, cells: Cells, rows: _Rows, circle: Circle | None) -> Iterator[Telling]:
    name, is_known = cells.name, np.isfinite(cells.values)
    if not is_known.all():
        words = f"{name}: known", f"{name}: missing"
        gaps = _share_row(at, words[1], rows.sums(~is_known), rows, words)
        if abs(gaps.contrasts).max() > _MARKED and gaps.strength > 0:
            yield gaps
        cells, rows = cells._replace(values=cells.values[is_known]), rows.take(is_known)
    if not len(values := cells.values) or values.min() == values.max():
        return
    if cells.levels is not None:
        yield from _level_rows(at, cells, rows)
    elif is_flag(cells):
        yield _share_row(
            at, f"{name}: yes", rows.sums(values), rows, (f"{name}: no", f"{name}: yes")
        )
    else:
        yield _number_row(at, cells, rows, circle)


def _level_rows(at: int, cells: Cells, rows: _Rows) -> list[Telling]:
    name, levels, codes = cells.name, cells.levels or [], cells.values.astype(np.intp)
    totals = np.bincount(codes, rows.weights, len(levels))
    held = np.flatnonzero(totals).tolist()
    if len(held) == 2:
        if cells.kind != "ordered":
            held.sort(key=lambda code: level_order(levels[code]))
        if are_flags(pair := [levels[code] for code in held]):
            is_yes = as_flags(Cells(name, "nominal", np.arange(2.0), pair)).values
            held = [held[place] for place in is_yes.argsort()]
        no, yes = (f"{name}: {levels[code]}" for code in held)
        return [_share_row(at, yes, rows.sums(codes == held[1]), rows, (no, yes))]
    common = np.sort(np.argsort(-totals, kind="stable")[: min(len(held), _COMMON_LEVELS)])
    found = []
    if cells.kind == "ordered":
        words = _ends(name)
        for code in common[common > held[0]].tolist():
            title = f"{name}: {levels[code]}" + f" to {levels[held[-1]]}" * (code < held[-1])
            found.append(_share_row(at, title, rows.sums(codes >= code), rows, words))
        return [max(found, key=lambda row: (row.strength, -abs(row.values[-1] - 0.5)))]
    for code in sorted(common.tolist(), key=lambda code: level_order(levels[code])):
        title = f"{name}: {levels[code]}"
        row = _share_row(at, title, rows.sums(codes == code), rows, (None, title))
        found.append(row._replace(level=str(levels[code])))
    marks = np.array([row.contrasts for row in found])
    own = marks.argmax(axis=0)[marks.max(axis=0) > 1].tolist()
    strongest = sorted(range(len(found)), key=lambda place: -found[place].strength)
    return [found[place] for place in sorted({*own, *strongest[:_SHOWN_LEVELS]})]


def _ends(name: str | int, low: str = "low", high: str = "high") -> tuple[str, str]:
    is_question = str(name).count(" ") >= 3 and str(name).endswith(("?", "."))
    name = f"answers to “{name}”" if is_question else name
    return f"{low} {name}", f"{high} {name}"


def _share_row(
    at: int, title: str, marked: np.ndarray, rows: _Rows, words: tuple[str | None, str]
) -> Telling:
    totals = rows.sums(1.0)
    shares = np.append(marked / totals, overall := marked.sum() / totals.sum())
    spread = max(np.sqrt(abs(overall * (1 - overall))), _LEAST_SPREAD)
    offsets = np.nan_to_num((shares[:-1] - overall) / spread)
    texts = [*map(whole_percent, shares)]
    return Telling(
        at, title, "share", shares, texts, offsets, _strength(offsets, rows, totals), words
    )


def _strength(offsets: np.ndarray, rows: _Rows, totals: np.ndarray) -> float:
    chance = (np.count_nonzero(totals) - 1) / max(len(rows.codes) - 1, 1)
    return round(float(offsets**2 @ totals / totals.sum() - chance), 9)


def _number_row(at: int, cells: Cells, rows: _Rows, circle: Circle | None) -> Telling:
    values = cells.values
    if circle is not None:
        values = circle.unwrapped(values, rows.codes, rows.weights)
    values, rows = values[order := values.argsort()], rows.take(order)
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    ties = np.add.reduceat(rows.weights, starts)
    ranks = np.repeat(ties.cumsum() - ties / 2, np.diff(starts, append=len(values)))
    _, offsets, _ = _means(ranks, rows)
    strength = _strength(offsets, rows, rows.sums(1.0))
    low, high = (end.item() for end in usual_range(values[:, None]))
    is_usual, statistic = (values >= low) & (values <= high), "mean"
    found, by_means, scale = _means(values[is_usual], rows.take(is_usual))
    if not is_usual.all() or is_skewed(values, rows.weights):
        medians = _medians(values, rows)
        # Where most rows have none, as with rare purchases, every median would be zero.
        if not is_usual.all() or np.nanmin(medians) < np.nanmax(medians) or rows.n_groups == 1:
            statistic, found = "median", medians
            scale = min(scale, values[3 * len(values) // 4] - values[len(values) // 4] or scale)
    if statistic == "mean":
        offsets = by_means
    elif np.nanmin(found) < np.nanmax(found):  # a color must not contradict its figure
        offsets = np.where(np.sign(found[:-1] - found[-1]) == -np.sign(offsets), 0, offsets)
    found = found if circle is None else circle.wrapped(found)
    if cells.time is None and are_whole(values[starts]):  # counts need few decimals
        is_whole = statistic == "median" and are_whole(np.nan_to_num(found))
        has_one = statistic == "median" or values[0] >= 1000
        scale = max(scale, 100 if is_whole else 10 if has_one else min(1, 10 * scale))
    texts = [cell_text(value, scale, cells) for value in found]
    is_date = cells.time not in (None, np.timedelta64) or _is_year(found[-1], cells)
    words = _ends(cells.name, "early", "late") if is_date else _ends(cells.name)
    return Telling(at, str(cells.name), statistic, found, texts, offsets, strength, words)


def _means(values: np.ndarray, rows: _Rows) -> tuple[np.ndarray, np.ndarray, float]:
    """Of sorted values: the groups' means and the overall one, the contrasts, and the spread."""
    origin, unit = values[0], values[-1] - values[0] or 1.0
    values, totals = (values - origin) / unit, rows.sums(1.0)
    means = np.append((sums := rows.sums(values)) / totals, overall := sums.sum() / totals.sum())
    spread = np.sqrt(np.average((values - overall) ** 2, weights=rows.weights))
    return origin + unit * means, np.nan_to_num((means[:-1] - overall) / spread), unit * spread


def _medians(values: np.ndarray, rows: _Rows) -> np.ndarray:
    """Of sorted values, for each group and then for all rows. Weights count as copies."""

    def middles(values: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> np.ndarray:
        running, halves = weights.cumsum(), totals.cumsum() - totals / 2
        ends = running.searchsorted(halves + np.outer([-1e-9, 1e-9], totals))
        return np.where(totals > 0, values[ends.clip(max=len(values) - 1)].mean(axis=0), np.nan)

    order = by_label(rows.codes, rows.n_groups)
    own = middles(values[order], rows.weights[order], totals := rows.sums(1.0))
    return np.append(own, middles(values, rows.weights, totals.sum(keepdims=True)))


def cell_text(value: float, scale: float, cells: Cells) -> str:
    """A value of the column, to the digits that suit differences of `scale`."""
    if np.isnan(value):
        return "-"
    if cells.levels is not None:
        return str(cells.levels[int(value)])
    if cells.time is not None:
        return moment(value, scale, cells.time, cells.zone, cells.period)
    text = rounded(value, scale)
    return text.replace(",", "") if _is_year(value, cells) else text


def _is_year(value: float, cells: Cells) -> bool:
    return 1500 <= value < 2200 and bool(re.search("year(?!ly)", str(cells.name), re.IGNORECASE))


def is_flag(cells: Cells) -> bool:
    """Whether a column without levels holds nothing but 0, 1 and gaps."""
    if cells.levels is not None or cells.time is not None:
        return False
    return bool((((values := cells.values) == 0) | (values == 1) | np.isnan(values)).all())


def is_skewed(values: np.ndarray, weights: np.ndarray | None = None) -> bool:
    """Whether a long tail draws the mean away from the usual values. A few steps have no tail."""
    is_known = np.isfinite(values)
    values, weights = values[is_known], None if weights is None else weights[is_known]
    some = values[:: 1 + len(values) // _SAMPLED_ROWS]
    if len(np.unique(some)) <= min(FEW, len(values) // 2):
        return False
    values = (values - np.average(values, weights=weights)) / (np.ptp(values) or 1)
    squares = values * values
    second, third = (np.average(power, weights=weights) for power in (squares, squares * values))
    return bool(abs(third) > _SKEWNESS * second**1.5)
