"""The names in a dendrogram, and the heat map."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.cluster import hierarchy
from scipy.sparse import csr_array
from scipy.stats import zscore
from sklearn.datasets import make_blobs

import arrayclust as ac
from arrayclust import plot

X, TRUTH = make_blobs(50, 7, random_state=0)
NAMES = np.array([f"a rather long name, number {at}" for at in range(50)])
TABLE = pd.DataFrame(X, NAMES, list("abcdefg"))


def texts(labels):
    return [label.get_text() for label in labels]


def scipys_order(rows):
    return hierarchy.leaves_list(hierarchy.linkage(rows, "ward"))


@pytest.mark.parametrize("kind", [ac.AGNES, ac.DIANA, ac.Genie, ac.Lumbermark, ac.HDBSCAN])
def test_a_dendrogram_names_its_leaves_by_the_fitted_index(kind):
    model = pickle.loads(pickle.dumps(kind().fit(TABLE)))
    expected = NAMES[hierarchy.leaves_list(model.linkage_matrix_)].tolist()
    assert texts(plot.dendrogram(model).get_xticklabels()) == expected
    assert plot.dendrogram(model.fit(X)).get_xlabel() == "row position"


@pytest.mark.parametrize("names", [TABLE, TABLE.index, list(NAMES), pl.Series(NAMES)], ids=type)
def test_given_names_do_not_collide(names):
    ax = plot.dendrogram(ac.AGNES().fit(X), names=names)
    assert texts(ax.get_xticklabels()) == NAMES[scipys_order(X)].tolist()
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert boxes[0].count_overlaps(boxes[1:]) == 0


@pytest.mark.parametrize("standardize", [True, False])
def test_the_heat_map_has_the_orders_of_scipys_trees(standardize):
    table = TABLE.assign(row_id=range(50), same=1.0)
    ax = plot.heatmap(table, standardize=standardize)
    values = zscore(X) if standardize else X
    down, across = scipys_order(values), scipys_order(values.T)
    assert np.allclose(ax.images[0].get_array(), values[np.ix_(down, across)])
    assert texts(ax.get_yticklabels()) == NAMES[down].tolist()
    assert texts(ax.get_xticklabels()) == TABLE.columns[across].tolist()
    assert [len(tree.get_segments()) for tree in ax.collections] == [3 * 49, 3 * 6]


def test_a_model_lends_its_tree_or_keeps_its_clusters_together():
    model = ac.AGNES(3, linkage="single", metric="cosine").fit(X)
    found = texts(plot.heatmap(TABLE, model).get_yticklabels())
    assert found == NAMES[hierarchy.leaves_list(model.linkage_matrix_)].tolist()
    model = ac.KMeans(6, random_state=0).fit(X)
    found = texts(plot.heatmap(TABLE, model).get_yticklabels())
    assert pd.Series(model.labels_, NAMES)[found].is_monotonic_increasing


@pytest.mark.parametrize("labels", [None, TRUTH, ac.AGNES(3).fit(X)], ids=type)
def test_a_sample_of_sparse_rows(labels):
    ax = plot.heatmap(csr_array(X), labels, max_rows=20)
    assert ax.images[0].get_array().shape == (20, 7)
    assert ax.get_ylabel() == "20 of 50 rows"


def test_gaps_stay_gaps_and_levels_get_columns():
    table = TABLE.assign(kind=np.array(["u", "v", "w"])[TRUTH], a=TABLE["a"].mask(TRUTH == 0))
    ax = plot.heatmap(table.reset_index(), names="index")
    assert np.ma.count_masked(ax.images[0].get_array()) == np.sum(TRUTH == 0)
    assert {"kind: u", "kind: v", "kind: w"} < set(texts(ax.get_xticklabels()))
    assert set(texts(ax.get_yticklabels())) == set(NAMES)


@pytest.mark.parametrize("rows", [[[1, 2, 3]], [[1], [2], [4]], [[0, 0]] * 3])
def test_degenerate_heat_maps(rows):
    plot.heatmap(rows).figure.draw_without_rendering()
