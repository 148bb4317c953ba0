"""Frames and sparse matrices of every type give the values of the same array."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.base import clone

import arrayclust
from arrayclust import KMeans
from arrayclust._core import memory
from arrayclust._core.inputs import numeric_values
from arrayclust._core.sparse_rows import SparseRows, sparse_as_rows

NULLABLE = ["Int32", "Int64", "UInt8", "Float32", "Float64", "boolean", "object"]
ARROW = [f"{name}[pyarrow]" for name in ("int8", "int64", "uint64", "float", "double", "bool")]


@pytest.mark.parametrize("n_columns", [1, 2])
@pytest.mark.parametrize("last", [1, pd.NA])
@pytest.mark.parametrize("dtype", NULLABLE + ARROW)
def test_pandas_types_give_numbers_with_nan_in_the_gaps(dtype, last, n_columns):
    column = pd.array([1, 0, last], "Int64").astype(dtype)
    values = numeric_values(pd.DataFrame(dict.fromkeys("ab"[:n_columns], column)), "X")
    assert (values.dtype == np.float32) == (dtype in ("Float32", "float[pyarrow]"))
    assert values.dtype.kind in "fiub"
    assert_array_equal(values.T, [[1, 0, np.nan if last is pd.NA else 1]] * n_columns)


@pytest.mark.parametrize(
    "container", [pa.table, pl.DataFrame, lambda t: t.to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_mixed_widths_are_read_as_float64(container):
    table = pa.table(
        {
            "nanoseconds": [2**60 + 1, None],
            "single": pa.array([0.1, None], pa.float32()),
            "count": pa.array([2**24 + 1, None], pa.int32()),
            "price": [Decimal("1.25"), None],
            "flag": [True, None],
        }
    )
    wanted = [[2.0**60, float(np.float32(0.1)), 2**24 + 1, 1.25, 1], [np.nan] * 5]
    assert_array_equal(numeric_values(container(table), "X"), wanted)


def test_a_frame_too_large_to_convert_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda backend: 2**24)
    with pytest.raises(memory.JobTooLargeError, match="Converting X"):
        numeric_values(pd.DataFrame({"count": np.zeros(2**21, np.uint8), "flag": True}), "X")


def test_a_dask_frame_with_arrow_types():
    X = np.random.default_rng(0).normal(size=(40, 2))
    frame = dd.from_pandas(pd.DataFrame(X, dtype="double[pyarrow]").rename(columns=str), 2)
    model = KMeans(2, init=X[:2])
    assert model.fit(frame).inertia_ == pytest.approx(model.fit(X).inertia_)


def test_column_names_follow_the_last_fit():
    X = np.random.default_rng(0).normal(size=(9, 2))
    model = KMeans(2).fit(pl.DataFrame(X, ["a", "b"]))
    assert_array_equal(model.predict(pd.DataFrame(X, columns=["a", "b"])), model.labels_)
    with pytest.raises(ValueError, match="same order"):
        model.predict(pd.DataFrame(X, columns=["b", "a"]))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    for columns in ([4, 2], pd.MultiIndex.from_product([["a"], ["x", "y"]])):
        model.fit(pd.DataFrame(X, columns=["a", "b"])).fit(pd.DataFrame(X, columns=columns))
        assert not hasattr(model, "feature_names_in_")
    with pytest.raises(TypeError, match="string names"):
        model.fit(pd.DataFrame(X, columns=["a", 1]))


@pytest.mark.parametrize("n_columns", [2, 40])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_duplicate_entries_add_up_as_in_scipy(dtype, n_columns):
    values, shape = np.array([200, 100, 7]).astype(dtype), (2, n_columns)
    for X in (
        sp.csr_array((values, [1, 1, 0], [0, 2, 3]), shape),
        sp.csc_array((values, [1, 1, 0], [0, 2] + [3] * (n_columns - 1)), shape),
        sp.coo_array((values, ([0, 0, 1], [1, 1, 0])), shape),
    ):
        assert_array_equal(sparse_as_rows(X, None).take(np.arange(2)), X.toarray())
        assert X.nnz == 3


def test_narrow_rows_stay_sparse_if_memory_is_short(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda backend: 2**24)
    assert isinstance(sparse_as_rows(sp.csr_array((200_000, 16)), None), SparseRows)
    assert not isinstance(sparse_as_rows(sp.csr_array((200, 16)), None), SparseRows)


VECTOR_COLUMNS = {
    "polars array": lambda X: pl.Series("v", X),
    "polars list": lambda X: pl.Series("v", X.tolist()),
    "pandas arrays": lambda X: pd.Series(list(X), index=range(5, 5 + len(X))),
    "pandas lists": lambda X: pd.Series(X.tolist()),
    "arrow": lambda X: pa.table({"v": X.tolist()})["v"],
}


@pytest.mark.parametrize("column", VECTOR_COLUMNS.values(), ids=VECTOR_COLUMNS)
@pytest.mark.parametrize(
    "name", ["KMeans", "KMedoids", "DBSCAN", "HDBSCAN", "AGNES", "GaussianMixture", "STING"]
)
def test_a_column_of_vectors_is_a_matrix(column, name):
    X, model = np.random.default_rng(0).normal(size=(60, 3)), getattr(arrayclust, name)()
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    expected = model.fit(X).predict(X)
    assert np.array_equal(clone(model).fit(column(X)).predict(column(X)), expected)
    with pytest.raises(ValueError, match="2 features"):
        clone(model).fit(column(X)).predict(column(X[:, :2]))


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_of_vectors_points_to_its_column(library):
    with pytest.raises(ValueError, match=r"pass the column itself: X\['v'\]"):
        arrayclust.KMeans(1).fit(library.DataFrame({"v": [[1.0, 2.0], [3.0, 4.0]]}))


@pytest.mark.parametrize("X", [[[1.0], [np.nan]], [[1.0, "a"], [2.0, "b"]]])
def test_refusals_suggest_only_what_the_estimator_offers(X):
    with pytest.raises(ValueError, match="KPrototypes"):
        arrayclust.KMeans(1).fit(X)
    mixtures = [arrayclust.GaussianHMM(), arrayclust.GaussianMixture()]  # these take NaN
    for model in arrayclust.STING(), *mixtures * (len(X[0]) > 1):
        with pytest.raises(ValueError, match=r"NaN|text") as refusal:
            model.fit(X)
        assert "gower" not in str(refusal.value)


def test_the_name_of_a_column_is_no_weight():
    with pytest.raises(ValueError, match=r"'visits'. If that names a column.*values in it.$"):
        arrayclust.KMeans(1).fit([[1.0]], sample_weight="visits")
