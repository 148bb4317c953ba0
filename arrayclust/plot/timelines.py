"""States over time."""

from itertools import pairwise
from textwrap import fill
from typing import Any

import numpy as np

from arrayclust._core.backend import HOST, to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.inputs import as_frame
from arrayclust.distances.selection import (
    column_names,
    find_columns,
    local_table,
)
from arrayclust.metrics.groups import Groups, read_groups
from arrayclust.metrics.models import last_step
from arrayclust.metrics.telling import telling_columns
from arrayclust.mixture import CategoricalHMM, SequenceMixture
from arrayclust.mixture.hmm.sequence_input import join, sequences_of
from arrayclust.plot import canvas
from arrayclust.plot.canvas import Axes, ColumnKeys, Panels
from arrayclust.plot.clocks import Timeline, read_time, timelines_of
from arrayclust.plot.quantities import Quantity, as_quantity, read_drawn

_MOST_COLUMNS, _MOST_SIDE_BY_SIDE, _MOST_RIBBONS, _MOST_NAMED = 4, 4, 200, 40
_MOST_RUNS = 2000


@takes_tensors
def regimes(
    X: Any,
    labels: Any,
    *,
    lengths: Any = None,
    by: Any = None,
    time: Any = None,
    columns: ColumnKeys | None = None,
    kinds: Any = None,
    ax: Panels | None = None,
) -> np.ndarray:
    """Draw columns over time, on a background in the color of each step's state.

    Up to four sequences stand side by side. More of them, and those without a column of numbers,
    are drawn as one ribbon of states each.

    Parameters
    ----------
    X : array-like or data frame of shape (n_samples, n_features), or a list of sequences
        What to draw, which need not be what the model saw: prices, say, for states of returns.
    labels : array-like of shape (n_samples,), a column name, or a fitted estimator
        The state of each step.
    lengths : array-like of int, optional
        The number of steps in each sequence, as for ``GaussianHMM.fit``.
    by : column name, or array-like of shape (n_samples,), optional
        The sequence of each row, instead of `lengths`. Without either, the first level of a
        MultiIndex tells, or else a new sequence begins where the time starts over.
    time : column name, or array-like of shape (n_samples,), optional
        By default a pandas index of dates or numbers, or the first column of dates (also as text,
        if they advance), or the step.
    columns : str, int or list of them, optional
        The columns to draw; by default, the four that tell the states apart best, among those that
        the model saw if `X` has them.
    kinds : dict or list, optional
        Overrides the kinds that the column types suggest, as in :func:`arrayclust.describe`.
    ax : matplotlib Axes or array of them, optional
        One for each column and sequence, row by row; by default, a new figure.

    Returns
    -------
    ndarray of matplotlib Axes

    Examples
    --------
    >>> import numpy as np
    >>> from arrayclust import GaussianHMM, plot
    >>> X = np.random.default_rng(0).normal(0, np.repeat([1, 5, 1], 200))[:, None]
    >>> plot.regimes(X, GaussianHMM(2, random_state=0).fit(X))[0].get_xlabel()
    'step'
    """
    canvas.require_matplotlib()
    if lengths is not None and by is not None:
        raise ValueError("Give lengths or by, not both: each says where the sequences begin.")
    model = last_step(labels)
    symbols = isinstance(model, CategoricalHMM | SequenceMixture) and as_frame(X) is None
    X, lengths = join(_framed(X), lengths, symbols=symbols and _framed(X) is X)
    X = local_table(to_host(X)[:, None] if _is_flat(X) else X)
    if lengths is not None:
        lengths = sequences_of(X, lengths, HOST).lengths
    if isinstance(model, SequenceMixture) and lengths is not None and hasattr(model, "labels_"):
        labels = to_host(model.labels_).repeat(lengths)
    groups, names = read_groups(labels, X), column_names(X)
    clock, used = read_time(X, time)
    sequences = timelines_of(X, clock, lengths, by)
    if columns is None:
        used += find_columns(names, by) if isinstance(by, str | int) else []
        positions = [at for at in telling_columns(X, labels, kinds) if at not in used]
        seen = {*getattr(model, "feature_names_in_", [])}
        positions = [at for at in positions if names[at] in seen] or positions
        positions = sorted(positions) if len(positions) <= _MOST_COLUMNS else positions
    else:
        positions = find_columns(names, columns)
    table = read_drawn(X, labels, positions, kinds, log=True) if positions else []
    if columns is None:
        table = [c for c in table if isinstance(c, Quantity) and c.time is not np.datetime64]
        table = [] if symbols or len(sequences) > _MOST_SIDE_BY_SIDE else table
    n_columns, table = len(table), table[: _MOST_COLUMNS if columns is None else None]

    shown = sequences[: _MOST_SIDE_BY_SIDE if table else _MOST_RIBBONS]
    if table:
        axes = _draw_panels(ax, [*map(as_quantity, table)], shown, groups, clock)
    else:
        axes = _draw_ribbons(ax, shown, groups, clock)
    corner = axes[len(shown) - 1 if table else 0]
    if groups.n_clusters <= canvas.MOST_IN_LEGEND:
        shares = groups.sizes / groups.sizes.sum()
        texts = [f"{groups.name(at)} ({share:.0%})" for at, share in enumerate(shares)]
        canvas.color_legend(corner, canvas.group_colors(groups), texts, "state")
    if len(shown) < len(sequences):
        canvas.note(corner, f"the first {len(shown)} of {len(sequences):,} sequences")
    if len(table) < n_columns:
        canvas.note(corner, f"the {len(table)} most telling of {n_columns:,} columns")
    return axes


