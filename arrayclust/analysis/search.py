"""Tries an estimator with several settings, and picks one."""

import math
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning

from arrayclust._core.alignment import aligned
from arrayclust._core.backend import XpLike, dask_refusal, is_dask
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.device import on_input_device
from arrayclust._core.params import ParameterError, Seed, check_choice, check_int, check_seed
from arrayclust._core.progress import progress, showing_progress
from arrayclust.analysis.candidates import (
    COUNT_NAMES,
    Candidate,
    check_grid,
    expand,
    propose_radii,
)
from arrayclust.analysis.criteria import BY_COLUMN, Columns, Criterion, Scorer, choose_criterion
from arrayclust.analysis.fits import Fit, key_of
from arrayclust.analysis.measures import Evaluator, Row, takes_sequences
from arrayclust.analysis.sweep_table import Sweep
from arrayclust.distances.cells import as_table
from arrayclust.metrics.models import is_pipeline, last_step

_NAMED_SETTINGS = 5


@takes_tensors
def sweep(
    estimator: BaseEstimator,
    X: Any,
    grid: Mapping[str, Any] | None = None,
    *,
    criterion: str | Scorer = "auto",
    sample_weight: ArrayLike | None = None,
    fit_params: Mapping[str, Any] | None = None,
    sample_size: int = 5000,
    n_resamples: int | None = None,
    random_state: Seed = 0,
    xp: XpLike = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    **values: Any,
) -> Sweep:
    """Fit an estimator with each of several settings, score the results and pick the best.

    Settings that only cut a tree or an ordering share one fit. Where the estimator's default number
    of starts may have missed the best clusters, the counts near the winner get a more thorough fit.

    Parameters
    ----------
    estimator : estimator or pipeline
        It is not changed. Distances are measured by its metric, on what its last step sees.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        Whatever the estimator takes.
    grid : dict, optional
        Like `values`, for parameters that share a name with one of this function's.
    criterion : str or callable, default="auto"
        What picks the best: "silhouette", "calinski_harabasz", "davies_bouldin", "bic", "dbcv",
        "stability", or a function of X and the labels that is higher for better ones. "auto" is
        the BIC for mixtures; for density and grid methods, DBCV times stability, lowered if one
        cluster holds most rows; and otherwise the silhouette times Calinski-Harabasz, among the
        settings whose silhouette is within a quarter of the best.
    sample_weight : array-like of shape (n_samples,), optional
        Passed to each fit, and counted in the shares. The indices leave out rows of weight zero
        and count the others alike.
    fit_params : dict, optional
        Other arguments of ``fit``, such as ``lengths``. With them, stability is not measured.
    sample_size : int, default=5000
        The indices that take quadratic time see one random sample of at most so many rows.
    n_resamples : int, optional
        Stability is the mean adjusted Rand index between the labels and those of so many fits to
        random subsets. By default 3, or 1 if the subsets are large; 0 skips it.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the sample and the subsets. An integer also seeds an estimator that has no seed.
    xp, n_jobs : optional
        If given, they replace the estimator's.
    verbose : bool, default=False
        Whether to show a progress bar.
    **values
        The values to try for each parameter; every combination is tried. ``eps="auto"`` proposes
        radii from the distances to the ``min_samples``-th neighbors. With none, the number of
        clusters goes up to 11, or ``eps`` is "auto".

    Returns
    -------
    Sweep
        A table with one row per setting, with ``best_params_`` and ``best_estimator_``.

    See Also
    --------
    describe : What sets each of the chosen clusters apart.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from arrayclust import KMeans, sweep
    >>> X, _ = make_blobs(300, centers=[[0, 0], [0, 9], [9, 0], [9, 9]], random_state=0)
    >>> result = sweep(KMeans(random_state=0), X, n_clusters=range(2, 8))
    >>> result.best_params_
    {'n_clusters': 4}
    >>> result.best_estimator_.cluster_centers_.shape
    (4, 2)
    """
    if not callable(criterion):
        check_choice("criterion", criterion, ["auto", *BY_COLUMN])
    if not isinstance(fit_params, Mapping | None):
        raise ParameterError("fit_params", "a dict or None", fit_params)
    if is_dask(X):
        raise dask_refusal("X")
    X = X if takes_sequences(last_step(estimator)) else _with_shape(X)
    settings = check_grid(estimator, grid, values, X.shape[0] if hasattr(X, "shape") else len(X))
    estimator = _configured(estimator, random_state, xp=xp, n_jobs=n_jobs)
    given = {**(fit_params or {})}
    if sample_weight is not None:
        given["sample_weight"] = sample_weight
    if "sample_weight" in given:  # subsets and the steps of a pipeline lose the index
        given["sample_weight"] = aligned(given["sample_weight"], X, "sample_weight")
    make_evaluator = partial(
        Evaluator,
        fit_params=given,
        sample_size=check_int("sample_size", sample_size, 3),
        n_resamples=None if n_resamples is None else check_int("n_resamples", n_resamples, 0),
        rng=check_seed(random_state),
    )
    search = _Search(X, criterion, make_evaluator)
    with showing_progress(verbose), on_input_device(X):
        candidates = list(search.with_radii(expand(estimator, settings)))
        with progress("sweep", len(candidates)) as advance:
            for candidate in candidates:
                search.add(candidate)
                advance(1)
        search.refit_near_the_best()

    best, model = search.best_index(), None
    _warn_once(search.trials, best)
    if best is None:
        message = "No setting could be scored: the indices need two or more clusters."
        warnings.warn(f"{message} best_params_ and best_estimator_ are None.", stacklevel=3)
    else:
        model = search.model(best)
        if is_pipeline(estimator):
            front = search.stage(candidates[best]).front
            model = _with_steps(estimator, [*(front or []), model])
    params = [candidate.params for candidate in candidates]
    return Sweep(params, search.table(), search.criterion, best, model)


