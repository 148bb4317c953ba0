import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture as sklearn_mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from arrayclust import GaussianMixture
from arrayclust._core import rows
from arrayclust._core.backend import backend_of, to_host
from arrayclust.mixture.gaussian import em, starts
from tests.contract import CONTAINERS, through_pickle
from tests.mixture.reference import KINDS, blobs, identity, matrices

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FITTED = ["weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_"]
X, TRUTH = blobs(300, 3, 3, gap=4)


@pytest.fixture(params=["careful", "shortcuts"])
def shortcuts(request, force):
    """Also give small inputs the float32 and tied shortcuts of large ones."""
    if request.param == "shortcuts":
        force(em.FLOAT32_STEP, True)
        force(em.TIED_STEP, True)


def from_start(kind, means, **options):
    k, d = means.shape
    start = {"weights_init": np.full(k, 1 / k), "precisions_init": identity(kind, k, d)}
    steps = {"n_components": k, "covariance_type": kind, "tol": 0, "max_iter": 8}
    return start | steps | {"means_init": means} | options


def assert_same_fit(ours, theirs, tolerance=1e-8):
    for name in FITTED:
        assert_allclose(to_host(getattr(ours, name)), getattr(theirs, name), tolerance, tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_equals_scikit_learn_from_the_same_start(backend, shortcuts, kind):
    options = from_start(kind, X[:4])
    ours = GaussianMixture(**options).fit(backend.put(X))
    theirs = sklearn_mixture.GaussianMixture(**options).fit(X)
    assert_same_fit(ours, theirs)
    assert ours.lower_bound_ == pytest.approx(theirs.lower_bound_, rel=1e-12)
    assert backend_of(ours.means_) == backend_of(ours.labels_) == backend
    assert_array_equal(to_host(ours.labels_), theirs.predict(X))
    for method in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        found = to_host(getattr(ours, method)(backend.put(X[:50] + 1)))
        assert_allclose(found, getattr(theirs, method)(X[:50] + 1), 1e-8, 1e-12)
    assert_array_equal(through_pickle(ours).predict(X), theirs.predict(X))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["kmeans", "k-means++", "random", "random_from_data"])
def test_a_seed_gives_scikit_learns_fit(kind, method):
    if kind == "tied" and method in ("k-means++", "random_from_data"):
        model = GaussianMixture(3, covariance_type=kind, init_params=method, random_state=1).fit(X)
        # Here scikit-learn starts from an inflated covariance, and stays on one cluster.
        assert model.score(X) > GaussianMixture().fit(X).score(X) + 1
        return
    options = {"covariance_type": kind, "init_params": method, "random_state": 3, "reg_covar": 1e-6}
    ours = GaussianMixture(4, **options).fit(X)
    theirs = sklearn_mixture.GaussianMixture(4, **options).fit(X)
    assert_same_fit(ours, theirs, 1e-6)
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)


@pytest.mark.parametrize("method", starts.METHODS)
def test_every_start_runs_on_every_backend(backend, method):
    model = GaussianMixture(3, init_params=method, random_state=0, max_iter=2)
    wanted = model.fit(X).covariances_
    assert_allclose(to_host(model.fit(backend.put(X)).covariances_), wanted, 1e-8)


@pytest.mark.parametrize("method", ["kmeans", "random"])
def test_streamed_rows_give_the_same_fit(monkeypatch, force, tmp_path, method):
    pixels = np.rint(X * 10).astype(np.int16)
    wanted = GaussianMixture(3, init_params=method, random_state=0).fit(pixels)
    force(rows.STREAMED_BLOCK_BYTES, 1700)
    force(starts.DRAWS_AT_ONCE, 130)
    monkeypatch.setattr(rows.ArrayRows, "whole", None)
    mapped = CONTAINERS["memory-map"](pixels, tmp_path)
    found = GaussianMixture(3, init_params=method, random_state=0).fit(mapped)
    assert_same_fit(found, wanted)
    assert_array_equal(found.labels_, wanted.labels_)


@pytest.mark.parametrize("kind", KINDS)
def test_integer_weights_are_repeats_and_zero_is_absence(shortcuts, kind):
    weights = np.arange(len(X)) % 4
    spoilt, repeated = np.where(weights[:, None] > 0, X, 1e100), X.repeat(weights, axis=0)
    options = from_start(kind, X[1:4])
    weighted = GaussianMixture(**options).fit(spoilt, sample_weight=weights)
    wanted = GaussianMixture(**options).fit(repeated)
    assert_same_fit(weighted, wanted, 1e-10)
    assert_allclose(weighted.lower_bounds_, wanted.lower_bounds_, 1e-12)
    assert weighted.bic(spoilt, weights) == pytest.approx(wanted.bic(repeated))


@given(st.integers(0, 1000), st.sampled_from(KINDS), st.integers(1, 5))
def test_the_likelihood_never_falls(seed, kind, k):
    data = blobs(120, 2, 3, seed=seed)[0]
    model = GaussianMixture(k, covariance_type=kind, tol=0, max_iter=25, random_state=seed)
    history = [*model.fit(data).lower_bounds_, model.score(data)]
    assert np.diff(history).min() > -1e-9


