import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.sparse import eye_array
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import AgglomerativeClustering

import arrayclust
from arrayclust import AGNES
from arrayclust._core import memory
from arrayclust._core.backend import backend_of, to_host
from arrayclust._neighbors.choice import PRIM
from arrayclust.hierarchy.agnes.kernels import HOST_MATRIX
from arrayclust.hierarchy.agnes.kernels.cpu import LOOK_UP
from tests.data import noise, same_partition
from tests.hierarchy.reference import LINKAGES, assert_same_tree, replay, tied_data

pytestmark = pytest.mark.usefixtures("engines")
every_linkage = pytest.mark.parametrize("linkage", LINKAGES)


@pytest.fixture(params=["for-few-rows", "for-many-rows"])
def engines(request, force):
    """Run the test as it is, and on the engines that its rows would be too few for."""
    if request.param == "for-many-rows":
        force(HOST_MATRIX, False)
        force(PRIM, False)


def tree(X, linkage, weights=None, **parameters):
    return AGNES(1, linkage=linkage, **parameters).fit(X, sample_weight=weights).linkage_matrix_


@every_linkage
@pytest.mark.parametrize("shape", [(2, 1), (150, 3), (70, 140)])
def test_every_backend_gives_scipys_tree(backend, linkage, shape):
    X = noise(*shape)
    merges = tree(backend.put(X), linkage)
    assert backend_of(merges) == backend
    assert_same_tree(to_host(merges), hierarchy.linkage(X, linkage))


@every_linkage
@pytest.mark.parametrize("shape", [(2400, 2), (1300, 21)])
def test_trees_large_enough_for_threads_and_pruning(linkage, shape):
    X = noise(*shape) + 4 * (np.arange(shape[0]) % 3)[:, None]
    merges = tree(X, linkage, n_jobs=3)
    assert_same_tree(merges, hierarchy.linkage(X, linkage))
    np.testing.assert_array_equal(merges, tree(X, linkage, n_jobs=1))


@every_linkage
@pytest.mark.parametrize("name", tied_data())
def test_ties_replay(linkage, name):
    X = tied_data()[name]
    replay(tree(X, linkage), X, linkage)


@pytest.mark.parametrize("linkage", ["complete", "average", "weighted"])
@pytest.mark.parametrize("n_values", [2, 4, 1000])
def test_ties_among_listed_neighbors(linkage, n_values, force):
    # A costly metric makes points keep lists even among few rows, if no matrix fits.
    force(LOOK_UP, False)
    X = np.random.default_rng(0).integers(n_values, size=(130, 4)).astype(float)
    merges = tree(X, linkage, metric="minkowski", metric_params={"p": 3})
    replay(merges, X, linkage, lambda x, y: np.sum(np.abs(x - y) ** 3) ** (1 / 3))


def test_the_lists_of_a_pair_of_unequal_weights():
    X, weights = noise(1300, 14), np.random.default_rng(0).choice([1, 1, 1, 5], 1300)
    expected = hierarchy.linkage(np.repeat(X, weights, axis=0), "average")[-1299:, 2]
    np.testing.assert_allclose(tree(X, "average", weights)[:, 2], expected, rtol=1e-12)


@every_linkage
def test_the_lowest_of_tied_pairs_merges_first(linkage):
    assert tree([[5], [9], [4], [6], [10]], linkage)[0, :2].tolist() == [0, 2]


@pytest.mark.parametrize("linkage", LINKAGES[:4])
@pytest.mark.parametrize("metric", ["cityblock", "chebyshev", "cosine", "sqeuclidean"])
def test_other_metrics(linkage, metric):
    X = noise(90, 4)
    expected = hierarchy.linkage(X, linkage, metric)
    assert_same_tree(tree(X, linkage, metric=metric), expected)
    D = squareform(pdist(X, metric))
    assert_same_tree(tree(D, linkage, metric="precomputed"), expected)


def test_a_function_is_called_about_once_per_pair():
    X, calls = noise(200, 2), []

    def metric(x, y):
        calls.append(1)
        return abs(x[0] - y[0]) + abs(x[1] - y[1])

    assert_same_tree(
        tree(X, "average", metric=metric), hierarchy.linkage(X, "average", "cityblock")
    )
    assert len(calls) < 0.7 * 200**2


