from typing import final

import numpy as np
from numpy.typing import NDArray

from arrayclust._ext.agnes.merging import HeapMerger
from arrayclust._ext.distances.tiles import Tiles

def row_bytes(n: int) -> int: ...

@final
class RowStore:
    def __init__(self, n: int, is_complete: bool) -> None: ...
    def compact_span(self, span: slice) -> None: ...

@final
class MatrixMerger(HeapMerger):
    def __init__(
        self, matrix: NDArray[np.float64], weights: NDArray[np.float64], linkage: str
    ) -> None: ...

@final
class RowMerger(HeapMerger):
    def __init__(
        self,
        tiles: Tiles,
        n_columns: int,
        pair_cost: int,
        linkage: str,
        weights: NDArray[np.float64],
    ) -> None: ...
    @property
    def list_width(self) -> int: ...
    def take_neighbors(self, rows: NDArray[np.int32], distances: NDArray[np.float64]) -> None: ...
    def search_lists(self, span: slice) -> None: ...
    def search_span(self, span: slice) -> None: ...
