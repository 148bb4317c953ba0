"""Models that were saved in any released format still open whole."""

import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import arrayclust
from arrayclust._core import backend
from arrayclust._core.estimator import PICKLE_FORMAT, Estimator
from tests.contract import through_pickle
from tests.stored_models.store import answers, fitted_models


def stored(version):
    records = pickle.loads(Path(__file__).with_name(f"format_{version}.pickle").read_bytes())
    return [(pickle.loads(model), data, expected) for model, data, expected in records]


@pytest.mark.parametrize("version", range(1, PICKLE_FORMAT + 1))
def test_stored_models_answer_as_they_did_without_a_gpu(version, monkeypatch):
    monkeypatch.setattr(backend, "gpu_problem", lambda: "no driver")
    for model, data, expected in stored(version):
        found = answers(through_pickle(model).set_params(xp="cupy"), data)
        for name, value in expected.items():
            assert_allclose(found[name], value, rtol=1e-9, atol=1e-12, err_msg=f"{model}.{name}")


def test_todays_format_is_stored_for_every_estimator():
    models = [model for model, _, _ in stored(PICKLE_FORMAT)]
    exported = [getattr(arrayclust, name) for name in arrayclust.__all__]
    estimators = {
        item for item in exported if isinstance(item, type) and issubclass(item, Estimator)
    }
    assert set(map(type, models)) == estimators
    for model, (fresh, _) in zip(models, fitted_models(), strict=True):
        assert vars(model).keys() == vars(fresh).keys(), f"{model} needs a new format."
