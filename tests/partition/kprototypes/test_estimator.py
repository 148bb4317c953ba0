"""KPrototypes against its definition."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from palmerpenguins import load_penguins
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from arrayclust import KMeans, KPrototypes
from arrayclust._core.backend import to_host
from tests.contract import through_pickle
from tests.data import blobs


@pytest.fixture(scope="module")
def penguins():
    return load_penguins().drop(columns="year")


@pytest.mark.parametrize("xp", ["numpy", "array_api_strict"])
def test_the_result_is_a_fixed_point_of_the_definition(penguins, xp):
    model = KPrototypes(4, gamma=0.7, column_weights={"sex": 3}, random_state=0, xp=xp)
    model.fit(penguins)
    costs = np.zeros((len(penguins), 4))
    for (name, column), centers in zip(penguins.items(), model.cluster_centers_.T, strict=True):
        groups = column.groupby(model.labels_)
        if column.dtype.kind == "f":
            assert_allclose(centers.astype(float), groups.mean())
            gaps = (column.to_numpy()[:, None] - centers.astype(float)) / column.std(ddof=0)
            costs += np.nan_to_num(gaps**2)
        else:
            assert list(centers) == [group.mode()[0] for _, group in groups]
            differs = (column.to_numpy()[:, None] != centers) & column.notna().to_numpy()[:, None]
            costs += differs * 0.7 * (3 if name == "sex" else 1)
    assert_array_equal(model.labels_, costs.argmin(axis=1))
    assert model.inertia_ == pytest.approx(costs.min(axis=1).sum())
    assert model.converged_
    assert_array_equal(through_pickle(model).predict(penguins), model.labels_)


def test_units_and_frame_library_do_not_matter(penguins):
    model = KPrototypes(3, random_state=0)
    labels = model.fit_predict(penguins)
    assert adjusted_rand_score(labels, penguins["species"]) > 0.75
    rescaled = penguins.assign(body_mass_g=penguins["body_mass_g"] * 1e-9 + 1, constant=0.1)
    assert_array_equal(model.fit_predict(rescaled), labels)
    assert_array_equal(model.fit_predict(pl.from_pandas(penguins)), labels)


def test_on_numbers_alone_it_is_k_means_of_standard_scores(backend):
    X = blobs(500, 3)
    labels = KPrototypes(5, random_state=0).fit_predict(backend.put(X))
    expected = KMeans(5, n_init=10, tol=0, random_state=0).fit_predict((X - X.mean(0)) / X.std(0))
    assert adjusted_rand_score(to_host(labels), expected) == 1


def test_k_modes_recovers_noisy_patterns():
    rng = np.random.default_rng(0)
    patterns, truth = rng.integers(6, size=(4, 12)), rng.integers(4, size=6000)
    X = np.where(rng.random((6000, 12)) < 0.2, rng.integers(6, size=(6000, 12)), patterns[truth])
    model = KPrototypes(4, kinds="nominal", random_state=0).fit(X)
    assert sorted(model.cluster_centers_.tolist()) == sorted(patterns.tolist())


def test_rows_of_weight_zero_affect_nothing(penguins):
    strange = pd.concat([penguins, penguins[:9].assign(body_mass_g=1e12, island="Atlantis")])
    model = KPrototypes(3, random_state=0)
    labels = model.fit_predict(strange, sample_weight=np.arange(len(strange)) < len(penguins))
    assert_array_equal(labels[: len(penguins)], model.fit_predict(penguins))


def test_blank_rows_new_categories_and_duplicates():
    table = [[1.0, "a", True], [None, None, None], [9.0, "b", False], [9.0, "b", False]]
    model = KPrototypes(2, random_state=0).fit(table)
    assert model.labels_[1] == -1
    assert model.cluster_centers_[model.labels_[0]].tolist() == [pytest.approx(1), "a", True]
    assert model.predict([[8.0, "new", None]]) == model.labels_[2]
    with pytest.warns(ConvergenceWarning, match="distinct clusters"):
        assert KPrototypes(3, random_state=0).fit(table).converged_


def customers(n_rows=600):
    """Three segments that differ in age and in spending, and their labels."""
    rng = np.random.default_rng(0)
    truth = np.arange(n_rows) % 3
    ages, spent = np.array([[25, 45, 45], [100, 100, 300]])[:, truth]
    data = {"age": rng.normal(ages, 2), "spent": rng.normal(spent, 20), "town": "Oslo"}
    return pd.DataFrame(data), truth


def test_columns_of_0_and_1_are_flags():
    X, truth = customers()
    X["complained"] = (np.arange(len(X)) % 100 == 0).astype(int)
    model = KPrototypes(3, random_state=0).fit(X)
    as_flags = KPrototypes(3, random_state=0).fit(X.astype({"complained": bool}))
    assert adjusted_rand_score(model.labels_, truth) == 1
    assert model.inertia_ == pytest.approx(as_flags.inertia_)
    assert_array_equal(model.predict(X.assign(complained=2)), model.labels_)
    stray = pd.concat([X, X[:1].assign(complained=70000)])
    weighted = KPrototypes(3, random_state=0).fit(stray, sample_weight=[1] * len(X) + [0])
    assert_array_equal(weighted.labels_, [*model.labels_, model.labels_[0]])
    numeric = KPrototypes(4, kinds={"complained": "numeric"}, random_state=0).fit(X)
    assert np.bincount(numeric.labels_).min() == 6


@pytest.mark.parametrize("codes", [[-999], [999999] * 5, [1e30], [-9999, 99999]])
@pytest.mark.parametrize("n_rows", [600, 9000])
def test_a_far_code_does_not_flatten_its_column(codes, n_rows):
    X, truth = customers(n_rows)
    coded = pd.concat([X, X[: len(codes)].assign(age=codes)])
    labels = KPrototypes(3 + len(set(codes)), random_state=0).fit_predict(coded)
    assert adjusted_rand_score(labels[: len(X)], truth) == 1


@pytest.mark.parametrize("xp", ["numpy", "array_api_strict"])
def test_empty_rows_affect_nothing(xp):
    X = customers()[0].assign(id=1.0)
    empty = pd.DataFrame({"age": np.nan, "spent": np.nan, "town": [None, " "], "id": [np.nan, 5]})
    model = KPrototypes(4, column_weights={"id": 0}, random_state=0, xp=xp)
    labels, inertia = model.fit_predict(X), model.inertia_
    both = pd.concat([empty, X])
    assert_array_equal(model.fit_predict(both), [-1, -1, *labels])
    assert_array_equal(model.predict(both), model.labels_)
    assert model.inertia_ == inertia


def test_a_pickle_holds_only_the_levels_of_the_prototypes():
    X = customers()[0]
    X["mail"] = [f"person{i}@example.org" for i in range(len(X))]
    X["town"] = np.array(["Bern", "Oslo", "Rome", "Oslo"])[np.arange(len(X)) % 4]
    model = KPrototypes(3, kinds={"mail": "nominal"}, random_state=0).fit(X)
    stored = pickle.dumps(model)
    assert {mail for mail in X["mail"] if mail.encode() in stored} == {
        *model.cluster_centers_[:, 3]
    }
    assert np.array(X["age"].min(), ">f8").tobytes() not in stored  # as pickle writes a float
    assert_array_equal(pickle.loads(stored).predict(X), model.labels_)


def test_prototypes_show_local_times():
    days = pd.to_datetime(["2024-01-01", "2024-01-01", "2024-07-01", "2024-07-01"])
    X = pd.DataFrame({"day": days.tz_localize("Europe/Berlin"), "month": days.to_period("M")})
    model = through_pickle(KPrototypes(2, random_state=0).fit(X))
    assert model.cluster_centers_[model.labels_[[0, 2]]].tolist() == [
        [np.datetime64("2024-01-01"), "2024-01"],
        [np.datetime64("2024-07-01"), "2024-07"],
    ]


def test_identifiers_are_left_out_unless_named():
    X, _ = customers()
    plain = KPrototypes(5, random_state=0).fit(X)
    X = X.assign(n=np.arange(len(X)), mail=[f"p{i}@example.org" for i in range(len(X))])
    model = KPrototypes(5, random_state=0).fit(X)
    assert model.kinds_ == ["numeric", "numeric", "nominal", "identifier", "identifier"]
    assert model.steps_["n"] == "Left out: it is a running number."
    assert f"{X['age'].std(ddof=0):.4g} costs 1" in model.steps_["age"]
    assert_array_equal(model.labels_, plain.labels_)
    assert_array_equal(model.predict(X.assign(n=0, mail="new")), plain.labels_)
    assert b"example.org" not in pickle.dumps(model)
    kept = KPrototypes(5, column_weights={"n": 1, "age": 0}, random_state=0).fit(X)
    assert kept.kinds_[::3] == ["drop", "numeric"]
    assert KPrototypes(2).fit(X[["n"]]).kinds_ == ["numeric"]


@pytest.mark.parametrize("xp", ["numpy", "array_api_strict"])
def test_transform_and_score_follow_the_costs(penguins, xp):
    weights = np.arange(len(penguins)) % 3
    model = KPrototypes(3, random_state=0, xp=xp).fit(penguins, sample_weight=weights)
    distances = model.transform(penguins)
    assert_array_equal(distances.argmin(axis=1), model.labels_)
    assert weights @ distances.min(axis=1) ** 2 == pytest.approx(model.inertia_)
    assert model.score(penguins, sample_weight=weights) == pytest.approx(-model.inertia_)
    assert_allclose(
        np.diag(model.transform(pd.DataFrame(model.cluster_centers_, columns=penguins.columns))),
        0,
        atol=1e-9,
    )
    assert np.isnan(model.transform(penguins[:1].map(lambda _: None))).all()
    assert model.set_output(transform="pandas").transform(penguins).columns[0] == "kprototypes0"


@pytest.mark.parametrize("init", ["random", "Huang", "cao"])
def test_each_seeding_finds_plain_segments(init):
    X, truth = customers()
    assert adjusted_rand_score(KPrototypes(3, init=init, random_state=0).fit_predict(X), truth) == 1


def test_given_prototypes_keep_their_numbers(penguins):
    model = KPrototypes(3, random_state=0).fit(penguins)
    again = KPrototypes(3, init=model.cluster_centers_[::-1]).fit(penguins)
    assert_array_equal(again.labels_, 2 - model.labels_)
    rows = penguins.iloc[[0, 200, 300]].assign(island="Atlantis", sex=None)
    assert KPrototypes(3, init=rows).fit_predict(penguins)[[0, 200, 300]].tolist() == [0, 1, 2]
    for init, cause in (
        (rows[:2], "shape"),
        (rows.iloc[:, ::-1], "columns"),
        ("x", "cao"),
        (3, "cao"),
    ):
        with pytest.raises(ValueError, match=f"init.*{cause}"):
            KPrototypes(3, init=init).fit(penguins)
