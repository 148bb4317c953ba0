"""Hidden Markov inference on a GPU, parallel over pieces of sequences and over states."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.dispatch import PieceSize
from arrayclust._cuda.groups import group_moments, group_rows
from arrayclust._cuda.launcher import (
    BUSY_THREADS,
    THREAD_COST,
    blocks_for,
    launch,
    strands_for,
    turn_cost,
)
from arrayclust._cuda.source import WARP
from arrayclust.mixture.hmm.kernels.base import Expectations, Trellis

# A team keeps its rows in shared memory.
MAX_STATES = 256
# In steps, for a few states. Each further level of pieces costs launches, like four such walks.
PIECE_LENGTH = PieceSize(64)


class _Chain(NamedTuple):
    """See recursions.cuh. An uncut chain has the `piece_length` of its longest sequence."""

    log_start: Array
    transition: Array
    log_transition: Array
    emissions: Array
    shifts: Array
    symbols: Array
    offsets: Array
    first_pieces: Array
    order: Array
    imprecise: Array
    n_sequences: int
    n_pieces: int
    n_steps: int
    piece_length: int
    k: int
    team_size: int

    def walk(self, kernel: str, *arguments: object, best: bool = False, copies: int = 1) -> None:
        """Launch `copies` teams for each piece, in stages that no GPU takes long over."""
        team, n_teams, edges = self.team_size, self.n_pieces * copies, [0]
        # A lane's work in a step. Without a transition matrix, each term takes an exp and a log.
        depth = -(-self.k // team) * (self.k + 32) * (20 if self.transition is None else 1)
        while edges[-1] < self.piece_length:
            n_lanes = min(self.n_pieces, self.n_steps // (edges[-1] + 1)) * copies * team
            most = min(THREAD_COST.value, turn_cost(self.shifts) // n_lanes)
            edges.append(edges[-1] + max(1, most // depth))
        carried = self.empty(n_teams, self.k + 2) if len(edges) > 2 else None
        for steps in pairwise(edges):
            given = (*steps, carried), self, *arguments
            launch(f"hmm.{kernel}", blocks_for(n_teams * team), *given, BEST=best)

    def empty(self, *shape: int, dtype: str = "float64") -> Array:
        xp, device = backend_of(self.shifts)
        return xp.empty(shape, dtype=getattr(xp, dtype), device=device)

    def follow(self, last: Array, *row: int, dtype: str = "float64") -> tuple[Array, Array]:
        """The result above this chain and memory for its own, given that of the `last` level."""
        if self.first_pieces is None and self.order is None:
            return None, last
        return last, self.empty(self.n_steps, *row, dtype=dtype)


def _levels(trellis: Trellis, *, best: bool = False) -> list[_Chain]:
    """While cutting a chain pays, the chain of its pieces comes before it.

    The steps come last. If they were cut, they follow once more, for sequences that lost precision.
    """
    start, transition, logs, symbols, offsets = trellis
    backend, (n_rows, k) = backend_of(logs), logs.shape
    team, length = min(WARP, 1 << (k - 1).bit_length()), max(PIECE_LENGTH.value, 2 * k)
    emitted = [
        backend.xp.empty(shape, dtype=logs.dtype, device=backend.device)
        for shape in ((n_rows, k), n_rows)
    ]
    launch(
        "hmm.shift_emissions", blocks_for(n_rows * team), logs, n_rows, k, team, *emitted, BEST=best
    )
    with np.errstate(divide="ignore"):
        model = (
            *map(backend.put, (np.log(start), transition, np.log(transition))),
            *emitted,
            symbols,
        )
    placed, longest = backend.put(offsets), int(np.diff(offsets).max())
    levels: list[_Chain] = []
    while True:
        lengths, n_steps = np.diff(offsets), int(offsets[-1])
        first_pieces = np.cumulative_sum(-(-lengths // length), include_initial=True)
        n_pieces = int(first_pieces[-1])
        # Walks from every state are k times the work, which only idle threads do for nothing.
        steps_in_turn = length * (4 + 2 * n_pieces * k * team / BUSY_THREADS)
        # Their matrices must not take more memory than the forward rows.
        if lengths.max() <= steps_in_turn or n_pieces * k > n_steps:
            order = backend.xp.argsort(placed[:-1] - placed[1:])
            sizes = len(lengths), len(lengths), n_steps, int(lengths.max()), k, team
            top = _Chain._make([*model, placed, None, order, None, *sizes])
            if not levels:
                return [top]
            flags = top.empty(len(lengths), dtype="int32")
            uncut = levels[-1]._replace(
                first_pieces=None, n_pieces=len(lengths), piece_length=longest
            )
            return [top._replace(imprecise=flags), *levels, uncut._replace(imprecise=flags)]
        sizes = len(lengths), n_pieces, n_steps, length, k, team
        chain = _Chain._make([*model, placed, backend.put(first_pieces), None, None, *sizes])
        matrices, shifts = chain.empty(n_pieces, k, k), chain.empty(n_pieces)
        chain.walk("transfer", matrices, shifts, best=best, copies=k)
        model = None, None, matrices, None, shifts, None
        offsets, placed = first_pieces, chain.first_pieces
        levels.insert(0, chain)


def forward_backward(trellis: Trellis, weights: np.ndarray, out: Array) -> Expectations:
    backend, k = backend_of(trellis.log_emissions), len(trellis.start)
    xp, levels = backend.xp, _levels(trellis)
    # Posteriors over priors leave no headroom for large weights.
    likelihoods, unit = levels[0].empty(len(weights)), float(weights.max()) or 1.0
    weights = backend.put(weights / unit, xp.float64)
    alpha: Array = None
    priors: Array = None
    gamma: Array = None
    for chain in levels:
        (above, alpha), priors = chain.follow(alpha, k), chain.follow(priors, k)[1]
        chain.walk("filter", above, alpha, priors, likelihoods)
        last, above = chain.transition is not None, None if above is None else gamma
        args = (
            (chain.transition.T, alpha, priors, weights, unit)
            if last
            else (None, alpha, priors, None, 1)
        )
        gamma = out if last and out is not None else chain.follow(gamma, k)[1]
        chain.walk("smooth", above, *args, gamma)
    parts = strands_for(chain.n_steps, k * k)
    xi = chain.empty(k, k, parts)
    launch(
        "hmm.count_xi",
        blocks_for(xi.size),
        chain,
        alpha,
        priors,
        unit,
        gamma,
        parts,
        xi,
        BEST=False,
    )
    firsts = xp.sum(xp.take(gamma, chain.offsets[:-1], axis=0), axis=0, keepdims=True)
    if out is None:
        symbols = group_rows(xp.astype(trellis.symbols, xp.int32), trellis.log_emissions.shape[0])
        gamma = group_moments(symbols, gamma, xp.zeros_like(trellis.log_emissions)).offset
    counts = xp.concat([firsts, xp.sum(xi, axis=2)])
    return Expectations(xp.where(weights > 0, likelihoods, 0.0), counts, gamma)


def forward(trellis: Trellis, filtered: bool) -> tuple[np.ndarray, Array | None]:
    xp, levels = backend_of(trellis.log_emissions).xp, _levels(trellis)
    likelihoods, alpha = levels[0].empty(len(trellis.offsets) - 1), None
    for chain in levels if filtered else [chain for chain in levels if chain.first_pieces is None]:
        above, alpha = chain.follow(alpha, chain.k) if filtered else (None, None)
        chain.walk("filter", above, alpha, None, likelihoods)
    if filtered:
        # Negative entries are too small to matter. Rows sum to zero only if they are impossible.
        alpha = xp.maximum(alpha, 0.0)
        alpha /= xp.maximum(xp.sum(alpha, axis=1, keepdims=True), 1e-300)
    return to_host(likelihoods), alpha


def viterbi(trellis: Trellis) -> tuple[np.ndarray, Array]:
    levels = _levels(trellis, best=True)
    likelihoods, path, pointers = levels[0].empty(len(trellis.offsets) - 1), None, None
    for chain in levels:
        above, path = chain.follow(path, dtype="int64")
        pointers = chain.follow(pointers, chain.k, dtype="uint16")[1]
        chain.walk("decode", above, pointers, path, likelihoods, best=True)
        chain.walk("trace", pointers, path, best=True)
    return to_host(likelihoods), path
