"""The levels of columns of categories: which are shown, and in what colors."""

from typing import Any, NamedTuple

import numpy as np

from arrayclust.distances.cells import Cells, level_order
from arrayclust.distances.raw_table.levels import are_flags, as_flags, known_order
from arrayclust.metrics.telling import is_flag
from arrayclust.plot.quantities import Quantity

_MOST_LEVELS, _MOST_ORDERED, _MOST_STEPS, _ROWS_PER_STEP = 8, 20, 7, 4
_OTHER, _OTHER_COLOR = "(other)", "#d9d9d9"
# Unlike the clusters' colors, so that a level is not taken for a cluster.
_COLORS = (
    "#8dd3c7 #fb8072 #bebada #fdb462 #80b1d3 #b3de69 #fccde5 #ffed6f #bc80bd #a6761d "
    "#1b9e77 #e7298a #5e4fa2 #e5c494 #666666 #9e0142 #ccebc5 #084081"
)


class Levels(NamedTuple):
    """The `codes` of the rows are positions in `levels`. Of a flag, the second level is "yes"."""

    name: str
    codes: np.ndarray
    levels: list[Any]
    kind: str

    @property
    def key(self) -> tuple[Any, ...]:
        """Long names may be alike once they are shortened."""
        return self.name, self.kind, *self.levels


def as_levels(column: Quantity | Cells, *, stays_number: bool) -> Quantity | Levels:
    """Categories as `Levels`, and so flags and a few whole steps, such as answers from 1 to 5."""
    if isinstance(column, Cells):
        return _of_categories(column)
    if stays_number or column.time or column.circle or column.is_far.any():
        return column
    cells = Cells(column.name, "ordered", column.values)
    if not (known := column.values[~np.isnan(column.values)]).size or (known % 1).any():
        return column
    if is_flag(cells):
        return Levels(column.name, column.values, [0, 1], "flag")
    if np.ptp(known) < _MOST_STEPS and len(known) >= _ROWS_PER_STEP * (np.ptp(known) + 1):
        steps = list(range(int(known.min()), int(known.max()) + 1))
        return Levels(column.name, column.values - steps[0], steps, "ordered")
    return column


def _of_categories(cells: Cells) -> Levels:
    name = str(cells.name)
    if cells.levels is None:
        return Levels(name, cells.values, [False, True], "flag")
    if len(levels := cells.levels) == 2 and are_flags(levels):
        answers = as_flags(cells._replace(values=np.arange(2.0))).values
        return Levels(
            name, as_flags(cells).values, [levels[at] for at in answers.argsort()], "flag"
        )
    if cells.kind == "ordered" and len(levels) <= _MOST_ORDERED:
        return Levels(name, cells.values, levels, "ordered")
    known = ~np.isnan(cells.values)
    counts = np.bincount(codes := cells.values[known].astype(np.intp), minlength=len(levels))
    common = np.argsort(-counts, kind="stable")[: min(_MOST_LEVELS, (counts > 0).sum())].tolist()
    common.sort(key=None if cells.kind == "ordered" else lambda at: level_order(levels[at]))
    places, found = np.full(len(levels), len(common)), np.full(len(known), np.nan)
    places[common] = np.arange(len(common))
    found[known] = places[codes]
    rest = [_OTHER] * bool(counts.sum() > counts[common].sum())
    return Levels(name, found, [levels[at] for at in common] + rest, cells.kind)


def level_colors(table: list[Levels]) -> dict[tuple[Any, ...], list[Any]]:
    """By a column's `key`, the colors of its levels. One level has one color in all columns."""
    ordered = [column for column in table if column.kind == "ordered"]
    found = {column.key: _ramp(column.levels, ordered) for column in ordered}
    nominal = [column for column in table if column.kind == "nominal"]
    colors: dict[Any, Any] = {_OTHER: _OTHER_COLOR}
    for column in ordered:
        colors |= {
            x: c
            for x, c in zip(column.levels, found[column.key], strict=True)
            if isinstance(x, str)
        }
    for level in (level for column in nominal for level in column.levels):
        if level not in colors:
            # A new color while there are any, and then one that no level beside this one has.
            beside = {colors.get(x) for c in nominal if level in c.levels for x in c.levels}
            used = [*colors.values()]
            colors[level] = min(
                _COLORS.split(), key=lambda color: (color in beside, used.count(color))
            )
    return found | {column.key: [*map(colors.get, column.levels)] for column in nominal}


def _ramp(levels: list[Any], ordered: list[Levels]) -> list[str]:
    """From light to dark, along the whole scale that these levels share with other columns."""
    from matplotlib import colormaps
    from matplotlib.colors import to_hex

    scale = [level for level in levels if level != _OTHER]
    for _ in range(2):  # a column may share levels only by way of another
        for column in ordered:
            scale = _joined(scale, column.levels)
    shades = colormaps["YlGnBu"](np.linspace(0.12, 0.92, len(scale)))
    return [to_hex(shades[scale.index(x)]) if x in scale else _OTHER_COLOR for x in levels]


def _joined(scale: list[Any], other: list[Any]) -> list[Any]:
    """One order for the levels of both, if they overlap and there is one; else `scale`."""
    both = [*dict.fromkeys(scale + other)]
    if len(both) in (len(scale), len(scale) + len(other)):
        return scale
    are_steps = all(isinstance(level, int) for level in both)
    for order in sorted(both) if are_steps else other, known_order(both) or []:
        if all([level for level in order if level in part] == part for part in (scale, other)):
            return order
    return scale
