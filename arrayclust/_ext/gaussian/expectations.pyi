import numpy as np
from numpy.typing import NDArray

_Doubles = NDArray[np.float64]

def posterior_terms(
    concentration: _Doubles, mean_precision: _Doubles, dof: _Doubles, diagonals: _Doubles
) -> tuple[_Doubles, _Doubles, float]: ...
