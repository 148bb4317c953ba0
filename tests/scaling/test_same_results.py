"""Dask input gives what one machine gives."""

import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import arrayclust as ac
from arrayclust import metrics
from tests.contract import through_pickle
from tests.scaling.clusters import CHUNKINGS, blobs, computed, frame, never_computed

X = blobs()
WEIGHTS = np.random.default_rng(1).integers(0, 4, len(X)).astype(float)
WEIGHTS[:1100] = 0  # whole chunks

# Each with the fitted attributes to compare, besides the labels.
MODELS = {
    "KMeans": (
        ac.KMeans(5, init="k-means||", random_state=0),
        "cluster_centers_ inertia_ n_iter_",
    ),
    "GaussianMixture": (
        ac.GaussianMixture(3, init_params="k-means||", max_iter=4, tol=0.1, random_state=0),
        "means_ covariances_ lower_bound_",
    ),
    "CLARA": (
        ac.KMedoids(4, method="clara", sample_size=100, n_draws=2, random_state=0),
        "medoid_indices_ cluster_centers_ inertia_",
    ),
    "CLARANS": (
        ac.CLARANS(2, num_local=1, max_neighbors=30, metric="cosine", random_state=0),
        "medoid_indices_ cluster_centers_ inertia_",
    ),
    "STING": (ac.STING(), "cells_ cell_labels_ min_density_"),
    "CLIQUE": (ac.CLIQUE(), "n_clusters_ density_threshold_"),
    "WaveCluster": (ac.WaveCluster(), "cells_ cell_labels_ threshold_"),
    "DBSCAN": (ac.DBSCAN(0.25, min_samples=6), "core_sample_indices_ components_"),
}


def assert_same_fit(model, attributes, data, lazy, weights=None, lazy_weights=None):
    expected = clone(model).fit(data, sample_weight=weights)
    found = clone(model).fit(lazy, sample_weight=lazy_weights)
    assert len(set(expected.labels_)) > 1
    assert found.labels_.dtype == expected.labels_.dtype
    assert_array_equal(computed(found.labels_), expected.labels_)
    for name in attributes.split():
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-9)
    return found, expected


@pytest.mark.parametrize("chunking", ["ragged", "parquet"])
@pytest.mark.parametrize("name", MODELS)
def test_on_a_cluster(client, name, chunking, tmp_path):
    assert_same_fit(*MODELS[name], X, CHUNKINGS[chunking](X, tmp_path))


@pytest.mark.parametrize("chunking", ["one", "filtered", "many"])
@pytest.mark.parametrize("name", MODELS)
def test_on_local_threads_with_weights(name, chunking, tmp_path):
    lazy, weights = CHUNKINGS[chunking](X, tmp_path), da.from_array(WEIGHTS, chunks=700)
    assert_same_fit(*MODELS[name], X, lazy, WEIGHTS, weights)


@pytest.mark.parametrize("name", MODELS)
def test_blocks_move_to_another_array_library(name):
    model, attributes = MODELS[name]
    model = clone(model).set_params(xp="array_api_strict")
    assert_same_fit(model, attributes, X[:600], da.from_array(X[:600], chunks=(300, -1)))


def test_many_chunks_merge_on_the_workers(client, tmp_path):
    model = ac.KMeans(5, init=X[:5], max_iter=2)
    assert_same_fit(model, "cluster_centers_", X, CHUNKINGS["many"](X, tmp_path))


@pytest.mark.parametrize("weights", [None, WEIGHTS, 2.5], ids=["plain", "weights", "scalar"])
@pytest.mark.parametrize(
    "options",
    [
        {"init": "random", "n_init": 2},
        {"init": "k-means||", "metric": "cosine"},
        {"init": "k-means||", "refine": True},
        {"init": np.full((4, 2), 100.0)},  # empty clusters are refilled
    ],
)
def test_kmeans_options(options, weights):
    model, lazy = ac.KMeans(4, random_state=0, **options), da.from_array(X, chunks=(1000, -1))
    assert_same_fit(model, "cluster_centers_ inertia_", X, lazy, weights, weights)


def test_kmeans_parallel_stands_in_for_the_default_start():
    lazy = da.from_array(X, chunks=(1000, -1))
    expected = ac.KMeans(9, init="k-means||", random_state=0).fit(X).cluster_centers_
    assert_allclose(ac.KMeans(9, random_state=0).fit(lazy).cluster_centers_, expected)
    expected = ac.GaussianMixture(4, init_params="k-means||", random_state=0).fit(X).means_
    assert_allclose(ac.GaussianMixture(4, random_state=0).fit(lazy).means_, expected)


