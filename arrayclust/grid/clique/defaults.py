"""Chooses CLIQUE's intervals and threshold where the user has left them to the data."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from arrayclust._core.rows import Block, Rows
from arrayclust.grid.clique.blobs import Blobs, find_blobs
from arrayclust.grid.clique.subspaces import DenseUnits, Limits, SearchTooLargeError, search
from arrayclust.grid.clique.usual_search import UsualSearch, chance_share
from arrayclust.grid.kernels import Ranges, grid_stats, kernels_for
from arrayclust.grid.kernels.cells import Grid, distinct_cells, label_cells
from arrayclust.grid.layout import adaptive_grid, even_grid
from arrayclust.grid.sample import WIDEST_SIDE, Sample
from arrayclust.grid.threshold import choose_cut

# The defaults suit clusters in all columns together: always in up to FEW_COLUMNS, and in up to
# SEVERAL_COLUMNS if the rows form blobs. Each of those has 2**columns projections.
FEW_COLUMNS, SEVERAL_COLUMNS = 3, 8
_WIDENING, _MAX_WIDENINGS = 1.2, 8
_GOOD_AGREEMENT, _FAIR_AGREEMENT = 0.97, 0.3
# Below this, units of all the blobs' columns do not hold them, and fewer columns are tried.
_WHOLE_AGREEMENT = 0.8
# Thresholds are tried that leave out so much more of the rows than the wanted labels do.
_EXTRA_SHARES = np.array([-0.1, -0.04, 0, 0.02, 0.06, 0.15])
_RANKED_ROWS, _COPY_CORRELATION, _MOST_TOGETHER = 256, 0.9, 8


class Settings(NamedTuple):
    """A grid, the axes to search, and a share of the rows, or None for `chance_share`."""

    grid: Grid
    axes: np.ndarray
    share: float | None


class _Wanted(NamedTuple):
    """Some rows, their weights, and the labels that they should get."""

    rows: np.ndarray
    weights: np.ndarray
    labels: np.ndarray


class _Tried(NamedTuple):
    agreement: float
    settings: Settings | None


def _varying(grid: Grid, axes: np.ndarray) -> np.ndarray:
    """A constant column would double every subspace and tell nothing."""
    return np.array([j for j in axes.tolist() if grid.edges[j][0] < grid.edges[j][-1]] or [0])


def _agreement(pairs: np.ndarray, weights: np.ndarray) -> float:
    """The adjusted Rand index of the two columns of `pairs`, whose `weights` sum to 1."""
    one, other, both = (
        np.square(np.bincount(labels, weights)).sum()
        for labels in (*pairs.T, distinct_cells(pairs)[1])
    )
    most = (one + other) / 2 - one * other
    return float((both - one * other) / most) if most > 1e-9 else 1.0


def _thresholds(counts: np.ndarray, left_out: float) -> list[float]:
    """Thresholds between the `counts`, which leave out about that share of their total."""
    ordered = np.sort(counts)
    below = ordered.cumsum()
    places = below[:-1].searchsorted((left_out + _EXTRA_SHARES) * below[-1])
    ends = {*ordered.searchsorted(ordered[places]).tolist()}
    ends |= {int(ordered.searchsorted(ordered[places[2]], "right"))} - {len(ordered)}
    return [(ordered[end] + (ordered[end - 1] if end else 0)) / 2 for end in sorted(ends)]


def _best_match(
    rows: Rows, wanted: _Wanted, grids: Iterable[Grid], axes: np.ndarray, max_units: float
) -> _Tried:
    """The grid and threshold under which dense cells of these `axes` best give `wanted`."""
    best, shares = _Tried(-np.inf, None), wanted.weights / wanted.weights.sum()
    cell_labels = kernels_for(wanted.rows).cell_labels
    for whole in grids:
        grid, most = whole.project(axes), -np.inf
        cells, counts, _ = rows.reduce(grid_stats, grid)
        if not len(cells):
            break
        cell_of = cell_labels(Block(wanted.rows), grid, cells, np.arange(len(cells)))
        pairs, places = distinct_cells(np.column_stack([cell_of, wanted.labels]) + 1)
        weights, cell_of = np.bincount(places, shares), pairs[:, 0].copy()
        for threshold in _thresholds(counts, weights @ (pairs[:, 1] == 0)):
            if np.count_nonzero(dense := counts > threshold) > max_units / 2 ** len(axes):
                continue
            labels = label_cells(cells, dense, corners=False)
            pairs[:, 0] = np.append(np.int32(0), labels + 1).take(cell_of)
            most = max(most, agreement := _agreement(pairs, weights))
            if agreement > best.agreement:
                best = _Tried(agreement, Settings(whole, axes, threshold))
        if best.agreement > 0.995 or (most < best.agreement and best.agreement > 0.8):
            break
    return best


def _widening_grids(
    rows: Rows, sample: Sample, side: float, bounds: Ranges | None
) -> Iterator[Grid]:
    for _ in range(_MAX_WIDENINGS):
        yield adaptive_grid(rows, sample, side, bounds)
        if side == WIDEST_SIDE:
            return
        side = min(side * _WIDENING, WIDEST_SIDE)


def _for_shapes(
    rows: Rows, sample: Sample, fine: Grid, axes: np.ndarray, grids: Iterator[Grid]
) -> Settings:
    """Faces and one threshold should give what STING finds in the `fine` grid."""
    seen = fine if len(axes) == len(fine.shape) else fine.project(axes)
    cells, counts, _ = rows.reduce(grid_stats, seen)
    by_cell = choose_cut(cells, counts, sample.row_weight, corners=True).labels
    labels = kernels_for(sample.rows).cell_labels(Block(sample.rows), seen, cells, by_cell)
    found = _best_match(rows, _Wanted(sample.rows, sample.weights, labels), grids, axes, np.inf)
    return found.settings or Settings(fine, axes, 0.0)


def _for_blobs(
    rows: Rows,
    blobs: Blobs,
    every: np.ndarray,
    grids: Callable[[np.ndarray], Iterator[Grid]],
    usual: UsualSearch | None,
    max_units: int,
) -> Settings | None:
    """The settings that best give the blobs. Without `usual`, they leave out no column."""
    wanted = _Wanted(blobs.rows, np.ones(len(blobs.rows)), blobs.labels)
    best = _Tried(_FAIR_AGREEMENT, None)

    def column_sets() -> Iterator[np.ndarray]:
        if len(every) <= SEVERAL_COLUMNS:
            yield every
        if usual is None or not len(own := blobs.own) or usual.relates(np.setdiff1d(every, own)):
            return
        if len(own) <= min(SEVERAL_COLUMNS, len(every) - 1):
            yield own
        if best.agreement > _WHOLE_AGREEMENT or usual.reaches(own):
            return
        # More columns part blobs better, but spread each over more units.
        for count in blobs.n_needed + np.array([0, 1, -1, -2, -3]):
            if 0 < count <= min(len(blobs.parting), len(every) - 1):
                yield np.sort(blobs.parting[:count])

    for axes in column_sets():
        tried = _best_match(rows, wanted, grids(axes), axes, max_units)
        if tried.agreement > best.agreement + 0.01:
            best = tried
        if best.agreement > _GOOD_AGREEMENT:
            break
    return best.settings


def _near_copies(sample: Sample, most: int) -> np.ndarray:
    """All columns but one of each family of more than `most` that rank the rows alike.

    Each of those would double the subspaces and tell little.
    """
    varies = np.flatnonzero(sample.lengths)
    if len(varies) <= most:
        return varies[:0]
    columns = sample.spaced_rows(_RANKED_ROWS)[1].T
    ranks = np.array([*map(np.searchsorted, np.sort(columns), columns)], float).T
    ranks -= ranks.mean(axis=0)
    ranks /= np.sqrt(np.square(ranks).sum(axis=0)).clip(0.5)
    alike = abs(ranks.T @ ranks) > _COPY_CORRELATION
    copies = np.zeros(len(varies), bool)
    while (sizes := alike.sum(axis=1)).max() > most:
        family = alike[first := sizes.argmax()].copy()
        alike[family] = alike[:, family] = family[first] = False
        copies |= family
    return varies[copies]


def choose_settings(
    rows: Rows,
    sample: Sample,
    shape: list[int] | None,
    bounds: Ranges | None,
    share: float | None,
    max_units: int,
) -> Settings:
    """Fill in the `shape` and the `share` where they are None."""

    def seen(axes: np.ndarray) -> Sample:
        return sample if len(axes) == len(varying) else sample.of_columns(axes)

    def grids(axes: np.ndarray) -> Iterator[Grid]:
        if shape is not None:
            return iter([even_grid(rows, sample, shape, bounds)])
        return _widening_grids(rows, sample, seen(axes).cell_side(), bounds)

    varying = every = np.flatnonzero(np.less(*sample.survey.ranges))
    usual, found = UsualSearch(rows, sample, bounds, max_units), None
    if share is None and shape is None and len(copies := _near_copies(sample, SEVERAL_COLUMNS)):
        every = np.setdiff1d(every, copies)
    few = len(every) <= FEW_COLUMNS
    if share is None and few:
        if shape is None:
            side = np.full(rows.n_columns, WIDEST_SIDE)
            if (finest := seen(every).finest_side()) is not None:
                side[slice(None) if len(finest) == len(side) else every] = finest
            fine = adaptive_grid(rows, sample, side, bounds)
        else:
            fine = even_grid(rows, sample, shape, bounds)
        found = _for_shapes(rows, sample, fine, _varying(fine, every), grids(every))
    elif (
        share is None
        and (shape is None or len(every) <= SEVERAL_COLUMNS)
        and (blobs := find_blobs(sample, SEVERAL_COLUMNS))
    ):
        found = _for_blobs(rows, blobs, varying, grids, None if shape else usual, max_units)
    if found is not None and found.share is not None:
        return found._replace(share=found.share / sample.total_weight)  # it was a weight
    grid = usual.grid if shape is None and not few else next(grids(every))
    return Settings(grid, _varying(grid, every), share)


def _surplus_columns(grid: Grid, units: np.ndarray) -> np.ndarray:
    """Some of the columns that are most often together in the `units` of an exploding search."""
    if units.shape[1] < 2:
        return np.empty(0, np.intp)
    axes = grid.interval_axes[units]
    commonest = np.bincount(axes.ravel()).argmax()
    together = np.bincount(axes[(axes == commonest).any(axis=1)].ravel())
    order = np.argsort(-together, kind="stable")
    n_related = int(np.count_nonzero(2 * together >= together[order[1]]))
    return order[min(n_related // 2, _MOST_TOGETHER) : n_related]


def search_within_limit(
    rows: Rows,
    sample: Sample,
    settings: Settings,
    counts: np.ndarray,
    limits: Limits,
    *,
    may_thin: bool,
    may_rise: bool,
) -> tuple[list[DenseUnits], float, tuple[int, ...]]:
    """The dense units, and the share and the axes that gave them. `counts` are by interval.

    A search that grows too large starts again with fewer axes, or else with a higher share.
    """
    (grid, axes, given), total = settings, sample.total_weight
    share = first_share = chance_share(grid, counts, sample) if given is None else given
    while True:
        searched = np.bincount(axes, minlength=rows.n_columns).take(grid.interval_axes)
        try:
            levels = search(rows, grid, counts * searched, share * total, limits)
            break
        except SearchTooLargeError as error:
            if may_thin and len(surplus := _surplus_columns(grid, error.units)):
                axes = np.setdiff1d(axes, surplus)
                continue
            share = 1.5 * max(share, 1 / sample.n_observations)
            if not may_rise or share * total >= counts.max():
                raise
    if share > first_share:
        warnings.warn(
            f"density_threshold rose from {first_share:.3g} to {share:.3g} to keep the search "
            "within max_units. To find lighter clusters, set max_dimensions or prune=True.",
            stacklevel=4,
        )
    return levels, float(share), tuple(axes.tolist())
