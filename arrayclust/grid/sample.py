"""What a fixed sample of the rows says about the scale of the data.

All estimates rest on the sample's distinct rows, so that duplicates count like weights, and the
unit of the weights does not matter.
"""

from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from arrayclust._core.backend import backend_of, to_host
from arrayclust._core.rows import Block, Rows, count_weighted
from arrayclust.distances.distinct import distinct_rows
from arrayclust.grid.kernels import Ranges, column_ranges, kernels_for, spacing
from arrayclust.grid.threshold import LEAST_SMOOTHED_ROWS, MAX_SMOOTHED_AXES

SAMPLE_ROWS = 2**13
# With fewer than three cells on every axis, all cells would touch.
WIDEST_SIDE = 1 / 3
# Smoothing pools the rows of nearby cells, so those may be smaller.
SMOOTHED_FULLNESS, _LEAST_BLENDED_ROWS = 0.6, 6
# Where clusters are sought across resolutions, the finest has cells this much narrower, by axes.
_FINEST = {1: 0.38, 2: 0.38, 3: 0.32}
_ASPECT_CELLS, _ASPECT_MARGIN = 2**15, 15
_PROBES = 256
# A typical row's cell holds _OCCUPANCY * n ** _GROWTH rows: 3 of 300, and 10 of 5,000.
_OCCUPANCY, _GROWTH = 0.35, 0.4
# Beyond the sample, the number of cells grows as this power of the rows.
_REFINEMENT = 0.5
# Outliers lie so many spreads beyond nearly all rows, or so much of the sample's range beyond it.
_FENCE_SPREADS, _FENCE_RANGES = 2, 0.4
# A few rows, or distinct values, are far beyond a gap of so many times the range of the others.
_FEW_SHARE, _FEW_RANGES = 0.01, 0.6
_CODE_RANGES = 5
# Cells of a given number lose more by covering far rows than those do that size themselves.
_SHARE_FOR_SHAPE = 0.1


class Survey(NamedTuple):
    """What is known of the rows of positive weight before there is a grid."""

    ranges: Ranges
    n_rows: int
    weight: float
    sample: np.ndarray
    sample_weights: np.ndarray | None

    def merge(self, later: "Survey") -> "Survey":
        weights = [part for part in (self.sample_weights, later.sample_weights) if part is not None]
        return Survey(
            self.ranges.merge(later.ranges),
            self.n_rows + later.n_rows,
            self.weight + later.weight,
            np.concatenate([self.sample, later.sample]),
            np.concatenate(weights) if weights else None,
        )


def _left_out(block: Block, fences: Ranges | None) -> np.ndarray:
    """The places of the rows that have no weight, or a value beyond the `fences`."""
    places = np.empty(0, np.intp)
    if fences is not None:
        places = kernels_for(block.X).rows_beyond(block, np.array(fences))
    if count_weighted(block) == block.X.shape[0]:
        return places
    left_out = to_host(block.weights) == 0
    left_out[places] = True
    return np.flatnonzero(left_out)


def _count_rows(block: Block, fences: Ranges | None) -> tuple[int, int]:
    """The block's start, and the number of its rows of positive weight within the `fences`."""
    return block.start, block.X.shape[0] - len(_left_out(block, fences))


def _survey_rows(
    block: Block,
    sampled: np.ndarray,
    first_ranks: dict[int, int] | None,
    fences: Ranges | None = None,
) -> Survey:
    """Ranges, totals and the rows of the sorted ranks `sampled`. Refuses NaN.

    Only rows of positive weight within the `fences` have a rank. If there are others,
    `first_ranks` maps each block's start to its first rank.
    """
    X, weights, n_rows, start = block.X, block.weights, block.X.shape[0], block.start
    ranges, backend = column_ranges(block, fences), backend_of(X)
    if first_ranks is not None:
        left_out = _left_out(block, fences)
        n_rows, start = n_rows - len(left_out), first_ranks[start]
    xp, total = backend.xp, float(n_rows)
    if weights is not None:
        total = float(
            xp.sum(weights) if fences is None else np.delete(to_host(weights), left_out).sum()
        )
    first, last = sampled.searchsorted((start, start + n_rows)).tolist()
    if last - first < X.shape[0]:
        here = sampled[first:last] - start
        if first_ranks is not None:
            here += (left_out - np.arange(len(left_out))).searchsorted(here, side="right")
        here = backend.put(here)
        X, weights = xp.take(X, here, axis=0), None if weights is None else xp.take(weights, here)
    sample = to_host(X).astype(np.float64, copy=False)
    return Survey(ranges, n_rows, total, sample, None if weights is None else to_host(weights))


@lru_cache(maxsize=4)
def _sampled(n_rows: int) -> np.ndarray:
    """Sorted row numbers, which follow no period that the rows might have."""
    if n_rows <= SAMPLE_ROWS:
        return np.arange(n_rows)
    drawn = np.sort(np.random.RandomState(0).randint(n_rows, size=SAMPLE_ROWS))
    return drawn[np.diff(drawn, prepend=-1) > 0]


