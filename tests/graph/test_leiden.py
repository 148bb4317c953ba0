import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import load_digits, load_iris, make_blobs, make_moons
from sklearn.metrics import adjusted_mutual_info_score as ami
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.neighbors import kneighbors_graph

from arrayclust import Leiden, pairwise_distances
from arrayclust._core.backend import backend_of, to_host
from tests.contract import CONTAINERS, fit_until_interrupted, through_pickle

X, Y = make_blobs(400, 6, centers=5, random_state=0)


def of_graph(graph, **options):
    return Leiden(affinity="precomputed", random_state=0, **options).fit(graph)


def labels_of(rows, sample_weight=None, **options):
    return Leiden(random_state=0, **options).fit_predict(rows, sample_weight=sample_weight)


def naive_modularity(A, labels, resolution):
    degrees = A.sum(axis=1)
    excess = A - resolution * np.outer(degrees, degrees) / A.sum()
    return excess[labels[:, None] == labels].sum() / A.sum()


def random_graph(seed, n=60, density=0.06):
    rng = np.random.default_rng(seed)
    A = rng.integers(1, 3, (n, n)) * (rng.random((n, n)) < density / 2)
    return (A + A.T).astype(np.float64)


def assert_connected(A, labels):
    inner = (A > 0) & (labels[:, None] == labels)
    assert connected_components(inner, directed=False)[0] == labels.max() + 1


def ring_of_cliques(count, size):
    A = np.kron(np.eye(count), 1 - np.eye(size))
    ends = size * np.arange(count)
    A[ends, ends - 1] = A[ends - 1, ends] = 1
    return A, np.repeat(np.arange(count), size)


@given(st.integers(0, 1000), st.sampled_from([0, 0.3, 1, 4]))
def test_communities_are_connected_and_no_merge_or_move_gains(seed, resolution):
    A = random_graph(seed)
    model = of_graph(sparse.csr_array(A), resolution=resolution, n_iterations=-1)
    labels, members = model.labels_, np.eye(model.n_clusters_ + 1)[model.labels_]
    assert_connected(A, labels)
    assert model.modularity_ == pytest.approx(naive_modularity(A, labels, resolution))
    excess = A - resolution * np.outer(A.sum(axis=1), A.sum(axis=1)) / A.sum()
    assert np.triu(members.T @ excess @ members, 1).max() < 1e-9
    np.fill_diagonal(excess, 0)
    pulls = excess @ members
    assert (pulls.max(axis=1) - pulls[np.arange(len(A)), labels]).max() < 1e-8
    assert (np.diff(np.bincount(labels)) <= 0).all()


def test_the_automatic_resolution_passes_the_resolution_limit():
    A, cliques = ring_of_cliques(60, 5)
    assert of_graph(A).n_clusters_ < 40
    assert ari(of_graph(A, resolution="auto").labels_, cliques) == 1


@pytest.mark.parametrize(
    ("data", "least"),
    [
        (make_blobs(4000, centers=[[0, 0], [9, 0], [0, 9]], random_state=0), 0.99),
        (make_blobs(3000, 30, centers=80, cluster_std=3, random_state=0), 0.99),
        (make_moons(1000, noise=0.06, random_state=0), 0.99),
        (load_digits(return_X_y=True), 0.87),
        (load_iris(return_X_y=True), 0.7),
    ],
)
def test_defaults_find_few_clusters_or_many(data, least):
    assert ami(labels_of(data[0]), data[1]) > least


@pytest.mark.parametrize("k", [1, 2, 3, 5, 6, 17, 399, 400])
def test_an_exact_count_even_below_that_of_the_components(k):
    labels = labels_of(X, n_clusters=k)
    assert len(set(labels)) == k
    assert len(set(zip(labels, Y, strict=True))) == max(k, 5)


def test_the_nearest_components_are_joined():
    rows, kinds = make_blobs(300, centers=[[0, 0], [500, 0], [30, 0], [530, 0]], random_state=0)
    assert ari(labels_of(rows, n_clusters=2), kinds % 2) == 1


@pytest.mark.parametrize("k", [1, 2, 7, 29])
@pytest.mark.parametrize("shape", ["complete", "star", "random"])
def test_an_exact_count_where_no_resolution_gives_it(shape, k):
    star = np.eye(30)[:, :1] + np.eye(30)[0]
    A = {"complete": np.ones((30, 30)), "star": star, "random": random_graph(0, 30, 0.3)}[shape]
    model = of_graph(A, n_clusters=k)
    assert len(set(model.labels_)) == model.n_clusters_ == k
    assert_connected(A, model.labels_)


def test_isolated_nodes_are_communities():
    A = np.pad(ring_of_cliques(3, 6)[0], (0, 2))
    assert np.bincount(of_graph(A).labels_).tolist() == [6, 6, 6, 1, 1]
    assert of_graph(sparse.csr_array((3, 3)), resolution="auto").labels_.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="3 connected components, of which 2 are single"):
        of_graph(A, n_clusters=2)


