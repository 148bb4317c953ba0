from typing import final

import numpy as np
from numpy.typing import NDArray

PANEL_WIDTH: int

@final
class Inserter:
    def __init__(
        self,
        panels: NDArray[np.float64],
        children: NDArray[np.int64],
        sizes: NDArray[np.int64],
        next_leaves: NDArray[np.int64],
        n_nodes: int,
        root: int,
        branching_factor: int,
        limit: float,
    ) -> None: ...
    @property
    def n_nodes(self) -> int: ...
    @property
    def root(self) -> int: ...
    def insert(self, X: NDArray[np.floating], weights: NDArray[np.float64] | None) -> int: ...
    def leaves(self) -> list[int]: ...
