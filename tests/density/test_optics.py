import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from arrayclust import OPTICS
from arrayclust._core.backend import backend_of, to_host
from arrayclust._neighbors.choice import KD_TREE
from arrayclust.density import cluster_optics_dbscan, cluster_optics_xi
from arrayclust.density.optics.kernels import SPARE_NEIGHBORS, UPDATES_BY_SEARCH
from tests.data import same_partition, uneven_blobs
from tests.density import reachability_reference as naive
from tests.density.reachability_reference import INPUTS


def assert_same_order(model, expected):
    ordering, reachability, predecessor, cores = expected
    assert_array_equal(to_host(model.ordering_), ordering)
    assert_array_equal(to_host(model.predecessor_), predecessor)
    assert_allclose(to_host(model.reachability_), reachability, rtol=1e-13)
    assert_allclose(to_host(model.core_distances_), cores, rtol=1e-13)


@pytest.mark.parametrize("name", INPUTS)
def test_the_ordering_is_that_of_the_definition_ties_included(backend, name):
    X = INPUTS[name]
    D = naive.distances(X)
    # The finite radius is the distance of some pair, exactly.
    for max_eps in (np.inf, np.sort(naive.cores(D, 4))[len(X) // 2]):
        model = OPTICS(min_samples=4, max_eps=max_eps).fit(backend.put(X))
        assert backend_of(model.ordering_) == backend_of(model.labels_) == backend
        assert_same_order(model, naive.optics(D, 4, max_eps))


@given(st.integers(0, 1000), st.integers(2, 40), st.sampled_from([1, 2, np.inf]))
def test_rounded_data_in_any_norm(seed, min_samples, p):
    X = uneven_blobs(300, 1 + seed % 4, seed).round(1)
    model = OPTICS(min_samples=min_samples, p=p).fit(X)
    assert_same_order(model, naive.optics(naive.distances(X, p), min_samples))


@pytest.mark.parametrize("name", ["blobs", "wide"])
@pytest.mark.parametrize("min_samples", [7, 100])
def test_weights_count_towards_core_distances(name, min_samples):
    X = INPUTS[name]
    weights = np.random.default_rng(0).integers(1, 5, len(X)) / 2
    model = OPTICS(min_samples=min_samples).fit(X, sample_weight=weights)
    assert_same_order(model, naive.optics(naive.distances(X), min_samples, weights=weights))


@pytest.mark.parametrize("name", ["wide", "wide-lattice"])
def test_rows_that_wait_may_be_measured_by_a_search(backend, name, force):
    force(KD_TREE, False)
    force(SPARE_NEIGHBORS, 2)
    force(UPDATES_BY_SEARCH, True)
    X = INPUTS[name]
    model = OPTICS(min_samples=3).fit(backend.put(X))
    assert_same_order(model, naive.optics(naive.distances(X), 3))


def test_a_sparse_matrix_is_a_radius():
    D = naive.distances(uneven_blobs())
    model = OPTICS(metric="precomputed").fit(csr_array(np.where(D <= 0.6, D, 0)))
    assert_same_order(model, naive.optics(D, 5, 0.6))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"min_samples": 0.1, "xi": 0.02, "min_cluster_size": 0.2},
        {"max_eps": 0.5, "predecessor_correction": False},
        {"cluster_method": "dbscan", "eps": 0.4},
    ],
    ids=str,
)
def test_it_equals_scikit_learn(options):
    X = uneven_blobs(120)
    ours, theirs = OPTICS(**options).fit(X), sklearn.cluster.OPTICS(**options).fit(X)
    assert_array_equal(ours.ordering_, theirs.ordering_)
    assert_allclose(ours.reachability_, theirs.reachability_)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.labels_.max() > 0
    assert_array_equal(*(getattr(model, "cluster_hierarchy_", []) for model in (ours, theirs)))


@pytest.mark.parametrize("correct", [True, False])
@pytest.mark.parametrize("seed", range(32))
def test_xi_extraction_equals_scikit_learns(correct, seed):
    # Fixed draws: now and then a valley holds a far row, which only scikit-learn takes in.
    min_samples, xi = 2 + seed // 4, [0.0, 0.01, 0.05, 0.3][(seed + seed // 4) % 4]
    X = uneven_blobs(600, seed=seed).round(1 + seed % 3)
    model = OPTICS(min_samples=min_samples, max_eps=0.5 if seed % 2 else np.inf).fit(X)
    graph = {
        name: getattr(model, name + "_") for name in ("reachability", "predecessor", "ordering")
    }
    options = {"min_samples": min_samples, "xi": xi, "predecessor_correction": correct}
    labels, clusters = cluster_optics_xi(**graph, **options)
    with np.errstate(divide="ignore"):
        expected = sklearn.cluster.cluster_optics_xi(**graph, **options)
    assert_array_equal(labels, expected[0])
    assert_array_equal(clusters, expected[1].reshape(-1, 2))
    assert_array_equal(model.extract_xi(xi, predecessor_correction=correct), labels)


