"""Affinity propagation (Frey and Dueck, 2007), with scikit-learn's noise and last refinement.

``S[i, k]`` says how well row k suits row i as its exemplar. It is on the host, in Fortran order.
It is read in spans, so that nothing copies it and Ctrl-C is answered.
"""

from typing import NamedTuple

import numpy as np

from arrayclust._core.backend import Backend
from arrayclust._core.dispatch import PieceSize
from arrayclust._core.progress import progress
from arrayclust._core.threads import parallel_map, spans
from arrayclust.graph.propagation.kernels import messages_for

SPAN_CELLS = PieceSize(2**17)


class Exemplars(NamedTuple):
    rows: np.ndarray
    labels: np.ndarray
    n_iter: int
    converged: bool


def line_spans(n_lines: int, length: int) -> list[slice]:
    return spans(n_lines, max(16, SPAN_CELLS.value // length))


def median_similarity(S: np.ndarray) -> float:
    """``np.median(S)``, from the values that lie between two quantiles of a sample."""
    cells, middle = S.T.reshape(-1), np.array([S.size - 1, S.size]) // 2
    if S.size > SPAN_CELLS.value:
        sample = np.sort(cells[np.random.default_rng(0).integers(S.size, size=2**14)])
        low, high = sample[2**13 - 400], sample[2**13 + 400]  # six standard deviations

        def sift(span: slice) -> tuple[int, np.ndarray]:
            is_low = (part := cells[span]) < low
            return int(np.count_nonzero(is_low)), part[~is_low & (part <= high)]

        counts, parts = zip(*parallel_map(sift, spans(S.size, SPAN_CELLS.value)), strict=True)
        if sum(counts) <= middle[0] and middle[1] < sum(counts) + sum(map(len, parts)):
            cells, middle = np.concatenate(parts), middle - sum(counts)
    return np.partition(cells, middle)[middle].mean()


def is_uniform(S: np.ndarray, preference: np.ndarray) -> bool:
    """Whether all preferences are equal, and so are all similarities off the diagonal."""
    others = (np.delete(line, k) for k, line in enumerate(S.T))
    return np.ptp(preference) == 0 and all((line == S[0, -1]).all() for line in others)


def add_noise(S: np.ndarray, rng: np.random.RandomState) -> None:
    """Break ties, between which the messages would oscillate."""
    kind = np.finfo(S.dtype)
    for span in line_spans(*S.shape):
        part = np.ascontiguousarray(S[span])
        part += (kind.eps * part + kind.tiny * 100) * rng.standard_normal(part.shape)
        S[span] = part


def propagate(
    S: np.ndarray, backend: Backend, damping: float, max_iter: int, convergence_iter: int
) -> Exemplars:
    """Pass messages until the exemplars stay the same. The diagonal holds the preferences."""
    messages = messages_for(backend.put(S.T), damping)
    chosen, n_same, n_iter, converged = np.zeros(len(S), bool), 0, 0, False
    with progress("Affinity propagation", max_iter) as advance:
        while n_iter < max_iter and not converged:
            earlier, chosen, n_iter = chosen, messages.step(), n_iter + 1
            n_same = n_same + 1 if (chosen == earlier).all() else 1
            converged = n_iter > convergence_iter <= n_same and bool(chosen.any())
            advance(1)
    del messages
    if not len(rows := np.flatnonzero(chosen)):
        return Exemplars(rows, np.full(len(S), -1), n_iter, False)
    labels = _assign(S, rows)
    rows = np.array([_most_central(S, np.flatnonzero(labels == k)) for k in range(len(rows))])
    return Exemplars(*np.unique(rows[_assign(S, rows)], return_inverse=True), n_iter, converged)


def _assign(S: np.ndarray, exemplars: np.ndarray) -> np.ndarray:
    pieces = line_spans(len(S), len(exemplars))
    labels = np.concatenate([S[span, exemplars].argmax(axis=1) for span in pieces])
    labels[exemplars] = np.arange(len(exemplars))
    return labels


def _most_central(S: np.ndarray, members: np.ndarray) -> int:
    # Summing down C-ordered columns rounds as scikit-learn does, which decides in clusters of two.
    pieces = line_spans(len(members), len(members))
    parts = (np.ascontiguousarray(S[members[:, None], members[span]]) for span in pieces)
    return members[np.concatenate([part.sum(axis=0) for part in parts]).argmax()]
