import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from arrayclust._core.backend import to_host
from arrayclust._core.rows import Block
from arrayclust._ext.grid.spacing import even_edges
from arrayclust.grid.kernels import Ranges, column_ranges, grid_stats, interval_stats, kernels_for
from arrayclust.grid.kernels import array_api as array_api_grid
from arrayclust.grid.kernels import cells as cell_lists
from arrayclust.grid.kernels import cpu as cpu_grid
from arrayclust.grid.kernels.cells import Grid
from tests.grid.reference import cells_of, components


@pytest.fixture(autouse=True)
def short_spans(force):
    force(cpu_grid.MAX_SPAN_VALUES, 700)
    force(cpu_grid.SPANS_AT_ONCE, 2)
    force(array_api_grid.TILE_VALUES, 2500)


def cell_labels(block, grid, cells, labels):
    return kernels_for(block.X).cell_labels(block, grid, cells, labels)


def _block(backend, X, weights=None):
    return Block(backend.put(X), None if weights is None else backend.put(weights))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("lower", "upper", "n_cells"),
    [
        (0, 1, 10),
        (0.1, 0.7, 49),
        (-1e30, 1e30, 7),
        (1e-30, 3e-30, 2),
        (1.7e9, 1.7e9 + 1000, 33),
        (1e16, 1e16 + 8, 20),
        (-1.7e308, 1.7e308, 5),
        (0, 1e-320, 4),
        (3, 3, 4),
    ],
)
def test_values_at_and_beside_edges(backend, dtype, lower, upper, n_cells):
    edges = even_edges(float(lower), float(upper), n_cells)
    at = edges.clip(-np.finfo(dtype).max * 0.99, np.finfo(dtype).max * 0.99).astype(dtype)
    between = at[1:] / 2 + at[:-1] / 2
    X = np.concatenate([at, between, np.nextafter(at, np.inf), np.nextafter(at, -np.inf)])[:, None]
    if dtype is np.float32 and "cupy" in backend.xp.__name__:  # CuPy flushes such denormals
        X = X[(X[:, 0] == 0) | (abs(X[:, 0]) >= np.finfo(dtype).tiny)]
    every = np.arange(len(edges) - 1, dtype=np.int32)
    found = cell_labels(_block(backend, X), Grid([edges]), every[:, None], every)
    np.testing.assert_array_equal(to_host(found), cells_of(X, [edges])[:, 0])


@pytest.mark.parametrize("shape", [(5,), (4, 7), (3, 1, 4), (3000, 3000), (2,) * 45])
@pytest.mark.parametrize(("weighted", "attribute"), [(False, False), (True, False), (True, True)])
def test_grid_stats_and_labels(backend, shape, weighted, attribute):
    rng = np.random.default_rng(0)
    X = rng.uniform(-0.01, 1.01, (60, len(shape)))[rng.integers(60, size=500)]
    weights = rng.integers(3, size=500) / 3 if weighted else np.ones(500)
    values = rng.exponential(size=500) + 1e6
    grid = Grid([even_edges(0, 1, size) for size in shape])
    block = _block(backend, X, weights if weighted else None)
    stats = grid_stats(block, grid, backend.put(values) if attribute else None)

    cells = cells_of(X, grid.edges)
    counted = (cells >= 0).all(axis=1) & (weights > 0)
    np.testing.assert_array_equal(stats.cells, np.unique(cells[counted], axis=0))
    labels = np.full(500, -1)
    for i, cell in enumerate(stats.cells):
        labels[(cells == cell).all(axis=1)] = i
        w, v = weights[counted & (labels == i)], values[counted & (labels == i)]
        assert stats.counts[i] == pytest.approx(w.sum())
        if attribute:
            mean = np.average(v, weights=w)
            expected = [mean, *(w @ (v - mean) ** k for k in (2, 3, 4)), v.min(), v.max()]
            np.testing.assert_allclose(stats.moments[i], expected, rtol=1e-6, atol=1e-6)
    for _ in ("from the cache", "afresh"):
        found = cell_labels(block, grid, stats.cells, np.arange(len(stats.cells)))
        np.testing.assert_array_equal(to_host(found), labels)


@pytest.mark.parametrize("edges", [[0, 2, 6, 8], [0, 2.5, 8], [0, 4], [1, 8], [0, 8, 8]])
def test_labels_after_binning_on_another_grid(edges):
    block, edges = Block(np.arange(-1, 9.5, 0.5)[:, None]), np.array(edges, float)
    grid_stats(block, Grid([np.arange(9.0)]))
    every = np.arange(len(edges) - 1, dtype=np.int32)
    found = cell_labels(block, Grid([edges]), every[:, None], every)
    np.testing.assert_array_equal(found, cells_of(block.X, [edges])[:, 0])


