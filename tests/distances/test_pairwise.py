import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from arrayclust import pairwise_distances
from arrayclust._core.backend import HOST, backend_of, to_host
from arrayclust._core.memory import JobTooLargeError
from arrayclust.distances import learn_points
from arrayclust.distances.kernels import cpu as cpu_distances
from arrayclust.distances.kernels import distances_between, host_tiles
from tests.contract import CONTAINERS
from tests.distances.reference import METRICS, distances, sample


@pytest.mark.parametrize(("metric", "params"), METRICS)
def test_every_metric_matches_its_definition(backend, metric, params):
    for d in (3, 33):
        X, Y = sample(metric, 70, d), sample(metric, 37, d, seed=1)
        found = pairwise_distances(backend.put(X), backend.put(Y), metric, **params)
        assert backend_of(found) == backend
        assert_allclose(to_host(found), distances(X, Y, metric, **params), 1e-11, 1e-14)
        square = to_host(pairwise_distances(backend.put(X), metric=metric, **params))
        assert_allclose(square, distances(X, X, metric, **params), 1e-11, 1e-14)
        assert_array_equal(square, square.T)
        assert square.min() == 0
        assert not square.diagonal().any()


def test_a_few_rows_against_many():
    X = sample("euclidean", 9000, 20).astype(np.float32)
    assert_allclose(pairwise_distances(X[:3], X), distances(X[:3], X), 1e-7)
    assert_allclose(pairwise_distances(X, X[:3], "cosine"), distances(X, X[:3], "cosine"), 0, 1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["euclidean", "manhattan", "integers"])
def test_a_matrix_packed_and_written_in_many_tasks(instruction_set, dtype, kind):
    X = np.random.default_rng(0).normal(size=(203, 2701)) * 9
    X[150:] = X[:53] + 1e-4  # near copies, which dot products cannot measure
    X = (X.round() if kind == "integers" else X).astype(dtype)
    metric = "cityblock" if kind == "manhattan" else "euclidean"
    expected, tolerance = cdist(X, X, metric), 6e-8 if dtype == np.float32 else 1e-12
    square = pairwise_distances(X, metric=metric)
    assert_allclose(square, expected, tolerance)
    assert_array_equal(square, square.T)
    assert_array_equal(pairwise_distances(X[:70], X, metric), square[:70])


@pytest.mark.parametrize(("metric", "d"), [("cosine", 64), ("cosine", 700), ("correlation", 128)])
def test_float32_directions_are_precise_at_any_angle(instruction_set, force, metric, d):
    force(cpu_distances.SINGLE_COSINES, True)
    rng = np.random.default_rng(0)
    X = rng.normal(size=d) + rng.normal(size=(149, d)) * np.geomspace(1e-6, 9, 149)[:, None]
    X[5], X[6], X[7] = X[100], 0, X[120] * 1e30
    X = rng.permutation(X).astype(np.float32)
    expected = pairwise_distances(X.astype(float), metric=metric)
    square = pairwise_distances(X, metric=metric)
    assert square.dtype == np.float32
    assert_allclose(square, expected, 2e-6)
    assert_array_equal(square, square.T)
    assert_array_equal(pairwise_distances(X[:45], X, metric), square[:45])
    alike = X[np.argsort(expected.sum(axis=1))[:70]]
    expected = pairwise_distances(alike.astype(float), metric=metric)
    assert_allclose(pairwise_distances(alike, metric=metric), expected, 2e-6)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_float32_directions_keep_their_bound_on_uneven_rows(instruction_set, force, metric):
    force(cpu_distances.SINGLE_COSINES, True)
    rng, shape = np.random.default_rng(0), (40, 2051)
    # Beside one large term, equal small ones are all rounded the same way.
    spiked = np.ones(shape) * np.geomspace(1e-5, 1e-3, 40)[:, None]
    spiked[::2], spiked[::2, 0], spiked[1::2, 1] = 0, 1, 1
    scarce = rng.random(shape) * (rng.random(shape) < 0.01)
    X = np.vstack([spiked, scarce, rng.standard_cauchy(shape) ** 3]).astype(np.float32)
    found = pairwise_distances(X, metric=metric)
    assert_allclose(found, pairwise_distances(X.astype(float), metric=metric), 2e-5)
    assert_array_equal(found, found.T)


