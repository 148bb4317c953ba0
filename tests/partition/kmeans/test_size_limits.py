"""KMeans with size_min and size_max."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog
from scipy.sparse import csr_array, eye_array, kron, vstack
from scipy.spatial.distance import cdist
from sklearn.base import clone

from arrayclust import KMeans
from arrayclust._core.backend import backend_of, to_host
from arrayclust.partition.kmeans import constrained
from tests.contract import fit_until_interrupted, through_pickle
from tests.data import blobs, noise


def lopsided(n_rows, n_columns=2):
    """Far groups of very unequal size."""
    group = np.random.default_rng(0).choice(4, n_rows, p=[0.7, 0.2, 0.08, 0.02])
    return noise(n_rows, n_columns) + 30 * noise(4, n_columns, seed=1)[group]


def least_inertia(squares, low, high):
    n, k = squares.shape
    loads = kron(np.ones((1, n)), eye_array(k))
    sides = np.repeat([high or n, -(low or 0)], k)
    each = kron(eye_array(n), np.ones((1, k)))
    return linprog(squares.ravel(), vstack([loads, -loads]), sides, each, np.ones(n)).fun


def check(model, X, weights=None):
    labels, k = model.labels_, model.n_clusters
    sizes = np.bincount(labels, weights, k)
    assert sizes.min() >= (model.size_min or 0) * (1 - 1e-12)
    assert sizes.max() <= (model.size_max or np.inf) * (1 + 1e-12)
    squares = ((X.astype(float) - model.cluster_centers_[labels]) ** 2).sum(axis=1)
    assert_allclose(model.inertia_, np.average(squares, weights=weights) * sizes.sum(), atol=1e-20)
    assert model.inertia_history_[-1] == model.inertia_


@pytest.mark.parametrize(("low", "high"), [(25, 25), (20, 28), (22, None), (None, 27)])
@pytest.mark.parametrize(("n_columns", "dtype"), [(1, float), (2, np.float32), (20, float)])
def test_labels_are_the_cheapest_within_the_limits(low, high, n_columns, dtype):
    X = lopsided(300, n_columns).astype(dtype)
    model = KMeans(12, size_min=low, size_max=high, n_init=1, random_state=0).fit(X)
    check(model, X)
    squares = cdist(X, model.cluster_centers_, "sqeuclidean")
    assert_allclose(model.inertia_, least_inertia(squares, low, high), rtol=1e-8)
    assert model.cluster_centers_.dtype == dtype
    assert_array_equal(through_pickle(model).predict(X), squares.argmin(axis=1))
    assert (model.predict(X) != model.labels_).any()


def test_without_tolerance_centers_are_means():
    X = lopsided(400)
    model = KMeans(8, size_min=50, tol=0, random_state=0).fit(X)
    assert model.converged_
    assert_allclose(model.cluster_centers_, [X[model.labels_ == j].mean(axis=0) for j in range(8)])
    assert (np.diff(model.inertia_history_) <= 1e-9 * model.inertia_).all()


def test_limits_that_do_not_bind_change_nothing():
    X, plain = blobs(500, 3), KMeans(5, random_state=0)
    loose = clone(plain).set_params(size_min=1, size_max=499)
    assert_array_equal(loose.fit(X).cluster_centers_, plain.fit(X).cluster_centers_)


@pytest.mark.parametrize("n_values", [1, 2, 5])
@pytest.mark.parametrize("limits", [{"size_max": 20}, {"size_min": 20}])
def test_copies_are_shared_out(n_values, limits):
    X = np.random.default_rng(0).integers(n_values, size=(240, 2)) * 1.0
    check(KMeans(12, random_state=0, n_init=2, **limits).fit(X), X)


def test_one_row_each():
    X = noise(9, 2) // 1
    assert sorted(KMeans(9, size_max=1, random_state=0).fit_predict(X)) == list(range(9))


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-9), (0, 1e40)])
def test_origin_and_units(offset, scale):
    X, model = lopsided(300), KMeans(6, size_max=50, n_init=1, random_state=0)
    assert_array_equal(clone(model).fit_predict(X * scale + offset), model.fit_predict(X))


def test_backends_and_sparse_rows_agree(backend):
    X = np.maximum(lopsided(200, 40) - 35, 0) + (noise(200, 40, seed=3) > 1.5) * noise(200, 40)
    model = KMeans(4, size_max=50, n_init=1, random_state=0)
    expected = clone(model).fit_predict(X)
    assert backend_of(model.fit_predict(backend.put(X))) == backend
    assert_array_equal(to_host(model.labels_), expected)
    assert_array_equal(model.fit_predict(csr_array(X)), expected)


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_cosine_leaves_out_rows_of_zeros(container):
    X = np.maximum(lopsided(203, 40) - 30, 0)
    X[:3] = 0
    model = KMeans(5, size_max=40, metric="cosine", n_init=2, random_state=0).fit(container(X))
    assert_array_equal(np.bincount(model.labels_ + 1), [3, 40, 40, 40, 40, 40])
    assert_allclose(model.inertia_, least_inertia(model.transform(X[3:]), 0, 40))


def test_samples_lead_to_as_good_a_fit_on_any_thread_count(monkeypatch):
    X, model = lopsided(7000), KMeans(7, size_max=1000, random_state=0)
    one, many = (clone(model).set_params(n_jobs=n).fit(X) for n in (1, 3))
    check(one, X)
    assert_array_equal(one.cluster_centers_, many.cluster_centers_)
    monkeypatch.setattr(constrained, "_LEAST_SAMPLE", 10**6)
    assert one.inertia_ <= 1.01 * model.set_params(n_init=3).fit(X).inertia_


@pytest.mark.parametrize("slack", [0.2, 0.01, 1e-4])
@pytest.mark.parametrize("kind", ["populations", "fractions", "giants"])
def test_weights(kind, slack):
    X, rng = noise(1200, 2), np.random.default_rng(0)
    weights = {
        "populations": np.round(rng.lognormal(8, 1.5, 1200)) * (rng.random(1200) > 0.1),
        "fractions": rng.uniform(1e-7, 2e-7, 1200),
        "giants": np.where(np.argsort(np.hypot(*X.T)).argsort() < 5, 200.0, rng.random(1200)),
    }[kind]
    low, high = weights.sum() / 6 * np.array([1 - slack, 1 + slack])
    model = KMeans(6, size_min=low, size_max=high, n_init=1, random_state=0)
    check(model.fit(X, sample_weight=weights), X, weights)
    if kind != "giants":  # which keep five centers in one spot
        plain = KMeans(6, random_state=0).fit(X, sample_weight=weights)
        assert model.inertia_ < 1.2 * plain.inertia_
    assert_array_equal(model.labels_[weights == 0], model.predict(X)[weights == 0])


def test_equal_fractions_add_up_despite_rounding():
    X, weights = lopsided(90), np.full(90, 0.1)
    model = KMeans(3, size_min=3, size_max=3, random_state=0).fit(X, sample_weight=weights)
    check(model, X, weights)


def test_a_giant_does_not_count_for_other_clusters():
    X, weights = noise(300, 2), np.append(1e6, np.ones(299))
    check(
        KMeans(5, size_min=70, n_init=2, random_state=0).fit(X, sample_weight=weights), X, weights
    )


@pytest.mark.parametrize("seed", range(12))
def test_small_packings_are_refused_only_if_impossible(seed):
    X, weights = noise(8, 2, seed), np.random.default_rng(seed).integers(3, 20, 8) * 1.0
    high = np.ceil(weights.sum() / 3)
    choices = np.array(list(itertools.product(range(3), repeat=8)))
    loads = np.stack([(choices == j) @ weights for j in range(3)])
    model = KMeans(3, size_max=high, n_init=1, random_state=0)
    if loads.max(axis=0).min() <= high:
        check(model.fit(X, sample_weight=weights), X, weights)
    else:
        with pytest.raises(ValueError, match="size_max"):
            model.fit(X, sample_weight=weights)
        assert not hasattr(model, "labels_")


@pytest.mark.parametrize(
    ("limits", "weights", "message"),
    [
        ((4, 3), None, "size_min=4 is above size_max=3"),
        ((-1, None), None, "'size_min'"),
        ((None, "3"), None, "'size_max'"),
        ((None, np.nan), None, "'size_max'"),
        ((None, 3), None, "size_max=3 is too small for n_clusters=3 and 10 rows.*at least 4"),
        ((None, 3.9), None, "size_max=3.9 is too small"),
        ((None, 0.4), None, "counts as 1, which is above size_max=0.4"),
        ((4, None), None, "size_min=4 is too large.*at most 3"),
        ((None, 7), [1, 8] + [1] * 8, "Row 1 has a sample_weight of 8"),
        ((None, 7.5), [2] * 9 + [4], "in multiples of 2.*at least 8"),
        ((5, None), [50] + [1] * 9, "size_min=5 cannot hold"),
        ((None, 19), [10] * 4 + [1] * 6, "size_max=19 cannot hold.*2 rows"),
        ((13, 13), [10, 10, 2, 2, 2, 2, 2, 2, 2, 5], "No way was found.*size_min=13"),
    ],
)
def test_refusals(limits, weights, message):
    with pytest.raises(ValueError, match=message):
        KMeans(3, size_min=limits[0], size_max=limits[1]).fit(noise(10, 2), sample_weight=weights)


def test_dask_is_refused():
    array = pytest.importorskip("dask.array")
    with pytest.raises(TypeError, match="size_min and size_max"):
        KMeans(2, size_max=5).fit(array.from_array(noise(10, 2)))


def test_memory_does_not_grow_with_the_clusters():
    X = noise(30_000, 2)
    tracemalloc.start()
    KMeans(150, size_max=220, n_init=1, max_iter=2, random_state=0, n_jobs=1).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000 * 150 * 8 / 3


def test_ctrl_c():
    fit_until_interrupted(KMeans(300, size_max=10, random_state=0), noise(3000, 2))
