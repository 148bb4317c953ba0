"""The one way to start a kernel.

CuPy passes arguments on as they are, whatever the kernel expects. Here each one is checked against
the kernel's own declaration and packed to its width.
"""

import math
import operator
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import is_cupy_array

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.dispatch import PieceSize
from arrayclust._core.threads import spans
from arrayclust._core.work import gpu_cores
from arrayclust._cuda.source import OPTIONS, THREADS, WARP, Constants, Field, kernels, program

_DTYPES = {
    "bool": np.dtype(np.bool_),
    "u16": np.dtype(np.uint16),
    "int": np.dtype(np.int32),
    "u32": np.dtype(np.uint32),
    "i64": np.dtype(np.int64),
    "u64": np.dtype(np.uint64),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
}
_TYPE_STRINGS = {name: dtype.str for name, dtype in _DTYPES.items()}
_MAX_GRID = (2**31 - 1, 2**16 - 1)
# About what fills a large GPU. It is not read off the GPU, since it decides the order of sums.
BUSY_THREADS = 2**17
GPU_THREADS = PieceSize(BUSY_THREADS)
# The most that a launch and one of its threads should do, in columns of float64 distances. That is
# a quarter of a second on a GPU worth so many `gpu_cores`; Windows resets a GPU after two seconds.
TURN_COST, THREAD_COST, _LARGE_GPU_CORES = PieceSize(2**38), PieceSize(2**22), 32
_SAVED_VALUES = 40


class Launch(NamedTuple):
    """`reads` and `writes` hold the arrays whose addresses are among the packed `arguments`."""

    file: str
    constants: Constants
    name: str
    grid: tuple[int, int]
    arguments: list[np.ndarray | np.generic]
    reads: list[Array]
    writes: list[Array]