def test_mirrored_rows_may_be_cut_anywhere(instruction_set):
    X = sample("euclidean", 150, 24)
    tiles = host_tiles(learn_points(X, None, HOST, "euclidean").whole(), exact=False)
    tiles.write(expected := np.empty((150, 150)))
    found = np.full((150, 150), np.nan)
    for first, last in [(141, 150), (0, 1), (38, 141), (1, 38)]:
        tiles.write_rows(found, first, last, True)
    assert_array_equal(found, expected)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "chebyshev"])
def test_small_arrays_give_what_lists_give(metric):
    X = sample(metric, 90, 40)
    for first, second in [(X, None), (X[::-2, ::3], X.T[:, :14]), (X[:, :1], X[:1, :1])]:
        listed = first.tolist(), None if second is None else second.tolist()
        assert_array_equal(
            pairwise_distances(first, second, metric), pairwise_distances(*listed, metric)
        )
    assert pairwise_distances(X.astype(np.float32), X, metric).dtype == np.float64
    spoilt = X.copy()
    spoilt[5, 5] = np.nan
    for pair in [(spoilt, None), (X, spoilt)]:
        with pytest.raises(ValueError, match="NaN"):
            pairwise_distances(*pair, metric)


def test_minkowski_4():
    X = [[0, 2], [2, 0], [3, 1], [5, 1]]
    last_rows = {
        1: [6, 4, 2, 0],
        2: [5.0990195135927845, 3.1622776601683795, 2, 0],
        3: [5.0132979349645845, 3.0365889718756622, 2, 0],
        np.inf: [5, 3, 2, 0],
    }
    for p, row in last_rows.items():
        assert_allclose(pairwise_distances(X, metric="minkowski", p=p)[3], row, 1e-14)
    for alias, p in [("l1", 1), ("manhattan", 1), ("l2", 2), ("infinity", np.inf)]:
        assert_allclose(pairwise_distances(X, metric=alias)[3], last_rows[p], 1e-14)


@pytest.mark.parametrize("d", [2, 40])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 6e6), (np.float64, 1.7e15)])
def test_large_offsets_lose_nothing(backend, d, dtype, offset):
    X = (sample("euclidean", 50, d) * 10 + offset).astype(dtype)
    X[::2] -= dtype(2 * offset)
    found = to_host(pairwise_distances(backend.put(X)))
    assert found.dtype == dtype
    assert_allclose(found, distances(X, X), 1e-7 if dtype == np.float32 else 1e-12)


@pytest.mark.parametrize("scale", [1e30, 1e-30])
@pytest.mark.parametrize("p", [1, 2, 20, 300.5])
def test_extreme_units(backend, scale, p):
    X = sample("minkowski", 40, 20)
    found = pairwise_distances(backend.put(X * scale), metric="minkowski", p=p)
    assert_allclose(to_host(found) / scale, distances(X, X, "minkowski", p=p), 1e-11)


@pytest.mark.parametrize("largest", [1, 255, 7000, 40000])
def test_wide_integers_are_exact(instruction_set, largest):
    X = np.random.default_rng(0).integers(-largest, largest + 1, (75, 41)).astype(float)
    assert_array_equal(pairwise_distances(X), distances(X, X))
    X[-1, -1] += 0.25
    assert_array_equal(pairwise_distances(X[:40], X), distances(X[:40], X))


