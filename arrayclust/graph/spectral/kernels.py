"""The normalized Laplacian ``I - M``, sparse or dense, as the eigensolver uses it."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import cached_property, partial
from threading import Thread
from typing import Any, Protocol

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from arrayclust._core.memory import fits_in_memory
from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.spectral.chebyshev import PANEL, step

__all__ = ["PANEL", "DenseLaplacian", "Laplacian", "SparseLaplacian"]

Step = tuple[float, float, float]
Solve = Callable[[np.ndarray], np.ndarray]

_TASK_ENTRIES, _SMALL_GRAPH = 2**17, 2**20
# Ordering, factoring and solving cost so many steps even if nothing fills in.
_LEAST_SPARSE_STEPS = 500


class Laplacian(Protocol):
    def recur(self, block: np.ndarray, steps: Sequence[Step]) -> np.ndarray:
        """The last of ``next = a * M @ current + b * current + c * previous``, for each (a, b, c).

        It starts from `block`, whose width is a multiple of `PANEL`, and zero before that.
        """

    def repays_factoring(self, n_steps: float, width: int) -> bool:
        """Whether `inverse` fits in memory and is quicker than so many steps."""

    def inverse(self, shift: float) -> Solve:
        """Multiplies a block by the inverse of ``(1 + shift) I - M``."""


class SparseLaplacian:
    def __init__(self, matrix: csr_array) -> None:
        self._matrix, n = matrix, matrix.shape[0]
        columns = matrix.indices.astype(np.int32, copy=False)
        self._step = partial(step, matrix.indptr.astype(np.int64), columns, matrix.data)
        self._spans = spans(n, _TASK_ENTRIES * n // matrix.nnz)

    def recur(self, block: np.ndarray, steps: Sequence[Step]) -> np.ndarray:
        result = np.empty(block.shape)

        def run(panel: slice) -> None:
            current, previous = _aligned(len(block)), _aligned(len(block))
            current[:] = block[:, panel]
            for factors in steps:
                parallel_map(partial(self._rows, current, previous, factors), self._spans)
                current, previous = previous, current
            result[:, panel] = current

        panels = spans(block.shape[1], PANEL)
        # A step on a small graph is too short to share out.
        for group in [panels] if self._matrix.nnz < _SMALL_GRAPH else [[p] for p in panels]:
            parallel_map(run, group)
        return result

    def _rows(self, current: np.ndarray, previous: np.ndarray, factors: Step, span: slice) -> None:
        self._step(current, previous, *factors, span.start, span.stop)

    @cached_property
    def _banded(self) -> tuple[np.ndarray, np.ndarray]:
        """An order that keeps entries near the diagonal, and how far each row then reaches back."""
        matrix = self._matrix
        order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
        places = np.argsort(order)
        firsts = np.minimum.reduceat(places[matrix.indices], matrix.indptr[:-1])
        return order, np.maximum(places - firsts, 0).astype(np.float64)

    def repays_factoring(self, n_steps: float, width: int) -> bool:
        if n_steps <= _LEAST_SPARSE_STEPS:
            return False
        # Thin graphs, on which steps achieve least, have narrow bands. A minimum-degree order
        # needs about a tenth of the band's arithmetic, at a tenth of the speed of a step's.
        reaches, nnz = self._banded[1], self._matrix.nnz
        cost = _LEAST_SPARSE_STEPS + np.square(reaches).sum() / (nnz * width)
        return n_steps > cost and fits_in_memory(4 * reaches.sum() + 100 * nnz)

    def inverse(self, shift: float) -> Solve:
        order = self._banded[0]
        shifted = (1 + shift) * eye_array(len(order)) - self._matrix[order][:, order]
        options = {"SymmetricMode": True}
        factors = _interruptibly(splu, shifted.tocsc(), "MMD_AT_PLUS_A", 0.0, options=options)
        places = np.argsort(order)
        return lambda block: factors.solve(block[order])[places]


class DenseLaplacian:
    def __init__(self, matrix: np.ndarray) -> None:
        self._matrix = matrix

    def recur(self, block: np.ndarray, steps: Sequence[Step]) -> np.ndarray:
        current, previous = block, np.zeros_like(block)
        for a, b, c in steps:
            current, previous = a * (self._matrix @ current) + b * current + c * previous, current
        return current

    def repays_factoring(self, n_steps: float, width: int) -> bool:
        cost = 20 + len(self._matrix) / (12 * width)
        return n_steps > cost and fits_in_memory(self._matrix.nbytes)

    def inverse(self, shift: float) -> Solve:
        shifted = -self._matrix
        shifted.flat[:: len(shifted) + 1] += 1 + shift
        factors = _interruptibly(cho_factor, shifted.T, overwrite_a=True, check_finite=False)
        return partial(cho_solve, factors, check_finite=False)


def _aligned(n: int) -> np.ndarray:
    """A panel of zeros whose rows start on cache lines."""
    flat = np.zeros(n * PANEL + 8)
    return flat[-flat.ctypes.data % 64 // 8 :][: n * PANEL].reshape(n, PANEL)


def _interruptibly(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Make a long library call on a thread that Ctrl-C can leave behind."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future.result()
