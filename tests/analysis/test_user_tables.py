"""describe, sweep and the plots heed the index, the names, the types and the model."""

import pickle
from datetime import time
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.dates import datestr2num
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import arrayclust as ac
from arrayclust import metrics, plot

X, TRUTH = make_blobs(120, centers=[[0, 0], [0, 9], [9, 4]], random_state=0)
TABLE = pd.DataFrame(X, [f"c{at}" for at in range(120)], ["a", "b"])
WEIGHTS = np.arange(120) % 4


def shuffled(values):
    return pd.Series(values, TABLE.index).sample(frac=1, random_state=0)


def centers(ax):
    return np.asarray(ax.collections[-1].get_offsets())


def mean_silhouette(*args, **options):
    return plot.silhouette(*args, **options).lines[0].get_xdata()[0]


@pytest.mark.parametrize(
    "call",
    [
        lambda labels, weights: ac.describe(TABLE, labels, sample_weight=weights)["a_mean"],
        lambda labels, weights: (
            plot.clusters(TABLE, labels, size=weights).collections[0].get_sizes()
        ),
        lambda labels, _: [box.get_y() for box in plot.boxes(TABLE, labels)[0].patches],
        lambda labels, _: plot.histograms(TABLE, labels)[0].patches[0].get_data().values,
        lambda labels, _: mean_silhouette(TABLE, labels),
        lambda labels, _: metrics.silhouette_samples(TABLE, labels),
        lambda labels, _: metrics.davies_bouldin_score(TABLE, labels),
        lambda labels, _: metrics.dbcv_score(TABLE, labels, sample_size=60, random_state=0),
        lambda labels, _: metrics.adjusted_rand_score(pd.Series(TRUTH, TABLE.index), labels),
        lambda labels, _: metrics.contingency_matrix(labels, pd.Series(TRUTH, TABLE.index)),
        lambda _, weights: ac.sweep(
            make_pipeline(StandardScaler(), ac.KMeans()), TABLE, sample_weight=weights, n_clusters=3
        )["inertia"],
    ],
)
def test_series_are_matched_by_index(call):
    assert np.array_equal(call(shuffled(TRUTH), shuffled(WEIGHTS)), call(TRUTH, WEIGHTS))


def test_series_that_cannot_be_matched_are_refused():
    with pytest.raises(ValueError, match="index of labels"):
        ac.describe(TABLE, shuffled(TRUTH).rename(str.upper))
    with pytest.raises(ValueError, match="different orders"):
        plot.dendrogram(ac.AGNES().fit(TABLE), shuffled(TRUTH), names=TABLE["a"])


