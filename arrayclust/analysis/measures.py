"""The columns of a sweep: indices, shares and stability, for the clusterings of one table."""

import math
from collections.abc import Callable
from functools import cached_property
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from arrayclust import metrics
from arrayclust._core.backend import to_host
from arrayclust._core.inputs import check_weights
from arrayclust.analysis.candidates import COUNT_NAMES, Candidate
from arrayclust.analysis.collapse import collapsed_components, column_steps
from arrayclust.analysis.evidence import (
    RESAMPLED_SHARE,
    best_overlaps,
    comparable_points,
    mean_overlaps,
)
from arrayclust.analysis.fits import Fit, Fitter
from arrayclust.distances import MetricLike, Points
from arrayclust.distances.cells import read_cells
from arrayclust.distances.names import parse_metric
from arrayclust.distances.selection import take_columns, take_rows
from arrayclust.grid.base import GridEstimator
from arrayclust.metrics.density_index import LEAST_CLUSTER_SIZE
from arrayclust.metrics.models import metric_of
from arrayclust.mixture import SequenceMixture

Row = dict[str, float]


class Measured(NamedTuple):
    """A row of the table, each cluster's stability, and the labels of the sample, if any."""

    row: Row
    stabilities: np.ndarray
    sampled: np.ndarray | None


# On so many rows, one resample says what three would.
_ROWS_FOR_ONE_RESAMPLE = 20_000
_SPARSE_SAMPLE = 2000
# A matrix of distances does not say how many columns it came from.
_PRECOMPUTED_DIMENSIONS = 2
# The indices may leave out some rows that are out of reach, beside those that reach no other.
_LEAST_IN_REACH = 0.9


def _follows_density(estimator: BaseEstimator) -> bool:
    return isinstance(estimator, GridEstimator) or hasattr(estimator, "min_samples")


def takes_sequences(estimator: BaseEstimator) -> bool:
    return isinstance(estimator, SequenceMixture) or hasattr(estimator, "transmat_prior")


