"""The KPrototypes estimator."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import Tags

from arrayclust._core.as_rows import as_rows
from arrayclust._core.backend import Array, XpLike, backend_of, to_host
from arrayclust._core.estimator import Estimator, fitting, needs_fit, public
from arrayclust._core.inputs import check_weights
from arrayclust._core.params import (
    ParameterError,
    Seed,
    check_choice,
    check_cluster_count,
    check_int,
    check_real,
    check_seed,
)
from arrayclust._core.progress import progress
from arrayclust._core.restarts import best_of
from arrayclust._core.rows import Block, Rows
from arrayclust.distances.cells import Cells, as_table, read_cells
from arrayclust.distances.prepared import table_codes
from arrayclust.distances.table import encode_table, learn_table, narrow_columns, per_column
from arrayclust.partition.kmeans.center_model import warn_of_empty_clusters
from arrayclust.partition.kprototypes.columns import (
    count_levels,
    decoded,
    find_identifiers,
    holds_flags,
    reading,
    standard_scale,
)
from arrayclust.partition.kprototypes.prototypes import (
    CodedTable,
    ColumnCosts,
    Prototypes,
    all_costs,
    kprototypes,
    nearest_prototypes,
)
from arrayclust.partition.kprototypes.seeding import SEEDINGS


@public
class KPrototypes(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """K-means for tables of numbers, categories and gaps; k-modes if all are categories.

    A row's cost against a prototype adds the squared differences of its numbers, in standard
    deviations, and ``gamma`` for each category that differs. Gaps add nothing. A column of 0 and 1
    is a flag. Identifiers and free text are left out, unless `kinds` or `column_weights` names
    them. Time and memory are linear in the rows.

    Parameters
    ----------
    n_clusters : int, default=8
    gamma : float, default=0.5
        The cost of a differing category or flag.
    kinds : str, list or dict, optional
        Overrides the kinds that the column types suggest, as for ``metric="gower"``. One string
        applies to all: ``kinds="nominal"`` gives k-modes on integer codes. Ordered columns count
        as the numbers of their levels, and ``"numeric"`` standardises a column of 0 and 1.
    column_weights : list or dict, optional
        A factor on each column's cost, by name or position; 1 where none is given.
    init : {"k-means++", "random", "huang", "cao"} or table, default="k-means++"
        How the first prototypes are chosen, or these themselves: `n_clusters` rows with the
        columns of X, such as an earlier ``cluster_centers_``.
    n_init : int, default=10
        The number of starts, of which the lowest cost is kept. ``"cao"`` and given rows make one.
    max_iter : int, default=100
        The most iterations from one start.
    random_state, verbose, xp, n_jobs
        As in `KMeans`.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        Means in the original units (dates in their own time zone) and modes as the original values.
        Its dtype is object unless all columns hold numbers.
    kinds_ : list of str
        How each column was read: ``"numeric"``, ``"ordered"``, ``"nominal"``, ``"boolean"`` or,
        if it was left out, ``"identifier"``, ``"text"``, ``"constant"`` or ``"drop"``.
    steps_ : dict
        The same in plain words, with what a difference costs, by the column's name.
    labels_ : int32 array of shape (n_samples,)
        -1 for a row that holds only gaps, apart from columns of weight zero.
    inertia_ : float
        The weighted sum of the rows' costs.
    n_iter_, converged_, n_features_in_, feature_names_in_
        As in `KMeans`.

    See Also
    --------
    KMeans : For numbers alone.
    KMedoids : With ``metric="gower"``, for mixed tables; its centers are rows of the table.

    References
    ----------
    Huang (1998), "Extensions to the k-means algorithm for clustering large data sets with
    categorical values", Data Mining and Knowledge Discovery 2(3).

    Cao, Liang and Bai (2009), "A new initialization method for categorical data clustering",
    Expert Systems with Applications 36(7).

    Examples
    --------
    >>> from arrayclust import KPrototypes
    >>> table = [[20, "bike"], [24, "bike"], [None, "car"], [60, "car"]]
    >>> model = KPrototypes(2, random_state=0).fit(table)
    >>> sorted(model.cluster_centers_[:, 1])
    ['bike', 'car']
    >>> bool(model.predict([[58, None]])[0] == model.labels_[3])
    True
    """

    _instead_on_dask = "KMeans on encoded columns"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        gamma: float = 0.5,
        kinds: Any = None,
        column_weights: Any = None,
        init: Any = "k-means++",
        n_init: int = 10,
        max_iter: int = 100,
        random_state: Seed = None,
        verbose: bool | int = False,
        xp: XpLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.gamma = gamma
        self.kinds = kinds
        self.column_weights = column_weights
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose
        self.xp = xp
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @fitting
    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the prototypes of `X`.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            Numbers, text, flags, dates and gaps.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight w counts as w copies of it.

        Returns
        -------
        self
        """
        n_init = check_int("n_init", self.n_init, 1)
        max_iter = check_int("max_iter", self.max_iter, 1)
        cells = read_cells(X := as_table(X))
        self._check_columns(X, fit=True)
        table, codes, kept = self._learn_table(X, cells, sample_weight)
        rng = check_seed(self.random_state)
        name = self.init.lower() if isinstance(self.init, str) else None
        seeding = (
            SEEDINGS[check_choice("init", name, SEEDINGS)] if name is not None else self._given
        )
        n_init = 1 if name in (None, "cao") else n_init
        with progress("starts", n_init) as advance:

            def run() -> Prototypes:
                found = kprototypes(table, seeding(table, self.n_clusters, rng), max_iter)
                advance(1)
                return found

            best = best_of((run() for _ in range(n_init)), lambda found: found.cost, margin=1e-10)
        centers = best.prototypes * self._scale + self._origin
        self.cluster_centers_ = decoded(centers, self._columns, cells)
        labels = np.empty(len(codes), np.int32)
        labels[kept] = best.labels
        if not kept.all():
            others = Block(codes[~kept])
            labels[~kept] = _label_block(others, best.prototypes, table.columns, self._weighted)
        self.labels_ = backend_of(X).put(labels)
        self._keep(best.prototypes)
        self.inertia_, self.n_iter_, self.converged_ = best.cost, best.n_iter, best.converged
        n_found = np.count_nonzero(np.bincount(best.labels, table.weights))
        warn_of_empty_clusters(int(n_found), self.n_clusters)
        return self

    def _given(self, table: CodedTable, n_clusters: int, rng: object) -> np.ndarray:
        """The rows of `init`. Gaps and new categories in them become the usual values."""
        if not np.iterable(self.init) and not hasattr(self.init, "shape"):
            raise ParameterError("init", f"one of {[*SEEDINGS]}, or a table", self.init)
        rows, names = as_table(self.init, "init"), [column["name"] for column in self._columns]
        if tuple(rows.shape) != (n_clusters, len(names)):
            raise ValueError(
                f"init has the shape {tuple(rows.shape)}, expected {(n_clusters, len(names))}: a "
                "row per cluster, with the columns of X."
            )
        cells = read_cells(rows, "init")
        if (found := [each.name for each in cells]) not in (names, [*range(len(names))]):
            raise ValueError(f"init has the columns {found}, but X has {names}.")
        codes = encode_table(cells, self._columns)
        is_new = (table.columns.n_levels > 0) & ((codes < 0) | (codes >= table.columns.n_levels))
        return table.filled(np.where(is_new, np.nan, (codes - self._origin) / self._scale))

    def _learn_table(
        self, X: Any, cells: list[Cells], sample_weight: ArrayLike | None
    ) -> tuple[CodedTable, np.ndarray, np.ndarray]:
        """The rows that count, the standardised codes of all rows, and a mask of the former."""
        gamma, backend = check_real("gamma", self.gamma, 0), self._backend(X, fit=True)
        kinds = [self.kinds] * len(cells) if isinstance(self.kinds, str) else self.kinds
        kinds = per_column("kinds", kinds, cells)
        chosen = per_column("column_weights", self.column_weights, cells)
        factors = np.array(
            [1.0 if each is None else check_real("column_weights", each, 0) for each in chosen]
        )
        if not factors.any():
            raise ValueError("At least one column needs a weight above 0 in column_weights.")
        given = check_weights(sample_weight, X.shape[0])
        weights = np.ones(X.shape[0]) if given is None else to_host(given)
        self._columns, codes = learn_table(cells, kinds, None if given is None else weights > 0)
        is_open = [kind is None and each is None for kind, each in zip(kinds, chosen, strict=True)]
        left_out = find_identifiers(cells, is_open, weights > 0)
        if len(left_out) == np.count_nonzero(factors):
            left_out = {}
        for j in left_out:
            factors[j] = 0
            if (column := self._columns[j])["kind"] == "nominal":
                codes[:, j], column["levels"], column["doubtful_case"] = np.nan, [], False
        self._weighted = factors > 0
        kept = (weights > 0) & ~_is_blank(codes, self._weighted)
        check_cluster_count(self.n_clusters, len(codes), int(np.sum(~kept)))
        rows = slice(None) if kept.all() else kept

        for column in self._columns:
            if (width := column["high"] - column["low"]) and not 1e-140 < width < 1e140:
                name = column["name"]
                raise ValueError(f"The squares of column {name!r} leave float64. Rescale it.")
        n_levels = np.array([*map(count_levels, self._columns)], np.int64)
        for j, column in enumerate(self._columns):
            if kinds[j] is None and holds_flags(column, codes[rows, j]):
                n_levels[j] = 2
        usual, spread = standard_scale(codes[rows], weights[rows], n_levels)
        self._origin, self._scale = np.where(n_levels, 0, usual), np.where(spread, spread, 1)
        codes -= self._origin
        codes /= self._scale
        self._costs = factors * np.where(n_levels, gamma, spread > 0), n_levels
        self._explain(left_out)
        counted, columns = codes[rows], ColumnCosts(*self._costs)
        table = CodedTable(
            counted, backend.put(counted), weights[rows], columns, usual - self._origin
        )
        return table, codes, kept

    def _explain(self, left_out: dict[int, tuple[str, str]]) -> None:
        self.kinds_, self.steps_ = [], {}
        for j, column in enumerate(self._columns):
            kind, step = reading(column, self._costs[1][j], self._costs[0][j], self._scale[j])
            if not self._weighted[j]:
                kind, reason = left_out.get(j, ("drop", "its weight is 0"))
                step = f"Left out: {reason}."
            self.kinds_.append(kind)
            self.steps_[column["name"]] = step

    @property
    def _n_features_out(self) -> int:
        return len(self._prototypes)

    def _keep(self, prototypes: np.ndarray) -> None:
        """Store the prototypes, and of the table no more than `predict` needs."""
        self._columns, self._prototypes = narrow_columns(self._columns, prototypes)
        for column in self._columns:
            column["high"] = 0.0

    def _migrate(self, found: int) -> None:
        super()._migrate(found)
        if found < 2 and self.__sklearn_is_fitted__():
            self._weighted = np.ones(self.n_features_in_, bool)
            self._keep(self._prototypes)
        if found < 3 and self.__sklearn_is_fitted__():
            self._explain({})

    @needs_fit
    def predict(self, X: ArrayLike) -> Array:
        """The cheapest prototype for each row of `X`.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            A category that the fit did not see differs from every prototype.

        Returns
        -------
        int32 array of shape (n_samples,)
            -1 for a row that holds only gaps.
        """
        return self._for_rows(_label_block, X)

    @needs_fit
    def transform(self, X: ArrayLike) -> Array:
        """The distance from each row of `X` to each prototype: the square root of the cost.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            As in `predict`.

        Returns
        -------
        float64 array of shape (n_samples, n_clusters)
            NaN for a row that holds only gaps.
        """
        return self._for_rows(_distance_block, X)

    @needs_fit
    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Minus the weighted sum of the rows' costs against their cheapest prototypes.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
            Higher is better.
        """
        rows = self._coded(X, sample_weight)
        return -float(sum(rows.each(_cost_block, self._prototypes, ColumnCosts(*self._costs))))

    def _coded(self, X: Any, sample_weight: ArrayLike | None = None) -> Rows:
        backend = self._backend(X, fit=False)
        self._check_columns(X := as_table(X), fit=False)
        codes = (table_codes(X, self._columns) - self._origin) / self._scale
        return as_rows(codes, sample_weight, backend, finite=False)

    def _for_rows(self, kernel: Callable[..., Array], X: Any) -> Array:
        rows = self._coded(X)
        found = rows.map(kernel, self._prototypes, ColumnCosts(*self._costs), self._weighted)
        return backend_of(X).put(found) if rows.is_local else found


def _label_block(
    block: Block, prototypes: np.ndarray, costs: ColumnCosts, weighted: np.ndarray
) -> Array:
    labels = nearest_prototypes(block.X, prototypes, costs)[0]
    return backend_of(labels).xp.where(_is_blank(block.X, weighted), -1, labels)


def _distance_block(
    block: Block, prototypes: np.ndarray, costs: ColumnCosts, weighted: np.ndarray
) -> Array:
    xp = backend_of(block.X).xp
    distances = xp.sqrt(all_costs(block.X, prototypes, costs))
    return xp.where(_is_blank(block.X, weighted)[:, None], xp.nan, distances)


def _cost_block(block: Block, prototypes: np.ndarray, costs: ColumnCosts) -> float:
    least = to_host(nearest_prototypes(block.X, prototypes, costs)[1])
    return float((least if block.weights is None else least * to_host(block.weights)).sum())


def _is_blank(codes: Array, weighted: np.ndarray) -> Array:
    """Whether each row has only gaps in the `weighted` columns."""
    backend = backend_of(codes)
    return ~backend.xp.any(~backend.xp.isnan(codes) & backend.put(weighted), axis=1)
