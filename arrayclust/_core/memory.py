"""Refuses jobs that cannot fit, before they allocate."""

from contextlib import suppress
from pathlib import Path

import psutil
from array_api_compat import is_cupy_namespace

from arrayclust._core.backend import HOST, Backend

# Asking the system takes longer than a job this small.
_ALWAYS_FITS = 2**24


class JobTooLargeError(ValueError, MemoryError):
    """A job needs more memory than is free."""


def free_bytes(backend: Backend = HOST) -> int:
    """How much more this process may allocate on `backend`."""
    if is_cupy_namespace(backend.xp):
        import cupy

        with backend.device:
            pool = cupy.get_default_memory_pool()
            free, limit = backend.device.mem_info[0] + pool.free_bytes(), pool.get_limit()
            return min(free, limit - pool.used_bytes()) if limit else free
    process = psutil.Process()
    used = process.memory_info()
    limits = [psutil.virtual_memory().available]
    if hasattr(process, "rlimit"):
        for kind, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (cap := process.rlimit(kind)[0]) > 0:
                limits.append(cap - taken)
    with suppress(OSError, ValueError):  # a container's limit; the file says "max" for none
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - used.rss)
    return max(0, min(limits))


def fits_in_memory(n_bytes: float, backend: Backend = HOST) -> bool:
    return n_bytes <= _ALWAYS_FITS or n_bytes <= free_bytes(backend)


def require_memory(n_bytes: float, job: str, alternative: str, backend: Backend = HOST) -> None:
    """Raise unless `n_bytes` are free, naming the `job`, its need and an `alternative`."""
    if not fits_in_memory(n_bytes, backend):
        raise JobTooLargeError(
            f"{job} needs {n_bytes / 1e9:,.2f} GB of memory, but "
            f"{free_bytes(backend) / 1e9:,.2f} GB is free. {alternative}"
        )
