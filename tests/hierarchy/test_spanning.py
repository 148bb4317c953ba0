"""Genie and Lumbermark, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import is_monotonic, is_valid_linkage
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from arrayclust import AGNES, HDBSCAN, Genie, Lumbermark
from arrayclust._core.backend import to_host
from arrayclust._neighbors import spanning
from arrayclust._neighbors.approximate.index import ApproximateKnn
from arrayclust._neighbors.choice import KD_TREE
from arrayclust.distances import Points
from arrayclust.hierarchy.spanning.orders import genie, lumbermark, partitions
from arrayclust.hierarchy.spanning.skeleton import skeleton
from tests.contract import through_pickle

both = pytest.mark.parametrize("kind", [Genie, Lumbermark])


def rows(n=150, d=2, seed=0):
    return make_blobs(n, d, centers=5, cluster_std=[0.4, 0.7, 1, 1.5, 2], random_state=seed)[0]


def assert_same_partition(a, b):
    assert len(set(zip(a.tolist(), b.tolist(), strict=True))) == len(set(a)) == len(set(b))


def naive_tree(X, M, metric="euclidean", **params):
    """Kruskal's method on all pairs, by mutual reachability and then by distance."""
    D = cdist(X, X, metric, **params)
    cores, (low, high) = np.sort(D)[:, M], np.triu_indices(len(X), 1)
    reach = np.maximum(D[low, high], np.maximum(cores[low], cores[high]))
    groups, edges = np.arange(len(X)), []
    for pair in np.lexsort([D[low, high], reach]):
        if (a := groups[low[pair]]) != (b := groups[high[pair]]):
            groups[groups == a] = b
            edges.append((low[pair], high[pair]))
    return edges


def pieces(edges, n):
    graph = coo_array((np.ones(len(edges)), np.array(edges, int).reshape(-1, 2).T), (n, n))
    return connected_components(graph, directed=False)[1]


def naive_genie(edges, weights, threshold):
    groups, found = np.arange(len(weights)), {}
    while edges:
        by_group = np.bincount(groups, weights)
        sizes = by_group[by_group > 0]
        unequal = np.abs(sizes[:, None] - sizes).sum() / 2 > (
            threshold * (len(sizes) - 1) * sizes.sum()
        )
        edge = next(e for e in edges if not unequal or by_group[groups[[*e]]].min() == sizes.min())
        edges.remove(edge)
        found[len(edges) + 1] = groups = np.where(
            groups == groups[edge[0]], groups[edge[1]], groups
        )
    return found


def naive_lumbermark(edges, n_clusters, factor, skip_leaves, nested):
    n = len(edges) + 1
    counted = np.bincount(np.ravel(edges)) > skip_leaves
    for k in range(2, n_clusters + 1):
        least = factor * counted.sum() / (k if nested else n_clusters)
        for edge in reversed(edges):
            groups = pieces([other for other in edges if other != edge], n)
            if np.bincount(groups, counted)[groups[[*edge]]].min() >= least:
                edges.remove(edge)
                break
    return pieces(edges, n)


@pytest.mark.parametrize("on_tree", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "minkowski"])
def test_ties_of_mutual_reachability_go_to_the_nearest(on_tree, metric, force):
    force(KD_TREE, on_tree)
    X, params = rows(500, 3), {"p": 3} if metric == "minkowski" else {}
    tree = Lumbermark(metric=metric, metric_params=params).fit(X)._tree
    assert {*zip(*tree[:2], strict=True)} == {*naive_tree(X, 5, metric, **params)}


@pytest.mark.parametrize("M", [0, 4])
@pytest.mark.parametrize("threshold", [0, 0.125, 0.3, 0.6])
def test_genie_follows_its_definition_for_every_count(M, threshold):
    X = rows()
    model = Genie(4, gini_threshold=threshold, M=M).fit(X)
    for k, labels in naive_genie(naive_tree(X, M), np.ones(len(X)), threshold).items():
        assert_same_partition(model.cut(k), labels)
    assert is_valid_linkage(model.linkage_matrix_)
    assert is_monotonic(model.linkage_matrix_)


def test_genie_starts_from_the_weights():
    X, weights = rows(), np.random.default_rng(0).integers(1, 9, 150)
    model = Genie().fit(X, sample_weight=weights)
    for k, labels in naive_genie(naive_tree(X, 0), weights, 0.3).items():
        assert_same_partition(model.cut(k), labels)


def test_genie_without_its_correction_is_single_linkage():
    found = Genie(gini_threshold=1).fit(rows()).linkage_matrix_
    assert_array_equal(found, AGNES(linkage="single").fit(rows()).linkage_matrix_)


@pytest.mark.parametrize("M", [0, 5])
@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize("d", [2, 40])
def test_lumbermark_follows_its_definition(M, nested, d):
    X = rows(d=d)
    model = Lumbermark(3, M=M, nested=nested, min_cluster_size=1).fit(X)
    for k, labels in (3, model.labels_), (7, model.cut(7)):
        assert_same_partition(labels, naive_lumbermark(naive_tree(X, M), k, 0.25, M > 0, nested))


def test_one_tree_gives_the_partitions_for_all_counts():
    X = np.round(rows(400), 1)
    for kind, merges in [
        (Genie, genie(skeleton(Points(X), 0))),
        (Lumbermark, lumbermark(skeleton(Points(X), 5), 12)),
    ]:
        for k, labels in enumerate(partitions(merges, 12), 1):
            assert_same_partition(labels, kind(k).fit_predict(X))


