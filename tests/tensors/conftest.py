"""These tests need PyTorch or JAX. They skip without, unless ``--require-tensors`` is given."""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import issparse


def _library(request, name):
    if request.config.getoption("--require-tensors"):
        return import_module(name)
    return pytest.importorskip(name)


@pytest.fixture
def torch(request):
    return _library(request, "torch")


@pytest.fixture
def jax(request):
    return _library(request, "jax")


class Library(NamedTuple):
    name: str
    type: type
    xp: Any

    def put(self, value, dtype=None):
        """An array as a tensor, which has a gradient if it can. Other values stay as they are."""
        if not isinstance(value, np.ndarray):
            return value
        tensor = self.xp.asarray(value.copy(), dtype=dtype and getattr(self.xp, dtype))
        if self.name == "torch" and tensor.is_floating_point():
            return tensor.requires_grad_().clone()
        return tensor

    def assert_returned(self, found, wanted, what=""):
        """`found` is `wanted` to the bit, but has tensors for its arrays of numbers."""
        if isinstance(wanted, np.ndarray) and wanted.dtype.kind in "biuf":
            assert isinstance(found, self.type), f"{what} is a {type(found).__name__}"
            if self.name == "jax" and wanted.itemsize == 8:
                wanted = wanted.astype(f"{wanted.dtype.kind}4")
            assert_array_equal(np.asarray(found), wanted, what, strict=True)
        elif isinstance(wanted, list | tuple | dict):
            assert (type(found), len(found)) == (type(wanted), len(wanted)), what
            for key in wanted if isinstance(wanted, dict) else range(len(wanted)):
                self.assert_returned(found[key], wanted[key], f"{what}[{key}]")
        elif issparse(wanted):
            assert_array_equal(found.toarray(), wanted.toarray(), what)
        elif isinstance(wanted, np.ndarray) or np.isscalar(wanted):
            assert_array_equal(found, wanted, what)
        else:
            assert type(found) is type(wanted), what


@pytest.fixture(params=["torch", "jax"])
def library(request):
    module = request.getfixturevalue(request.param)
    if request.param == "torch":
        return Library("torch", module.Tensor, module)
    return Library("jax", module.Array, module.numpy)
