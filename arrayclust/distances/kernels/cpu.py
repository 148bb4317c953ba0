"""Distances from the SIMD kernels."""

from functools import cached_property
from typing import Any

import numpy as np

from arrayclust._core.dispatch import Engine
from arrayclust._core.inputs import check_matrix
from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.distances import distances, sparse_distances
from arrayclust._ext.distances.tiles import PythonTiles, StoredTiles, Tiles
from arrayclust.distances.kernels import array_api
from arrayclust.distances.metric import FLAG_AGREEMENTS, SQUARE_FACTORS, Metric
from arrayclust.distances.points import MatrixPoints, Points, SparsePoints
from arrayclust.distances.preparation.cpu import squared_lengths

# In the units of `Metric.pair_cost`: a task worth handing to a thread, and one that delays Ctrl-C.
SHORT_TASK = 2**22
LONG_TASK = 2**32
# Dot products repay their preparation from this many columns, and this many rows on each side.
_PRODUCT_COLUMNS = 16
_PRODUCT_ROWS = 32
# Likewise for copies in float32.
_SINGLE_COLUMNS, _SINGLE_ROWS = 64, 512
_MIRRORED_COST = 40
_CACHED_CELLS = 2**16
# Between zeros and ones, these follow from the number of mismatches.
_BITWISE = ("hamming", "manhattan", "euclidean", "sqeuclidean", *FLAG_AGREEMENTS)

# Beside differences: 1.9 times as fast for 256 columns of small integers, 1.7 for 784 of floats.
DOT_PRODUCTS = Engine()
# Beside differences: 14 times as fast for 384 columns of zeros and ones.
PACKED_BITS = Engine()
# Beside float64: 1.9 times as fast for 2,000 rows of 768 columns.
SINGLE_COSINES = Engine()
# Beside cutting the sources into tasks: 1.7 times as fast from 16 rows to 100,000.
BY_COLUMNS = Engine()


