"""NaN is marginalized exactly, in every sequence model."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import multinomial, poisson
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from arrayclust._core.backend import to_host
from arrayclust.mixture import (
    GMMHMM,
    CategoricalHMM,
    GaussianHMM,
    MultinomialHMM,
    PoissonHMM,
    SequenceMixture,
)
from arrayclust.mixture.hmm.kernels import BATCH_CELLS
from tests.mixture.hmm.test_estimators import categorical, gaussian
from tests.mixture.hmm.test_families import started
from tests.mixture.reference import KINDS, log_densities, matrices, smooth_in_logs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MODELS = {
    **{kind: lambda kind=kind: gaussian(kind, covars_prior=0) for kind in KINDS},
    **{
        f"gmm-{kind}": lambda kind=kind: started(GMMHMM, n_mix=3, covariance_type=kind)
        for kind in KINDS
    },
    "categorical": categorical,
    "poisson": lambda: started(PoissonHMM),
    "multinomial": lambda: started(MultinomialHMM, n_trials=12),
    "any-total": lambda: started(MultinomialHMM),
}


def sampled(name, n):
    X, states = MODELS["multinomial" if name == "any-total" else name]().sample(n, random_state=0)
    gaps = np.random.default_rng(0).random(X.shape) < 0.2
    gaps[[0, 7, 8, -1]] = True
    return np.where(gaps, np.nan, X), states


def marginal(model, state, x):
    seen = ~np.isnan(x)
    if not seen.any():
        return 0.0
    if isinstance(model, GaussianHMM):
        return log_densities(x[None], model.means_[[state]], model.covars_[[state]]).item()
    if isinstance(model, GMMHMM):
        covariances = matrices(model.covariance_type, model.covars_[state], 3, 2)
        scores = log_densities(x[None], model.means_[state], covariances)[0]
        return logsumexp(scores, b=model.weights_[state])
    if isinstance(model, PoissonHMM):
        return poisson.logpmf(x[seen], model.lambdas_[state, seen]).sum()
    p, x = model.emissionprob_[state], x[seen]
    if isinstance(model, CategoricalHMM):
        return np.log(p[int(x[0])])
    if model.n_trials is None or seen.all():
        return multinomial.logpmf(x, x.sum(), p[seen] / p[seen].sum()) if x.sum() else 0.0
    return multinomial.logpmf([*x, 12 - x.sum()], 12, [*p[seen], p[~seen].sum()])


@pytest.mark.parametrize("name", MODELS)
def test_inference_matches_the_marginal_densities(backend, force, name):
    force(BATCH_CELLS, 60)
    X = sampled(name, 150)[0]
    model, X = MODELS[name]().fit(X), X[:30]
    scores = np.array([[marginal(model, s, x) for s in range(model.n_components)] for x in X])
    total, filtered, smoothed, _, best = smooth_in_logs(model.startprob_, model.transmat_, scores)
    twice, lengths = backend.put(np.vstack([X, X])), [30, 30]
    assert_allclose(to_host(model.score_sequences(twice, lengths)), total)
    assert_allclose(to_host(model.predict_proba(twice, lengths))[30:], smoothed, atol=1e-9)
    assert_allclose(to_host(model.filter_proba(twice, lengths))[30:], filtered, atol=1e-9)
    assert model.decode(twice, lengths)[0] == pytest.approx(2 * best)
    assert model.bic(np.vstack([X, X[:3] * np.nan])) == pytest.approx(model.bic(X))
    fits = (MODELS[name]().fit(data, lengths) for data in (twice, to_host(twice)))
    assert_allclose(*(fit.log_likelihoods_ for fit in fits), 1e-6)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "gmm-spherical"])
def test_learning_climbs_to_a_maximum_of_the_marginal_likelihood(name):
    X, rng = sampled(name, 400)[0], np.random.default_rng(0)
    model = MODELS[name]().set_params(n_iter=500, tol=1e-8).fit(X)
    assert np.diff(model.log_likelihoods_).min() > -1e-8
    top = model.score(X)
    for attribute in ("means_", "covars_", "lambdas_", "emissionprob_"):
        if (value := getattr(model, attribute, None)) is not None:
            slant = rng.normal(size=value.shape) if attribute != "covars_" else 1.0
            for step in (-1e-3, 1e-3):
                moved = value * (1 + step * slant)
                if attribute == "emissionprob_":
                    moved /= moved.sum(axis=1, keepdims=True)
                setattr(model, attribute, moved)
                assert model.score(X) < top
            setattr(model, attribute, value)


@pytest.mark.parametrize(
    "name", ["full", "diag", "gmm-diag", "categorical", "poisson", "any-total"]
)
def test_default_starts_work_with_gaps(name):
    X, truth = sampled(name, 800)[0], MODELS[name]()
    model = clone(truth).set_params(init_params="stmcwel", n_iter=1000, tol=1e-2, random_state=0)
    assert model.fit(X).score(X) > truth.score(X)
    assert_array_equal(model.labels_, model.predict(X))


def test_a_sensor_may_be_absent_from_whole_sequences():
    X = np.split(gaussian("full").sample(600, random_state=0)[0], 6)
    for sequence in X[:4]:
        sequence[:, 1] = np.nan
    model = GaussianHMM(3, "full", random_state=0).fit(X)
    assert model.score(X) > gaussian("full").score(X)


@pytest.mark.parametrize(
    "hold", [list, pl.Series, lambda X: pd.Series(X, dtype="Int64"), lambda X: [X], np.array]
)
def test_missing_symbols_as_users_hold_them(hold):
    symbols = [None, 0, 0, 1, None, 2, 2, None]
    wanted = CategoricalHMM(2, random_state=0).fit(np.array(symbols, float))
    model = CategoricalHMM(2, random_state=0).fit(hold(symbols))
    assert model.emissionprob_.shape == (2, 3)
    assert_array_equal(model.emissionprob_, wanted.emissionprob_)


@pytest.mark.parametrize("model", [CategoricalHMM(), SequenceMixture(1), GaussianHMM()])
def test_nothing_but_gaps_cannot_be_fitted(model):
    with pytest.raises(ValueError, match=r"nothing but gaps|no observed value"):
        model.fit(np.full((4, 1), np.nan))


@pytest.mark.parametrize("cls", [GaussianHMM, GMMHMM, PoissonHMM, MultinomialHMM])
@pytest.mark.parametrize("n", [5, 500])  # a long sequence of small counts is held as symbols
def test_a_column_seen_only_without_weight_is_refused(cls, n):
    seen = pd.DataFrame(np.random.default_rng(0).integers(3, size=(n, 2)), columns=["a", "b"])
    X = [seen, *3 * [seen.assign(b=np.nan)]]
    with pytest.raises(ValueError, match="Column 'b' of X has no observed value"):
        cls(2).fit(X, sequence_weight=[0, 1, 1, 1])
    with pytest.raises(ValueError, match="Column 'b' of X has no observed value"):
        SequenceMixture(2, component=cls(2)).fit(X, sample_weight=[0, 1, 1, 1])


def test_a_chain_sums_over_all_that_its_gaps_may_hide():
    X = [["a", None, None, "b", "b"], [np.nan, "c", "a", pd.NA], ["b", "a", None, "c"], [None]]
    model = SequenceMixture(1, smoothing=1e-3, tol=1e-13, max_iter=9999, random_state=0).fit(X)
    assert model.symbols_.tolist() == ["a", "b", "c"]
    table, counts = np.vstack([model.transmat_[0], model.startprob_]), np.full((4, 3), 1e-3 / 3)
    for sequence, score in zip(X, model.score_samples(X), strict=True):
        options = (["abc".index(s)] if isinstance(s, str) else range(3) for s in sequence)
        paths = np.array(list(product([3], *options)))
        odds = table[paths[:, :-1], paths[:, 1:]].prod(axis=1)
        assert score == pytest.approx(np.log(odds.sum()), abs=1e-12)
        seen = np.flatnonzero([isinstance(s, str) for s in sequence]).max(initial=-1) + 1
        np.add.at(counts, (paths[:, :seen], paths[:, 1 : seen + 1]), odds[:, None] / odds.sum())
    assert_allclose(table, counts / counts.sum(axis=1, keepdims=True), atol=1e-5)
    assert_allclose(model.predict_proba([[None, None]]), [model.weights_])


@pytest.mark.parametrize("component", [None, CategoricalHMM(3), GaussianHMM(3)])
def test_sequences_are_clustered_across_their_gaps(component):
    rng, kinds = np.random.default_rng(0), np.arange(20) % 2
    X = (rng.integers(3, size=(20, 1)) + (1 + kinds[:, None]) * np.arange(40)) % 3.0
    if component is None:
        X[:, 1::2] = np.nan  # no transition is seen
    X[rng.random(X.shape) < 0.2] = np.nan
    if isinstance(component, GaussianHMM):
        X = rng.normal(X, 0.1)[..., None]
    model = SequenceMixture(2, component=component, n_init=2, random_state=0).fit(X)
    assert adjusted_rand_score(kinds, model.labels_) == 1