def blocks_for(n_threads: int) -> int:
    return -(-n_threads // THREADS)


def blocks_for_warps(n_warps: int) -> int:
    return blocks_for(n_warps * WARP)


def looping_blocks(n_threads: int) -> int:
    """For a kernel that loops over a list of unknown length. Even idle blocks cost time."""
    return blocks_for(min(n_threads, 2 * GPU_THREADS.value))


def launch(kernel: str, grid: int | tuple[int, int], *arguments: object, **constants: int) -> None:
    """Queue `kernel`, given as "file.name", on the current stream, in blocks of THREADS threads.

    A pointer takes an array of its type or None, a struct takes a tuple, and a Matrix takes a 2D
    float array or None. The file is compiled once for each set of `constants`. A pointer to `real`
    takes float32 if the constant SINGLE is set, and otherwise float64.
    """
    file, name = kernel.split(".")
    x, y = grid if isinstance(grid, tuple) else (grid, 1)
    if x > _MAX_GRID[0] or y > _MAX_GRID[1]:
        raise ValueError(f"{kernel} cannot run on a grid of {x} by {y} blocks.")
    if x == 0 or y == 0:
        return
    call = Launch(file, tuple(constants.items()), name, (int(x), int(y)), [], [], [])
    for (read, dtype), argument in zip(_parameters(kernel), arguments, strict=True):
        # CuPy passes a NumPy array of one element by value.
        value = read(argument, call)
        call.arguments.append(np.array([value], dtype) if dtype.names else dtype.type(value))
    devices = [array.device for array in call.reads + call.writes]
    if devices.count(devices[0]) < len(devices):
        raise ValueError(f"The arrays of {kernel} are on different devices.")
    run(call)


def launch_in_turns(
    kernel: str,
    n_items: int,
    cost: int,
    *arguments: Any,
    parts: int = 1,
    cuts: bool = True,
    passes: int = 1,
    **constants: int,
) -> None:
    """Launch a thread for each item and part, giving the kernel a Span or a Turn first.

    An item costs `cost` columns of distances, and the last argument but for None is an array. A
    long job is cut into turns that are waited for, so that Ctrl-C and a desktop's watchdog get an
    answer. Fewer items than fill a GPU would not end sooner, so if `cuts` allows it, a Turn also
    cuts each item's work into pieces. The kernel is then led through those `passes` times.
    """
    file, name = kernel.split(".")
    takes_turn = kernels(file)[name][0].type == "Turn"
    output = next(argument for argument in reversed(arguments) if argument is not None)
    share, n_multiprocessors = _size_of_gpu(output)
    n_threads, n_pieces = GPU_THREADS.value // 2, 1
    if takes_turn and cuts:
        n_pieces = max(1, math.ceil(cost / (parts * THREAD_COST.value * share)))
    else:
        n_threads = max(int(n_threads * share), min(n_threads, n_multiprocessors * THREADS))
    size = max(n_threads // parts, turn_cost(output) * n_pieces // max(1, cost))
    saved, n_stages = None, 1
    if n_pieces > 1:
        xp, device = backend_of(output)
        saved = xp.empty(_SAVED_VALUES * parts * min(size, n_items), dtype=xp.uint64, device=device)
        n_stages = passes * n_pieces
    for span, stage in product(spans(n_items, size), range(n_stages)):
        turn = span.start, span.stop, *((stage, n_pieces, saved) if takes_turn else ())
        launch(kernel, (blocks_for(span.stop - span.start), parts), turn, *arguments, **constants)
        if n_items > size or n_stages > 1:
            wait_for(output)


def turn_cost(beside: Array) -> int:
    """The columns of float64 distances that one launch may take, on the GPU of this array."""
    return int(TURN_COST.value * _size_of_gpu(beside)[0])


def _size_of_gpu(beside: Array) -> tuple[float, int]:
    """Its float64 speed as a share of a large GPU's, up to one, and its multiprocessors."""
    if not is_cupy_array(beside):
        return 1, 1
    share = gpu_cores(beside.device, float32=False) / _LARGE_GPU_CORES
    return min(1, share), beside.device.attributes["MultiProcessorCount"]


def wait_for(array: Array) -> None:
    """Wait until the array's GPU has done what is queued. Its values may still be unwritten."""
    xp, device = backend_of(array)
    to_host(xp.zeros(1, device=device))


def parts_for(n_items: int) -> int:
    """Into how many parts, a power of two, to cut the work of each item to fill a GPU."""
    return 1 << (min(GPU_THREADS.value // max(1, n_items), 256) | 1).bit_length() - 1


def strands_for(n_rows: int, n_threads: int) -> int:
    """Among how many sets of `n_threads` to deal out rows, so as to fill a GPU."""
    return max(1, min(GPU_THREADS.value // n_threads, n_rows // 16))


def run(call: Launch) -> None:
    with (call.reads + call.writes)[0].device:
        function = _function(call.file, call.constants, call.name)
        function(call.grid, (THREADS,), tuple(call.arguments))


@cache
def _function(file: str, constants: Constants, name: str) -> Callable[..., None]:
    import cupy

    # CuPy keeps one build of the module for each device.
    return cupy.RawModule(code=program(file, constants), options=OPTIONS).get_function(name)


# Checks an argument, and gives the numbers that it is packed from.
_Reader = Callable[[Any, Launch], Any]


@cache
def _parameters(kernel: str) -> list[tuple[_Reader, np.dtype]]:
    """They are worked out once, since a step of k-means passes about a hundred values."""
    file, name = kernel.split(".")
    return [(_reader(field), _dtype(field)) for field in kernels(file)[name]]


def _dtype(field: Field) -> np.dtype:
    if field.members:
        return np.dtype([(member.name, _dtype(member)) for member in field.members], align=True)
    return np.dtype(np.uint64) if field.is_pointer else _DTYPES[field.type]


def _reader(field: Field) -> _Reader:
    if field.is_pointer:
        return partial(_pointer, field)
    if field.type == "Matrix":
        return partial(_matrix, field.members[0], field.members[1])
    if field.members:
        return partial(_struct, [_reader(member) for member in field.members])
    return partial(_number, field, float if _DTYPES[field.type].kind == "f" else operator.index)


def _struct(members: list[_Reader], items: tuple[Any, ...], call: Launch) -> tuple[Any, ...]:
    return tuple([read(item, call) for read, item in zip(members, items, strict=True)])


def _number(field: Field, convert: Callable[[Any], float], value: Any, call: Launch) -> float:
    if type(value) is not int and hasattr(value, "__cuda_array_interface__"):
        raise TypeError(f"{call.name} takes {field.name} from the host; reading it would wait.")
    return convert(value)  # NumPy refuses a Python int that does not fit


def _matrix(floats: Field, doubles: Field, array: Array | None, call: Launch) -> tuple[int, ...]:
    if array is None:
        return 0, 0, 0, 0
    layout = getattr(array, "__cuda_array_interface__", None)
    if layout and layout["typestr"] == _TYPE_STRINGS["double"]:
        return 0, _pointer(doubles, array, call, layout), *array.shape
    return _pointer(floats, array, call, layout), 0, *array.shape


def _pointer(field: Field, array: Array | None, call: Launch, layout: Any = None) -> int:
    """`layout` is the array's CUDA Array Interface, which CuPy builds anew at each use."""
    if array is None:
        return 0
    if not (layout := layout or getattr(array, "__cuda_array_interface__", None)):
        raise TypeError(f"{call.name} takes {field.name} on the device, not on the host.")
    if (kind := field.type) == "real":
        kind = "float" if dict(call.constants)["SINGLE"] else "double"
    if layout["typestr"] != _TYPE_STRINGS[kind]:
        raise TypeError(f"{call.name} takes {field.name} as {kind}, not {array.dtype}.")
    if layout["strides"] is not None:
        if not field.is_const:
            raise ValueError(f"{call.name} writes to {field.name}, which must be in C order.")
        array = backend_of(array).xp.reshape(array, (-1,), copy=True)
        layout = array.__cuda_array_interface__
    (call.reads if field.is_const else call.writes).append(array)
    return layout["data"][0]
