"""KMeans as a scikit-learn estimator: inputs, errors, pickles, processes and memory."""

import multiprocessing
import pickle
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import array_api_strict
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from arrayclust import KMeans
from arrayclust._core import backend as backend_module
from arrayclust._core import memory, rows
from arrayclust._core.backend import to_host
from tests.contract import CONTAINERS, fit_until_interrupted, through_pickle
from tests.data import blobs


@pytest.fixture(scope="module")
def X():
    return np.round(blobs(2100, 3) * 10 + 128)


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_clusters(container, X, tmp_path):
    data = CONTAINERS[container](X, tmp_path)
    before = pickle.dumps(data)
    model, expected = KMeans(5, random_state=0).fit(data), KMeans(5, random_state=0).fit(X)
    assert type(model.labels_) is type(model.cluster_centers_) is np.ndarray
    assert model.labels_.dtype == np.int32
    assert_array_equal(model.labels_, expected.labels_)
    assert_array_equal(model.predict(data), expected.labels_)
    assert pickle.dumps(data) == before


def test_booleans_are_numbers(X):
    flags = X > 128
    labels = [KMeans(3, random_state=0).fit_predict(data) for data in (flags, flags * 1.0)]
    assert_array_equal(*labels)


@pytest.mark.parametrize("init", ["k-means++", "random", np.full((5, 3), 128.0)])
def test_streamed_rows_give_the_same_clusters(init, X, tmp_path, force):
    weights = np.arange(len(X)) // 500 % 2 * 1.5
    model = KMeans(5, init=init, n_init=1, random_state=0)
    expected = clone(model).fit(X, sample_weight=weights)
    force(rows.STREAMED_BLOCK_BYTES, 6000)
    model.fit(CONTAINERS["memory-map"](X.astype(np.uint8), tmp_path), sample_weight=weights)
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.inertia_history_, expected.inertia_history_)


def spoilt(value):
    X = blobs(9, 3)
    X[4, 1] = value
    return X


@pytest.mark.parametrize(
    ("options", "data", "weights", "message"),
    [
        ({}, spoilt(np.nan), None, "NaN in row 4, column 1"),
        ({}, spoilt(-np.inf), None, "infinity in row 4, column 1"),
        ({}, np.ma.masked_equal(spoilt(7), 7), None, "NaN in row 4, column 1"),
        ({}, pd.DataFrame({"a": pd.array([1, None, 3])}), None, "NaN in row 1, column 0"),
        ({}, pd.DataFrame({"a": [1, 2], "city": ["x", "y"]}), None, "'city'.*gower"),
        ({}, pd.DataFrame({"at": pd.to_datetime([0, 1])}), None, "'at'.*dates"),
        ({}, [[1, "x"], [2, "y"]], None, "holds text"),
        ({}, [[1, 2], [3]], None, "same length"),
        ({}, np.empty((0, 3)), None, "0 sample"),
        ({}, np.zeros((4, 4, 3)), None, "pixels of an image"),
        ({}, blobs(1, 3), None, "n_samples=1 should be >= n_clusters=2"),
        ({}, blobs(3, 3), [0, 0, 1], "weight zero do not count"),
        ({}, blobs(3, 3), [1, -1, 1], "sample_weight.*row 1"),
        ({}, blobs(3, 3), [1, 1], "one per row"),
        ({}, blobs(9, 3) * 1e170, None, "overflow"),
        ({}, blobs(9, 3) * 1e-170, None, "underflow"),
        ({"metric": "cosine"}, np.diag([1, 1, 1e-170]), None, "row 2 of X leave float64"),
        ({"metric": "manhattan"}, blobs(9, 3), None, "'metric'.*KMedoids"),
        ({"init": np.eye(3)}, blobs(9, 3), None, "number of clusters 2"),
        ({"init": np.eye(2)}, blobs(9, 3), None, "number of features"),
        ({"init": "best"}, blobs(9, 3), None, "'init'"),
        ({"n_clusters": 2.5}, blobs(9, 3), None, "'n_clusters'"),
        ({"tol": -1}, blobs(9, 3), None, "'tol'"),
        ({"n_jobs": 0}, blobs(9, 3), None, "n_jobs"),
        ({"xp": "nonesuch"}, blobs(9, 3), None, "xp='nonesuch'"),
    ],
)
def test_bad_input_is_named_and_leaves_the_earlier_fit(options, data, weights, message):
    frame = pd.DataFrame(blobs(20, 2), columns=["a", "b"])
    model = KMeans(2, random_state=0).fit(frame)
    earlier = {name: value for name, value in vars(model).items() if name.endswith("_")}
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(data, sample_weight=weights)
    assert all(getattr(model, name) is value for name, value in earlier.items())


