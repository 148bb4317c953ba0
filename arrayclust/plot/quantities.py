"""A column of numbers, times or longitudes along an axis."""

from datetime import time, tzinfo
from typing import Any, NamedTuple

import numpy as np

from arrayclust._core.inputs import as_frame
from arrayclust.distances.cells import Cells, holds_numbers
from arrayclust.distances.embedding import named_order
from arrayclust.distances.times import as_times
from arrayclust.metrics.far_values import usual_range
from arrayclust.metrics.kinds import (
    chosen_kinds,
    infinity_refusal,
    is_identifier,
    read_columns,
    used_positions,
)
from arrayclust.metrics.longitudes import Circle, circle_of, longitude_columns
from arrayclust.metrics.telling import is_skewed
from arrayclust.plot import canvas
from arrayclust.plot.canvas import Axes, Axis

# Far values are drawn this share of the others' range outside it.
_MARGIN = 0.1
_MOST_TICKS = 30
# So many columns are measurements of one kind, such as genes or an embedding.
WIDE = 100
# Over a narrower range, a logarithm is nearly straight.
_LOG_RATIO, _SIGNED_LOG_RATIO = 50, 500
_SAMPLED_ROWS = 20_000
_JITTER = 0.3
_HOUR = 3600
_CLOCK_STEPS = np.array([1, 5, 15, 60, 300, 900, _HOUR, 3 * _HOUR, 6 * _HOUR])


class LogScale(NamedTuple):
    """A logarithmic axis. With a `knee`, it is straight below that, and so has room for zero."""

    knee: float

    @property
    def options(self) -> dict[str, Any]:
        return {"value": "symlog", "linthresh": self.knee, "linscale": 0.4} if self.knee else {}

    def _transform(self) -> Any:
        from matplotlib.scale import LogTransform, SymmetricalLogTransform

        return SymmetricalLogTransform(10, self.knee, 0.4) if self.knee else LogTransform(10)

    def forward(self, values: np.ndarray) -> np.ndarray:
        return self._transform().transform_non_affine(values)

    def back(self, places: np.ndarray) -> np.ndarray:
        return self._transform().inverted().transform_non_affine(places)

    def apply(self, axis: Axis) -> None:
        from matplotlib import ticker

        rescale = axis.axes.set_xscale if axis is axis.axes.xaxis else axis.axes.set_yscale
        rescale(**self.options or {"value": "log"})
        axis.axes.autoscale_view()
        most = 6 if axis is axis.axes.xaxis else 9
        low, high = np.abs(axis.get_view_interval())
        decades = np.log10(max(low, high) / (self.knee or low))
        subs = (1, 3) if decades < 2.5 and self.knee == 0 else (1,)
        if self.knee:
            locator: Any = ticker.SymmetricalLogLocator(self._transform(), subs)
            locator.set_params(numticks=most)
        else:
            locator = ticker.LogLocator(subs=subs, numticks=most)
        axis.set(major_locator=locator, major_formatter=lambda at, _: _short(at))
        axis.set_minor_locator(ticker.NullLocator())