class Evaluator:
    """One table as the clustering step sees it, with the samples that all candidates share."""

    def __init__(
        self,
        X: Any,
        estimator: BaseEstimator,
        fit_params: dict[str, Any],
        sample_size: int,
        n_resamples: int | None,
        rng: np.random.RandomState,
    ) -> None:
        self.X, self.fitter = X, Fitter(X, fit_params, set())
        self._resamples: list[tuple[np.ndarray, Fitter]] = []
        self._pairwise = False
        if takes_sequences(estimator):  # their steps can be neither sampled nor measured as rows
            weights = fit_params.get("sample_weight")
            self._weights = None if weights is None else to_host(weights)
            return
        self._pairwise = get_tags(estimator).input_tags.pairwise
        weights = check_weights(fit_params.get("sample_weight"), X.shape[0])
        self._weights = None if weights is None else to_host(weights)
        counted = np.arange(X.shape[0]) if self._weights is None else np.flatnonzero(self._weights)

        def draw(size: int) -> np.ndarray:
            generator = np.random.default_rng(rng.randint(2**31))
            return np.sort(generator.choice(counted, min(size, len(counted)), replace=False))

        self._rows = draw(min(sample_size, _SPARSE_SAMPLE) if issparse(X) else sample_size)
        size = int(RESAMPLED_SHARE * len(counted))
        # A number of clusters means the same on a small sample; a radius or a size does not.
        if any(getattr(estimator, name, None) for name in COUNT_NAMES):
            size = min(size, sample_size)
        if n_resamples is None:
            n_resamples = 1 if size >= _ROWS_FOR_ONE_RESAMPLE else 3
        if fit_params.keys() - {"sample_weight"} or size < 2:
            n_resamples = 0
        self._resamples = [self._resample(draw(size)) for _ in range(n_resamples)]
        self._sparse_distances: dict[tuple[MetricLike, str], np.ndarray] = {}

    def _subset(self, rows: np.ndarray) -> Any:
        if len(rows) == self.X.shape[0]:
            return self.X
        X = take_rows(self.X, rows)
        return take_columns(X, rows.tolist()) if self._pairwise else X

    def _resample(self, rows: np.ndarray) -> tuple[np.ndarray, Fitter]:
        weights = {} if self._weights is None else {"sample_weight": self._weights[rows]}
        return rows, Fitter(self._subset(rows), weights, self.fitter.warned)

    @cached_property
    def _sample(self) -> Any:
        return self._subset(self._rows)

    def objective(self, model: BaseEstimator) -> Row:
        """What the model itself minimizes, if it says."""
        if hasattr(model, "bic"):
            given, taken = self.fitter.fit_params, signature(model.bic).parameters
            return {"bic": float(model.bic(self.X, **{n: given[n] for n in given if n in taken}))}
        return {"inertia": float(model.inertia_)} if hasattr(model, "inertia_") else {}

    def measure(self, candidate: Candidate, fit: Fit, wanted: str | None) -> Measured:
        """The columns that apply to this estimator, and the one that is `wanted` in any case."""
        estimator, labels = candidate.estimator, fit.labels
        found = self.objective(fit.model)
        if "bic" in found and hasattr(fit.model, "covariances_") and self._steps.any():
            total = len(labels) if self._weights is None else self._weights.sum()
            count, gain = collapsed_components(fit.model, self._steps)
            found |= {"stepped_bic": found["bic"] + 2 * total * gain, "n_collapsed": count}
        if has_distances := self._has_distances(estimator):
            found |= self._indices(estimator, labels, wanted)
        agreement, stabilities = self._stability(candidate, labels)
        if self._resamples:
            found["stability"] = agreement
        shares = np.bincount(labels + 1, self._weights, minlength=2)
        shares = shares / shares.sum()
        found |= {
            "n_found": int(np.count_nonzero(shares[1:])),
            "noise_share": float(shares[0]),
            "largest_share": float(shares[1:].max()),
        }
        return Measured(found, stabilities, labels[self._reached] if has_distances else None)

    @cached_property
    def _steps(self) -> np.ndarray:
        return column_steps(to_host(self._sample).astype(np.float64))

    @cached_property
    def _reached(self) -> np.ndarray:
        """The sampled rows that have distances."""
        return self._rows[np.asarray(self._in_reach)] if self._pairwise else self._rows

    def sample_points(
        self, estimator: BaseEstimator
    ) -> tuple[Points, np.ndarray, np.ndarray | None]:
        """The sample's `comparable_points`, their places in `Measured.sampled`, and weights."""
        X = self._subset(self._reached)
        metric, params = metric_of(estimator, X.shape[-1])
        X = X.toarray() if issparse(X) and self._pairwise else X
        points, rows = comparable_points(X, metric, params)
        return points, rows, None if self._weights is None else self._weights[self._reached[rows]]

    @property
    def n_columns(self) -> int:
        shape: tuple[int, ...] = getattr(self.X, "shape", ())
        return shape[1] if len(shape) == 2 and not self._pairwise else _PRECOMPUTED_DIMENSIONS

    def _has_distances(self, estimator: BaseEstimator) -> bool:
        if takes_sequences(estimator):
            return False
        if not self._pairwise:
            return True
        if getattr(estimator, "metric", None) != "precomputed":
            return False
        # Only density methods take a sparse matrix that lacks pairs.
        if issparse(self.X) and _follows_density(estimator):
            return False
        return self._in_reach is not None

    @cached_property
    def _in_reach(self) -> np.ndarray | None:
        """Which sampled rows have all their distances, unless too few of them do."""
        if issparse(self.X):
            return np.ones(len(self._rows), bool)
        finite = np.isfinite(to_host(self._sample).astype(np.float64, copy=False))
        counts = finite.sum(axis=1)
        kept = finite[counts.argmax()]
        is_enough = kept.sum() >= _LEAST_IN_REACH * np.count_nonzero(counts > 1)
        return kept if is_enough and (finite[kept] | ~kept).all() else None

    def _indices(self, estimator: BaseEstimator, labels: np.ndarray, wanted: str | None) -> Row:
        X, sampled = self._sample, labels[self._rows]
        metric, params = metric_of(estimator, X.shape[-1])
        if metric == "precomputed" and not (kept := np.asarray(self._in_reach)).all():
            rows = np.flatnonzero(kept)
            X, sampled = take_columns(take_rows(X, rows), rows.tolist()), sampled[rows]
        elif issparse(X) and metric == "precomputed":
            X = X.toarray()
        elif issparse(X):
            X, metric, params = self._distances_in_sample(metric, params), "precomputed", {}
        options: dict[str, Any] = {"metric": metric, **params}
        options |= {name: getattr(estimator, name, None) for name in ("xp", "n_jobs")}

        def score(index: Callable[..., float], X: Any, labels: np.ndarray) -> float:
            sizes = np.bincount(labels + 1)[1:]
            several = 1 < np.count_nonzero(sizes) < sizes.sum()
            return index(X, labels, **options) if several else math.nan

        found = {"silhouette": score(metrics.silhouette_score, X, sampled)}
        by_centers = X, sampled
        if parse_metric(metric, params, None)[0] == "euclidean":  # linear, so all rows are used
            counted = labels if self._weights is None else np.where(self._weights, labels, -1)
            by_centers = self.X, counted
        elif metric == "gower":  # a row of many gaps is near all others, and would be a medoid
            by_centers = X, np.where(self._gap_shares > 0.5, -1, sampled)
        dense = _follows_density(estimator)
        for name in ("davies_bouldin", "calinski_harabasz"):
            if not dense or wanted == name:
                found[name] = score(getattr(metrics, f"{name}_score"), *by_centers)
        if dense or wanted == "dbcv":
            has_columns = metric != "precomputed" and len(X.shape) == 2
            options["n_dimensions"] = None if has_columns else _PRECOMPUTED_DIMENSIONS
            enough = np.count_nonzero(np.bincount(sampled + 1)[1:] >= LEAST_CLUSTER_SIZE) > 1
            found["dbcv"] = metrics.dbcv_score(X, sampled, **options) if enough else math.nan
        return found

    @cached_property
    def _gap_shares(self) -> np.ndarray:
        return np.mean([np.isnan(cells.values) for cells in read_cells(self._sample)], axis=0)

    def _distances_in_sample(self, metric: MetricLike, params: dict[str, Any]) -> np.ndarray:
        """Sparse rows are slow to measure, so all candidates share one matrix."""
        if (key := (metric, repr(params))) not in self._sparse_distances:
            distances = metrics.pairwise_distances(self._sample, metric=metric, **params)
            self._sparse_distances[key] = distances
        return self._sparse_distances[key]

    def _stability(self, candidate: Candidate, labels: np.ndarray) -> tuple[float, np.ndarray]:
        """Agreement with fits to subsamples, after Ben-Hur, Elisseeff and Guyon (2002), and each
        cluster's own.
        """
        agreements, overlaps, count = [], [], int(labels.max()) + 1
        for rows, fitter in self._resamples:
            try:
                again = fitter.fit_or_cut(candidate).labels
            except ValueError:  # the settings suit all rows, but not fewer
                return math.nan, mean_overlaps([], count)
            agreements.append(metrics.adjusted_rand_score(labels[rows], again))
            overlaps.append(best_overlaps(labels[rows], again, count))
        return float(np.mean(agreements or math.nan)), mean_overlaps(overlaps, count)
