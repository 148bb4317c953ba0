from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from arrayclust import CategoricalHMM, GaussianHMM, SequenceMixture
from arrayclust._core.backend import backend_of, to_host
from tests.contract import through_pickle

PAGES = np.array(["cart", "input_device", "news", "shop", "sport"])


def walks(count, k=3, seed=0):
    """Walks that visit all pages equally often, and differ only in their order."""
    rng = np.random.default_rng(seed)
    labels, paths = rng.integers(k, size=count), []
    for label in labels:
        n = rng.integers(15, 30)
        strides = np.where(rng.random(n) < 0.8, label + 1, rng.integers(5, size=n))
        paths.append((rng.integers(5) + strides.cumsum()) % 5)
    return paths, labels


PATHS, TRUTH = walks(90)
VISITS = [PAGES[path].tolist() for path in PATHS]


@pytest.fixture(scope="module")
def chains():
    return SequenceMixture(3, random_state=0).fit(VISITS)


def test_chains_find_clusters_that_differ_only_in_order(chains):
    assert adjusted_rand_score(chains.labels_, TRUTH) == 1
    assert chains.converged_
    assert_array_equal(chains.symbols_, PAGES)
    assert chains.score(VISITS) == pytest.approx(chains.log_likelihoods_[-1])
    criteria = [SequenceMixture(k, random_state=0).fit(VISITS).bic(VISITS) for k in (2, 4)]
    assert chains.bic(VISITS) < min(criteria)


def test_short_walks_over_many_symbols():
    rng = np.random.default_rng(0)
    thresholds = rng.dirichlet(np.full(200, 0.05), (4, 200)).cumsum(axis=2)[:, :, :-1]
    labels, steps = rng.integers(4, size=3000), [rng.integers(200, size=3000)]
    for _ in range(14):
        steps.append((thresholds[labels, steps[-1]] < rng.random((3000, 1))).sum(axis=1))
    found = SequenceMixture(4, random_state=0).fit_predict(np.transpose(steps))
    assert adjusted_rand_score(found, labels) > 0.95


def test_chain_scores_follow_the_definition(chains):
    joint = np.log(chains.weights_ * chains.startprob_[:, [path[0] for path in PATHS]].T)
    for own, path in zip(joint, PATHS, strict=True):
        own += sum(np.log(chains.transmat_[:, a, b]) for a, b in pairwise(path))
    copy = through_pickle(chains)
    assert_allclose(copy.score_samples(VISITS), logsumexp(joint, axis=1))
    assert_allclose(copy.predict_proba(VISITS), softmax(joint, axis=1))
    assert copy.aic(VISITS) == pytest.approx(2 * (3 * 24 + 2) - 2 * logsumexp(joint, axis=1).sum())


def test_one_chain_is_the_smoothed_counts():
    model = SequenceMixture(1, smoothing=2).fit(["aab", "b", "ab"], sample_weight=[1, 1, 2])
    assert_allclose(model.startprob_[0], [4 / 6, 2 / 6])
    assert_allclose(model.transmat_[0], [[2 / 6, 4 / 6], [0.5, 0.5]])


def test_a_new_symbol_is_no_evidence(chains):
    assert_allclose(chains.predict_proba([["help"], ["zoo", "blog"]]), [chains.weights_] * 2)
    assert_allclose(chains.score_samples([[*VISITS[0], "help"]]), chains.score_samples(VISITS[:1]))


def test_weightless_sequences_affect_nothing(chains):
    weights = np.append(0, np.ones(90))
    model = SequenceMixture(3, random_state=0).fit([["spam"] * 9, *VISITS], sample_weight=weights)
    assert_array_equal(model.transmat_, chains.transmat_)
    assert_array_equal(model.labels_[1:], chains.labels_)


@pytest.mark.parametrize(
    ("data", "lengths"),
    [
        (PATHS, None),
        (["".join("abcde"[page] for page in path) for path in PATHS], None),
        (pd.Series(VISITS), None),
        (pl.Series(VISITS), None),
        (pd.Series(np.concatenate(VISITS)), [len(path) for path in PATHS]),
        (pd.DataFrame({"page": np.concatenate(VISITS)}), [len(path) for path in PATHS]),
        (np.concatenate(PATHS) * 10**15, [len(path) for path in PATHS]),
    ],
)
def test_sequences_as_users_hold_them(chains, data, lengths):
    model = SequenceMixture(3, random_state=0).fit(data, lengths=lengths)
    assert_array_equal(model.transmat_, chains.transmat_)
    assert_array_equal(model.predict(data, lengths), chains.labels_)


def regimes(count, n):
    """Two clusters with the same two levels: one lingers, and one alternates."""
    rng, labels = np.random.default_rng(0), np.arange(count) % 2
    switches = rng.random((count, n)) < np.where(labels, 0.9, 0.1)[:, None]
    levels = switches.cumsum(axis=1) % 2
    return 5 * levels[:, :, None] + rng.standard_normal((count, n, 1)), levels, labels


