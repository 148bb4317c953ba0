"""Thousands of centers: the search by groups, the two levels, and models from given centers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning

from arrayclust import KMeans, MiniBatchKMeans, kmeans_plusplus
from arrayclust._core.backend import to_host
from arrayclust._core.rows import Block
from arrayclust.partition.kmeans.kernels import (
    FEW_ROWS,
    cpu,
    groups,
    lloyd_step,
    move_centers,
    nearest_centers,
)
from tests.data import blobs
from tests.partition.kmeans.reference import assert_nearest, squared_distances, unit
from tests.partition.kmeans.test_passes import STRAINS


def embeddings(n_rows, n_columns):
    """Topics in a space whose principal directions fade, and are not the axes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, n_columns))[rng.integers(40, size=n_rows)]
    X = (X + rng.normal(size=X.shape)) / np.arange(1, n_columns + 1) ** 0.7
    return X @ np.linalg.qr(rng.normal(size=(n_columns, n_columns)))[0]


def with_codes(X, rng):
    X[rng.random(len(X)) < 0.2, 3] = -9999
    return X


def follow_steps(X, centers, spherical, force, n_steps=4):
    """Compare the search by groups with the plain one in float64, step by step."""
    force(groups.GROUPS, True)
    block = Block(X)
    for _ in range(n_steps):
        sums = lloyd_step(block, centers, spherical)
        with groups.GROUPS.forced(False), cpu.QUANTIZED_ROWS.forced(False):
            expected = nearest_centers(Block(X), centers, spherical)
        assert_array_equal(nearest_centers(block, centers, spherical), expected)
        assert_array_equal(nearest_centers(Block(X), centers, spherical), expected)
        centers = move_centers(centers, sums, spherical).centers


@pytest.mark.parametrize("strain", [*STRAINS, "codes"])
def test_principal_directions_change_no_label(instruction_set, force, strain):
    force(groups.CODE_WIDTH, 32)
    X = STRAINS.get(strain, with_codes)(embeddings(900, 67), np.random.default_rng(0))
    follow_steps(X, X[:130].astype(float), False, force, 3)


@pytest.mark.parametrize(
    ("n_columns", "n_centers", "width"), [(40, 700, 0), (401, 70, 0), (300, 70, 64), (440, 70, 416)]
)
def test_groups_of_several_panels_and_codes_of_several_chunks(
    instruction_set, force, n_columns, n_centers, width
):
    force(groups.CODE_WIDTH, width)
    X = embeddings(800, n_columns).astype(np.float32)
    follow_steps(X, unit(X[:n_centers]), True, force, 3)


@pytest.mark.parametrize("n_columns", [4, 384, 770])
def test_byte_sums_do_not_overflow(instruction_set, force, n_columns):
    # Rows along a few sign patterns, full or in alternate pairs, give the largest sums.
    rng = np.random.default_rng(0)
    patterns = rng.choice([-1.0, 1.0], (4, n_columns))
    patterns[0], patterns[1, 2::4], patterns[1, 3::4], patterns[2, 2:] = 1, 0, 0, 0
    X = patterns[rng.integers(4, size=500)] * rng.uniform(-1, 1, (500, 1))
    follow_steps(X, X[:70].copy(), False, force, 2)


@pytest.mark.parametrize(("spread", "pays"), [(0, True), (1000, False)])
def test_codes_are_not_used_where_they_rule_out_too_little(spread, pays):
    X = embeddings(6000, 64)
    X[::2] += spread / 50 * np.random.default_rng(0).normal(size=64)
    block = Block(X)
    lloyd_step(block, X[:2000].copy(), False)
    assert (not block.state(cpu.Layouts).rows) == pays


def separate_blobs(n_rows, n_columns, n_blobs):
    """Blobs of uneven size, and their inertia about the true centers."""
    rng = np.random.default_rng(0)
    shares = rng.lognormal(sigma=0.7, size=n_blobs)
    members = rng.choice(n_blobs, n_rows, p=shares / shares.sum())
    noise = rng.normal(size=(n_rows, n_columns))
    return rng.uniform(-10, 10, (n_blobs, n_columns))[members] + noise, (noise**2).sum()


def test_the_start_in_cells_is_as_good_as_one_over_all_rows():
    X, truth = separate_blobs(9000, 32, 1001)
    model = KMeans(1001, random_state=0).fit(X)
    plain = KMeans(1001, init=kmeans_plusplus(X, 1001, random_state=0)[0]).fit(X)
    assert model.inertia_ < min(plain.inertia_, truth)
    assert_array_equal(KMeans(1001, random_state=0, n_jobs=1).fit(X).labels_, model.labels_)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_an_approximate_fit_describes_its_centers(backend, metric):
    X = embeddings(2000, 20).astype(np.float32)
    weights = np.random.default_rng(0).integers(3, size=len(X)).astype(float)
    model = KMeans(260, approximate=True, metric=metric, random_state=0)
    model.fit(backend.put(X), sample_weight=backend.put(weights))
    points, labels = unit(X) if metric == "cosine" else X, to_host(model.labels_)
    assert_nearest(points, model.cluster_centers_, labels)
    inertia = weights @ squared_distances(points, model.cluster_centers_).min(axis=1)
    assert model.inertia_ == pytest.approx(inertia / (2 if metric == "cosine" else 1))
    assert np.bincount(labels, weights, 260).all()
    assert len(model.inertia_history_) == model.n_iter_ + 1
    assert np.all(np.diff(model.inertia_history_) <= 0)
    assert not model.converged_


