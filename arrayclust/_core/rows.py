"""How an algorithm sees its data: blocks of rows, wherever they are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from arrayclust._core.backend import HOST, Array, Backend, backend_of, to_host
from arrayclust._core.inputs import (
    check_weights,
    float_dtype,
    numeric_matrix,
    refuse_non_finite,
    to_floats,
)
from arrayclust._core.memory import fits_in_memory, require_memory
from arrayclust._core.threads import spans

STREAMED_BLOCK_BYTES = 2**26


@dataclass
class Block:
    """Consecutive rows, ready for an op.

    `X` is a C-ordered float matrix, `weights` are float64 or None, and `start` is the number of the
    first row. `cache` lets an op keep state beside these rows between passes, such as distance
    bounds. It may be emptied at any time, so an op must be able to rebuild it from its arguments.
    """

    X: Array
    weights: Array | None = None
    start: int = 0
    cache: dict[str, Any] = field(default_factory=dict)


class Mergeable(Protocol):
    def merge(self, later: Self, /) -> Self:
        """The statistics of these rows followed by the `later` ones."""


Statistics = TypeVar("Statistics", bound=Mergeable)
Result = TypeVar("Result")


class Rows(ABC):
    """A weighted matrix that is read in passes.

    Ops compute on `backend`, in blocks of `dtype`. `home` is where the user's input lives, and so
    where results go. `n_weighted` counts the rows of positive weight.
    """

    n_rows: int
    n_weighted: int
    n_columns: int
    dtype: Any
    weighted: bool
    backend: Backend
    home: Backend

    @abstractmethod
    def each(self, op: Callable[..., Result], *args: Any) -> Iterator[Result]:
        """``op(block, *args)`` for every block, in row order. Results should be small."""

    def reduce(self, op: Callable[..., Statistics], *args: Any) -> Statistics:
        """The merged ``op(block, *args)`` of all blocks."""
        return reduce(lambda earlier, later: earlier.merge(later), self.each(op, *args))

    @abstractmethod
    def map(self, op: Callable[..., Array], *args: Any) -> Array:
        """``op(block, *args)``, which has one entry per row, for all rows and at `home`."""

    @abstractmethod
    def take(self, indices: np.ndarray) -> Array:
        """The rows with these numbers, on `backend`."""

    @abstractmethod
    def sample(self, count: int, rng: np.random.RandomState) -> np.ndarray:
        """The numbers of `count` distinct rows, drawn by weight."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.RandomState) -> np.ndarray:
        """The numbers of `count` rows, drawn by weight with replacement."""

    def subset(self, indices: np.ndarray) -> "Rows":
        """The rows with these numbers, in memory and without their weights."""
        return ArrayRows(self.take(indices), None, self.backend, finite=False)

    @abstractmethod
    def whole(self) -> Block:
        """All rows as one block, for algorithms that need random access."""


class ArrayRows(Rows):
    """Rows of one array.

    They form a single block unless a converted copy would be too large: then each pass streams
    them, as from a memory map of integers or through a GPU that is smaller than the data.
    """

    def __init__(
        self, X: object, sample_weight: Any, backend: Backend, *, finite: bool = True
    ) -> None:
        self._source = self._checked(X)
        self.n_rows, self.n_columns = self._source.shape
        self._weights = check_weights(sample_weight, self.n_rows)
        self.weighted = self._weights is not None
        self.n_weighted = self.n_rows
        if self._weights is not None:
            self.n_weighted = int(backend_of(self._weights).xp.count_nonzero(self._weights))
        self.backend, self.home = backend, backend_of(self._source)
        self.dtype = float_dtype(self._source, backend)
        self._row_bytes = self.n_columns * backend.xp.finfo(self.dtype).bits // 8
        self._resident: Block | None = None
        if self._must_stream():
            pieces = spans(self.n_rows, STREAMED_BLOCK_BYTES // self._row_bytes)
            self._streamed: list[tuple[slice, dict[str, Any]]] = [(span, {}) for span in pieces]
        else:
            self._resident = self._load(slice(0, self.n_rows), {})
        if finite and not self.home.xp.isdtype(self._source.dtype, ("integral", "bool")):
            for block in self._blocks():
                refuse_non_finite(block.X, first_row=block.start)

    def _checked(self, X: object) -> Array:
        return numeric_matrix(X)

    def _must_stream(self) -> bool:
        source, n_bytes = self._source, self.n_rows * self._row_bytes
        if n_bytes <= STREAMED_BLOCK_BYTES or self.home is not HOST:
            return False
        if self.backend is HOST:
            if source.dtype == self.dtype and source.flags.c_contiguous:
                return False
            if isinstance(source, np.memmap):
                return True
        # The ops need room beside the copy, and on a GPU they also sort the rows' labels.
        room = n_bytes + (0 if self.backend is HOST else 96 * self.n_rows)
        return not fits_in_memory(n_bytes + room, self.backend)

    def _load(self, span: slice, cache: dict[str, Any]) -> Block:
        weights = None if self._weights is None else self.backend.put(self._weights[span])
        return Block(self.backend.put(to_floats(self._source[span, :])), weights, span.start, cache)

    def _blocks(self) -> Iterator[Block]:
        if self._resident is not None:
            return iter([self._resident])
        return (self._load(span, cache) for span, cache in self._streamed)

    def each(self, op: Callable[..., Result], *args: Any) -> Iterator[Result]:
        for block in self._blocks():
            yield op(block, *args)

    def reduce(self, op: Callable[..., Statistics], *args: Any) -> Statistics:
        return super().reduce(op, *args) if self._resident is None else op(self._resident, *args)

    def map(self, op: Callable[..., Array], *args: Any) -> Array:
        parts = [self.home.put(part) for part in self.each(op, *args)]
        return parts[0] if len(parts) == 1 else self.home.xp.concat(parts)

    def take(self, indices: np.ndarray) -> Array:
        if self._resident is None:
            return self.backend.put(to_floats(self._source[indices]))
        return self.backend.xp.take(self._resident.X, self.backend.put(indices), axis=0)

    def sample(self, count: int, rng: np.random.RandomState) -> np.ndarray:
        weights = np.ones(self.n_rows) if self._weights is None else to_host(self._weights)
        return rng.choice(self.n_rows, count, replace=False, p=weights / weights.sum())

    def draw(self, count: int, rng: np.random.RandomState) -> np.ndarray:
        shares = rng.random_sample(count)
        if self._weights is None:
            return (shares * self.n_rows).astype(np.intp)
        return np.searchsorted(self._running_share, shares, side="right")

    @cached_property
    def _running_share(self) -> np.ndarray:
        running = np.cumsum(to_host(self._weights))
        return running / running[-1]

    def whole(self) -> Block:
        if self._resident is None:
            need = self.n_rows * self._row_bytes
            require_memory(need, "Holding all rows at once", "Fit on a sample.", self.backend)
            self._resident = self._load(slice(0, self.n_rows), {})
        return self._resident


def as_rows(X: object, sample_weight: Any, backend: Backend, *, finite: bool = True) -> Rows:
    """Check the user's data and present it as rows on `backend`.

    With ``finite=False`` the caller's first pass must find NaN and infinity itself.
    """
    return ArrayRows(X, sample_weight, backend, finite=finite)
