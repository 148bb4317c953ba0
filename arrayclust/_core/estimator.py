"""The base of every estimator: ``xp``, input checks, all-or-nothing fits and pickles."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import BoundArguments, Signature, signature
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from arrayclust._core.alignment import aligned
from arrayclust._core.as_rows import as_rows
from arrayclust._core.backend import (
    HOST,
    Backend,
    BackendUnavailableError,
    XpLike,
    backend_of,
    is_dask,
    module_name,
    resolve_backend,
    to_host,
)
from arrayclust._core.boundary import FittedTensors, inside, is_inside, view_arguments
from arrayclust._core.device import on_input_device
from arrayclust._core.inputs import outline_of, suggesting
from arrayclust._core.progress import showing_progress
from arrayclust._core.rows import Rows
from arrayclust._core.tensors import origin_of, viewed
from arrayclust._core.threads import thread_limit
from arrayclust._core.work import Work

PICKLE_FORMAT = 3
_ON_HOST = frozenset([np.ndarray, int, float, bool, str, type(None)])

Method = TypeVar("Method", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)


def public(cls: Class) -> Class:
    """Make pickles name the class as ``arrayclust.<name>``, so that files can move."""
    cls.__module__ = "arrayclust"
    return cls


def _is_parameter(name: str) -> bool:
    return name[0] != "_" != name[-1]


def _aligned_arguments(parameters: Signature, /, *args: Any, **kwargs: Any) -> BoundArguments:
    """The call's arguments, with those that have a value per row in the order of X's index."""
    call = parameters.bind(*args, **kwargs)
    for name in call.arguments.keys() & {"sample_weight", "values"}:
        call.arguments[name] = aligned(call.arguments[name], call.arguments["X"], name)
    return call


def fitting(method: Method) -> Method:
    """Decorate a method that learns: apply ``n_jobs`` and ``verbose``, and undo it if it fails.

    It sees the tensors among its arguments and the estimator's parameters as views. It must rebind
    attributes, not change their values in place.
    """
    parameters = signature(method)

    @wraps(method)
    def wrapper(self: "Estimator", *args: Any, **kwargs: Any) -> Any:
        if is_dask(args[0] if args else kwargs.get("X")) and self._instead_on_dask:
            raise TypeError(
                f"{type(self).__name__} cannot be fitted on Dask input, which it would have to "
                f"collect in one process. Use {self._instead_on_dask}. Or fit on a sample, or on "
                "X.compute() if that fits in memory."
            )
        call = _aligned_arguments(parameters, self, *args, **kwargs)
        origin, earlier = view_arguments(call), vars(self).copy()
        views = {name: viewed(value) for name, value in earlier.items() if _is_parameter(name)}
        tensors = {name: earlier[name] for name in views if views[name] is not earlier[name]}
        try:
            self.__dict__.update(views)
            with (
                inside(origin) as origin,
                thread_limit(self.n_jobs),
                showing_progress(self.verbose),
                suggesting(self._mixed_table_advice),
                on_input_device(*call.arguments.values()),
            ):
                result = method(*call.args, **call.kwargs)
        except BaseException:
            self.__dict__ = earlier
            raise
        self.__dict__.update(tensors)
        self.__dict__.pop("_tensors", None)
        if origin:
            self._tensors = FittedTensors(origin)
        return origin.returned(result) if origin and not is_inside() else result

    return cast(Method, wrapper)


def needs_fit(method: Method) -> Method:
    """Decorate a method that reads a fitted model: check that there is one, apply ``n_jobs``."""
    parameters = signature(method)

    @wraps(method)
    def wrapper(self: "Estimator", *args: Any, **kwargs: Any) -> Any:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' with "
                "appropriate arguments before using this estimator."
            )
        call = _aligned_arguments(parameters, self, *args, **kwargs)
        origin = view_arguments(call)
        with inside(origin), thread_limit(self.n_jobs), on_input_device(*call.arguments.values()):
            result = method(*call.args, **call.kwargs)
        return origin.returned(result) if origin else result

    return cast(Method, wrapper)


class Estimator(BaseEstimator):
    """Every subclass takes ``xp``, ``n_jobs`` and ``verbose``.

    What a fit stores must be plain data (arrays, numbers and text, in built-in containers) or
    public estimators, because that is all that a pickle may hold.
    """

    xp: XpLike
    n_jobs: int | None
    verbose: bool | int
    _instead_on_dask: str | None = "KMeans, GaussianMixture or DBSCAN"
    """What to fit on Dask input in this estimator's place; None if it can be fitted itself."""
    _mixed_table_advice: str | None = None
    """What else to tell the user when a fit refuses text or gaps."""
    _tensors: FittedTensors | None = None
    """Set if the model was fitted on tensors."""

    if not TYPE_CHECKING:  # which would then accept any attribute

        def __getattribute__(self, name: str) -> Any:
            if name[-1:] != "_" or name[0] == "_" or not self._tensors or is_inside():
                return object.__getattribute__(self, name)
            with inside(None):  # it may be a property
                return self._tensors.shown(name, object.__getattribute__(self, name))

    def __setattr__(self, name: str, value: Any) -> None:
        if name[-1] == "_" != name[0] and not is_inside() and (origin := origin_of(value)):
            self._tensors, value = FittedTensors(origin), viewed(value)
        # Modules can be neither pickled nor cloned.
        super().__setattr__(name, module_name(value) if name == "xp" else value)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def _work(self, n: float, d: float, fit: bool) -> Work:
        """Roughly what a GPU could take over of a job on `n` rows of `d` values, for "auto".

        The parameters are not checked yet. By default, the job stays where its input is.
        """
        return Work()

    def _backend(self, X: object, *, fit: bool) -> Backend:
        """Where to compute on `X`. A model fitted on a GPU predicts without one."""
        # A Python function is measured on the host, and a given matrix is only read.
        metric = getattr(self, "metric", None)
        stays = callable(metric) or (isinstance(metric, str) and metric == "precomputed")
        work_of = None if stays else partial(self._work, fit=fit)
        try:
            return resolve_backend(self.xp, backend_of(X), X, work_of)
        except BackendUnavailableError:
            if fit:
                raise
            return HOST

    def _check_columns(self, X: Any, *, fit: bool) -> None:
        """Record the number and names of the columns, or compare them with the record."""
        if not is_dask(X) and np.iterable(X) and len(getattr(X, "shape", ())) < 2:
            X = list(islice(X, 1))  # scikit-learn would count no columns in a column of vectors
        validate_data(self, outline_of(X) if is_dask(X) else X, reset=fit, skip_check_array=True)

    def _rows(
        self, X: object, sample_weight: Any = None, *, fit: bool, finite: bool = True
    ) -> Rows:
        """Check numeric input and present it as rows where ``xp`` says."""
        rows = as_rows(X, sample_weight, self._backend(X, fit=fit), finite=finite)
        self._check_columns(X, fit=fit)
        if fit:
            rows.keep()
        return rows

    def __getstate__(self) -> dict[str, Any]:
        # Lazy results belong to a cluster. To store them would be to collect them.
        state = {
            name: _on_host(viewed(value))
            for name, value in vars(self).items()
            if name != "_tensors" and (type(value) in _ON_HOST or not is_dask(value))
        }
        state["_format"] = PICKLE_FORMAT
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (found := state.pop("_format")) > PICKLE_FORMAT:
            raise ValueError(
                f"This model was saved in format {found}, but this version of arrayclust reads "
                f"formats up to {PICKLE_FORMAT}. Upgrade arrayclust."
            )
        self.__dict__ = state
        if found < PICKLE_FORMAT:
            # Parameters that are newer than the model take their defaults.
            self.__dict__ = type(self)().get_params(deep=False) | state
            self._migrate(found)

    def _migrate(self, found: int) -> None:
        """Bring the state, fitted or not, from the older format `found` to today's."""


def _on_host(value: Any) -> Any:
    if type(value) in _ON_HOST:
        return value
    if type(value) is dict:
        return {key: _on_host(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_on_host, value))
    return value if backend_of(value) is HOST else to_host(value)
