from typing import Protocol, final

import numpy as np

from arrayclust.distances.quantization.quantizer import Quantizer
from arrayclust.distances.quantization.rows import QuantizedRows

class _Groups(Protocol):
    @property
    def starts(self) -> np.ndarray: ...
    @property
    def rows(self) -> np.ndarray: ...

def invert(
    table: np.ndarray, n_groups: int, mark_bits: int = 0
) -> tuple[np.ndarray, np.ndarray]: ...
def add_deviations(
    X: np.ndarray,
    groups: _Groups,
    span: slice,
    centers: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None: ...

@final
class Operand:
    X: np.ndarray
    quantizer: Quantizer
    def __init__(self, X: np.ndarray, quantized: QuantizedRows) -> None: ...
    def __len__(self) -> int: ...

@final
class Lists:
    sources: Operand
    targets: Operand
    width: int
    def __init__(
        self,
        sources: Operand,
        targets: Operand,
        width: int,
        labels: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None: ...
    def join(self, sources: _Groups, targets: _Groups, span: slice) -> None: ...
    def join_around(
        self, graph: np.ndarray, reverse: _Groups, most: int, order: np.ndarray
    ) -> None: ...
    def rows(self, start: int, stop: int) -> np.ndarray: ...
    def keys(self, sources: np.ndarray, width: int) -> np.ndarray: ...
    def marked(self, width: int) -> tuple[np.ndarray, int]: ...
    def write(
        self, order: np.ndarray, factor: float, rows: np.ndarray, distances: np.ndarray
    ) -> None: ...
