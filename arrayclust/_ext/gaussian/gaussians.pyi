import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

_Doubles = NDArray[np.float64]
_Floats = NDArray[np.float32] | NDArray[np.float64]

@disjoint_base
class Components:
    @property
    def single(self) -> bool: ...
    def __init__(
        self, means: _Doubles, factors: _Doubles, offsets: _Doubles, single: bool
    ) -> None: ...

@disjoint_base
class Workspace:
    def __init__(self, n: int, d: int, k: int, itemsize: int, matrices: bool) -> None: ...

@disjoint_base
class Marginals(Components):
    def __init__(
        self, means: _Doubles, factors: _Doubles, offsets: _Doubles, peaks: _Doubles
    ) -> None: ...

@disjoint_base
class Gaps:
    def __init__(self, model: Marginals, work: Workspace) -> None: ...

def moments(
    X: _Floats,
    weights: _Doubles | None,
    about: _Floats,
    matrices: bool,
    model: Components | None,
    hard: bool,
    given: _Doubles | None,
) -> _Doubles: ...
def evaluate(
    X: _Floats,
    model: Components,
    labels: NDArray[np.int64] | None = None,
    log_likelihoods: _Doubles | None = None,
    posteriors: _Doubles | None = None,
    log_densities: _Doubles | None = None,
) -> None: ...