@pytest.mark.parametrize("metric", cpu_distances._BITWISE)
@pytest.mark.parametrize("n_columns", [1, 32, 77, 992, 2100])
def test_packed_bits_give_what_differences_give(instruction_set, force, metric, n_columns):
    # The shares of ones run from 0 to 1, and rows of ones alone fill the counters.
    X = np.random.default_rng(0).random((75, n_columns)) < np.linspace(-0.1, 1.1, 75)[:, None]
    with cpu_distances.PACKED_BITS.forced(False):
        expected = pairwise_distances(X, metric=metric)
    force(cpu_distances.PACKED_BITS, True)
    assert cpu_distances.Operand(X).bits is not None
    for held in (X, X.astype(np.uint8), X.astype(float)):
        assert_array_equal(pairwise_distances(held, metric=metric), expected)
    assert_array_equal(pairwise_distances(X[9:], X[:41], metric), expected[9:, :41])


@pytest.mark.parametrize("metric", ["hamming", "cityblock"])
@pytest.mark.parametrize("stray", [2, -1, 0.5])
def test_one_other_value_among_bits_counts(metric, stray):
    X = np.random.default_rng(0).integers(2, size=(80, 40)).astype(float)
    X[-1, -1] = stray
    for first, second in [(X, X), (X[:40], X), (X, X[:40])]:
        assert_allclose(pairwise_distances(first, second, metric), distances(first, second, metric))


def test_tiles_have_the_bits_of_a_plain_loop_at_any_position(instruction_set):
    X = sample("euclidean", 150, 24).astype(np.float32)
    points = learn_points(X, None, HOST, "sqeuclidean").whole()
    expected = sum((column[:, None] - column) ** 2 for column in X.astype(float).T)
    tiles = host_tiles(points)
    for i, j, shape in [(0, 0, (150, 150)), (3, 31, (1, 2)), (7, 5, (70, 99)), (149, 149, (1, 1))]:
        tiles.write(out := np.empty(shape), i, j)
        assert_array_equal(out, expected[i:, j:][: shape[0], : shape[1]])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "geo_km"])
def test_squared_radius_keeps_exactly_the_pairs_within_a_distance(instruction_set, metric):
    points = learn_points(sample(metric, 20), None, HOST, metric).whole()
    found = distances_between(points, points)
    squares = sum((column[:, None] - column) ** 2 for column in points.X.T)
    for eps in [*found[0], np.inf]:
        assert_array_equal(squares <= points.metric.squared_radius(eps), found <= eps)


def test_rows_without_a_direction(backend):
    X = backend.put(np.array([[0.0, 0, 0], [0, 0, 0], [0.1, 0.1, 0.1], [1, 2, 4]]))
    assert_allclose(to_host(pairwise_distances(X, metric="cosine"))[0], [0, 0, 1, 1])
    assert_allclose(to_host(pairwise_distances(X, metric="correlation"))[0], [0, 0, 0, 1])
    assert_allclose(to_host(pairwise_distances(X, metric="jaccard"))[0], [0, 0, 1, 1])


def test_directions_ignore_any_scale(backend):
    X = sample("cosine", 4)
    scaled = backend.put(X * [[1e-300], [1], [1e300], [1e-320]])
    found = to_host(pairwise_distances(scaled, metric="cosine"))
    assert_allclose(found[:3, :3], distances(X[:3], X[:3], "cosine"), atol=1e-15)
    assert np.isfinite(found).all()


@pytest.mark.parametrize("scale", [np.finfo(float).max / 4, 2.0**-1020])
def test_rows_are_centered_at_any_scale(instruction_set, backend, scale):
    X = np.array([[4, -4, 1], [1, 2, 4], [-3, -3, -3], [1, 1 + 2**-50, 1]])
    found = to_host(pairwise_distances(backend.put(X * scale), metric="correlation"))
    assert_allclose(found, pairwise_distances(X, metric="correlation"), 1e-14)


def test_the_globe(backend):
    places = backend.put(np.array([[0, 179.9999], [0, -179.9999], [90, 0], [0, -0.0001]]))
    degree = 6371.0088 * np.pi / 180
    found = to_host(pairwise_distances(places, metric="geo_km"))[0]
    assert_allclose(found, np.array([0, 0.0002, 90, 180]) * degree, 1e-7)


