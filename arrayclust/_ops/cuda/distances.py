"""Matrices of distances on a GPU, with the bits of the CPU's where they need no arc or power."""

from typing import Any

from arrayclust._core.backend import Array, backend_of
from arrayclust._ops.cuda.launcher import launch_in_turns, parts_for
from arrayclust._ops.cuda.measure import measure_of
from arrayclust._ops.cuda.source import WARP
from arrayclust._ops.cuda.tiles import TILE, pack, packed_spans
from arrayclust._ops.metric import Metric


def distance_tile(sources: Array, targets: Array, metric: Metric) -> Array:
    return distance_matrix(sources, targets, metric, backend_of(sources).xp.float64, True)


def distance_matrix(
    sources: Array, targets: Array | None, metric: Metric, dtype: Any, exact: bool
) -> Array:
    backend = backend_of(sources)
    xp, measure = backend.xp, measure_of(metric, backend)
    columns = pack(sources if targets is None else targets)
    matrix = xp.empty((sources.shape[0], columns.n_rows), dtype=dtype, device=backend.device)
    for span, rows in packed_spans(sources):
        out = (None, matrix[span, :]) if dtype == xp.float64 else (matrix[span, :], None)
        # Where there are enough targets, threads own them, so that a warp writes a run of cells.
        if columns.n_rows < WARP:
            form, own, others, strides = measure, rows, columns, (columns.n_rows, 1)
        else:
            form, own, others, strides = measure.backwards(), columns, rows, (1, columns.n_rows)
        parts = min(parts_for(own.n_rows), -(-others.n_rows // TILE))
        cost, given = others.n_rows * form.cost(own.n_columns), (form, own, others, *strides, *out)
        launch_in_turns("distances.fill", own.n_rows, cost, *given, parts=max(1, parts))
    return matrix