def test_gaussian_components():
    data, _, labels = regimes(40, 30)
    model = SequenceMixture(component=GaussianHMM(2), random_state=0, n_init=2).fit(data)
    assert adjusted_rand_score(model.labels_, labels) == 1
    stays = sorted(part.transmat_.trace() / 2 for part in model.components_)
    assert_allclose(stays, [0.1, 0.9], atol=0.05)
    scores = np.column_stack([part.score_sequences(data) for part in model.components_])
    wanted = logsumexp(scores + np.log(model.weights_), axis=1)
    assert_allclose(through_pickle(model).score_samples(data), wanted)


def test_equally_long_flat_items_are_sequences():
    data, _, labels = regimes(40, 30)
    model = SequenceMixture(component=GaussianHMM(2), random_state=0, n_init=1)
    assert adjusted_rand_score(model.fit_predict(list(data[:, :, 0])), labels) == 1
    assert_array_equal(model.predict(data[:, :, 0].tolist()), model.labels_)


def test_symbols_of_different_clusters_may_meet_in_a_new_sequence():
    model = SequenceMixture(component=CategoricalHMM(2), random_state=0, n_init=1)
    model.fit(["ab" * 30, "ba" * 30, "cd" * 30, "dc" * 30])
    assert model.predict(["ababababc"]) == model.labels_[0]


def test_each_cluster_gets_states_of_its_own():
    data, _, labels = regimes(40, 30)
    data = data + 100 * labels[:, None, None]
    model = SequenceMixture(component=GaussianHMM(2), random_state=0, n_init=1).fit(list(data))
    means = np.sort(np.concatenate([part.means_ for part in model.components_]).ravel())
    assert_allclose(means, [0, 5, 100, 105], atol=0.2)


def test_categorical_components():
    _, levels, labels = regimes(40, 40)
    words = np.array(["a", "b", "c", "d"])[2 * levels + (np.arange(40) % 3 == 0)]
    model = SequenceMixture(component=CategoricalHMM(2), random_state=0).fit(words)
    assert adjusted_rand_score(model.labels_, labels) == 1
    assert_allclose(model.score_samples([[*words[0], "z"]]), model.score_samples(words[:1]))


@pytest.mark.parametrize("component", [None, GaussianHMM(1)])
def test_every_backend(backend, component):
    data = np.array([[0, 1, 0, 1, 1], [0, 1, 0, 0, 1], [5, 6, 6, 5, 6], [5, 6, 5, 5, 6]])[
        :, :, None
    ]
    model = SequenceMixture(component=component, random_state=0, n_init=1).fit(backend.put(data))
    assert backend_of(model.labels_) == backend
    assert adjusted_rand_score(to_host(model.predict(backend.put(data))), [0, 0, 1, 1]) == 1


def test_running_out_of_steps_is_reported():
    with pytest.warns(ConvergenceWarning):
        assert not SequenceMixture(3, max_iter=1, tol=0).fit(VISITS).converged_


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"n_clusters": 4}, VISITS[:3], "n_clusters=4"),
        ({}, [["a"], []], "Sequence 1 of X is empty"),
        ({}, [["a", 2.5], ["b"]], "2.5, at step 1"),
        ({}, [[1, np.inf], [2]], "infinity"),
        ({}, [1, 2, 3], "list of them"),
        ({}, np.zeros((4, 5, 2)), "component=GaussianHMM"),
        ({"component": "hmm"}, VISITS, "component"),
        ({"smoothing": 0}, VISITS, "smoothing"),
        ({}, np.arange(400_000).reshape(2, -1), "Merge rare symbols"),
    ],
)
def test_bad_input_is_named(options, data, message):
    with pytest.raises(ValueError, match=message):
        SequenceMixture(**options).fit(data)


def test_lengths_may_come_second_as_for_a_hidden_markov_model():
    pages = pd.Series(["input_device", "shop", "cart", "news", "sport", "news"])
    model = SequenceMixture(random_state=0)
    assert len(model.fit_predict(pages, [3, 3])) == 2
    assert_array_equal(model.symbols_, PAGES)
    assert model.score(pages, [3, 3]) == model.score(pages, lengths=[3, 3])


def test_what_would_be_misread_is_refused():
    model = SequenceMixture().fit([["input_device", "shop"], ["news"]])
    with pytest.raises(ValueError, match="symbols are words"):
        model.predict(["input_device", "shop"])
    with pytest.raises(ValueError, match="not a str"):
        model.predict("input_device")
    with pytest.raises(ValueError, match="rounded"):
        model.fit([[2**63 + 1, 2**63 + 2], [5]])
    left_to_right = CategoricalHMM(2, init_params="se")
    left_to_right.transmat_ = [[0.5, 0.5], [0, 1]]
    with pytest.raises(ValueError, match="cannot be kept"):
        SequenceMixture(component=left_to_right).fit(["ab", "cd"])


def test_too_many_memberships_are_refused_at_once():
    with pytest.raises(ValueError, match="each sequence in each cluster"):
        SequenceMixture(500_000).fit(np.zeros((500_000, 2), int))
