"""The CUDA forms of the Gaussian and Markov ops, under the checks of the other forms."""

import numpy as np
import pytest

from arrayclust._ops.cuda import gaussians
from tests.mixture import test_gaussian_ops as gaussian_checks
from tests.mixture import test_markov_ops as markov_checks

test_every_pass = gaussian_checks.test_every_pass_matches_the_reference
test_the_farthest_outlier = gaussian_checks.test_the_farthest_outlier_has_posteriors
test_all_paths = markov_checks.test_tiny_models_match_an_enumeration_of_all_paths
test_short_sequences = markov_checks.test_every_form_on_short_sequences
test_unreachable_state = markov_checks.test_an_observation_that_only_an_unreachable_state_explains
test_underflow = markov_checks.test_a_path_that_underflows_twice_and_wins
test_impossible_sequences = markov_checks.test_impossible_and_weightless_sequences
test_ties = markov_checks.test_ties_go_to_the_lowest_state


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(gaussians, "SPAN_CELLS", 3000)
    shapes = [(1, 1, 1, 1), (37, 2, 3, 1), (500, 7, 5, 1), (200, 19, 4, 8)]
    monkeypatch.setattr(gaussian_checks, "SHAPES", shapes)


@pytest.mark.parametrize("k", [1, 2, 5, 32, 43])
@pytest.mark.parametrize(("sparse", "sharpness"), [(False, 3), (True, 300)])
def test_teams_walk_sequences_of_unequal_length(card, launched, k, sparse, sharpness):
    rng = np.random.default_rng(k)
    lengths = [3, 1, 40, *rng.integers(1, 9, 130 // k)]
    table = -sharpness * rng.exponential(size=(sum(lengths), k))
    index = rng.integers(7, size=len(table)) if k % 2 else None
    chain = markov_checks.random_chain(rng, k, sparse)
    markov_checks.assert_inference(card, *chain, table[:7] if k % 2 else table, lengths, index)
    assert {"markov.smooth", "markov.trace_back"} <= set(launched)
