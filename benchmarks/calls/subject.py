"""What a subject of the survey declares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from benchmarks.calls.inputs import SIZES, USUAL, Sample

Maker = Callable[[Sample], Any]


@dataclass(frozen=True)
class Subject:
    """`makers` give each library's unfitted model, or None for a sample that it cannot take.

    `large_rows` keeps slow peers to seconds. `rows` gives the input, before any way holds it.
    """

    makers: Mapping[str, Maker]
    large_rows: int
    ways: tuple[str, ...] = USUAL
    calls: tuple[str, ...] = ("fit", "predict", "predict one", "pickle")
    most_columns: int = 1000
    sizes: tuple[str, ...] = tuple(SIZES)
    rows: Callable[[Sample], np.ndarray] = lambda sample: sample.X


class Call(BaseEstimator):
    """A function of the rows, in the form of an estimator."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def fit(self, X: Any, y: Any = None) -> Self:
        self.result_ = self.function(X)
        return self


def named(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)