@pytest.mark.parametrize("start", ["random", "random_from_data"])
def test_mixture_starts(start):
    model = ac.GaussianMixture(3, init_params=start, tol=1e-9, max_iter=3, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        assert_same_fit(model, "means_", X, da.from_array(X, chunks=(1000, -1)))


@pytest.mark.parametrize("dtype", ["float32", "uint8", ">f8"])
def test_dtypes_far_from_the_origin(dtype):
    data = np.asfortranarray(X * 5 + 120).astype(dtype)
    lazy = da.from_array(data, chunks=(1000, -1))
    found, expected = assert_same_fit(*MODELS["KMeans"], data, lazy)
    assert found.cluster_centers_.dtype == expected.cluster_centers_.dtype


def test_clara_on_fewer_rows_than_a_sample():
    model, lazy = ac.KMedoids(3, method="clara", random_state=0), da.from_array(X[:200], chunks=70)
    assert_same_fit(model, "medoid_indices_ inertia_", X[:200], lazy)


def test_columns_of_one_frame(client):
    table = frame(X).assign(weight=WEIGHTS, price=X[:, 0] ** 2, c1=X[:, 1].round().astype(int))
    lazy = dd.from_pandas(table, npartitions=3)
    found, expected = (
        ac.STING().fit(data[["c0", "c1"]], sample_weight=data["weight"], values=data["price"])
        for data in (lazy, table)
    )
    assert found.feature_names_in_.tolist() == ["c0", "c1"]
    assert_allclose(found.pyramid_[-1].mean, expected.pyramid_[-1].mean)
    with pytest.raises(ValueError, match="feature names"):
        found.predict(lazy[["c1", "c0"]])


@pytest.mark.parametrize("columns", [None, ["c0", "c1"]])
def test_labels_join_the_frame_that_was_read(columns, tmp_path):
    table = frame(np.tile(X, 4))
    dd.from_pandas(table, npartitions=8).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path, columns=columns)
    model = ac.KMeans(5, random_state=0).fit(lazy[["c0", "c1"]])
    lazy["cluster"] = model.labels_
    assert_array_equal(lazy.compute()["cluster"], model.predict(table[["c0", "c1"]]))


ROW_WISE = {
    **{name: model for name, (model, _) in MODELS.items()},
    "MiniBatchKMeans": ac.MiniBatchKMeans(4, random_state=0),
    "KMedoids": ac.KMedoids(3, metric="manhattan", random_state=0),
    "KPrototypes": ac.KPrototypes(3, random_state=0),
    "MeanShift": ac.MeanShift(bandwidth=2),
    "HDBSCAN": ac.HDBSCAN(),
    "OPTICS": ac.OPTICS(),
    "AGNES": ac.AGNES(4),
    "DIANA": ac.DIANA(4),
}


@pytest.mark.parametrize("name", ROW_WISE)
def test_predictions_are_lazy(client, name, tmp_path):
    model, new = clone(ROW_WISE[name]).fit(X[:500]), X[500:800]
    for method in "predict", "transform", "predict_proba", "score_samples":
        if hasattr(model, method):
            with never_computed():
                lazy = getattr(model, method)(CHUNKINGS["filtered"](new, tmp_path))
            expected = getattr(model, method)(new)
            assert (lazy.dtype, lazy.shape[1:]) == (expected.dtype, expected.shape[1:])
            assert_allclose(computed(lazy), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "model", [ac.KMedoids(3, metric="gower", random_state=0), ac.KPrototypes(3, random_state=0)]
)
def test_predictions_for_mixed_tables(model):
    table = frame(X[:200]).assign(kind=np.where(X[:200, 0] > 0, "high", "low"))
    table.loc[::7, "c1"] = np.nan
    model, lazy = clone(model).fit(table), dd.from_pandas(table, npartitions=4)
    with never_computed():
        labels = model.predict(lazy[lazy["c0"] > 0])
    assert_array_equal(computed(labels), model.labels_[table["c0"] > 0])


@pytest.mark.parametrize("name", ["KMeans", "GaussianMixture", "CLARA"])
def test_scores(name, tmp_path):
    model, lazy = clone(MODELS[name][0]).fit(X), CHUNKINGS["filtered"](X, tmp_path)
    for weights in None, WEIGHTS:
        expected = model.score(X, sample_weight=weights)
        assert model.score(lazy, sample_weight=weights) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("name", MODELS)
def test_a_pickle_holds_plain_data_and_computes_nothing(name):
    model = clone(MODELS[name][0]).fit(da.from_array(X, chunks=(1000, -1)))
    with never_computed():
        copy = through_pickle(model)
    assert not hasattr(copy, "labels_")
    if name == "DBSCAN":
        with pytest.raises(ValueError, match="core rows on the workers"):
            copy.predict(X)
    else:
        assert_array_equal(copy.predict(X), computed(model.labels_))


LABELS = np.where(X[:, 0] > 0, X[:, 1] // 5, -1).astype(int)[np.argsort(X[:, 1])]


@pytest.mark.parametrize("include_noise", [False, True])
@pytest.mark.parametrize(
    "index",
    [metrics.sum_of_squared_errors, metrics.calinski_harabasz_score, metrics.davies_bouldin_score],
)
def test_centroid_indices(client, index, include_noise, tmp_path):
    data = X[np.argsort(X[:, 1])] + 1e6  # sorted, so that the chunks hold different clusters
    labels = da.from_array(LABELS, chunks=800) if include_noise else LABELS
    found = index(CHUNKINGS["ragged"](data, tmp_path), labels, include_noise=include_noise)
    assert found == pytest.approx(index(data, LABELS, include_noise=include_noise), rel=1e-9)


@pytest.mark.parametrize(
    "index",
    [
        metrics.adjusted_rand_score,
        metrics.normalized_mutual_info_score,
        metrics.contingency_matrix,
        metrics.cluster_jaccard_matrix,
        metrics.pair_confusion_matrix,
    ],
)
def test_contingency_indices(client, index):
    names = np.array(["one", "two", "three"])[np.arange(len(X)) ** 2 // 10**6 % 3]
    lazy = dd.from_pandas(pd.Series(names), npartitions=3)
    assert_allclose(index(lazy, da.from_array(LABELS, chunks=700)), index(names, LABELS))
    assert_allclose(index(LABELS.tolist(), lazy), index(LABELS, names))
