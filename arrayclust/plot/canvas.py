"""What all pictures share: axes, colors, legends, and text that stays text."""

import math
from collections.abc import Iterable, Sequence
from textwrap import fill, wrap
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from arrayclust._core.params import ParameterError
from arrayclust.distances.selection import find_columns
from arrayclust.metrics.groups import Groups
from arrayclust.metrics.models import last_step, seen_by

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
else:  # matplotlib is imported late, so that the rest works without it
    Axes = Axis = Any

Panels: TypeAlias = Axes | Sequence[Axes] | np.ndarray
ColumnKeys: TypeAlias = str | int | Sequence[str | int]
Style: TypeAlias = dict[str, Any]

NOISE = "#b8b8b8"
INK = "#333333"
# matplotlib's qualitative colors without their greys, the most distinct first.
_COLORS = (
    "#1f77b4 #ff7f0e #2ca02c #d62728 #9467bd #8c564b #e377c2 #bcbd22 #17becf #393b79 "
    "#ffbb78 #98df8a #7b4173 #9ecae1 #637939 #ff9896 #8c6d31 #c5b0d5 #843c39 #e7ba52"
)
PALETTE = np.array(_COLORS.split())
VERBATIM: Style = {"parse_math": False, "usetex": False}
MOST_IN_LEGEND = 12
_LONGEST_NAME, _LETTERS_ACROSS, _MOST_SLANTED = 40, 30, 8


def require_matplotlib() -> None:
    try:
        import matplotlib  # noqa: F401
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib, which comes with arrayclust's plot extra: "
            "pip install 'arrayclust[plot]'."
        ) from error


def one_axes(ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="compressed")[1]


def many_axes(
    ax: Panels | None, count: int, height: float = 2.9, width: float = 3.3, across: int = 4
) -> np.ndarray:
    """`count` axes in a flat array: the first of those given, or a new grid."""
    if ax is not None:
        if len(given := np.ravel(np.asarray(ax, object))) < count:
            raise ValueError(f"This picture has {count} panels, but ax holds {len(given)} axes.")
        return given[:count]
    import matplotlib.pyplot as plt

    n_rows = math.ceil(count / across)
    n_columns = math.ceil(count / n_rows)
    size = max(4.8, width * n_columns), height * n_rows + 0.3
    figure = plt.figure(figsize=size, layout="constrained")
    return np.array([figure.add_subplot(n_rows, n_columns, i + 1) for i in range(count)], object)


def colors_of(labels: np.ndarray) -> np.ndarray:
    """An integer label has the same color in every picture."""
    return np.where(labels == -1, NOISE, PALETTE[labels % len(PALETTE)])


def group_colors(groups: Groups) -> np.ndarray:
    if groups.labels.dtype.kind in "iu":
        return colors_of(groups.labels.astype(np.int64))
    ranks = np.arange(len(groups.sizes))
    return colors_of(np.where(ranks < groups.n_clusters, ranks, -1))


def as_rgba(colors: np.ndarray) -> np.ndarray:
    from matplotlib.colors import to_rgba_array

    distinct, codes = np.unique(colors, return_inverse=True)
    return to_rgba_array(distinct.tolist())[codes]


def shortened(name: object, length: int = _LONGEST_NAME) -> str:
    """The end stays if there is room, since names such as a survey's questions begin alike."""
    text, tail = str(name), length // 2 * (length >= _LONGEST_NAME)
    return (
        text if len(text) <= length else f"{text[: length - tail - 1]}…{text[len(text) - tail :]}"
    )


def fitted_names(model: BaseEstimator, n_columns: int) -> list[Any]:
    """The names of the columns that the `winner` saw."""
    if (encoder := getattr(last_step(model), "encoder_", None)) is not None:
        return list(encoder.get_feature_names_out())
    unnamed = [f"x{j}" for j in range(n_columns)]
    return list(getattr(last_step(model), "feature_names_in_", unnamed))


def plane_of(
    model: BaseEstimator, n_columns: int, columns: ColumnKeys
) -> tuple[list[str], list[int]]:
    """The titles and positions of two of the columns that `model` was fitted to."""
    if n_columns < 2:
        raise ValueError("This picture needs two columns, but the model has one. Try histograms.")
    names = fitted_names(model, n_columns)
    if len(set(pair := find_columns(names, columns))) != 2 or len(pair) != 2:
        raise ParameterError("columns", "two different columns", columns)
    return [shortened(names[column]) for column in pair], pair


def name_axes(ax: Axes, x: str, y: str, *, letters: int = 50) -> None:
    """Names of more than so many `letters` take several lines."""
    ax.set_xlabel(fill(x, letters), **VERBATIM)
    ax.set_ylabel(fill(y, letters), **VERBATIM)


def name_ticks(axis: Axis, positions: ArrayLike, names: Sequence[object], **style: Any) -> None:
    axis.set_ticks(positions, [shortened(name, 20) for name in names], **VERBATIM, **style)


