"""How an algorithm sees its data: blocks of rows, wherever they are kept."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from scipy.sparse import issparse

from arrayclust._core.backend import (
    HOST,
    Array,
    Backend,
    backend_of,
    dask_refusal,
    is_dask,
    to_host,
)
from arrayclust._core.dispatch import PieceSize
from arrayclust._core.draws import passing
from arrayclust._core.inputs import (
    check_weights,
    float_dtype,
    numeric_matrix,
    refuse_non_finite,
    to_floats,
)
from arrayclust._core.memory import fits_in_memory, require_memory
from arrayclust._core.threads import spans

STREAMED_BLOCK_BYTES = PieceSize(2**26)
# What k-means keeps beside each row.
_STATE_BYTES = 32
_NO_ROWS = np.empty(0, np.intp)

State = TypeVar("State")


@dataclass
class Block:
    """Consecutive rows, ready for a kernel.

    `X` is a C-ordered float matrix, `weights` are float64 or None, and `start` is the number of the
    first row. A kernel may keep `state` beside these rows between passes, such as distance bounds.
    It may be dropped at any time, so the kernel must be able to rebuild it from its arguments.
    Unless the block `is_kept`, that happens after every pass, so state is not worth any effort.
    """

    X: Array
    weights: Array | None = None
    start: int = 0
    states: dict[type, Any] = field(default_factory=dict)
    is_kept: bool = True

    def state(self, kind: type[State]) -> State:
        """What a kernel keeps beside these rows, in a `kind` that it can make without arguments."""
        if kind not in self.states:
            self.states[kind] = kind()
        return self.states[kind]

    def drop(self, kind: type) -> None:
        self.states.pop(kind, None)

    def own(self, values: Array) -> Array:
        """This block's entries of what `Rows.aligned` returned, which may be cut to it already."""
        n_rows = self.X.shape[0]
        return values if values.shape[0] == n_rows else values[self.start : self.start + n_rows]

    def take(self, places: np.ndarray) -> Array:
        """The rows at these places in the block, as a dense matrix."""
        if issparse(self.X):
            return self.X[places].toarray()
        backend = backend_of(self.X)
        return backend.xp.take(self.X, backend.put(places), axis=0)


class Mergeable(Protocol):
    def merge(self, later: Self, /) -> Self:
        """The statistics of these rows followed by the `later` ones."""


Statistics = TypeVar("Statistics", bound=Mergeable)
Result = TypeVar("Result")


