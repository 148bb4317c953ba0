import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture
from sklearn.metrics import adjusted_rand_score

from arrayclust._core.backend import to_host
from arrayclust.mixture import BayesianGaussianMixture
from tests.mixture.reference import KINDS, blobs, identity, with_gaps

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, LABELS = blobs(300, 3, 3, 5)


def fit(data=X, weights=None, **options):
    model = BayesianGaussianMixture(**{"n_components": 5, "random_state": 0} | options)
    return model.fit(data, sample_weight=weights)


def assert_as_scikit_learn(data, tolerance=1e-8, **options):
    options = {"n_components": 5, "random_state": 0, "max_iter": 12} | options
    ours, theirs = fit(data, **options), mixture.BayesianGaussianMixture(**options).fit(X)
    for name in (name for name in vars(theirs) if name.endswith("_")):
        own, wanted = getattr(ours, name), getattr(theirs, name)
        wanted = np.squeeze(wanted)  # its tied bounds are arrays of one number
        own = np.array(list(map(to_host, own)) if isinstance(own, tuple) else to_host(own))
        assert own.shape == np.shape(wanted), name
        assert_allclose(own, wanted, tolerance, tolerance, err_msg=name)
    assert_array_equal(to_host(ours.labels_), theirs.predict(X))
    assert_allclose(to_host(ours.predict_proba(data)), theirs.predict_proba(X), atol=tolerance)
    assert ours.score(data) == pytest.approx(theirs.score(X), tolerance)


@pytest.mark.parametrize("prior", ["dirichlet_process", "dirichlet_distribution"])
@pytest.mark.parametrize("kind", KINDS)
def test_results_are_those_of_scikit_learn(backend, kind, prior):
    options = {"covariance_type": kind, "weight_concentration_prior_type": prior}
    assert_as_scikit_learn(backend.put(X), reg_covar=1e-2, **options)


@pytest.mark.parametrize("method", ["kmeans", "k-means++", "random", "random_from_data"])
def test_default_starts_are_those_of_scikit_learn(method):
    assert_as_scikit_learn(X, 1e-3, init_params=method, n_init=2)


@pytest.mark.parametrize("kind", KINDS)
def test_given_priors_are_used_as_in_scikit_learn(kind):
    assert_as_scikit_learn(
        X,
        covariance_type=kind,
        reg_covar=0,
        weight_concentration_prior=30,
        mean_precision_prior=0.2,
        mean_prior=[1, 2, 3],
        degrees_of_freedom_prior=2.5,
        covariance_prior=3 * identity("full" if kind == "tied" else kind, 1, 3)[0],
    )


@pytest.mark.parametrize("kind", KINDS)
def test_weights_count_as_repeats(kind):
    weights = np.random.default_rng(0).integers(4, size=len(X))
    own, other = (
        fit(covariance_type=kind, max_iter=2, warm_start=True).fit(data, sample_weight=given)
        for data, given in [(X, weights), (X.repeat(weights, axis=0), None)]
    )
    assert_allclose(own.covariances_, other.covariances_, rtol=1e-8)
    assert_allclose(own.lower_bounds_, other.lower_bounds_, rtol=1e-10)


@pytest.mark.parametrize(("scale", "origin"), [(1e-9, 0), (1e9, 0), (1, 1.7e9)])
def test_origin_and_units_do_not_matter(scale, origin):
    assert_allclose(fit(X * scale + origin).covariances_ / scale**2, fit().covariances_, 1e-3, 1e-3)


def test_constant_and_dependent_columns_change_no_cluster():
    model = fit(np.column_stack([X, np.full(len(X), 7), X[:, 0] + X[:, 1]]), max_iter=300)
    assert model.converged_
    assert adjusted_rand_score(LABELS, model.labels_) > 0.95


@pytest.mark.parametrize("kind", KINDS)
def test_the_bound_rises_on_rows_with_gaps(kind):
    data = with_gaps(X, 0.1)
    model = fit(data, covariance_type=kind, reg_covar=0, max_iter=300)
    assert np.diff(model.lower_bounds_).min() > -1e-8
    assert adjusted_rand_score(LABELS, model.predict(data)) > 0.85


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_stored_model_continues_where_it_stopped(dtype):
    data = X.astype(dtype)
    model = pickle.loads(pickle.dumps(fit(data, max_iter=3, warm_start=True)))
    assert model.means_.dtype == dtype
    assert_allclose(model.fit(data).lower_bounds_, fit(data, max_iter=6).lower_bounds_[3:], 1e-12)


def test_dask_input_gives_the_same_fit():
    options = {"init_params": "random_from_data", "max_iter": 3}
    assert_allclose(fit(da.from_array(X, (110, 3)), **options).means_, fit(**options).means_)


@pytest.mark.parametrize(
    "options",
    [
        {"weight_concentration_prior_type": "flat"},
        {"weight_concentration_prior": 0},
        {"mean_precision_prior": -1},
        {"mean_prior": [0, 0]},
        {"degrees_of_freedom_prior": 2},
        {"covariance_prior": np.ones((3, 3)) * 2 - np.eye(3)},
        {"covariance_prior": [1, 0, 1], "covariance_type": "diag"},
        {"covariance_prior": [1, 1, 1], "covariance_type": "spherical"},
    ],
)
def test_bad_priors_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fit(**options)
