"""The Gaussian and hidden Markov CUDA kernels, under the checks of the other backends."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from arrayclust import GaussianMixture
from arrayclust._core.backend import HOST, to_host
from arrayclust._cuda import launcher
from arrayclust.mixture.gaussian import em
from arrayclust.mixture.gaussian.kernels import cuda as gaussians
from arrayclust.mixture.hmm.kernels import BATCH_CELLS
from arrayclust.mixture.hmm.kernels import cuda as markov
from tests.conftest import STRICT
from tests.cuda.machine_code import disassemble
from tests.cuda.syncs import counting_syncs
from tests.mixture.gaussian import test_kernels as gaussian_checks
from tests.mixture.hmm import test_estimators as hmm_checks
from tests.mixture.hmm import test_kernels as markov_checks
from tests.mixture.hmm.test_kernels import forward, viterbi
from tests.mixture.reference import KINDS, blobs

test_the_farthest_outlier = gaussian_checks.test_the_farthest_outlier_has_posteriors
test_all_paths = markov_checks.test_tiny_models_match_an_enumeration_of_all_paths
test_short_sequences = markov_checks.test_every_backend_on_short_sequences
test_unreachable_state = markov_checks.test_an_observation_that_only_an_unreachable_state_explains
test_underflow = markov_checks.test_a_path_that_underflows_twice_and_wins
test_impossible_sequences = markov_checks.test_impossible_and_weightless_sequences
test_ties = markov_checks.test_ties_go_to_the_lowest_state


@pytest.fixture(autouse=True)
def small_spans(force):
    force(gaussians.SPAN_CELLS, 3000)


@pytest.mark.parametrize("kind", KINDS)
def test_every_pass(backend, kind):
    shapes = [(1, 1, 1, 1), (37, 2, 3, 1), (500, 7, 5, 1), (120, 19, 11, 8)]
    gaussian_checks.assert_every_pass(backend, kind, shapes)


@pytest.fixture
def precisions(gpu):
    """Whether each launch for moments so far was in float32."""
    singles, run = [], launcher.run

    def note_and_run(call):
        if call.file == "gaussian_moments":
            singles.append(dict(call.constants)["SINGLE"])
        run(call)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launcher, "run", note_and_run)
        yield singles


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_float32_far_from_the_origin(gpu, precisions, force, kind):
    # One thread then adds several runs of rows.
    force(launcher.GPU_THREADS, 1)
    force(gaussians.SPAN_CELLS, 16_000)
    gaussian_checks.test_float32_arithmetic_is_accurate_far_from_the_origin(gpu, kind)
    assert set(precisions) == {True}


@pytest.mark.parametrize("trouble", [None, "collinear", "huge", "light rows"])
def test_float32_steps_are_guarded(gpu, precisions, force, trouble):
    force(em.FLOAT32_STEP, True)
    X, weights = blobs(300, 3, 2, 4)[0], np.ones(300)
    if trouble == "collinear":
        X[:, 2] = X[:, 0] + 1e-4 * X[:, 2]
    elif trouble == "huge":
        X *= 1e18
    elif trouble == "light rows":
        weights[X[:, 0] > np.median(X[:, 0])] = 1e-50
    X = X.astype(np.float32)
    options = {"means_init": X[[X[:, 0].argmin(), X[:, 0].argmax()]], "max_iter": 3, "tol": 1e9}
    found = GaussianMixture(2, **options).fit(gpu.put(X), sample_weight=weights)
    wanted = GaussianMixture(2, **options).fit(X.astype(float), sample_weight=weights)
    assert_allclose(to_host(found.means_), wanted.means_, rtol=1e-5)
    assert_allclose(to_host(found.covariances_), wanted.covariances_, 1e-5, 1e-5)
    assert precisions[-1] == (trouble is None)


@pytest.mark.parametrize("sharpness", [10, 100, 600])
def test_rows_are_rescaled_past_rare_transitions(gpu, sharpness):
    rng = np.random.default_rng(sharpness)
    transition = np.eye(3) + np.array([[0, 1e-30, 0], [1e-255, 0, 1e-300], [1e-120, 1e-249, 0]])
    emissions = -sharpness * rng.exponential(size=(200, 3))
    markov_checks.assert_inference(gpu, np.eye(3)[0], transition, emissions, [150, 50])


@pytest.mark.parametrize("weight", [1e-290, 1e290])
def test_extreme_weights_of_sequences(gpu, weight):
    chain = np.eye(2)[0], np.array([[1, 1e-200], [0, 1]])
    trellis = markov_checks.trellis_of(gpu, chain, np.array([[0, 0], [-1800.0, 0], [0, 0]]), [3])
    expected = markov_checks.expectations(trellis, np.array([weight]))
    assert_allclose(expected.transitions / weight, [[1, 0], [0, 1], [0, 1]], atol=1e-12)


@pytest.mark.parametrize("k", [1, 2, 5, 32, 43])
@pytest.mark.parametrize(("sparse", "sharpness"), [(False, 3), (True, 300)])
def test_teams_walk_sequences_of_unequal_length(gpu, launched, k, sparse, sharpness):
    rng = np.random.default_rng(k)
    lengths = [3, 1, 40, *rng.integers(1, 9, 130 // k)]
    emissions = -sharpness * rng.exponential(size=(sum(lengths), k))
    symbols = rng.integers(7, size=len(emissions)) if k % 2 else None
    chain = markov_checks.random_chain(rng, k, sparse)
    markov_checks.assert_inference(
        gpu, *chain, emissions[:7] if k % 2 else emissions, lengths, symbols
    )
    assert {"hmm.smooth", "hmm.decode"} <= set(launched)


@pytest.fixture
def short_pieces(force):
    force(markov.PIECE_LENGTH, 2)


@pytest.mark.parametrize(("k", "longest", "n_cuts"), [(1, 30, 2), (2, 270, 3), (5, 61, 1)])
@pytest.mark.parametrize(("sparse", "sharpness"), [(False, 3), (True, 3), (True, 300)])
def test_long_sequences_are_cut(gpu, launched, short_pieces, k, longest, n_cuts, sparse, sharpness):
    rng, lengths = np.random.default_rng(k), [3, longest, 1, 20]
    emissions = -sharpness * rng.exponential(size=(sum(lengths), k))
    symbols = rng.integers(7, size=len(emissions)) if k % 2 else None
    chain = markov_checks.random_chain(rng, k, sparse)
    markov_checks.assert_inference(
        gpu, *chain, emissions[:7] if k % 2 else emissions, lengths, symbols
    )
    assert launched[1 : n_cuts + 2] == ["hmm.transfer"] * n_cuts + ["hmm.filter"]


@pytest.mark.parametrize("piece_length", [8, 1000])
def test_stages_give_the_same_bits(gpu, launched, force, piece_length):
    force(markov.PIECE_LENGTH, piece_length)
    rng, lengths = np.random.default_rng(0), [3, 50, 1, 14]
    emissions = -100 * rng.exponential(size=(sum(lengths), 3))
    emissions[20] = 0, -1e19, -2e19  # a cut sequence is then done again
    chain = np.array([0, 1.0, 0]), markov_checks.LEFT_TO_RIGHT[1]
    trellis = markov_checks.trellis_of(gpu, chain, emissions, lengths)

    def results():
        return *markov_checks.expectations(trellis, np.arange(1.0, 5)), *viterbi(trellis)

    whole, n_whole = results(), len(launched)
    force(launcher.THREAD_COST, 3 * 35)
    for found, wanted in zip(results(), whole, strict=True):
        assert_array_equal(to_host(found), to_host(wanted))
    assert len(launched) > 4 * n_whole


@pytest.mark.cuda_source
@pytest.mark.parametrize(
    "kernel",
    [
        "gaussian_scores.score_diagonal",
        "gaussian_scores.score_full",
        "gaussian_scores.responsibilities",
        "gaussian_moments.column_moments",
        "gaussian_moments.cross_moments",
    ],
)
def test_float32_loops_leave_the_float64_unit_alone(kernel):
    code = disassemble(kernel, SINGLE=True)
    loops = code.inner_loops("FFMA")
    assert loops
    assert all(loop.is_lean for loop in loops)
    assert not code.whole.spills
    assert "moments" in kernel or not code.whole.float64


@pytest.mark.cuda_source
@pytest.mark.parametrize("kernel", ["transfer", "filter", "count_xi"])
def test_a_term_of_a_markov_sum_is_one_instruction(kernel):
    code = disassemble(f"hmm.{kernel}", BEST=False)
    sums = [loop for loop in code.inner_loops("DFMA") if loop.float64 == loop.count("DFMA")]
    assert sums
    assert all(loop.count("DFMA") <= loop.count("LD") for loop in sums)
    assert not code.whole.spills


def test_ordinary_steps_stay_in_probabilities(gpu):
    """Logarithms would be negative, and without rescaling these rows would sink to them."""
    rng = np.random.default_rng(0)
    chain, emissions = (
        markov_checks.random_chain(rng, 3, False),
        -30 * rng.exponential(size=(250, 3)),
    )
    chain = chain[0], 0.999 * np.eye(3) + 0.001 * chain[1]
    trellis = markov_checks.trellis_of(gpu, chain, emissions, [250])
    (level,) = markov._levels(trellis)
    alpha, likelihood = level.empty(250, 3), level.empty(1)
    level.walk("filter", None, alpha, None, likelihood)
    assert to_host(alpha).min() > 0
    assert to_host(likelihood)[0] - emissions.max(axis=1).sum() < -750


def test_a_path_that_underflows_for_many_pieces_and_wins(gpu, short_pieces):
    emissions = np.zeros((90, 2))
    emissions[:30, 1], emissions[30:, 0] = -300, -200
    markov_checks.assert_inference(gpu, np.array([0.5, 0.5]), np.eye(2), emissions, [90])


def test_pieces_keep_their_priors_past_an_outlier(gpu, short_pieces):
    rng = np.random.default_rng(0)
    chain, emissions = markov_checks.random_chain(rng, 2, False), -rng.exponential(size=(70, 2))
    emissions[[9, 40]] = 0
    wanted = markov_checks.smooth_in_logs(*chain, emissions)[2]
    emissions[[9, 40]] = -5e289
    trellis = markov_checks.trellis_of(gpu, chain, emissions, [70])
    assert_allclose(markov_checks.expectations(trellis, np.ones(1)).posteriors, wanted, 1e-12)


@pytest.mark.parametrize("by_symbol", [False, True])
def test_an_outlier_that_only_an_unreachable_state_explains(gpu, short_pieces, by_symbol):
    emissions, lengths = -np.random.default_rng(0).exponential(size=(150, 3)), [50, 60, 40]
    emissions[69] = 0, -1e19, -2e19
    chain = np.array([0, 1.0, 0]), markov_checks.LEFT_TO_RIGHT[1]

    def results(backend):
        symbols = np.arange(150) if by_symbol else None
        trellis = markov_checks.trellis_of(backend, chain, emissions, lengths, symbols)
        yield from markov_checks.expectations(trellis, np.arange(1.0, 4))
        yield from (*forward(trellis, True), forward(trellis)[0])
        yield from viterbi(trellis)

    for found, wanted in zip(results(gpu), results(HOST), strict=True):
        assert_allclose(to_host(found), wanted, rtol=1e-10, atol=1e-12)


def test_a_sequence_that_becomes_impossible_in_a_late_piece(gpu, short_pieces):
    emissions = np.zeros((100, 3))
    emissions[20, :2], emissions[41, 2] = -np.inf, -np.inf
    trellis = markov_checks.trellis_of(gpu, markov_checks.LEFT_TO_RIGHT, emissions, [60, 40])
    expected = markov_checks.expectations(trellis, np.ones(2))
    assert_allclose(expected.log_likelihoods, [-np.inf, 0], atol=1e-14)
    assert_allclose(expected.posteriors.sum(axis=1), np.arange(100) >= 60)
    assert expected.transitions.sum() == pytest.approx(40)
    filtered = to_host(forward(trellis, True)[1])
    assert_allclose(filtered.sum(axis=1), (np.arange(100) < 41) | (np.arange(100) >= 60))
    assert viterbi(trellis)[0][0] == -np.inf


def test_tied_paths_join_across_cuts(gpu, short_pieces):
    cycle = np.roll(np.eye(3), 1, axis=1)
    markov_checks.assert_inference(gpu, np.full(3, 1 / 3), cycle, -np.ones((50, 3)), [50])


@pytest.mark.parametrize(
    ("make", "data"),
    [(hmm_checks.gaussian, hmm_checks.X), (hmm_checks.categorical, hmm_checks.CODES)],
)
def test_a_step_over_cut_batches_waits_once(gpu, launched, force, make, data):
    force(BATCH_CELLS, 900)
    counts, lengths = [], [290, 20, 40]
    for n_iter in (1, 2):
        with counting_syncs() as syncs:
            model = make(n_iter=n_iter).fit(gpu.put(data[:350]), lengths)
        counts.append(len(syncs))
    wanted = make(n_iter=2).fit(data[:350], lengths)
    hmm_checks.assert_same_parameters(model, wanted)
    assert_array_equal(to_host(model.labels_), wanted.labels_)
    assert "hmm.transfer" in launched
    # Waits can be counted only on the stand-in for a GPU.
    assert counts[1] - counts[0] == (gpu == STRICT)