def _short(number: float) -> str:
    for size, suffix in (1e15, None), (1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"):
        if abs(number) >= size:
            return f"{number / size:g}{suffix}" if suffix else f"{number:g}"
    return f"{number:g}"


class Quantity(NamedTuple):
    """The `values` in matplotlib's units. Far ones have been moved to the `edges` of the axis.

    With `levels`, they are positions in that list.
    """

    values: np.ndarray
    name: str
    time: type | None = None
    zone: tzinfo | None = None
    circle: Circle | None = None
    levels: list[Any] | None = None
    edges: tuple[float, float] = (-np.inf, np.inf)
    log: LogScale | None = None

    @property
    def is_far(self) -> np.ndarray:
        return (self.values == self.edges[0]) | (self.values == self.edges[1])

    def forward(self, values: np.ndarray) -> np.ndarray:
        """Numbers of the column as lengths along its axis."""
        return values if self.log is None else self.log.forward(values)

    def back(self, places: np.ndarray) -> np.ndarray:
        return places if self.log is None else self.log.back(places)

    def note_far_values(self, ax: Axes, fate: str) -> None:
        if count := int(self.is_far.sum()):
            canvas.note(ax, f"{count:,} far value{'s' * (count > 1)} {fate}")

    def place(self, numbers: np.ndarray) -> np.ndarray:
        """Where other numbers of the column go."""
        if self.circle is not None:
            middle = (np.nanmin(self.values) + np.nanmax(self.values)) / 2
            numbers = self.circle.near(numbers, middle)
        return numbers.clip(*self.edges)

    def format_axis(self, axis: Axis) -> None:
        """Give `axis` its ticks and limits, once all is drawn."""
        from matplotlib import ticker

        if self.log is not None:
            self.log.apply(axis)
        elif self.levels is not None and len(self.levels) <= _MOST_TICKS:
            canvas.name_ticks(axis, range(len(self.levels)), self.levels)
        elif self.time is np.datetime64:
            canvas.show_dates(axis)
        elif self.time is time:
            steps = _CLOCK_STEPS[np.ptp(axis.get_view_interval()) < 5 * _CLOCK_STEPS]
            axis.set_major_locator(ticker.MultipleLocator(step := steps.min(initial=6 * _HOUR)))
            length = 8 if step < 60 else 5
            axis.set_major_formatter(lambda at, _: str(as_times(round(at), time))[:length])
        elif (circle := self.circle) and (abs(circle.wrapped(self.values) - self.values) > 0).any():
            axis.set_major_formatter(
                lambda at, _: f"{180 if abs(at) == 180 else circle.wrapped(np.array(at)):z.7g}"
            )
        if np.isfinite(self.edges).any():
            limits = [edge if np.isfinite(edge) else None for edge in self.edges]
            axis.axes.set(**{"xlim" if axis is axis.axes.xaxis else "ylim": limits})


def read_drawn(
    X: Any,
    labels: Any,
    positions: list[int],
    kinds: Any,
    codes: np.ndarray | None = None,
    *,
    log: bool = False,
) -> list[Quantity | Cells]:
    """These columns as quantities, or else as categories that are named by their titles.

    Longitudes lie side by side, and with `codes` so do those of each group. With `log`, skewed
    amounts get a logarithmic axis.
    """
    longitudes, is_frame = longitude_columns(X, labels), as_frame(X) is not None
    chosen = chosen_kinds(X, labels, kinds)
    table, found = read_columns(X, positions, chosen), list[Quantity | Cells]()
    for position, cells in zip(positions, table, strict=True):
        if np.isinf(cells.values).any():
            raise infinity_refusal(cells.name, X)
        cells = cells._replace(
            name=canvas.shortened(cells.name, 75) if is_frame else f"x{cells.name}"
        )
        circle = circle_of(cells.values, labels) if position in longitudes else None
        if cells.kind == "numeric":
            is_amount = (
                log
                and len(table) <= WIDE
                and cells.time in (None, np.timedelta64)
                and not _is_place(cells.name)
            )
            found.append(_quantity(cells, circle, codes, is_amount and circle is None))
        else:
            found.append(cells)
    return found


def _is_place(name: str | int) -> bool:
    return bool(named_order([name, ""]))


def describing(X: Any, labels: Any, kinds: Any, positions: list[int] | None = None) -> list[int]:
    """All columns, or those at `positions`, but for identifiers, constants and the labels."""
    used = used_positions(X, chosen := chosen_kinds(X, labels, kinds))
    used = used if positions is None else sorted({*used} & {*positions})
    fractional = set()
    if len(used) > WIDE:  # reading each of thousands of measurements would take seconds
        frame = as_frame(X)
        types = [] if frame is None else frame.schema.dtypes()
        fractional = {at for at, dtype in enumerate(types) if dtype.is_float()}
        fractional = set(used) if frame is None and holds_numbers(X) else fractional & {*used}
    doubtful = [at for at in used if at not in fractional]
    table = zip(doubtful, read_columns(X, doubtful, chosen) if doubtful else [], strict=True)
    found = [
        at
        for at, cells in table
        if np.fmin.reduce(cells.values) < np.fmax.reduce(cells.values)
        and not is_identifier(cells, chosen.get(at))
    ]
    return sorted([*found, *fractional]) or used or [0]


def as_quantity(column: Quantity | Cells, seed: int | None = None) -> Quantity:
    """Levels at the positions 0, 1, ...; with a `seed`, scattered a little around them."""
    if isinstance(column, Quantity):
        return column
    codes, levels = column.as_codes()
    if seed is not None:
        codes = codes + np.random.default_rng(seed).uniform(-_JITTER, _JITTER, len(codes))
    return Quantity(codes, str(column.name), levels=levels)


def _quantity(
    cells: Cells, circle: Circle | None, codes: np.ndarray | None, is_amount: bool
) -> Quantity:
    values = cells.values if circle is None else circle.unwrapped(cells.values, codes)
    values = in_axis_units(values, cells.time, cells.zone)
    name = str(cells.name) + " (seconds)" * (cells.time is np.timedelta64)
    low, high = (end.item() for end in usual_range(values[:, None]))
    log = _log_scale(values[(values >= low) & (values <= high)]) if is_amount else None
    column = Quantity(values, name, cells.time, cells.zone, circle, log=log)
    if log is not None and np.isfinite(high):  # a long tail has wide gaps, but not in the logarithm
        places = log.forward(kept := values[values >= low])
        is_usual = places <= usual_range(places[:, None])[1]
        high = np.inf if is_usual.all() else kept[is_usual].max()
    if not (has_far := np.isfinite([low, high])).any():
        return column
    usual = values[(values >= low) & (values <= high)]
    ends = column.forward(np.array([usual.min(), usual.max()]))
    ends = column.back(ends + _MARGIN * np.ptp(ends) * np.array([-1, 1]))
    low, high = np.where(has_far, ends, [low, high]).tolist()
    return column._replace(values=values.clip(low, high), edges=(low, high))


def _log_scale(values: np.ndarray) -> LogScale | None:
    if not len(sizes := abs(values[values != 0])) or not is_skewed(values):
        return None
    is_signed = np.mean(values < 0) > 0.1
    small = np.quantile(sizes, 0.25 if is_signed else 0.02, method="lower")
    if sizes.max() < small * (_SIGNED_LOG_RATIO if is_signed else _LOG_RATIO):
        return None
    log = LogScale(0.0 if values.min() > small / 100 else 10 ** np.floor(np.log10(small)))
    # A logarithm may only turn a mild tail into a longer one at the other end.
    some = values[:: 1 + len(values) // _SAMPLED_ROWS]
    return log if _skewness(log.forward(some)) < _skewness(some) else None


def _skewness(values: np.ndarray) -> float:
    values = (values - values.mean()) / (np.ptp(values) or 1)
    return float(abs(np.mean(values**3)) / (np.mean(values**2) ** 1.5 or 1))


def in_axis_units(numbers: np.ndarray, kind: type | None, zone: tzinfo | None) -> np.ndarray:
    """Dates as matplotlib counts them, on the clocks of their zone; all else as it is."""
    from matplotlib.dates import date2num

    return date2num(as_times(numbers, kind, zone)) if kind is np.datetime64 else numbers
