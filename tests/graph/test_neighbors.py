import numpy as np
import pandas as pd
import pytest
import sklearn.neighbors as peer
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import random as sparse_random
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

from arrayclust import (
    AGNES,
    DBSCAN,
    HDBSCAN,
    KNeighborsTransformer,
    kneighbors_graph,
    pairwise_distances,
)
from arrayclust._core.backend import backend_of, to_host
from arrayclust._neighbors.approximate.index import CELLS
from arrayclust._neighbors.choice import APPROXIMATE
from arrayclust.distances.names import NAMES
from tests.contract import through_pickle

X, NEW = np.split(np.random.default_rng(0).random((160, 5)), [130])


def assert_same_graph(graph, expected):
    assert type(graph) is type(expected)
    assert (graph.shape, graph.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(graph.indptr, expected.indptr)
    assert_array_equal(graph.indices, expected.indices)
    assert_allclose(graph.data, expected.data, atol=1e-7)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("include_self", [False, True, "auto"])
def test_the_function_agrees_with_scikit_learn(mode, include_self):
    options = {"mode": mode, "include_self": include_self, "p": 3}
    expected = peer.kneighbors_graph(X, 4, **options)
    for given in X, KNeighborsTransformer(p=3).fit(X), peer.NearestNeighbors(p=3).fit(X):
        assert_same_graph(kneighbors_graph(given, 4, **options), expected)


INPUTS = {
    "dense": (X, NEW, "minkowski"),
    "sparse": (*(sparse_random(n, 900, 0.1, "csr", random_state=n) for n in (80, 9)), "cosine"),
    "matrix": (cdist(X, X), cdist(NEW, X), "precomputed"),
    "graph": (
        *(peer.KNeighborsTransformer(n_neighbors=9).fit(X).transform(rows) for rows in (X, NEW)),
        "precomputed",
    ),
}


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("name", INPUTS)
def test_the_transformer_agrees_with_scikit_learn(name, mode):
    rows, new, metric = INPUTS[name]
    ours, theirs = (
        kind(mode=mode, metric=metric)
        for kind in (KNeighborsTransformer, peer.KNeighborsTransformer)
    )
    assert_same_graph(ours.fit_transform(rows), theirs.fit_transform(rows))
    ours = through_pickle(ours)
    assert_same_graph(ours.transform(new), theirs.transform(new))
    for queries in None, new:
        assert_allclose(ours.kneighbors(queries, 3), theirs.kneighbors(queries, 3))
        assert_same_graph(ours.kneighbors_graph(queries), theirs.kneighbors_graph(queries))
    assert ours.effective_metric_ == theirs.effective_metric_
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("metric", [*sorted(set(NAMES) - {"precomputed"}), lambda a, b: max(a * b)])
@pytest.mark.parametrize("approximate", [False, True])
def test_every_metric(force, metric, approximate):
    force(APPROXIMATE, True)
    rows = X[:40, :2] if metric in ("haversine", "geo_km") else X[:40] * (X[40:80] > 0.3)
    distances = pairwise_distances(rows, metric=metric) + np.diag(np.full(40, np.inf))
    graph = kneighbors_graph(rows, 3, mode="distance", metric=metric, approximate=approximate)
    assert_allclose(graph.data, np.sort(distances)[:, :3].ravel(), atol=1e-9)
    assert_allclose(graph.data, distances[np.arange(120) // 3, graph.indices], atol=1e-9)


def test_a_mixed_table():
    table = pd.DataFrame({"age": [20, 21, 60, None], "town": ["Oslo", "Rome", "Oslo", "Rome"]})
    model = KNeighborsTransformer(n_neighbors=1, metric="gower").fit(table)
    assert_array_equal(model.kneighbors(return_distance=False)[:, 0], [2, 3, 0, 1])


def test_results_come_back_beside_the_input(backend):
    model = KNeighborsTransformer().fit(backend.put(X))
    distances, rows = model.kneighbors(backend.put(NEW))
    assert backend_of(distances) == backend_of(rows) == backend
    assert_array_equal(to_host(rows), np.argsort(cdist(NEW, X))[:, :5])
    assert_same_graph(model.kneighbors_graph(), peer.kneighbors_graph(X, 5))


def test_copies_are_stored_zeros_and_a_row_leads_its_own_list():
    graph = KNeighborsTransformer(n_neighbors=2).fit_transform(np.zeros((5, 2)))
    assert_array_equal(graph.indices.reshape(5, 3)[[0, 1, 4]], [[0, 1, 2], [1, 0, 2], [4, 0, 1]])
    assert_array_equal(graph.data, np.zeros(15))


def test_a_fit_outlives_changes_to_its_input():
    model = KNeighborsTransformer().fit(rows := X.copy())
    rows[:] = 0
    assert_same_graph(model.kneighbors_graph(), peer.kneighbors_graph(X, 5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kneighbors_graph(X[:4], 4), "n_neighbors < n_samples_fit"),
        (lambda: KNeighborsTransformer().fit_transform(X[:5]), "n_neighbors <= n_samples_fit"),
        (lambda: kneighbors_graph(X, 0), "'n_neighbors'"),
        (lambda: kneighbors_graph(X, 2, mode="weights"), "'mode'"),
        (lambda: kneighbors_graph(X, 2, include_self="yes"), "'include_self'"),
        (lambda: kneighbors_graph(X, 2, approximate="yes"), "'approximate'"),
        (lambda: kneighbors_graph(X * np.nan, 2), "NaN"),
        (lambda: kneighbors_graph(INPUTS["graph"][0], 12, metric="precomputed"), "has only 9"),
        (lambda: kneighbors_graph(KNeighborsTransformer(p=1).fit(X), 2), "estimator has 1"),
        (lambda: AGNES(approximate=True).fit(X), "needs linkage='single', but linkage='ward'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.fixture
def blobs(force):
    force(APPROXIMATE, True)
    force(CELLS, True)
    rng = np.random.default_rng(0)
    return rng.normal(size=(1500, 20)) + np.repeat(np.eye(3, 20) * [[30], [20], [40]], 500, axis=0)


def test_an_approximate_model_answers_alike_every_time(blobs):
    model = KNeighborsTransformer(approximate=True, random_state=np.random.RandomState(0))
    graph = model.fit_transform(blobs)
    assert np.mean(graph.indices == KNeighborsTransformer().fit_transform(blobs).indices) > 0.95
    assert_same_graph(model.transform(blobs + 1), model.transform(blobs + 1))


@pytest.mark.filterwarnings("ignore:.*(components|infinite)")
@pytest.mark.parametrize("model", [DBSCAN(3.6), HDBSCAN(50, 5)])
def test_the_graph_feeds_the_density_methods(blobs, model):
    expected = model.set_params(metric="euclidean").fit_predict(blobs)
    graph = KNeighborsTransformer(n_neighbors=60, approximate=True, random_state=0)
    labels = make_pipeline(graph, model.set_params(metric="precomputed")).fit_predict(blobs)
    assert expected.max() >= 2
    assert adjusted_rand_score(labels, expected) > 0.99


def test_approximate_single_linkage(blobs):
    exact = AGNES(3, linkage="single").fit(blobs)
    model = AGNES(3, linkage="single", approximate=True, random_state=0).fit(blobs)
    assert adjusted_rand_score(model.labels_, exact.labels_) == 1
    assert_allclose(model.distances_, exact.distances_, rtol=0.02)
