"""The tree of clustering features, which grows on the host, and the search among its leaves."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.memory import require_memory
from arrayclust._core.rows import Block
from arrayclust._core.threads import spans
from arrayclust._ext.birch import cf_tree
from arrayclust.partition.kmeans.kernels import nearest_centers

# Whole numbers often give a radius of exactly the threshold, which rounding must not push over it.
_SLACK = 1 + 2**-44
_SPAN_TERMS = 2**23


class FeatureTree:
    """A tree that goes on from the `state` of an earlier one, and leaves that as it is.

    A feature is a mean, a weight, and the weighted sum of the squared distances to the mean.
    """

    def __init__(
        self, state: dict[str, Any] | None, n_columns: int, threshold: float, branching_factor: int
    ) -> None:
        self._rules = branching_factor, threshold * threshold * _SLACK
        sizes = state["sizes"] if state else np.zeros(1, np.int64)
        n_panels = max(branching_factor, int(sizes.max())) // cf_tree.PANEL_WIDTH + 1
        self._node_shape = n_panels, n_columns + 2, cf_tree.PANEL_WIDTH
        self._allocate(len(sizes), state["root"] if state else 0, len(sizes) * 5 // 4 + 4)
        if state:
            self._sizes[: len(sizes)], self._next_leaves[: len(sizes)] = sizes, state["next_leaves"]
            nodes, places = self._entries(np.arange(len(sizes)))
            self._panels[:, :, 0] = np.inf
            self._panels[self._in_panels(nodes, places)] = state["features"]
            self._children[nodes, places] = state["children"]

    def _allocate(self, n_nodes: int, root: int, capacity: int) -> None:
        n_panels, n_lines, width = self._node_shape
        require_memory(
            16 * capacity * n_panels * n_lines * width,  # and as much again for the results
            "Birch's tree of subclusters",
            "Raise threshold, lower branching_factor, or use fewer columns.",
        )
        self._panels = np.zeros((capacity, *self._node_shape))
        self._children = np.full((capacity, n_panels * width), -1, np.int64)
        self._sizes = np.zeros(capacity, np.int64)
        self._next_leaves = np.full(capacity, -1, np.int64)
        self._arrays = self._panels, self._children, self._sizes, self._next_leaves
        self._inserter = cf_tree.Inserter(*self._arrays, n_nodes, root, *self._rules)

    def insert(self, block: Block, advance: Callable[[int], object]) -> None:
        """Give each row to its nearest subcluster, or to a new one."""
        X: Any = block.X if issparse(block.X) else to_host(block.X)
        weights = None if block.weights is None else to_host(block.weights)
        for span in spans(X.shape[0], _SPAN_TERMS // self._panels[0].size):
            rows = X[span].toarray() if issparse(X) else X[span]
            own = None if weights is None else weights[span]
            while (done := self._insert(rows, own)) < len(rows):
                rows, own, full = rows[done:], None if own is None else own[done:], self._arrays
                self._allocate(self._inserter.n_nodes, self._inserter.root, 2 * len(self._sizes))
                for new, old in zip(self._arrays, full, strict=True):
                    new[: len(old)] = old
            advance(span.stop - span.start)

    def _insert(self, X: np.ndarray, weights: np.ndarray | None) -> int:
        try:
            return self._inserter.insert(X, weights)
        except OverflowError:
            raise ValueError(
                "The squared distances overflow float64. Rescale X or sample_weight."
            ) from None

    def _entries(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The node and the place of each entry of these nodes."""
        which, places = np.nonzero(np.arange(self._children.shape[1]) < self._sizes[nodes, None])
        return nodes[which], places

    def _in_panels(self, nodes: np.ndarray, places: np.ndarray) -> tuple[Any, ...]:
        return nodes, places // cf_tree.PANEL_WIDTH, slice(None), places % cf_tree.PANEL_WIDTH

    def subclusters(self) -> np.ndarray:
        """The features in the leaves, in order."""
        return self._panels[self._in_panels(*self._entries(np.array(self._inserter.leaves())))]

    def state(self) -> dict[str, Any]:
        """The tree as plain data, without its free places."""
        n_nodes = self._inserter.n_nodes
        nodes, places = self._entries(np.arange(n_nodes))
        return {
            "features": self._panels[self._in_panels(nodes, places)],
            "children": self._children[nodes, places],
            "sizes": self._sizes[:n_nodes],
            "next_leaves": self._next_leaves[:n_nodes],
            "root": self._inserter.root,
        }


def subcluster_labels(block: Block, centers: Array, labels: Array) -> Array:
    """For each row, the label of the nearest center."""
    return backend_of(centers).xp.take(labels, nearest_centers(block, centers, False))
