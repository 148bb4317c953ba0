"""Picks the build of the SIMD kernels that suits this processor."""

import os
from functools import cache
from importlib import import_module
from types import ModuleType

from arrayclust._ext.processor import instruction_sets

SUPPORTED: list[str] = instruction_sets()
instruction_set: str = os.environ.get("ARRAYCLUST_ISA", SUPPORTED[-1])
if instruction_set not in SUPPORTED:
    raise ImportError(f"ARRAYCLUST_ISA={instruction_set}, but this processor runs {SUPPORTED}.")

_load = cache(import_module)


def simd(name: str) -> ModuleType:
    """The module compiled from ``simd/<name>.pyx`` for the instruction set in use."""
    return _load(f"arrayclust._ext.{instruction_set}.{name}")
