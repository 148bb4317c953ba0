"""Tries an estimator with several settings, and picks one."""

import warnings
from collections.abc import Mapping
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from arrayclust._core.alignment import aligned
from arrayclust._core.backend import XpLike, dask_refusal, is_dask
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.device import on_input_device
from arrayclust._core.params import ParameterError, Seed, check_choice, check_int, check_seed
from arrayclust._core.progress import progress, showing_progress
from arrayclust.analysis.candidates import (
    COUNT_NAMES,
    check_grid,
    expand,
    further_counts,
)
from arrayclust.analysis.criteria import BY_COLUMN, Scorer
from arrayclust.analysis.measures import Evaluator, takes_sequences
from arrayclust.analysis.notes import convergence_notes, doubts, no_clusters_note
from arrayclust.analysis.sweep_table import Sweep
from arrayclust.analysis.trials import Trials
from arrayclust.distances.cells import as_table
from arrayclust.metrics.models import is_pipeline, last_step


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
    If the rows form a single cloud, without a valley of density, a setting with one cluster wins.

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
        settings whose silhouette is within a quarter of the best. Only "auto" answers that there
        are no clusters.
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
        clusters goes from 1 to 11, and further while the highest do best, or ``eps`` is "auto".

    Returns
    -------
    Sweep
        A table with one row per setting, with ``best_params_`` and ``best_estimator_``.

    See Also
    --------
    AutoCluster : Chooses the estimator too.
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
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    settings = check_grid(estimator, grid, values, n_rows)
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
    search = Trials(X, criterion, make_evaluator)
    with showing_progress(verbose), on_input_device(X):
        candidates = list(search.with_radii(expand(estimator, settings)))
        with progress("sweep", len(candidates)) as advance:
            for candidate in candidates:
                search.add(candidate)
                advance(1)
        if not (grid or values) and (name := next(iter(settings))) in COUNT_NAMES:
            _extend(search, estimator, name, n_rows)
        search.refit_near_the_best()
        best = search.best_index()
        separations, has_clusters = search.evidence(best or 0)

    notes, model = [], None
    if has_clusters is False:
        single = search.single_cluster() if criterion == "auto" else None
        notes.append(no_clusters_note(search.trials, best, is_overruled=single not in (None, best)))
        if single is not None:
            best, separations = single, np.full(1, np.nan)
        elif criterion == "auto":
            warnings.warn(notes[0], stacklevel=3)
    if best is not None and has_clusters is not False:
        notes += doubts(search.trials, best)
        for note in notes:
            warnings.warn(note, stacklevel=3)
    notes += convergence_notes(search.trials, best)
    if best is None:
        message = "No setting could be scored: the indices need two or more clusters."
        warnings.warn(f"{message} best_params_ and best_estimator_ are None.", stacklevel=3)
    else:
        model = search.model(best)
        if is_pipeline(estimator):
            front = search.stage(search.trials[best].candidate).front
            model = _with_steps(estimator, [*(front or []), model])
    params = [trial.candidate.params for trial in search.trials]
    result = Sweep(params, search.table(), search.criterion, best, model)
    result.has_clusters_, result.notes_ = has_clusters, notes
    if best is not None:
        result.stability_, result.separation_ = (
            search.trials[best].measured.stabilities,
            separations,
        )
    return result


def _extend(search: Trials, estimator: BaseEstimator, name: str, n_rows: int) -> None:
    """Go beyond the usual counts while the best is among the highest."""
    while (best := search.best_index()) is not None:
        tried = [trial.candidate.params[name] for trial in search.trials]
        if not (counts := further_counts(tried, tried[best], n_rows)):
            break
        for candidate in expand(estimator, {name: counts}):
            search.add(candidate)
    search.trials.sort(key=lambda trial: trial.candidate.params[name])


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
