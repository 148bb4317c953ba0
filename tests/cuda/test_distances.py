"""Tiles of distances and their reductions, against whole matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from arrayclust import CLARANS, KMedoids
from arrayclust._core.backend import HOST, to_host
from arrayclust._core.rows import Block
from arrayclust._cuda import groups, launcher, tiles
from arrayclust.distances.kernels import cuda_strips as strips
from arrayclust.distances.kernels import distance_matrix, distances_between
from arrayclust.distances.metric import Metric
from arrayclust.distances.points import MatrixPoints, Points
from arrayclust.distances.prepared import learn_points
from arrayclust.metrics import kernels as validity
from arrayclust.metrics.kernels import cuda_silhouette as silhouette
from arrayclust.partition.kmedoids import passes
from arrayclust.partition.kmedoids.descents import BATCH_DISTANCES
from arrayclust.partition.kmedoids.kernels import cuda as cuda_medoids
from arrayclust.partition.kmedoids.searches import ON_MATRIX
from tests.cuda import samples
from tests.cuda.samples import SAMPLES
from tests.cuda.syncs import counting_syncs
from tests.data import blobs


@pytest.fixture(autouse=True)
def small_pieces(force):
    force(groups.PIECE_ROWS, 20)
    force(tiles.PACKED_VALUES, 200)
    force(cuda_medoids.PARTIAL_SUMS, 1)
    force(strips.PRODUCT_CELLS, 4000)
    force(launcher.GPU_THREADS, 280)
    force(launcher.TURN_COST, 1)


@pytest.fixture
def products(monkeypatch):
    """For each matrix product so far, the number of its sources."""
    counts, strip = [], strips.Centered.strip
    monkeypatch.setattr(strips.Centered, "strip", lambda *a: counts.append(a[-1]) or strip(*a))
    return counts


def sample(name, n_rows, gpu):
    """Also rows wide enough for dot products, with what those cannot measure: a group far from the
    rest, and near copies.
    """
    if name not in ("products", "integers"):
        return samples.sample(name, n_rows, gpu)
    X = blobs(n_rows, 33) + 1e6
    X[5:9] += 1e5
    X[-3:] = X[:3] + np.array([[0], [1e-7], [1e-3]])
    X = X.round() if name == "integers" else X
    return Points(X), Points(gpu.put(X)), distances_between(Points(X), Points(X))


@pytest.mark.parametrize("name", ["products", "integers", "gower", "precomputed"])
def test_matrices_by_strips_and_across_the_diagonal(gpu, launched, products, name):
    _, points, matrix = sample(name, 75, gpu)
    tolerance = 1e-12 * (name == "products")
    found = to_host(distances_between(points, exact=False))
    assert "distances.fill" in launched
    assert products == [53, 75] * (name in ("products", "integers"))
    assert_allclose(found, matrix, rtol=tolerance)
    assert_array_equal(found, found.T)
    found = distances_between(points, points[9:50], gpu.xp.float32, exact=False)
    assert_allclose(to_host(found), matrix[:, 9:50], rtol=6e-8)


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("n_targets", [5, 37])
def test_distances_are_those_of_the_cpu(gpu, launched, name, n_targets):
    _, points, matrix = sample(name, 70, gpu)
    found = to_host(distances_between(points, points[:n_targets]))
    assert "distances.fill" in launched
    assert_allclose(found, matrix[:, :n_targets], rtol=1e-14 * (name in ("geo", "minkowski")))


def test_a_python_function_is_left_to_the_host(gpu, launched):
    X = gpu.put(np.array([[1.0], [4.0]]))
    found = distance_matrix(X, X, Metric("callable", function=lambda x, y: abs(x - y)[0] ** 3))
    assert to_host(found).tolist() == [[0, 27], [27, 0]]
    assert not launched


@pytest.mark.parametrize("n_targets", [3, 40])
def test_a_precomputed_matrix_is_read_from_source_to_target(gpu, n_targets):
    matrix = np.random.default_rng(0).random((20, n_targets))
    sources = MatrixPoints(gpu.put(np.arange(20)[:, None]), matrix=gpu.put(matrix), square=False)
    targets = sources.like(gpu.put(np.arange(n_targets)[:, None]))
    found = distances_between(sources, targets, gpu.xp.float32)
    assert_array_equal(to_host(found), matrix.astype(np.float32))


@pytest.mark.parametrize("name", ["utm", "cosine", "gower", "precomputed", "products"])
def test_dunn_terms(gpu, products, force, name):
    force(launcher.THREAD_COST, 700)
    _, points, matrix = sample(name, 100, gpu)
    sizes = np.array([1, 39, 1, 50, 9])
    labels = np.repeat(np.arange(len(sizes)), sizes)
    together = labels[:, None] == labels
    found = validity.kernels_for(points).separation_and_diameter(points, sizes)
    extremes = matrix[~together].min(), matrix[together].max()
    assert_allclose(found, extremes, rtol=1e-12 * (name == "products"))
    assert products == [40, 80, 100] * (name == "products")


def assert_silhouette_terms(points, matrix, sizes, tolerance):
    members = np.repeat(np.eye(len(sizes), dtype=bool), sizes, axis=0)
    own, other = map(to_host, validity.kernels_for(points).silhouette_terms(points, sizes))
    assert_allclose(own, (matrix @ members)[members], rtol=tolerance)
    assert_allclose(other, np.where(members, np.inf, matrix @ members / sizes).min(1), tolerance)


@pytest.mark.parametrize("name", ["utm", "wide", "cosine", "gower", "precomputed", "products"])
@pytest.mark.parametrize("once", [True, False])
@pytest.mark.parametrize("strip_cost", [1, 400_000])
def test_silhouette_terms(gpu, launched, products, force, name, once, strip_cost):
    force(silhouette.EACH_PAIR_ONCE, once)
    force(silhouette.STRIP_COST, strip_cost)
    _, points, matrix = sample(name, 170, gpu)
    tolerance = 2**-20 if name in ("utm", "wide") else 1e-12
    assert_silhouette_terms(points, matrix, np.array([1, 15, 16, 1, 1, 70, 32, 33, 1]), tolerance)
    assert ("silhouette.join_strip" in launched) == (once and name != "precomputed")
    assert bool(products) == (name == "products")


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize(
    ("X", "is_single"),
    [
        (blobs(70, 3) * 1e30, True),
        (blobs(70, 3) * 1e-30, True),
        (np.where(blobs(70, 3) > 4, -9999, blobs(70, 3)), True),
        ((blobs(70, 800) > 0) * 0.1, True),  # equal terms, whose roundings do not cancel
        (np.vstack([blobs(35, 3) * 1e-20, blobs(35, 3) * 1e20]), False),
    ],
    ids=["huge", "tiny", "codes", "flags", "both-ends"],
)
def test_the_silhouette_of_float32_rows_keeps_its_bound(gpu, launched, metric, X, is_single):
    points = learn_points(X.astype(np.float32), None, HOST, metric).whole()
    matrix, placed = distances_between(points, points), points.like(gpu.put(points.X))
    assert_silhouette_terms(placed, matrix, np.array([35, 35]), 2**-20)
    assert ("rounding.to_floats" in launched) == is_single


def test_deviations_leave_out_noise(gpu, launched):
    X, labels = blobs(200, 3).astype(np.float32), np.arange(200) % 5 - 1
    centers = blobs(4, 3)
    found = validity.deviations(gpu.put(X), labels, centers)
    offsets, members = X - centers[labels], np.arange(4)[:, None] == labels
    lengths = np.linalg.norm(offsets, axis=1)
    for part, terms in zip(found, (offsets, lengths, lengths**2), strict=True):
        assert_allclose(part, members @ terms, rtol=1e-12)
    assert "validity.offset_lengths" in launched


@pytest.mark.parametrize("name", ["lattice", "products", "gower", "precomputed"])
@pytest.mark.parametrize("k", [1, 18])
def test_swap_scores_are_the_changes_of_cost(gpu, launched, products, force, name, k):
    _, points, matrix = sample(name, 90, gpu)
    force(strips.PRODUCT_CELLS, 1)
    weights = np.random.default_rng(0).integers(0, 3, 90) * 0.7
    block, chosen = Block(points.as_floats(), gpu.put(weights)), points[:k]
    slots = passes.two_nearest(block, chosen).slot
    assert_array_equal(to_host(slots), matrix[:, :k].argmin(axis=1))
    scores = passes.swap_scores(block, chosen, points[50:])
    assert {"medoids.two_nearest", "medoids.swap_changes"} <= set(launched)
    assert products == [32, 8] * (name == "products")
    cost = weights @ matrix[:, :k].min(axis=1)
    assert float(scores.cost) == pytest.approx(cost)
    added, removed = to_host(scores.added), to_host(scores.removed)
    for slot in range(k):
        rest = np.delete(matrix[:, :k], slot, axis=1).min(axis=1, initial=np.inf)
        swapped = weights @ np.minimum(rest[:, None], matrix[:, 50:])
        assert_allclose(cost + added + removed[:, slot], swapped, rtol=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        KMedoids(4, init="k-medoids++", random_state=0),
        KMedoids(2, method="pam"),
        CLARANS(3, num_local=1, max_neighbors=40, random_state=0),
    ],
    ids=repr,
)
def test_a_search_waits_once_per_step_and_leaves_the_rows_on_the_gpu(
    gpu, monkeypatch, force, model
):
    force(groups.PIECE_ROWS, None)
    force(tiles.PACKED_VALUES, None)
    force(launcher.TURN_COST, None)
    force(ON_MATRIX, False)
    force(BATCH_DISTANCES, 0)
    X, steps = blobs(150, 2), []
    expected = model.fit(X).medoid_indices_
    score = cuda_medoids.swap_scores
    monkeypatch.setattr(
        cuda_medoids, "swap_scores", lambda *given: steps.append(0) or score(*given)
    )
    with counting_syncs() as syncs:
        model.fit(gpu.put(X))
    assert_array_equal(to_host(model.medoid_indices_), expected)
    if gpu.xp.__name__ == "array_api_strict":
        others = [size for place, size in syncs if "device.py" not in place]
        assert len(syncs) - len(others) - 1 == len(steps) > 2  # one more is for the final cost
        # The check of X, the draws of the start and the look for empty clusters.
        assert len(others) <= 2 + model.n_clusters * (getattr(model, "init", "") == "k-medoids++")
        assert max(others) <= model.n_clusters
