"""Hidden Markov inference on a GPU, parallel over sequences and states."""

from typing import Any, NamedTuple

import numpy as np

from arrayclust._core.backend import Array, Backend, backend_of, to_host
from arrayclust._core.rows import Block
from arrayclust._ops.cuda.groups import group_rows
from arrayclust._ops.cuda.kmeans import cluster_sums
from arrayclust._ops.cuda.launcher import blocks_for, launch, strands_for
from arrayclust._ops.cuda.source import WARP

# A team keeps its rows in shared memory.
MAX_STATES = 256


class _Chain(NamedTuple):
    log_start: Array
    moves: Array
    log_moves: Array
    edges: Array
    order: Array
    n_sequences: int
    k: int
    team: int

    @property
    def grid(self) -> int:
        return blocks_for(self.n_sequences * self.team)


def _chain(start: np.ndarray, moves: np.ndarray, edges: np.ndarray, backend: Backend) -> _Chain:
    with np.errstate(divide="ignore"):
        arrays = np.log(start), moves, np.log(moves), edges, np.argsort(-np.diff(edges))
    k = len(start)
    team = min(WARP, 1 << (k - 1).bit_length())
    return _Chain._make([*map(backend.put, arrays), len(edges) - 1, k, team])


def _forward(
    chain: _Chain,
    table: Array,
    index: Array | None,
    rows: Array | None = None,
    priors: Array | None = None,
    pointers: Array | None = None,
    lasts: Array | None = None,
) -> Array:
    xp = backend_of(table).xp
    likelihoods = xp.empty_like(chain.order, dtype=xp.float64)
    kept = rows, priors, pointers, lasts
    launch("markov.forward", chain.grid, chain, table, index, *kept, likelihoods)
    return likelihoods


def forward_backward(
    start: np.ndarray,
    transition: np.ndarray,
    table: Array,
    index: Array | None,
    edges: np.ndarray,
    weights: np.ndarray,
    by_step: bool,
) -> tuple[Any, ...]:
    backend, n_steps, k = backend_of(table), int(edges[-1]), len(start)
    (xp, device), chain = backend, _chain(start, transition, edges, backend)
    rows, priors, visits = (
        xp.empty((n_steps, k), dtype=xp.float64, device=device) for _ in range(3)
    )
    likelihoods = _forward(chain, table, index, rows, priors)
    given = chain.moves.T, rows, priors, backend.put(weights, xp.float64)
    launch("markov.smooth", chain.grid, chain, *given, visits)
    parts = strands_for(n_steps, k * k)
    moves = xp.empty((parts, k * k), dtype=xp.float64, device=device)
    grid = blocks_for(moves.size)
    launch("markov.count_moves", grid, chain, n_steps, rows, priors, visits, parts, moves)
    firsts = xp.sum(xp.take(visits, chain.edges[:-1], axis=0), axis=0)
    found = to_host(xp.concat([firsts, xp.sum(moves, axis=0), likelihoods]))
    if not by_step:
        symbols = group_rows(xp.astype(index, xp.int32), table.shape[0])
        visits = cluster_sums(Block(visits), xp.zeros_like(table), False, symbols).offset
    firsts, moves, likelihoods = np.split(found, [k, k + k * k])
    return np.where(weights > 0, likelihoods, 0.0), firsts, moves.reshape(k, k), visits


def forward(
    start: np.ndarray,
    transition: np.ndarray,
    table: Array,
    index: Array | None,
    edges: np.ndarray,
    filtered: bool,
) -> tuple[np.ndarray, Array | None]:
    backend = backend_of(table)
    xp, chain = backend.xp, _chain(start, transition, edges, backend)
    if not filtered:
        return to_host(_forward(chain, table, index)), None
    rows = xp.empty((int(edges[-1]), chain.k), dtype=xp.float64, device=backend.device)
    likelihoods = _forward(chain, table, index, rows)
    # The greatest of a row is one, unless the sequence has become impossible.
    rows = xp.exp(rows)
    return to_host(likelihoods), rows / xp.maximum(xp.sum(rows, axis=1, keepdims=True), 1.0)


def viterbi(
    start: np.ndarray, transition: np.ndarray, table: Array, index: Array | None, edges: np.ndarray
) -> tuple[np.ndarray, Array]:
    backend, n_steps = backend_of(table), int(edges[-1])
    (xp, device), chain = backend, _chain(start, transition, edges, backend)
    pointers = xp.empty((n_steps, chain.k), dtype=xp.uint16, device=device)
    lasts = xp.empty_like(chain.order, dtype=xp.int32)
    likelihoods = _forward(chain, table, index, pointers=pointers, lasts=lasts)
    path = xp.empty(n_steps, dtype=xp.int64, device=device)
    launch("markov.trace_back", blocks_for(chain.n_sequences), chain, pointers, lasts, path)
    return to_host(likelihoods), path
