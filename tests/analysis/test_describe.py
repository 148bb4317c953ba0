from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from arrayclust import DBSCAN, describe
from arrayclust.distances import cells
from tests.contract import CONTAINERS


@pytest.fixture
def customers():
    rng = np.random.default_rng(0)
    labels = rng.choice([0, 1, 2, -1], 600, p=[0.4, 0.3, 0.25, 0.05])
    table = pd.DataFrame(
        {
            "income": rng.normal(np.array([20, 50, 80, 50])[labels], 3),
            "shoe": rng.integers(36, 46, 600),
            "plan": np.where(labels == 1, "pro", rng.choice(["free", "trial", "free"], 600)),
            "active": rng.random(600) < 0.8,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 600), "D"),
            "wait": pd.to_timedelta(rng.integers(0, 900, 600), "s"),
        }
    )
    for name in ("income", "plan", "joined"):
        table[name] = table[name].mask(rng.random(600) < 0.1)
    return table, labels


def test_matches_pandas(customers):
    table, labels = customers
    found = describe(table, labels).to_pandas()
    assert found.index.tolist() == [0, 1, 2, -1]
    found, groups = found.sort_index(), table.groupby(labels)
    assert found["size"].tolist() == groups.size().tolist()
    assert found["share"].to_numpy() == pytest.approx(groups.size() / 600)
    for statistic in ("mean", "std", "min", "max"):
        for name in ("income", "shoe"):
            assert found[f"{name}_{statistic}"].to_numpy() == pytest.approx(
                groups[name].agg(statistic)
            )
        for name in ("joined", "wait"):
            error = found[f"{name}_{statistic}"] - groups[name].agg(statistic)
            assert (error.abs() <= pd.Timedelta("1s")).all()
    for name in ("plan", "active"):
        assert found[f"{name}_mode"].tolist() == [part.mode()[0] for _, part in groups[name]]
        shares = [part.value_counts(normalize=True).max() for _, part in groups[name]]
        assert found[f"{name}_mode_share"].tolist() == pytest.approx(shares)
    assert found["plan_missing"].tolist() == table["plan"].isna().groupby(labels).sum().tolist()
    assert "shoe_missing" not in found


def test_names_what_sets_each_cluster_apart(customers):
    table, labels = customers
    traits = describe(table, labels)["set_apart_by"]
    assert traits[0].startswith("low income")
    assert traits[1] == "plan = pro, mid income"
    assert traits[2].startswith("high income")
    table["shoe"] = table["shoe"].mask(labels == 2)
    assert "shoe missing" in describe(table, labels)["set_apart_by"][2]


def test_outliers_do_not_make_the_lowest_cluster_a_middle_one():
    values = np.r_[np.linspace(1, 2, 50), np.linspace(5, 6, 50), np.linspace(9, 10, 50), 1e4]
    traits = describe(values[:, None], np.r_[np.repeat([0, 1, 2], 50), -1])["set_apart_by"]
    assert traits.tolist() == ["low x0", "mid x0", "high x0", "high x0"]


def test_the_representative_is_a_complete_central_member(customers):
    table, labels = customers
    rows = describe(table, labels)["representative"]
    assert labels[rows].tolist() == [0, 1, 2, -1]
    assert not table.iloc[rows].isna().any(axis=None)
    X = table[["shoe", "income"]].fillna(50).to_numpy()
    Z = X / X.std(axis=0)
    costs = np.where(labels == 0, ((Z - Z[labels == 0].mean(axis=0)) ** 2).sum(axis=1), np.inf)
    assert describe(X, labels)["representative"][0] == costs.argmin()


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(container, tmp_path):
    X = np.random.default_rng(0).integers(0, 256, (60, 3)).astype(float)
    labels = np.arange(60) % 3
    found, expected = describe(CONTAINERS[container](X, tmp_path), labels), describe(X, labels)
    for ours, theirs in zip(found.columns, expected.columns, strict=True):
        if ours != "set_apart_by":
            assert found[ours] == pytest.approx(expected[theirs])


