"""The approximate index: how much to search, and the exact distances of what was found."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from arrayclust._core.dispatch import Engine
from arrayclust._core.memory import require_memory
from arrayclust._core.progress import progress
from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.neighbors import joins
from arrayclust._neighbors.approximate.cells import fill_up, probe_cells
from arrayclust._neighbors.approximate.descent import descend
from arrayclust._neighbors.approximate.joins import join_all, operand, task_rows
from arrayclust._neighbors.protocols import NeighborLists
from arrayclust.distances.metric import SQUARE_FACTORS
from arrayclust.distances.points import Points
from arrayclust.distances.quantization.quantizer import fit_across_gaps, sample_rows

CELLS = Engine()

# The effort for up to so many neighbors. Queries have no descent, and so probe more cells.
_USUAL_K, _PROBES, _QUERY_PROBES, _JOINED, _MOST_JOINED = 15, 10, 40, 12, 32
_FEWEST_CELL_ROWS, _MOST_CELL_ROWS = 40, 96
# Fewer queries than these do not repay the cells.
MANY_QUERIES = 2500
# If a trial on so many rows finds less than this recall, the search goes on with more effort.
_TRIAL_ROWS, _LEAST_RECALL, _MORE_EFFORT = 48, 0.8, 6


class ApproximateKnn:
    """Lists of near rows among points on the host whose metric grows with the Euclidean one.

    A `thorough` index checks its recall, and tries harder on rows with little structure.
    """

    def __init__(self, points: Points, rng: np.random.RandomState | None, thorough: bool) -> None:
        self.points, self._thorough = points, thorough
        self.rng = np.random.RandomState(0) if rng is None else rng

    @cached_property
    def _rows(self) -> joins.Operand:
        X = self.points.X
        need = len(X) * (3 * X.shape[1] + 400)
        require_memory(need, "Searching these rows for neighbors", "Fit on a sample.")
        return operand(X, fit_across_gaps(sample_rows(X)))

    def neighbor_lists(self, k: int, queries: Points | None = None) -> NeighborLists:
        """``KnnIndex.neighbor_lists``, but some of the nearest rows may be missed."""
        sources = self._rows if queries is None else operand(queries.X, self._rows.quantizer)
        lists = joins.Lists(sources, self._rows, max(k, _USUAL_K))
        with progress("Nearest rows", 3) as advance:
            order = self._search(lists, k, 1)
            advance(1)
            if self._thorough and order is not None and self._recall(lists, k) < _LEAST_RECALL:
                self._search(lists, k, _MORE_EFFORT)
            advance(1)
            found = self._measured(lists, k, order)
            advance(1)
        return found

    def nearest_outside(self, rows: np.ndarray, labels: np.ndarray, k: int) -> NeighborLists:
        """For these rows, `k` near ones of another int32 label. Unused slots hold -1."""
        sources = operand(self.points.X[rows], self._rows.quantizer)
        lists = joins.Lists(sources, self._rows, k, (labels[rows], labels))
        return self._measured(lists, k, self._search(lists, 1, 1))

    def _search(self, lists: joins.Lists, k: int, effort: int) -> np.ndarray | None:
        """Returns an order of the sources in which they are near, or None if all pairs have met."""
        is_graph, n = lists.sources is lists.targets, len(lists.targets)
        growth = math.sqrt(max(k / _USUAL_K, 1))
        n_probes = round((_PROBES if is_graph else _QUERY_PROBES) * growth * effort)
        # At this size, finding the nearest cells costs about as much as measuring their members.
        cell_rows = round(np.clip(math.sqrt(n) / 4, _FEWEST_CELL_ROWS, _MOST_CELL_ROWS) * growth)
        if not CELLS.chosen(len(lists.sources) >= MANY_QUERIES and 4 * n_probes * cell_rows < n):
            join_all(lists)
            return None
        order = probe_cells(lists, cell_rows, n_probes, self.rng)
        if is_graph:
            descend(lists, min(round(_JOINED * growth * effort), _MOST_JOINED, lists.width), order)
        fill_up(lists, k)
        return order

    def _recall(self, lists: joins.Lists, k: int) -> float:
        """The share of a few sources' neighbors that are as near as the true `k`-th."""
        rows = self.rng.randint(len(lists.sources), size=_TRIAL_ROWS, dtype=np.int32)
        found = lists.keys(rows, k)
        join_all(lists, rows)
        return float(np.mean(found <= lists.keys(rows, k)[:, -1:]))

    def _measured(self, lists: joins.Lists, k: int, order: np.ndarray | None) -> NeighborLists:
        n, factor = len(lists.sources), SQUARE_FACTORS.get(self.points.metric.name, 0)
        order = np.arange(n, dtype=np.int32) if order is None else order
        found = NeighborLists(np.empty((n, k), np.int32), np.empty((n, k)))
        pieces = spans(n, task_rows(lists, 64 * k))
        parallel_map(lambda span: lists.write(order[span], factor, *found), pieces)
        return found
