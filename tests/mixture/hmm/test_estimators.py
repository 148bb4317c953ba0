import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hmmlearn import hmm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from arrayclust import CategoricalHMM, GaussianHMM
from arrayclust._core.backend import backend_of, to_host
from arrayclust.mixture.hmm.kernels import BATCH_CELLS
from benchmarks.suites.hmm import weather
from tests.contract import CONTAINERS, through_pickle
from tests.mixture.reference import KINDS, identity

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

START, TRANSITIONS = [0.5, 0.3, 0.2], [[0.8, 0.1, 0.1], [0.2, 0.7, 0.1], [0.1, 0.3, 0.6]]
MEANS = np.array([[0.0, 0], [5, 1], [1, 6]])
SYMBOLS = [[0.7, 0.1, 0.1, 0.1], [0.05, 0.8, 0.1, 0.05], [0.1, 0.1, 0.3, 0.5]]
LENGTHS = [20, 1, 30, 9]


def gaussian(kind="diag", cls=GaussianHMM, **options):
    model = cls(3, kind, **{"init_params": "", "tol": -np.inf, "n_iter": 3} | options)
    model.startprob_, model.transmat_, model.means_ = np.array(START), np.array(TRANSITIONS), MEANS
    model.covars_ = identity(kind, 3, 2)
    return model


def categorical(cls=CategoricalHMM, **options):
    model = cls(3, **{"init_params": "", "tol": -np.inf, "n_iter": 3} | options)
    model.startprob_, model.transmat_, model.emissionprob_ = map(
        np.array, (START, TRANSITIONS, SYMBOLS)
    )
    return model


X, STATES = gaussian().sample(600, random_state=0)
CODES = categorical().sample(600, random_state=0)[0]


def assert_same_parameters(ours, theirs, tolerance=1e-9):
    for name in ("startprob_", "transmat_", "means_", "covars_", "emissionprob_"):
        if hasattr(theirs, name):
            wanted = getattr(theirs, name)
            if name == "covars_" and len(wanted) > 3:  # hmmlearn repeats spherical ones by column
                wanted = wanted[::2]
            assert_allclose(to_host(getattr(ours, name)), wanted, tolerance, tolerance)


def assert_as_hmmlearn(backend, ours, theirs, data, lengths):
    placed = backend.put(data)
    ours.fit(placed, lengths)
    theirs.fit(data, lengths)
    assert_same_parameters(ours, theirs)
    assert_allclose(ours.monitor_.history, theirs.monitor_.history)
    assert backend_of(ours.transmat_) == backend_of(ours.labels_) == backend
    assert_array_equal(to_host(ours.labels_), theirs.predict(data, lengths))
    assert ours.bic(placed, lengths) == pytest.approx(theirs.bic(data, lengths))
    ours = through_pickle(ours)
    for method in ("score", "predict", "predict_proba", "aic"):
        found = getattr(ours, method)(data, lengths)
        assert_allclose(found, getattr(theirs, method)(data, lengths), atol=1e-9)
    for algorithm in ("viterbi", "map"):
        found, wanted = (model.decode(data, lengths, algorithm) for model in (ours, theirs))
        assert found[0] == pytest.approx(wanted[0])
        assert_array_equal(found[1], wanted[1])


@pytest.mark.parametrize("kind", KINDS)
def test_gaussian_equals_hmmlearn(backend, kind):
    theirs = gaussian(kind, hmm.GaussianHMM, n_iter=2)
    assert_as_hmmlearn(backend, gaussian(kind, n_iter=2), theirs, X[:30], [12, 1, 10, 7])


def test_categorical_equals_hmmlearn(backend):
    theirs = categorical(hmm.CategoricalHMM)
    assert_as_hmmlearn(backend, categorical(), theirs, CODES[:30], [12, 1, 10, 7])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("letters", ["stmc", "mc", "sm"])
def test_priors_and_frozen_parameters_equal_hmmlearn(force, kind, letters):
    force(BATCH_CELLS, 400)
    priors = {"startprob_prior": 2, "transmat_prior": 1 + 3 * np.eye(3), "params": letters}
    priors |= {"means_prior": 1, "means_weight": 2, "covars_prior": 0.3, "covars_weight": 5}
    lengths = [300, 100, 20, 180]
    theirs = gaussian(kind, hmm.GaussianHMM, **priors).fit(X, lengths)
    assert_same_parameters(gaussian(kind, **priors).fit(X, lengths), theirs)


