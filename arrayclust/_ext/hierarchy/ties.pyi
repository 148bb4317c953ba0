import numpy as np
from numpy.typing import NDArray

def nearest_ends(
    low: NDArray[np.int64],
    high: NDArray[np.int64],
    weight: NDArray[np.float64],
    cores: NDArray[np.float64],
    partners: NDArray[np.int32],
    distances: NDArray[np.float64],
) -> tuple[NDArray[np.int64], NDArray[np.int64]]: ...
