"""The passes of k-medoids on a GPU."""

from dataclasses import dataclass

from arrayclust._core.backend import Array, backend_of
from arrayclust._core.device import tile_spans
from arrayclust._core.dispatch import PieceSize
from arrayclust._core.rows import Block
from arrayclust._cuda.groups import Groups, group_rows, join_pieces
from arrayclust._cuda.launcher import blocks_for_warps, launch, launch_in_turns, turn_cost
from arrayclust._cuda.source import WARP
from arrayclust._cuda.tiles import Tiles, pack, packed_spans
from arrayclust.distances.kernels.cuda_metric import measure_of
from arrayclust.distances.kernels.cuda_strips import PRODUCT_CELLS, Centered, Strip, takes_products
from arrayclust.distances.points import Points
from arrayclust.partition.kmedoids.kernels.array_api import Nearest

PARTIAL_SUMS = PieceSize(2**23)


@dataclass
class _Layout:
    """The rows `centered` for dot products; and, for one `nearest`, sorted `by_medoid`."""

    centered: Centered | None = None
    nearest: Nearest | None = None
    by_medoid: tuple[Groups, Tiles, Array] | None = None


def two_nearest(block: Block, points: Points, medoids: Points) -> Nearest:
    backend = backend_of(block.X)
    xp, measure, targets = backend.xp, measure_of(points), pack(medoids.as_floats())
    slots = xp.empty(block.X.shape[0], dtype=xp.int64, device=backend.device)
    first, second = (xp.empty_like(slots, dtype=xp.float64) for _ in range(2))
    for span, rows in packed_spans(block.X):
        found = slots[span], first[span], second[span]
        cost = targets.n_rows * measure.cost(rows.n_columns)
        launch_in_turns("medoids.two_nearest", rows.n_rows, cost, measure, rows, targets, *found)
    return Nearest(slots, first, second)


def swap_scores(block: Block, nearest: Nearest, k: int, candidates: Points) -> Array:
    backend = backend_of(block.X)
    xp, measure = backend.xp, measure_of(candidates).backwards()
    groups, rows, terms = _by_medoid(block, nearest, k)
    kept = block.state(_Layout)
    if kept.centered is None and takes_products(candidates.metric, block.X):
        kept.centered = Centered.of(block.X)
    width, most = (rows.n_rows, PRODUCT_CELLS) if kept.centered else (groups.n_pieces, PARTIAL_SUMS)
    size = min(
        most.value // width, turn_cost(block.X) // (rows.n_rows * measure.cost(rows.n_columns))
    )
    scores = []
    for span in tile_spans(len(candidates), width, max(size, WARP) * width, block.X):
        tried, count = candidates[span].as_floats(), span.stop - span.start
        strip = Strip(0, rows.n_rows, count)
        if centered := kept.centered:
            sources = Centered.of(tried, centered.origin)
            strip = centered.strip(slice(0, rows.n_rows), sources, count)
        changes = xp.empty((groups.n_pieces, 2 * count), dtype=xp.float64, device=backend.device)
        grid = blocks_for_warps(groups.n_pieces * -(-count // WARP))
        given = strip._replace(order=groups.order), measure, pack(tried), rows, terms, groups
        launch("medoids.swap_changes", grid, *given, changes)
        totals = join_pieces(groups, changes)
        added = xp.sum(totals[:, count:], axis=0, keepdims=True)
        scores.append(xp.concat([totals[:, :count], added]).T)
    return xp.concat(scores)


def _by_medoid(block: Block, nearest: Nearest, k: int) -> tuple[Groups, Tiles, Array]:
    """The rows and their terms, sorted by medoid. They are kept for as long as the medoids are."""
    kept = block.state(_Layout)
    if kept.by_medoid is None or kept.nearest is not nearest:
        kept.by_medoid = None  # frees its memory first
        xp, (slots, first, second) = backend_of(block.X).xp, nearest
        groups = group_rows(xp.astype(slots, xp.int32), k)
        weights = xp.ones_like(first) if block.weights is None else block.weights
        terms = xp.take(xp.stack([first, second, weights], axis=1), groups.order, axis=0)
        kept.nearest, kept.by_medoid = nearest, (groups, pack(block.X, groups.order), terms)
    return kept.by_medoid
