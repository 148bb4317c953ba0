"""Stands in for a GPU behind the launcher, with array-api-strict's device as its memory.

Each program that is launched is first compiled by NVRTC for every supported architecture, and the
launch's arguments are checked against the PTX. Then it runs on the host, under scheduler.cpp.
"""

import ctypes
import hashlib
import itertools
import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import array_api_strict
import numpy as np
import pytest
from array_api_strict._array_object import Array

from arrayclust._core.dispatch import BACKEND
from arrayclust._cuda import launcher
from arrayclust._cuda.source import OPTIONS, THREADS, kernels, program

HERE = Path(__file__).parent
CACHE = HERE.parents[1] / "build" / "emulator"
FORWARD, BACKWARD, SHUFFLED = 0, 1, 2
# Fills every word of an `empty` array. It is NaN as a float of either width.
UNSET = 0x7FFDA5A5

_GXX = ["g++", "-std=c++17", "-shared", "-fPIC", "-ffp-contract=off", "-U_FORTIFY_SOURCE"]
_WATCHED = [
    *("-O1", "-fsanitize=thread", "-nostdlib", "-fno-gnu-unique", "-fno-strict-aliasing"),
    *("--param=tsan-distinguish-volatile=1", "--param=tsan-instrument-func-entry-exit=0"),
]


class KernelFault(AssertionError):
    pass


def cached(suffix, inputs, make):
    """The file that ``make(path)`` writes, built once for these `inputs` among all processes."""
    path = CACHE / (hashlib.sha256(repr(inputs).encode()).hexdigest()[:24] + suffix)
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        make(draft)
        draft.replace(path)
    return path


def _library(source, flags, libraries=()):
    def make(path):
        command = [*_GXX, *flags, "-x", "c++", "-", "-x", "none", *libraries, "-o", path]
        subprocess.run(command, input=source, text=True, check=True)

    return cached(".so", (source, _GXX, flags, libraries), make)


@cache
def _scheduler():
    path = _library(
        (HERE / "scheduler.cpp").read_text(), ["-O2", f"-DTHREADS={THREADS}", f"-DUNSET={UNSET}"]
    )
    # PyDLL keeps the GIL, so launches from several threads take turns.
    scheduler = ctypes.PyDLL(path)
    scheduler.emulate.restype = ctypes.c_char_p
    return scheduler, path


@cache
def _host_build(file, constants):
    parts = [(HERE / "device.hpp").read_text(), program(file, constants)]
    for name, fields in kernels(file).items():
        types = [field.type + "*" * field.is_pointer for field in fields]
        values = ", ".join(f"*({kind}*)arguments[{i}]" for i, kind in enumerate(types))
        parts.append(
            f'extern "C" UNWATCHED void run_{name}(void** arguments) {{ {name}({values}); }}'
        )
    return ctypes.CDLL(_library("\n".join(parts), _WATCHED, [str(_scheduler()[1]), "-lm", "-lc"]))


@cache
def _device_widths(file, constants):
    from tests.cuda import nvrtc

    source = program(file, constants)

    def make(path):
        builds = (nvrtc.compile_to_ptx(source, target) for target in nvrtc.ARCHITECTURES)
        path.write_text(json.dumps([nvrtc.parameter_widths(ptx) for ptx in builds]))

    inputs = source, OPTIONS, nvrtc.version(), Path(nvrtc.__file__).read_text()
    return json.loads(cached(".json", inputs, make).read_text())


def _run(call, order, reads):
    values = [np.array(argument) for argument in call.arguments]
    for widths in _device_widths(call.file, call.constants):
        assert [value.nbytes for value in values] == widths[call.name], "widths differ from the PTX"
    library = _host_build(call.file, call.constants)
    arrays = [(array._array, True) for array in call.writes]
    arrays += [(array._array, False) for array in call.reads]
    buffers = np.array([(a.ctypes.data, a.nbytes, a.itemsize, written, 0) for a, written in arrays])
    addresses = np.array([value.ctypes.data for value in values])
    entry = getattr(library, f"run_{call.name}")
    pointers = entry, addresses.ctypes, library.library_layout, buffers.ctypes
    if fault := _scheduler()[0].emulate(*pointers, len(buffers), *call.grid, order):
        raise KernelFault(f"{call.file}.{call.name}: {fault.decode()}")
    for (array, _), n_bytes in zip(arrays, buffers[:, -1], strict=True):
        reads[f"{call.file}.{call.name}", array.dtype.name, array.size] += n_bytes // array.itemsize


def _filled_with_rubbish(create):
    def empty(*args, **kwargs):
        array = create(*args, **kwargs)
        cells = array._array.reshape(-1, order="A").view(np.uint8)
        cells[:] = np.full(cells.size // 4 + 1, UNSET, np.uint32).view(np.uint8)[: cells.size]
        return array

    return empty


def _refusing_rubbish(export):
    """compute-sanitizer's initcheck flags a copy of unset memory, even if nobody looks at it."""

    def checked(array, *args, **kwargs):
        if array._array.itemsize >= 4 and UNSET in np.ravel(array._array).view(np.uint32):
            raise KernelFault("copy of unset memory to the host")
        return export(array, *args, **kwargs)

    return checked


@contextmanager
def emulated_gpu(order=None):
    """Run the CUDA kernels on the host.

    Without `order`, launches take turns at running their threads forward, backward and shuffled.
    It yields a count of the values that are read, by kernel and by the array's dtype and size.
    """
    if sys.platform != "linux":
        pytest.skip("NVRTC and the emulator need Linux")
    orders = itertools.cycle([FORWARD, BACKWARD, SHUFFLED, 3, 4] if order is None else [order])
    reads = Counter()
    with pytest.MonkeyPatch.context() as patch, BACKEND.forced("cuda"):
        patch.setattr(launcher, "run", lambda call: _run(call, next(orders), reads))
        interface = property(lambda array: array._array.__array_interface__)
        patch.setattr(Array, "__cuda_array_interface__", interface, raising=False)
        patch.setattr(Array, "__dlpack__", _refusing_rubbish(Array.__dlpack__))
        for name in ("empty", "empty_like"):
            create = getattr(array_api_strict, name)
            patch.setattr(array_api_strict, name, _filled_with_rubbish(create))
        yield reads
