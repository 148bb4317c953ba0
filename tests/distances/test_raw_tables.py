"""TableEncoder(prepare=True) on tables as users hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import skew, zscore
from sklearn.utils.estimator_checks import check_estimator

from arrayclust import KMeans, TableEncoder
from arrayclust._core.backend import to_host
from tests.contract import through_pickle

N = 1200


def prepared(**options):
    return TableEncoder(prepare=True, **options)


def encoded(values, **options):
    return prepared(**options).fit_transform(pd.DataFrame({"v": values}))


def draws():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def raw():
    rng = draws()
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=N), "D")
    return pd.DataFrame(
        {
            "n": rng.permutation(N) + 5000,
            "mail": [f"p{i}@example.org" for i in range(N)],
            "remark": [f"called us about order {i} again" for i in range(N)],
            "country": "NO",
            "empty": np.nan,
            "age": np.where(rng.random(N) < 0.03, -9999, rng.integers(18, 80, N)),
            "spent": rng.lognormal(4, 1.2, N).round(2) * (rng.random(N) < 0.8),
            "charges": np.where(
                rng.random(N) < 0.01, " ", rng.normal(70, 9, N).round(2).astype(str)
            ),
            "since": days.strftime("%d/%m/%Y"),
            "member": rng.choice(["Yes", "no", "YES"], N),
            "complained": (rng.random(N) < 0.01).astype(int),
            "sex": rng.choice(["F", "M"], N),
            "town": rng.choice(
                ["Oslo", "Rome", "Bern", "Å", "Y"], N, p=[0.5, 0.3, 0.194, 0.003, 0.003]
            ),
            "use": rng.choice(["Often", "Never", "Sometimes"], N),
        }
    )


def test_each_column_is_read_as_what_it_is(raw):
    model = prepared().set_output(transform="pandas").fit(raw)
    assert model.kinds_ == [
        *["identifier", "identifier", "text", "constant", "constant"],
        *["numeric"] * 4,
        *["boolean", "boolean", "boolean", "nominal", "ordered"],
    ]
    assert list(model.steps_) == list(raw)
    assert "-9999" in model.steps_["age"]
    assert "day first" in model.steps_["since"]
    Z = model.transform(raw)
    assert list(Z)[6:] == ["sex_M", "town_Bern", "town_Oslo", "town_Rome", "town_other", "use"]
    assert_allclose(Z["since"], zscore(pd.to_datetime(raw["since"], dayfirst=True).astype(int)))
    assert_allclose(Z["member"], 2**0.5 * (raw["member"] != "no"))
    assert_allclose(Z["complained"], 2**0.5 * raw["complained"])
    assert_allclose(Z["use"], zscore(raw["use"].map({"Never": 0, "Sometimes": 1, "Often": 2})))
    for name in "age", "charges":
        known = (numbers := pd.to_numeric(raw[name], errors="coerce")) > 0
        assert_allclose(Z[name][known], zscore(numbers[known]))
        assert (Z[name][~known] == 0).all()
    assert_allclose(model.mean_, Z.mean(), atol=1e-12)


def test_order_units_container_and_batch_do_not_matter(raw):
    model = prepared().fit(raw)
    Z, order = model.transform(raw), draws().permutation(N)
    assert_array_equal(prepared().fit(raw.iloc[order]).transform(raw), Z)
    others = [
        raw.assign(spent=raw["spent"] * unit, age=raw["age"] * 2.54) for unit in (1e-200, 1e9)
    ]
    others += [
        pl.from_pandas(raw),
        pa.Table.from_pandas(raw),
        raw.to_numpy(),
        raw.to_numpy().tolist(),
    ]
    for other in [*others, raw.to_numpy().astype(str)]:
        assert_allclose(prepared().fit_transform(other), Z, atol=1e-9)
    assert_array_equal(
        np.vstack([through_pickle(model).transform(raw[i : i + 1]) for i in range(9)]), Z[:9]
    )


@pytest.mark.parametrize("prepare", [False, True])
def test_weights_are_repeats(raw, prepare):
    X = raw if prepare else raw[["age", "spent", "town"]]
    weights = draws().integers(4, size=N)
    strange = X.assign(
        spent=X["spent"].where(weights > 0, 1e12), town=X["town"].where(weights > 0, "Z")
    )
    weighted = TableEncoder(prepare=prepare).fit(strange, sample_weight=weights / 7)
    repeated = TableEncoder(prepare=prepare).fit(X.loc[X.index.repeat(weights)])
    assert weighted.kinds_ == repeated.kinds_
    assert_allclose(weighted.mean_, repeated.mean_, atol=1e-12)
    assert_allclose(weighted.transform(X), repeated.transform(X), atol=1e-9)


def test_measurements_are_not_identifiers():
    rng = draws()
    X = pd.DataFrame(
        {
            "income": rng.choice(100_000, N, replace=False),
            "amount_paid": rng.choice(10**6, N, replace=False),
        }
    )
    X = X.assign(inner_id=rng.random(N), year=np.arange(N) + 800, store_id=rng.integers(4, size=N))
    assert prepared().fit(X).kinds_ == ["numeric"] * 4 + ["nominal"]
    assert prepared().fit_transform(np.arange(50.0)[:, None]).shape == (50, 1)
    assert not prepared().fit_transform(np.ones((5, 2))).any()
    with pytest.raises(ValueError, match=r"No column is left.*customerID"):
        prepared().fit(pd.DataFrame({"customerID": np.arange(50)}))


@pytest.mark.parametrize("form", ["plain", "zeros", "negatives", "mirrored"])
def test_skewed_amounts_are_tamed(form):
    rng = draws()
    values = rng.lognormal(5, 1.5, N)
    factor = {
        "zeros": rng.random(N) < 0.4,
        "negatives": rng.choice([1, -0.1], N, p=[0.9, 0.1]),
        "mirrored": -1,
    }
    Z = encoded(values := values * factor.get(form, 1))[:, 0]
    assert abs(skew(Z)) < 1.2 < 4 < abs(skew(values))
    assert Z.std() == pytest.approx(1)
    assert (np.diff(Z[np.argsort(values)]) >= 0).all()
    assert_allclose(encoded(values, tame=False, trim=False)[:, 0], zscore(values))


def test_ten_big_spenders_are_no_segment():
    rng = draws()
    X = rng.lognormal(4, 0.8, (N, 4))
    X[:10] *= 300
    labels = KMeans(5, random_state=0).fit_predict(prepared().fit_transform(X))
    assert np.bincount(labels).min() > 100


@pytest.mark.parametrize("sizes", [(1000, 0, 0), (850, 100, 50), (950, 0, 50), (40, 6, 6)])
def test_groups_and_symmetric_columns_are_only_standardized(sizes):
    values = np.repeat([10, 20, 60], sizes) + draws().normal(size=sum(sizes))
    assert_allclose(encoded(values)[:, 0], zscore(values))
    assert not np.allclose(encoded(values, tame=True)[:, 0], zscore(values))


@pytest.mark.parametrize(
    "far", [[-9999] * 300, [666666], [-9999, 99999], [1e200], [900, 950, 990, 1200, 7000]]
)
def test_far_values_set_no_scale(far):
    values = draws().normal(50, 5, N)
    Z = encoded(np.concat([values, far]))[:, 0]
    assert_allclose(Z[:N], zscore(values), atol=1e-9)
    assert abs(Z[N:]).max() <= abs(Z[:N]).max()


def test_a_rare_count_is_not_blown_up():
    assert encoded(np.repeat([0, 1, 2], [990, 7, 3])).max() < 5


def test_rare_and_new_levels_share_a_column():
    towns = [f"t{i}" for i in draws().zipf(1.3, 5000) % 400]
    model = prepared(min_frequency=0.0).fit(pd.DataFrame({"v": towns}))
    Z = model.transform(pd.DataFrame({"v": ["T1", "t399", "new", None]}))
    assert Z.shape == (4, 20)
    assert Z[:3].argmax(axis=1).tolist() == [0, 19, 19]
    assert_allclose(Z[3], model.mean_)


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["$1,200.50", "($3.00)", "-$4", "n/a"], [1200.5, -3, -4, np.nan]),
        (["1.200,5", "3,25", "\u22124", "?"], [1200.5, 3.25, -4, np.nan]),
        (["1,200", "987", "12,000,000"], [1200, 987, 12e6]),
        (["0,125", "1,500", "2,250"], [0.125, 1.5, 2.25]),
        (["12 kg", "1e2 kg", "7.5 kg"], [12, 100, 7.5]),
        (["08:30", "1:00 pm", "12:15 AM"], [30600, 46800, 900]),
    ],
)
def test_numbers_in_text(texts, numbers):
    assert_array_equal(encoded(texts, scale=False, gaps="nan")[:, 0], numbers)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%m/%d/%Y %I:%M %p",
        "%d.%m.%y",
        "%d-%b-%Y",
        "%A, %B %d, %Y",
        "%Y-%m-%dT%H:%M:%S.%f+02:00",
    ],
)
def test_dates_in_text(form):
    texts = pd.date_range("1995-01-01", periods=300, freq="911h").strftime(form)
    dates = pd.to_datetime(texts, format=form.replace("+02:00", "%z"), utc=True)
    model = prepared(scale=False).fit(pd.DataFrame({"v": texts}))
    for given in texts, dates:
        assert_array_equal(
            model.transform(pd.DataFrame({"v": given}))[:, 0], [d.timestamp() for d in dates]
        )


def test_ambiguous_text_is_refused_with_the_override():
    dates = ["01/02/2024", "03/04/2024", "05/02/2024"]
    with pytest.raises(ValueError, match=r"'v' is ambiguous.*01/02/2024.*'v': 'day-first'"):
        encoded(dates)
    assert encoded(dates, kinds={"v": "day-first"}).argmax() == 1
    assert encoded(dates, kinds={"v": "month-first"}).argmax() == 2
    with pytest.raises(ValueError, match="day-first or year-first"):
        encoded(pd.date_range("2021-01-01", periods=99, freq="5D").strftime("%y/%m/%d"))
    with pytest.raises(ValueError, match="day-first dates beside month-first"):
        encoded([*dates, "13/01/2024", "01/13/2024"])
    with pytest.raises(ValueError, match=r"1\.234.*decimal-comma"):
        encoded(["1.234", "987", "2.500"])
    assert encoded(["1.234", "987", "2.500"], kinds=["decimal-comma"]).argmin() == 1


def test_new_text_is_read_as_at_fit_or_refused(raw):
    model, row = prepared().fit(raw), raw[:1]
    same = row.assign(charges=float(row["charges"][0]), age=str(row["age"][0]), mail=[[1, 2]])
    same = same.assign(member=row["member"] != "no", complained="no")
    assert_array_equal(model.transform(same), model.transform(row))
    for name, text in ("since", "01/31/2021"), ("charges", "1,5"), ("age", "old"):
        with pytest.raises(ValueError, match=f"{name}.*{text}"):
            model.transform(row.assign(**{name: text}))


def test_a_header_among_the_rows_is_refused(raw):
    with pytest.raises(ValueError, match=r"Row 0 has 'age'.*header"):
        prepared().fit([list(raw), *raw.to_numpy().tolist()])


def test_bands_have_an_order_and_codes_do_not():
    X = pd.DataFrame({"band": ["65+", "Under 18", "18-64"] * 4, "area": ["001", "020", "300"] * 4})
    model = prepared().fit(X)
    assert model.kinds_ == ["ordered", "nominal"]
    assert model.categories_[0] == ["Under 18", "18-64", "65+"]


def test_each_choice_can_be_overridden(raw):
    kinds = {"n": "numeric", "mail": "nominal", "sex": "drop", "use": "nominal"}
    model = prepared(kinds=kinds, min_frequency={"town": 1}, column_weights={"n": 4, "age": 0})
    Z = model.set_output(transform="polars").fit_transform(raw)
    assert_allclose(Z["n"], 2 * zscore(raw["n"]))
    assert {"town_Y", "use_Never", "mail_other"} <= {*Z.columns}
    assert not {"sex_M", "age"} & {*Z.columns}
    usual = prepared().fit(raw)
    assert_array_equal(prepared(kinds=usual.kinds_).fit_transform(raw), usual.transform(raw))
    for options, cause in [
        ({"tame": {"agee": True}}, "agee"),
        ({"min_frequency": 1.5}, "min_frequency"),
        ({"kinds": {"town": "numeric"}}, "town"),
        ({"kinds": {"town": "boolean"}}, "town"),
        ({"gaps": "raise"}, "charges"),
    ]:
        with pytest.raises(ValueError, match=cause):
            prepared(**options).fit(raw)
    with pytest.raises(ValueError, match="prepare=True"):
        TableEncoder(tame=True).fit(raw)


def test_own_units(raw):
    X = raw[["n", "spent", "age"]].assign(spent=raw["spent"].where(raw.index > 0))
    expected = X[["spent", "age"]].fillna(X["spent"].mean())
    assert_allclose(prepared(scale=False).fit_transform(X), expected)


def test_arrays_keep_their_type(backend):
    X = draws().normal(size=(50, 3)).astype(np.float32)
    Z = prepared().fit_transform(backend.put(X))
    assert Z.dtype == backend.xp.float32
    assert_allclose(to_host(Z), zscore(X), atol=1e-5)


def test_the_defaults_warn_of_an_identifier(raw):
    with pytest.warns(UserWarning, match="'mail'.*1,200 values.*prepare=True"):
        assert TableEncoder().fit_transform(raw[["mail", "age"]]).shape == (N, N + 1)


def test_it_passes_the_estimator_checks():
    check_estimator(prepared(), on_skip=None)
