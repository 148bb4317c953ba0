"""A sweep says when there are no clusters, and when its pick is in doubt."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_circles
from sklearn.exceptions import ConvergenceWarning

from arrayclust import AGNES, DBSCAN, GaussianMixture, KMeans, sweep
from tests.data import CLOUDS


@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_single_cloud_is_one_cluster_19_times_in_20(cloud):
    rng = np.random.default_rng(1)
    shapes = zip(rng.integers(60, 500, 20), [1, 2, 2, 3, 8] * 4, strict=True)
    results = [sweep(KMeans(), CLOUDS[cloud](rng, shape), n_resamples=0) for shape in shapes]
    assert sum(result.best_params_ == {"n_clusters": 1} for result in results) >= 19


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", [GaussianMixture(), AGNES(), DBSCAN()])
def test_every_family_finds_one_cluster_in_a_square(estimator):
    result = sweep(estimator, np.random.default_rng(0).uniform(size=(1500, 2)))
    assert result.has_clusters_ is False
    assert result.best_estimator_.labels_.max() == 0
    assert "There are no clusters" in repr(result)


def test_counts_that_the_user_lists_are_kept_with_a_warning():
    X = np.random.default_rng(0).normal(size=(500, 2))
    with pytest.warns(UserWarning, match="There are no clusters"):
        result = sweep(KMeans(), X, n_clusters=[2, 3, 4])
    assert result.best_params_["n_clusters"] in (2, 3, 4)
    assert (result.separation_ < 0).all()


@pytest.mark.filterwarnings("ignore:The best n_clusters")
def test_shapes_that_the_estimator_misses_are_still_clusters():
    X, _ = make_circles(600, noise=0.04, factor=0.5, random_state=0)
    assert sweep(KMeans(), X).has_clusters_


def test_each_cluster_has_its_own_stability():
    X, y = make_blobs([900, 100], centers=[[0, 0], [30, 0]], random_state=0)
    result = sweep(KMeans(), X, n_clusters=[4], n_resamples=6)
    far = result.best_estimator_.labels_[y == 1][0]
    assert (result.stability_[far], result.separation_[far]) == (1, 1)
    assert np.delete(result.stability_, far).max() < 0.95
    assert np.delete(result.separation_, far).max() < 0


def test_many_topics_in_many_columns():
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(30, 64)) + 0.8 * np.repeat(rng.normal(size=(5, 64)), 6, axis=0)
    X, _ = make_blobs(1500, centers=centers, cluster_std=1.5, random_state=0)
    assert sweep(KMeans(), X, n_clusters=[5, 10, 20, 30, 45]).best_params_ == {"n_clusters": 30}


def test_the_usual_counts_go_on_while_the_highest_do_best():
    X, _ = make_blobs(1200, centers=8 * np.argwhere(np.ones((4, 5))), random_state=0)
    result = sweep(KMeans(), X)
    assert result.best_params_ == {"n_clusters": 20}
    assert (np.diff(result["n_clusters"]) > 0).all()
    with pytest.warns(UserWarning, match="end of the range. Try higher"):
        assert sweep(KMeans(), X, n_clusters=range(12, 17)).notes_


def test_a_winner_that_did_not_converge():
    X, _ = make_blobs(600, centers=[[0, 0], [5, 0], [0, 5]], random_state=0)
    with pytest.warns(ConvergenceWarning, match=r"\(the best\)"):
        result = sweep(KMeans(max_iter=1, tol=0, n_init=1, init="random"), X, n_clusters=[3])
    assert "did not converge" in repr(result)


def test_components_that_collapse_on_a_count_gain_nothing():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=900) + np.repeat([0, 7], 450), rng.binomial(6, 0.5, 900)])
    result = sweep(GaussianMixture(), X, n_components=[1, 2, 14])
    assert result["bic"].argmin() == 2
    assert result.best_params_ == {"n_components": 2}
    with pytest.warns(UserWarning, match="collapsed onto one value"):
        sweep(GaussianMixture(), X, n_components=[2, 14], criterion="bic")