@pytest.mark.parametrize(
    "index",
    [
        TABLE.index,
        pd.Index(np.arange(120)[::-1] + 1000),
        pd.date_range("2024-01-01", periods=120, tz="Europe/Berlin"),
        pd.MultiIndex.from_product([["x", "y"], range(60)]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_the_representative_has_the_frames_own_label(index):
    found = ac.describe(TABLE.set_axis(index), TRUTH, sample_weight=WEIGHTS)
    positions = ac.describe(X, TRUTH, sample_weight=WEIGHTS)["representative"]
    assert found["representative_position"].tolist() == positions.tolist()
    assert found["representative"].tolist() == index[positions].tolist()
    assert f"  {index[positions[0]]}  " in repr(found)


@pytest.mark.parametrize("hold", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_a_position_does_not_read_like_an_identifier(hold):
    found = ac.describe(hold(X), TRUTH)
    assert f"row {found['representative'][0]}" in repr(found)


def test_the_models_kinds_hold():
    table = TABLE.assign(zip=np.array([10115, 50667, 80331])[TRUTH], stars=WEIGHTS)
    model = ac.KPrototypes(3, kinds={"zip": "nominal", "stars": "ordered"}, random_state=0)
    found = ac.describe(table[["stars", "zip"]], model.fit(table))
    assert sorted(found["zip_mode"]) == [10115, 50667, 80331]
    assert "stars_mean" in found
    assert plot.boxes(table, model, columns="zip")[0].get_ylabel() == "zip (share)"


PLACES = pd.DataFrame(
    {"lat": [-17.0, -17.2, -17.1, 52.5, 52.4], "long": [179.9, -179.9, -179.7, 13.0, 14.0]}
)


@pytest.mark.parametrize("labels", [[0, 0, 0, 1, 1], [-1, -1, -1, 0, 0]])
@pytest.mark.parametrize("names", [("lat", "long"), ("startLatitude", "startLongitude")])
def test_longitudes_across_the_date_line(names, labels):
    found = ac.describe(PLACES.set_axis(names, axis=1).iloc[:, ::-1], labels).to_pandas()
    found = found[[f"{names[1]}_{name}" for name in ("mean", "std", "min", "max")]]
    assert found.loc[labels[0]].tolist() == pytest.approx([-179.9, 0.2, 179.9, -179.7])
    assert found.loc[labels[-1]].tolist() == pytest.approx([13.5, 0.5**0.5, 13, 14])


@pytest.mark.parametrize(("metric", "unit"), [("geo_km", 1), ("haversine", np.pi / 180)])
def test_a_models_metric_names_the_longitude(metric, unit):
    rows = PLACES.to_numpy() * unit
    model = ac.AGNES(2, metric=metric, linkage="average").fit(rows)
    pacific = model.labels_[0]
    assert ac.describe(rows, model)["x1_mean"][pacific] / unit == pytest.approx(-179.9)
    assert centers(plot.clusters(rows, model))[pacific, 0] / unit % 360 == pytest.approx(180.1)


def test_longitudes_from_0_to_360_and_other_angles():
    table = pd.DataFrame({"lat": 51.5, "lon": [359.9, 0.1, 359.7]})
    assert ac.describe(table, [0, 0, 0])["lon_mean"][0] == pytest.approx(359.9)
    table.columns = ["wide", "long"]
    assert ac.describe(table, [0, 0, 0])["long_mean"][0] == pytest.approx(239.9)


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.from_pandas])
def test_dates_are_shown_in_their_zone(hold):
    days = pd.date_range("2024-01-01", periods=3, freq="20D", tz="Europe/Berlin")
    table = hold(pd.DataFrame({"day": days}))
    found = ac.describe(table, [0, 0, 0])
    assert "(2024-01-01 to 2024-02-10)" in repr(found)
    assert found.to_pandas()["day_min"][0] == days[0]
    assert centers(plot.clusters(table, [0, 0, 0]))[0, 0] == datestr2num("2024-01-21")


def test_periods_and_clock_times_are_quantities():
    table = pd.DataFrame({"month": pd.period_range("2024-01", periods=3, freq="M")})
    table["at"] = [time(8), time(9), time(13)]
    found = ac.describe(table, [0, 0, 0])
    assert (str(found["month_mean"][0]), found["at_mean"][0]) == ("2024-02", time(10))
    assert "(08:00:00 to 13:00:00)" in repr(found)
    axis = plot.clusters(table).yaxis
    assert "12:00" in [label.get_text() for label in axis.get_ticklabels()]


@pytest.mark.parametrize("show", [ac.describe, plot.clusters, plot.boxes, plot.histograms])
def test_text_that_reads_two_ways_is_refused_with_a_mend(show):
    table = TABLE.assign(day=[f"{1 + at % 12:02}/{1 + at // 12:02}/2024" for at in range(120)])
    with pytest.raises(ValueError, match=r"'day' holds dates or times as text.*'day': 'nominal'"):
        show(table, TRUTH)
    show(table, TRUTH, kinds={"day": "nominal"})


@pytest.mark.parametrize("kinds", [None, {"paid": "numeric"}])
def test_numbers_as_text_are_read_as_numbers(kinds):
    table = TABLE.assign(paid=[" ", *(f"{value:.2f}" for value in X[1:, 0])])
    clean = TABLE.assign(paid=[np.nan, *X[1:, 0].round(2)])
    assert repr(ac.describe(table, TRUTH, kinds=kinds)) == repr(ac.describe(clean, TRUTH))


def test_levels_are_read_as_the_models_read_them():
    ids = pd.array([15 * 10**17 + 1, 15 * 10**17 + 2, 15 * 10**17 + 2, None], "Int64")
    table = pd.DataFrame({"sex": ["Male", " Male ", "Female", ""], "id": ids})
    found = ac.describe(table, [0] * 4, kinds={"id": "nominal"})
    assert (found["sex_mode"][0], found["sex_missing"][0]) == ("Male", 1)
    assert (found["id_mode"][0], found["id_mode_share"][0]) == (15 * 10**17 + 2, 2 / 3)


def test_results_do_not_hold_the_table():
    table = TABLE.assign(mail=[f"user{at}@example.org" for at in range(120)]).set_axis(
        [f"customer{at}" for at in range(120)]
    )
    stored = pickle.dumps(ac.describe(table, TRUTH))
    assert stored.count(b"@example.org") <= 6
    assert stored.count(b"customer") == 3
    assert X[7, 0].tobytes() not in pickle.dumps(ac.sweep(ac.KMeans(), TABLE, n_clusters=[2, 3]))


def test_a_description_in_the_older_format_prints():
    table = TABLE.reset_index(drop=True).assign(day=pd.date_range("2020", periods=120))
    found, older = (ac.describe(table, TRUTH) for _ in range(2))
    del older._has_index
    older._profiled[-1] = older._profiled[-1]._replace(time=np.datetime64)
    loaded = pickle.loads(pickle.dumps(older))
    assert repr(loaded) == repr(found)
    pd.testing.assert_frame_equal(loaded.to_pandas(), found.to_pandas())


def test_a_sweep_warns_once_and_names_the_settings():
    with pytest.warns(ConvergenceWarning, match=r"1 of 2 settings: max_iter=1[ .]") as caught:
        ac.sweep(ac.GaussianMixture(3), X, max_iter=[1, 100])
    assert len(caught) == 1
    assert caught[0].filename == __file__


@pytest.mark.parametrize("family", [ac.KMedoids, partial(ac.AGNES, linkage="average")])
def test_a_sweep_scores_the_rows_in_reach(family):
    distances = metrics.pairwise_distances(X)
    distances[0, 1:] = distances[1:, 0] = np.inf
    result = ac.sweep(family(metric="precomputed"), distances, n_clusters=range(2, 7))
    labels = result.best_estimator_.labels_[1:]
    assert metrics.adjusted_rand_score(TRUTH[1:], labels) == 1
    expected = metrics.silhouette_score(X[1:], labels)
    assert result["silhouette"][result.best_index_] == pytest.approx(expected)


def test_a_sweep_follows_nested_pipelines():
    flat = make_pipeline(StandardScaler(), "passthrough", ac.KMeans())
    nested = make_pipeline("passthrough", make_pipeline(StandardScaler(), ac.KMeans()))
    found, expected = (ac.sweep(model, X * [1, 30], n_clusters=[2, 3]) for model in (nested, flat))
    assert repr(found) == repr(expected)
    assert mean_silhouette(X * [1, 30], found.best_estimator_) == pytest.approx(
        expected["silhouette"][1]
    )


def test_texts_under_a_function():
    words = ["apple", "apply", "ample", "zebra", "zebras", "cobra"]
    model = ac.KMedoids(2, metric=lambda a, b: len(set(a) ^ set(b)))
    result = ac.sweep(model, words, n_clusters=[2])
    assert mean_silhouette(words, result.best_estimator_) == pytest.approx(result["silhouette"][0])