def test_an_approximate_fit_is_close_and_repeatable():
    X = embeddings(6000, 40)
    model = KMeans(300, approximate=True, random_state=0).fit(X)
    exact = KMeans(300, init="random", n_init=1, random_state=0).fit(X)
    assert model.inertia_ < 1.08 * exact.inertia_
    again = KMeans(300, approximate=True, random_state=0, n_jobs=1).fit(X)
    assert_array_equal(again.cluster_centers_, model.cluster_centers_)


def test_rows_of_weight_zero_do_not_affect_an_approximate_fit():
    X, weights = embeddings(2000, 8), np.arange(2000) % 3 * 1.0
    model = KMeans(300, approximate=True, random_state=0)
    centers = model.fit(X, sample_weight=weights).cluster_centers_
    X[::3] = 77
    assert_allclose(model.fit(X, sample_weight=weights).cluster_centers_, centers, atol=1e-12)


def test_far_codes_take_few_centers_of_an_approximate_fit():
    X = embeddings(6000, 12)
    model = KMeans(300, approximate=True, random_state=0)
    clean = model.fit(X).inertia_
    X[np.arange(9), np.arange(9) % 3] = -9999
    assert model.fit(X).inertia_ < 1.1 * clean


@pytest.mark.parametrize(("n_distinct", "k"), [(300, 300), (330, 300), (40, 300), (1, 300)])
def test_an_approximate_fit_fills_all_clusters_that_it_can(n_distinct, k):
    rng = np.random.default_rng(0)
    distinct = blobs(n_distinct, 5)
    X = np.vstack([distinct, distinct[rng.zipf(1.5, 1500) % n_distinct]])
    model = KMeans(k, approximate=True, random_state=0)
    if n_distinct < k:
        with pytest.warns(ConvergenceWarning, match="distinct clusters"):
            model.fit(X)
    else:
        model.fit(X)
    assert model.cluster_centers_.shape == (k, 5)
    assert len(set(model.labels_)) == min(n_distinct, k)


def test_an_approximate_fit_takes_sparse_rows():
    X = embeddings(1200, 200) * (np.random.default_rng(0).random((1200, 200)) < 0.1)
    model = KMeans(257, approximate=True, random_state=0).fit(csr_array(X))
    assert_nearest(X, model.cluster_centers_, model.labels_)
    assert len(set(model.labels_)) == 257


def test_few_clusters_and_given_starts_are_fitted_exactly():
    X = blobs(900, 4)
    for options in ({"n_clusters": 7}, {"n_clusters": 300, "init": X[:300]}):
        exact, other = (KMeans(**options, approximate=a, random_state=0) for a in (False, True))
        assert_array_equal(other.fit(X).cluster_centers_, exact.fit(X).cluster_centers_)
    with pytest.raises(ValueError, match="approximate"):
        KMeans(approximate="yes").fit(X)


@pytest.mark.parametrize("n_rows", [1, 200])
@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("given", [np.array, np.asfortranarray, np.float32, np.ndarray.tolist])
def test_a_model_from_given_centers(n_rows, estimator, given):
    X, centers = blobs(n_rows, 6), np.rint(blobs(30, 6, seed=1) * 4).astype(int)
    model = estimator(30)
    model.cluster_centers_ = given(centers)
    model, squares = pickle.loads(pickle.dumps(model)), squared_distances(X, centers)
    assert_array_equal(model.predict(X), squares.argmin(axis=1))
    assert_allclose(model.transform(X), np.sqrt(squares))
    assert model.score(X) == pytest.approx(-squares.min(axis=1).sum())
    with pytest.raises(ValueError, match="5 features, but cluster_centers_ has 6"):
        model.predict(X[:, :5])


@pytest.mark.parametrize("n_rows", [5, 200])
def test_given_centers_count_by_direction_under_cosine(n_rows):
    X, centers = blobs(n_rows, 6), blobs(30, 6, seed=1) * np.arange(1, 31)[:, None]
    model, cosines = KMeans(30, metric="cosine"), unit(X) @ unit(centers).T
    model.cluster_centers_ = centers
    assert_array_equal(model.predict(X), cosines.argmax(axis=1))
    assert model.score(X) == pytest.approx((cosines.max(axis=1) - 1).sum())
    assert model.predict(0 * X)[0] == -1


@pytest.mark.parametrize("n_rows", [1, 200])
def test_centers_that_are_edited_take_effect_at_once(n_rows):
    X = blobs(200, 6)
    model = KMeans(9, random_state=0).fit(X)
    other = (model.predict(X[:n_rows])[0] + 1) % 9
    model.cluster_centers_[other] = X[0]
    assert model.predict(X[:n_rows])[0] == other
    model.cluster_centers_[4, 2] = np.nan
    with pytest.raises(ValueError, match="cluster_centers_ contains NaN in row 4, column 2"):
        model.predict(X[:n_rows])


@pytest.mark.parametrize("strain", STRAINS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_few_rows_get_the_labels_that_they_get_among_many(instruction_set, force, strain, dtype):
    rng = np.random.default_rng(0)
    # Rows near the diagonal are equally far from all these centers, but for rounding.
    centers = rng.permuted(np.tile(rng.normal(size=37), (45, 1)), axis=1)
    X = rng.normal(size=(60, 1)) + rng.normal(size=(60, 37)) * np.logspace(-12, 0, 60)[:, None]
    both, model = STRAINS[strain](np.vstack([X, centers]), rng), KMeans(45)
    X, model.cluster_centers_ = both[:60], both[60:].astype(dtype)
    few = model.predict(X)
    force(FEW_ROWS, 0)
    assert_array_equal(few, model.predict(X))