def test_weights_are_repeats(customers):
    table, labels = customers
    weights = np.random.default_rng(1).integers(4, size=600) * (labels != 1)
    copies = np.arange(600).repeat(weights)
    found = describe(table, labels, sample_weight=weights)
    expected = describe(table.iloc[copies], labels[copies]).to_pandas()
    expected["representative_position"] = copies[expected["representative_position"]]
    assert found["weight"].tolist() == expected["size"].tolist()
    assert found["size"].tolist() == [np.sum(weights[labels == at] > 0) for at in (0, 2, -1)]
    assert "noise by weight" in repr(found)
    names = [name for name in expected if name != "size" and not name.endswith("_missing")]
    for name in names:
        ours, theirs = found.to_pandas()[name], expected[name]
        if ours.dtype.kind in "mM":
            assert ((ours - theirs).abs() < pd.Timedelta("1ms")).all()
        else:
            assert ours.tolist() == pytest.approx(theirs.tolist()), name


def test_small_equal_weights_change_nothing(customers):
    found, expected = describe(*customers, sample_weight=np.full(600, 1e-9)), describe(*customers)
    for name in ("share", "representative", "set_apart_by", "income_std", "plan_mode_share"):
        assert found[name].tolist() == pytest.approx(expected[name].tolist())


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("density", [0, 0.1, 0.7])
def test_sparse_rows_equal_dense_ones(layout, weighted, density):
    rng = np.random.default_rng(0)
    labels, weights = rng.integers(-1, 4, 200), rng.integers(3, size=200) / 3 if weighted else None
    X = rng.normal(labels[:, None], 2, (200, 12)) * (rng.random((200, 12)) < density)
    if density:
        X[:, 0] += 1e9
        X[labels == 2, 1] = X[::7, 2] = np.nan
    found, expected = (describe(data, labels, sample_weight=weights) for data in (layout(X), X))
    pd.testing.assert_frame_equal(found.to_pandas(), expected.to_pandas())


def test_words_that_a_topic_lacks_do_not_set_it_apart():
    labels = np.arange(900) % 9
    rates = np.full((9, 90), 0.002)
    rates[np.arange(90) % 9, np.arange(90)] = 0.1
    counts = sparse.csr_array(np.random.default_rng(0).poisson(rates[labels]))
    for topic, traits in enumerate(describe(counts, labels)["set_apart_by"]):
        assert {int(trait.removeprefix("high x")) % 9 for trait in traits.split(", ")} == {topic}


def test_device_arrays_and_models(backend):
    X = np.array([[0.0], [1], [2], [10], [11], [50]])
    model = DBSCAN(1.5, min_samples=2).fit(backend.put(X))
    assert describe(backend.put(X), model)["x0_mean"].tolist() == [1, 10.5, 50]


def test_polars_and_plain_rows_read_as_pandas_does():
    rows = [
        [date(2024, 1, 1), timedelta(hours=1), "a", 1.0],
        [date(2024, 1, 3), timedelta(hours=3), None, None],
        [None, timedelta(hours=5), "b", 4.0],
    ]
    names = ["x0", "x1", "x2", "x3"]
    tables = rows, pd.DataFrame(rows, columns=names), pl.DataFrame(rows, names, orient="row")
    results = [describe(table, ["u", "u", "v"]) for table in tables]
    assert len({repr(result) for result in results}) == 1
    assert results[0]["x0_mean"][0] == np.datetime64("2024-01-02")
    assert results[0]["x1_mean"][0] == np.timedelta64(2, "h")


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_long_text_columns_read_as_short_ones_do(library):
    words = np.random.default_rng(0).choice(["b", "", "a", "c", None], 1500).tolist()
    ranks = ["c", "unused", "a", "", "b"]
    if library == "pandas":
        kinds = ["string", object, "category", pd.CategoricalDtype(ranks, ordered=True)]
        columns = [pd.Series(words, dtype=kind) for kind in kinds]
        table = pd.concat([*columns, pd.Series([None] * 1500, dtype="string")], axis=1)
    else:
        columns = [pl.Series(words, dtype=kind) for kind in (str, pl.Categorical, pl.Enum(ranks))]
        columns.append(pl.Series([None] * 1500, dtype=str))
        table = pl.DataFrame({str(at): column for at, column in enumerate(columns)})
    found = [column._replace(values=column.values[:200]) for column in cells.read_cells(table)]
    np.testing.assert_equal(found, cells.read_cells(table[:200]))


