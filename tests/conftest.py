from contextlib import ExitStack, nullcontext
from functools import cache

import array_api_strict
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from arrayclust._core.backend import HOST, Backend, gpu_problem, resolve_backend
from arrayclust._core.dispatch import BACKEND
from arrayclust._ext import dispatch
from tests.cuda.emulator import emulated_gpu

settings.register_profile(
    "quick",
    max_examples=15,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")

# Arrays on this device refuse to mix with NumPy's, as a GPU's do.
STRICT = Backend(array_api_strict, array_api_strict.Device("device1"))

no_gpu = cache(gpu_problem)


def pytest_addoption(parser):
    parser.addoption(
        "--emulate-cuda",
        action="store_true",
        help="run the 'array_api' cases through the CUDA kernels, on the host (slow)",
    )
    parser.addoption(
        "--require-tensors",
        action="store_true",
        help="fail the tests in tests/tensors, and do not skip them, if PyTorch or JAX is missing",
    )
    parser.addoption(
        "--no-memory-pool",
        action="store_true",
        help="give each CuPy array an allocation of its own, for compute-sanitizer",
    )
    parser.addoption(
        "--every",
        type=int,
        default=1,
        metavar="N",
        help="run every Nth of the selected cases, where emulation makes all of them too slow",
    )


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    every = config.getoption("--every")
    config.hook.pytest_deselected(items=[item for i, item in enumerate(items) if i % every])
    items[:] = items[::every]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        if no_gpu():
            pytest.skip(no_gpu())
        if item.config.getoption("--no-memory-pool"):
            import cupy

            cupy.cuda.set_allocator(None)


@pytest.fixture(autouse=True)
def repeatable_draws():
    """Even an estimator without ``random_state`` draws the same in every run."""
    np.random.seed(0)


@pytest.fixture
def force():
    """``force(choice, value)`` fixes an `Engine` or a `PieceSize` for the rest of the test."""
    with ExitStack() as stack:
        yield lambda choice, value: stack.enter_context(choice.forced(value))


@pytest.fixture(params=dispatch.SUPPORTED)
def instruction_set(request, monkeypatch):
    """Run the test on each SIMD build that this processor supports."""
    monkeypatch.setattr(dispatch, "instruction_set", request.param)


@pytest.fixture(
    params=[
        *dispatch.SUPPORTED,
        "array_api",
        pytest.param("cupy", marks=pytest.mark.gpu),
        pytest.param("cupy-array_api", marks=pytest.mark.gpu),
    ]
)
def backend(request, monkeypatch):
    """Run the test on every backend's kernels. Place its input with ``backend.put``."""
    name = request.param
    if name in dispatch.SUPPORTED:
        monkeypatch.setattr(dispatch, "instruction_set", name)
        yield HOST
    elif name == "array_api":
        with emulated_gpu() if request.config.getoption("--emulate-cuda") else nullcontext():
            yield STRICT
    else:
        with BACKEND.forced("array_api" if name == "cupy-array_api" else None):
            yield resolve_backend("cupy", HOST)
