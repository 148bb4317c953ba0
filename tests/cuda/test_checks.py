"""The checks that need no GPU must themselves be able to fail."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import arrayclust
from arrayclust._core.backend import to_host
from arrayclust._cuda import launcher, source
from arrayclust._cuda.launcher import launch
from tests.conftest import STRICT
from tests.cuda.emulator import BACKWARD, FORWARD, SHUFFLED, KernelFault, emulated_gpu
from tests.cuda.machine_code import disassemble
from tests.cuda.syncs import counting_syncs

xp = STRICT.xp
cuda_source = pytest.mark.cuda_source


@pytest.fixture(autouse=True)
def planted_kernels(monkeypatch):
    monkeypatch.setitem(source.files(), "faults.cu", Path(__file__).with_name("faults.cu"))


def output():
    return STRICT.put(np.zeros(source.THREADS, np.int32))


@cuda_source
@pytest.mark.parametrize("order", [FORWARD, BACKWARD, SHUFFLED])
@pytest.mark.parametrize(
    ("kernel", "n_blocks", "report"),
    [
        ("barrier_after_write", 1, "unset shared memory|race"),
        ("barrier_before_reuse", 1, "race"),
        ("warp_barrier_across_warps", 1, "race"),
        ("peek_at_shared", 1, "race"),
        ("unset_shared", 1, "unset shared memory"),
        ("write_past_end", 1, "out of bounds"),
        ("read_before_start", 1, "out of bounds"),
        ("misaligned", 1, "misaligned access"),
        ("return_before_shuffle", 1, "not every lane"),
        ("return_before_barrier", 1, "not every thread"),
        ("two_blocks_one_cell", 2, "race"),
    ],
)
def test_the_emulator_finds_planted_faults(kernel, n_blocks, report, order):
    with emulated_gpu(order):
        launch(f"faults.{kernel}", n_blocks, False, output())
        with pytest.raises(KernelFault, match=f": .*({report})"):
            launch(f"faults.{kernel}", n_blocks, True, output())


@cuda_source
def test_unset_global_memory_is_neither_read_nor_copied():
    with emulated_gpu():
        out = xp.empty_like(output())
        with pytest.raises(KernelFault, match="read of unset memory"):
            launch("faults.unset_shared", 1, False, out)
        out[1:] = 0
        assert not to_host(out[1:]).any()
        with pytest.raises(KernelFault, match="copy of unset memory"):
            to_host(out)


@cuda_source
def test_a_swap_that_is_not_retried_loses_counts():
    retried, tried_once = output(), output()
    with emulated_gpu():
        launch("faults.count_by_swapping", 1, False, retried)
        launch("faults.count_by_swapping", 1, True, tried_once)
    assert int(tried_once[0]) < int(retried[0]) == source.THREADS


@cuda_source
def test_dependence_on_thread_order_shows():
    winners = set()
    for order in (FORWARD, BACKWARD, SHUFFLED):
        with emulated_gpu(order):
            launch("faults.last_one_wins", 1, out := output())
        winners.add(int(out[0]))
    assert len(winners) == 3


def arguments(backend, dtype=np.float32):
    X = backend.put(np.arange(12, dtype=dtype).reshape(3, 4))
    offsets = backend.put(np.arange(8, dtype=np.int32))
    return [X.T, offsets[::2], 0.5, 2**40, backend.put(np.zeros(4))]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arguments_arrive_whatever_their_strides(gpu, dtype):
    values = arguments(gpu, dtype)
    launch("faults.scaled", 1, *values)
    assert_array_equal(to_host(values[-1]), np.array([4, 6.5, 9, 11.5]) + 2**40)


@pytest.mark.parametrize(
    ("place", "wrong", "error", "report"),
    [
        (0, lambda put: put(np.zeros((4, 3), np.int32)), TypeError, "as float, not"),
        (1, lambda put: put(np.zeros(4, np.int64)), TypeError, "offsets as int, not"),
        (1, lambda put: np.zeros(4, np.int32), TypeError, "not on the host"),
        (2, lambda put: put(np.ones(1))[0], TypeError, "factor from the host"),
        (3, lambda put: 1.5, TypeError, "integer"),
        (3, lambda put: 2**63, OverflowError, "too large"),
        (4, lambda put: put(np.zeros(8))[::2], ValueError, "C order"),
    ],
)
def test_the_launcher_refuses_wrong_arguments(gpu, place, wrong, error, report):
    values = arguments(gpu)
    values[place] = wrong(gpu.put)
    with pytest.raises(error, match=report):
        launch("faults.scaled", 1, *values)


@cuda_source
def test_the_launcher_refuses_wrong_counts_grids_and_devices():
    values = arguments(STRICT)
    with emulated_gpu():
        with pytest.raises(ValueError, match="shorter"):
            launch("faults.scaled", 1, *values[:-1])
        with pytest.raises(ValueError, match="grid"):
            launch("faults.scaled", (1, 2**16), *values)
        with pytest.raises(ValueError, match="different devices"):
            launch("faults.scaled", 1, *values[:-1], xp.zeros(4))


@cuda_source
def test_a_wrong_width_is_caught_against_the_ptx():
    calls = []
    with emulated_gpu():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(launcher, "run", calls.append)
            launch("faults.scaled", 1, *arguments(STRICT))
        calls[0].arguments[2] = np.float64(0.5)
        with pytest.raises(AssertionError, match="widths differ"):
            launcher.run(calls[0])


@cuda_source
@pytest.mark.parametrize(
    ("text", "report"),
    [
        ("#include <stdint.h>", "stdint.h"),
        ("__global__ void f(float* x) { *x = INFINITY; }", "INFINITY"),
        (
            "__global__ void f(int* x) { __shared__ int s[13000]; s[*x] = 1; *x = s[x[1]]; }",
            "shared",
        ),
    ],
)
def test_nvrtc_refuses_what_a_gpu_would(text, report):
    pytest.importorskip("cuda.bindings")
    from tests.cuda.nvrtc import CompileError, compile_to_ptx

    with pytest.raises(CompileError, match=report):
        compile_to_ptx(text, 75)


@cuda_source
@pytest.mark.parametrize("fault", ["lean", "float64", "spilled", "calling"])
def test_the_machine_code_shows_what_slows_a_loop(fault):
    code = disassemble(f"faults.{fault}_loop")
    loop = code.hot_loop("FFMA")
    assert code.whole.float64 > loop.float64
    assert (loop.float64 > 0, loop.spills > 0) == (fault == "float64", fault == "spilled")
    assert loop.is_lean == (fault == "lean")


@pytest.mark.parametrize(
    "wait",
    [
        to_host,
        lambda x: float(x[0]),
        lambda x: bool(x[0] > 0),
        lambda x: x[x > 0],
        lambda x: xp.nonzero(x),
        lambda x: xp.unique_values(x),
        lambda x: xp.repeat(x, xp.astype(x, xp.int64)),
    ],
)
def test_syncs_are_counted(wait):
    x = STRICT.put(np.ones(3))
    with counting_syncs() as syncs:
        xp.sum(xp.repeat(x, 2)[1:] * 2)
        assert not syncs
        wait(x)
    assert len(syncs) == 1


def test_no_two_cuda_files_share_a_name():
    assert sorted(Path(arrayclust.__file__).parent.rglob("*.cu*")) == sorted(
        path for name, path in source.files().items() if name != "faults.cu"
    )
