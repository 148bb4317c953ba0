from typing import TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from arrayclust._ext.core.progress import ProgressCallback

_Floats: TypeAlias = NDArray[np.float64]
_Ints: TypeAlias = NDArray[np.int32]

@final
class Network:
    def __init__(self, heads: _Ints, costs: _Floats, flows: _Floats, prices: _Floats) -> None: ...
    def offer(
        self, squares: _Floats, start: int, pinned: NDArray[np.bool_]
    ) -> tuple[float, float]: ...
    def solve(
        self, low: float, high: float, pinned: NDArray[np.bool_], callback: ProgressCallback
    ) -> None: ...
    def members(self, start: int, stop: int) -> tuple[_Floats, _Ints, _Ints]: ...
