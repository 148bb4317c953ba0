"""Booleans and small integers are held in float32, yet give the results of float64."""

import inspect
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import arrayclust
from arrayclust import metrics
from arrayclust._core.as_rows import as_rows
from arrayclust._core.backend import HOST, to_host
from arrayclust.distances.estimator import MetricEstimator
from arrayclust.distances.prepared import learn_points

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TAKE_SYMBOLS = "CategoricalHMM", "SequenceMixture"
ESTIMATORS = [
    name
    for name in arrayclust.__all__
    if hasattr(getattr(arrayclust, name), "fit") and name not in TAKE_SYMBOLS
]
LABELS = np.arange(150) // 50


def readings(d):
    """Near the top of the range, where float32 rounds products and sums."""
    noise = np.random.default_rng(0).integers(3000, size=(150, d))
    return (45_000 + 8000 * LABELS[:, None] + noise).astype(np.uint16)


def assert_same(found, wanted, what):
    if isinstance(wanted, np.ndarray | float) and np.asarray(wanted).dtype.kind in "biuf":
        assert_allclose(found, wanted, rtol=1e-10, atol=1e-12, err_msg=what, strict=True)


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("d", [2, 40])
def test_estimators(name, d):
    if d > 2 and name in ("STING", "WaveCluster", "CLIQUE"):
        d = 3
    X, kind, models = readings(d), getattr(arrayclust, name), []
    settings = {"random_state": 0, "eps": 400.0 * d}
    if name == "SpectralClustering":
        settings |= {"gamma": 1e-7 / d, "n_clusters": 3}
    settings = {key: settings[key] for key in inspect.signature(kind).parameters if key in settings}
    found, wanted = models = [kind(**settings).fit(data) for data in (X, X.astype(float))]
    for key in vars(wanted).keys() - {"components_"}:  # DBSCAN's are rows as they are held
        if key.endswith("_") and not key.startswith("_"):
            assert_same(getattr(found, key), getattr(wanted, key), key)
    for method in "predict", "predict_proba", "transform", "score", "score_samples":
        if hasattr(wanted, method):
            expected = getattr(wanted, method)(X.astype(float))
            for model in models:
                assert_same(getattr(model, method)(X), expected, method)


@pytest.mark.parametrize(
    "metric",
    [
        *("euclidean", "sqeuclidean", "manhattan", "cosine", "correlation", "canberra"),
        *("braycurtis", "seuclidean", "mahalanobis", lambda a, b: float(np.sum((a - b) ** 2))),
    ],
)
def test_distances_and_indices(metric, backend):
    X = readings(40)[::5]
    found, wanted = (
        to_host(arrayclust.pairwise_distances(backend.put(data), metric=metric))
        for data in (X, X.astype(float))
    )
    assert_same(found, wanted, "matrix")
    for index in metrics.silhouette_score, metrics.davies_bouldin_score, metrics.dunn_score:
        found, wanted = (index(data, LABELS[::5], metric=metric) for data in (X, X.astype(float)))
        assert_same(found, wanted, index.__name__)


@pytest.mark.parametrize(
    "name", [name for name in ESTIMATORS if issubclass(getattr(arrayclust, name), MetricEstimator)]
)
def test_precomputed_distances(name):
    matrix = np.round(arrayclust.pairwise_distances(readings(2))).astype(np.uint16)
    model = getattr(arrayclust, name)(metric="precomputed")
    settings = {"random_state": 0, "eps": 800, "linkage": "average"}
    if name == "SpectralClustering":
        settings |= {"affinity": "precomputed_nearest_neighbors", "metric": "euclidean"}
    model.set_params(**{key: settings[key] for key in settings.keys() & model.get_params()})
    found, wanted = (clone(model).fit(data) for data in (matrix, matrix.astype(float)))
    for key in "labels_", "linkage_matrix_", "reachability_", "inertia_":
        assert_same(getattr(found, key, None), getattr(wanted, key, None), key)


@pytest.mark.parametrize(
    ("dtype", "metric", "is_copied_again"),
    [("f4", "euclidean", True), ("i1", "euclidean", False), ("f8", "cosine", False)],
)
def test_rows_to_store_are_copied_once(dtype, metric, is_copied_again):
    prepared = learn_points(X := np.eye(3, dtype=dtype), None, HOST, metric)
    assert not np.shares_memory(prepared.to_store(), X)
    assert (prepared.to_store() is not prepared.whole().X) == is_copied_again


@pytest.mark.parametrize("dtype", [bool, "i1", "u1", "i2", ">u2", "f2", "i4"])
def test_only_types_that_float32_holds_exactly_are_held_in_it(dtype):
    rows = as_rows(np.eye(3, dtype=dtype), None, HOST)
    assert rows.whole().X.dtype == (np.float64 if dtype == "i4" else np.float32)
    assert rows.dtype == (np.float32 if dtype == "f2" else np.float64)
    assert rows.widened().whole().X.dtype == rows.dtype
    assert_array_equal(rows.whole().X, np.eye(3))


@pytest.mark.parametrize("dtype", [bool, "i1", "u2"])
@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame])
def test_frames_of_them_are_held_in_it_too(Frame, dtype):
    rows = as_rows(Frame(np.eye(3, dtype=dtype)), None, HOST)
    assert (rows.whole().X.dtype, rows.dtype) == (np.float32, np.float64)
    assert_array_equal(rows.whole().X, np.eye(3))


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame({"a": [1, None]}, {"a": pl.Int8}),
        pl.DataFrame({"a": [True, None]}),
        pd.DataFrame({"a": [1, None]}, dtype="Int8"),
        pd.DataFrame({"a": [True, None]}, dtype="boolean"),
    ],
)
def test_their_gaps_are_nan_in_float64(frame):
    rows = as_rows(frame, None, HOST, finite=False)
    assert rows.dtype == np.float64
    assert_array_equal(rows.whole().X, [[1], [np.nan]])


@pytest.mark.parametrize(
    "job",
    [
        arrayclust.KMeans(3, max_iter=2, n_jobs=2).fit,
        lambda X: arrayclust.pairwise_distances(X, X[:2], n_jobs=2),
        lambda X: arrayclust.pairwise_distances(X, X[:10], n_jobs=2),
    ],
)
def test_no_float64_copy_is_made(job):
    X = np.random.default_rng(0).integers(100, size=(20_000, 256), dtype=np.int8)
    tracemalloc.start()
    job(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.nbytes