def test_column_weights():
    X, w = sample("minkowski", 9, 3), [2, 0, 0.5]
    for p in (1, 2, 3, np.inf):
        found = pairwise_distances(X, metric="minkowski", p=p, w=w)
        assert_allclose(found, distances(X, X, "minkowski", p=p, w=w))


def test_a_function_gets_its_parameters_and_its_faults_surface(backend):
    X = sample("cityblock", 70)
    found = pairwise_distances(backend.put(X), metric=lambda a, b, by: by * abs(a - b).sum(), by=2)
    assert_allclose(to_host(found), 2 * distances(X, X, "cityblock"))
    with pytest.raises(ZeroDivisionError):
        pairwise_distances(backend.put(X), metric=lambda a, b: 1 / 0)
    with pytest.raises(ValueError, match="must return finite"):
        pairwise_distances(backend.put(X), metric=lambda a, b: np.nan)


@given(st.integers(2, 75), st.sampled_from([np.float32, np.float64]), st.integers(0, 999))
def test_one_rough_cell_is_found_and_mended_anywhere(instruction_set, n, dtype, seed):
    rng = np.random.default_rng(seed)
    exact = np.tril(rng.random((n, n)) + 1, -1).astype(dtype)
    exact, cell = exact + exact.T, tuple(rng.integers(n, size=2))
    rough = exact.copy()
    rough[cell] += 1e-5
    assert pairwise_distances(exact, metric="precomputed") is exact
    assert_array_equal(pairwise_distances(rough, metric="precomputed"), exact)
    rough[cell] = np.nan
    for Y in (None, exact):
        with pytest.raises(ValueError, match="NaN in row {}, column {}".format(*cell)):
            pairwise_distances(rough, Y, metric="precomputed")


def test_precomputed_rounding_is_mended_in_a_copy(backend):
    X = sample("euclidean", 300)
    exact = distances(X, X)
    rough = exact + np.random.default_rng(0).normal(0, 1e-8, exact.shape)
    kept = rough.copy()
    found = to_host(pairwise_distances(backend.put(rough), metric="precomputed"))
    assert_array_equal(rough, kept)
    assert_array_equal(found, found.T)
    assert not found.diagonal().any()
    assert_allclose(found, exact, atol=1e-7)


@pytest.mark.parametrize(
    ("cell", "value", "message"),
    [
        ((280, 3), np.nan, "NaN in row 280, column 3"),
        ((3, 280), np.inf, "infinity in row 3, column 280"),
        ((280, 3), -1, "Negative values"),
        ((280, 3), 99, r"X\[3, 280\] is .* X\[280, 3\] is 99"),
        ((7, 7), 1, "similarities"),
    ],
)
def test_precomputed_faults_are_located(backend, cell, value, message):
    X = sample("euclidean", 300)
    matrix = distances(X, X)
    matrix[cell] = value
    with pytest.raises(ValueError, match=message):
        pairwise_distances(backend.put(matrix), metric="precomputed")