def _survey(rows: Rows, fences: Ranges | None = None) -> Survey:
    """Survey the rows of positive weight within `fences` as if no others were there."""
    if fences is None and rows.n_weighted == rows.n_rows:
        return rows.reduce(_survey_rows, _sampled(rows.n_rows), None)
    starts, counts = zip(*rows.each(_count_rows, fences), strict=True)
    first_ranks = dict(zip(starts, accumulate(counts, initial=0), strict=False))
    return rows.reduce(_survey_rows, _sampled(sum(counts)), first_ranks, fences)


class Sample:
    """The survey of some rows without the far ones, and estimates from it.

    `ranges` and `total_weight` are those of all the rows.
    """

    def __init__(self, survey: Survey, whole: Survey) -> None:
        self.survey, self.rows, self._whole = survey, survey.sample, whole
        self.ranges, self.total_weight = whole.ranges, whole.weight
        self._sorted = self.rows.T.copy()  # each column in order, as a row
        self._sorted.sort()
        self._fenced: dict[float, Ranges] = {}

    @classmethod
    def of(cls, rows: Rows, *, has_shape: bool) -> Self:
        """Survey `rows` as if those of weight zero were not there. Refuses NaN and infinity."""
        whole = _survey(rows)
        sample = cls(whole, whole)
        share = _SHARE_FOR_SHAPE if has_shape else _FEW_SHARE
        found = spacing.far_fences(
            sample._sorted, _FEW_SHARE, _FEW_RANGES, share, _CODE_RANGES, _FENCE_RANGES
        )
        if whole.ranges.lie_within(found):
            return sample
        fences = Ranges(*found)
        near = (sample.rows >= fences.lower) & (sample.rows <= fences.upper)
        if 4 * np.count_nonzero(near.all(axis=1)) > len(near):
            return cls(_survey(rows, fences), whole)
        # Most rows have a code in some column, so other values of that column stand in.
        filled = sample.rows.copy()
        for column, own in zip(filled.T, near.T, strict=True):
            column[~own] = np.resize(column[own], len(own) - own.sum())
        return cls(whole._replace(ranges=rows.reduce(column_ranges, fences), sample=filled), whole)

    @property
    def has_outliers(self) -> bool:
        """Whether any `fenced_ranges` so far have left out a row."""
        return self.survey is not self._whole or bool(self._fenced)

    def of_columns(self, columns: np.ndarray) -> Self:
        ranges = Ranges(*(ends[columns] for ends in self.survey.ranges))
        survey = self.survey._replace(ranges=ranges, sample=self.rows.take(columns, 1))
        return type(self)(survey, self._whole)

    @cached_property
    def weights(self) -> np.ndarray:
        given = self.survey.sample_weights
        return np.ones(len(self.rows)) if given is None else given

    @cached_property
    def _sorted_weights(self) -> np.ndarray:
        return self.weights.take(np.ascontiguousarray(self.rows.T).argsort())

    def fenced_ranges(self, rows: Rows, share: float) -> Ranges:
        """The ranges without values far beyond all but `share` of the weight, or all but one row.

        Only if there are some does it take a pass over the `rows`.
        """
        weights = None if self.survey.sample_weights is None else self._sorted_weights
        found = spacing.fences(self._sorted, weights, share, _FENCE_SPREADS)
        if (ranges := self.survey.ranges).lie_within(found):
            return ranges
        if share not in self._fenced:
            fences = Ranges(np.maximum(found[0], ranges.lower), np.minimum(found[1], ranges.upper))
            self._fenced[share] = rows.reduce(column_ranges, fences)
        return self._fenced[share]

    @cached_property
    def _scales(self) -> np.ndarray:
        return spacing.scales(self._sorted)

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
        first, numbers = distinct_rows(self.rows)
        return self.rows[first], np.bincount(numbers)

    def _in_lengths(self, columns: np.ndarray) -> np.ndarray:
        """The varying `columns`, which are rows, from their middle and in units of `lengths`."""
        varies = self.lengths > 0
        scaled = columns.compress(varies, axis=0)
        with np.errstate(over="ignore"):
            scaled -= self._sorted[varies, len(self.rows) // 2, None]
            scaled /= self.lengths[varies, None]
        return scaled.clip(-1e100, 1e100, out=scaled)

    @cached_property
    def _order(self) -> np.ndarray:
        """Sorts the distinct rows, so that nothing depends on the order in which they came."""
        rows = self._distinct[0]
        first = rows[:, (self.lengths > 0).argmax()]
        ordered = first[order := first.argsort()]
        return np.lexsort(rows.T[::-1]) if (ordered[1:] == ordered[:-1]).any() else order

    @cached_property
    def _scaled(self) -> np.ndarray:
        return self._in_lengths(self._distinct[0].take(self._order, axis=0).T)

    def spaced_rows(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """At most so many distinct rows: as they are, and their varying columns in `lengths`."""
        rows = self._distinct[0][self._order[:: -(-len(self._order) // most)]]
        return rows, self._in_lengths(rows.T).T

    def scaled_columns(self) -> np.ndarray:
        """The distinct rows' varying columns in `lengths`, each sorted by itself."""
        if len(self._distinct[0]) == len(self.rows):
            return self._in_lengths(self._sorted)
        return np.sort(self._in_lengths(self._distinct[0].T))

    def _knn_distance(self, k: int, most: float) -> float:
        """Half the side of the cube around a typical row that holds `k` other distinct rows.

        It is infinite if above `most`.
        """
        n_rows = self._scaled.shape[1]
        step = n_rows // _PROBES + 1
        return spacing.median_knn_distance(self._scaled, min(k, n_rows - 1), step, most)

    @cached_property
    def n_observations(self) -> float:
        """The number of independent rows that the data amounts to."""
        counts = self._distinct[1]
        n_distinct = float(len(counts))
        if len(self.rows) < self.survey.n_rows:
            # Chao and Lin's (2012) estimate of those never drawn.
            once, twice = np.count_nonzero(counts == 1), np.count_nonzero(counts == 2)
            odds = len(self.rows) / (self.survey.n_rows - len(self.rows))
            n_distinct += once**2 / (2 * twice + once * odds) if once else 0
        varies = self.lengths > 0
        if varies.any() and self.steps[varies].all():
            step = (self.steps[varies] / self.lengths[varies]).max()
            if self._knn_distance(1, 1.5 * step) < 1.5 * step:
                # Rounded rows coincide by chance, so each one counts.
                return max(n_distinct, self.survey.weight)
        return n_distinct

    @property
    def row_weight(self) -> float:
        """The weight of one independent row, which sets the size of chance fluctuations."""
        return self.survey.weight / self.n_observations

    def finest_side(self) -> np.ndarray | None:
        """Each column's side from which to seek clusters across resolutions, if that can be."""
        n_axes, n_rows = int(np.count_nonzero(self.lengths)), self.n_observations
        if n_axes not in _FINEST or n_rows < LEAST_SMOOTHED_ROWS:
            return None
        # Many rows show their detail in fuller cells, which take less time.
        side = self.cell_side()
        sides = np.full(len(self.lengths), side * min(2, max(1, n_rows / SAMPLE_ROWS) ** 0.5))
        sides[self.lengths > 0] *= _FINEST[n_axes] * self._aspect(side)
        return sides

    def _aspect(self, side: float) -> np.ndarray:
        """Factors for the sides of cells, so that density changes alike along each varying axis."""
        n_axes, n_rows = self._scaled.shape
        side = max(side, 2 / _ASPECT_CELLS ** (1 / n_axes))
        offsets = self._scaled - self._scaled[:, [n_rows // 2]]  # which duplicates do not move
        cells = ((offsets.clip(-1, 1) + 1) / side).astype(np.intp) + 1
        shape = (int(2 / side) + 3,) * n_axes
        keys = np.ravel_multi_index(tuple(cells), shape)
        table = np.bincount(keys, minlength=shape[0] ** n_axes).reshape(shape)
        # Chance gives 2 for each row. A margin of its deviations keeps doubtful cells square.
        roughness = [np.square(np.diff(table, axis=axis)).sum() for axis in range(n_axes)]
        margin = _ASPECT_MARGIN * np.linalg.norm(table)
        logs = np.log(np.subtract(roughness, 2 * n_rows).clip(0) + margin)
        return np.exp((logs.mean() - logs) / 2).clip(0.5, 2)

    def blended_side(self) -> float:
        """The side of STING's cells under a density that the user gives."""
        if np.count_nonzero(self.lengths) > MAX_SMOOTHED_AXES:
            return self.cell_side()
        return self.cell_side(SMOOTHED_FULLNESS, _LEAST_BLENDED_ROWS)

    def cell_side(self, fullness: float = 1, least_rows: int = 0) -> float:
        """The side, in `lengths`, of cells with `fullness` times enough rows to judge density.

        A low `fullness` takes them no lower than `least_rows`.
        """
        n_axes, n_rows = self._scaled.shape
        if n_axes == 0:
            return WIDEST_SIDE
        # On a line, no path leads around a cell that is sparse by chance.
        factor, growth = (_OCCUPANCY, _GROWTH) if n_axes > 1 else (1, 0.55)
        enough = factor * n_rows**growth
        occupancy = max(fullness * enough, min(enough, least_rows))
        shrink = (n_rows / self.n_observations) ** (_REFINEMENT / n_axes)
        radius = self._knn_distance(max(2, round(occupancy)), WIDEST_SIDE / 2 / shrink)
        return min(2 * radius * shrink, WIDEST_SIDE)