@both
def test_outliers_get_no_cluster_on_any_backend(kind, backend):
    X, moon = make_moons(600, noise=0.05, random_state=0)
    X[:3] = [[-9999, 0], [1e12, 5], [40, 40]]
    model = kind().fit(backend.put(X))
    assert adjusted_rand_score(moon[3:], to_host(model.labels_)[3:]) == 1
    assert_array_equal(to_host(model.predict(backend.put(X))), to_host(model.labels_))


@both
@pytest.mark.parametrize(
    "X",
    [np.zeros((9, 2)), np.indices((6, 6)).reshape(2, -1).T, np.round(rows(40) / 4), [[1.0]]],
    ids=["equal", "lattice", "piles", "one"],
)
def test_every_count_of_clusters_is_met(kind, X):
    n_distinct = len(np.unique(X, axis=0))
    for k in range(1, len(X) + 1):
        model = kind(k).fit(X)
        assert len(set(model.labels_)) == model.n_clusters_ == k
        if k <= n_distinct:
            assert_array_equal(model.predict(X), model.labels_)


@both
@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_weights_are_repeats(kind, container):
    X, weights = rows(), np.random.default_rng(1).integers(0, 4, 150)
    weighted = kind(5).fit(container(X), sample_weight=weights)
    repeated = kind(5).fit(container(np.repeat(X, weights, axis=0)))
    assert_same_partition(weighted.labels_, repeated.predict(container(X)))
    assert_same_partition(np.repeat(weighted.cut(9), weights), repeated.cut(9))


def test_genie_does_not_depend_on_the_unit_of_weight():
    X, weights = rows(), np.random.default_rng(0).lognormal(size=150)
    found = [Genie(5).fit_predict(X, sample_weight=weights * unit) for unit in (1, 2**-40, 2**40)]
    assert_array_equal(found, [found[0]] * 3)
    assert np.bincount(found[0], weights).min() > 0.05 * weights.sum()


@both
def test_order_origin_and_threads_do_not_matter(kind):
    X, order = rows(3000), np.random.default_rng(0).permutation(3000)
    model, other = kind(9, n_jobs=1).fit(X), kind(9, n_jobs=2).fit(X[order] * 2.0**-30 + 2.0**-20)
    assert_same_partition(model.labels_[order], other.labels_)
    assert_allclose(other.distances_ * 2**30, model.distances_, rtol=1e-6)


@both
@pytest.mark.parametrize("metric", ["cityblock", "cosine", "canberra"])
def test_metrics_agree_with_their_matrices(kind, metric):
    X = rows(d=4)
    model = through_pickle(kind(4, metric=metric).fit(X))
    matrix = cdist(X, X, metric) * (1 - np.eye(len(X)))
    assert_same_partition(model.cut(6), kind(6, metric="precomputed").fit_predict(matrix))
    assert_array_equal(model.predict(X), model.labels_)


@both
def test_components_of_a_graph_part_first(kind):
    X, blob = make_blobs([150, 20, 60], centers=[[0, 0], [50, 0], [0, 50]], random_state=0)
    graph = kneighbors_graph(X, 8, mode="distance")
    assert_same_partition(kind(3, metric="precomputed").fit_predict(graph), blob)
    with pytest.warns(UserWarning, match="It takes n_clusters=3"):
        assert_same_partition(kind(2, metric="precomputed").fit_predict(graph), blob == 0)


def test_refusals_name_their_cause():
    X = rows()
    with pytest.raises(ValueError, match="sum to only 1"):
        Lumbermark().fit(X, sample_weight=np.full(150, 1 / 150))
    with pytest.raises(ValueError, match="more neighbors, or lower M"):
        Lumbermark(metric="precomputed").fit(kneighbors_graph(X, 2, mode="distance"))
    with pytest.raises(ValueError, match="n_samples=150 should be >= n_clusters=151"):
        Genie(151).fit(X)
    for model in Genie(gini_threshold=2), Genie(M=-1), Lumbermark(skip_leaves="yes"):
        with pytest.raises(ValueError, match="parameter must be"):
            model.fit(X)


def test_an_approximate_smoothed_tree_lists_the_neighbors_once(monkeypatch):
    search, calls = ApproximateKnn.neighbor_lists, []
    monkeypatch.setattr(ApproximateKnn, "neighbor_lists", lambda *a: calls.append(1) or search(*a))
    Lumbermark(6, approximate=True).fit(make_blobs(6000, 96, centers=6, random_state=0)[0])
    assert len(calls) == 1


@pytest.mark.parametrize("kind", [Genie, Lumbermark, HDBSCAN])
def test_the_approximate_tree_is_seeded_and_finds_the_clusters(kind, monkeypatch):
    bridged, calls = spanning.bridged_tree, []
    monkeypatch.setattr(spanning, "bridged_tree", lambda *args: calls.append(1) or bridged(*args))
    X, blob = make_blobs(6000, 96, centers=6, random_state=0)
    models = [kind(6, approximate=True, random_state=0, n_jobs=n).fit(X) for n in (1, 2)]
    assert len(calls) == 2
    assert_same_partition(models[0].labels_, blob)
    assert_array_equal(models[0].linkage_matrix_, models[1].linkage_matrix_)
    assert is_valid_linkage(models[0].linkage_matrix_)
