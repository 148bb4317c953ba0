"""What HDBSCAN gives on demand: outlier scores, persistence, exemplars, shares and the tree."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import cophenet
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, squareform
from sklearn.datasets import make_blobs
from sklearn.neighbors import radius_neighbors_graph

from arrayclust import HDBSCAN, plot
from arrayclust._core.backend import to_host
from arrayclust.density.hdbscan import membership
from tests.contract import through_pickle
from tests.stored_models.test_stored_models import stored

ON_DEMAND = "outlier_scores_", "cluster_persistence_", "exemplar_indices_", "exemplars_"
X = np.vstack(
    [
        make_blobs(500, centers=7, cluster_std=np.linspace(0.3, 1.2, 7), random_state=3)[0],
        np.random.default_rng(0).uniform(-15, 15, (60, 2)),
    ]
)


@pytest.fixture
def model():
    return HDBSCAN(10).fit(X)


def below(table, node):
    """The records of all that lies below a node."""
    own = table[table["parent"] == node]
    return np.concatenate(
        [own, *(below(table, child) for child in own["child"] if child >= len(X))]
    )


def test_attributes_follow_their_definitions_on_the_condensed_tree(model):
    table, n = model.condensed_tree_.to_numpy(), len(X)
    assert_array_equal(model.condensed_tree_.to_pandas().to_records(index=False), table)
    rows, clusters = table[table["child"] < n], table[table["child"] >= n]
    assert sorted(rows["child"]) == list(range(n))
    for parent, row, density, _ in rows:
        peak = below(table, parent)["lambda_val"].max()
        assert model.outlier_scores_[row] == pytest.approx(1 - density / peak)

    checked = set()
    for _, node, birth, size in clusters:
        inside = below(table, node)
        members = np.sort(inside["child"][inside["child"] < n])
        assert len(members) == size
        label = model.labels_[members[0]]
        if not np.array_equal(members, np.flatnonzero(model.labels_ == label)):
            continue
        own = table[table["parent"] == node]
        stability = own["child_size"] @ (own["lambda_val"] - birth)
        expected = stability / size / table["lambda_val"].max()
        assert model.cluster_persistence_[label] == pytest.approx(expected)
        leaves = [rows[rows["parent"] == x] for x in {*inside["parent"]} - {*clusters["parent"]}]
        last = [x["child"][x["lambda_val"] == x["lambda_val"].max()] for x in leaves]
        assert_array_equal(model.exemplar_indices_[label], np.sort(np.concatenate(last)))
        assert_array_equal(model.exemplars_[label], X[model.exemplar_indices_[label]])
        checked.add(label)
    assert len(checked) == model.labels_.max() + 1 > 3


@pytest.mark.parametrize("most_in_tiles", [0, 12, 1000])
def test_shares_follow_their_definition(model, most_in_tiles, monkeypatch):
    monkeypatch.setattr(membership, "_MOST_IN_TILES", most_in_tiles)
    shares, labels = model.predict_proba(), model.labels_
    members, heights = np.flatnonzero(labels >= 0), squareform(cophenet(model.linkage_matrix_))
    distances = np.column_stack([cdist(X, rows).min(axis=1) for rows in model.exemplars_])
    distances[members, labels[members]] = distances[members].min(axis=1)
    joins = heights[:, [rows[0] for rows in model.exemplar_indices_]]
    table = np.sort(model.condensed_tree_.to_numpy(), order="child")[: len(X)]
    joins[members, labels[members]] = 1 / table["lambda_val"][members]
    expected = (np.maximum(distances, 1e-30) * joins) ** -2.0
    expected *= (shares.sum(axis=1) / expected.sum(axis=1))[:, None]
    assert_allclose(shares, expected, atol=1e-12)
    assert_allclose(shares.sum(axis=1)[members], model.probabilities_[members])
    assert 0 < shares[labels < 0].sum(axis=1).min() < shares[labels < 0].sum(axis=1).max() < 1


def test_new_rows_agree_with_predict(backend):
    model, new = HDBSCAN(10).fit(backend.put(X)), np.vstack([X + 0.1, [1e9, 0]])
    shares = to_host(model.predict_proba(backend.put(new)))
    labels = to_host(model.predict(backend.put(new)))
    assert_array_equal(shares.argmax(axis=1)[labels >= 0], labels[labels >= 0])
    assert shares[-1].sum() < 1e-8
    assert_allclose(to_host(model.predict_proba(backend.put(X))), to_host(model.predict_proba()))


def test_weights_are_repeats():
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    weighted = HDBSCAN(20).fit(X, sample_weight=weights)
    repeated = HDBSCAN(20).fit(np.repeat(X, weights, axis=0))
    assert_allclose(np.repeat(weighted.outlier_scores_, weights), repeated.outlier_scores_)
    assert_allclose(weighted.cluster_persistence_, repeated.cluster_persistence_)
    assert_allclose(weighted.predict_proba(), repeated.predict_proba(X), atol=1e-12)
    assert_array_equal(weighted.exemplars_[0], X[weighted.exemplar_indices_[0]])


def test_a_pile_of_equal_rows_leaves_the_others_their_scores(model):
    piled = HDBSCAN(10).fit(np.vstack([X, np.repeat(model.exemplars_[0][:1], 15, axis=0)]))
    assert np.mean(piled.outlier_scores_[piled.labels_ == 0] < 0.99) == 1
    assert np.all((piled.cluster_persistence_ > 0) & (piled.cluster_persistence_ < 1))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize(
    "data",
    [np.zeros((12, 2)), np.repeat([[0.0], [1.0]], 6, axis=0), np.arange(40.0)[:, None], X[:5]],
    ids=["equal", "piles", "line", "few"],
)
def test_degenerate_trees(data, single):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    model = HDBSCAN(allow_single_cluster=single).fit(data)
    k = model.labels_.max() + 1
    assert model.predict_proba().shape == model.predict_proba(data).shape == (len(data), k)
    assert len(model.exemplars_) == len(model.cluster_persistence_) == k
    for values in model.outlier_scores_, model.cluster_persistence_, model.predict_proba():
        assert np.all((values >= 0) & (values <= 1))
    plot.condensed_tree(model, ax=figure.add_subplot())
    plot.dendrogram(model, ax=figure.add_subplot())


@pytest.mark.parametrize("metric", ["cosine", "geo_km", "gower", "seuclidean"])
def test_exemplars_are_the_rows_as_given(metric):
    model = through_pickle(HDBSCAN(10, metric=metric).fit(X))
    assert_array_equal(np.vstack(model.exemplars_), X[np.concatenate(model.exemplar_indices_)])
    assert_allclose(model.predict_proba(), model.predict_proba(X), atol=1e-9)


def test_distances_and_sparse_rows(model):
    given = HDBSCAN(10, metric="precomputed").fit(cdist(X, X))
    assert_allclose(given.predict_proba(cdist(X, X)), model.predict_proba(), atol=1e-12)
    assert_allclose(HDBSCAN(10).fit(csr_array(X)).predict_proba(), model.predict_proba(), atol=1e-9)
    with pytest.raises(ValueError, match="Pass the fitted X"):
        given.predict_proba()
    with pytest.raises(AttributeError, match="exemplar_indices_"):
        _ = given.exemplars_
    graph = radius_neighbors_graph(X, 2, mode="distance", include_self=True)
    given.fit(graph)
    assert np.all(given.outlier_scores_[np.isinf(given.core_distances_)] == 1)
    members = given.labels_ >= 0
    assert_allclose(given.predict_proba(graph).sum(axis=1)[members], given.probabilities_[members])


def test_results_belong_to_the_last_fit(model):
    expected = HDBSCAN(10).fit(X).predict_proba()
    assert_array_equal(model.set_params(min_cluster_size=40).predict_proba(), expected)
    for name in (*ON_DEMAND, "condensed_tree_"):
        getattr(model, name)
    model = through_pickle(model).fit(X[:300])
    assert vars(model).keys().isdisjoint(ON_DEMAND)
    assert len(model.outlier_scores_) == 300


@pytest.mark.parametrize("version", [1, 2])
def test_older_models_answer_too(version):
    [(old, data)] = [(m, data) for m, data, _ in stored(version) if isinstance(m, HDBSCAN)]
    new = HDBSCAN().fit(data)
    assert_allclose(old.outlier_scores_, new.outlier_scores_)
    assert_array_equal(np.vstack(old.exemplars_), np.vstack(new.exemplars_))
    assert_allclose(old.predict_proba(data), new.predict_proba(), atol=1e-12)

    changed = HDBSCAN.__new__(HDBSCAN)
    changed.__setstate__(old.__getstate__() | {"_format": 2, "min_cluster_size": 50})
    with pytest.raises(ValueError, match="Fit it again"):
        pickle.loads(pickle.dumps(changed)).predict_proba()


def test_hints_of_the_hdbscan_package_change_nothing(model):
    hints = {"prediction_data": True, "gen_min_span_tree": True, "approx_min_span_tree": False}
    hinted = HDBSCAN(10, algorithm="boruvka_kdtree", core_dist_n_jobs=-1, memory="x", **hints)
    assert_array_equal(hinted.fit_predict(X), model.labels_)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_probabilities_hold_the_table_on_request(model, metric):
    rows = X if metric == "euclidean" else cdist(X, X)
    asked = through_pickle(HDBSCAN(10, metric=metric, calculate_probabilities=True).fit(rows))
    assert_allclose(asked.probabilities_, model.predict_proba(), atol=1e-12)
    assert model.probabilities_.ndim == 1


def test_rows_that_are_not_finite_have_no_shares():
    rows = np.vstack([X, [[np.nan, 0], [np.inf, 0]]])
    assert not HDBSCAN(10, calculate_probabilities=True).fit(rows).probabilities_[-2:].any()


def test_pictures_show_every_cluster(model):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    sizes = np.bincount(model.labels_[model.labels_ >= 0])
    ax = plot.dendrogram(model, ax=figure.add_subplot())
    expected = {f"{label} ({size})" for label, size in enumerate(sizes)}
    assert {label.get_text() for label in ax.get_xticklabels()} == expected
    ax = model.condensed_tree_.plot(select_clusters=True, axis=figure.add_subplot())
    assert sorted(int(label.get_text()) for label in ax.get_xticklabels()) == [*range(len(sizes))]
    icicles = ax.collections[0]
    is_chosen = (icicles.get_facecolor()[:, 3] == 1) & (
        np.ptp(icicles.get_facecolor()[:, :3], 1) > 0
    )
    widths = np.array([np.ptp(path.vertices[:, 0]) for path in icicles.get_paths()])
    assert_allclose(np.sort(widths[is_chosen]), np.sort(sizes))
