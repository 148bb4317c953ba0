"""The passes of k-means on a GPU: label the rows, and sum each cluster."""

from dataclasses import dataclass, field
from typing import NamedTuple

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.dispatch import Engine, PieceSize
from arrayclust._core.memory import fits_in_memory
from arrayclust._core.rows import Block
from arrayclust._core.threads import spans
from arrayclust._cuda.filter import (
    HALF_COST,
    Floats,
    Halves,
    can_filter,
    frame_of,
    to_floats,
    to_halves,
)
from arrayclust._cuda.groups import label_moments
from arrayclust._cuda.launcher import (
    blocks_for,
    blocks_for_warps,
    launch,
    launch_in_turns,
    looping_blocks,
    turn_cost,
    wait_for,
)
from arrayclust._cuda.source import WARP
from arrayclust.partition.kmeans.kernels import array_api
from arrayclust.partition.kmeans.kernels.array_api import ClusterSums, Move, unit_factors

FILTER, TENSOR_CORES = Engine(), Engine()
# With fewer terms in all distances, finding a frame takes longer than brute force.
_FILTER_FROM_TERMS = 2**22
# With fewer columns, or fewer values in all centers, float32 is as quick as padded products.
_HALVES_FROM_COLUMNS, _HALVES_FROM_VALUES = 4, 512
# Halves cannot tell apart the centers among rows that share a far code. If they leave over this
# share of the rows to brute force, float32 is quicker. Finding out takes a wait, so only jobs of so
# many terms do.
_UNDECIDED_SHARE, CHECKED_TERMS = 1 / 64, PieceSize(2**26)
_WORKSPACE_BYTES = 2**30
# The most rows in a chunk of k-means++. Longer ones leave fewer lanes idle, but need more rows.
SEEDING_ROWS, _LEAST_SEEDING_ROWS, _SEEDING_WARPS = PieceSize(1024), 64, 1024
_TRIED = _SHORTLIST = 8

own_squared_distances = array_api.own_squared_distances
center_distances = array_api.center_distances


class RowList(NamedTuple):
    """int32 row numbers, and an array of one int32 that counts them."""

    rows: Array | None = None
    length: Array | None = None


class Exact(NamedTuple):
    X: Array
    factors: Array | None
    centers: Array


@dataclass
class _Rounded:
    """A block's rounded rows, by whether they are spherical and whether they are halves."""

    kept: dict[tuple[bool, bool], Floats | Halves] = field(default_factory=dict)
    halves_suffice: bool | None = None


def _rounded(block: Block, factors: Array | None, n_centers: int) -> Floats | Halves | None:
    """The rows as the filter takes them, if it pays."""
    X, state, (n_rows, n_columns) = block.X, block.state(_Rounded), block.X.shape
    kept, n_values = state.kept, n_centers * n_columns
    if not (FILTER.chosen(n_rows * n_values >= _FILTER_FROM_TERMS) and can_filter(X)):
        return None
    halves = state.halves_suffice is not False and TENSOR_CORES.chosen(
        n_columns >= _HALVES_FROM_COLUMNS and n_values >= _HALVES_FROM_VALUES
    )
    if (rows := kept.get((factors is not None, halves))) is None:
        rows = (to_halves if halves else to_floats)(X, frame_of(X, factors), factors)
        # Blocks that stream through the GPU must not fill it with their rounded rows.
        if fits_in_memory(_WORKSPACE_BYTES, backend_of(X)):
            kept[factors is not None, halves] = rows
    return rows


def nearest_centers(block: Block, centers: Array, spherical: bool) -> Array:
    X, (xp, device) = block.X, backend_of(block.X)
    exact = Exact(X, unit_factors(block) if spherical else None, centers)
    labels = xp.empty(X.shape[0], dtype=xp.int32, device=device)
    rows = _rounded(block, exact.factors, centers.shape[0])
    if isinstance(rows, Floats):
        # The cost is that of rows whose every center is a close call.
        given = rows, to_floats(centers, rows.frame), exact
        launch_in_turns("labels.by_floats", X.shape[0], centers.size, *given, labels)
        return labels
    listed = RowList() if rows is None else label_most(rows, exact, labels)
    state, is_large = block.state(_Rounded), X.shape[0] * centers.size >= CHECKED_TERMS.value
    if listed.length is not None and is_large and state.halves_suffice is None:
        state.halves_suffice = int(listed.length[0]) <= _UNDECIDED_SHARE * X.shape[0]
        if not state.halves_suffice:
            state.kept.clear()
            return nearest_centers(block, centers, spherical)
    label_exactly(exact, listed, labels)
    return labels


def label_most(rows: Halves, exact: Exact, labels: Array) -> RowList:
    """Fill in `labels`, except for the rows that are returned."""
    (xp, device), (n_centers, n_columns) = backend_of(labels), exact.centers.shape
    counts = xp.zeros(2, dtype=xp.int32, device=device)
    doubtful = RowList(xp.empty_like(labels), counts[:1])
    undecided = RowList(xp.empty_like(labels), counts[1:])
    bars = xp.empty_like(labels, dtype=xp.float32)
    given = rows, to_halves(exact.centers, rows.frame), doubtful, undecided, bars
    cost = n_columns * max(_SHORTLIST, int(n_centers * HALF_COST))
    launch_in_turns("labels.by_halves", rows.n_rows, cost, *given, labels)
    launch_in_turns("labels.recheck", rows.n_rows, cost, *given, exact, labels)
    return undecided


