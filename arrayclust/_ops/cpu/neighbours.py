"""Queries within a radius, as searches of the neighbour index on the thread pool."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from arrayclust._core.progress import progress
from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.components import number_sets, scatter
from arrayclust._ext.dispatch import simd
from arrayclust._ops.cpu.reach import index_of, own_reach
from arrayclust._ops.metric import Points
from arrayclust._ops.portable import neighbours as portable

# A task compares about so many coordinates at most, which keeps Ctrl-C prompt.
_TASK_TERMS = 2**28
_TASK_LEAVES = 512
_TASK_ROWS = 2**17
# Building an index costs about as much as measuring so many queries against every point.
_INDEX_QUERIES = 8


def _terms_per_query(points: Points) -> int:
    """A generous guess. In few columns, a tree leaves a query only the points around it."""
    n_points, n_columns = points.X.shape
    pruned = points.metric.p is not None and n_columns < 10
    return (n_columns + 4) * (min(n_points, 500 * 2**n_columns) if pruned else n_points)


def _prepare(search: Any, reach: Any) -> None:
    leaves = reach.targets.leaves
    parallel_map(lambda span: search.prepare(leaves[span]), spans(len(leaves), _TASK_LEAVES))
    search.summarise()


def _run(search: Any, reach: Any, points: Points, label: str | None) -> None:
    leaves = reach.queries.leaves
    per_task = min(_TASK_LEAVES, _TASK_TERMS // (32 * _terms_per_query(points)))
    if len(points) > 1000:
        per_task = min(per_task, len(leaves) // 16)
    with progress(label, len(leaves)) if label else nullcontext(int) as advance:

        def task(span: slice) -> None:
            search.run(leaves[span])
            advance(span.stop - span.start)

        parallel_map(task, spans(len(leaves), per_task))


def count_within(
    points: Points, eps: float, limit: float, weights: np.ndarray | None
) -> np.ndarray:
    reach, counts = own_reach(points, eps), np.empty(len(points))
    search = simd("neighbours").Counter(reach, weights, limit, counts)
    _prepare(search, reach)
    _run(search, reach, points, "Counting neighbours")
    return counts


def components_within(points: Points, eps: float, members: np.ndarray) -> np.ndarray:
    reach, sets = own_reach(points, eps), np.empty(len(points), np.int32)
    search = simd("neighbours").Joiner(reach, np.ascontiguousarray(members), sets)
    _prepare(search, reach)
    _run(search, reach, points, "Joining neighbours")
    rows, labels = reach.targets.order, np.empty(len(points), np.int64)
    number_sets(sets, rows)
    parallel_map(lambda span: scatter(sets[span], rows[span], labels), spans(len(rows), _TASK_ROWS))
    return labels


def lowest_label_within(
    points: Points, labels: np.ndarray, eps: float, queries: Points | None
) -> np.ndarray:
    if queries is None:
        reach, found = own_reach(points, eps), labels.copy()
    elif len(queries) < _INDEX_QUERIES or not len(points):
        return portable.lowest_label_within(points, labels, eps, queries)
    else:
        reach, found = index_of(points, eps).reach(queries), np.full(len(queries), -1, np.int64)
    search = simd("neighbours").Labeller(reach, np.ascontiguousarray(labels), found)
    _prepare(search, reach)
    _run(search, reach, points, "Labelling")
    return found


def sums_within(points: Points, terms: np.ndarray, radius: float, queries: Points) -> np.ndarray:
    reach, sums = index_of(points, radius).reach(queries), np.empty((len(queries), terms.shape[1]))
    if (key := f"sums within {radius}") not in points.cache:
        points.cache[key] = simd("neighbours").Summer(reach, terms)
        _prepare(points.cache[key], reach)
    points.cache[key].direct(reach, sums)
    _run(points.cache[key], reach, points, None)
    return sums


def thin_out(points: Points, radius: float) -> np.ndarray:
    reach, kept = own_reach(points, radius), np.empty(len(points), np.uint8)
    search = simd("neighbours").Thinner(reach)
    _prepare(search, reach)
    for span in spans(len(points), _TASK_TERMS // _terms_per_query(points)):
        search.thin(kept, span.start, span.stop)
    return kept.view(bool)