@pytest.mark.parametrize(
    ("linkage", "heights"),
    [
        ("single", [2.20327, 2.21585, 11.67262, 12.79828]),
        ("complete", [2.20327, 3.50368, 11.67262, 24.63527]),
        ("average", [2.20327, 2.85977, 11.67262, 18.66080]),
        ("centroid", [2.20327, 2.71649, 11.67262, 18.47284]),
    ],
)
def test_five_provinces(linkage, heights):
    X = [
        [7.9, 39.77, 8.49, 12.94, 19.27, 11.05, 2.04, 13.29],
        [7.68, 50.37, 11.35, 13.3, 19.25, 14.59, 2.75, 14.87],
        [9.42, 27.93, 8.2, 8.14, 16.17, 9.42, 1.55, 9.76],
        [9.16, 27.98, 9.01, 9.32, 15.99, 9.1, 1.82, 11.35],
        [10.06, 28.64, 10.52, 10.05, 16.18, 8.39, 1.96, 10.81],
    ]
    model = AGNES(linkage=linkage).fit(X)
    assert model.children_.tolist() == [[2, 3], [4, 5], [0, 1], [6, 7]]
    np.testing.assert_allclose(model.distances_, heights, atol=1e-5)


@pytest.mark.parametrize("linkage", ["single", "complete", "average", "ward"])
@pytest.mark.parametrize(
    "cut", [{"n_clusters": 6}, {"n_clusters": None, "distance_threshold": 0.6}]
)
def test_as_scikit_learn(linkage, cut):
    X = noise(120, 3)
    parameters = {"linkage": linkage, "compute_distances": True, **cut}
    ours = arrayclust.AgglomerativeClustering(**parameters).fit(X)
    theirs = AgglomerativeClustering(**parameters).fit(X)
    assert same_partition(ours.labels_, theirs.labels_)
    if linkage != "single":
        np.testing.assert_array_equal(ours.labels_, theirs.labels_)
        np.testing.assert_array_equal(ours.children_, theirs.children_)
    np.testing.assert_array_equal(ours.children_, np.sort(theirs.children_))
    np.testing.assert_allclose(ours.distances_, theirs.distances_)
    for name in ("n_clusters_", "n_leaves_", "n_connected_components_"):
        assert getattr(ours, name) == getattr(theirs, name)


@pytest.mark.parametrize("linkage", ["single", "complete", "average"])
def test_every_cut_has_scikit_learns_numbers(linkage):
    X = noise(30, 3)
    model = AGNES(linkage=linkage, metric="cosine").fit(X)
    for k in range(1, 31):
        expected = AgglomerativeClustering(k, linkage=linkage, metric="cosine").fit_predict(X)
        np.testing.assert_array_equal(model.cut(k), expected)


def test_sparse_rows_that_cannot_be_made_dense_are_refused_with_alternatives():
    with pytest.raises(MemoryError, match=r"'ward', which makes sparse X dense.*'average'"):
        AGNES().fit(eye_array(10**6, format="csr"))


def test_the_threshold_itself_is_not_merged_but_the_height_of_a_cut_is():
    model = AGNES(None, linkage="average", distance_threshold=2).fit([[0], [2], [10], [11]])
    assert model.labels_.tolist() == [2, 1, 0, 0]
    assert model.cut(height=2).tolist() == [0, 0, 1, 1]


@every_linkage
@pytest.mark.parametrize("scale", [1e30, 1e-30, 1e120, 1e-120])
def test_units(linkage, scale):
    X = noise(100, 2)
    assert_same_tree(tree(X * scale, linkage) / [1, 1, scale, 1], hierarchy.linkage(X, linkage))


@every_linkage
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 6e4), (np.float64, 1.7e12)])
def test_origin_and_constant_columns(linkage, dtype, offset):
    X = (30 * noise(100, 4) * [1, 1, 1, 0] + offset).astype(dtype)
    X[0, :3] = 0  # a missing value, as some files mark it
    assert_same_tree(tree(X, linkage), hierarchy.linkage(X, linkage))


@pytest.mark.parametrize("linkage", LINKAGES[4:])
@pytest.mark.usefixtures("instruction_set")
def test_groups_that_float32_cannot_resolve(linkage):
    X = noise(1200, 3) + 1e9 * (np.arange(1200) % 3 - 1)[:, None]
    X[5] = 1e30
    assert_same_tree(tree(X, linkage), hierarchy.linkage(X, linkage))


@every_linkage
def test_fractional_weights_replay(linkage):
    X, weights = noise(60, 2), 10 ** np.random.default_rng(1).uniform(-2, 2, 60)
    replay(tree(X, linkage, weights), X, linkage, weights=weights)


