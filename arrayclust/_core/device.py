"""What a public call needs when it may run on a GPU."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import ParamSpec, TypeVar

from arrayclust._core.memory import JobTooLargeError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def on_input_device(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make the GPU of the first CuPy argument current, and explain running out of its memory.

    CuPy creates arrays on the current device, whatever ``device=`` says.
    """

    @wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if (cupy := sys.modules.get("cupy")) is None:
            return function(*args, **kwargs)
        given = (*args, *kwargs.values())
        devices = (value.device for value in given if isinstance(value, cupy.ndarray))
        try:
            with next(devices, nullcontext()):
                return function(*args, **kwargs)
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise JobTooLargeError(
                f"The GPU ran out of memory. {error} Free some of it, pass fewer rows, or use "
                "xp='numpy'. Algorithms that read their rows in passes can also take a NumPy "
                "array with xp='cupy', and stream it through the GPU."
            ) from error

    return wrapper
