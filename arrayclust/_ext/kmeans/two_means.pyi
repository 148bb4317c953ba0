from typing import final

import numpy as np
from numpy.typing import NDArray

@final
class TwoMeans:
    def __init__(
        self,
        X: NDArray[np.floating],
        weights: NDArray[np.float64] | None,
        members: NDArray[np.intp],
    ) -> None: ...
    def run(
        self, start: NDArray[np.float64], max_iter: int, tol: float, far: float
    ) -> tuple[NDArray[np.float64], list[float], list[float], list[NDArray[np.intp]]] | None: ...
