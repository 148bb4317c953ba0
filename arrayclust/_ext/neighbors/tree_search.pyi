from typing import final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from arrayclust._ext.neighbors.boruvka import Forest
from arrayclust._ext.neighbors.kdtree import KDTree

LEAF_SIZE: int
LIST_WIDTH: int

@disjoint_base
class Search:
    def __init__(self, tree: KDTree, p: float) -> None: ...
    @property
    def n_scans(self) -> int: ...

@final
class SmallKthSearch(Search):
    def run(self, leaves: NDArray[np.int32], k: int, out: NDArray[np.float64]) -> None: ...

@final
class KthSearch(Search):
    def run(
        self,
        leaves: NDArray[np.int32],
        k: float,
        weights: NDArray[np.float64] | None,
        out: NDArray[np.float64],
    ) -> None: ...

@final
class Summaries:
    def __init__(self, tree: KDTree, cores: NDArray[np.float64] | None) -> None: ...
    def follow(self, forest: Forest) -> None: ...

@final
class EdgeSearch(Search):
    def __init__(self, summaries: Summaries, p: float, tilt: float = 0) -> None: ...
    def nearest(
        self, queries: NDArray[np.float64], rows: NDArray[np.int64], distances: NDArray[np.float64]
    ) -> None: ...
    def find_edges(self, leaves: NDArray[np.int32], forest: Forest) -> None: ...

@final
class ListSearch(Search):
    def __init__(
        self, summaries: Summaries, p: float, rows: np.ndarray, keys: np.ndarray
    ) -> None: ...
    def from_leaves(self, leaves: np.ndarray) -> None: ...
    def from_queries(self, queries: np.ndarray) -> None: ...
