import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.sparse import diags_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.image import grid_to_graph
from sklearn.neighbors import kneighbors_graph

from arrayclust import AGNES
from arrayclust._core.backend import to_host
from tests.data import noise, same_partition
from tests.hierarchy.reference import LINKAGES, assert_same_tree, replay

shared_linkages = pytest.mark.parametrize("linkage", ["single", "complete", "average", "ward"])


def assert_as_scikit_learn(X, **parameters):
    ours = AGNES(**parameters).fit(X)
    theirs = AgglomerativeClustering(compute_distances=True, **parameters).fit(X)
    np.testing.assert_allclose(ours.distances_, theirs.distances_)
    np.testing.assert_array_equal(ours.children_, np.sort(theirs.children_))
    assert same_partition(ours.labels_, theirs.labels_)
    if parameters["linkage"] != "single":
        np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.n_connected_components_ == theirs.n_connected_components_


@shared_linkages
def test_nearest_neighbor_graph(linkage):
    X = noise(200, 3)
    assert_as_scikit_learn(X, n_clusters=7, linkage=linkage, connectivity=kneighbors_graph(X, 5))


@shared_linkages
def test_image_with_a_threshold(linkage):
    cut = {"n_clusters": None, "distance_threshold": 1.0}
    assert_as_scikit_learn(
        noise(120, 2), linkage=linkage, connectivity=grid_to_graph(10, 12), **cut
    )


@shared_linkages
def test_far_components_are_joined_at_their_nearest_rows(linkage):
    X = noise(90, 2) + np.repeat([[0, 0], [900, 0], [0, 400]], 30, axis=0)
    with pytest.warns(UserWarning, match="connected components"):
        assert_as_scikit_learn(X, linkage=linkage, connectivity=lambda X: kneighbors_graph(X, 5))


@pytest.mark.parametrize("linkage", LINKAGES)
@pytest.mark.parametrize("kind", ["interleaved", "crumbs", "no edges"])
def test_components_merge_last(linkage, kind):
    X = noise(90, 2)
    graph = {
        "interleaved": diags_array(np.ones(88), offsets=2),
        "crumbs": kneighbors_graph(X, 1),
        "no edges": np.eye(90),
    }[kind]
    count, components = connected_components(graph, directed=False)
    with pytest.warns(UserWarning, match=f"connected components .* is {count} >"):
        model = AGNES(count, linkage=linkage, connectivity=graph).fit(X)
    assert same_partition(model.labels_, components)
    assert hierarchy.is_valid_linkage(model.linkage_matrix_)
    inner = model.distances_[: 90 - count].max(initial=0)
    assert same_partition(model.cut(height=inner), components)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_a_matrix_gives_the_tree_of_its_rows(linkage):
    X, weights = noise(70, 3), 1 + np.arange(70) % 3
    model = AGNES(linkage=linkage, connectivity=kneighbors_graph(X, 6))
    expected = model.fit(X, sample_weight=weights).linkage_matrix_
    model.set_params(metric="precomputed").fit(cdist(X, X), sample_weight=weights)
    assert_same_tree(model.linkage_matrix_, expected)


@pytest.mark.parametrize("linkage", LINKAGES)
def test_a_complete_graph_changes_nothing(backend, linkage):
    X = noise(40, 2)
    model = AGNES(linkage=linkage, connectivity=np.ones((40, 40))).fit(backend.put(X))
    assert_same_tree(to_host(model.linkage_matrix_), hierarchy.linkage(X, linkage))


@pytest.mark.parametrize("linkage", LINKAGES[4:])
def test_ties_and_weights_replay(linkage):
    X, weights = np.random.default_rng(0).integers(1, 4, size=(2, 48, 1)).astype(float)
    graph = grid_to_graph(6, 8)
    model = AGNES(linkage=linkage, connectivity=graph).fit(X, sample_weight=weights[:, 0])
    replay(model.linkage_matrix_, X, linkage, weights=weights[:, 0], graph=graph.toarray() > 0)


def test_single_linkage_keeps_edges_of_length_zero():
    chain = diags_array(np.ones(4), offsets=1)
    model = AGNES(3, linkage="single", connectivity=chain).fit([[0], [0], [5], [0], [0]])
    assert model.distances_.tolist() == [0, 0, 5, 5]
    assert same_partition(model.labels_, [0, 0, 1, 2, 2])


@pytest.mark.parametrize(
    ("graph", "message"), [(np.ones((3, 4)), "shape"), (np.full((3, 3), np.nan), "NaN")]
)
def test_bad_graphs(graph, message):
    with pytest.raises(ValueError, match=f"connectivity.*{message}"):
        AGNES(connectivity=graph).fit(noise(3, 2))
