"""STING: a pyramid of cell statistics that answers region queries."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import Array, XpLike
from arrayclust._core.estimator import fitting, needs_fit, public
from arrayclust._core.inputs import numeric_values, refuse_non_finite, to_floats
from arrayclust._core.params import ParameterError, check_choice, check_real
from arrayclust._core.progress import progress
from arrayclust._core.rows import Rows
from arrayclust.grid.base import GridEstimator, check_auto
from arrayclust.grid.boxes import box_stats
from arrayclust.grid.far_groups import FarGroups, far_labels, find_far_groups
from arrayclust.grid.kernels import grid_stats
from arrayclust.grid.kernels.cells import CellStats, Grid, distinct_cells, label_cells
from arrayclust.grid.layout import adaptive_grid, check_bounds, check_shape, even_grid
from arrayclust.grid.lookup import Lookup, lookups, row_labels
from arrayclust.grid.sample import Sample
from arrayclust.grid.sting.pyramid import Level, build_pyramid
from arrayclust.grid.sting.regions import (
    Condition,
    Region,
    far_regions,
    gather_regions,
    join_leaves,
    relevant_leaves,
)
from arrayclust.grid.threshold import choose_cut

_Range = tuple[float | None, float | None]
_QUERIED_ROWS = 12


def _check_values(values: Array, first_row: int) -> Array:
    column = to_floats(numeric_values(values[:, None], "values"))
    refuse_non_finite(column, "values", first_row)
    return column[:, 0]


def _check_condition(
    value_range: _Range | None, min_share: float, confidence: float
) -> Condition | None:
    share = check_real("min_share", min_share, 0, 1, "(]")
    confidence = check_real("confidence", confidence, 0, 1)
    if value_range is None:
        return None
    try:
        low, high = value_range
        low, high = -math.inf if low is None else low, math.inf if high is None else high
        return Condition(float(low), check_real("", high, low, closed="[]"), share, confidence)
    except (TypeError, ValueError):
        expected = "a (low, high) pair with low <= high, either of which may be None"
        raise ParameterError("value_range", expected, value_range) from None


@public
class STING(GridEstimator):
    """Statistical information grid (Wang, Yang and Muntz, 1997).

    One pass fills a pyramid of cells with statistics. Clusters are the connected dense cells of the
    finest level, and `query` finds other regions from the statistics alone.

    Parameters
    ----------
    n_cells : int, sequence of int or "auto", default="auto"
        Cells per axis at the finest level, at most 32,768.
    min_density : float or "auto", default="auto"
        The least number (or weight) of rows per unit of area, in the units of the columns, in a
        cell of a cluster. In up to three columns, "auto" parts the cells at the valleys that
        persist across resolutions, and leaves out a background if there is one. In more, it
        chooses a density above the background and raises it where clusters touch.
    bounds : array-like of shape (2,) or (n_features, 2), default=None
        The lower and upper end of each axis; rows outside are noise. By default, the range of the
        data without far outliers, of which tight groups are clusters of their own.
    connectivity : {"full", "face"}, default="full"
        Whether cells that touch at a corner are connected, or only those that share a face.
    xp : module, str or None, default=None
        Where to compute: an array library or its name, "auto", or None for where X is.
    n_jobs : int, default=None
        The number of threads; None uses every usable CPU.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        The cluster of each row, or -1. After `partial_fit`, of the last batch.
    n_clusters_ : int
    pyramid_ : list of Level
        From the root to the finest level. Each has the ``edges`` of its grid and, for its occupied
        ``cells``, ``parent``, ``count``, ``mean``, ``std``, ``minimum``, ``maximum`` and
        ``distribution``.
    edges_ : list of ndarray
        The finest level's cell edges on each axis.
    cells_ : ndarray of shape (n_occupied, n_features)
        The finest level's occupied cells, as interval numbers.
    cell_labels_ : ndarray of shape (n_occupied,)
    far_groups_ : ndarray of shape (n_groups, n_features, 2)
        The lower and upper ends of a box around each tight group that lies far outside the grid.
    cell_area_ : float
        The area (volume) of a finest cell. Constant columns do not count.
    min_density_ : float
        With "auto", the density between clusters and background; 0 if there is none.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    See Also
    --------
    WaveCluster : Clusters in a smoothed grid, at several resolutions.
    CLIQUE : Dense cells in subsets of the columns.

    References
    ----------
    Wang, W., Yang, J. and Muntz, R. (1997). STING: a statistical information grid approach to
    spatial data mining. VLDB, 186-195.

    Examples
    --------
    >>> import numpy as np
    >>> from arrayclust import STING
    >>> rng = np.random.default_rng(0)
    >>> towns = np.vstack([rng.normal(0, 1, (2000, 2)), rng.normal(10, 1, (2000, 2))])
    >>> prices = np.repeat([100, 300], 2000) + rng.normal(0, 10, 4000)
    >>> model = STING().fit(towns, values=prices)
    >>> model.predict([[0, 0], [10, 10], [5, 5]]).tolist()
    [0, 1, -1]
    >>> [round(region.mean) for region in model.query(value_range=(250, None))]
    [300]
    """

    _records: ClassVar = {"pyramid_": Level}

    def __init__(
        self,
        n_cells: int | Sequence[int] | str = "auto",
        min_density: float | str = "auto",
        *,
        bounds: ArrayLike | None = None,
        connectivity: str = "full",
        xp: XpLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_cells = n_cells
        self.min_density = min_density
        self.bounds = bounds
        self.connectivity = connectivity
        self.xp = xp
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(
        self, X: object, y: object = None, sample_weight: object = None, *, values: object = None
    ) -> Self:
        """Build the pyramid and find the clusters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
        values : array-like of shape (n_samples,), default=None
            An attribute of the rows, for `query`.

        Returns
        -------
        self
        """
        return self._learn(X, sample_weight, values, first=True)

    @fitting
    def partial_fit(
        self, X: object, y: object = None, sample_weight: object = None, *, values: object = None
    ) -> Self:
        """Add a batch of rows to the pyramid, and find the clusters of all rows so far.

        The first batch fixes the grid. Unless `bounds` is given, later rows must lie within it.

        Parameters
        ----------
        X, y, sample_weight, values
            As in `fit`. Either every batch has `values`, or none does.

        Returns
        -------
        self
        """
        return self._learn(X, sample_weight, values, first=not self.__sklearn_is_fitted__())

    def _learn(self, X: object, sample_weight: object, values: object, *, first: bool) -> Self:
        density = check_auto("min_density", self.min_density)
        self._corners = check_choice("connectivity", self.connectivity, ("full", "face")) == "full"
        rows = self._rows(X, sample_weight, fit=first, finite=False)
        values = None if values is None else rows.aligned(values, "values", _check_values)
        with progress("STING", 3) as advance:
            shape = check_shape("n_cells", self.n_cells, rows.n_columns)
            sample = Sample.of(rows, has_shape=shape is not None)
            if first:
                self._lay_grid(rows, sample, shape, density)
            advance(1)
            grid = Grid(self.edges_)
            leaves = rows.reduce(grid_stats, grid, values)
            if not first:
                leaves = self._with_earlier(leaves, sample)
            self.pyramid_, self._moments = build_pyramid(grid, leaves), leaves.moments
            self.cells_ = leaves.cells
            self._find_clusters(density, sample)
            if self.bounds is None and (sample.has_outliers or not first):
                self._add_far_groups(rows, sample, grid, values, density)
            advance(1)
            self.labels_ = self._labels(rows, grid, counted=rows.n_weighted == rows.n_rows)
            advance(1)
        return self

    def _lay_grid(
        self, rows: Rows, sample: Sample, shape: list[int] | None, density: float | None
    ) -> None:
        bounds = check_bounds(self.bounds, rows.n_columns)
        finest = sample.finest_side() if shape is None and density is None else None
        self._is_fine = finest is not None
        if shape is None:
            side = sample.blended_side() if finest is None else finest
            self.edges_ = list(adaptive_grid(rows, sample, side, bounds).edges)
        else:
            self.edges_ = list(even_grid(rows, sample, shape, bounds).edges)
        sides = [(e.item(-1) - e.item(0)) / (len(e) - 1) for e in self.edges_]
        self.cell_area_ = math.prod(side or 1.0 for side in sides)
        self._first_ranges = tuple(sample.ranges)
        self._weight = self._n_observations = 0.0
        self._clear_far_groups()

    def _clear_far_groups(self) -> None:
        self.far_groups_, self._far_sides = FarGroups.none(len(self.edges_))
        self._far_labels, self._far_stats = np.empty(0, np.int32), tuple[Any, ...]()

    def _migrate(self, found: int) -> None:
        super()._migrate(found)
        if found < 2 and hasattr(self, "edges_"):
            self._clear_far_groups()
        if found < 3 and hasattr(self, "edges_"):
            self._is_fine, self._reach = False, np.empty(0, np.int32)

    def _with_earlier(self, leaves: CellStats, sample: Sample) -> CellStats:
        if (leaves.moments is None) != (self._moments is None):
            raise ValueError("Either every batch has values, or none does.")
        (lower, upper), (least, most) = sample.ranges, self._first_ranges
        beyond = (lower < least) | (upper > most)
        if self.bounds is None and beyond.any():
            raise ValueError(
                f"Column {beyond.argmax()} of this batch goes beyond the range of the first, which "
                "fixed the grid. Give STING the bounds of all the data."
            )
        return CellStats(self.cells_, self.pyramid_[-1].count, self._moments).merge(leaves)

    def _find_clusters(self, density: float | None, sample: Sample) -> None:
        counts, reach = self.pyramid_[-1].count, np.empty(0, np.int32)
        if density is None:
            self._weight += sample.survey.weight
            self._n_observations += sample.n_observations
            unit = self._weight / self._n_observations
            labels, threshold, reach = choose_cut(self.cells_, counts, unit, corners=self._corners)
            with np.errstate(all="ignore"):  # an area in many columns may leave float64's range
                density = float(np.divide(threshold, self.cell_area_)) if threshold else 0.0
        else:
            dense = relevant_leaves(self.pyramid_, self._least_count(density))
            labels = label_cells(self.cells_, dense, corners=self._corners)
        self.min_density_, self.cell_labels_, self._reach = density, labels, reach
        self.n_clusters_ = int(labels.max(initial=-1)) + 1

    def _add_far_groups(
        self, rows: Rows, sample: Sample, grid: Grid, values: Array | None, density: float | None
    ) -> None:
        far = find_far_groups(rows, sample, grid, FarGroups(self.far_groups_, self._far_sides))
        if not len(far.boxes):
            return
        stats = rows.reduce(box_stats, grid, far.boxes, values)
        if self._far_stats:
            stats = CellStats(*self._far_stats).merge(stats)
        (self.far_groups_, self._far_sides), self._far_stats = far, tuple(stats)
        dense = stats.counts >= (density * self._far_areas() if density else 0)
        self._far_labels = far_labels(dense, self.n_clusters_)
        self.n_clusters_ += int(dense.sum())

    def _far_areas(self) -> np.ndarray:
        far = FarGroups(self.far_groups_, self._far_sides)
        with np.errstate(all="ignore"):
            return self.cell_area_ * far.n_cells(Grid(self.edges_))

    def _labels(self, rows: Rows, grid: Grid, *, counted: bool = False) -> Array:
        """Rows that were `counted` lie in no empty cell."""
        finest = Lookup(grid, self.cells_, self.cell_labels_)
        tables = [finest] if counted else list(lookups(finest, self._reach))
        return rows.map(row_labels, tables, self.far_groups_, self._far_labels)

    def _query_halvings(self) -> int:
        """1 if queries judge the leaves' parents, as the leaves hold too few rows; else 0."""
        if not self._is_fine or len(self.pyramid_) < 2:
            return 0
        shares = self.pyramid_[-1].count / self._weight
        return int(shares @ shares * self._n_observations < _QUERIED_ROWS)

    def _least_count(self, density: float) -> float:
        return density * self.cell_area_ if density else 0.0

    @needs_fit
    def predict(self, X: object) -> Array:
        """The cluster that covers each row, and -1 elsewhere.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        labels : array of shape (n_samples,)
        """
        return self._labels(self._rows(X, fit=False, finite=False), Grid(self.edges_))

    @needs_fit
    def query(
        self,
        min_density: float | None = None,
        *,
        value_range: _Range | None = None,
        min_share: float = 0.5,
        min_area: float = 0.0,
        confidence: float = 0.9,
    ) -> list[Region]:
        """Find regions from the pyramid alone, in time that does not depend on the rows.

        Parameters
        ----------
        min_density : float, default=None
            The least density of each cell. By default, the cells of the fitted clusters qualify.
        value_range : (float or None, float or None), default=None
            A closed range of the attribute that was given to `fit` as `values`.
        min_share : float, default=0.5
            The share of a cell's values that must lie in `value_range`.
        min_area : float, default=0
            The least area of a region, in the units of the columns.
        confidence : float, default=0.9
            A cell is ruled out only if it fails `min_share` at this level of confidence.

        Returns
        -------
        list of Region
            Each has ``cells``, ``bounds``, ``area``, ``count``, ``density``, ``share``, ``mean``,
            ``std``, ``minimum`` and ``maximum``.
        """
        condition = _check_condition(value_range, min_share, confidence)
        if condition is not None and self._moments is None:
            raise ValueError("value_range needs an attribute. Call fit(X, values=...).")
        halvings, leaves, clusters = self._query_halvings(), self.pyramid_[-1], None
        pyramid = self.pyramid_[: len(self.pyramid_) - halvings]
        n_leaves = 2 ** (halvings * sum(len(axis) > 2 for axis in self.edges_))
        if min_density is None:
            clusters = self.cell_labels_
            least = leaves.count.min(where=clusters >= 0, initial=math.inf)
        else:
            least = n_leaves * self._least_count(check_real("min_density", min_density, 0))
        parents = leaves.parent if halvings else np.arange(len(leaves.count))
        chosen = relevant_leaves(pyramid, least, condition).take(parents)
        chosen = np.flatnonzero(chosen if clusters is None else chosen & (clusters >= 0))
        min_area, cells = check_real("min_area", min_area, 0), self.cells_[chosen]
        if clusters is None or not len(self._reach):
            labels = join_leaves(cells >> halvings, corners=self._corners)
        else:
            # Cells of two clusters never touch, and those of one touch across its empty cells.
            own = clusters[chosen, None]
            reach = self._reach.take(own).clip(halvings)
            is_cut = np.isin(own, np.delete(clusters, chosen))
            blocks = np.hstack([2 * own, (cells >> reach) * is_cut])
            labels = join_leaves(blocks, corners=self._corners)
        regions = gather_regions(
            leaves,
            self._moments,
            chosen,
            labels,
            spans=n_leaves / np.bincount(parents).take(parents),
            cell_area=self.cell_area_,
            min_area=min_area,
            condition=condition,
        )
        if not len(boxes := self.far_groups_):
            return regions
        stats, areas, dense = CellStats(*self._far_stats), self._far_areas(), self._far_labels >= 0
        if min_density is not None:
            dense = stats.counts >= (min_density * areas if min_density else 0)
        far = far_regions(boxes, stats, areas, dense, min_area=min_area, condition=condition)
        return regions + far

    @needs_fit
    def locate(self, X: object, regions: Sequence[Region]) -> Array:
        """The position of the first of `regions` that holds each row, or -1.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        regions : sequence of Region, from `query`

        Returns
        -------
        positions : array of shape (n_samples,)
        """
        rows = self._rows(X, fit=False, finite=False)
        cells = np.concatenate([self.cells_, *(region.cells for region in regions)])
        labels = np.repeat(np.arange(len(regions)), [len(region.cells) for region in regions])
        distinct, places = distinct_cells(cells)
        first = np.full(len(distinct), len(regions))
        np.minimum.at(first, places[len(self.cells_) :], labels)
        first[first == len(regions)] = -1
        far = np.flatnonzero([not len(region.cells) for region in regions])
        boxes = np.array([regions[i].bounds for i in far.tolist()])
        reach = np.full(len(regions), self._query_halvings())
        tables = list(lookups(Lookup(Grid(self.edges_), distinct, first), reach))
        return rows.map(row_labels, tables, boxes, far)
