"""The settings that a sweep has tried, and the best of them."""

import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone

from arrayclust.analysis.candidates import (
    COUNT_NAMES,
    Candidate,
    propose_radii,
)
from arrayclust.analysis.criteria import Columns, Criterion, Scorer, choose_criterion
from arrayclust.analysis.evidence import FLEXIBILITY, border_kind, deepest_cuts, shows_clusters
from arrayclust.analysis.fits import Fit, key_of
from arrayclust.analysis.measures import Evaluator, Measured, Row
from arrayclust.analysis.topics import has_topics
from arrayclust.hierarchy.spanning.skeleton import skeleton
from arrayclust.metrics.valleys import Valleys

# Fewer distinct rows cannot show that a valley is missing.
_LEAST_ROWS = 30
_TREE_NEIGHBORS = 5


class _Stage(NamedTuple):
    front: BaseEstimator | None
    evaluator: Evaluator


class Trial(NamedTuple):
    candidate: Candidate
    measured: Measured
    model: BaseEstimator | None
    warning: str | None


class Trials:
    criterion: Criterion

    def __init__(
        self, X: Any, criterion: str | Scorer, make_evaluator: Callable[..., Evaluator]
    ) -> None:
        self._X, self._asked, self._make_evaluator = X, criterion, make_evaluator
        self._stages: dict[Hashable, _Stage] = {}
        self.trials: list[Trial] = []

    def stage(self, candidate: Candidate) -> _Stage:
        """The fitted steps before the clustering, and what they make of X."""
        if (key := key_of(candidate.front_params)) not in self._stages:
            front = candidate.front
            X = self._X if front is None else front.fit_transform(self._X)
            self._stages[key] = _Stage(front, self._make_evaluator(X, candidate.estimator))
        return self._stages[key]

    def with_radii(self, candidates: Iterator[Candidate]) -> Iterator[Candidate]:
        for candidate in candidates:
            eps = candidate.own_params.get("eps")
            if not (isinstance(eps, str) and eps == "auto"):
                yield candidate
                continue
            name = next(name for name in candidate.params if name.rpartition("__")[2] == "eps")
            fitter = self.stage(candidate).evaluator.fitter
            weights = fitter.fit_params.get("sample_weight")
            for radius in propose_radii(candidate.estimator, fitter.X, weights):
                yield candidate.with_radius(name, radius)

    def add(self, candidate: Candidate) -> None:
        fit = self.stage(candidate).evaluator.fitter.fit_or_cut(candidate)
        self.trials.append(self._trial(candidate, fit))
        # A model without a seed can be fitted again, so only the best of those takes up memory.
        best = self.best_index()
        for index, trial in enumerate(self.trials):
            if index != best and not hasattr(trial.model, "random_state"):
                self.trials[index] = trial._replace(model=None)

    def _trial(self, candidate: Candidate, fit: Fit) -> Trial:
        evaluator, asked = self.stage(candidate).evaluator, self._asked
        row = (
            measured := evaluator.measure(candidate, fit, None if callable(asked) else asked)
        ).row
        if callable(asked):
            row["score"] = float(asked(evaluator.X, fit.labels))
        if not self.trials:
            self.criterion = choose_criterion(
                asked, list(row), candidate.estimator, evaluator.n_columns
            )
        if fit.warning is None and not getattr(fit.model, "converged_", True):
            fit = fit._replace(warning="It did not converge. Raise max_iter.")
        return Trial(candidate, measured, fit.model, fit.warning)

    def table(self) -> Columns:
        rows = [trial.measured.row for trial in self.trials]
        names = dict.fromkeys(name for row in rows for name in row)
        table = {name: np.array([row.get(name, np.nan) for row in rows]) for name in names}
        return {**table, self.criterion.column: self.criterion.scores(table), **table}

    def best_index(self) -> int | None:
        """The first of the best trials."""
        scores = self.criterion.scores(self.table())
        return None if np.isnan(scores).all() else int(np.nanargmax(scores))

    def model(self, index: int) -> BaseEstimator:
        candidate, _, model, _ = self.trials[index]
        if model is None:
            return self.stage(candidate).evaluator.fitter.fit(candidate.estimator).model
        return model

    def evidence(self, index: int) -> tuple[np.ndarray | None, bool | None]:
        """The separation of each of a trial's clusters, and whether the rows have any clusters.

        Both are None where there are no distances to tell by.
        """
        candidate, (_, stabilities, labels), *_ = self.trials[index]
        if labels is None:
            return None, None
        stage, kind = self.stage(candidate), border_kind(candidate.estimator)
        points, rows, weights = stage.evaluator.sample_points(candidate.estimator)
        valleys = Valleys(points, weights, np.random.RandomState(0))
        separations = np.full(len(stabilities), np.nan)
        if (labels := labels[rows]).max() > 0:
            separations[: labels.max() + 1] = valleys.measure(labels, FLEXIBILITY[kind])[0]
        if valleys.n_distinct < _LEAST_ROWS:
            return separations, None
        others = (t.measured.sampled for t in self.trials if self.stage(t.candidate) is stage)
        labelings = [labels, *(each[rows] for each in others if each is not None)]
        n_columns = stage.evaluator.n_columns
        if shows_clusters(valleys, labelings, kind) or has_topics(valleys, n_columns, 0):
            return separations, True
        # The estimator may not suit the shapes of the clusters.
        tree = skeleton(points, _TREE_NEIGHBORS)
        return separations, shows_clusters(valleys, deepest_cuts(tree, weights), "tree")

    def single_cluster(self) -> int | None:
        """The trial with one cluster and the least noise, if any has one."""
        table = self.table()
        noise = np.where(table["n_found"] == 1, table["noise_share"], np.inf)
        return int(noise.argmin()) if noise.min() < 0.5 else None

    def refit_near_the_best(self) -> None:
        """One start often splits a cluster and joins two others, and then a near count wins."""
        seen: set[int] = set()
        while waiting := [index for index in self._near_the_best() if index not in seen]:
            seen.update(waiting)
            for index in waiting:
                candidate, (row, *_), *_ = self.trials[index]
                if (thorough := _thorough(candidate)) is None:
                    continue
                evaluator = self.stage(candidate).evaluator
                fit = evaluator.fitter.fit(thorough.estimator)
                if _is_clearly_better(evaluator.objective(fit.model), row):
                    self.trials[index] = self._trial(thorough, fit)

    def _near_the_best(self) -> Iterator[int]:
        if (best := self.best_index()) is None:
            return
        winner = self.trials[best].candidate
        if (name := next((n for n in COUNT_NAMES if n in winner.own_params), None)) is None:
            return

        def others(candidate: Candidate) -> Hashable:
            return key_of(candidate.front_params | candidate.own_params | {name: None})

        # A spare component mends a poor start at little cost in BIC, so that errs only upwards.
        steps = (-2, -1) if self.criterion.column.endswith("bic") else (-1, 0, 1)
        counts = [winner.own_params[name] + step for step in steps if winner.own_params[name]]
        for index, (candidate, *_) in enumerate(self.trials):
            if candidate.own_params[name] in counts and others(candidate) == others(winner):
                yield index


def _thorough(candidate: Candidate) -> Candidate | None:
    """The candidate with a better search, unless the user has said how to start."""
    estimator = candidate.estimator
    known = estimator.get_params(deep=False)
    given_start = any(
        not isinstance(value, str | None)
        for name, value in known.items()
        if name in ("init", "means_init")
    )
    if (
        known.get("n_init") not in ("auto", 1)
        or known["n_init"] != type(estimator)().get_params()["n_init"]
        or known.get("refine")
        or given_start
        or candidate.own_params.keys() & {"n_init", "refine"}
    ):
        return None
    better: dict[str, Any] = {"refine": True} if "refine" in known else {"n_init": 8}
    return candidate._replace(estimator=clone(estimator).set_params(**better))


def _is_clearly_better(new: Row, old: Row) -> bool:
    if "bic" in new:
        return new["bic"] < old["bic"] - 10
    return new.get("inertia", math.inf) < 0.99 * old.get("inertia", 0)