def test_missing_sparse_distances_are_infinite():
    graph = csr_array(([0.0, 2.0], ([0, 1], [1, 2])), (3, 3))
    points = learn_points(graph, None, HOST, "precomputed", incomplete=True).whole()
    expected = [[0, 0, np.inf], [np.inf, 0, 2], [np.inf, np.inf, 0]]
    assert_array_equal(distances_between(points, points), expected)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[48.9, 2.4]], {"metric": "haversine"}, "geo_km"),
        ([[139.7, 35.7]], {"metric": "geo_km"}, "swapped"),
        ([[1, 2, 3]], {"metric": "geo_km"}, "2 columns"),
        ([[1, 2]], {"metric": "euclid"}, "one of"),
        ([[1, 2]], {"metric": "minkowski", "p": 0}, "'p' parameter"),
        ([[1, 2]], {"metric": "cosine", "p": 3}, "no parameter 'p'"),
        ([[1, 2]], {"w": [1]}, "1 entries for 2 columns"),
        ([[1, 2]], {"w": [1, np.inf]}, "'w' parameter"),
        ([[1, 2]], {"metric": "precomputed"}, "square"),
        ([[1, np.nan]], {}, "NaN in row 0, column 1"),
        ([[1, "a"]], {}, "gower"),
        ([[1, 2]], {"Y": [[1]]}, "2 columns, but Y has 1"),
        ([[1, 2]], {"Y": [[1, np.inf]]}, "second argument"),
        ([[1e200]], {}, "Rescale"),
        ([[1e-200]], {}, "Rescale"),
        ([[1e200]], {"w": [1]}, "Rescale"),
        ([[1e-200]], {"w": [1]}, "Rescale"),
        ([[1e200]], {"w": [1e100], "metric": "manhattan"}, "as the metric scales it"),
        (csr_array(np.eye(99) * 1e100), {"w": np.full(99, 1e200)}, "as the metric scales it"),
        ([[0], [1e100]], {"V": [1e-200], "metric": "seuclidean"}, "as the metric scales it"),
        ([[0], [1]], {"Y": [[1e200]], "metric": "mahalanobis"}, "as the metric scales it"),
        ([[0, 5], [np.inf, 0]], {"metric": "precomputed"}, "infinity in row 1, column 0"),
        ([[0, 5], [np.nan, 0]], {"metric": "precomputed"}, "NaN in row 1, column 0"),
        (pd.DataFrame({"a": [1], "b": 2}), {"Y": pd.DataFrame({"b": [1], "a": 2})}, "Reorder"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(ValueError, match=message):
        pairwise_distances(X, **options)


def test_a_sparse_flag_that_is_stored_twice_counts_once():
    X = csr_array(([True, True], [0, 0], [0, 2, 2]), shape=(2, 2))
    assert pairwise_distances(X, metric="chebyshev")[0, 1] == 1


def test_a_matrix_that_cannot_fit_is_refused():
    with pytest.raises(JobTooLargeError, match="2,000,000 x 2,000,000"):
        pairwise_distances(np.zeros((2_000_000, 1)))


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(container, tmp_path):
    X = np.random.default_rng(0).integers(0, 9, (40, 17)).astype(float)
    held = CONTAINERS[container](X, tmp_path)
    for metric in ("euclidean", "cosine", "hamming", "gower"):
        assert_allclose(pairwise_distances(held, X, metric), distances(X, X, metric), 1e-6, 1e-15)


@given(st.integers(1, 140), st.integers(1, 70), st.integers(1, 40), st.integers(-30, 30))
def test_any_shape_and_scale(n, m, d, exponent):
    X, Y = sample("euclidean", n, d), sample("euclidean", m, d, seed=1)
    scale = 10.0**exponent
    assert_allclose(pairwise_distances(X * scale, Y * scale) / scale, distances(X, Y), 1e-9)
    assert_allclose(pairwise_distances(X * scale) / scale, distances(X, X), 1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine"])
@pytest.mark.parametrize(("d", "dtype"), [(3, np.float64), (21, np.float32)])
def test_a_query_against_many_rows(instruction_set, metric, d, dtype):
    many = sample(metric, 1100, d).astype(dtype)
    expected = distances(many[:3], many, metric)
    for found in (
        pairwise_distances(many[:3], many, metric),
        pairwise_distances(many, many[:3], metric).T,
    ):
        assert found.dtype == dtype
        assert_allclose(found, expected, 10 * np.finfo(dtype).eps, 1e-14)
        assert not found.diagonal().any()
    many[9] = 0
    assert pairwise_distances(many[:1], many, "cosine")[0, 9] == pytest.approx(1)
    many[1050, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in row 1050"):
        pairwise_distances(many[:1], many, metric)


@pytest.mark.parametrize("metric", ["manhattan", "gower", "mahalanobis"])
def test_values_whose_differences_overflow_are_refused(metric):
    with pytest.raises(ValueError, match=r"Rescale|up to 1e\+290"):
        pairwise_distances([[-1.7e308], [1.7e308]], metric=metric)
