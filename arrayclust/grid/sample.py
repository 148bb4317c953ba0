"""What a fixed sample of the rows says about the scale of the data.

All estimates rest on the sample's distinct rows, so that duplicates count like weights, and the
unit of the weights does not matter.
"""

from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from arrayclust._core.rows import Rows
from arrayclust._ops.cells import find_cells
from arrayclust._ops.grid import Ranges, Survey, survey_rows, weighted_by_start

SAMPLE_ROWS = 2**13
# With fewer than three cells on every axis, all cells would touch.
WIDEST_SIDE = 1 / 3
_PROBES = 256
# A typical row's cell holds _OCCUPANCY * n ** _GROWTH rows: 3 of 300, and 10 of 5,000.
_OCCUPANCY, _GROWTH = 0.35, 0.4
# Beyond the sample, the number of cells grows as this power of the rows.
_REFINEMENT = 0.5
_FENCE_SPREADS = 2


@lru_cache(maxsize=4)
def _sampled(n_rows: int) -> np.ndarray:
    """Sorted row numbers, which follow no period that the rows might have."""
    if n_rows <= SAMPLE_ROWS:
        return np.arange(n_rows)
    drawn = np.sort(np.random.RandomState(0).randint(n_rows, size=SAMPLE_ROWS))
    return drawn[np.diff(drawn, prepend=-1) > 0]


class Sample:
    """The survey of some rows, and estimates from it."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.rows, self.weights = survey.sample, survey.sample_weights

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """Survey `rows` as if those of weight zero were not there. Refuses NaN and infinity."""
        first_ranks = None
        if rows.n_weighted < rows.n_rows:
            starts, counts = zip(*rows.each(weighted_by_start), strict=True)
            first_ranks = dict(zip(starts, accumulate(counts, initial=0), strict=False))
        return cls(rows.reduce(survey_rows, _sampled(rows.n_weighted), first_ranks))

    @cached_property
    def _sorted(self) -> np.ndarray:
        """Each column in order, as a row."""
        return np.sort(np.ascontiguousarray(self.rows.T), axis=1)

    def fences(self, share: float) -> Ranges:
        """Limits far beyond all but `share` of the weight at either end, or all but one row."""
        columns = self._sorted
        n_values = 1 + np.count_nonzero(columns[:, 1:] != columns[:, :-1], axis=1).max()
        share = max(share, 1 / n_values if n_values >= 10 else 0) * (1 + 1e-9)
        if (self.weights == self.weights[0]).all():
            dropped = int(share * columns.shape[1])
            lower, upper = columns[:, dropped], columns[:, -1 - dropped]
        else:
            weights, most = self.weights[np.argsort(self.rows.T)], share * self.weights.sum()
            below = np.count_nonzero(np.cumsum(weights, axis=1) <= most, axis=1)
            above = np.count_nonzero(np.cumsum(weights[:, ::-1], axis=1) <= most, axis=1)
            axes = np.arange(len(columns))
            lower, upper = columns[axes, below], columns[axes, -1 - above]
        with np.errstate(over="ignore"):
            margin = np.where(upper > lower, _FENCE_SPREADS * (upper - lower), np.inf)
            return Ranges(lower - margin, upper + margin)

    @cached_property
    def _scales(self) -> tuple[np.ndarray, np.ndarray]:
        lengths, steps = np.zeros((2, len(self._sorted)))
        for axis, column in enumerate(self._sorted):
            gaps = np.diff(column / 2)  # halved, so that no sum overflows
            gaps = np.sort(gaps[gaps > 0])
            if len(gaps):
                lengths[axis] = gaps.clip(max=gaps[max((len(gaps) - 1) // 2, len(gaps) - 16)]).sum()
            if len(gaps) >= 4 and gaps[len(gaps) // 2] < 1.1 * gaps[0]:
                steps[axis] = 2 * gaps[gaps < 1.1 * gaps[0]].mean()
        return 2 * lengths.clip(max=np.finfo(float).max / 2), steps

    @property
    def lengths(self) -> np.ndarray:
        """Each column's range without its widest gaps, and 0 for a constant."""
        return self._scales[0]

    @property
    def steps(self) -> np.ndarray:
        """The spacing of each column's values if they were rounded, else 0."""
        return self._scales[1]

    @cached_property
    def _distinct(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct rows, and how often each occurs."""
        if (self._sorted[:, 1:] != self._sorted[:, :-1]).all(axis=1).any():
            return self.rows, np.ones(len(self.rows), int)
        bits = np.ascontiguousarray(self.rows + 0.0).view(np.int32)
        # As cells, which have no negative entries: the low bits, then the sign.
        cells = np.hstack([bits & 0x7FFFFFFF, bits < 0])
        _, first, counts = np.unique(find_cells(cells, cells), True, return_counts=True)
        return self.rows[first], counts

    @cached_property
    def _scaled(self) -> np.ndarray:
        """The distinct rows in order, without constant columns, and in units of `lengths`."""
        varies = self.lengths > 0
        rows, middle = self._distinct[0][:, varies], self._sorted[varies, len(self.rows) // 2]
        if not varies.any():
            return rows
        order = np.argsort(rows[:, 0])
        if not np.diff(rows[order, 0] / 2).all():
            order = np.lexsort(rows.T[::-1])
        with np.errstate(over="ignore"):
            return ((rows[order] - middle) / self.lengths[varies]).clip(-1e100, 1e100)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._scaled, leafsize=64, balanced_tree=False, compact_nodes=False)

    def _reach(self, k: int) -> float:
        """Half the side of the cube around a typical row that holds `k` other distinct rows."""
        probes = self._scaled[:: len(self._scaled) // _PROBES + 1]
        distances = self._tree.query(probes, [min(k + 1, len(self._scaled))], p=np.inf)[0]
        return float(np.sort(distances[:, 0])[len(probes) // 2])

    @cached_property
    def n_observations(self) -> float:
        """The number of independent rows that the data amounts to."""
        counts = self._distinct[1]
        n_distinct = float(len(counts))
        if len(self.rows) < self.survey.n_rows:  # Chao and Lin's estimate of those never drawn
            once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
            odds = len(self.rows) / (self.survey.n_rows - len(self.rows))
            n_distinct += once**2 / (2 * twice + once * odds) if once else 0
        varies = self.lengths > 0
        if varies.any() and self.steps[varies].all():
            step = (self.steps[varies] / self.lengths[varies]).max()
            if self._reach(1) < 1.5 * step:  # rounded rows coincide by chance: each one counts
                return max(n_distinct, self.survey.weight)
        return n_distinct

    @property
    def row_weight(self) -> float:
        """The weight of one independent row, which sets the size of chance fluctuations."""
        return self.survey.weight / self.n_observations

    def cell_side(self, fullness: float = 1) -> float:
        """The side, in `lengths`, of cells with `fullness` times enough rows to judge density."""
        n_rows, n_axes = self._scaled.shape
        if n_axes == 0:
            return WIDEST_SIDE
        # On a line, no path leads around a cell that is sparse by chance.
        factor, growth = (_OCCUPANCY, _GROWTH) if n_axes > 1 else (1, 0.55)
        occupancy = fullness * factor * n_rows**growth
        side = 2 * self._reach(max(2, round(occupancy)))
        side *= (n_rows / self.n_observations) ** (_REFINEMENT / n_axes)
        return min(side, WIDEST_SIDE)