def test_categorical_priors_equal_hmmlearn():
    theirs = categorical(hmm.CategoricalHMM, emissionprob_prior=2.5).fit(CODES)
    assert_same_parameters(categorical(emissionprob_prior=2.5).fit(CODES), theirs)


def test_covariances_alone_are_learnt_about_the_fixed_means():
    model = gaussian(params="c", n_iter=1, covars_prior=0)
    shares = model.predict_proba(X).T[:, :, None]
    wanted = (shares * (X - MEANS[:, None]) ** 2).sum(axis=1) / shares.sum(axis=1)
    assert_allclose(model.fit(X).covars_.diagonal(axis1=1, axis2=2), wanted)


@pytest.mark.parametrize("kind", KINDS)
def test_default_starts_recover_the_states(kind):
    model = GaussianHMM(3, kind, random_state=0).fit(X)
    assert adjusted_rand_score(model.labels_, STATES) > 0.95
    assert model.converged_
    with pytest.warns(ConvergenceWarning, match="n_iter=2"):
        assert not model.set_params(n_iter=2).fit(X).monitor_.converged


def test_categorical_restarts_reach_the_true_likelihood():
    model = CategoricalHMM(3, n_iter=60, n_init=4, random_state=0).fit(CODES)
    assert model.score(CODES) > categorical().score(CODES)
    assert np.diff(model.log_likelihoods_).min() > -1e-9
    assert model.score(CODES) >= model.set_params(n_init=1).fit(CODES).score(CODES)


@given(st.sampled_from([1e-30, 1e-9, 1, 1e30]), st.floats(-1e6, 1e6), st.sampled_from(KINDS))
def test_units_and_origin_do_not_matter(scale, shift, kind):
    wanted = GaussianHMM(3, kind, random_state=0).fit(X)
    found = GaussianHMM(3, kind, random_state=0).fit((X + shift) * scale)
    assert_array_equal(found.labels_, wanted.labels_)
    assert_allclose(found.covars_ / scale**2, wanted.covars_, atol=0.01)


def test_float32_far_from_the_origin():
    single = (X + 1e6).astype(np.float32)
    found, wanted = (GaussianHMM(3, random_state=0).fit(x) for x in (single, single - 1e6))
    assert_array_equal(found.labels_, wanted.labels_)
    assert_allclose(found.covars_, wanted.covars_, 1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_min_covar_is_a_floor(kind):
    data = np.where(STATES[:, None] == 0, 0, X[:, :1] + [0, 1])
    model = GaussianHMM(3, kind, min_covar=0.7, covars_prior=0, random_state=0).fit(data)
    assert np.linalg.eigvalsh(model.covars_).min() == pytest.approx(0.7)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_a_state_without_evidence_keeps_its_parameters(kind):
    model = gaussian(kind)
    model.means_ = MEANS + np.array([[0], [0], [1e3]])
    model.fit(X)
    assert_array_equal(model.means_[2], MEANS[2] + 1e3)
    assert_allclose(model.covars_[2], np.eye(2))
    assert_array_equal(model.transmat_[2], TRANSITIONS[2])


def test_zeros_survive_priors():
    model = gaussian(transmat_prior=5, startprob_prior=5)
    model.startprob_, model.transmat_ = [1, 0, 0], [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]]
    assert_array_equal(model.fit(X, [100] * 6).transmat_ > 0, [[1, 1, 0], [0, 1, 1], [0, 0, 1]])
    assert_array_equal(model.startprob_, [1, 0, 0])


def test_filtering_does_not_look_ahead():
    model = categorical()
    filtered = model.filter_proba(CODES)
    for stop in (1, 2, 129, 600):
        assert_allclose(filtered[stop - 1], model.predict_proba(CODES[:stop])[-1])


@pytest.mark.parametrize(("make", "data"), [(gaussian, X[:60]), (categorical, CODES[:60])])
def test_weights_are_repeats(make, data):
    parts = np.split(data, np.cumsum(LENGTHS)[:-1])
    weighted = make().fit(parts, sequence_weight=[2, 1, 0, 3])
    assert_same_parameters(weighted, make().fit([parts[i] for i in (0, 0, 1, 3, 3, 3)]))
    assert len(weighted.labels_) == 60