@given(st.sampled_from([1e-30, 1e-9, 1, 1e9, 1e30]), st.floats(-1e6, 1e6), st.sampled_from(KINDS))
def test_units_and_origin_do_not_matter(scale, shift, kind):
    wanted = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    found = GaussianMixture(3, covariance_type=kind, random_state=0).fit((X + shift) * scale)
    assert_array_equal(found.labels_, wanted.labels_)
    assert_allclose(found.covariances_ / scale**2, wanted.covariances_, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("scale", "shift"), [(1, 1e6), (1e30, 0), (1e-30, 0), (200, 1.7e9)])
def test_float32_equals_float64(shortcuts, kind, scale, shift):
    single = (X * scale + shift).astype(np.float32)
    start = from_start(kind, single[:3], precisions_init=identity(kind, 3, 3) / scale**2)
    found = GaussianMixture(**start).fit(single)
    wanted = GaussianMixture(**start).fit(single.astype(float))
    assert found.means_.dtype == (np.float32 if shift else np.float64)
    assert_allclose(found.covariances_, wanted.covariances_, 1e-4, 1e-4 * scale**2)
    assert_allclose(found.predict_proba(single), wanted.predict_proba(single), atol=1e-3)


@pytest.mark.parametrize("kind", ["full", "diag", "spherical"])
@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1), ("f4", 1e6), ("f8", 1e9), ("f8", 1e30)])
def test_a_component_that_collapses_onto_one_value(shortcuts, kind, dtype, scale):
    data = (np.vstack([X[TRUTH == 0], np.full((40, 3), 70.3)]) * scale).astype(dtype)
    means = np.array([data[0], data[-1] * 0.9])
    start = from_start(kind, means, precisions_init=identity(kind, 2, 3) / scale**2, max_iter=1)
    model = GaussianMixture(**start).fit(data)
    assert_array_equal(model.means_[1], data[-1])
    assert 1e-12 < model.covariances_[1].max() / scale**2 < 1e-6
    model.set_params(reg_covar=1e-6).fit(data)
    assert_allclose(matrices(kind, model.covariances_, 2, 3)[1], 1e-6 * np.eye(3), atol=1e-12)
    with pytest.raises(ValueError, match="increase reg_covar"):
        model.set_params(reg_covar=0).fit(data)


@pytest.mark.parametrize("kind", ["full", "tied"])
@pytest.mark.parametrize(("dtype", "scale"), [("f4", 10), ("f8", 1e9)])
def test_a_repeated_column(shortcuts, kind, dtype, scale):
    data = (X[:, [0, 1, 2, 0]] * scale).astype(dtype)
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(data)
    assert adjusted_rand_score(model.labels_, TRUTH) > 0.9
    if dtype == "f4":
        wanted = GaussianMixture(3, covariance_type=kind, random_state=0).fit(data.astype(float))
        assert model.lower_bound_ == pytest.approx(wanted.lower_bound_, abs=1e-5)


def test_tied_clusters_far_apart(shortcuts):
    far = X + 1e8 * np.eye(3)[TRUTH]
    within = sum(np.cov(X[c == TRUTH].T, ddof=0) * (c == TRUTH).mean() for c in range(3))
    model = GaussianMixture(3, covariance_type="tied", random_state=0).fit(far)
    assert_allclose(model.covariances_, within, atol=2e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("data", "k"),
    [(X[:1], 1), (X[:, :1], 2), (np.full((9, 2), 0.1), 3), (X[:5], 5), (X * [1, 0, 1], 3)],
    ids=["one row", "one column", "all equal", "k = n", "constant column"],
)
def test_degenerate_input(kind, data, k):
    model = GaussianMixture(k, covariance_type=kind, random_state=0).fit(data)
    assert_allclose(model.weights_ @ model.means_, data.mean(axis=0), atol=1e-12)
    assert_allclose(model.predict_proba(data).sum(axis=1), 1)
    assert np.isfinite(model.score(data))


def test_a_component_without_rows_keeps_its_place():
    model = GaussianMixture(**from_start("full", np.vstack([X[:2], [1e4] * 3]))).fit(X)
    assert_array_equal(model.means_[2], 1e4)
    assert_allclose(model.covariances_[2], np.eye(3))
    assert model.weights_[2] < 1e-100


@pytest.mark.parametrize("container", CONTAINERS)
def test_data_as_users_hold_it(container, tmp_path):
    whole = np.rint(X * 8 + 128).clip(0, 255)
    wanted = GaussianMixture(3, random_state=0).fit(whole)
    data = CONTAINERS[container](whole, tmp_path)
    found = GaussianMixture(3, random_state=0).fit(data)
    assert_allclose(found.means_, wanted.means_, 1e-5)
    assert_array_equal(found.predict(data), wanted.labels_)


