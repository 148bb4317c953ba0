import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import metrics as sklearn_metrics
from sklearn.datasets import load_iris

from arrayclust import (
    AGNES,
    CLARANS,
    DBSCAN,
    HDBSCAN,
    OPTICS,
    KMedoids,
    metrics,
    pairwise_distances,
)
from arrayclust._core.backend import to_host


def gaps(x):
    return np.abs(np.subtract.outer(x, x)).astype(float)


def checked(matrix):
    return to_host(pairwise_distances(matrix, metric="precomputed"))


def with_far_pairs(kind):
    if kind == "one pair":
        D = gaps([0, 8, 16, 24])
        D[0, 3] = D[3, 0] = 1e30
    elif kind == "most pairs":
        D = gaps(8 * np.arange(300))
        D[D > 20] = 99999
    else:
        D = gaps([0, 8, 16, 1e9])
    return D


@pytest.mark.parametrize("unit", [1, 1e-9])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["one pair", "most pairs", "a far row"])
@pytest.mark.parametrize(
    ("cells", "value", "message"),
    [(([1], [0]), 0, "symmetric"), (([0, 1], [1, 0]), -1, "Negative"), (([1], [1]), 1, "diagonal")],
)
def test_far_pairs_excuse_no_fault(backend, kind, cells, value, message, dtype, unit):
    D = with_far_pairs(kind)
    D[cells] = value
    with pytest.raises(ValueError, match=message):
        checked(backend.put((D * unit).astype(dtype)))


@pytest.mark.parametrize("kind", ["one pair", "most pairs"])
def test_far_pairs_excuse_no_negative_entry_of_a_graph_or_a_query(kind):
    D = with_far_pairs(kind)
    model = KMedoids(2, metric="precomputed").fit(D)
    D[1, 2] = -1
    with pytest.raises(ValueError, match="row 1, column 2"):
        DBSCAN(metric="precomputed").fit(csr_array(D))
    with pytest.raises(ValueError, match="row 1, column 2"):
        model.predict(D[:2])


@pytest.mark.parametrize("spread", [0, 1e-4, 1e-2, 1])
@pytest.mark.parametrize("n_groups", [1, 2, 20])
def test_the_rounding_of_float32_products_is_mended(backend, spread, n_groups):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_groups, 384))[np.arange(60) % n_groups]
    X = (X + spread * rng.normal(size=X.shape)).astype(np.float32)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    wide = X.astype(float)
    for D in (
        1 - X @ X.T,
        1 - X @ X.copy().T,
        (1 - X @ X.T).astype(float),
        1 - wide @ wide.T,
        sklearn_metrics.pairwise_distances(X),
        sklearn_metrics.pairwise_distances(X, X.copy(), metric="cosine"),
    ):
        found = checked(backend.put(D))
        assert_allclose(found, D, atol=4e-6)
        assert_array_equal(found, found.T)
        assert found.min() == found.diagonal().max() == 0
        assert DBSCAN(3, metric="precomputed").fit(csr_array(D + 0)).n_features_in_ == 60


def test_euclidean_distances_from_float32_products_pass():
    X = np.random.default_rng(0).normal(size=(200, 30)).astype(np.float32)
    X[:20], X[-1] = X[20:40], 1e4 * X[-1]
    squares = (X * X).sum(axis=1)
    D = squares[:, None] - 2 * X @ X.T + squares
    for matrix in (D, np.sqrt(np.maximum(D, 0))):
        assert not checked(matrix).diagonal().any()


def test_a_full_sparse_matrix_serves_as_a_dense_one():
    x = np.array([0, 1, 1, 3, 20, 21, 25])
    D, labels = gaps(x), x > 9
    score = metrics.silhouette_score(csr_array(D), labels, metric="precomputed")
    assert score == metrics.silhouette_score(D, labels, metric="precomputed")
    for model in (KMedoids(2, metric="precomputed"), CLARANS(2, metric="precomputed")):
        found = model.fit_predict(csr_array(D))
        assert_array_equal(found != found[0], labels)
        assert_array_equal(model.predict(csr_array(D)), found)
        assert_array_equal(model.predict(csr_array(D[:2] + 0.1)), found[:2])
    with pytest.raises(ValueError, match="none in row 0, column 4"):
        metrics.silhouette_score(csr_array(D * (D < 9)), labels, metric="precomputed")


@pytest.mark.parametrize("kind", [DBSCAN, HDBSCAN, OPTICS, AGNES])
@pytest.mark.parametrize("value", [0.3, 9999, np.inf])
def test_clusterers_ignore_a_diagonal_unless_it_is_that_of_similarities(kind, value):
    distances = pairwise_distances(load_iris().data)
    wanted, similarities = kind(metric="precomputed").fit_predict(distances), np.exp(-distances)
    np.fill_diagonal(distances, value)
    with pytest.warns(UserWarning, match="taken as 0"):
        np.testing.assert_array_equal(kind(metric="precomputed").fit_predict(distances), wanted)
    assert distances[0, 0] == value
    with pytest.raises(ValueError, match="similarities"):
        kind(metric="precomputed").fit(similarities)


def test_mahalanobis_takes_the_covariance_or_its_inverse():
    V = np.cov((data := load_iris().data * [1, 1e4, 1, 1e-3])[:50].T)
    found = pairwise_distances(data, metric="mahalanobis", V=V)
    wanted = pairwise_distances(data, metric="mahalanobis", VI=np.linalg.inv(V))
    np.testing.assert_allclose(found, wanted, 1e-7)
    with pytest.raises(ValueError, match="positive-definite"):
        pairwise_distances(data, metric="mahalanobis", V=np.ones((4, 4)))


def test_dbscan_follows_distances_that_differ_with_the_direction(backend):
    distances = pairwise_distances(load_iris().data)
    times = distances * np.random.default_rng(0).uniform(0.7, 1.3, distances.shape)
    model = DBSCAN(0.4, metric="precomputed").fit(backend.put(times))
    peer = sklearn.cluster.DBSCAN(0.4, metric="precomputed").fit(times)
    for name in "labels_", "core_sample_indices_", "components_":
        np.testing.assert_array_equal(to_host(getattr(model, name)), getattr(peer, name))
    assert model.predict(times[:5]).shape == (5,)
    with pytest.raises(ValueError, match="symmetric"):
        DBSCAN(metric="precomputed").fit(np.triu(distances))
