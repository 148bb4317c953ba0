"""From a mixed table to a numeric matrix."""

import warnings
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from arrayclust._core.backend import Array, XpLike, backend_of, to_host
from arrayclust._core.estimator import Estimator, fitting, needs_fit, public
from arrayclust._core.inputs import as_frame, check_weights
from arrayclust._core.memory import require_memory
from arrayclust._core.params import check_choice, check_flag
from arrayclust.distances.cells import Cells, as_table, kept_rows, read_cells
from arrayclust.distances.misread_text import is_free_text
from arrayclust.distances.raw_table.choices import Choices, read_choices
from arrayclust.distances.raw_table.matrix import planned_codes, planned_matrix, planned_names
from arrayclust.distances.raw_table.plan import plan_table
from arrayclust.distances.table import Column, encode_table, learn_table, per_column

_MANY_LEVELS = 500


@public
class TableEncoder(TransformerMixin, Estimator):
    """Turn a mixed table into a numeric matrix, for estimators that need coordinates.

    By default, numbers and ordered levels are scaled to [0, 1], flags become 0 and 1, and each
    nominal value gets a column of its own. At `transform`, a number outside the fitted range
    leaves [0, 1], and a new nominal value gives zeros.

    With ``prepare=True``, it takes a raw table. It leaves out identifiers, free text and constant
    columns, reads numbers and dates from text, merges rare levels, tames skewed amounts and far
    values, and gives each column a like say under Euclidean distance. `steps_` says what it did.

    Parameters
    ----------
    kinds : dict or list, optional
        Overrides the inferred kind of a column, by name or position: ``"numeric"``,
        ``"ordered"``, ``"nominal"``, ``"boolean"``, or a list of levels from low to high. With
        `prepare`, any of these keeps an identifier, ``"drop"`` leaves a column out, and
        ``"day-first"``, ``"month-first"``, ``"year-first"``, ``"decimal-point"`` and
        ``"decimal-comma"`` say how to read its text.
    gaps : {"mean", "nan", "raise"}, default="mean"
        What a missing value becomes: the mean of each encoded column at `fit`, NaN, or an error.
    prepare : bool, default=False
        Whether to prepare a raw table. The next six parameters need it. All of them but `scale`
        take one value for all columns, a list, or a dict by name or position.
    scale : bool, default=True
        False keeps numbers as they are, in their own units, and flags as 0 and 1.
    tame : bool, optional
        Whether numbers go on a log-like scale. By default, those that are skewed do.
    trim : bool, default=True
        Whether codes such as -9999 count as gaps, and other far values as the nearest usual one.
    min_frequency : float or int, default=0.01
        Levels in less than this share, or number, of the rows are merged.
    max_categories : int, default=20
        The most columns that one nominal column may take.
    column_weights : float, optional
        A factor on a column's part of the squared distance; 1 where none is given.
    xp : module, str or None, default=None
        Where to compute: an array library, ``"auto"``, or None for where `X` is.
    n_jobs : int, optional
        The threads that write a prepared matrix.
    verbose : bool, default=False
        Accepted like every estimator's; encoding shows no progress.

    Attributes
    ----------
    kinds_ : list of str
        The kind of each input column. One that is left out is an ``"identifier"``, ``"text"``,
        ``"constant"`` (or empty) or ``"drop"``.
    steps_ : dict
        With `prepare`, what was done to each input column and why, in plain words, by its name.
    categories_ : list of list
        The levels of each ordered or nominal column, apart from merged ones, and of a flag with
        two levels of its own; empty for the others.
    mean_ : ndarray of shape (n_features_out,)
        The mean of each encoded column, over the rows that have a value.
    n_features_in_, feature_names_in_
        As in `KMeans`.

    See Also
    --------
    KPrototypes : Clusters a mixed table as it is.
    pairwise_distances : With ``metric="gower"``, measures a mixed table as it is.

    References
    ----------
    Kaufman and Rousseeuw (1990), "Finding Groups in Data", chapter 1.

    Examples
    --------
    >>> import pandas as pd
    >>> from arrayclust import TableEncoder
    >>> people = pd.DataFrame({"age": [20, 30, 60], "town": ["Oslo", "Rome", "Oslo"]})
    >>> encoder = TableEncoder()
    >>> encoder.fit_transform(people)
    array([[0.  , 1.  , 0.  ],
           [0.25, 0.  , 1.  ],
           [1.  , 1.  , 0.  ]])
    >>> encoder.get_feature_names_out().tolist()
    ['age', 'town_Oslo', 'town_Rome']
    >>> people["id"] = [101, 102, 103]
    >>> TableEncoder(prepare=True).fit(people).steps_["id"]
    'Left out: its name says that it is an identifier.'
    """

    _instead_on_dask = "Dask's own get_dummies and arithmetic"

    def __init__(
        self,
        kinds: Any = None,
        *,
        gaps: str = "mean",
        prepare: bool = False,
        scale: bool = True,
        tame: Any = None,
        trim: Any = True,
        min_frequency: Any = 0.01,
        max_categories: Any = 20,
        column_weights: Any = None,
        xp: XpLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.kinds = kinds
        self.gaps = gaps
        self.prepare = prepare
        self.scale = scale
        self.tame = tame
        self.trim = trim
        self.min_frequency = min_frequency
        self.max_categories = max_categories
        self.column_weights = column_weights
        self.xp = xp
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Learn the kind, the range and the levels of each column.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            A table of numbers, categories, times and gaps.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight w counts as w copies of it.

        Returns
        -------
        self
        """
        check_choice("gaps", self.gaps, ("mean", "nan", "raise"))
        self._backend(X, fit=True)
        weights = check_weights(sample_weight, (X := as_table(X)).shape[0])
        weights = None if weights is None else to_host(weights)
        if check_flag("prepare", self.prepare):
            self._fit_prepared(X, weights)
        else:
            self._fit_ranges(X, weights)
        return self

    def _fit_prepared(self, X: Any, weights: np.ndarray | None) -> None:
        choices = read_choices(vars(self), read_cells(X, skip=range(X.shape[1])))
        table = read_cells(X, skip={at for at, chosen in enumerate(choices) if chosen.is_dropped})
        self._check_columns(X, fit=True)
        scale, (counted, kept) = check_flag("scale", self.scale), _counted(table, weights)
        self._plans = plans = plan_table(counted, choices, kept, scale, self.gaps)
        if self.gaps == "raise":
            self._planned_codes(table, weights)
        self.kinds_ = [plan["kind"] for plan in plans]
        self.categories_ = [list(plan["levels"]) for plan in plans]
        self.mean_ = np.array([mean * plan["factor"] for plan in plans for mean in plan["means"]])
        self.steps_ = {plan["name"]: plan["step"] for plan in plans}

    def _fit_ranges(self, X: Any, weights: np.ndarray | None) -> None:
        defaults: dict[str, Any] = {**Choices()._asdict(), "scale": True, "column_weights": None}
        for name in sorted(defaults.keys() - {"kinds"}):
            if not np.array_equal(getattr(self, name), defaults[name]):
                raise ValueError(f"{name} has no effect without prepare=True.")
        table, weights = _counted(read_cells(X), weights)
        self._plans = []
        self.__dict__.pop("steps_", None)
        self._columns, codes = learn_table(table, self.kinds)
        self._check_columns(X, fit=True)
        self._refuse_gaps(codes)
        self.kinds_ = [column["kind"] for column in self._columns]
        self.categories_ = [list(column["levels"]) for column in self._columns]
        pairs = zip(codes.T, self._columns, strict=True)
        self.mean_ = np.concat([_means(*pair, weights) for pair in pairs])
        for cells, kind in zip(table, per_column("kinds", self.kinds, table), strict=True):
            n_levels = len(cells.levels or []) * (kind is None and cells.kind == "nominal")
            if n_levels >= _MANY_LEVELS or (n_levels and is_free_text(cells)):
                warnings.warn(
                    f"Column {cells.name!r} looks like an identifier, and its {n_levels:,} values "
                    "take a column each. Drop it, or pass prepare=True, which leaves such columns "
                    f"out. To keep it as it is, pass kinds={{{cells.name!r}: 'nominal'}}.",
                    stacklevel=4,
                )

    def _migrate(self, found: int) -> None:
        super()._migrate(found)
        if found < 3 and self.__sklearn_is_fitted__():
            self._plans = []

    @needs_fit
    def transform(self, X: Any) -> Array:
        """The rows of `X` as a float64 matrix. With `prepare`, float32 stays float32.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            A table with the fitted columns.

        Returns
        -------
        array of shape (n_samples, n_features_out)
        """
        self._check_columns(X := as_table(X), fit=False)
        if self._plans:
            return backend_of(X).put(self._prepared(X))
        codes = encode_table(read_cells(X), self._columns)
        self._refuse_gaps(codes)
        backend = self._backend(X, fit=False)
        xp, device = backend
        widest = max(self._columns, key=_width)
        require_memory(
            9 * len(codes) * (len(self.mean_) + _width(widest)),
            f"Encoding X as {len(self.mean_):,} columns",
            f"Column {widest['name']!r} takes {_width(widest):,}: drop it, or use metric='gower'.",
            backend,
        )
        encoded = xp.empty((len(codes), len(self.mean_)), dtype=xp.float64, device=device)
        fillers = backend.put(self.mean_ if self.gaps == "mean" else self.mean_ * np.nan)
        start = 0
        for values, column in zip(codes.T, self._columns, strict=True):
            span = slice(start, start := start + _width(column))
            cells = backend.put(values[:, None])
            if column["kind"] == "nominal":
                levels = xp.arange(_width(column), dtype=xp.float64, device=device)
                encoded[:, span] = xp.astype(cells == levels, xp.float64)
            else:
                encoded[:, span] = _scaled(cells, column)
            if np.isnan(values).any():
                encoded[:, span] = xp.where(xp.isnan(cells), fillers[span], encoded[:, span])
        return backend_of(X).put(encoded)

    @property
    def _widths(self) -> list[int]:
        """How many encoded columns each input column gives."""
        return [len(plan["means"]) for plan in self._plans] or [*map(_width, self._columns)]

    def _prepared(self, X: Any) -> np.ndarray:
        left_out = {at for at, plan in enumerate(self._plans) if not plan["means"]}
        codes = self._planned_codes(read_cells(X, skip=left_out))
        require_memory(
            8 * X.shape[0] * len(self.mean_),
            f"Encoding X as {len(self.mean_):,} columns",
            "Lower max_categories, or transform the rows in batches.",
        )
        plans = [plan for plan in self._plans if plan["means"]]
        dtype = np.float32 if _is_float32(X) else np.float64
        return planned_matrix(codes, plans, dtype, fill=self.gaps != "nan")

    def _planned_codes(
        self, table: list[Cells], weights: np.ndarray | None = None
    ) -> list[np.ndarray]:
        found = []
        for cells, plan in zip(table, self._plans, strict=True):
            if plan["means"]:
                found.append(planned_codes(cells, plan))
                if self.gaps == "raise":
                    gaps = np.isnan(found[-1]) & (weights is None or weights > 0)
                    if gaps.any():
                        raise _gap_refusal(plan["name"], int(gaps.argmax()))
        return found

    @needs_fit
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The name of each encoded column: ``name``, or ``name_level`` for a nominal value.

        Parameters
        ----------
        input_features : array-like of str, optional
            The names of the input columns; by default those seen at `fit`.

        Returns
        -------
        ndarray of str
        """
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        found = []
        if self._plans:
            for name, plan in zip(names, self._plans, strict=True):
                found += planned_names(name, plan)
            return np.array(found, dtype=object)
        for name, column in zip(names, self._columns, strict=True):
            nominal = column["kind"] == "nominal"
            found += [f"{name}_{level}" for level in column["levels"]] if nominal else [name]
        return np.array(found, dtype=object)

    def _refuse_gaps(self, codes: np.ndarray) -> None:
        if self.gaps == "raise" and np.isnan(codes).any():
            row, c = np.argwhere(np.isnan(codes))[0]
            raise _gap_refusal(self._columns[c]["name"], row)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.gaps != "raise"
        tags.input_tags.string = True
        return tags


def _gap_refusal(name: str | int, row: int) -> ValueError:
    return ValueError(f"Column {name!r} has a gap (NaN) in row {row}.")


def _counted(
    table: list[Cells], weights: np.ndarray | None
) -> tuple[list[Cells], np.ndarray | None]:
    """The rows of positive weight, and their weights."""
    if weights is None or (kept := weights > 0).all():
        return table, weights
    return [kept_rows(cells, kept) if cells.kind else cells for cells in table], weights[kept]


def _is_float32(X: Any) -> bool:
    if (frame := as_frame(X)) is not None:
        return all(column.dtype == nw.Float32 for column in frame.iter_columns())
    return bool(X.dtype == backend_of(X).xp.float32)


def _width(column: Column) -> int:
    return len(column["levels"]) if column["kind"] == "nominal" else 1


def _scaled(values: Array, column: Column) -> Array:
    if column["kind"] in ("boolean", "asymmetric"):
        return values
    return (values - column["low"]) / (column["high"] - column["low"] or np.inf)


def _means(values: np.ndarray, column: Column, weights: np.ndarray | None) -> np.ndarray:
    known = values[is_known := ~np.isnan(values)]
    weights = np.ones(len(known)) if weights is None else weights[is_known]
    if column["kind"] == "nominal":
        totals = np.bincount(known.astype(np.intp), weights, minlength=_width(column))
    else:
        totals = (weights * _scaled(known, column)).sum(keepdims=True)
    return totals / (weights.sum() or 1)
