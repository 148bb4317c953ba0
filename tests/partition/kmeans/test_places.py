"""KMeans with metric="geo_km"."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import haversine_distances

from arrayclust import KMeans, MiniBatchKMeans
from arrayclust._core.backend import to_host
from tests.contract import through_pickle
from tests.data import noise, same_partition

RADIUS = 6371.0088
HUBS = np.array([[-17.0, 180], [90, 0], [48, 2]])
GROUPS = np.repeat(np.arange(3), [100, 100, 40])


@pytest.fixture(scope="module")
def X():
    """Around the date line, the north pole and Paris."""
    X = HUBS[GROUPS] + noise(240, 2)
    X[GROUPS == 1] = np.column_stack([np.full(100, 88), np.arange(100) * 3.6])
    X[:, 1] = (X[:, 1] + 180) % 360 - 180
    return X


def kilometers(X, Y):
    return RADIUS * haversine_distances(np.radians(X, dtype=float), np.radians(Y, dtype=float))


def chords(arcs):
    return 2 * RADIUS * np.sin(arcs / RADIUS / 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_date_line_and_pole(X, backend, dtype):
    placed = backend.put(X := X.astype(dtype))
    model = KMeans(3, metric="geo_km", random_state=0).fit(placed)
    centers, labels = to_host(model.cluster_centers_), to_host(model.labels_)
    assert same_partition(labels, GROUPS)
    assert (kilometers(HUBS, centers).min(axis=1) < 40).all()
    arcs, found = kilometers(X, centers), to_host(model.transform(placed))
    assert centers.dtype == found.dtype == dtype
    assert_allclose(found, arcs, rtol=1e-6)
    assert_allclose([model.inertia_, -model.score(placed)], (chords(arcs.min(axis=1)) ** 2).sum())
    assert_array_equal(through_pickle(model).predict(X[::50]), labels[::50])


def test_columns_keep_their_order(X):
    frame = pd.DataFrame({"lon": X[:, 1], "lat": X[:, 0]})
    plain = KMeans(3, metric="geo_km", init=HUBS).fit(X)
    model = KMeans(3, metric="geo_km", init=HUBS[:, ::-1]).fit(frame)
    assert_array_equal(model.cluster_centers_, plain.cluster_centers_[:, ::-1])
    assert_array_equal(model.predict(frame), GROUPS)
    with pytest.warns(UserWarning, match="feature names"):
        assert_array_equal(model.transform(X[:, ::-1]), plain.transform(X))


def test_a_callable_start_sees_degrees(X):
    model = KMeans(3, metric="geo_km", init=lambda X, k, random_state: X[::100], n_init=1)
    assert_array_equal(model.fit_predict(X), GROUPS)


def test_places_meters_apart():
    X = [52.5, 13.4] + 1e-4 * np.eye(3, 2)[GROUPS] + 1e-6 * noise(240, 2)
    assert same_partition(KMeans(3, metric="geo_km", random_state=0).fit_predict(X), GROUPS)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_with_size_limits(X, dtype):
    X, weights = X.astype(dtype), np.arange(240.0) % 7
    model = KMeans(6, metric="geo_km", size_min=115, size_max=125, n_init=2, random_state=0)
    sizes = np.bincount(model.fit_predict(X, sample_weight=weights), weights)
    assert 115 <= sizes.min() <= sizes.max() <= 125
    own = kilometers(X, model.cluster_centers_)[np.arange(240), model.labels_]
    assert_allclose(model.inertia_, weights @ chords(own) ** 2)


def test_dask(X):
    chunks = pytest.importorskip("dask.array").from_array(X, chunks=(100, 2))
    model = KMeans(3, metric="geo_km", init=HUBS).fit(chunks)
    assert_array_equal(model.labels_.compute(), GROUPS)
    assert_allclose(model.transform(chunks).compute(), kilometers(X, model.cluster_centers_))


def test_refusals(X):
    with pytest.raises(ValueError, match="swapped"):
        KMeans(3, metric="geo_km").fit(X[:, ::-1])
    with pytest.raises(ValueError, match="2 columns"):
        KMeans(3, metric="geo_km").fit(noise(9, 3))
    with pytest.raises(ValueError, match="'metric'"):
        MiniBatchKMeans(3, metric="geo_km").fit(X)
