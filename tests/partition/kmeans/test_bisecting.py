"""BisectingKMeans."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import cluster
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from arrayclust import BisectingKMeans
from arrayclust._core.backend import to_host
from tests.contract import fit_until_interrupted, through_pickle
from tests.data import blobs, noise, same_partition


@pytest.mark.parametrize("n_columns", [2, 21])
@pytest.mark.parametrize(
    "options",
    [{}, {"init": "k-means++"}, {"bisecting_strategy": "largest_cluster", "n_init": 2}],
)
def test_same_as_scikit_learn(backend, n_columns, options):
    X, new = blobs(400, n_columns), 5 * noise(90, n_columns)
    ours = BisectingKMeans(7, tol=0, random_state=0, **options).fit(backend.put(X))
    theirs = cluster.BisectingKMeans(7, tol=0, random_state=0, **options).fit(X)
    assert_array_equal(to_host(ours.labels_), theirs.labels_)
    assert_allclose(to_host(ours.cluster_centers_), theirs.cluster_centers_)
    assert_allclose(ours.inertia_, theirs.inertia_)
    assert_array_equal(to_host(ours.predict(backend.put(new))), theirs.predict(new))
    assert_array_equal(through_pickle(ours).predict(new[:1]), theirs.predict(new[:1]))
    assert_allclose(ours.score(new), theirs.score(new))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e5, 1), (0, 1e-9)])
@pytest.mark.parametrize("max_iter", [2, 300])
def test_labels_and_inertia_describe_the_model(dtype, offset, scale, max_iter):
    X, weights = (noise(3000, 9) * scale + offset).astype(dtype), np.arange(3000) % 3 + 0.5
    model = BisectingKMeans(9, max_iter=max_iter, random_state=0).fit(X, sample_weight=weights)
    assert model.cluster_centers_.dtype == dtype
    assert_array_equal(model.predict(X), model.labels_)
    gaps = X.astype(float) - model.cluster_centers_[model.labels_]
    assert_allclose(model.inertia_, weights @ (gaps**2).sum(axis=1), rtol=1e-10)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sparse_and_weightless_rows(metric):
    X = np.maximum(noise(300, 60) - 1, 0)
    X[:, 0] += 0.1  # rounding would decide for a row that shares no column with either seed
    weights, model = np.arange(300) % 4 * 1.0, BisectingKMeans(6, metric=metric, random_state=0)
    used = clone(model).fit(X[weights > 0], sample_weight=weights[weights > 0])
    for data in X, csr_array(X):
        assert_allclose(model.fit(data, sample_weight=weights).inertia_, used.inertia_)
        assert_array_equal(model.labels_, used.predict(X))
    assert (model.predict(np.zeros((1, 60))) == -1) == (metric == "cosine")


def test_a_far_code_takes_one_cluster():
    X = np.vstack([noise(600, 2) + 20 * np.eye(3, 2)[np.arange(600) % 3], [[-9e9, 0]]])
    labels = BisectingKMeans(4, n_init=3, random_state=0).fit_predict(X)
    assert same_partition(labels, np.append(np.arange(600) % 3, 3))


@pytest.mark.parametrize("strategy", ["biggest_inertia", "largest_cluster"])
def test_copies_are_split_last(strategy):
    X = np.repeat([[0.1], [10], [11], [13]], [50, 1, 1, 2], axis=0)
    model = BisectingKMeans(4, bisecting_strategy=strategy, random_state=0)
    assert len(set(model.fit_predict(X))) == 4
    with pytest.warns(ConvergenceWarning, match="distinct clusters"):
        model.set_params(n_clusters=9).fit(X)
    assert_array_equal(model.predict(X), model.labels_)


def test_one_cluster():
    X = noise(20, 3)
    assert_allclose(BisectingKMeans(1).fit(X).cluster_centers_, [X.mean(axis=0)])


def test_thread_count_changes_no_bit():
    X = noise(40_000, 12)
    one, many = (BisectingKMeans(3, random_state=0, n_jobs=n).fit(X) for n in (1, 3))
    assert_array_equal(one.cluster_centers_, many.cluster_centers_)
    assert_array_equal(one.labels_, one.predict(X))


@pytest.mark.parametrize(
    "options", [{"init": np.zeros((2, 2))}, {"bisecting_strategy": "x"}, {"n_clusters": 30}]
)
def test_refusals(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        BisectingKMeans(**options).fit(noise(20, 2))


def test_ctrl_c():
    fit_until_interrupted(BisectingKMeans(5000), noise(100_000, 8))
