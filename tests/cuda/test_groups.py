"""Reductions by label against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from arrayclust._core.backend import to_host
from arrayclust._cuda.groups import PIECE_ROWS, UNSORTED_GROUPS, label_moments
from tests.data import noise


@pytest.mark.parametrize("n_columns", [1, 5, 40])
@pytest.mark.parametrize(("unsorted", "piece_rows"), [(False, 20), (True, 20), (True, None)])
@pytest.mark.parametrize("plain", [False, True])
def test_moments_of_weighted_and_scaled_rows(gpu, force, n_columns, unsorted, piece_rows, plain):
    force(UNSORTED_GROUPS, unsorted)
    force(PIECE_ROWS, piece_rows)
    rng = np.random.default_rng(0)
    X, centers = noise(1100, n_columns), noise(4, n_columns, seed=1)
    labels = np.append(np.full(1050, 3), [0, 1] * 25) if plain else rng.choice([0, 1, 3], 1100)
    weights, factors = np.ones((2, 1100)) if plain else rng.random((2, 1100))
    scales = (None, None) if plain else map(gpu.put, (weights, factors))
    found = label_moments(*map(gpu.put, (labels.astype(np.int32), X, centers)), *scales)
    members, gaps = (
        (labels == np.arange(4)[:, None]) * weights,
        X * factors[:, None] - centers[labels],
    )
    assert_allclose(to_host(found.weight), members.sum(axis=1))
    assert_allclose(to_host(found.offset), members @ gaps)
    assert_allclose(to_host(found.scatter), members @ np.sum(gaps**2, axis=1))