class Rows(ABC):
    """A weighted matrix that is read in passes.

    Kernels compute on `backend`. Results have `dtype`, and go to the `input_device`, where the
    user's input lives. Blocks have that dtype too, except that booleans and integers of up to 16
    bits may be in float32, which holds them exactly.

    `n_weighted` counts the rows of positive weight. Unless the rows are local,
    they are on Dask's workers: then `whole` is refused, and `map` is lazy. Unless they are quick,
    each pass waits for a disk or a network, so algorithms should make few.
    """

    is_local = is_quick = True
    are_copied = False
    """Whether blocks are sure to share no memory with the input."""
    has_gaps = False
    """Set by an algorithm that reads NaN as a missing value, once it has found one."""

    n_rows: int
    n_weighted: int
    n_columns: int
    dtype: Any
    weighted: bool
    backend: Backend
    input_device: Backend

    def keep(self) -> None:  # noqa: B027
        """Get ready for many passes."""

    def widened(self) -> Self:
        """These rows with blocks of `dtype`, for code that rounds to the dtype of a block."""
        return self

    def require(self, check: Callable[..., object], *args: Any) -> None:
        """Let ``check(block, *args)`` raise for any block: now or, if lazy, when it is read."""
        list(self.each(check, *args))

    def aligned(self, values: Any, name: str, check: Callable[..., Array] | None = None) -> Any:
        """One value per row, as an argument for kernels that read it through `Block.own`.

        The values pass through ``check(values, first_row)``, all at once or in pieces.
        """
        if is_dask(values):
            raise dask_refusal(name)
        column = np.asanyarray(values) if backend_of(values) is HOST else values
        if tuple(column.shape) not in ((self.n_rows,), (self.n_rows, 1)):
            raise ValueError(
                f"{name} has shape {tuple(column.shape)}, but needs one per row: {self.n_rows}."
            )
        column = backend_of(column).xp.reshape(column, (-1,))
        return column if check is None else check(column, 0)

    @abstractmethod
    def each(self, kernel: Callable[..., Result], *args: Any) -> Iterator[Result]:
        """``kernel(block, *args)`` for every block, in row order. Results should be small."""

    def reduce(self, kernel: Callable[..., Statistics], *args: Any) -> Statistics:
        """The merged ``kernel(block, *args)`` of all blocks."""
        return reduce(lambda earlier, later: earlier.merge(later), self.each(kernel, *args))

    @abstractmethod
    def map(self, kernel: Callable[..., Array], *args: Any) -> Array:
        """``kernel(block, *args)``, with an entry per row, for all rows and on `input_device`."""

    @abstractmethod
    def take(self, indices: np.ndarray) -> Array:
        """The rows with these numbers, of `dtype` and on `backend`."""

    def sample(self, count: int, rng: np.random.RandomState) -> np.ndarray:
        """The numbers of `count` distinct rows, drawn by weight as ``rng.choice`` draws them."""
        found = _NO_ROWS
        while len(found) < count:
            drawn = self._rows_at(rng.random_sample(count - len(found)), np.sort(found))
            found = np.concatenate([found, drawn[np.sort(np.unique(drawn, return_index=True)[1])]])
        return found

    def draw(self, count: int, rng: np.random.RandomState) -> np.ndarray:
        """The numbers of `count` rows, drawn by weight with replacement."""
        return self._rows_at(rng.random_sample(count), _NO_ROWS)

    def _rows_at(self, shares: np.ndarray, excluded: np.ndarray) -> np.ndarray:
        """The rows at these shares of the running weight, without the sorted `excluded` ones."""
        if self.weighted:
            return self._weighted_rows_at(shares, excluded)
        ranks = (shares * (self.n_rows - len(excluded))).astype(np.intp)
        if len(excluded):
            ranks += np.searchsorted(excluded - np.arange(len(excluded)), ranks, side="right")
        return ranks

    @abstractmethod
    def _weighted_rows_at(self, shares: np.ndarray, excluded: np.ndarray) -> np.ndarray: ...

    def exclude(self, marks: Callable[..., Array], *args: Any) -> int:
        """Give weight zero to the rows that ``marks(block, *args)`` marks, and count them."""
        if count := sum(self.each(_count_marked, marks, *args)):
            self._reweigh(_weights_without, marks, *args)
        return count

    @abstractmethod
    def _reweigh(self, kernel: Callable[..., Array], *args: Any) -> None:
        """Replace the weights by the float64 ``kernel(block, *args)``. All of them may be zero."""

    def subset(self, indices: np.ndarray) -> "Rows":
        """The rows with these numbers, in memory and without their weights."""
        return ArrayRows(self.take(indices), None, self.backend, finite=False)

    @abstractmethod
    def whole(self) -> Block:
        """All rows as one block, for algorithms that need random access."""


