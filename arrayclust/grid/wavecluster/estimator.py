"""WaveCluster: clusters in the wavelet approximation of a histogram."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import Array, XpLike
from arrayclust._core.estimator import fitting, needs_fit, public
from arrayclust._core.params import ParameterError, check_int
from arrayclust._core.progress import progress
from arrayclust._core.rows import Rows
from arrayclust.grid.base import GridEstimator, check_auto
from arrayclust.grid.boxes import box_stats
from arrayclust.grid.far_groups import FarGroups, find_far_groups
from arrayclust.grid.kernels import grid_stats
from arrayclust.grid.kernels.cells import Grid
from arrayclust.grid.layout import adaptive_grid, check_bounds, check_shape, even_grid
from arrayclust.grid.lookup import Lookup, lookups, row_labels
from arrayclust.grid.sample import Sample
from arrayclust.grid.threshold import MAX_SMOOTHED_AXES
from arrayclust.grid.wavecluster.transform import Resolution, fullness, resolutions
from arrayclust.grid.wavecluster.wavelets import low_pass

MAX_LEVEL = 15


@public
class WaveCluster(GridEstimator):
    """Clustering by wavelet transform (Sheikholeslami, Chatterjee and Zhang, 1998).

    Rows are counted in a grid, and a wavelet's low-pass filter smooths and halves it `level` times.
    Clusters are the connected cells above a threshold.

    Parameters
    ----------
    n_cells : int, sequence of int or "auto", default="auto"
        Cells per axis before the transform, at most 32,768. "auto" suits the first level.
    wavelet : str, pywt.Wavelet or array-like, default="auto"
        "haar", "db1" to "db20", "cdf2.2", "cdf4.2", "spline" (the dual of CDF (3,1), with taps 1,
        3, 3, 1), any PyWavelets wavelet, or a low-pass filter's taps. "auto" is "spline" in up to
        three columns and "haar" in more, where any longer filter multiplies the occupied cells.
    level : int, default=1
        How many times to transform. Each level is half as fine as the last.
    threshold : float or "auto", default="auto"
        A cell is dense above this smoothed number (or weight) of rows per cell of the finest grid,
        so a value means the same at each level. In up to three columns, "auto" parts the cells at
        the valleys that persist across resolutions, and leaves out a background if there is one.
        In more, it chooses a threshold above the background and raises it where clusters touch.
    bounds : array-like of shape (2,) or (n_features, 2), default=None
        The lower and upper end of each axis; rows outside are noise. By default, the range of the
        data without far outliers, of which tight groups are clusters of their own.
    xp : module, str or None, default=None
        Where to compute: an array library or its name, "auto", or None for where X is.
    n_jobs : int, default=None
        The number of threads; None uses every usable CPU.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        The cluster of each row at the last level, or -1. `predict` gives those of other levels.
    n_clusters_ : int
    levels_ : dict of int to Resolution
        For each level from 1 on: ``edges``, ``cells``, ``coefficients``, ``labels``, ``threshold``,
        ``n_clusters``, ``far_labels`` and ``reach``.
    edges_ : list of ndarray
        The last level's cell edges on each axis.
    cells_ : ndarray of shape (n_cells, n_features)
        The last level's cells, as interval numbers.
    cell_labels_ : ndarray of shape (n_cells,)
    far_groups_ : ndarray of shape (n_groups, n_features, 2)
        The lower and upper ends of a box around each tight group that lies far outside the grid.
    n_cells_ : tuple of int
        Cells per axis before the transform.
    threshold_ : float
        With "auto", the threshold between clusters and background; 0 if there is none.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    See Also
    --------
    STING : Clusters in a grid, and queries about an attribute over regions.
    CLIQUE : Dense cells in subsets of the columns.

    References
    ----------
    Sheikholeslami, G., Chatterjee, S. and Zhang, A. (1998). WaveCluster: a multi-resolution
    clustering approach for very large spatial databases. VLDB, 428-439.

    Examples
    --------
    >>> import numpy as np
    >>> from arrayclust import WaveCluster
    >>> rng = np.random.default_rng(0)
    >>> angle, radius = rng.uniform(0, 2 * np.pi, 6000), np.repeat([1, 2], 3000)
    >>> rings = rng.normal(radius, 0.05) * np.array([np.cos(angle), np.sin(angle)])
    >>> model = WaveCluster().fit(np.vstack([rings.T, rng.uniform(-3, 3, (1500, 2))]))
    >>> model.predict([[2, 0], [0, 1], [0, 0]]).tolist()
    [0, 1, -1]
    """

    _records: ClassVar = {"_levels": Resolution}

    def __init__(
        self,
        n_cells: int | Sequence[int] | str = "auto",
        wavelet: object = "auto",
        level: int = 1,
        threshold: float | str = "auto",
        *,
        bounds: ArrayLike | None = None,
        xp: XpLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_cells = n_cells
        self.wavelet = wavelet
        self.level = level
        self.threshold = threshold
        self.bounds = bounds
        self.xp = xp
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(self, X: object, y: object = None, sample_weight: object = None) -> Self:
        """Transform the histogram of `X`, and find the clusters at each level.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        n_levels = _check_level(self.level, MAX_LEVEL)
        threshold = check_auto("threshold", self.threshold)
        automatic = isinstance(self.wavelet, str) and self.wavelet == "auto"
        taps = low_pass("spline" if automatic else self.wavelet)
        rows = self._rows(X, sample_weight, fit=True, finite=False)
        shape = check_shape("n_cells", self.n_cells, rows.n_columns)
        bounds = check_bounds(self.bounds, rows.n_columns)
        with progress("WaveCluster", 3) as advance:
            sample = Sample.of(rows, has_shape=shape is not None)
            if shape is None:
                finest = sample.finest_side() if threshold is None else None
                side = sample.cell_side(fullness(taps)) if finest is None else finest
                grid = adaptive_grid(rows, sample, side, bounds, 2)
            else:
                grid = even_grid(rows, sample, shape, bounds)
            advance(1)
            if automatic and sum(size > 1 for size in grid.shape) > MAX_SMOOTHED_AXES:
                taps = low_pass("haar")
            stats = rows.reduce(grid_stats, grid)
            far = FarGroups.none(rows.n_columns) if bounds else find_far_groups(rows, sample, grid)
            self.far_groups_, far_counts = far.boxes, np.empty(0)
            if len(far.boxes):
                far_counts = rows.reduce(box_stats, grid, far.boxes).counts
            self._levels = list(
                resolutions(grid, stats, taps, n_levels, threshold, sample, far, far_counts)
            )
            last = self._levels[-1]
            self.edges_, self.cells_, self.cell_labels_ = last.edges, last.cells, last.labels
            self.threshold_, self.n_clusters_ = last.threshold, last.n_clusters
            self.n_cells_ = grid.shape
            advance(1)
            self.labels_ = self._labels(rows, last, counted=rows.n_weighted == rows.n_rows)
            advance(1)
        return self

    @property
    def levels_(self) -> dict[int, Resolution]:
        """The approximation and the clusters at each level, from 1 on."""
        return dict(enumerate(self._levels, 1))

    @needs_fit
    def predict(self, X: object, *, level: int | None = None) -> Array:
        """Each row's cluster, and -1 for noise.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        level : int, default=None
            The level of the transform, from 1 on. By default, the last.

        Returns
        -------
        labels : array of shape (n_samples,)
        """
        level = len(self._levels) if level is None else _check_level(level, len(self._levels))
        return self._labels(self._rows(X, fit=False, finite=False), self._levels[level - 1])

    def _labels(self, rows: Rows, level: Resolution, *, counted: bool = False) -> Array:
        """Rows that were `counted` lie in no empty cell."""
        finest = Lookup(Grid(level.edges), level.cells, level.labels)
        tables = [finest] if counted else list(lookups(finest, level.reach))
        return rows.map(row_labels, tables, self.far_groups_, level.far_labels)


def _check_level(level: int, most: int) -> int:
    if check_int("level", level, 1) > most:
        raise ParameterError("level", f"an integer from 1 to {most}", level)
    return int(level)
