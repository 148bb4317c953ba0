"""The state of k-means++ on a GPU.

Running masses are summed on the host, over chunks and then within one: CuPy's cumulative sums of
floats may round differently from run to run.
"""

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.draws import passing
from arrayclust._core.rows import Block
from arrayclust._core.threads import spans
from arrayclust._ops.cuda.launcher import launch
from arrayclust._ops.cuda.source import THREADS, WARP
from arrayclust._ops.cuda.tiles import TILE, pack
from arrayclust._ops.portable.kmeans import unit_factors

CHUNK = 1024


class Coverage:
    def __init__(self, block: Block, spherical: bool, n_seeds: int) -> None:
        xp, device = backend_of(block.X)
        n_rows = block.X.shape[0]
        self._factors = unit_factors(block) if spherical else None
        self._n_chunks = -(-n_rows // CHUNK)
        self._closest = xp.ones(n_rows, dtype=xp.float64, device=device)
        self._masses = xp.empty(self._n_chunks, dtype=xp.float64, device=device)
        self._improves: list[Array] = []
        self._is_empty = True
        self._update(block, None, None, 0)

    def _state(self, block: Block) -> tuple[Array, ...]:
        return block.X, self._factors, block.weights, CHUNK, self._closest

    def _update(self, block: Block, seed: Array | None, improves: Array | None, bit: int) -> None:
        change = seed, self._is_empty, improves, bit
        launch("seeding.add_seed", self._n_chunks, *self._state(block), *change, self._masses)
        self._fetched: np.ndarray | None = None

    def gains(self, block: Block, candidates: Array) -> np.ndarray:
        xp, device = backend_of(candidates)
        self._improves, totals = [], []
        for span in spans(candidates.shape[0], TILE):
            improves = xp.empty_like(self._closest, dtype=xp.uint16)
            n_warps = self._n_chunks * THREADS // WARP
            gains = xp.empty((n_warps, TILE), dtype=xp.float64, device=device)
            trial = pack(candidates[span, :]), improves, gains
            launch("seeding.try_candidates", self._n_chunks, *self._state(block), *trial)
            self._improves.append(improves)
            totals.append(xp.sum(gains, axis=0))
        return to_host(xp.concat(totals))[: candidates.shape[0]]

    def add(self, block: Block, seed: Array, tried_as: int | None) -> None:
        if tried_as is None:
            self._update(block, seed, None, 0)
        else:
            self._update(block, seed, self._improves[tried_as // TILE], tried_as % TILE)
        self._is_empty = False

    def _chunk_masses(self) -> np.ndarray:
        if self._fetched is None:
            self._fetched = to_host(self._masses)
        return self._fetched

    def mass(self, block: Block) -> float:
        return float(self._chunk_masses().sum())

    def draw(self, block: Block, targets: np.ndarray) -> np.ndarray:
        backend, totals = backend_of(block.X), self._chunk_masses()
        chunks = passing(totals, targets).astype(np.int64)
        masses = backend.xp.empty(
            (len(chunks), CHUNK), dtype=backend.xp.float64, device=backend.device
        )
        rows = block.X.shape[0], block.weights, CHUNK, self._closest
        launch("seeding.chunk_masses", len(chunks), *rows, backend.put(chunks), masses)
        rests = targets - np.append(0, np.cumsum(totals))[chunks]
        within = map(passing, to_host(masses), rests[:, None])
        return chunks * CHUNK + np.concatenate(list(within))
