"""What a public call needs when it may run on a GPU."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from arrayclust._core.memory import JobTooLargeError


@contextmanager
def on_input_device(*inputs: object) -> Iterator[None]:
    """Make the GPU of the first CuPy input current, and explain running out of its memory.

    CuPy creates arrays on the current device, whatever ``device=`` says.
    """
    cupy = sys.modules.get("cupy")
    on_gpus = (value for value in inputs if cupy and isinstance(value, cupy.ndarray))
    try:
        with next((array.device for array in on_gpus), nullcontext()):
            yield
    except MemoryError as error:
        # With xp="cupy" and data on the host, CuPy may only have been imported by now.
        if not type(error).__module__.startswith("cupy"):
            raise
        raise JobTooLargeError(
            f"The GPU ran out of memory. {error} Free some of it, pass fewer rows, or use "
            "xp='numpy'. Algorithms that read their rows in passes can also take a NumPy array "
            "with xp='cupy', and stream it through the GPU."
        ) from error
