import numpy as np
import pytest

from arrayclust import DBSCAN, HDBSCAN, OPTICS, MeanShift


@pytest.mark.parametrize("n_columns", [2, 40])
@pytest.mark.parametrize("Model", [DBSCAN, HDBSCAN, OPTICS, MeanShift])
def test_a_job_that_cannot_fit_is_refused(Model, n_columns, monkeypatch):
    monkeypatch.setattr("arrayclust._core.memory.free_bytes", lambda backend: 10**6)
    with pytest.raises(MemoryError, match=r"needs .* GB of memory.*Fit on a sample"):
        Model().fit(np.zeros((2_500_000 // (n_columns + 2), n_columns)))
