"""What is installed, and where computation will run."""

import platform
from importlib.metadata import version

import arrayclust
from arrayclust._core.backend import gpu_problem
from arrayclust._core.threads import thread_count
from arrayclust._ext import dispatch

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "array-api-compat", "array-api-extra", "narwhals")


def show_versions() -> None:
    """Print the versions, instruction set and GPU in use, or the reason why no GPU is.

    Examples
    --------
    >>> import arrayclust
    >>> arrayclust.show_versions()  # doctest: +ELLIPSIS
    arrayclust...
    """
    problem = gpu_problem()
    facts = {
        "arrayclust": arrayclust.__version__,
        "python": f"{platform.python_version()} on {platform.platform()}",
        **{name: version(name) for name in _LIBRARIES},
        "instruction set": f"{dispatch.instruction_set} (of {', '.join(dispatch.SUPPORTED)})",
        "threads": str(thread_count()),
        "xp='auto' uses": "numpy" if problem else "cupy where that is quicker",
        **({"GPU": f"not used: {problem}"} if problem else _gpu_facts()),
    }
    for name, value in facts.items():
        print(f"{name:18}{value}")


def _gpu_facts() -> dict[str, str]:
    import cupy

    runtime, device = cupy.cuda.runtime, cupy.cuda.Device()
    gpu, (free, total) = runtime.getDeviceProperties(device.id), device.mem_info
    driver, library = runtime.driverGetVersion(), runtime.runtimeGetVersion()
    return {
        "cupy": cupy.__version__,
        "CUDA": f"driver {_dotted(driver)}, runtime {_dotted(library)}",
        "GPU": f"{gpu['name'].decode()} (device {device.id}; {runtime.getDeviceCount()} in all)",
        "capability": f"{gpu['major']}.{gpu['minor']}",
        "GPU memory": f"{free / 1e9:.1f} GB free of {total / 1e9:.1f}",
    }


def _dotted(cuda_version: int) -> str:
    return f"{cuda_version // 1000}.{cuda_version % 1000 // 10}"
