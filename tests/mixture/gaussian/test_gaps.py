import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from sklearn.metrics import adjusted_rand_score

from arrayclust import GaussianMixture
from arrayclust._core.backend import to_host
from arrayclust.mixture.gaussian.covariances import compact, has_matrices
from arrayclust.mixture.gaussian.starts import METHODS
from tests.mixture.reference import (
    KINDS,
    blobs,
    conditional,
    identity,
    log_densities,
    matrices,
    with_gaps,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

WHOLE, LABELS = blobs(150, 4, 3, 4)
X = with_gaps(WHOLE, 0.25)
X[0] = [np.nan, np.nan, 1, np.nan]
X = X[observed := ~np.isnan(X).all(axis=1)]
LABELS, WEIGHTS = LABELS[observed], np.random.default_rng(0).integers(4, size=len(X))


def from_start(kind, **options):
    start = {"means_init": WHOLE[:3], "precisions_init": identity(kind, 3, 4) / 9}
    return GaussianMixture(3, covariance_type=kind, reg_covar=0, tol=0, **start | options)


def naive_scores(kind, weights, means, covariances):
    return log_densities(X, means, matrices(kind, covariances, 3, 4)) + np.log(weights)


def naive_step(kind, weights, means, covariances):
    resp = softmax(naive_scores(kind, weights, means, covariances), axis=1) * WEIGHTS[:, None]
    new_means, own = np.empty((3, 4)), np.empty((3, 4, 4))
    for c, covariance in enumerate(matrices(kind, covariances, 3, 4)):
        rows, spreads = zip(*(conditional(x, means[c], covariance) for x in X), strict=True)
        new_means[c] = np.average(rows, 0, resp[:, c])
        own[c] = np.cov(rows, rowvar=False, bias=True, aweights=resp[:, c])
        own[c] += np.average(spreads, 0, resp[:, c])
    own, counts = own if has_matrices(kind) else own.diagonal(0, 1, 2), resp.sum(axis=0)
    return counts / counts.sum(), new_means, compact(kind, own, counts)


@pytest.mark.parametrize("kind", KINDS)
def test_fit_and_predictions_match_naive_em(backend, kind):
    wanted = np.full(3, 1 / 3), WHOLE[:3], 9 * identity(kind, 3, 4)
    for _ in range(2):
        wanted = naive_step(kind, *wanted)
    data, weights = backend.put(X), backend.put(WEIGHTS)
    model = from_start(kind, max_iter=2).fit(data, sample_weight=weights)
    for own, values in zip([model.weights_, model.means_, model.covariances_], wanted, strict=True):
        assert_allclose(to_host(own), values, rtol=1e-9)
    scores = naive_scores(kind, *wanted)
    assert_array_equal(to_host(model.labels_), scores.argmax(axis=1))
    assert_array_equal(to_host(model.predict(data)), scores.argmax(axis=1))
    assert_allclose(to_host(model.predict_proba(data)), softmax(scores, axis=1), atol=1e-9)
    assert_allclose(to_host(model.score_samples(data)), logsumexp(scores, axis=1), rtol=1e-9)
    mean = np.average(logsumexp(scores, axis=1), weights=WEIGHTS)
    assert model.score(data, sample_weight=weights) == pytest.approx(mean)


@pytest.mark.parametrize("method", METHODS)
def test_every_start_works_and_the_likelihood_rises(backend, method):
    model = GaussianMixture(3, init_params=method, n_init=2, max_iter=8, random_state=0)
    assert np.diff(model.fit(backend.put(X)).lower_bounds_).min() > -1e-6


@pytest.mark.parametrize(("kind", "n"), [*((kind, 600) for kind in KINDS), ("diag", 20_000)])
def test_the_clusters_are_found_when_no_row_is_complete(kind, n):
    data, labels = blobs(n, 20, 6, 2)
    data = with_gaps(data, 0.4).astype(np.float32)
    data[np.arange(n), np.arange(n) % 20] = np.nan
    model = GaussianMixture(6, covariance_type=kind, n_init=3, random_state=0).fit(data)
    assert adjusted_rand_score(labels, model.labels_) > 0.97


@pytest.mark.parametrize("data", [X, WHOLE])
@pytest.mark.parametrize("kind", KINDS)
def test_rows_with_nothing_observed_are_no_evidence(kind, data):
    padded = np.insert(data, [0, 0, 70], np.nan, axis=0)
    own, other = (
        GaussianMixture(3, covariance_type=kind, random_state=0).fit(rows)
        for rows in (padded, data)
    )
    assert_allclose(own.covariances_, other.covariances_, rtol=1e-9)
    assert own.bic(padded) == pytest.approx(other.bic(data))
    assert_allclose(own.predict_proba(padded[:1])[0], own.weights_)
    assert_allclose(own.score_samples(padded[:1]), 0, atol=1e-12)
    own.partial_fit(padded[:2]).partial_fit(padded[:40])
    assert_allclose(own.means_, other.partial_fit(data[:38]).means_, rtol=1e-9)


def test_a_batch_may_lack_a_column():
    model = GaussianMixture(3, covariance_type="diag", random_state=0).fit(X)
    before = model.means_
    model.partial_fit(np.where([True, False, False, False], np.nan, X + 0.1))
    assert_allclose(model.means_[:, 0], before[:, 0])
    assert (model.means_[:, 1:] != before[:, 1:]).all()


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_origin_and_units_do_not_matter(kind):
    near, far = (
        GaussianMixture(3, covariance_type=kind, random_state=0).fit(data)
        for data in (X, 1e-9 * X + 1e-2)
    )
    assert_allclose(far.covariances_ * 1e18, near.covariances_, atol=1e-4)


def test_constant_and_nearly_empty_columns_are_held_by_the_floor():
    lone = np.where(np.arange(len(X)) == 5, 2.0, np.nan)
    data = np.column_stack([X, 0 * X[:, 0] + 7, lone, X[:, 0] + X[:, 1]])
    model = GaussianMixture(3, random_state=0).fit(data)
    assert_allclose(model.means_[:, 4:6], [[7, 2]] * 3)
    assert adjusted_rand_score(LABELS, model.labels_) > 0.8


def test_nulls_masks_and_dask_chunks_are_gaps():
    frame = pd.DataFrame(X, columns=list("abcd"))
    wanted = GaussianMixture(3, random_state=0).fit(X, sample_weight=WEIGHTS)
    for data in (
        frame.convert_dtypes(),
        pl.DataFrame(X, orient="row").fill_nan(None),
        np.ma.masked_invalid(X),
        da.from_array(X, (40, 2)),
    ):
        model = GaussianMixture(3, random_state=0).fit(data, sample_weight=WEIGHTS)
        assert_allclose(model.means_, wanted.means_, rtol=1e-9)
        assert_array_equal(np.asarray(model.labels_), wanted.labels_)
        assert_allclose(np.asarray(model.score_samples(data)), wanted.score_samples(X), rtol=1e-9)


def test_bits_do_not_depend_on_the_threads():
    data = with_gaps(blobs(9000, 12, 5)[0], 0.3)
    one, three = (GaussianMixture(5, random_state=0, n_jobs=n).fit(data) for n in (1, 3))
    assert_array_equal(one.covariances_, three.covariances_)


def test_refusals_name_their_cause():
    with pytest.raises(ValueError, match="Column 'c' of X has no observed value"):
        GaussianMixture().fit(pd.DataFrame(X, columns=list("abcd")).assign(c=np.nan))
    with pytest.raises(ValueError, match="Column 1 of X has no observed value"):
        GaussianMixture().fit(X, sample_weight=np.isnan(X[:, 1]))
    with pytest.raises(ValueError, match="n_samples = 2 of positive weight and with an observed"):
        GaussianMixture(3).fit([[1], [2], [np.nan]])
    data, model = np.vstack([X, [0, 0, np.inf, 0]]), GaussianMixture().fit(X)
    for method in (model.fit, model.partial_fit, model.predict, model.score):
        with pytest.raises(ValueError, match=f"infinity in row {len(X)}, column 2"):
            method(data)
