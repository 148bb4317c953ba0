"""Where arrays live, and how they move."""

import re
import sys
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import array_api_compat as compat
import numpy as np

from arrayclust._core.threads import spans, thread_count
from arrayclust._core.work import Work, WorkOf, gpu_cores, pays_to_move, work_on

Array: TypeAlias = Any
"""An array of any array API library."""
Namespace: TypeAlias = Any
XpLike: TypeAlias = ModuleType | str | None

_SLICE_BYTES = 2**24


class BackendUnavailableError(RuntimeError):
    """The array library named by ``xp`` cannot compute on this machine."""


class Backend(NamedTuple):
    """An array API namespace and one of its devices."""

    xp: Namespace
    device: Any

    def put(self, array: Array, dtype: Any = None) -> Array:
        """`array`, from anywhere, on this backend. It is not copied if it is there already."""
        if backend_of(array) != self:
            array = self._from_host(to_host(array))
        return array if dtype is None else self.xp.astype(array, dtype, copy=False)

    def _from_host(self, array: np.ndarray) -> Array:
        if array.nbytes <= _SLICE_BYTES or not compat.is_cupy_namespace(self.xp):
            return self.xp.asarray(array, device=self.device)
        # CuPy's asarray stages the whole array in pinned memory, which its pool rounds up to a
        # power of two and keeps. `set` does not, and copies only a slice that is not contiguous.
        with self.device:
            placed = self.xp.empty(array.shape, dtype=array.dtype.newbyteorder("="))
            for span in spans(len(array), _SLICE_BYTES * len(array) // array.nbytes):
                placed[span].set(np.ascontiguousarray(array[span], placed.dtype))
        return placed


HOST = Backend(np, "cpu")


def is_dask(data: Any) -> bool:
    """Whether `data` is a lazy Dask collection, or wraps one. This does not import Dask."""
    if type(data) is np.ndarray or not hasattr(type(data), "__dask_graph__"):
        return False
    return type(data).__module__.startswith("dask") or data.__dask_graph__() is not None


def dask_refusal(name: str) -> TypeError:
    return TypeError(
        f"{name} is a Dask collection, but this needs all of it in one process. Pass a sample, or "
        "call .compute() on it if it fits in memory."
    )


def backend_of(data: Any) -> Backend:
    """Where `data` or, under Dask, its chunks live. Lists and data frames count as NumPy."""
    if isinstance(data, (np.ndarray, np.generic)) or not compat.is_array_api_obj(data):
        return HOST
    if is_dask(data):
        return backend_of(data._meta)
    return Backend(compat.array_namespace(data), compat.device(data))


def to_host(array: Array) -> np.ndarray:
    """`array` as a NumPy array. Every transfer from a device goes through here."""
    if type(array) is np.ndarray:
        return array
    if is_dask(array):
        raise dask_refusal("The input")
    if backend_of(array) is HOST:
        return np.asarray(array)
    if compat.is_cupy_array(array):
        return array.get()
    return np.from_dlpack(array, device="cpu")


def module_name(xp: Any) -> Any:
    """The name under which a module passed as ``xp`` is stored; other values pass through."""
    if isinstance(xp, ModuleType):
        return xp.__name__.removeprefix("array_api_compat.")
    return xp


def _too_old(cupy: ModuleType) -> str | None:
    # Older releases need nvcc for their fast reductions.
    if [int(part) for part in re.findall(r"\d+", cupy.__version__)[:2]] < [14, 2]:
        return f"CuPy {cupy.__version__} is installed, but 14.2 or later is needed"
    return None


def gpu_problem() -> str | None:
    """Why CuPy cannot compute here, or None if it can."""
    try:
        if problem := _too_old(cupy := import_module("cupy")):
            return problem
        # Unlike zeros, this needs the kernel compiler too.
        capability = cupy.arange(1).device.compute_capability
    except ModuleNotFoundError:
        return "CuPy is not installed (it comes with arrayclust's cuda12 and cuda13 extras)"
    except Exception as error:  # a missing driver, library or device each raise their own type
        return f"{type(error).__name__}: {error}"
    return None if int(capability) >= 75 else "the GPU's compute capability is below 7.5"


def _quicker_is_gpu(input_device: Backend, work: Work, n_values: float) -> bool:
    """A job stays where its input is, unless it is long and much quicker in the other place."""
    if compat.is_cupy_namespace(input_device.xp):
        if gpu_problem():
            return False
        here = gpu_cores(input_device.device, work.float32)
        return not pays_to_move(work, n_values, here, thread_count)

    def there() -> float:
        return 0 if gpu_problem() else gpu_cores(sys.modules["cupy"].cuda.Device(), work.float32)

    return pays_to_move(work, n_values, thread_count(), there)


def resolve_backend(
    xp: XpLike, input_device: Backend, X: Any = None, work_of: WorkOf | None = None
) -> Backend:
    """Where ``xp`` asks to compute on data that lives at `input_device`.

    "auto" weighs the `work_of` the shape of `X`. A job that states none stays where it is.
    """
    name = module_name(xp)
    # Tensors are viewed as NumPy or CuPy arrays, which have the kernels and float64.
    if name is None or (isinstance(name, str) and name in ("torch", "jax", "jax.numpy")):
        is_cupy = input_device is not HOST and compat.is_cupy_namespace(input_device.xp)
        if is_cupy and (problem := _too_old(sys.modules["cupy"])):
            raise BackendUnavailableError(f"{problem}. Upgrade it, or pass xp='numpy'.")
        return input_device
    if not isinstance(name, str):
        raise TypeError(f"xp must be an array module, its name, 'auto' or None; got {xp!r}.")
    if name == "auto":
        # Dask's workers are other machines, perhaps, and its shapes may be unknown.
        job = (Work(), 0) if work_of is None or is_dask(X) else work_on(X, work_of)
        name = "cupy" if _quicker_is_gpu(input_device, *job) else "numpy"
    elif name == "cupy" and (problem := gpu_problem()):
        raise BackendUnavailableError(
            f"xp='cupy' cannot be used: {problem}. With xp='auto', NumPy takes over when there "
            "is no usable GPU."
        )
    if name == "numpy":
        return HOST
    try:
        wanted = backend_of(import_module(name).asarray(0))
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(
            f"xp={name!r} is not an installed array library; use 'numpy', 'cupy', 'auto' or None."
        ) from error
    return input_device if wanted.xp is input_device.xp else wanted
