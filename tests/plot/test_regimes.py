import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.colors import to_hex
from matplotlib.dates import date2num

import arrayclust as ac
from arrayclust import plot
from arrayclust.plot.canvas import PALETTE

STATES = np.repeat([0, 1, 0, 2, 1, 1], 20)
VALUES = np.random.default_rng(0).normal(5 * STATES)
DAYS = pd.date_range("2024-01-01", periods=120, name="day")
SERIES = pd.Series(VALUES, DAYS, name="level")
LONG = pd.DataFrame({"site": ["b"] * 60 + ["a"] * 60, "day": [*DAYS[:60]] * 2, "level": VALUES})


def stays(ax, at=0):
    """The start, the end and the state of each stretch of color."""
    shade = ax.collections[at]
    states = [PALETTE.tolist().index(to_hex(color)) for color in shade.get_facecolor()]
    spans = [path.get_extents().intervalx.tolist() for path in shade.get_paths()]
    return [(*span, state) for span, state in zip(spans, states, strict=True)]


def expected(states, start):
    firsts = np.flatnonzero(np.diff(states, prepend=-1))
    edges = np.append(firsts, len(states)) + start - 0.5
    return list(zip(edges[:-1], edges[1:], states[firsts], strict=True))


@pytest.mark.parametrize(
    ("X", "time"),
    [
        (SERIES, None),
        (SERIES.tz_localize("Asia/Tokyo"), None),
        (SERIES.to_period(), None),
        (pl.from_pandas(SERIES.reset_index()), None),
        (SERIES.reset_index().astype({"day": str}), "day"),
        (VALUES, DAYS),
    ],
)
def test_states_lie_on_their_dates(X, time):
    (ax,) = plot.regimes(X, STATES, time=time)
    assert stays(ax) == expected(STATES, date2num(DAYS[0]))
    assert np.array_equal(ax.lines[0].get_xydata(), np.column_stack([date2num(DAYS), VALUES]))


def test_rows_are_put_in_the_order_of_time():
    (ax,) = plot.regimes(SERIES[::-1], STATES[::-1])
    assert stays(ax) == expected(STATES, date2num(DAYS[0]))


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (LONG, {"by": "site"}),
        (LONG, {"lengths": [60, 60]}),
        (LONG, {}),
        (LONG.set_index(["site", "day"]), {}),
        ([part.set_index("day")["level"] for part in (LONG[:60], LONG[60:])], {}),
    ],
)
def test_sequences_stand_side_by_side_on_one_scale(X, options):
    axes = plot.regimes(X, STATES, **options)
    assert [*map(stays, axes)] == [expected(s, date2num(DAYS[0])) for s in STATES.reshape(2, -1)]
    assert axes[0].get_ylim() == axes[1].get_ylim()


def test_a_model_and_its_list_of_sequences():
    sequences = [VALUES[:70, None], VALUES[70:, None]]
    model = ac.GaussianHMM(3, random_state=0).fit(sequences)
    assert stays(plot.regimes(sequences, model)[1]) == expected(model.labels_[70:], 0)


def test_many_sequences_and_symbols_are_ribbons():
    (ax,) = plot.regimes(VALUES, STATES, lengths=[15] * 8)
    assert stays(ax, 1) == expected(STATES[15:30], 0)
    words = STATES.reshape(3, -1).tolist()
    model = ac.CategoricalHMM(2, random_state=0).fit(words)
    assert stays(plot.regimes(words, model)[0], 2) == expected(model.labels_[80:], 0)


def test_a_long_pause_is_left_blank():
    (ax,) = plot.regimes(VALUES[:20], STATES[:20], time=np.r_[:10, 100:110])
    assert stays(ax) == [(-0.5, 9.5, 0), (99.5, 109.5, 0)]
    assert np.isnan(ax.lines[0].get_ydata()[10])


def test_of_very_many_stays_the_commonest_state_shows():
    states = np.append(np.arange(30_000) % 5 == 0, np.arange(30_000) % 5 > 0).astype(int)
    found = stays(plot.regimes(np.arange(60_000.0) % 99, states)[0])
    assert len(found) <= 2000
    assert all(state == (start > 29_990) for start, _, state in found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lengths": [60, 50]}, "lengths sum to 110"),
        ({"lengths": [120], "by": "site"}, "lengths or by"),
        ({"time": "site"}, "dates or numbers"),
        ({"by": ["a"]}, "but by has 1"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        plot.regimes(LONG, STATES, **options)


def test_dates_as_text_are_the_time_if_they_advance():
    days = pd.date_range("2021-01-01", periods=60).strftime("%d/%m/%Y")
    table = pd.DataFrame({"born": days[::-1], "day": days, "level": np.sin(np.arange(60))})
    assert plot.regimes(table, np.arange(60) // 30)[-1].get_xlabel() == "day"