@pytest.mark.parametrize("factor", [1e-60, 1e60])
def test_weights_beyond_float32(factor):
    X = noise(200, 2)
    merges = tree(X, "ward", np.full(200, factor)) / [1, 1, factor**0.5, 1]
    assert_same_tree(merges, hierarchy.linkage(X, "ward"))


@given(st.sampled_from(LINKAGES), st.integers(0, 999))
def test_weights_are_repeats(linkage, seed):
    X, counts = noise(40, 2, seed), np.random.default_rng(seed).integers(4, size=40)
    weighted = AGNES(4, linkage=linkage).fit(X, sample_weight=counts)
    repeated = AGNES(4, linkage=linkage).fit(np.repeat(X, counts, axis=0))
    assert same_partition(weighted.labels_, repeated.predict(X))
    np.testing.assert_array_equal(weighted.predict(X), weighted.labels_)
    last = np.count_nonzero(counts) - 1
    np.testing.assert_allclose(weighted.distances_[-last:], repeated.distances_[-last:])
    assert hierarchy.is_valid_linkage(weighted.linkage_matrix_)


@given(st.sampled_from(LINKAGES), st.integers(0, 999))
def test_rows_of_weight_zero_affect_nothing(linkage, seed):
    X, weights = noise(30, 2, seed), np.random.default_rng(seed).integers(3, size=30)
    kept = weights > 0
    X[~kept] *= 1e6
    full = AGNES(3, linkage=linkage).fit(X, sample_weight=weights)
    part = AGNES(3, linkage=linkage).fit(X[kept], sample_weight=weights[kept])
    assert same_partition(full.labels_[kept], part.labels_)
    assert full.coefficient_ == pytest.approx(part.coefficient_)
    assert full.cophenetic_correlation() == pytest.approx(part.cophenetic_correlation())


@pytest.mark.parametrize("linkage", LINKAGES[4:])
@pytest.mark.parametrize("metric", ["cosine", "manhattan", "sqeuclidean"])
def test_centers_need_euclidean_distances(linkage, metric):
    with pytest.raises(ValueError, match=f"linkage='{linkage}' can only work with Euclidean"):
        AGNES(linkage=linkage, metric=metric).fit(1 - np.eye(3))


@pytest.mark.parametrize("linkage", LINKAGES[4:])
@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_centers_follow_from_a_euclidean_matrix(backend, linkage, unit):
    X, weights = noise(80, 3), np.arange(80) % 4 / 2
    X[5] = 1e9
    expected = AGNES(linkage=linkage).fit(X, sample_weight=weights).linkage_matrix_
    D = backend.put(squareform(pdist(X)) * unit)
    model = AGNES(linkage=linkage, metric="precomputed").fit(D, sample_weight=backend.put(weights))
    assert_same_tree(to_host(model.linkage_matrix_) / [1, 1, unit, 1], expected)
    np.testing.assert_array_equal(to_host(D), squareform(pdist(X)) * unit)


def test_a_matrix_that_cannot_fit_is_refused_with_alternatives(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda backend=None: 10**8)
    X = noise(20_000, 2)
    with pytest.raises(MemoryError, match=r"'average' on 20,000 rows needs .*'single'.*'ward'"):
        AGNES(linkage="average").fit(X)
    assert AGNES(linkage="ward").fit(X).n_leaves_ == 20_000


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"linkage": "mean"}, "'linkage' parameter must be one of"),
        ({"n_clusters": 0}, "'n_clusters' parameter must be an integer >= 1"),
        ({"n_clusters": 5}, "n_samples=4 should be >= n_clusters=5"),
        ({"n_clusters": None}, "Exactly one of"),
        ({"distance_threshold": 1}, "pass n_clusters=None"),
        ({"n_clusters": None, "distance_threshold": -1}, "'distance_threshold' parameter"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        AGNES(**parameters).fit(noise(4, 2))


def test_weights_whose_reciprocals_overflow_are_refused():
    with pytest.raises(ValueError, match=r"sample_weight, but one weight is 1e-310"):
        AGNES().fit(noise(3, 2), sample_weight=[1, 1e-310, 1])


def test_distances_that_overflow_are_refused():
    X = [[-1.5e308], [1.5e308]]
    with pytest.raises(ValueError, match="Rescale X"):
        AGNES(linkage="complete", metric="manhattan").fit(X)
