from collections.abc import Sequence
from typing import final

import numpy as np
from numpy.typing import NDArray

def places(
    positions: NDArray[np.float32], scale: float, origin: float, shape: Sequence[int]
) -> NDArray[np.intp]: ...
def smooth(table: NDArray[np.float32], ratio: float) -> NDArray[np.float32]: ...

@final
class Watershed:
    @property
    def basin_of(self) -> NDArray[np.int32]: ...
    def __init__(
        self, values: NDArray[np.float32], steps: Sequence[int], n_axes: int, gain: float
    ) -> None: ...
    def __len__(self) -> int: ...
    def clusters(
        self, least: float
    ) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float64], NDArray[np.float64]]: ...
