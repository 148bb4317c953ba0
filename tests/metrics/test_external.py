import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.metrics as sk
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from arrayclust import metrics
from arrayclust._core.backend import to_host

SHARED = [
    "rand_score",
    "adjusted_rand_score",
    "fowlkes_mallows_score",
    "normalized_mutual_info_score",
    "mutual_info_score",
    "adjusted_mutual_info_score",
    "homogeneity_score",
    "completeness_score",
    "v_measure_score",
    "homogeneity_completeness_v_measure",
    "pair_confusion_matrix",
    "contingency_matrix",
]
HOLDERS = {
    "list": lambda a: a.tolist(),
    "int8": lambda a: a.astype(np.int8),
    "big-endian": lambda a: a.astype(">i4"),
    "huge": lambda a: a.astype(np.uint64) + np.uint64(2**63),
    "float": lambda a: np.where(a == 0, np.resize([0.0, -0.0], len(a)), a),
    "text": lambda a: a.astype("U3"),
    "bytes": lambda a: a.astype("S1"),
    "string-dtype": lambda a: a.astype("T"),
    "mixed": lambda a: [label if label < 3 else str(label) for label in a.tolist()],
    "column": lambda a: a[:, None],
    "strided": lambda a: np.repeat(a, 2)[::2],
    "pandas": lambda a: pd.Series(a, dtype="Int64"),
    "categories": lambda a: pd.Series(a.astype(str), dtype="category"),
    "polars": lambda a: pl.Series(a.astype(str)),
}


def assert_as_in_scikit_learn(first, second, put=np.asarray):
    for name in SHARED:
        found = to_host(getattr(metrics, name)(put(first), put(second)))
        undefined = name == "mutual_info_score" and not len(first)  # scikit-learn takes log(0)
        expected = 0 if undefined else getattr(sk.cluster, name)(first, second)
        assert_allclose(found, expected, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("k", [1, 5, 300])
def test_as_in_scikit_learn(backend, k):
    rng = np.random.default_rng(0)
    first = rng.integers(-1, k, 2000) * 10**12
    assert_as_in_scikit_learn(first, np.where(rng.random(2000) < 0.3, 3, first), backend.put)


@pytest.mark.parametrize(
    "pair", [([], []), ([4], [7]), ([0, 0], [1, 1]), ([0, 1], [1, 0]), ([0, 1, 2], [0, 0, 0])]
)
def test_degenerate_labellings(pair):
    assert_as_in_scikit_learn(*(np.array(labels, int) for labels in pair))


@given(st.lists(st.tuples(st.integers(-2, 3), st.integers(0, 4)), min_size=1, max_size=30))
def test_jaccard_indices_by_counting(rows):
    first, second = np.array(rows).T
    assert_as_in_scikit_learn(first, second)
    a, b = (np.triu(labels[:, None] == labels, 1) for labels in (first, second))
    expected = (a & b).sum() / (a | b).sum() if (a | b).any() else 1
    assert_allclose(metrics.pair_jaccard_score(first, second), expected)
    a, b = first == np.unique(first)[:, None, None], second == np.unique(second)[:, None]
    assert_allclose(metrics.cluster_jaccard_matrix(first, second), (a & b).sum(2) / (a | b).sum(2))


@pytest.mark.parametrize("holder", HOLDERS)
def test_labels_of_any_type(holder):
    first, second = np.random.default_rng(0).integers(0, 7, (2, 200))
    found = metrics.contingency_matrix(HOLDERS[holder](first), second)
    assert_array_equal(found, sk.cluster.contingency_matrix(first, second))


def test_large_integers_in_a_list_stay_apart():
    assert metrics.contingency_matrix([2**63 + 1, 2**63 + 2, -1], [0, 0, 0]).shape == (3, 1)


def test_counts_must_fit_their_type():
    with pytest.raises(ValueError, match="count of 300"):
        metrics.contingency_matrix([0] * 300, [0] * 300, dtype=np.int8)


@pytest.mark.parametrize("sparse", [False, True])
def test_mutual_information_from_a_table(sparse):
    first, second = np.random.default_rng(0).integers(0, [[3], [9]], (2, 40))
    table = metrics.contingency_matrix(first, second, sparse=sparse)
    found = metrics.mutual_info_score(None, None, contingency=table)
    assert_allclose(found, sk.mutual_info_score(first, second))


def test_pair_counts_do_not_overflow():
    first, second = np.arange(400_000) % 2, np.arange(400_000) % 4
    assert_allclose(metrics.adjusted_rand_score(first, second), 0.5, 1e-5)
    assert_allclose(metrics.fowlkes_mallows_score(first, second), 0.5**0.5, 1e-5)


def test_many_clusters_need_no_dense_table():
    first = np.arange(300_000)
    assert_allclose(metrics.pair_jaccard_score(first // 2, first // 4), 1 / 3)
    assert metrics.contingency_matrix(first, first[::-1], sparse=True)[0, -1] == 1
    with pytest.raises(MemoryError, match="sparse=True"):
        metrics.contingency_matrix(first, first)


def test_options():
    first, second = np.random.default_rng(0).integers(0, [[3], [9]], (2, 99))
    for method in ("min", "geometric", "max"):
        found = metrics.normalized_mutual_info_score(first, second, average_method=method)
        assert_allclose(
            found, sk.normalized_mutual_info_score(first, second, average_method=method)
        )
        found = metrics.adjusted_mutual_info_score(first, second, average_method=method)
        assert_allclose(found, sk.adjusted_mutual_info_score(first, second, average_method=method))
    found = metrics.v_measure_score(first, second, beta=2)
    assert_allclose(found, sk.v_measure_score(first, second, beta=2))
    assert_allclose(metrics.contingency_matrix([0, 1], [0, 1], eps=0.5), np.eye(2) + 0.5)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0], "1 labels, but"),
        ([[0, 1]] * 2, "1D"),
        (["a", None], "missing"),
        ([0, np.nan], "missing"),
        (np.ma.array([0, 1], mask=[0, 1]), "missing"),
        ([0, np.inf], "infinity"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        metrics.rand_score(labels, [0, 1])