@pytest.mark.parametrize("eps", [0.2, 0.5])
def test_a_cut_gives_dbscans_core_rows(eps):
    X = uneven_blobs(500)
    model, dbscan = OPTICS().fit(X), sklearn.cluster.DBSCAN(eps).fit(X)
    labels, core = model.extract_dbscan(eps), dbscan.core_sample_indices_
    assert same_partition(labels[core], dbscan.labels_[core])
    assert (labels[dbscan.labels_ < 0] < 0).all()
    graph = {"reachability": model.reachability_, "core_distances": model.core_distances_}
    assert_array_equal(cluster_optics_dbscan(**graph, ordering=model.ordering_, eps=eps), labels)


@pytest.mark.parametrize(
    "far",
    [[5000], [300], [160], [-5000], [5000, 5001], [-900, 2000, 9000, 50_000, 300_000, 2e6]],
    ids=str,
)
@pytest.mark.parametrize("min_samples", [3, 5])
@pytest.mark.parametrize("far_first", [False, True])
def test_far_rows_are_noise_anywhere_in_the_ordering(far, min_samples, far_first):
    X = np.roll(np.r_[0:12, 100:112, far], len(far) * far_first)[:, None]
    model = OPTICS(min_samples=min_samples, min_cluster_size=7).fit(X)
    labels = np.roll(model.labels_, -len(far) * far_first)
    assert same_partition(labels, np.repeat([0, 1, -1], [12, 12, len(far)]))
    assert (model.predict([[50], [4000]]) == -1).all()


@pytest.mark.parametrize(
    "rows", [np.r_[0:12, 900, 1e5 : 1e5 + 12], np.r_[0:12, 45, 20:32]], ids=str
)
def test_a_far_row_between_or_just_beyond_two_clusters_is_noise(rows):
    assert_array_equal(OPTICS().fit_predict(rows[:, None]), np.repeat([0, -1, 1], [12, 1, 12]))


def test_an_infinite_cut_is_one_cluster_and_has_no_hierarchy():
    model = OPTICS().fit(uneven_blobs()).set_params(cluster_method="dbscan").fit(uneven_blobs())
    assert (model.labels_ == 0).all()
    assert not hasattr(model, "cluster_hierarchy_")


def test_piles_of_equal_rows_are_walked_in_row_order():
    X = np.tile([[0.0, 0.0], [3.0, 4.0]], (50_000, 1))
    model = OPTICS().fit(X)
    assert_array_equal(model.ordering_, np.arange(100_000).reshape(-1, 2).T.ravel())
    assert_array_equal(model.predecessor_[:6], [-1, 0, 0, 1, 0, 1])
    assert_array_equal(model.labels_, np.arange(100_000) % 2)


@pytest.mark.parametrize("options", [{}, {"cluster_method": "dbscan", "eps": 0.5}], ids=str)
def test_predict_repeats_the_labels_and_knows_what_is_far(backend, options):
    X = uneven_blobs()
    model = OPTICS(**options).fit(backend.put(X))
    assert_array_equal(to_host(model.predict(backend.put(X + 1e-9))), to_host(model.labels_))
    assert (to_host(model.predict(backend.put(X + 30))) == -1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_samples": 1.5}, "min_samples"),
        ({"min_samples": 21}, "min_samples=21 is more than X holds: n_samples=20"),
        ({"min_cluster_size": -1}, "min_cluster_size"),
        ({"max_eps": -1}, "max_eps"),
        ({"xi": 2}, "xi"),
        ({"cluster_method": "eom"}, "cluster_method"),
        ({"cluster_method": "dbscan", "eps": 2, "max_eps": 1}, "larger max_eps"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        OPTICS(**options).fit(uneven_blobs(20))


def test_extraction_refuses_arrays_that_do_not_belong_together():
    graph = {"reachability": np.ones(3), "core_distances": np.ones(3), "eps": 1}
    with pytest.raises(ValueError, match="each row number once"):
        cluster_optics_dbscan(**graph, ordering=[0, 1, 1])
    with pytest.raises(ValueError, match="reachability has shape"):
        cluster_optics_dbscan(**graph, ordering=[0, 1])


def test_a_cluster_larger_than_the_data_is_refused():
    with pytest.raises(ValueError, match="min_cluster_size=9 is more than X holds"):
        OPTICS(min_cluster_size=9).fit(np.arange(8)[:, None])