@pytest.mark.parametrize(
    "pack",
    [
        list,
        lambda parts: [part.tolist() for part in parts],
        lambda parts: [pd.DataFrame(part).add_prefix("x") for part in parts],
        lambda parts: [pl.DataFrame(part, orient="row") for part in parts],
        lambda parts: pd.Series(parts),
    ],
)
@pytest.mark.parametrize(("make", "data"), [(gaussian, X[:60]), (categorical, CODES[:60])])
def test_collections_of_sequences(make, data, pack):
    packed = pack(np.split(data, np.cumsum(LENGTHS)[:-1]))
    wanted, found = make().fit(data, lengths=LENGTHS), make().fit(packed)
    assert_same_parameters(found, wanted, 1e-14)
    assert_allclose(found.score_sequences(packed), wanted.score_sequences(data, LENGTHS))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_may_differ_in_their_dtypes(frame):
    whole = np.rint(X[:60])
    parts = zip(np.split(whole, 3), ["i4", "f4", "f8"], strict=True)
    frames = [frame({"a": part[:, 0].astype(dtype), "b": part[:, 1]}) for part, dtype in parts]
    model = gaussian().fit(frames)
    assert_same_parameters(model, gaussian().fit(whole, [20] * 3), 0)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="holds"):
        model.fit([*frames, frame({"a": ["x"], "b": [1.0]})])
    with pytest.raises(ValueError, match="same library"):
        model.fit([*frames, pd.DataFrame({"a": [1], "b": [1]}), pl.DataFrame({"a": 1, "b": 1})])


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_a_state_that_jumps_onto_a_tight_cluster(kind):
    data = np.vstack([X[:50], 1e9 + 1e-2 * X[50:100]])
    model = gaussian(kind, n_iter=1, min_covar=1e-9, covars_prior=0)
    model.means_ = np.vstack([MEANS[:2], [9e8, 9e8]])
    found = model.fit(data).covars_[2].diagonal()
    assert_allclose(found, (data[50:] - 1e9).var(axis=0), 1e-9)


def test_other_layouts_of_sequences():
    assert gaussian().score(X.reshape(6, 100, 2)) == gaussian().score(X, [100] * 6)
    model, flat = categorical(), CODES.ravel()
    for layout in (flat, flat.tolist(), pd.Series(flat), CODES.tolist(), flat.astype("f2")):
        assert model.score(layout) == model.score(CODES)
    for layout in (flat.reshape(6, 100), flat.reshape(6, 100).tolist()):
        assert model.score(layout) == model.score(CODES, [100] * 6)
    ragged = [flat[:7].tolist(), flat[7:].tolist()]
    assert model.score(ragged) == model.score(pl.Series(ragged)) == model.score(CODES, [7, 593])


@pytest.mark.parametrize("container", CONTAINERS)
def test_data_as_users_hold_it(container, tmp_path):
    for model, whole in [(GaussianHMM(3), np.rint(X * 8 + 99)), (CategoricalHMM(2), CODES * 1.0)]:
        wanted = model.set_params(random_state=0, n_iter=3).fit_predict(whole[:80])
        assert_array_equal(model.fit_predict(CONTAINERS[container](whole[:80], tmp_path)), wanted)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("data", "k"),
    [(X[:1], 1), (X[:, :1], 2), (np.full((9, 2), 0.1), 3), (X[:5], 5), (X * [1, 0], 3)],
    ids=["one row", "one column", "all equal", "k = n", "constant column"],
)
def test_degenerate_input(kind, data, k):
    model = GaussianHMM(k, kind, random_state=0).fit(data)
    assert model.converged_
    assert_allclose(model.transmat_.sum(axis=1), 1)
    assert_allclose(model.predict_proba(data).sum(axis=1), 1)
    score = model.score(data)
    model.covars_ = model.covars_
    assert model.score(data) == score


def test_samples_follow_the_model():
    model = categorical()
    symbols, states = model.sample(40_000, random_state=1, currstate=2)
    assert states[0] == 2
    assert_allclose(np.bincount(states) / 4e4, model.get_stationary_distribution(), atol=0.02)
    for state in range(3):
        assert_allclose(
            np.eye(3)[states[1:][states[:-1] == state]].mean(0), TRANSITIONS[state], atol=0.02
        )
        assert_allclose(np.eye(4)[symbols[states == state, 0]].mean(0), SYMBOLS[state], atol=0.02)


