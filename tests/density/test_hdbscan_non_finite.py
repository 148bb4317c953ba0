"""Rows with infinity or NaN get labels of their own, and change nothing for the others."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array
from sklearn.datasets import make_blobs

from arrayclust import HDBSCAN, metrics
from arrayclust._core.backend import to_host
from arrayclust.metrics.groups import groups_of
from tests.contract import through_pickle

CLEAN = make_blobs(200, centers=3, random_state=10)[0]
X = np.vstack([[[np.inf, 1], [1, np.nan], [np.nan, -np.inf]], CLEAN])
MARKS = [-2, -3, -3]


@pytest.mark.parametrize("container", [np.array, list, pd.DataFrame, pl.DataFrame, coo_array])
@pytest.mark.parametrize(
    "params",
    [
        {"store_centers": "both"},
        {"metric": "mahalanobis"},
        {"min_cluster_size": 120, "min_samples": 5, "allow_single_cluster": True},
    ],
)
def test_they_affect_nothing(container, params):
    model, clean = HDBSCAN(**params).fit(data := container(X)), HDBSCAN(**params).fit(CLEAN)
    assert_array_equal(model.labels_, [*MARKS, *clean.labels_])
    assert_allclose(model.probabilities_, [0, np.nan, np.nan, *clean.probabilities_])
    assert_allclose(model.outlier_scores_, [1, 1, 1, *clean.outlier_scores_], atol=1e-9)
    assert_array_equal(through_pickle(model).predict(data), model.labels_)
    assert_array_equal(model.dbscan_clustering(0.5), [*MARKS, *clean.dbscan_clustering(0.5)])
    for shares in model.predict_proba(), model.predict_proba(data):
        assert_allclose(shares, np.pad(clean.predict_proba(), [(3, 0), (0, 0)]), atol=1e-9)
    if "store_centers" in params:
        assert_allclose(model.centroids_, clean.centroids_)


def test_weights_and_backends(backend):
    weights = np.arange(len(X)) % 3 + 1.0
    model = HDBSCAN(12).fit(backend.put(X), sample_weight=backend.put(weights))
    wanted = HDBSCAN(12).fit_predict(CLEAN, sample_weight=weights[3:])
    assert_array_equal(to_host(model.labels_), [*MARKS, *wanted])


def test_new_rows_need_no_finite_one():
    model = HDBSCAN().fit(CLEAN)
    assert_array_equal(model.predict(X[:3]), MARKS)
    assert_array_equal(model.predict_proba(X[:3]), np.zeros((3, 3)))
    with pytest.raises(ValueError, match="3 features"):
        model.predict([[np.nan, 0, 0]])


@pytest.mark.parametrize("container", [np.array, pd.DataFrame, coo_array])
@pytest.mark.parametrize(
    ("index", "params"),
    [
        (metrics.silhouette_score, {}),
        (metrics.silhouette_score, {"metric": "mahalanobis"}),
        (metrics.silhouette_score, {"sample_size": 50, "random_state": 0}),
        (metrics.dunn_score, {}),
    ],
)
def test_indices_leave_them_out(container, index, params):
    labels = HDBSCAN().fit_predict(X)
    wanted = index(CLEAN, labels[3:], **params)
    assert index(container(X), labels, **params) == pytest.approx(wanted)
    with pytest.raises(ValueError, match="row 0"):
        index(container(X), [0, *labels[1:]], **params)


def test_their_labels_are_noise_unless_it_is_included():
    labels = np.arange(len(CLEAN)) % 5 - 3
    wanted = metrics.davies_bouldin_score(CLEAN[labels >= 0], labels[labels >= 0])
    assert metrics.davies_bouldin_score(CLEAN, labels) == pytest.approx(wanted)
    included = metrics.davies_bouldin_score(CLEAN, labels, include_noise=True)
    assert included == pytest.approx(metrics.davies_bouldin_score(CLEAN, labels + 3))


@pytest.mark.parametrize("noise", [[-3, -3, -3], [-2, -1, -3]])
def test_tables_and_pictures_have_one_group_of_noise(noise):
    groups = groups_of([1, *noise, 0], "labels")
    assert (groups.labels.tolist(), groups.codes.tolist()) == ([0, 1, -1], [1, 2, 2, 2, 0])


def test_an_empty_column_is_named():
    with pytest.raises(ValueError, match="NaN in row 0, column 2"):
        HDBSCAN().fit(np.column_stack([CLEAN, np.full(200, np.nan)]))
