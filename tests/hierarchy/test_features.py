"""FeatureAgglomeration and the tree functions, against scikit-learn's."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.datasets import load_digits
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.metrics.pairwise import manhattan_distances

from arrayclust import AGNES, FeatureAgglomeration, linkage_tree, ward_tree
from arrayclust._core.backend import to_host
from tests.contract import CONTAINERS, through_pickle

DIGITS = load_digits().data
# The noise parts the blank pixels, which would tie.
X = DIGITS + np.random.default_rng(0).normal(0, 0.1, DIGITS.shape)
GRID = grid_to_graph(8, 8)


@pytest.mark.parametrize(
    "params",
    [
        {"n_clusters": 12},
        {"n_clusters": 30, "connectivity": GRID},
        {"n_clusters": 7, "linkage": "average", "metric": "cosine", "pooling_func": np.median},
        {"n_clusters": None, "distance_threshold": 300, "pooling_func": np.max},
    ],
)
def test_the_columns_are_pooled_as_in_scikit_learn(backend, params):
    model = FeatureAgglomeration(**params).fit(placed := backend.put(X))
    peer = cluster.FeatureAgglomeration(**params, compute_distances=True).fit(X)
    for name in "labels_", "children_", "distances_":
        assert_allclose(to_host(getattr(model, name)), getattr(peer, name), 1e-9)
    pooled, wanted = model.transform(placed), peer.transform(X)
    assert_allclose(to_host(pooled), wanted, atol=1e-12)
    restored = to_host(model.inverse_transform(pooled))
    assert_allclose(restored, peer.inverse_transform(wanted), atol=1e-12)


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(container, tmp_path):
    found = FeatureAgglomeration(9).fit_transform(CONTAINERS[container](DIGITS[:200], tmp_path))
    assert_allclose(found, FeatureAgglomeration(9).fit_transform(DIGITS[:200]), 1e-6)


def test_frames_come_back_and_no_rows_are_kept():
    frame = pd.DataFrame(X, index=range(5, len(X) + 5)).add_prefix("pixel")
    model = through_pickle(FeatureAgglomeration(3).fit(frame))
    assert len(pickle.dumps(model)) < X.nbytes / 50
    pooled = model.set_output(transform="pandas").transform(frame)
    assert pooled.index.equals(frame.index)
    assert pooled.columns[2] == "featureagglomeration2"


def test_refusals_speak_of_the_columns():
    with pytest.raises(ValueError, match="n_features=64 should be >= n_clusters=65"):
        FeatureAgglomeration(65).fit(X)
    with pytest.raises(ValueError, match="NaN in row 0, column 2"):
        FeatureAgglomeration().fit([[0, 1, np.nan], [3, 4, 5]])
    with pytest.raises(ValueError, match="each of 2 clusters"):
        FeatureAgglomeration().fit(X).inverse_transform(X)


@pytest.mark.parametrize("linkage", ["ward", "complete", "average", "single"])
@pytest.mark.parametrize(("graph", "k"), [(None, None), (GRID, None), (GRID, 10)])
def test_trees_are_scikit_learns(linkage, graph, k):
    params = {"connectivity": graph, "n_clusters": k, "return_distance": True}
    if linkage == "ward":
        found, wanted = ward_tree(X.T, **params), cluster.ward_tree(X.T, **params)
    else:
        params["linkage"] = linkage
        found, wanted = linkage_tree(X.T, **params), cluster.linkage_tree(X.T, **params)
    assert_array_equal(found[0], np.sort(wanted[0]))
    assert found[1:3] == wanted[1:3]
    assert_array_equal(found[3], wanted[3])
    assert_allclose(found[4], wanted[4], 1e-9)


def test_a_metric_may_be_a_function_of_all_rows():
    wanted = AGNES(5, linkage="average", metric="manhattan").fit_predict(X[:80])
    for metric in manhattan_distances, lambda rows: manhattan_distances(rows):
        model = AGNES(5, linkage="average", metric=metric).fit(X[:80].tolist())
        assert_array_equal(model.labels_, wanted)
    with pytest.raises(ValueError, match="must take two rows"):
        model.predict(X[:3])


@pytest.mark.parametrize("linkage", ["ward", "single", "average", "complete", "centroid"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_a_tall_table_gives_the_tree_of_its_transpose(linkage, dtype):
    rng = np.random.default_rng(0)
    X = (1000 + 50 * rng.normal(size=(20_000, 12)) @ rng.normal(size=(12, 12))).astype(dtype)
    X[:, 7] = X[:, 2]
    model = FeatureAgglomeration(4, linkage=linkage).fit(X)
    tree = AGNES(4, linkage=linkage).fit(X.T)
    assert_array_equal(model.labels_, tree.labels_)
    assert_allclose(model.linkage_matrix_, tree.linkage_matrix_, rtol=1e-10)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_bad_value_in_a_tall_table_is_found(value, word):
    X = np.random.default_rng(0).normal(size=(20_000, 5))
    X[15_000, 3] = value
    with pytest.raises(ValueError, match=f"{word} in row 15,?000, column 3"):
        FeatureAgglomeration().fit(X)