def name_x_ticks(ax: Axes, names: Sequence[object]) -> None:
    """Name the positions 0, 1, ..., slanted if they would collide even on several lines."""
    room = _LETTERS_ACROSS // max(1, len(names)) - 1
    widths = np.array([len(str(name)) for name in names])
    if len(names) * (1 + (widths[1:] + widths[:-1]).max(initial=0) / 2) <= _LETTERS_ACROSS:
        name_ticks(ax.xaxis, range(len(names)), names)
        return
    texts = [wrap(shortened(name, 30), max(1, room), break_long_words=False) for name in names]
    if max(len(line) for lines in texts for line in lines) <= room + 2:
        ax.set_xticks(range(len(names)), [*map("\n".join, texts)], fontsize="small", **VERBATIM)
    else:
        slant: Style = {"rotation": 90 if len(names) > _MOST_SLANTED else 35, "ha": "right"}
        slant |= {"rotation_mode": "anchor", "fontsize": "small"}
        name_ticks(ax.xaxis, range(len(names)), names, va="center_baseline", **slant)


def name_leaves(axis: Axis, names: Sequence[object] | np.ndarray) -> None:
    """Name the positions 0, 1, ... in letters as large as fit, once the limits are set."""
    ax, is_across = axis.axes, axis is axis.axes.xaxis
    points = ax.bbox.size[0 if is_across else 1] * 72 / ax.figure.dpi
    size = float(np.clip(0.8 * points / np.ptp(axis.get_view_interval()), 4, 10))
    style: Style = {"rotation": 90 * is_across, "fontsize": size, **VERBATIM}
    axis.set_ticks(range(len(names)), [*map(shortened, names)], **style)


def show_dates(axis: Axis) -> None:
    """Few and short ticks, where matplotlib's own would run into each other."""
    from matplotlib import dates

    axis.axis_date()
    axis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))
    axis.set_major_formatter(formatter := dates.ConciseDateFormatter(locator))
    # Bare days would read as those of the last tick's month.
    formatter.formats[2] = formatter.zero_formats[2] = "%d %b"
    formatter.offset_formats[2] = "%Y"


def note(ax: Axes, text: str) -> None:
    """Say what the picture leaves out, where a title does not collide with it."""
    text = "\n".join(filter(None, [ax.get_title("right"), text]))
    ax.set_title(text, loc="right", fontsize="x-small", color="#666666", **VERBATIM)


def legend(
    ax: Axes,
    handles: list[Any],
    names: Sequence[str],
    title: str | None = None,
    above: bool = False,
) -> None:
    """A legend beside the axes, where it hides no data and needs no slow search for space."""
    style: Style = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    if above:
        count = max(1, 60 // (max(len(shortened(name)) for name in names) + 4))
        style |= {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": count}
        style["columnspacing"] = 0.8
    style |= {"fontsize": "small", "title_fontsize": "small", "handletextpad": 0.3}
    style["handlelength"] = 1.2
    # matplotlib would drop a name that begins with an underscore.
    box = ax.legend(handles, ["-"] * len(names), **style)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=shortened(name), **VERBATIM)
    box.set_title(title or "")
    box.get_title().set(**VERBATIM)


def color_legend(
    ax: Axes,
    colors: Iterable[str],
    names: Sequence[str],
    title: str = "cluster",
    above: bool = False,
) -> None:
    from matplotlib.lines import Line2D

    legend(
        ax,
        [Line2D([], [], ls="", marker="o", color=color) for color in colors],
        names,
        title,
        above,
    )


def group_legend(ax: Axes, groups: Groups) -> None:
    if groups.n_clusters <= MOST_IN_LEGEND:
        color_legend(ax, group_colors(groups), [*map(groups.name, range(len(groups.sizes)))])


def mark_centers(ax: Axes, centers: np.ndarray, colors: np.ndarray, **style: Any) -> None:
    x, y = centers.T
    ax.scatter(x, y, c=colors.tolist(), marker="X", edgecolors="black", zorder=3, **style)


def with_winner(model: BaseEstimator) -> list[BaseEstimator]:
    """`model`, and then what it has chosen if it is an AutoCluster or ends in one."""
    chooser = last_step(model)
    return [model, chooser.best_estimator_] if hasattr(chooser, "encoder_") else [model]


def winner(model: BaseEstimator) -> BaseEstimator:
    """The estimator that makes the clusters, behind any pipeline and AutoCluster."""
    return last_step(with_winner(model)[-1])


def seen_by_winner(model: BaseEstimator, X: Any) -> Any:
    for each in with_winner(model):
        X = seen_by(each, X)
    return X


def fitted(model: BaseEstimator, attribute: str, kinds: str) -> BaseEstimator:
    """The `winner`, if it has the `attribute`."""
    if not hasattr(found := winner(model), attribute):
        name, is_chosen = type(found).__name__, found is not last_step(model)
        fault = f"AutoCluster chose {name}" if is_chosen else f"this {name} has no {attribute}"
        mend = " clusters, profiles and heatmap draw any model." * is_chosen
        raise ValueError(f"This picture needs a fitted {kinds}, but {fault}.{mend}")
    return found