def _framed(X: Any) -> Any:
    """A series as a frame, which keeps its name and index."""
    if isinstance(X, list | tuple):
        return [*map(_framed, X)] if len(X) and hasattr(X[0], "to_frame") else X
    is_series = hasattr(type(X), "to_frame") and len(X) and not np.ndim(next(iter(X)))
    return X.to_frame() if is_series else X


def _is_flat(X: Any) -> bool:
    return (X.ndim if hasattr(X, "ndim") else as_frame(X) is None and np.ndim(X)) == 1


def _runs(sequence: Timeline, codes: np.ndarray, most: int) -> tuple[np.ndarray, ...]:
    """The start, end and state of each stay. Of too many, the commonest in each span of time."""
    codes, starts, ends = codes[sequence.rows], sequence.starts, sequence.ends
    is_first = np.append(True, (np.diff(codes) != 0) | (starts[1:] > ends[:-1]))[: len(codes)]
    if is_first.sum() <= most:
        return starts[is_first], ends[np.roll(is_first, -1)], codes[is_first]
    edges = np.linspace(starts[0], ends[-1], most + 1)
    firsts = np.unique(np.append(starts.searchsorted(edges[:-1]), len(codes)))
    states = [np.bincount(codes[first:stop]).argmax() for first, stop in pairwise(firsts)]
    return starts[firsts[:-1]], ends[firsts[1:] - 1], np.array(states)


def _shade(
    ax: Axes, runs: tuple[np.ndarray, ...], groups: Groups, span: tuple[float, float], **style: Any
) -> None:
    from matplotlib.collections import PolyCollection

    starts, ends, states = runs
    low, high = (np.full(len(starts), end) for end in span)
    corners = np.array([(starts, low), (starts, high), (ends, high), (ends, low)])
    faces = canvas.as_rgba(canvas.group_colors(groups))[states]
    # Smoothed edges would show as pale seams between the stays.
    style |= {"facecolors": faces, "linewidths": 0, "antialiased": False}
    ax.add_collection(PolyCollection(list(corners.transpose(2, 0, 1)), **style), autolim=False)


def _time_axis(ax: Axes, sequences: list[Timeline], clock: Quantity | None) -> None:
    if timed := [sequence for sequence in sequences if len(sequence.rows)]:
        ax.set_xlim(min(s.starts[0] for s in timed), max(s.ends[-1] for s in timed))
    if clock is None:
        ax.locator_params(axis="x", integer=True)
    else:
        clock.format_axis(ax.xaxis)
    ax.set_xlabel("step" if clock is None else clock.name, **canvas.VERBATIM)


def _draw_panels(
    ax: Panels | None,
    table: list[Quantity],
    sequences: list[Timeline],
    groups: Groups,
    clock: Quantity | None,
) -> np.ndarray:
    shape = len(table), len(sequences)
    size = {"height": 2.8 if len(table) == 1 else 1.7, "width": max(4, 10 / shape[1])}
    axes = canvas.many_axes(ax, shape[0] * shape[1], across=shape[1], **size)
    grid = axes.reshape(shape)
    for panels, sequence in zip(grid.T, sequences, strict=True):
        runs = _runs(sequence, groups.codes, _MOST_RUNS)
        pauses = np.flatnonzero(sequence.starts[1:] > sequence.ends[:-1]) + 1
        times = np.arange(len(sequence.rows)) if clock is None else clock.values[sequence.rows]
        times = np.insert(times.astype(np.float64), pauses, np.nan)
        for panel, column in zip(panels, table, strict=True):
            _shade(panel, runs, groups, (0, 1), alpha=0.45, transform=panel.get_xaxis_transform())
            values = np.insert(column.values[sequence.rows], pauses, np.nan)
            style = "default" if column.levels is None else "steps-mid"
            width = 1 if len(times) < 500 else 0.5
            panel.plot(times, values, color="black", linewidth=width, drawstyle=style)
            # All sequences get the range of the whole column.
            if len(known := column.values[~np.isnan(column.values)]):
                panel.update_datalim([(0, known.min()), (0, known.max())], updatex=False)
            column.format_axis(panel.yaxis)
            _time_axis(panel, [sequence], clock)
            if panel is not panels[-1]:
                panel.set_xlabel("")
                if ax is None:
                    panel.sharex(panels[-1])
                    panel.tick_params(labelbottom=False)
                    panel.xaxis.get_offset_text().set_visible(False)
        if len(sequences) > 1:
            panels[0].set_title(canvas.shortened(sequence.name), loc="left", **canvas.VERBATIM)
    for panels, column in zip(grid, table, strict=True):
        panels[0].set_ylabel(fill(canvas.shortened(column.name, 54), 20), **canvas.VERBATIM)
        column.note_far_values(panels[-1], "at the edge")
    return axes


def _draw_ribbons(
    ax: Panels | None, sequences: list[Timeline], groups: Groups, clock: Quantity | None
) -> np.ndarray:
    count = len(sequences)
    (panel,) = axes = canvas.many_axes(ax, 1, height=min(7, 1.6 + 0.2 * count), width=10)
    half, most = 0.42 if count <= _MOST_NAMED else 0.5, _MOST_RUNS // (1 + count // 20)
    for at, sequence in enumerate(sequences):
        _shade(panel, _runs(sequence, groups.codes, most), groups, (at - half, at + half))
    panel.set_ylim(count - 0.5, -0.5)
    _time_axis(panel, sequences, clock)
    step = -(-count // _MOST_NAMED)
    names = [sequence.name for sequence in sequences[::step]]
    canvas.name_ticks(panel.yaxis, range(0, count, step), names, fontsize="small")
    return axes
