"""The graph that Leiden works on. Its passes are sequential, so they exist only for the host."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from arrayclust._ext.leiden.communities import Adjacency, renumber
from arrayclust.graph.adjacency import drop_loops

__all__ = ["Adjacency", "Graph", "renumber"]


class Graph(NamedTuple):
    """A symmetric CSR matrix of positive weights. Its loops count in `degrees` alone."""

    starts: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    degrees: np.ndarray

    @classmethod
    def of(cls, matrix: csr_array) -> "Graph":
        """From a symmetric matrix that stores only positive entries."""
        matrix = matrix.astype(np.float64, copy=False)
        degrees = matrix @ np.ones(matrix.shape[0])
        if matrix.diagonal().any():
            matrix = matrix.copy()
            drop_loops(matrix)
        columns = np.ascontiguousarray(matrix.indices, np.int32)
        return cls(
            matrix.indptr.astype(np.int64), columns, np.ascontiguousarray(matrix.data), degrees
        )

    @property
    def n_nodes(self) -> int:
        return len(self.degrees)

    def matrix(self) -> csr_array:
        starts = self.starts.astype(np.int32 if len(self.weights) < 2**31 else np.int64)
        return csr_array((self.weights, self.columns, starts), (self.n_nodes, self.n_nodes))

    def aggregate(self, labels: np.ndarray) -> "Graph":
        """The graph with a node for each of the int32 `labels`, which count from 0."""
        return Graph(*Adjacency(*self).aggregate(labels, int(labels.max()) + 1))
