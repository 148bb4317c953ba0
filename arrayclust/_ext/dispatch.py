"""Picks the build of the SIMD kernels that suits this processor."""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from arrayclust._ext.processor import instruction_sets

# Not every build exists: ARRAYCLUST_BUILD chooses, and a universal2 Python has the baseline alone.
SUPPORTED = [name for name in instruction_sets() if find_spec(f"arrayclust._ext.{name}.distances")]
if not SUPPORTED:
    raise ImportError(
        "This copy of arrayclust was compiled for a newer processor, and this one runs only "
        f"{instruction_sets()}. Install it again without ARRAYCLUST_BUILD, or run `make build`."
    )
instruction_set: str = os.environ.get("ARRAYCLUST_ISA", SUPPORTED[-1])
if instruction_set not in SUPPORTED:
    raise ImportError(f"ARRAYCLUST_ISA={instruction_set}, but only {SUPPORTED} can run here.")

_load = cache(import_module)


def forward(module: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's ``__getattr__`` and ``__dir__``, which lead to its build for `instruction_set`."""
    name = module.rpartition(".")[2]

    def build() -> object:
        return _load(f"arrayclust._ext.{instruction_set}.{name}")

    return lambda attribute: getattr(build(), attribute), lambda: dir(build())
