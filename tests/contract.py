"""Checks of the public contract that every estimator's tests call."""

import io
import pickle
import signal
import threading
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest

import arrayclust


class _PublicUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        ours = module == "arrayclust" and not name.startswith("_")
        assert ours or module.partition(".")[0] in ("numpy", "builtins"), f"{module}.{name}"
        return super().find_class(module, name)


def through_pickle(model):
    """A copy of `model`, from a pickle that may name only NumPy and our public classes."""
    copy = _PublicUnpickler(io.BytesIO(pickle.dumps(model))).load()
    assert type(copy) is getattr(arrayclust, type(model).__name__)
    return copy


def fit_until_interrupted(model, X):
    """Press Ctrl-C during a long fit, and check that the fit gives way."""
    done = threading.Event()

    def press():
        time.sleep(0.03)
        while not done.wait(0.001):
            signal.raise_signal(signal.SIGINT)

    def answer(number, frame):
        # Raised elsewhere, as in a callback of the garbage collector, the interrupt could be lost.
        if not done.is_set() and frame.f_globals["__name__"].startswith("arrayclust."):
            done.set()
            raise KeyboardInterrupt

    earlier = signal.signal(signal.SIGINT, answer)
    # Windows has no timer signals, and runs the handler of Ctrl-C on a thread too.
    (presser := threading.Thread(target=press)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X)
    finally:
        done.set()
        presser.join()
        signal.signal(signal.SIGINT, earlier)


def _memory_map(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def _named(X):
    return {f"c{j}": column for j, column in enumerate(X.T)}


# Each takes a float64 matrix of whole numbers in 0..255 and a scratch folder.
CONTAINERS = {
    "list": lambda X, folder: X.tolist(),
    "pandas": lambda X, folder: pd.DataFrame(_named(X)),
    "pandas-unnamed": lambda X, folder: pd.DataFrame(X),
    "pandas-nullable": lambda X, folder: pd.DataFrame(_named(X)).convert_dtypes(),
    "polars": lambda X, folder: pl.DataFrame(_named(X.astype(np.int32))),
    "int64": lambda X, folder: X.astype(np.int64),
    "uint8": lambda X, folder: X.astype(np.uint8),
    "float16": lambda X, folder: X.astype(np.float16),
    "float32": lambda X, folder: X.astype(np.float32),
    "object": lambda X, folder: X.astype(object),
    "memory-map": _memory_map,
    "fortran": lambda X, folder: np.asfortranarray(X),
    "strided": lambda X, folder: np.repeat(np.repeat(X, 2, axis=0), 2, axis=1)[::2, ::2],
    "big-endian": lambda X, folder: X.astype(">f8"),
}