def test_restarts_keep_the_best():
    rng, options = np.random.RandomState(0), {"init_params": "random_from_data"}
    singles = [GaussianMixture(5, random_state=rng, **options).fit(X) for _ in range(4)]
    best = GaussianMixture(5, random_state=0, n_init=4, **options).fit(X)
    assert best.lower_bound_ == max(model.lower_bound_ for model in singles)


def test_a_warm_start_continues():
    stepwise = GaussianMixture(**from_start("diag", X[:3], max_iter=4, warm_start=True))
    with pytest.warns(ConvergenceWarning):
        stepwise.fit(X).fit(X)
    assert not stepwise.converged_
    assert_same_fit(stepwise, GaussianMixture(**from_start("diag", X[:3])).fit(X), 1e-12)
    with pytest.raises(ValueError, match="cannot be continued"):
        stepwise.set_params(n_components=4).fit(X)


@pytest.mark.parametrize("kind", KINDS)
def test_online_em_approaches_the_batch_fit(kind):
    data = blobs(6000, 2, 3, gap=4, seed=2)[0]
    online = GaussianMixture(3, covariance_type=kind, random_state=0)
    for batch in np.array_split(data, 100):
        online.partial_fit(batch)
    best = GaussianMixture(3, covariance_type=kind, random_state=0, tol=1e-6).fit(data)
    assert online.score(data) == pytest.approx(best.score(data), abs=0.01)


def test_online_em_without_forgetting_is_exact_for_one_component():
    online = GaussianMixture(learning_decay=1)
    for batch in np.split(X, [7, 8, 200]):
        online = through_pickle(online.partial_fit(batch))
    assert_same_fit(online, GaussianMixture().fit(X))


@pytest.mark.parametrize("kind", KINDS)
def test_samples_follow_the_model(kind):
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    drawn, labels = model.sample(60_000)
    assert_allclose(np.bincount(labels) / len(labels), model.weights_, atol=0.01)
    for c, covariance in enumerate(matrices(kind, model.covariances_, 3, 3)):
        assert_allclose(drawn[labels == c].mean(axis=0), model.means_[c], atol=0.04)
        assert_allclose(np.cov(drawn[labels == c].T), covariance, atol=0.06)


def test_attributes_can_be_set_and_edited():
    fitted, built = GaussianMixture(3, random_state=0).fit(X.astype("f4")), GaussianMixture(3)
    fitted.means_[0] += 5
    for name in FITTED:
        setattr(built, name, getattr(fitted, name))
    assert_allclose(built.score_samples(X), fitted.score_samples(X), 1e-5)


def test_a_large_sample_repeats_no_draw_and_ignores_the_threads():
    model = GaussianMixture(2, random_state=0).fit(blobs(200, 4, 2)[0])
    one, three = (model.set_params(n_jobs=n).sample(140_000)[0] for n in (1, 3))
    assert_array_equal(one, three)
    assert len(np.unique(one)) == one.size


def test_threads_change_no_bit_and_memory_is_bounded():
    data, k = blobs(60_000, 4, 5)[0], 64
    one, three = (
        GaussianMixture(**from_start("full", data[:k], max_iter=2, n_jobs=n)) for n in (1, 3)
    )
    three.fit(data)
    # On one thread and after a first fit, neither timing nor imports have a part in the peak.
    tracemalloc.start()
    one.fit(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(one.covariances_, three.covariances_)
    assert peak < len(data) * k


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"n_components": 7}, X[:5], "n_components = 7"),
        ({}, X * [1, np.nan, 1], "Column 1 of X has no observed value"),
        ({}, np.where(np.arange(300)[:, None] == 0, np.inf, X), "infinity in row 0"),
        ({}, X * 1e200, "overflow"),
        ({"covariance_type": "round"}, X, "covariance_type"),
        ({"weights_init": [0.5]}, X, "weights_init: weights must be probabilities"),
        ({"means_init": [[0, 0]]}, X, r"means_init: .* shape of \(1, 3\)"),
        ({"precisions_init": [np.ones((3, 3)) * 2 - np.eye(3)]}, X, "positive-definite"),
        ({}, np.zeros((2, 300_000)), "Use 'diag'"),
    ],
)
def test_bad_input_is_named_and_leaves_the_earlier_fit(options, data, message):
    model = GaussianMixture().fit(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(data)
    assert_allclose(model.means_[0], X.mean(axis=0))


@pytest.mark.parametrize(("scale", "message"), [(1e150, "overflow"), (1e-170, "underflow")])
def test_scales_whose_squares_are_out_of_range_are_refused(scale, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(3).fit(X * scale)


@pytest.mark.parametrize("fitted", [False, True])
def test_sample_follows_covariances_that_are_set(fitted):
    model = GaussianMixture(random_state=0)
    if fitted:
        model.fit(X[:, :2])
    model.weights_, model.means_, model.covariances_ = [1], [[0, 0]], [[[100, 30], [30, 25]]]
    assert_allclose(np.cov(model.sample(20_000)[0].T), model.covariances_[0], 0.05)
