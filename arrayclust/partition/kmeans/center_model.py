"""What the k-means estimators share: their starts, and all that follows from the centers."""

import warnings
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from arrayclust._core.backend import Array, backend_of
from arrayclust._core.estimator import Estimator, needs_fit
from arrayclust._core.inputs import check_matrix, refuse_non_finite
from arrayclust._core.memory import require_memory
from arrayclust._core.params import ParameterError, check_choice, check_cluster_count, check_int
from arrayclust._core.rows import Rows
from arrayclust._core.sparse_rows import SparseRows, sparse_as_rows
from arrayclust.partition.kmeans.kernels import (
    FEW_ROWS,
    block_inertia,
    center_distances,
    nearest_centers,
    nearest_directions,
    nearest_in_place,
    zero_rows,
)
from arrayclust.partition.kmeans.kernels.array_api import squared_lengths
from arrayclust.partition.kmeans.lloyd import as_centers
from arrayclust.partition.kmeans.seeding import STARTS
from arrayclust.partition.kmeans.two_levels import start_in_cells, suits_cells


def check_center_count(n_clusters: object, rows: Rows) -> int:
    """`check_cluster_count`, and that there is memory for that many dense centers."""
    count = check_cluster_count(n_clusters, rows.n_rows, rows.n_rows - rows.n_weighted)
    need = 8 * 8 * count * rows.n_columns
    require_memory(need, "Working on the centers", "Lower n_clusters.", rows.backend)
    return count


def warn_of_empty_clusters(n_found: int, n_clusters: int, stacklevel: int = 4) -> None:
    if n_found < n_clusters:
        warnings.warn(
            f"Number of distinct clusters ({n_found}) found smaller than n_clusters "
            f"({n_clusters}). Possibly due to duplicate points in X.",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )


def _directions(centers: Array) -> Array:
    """At length one. Centers that are so but for rounding, as a fit leaves them, stay the same."""
    xp = backend_of(centers).xp
    with np.errstate(over="ignore", invalid="ignore"):
        if xp.all(xp.abs(squared_lengths(centers) - 1) < 64 * xp.finfo(centers.dtype).eps):
            return centers
        return as_centers(centers, True)


class CenterModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """A model that is its ``cluster_centers_``."""

    _random_restarts: ClassVar[int]
    _metrics: ClassVar[tuple[str, ...]] = ("euclidean", "cosine")
    _mixed_table_advice = "For categories and gaps, use KPrototypes, or KMedoids(metric='gower')."

    n_clusters: int
    init: str | Array | Callable[..., Array]
    n_init: int | str
    metric: str
    cluster_centers_: Array

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cluster_centers_")

    def _rows(
        self, X: object, sample_weight: object = None, *, fit: bool, finite: bool = True
    ) -> Rows:
        if not issparse(X):
            return super()._rows(X, sample_weight, fit=fit, finite=finite)
        self._backend(X, fit=fit)  # a bad xp is refused even so
        # A callable start is promised X as it was given.
        rows = (SparseRows if callable(self.init) else sparse_as_rows)(X, sample_weight)
        self._check_columns(X, fit=fit)
        return rows

    def _weighted_rows(self, X: object, sample_weight: object, *, fit: bool) -> Rows:
        """`_rows`, of which those that have no direction count for nothing under cosine."""
        spherical, rows = self._spherical, self._rows(X, sample_weight, fit=fit)
        n_zero = rows.exclude(zero_rows) if spherical else 0
        if fit and n_zero and rows.n_weighted < check_int("n_clusters", self.n_clusters, 1):
            raise ValueError(
                f"{n_zero} of the {rows.n_rows} rows are all zeros, and have no direction for "
                f"metric='cosine'. That leaves fewer than n_clusters={self.n_clusters}."
            )
        return rows

    @property
    def _n_features_out(self) -> int:
        return np.shape(self.cluster_centers_)[0]

    @property
    def _spherical(self) -> bool:
        if not isinstance(self.metric, str) or self.metric not in ("l2", *self._metrics):
            expected = " or ".join(map(repr, self._metrics)) + " (KMedoids takes any metric)"
            raise ParameterError("metric", expected, self.metric)
        return self.metric in ("cosine", "geo_km")

    @property
    def _inertia_factor(self) -> float:
        """The cosine distance is half the squared distance between unit vectors."""
        return 0.5 if self._spherical else 1.0

    def _count_starts(self, rows: Rows) -> int:
        """Check ``n_clusters``, ``init`` and ``n_init``, and return the number of starts."""
        check_center_count(self.n_clusters, rows)
        is_named = isinstance(self.init, str)
        if is_named:
            check_choice("init", self.init, STARTS)
        elif not (callable(self.init) or np.iterable(self.init) or hasattr(self.init, "shape")):
            expected = ", ".join(map(repr, STARTS)) + ", an array or a callable"
            raise ParameterError("init", expected, self.init)
        is_fixed = not (is_named or callable(self.init))
        if isinstance(self.n_init, str):
            check_choice("n_init", self.n_init, ["auto"])
            is_careful = is_fixed or self.init in ("k-means++", "k-means||")
            return 1 if is_careful else self._random_restarts
        n_init = check_int("n_init", self.n_init, 1)
        if is_fixed and n_init > 1:
            warnings.warn(
                f"Explicit initial center position passed: performing only one init in "
                f"{type(self).__name__} instead of n_init={n_init}.",
                RuntimeWarning,
                stacklevel=4,
            )
            return 1
        return n_init

    def _as_given(self, points: Array) -> Array:
        """Points of the space in which the fit runs, in the columns of X."""
        return points

    def _as_fitted(self, points: Array) -> Array:
        """The inverse of `_as_given`."""
        return points

    def _start(self, rows: Rows, rng: np.random.RandomState, count: int | None = None) -> Array:
        """Float64 starting centers on the rows' backend; by default ``n_clusters`` of them."""
        count = count or self.n_clusters
        if isinstance(self.init, str):
            in_cells = self.init == "k-means++" and suits_cells(rows, count)
            start = start_in_cells if in_cells else STARTS[self.init]
            return start(rows, count, rng, self._spherical)
        given = self.init
        if callable(given):
            X = self._as_given(rows.whole().X)
            given = given(X if issparse(X) else rows.input_device.put(X), count, random_state=rng)
        centers = check_matrix(given.toarray() if issparse(given) else given, "init")
        sizes = {"clusters": count, "features of the data": self.n_features_in_}
        for found, (what, expected) in zip(centers.shape, sizes.items(), strict=True):
            if found != expected:
                raise ValueError(
                    f"The shape of the initial centers {tuple(centers.shape)} does not match the "
                    f"number of {what} {expected}."
                )
        centers = self._as_fitted(rows.backend.put(centers, rows.backend.xp.float64))
        return as_centers(centers, self._spherical)

    def _keep_centers(self, rows: Rows, centers: Array) -> None:
        xp = backend_of(centers).xp
        if 0 < max(float(xp.max(centers)), -float(xp.min(centers))) < 1e-140:
            raise ValueError("The squared distances in X underflow float64. Rescale its columns.")
        self.cluster_centers_ = rows.input_device.put(xp.astype(centers, rows.dtype))

    def _given_centers(self, rows: Rows) -> Array:
        """``cluster_centers_`` as a float matrix, which may not be finite.

        Users assign and edit it, so nothing that follows from it is kept between calls.
        """
        centers = check_matrix(self.cluster_centers_, "cluster_centers_", finite=False)
        centers = self._as_fitted(centers)
        if centers.shape[1] != rows.n_columns:
            raise ValueError(
                f"X has {rows.n_columns} features, but cluster_centers_ has {centers.shape[1]}."
            )
        return _directions(centers) if self._spherical else centers

    def _centers_for(self, rows: Rows) -> Array:
        refuse_non_finite(centers := self._given_centers(rows), "cluster_centers_")
        return rows.backend.put(centers, rows.backend.xp.float64)

    def _labels(self, rows: Rows) -> Array:
        if rows.is_local and rows.n_rows <= FEW_ROWS.value:
            labels = nearest_in_place(rows.whole(), self._given_centers(rows), self._spherical)
            if labels is not None:
                return rows.input_device.put(labels)
        if self._spherical:
            return rows.map(nearest_directions, self._centers_for(rows))
        return rows.map(nearest_centers, self._centers_for(rows), False)

    def _distances(self, X: object) -> Array:
        rows = self._rows(X, fit=False).widened()
        return rows.map(center_distances, self._centers_for(rows), self._spherical)

    def _inertia(self, rows: Rows) -> float:
        by_block = rows.each(block_inertia, self._centers_for(rows), self._spherical)
        return self._inertia_factor * sum(by_block)

    @needs_fit
    def predict(self, X: object) -> Array:
        """The number of the nearest center for each row of `X`; the lowest, on a tie.

        `BisectingKMeans` takes the nearer center at each of its splits instead.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows to label.

        Returns
        -------
        int32 array of shape (n_samples,)
            Under cosine, -1 for a document that is empty or shares no word with any center.
            Size limits play no part here, so on the fitted rows this may differ from ``labels_``.
        """
        return self._labels(self._rows(X, fit=False))

    @needs_fit
    def transform(self, X: object) -> Array:
        """The distance, by ``metric``, from each row of `X` to each center.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows to measure.

        Returns
        -------
        array of shape (n_samples, n_clusters)
            In float32 if X is, and otherwise in float64.
        """
        return self._distances(X)

    @needs_fit
    def score(self, X: object, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the inertia of `X` about the centers.

        Parameters
        ----------
        X, y, sample_weight
            As in `KMeans.fit`.

        Returns
        -------
        float
            Higher is better.
        """
        return -self._inertia(self._weighted_rows(X, sample_weight, fit=False))
