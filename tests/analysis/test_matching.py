"""Next month's labels and rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import arrayclust as ac
from arrayclust.analysis.matching import count_moves, match_labels
from arrayclust.analysis.view import novel_rows


@pytest.mark.parametrize("seed", range(20))
def test_the_most_rows_keep_their_label_and_none_changes_its_cluster(seed):
    rng = np.random.default_rng(seed)
    old, new = (rng.integers(-1, rng.integers(2, 9), 40) for _ in range(2))
    matched = match_labels(old, new)
    table = np.zeros((10, 10))
    np.add.at(table, (old + 1, new + 1), 1)
    best = table[1:, 1:][linear_sum_assignment(table[1:, 1:], maximize=True)].sum()
    assert np.sum((matched == old) & (old >= 0)) == best
    assert np.array_equal(matched == -1, new == -1)
    assert np.array_equal(matched[:, None] == matched, new[:, None] == new)
    for label in set(matched) - {-1}:
        assert label > old.max() or (old[matched == label] == label).any()


def test_new_clusters_get_numbers_that_were_never_used():
    old = pd.Series([3, 3, 7, 0], index=[*"abcd"])
    new = pd.Series([0, 2, 2, 1, 1, 5], index=[*"xyzbad"], name="segment")
    expected = pd.Series([9, 8, 8, 3, 3, 0], index=new.index, name="segment")
    pd.testing.assert_series_equal(match_labels(old, new), expected)
    pd.testing.assert_series_equal(match_labels(old.reindex([*"abcdx"]), new), expected)
    moves = count_moves(old, expected)
    assert moves.share_stayed == 1
    assert moves.to_pandas().to_dict("split") == {
        "index": [0, 3, 7, "joined"],
        "columns": [0, 3, 8, 9, "left"],
        "data": [[1, 0, 0, 0, 0], [0, 2, 0, 0, 0], [0, 0, 0, 0, 1], [0, 0, 2, 1, 0]],
    }


def test_a_shuffled_frames_rows_are_found_by_their_index():
    old = pd.Series(np.arange(30) // 10)
    new = (2 - old).sample(frac=0.8, random_state=0)
    assert match_labels(old, new).equals(old[new.index])


def test_text_gaps_and_models():
    old = ["gold", "gold", "new 1", -1, None]
    assert match_labels(old, [*"bbacc"]).tolist() == ["gold", "gold", "new 1", "new 2", "new 2"]
    assert match_labels(old, [1, 1, 0, -1, -1]).tolist() == ["gold", "gold", "new 1", -1, -1]
    assert match_labels(pl.Series([4, None, 2]), pl.Series([*"aab"])).tolist() == [4, 4, 2]
    assert match_labels([-1, -1], [5, 5]).tolist() == [0, 0]
    assert match_labels([0, 1], [-1, -1]).tolist() == [-1, -1]
    X, _ = make_blobs(90, centers=[[0, 0], [0, 9], [9, 4]], random_state=0)
    first, second = (ac.KMeans(3, random_state=seed).fit(X) for seed in (0, 1))
    assert np.array_equal(match_labels(first, second), first.labels_)


def test_a_slight_overlap_can_be_refused():
    old, new = [0] * 9 + [1], [0] * 5 + [1] * 5
    assert match_labels(old, new)[-1] == 1
    assert match_labels(old, new, min_overlap=0.25)[-1] == 2


def test_many_clusters_need_no_square_table():
    old = np.arange(100_000) // 2
    assert np.array_equal(match_labels(old, old[::-1]), old)


def test_labels_may_be_called_as_the_margins_are():
    moves = count_moves(pd.Series({1: "joined", 2: "from"}), pd.Series({1: "left", 3: "from"}))
    assert moves.columns == ["(from)", "from", "left", "(left)"]
    assert moves["(from)"].tolist() == ["from", "joined", "(joined)"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ([0, 1], [0, 1, 1], "indexed by an identifier"),
        (pd.Series({"a": 0}), pd.Series({"b": 0}), "no row in common"),
        (pd.Series([0, 1], ["a", "a"]), pd.Series({"a": 0}), "'a' more than once"),
        (pd.Series({"a": 0, "b": 1}), pd.Series([0, 1]), "counts its rows"),
        ([0, 1], [0, None], "labels has missing"),
        (ac.KMeans(), [0], "no labels_"),
    ],
)
def test_refusals(old, new, message):
    with pytest.raises(ValueError, match=message):
        match_labels(old, new)


@pytest.mark.parametrize(
    "model",
    [
        ac.AutoCluster(2),
        ac.KPrototypes(2, random_state=0),
        make_pipeline(ac.TableEncoder(prepare=True), ac.KMeans(2, random_state=0)),
        make_pipeline(ac.TableEncoder(prepare=True), StandardScaler(), ac.DBSCAN()),
    ],
)
def test_novel_rows_are_rare_until_the_rows_change(model):
    X, truth = make_blobs(2000, centers=[[0, 0, 0], [9, 9, 9]], random_state=0)
    table = pd.DataFrame(X * [1, 1000, 1], columns=[*"abc"])
    table = table.assign(plan=np.where(truth, "gold", "basic"), id=[f"c{at}" for at in range(2000)])
    old, new = table[:1000], table[1000:]
    model.fit(old)
    assert 0.02 < novel_rows(model, old, new, share=0.05).mean() < 0.09
    # Each value is a usual one, but not beside the others.
    assert novel_rows(model, old, new.assign(a=9 - new["a"])).mean() > 0.9
    with pytest.raises(ValueError, match="no column 'b'"):
        novel_rows(model, old, new.drop(columns="b"))


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_novel_rows_go_by_the_models_metric(form):
    X = np.random.default_rng(0).normal([9, 1, 1], size=(300, 3))
    model = ac.KMeans(2, metric="cosine", random_state=0).fit(form(X))
    assert novel_rows(model, form(X), form([[900.0, 100, 100], [1, 9, 1]])).tolist() == [
        False,
        True,
    ]


@pytest.mark.parametrize("change", [{"spent": 1e9}, {"plan": "platinum"}, {"age": np.nan}])
def test_what_the_encoder_smooths_over_is_novel(change):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2000, 20))).add_prefix("x")
    table = table.assign(
        spent=rng.lognormal(4, 1, 2000),
        plan=rng.choice(["gold", "basic", "Basic", "free"], 2000),
        age=rng.integers(18, 80, 2000),
        town=[f"town {number}" for number in rng.zipf(1.5, 2000)],
    )
    old, new = table[:1000], table[1000:]
    model = make_pipeline(ac.TableEncoder(prepare=True), ac.KMeans(2, random_state=0)).fit(old)
    assert novel_rows(model, old, new).mean() < 0.03
    assert novel_rows(model, old, new.assign(**change)).all()
