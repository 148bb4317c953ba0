"""The rough cost of a job, from which ``xp="auto"`` chooses between the CPU and a GPU.

The rates are estimates from instruction counts and from CPU timings. No GPU has timed them.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

_CORE_OPERATIONS_PER_SECOND = 3e10
_COPIED_VALUES_PER_SECOND = 1e9
# Importing CuPy, opening the GPU and loading kernels take about this long.
_SMALL_JOB_SECONDS = 1.0
_LEAST_GAIN = 3
# Kernels that decide in float32 still add up, and settle close calls, in float64.
_FLOAT32_RATIO = 8


class Work(NamedTuple):
    """A job's `operations`, each of which sets one value of a row against one of another.

    With `float32`, the GPU's kernels do nearly all of them in float32 or less.
    """

    operations: float = 0
    float32: bool = False


WorkOf = Callable[[float, float], Work]
"""The work on a matrix with this many rows and columns."""


def search_work(n: float, d: float) -> Work:
    """Finding the near neighbors of every row."""
    if d <= 12:
        return Work(1e4 * n * d, float32=True)
    # The GPU now visits all pairs. The CPU may still prune, and else has 16-bit products.
    return Work(n * n * d / 10, float32=True) if d >= 32 else Work()


def all_pairs_work(n: float, d: float) -> Work:
    """Measuring every pair of rows."""
    return Work(n * n * d / 2)


def work_on(X: Any, work_of: WorkOf) -> tuple[Work, float]:
    """The work on `X` and its number of values. Input that is yet to be refused has neither."""
    with suppress(TypeError, ValueError, IndexError):
        n, d = X.shape if hasattr(X, "shape") else (len(X), np.size(X[0]))
        if not issparse(X):  # those are measured on the host
            return work_of(float(n), float(d)), n * d
    return Work(), 0


def gpu_cores(device: Any, float32: bool) -> float:
    """How many CPU cores a CuPy device is worth: in float64, 130 an H100 and 4 an RTX 4090."""
    facts = device.attributes
    lanes = facts["MultiProcessorCount"] * (64 if int(device.compute_capability) <= 80 else 128)
    ratio = facts["SingleToDoublePrecisionPerfRatio"]
    return lanes / 64 / (min(ratio, _FLOAT32_RATIO) if float32 else ratio)


def pays_to_move(work: Work, n_values: float, here: float, there: Callable[[], float]) -> bool:
    """Whether a job that has `here` cores should go to ``there()`` cores, along with its values.

    `there` is called only if the answer hangs on it.
    """
    core_seconds = work.operations / _CORE_OPERATIONS_PER_SECOND
    seconds, copying = core_seconds / here, n_values / _COPIED_VALUES_PER_SECOND
    spare = seconds / _LEAST_GAIN - copying
    return seconds > _SMALL_JOB_SECONDS and spare > 0 and spare * there() > core_seconds
