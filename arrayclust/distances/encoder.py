"""The textbook route from a mixed table to a numeric matrix."""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from arrayclust._core.backend import Array, XpLike, backend_of, to_host
from arrayclust._core.estimator import Estimator, fitting, needs_fit, public
from arrayclust._core.inputs import check_weights
from arrayclust._core.memory import require_memory
from arrayclust._core.params import check_choice
from arrayclust.distances.cells import as_table, read_cells
from arrayclust.distances.raw_table.plan import plan_column, prepared
from arrayclust.distances.table import Column, encode_table, learn_table


@public
class TableEncoder(TransformerMixin, Estimator):
    """Scale numbers to [0, 1] and give each nominal value a column of its own.

    Ordered columns are scaled by their level's position, and flags become 0 and 1. The result suits
    any numeric metric, and estimators that need coordinates, such as ``KMeans``. At `transform`, a
    number outside the fitted range leaves [0, 1], and a new nominal value gives zeros.

    Parameters
    ----------
    kinds : dict or list, optional
        Overrides the inferred kind of a column, by name or position: ``"numeric"``,
        ``"ordered"``, ``"nominal"``, ``"boolean"``, or a list of levels from low to high.
    gaps : {"mean", "nan", "raise"}, default="mean"
        What a missing value becomes: the mean of each encoded column at `fit`, NaN, or an error.
    prepare : bool, default=False
        Leave out identifiers and constants, and scale the rest for Euclidean distance.
    scale : bool, default=True
        With `prepare`, False keeps numbers in their own units.
    xp : module, str or None, default=None
        Where to compute: an array library, ``"auto"``, or None for where `X` is.
    n_jobs : int, optional
        Accepted like every estimator's; encoding uses one thread.
    verbose : bool, default=False
        Accepted like every estimator's; encoding shows no progress.

    Attributes
    ----------
    kinds_ : list of str
        The kind of each input column.
    categories_ : list of list
        The levels of each ordered or nominal column; empty for the others.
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
    """

    _instead_on_dask = "Dask's own get_dummies and arithmetic"

    def __init__(
        self,
        kinds: Any = None,
        *,
        gaps: str = "mean",
        prepare: bool = False,
        scale: bool = True,
        xp: XpLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.kinds = kinds
        self.gaps = gaps
        self.prepare = prepare
        self.scale = scale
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
        if self.prepare:
            table = read_cells(X := as_table(X))
            self._check_columns(X, fit=True)
            given = check_weights(sample_weight, X.shape[0])
            weights = np.ones(X.shape[0]) if given is None else to_host(given)
            self._plans = [plan_column(cells, weights, self.scale) for cells in table]
            self.kinds_ = [plan["kind"] for plan in self._plans]
            self.categories_ = [plan["levels"] for plan in self._plans]
            self.steps_ = {plan["name"]: plan["step"] for plan in self._plans}
            return self
        self._columns, codes = learn_table(read_cells(X), self.kinds)
        self._check_columns(X, fit=True)
        self._refuse_gaps(codes)
        self.kinds_ = [column["kind"] for column in self._columns]
        self.categories_ = [list(column["levels"]) for column in self._columns]
        self.mean_ = np.concat([_means(*pair) for pair in zip(codes.T, self._columns, strict=True)])
        return self

    @needs_fit
    def transform(self, X: Any) -> Array:
        """The rows of `X` as a float64 matrix.

        Parameters
        ----------
        X : data frame or array-like of shape (n_samples, n_features)
            A table with the fitted columns.

        Returns
        -------
        array of shape (n_samples, n_features_out)
        """
        self._check_columns(X := as_table(X), fit=False)
        if self.prepare:
            pairs = zip(read_cells(X), self._plans, strict=True)
            return backend_of(X).put(np.hstack([prepared(*p) for p in pairs if p[1]["fill"]]))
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
        for name, column in zip(names, self._columns, strict=True):
            nominal = column["kind"] == "nominal"
            found += [f"{name}_{level}" for level in column["levels"]] if nominal else [name]
        return np.array(found, dtype=object)

    def _refuse_gaps(self, codes: np.ndarray) -> None:
        if self.gaps == "raise" and np.isnan(codes).any():
            row, c = np.argwhere(np.isnan(codes))[0]
            raise ValueError(f"Column {self._columns[c]['name']!r} has a gap (NaN) in row {row}.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.gaps != "raise"
        tags.input_tags.string = True
        return tags


def _width(column: Column) -> int:
    return len(column["levels"]) if column["kind"] == "nominal" else 1


def _scaled(values: Array, column: Column) -> Array:
    if column["kind"] in ("boolean", "asymmetric"):
        return values
    return (values - column["low"]) / (column["high"] - column["low"] or np.inf)


def _means(values: np.ndarray, column: Column) -> np.ndarray:
    known = values[~np.isnan(values)]
    if column["kind"] == "nominal":
        totals = np.bincount(known.astype(np.intp), minlength=_width(column))
    else:
        totals = _scaled(known, column).sum(keepdims=True)
    return totals / max(1, len(known))