def test_no_row_in_the_grid(backend):
    block, grid = _block(backend, np.full((9, 2), 5.0)), Grid([even_edges(0, 1, 900)] * 2)
    stats = grid_stats(block, grid, backend.put(np.ones(9)))
    assert stats.cells.shape == (0, 2)
    assert (to_host(cell_labels(block, grid, stats.cells, np.empty(0, int))) == -1).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ranges_and_intervals_of_some_columns(backend, dtype):
    rng = np.random.default_rng(1)
    X, weights = rng.normal(size=(701, 5)).astype(dtype), rng.integers(3, size=701) * 1.0
    block, held = _block(backend, X, weights), np.ma.array(X[weights > 0])
    np.testing.assert_array_equal(column_ranges(block), [held.min(axis=0), held.max(axis=0)])
    held[abs(held) > 1] = np.ma.masked
    fenced = column_ranges(block, Ranges(-np.ones(5), np.ones(5)))
    np.testing.assert_array_equal(fenced, [held.min(axis=0), held.max(axis=0)])

    grid = Grid([even_edges(-1, 1, 3), even_edges(0, 2, 2)], np.array([1, 4]))
    stats, cells = interval_stats(block, grid), cells_of(X[:, [1, 4]], grid.edges)
    for i, (axis, interval) in enumerate([(0, 0), (0, 1), (0, 2), (1, 0), (1, 1)]):
        inside = (cells[:, axis] == interval) & (weights > 0)
        column = X[inside, grid.columns[axis]]
        assert stats.counts[i] == weights[inside].sum()
        assert (stats.ranges.lower[i], stats.ranges.upper[i]) == (column.min(), column.max())


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize(("n_axes", "side"), [(1, 400), (2, 25), (3, 12), (5, 5), (7, 9), (12, 3)])
def test_connected_cells(corners, n_axes, side):
    for seed in range(4):
        drawn = np.random.default_rng(seed).integers(side, size=(100 + 80 * seed, n_axes))
        cells, places = cell_lists.distinct_cells(drawn.astype(np.int32))
        np.testing.assert_array_equal(cells, np.unique(drawn, axis=0))
        np.testing.assert_array_equal(cells[places], drawn)
        found = cell_lists.connected_cells(cells, corners=corners)
        np.testing.assert_array_equal(found, components(cells, corners))
        chosen = np.random.default_rng(seed).random(len(cells)) < 0.7
        found = cell_lists.label_cells(cells, chosen, corners=corners)
        np.testing.assert_array_equal(found[chosen], components(cells[chosen], corners))
        assert (found[~chosen] == -1).all()


@given(st.integers(1, 4), st.integers(0, 2**32 - 1), st.integers(0, 60))
def test_places_and_parents_equal_brute_force(n_axes, seed, n_cells):
    rng = np.random.default_rng(seed)
    cells = np.unique(rng.integers(5, size=(n_cells, n_axes), dtype=np.int32), axis=0)
    values = rng.random(len(cells))
    wanted = rng.integers(-1, 6, size=(40, n_axes), dtype=np.int32)
    places = {tuple(cell): place for place, cell in enumerate(cells.tolist())}
    for n_wanted in (0, 1000):  # by binary search, and by hashing
        found = cell_lists.cell_finder(cells, n_wanted)(wanted)
        assert found.tolist() == [places.get(tuple(cell), -1) for cell in wanted.tolist()]
    parents, places = cell_lists.combine(cells, values, None, halvings=1)
    np.testing.assert_array_equal(parents.cells, np.unique(cells // 2, axis=0))
    np.testing.assert_array_equal(parents.cells[places], cells // 2)


@given(st.integers(1, 4), st.integers(0, 2**32 - 1), st.booleans())
def test_separate_grids_do_not_connect(n_axes, seed, corners):
    rng = np.random.default_rng(seed)
    grids = [np.unique(rng.integers(5, size=(n, n_axes), dtype=np.int32), axis=0) for n in (9, 30)]
    first, second = (components(cells, corners) for cells in grids)
    starts = np.cumsum([0, *map(len, grids)])
    found = cell_lists.connected_cells(np.vstack(grids), corners=corners, starts=starts)
    np.testing.assert_array_equal(found, np.append(first, second + first.max() + 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (1003, 1), (777, 3), (5, 700)])
def test_rows_beyond_fences(instruction_set, dtype, shape):
    X = np.random.default_rng(0).normal(5, 1, shape).astype(dtype)
    for low, high in (-1, 7.2), (4, 8.5):
        fences = np.repeat([[low], [high]], shape[1], axis=1) * 1.0
        within = (fences[0] <= X) & (fences[1] >= X)
        np.testing.assert_array_equal(
            cpu_grid.rows_beyond(Block(X), fences), np.flatnonzero(~within.all(1))
        )
        lower, upper = column_ranges(Block(X), Ranges(*fences))
        np.testing.assert_array_equal(lower, X.min(0, where=within, initial=np.inf))
        np.testing.assert_array_equal(upper, X.max(0, where=within, initial=-np.inf))
