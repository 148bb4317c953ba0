"""Searches of the neighbor index, against whole matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components

from arrayclust._core.backend import to_host
from arrayclust._neighbors import (
    WithinRadius,
    index_for,
    kth_distance,
    reachability_tree,
    spanning_tree,
)
from arrayclust._neighbors.brute.knn import Ends
from arrayclust._neighbors.cuda.bvh import build_bvh, hilbert_order
from arrayclust.distances.points import Points
from tests.cuda.samples import SAMPLES, sample
from tests.neighbors.test_brute import lightest_edges

BOXED = ["line", "utm", "piled", "lattice", "chebyshev", "cosine", "geo", "twelve"]


def radius(matrix, share):
    """A distance that occurs, so that some pairs lie exactly on the border."""
    return float(np.quantile(matrix[matrix > 0], share, method="lower"))


def assert_radius_queries(gpu, points, matrix, eps):
    n, rng = len(matrix), np.random.default_rng(0)
    near, weights = matrix <= eps, rng.integers(0, 4, n) / 4
    index = index_for(points, WithinRadius(eps))
    counts = index.count(6.0, gpu.put(weights))
    assert_array_equal(to_host(counts), np.minimum(near @ weights, 6))
    assert_array_equal(to_host(index.count(20.5)), np.minimum(near.sum(axis=1), 20.5))

    members = rng.random(n) < 0.7
    labels = np.full(n, -1)
    labels[members] = connected_components(near[members][:, members])[1]
    found = index.components(gpu.put(members))
    assert_array_equal(to_host(found), labels)

    lowest = np.where(near & members, labels, 999).min(axis=1)
    lowest[lowest == 999] = -1
    assert_array_equal(to_host(index.lowest_label(found)), lowest)
    queries = points.take(np.arange(50))
    assert_array_equal(to_host(index.lowest_label(found, queries)), lowest[:50])


@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "minkowski"])
@pytest.mark.parametrize("share", [0.01, 0.15])
def test_counts_components_and_labels(gpu, launched, name, share):
    _, points, matrix = sample(name, 270, gpu)
    assert_radius_queries(gpu, points, matrix, radius(matrix, share))
    assert "radius.join_neighbors" in launched


@pytest.mark.parametrize("n_rows", [0, 1, 16, 17])
def test_few_points(gpu, n_rows):
    points, queries = Points(gpu.put(np.zeros((n_rows, 2)))), Points(gpu.put(np.eye(2) * [1, 3]))
    found = index_for(points, WithinRadius(1.0)).lowest_label(gpu.put(np.full(n_rows, 4)), queries)
    assert to_host(found).tolist() == [4 if n_rows else -1, -1]


@pytest.mark.parametrize("name", ["utm", "lattice", "twelve", "wide"])
def test_sums(gpu, name):
    on_host, points, matrix = sample(name, 600, gpu)
    eps, weights = radius(matrix, 0.2), np.random.default_rng(0).random(600)
    points = Points(gpu.put(points.X, gpu.xp.float64), points.metric)
    terms = gpu.put(np.column_stack([on_host.X * weights[:, None], weights]))
    sums = to_host(index_for(points, WithinRadius(eps, needs_sums=True)).sums(terms, points[:40]))
    shares = (matrix[:40] <= eps) * weights
    assert_allclose(sums[:, -1], shares.sum(axis=1), rtol=1e-12)
    assert_allclose(sums[:, :-1], shares @ on_host.X, rtol=1e-11)


@pytest.mark.parametrize("name", ["utm", "piled", "lattice", "wide", "precomputed"])
@pytest.mark.parametrize(("k", "weighted"), [(1, False), (5, True), (110, False), (999, True)])
def test_kth_distance(gpu, launched, name, k, weighted):
    _, points, matrix = sample(name, 150, gpu)
    weights = np.random.default_rng(0).integers(0, 4, 150) / 2 if weighted else np.ones(150)
    found = kth_distance(points, k, gpu.put(weights) if weighted else None)
    enough = np.cumsum(weights[matrix.argsort(axis=1)], axis=1) >= k
    assert_array_equal(to_host(found), np.where(enough, np.sort(matrix), np.inf).min(axis=1))
    assert "kth.kth_key" in launched


@pytest.mark.parametrize("name", ["piled", "lattice", "hamming", "precomputed"])
@pytest.mark.parametrize("count", [1, 12])
def test_lightest_edges(gpu, launched, name, count):
    _, points, matrix = sample(name, 270, gpu)
    rng = np.random.default_rng(0)
    cores = rng.choice([0, radius(matrix, 0.02), np.inf], 270, p=[0.6, 0.3, 0.1])
    labels = (np.arange(270) % 30 == 0).astype(np.int32)
    targets = Ends(points, gpu.put(cores), gpu.put(labels))
    sources = Ends(points[:70], targets.cores[:70], targets.labels[:70])
    partners, weights = map(to_host, lightest_edges(sources, targets, count))
    edges = np.maximum(matrix, np.maximum.outer(cores, cores))
    for i in range(70):
        least = sorted((edges[i, j], j) for j in np.flatnonzero(labels != labels[i]))
        assert (
            list(zip(weights[i], partners[i], strict=True)) == (least + [(np.inf, -1)] * 9)[:count]
        )
    assert "brute_knn.collect" in launched


def kruskal(weights):
    low, high = np.triu_indices(len(weights), 1)
    sets, edges = np.arange(len(weights)), []
    for at in np.argsort(weights[low, high], kind="stable"):
        i, j = low[at], high[at]
        if sets[i] != sets[j]:
            sets[sets == sets[i]] = sets[j]
            edges.append((i, j, weights[i, j]))
    return np.array(edges).reshape(-1, 3).T


@pytest.mark.parametrize("name", [*BOXED, "wide"])
@pytest.mark.parametrize("k", [None, 6])
def test_spanning_trees(gpu, launched, name, k):
    _, points, matrix = sample(name, 200, gpu)
    cores = np.sort(matrix)[:, (k or 1) - 1]
    edges = spanning_tree(points) if k is None else reachability_tree(points, k)[0]
    low, high, weights = kruskal(np.maximum(matrix, np.maximum.outer(cores, cores)))
    assert set(zip(*edges[:2], strict=True)) == set(zip(low, high, strict=True))
    assert_allclose(edges.weight, weights, rtol=1e-15)
    assert ("spanning.find_edges" in launched) == (name in BOXED)


@pytest.mark.parametrize("n_columns", [1, 2, 3, 4])
def test_consecutive_points_of_a_lattice_are_neighbors(gpu, n_columns):
    """Results never depend on the curve, but speed does."""
    side = 2 ** (8 // n_columns)
    X = np.random.default_rng(0).permutation(list(np.ndindex((side,) * n_columns))) + 0.5
    rows = to_host(hilbert_order(gpu.put(X), gpu.put(np.append(np.zeros(n_columns), side))))
    assert np.all(abs(np.diff(X[rows], axis=0)).sum(axis=1) == 1)


def test_the_curve_sorts_within_clusters_that_are_far_apart(gpu):
    rng = np.random.default_rng(0)
    X = np.zeros((1024, 6))
    X[:, :2] = rng.random((1024, 2))
    X[512:] += 2000
    tree = build_bvh(Points(gpu.put(X)))
    leaves = slice(2**tree.depth, None)
    assert np.median(np.max(to_host(tree.upper[leaves, :] - tree.lower[leaves, :]), axis=1)) < 0.4


@pytest.mark.parametrize("name", ["utm", "piled"])
def test_boxes_are_small(gpu, name):
    _, points, _ = sample(name, 1024, gpu)
    tree = build_bvh(points)
    leaves = slice(2**tree.depth, None)
    sides = np.max(to_host(tree.upper[leaves, :] - tree.lower[leaves, :]), axis=1)
    assert np.median(sides[sides > 0]) < 4