class Operand:
    """Host points, and what dot products need of them. Keep one to measure from it repeatedly."""

    def __init__(self, X: np.ndarray) -> None:
        self.X = np.ascontiguousarray(X, None if X.dtype == np.float32 else np.float64)

    @cached_property
    def squares(self) -> np.ndarray:
        return squared_lengths(self.X)

    @cached_property
    def words(self) -> np.ndarray | None:
        """The columns as pairs of int16, if that is exact and no dot product can overflow."""
        X, d = self.X, self.X.shape[1]
        if np.any(X[:4] % 1) or self.squares.max() >= 2**31:
            return None
        halves = np.zeros((len(X), d + d % 2), np.int16)

        def convert(span: slice) -> bool:
            halves[span, :d] = X[span]
            return np.array_equal(halves[span, :d], X[span])

        converted = parallel_map(convert, spans(len(X), _CACHED_CELLS // d))
        return halves.view(np.int32) if all(converted) else None

    @cached_property
    def bits(self) -> np.ndarray | None:
        """The columns as the bits of int32 words, if they hold only zeros and ones."""
        if np.any(self.X[:4] != (self.X[:4] == 1)):
            return None
        words, is_two_valued = packed_bits(self.X, 0, 1)
        return words if is_two_valued else None


def packed_bits(X: np.ndarray, low: float, high: float) -> tuple[np.ndarray, bool]:
    """Rows of int32 words with a bit for each value that is not `low`, and if those are `high`."""
    n, d = X.shape
    octets = np.zeros((n, -(-d // 32) * 4), np.uint8)

    def pack(span: slice) -> bool:
        flags = X[span] != low
        octets[span, : -(-d // 8)] = np.packbits(flags, axis=1)
        return np.array_equal(flags, X[span] == high)

    return octets.view(np.int32), all(parallel_map(pack, spans(n, 4 * _CACHED_CELLS // d)))


def count_bits(words: np.ndarray) -> np.ndarray:
    return np.bitwise_count(words.view(np.uint32)).sum(axis=1, dtype=np.float64)


def bit_tiles(sources: np.ndarray, targets: np.ndarray, metric: Metric, n_bits: int) -> Tiles:
    """Tiles between rows of `packed_bits`."""
    counts = count_bits(sources), count_bits(targets)
    return distances.ComputedTiles(sources, targets, *_formula(metric), counts, n_bits)


def _formula(metric: Metric) -> tuple[int, float, Any]:
    name, constant = metric.formula
    return distances.Formula[name], constant, FLAG_AGREEMENTS.get(metric.name, metric.terms)


def make_tiles(
    sources: Points, targets: Points, *, exact: bool = True, kept: Operand | None = None
) -> Tiles:
    """Tiles between host points, of any kind.

    `exact` tiles have the bits of a plain loop over the columns. The others may be quicker, and
    are within about 1e-12 of that, relatively. `kept` is the sources' operand, if there is one.
    """
    metric = sources.metric
    if isinstance(sources, MatrixPoints) and isinstance(sources.matrix, np.ndarray):
        return StoredTiles(sources.matrix, sources.indices, targets.X[:, 0], sources.square)
    if isinstance(sources, MatrixPoints) or metric.function is not None:

        def measure(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
            return array_api.distance_tile(sources.like(X), targets.like(Y))

        return PythonTiles(measure, sources.X, targets.X)
    if isinstance(sources, SparsePoints):
        assert isinstance(targets, SparsePoints)
        named = "SQUARE" if metric.name in SQUARE_FACTORS else metric.name.upper()
        terms = sparse_distances.Formula[named], SQUARE_FACTORS.get(metric.name, 1.0)
        return sparse_distances.SparseTiles(sources, targets, *terms)
    first = kept or Operand(sources.X)
    second = first if targets.X is sources.X else Operand(targets.X)
    formula = _formula(metric)
    # A kept operand is repaid even by a few targets.
    are_many = kept is not None or min(len(sources), len(targets)) >= _PRODUCT_ROWS
    is_wide = first.X.shape[1] >= _PRODUCT_COLUMNS
    may_pack = metric.name in _BITWISE and PACKED_BITS.chosen(are_many and is_wide)
    if may_pack and first.bits is not None and second.bits is not None:
        return bit_tiles(first.bits, second.bits, metric, first.X.shape[1])
    if metric.is_euclidean and DOT_PRODUCTS.chosen(are_many and is_wide):
        if first.words is not None and second.words is not None:
            squares = first.squares, second.squares
            return distances.ComputedTiles(first.words, second.words, *formula, squares)
        if not exact:
            squares = first.squares, second.squares
            return distances.ComputedTiles(first.X, second.X, *formula, squares)
    return distances.ComputedTiles(first.X, second.X, *formula)


def rows_per_task(row_cost: int, wanted: int = 64) -> int:
    """How many rows of this cost a thread takes at a time: `wanted`, or a multiple of it."""
    most = max(1, LONG_TASK // max(1, row_cost))
    return min(most, max(1, SHORT_TASK // max(1, row_cost) // wanted) * wanted)


def distance_matrix(sources: Points, targets: Points | None, dtype: Any, exact: bool) -> np.ndarray:
    cost = (sources if targets is None else targets).pair_cost
    # A cheap distance is computed twice sooner than it is copied across the diagonal.
    mirrored = targets is None and cost > _MIRRORED_COST
    targets = sources if targets is None else targets
    matrix = np.empty((len(sources), len(targets)), dtype)
    if not matrix.size:
        return matrix
    n_columns, name = sources.X.shape[1], sources.metric.name
    width = max(32, _CACHED_CELLS // n_columns)
    if len(targets) > width and BY_COLUMNS.chosen(len(sources) < _PRODUCT_ROWS):
        # Rearranging the targets is most of this job, so do it in the cache and on every thread.
        def write_columns(span: slice) -> None:
            matrix[:, span] = distance_matrix(sources, targets[span], np.float64, True)

        parallel_map(write_columns, spans(len(targets), width))
        return matrix
    narrow = matrix.dtype == np.float32 and not exact and n_columns > _SINGLE_COLUMNS
    are_directions = narrow and name in ("cosine", "correlation")
    if are_directions and SINGLE_COSINES.chosen(min(matrix.shape) >= _SINGLE_ROWS):
        tiles = _single_cosines(sources.X, targets.X)
    else:
        tiles = make_tiles(sources, targets, exact=exact)

    def write(span: slice) -> None:
        if mirrored or matrix.dtype != np.float64:
            tiles.write_rows(matrix, span.start, span.stop, mirrored)
        else:
            tiles.write(matrix[span], span.start)

    parallel_map(write, spans(len(sources), rows_per_task(cost * len(targets))))
    return matrix


def _single_cosines(sources: np.ndarray, targets: np.ndarray) -> Tiles:
    # About their mean, even directions that are all alike keep their differences in float32.
    origin = targets[:: len(targets) // _PRODUCT_ROWS].mean(axis=0, dtype=np.float64)

    def prepare(X: np.ndarray) -> tuple[np.ndarray, ...]:
        rounded, pieces = np.empty(X.shape, np.float32), spans(len(X), 2**18 // X.shape[1])
        parallel_map(lambda span: np.subtract(X[span], origin, out=rounded[span]), pieces)
        return np.ascontiguousarray(X, np.float64), rounded, squared_lengths(rounded)

    first = prepare(sources)
    second = first if targets is sources else prepare(targets)
    exact, rounded, squares = zip(first, second, strict=True)
    return distances.SingleCosines(exact[0], exact[1], rounded, squares)


def distances_to_few(many: Any, few: np.ndarray, name: str, transposed: bool) -> np.ndarray | None:
    many = check_matrix(many, finite=False, compact=True)
    matrix = np.empty((len(few), len(many)) if transposed else (len(many), len(few)))
    by_row, kernel = matrix.T if transposed else matrix, distances.write_to_few
    given = few.astype(np.float64), name == "cosine", name == "euclidean"
    pieces = spans(len(many), SHORT_TASK // 4 // (many.shape[1] + 12))
    in_range = parallel_map(lambda span: kernel(many[span], *given, by_row[span]), pieces)
    return matrix if all(in_range) else None