def _warn_once(trials: list["_Trial"], best: int | None) -> None:
    """One warning for all fits that gave a ConvergenceWarning, which names their settings."""
    warned = [index for index, trial in enumerate(trials) if trial.warning]
    if not warned:
        return
    warned.sort(key=lambda index: index != best)
    settings = [
        ", ".join(f"{name}={value!r}" for name, value in trials[index].candidate.params.items())
        + " (the best)" * (index == best)
        for index in warned[:_NAMED_SETTINGS]
    ] + ["..."] * (len(warned) > _NAMED_SETTINGS)
    warnings.warn(
        f"The fit warned for {len(warned)} of {len(trials)} settings: {'; '.join(settings)}. "
        f"For the first of these: {trials[warned[0]].warning}",
        ConvergenceWarning,
        stacklevel=4,
    )


def _with_steps(pipeline: BaseEstimator, steps: list[BaseEstimator]) -> BaseEstimator:
    """A copy of `pipeline` that holds these `steps`, which are those of nested ones too."""
    n_front, last = len(pipeline) - 1, pipeline[-1]
    last = _with_steps(last, steps[n_front:]) if is_pipeline(last) else steps[-1]
    names = [name for name, _ in pipeline.steps]
    return clone(pipeline).set_params(steps=[*zip(names, [*steps[:n_front], last], strict=True)])


def _configured(estimator: BaseEstimator, seed: Seed, **settings: object) -> BaseEstimator:
    last = last_step(estimator := clone(estimator))
    if isinstance(seed, Integral) and getattr(last, "random_state", 0) is None:
        settings["random_state"] = seed
    last.set_params(**{name: value for name, value in settings.items() if value is not None})
    return estimator


def _with_shape(X: Any) -> Any:
    """Lists become arrays: of numbers, of documents, or of the rows of a mixed table."""
    if hasattr(X, "shape"):
        return X
    if isinstance(X, list | tuple) and X and all(isinstance(item, str) for item in X):
        return np.array(X, object)
    table = as_table(X)
    return numbers if (numbers := np.asarray(X)).dtype.kind in "biuf" else table


class _Stage(NamedTuple):
    front: BaseEstimator | None
    evaluator: Evaluator


class _Trial(NamedTuple):
    candidate: Candidate
    row: Row
    model: BaseEstimator | None
    warning: str | None


class _Search:
    criterion: Criterion

    def __init__(
        self, X: Any, criterion: str | Scorer, make_evaluator: Callable[..., Evaluator]
    ) -> None:
        self._X, self._asked, self._make_evaluator = X, criterion, make_evaluator
        self._stages: dict[Hashable, _Stage] = {}
        self.trials: list[_Trial] = []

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

    def _trial(self, candidate: Candidate, fit: Fit) -> _Trial:
        evaluator, asked = self.stage(candidate).evaluator, self._asked
        row = evaluator.measure(candidate, fit, None if callable(asked) else asked)
        if callable(asked):
            row["score"] = float(asked(evaluator.X, fit.labels))
        if not self.trials:
            self.criterion = choose_criterion(asked, list(row), candidate.estimator)
        return _Trial(candidate, row, fit.model, fit.warning)

    def table(self) -> Columns:
        rows = [trial.row for trial in self.trials]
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

    def refit_near_the_best(self) -> None:
        """One start often splits a cluster and joins two others, and then a near count wins."""
        seen: set[int] = set()
        while waiting := [index for index in self._near_the_best() if index not in seen]:
            seen.update(waiting)
            for index in waiting:
                candidate, row, *_ = self.trials[index]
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
        steps = (-2, -1) if self.criterion.column == "bic" else (-1, 0, 1)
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