def test_threads_change_no_bit():
    data, lengths = np.tile(X, (50, 1)), [50] * 600
    one, three = (gaussian(n_jobs=n).fit(data, lengths) for n in (1, 3))
    assert_same_parameters(one, three, 0)
    assert_array_equal(one.filter_proba(data, lengths), three.filter_proba(data, lengths))
    assert_allclose(three.score_sequences(data, lengths)[-1], one.score(data[-50:]))


def test_a_target_in_a_pipeline_is_not_taken_for_lengths():
    pipeline = make_pipeline(StandardScaler(), GaussianHMM(3, random_state=0))
    assert adjusted_rand_score(pipeline.fit(X, STATES).predict(X), STATES) > 0.95


def one_way():
    chain = {"startprob_": [1, 0], "transmat_": [[0.5, 0.5], [0, 1]], "emissionprob_": np.eye(2)}
    return changed(CategoricalHMM(2), **chain)


def changed(model, **attributes):
    for name, value in attributes.items():
        setattr(model, name, value)
    return model


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gaussian().fit(X, [5, 5]), "lengths sum to 10"),
        (lambda: gaussian().fit(X, lengths=[600, 0]), "Sequence 1 has length 0"),
        (lambda: gaussian().fit([X, X[:0]]), "Sequence 1 of X is empty"),
        (lambda: gaussian().fit([X, X[:9, :1]]), "same columns"),
        (lambda: gaussian().fit([X, X], sequence_weight=[1]), "one weight per sequence"),
        (lambda: gaussian().score(X[:, :1]), "means_ has 2"),
        (lambda: GaussianHMM(7).fit(X[:5]), "n_components = 7"),
        (lambda: changed(gaussian(), transmat_=np.ones((3, 3))).score(X), "row of transmat_"),
        (lambda: changed(gaussian(), covars_=-np.ones((3, 2))), "'covars_' should be positive"),
        (lambda: changed(GaussianHMM(), startprob_=[1]).score(X), "transmat_ is not set"),
        (lambda: categorical().fit([0, 4]), "symbol 4"),
        (lambda: GaussianHMM(min_covar="none").fit(X), "must be 'auto' or"),
        (lambda: categorical().score([0, -1]), "count from 0"),
        (lambda: categorical().score([0, 0.5]), "whole numbers"),
        (lambda: categorical().score([0, np.inf]), "infinity in row 1"),
        (lambda: categorical().score(["a", "b"]), "holds text"),
        (lambda: CategoricalHMM(2).fit([0, 10**12]), "Number them"),
        (lambda: one_way().predict([1, 0]), "Sequence 0 is impossible"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_impossible_sequence_scores_minus_infinity():
    assert one_way().score([1, 0]) == -np.inf
    with pytest.raises(NotFittedError):
        CategoricalHMM().score([0])


def test_a_weightless_sequence_may_hold_symbols_that_the_model_lacks(backend):
    def fit(symbols, lengths, weights):
        model = CategoricalHMM(2, random_state=0)
        return model.fit(backend.put(np.array(symbols)), lengths, sequence_weight=weights)

    model, alone = fit([0, 1, 1, 10**9, 1], [3, 2], [1, 0]), fit([0, 1, 1], [3], None)
    assert_allclose(to_host(model.emissionprob_), to_host(alone.emissionprob_))
    assert_array_equal(to_host(model.labels_)[:3], to_host(alone.labels_))
    assert model.labels_.shape == (5,)


@pytest.mark.parametrize("series", [pd.Series, pl.Series])
def test_series_are_sequences_even_if_equally_long(series):
    model = GaussianHMM(2, random_state=0).fit([series(X[:300, 0]), series(X[300:, 0])])
    expected = GaussianHMM(2, random_state=0).fit(X[:, :1], [300, 300])
    assert_array_equal(model.means_, expected.means_)


@pytest.mark.parametrize(
    "pack",
    [list, tuple, lambda parts: parts.tolist(), lambda parts: pd.Series(list(parts))],
)
def test_equally_long_flat_items_are_ambiguous_unless_more_is_known(pack):
    column, lengths = X[:240, :1], [40] * 6
    packed = pack(column.reshape(6, 40))
    with pytest.raises(ValueError, match=r"6 sequences of 40 steps, or one sequence of 6 rows"):
        GaussianHMM(2).fit(packed)
    model, wanted = (
        GaussianHMM(2, random_state=0).fit(x, lengths=lengths) for x in (packed, column)
    )
    assert_array_equal(model.means_, wanted.means_)
    assert model.score(packed) == model.score(column, lengths)
    assert GaussianHMM().fit(packed, lengths=[6]).n_features == 40
    assert gaussian().score(pack(X[:9])) == gaussian().score(X[:9])


@pytest.mark.parametrize("unseen", [1, 4, 10**12])
def test_an_unseen_symbol_is_no_evidence(backend, unseen):
    model = CategoricalHMM(2, random_state=0).fit([0, 0, 0, 0, 3, 2, 3, 2, 0, 0, 0])
    known, new = (backend.put(np.array(x)) for x in ([0, 0, 3], [0, 0, 3, unseen]))
    assert model.score(new) == pytest.approx(model.score(known))
    assert_array_equal(to_host(model.predict(new))[:3], to_host(model.predict(known)))
    for method in (model.predict_proba, model.filter_proba):
        shares = to_host(method(new))
        assert_allclose(shares[3], shares[2] @ model.transmat_, atol=1e-12)


def test_learning_makes_no_order_of_seen_symbols_impossible():
    model = CategoricalHMM(2, n_iter=300, tol=-1, random_state=0).fit([0, 1] * 50)
    assert np.isfinite(model.decode([1, 1, 0, 0])[0])


def test_sequence_weights_follow_the_index():
    parts = pd.Series(np.split(X[:60], [20, 50]), index=["a", "b", "c"])
    weighted = gaussian().fit(parts, sequence_weight=pd.Series({"c": 3, "a": 1, "b": 0}))
    assert_same_parameters(weighted, gaussian().fit(parts, sequence_weight=[1, 0, 3]))


def test_sequences_that_would_be_misread_are_refused():
    with pytest.raises(ValueError, match="masked"):
        GaussianHMM().fit([X, np.ma.masked_greater(X[:50], 3)])
    with pytest.raises(ValueError, match="masked"):
        CategoricalHMM().fit(np.ma.masked_equal([0, 1, 9], 9))
    frame = pd.DataFrame(X, columns=["a", "b"])
    with pytest.raises(ValueError, match="same columns"):
        GaussianHMM().fit([X, frame, frame[["b", "a"]]])


def test_habits_of_hmmlearn_scripts():
    model = gaussian("spherical")
    model.n_features, model.covars_ = 2, np.reshape([1, 2, 3], (3, 1, 1, 1))
    assert_array_equal(model.covars_[:, 1, 1], [1, 2, 3])
    assert model.score(X, len(X)) == model.score(X)
    assert GaussianHMM().fit(X).n_features == 2


def test_a_sequence_that_cannot_fit_is_refused_before_the_start_is_sought():
    rng = np.random.RandomState(0)
    with pytest.raises(ValueError, match="longest sequence"):
        GaussianHMM(2000, random_state=rng).fit(np.zeros((20_000_000, 1), np.float32))
    assert rng.random_sample() == np.random.RandomState(0).random_sample()


def test_wide_samples_that_cannot_fit_are_refused():
    with pytest.raises(ValueError, match="Sampling needs"):
        GaussianHMM().fit(np.zeros((2, 100_000))).sample(10**7)


def test_the_monitor_can_be_read_before_a_fit_but_not_replaced():
    model = GaussianHMM(tol=0.5)
    assert (model.monitor_.tol, model.monitor_.iter, model.monitor_.converged) == (0.5, 0, False)
    with pytest.raises(AttributeError, match="Set tol and n_iter"):
        model.monitor_ = object()


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_hourly_weather_equals_hmmlearn(kind):
    data, lengths, start, *_ = weather(4)
    if kind == "diag":
        start["covars_"] = start["covars_"].diagonal(axis1=1, axis2=2)
    options = {"init_params": "", "n_iter": 4, "implementation": "scaling"}
    ours, theirs = (
        changed(cls(4, kind, **options), **start).fit(data, lengths)
        for cls in (GaussianHMM, hmm.GaussianHMM)
    )
    assert_allclose(ours.transmat_, theirs.transmat_, atol=1e-8)
    assert_allclose(ours.means_, theirs.means_, 1e-8)
    assert_allclose(ours.covars_, theirs.covars_, 1e-6, 1e-6)
    assert_array_equal(ours.labels_, theirs.predict(data, lengths))
