"""`predict` keeps its index between calls."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from arrayclust import DBSCAN, HDBSCAN, OPTICS
from tests.contract import through_pickle

pytestmark = [
    pytest.mark.parametrize("Model", [partial(DBSCAN, 0.25), partial(HDBSCAN, 20), OPTICS]),
    pytest.mark.parametrize("n_columns", [2, 12]),
]


def blobs(n_columns, seed):
    rng = np.random.default_rng(seed)
    return rng.integers(4, size=(2000, 1)) + rng.normal(size=(2000, n_columns)) / n_columns**0.5 / 5


def test_single_rows_from_several_threads(Model, n_columns):
    model, new = Model().fit(blobs(n_columns, 0)), blobs(n_columns, 1)[:100]
    expected, size = through_pickle(model).predict(new), len(pickle.dumps(model))
    with ThreadPoolExecutor(4) as pool:
        found = np.concatenate(list(pool.map(model.predict, new[:, None])))
    assert len(set(expected)) > 1
    assert_array_equal(found, expected)
    assert len(pickle.dumps(model)) == size


def test_a_refit_or_a_changed_result_leaves_nothing_stale(Model, n_columns):
    first, second = blobs(n_columns, 0), blobs(n_columns, 1)
    expected = Model().fit(second).predict(first)
    model = Model().fit(first)
    model.predict(first)
    model.fit_predict(second)[:] = 7
    second[:] = 0
    assert_array_equal(model.predict(first), expected)