class ArrayRows(Rows):
    """Rows of one array.

    They form a single block unless that would take too much memory: then each pass streams them,
    as from a large memory map or through a GPU that is smaller than the data.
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
        self.backend, self.input_device = backend, backend_of(self._source)
        self.dtype = float_dtype(self._source, backend)
        self._hold(compact=True)
        if finite and not self.input_device.xp.isdtype(self._source.dtype, ("integral", "bool")):
            for block in self._blocks():
                require_finite(block)

    def _hold(self, *, compact: bool) -> None:
        backend = self.backend
        held = float_dtype(self._source, backend, compact)
        self._is_compact = held != self.dtype
        self.are_copied = backend == self.input_device and held != self._source.dtype
        self._row_bytes = self.n_columns * backend.xp.finfo(held).bits // 8
        self._resident: Block | None = None
        if self._must_stream():
            pieces = spans(self.n_rows, STREAMED_BLOCK_BYTES.value // self._row_bytes)
            self._streamed: list[tuple[slice, dict[type, Any]]] = [(span, {}) for span in pieces]
            # On the host, a kernel's state may hold its block's converted rows.
            need = self.n_rows * (3 * self._row_bytes + _STATE_BYTES)
            self.is_quick = backend is not HOST or fits_in_memory(need)
        else:
            self._resident = self._load(slice(0, self.n_rows), {})

    def widened(self) -> Self:
        if self._is_compact:
            self._hold(compact=False)
        return self

    def _checked(self, X: object) -> Array:
        return numeric_matrix(X)

    def _must_stream(self) -> bool:
        source, n_bytes = self._source, self.n_rows * self._row_bytes
        if n_bytes <= STREAMED_BLOCK_BYTES.value or self.input_device is not HOST:
            return False
        if self.backend is HOST:
            is_map = isinstance(source, np.memmap)
            if source.dtype == self.dtype and source.flags.c_contiguous:
                return is_map and not fits_in_memory(n_bytes + _STATE_BYTES * self.n_rows)
            if is_map:
                return True
        # The kernels need workspace beside the copy, and on a GPU they also sort the rows' labels.
        workspace = n_bytes + (0 if self.backend is HOST else 96 * self.n_rows)
        return not fits_in_memory(n_bytes + workspace, self.backend)

    def _load(self, span: slice, states: dict[type, Any]) -> Block:
        weights = None if self._weights is None else self.backend.put(self._weights[span])
        X = self.backend.put(to_floats(self._source[span, :], self._is_compact))
        return Block(X, weights, span.start, states if self.is_quick else {}, self.is_quick)

    def _blocks(self) -> Iterator[Block]:
        if self._resident is not None:
            return iter([self._resident])
        return (self._load(span, states) for span, states in self._streamed)

    def each(self, kernel: Callable[..., Result], *args: Any) -> Iterator[Result]:
        for block in self._blocks():
            yield kernel(block, *args)

    def reduce(self, kernel: Callable[..., Statistics], *args: Any) -> Statistics:
        return (
            super().reduce(kernel, *args)
            if self._resident is None
            else kernel(self._resident, *args)
        )

    def map(self, kernel: Callable[..., Array], *args: Any) -> Array:
        if self._resident is not None:
            return self.input_device.put(kernel(self._resident, *args))
        results = None
        for (span, _), part in zip(self._streamed, self.each(kernel, *args), strict=True):
            part = to_host(part)
            if results is None:
                need = self.n_rows * part[0].nbytes
                require_memory(need, "A result for every row", "Pass a slice of X at a time.")
                results = np.empty((self.n_rows, *part.shape[1:]), part.dtype)
            results[span] = part
        return results

    def take(self, indices: np.ndarray) -> Array:
        if self._resident is None:
            return self.backend.put(to_floats(self._source[indices]))
        xp = self.backend.xp
        taken = xp.take(self._resident.X, self.backend.put(indices), axis=0)
        return xp.astype(taken, self.dtype) if self._is_compact else taken

    def _reweigh(self, kernel: Callable[..., Array], *args: Any) -> None:
        self._weights, self.weighted = self.map(kernel, *args), True
        self.n_weighted = int(self.input_device.xp.count_nonzero(self._weights))
        self.__dict__.pop("_running_share", None)
        if self._resident is None:
            self._streamed = [(span, {}) for span, _ in self._streamed]
        else:
            self._resident = Block(self._resident.X, self.backend.put(self._weights))

    def _weighted_rows_at(self, shares: np.ndarray, excluded: np.ndarray) -> np.ndarray:
        if not len(excluded):
            return np.searchsorted(self._running_share, shares, side="right")
        weights = to_host(self._weights).copy()
        weights[excluded] = 0
        return passing(weights, shares * weights.sum())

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


def _count_marked(block: Block, marks: Callable[..., Array], *args: Any) -> int:
    return int(backend_of(block.X).xp.count_nonzero(marks(block, *args)))


def _weights_without(block: Block, marks: Callable[..., Array], *args: Any) -> Array:
    backend = backend_of(block.X)
    if not block.X.shape[0]:  # a chunk under Dask
        return backend.put(np.empty(0))
    kept = backend.xp.astype(~marks(block, *args), backend.xp.float64)
    return kept if block.weights is None else kept * block.weights


def count_weighted(block: Block) -> int:
    """The number of rows of positive weight."""
    if block.weights is None:
        return block.X.shape[0]
    return int(backend_of(block.weights).xp.count_nonzero(block.weights))


def require_finite(block: Block) -> None:
    refuse_non_finite(block.X, first_row=block.start)
