import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from arrayclust._ext.core.progress import ProgressCallback

@disjoint_base
class RootedTree:
    def __init__(
        self, low: NDArray[np.int64], high: NDArray[np.int64], sizes: NDArray[np.float64]
    ) -> None: ...

def cut_edges(
    low: NDArray[np.int64],
    high: NDArray[np.int64],
    lengths: NDArray[np.float64],
    sizes: NDArray[np.float64],
    bounds: NDArray[np.float64],
    callback: ProgressCallback,
) -> NDArray[np.int64]: ...
