import numpy as np
import pytest
import sklearn.cluster
from scipy import sparse
from scipy.linalg import eigh, subspace_angles
from sklearn.datasets import load_digits, make_blobs, make_circles
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph

from arrayclust import SpectralClustering, pairwise_distances, spectral_clustering
from arrayclust._core import memory
from arrayclust._core.backend import backend_of, to_host
from arrayclust.graph.spectral.eigenvectors import INVERSE
from arrayclust.graph.spectral.embedding import spectral_embedding
from tests.contract import through_pickle

pytestmark = pytest.mark.filterwarnings("ignore:Graph is not fully connected")

X, Y = make_blobs(300, centers=[[4, 4], [9, 4], [4, 9]], cluster_std=0.7, random_state=0)
METHODS = ["kmeans", "discretize", "cluster_qr"]


def fitted(rows, k=3, sample_weight=None, **options):
    return SpectralClustering(k, random_state=0, **options).fit(rows, sample_weight=sample_weight)


def cycle(n):
    return sparse.csr_array(
        sparse.diags_array([1.0] * 4, offsets=[1, -1, n - 1, 1 - n], shape=(n, n))
    )


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("k", [4, 20])
def test_the_embedding_is_that_of_a_full_decomposition(force, inverse, kind, k):
    force(INVERSE, inverse)
    A = kneighbors_graph(load_digits().data[:500], 6).toarray()
    A = sparse.block_diag([A + A.T, cycle(9)]).toarray()
    degrees = np.diag(A.sum(axis=1))
    values, vectors = eigh(degrees - A, degrees, subset_by_index=(0, k - 1))
    found = spectral_embedding(kind(A + np.eye(len(A))), k, np.random.RandomState(0))
    assert found.values == pytest.approx(values, abs=1e-6)
    assert subspace_angles(found.vectors, vectors).max() < 0.01


def test_a_long_ring_with_its_tiny_double_eigenvalues():
    n = 20_000
    model = fitted(cycle(n), affinity="precomputed")
    assert model.eigenvalues_[1:] == pytest.approx([1 - np.cos(2 * np.pi / n)] * 2, rel=1e-4)
    assert np.count_nonzero(model.labels_ != np.roll(model.labels_, 1)) == 3


def test_two_spirals_that_touch():
    angles = np.linspace(2, 25, 3000)
    arm = angles[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    graph = kneighbors_graph(np.vstack([arm, -arm]), 6).tolil()
    graph[1500, 4500] = 1e-4
    assert (
        ari(spectral_clustering(graph, n_clusters=2, random_state=0), np.arange(6000) < 3000) == 1
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("affinity", ["rbf", "nearest_neighbors", "laplacian", "chi2"])
def test_as_scikit_learn(affinity, method):
    options = {"affinity": affinity, "assign_labels": method, "gamma": 0.6}
    theirs = sklearn.cluster.SpectralClustering(3, random_state=0, **options).fit(X)
    ours = through_pickle(fitted(X, **options))
    assert abs(ours.affinity_matrix_ - theirs.affinity_matrix_).max() < 1e-12
    assert ari(ours.labels_, theirs.labels_) == 1
    assert np.array_equal(ours.predict(X + 1e-3), ours.labels_)


@pytest.mark.parametrize("form", ["dense", "sparse", "sparse with diagonal"])
def test_precomputed_neighbors_as_scikit_learn(form):
    graph = kneighbors_graph(X, 15, mode="distance", include_self="diagonal" in form)
    graph = pairwise_distances(X) if form == "dense" else graph
    options = {"affinity": "precomputed_nearest_neighbors"}
    theirs = sklearn.cluster.SpectralClustering(3, **options).fit(graph)
    ours = fitted(graph, **options)
    assert abs(ours.affinity_matrix_ - theirs.affinity_matrix_).max() == 0
    assert ari(ours.predict(graph), Y) == 1


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_predict_from_affinities(kind):
    model = fitted(kind(rbf_kernel(X[:200])), affinity="precomputed")
    new = model.predict(kind(np.pad(rbf_kernel(X[200:], X[:200]), [(0, 1), (0, 0)])))
    assert ari(np.r_[model.labels_, new[:-1]], Y) == 1
    assert new[-1] == -1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_no_component_is_split_while_there_are_enough(kind, method):
    sizes = [40, 3, 50, 1, 30, 5]
    graph = kind(sparse.block_diag([np.ones((size, size)) for size in sizes]).toarray())
    with pytest.warns(UserWarning, match="not fully connected"):
        labels = fitted(graph, affinity="precomputed", assign_labels=method).labels_
    assert ari(labels, np.repeat([0, 2, 1, 2, 2, 2], sizes)) == 1


def test_small_components_go_with_their_nearest_rows():
    rows, kinds = make_circles(600, noise=0.02, factor=0.4, random_state=0)
    stray = np.random.default_rng(0).normal([3, 0], 0.01, (12, 2))
    labels = fitted(np.vstack([rows, stray]), 2, affinity="nearest_neighbors").labels_
    assert ari(labels, np.r_[kinds, [0] * 12]) == 1


@pytest.mark.parametrize("far", [18, 30, 9999])
def test_an_outlier_takes_no_cluster(far):
    labels = fitted(np.vstack([X, [far, 4]])).labels_
    assert ari(labels, np.r_[Y, 1]) == 1


def test_the_kernel_is_exact_far_from_the_origin():
    assert abs(fitted(X + 1e8).affinity_matrix_ - rbf_kernel(X, gamma=1)).max() < 1e-6


def test_weights_are_repeats():
    counts = np.arange(300) % 4
    weighted, repeated = fitted(X, 3, counts), fitted(np.repeat(X, counts, axis=0))
    assert weighted.eigenvalues_ == pytest.approx(repeated.eigenvalues_, rel=1e-4)
    assert ari(weighted.labels_, Y) == 1
    assert ari(fitted(X, 3, counts, affinity="nearest_neighbors").labels_, Y) == 1


def test_few_rows_and_copies():
    assert fitted([[0.0]], 1).labels_.tolist() == [0]
    assert len(set(fitted(X[:3], affinity="nearest_neighbors").labels_)) == 3
    for affinity in "rbf", "nearest_neighbors":
        piles = np.repeat(np.eye(3), 100, axis=0)
        assert ari(fitted(piles, affinity=affinity).labels_, piles.argmax(axis=1)) == 1


def test_a_kernel_too_narrow_for_the_units_is_reported():
    with pytest.raises(ValueError, match="lower gamma"):
        fitted(X * 1e6)
    with pytest.warns(UserWarning, match="more pieces"):
        fitted(load_digits().data[:300], gamma=0.2)


def test_a_dense_affinity_that_does_not_fit_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda backend=None: 10**9)
    for affinity in "rbf", "cosine":
        with pytest.raises(MemoryError, match="affinity='nearest_neighbors'"):
            fitted(np.ones((200_000, 2)), affinity=affinity)


def test_negative_edges_are_refused():
    with pytest.raises(ValueError, match="cannot be negative"):
        spectral_clustering(rbf_kernel(X) - 0.1, n_clusters=2)


@pytest.mark.parametrize("affinity", ["rbf", "nearest_neighbors"])
def test_backends_and_threads_agree(backend, affinity):
    model = fitted(backend.put(X), 5, affinity=affinity, n_jobs=3)
    expected = fitted(X, 5, affinity=affinity, n_jobs=1).labels_
    assert backend_of(model.labels_) == backend
    assert np.array_equal(to_host(model.labels_), expected)
    assert np.array_equal(to_host(model.predict(backend.put(X))), expected)
