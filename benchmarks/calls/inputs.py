"""Shapes drawn from a seed, and the ways in which users hand data over."""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from benchmarks.data import blobs

# The ranges of rows and columns. A large input has about as many rows as its subject allows.
SIZES = {
    "small": ((200, 400), (2, 20)),
    "wide": ((300, 1200), (100, 500)),
    "middling": ((2000, 4000), (4, 40)),
    "large": (None, (3, 12)),
}
METRICS = ("manhattan", "chebyshev", "cosine")
PLAIN = "plain"
TENSORS = ("torch", "jax")
CONTAINERS = ("pandas", "polars", "memmap", *TENSORS)
INTERFACES = (PLAIN, "float32", *CONTAINERS)
# Missing-value codes and ties, which strain whatever rounds the rows or prunes by distance.
FLAWS = ("coded cell", "coded column", "levels", "repeats")
USUAL = (*INTERFACES, "pipeline", *FLAWS)
CODE = 999_999


class Sample:
    """Standardized blobs, with parameters that suit them."""

    def __init__(self, size: str, seed: int, large_rows: int, most_columns: int) -> None:
        rng = np.random.default_rng([seed, list(SIZES).index(size)])
        rows, columns = SIZES[size]
        n_rows = int(rng.uniform(*(rows or (0.7 * large_rows, 1.3 * large_rows))))
        n_columns, self.k = min(int(rng.integers(*columns)), most_columns), int(rng.integers(3, 13))
        X = blobs(n_rows, n_columns, self.k, seed=seed)
        self.X = (X - X.mean(axis=0)) / X.std(axis=0)
        self.weights = rng.integers(1, 4, n_rows).astype(np.float64)
        self.metric = "euclidean"

    @cached_property
    def labels(self) -> np.ndarray:
        return cdist(self.X, self.X[: self.k]).argmin(axis=1)

    def distance_to(self, rank: int) -> float:
        """The usual distance from a row to its neighbor of this rank."""
        distances = cdist(self.X[:40], self.X, self.metric.replace("manhattan", "cityblock"))
        return float(np.median(np.partition(distances, rank)[:, rank]))


def flawed(way: str, X: np.ndarray) -> np.ndarray:
    """`X` with the flaw that this way names, if any. Where any row has a code, row 0 has."""
    rows, rng = X.copy(), np.random.default_rng(0)
    if way == "coded cell":
        rows[0, 0] = CODE
    elif way == "coded column":
        rows[(rng.random(len(X)) < 0.4) | (np.arange(len(X)) == 0), 0] = CODE
    elif way == "levels":
        return 0.9 * np.round(X / 0.9)
    elif way == "repeats":
        return X[rng.integers(len(X) // 4 + 1, size=len(X)) // 4]
    return rows


def _frame(library: str, X: np.ndarray) -> Any:
    return import_module(library).DataFrame({f"x{j}": column for j, column in enumerate(X.T)})


def _mapped(X: np.ndarray, folder: Path) -> np.ndarray:
    path = folder / f"{len(list(folder.iterdir()))}.npy"
    np.save(path, X)
    return np.load(path, mmap_mode="r")


def _jax(X: np.ndarray) -> Any:
    jax = import_module("jax")
    jax.config.update("jax_enable_x64", True)  # the same values as the plain call gets
    return jax.numpy.asarray(X)


def held(way: str, X: np.ndarray, folder: Path) -> Any:
    """`X` in the container of this way. Memory maps are kept in `folder`."""
    containers: dict[str, Callable[[], Any]] = {
        "float32": lambda: X.astype(np.float32),
        "pandas": lambda: _frame("pandas", X),
        "polars": lambda: _frame("polars", X),
        "memmap": lambda: _mapped(X, folder),
        "torch": lambda: import_module("torch").from_numpy(X),
        "jax": lambda: _jax(X),
        "sparse": lambda: csr_array(np.maximum(X, 0) + (np.arange(X.shape[1]) == 0)),
    }
    return containers.get(way, lambda: flawed(way, X))()
