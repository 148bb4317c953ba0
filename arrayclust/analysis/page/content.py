"""Gathers what the page shows, and fills the template."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from arrayclust._core.alignment import aligned
from arrayclust._core.backend import to_host
from arrayclust.analysis.page import picture, wording
from arrayclust.analysis.page.sample import (
    alike_columns,
    draw_sample,
    holds_topics,
    rank_scores,
    separations,
    stabilities,
)
from arrayclust.analysis.page.source import Source
from arrayclust.distances.cells import Cells, read_cells
from arrayclust.distances.misread_text import FEW
from arrayclust.distances.selection import column_names, find_columns, take_columns, take_rows
from arrayclust.metrics.figures import percent, rounded
from arrayclust.metrics.kinds import encoder_of, naming_positions, read_columns, used_positions
from arrayclust.metrics.models import is_model, last_step
from arrayclust.metrics.telling import (
    WIDE_COLUMNS,
    Telling,
    candidates,
    cell_text,
    circles_in,
    column_title,
    contrasts,
    is_flag,
    most_telling,
)
from arrayclust.plot.canvas import group_colors, shortened

_MOST_SEGMENTS, _MOST_CARDS, _MOST_COMPARED = 200, 12, 50
_HEAT_ROWS, _FEWEST_HEAT_ROWS, _MEMBER_COLUMNS, _MOST_TOTALS = 16, 5, 5, 6
# The contrast, in standard deviations, that gets the full color, and one not worth a row.
_SATURATED, _FAINT = 1.5, 0.2
_TOTALS_ROUNDING = 1e-5


class Segment(NamedTuple):
    group: int
    label: str
    name: str
    is_noise: bool
    size: int
    share: float
    traits: list[wording.Trait]
    verdicts: list[wording.Verdict]


class Total(NamedTuple):
    """Each group's sum as text, and its share; no shares if the sums differ in sign."""

    name: str
    whole: str
    sums: list[str]
    shares: np.ndarray | None


def render(source: Source, total: Any, title: str, names: Mapping[Any, str], n_members: int) -> str:
    X, (groups, weights, totals, _) = source.X, source.rows
    amounts, shares = _totals(source, total), totals / totals.sum()
    if unknown := names.keys() - set(groups.labels.tolist()):
        raise ValueError(f"names has {unknown.pop()!r}, which is the label of no cluster.")
    table = candidates(X, source.kinds, groups)
    circles = circles_in(table, X, source.labels)
    rows = contrasts(table, groups, weights, circles, _HEAT_ROWS)
    sample = draw_sample(source, table)
    separation, stability = separations(source, sample), stabilities(source, sample)
    by_weight = groups._replace(sizes=shares)
    shown = by_weight.largest(_MOST_SEGMENTS).tolist()
    numbers = {row.position: row for row in rows if row.has_ends}
    scores = {at: rank_scores(table[at].values[sample.rows]) for at in numbers}
    alike = alike_columns(scores)
    traits = [wording.traits_of(group, rows, groups.sizes, shares[group], alike) for group in shown]
    segments = {}
    # The coordinates of an embedding mean nothing to a reader.
    is_embedding = X.shape[1] > WIDE_COLUMNS and not any(
        isinstance(cells.name, str) for cells in table.values()
    )
    for group, own, name in zip(shown, traits, wording.short_names(traits), strict=True):
        verdicts = []
        if not own and groups.sizes[group] < FEW:
            name = "too few rows for a name"
        if is_embedding and n_members:
            what, which = _identities(source, table, _typical(source, group, 1))
            name = f"like {what} {which}"
        if is_noise := group == groups.n_clusters:
            name = "in no segment"
        elif len(groups.sizes) == 1:
            name = "all rows"
        elif groups.n_clusters > 1:
            verdicts = [
                wording.on_separation(separation[group]),
                wording.on_stability(stability[group]),
            ]
        segments[group] = Segment(
            group,
            "\N{EN DASH}" if is_noise else groups.name(group),
            str(names.get(groups.labels[group], name)),
            is_noise,
            int(groups.sizes[group]),
            shares[group],
            own,
            verdicts,
        )
    cards = [segments[group] for group in by_weight.largest(_MOST_CARDS)]
    heat = most_telling(rows, _HEAT_ROWS)
    if (
        len(marked := [row for row in heat if abs(row.contrasts).max() > _FAINT])
        >= _FEWEST_HEAT_ROWS
    ):
        heat = marked
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "count": "{:,}".format, "short": shortened}
    has_topics = bool((separation <= 0).any()) and holds_topics(sample)
    is_guess = source.separation is None and not sample.is_seen
    return environment.get_template("page.html.jinja").render(
        title=title,
        groups=groups,
        n_columns=X.shape[1],
        is_embedding=is_embedding,
        is_weighted=weights is not None,
        segments=[*segments.values()],
        cards=cards,
        compared=[segments[group] for group in by_weight.largest(_MOST_COMPARED)],
        colors=group_colors(groups),
        answer=wording.are_they_real(separation, stability, has_topics),
        totals=amounts,
        heat=heat,
        saturated=_SATURATED,
        members=_members(source, table, heat, cards, n_members),
        picture=picture.picture_of(
            sample, groups.codes, table, circles, {numbers[at].words: scores[at] for at in numbers}
        ),
        size=(picture.WIDTH, picture.HEIGHT),
        method=_method(source.labels),
        steps=getattr(encoder_of(source.labels), "steps_", {}) if is_model(source.labels) else {},
        n_sampled=len(sample.rows) if source.separation is None else 0,
        is_guess=is_guess and not np.isnan(separation).all(),
    )