def test_predict_needs_a_fit_and_the_same_columns():
    frame = pd.DataFrame(blobs(20, 2), columns=["a", "b"])
    with pytest.raises(NotFittedError):
        KMeans().predict(frame)
    with pytest.raises(ValueError, match="same order"):
        KMeans(2).fit(frame).predict(frame[["b", "a"]])
    with pytest.raises(ValueError, match="expecting 2 features"):
        KMeans(2).fit(frame.to_numpy()).predict(blobs(5, 3))


def test_a_job_too_large_is_refused_before_it_allocates(monkeypatch):
    model = KMeans(1000, init="random", n_init=1, max_iter=1).fit(blobs(1000, 1))
    monkeypatch.setattr(memory, "free_bytes", lambda backend: 10**8)
    with pytest.raises(ValueError, match=r"needs 0.80 GB.*fewer rows"):
        model.transform(np.zeros((100_000, 1)))


def test_clusters_stay_the_same_when_there_is_no_room_for_a_copy(monkeypatch):
    X = blobs(600_000, 2)
    expected = KMeans(5, random_state=0, max_iter=3).fit_predict(X)
    monkeypatch.setattr(memory, "free_bytes", lambda backend: 10**7)
    assert_array_equal(KMeans(5, random_state=0, max_iter=3).fit_predict(X), expected)


@pytest.mark.parametrize("shape", [(2_000_000, 4), (1_000_000, 5), (100_000, 200)])
def test_extra_memory_is_bounded(shape):
    X = np.random.default_rng(0).random(shape, np.float32)
    tracemalloc.start()
    KMeans(30, random_state=0, max_iter=3, n_jobs=2).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2 + 32 * len(X) + 24e6


@pytest.mark.parametrize("xp", [np, array_api_strict, "numpy", "auto"])
def test_xp_survives_cloning_and_results_come_home(xp, backend, X):
    model = clone(KMeans(4, random_state=0, xp=xp)).fit(backend.put(X[:200]))
    assert isinstance(model.xp, str)
    assert backend_module.backend_of(model.labels_) == backend
    copy = through_pickle(model)
    assert type(copy.cluster_centers_) is type(copy.labels_) is np.ndarray
    assert_array_equal(copy.predict(X[:200]), to_host(model.labels_))


def test_a_gpu_model_predicts_without_a_gpu_but_does_not_fit(monkeypatch, X):
    model = KMeans(4, random_state=0).fit(X).set_params(xp="cupy")
    monkeypatch.setattr(backend_module, "gpu_problem", lambda: "no driver")
    assert_array_equal(through_pickle(model).predict(X), model.labels_)
    with pytest.raises(RuntimeError, match=r"no driver.*'auto'"):
        model.fit(X)


def test_a_newer_pickle_is_refused(X):
    state = KMeans(2).fit(X).__getstate__()
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        KMeans().__setstate__(state | {"_format": 99})


def test_parallel_grid_search_over_a_pipeline(X):
    pipeline = make_pipeline(StandardScaler(), KMeans(random_state=0, xp=array_api_strict))
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [2, 5]}, cv=2, n_jobs=2).fit(X[:200])
    assert search.best_params_ == {"kmeans__n_clusters": 5}
    assert search.best_estimator_[-1].get_feature_names_out()[4] == "kmeans4"


def threaded_inertia():
    return KMeans(20, random_state=0, max_iter=3, n_jobs=2).fit(blobs(50_000, 10)).inertia_


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_fits_in_a_forked_child():
    expected = threaded_inertia()
    with (
        warnings.catch_warnings(action="ignore"),
        multiprocessing.get_context("fork").Pool(1) as pool,
    ):
        assert pool.apply_async(threaded_inertia).get(60) == expected


def test_fits_from_several_threads_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: threaded_inertia(), range(4)))) == 1


def test_ctrl_c_stops_a_fit_and_leaves_the_earlier_one(X):
    model = KMeans(2, random_state=0).fit(X)
    labels, endless = model.labels_, blobs(100_000, 30)
    fit_until_interrupted(model.set_params(n_clusters=300, n_init=10**6), endless)
    assert model.labels_ is labels
    assert model.n_features_in_ == 3


def test_verbose_shows_progress(capsys, X):
    KMeans(3).fit(X)
    assert capsys.readouterr() == ("", "")
    model = KMeans(3, verbose=True).fit(X)
    log, bars = capsys.readouterr()
    assert "k-means++" in bars
    assert log.count("Iteration") == model.n_iter_
    assert "Converged" in log
