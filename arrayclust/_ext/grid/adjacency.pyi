from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def connect(
    cells: NDArray[np.int32], starts: Sequence[int], corners: bool
) -> NDArray[np.int32]: ...
def search(known: NDArray[np.int32], wanted: NDArray[np.int32]) -> NDArray[np.int32]: ...