@pytest.mark.parametrize("copies", [1, 400])
@pytest.mark.parametrize("ordered", [False, True])
def test_arrow_dictionaries_in_pandas_read_as_categories(copies, ordered):
    kind = pd.CategoricalDtype(["c", "unused", "a", "b"], ordered)
    column = pd.Series(["b", None, "a", "c"] * copies, dtype=kind)
    wrapped = pd.arrays.ArrowExtensionArray(pa.array(column))
    found, expected = (cells.read_cells(pd.DataFrame({"x": x})) for x in (wrapped, column))
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1), (0, 1e-200), (0, 1e200)])
def test_origin_and_units(offset, scale):
    X = np.array([[0.0], [1], [2], [10], [12], [14]])
    found = describe(offset + scale * X, [0, 0, 0, 1, 1, 1])
    assert found["x0_std"] / scale == pytest.approx([1, 2])
    assert found["representative"].tolist() == [1, 4]
    assert found["set_apart_by"].tolist() == ["low x0", "high x0"]
    assert not offset or "1,700,000,001.00 ± 1.00" in repr(found)


@pytest.mark.parametrize("labels", [[0, 0, 0], [-1, -1, -1], [0, 1, 2]])
def test_degenerate_columns_set_nothing_apart(labels):
    table = pd.DataFrame({"same": 0.1, "gaps": np.nan, "text": "a", "none": [None] * 3})
    found = describe(table, labels)
    assert not found["set_apart_by"].any()
    assert (found["same_mean"] == 0.1).all()
    assert found["gaps_missing"].sum() == 3
    assert "missing" in repr(found)


def test_kinds():
    table = pd.DataFrame({"zip": [10, 10, 70], "price": ["1", "2", "6"]})
    found = describe(table, [0, 0, 0], kinds={"zip": "nominal", "price": "numeric"})
    assert (found["zip_mode"][0], found["price_mean"][0]) == (10, 3)


def test_names_and_values_stay_text():
    table = pd.DataFrame({"<b>$a$ {}": ["<script>", "<script>", "x", "x"]})
    found = describe(table, ["<i>", "<i>", "z", "z"])
    assert "<b>$a$ {} = <script>" in repr(found)
    page = found._repr_html_()
    assert "&lt;b&gt;<span>$</span>a<span>$</span>" in page
    assert not any(tag in page for tag in ("<b>", "<script>", "<i>"))


def test_a_large_table_prints_briefly():
    found = describe(np.random.default_rng(0).random((2000, 50)), np.arange(2000) % 500)
    lines = repr(found).splitlines()
    assert len(found) == 500
    assert len(lines) < 200
    assert max(map(len, lines)) <= 100


@pytest.mark.parametrize(
    ("X", "labels", "message"),
    [
        ([[1], [2]], [0], "2 rows, but labels has 1"),
        ([1, 2], [0, 0], "2D"),
        ([[1], [np.inf]], [0, 0], "'x0' holds infinity"),
        (np.array([[-np.inf], [np.inf]]), [0, 1], "'x0' holds infinity"),
        (sparse.csr_array([[0, np.inf], [1, 0]]), [0, 1], "'x1' holds infinity"),
        ([[1], [2]], [0, None], "missing values"),
        ([[1], [2]], DBSCAN(), "Fit it"),
    ],
)
def test_refusals(X, labels, message):
    with pytest.raises(ValueError, match=message):
        describe(X, labels)


def test_small_amounts_below_a_long_tail_are_low_and_not_mid():
    labels = np.repeat([0, 1, 2, 3], 300)
    logs = np.random.default_rng(0).normal(np.array([0, 1.5, 1.5, 4])[labels], 0.6)
    traits = describe(np.exp(logs)[:, None], labels)["set_apart_by"]
    assert (traits[0], traits[3]) == ("low x0", "high x0")


def test_dates_are_early_or_late():
    days = pd.to_datetime(["2020-01-01", "2020-01-05", "2024-03-01", "2024-03-09"])
    table = pd.DataFrame({"joined": days, "waited": days - days[0]})
    assert describe(table, [0, 0, 1, 1])["set_apart_by"][0] == "early joined, low waited"