def _method(labels: Any) -> str | None:
    if not is_model(labels):
        return None
    name, tried = type(model := last_step(labels)).__name__, getattr(model, "candidates_", None)
    return f"{tried['method'][0]}, chosen by {name}" if tried else name


def _totals(source: Source, total: Any) -> list[Total]:
    if total is None:
        return []
    X, (groups, weights, *_) = source.X, source.rows
    is_listed = isinstance(total, list | tuple) and all(isinstance(key, str) for key in total)
    if isinstance(total, str | int) or is_listed:
        if len(positions := find_columns(column_names(X), total)) > _MOST_TOTALS:
            raise ValueError(f"total names {len(positions)} columns; a page shows {_MOST_TOTALS}.")
        table = read_columns(X, positions, source.kinds)
    else:
        name, total = getattr(total, "name", None) or "total", _per_row(total, source)
        table = [read_cells(total[:, None], "total")[0]._replace(name=str(name))]
    found = []
    for cells in table:
        if cells.levels is not None or cells.time is not None or np.isinf(cells.values).any():
            raise ValueError(f"total must hold finite amounts, but {cells.name!r} does not.")
        _refuse_totals_row(values := np.nan_to_num(cells.values), cells, source)
        values = values * (1 if weights is None else weights)
        whole = (sums := np.bincount(groups.codes, values)).sum()
        scale = max(abs(sums).mean(), 100 * bool((values % 1 == 0).all()))
        shares = sums / whole if whole and (sums * whole >= 0).all() else None
        texts = [rounded(each, scale) for each in sums]
        found.append(Total(column_title(cells), rounded(whole, scale), texts, shares))
    return found


def _refuse_totals_row(values: np.ndarray, cells: Cells, source: Source) -> None:
    """Spreadsheets often end in one. It would give its segment half of the total."""
    row = int(abs(values).argmax())
    if np.count_nonzero(values) > FEW and abs(values.sum() / values[row] - 2) < _TOTALS_ROUNDING:
        raise ValueError(
            f"Row {row if source.kept is None else source.kept[row]} has the sum of all other rows "
            f"in {cells.name!r}, like a row of totals, so it would count twice. Drop it, or make "
            "that value a gap."
        )


def _per_row(values: Any, source: Source) -> np.ndarray:
    """Values that were given for all rows, or for those of positive weight, for the latter."""
    n_rows, kept = source.X.shape[0], source.kept
    if kept is not None and source.index is not None and hasattr(values, "reindex"):
        values = values if values.index.equals(source.index) else values.reindex(source.index)
    values = to_host(aligned(values, source.X, "total"))
    if values.ndim == 1 and kept is not None and len(values) > max(n_rows, kept[-1]):
        values = values[kept]
    if values.shape != (n_rows,):
        raise ValueError(
            f"total must name columns, or have a value for each row of X; got shape {values.shape}."
        )
    return values


def _members(
    source: Source, table: dict[int, Cells], heat: list[Telling], cards: list[Segment], count: int
) -> dict[int, list[list[str]]]:
    """By group, the most typical rows in its most telling columns, under a row of titles."""
    found = {}
    for segment in cards:
        if not count or segment.is_noise:
            continue
        rows = _typical(source, segment.group, count)
        telling = [trait.row for trait in segment.traits] + heat
        columns = [_identities(source, table, rows)]
        for at in [*dict.fromkeys(row.position for row in telling)][:_MEMBER_COLUMNS]:
            columns.append([column_title(table[at]), *_own_texts(table[at], rows)])
        found[segment.group] = [*map(list, zip(*columns, strict=True))]
    return found


def _typical(source: Source, group: int, count: int) -> np.ndarray:
    """The group's most typical rows. Copies of one would say nothing new, and come last."""
    rows = np.flatnonzero(source.rows.groups.codes == group)
    firsts = rows[np.unique(source.rows.costs[rows].round(9), return_index=True)[1][:count]]
    return np.array([*dict.fromkeys([*firsts, *rows[:count]])][:count])


def _own_texts(cells: Cells, rows: np.ndarray) -> list[str]:
    values = cells.values[rows]
    some = cells.values[:: 1 + len(cells.values) // 1000]
    some = np.append(some, values)
    if not len(some := some[~np.isnan(some)]):
        return ["-"] * len(rows)
    if is_flag(cells._replace(values=some)):
        return ["-" if np.isnan(value) else "yes" if value else "no" for value in values]
    scale = float(np.ptp(np.quantile(some, [0.25, 0.75])) or some.std())
    scale = max(scale, 100) if cells.time is None and (some % 1 == 0).all() else scale
    return [cell_text(value, scale, cells) for value in values]


def _identities(source: Source, table: dict[int, Cells], rows: np.ndarray) -> list[str]:
    """A title, and what names these rows: a named index, an identifier, or their place."""
    X, index, places = source.X, source.index, rows if source.kept is None else source.kept[rows]
    naming = naming_positions(source.kinds)
    if len(used := used_positions(X, source.kinds)) <= WIDE_COLUMNS:
        naming += [at for at in used if at not in table]
    if index is not None and (index.name is not None or index.dtype.kind != "i" or not naming):
        return [str(index.name or "row"), *map(str, index[places])]
    if not naming:
        return ["row", *map(str, places)]
    cells = read_cells(take_rows(take_columns(X, [at := min(naming)]), rows))[0]
    codes, levels = cells.as_codes()
    title = column_title(cells._replace(name=column_names(X)[at]))
    return [title, *("-" if np.isnan(code) else str(levels[int(code)]) for code in codes)]
