import numpy as np
from numpy.typing import NDArray

from arrayclust._ext.core.progress import ProgressCallback

def merge_order(
    low: NDArray[np.int64],
    high: NDArray[np.int64],
    row_sizes: NDArray[np.float64],
    threshold: float,
    callback: ProgressCallback,
) -> NDArray[np.int64]: ...
