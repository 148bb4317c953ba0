"""Counts the calls on array-api-strict's device that would make the host wait for a GPU."""

import traceback
from contextlib import contextmanager

import array_api_strict as xp
import pytest
from array_api_strict._array_object import Array


def _always(*args, **kwargs):
    return True


def _has_mask(array, key, *value):
    parts = key if isinstance(key, tuple) else (key,)
    return any(isinstance(part, Array) and part.dtype == xp.bool for part in parts)


_WAITS = [
    *((Array, f"__{name}__", _always) for name in ("bool", "int", "float", "index", "dlpack")),
    *((xp, f"unique_{name}", _always) for name in ("all", "counts", "inverse", "values")),
    (xp, "nonzero", _always),
    (xp, "clip", _always),  # array-api-compat's assigns through masks
    (xp, "repeat", lambda x, repeats, **kwargs: isinstance(repeats, Array)),
    (Array, "__getitem__", _has_mask),
    (Array, "__setitem__", _has_mask),
]


@contextmanager
def counting_syncs():
    """Yield a list that gets the calling line and the size of the array, for each wait."""
    syncs = []

    def counted(function, waits):
        def wrapper(array, *args, **kwargs):
            stack = traceback.extract_stack(limit=4)[:-1] if waits(array, *args, **kwargs) else []
            if stack and "array_api_strict" not in stack[-1].filename:
                caller = next(frame for frame in stack[::-1] if frame.name != "to_host")
                syncs.append((f"{caller.filename}:{caller.lineno}", array.size))
            return function(array, *args, **kwargs)

        return wrapper

    with pytest.MonkeyPatch.context() as patch:
        for owner, name, waits in _WAITS:
            patch.setattr(owner, name, counted(getattr(owner, name), waits))
        yield syncs
