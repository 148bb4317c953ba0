import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, random_array
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from arrayclust import DBSCAN
from arrayclust._core import memory
from arrayclust._core.backend import to_host
from arrayclust.hierarchy import Birch

X = make_blobs(1200, 3, centers=5, random_state=0)[0]


def in_order(centers):
    return centers[np.lexsort(centers.T)]


@pytest.mark.parametrize(("threshold", "branching_factor"), [(0.5, 50), (0.2, 8), (0.05, 2)])
def test_the_answer_is_scikit_learns(backend, threshold, branching_factor):
    options = {"threshold": threshold, "branching_factor": branching_factor, "n_clusters": 5}
    rows = X[: 200 if branching_factor == 2 else 600]
    ours, theirs = Birch(**options).fit(backend.put(rows)), cluster.Birch(**options).fit(rows)
    centers = to_host(ours.subcluster_centers_)
    assert_allclose(in_order(centers), in_order(theirs.subcluster_centers_), atol=1e-12)
    assert_array_equal(to_host(ours.labels_), theirs.labels_)
    assert_array_equal(to_host(ours.predict(backend.put(X))), theirs.predict(X))
    assert_allclose(to_host(ours.transform(backend.put(X[:9]))), cdist(X[:9], centers), atol=1e-12)


def test_subclusters_hold_the_moments_of_the_weighted_rows():
    weights = np.random.default_rng(0).integers(4, size=len(X))
    model = Birch(branching_factor=7).fit(X, sample_weight=weights)
    centers, masses = model.subcluster_centers_, model.subcluster_weights_
    assert masses.sum() == weights.sum()
    assert_allclose(masses @ centers, weights @ X)
    squares = (centers**2).sum(axis=1) + model.subcluster_radii_**2
    assert_allclose(masses @ squares, weights @ (X**2).sum(axis=1))
    assert 0.49 < model.subcluster_radii_.max() <= 0.5
    kept = Birch(branching_factor=7).fit(X[weights > 0], sample_weight=weights[weights > 0])
    assert_array_equal(kept.subcluster_centers_, centers)


def entries(node, depth=0):
    for entry in node.subclusters_:
        assert node.is_leaf == (entry.child_ is None)
        yield depth, entry.n_samples_, *entry.linear_sum_, entry.squared_sum_, entry.radius**2
        if entry.child_:
            yield from entries(entry.child_, depth + 1)


def test_the_linked_tree_is_scikit_learns():
    ours, theirs = (kind(branching_factor=8).fit(X) for kind in (Birch, cluster.Birch))
    assert_allclose(sorted(entries(ours.root_)), sorted(entries(theirs.root_)), atol=1e-9)
    leaf, centers = ours.dummy_leaf_, []
    while leaf.next_leaf_:
        assert leaf.next_leaf_.prev_leaf_ is leaf
        leaf = leaf.next_leaf_
        centers.append(leaf.centroids_)
    assert_array_equal(np.vstack(centers), ours.subcluster_centers_)
    assert not hasattr(Birch(), "root_")


@pytest.mark.parametrize(("origin", "unit"), [(1.7e9, 1), (0, 1e-9)])
def test_origin_and_units_do_not_matter(origin, unit):
    plain, moved = Birch().fit(X), Birch(threshold=0.5 * unit).fit(X * unit + origin)
    assert_array_equal(moved.subcluster_weights_, plain.subcluster_weights_)
    assert_array_equal(moved.labels_, plain.labels_)


def test_a_radius_of_exactly_the_threshold_is_within_it():
    for count in range(1, 30):
        assert len(Birch(n_clusters=None).fit([[0]] * count + [[1]] * count).subcluster_radii_) == 1


def test_batches_and_pickles_continue_the_same_tree():
    options = {"threshold": 0.2, "branching_factor": 9}
    whole, model = Birch(**options).fit(X), Birch(n_clusters=None, **options)
    for batch in np.split(X, [1, 5, 300, 301, 900]):
        model = pickle.loads(pickle.dumps(model.partial_fit(batch)))
    model.set_params(n_clusters=3).partial_fit()
    assert_array_equal(model.subcluster_centers_, whole.subcluster_centers_)
    assert_array_equal(model.subcluster_labels_, whole.subcluster_labels_)
    for factor in 2, 40:
        model.set_params(branching_factor=factor).partial_fit(X + factor)
    assert model.subcluster_weights_.sum() == 3 * len(X)


def test_a_failed_batch_leaves_the_tree_as_it_was():
    model = Birch().fit(X[:600])
    with pytest.raises(ValueError, match="overflow"):
        model.partial_fit(np.vstack([X, [[1e200, 0, 0]]]))
    assert_array_equal(
        model.partial_fit(X[600:]).subcluster_radii_, Birch().fit(X).subcluster_radii_
    )


def test_sparse_rows_give_the_dense_answer():
    rows = csr_array(random_array((300, 200), density=0.03, rng=0, dtype=np.float32))
    sparse, dense = Birch().fit(rows), Birch().fit(rows.toarray())
    assert sparse.subcluster_centers_.dtype == np.float32
    assert_array_equal(sparse.subcluster_centers_, dense.subcluster_centers_)
    assert_array_equal(sparse.labels_, dense.labels_)


def test_any_clusterer_may_label_the_subclusters():
    model = Birch(n_clusters=DBSCAN(eps=1.2)).fit(X)
    expected = DBSCAN(eps=1.2).fit_predict(model.subcluster_centers_)
    assert_array_equal(model.labels_, expected[model.transform(X).argmin(axis=1)])
    assert not hasattr(model.set_params(compute_labels=False).fit(X), "labels_")


def test_refusals_and_warnings(monkeypatch):
    for name, value in [("threshold", 0), ("branching_factor", 1), ("n_clusters", "three")]:
        with pytest.raises(ValueError, match=name):
            Birch(**{name: value}).fit(X)
    with pytest.raises(NotFittedError):
        Birch().partial_fit()
    with pytest.warns(ConvergenceWarning, match="Decrease the threshold"):
        Birch(threshold=100).fit(X)
    monkeypatch.setattr(memory, "free_bytes", lambda backend: 2**24)
    with pytest.raises(MemoryError, match="Raise threshold"):
        Birch().fit(np.random.default_rng(0).normal(size=(2000, 600)))
