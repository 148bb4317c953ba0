"""PoissonHMM, MultinomialHMM, GMMHMM and emissions of the user's own."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hmmlearn import hmm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import poisson
from sklearn.metrics import adjusted_rand_score

from arrayclust import mixture
from arrayclust._core.backend import backend_of, to_host
from arrayclust.mixture import (
    GMMHMM,
    BaseHMM,
    GaussianHMM,
    MultinomialHMM,
    PoissonHMM,
    SequenceMixture,
)
from arrayclust.mixture.hmm import count_hmms
from arrayclust.mixture.hmm.kernels import BATCH_CELLS
from tests.contract import through_pickle
from tests.mixture.reference import KINDS, identity, lingering

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RATES = np.array([[1.0, 6, 3], [7, 2, 1]])
MEANS = np.array([[[0.0, 0], [8, 8], [0, 16]], [[8, 0], [0, 8], [8, 16]]])
LENGTHS = [30, 1, 49]
LEARNT = "startprob_", "transmat_", "lambdas_", "emissionprob_", "weights_", "means_", "covars_"


def started(cls, **options):
    model = cls(2, **{"init_params": "", "tol": -np.inf, "n_iter": 3} | options)
    model.startprob_, model.transmat_ = np.array([0.6, 0.4]), np.array([[0.9, 0.1], [0.2, 0.8]])
    if "Multinomial" in cls.__name__:
        model.emissionprob_ = RATES / 10
    elif "Poisson" in cls.__name__:
        model.lambdas_ = RATES.copy()
    else:
        model.weights_, model.means_ = np.array([[0.3, 0.3, 0.4], [0.5, 0.25, 0.25]]), MEANS.copy()
        model.covars_ = np.array([identity(model.covariance_type, 3, 2)] * 2) * 4
    return model


def gmm(kind, **options):
    return "GMMHMM", {"n_mix": 3, "covariance_type": kind} | options


PULLED = {"weights_prior": 2, "means_prior": 1.0, "means_weight": 0.5, "covars_weight": 3}
FAMILIES = [
    ("PoissonHMM", {}),
    ("PoissonHMM", {"lambdas_prior": 20, "lambdas_weight": 5}),
    ("MultinomialHMM", {"n_trials": 9}),
    *map(gmm, KINDS),
    *(gmm(kind, covars_prior=np.eye(2), **PULLED) for kind in ("full", "tied")),
    *(gmm(kind, covars_prior=2, **PULLED) for kind in ("diag", "spherical")),
    gmm("full", params="c"),
]


@pytest.mark.parametrize(("name", "options"), FAMILIES)
def test_steps_match_hmmlearn(backend, force, monkeypatch, name, options):
    # Its k-means runs are slow, and their result is not used.
    monkeypatch.setattr(hmm.GMMHMM, "_init", hmm.BaseHMM._init)
    force(BATCH_CELLS, 100)
    ours, theirs = (started(getattr(library, name), **options) for library in (mixture, hmm))
    X = ours.sample(80, random_state=0)[0]
    ours.fit(backend.put(X), LENGTHS)
    theirs.fit(X, LENGTHS)
    for attribute in LEARNT:
        if hasattr(theirs, attribute):
            found = getattr(ours, attribute)
            assert backend_of(found) == backend
            assert_allclose(to_host(found), getattr(theirs, attribute), 1e-7, 1e-9)
    assert_allclose(ours.monitor_.history, theirs.monitor_.history)
    ours = through_pickle(ours)
    for method in ("score", "predict", "predict_proba"):
        found = getattr(ours, method)(X, LENGTHS)
        assert_allclose(found, getattr(theirs, method)(X, LENGTHS), 1e-6, 1e-8)
    # hmmlearn counts the weights of one state only.
    uncounted = 2 * (name == "GMMHMM")
    if "params" not in options:
        assert ours.aic(X, LENGTHS) == pytest.approx(theirs.aic(X, LENGTHS) + 2 * uncounted)


@pytest.mark.parametrize(("name", "options"), [FAMILIES[0], FAMILIES[2], gmm("diag"), gmm("tied")])
def test_default_starts_reach_the_model_that_made_the_data(name, options):
    truth = started(getattr(mixture, name), **options)
    truth.transmat_ = np.array([[0.97, 0.03], [0.03, 0.97]])
    if name == "GMMHMM":
        truth.covars_ /= 4
    X, states = truth.sample(1500, random_state=0)
    model = getattr(mixture, name)(2, random_state=0, **options).fit(X)
    assert model.converged_
    assert model.score(X) > truth.score(X)
    assert adjusted_rand_score(states, model.labels_) > 0.95


@pytest.mark.parametrize(("name", "options"), [FAMILIES[0], FAMILIES[2], gmm("full")])
def test_a_sequence_weight_is_a_number_of_copies(name, options):
    weighted, repeated = (started(getattr(mixture, name), **options) for _ in range(2))
    a, b, c = np.split(weighted.sample(300, random_state=0)[0], 3)
    weighted.fit([a, b, c], sequence_weight=[2, 0, 1])
    assert_allclose(weighted.log_likelihoods_, repeated.fit([a, a, c]).log_likelihoods_)


@pytest.mark.parametrize("share", [0, 0.2])
def test_counts_from_a_small_alphabet_give_the_same_fit(backend, monkeypatch, share):
    rng = np.random.default_rng(0)
    X = rng.poisson(RATES[np.arange(400) // 20 % 2, :2] / 3).astype(float)
    X[rng.random(X.shape) < share] = np.nan
    model, lengths = PoissonHMM(2, n_iter=3, random_state=0), [20] * 20
    assert model._sequences(X, lengths, fit=True).alphabet is not None
    by_symbol = model.fit(backend.put(X), lengths).log_likelihoods_
    monkeypatch.setattr(count_hmms, "as_symbols", lambda counts, gaps: None)
    assert_allclose(by_symbol, model.fit(X, lengths).log_likelihoods_)


def test_zero_rates_are_exact_but_never_learnt():
    model = started(PoissonHMM)
    model.lambdas_[0, 0] = 0
    assert model.predict_proba([[1, 6, 3]])[0, 0] == 0
    assert model.fit([[0, 5, 2], [6, 1, 1]] * 5).lambdas_[0, 0] == 0
    quiet = PoissonHMM(2, random_state=0).fit([[0, 1]] * 30 + [[0, 9]] * 30)
    assert_array_equal(quiet.predict([[1, 1], [2, 9]]), quiet.labels_[[0, -1]])


def test_multinomial_totals_may_differ_between_steps_and_calls():
    model = MultinomialHMM(2, random_state=0).fit([[9, 1]] * 5 + [[2, 8]] * 5)
    assert (model.n_trials, model.n_trials_) == (None, 10)
    assert_array_equal(model.predict([[80, 9], [0, 0], [1, 30]])[::2], model.labels_[[0, -1]])
    assert_array_equal(model.sample(4)[0].sum(axis=1), 10)
    with pytest.raises(ValueError, match="single n_trials"):
        model.fit([[9, 1], [1, 3]]).sample()


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (PoissonHMM(), [[1], [2.5]], "row 1, column 0 has 2.5"),
        (PoissonHMM(), [[1], [-9999]], "Negative values.*as NaN"),
        (PoissonHMM(), [[1], [np.inf]], "infinity in row 1"),
        (PoissonHMM(lambdas_prior=-1), [[1]], "lambdas_prior"),
        (PoissonHMM(), pd.DataFrame({"a": [1, 2], "b": np.nan}), "Column 'b'"),
        (MultinomialHMM(2), [[0], [1], [2]], "CategoricalHMM"),
        (MultinomialHMM(1, 3), [[1, 2], [1, 1]], "row 1 has 2"),
        (MultinomialHMM(1, 3), [[1, 2], [4, np.nan]], "row 1 has 4"),
        (started(PoissonHMM), [[1], [2]], "lambdas_"),
        (GMMHMM(n_mix=0), [[1.0]], "n_mix"),
        (started(GMMHMM, n_mix=2), [[1.0, 2], [3, 4]], "weights_"),
    ],
)
def test_refusals_name_the_cause(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X)


class OwnPoissonHMM(BaseHMM):
    def log_emissions(self, X):
        return poisson.logpmf(X[:, None, :], self.lambdas_).sum(axis=2)

    def fit_emissions(self, X, weights):
        self.lambdas_ = weights.T @ X / weights.sum(axis=0)[:, None]

    def sample_emissions(self, states, rng):
        return rng.poisson(self.lambdas_[states])


def test_own_emissions_learn_as_built_in_ones(backend, force):
    force(BATCH_CELLS, 100)
    own, ours = started(OwnPoissonHMM), started(PoissonHMM)
    X = own.sample(80, random_state=0)[0].astype(float)
    assert_array_equal(X, ours.sample(80, random_state=0)[0])
    X[[0, 30, 41, 42]] = np.nan
    own = pickle.loads(pickle.dumps(own.fit(backend.put(X), LENGTHS)))
    assert_allclose(own.lambdas_, ours.fit(X, LENGTHS).lambdas_)
    assert own.bic(X, LENGTHS) == pytest.approx(ours.bic(X, LENGTHS))


@pytest.mark.parametrize("cls", [OwnPoissonHMM, PoissonHMM])
@pytest.mark.parametrize("first", [0, 1])
def test_starts_number_the_states_to_suit_a_given_chain(cls, first):
    states = lingering(600, 2)
    X = np.random.default_rng(0).poisson(RATES[states])
    model = cls(2, init_params="tel", random_state=0)
    model.startprob_ = np.eye(2)[first]
    assert (model.fit(X).labels_ == states ^ first).mean() > 0.99


@pytest.mark.parametrize(
    "component", [OwnPoissonHMM(2), PoissonHMM(2), MultinomialHMM(2), GMMHMM(2)]
)
def test_each_family_can_be_a_mixture_component(component):
    rng, kinds = np.random.default_rng(0), np.arange(12) % 2
    X = [rng.poisson(9 * np.roll(RATES, kind, 1)[np.arange(40) // 10 % 2]) for kind in kinds]
    model = SequenceMixture(2, component=component, n_init=1, random_state=0).fit(X)
    assert adjusted_rand_score(kinds, model.predict(X)) == 1


@pytest.mark.parametrize(
    ("parent", "hook"),
    [
        (GaussianHMM, "_compute_log_likelihood"),
        (PoissonHMM, "_do_mstep"),
        (GaussianHMM, "log_emissions"),
        (OwnPoissonHMM, "_init"),
    ],
)
def test_hooks_that_would_never_be_called_are_refused(parent, hook):
    with pytest.raises(TypeError, match=f"{hook}.*BaseHMM"):
        type("Mine", (parent,), {hook: print})().fit([[1], [2]])
    model = parent().fit([[1], [2]])
    setattr(model, hook, print)
    with pytest.raises(TypeError, match=hook):
        model.predict([[1]])


def test_faults_of_own_emissions_are_named():
    with pytest.raises(ValueError, match="log_emissions returned nan"):
        started(OwnPoissonHMM).score(np.array([[1, np.nan, 2]]))
    with pytest.raises(ValueError, match=r"shape \(1, 2\)"):
        started(type("Poisson", (BaseHMM,), {"log_emissions": lambda _, X: X})).score([[1]])
    with pytest.raises(NotImplementedError, match="fit_emissions"):
        BaseHMM().fit([[1]])
