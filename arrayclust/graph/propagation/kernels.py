"""One iteration of affinity propagation (Frey and Dueck, 2007, equations 1 to 3).

The similarities `S`, responsibilities `R` and availabilities `A` have a line for each candidate
exemplar and a column for each row. A sum over the rows then belongs to one task, and tasks merge
only maxima, so the bits do not depend on how the work is divided.
"""

from functools import partial, reduce

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.dispatch import PieceSize, choose
from arrayclust._core.threads import parallel_map, spans, thread_count
from arrayclust._ext.affinity_propagation import messages

# A smaller matrix stays in the cache, where a second thread gains nothing.
TASK_CELLS = PieceSize(2**19)


class Messages:
    """The array API version."""

    def __init__(self, S: Array, damping: float) -> None:
        xp, device = backend_of(S)
        self.S, self.damping = S, damping
        self.R, self.A = (xp.zeros(S.shape, dtype=xp.float64, device=device) for _ in range(2))

    def step(self) -> np.ndarray:
        """Update all messages, and mark the rows that are now exemplars."""
        (xp, device), damping = backend_of(self.S), self.damping
        rows = xp.arange(self.S.shape[0], device=device)
        is_own, sums = rows[:, None] == rows, self.A + self.S
        is_best = rows[:, None] == xp.argmax(sums, axis=0)
        best, second = xp.max(sums, axis=0), xp.max(xp.where(is_best, -xp.inf, sums), axis=0)
        del sums
        self.R = self.R * damping + (self.S - xp.where(is_best, second, best)) * (1 - damping)
        support = xp.where(is_own | (self.R > 0), self.R, 0.0)
        support = xp.sum(support, axis=1, keepdims=True) - support
        self.A = self.A * damping + xp.where(is_own | (support < 0), support, 0.0) * (1 - damping)
        return to_host(self.A[is_own] + self.R[is_own] > 0)


class FusedMessages(Messages):
    """Reads each matrix once in an iteration, and keeps each row's two greatest A + S."""

    def __init__(self, S: np.ndarray, damping: float) -> None:
        super().__init__(S, damping)
        n = len(S)
        # Tasks are short enough to interrupt, and each thread gets as many.
        n_threads, least = thread_count(), TASK_CELLS.value
        n_tasks = min(-(-n * n // least), n_threads * (1 + n * n // (4 * least * n_threads)))
        self._spans = spans(n, -(-n // n_tasks))
        best, second = self._greatest = np.full((2, n), -np.inf)
        for line in S:
            np.maximum(second, np.minimum(best, line), out=second)
            np.maximum(best, line, out=best)

    def step(self) -> np.ndarray:
        best, second = self._greatest
        task = partial(messages.update_span, self.S, self.R, self.A, self.damping, best, second)
        self._greatest = reduce(_two_greatest, parallel_map(task, self._spans))
        return self.A.diagonal() + self.R.diagonal() > 0


def _two_greatest(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    greatest = np.maximum(one, other)
    np.maximum(greatest[1], np.minimum(one[0], other[0]), out=greatest[1])
    return greatest


def messages_for(S: Array, damping: float) -> Messages:
    return choose(S, array_api=Messages, cpu=FusedMessages)(S, damping)
