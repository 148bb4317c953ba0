"""boxes, histograms and profiles show what tells the clusters apart, each in its own form."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

import arrayclust as ac
from arrayclust import plot

_rng = np.random.default_rng(0)
N, SCALE = 600, ["never", "rarely", "sometimes", "often", "always"]
LABELS = np.arange(N) // 200
SPENT = (_rng.lognormal(2 + 1.5 * LABELS, 1) * (_rng.random(N) > 0.1)).round(2)
RAW = pd.DataFrame(
    {"customer_id": np.arange(N) + 1000, "same": 3}
    | {f"noise{at}": _rng.normal(size=N) for at in range(12)}
    | {
        "spent": SPENT,
        "member": 1 * (_rng.random(N) < 0.1 + 0.4 * LABELS),
        "visits": np.take(SCALE, LABELS + _rng.integers(3, size=N)),
        "paid": [" ", *(f"{value:.2f}" for value in _rng.normal(50 + 20 * LABELS[1:], 3))],
        "joined": (np.datetime64("2020-01-01") + 400 * LABELS + _rng.integers(99, size=N)).astype(
            str
        ),
    }
)
TELLING = {"spent", "member", "visits", "paid", "joined"}


def colors_by_level(ax):
    legend = ax.get_legend()
    pairs = zip(legend.texts, legend.legend_handles, strict=True)
    return {text.get_text(): to_hex(handle.get_facecolor()) for text, handle in pairs}


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.from_pandas])
def test_the_telling_columns_come_first_and_no_identifier(hold):
    names = [ax.get_ylabel().split()[0] for ax in plot.boxes(hold(RAW), LABELS)]
    assert set(names[:5]) == TELLING
    assert len(names) == 12
    assert not {"customer_id", "same"} & set(names)


def test_few_axes_get_the_most_telling_columns():
    axes = plot.histograms(RAW, LABELS, ax=Figure().subplots(1, 2))
    assert {ax.get_xlabel() for ax in axes} == {"paid", "joined"}


@pytest.mark.parametrize("draw", [plot.boxes, plot.histograms])
@pytest.mark.parametrize("words", [(0, 1), (False, True), ("no", "yes"), ("N", "Y")])
def test_a_flag_is_a_share(draw, words):
    (ax,) = draw(RAW.assign(member=np.take(words, RAW["member"])), LABELS, columns="member")
    shares = RAW["member"].groupby(LABELS).mean()
    assert [bar.get_height() for bar in ax.patches] == pytest.approx(shares.tolist())
    assert ax.lines[0].get_ydata()[0] == pytest.approx(RAW["member"].mean())


def test_a_level_keeps_its_color():
    table = pd.DataFrame({"a": ["tea", "milk", "water"] * 2, "b": ["beer", "cola", "tea"] * 2})
    a, b = map(colors_by_level, plot.boxes(table, [0, 0, 0, 1, 1, 1], columns=["a", "b"]))
    assert a["tea"] == b["tea"]
    assert len({*a.values(), *b.values()}) == 5


@pytest.mark.parametrize("scale", [SCALE, [1, 2, 3, 4, 5]])
def test_ordered_levels_darken_along_one_scale(scale):
    table = pd.DataFrame({"a": scale[:4] * 10, "b": scale[1:] * 10})
    a, b = map(colors_by_level, plot.boxes(table, np.arange(40) // 20, columns=["a", "b"]))
    assert a | b == b | a
    assert (np.diff([sum(to_rgb((a | b)[str(level)])) for level in scale]) < 0).all()


def test_kinds_keep_steps_a_number():
    (ax,) = plot.boxes(RAW, LABELS, columns="member", kinds={"member": "numeric"})
    assert ax.get_ylabel() == "member"


@pytest.mark.parametrize(
    ("values", "scale"),
    [(SPENT, "symlog"), (SPENT.round(), "symlog"), (SPENT + 0.5, "log"), (SPENT + 1e5, "linear")],
)
def test_skewed_amounts_get_a_log_axis_that_holds_every_row(values, scale):
    (box,), (bars,) = (draw(values[:, None], LABELS) for draw in (plot.boxes, plot.histograms))
    assert box.get_yscale() == bars.get_xscale() == scale
    assert box.get_ylim()[0] < values.min() < values.max() < box.get_ylim()[1]
    assert box.patches[1].get_y() == pytest.approx(np.quantile(values[LABELS == 1], 0.25))
    counts, edges, _ = bars.patches[0].get_data()
    assert counts.tolist() == np.histogram(values[:200], edges)[0].tolist()
    assert counts.sum() == 200
    assert plot.boxes(values[:, None], LABELS, log=False)[0].get_yscale() == "linear"


def test_a_mild_tail_above_values_near_zero_stays_linear():
    ring = 80 + 79.9 * np.sin(np.linspace(0, 2 * np.pi, 100))
    values = np.append(np.random.default_rng(0).normal(40, 8, 500), ring)
    assert plot.boxes(values[:, None], LABELS)[0].get_yscale() == "linear"


def test_a_code_does_not_stretch_a_log_axis():
    (ax,) = plot.boxes(np.append(-9999, SPENT[1:])[:, None], LABELS)
    assert ax.get_yscale() == "symlog"
    assert -2 < ax.get_ylim()[0] < 0
    assert "1 far value" in ax.get_title("right")


def test_profiles_set_each_cluster_beside_all_rows():
    ax = plot.profiles(RAW.assign(segment=LABELS), "segment", max_columns=6)
    titles = [label.get_text() for label in ax.get_yticklabels()]
    assert {title.split()[0].rstrip(":") for title in titles} > TELLING
    texts = np.reshape([text.get_text() for text in ax.texts], (6, 4))
    shares = [RAW["member"].mean(), *RAW["member"].groupby(LABELS).mean()]
    line = titles.index("member: yes")
    assert [int(text[:-1]) for text in texts[line]] == pytest.approx(
        np.multiply(shares, 100), abs=0.51
    )
    assert np.sign(ax.images[0].get_array()[line, [0, 1, 3]]).tolist() == [0, -1, 1]
    medians = texts[titles.index("spent (median)")].astype(float)
    assert medians[0] == pytest.approx(np.median(SPENT), rel=0.02)


@pytest.fixture(scope="module")
def chosen():
    table = RAW.drop(columns=[f"noise{at}" for at in range(12)])
    return table, ac.AutoCluster(3, n_resamples=0).fit(table)


@pytest.mark.parametrize(
    "name", ["clusters", "boxes", "histograms", "profiles", "heatmap", "regimes", "silhouette"]
)
def test_plots_take_an_autocluster_and_its_raw_table(chosen, name):
    figure = np.ravel(getattr(plot, name)(*chosen))[0].figure
    texts = [text.get_text() for text in figure.findobj(lambda artist: hasattr(artist, "get_text"))]
    assert not any("customer_id" in text for text in texts)
    assert name in ("clusters", "silhouette") or any("paid" in text for text in texts)


def test_the_silhouette_of_an_autocluster_is_that_of_its_encoded_table(chosen):
    table, model = chosen
    expected = ac.metrics.silhouette_score(model.encoder_.transform(table), model.labels_)
    assert plot.silhouette(table, model).lines[0].get_xdata()[0] == pytest.approx(expected)


def test_the_silhouette_of_kprototypes_leaves_out_identifiers():
    table = RAW[["noise0", "member", "visits"]]
    named = table.assign(name=[f"c{at}" for at in range(N)], customer_id=RAW["customer_id"])
    found, expected = (
        plot.silhouette(X, ac.KPrototypes(3, random_state=0).fit(X)).lines[0].get_xdata()[0]
        for X in (named, table)
    )
    assert found == pytest.approx(expected)


def test_a_picture_of_another_kind_of_model_names_the_winner(chosen):
    with pytest.raises(ValueError, match="but AutoCluster chose"):
        plot.reachability(chosen[1])


def test_an_identifier_has_no_say_in_a_projection():
    found, expected = (
        plot.clusters(table, LABELS).collections[-1].get_offsets()
        for table in (RAW, RAW.drop(columns="customer_id"))
    )
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("draw", [plot.boxes, plot.histograms])
def test_long_questions_stay_apart_and_inside_the_figure(draw):
    stem = "Thinking of your last visit to one of our stores, how satisfied were you with "
    names = [stem + "the prices?", stem + "the staff?", f"{stem}a {stem}", f"{stem}b {stem}"]
    table = pd.DataFrame(
        {name: (LABELS + np.arange(600)) % (3 + at) for at, name in enumerate(names)}
    )
    axes = draw(
        table,
        np.array(["very unhappy customers", "regular customers", "fans"])[LABELS],
        columns=names,
    )
    (figure := axes[0].figure).draw_without_rendering()
    titles = [ax.yaxis.label if draw is plot.boxes else ax.xaxis.label for ax in axes]
    assert "prices?" in titles[0].get_text()
    assert "staff?" in titles[1].get_text()
    for title in titles:
        assert all(figure.bbox.contains(*corner) for corner in title.get_window_extent().corners())