def label_exactly(exact: Exact, listed: RowList, labels: Array) -> None:
    """Fill in the labels of the `listed` rows, or of all if there is no list, by brute force."""
    count, most = labels.shape[0], turn_cost(labels) // exact.centers.size
    if count > most and listed.length is not None:
        count = int(listed.length[0])  # only a step that is this long waits for the list
    for span in spans(count, most):
        grid = looping_blocks((span.stop - span.start) * min(WARP, exact.centers.shape[0]))
        launch("labels.by_brute_force", grid, (span.start, span.stop), listed, exact, labels)
        if span.stop < count:
            wait_for(labels)


def lloyd_step(block: Block, centers: Array, spherical: bool, reused: bool) -> ClusterSums:
    labels = nearest_centers(block, centers, spherical)
    factors = unit_factors(block) if spherical else None
    return ClusterSums(*label_moments(labels, block.X, centers, block.weights, factors))


def inertia(block: Block, centers: Array, spherical: bool) -> float:
    return float(backend_of(centers).xp.sum(lloyd_step(block, centers, spherical, False).scatter))


def move_centers(centers: Array, sums: ClusterSums, spherical: bool) -> Move:
    """One launch, where the array code takes a dozen."""
    (xp, device), count = backend_of(centers), centers.shape[0]
    means = xp.empty(centers.shape, dtype=xp.float64, device=device)
    reports = xp.empty((count, 3), dtype=xp.float64, device=device)
    limits = spherical, array_api.ROUNDING, array_api.SAME_DIRECTION * spherical
    launch("moves.move_centers", blocks_for_warps(count), centers, *sums, *limits, means, reports)
    scatter, moves, weight = to_host(reports).T
    return Move(means, float(scatter.sum()), float(moves.sum()), not weight.all())


class ClosestDistances:
    """Its draws are a kernel, since CuPy's cumulative sums may round differently in each run."""

    def __init__(self, block: Block, spherical: bool, n_seeds: int) -> None:
        xp, device = backend_of(block.X)
        n_rows, self._n_seeds = block.X.shape[0], n_seeds
        self._factors = unit_factors(block) if spherical else None
        self._chunk = min(SEEDING_ROWS.value, max(_LEAST_SEEDING_ROWS, n_rows // _SEEDING_WARPS))
        self._n_chunks = -(-n_rows // self._chunk)
        self._closest = xp.ones(n_rows, dtype=xp.float64, device=device)
        self._potentials = xp.empty(self._n_chunks, dtype=xp.float64, device=device)
        self._marks: list[Array | None] = []
        self._is_empty = True
        self._update(block, None, None, 0)

    def _launch(self, kernel: str, block: Block, *arguments: object) -> None:
        chunks = block.X, self._factors, block.weights, self._chunk
        launch(kernel, blocks_for_warps(self._n_chunks), chunks, self._closest, *arguments)

    def _update(self, block: Block, seed: Array | None, marks: Array | None, bit: int) -> None:
        self._launch("plusplus.add_seed", block, seed, self._is_empty, marks, bit, self._potentials)

    def _mark(self, block: Block, candidates: Array) -> Array | None:
        if (rows := _rounded(block, self._factors, self._n_seeds)) is None:
            return None
        xp = backend_of(candidates).xp
        marks = xp.empty_like(self._closest, dtype=xp.uint16)
        kind, rounded = ("halves", to_halves) if isinstance(rows, Halves) else ("floats", to_floats)
        given = rows, rounded(candidates, rows.frame), self._closest
        launch(f"plusplus.mark_by_{kind}", blocks_for(rows.n_rows), *given, marks)
        return marks

    def gains(self, block: Block, candidates: Array) -> Array:
        (xp, device), count = backend_of(candidates), candidates.shape[0]
        gains = xp.empty((count, self._n_chunks), dtype=xp.float64, device=device)
        self._marks = []
        for span in spans(count, _TRIED):
            self._marks.append(self._mark(block, tried := candidates[span, :]))
            trial = tried, self._marks[-1], self._n_chunks, gains[span, :]
            self._launch("plusplus.try_candidates", block, *trial)
        return xp.sum(gains, axis=1)

    def add(self, block: Block, seed: Array, tried_as: int | None) -> None:
        if tried_as is None:
            self._update(block, seed, None, 0)
        else:
            self._update(block, seed, self._marks[tried_as // _TRIED], tried_as % _TRIED)
        self._is_empty = False

    def potential(self, block: Block) -> Array:
        return backend_of(self._potentials).xp.sum(self._potentials)

    def draw(self, block: Block, targets: Array) -> Array:
        xp = backend_of(targets).xp
        found = xp.empty_like(targets, dtype=xp.int64)
        rows = block.X.shape[0], block.weights, self._chunk, self._closest
        launch("plusplus.draw", targets.shape[0], *rows, self._potentials, targets, found)
        return found
