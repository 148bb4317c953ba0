"""The one place where tensors enter and leave. Within a public call, no code sees one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from inspect import BoundArguments, signature
from typing import Any, NamedTuple, TypeVar, cast

from arrayclust._core.tensors import Origin, origin_of, viewed

Function = TypeVar("Function", bound=Callable[..., Any])


class _Call(NamedTuple):
    origin: Origin | None


_current: ContextVar[_Call | None] = ContextVar("public_call", default=None)


def is_inside() -> bool:
    """Whether a public call is running."""
    return _current.get() is not None


@contextmanager
def inside(origin: Origin | None) -> Iterator[Origin | None]:
    """Run a public call. Gives the `origin` of its data or, failing that, of the call around it."""
    outer = _current.get()
    call = _Call(origin or (outer.origin if outer else None))
    token = _current.set(call)
    try:
        yield call.origin
    finally:
        _current.reset(token)


def view_arguments(call: BoundArguments) -> Origin | None:
    """Put views in the place of a call's tensors, and give the origin for its results.

    That is the origin of X. Without an X, it is that of the first tensor, or of the model's fit.
    """
    arguments = call.arguments
    origin = origin_of(arguments.get("X", arguments))
    if not (origin or "X" in arguments or is_inside()):
        fitted = getattr(arguments.get("self"), "_tensors", None)
        origin = fitted.origin if fitted else None
    arguments.update({name: viewed(value) for name, value in arguments.items()})
    return origin


def takes_tensors(function: Function) -> Function:
    """Decorate a public function, so that it takes tensors and returns its arrays as such.

    A warning's ``stacklevel`` must count the wrapper.
    """
    parameters = signature(function)

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = parameters.bind(*args, **kwargs)
        with inside(origin := view_arguments(call)):
            result = function(*call.args, **call.kwargs)
        return origin.returned(result) if origin else result

    return cast(Function, wrapper)


class FittedTensors:
    """Shows users the fitted arrays of one model as tensors.

    The model itself keeps NumPy or CuPy arrays, since a tensor may have to be float32.
    """

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self._shown: dict[str, tuple[Any, Any]] = {}

    def shown(self, name: str, value: Any) -> Any:
        if name not in self._shown or self._shown[name][0] is not value:
            self._shown[name] = value, self.origin.returned(value)
        return self._shown[name][1]
