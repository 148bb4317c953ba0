from typing import final

import numpy as np
from numpy.typing import NDArray

@final
class Adjacency:
    def __init__(
        self,
        starts: NDArray[np.int64],
        columns: NDArray[np.int32],
        weights: NDArray[np.float64],
        degrees: NDArray[np.float64],
    ) -> None: ...
    def move_nodes(
        self, labels: NDArray[np.int32], penalty: float, order: NDArray[np.int32], max_visits: float
    ) -> None: ...
    def refine(
        self, labels: NDArray[np.int32], penalty: float, order: NDArray[np.int32]
    ) -> NDArray[np.int32]: ...
    def aggregate(
        self, parts: NDArray[np.int32], n_parts: int
    ) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float64], NDArray[np.float64]]: ...

def renumber(labels: NDArray[np.int32]) -> int: ...
