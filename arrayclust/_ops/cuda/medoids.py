"""The passes of k-medoids on a GPU."""

from arrayclust._core.backend import Array, backend_of
from arrayclust._core.rows import Block
from arrayclust._core.threads import spans
from arrayclust._ops.cuda.groups import group_rows, join_pieces
from arrayclust._ops.cuda.launcher import blocks_for, blocks_for_warps, launch
from arrayclust._ops.cuda.measure import measure_of
from arrayclust._ops.cuda.source import WARP
from arrayclust._ops.cuda.tiles import pack, packed_spans
from arrayclust._ops.metric import Metric

_PARTIAL_SUMS = 2**23


def two_nearest(block: Block, medoids: Array, metric: Metric) -> tuple[Array, Array, Array]:
    backend = backend_of(block.X)
    xp, measure, targets = backend.xp, measure_of(metric, backend), pack(medoids)
    slots = xp.empty(block.X.shape[0], dtype=xp.int64, device=backend.device)
    first, second = (xp.empty_like(slots, dtype=xp.float64) for _ in range(2))
    for span, rows in packed_spans(block.X):
        found = slots[span], first[span], second[span]
        launch("medoids.two_nearest", blocks_for(rows.n_rows), measure, rows, targets, *found)
    return slots, first, second


def swap_scores(
    block: Block, nearest: tuple[Array, Array, Array], k: int, candidates: Array, metric: Metric
) -> Array:
    backend = backend_of(block.X)
    xp, measure = backend.xp, measure_of(metric, backend).backwards()
    slots, first, second = nearest
    groups = group_rows(xp.astype(slots, xp.int32), k)
    weights = xp.ones_like(first) if block.weights is None else block.weights
    terms = xp.take(xp.stack([first, second, weights], axis=1), groups.order, axis=0)
    rows, scores = pack(block.X, groups.order), []
    for span in spans(candidates.shape[0], max(WARP, _PARTIAL_SUMS // groups.n_pieces)):
        count = span.stop - span.start
        changes = xp.empty((groups.n_pieces, 2 * count), dtype=xp.float64, device=backend.device)
        grid = blocks_for_warps(groups.n_pieces * -(-count // WARP))
        tried = pack(candidates[span, :])
        launch("medoids.swap_changes", grid, measure, tried, rows, terms, groups, changes)
        totals = join_pieces(groups, changes)
        added = xp.sum(totals[:, count:], axis=0, keepdims=True)
        scores.append(xp.concat([totals[:, :count], added]).T)
    return xp.concat(scores)
