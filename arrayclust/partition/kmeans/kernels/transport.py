"""The passes of k-means under size limits. They run on the host, over dense or sparse rows."""

from functools import reduce
from typing import Any

import numpy as np
from scipy.sparse import csc_array, issparse

from arrayclust._core.memory import require_memory
from arrayclust._core.rows import Block
from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.core.progress import ProgressCallback
from arrayclust._ext.kmeans.transport import Network
from arrayclust.distances.kernels import distance_matrix
from arrayclust.distances.metric import SQUARED_EUCLIDEAN
from arrayclust.partition.kmeans.kernels import sparse
from arrayclust.partition.kmeans.kernels.array_api import unit_factors, unit_length

# The centers among which a row chooses between two passes.
_ARCS = 4


class Transport:
    """How the positive `weights` of a block's rows flow to the centers, and at what `prices`.

    A row sends `flows` to its `heads`, at `costs` per unit of weight. Those that are `pinned` stay.
    """

    def __init__(self, block: Block, weights: np.ndarray, n_centers: int, spherical: bool) -> None:
        (n_rows, n_columns), n_arcs = block.X.shape, min(_ARCS, n_centers)
        need = 48 * n_arcs * n_rows + 4 * n_centers**2
        require_memory(need, "Keeping the size limits", "Use fewer rows or clusters.")
        self._X, self._factors = block.X, unit_factors(block) if spherical else None
        self.weights, self.n_centers = weights, n_centers
        self.heads = np.tile(np.arange(n_arcs, dtype=np.int32), (n_rows, 1))
        self.costs, self.flows = np.zeros((2, n_rows, n_arcs))
        self._prices, self.pinned = np.zeros(n_centers + 1), np.zeros(n_rows, bool)
        self.prices = self._prices[:-1]
        self._network = Network(self.heads, self.costs, self.flows, self._prices)
        width = max(1, block.X.nnz // n_rows) if issparse(block.X) else n_columns
        # Each span pays for a copy of the centers.
        self._spans = spans(n_rows, max(2**18 // (n_centers + width), min(n_columns, 2048), 64))
        self._long_spans = spans(n_rows, max(2**21 // (width + 16), 4 * n_centers))

    def rows(self, which: slice | np.ndarray) -> Any:
        """In float64, and at length one if spherical. They are sparse if the block is."""
        X = self._X[which].astype(np.float64, copy=False)
        if self._factors is None:
            return X
        return (
            (X * self._factors[which, None]).tocsr()
            if issparse(X)
            else X * self._factors[which, None]
        )

    def squares(self, which: slice | np.ndarray, centers: np.ndarray) -> np.ndarray:
        """The squared distances from these rows to the centers."""
        if issparse(X := self.rows(which)):
            return sparse.squared_distances(Block(X), centers, False)
        return distance_matrix(X, centers, SQUARED_EUCLIDEAN, exact=False)

    def measure(self, centers: np.ndarray) -> tuple[float, float]:
        """Renew the arcs. Returns the flow's inertia, and the most that another flow could save."""

        def offer(span: slice) -> tuple[float, float]:
            return self._network.offer(self.squares(span, centers), span.start, self.pinned)

        inertia, gap = map(sum, zip(*parallel_map(offer, self._spans), strict=True))
        return inertia, gap

    def solve(self, low: float, high: float) -> None:
        """Take the cheapest flow with loads within the limits, or as near as the arcs allow."""
        self._network.solve(low, high, self.pinned, ProgressCallback(lambda steps: None))

    def labels(self) -> np.ndarray:
        """Where most of each row goes."""
        return np.take_along_axis(self.heads, self.flows.argmax(axis=1)[:, None], 1)[:, 0]

    def place(self, rows: np.ndarray, labels: np.ndarray, centers: np.ndarray) -> None:
        """Send all of these rows to the centers that `labels` name."""
        found = self.heads[rows] == labels[:, None]
        arcs, new = found.argmax(axis=1), np.flatnonzero(~found.any(axis=1))
        for span in spans(len(new), self._spans[0].stop):
            own, heads = rows[new[span]], labels[new[span]]
            arcs[new[span]] = dearest = self.costs[own].argmax(axis=1)
            self.heads[own, dearest] = heads
            self.costs[own, dearest] = self.squares(own, centers)[np.arange(len(own)), heads]
        self.flows[rows] = 0
        self.flows[rows, arcs] = self.weights[rows]

    def means(self, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean of what flows to each center, or that center if nothing does; and the loads."""

        def add_up(span: slice) -> tuple[np.ndarray, np.ndarray]:
            flows, heads, _ = members = self._network.members(span.start, span.stop)
            shape = self.n_centers, span.stop - span.start
            sums = csc_array(members, shape) @ self.rows(span)
            return sums.toarray() if issparse(sums) else sums, np.bincount(heads, flows, shape[0])

        parts = zip(*parallel_map(add_up, self._long_spans), strict=True)
        sums, loads = (reduce(np.add, part) for part in parts)
        means = sums / np.where(loads > 0, loads, 1)[:, None]
        if self._factors is None:
            return np.where(loads[:, None] > 0, means, centers), loads
        return np.where(means.any(axis=1, keepdims=True), unit_length(means), centers), loads
