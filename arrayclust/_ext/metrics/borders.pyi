import numpy as np
from numpy.typing import NDArray

def graph_order(
    starts: NDArray[np.int32], neighbors: NDArray[np.int32], labels: NDArray[np.int32]
) -> NDArray[np.int64]: ...
def moments(
    X: NDArray[np.float64], weights: NDArray[np.float64], labels: NDArray[np.int32], n_clusters: int
) -> NDArray[np.float64]: ...
def middle_shares(
    order: NDArray[np.int64],
    weights: NDArray[np.float64],
    labels: NDArray[np.int32],
    totals: NDArray[np.float64],
) -> NDArray[np.float64]: ...
def fluxes(
    neighbors: NDArray[np.int32],
    strengths: NDArray[np.float64],
    labels: NDArray[np.int32],
    shares: NDArray[np.float64],
    n_clusters: int,
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]: ...
