"""Hidden Markov inference on the CPU, parallel over sequences."""

from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from arrayclust._core.threads import parallel_map
from arrayclust._ext.dispatch import simd


def _groups(edges: np.ndarray, k: int, least_steps: int = 1) -> list[tuple[int, int]]:
    """Runs of sequences, of about equal length and each worth a dispatch."""
    n_steps = int(edges[-1])
    count = min(32, n_steps * (k * k + 256) // 2**21, n_steps // least_steps, len(edges) - 1)
    if count < 2:
        return [(0, len(edges) - 1)]
    cuts = np.searchsorted(edges, np.arange(count + 1) * n_steps // count)
    return list(pairwise(np.unique(cuts).tolist()))


def forward_backward(
    start: np.ndarray,
    transition: np.ndarray,
    table: np.ndarray,
    index: np.ndarray | None,
    edges: np.ndarray,
    weights: np.ndarray,
    by_step: bool,
) -> tuple[Any, ...]:
    kernels, k = simd("markov"), len(start)
    chain = kernels.Chain(start, transition, table, index)
    likelihoods = np.empty(len(weights))
    posteriors = np.empty((edges[-1], k)) if by_step else None
    unit = max(1.0, weights.max())  # the kernels have no headroom for large weights
    weights = weights / unit

    def task(group: tuple[int, int]) -> np.ndarray:
        first, stop = group
        walker = kernels.Walker(chain, edges[first : stop + 1])
        return walker.smooth(weights[first:stop], likelihoods[first:stop], posteriors)

    sums = unit * reduce(
        np.add, parallel_map(task, _groups(edges, k, 1 if by_step else len(table)))
    )
    if posteriors is not None and unit != 1:
        posteriors *= unit
    return likelihoods, sums[0], sums[1 : k + 1], posteriors if by_step else sums[k + 1 :]


def forward(
    start: np.ndarray,
    transition: np.ndarray,
    table: np.ndarray,
    index: np.ndarray | None,
    edges: np.ndarray,
    filtered: bool,
) -> tuple[np.ndarray, np.ndarray | None]:
    kernels = simd("markov")
    chain = kernels.Chain(start, transition, table, index)
    likelihoods = np.empty(len(edges) - 1)
    states = np.empty((edges[-1], len(start))) if filtered else None

    def task(group: tuple[int, int]) -> None:
        first, stop = group
        kernels.Walker(chain, edges[first : stop + 1]).filter(likelihoods[first:stop], states)

    parallel_map(task, _groups(edges, len(start)))
    return likelihoods, states


def viterbi(
    start: np.ndarray,
    transition: np.ndarray,
    table: np.ndarray,
    index: np.ndarray | None,
    edges: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    kernels, k = simd("markov"), len(start)
    chain = kernels.Chain(start, transition, table, index)
    likelihoods, path = np.empty(len(edges) - 1), np.empty(edges[-1], np.int64)

    def task(group: tuple[int, int]) -> None:
        first, stop = group
        kernels.Walker(chain, edges[first : stop + 1]).decode(likelihoods[first:stop], path)

    parallel_map(task, _groups(edges, k))
    return likelihoods, path
