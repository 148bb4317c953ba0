"""What STING and WaveCluster find when they choose for themselves."""

import numpy as np
import pytest
from scipy import ndimage
from sklearn.metrics import adjusted_rand_score

from arrayclust import STING, WaveCluster
from arrayclust.grid.kernels import basins
from tests.contract import through_pickle
from tests.grid.shapes import shapes

both = pytest.mark.parametrize("Model", [STING, WaveCluster])


def blobs(centers, spreads, sizes, seed=0):
    truth = np.repeat(np.arange(len(centers)), sizes)
    spread = np.broadcast_to(spreads, len(centers))[truth, None]
    return np.random.default_rng(seed).normal(np.array(centers)[truth], spread), truth


@pytest.mark.parametrize("ratio", [1, 2**0.5])
def test_smoothing_keeps_mass_and_center(ratio):
    table = np.pad(np.random.default_rng(0).random((3, 20, 4), "f"), [(0, 0), (1, 1), (0, 0)])
    found = basins.smooth(table, ratio)
    assert not found[:, [0, -1]].any()
    np.testing.assert_allclose(found.sum(axis=1), table.sum(axis=1), rtol=1e-5)
    center, moved = (ndimage.center_of_mass(t)[1] + 0.5 for t in (table, found))
    assert moved == pytest.approx((center - 1) / ratio + 2, rel=1e-5)


def test_basins_equal_a_naive_climb():
    table = np.pad(np.random.default_rng(0).random((12, 15), "f"), 1).ravel()
    steps = [-18, -17, -16, -1, 1, 16, 17, 18]

    def peak(cell):
        best = max((cell + step for step in [0, *steps]), key=table.item)
        return cell if best == cell else peak(best)

    found = basins.Watershed(table, steps, 2, 1).basin_of
    peaks = [*map(peak, np.flatnonzero(table))]
    np.testing.assert_array_equal(found[table > 0], np.unique(peaks, return_inverse=True)[1])
    assert (found[table == 0] == -1).all()


@both
@pytest.mark.parametrize("draw", ["standard_normal", "random"])
@pytest.mark.parametrize("shape", [(300, 1), (300, 2), (5000, 2), (50_000, 2), (3000, 3)])
def test_one_cloud_is_one_cluster(Model, draw, shape):
    labels = Model().fit_predict(getattr(np.random.default_rng(0), draw)(shape))
    assert labels.max() == 0
    assert np.mean(labels < 0) < 0.01


@both
def test_touching_blobs_are_parted_and_keep_their_edges(Model):
    X, truth = blobs(4.5 * np.argwhere(np.ones((5, 5))), 1, 300)
    model = Model().fit(X)
    assert model.n_clusters_ == 25
    assert adjusted_rand_score(truth, model.labels_) > 0.87
    assert np.mean(model.labels_ < 0) < 0.01


@both
def test_thin_spirals_of_few_rows(Model):
    angle, truth = np.tile(np.linspace(1.5, 8, 110), 3), np.repeat(np.arange(3), 110)
    turned = angle + truth * 2 * np.pi / 3
    X = np.column_stack([angle * np.cos(turned), angle * np.sin(turned)])
    assert adjusted_rand_score(truth, Model().fit_predict(X)) > 0.99


@both
def test_new_rows_join_sparse_clusters_across_empty_cells(Model):
    layout = [[0, 0], [3, 0], [20, 0]], [0.3, 0.3, 2], [1000, 1000, 200]
    model = through_pickle(Model().fit(blobs(*layout)[0]))
    X, truth = blobs(*layout, seed=1)
    found = model.predict(X)
    assert adjusted_rand_score(truth, found) > 0.9
    assert np.mean(found[truth == 2] >= 0) > 0.85
    assert model.predict([[10, 0]]).tolist() == [-1]


@both
def test_a_background_that_does_not_fill_the_box_is_noise(Model):
    X, truth = shapes("spirals", 10_000, noise=0.2)
    labels = Model().fit_predict(X @ [[0.8, 0.6], [-0.6, 0.8]])
    assert np.mean(labels[truth < 0] < 0) > 0.6
    assert np.mean(labels[truth >= 0] < 0) < 0.03


def test_queries_are_not_broken_up_by_fine_cells():
    X = np.random.default_rng(0).uniform(0, 8, (3000, 2))
    model = STING().fit(X, values=X[:, 0])
    region = max(model.query(value_range=(4, None)), key=lambda found: found.area)
    assert (region.area, region.mean) == pytest.approx((32, 6), rel=0.1)
    assert max(region.area for region in model.query(15)) == pytest.approx(64, rel=0.1)
    assert np.mean((model.locate(X[:, ::-1], [region]) == 0) == (X[:, 1] > 4)) > 0.93


@both
def test_cells_are_narrow_across_a_long_row_of_clusters(Model):
    X, truth = blobs([[6 * i, 0] for i in range(6)], 1, 500)
    model = Model().fit(X)
    assert len(model.edges_[0]) > 1.5 * len(model.edges_[1])
    assert adjusted_rand_score(truth, model.labels_) > 0.95
