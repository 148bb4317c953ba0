import numpy as np
from numpy.typing import NDArray

def update_span(
    S: NDArray[np.floating],
    R: NDArray[np.float64],
    A: NDArray[np.float64],
    damping: float,
    best: NDArray[np.float64],
    second: NDArray[np.float64],
    span: slice,
) -> NDArray[np.float64]: ...