@pytest.mark.parametrize("kind", [np.float32, np.int8, sparse.coo_matrix, sparse.lil_array])
def test_a_directed_graph_is_averaged_and_left_alone(kind):
    directed = kneighbors_graph(X, 8, include_self=True).toarray()
    given = kind(directed)
    assert np.array_equal(of_graph(given).labels_, of_graph(directed + directed.T).labels_)
    assert np.array_equal(sparse.csr_array(given).toarray(), directed)


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**400])
def test_the_units_of_edges_do_not_matter(scale):
    A = random_graph(1)
    assert np.array_equal(of_graph(A * scale).labels_, of_graph(A).labels_)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "words"), [(-1, "negative"), (np.nan, "NaN"), (np.inf, "inf")])
def test_bad_edges_are_named(kind, value, words):
    A = random_graph(0)
    A[7, 3] = value
    with pytest.raises(ValueError, match=f"{words}.* row 7, column 3"):
        of_graph(kind(A))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"n_clusters": 2, "resolution": 1}, "either n_clusters or resolution"),
        ({"n_clusters": 401}, "n_samples=400"),
        ({"resolution": -1}, "'resolution'"),
        ({"n_iterations": 0}, "'n_iterations'"),
        ({"approximate": "yes"}, "'approximate'"),
        ({"affinity": "precomputed"}, "square"),
    ],
)
def test_bad_parameters(options, words):
    with pytest.raises(ValueError, match=words):
        Leiden(**options).fit(X)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_weights_are_repeats(kind):
    rng = np.random.default_rng(0)
    rows, counts = rng.normal(size=(150, 20)), rng.integers(0, 4, 150)
    counts[5] = 40
    weighted = Leiden(random_state=0).fit(kind(rows), sample_weight=counts)
    repeated = Leiden(random_state=0).fit(kind(np.repeat(rows, counts, axis=0)))
    assert weighted.n_clusters_ > 2
    assert np.array_equal(np.repeat(weighted.labels_, counts), repeated.labels_)
    assert np.array_equal(weighted.labels_, repeated.predict(kind(rows)))


def test_the_weights_of_nodes():
    A, cliques = ring_of_cliques(4, 6)
    weights = np.arange(24) % 3
    model = Leiden(affinity="precomputed", random_state=0).fit(A, sample_weight=weights)
    assert ari(model.labels_, cliques) == 1
    expected = naive_modularity(A * np.outer(weights, weights), cliques, 1)
    assert model.modularity_ == pytest.approx(expected)


def test_few_distinct_rows():
    assert labels_of([[1.0]]).tolist() == [0]
    assert labels_of(np.ones((40, 3))).tolist() == [0] * 40
    assert labels_of([[0], [1], [10], [11]]).tolist() == [0, 0, 1, 1]
    piles = np.repeat(np.eye(3), [30, 20, 10], axis=0)
    assert np.array_equal(labels_of(piles), piles.argmax(axis=1))
    with pytest.raises(ValueError, match="only 3 distinct"):
        labels_of(piles, n_clusters=4)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_zero_vectors_have_no_direction(kind):
    rows = kind(np.vstack([X, np.zeros((30, 6))]))
    model = Leiden(metric="cosine", random_state=0).fit(rows)
    assert model.labels_[400:].tolist() == [-1] * 30
    assert ari(model.labels_[:400], Y) > 0.95
    assert np.array_equal(model.predict(rows), model.labels_)
    with pytest.raises(ValueError, match="Every row of X is zero"):
        model.fit(kind(np.zeros((5, 6))))


def test_origin_units_and_a_far_code_do_not_matter():
    expected = labels_of(X)
    assert ari(expected, Y) == 1
    for rows in X * 1e-9, X + 1e9, np.vstack([X, np.full(6, -9999e6)]):
        assert ari(labels_of(rows)[:400], expected) == 1


def test_predict_from_rows_distances_and_edges():
    old, new = X[:300], X[300:]
    distances, between = pairwise_distances(old), pairwise_distances(new, old)
    for options, fitted, asked in [
        ({}, old, new),
        ({"metric": "precomputed"}, distances, between),
        ({"metric": "precomputed"}, kneighbors_graph(old, 20, mode="distance"), between),
        ({"affinity": "precomputed"}, distances < 5, sparse.csr_array(between < 6)),
    ]:
        model = through_pickle(Leiden(random_state=0, **options).fit(fitted))
        assert ari(np.r_[model.labels_, model.predict(asked)], Y) == 1
    assert model.predict(np.zeros((1, 300))).tolist() == [-1]


def test_the_model_does_not_share_memory_with_x():
    rows = X.copy()
    model = Leiden(random_state=0).fit(rows)
    rows[:] = 0
    assert np.array_equal(model.predict(X), model.labels_)


def test_backends_and_threads_agree(backend):
    rows = np.random.default_rng(0).normal(size=(500, 20))
    rows[100:130] = rows[0]
    model = Leiden(random_state=0, n_jobs=3).fit(backend.put(rows))
    assert backend_of(model.labels_) == backend
    assert np.array_equal(to_host(model.labels_), labels_of(rows, n_jobs=1))
    assert np.array_equal(to_host(model.predict(backend.put(rows))), to_host(model.labels_))


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(container, tmp_path):
    rows = np.round(8 * (X - X.min()))
    assert np.array_equal(labels_of(CONTAINERS[container](rows, tmp_path)), labels_of(rows))


def test_ctrl_c():
    graph = sparse.random_array((100_000, 100_000), density=5e-5, rng=0)
    fit_until_interrupted(Leiden(affinity="precomputed", n_iterations=1000), graph)
