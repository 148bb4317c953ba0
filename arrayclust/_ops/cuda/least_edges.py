"""Each row's least edges and k-th distance on a GPU, under any built-in metric."""

from arrayclust._core.backend import Array, backend_of
from arrayclust._ops.cuda.groups import MIN
from arrayclust._ops.cuda.index import index_of, sorted_points
from arrayclust._ops.cuda.launcher import blocks_for, launch
from arrayclust._ops.cuda.measure import distances_of
from arrayclust._ops.cuda.tree_search import keys_by_row, measure_cores
from arrayclust._ops.metric import Metric, Points
from arrayclust._ops.portable.least_edges import Ends


def least_edges(sources: Ends, targets: Ends, metric: Metric, count: int) -> tuple[Array, Array]:
    (xp, device), n = backend_of(sources.X), sources.X.shape[0]
    index, asking = index_of(Points(targets.X, metric)), sorted_points(Points(sources.X, metric))
    node_rows = index.summarise(xp.astype(index.rows, xp.float64), MIN)
    theirs = index.arrange(targets.cores), index.arrange(targets.labels), node_rows
    ours = asking, sources.cores, sources.labels
    parts = index.parts_for(n)
    heaps = [
        xp.empty((parts, count, n), dtype=kind, device=device) for kind in (xp.uint32, xp.float64)
    ]
    index.search("least_edges.collect", n, *theirs, *ours, count, *heaps, parts=parts)
    partners = xp.empty((n, count), dtype=xp.int32, device=device)
    weights = xp.empty_like(partners, dtype=xp.float64)
    launch("least_edges.sort_heaps", blocks_for(n), asking, parts, count, *heaps, partners, weights)
    return partners, weights


def kth_distance(X: Array, metric: Metric, k: float, weights: Array | None) -> Array:
    points = Points(X, metric)
    return distances_of(keys_by_row(points, measure_cores(points, k, weights)), metric)
