"""Inference in hidden Markov chains, as pure functions that know nothing of emissions.

`start` (k,) and `transition` (k, k) are float64 probabilities on the host. Results by step stay
beside the observations; the rest come back to the host. Results are right whatever underflows, and
an impossible sequence has log-likelihood -inf, zero posteriors and an arbitrary path.
"""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from arrayclust._core.backend import Array
from arrayclust._ops.cpu import markov as cpu
from arrayclust._ops.cuda import markov as cuda
from arrayclust._ops.forms import choose
from arrayclust._ops.portable import markov as portable


class Evidence(NamedTuple):
    """Sequences laid end to end: sequence i is the steps ``edges[i]:edges[i + 1]``, at least one.

    Step t has the float64 log-likelihoods ``table[t]`` by state, or ``table[index[t]]`` if there is
    an int64 index. `edges` is int64 on the host, from 0.
    """

    table: Array
    index: Array | None  # type: ignore[assignment]
    edges: np.ndarray


class Expectations(NamedTuple):
    """Log-likelihoods by sequence, and weighted expected counts."""

    log_likelihoods: np.ndarray
    firsts: np.ndarray
    transitions: np.ndarray
    visits: Array


def _form(evidence: Evidence) -> ModuleType:
    fits = evidence.table.shape[1] <= cuda.MAX_STATES
    return choose(evidence.table, portable=portable, cpu=cpu, cuda=cuda if fits else None)


def forward_backward(
    start: np.ndarray,
    transition: np.ndarray,
    evidence: Evidence,
    weights: np.ndarray,
    by_step: bool = False,
) -> Expectations:
    """Expected first states, transitions and visits, with a host weight for each sequence.

    Visits are the weighted posteriors, summed by row of the table unless `by_step`. A sequence of
    weight zero gets log-likelihood zero.
    """
    form = _form(evidence).forward_backward
    by_step = by_step or evidence.index is None
    return Expectations(*form(start, transition, *evidence, weights, by_step))


def forward(
    start: np.ndarray, transition: np.ndarray, evidence: Evidence, filtered: bool = False
) -> tuple[np.ndarray, Array | None]:
    """Log-likelihoods by sequence and, if `filtered`, each step's posteriors given its past."""
    form = _form(evidence).forward
    return form(start, transition, *evidence, filtered)


def viterbi(
    start: np.ndarray, transition: np.ndarray, evidence: Evidence
) -> tuple[np.ndarray, Array]:
    """The log-probability of each sequence's best path, and their int64 states. Ties go low."""
    form = _form(evidence).viterbi
    return form(start, transition, *evidence)


def batch_cells(data: Array) -> int:
    """How many steps times states to infer at once: few for a cache, many to fill a device."""
    return choose(data, portable=2**25, cpu=2**21)
