import numpy as np
from numpy.typing import NDArray

PANEL: int

def step(
    starts: NDArray[np.int64],
    columns: NDArray[np.int32],
    values: NDArray[np.float64],
    current: NDArray[np.float64],
    previous: NDArray[np.float64],
    a: float,
    b: float,
    c: float,
    start: int,
    stop: int,
) -> None: ...
