from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from arrayclust._ext.distances.tiles import Tiles

class Formula(IntEnum):
    LENGTH = 0
    SQUARE = 1
    ARC = 2
    MANHATTAN = 3
    CHEBYSHEV = 4
    MINKOWSKI = 5
    HAMMING = 6
    FLAGS = 7
    GOWER = 8
    CANBERRA = 9
    BRAYCURTIS = 10

def from_squared(
    squared: NDArray[np.floating], formula: int, constant: float
) -> NDArray[np.float64]: ...
def write_to_few(
    many: NDArray[np.floating],
    few: NDArray[np.float64],
    cosine: bool,
    rooted: bool,
    out: NDArray[np.float64],
) -> bool: ...

@disjoint_base
class ComputedTiles(Tiles):
    def __init__(
        self,
        sources: NDArray[np.floating] | NDArray[np.int32],
        targets: NDArray[np.floating] | NDArray[np.int32],
        formula: int,
        constant: float,
        terms: Sequence[float] | Sequence[NDArray[np.float64]] | None = None,
        squares: Sequence[NDArray[np.float64]] | None = None,
        n_bits: int = 0,
    ) -> None: ...

@disjoint_base
class SingleCosines(ComputedTiles):
    def __init__(
        self,
        sources: NDArray[np.float64],
        targets: NDArray[np.float64],
        rounded: Sequence[NDArray[np.float32]],
        squares: Sequence[NDArray[np.float64]],
    ) -> None: ...
