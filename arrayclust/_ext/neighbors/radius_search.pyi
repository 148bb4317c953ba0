from typing import final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from arrayclust._ext.distances.quantized import _Quantizer
from arrayclust._ext.distances.tiles import Tiles
from arrayclust._ext.neighbors.kdtree import KDTree

LEAF_SIZE: int
N_AXES: int
STEP_LINES: int

def project(
    X: NDArray[np.floating],
    center: NDArray[np.float64],
    axes: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None: ...

@disjoint_base
class RadiusPredicate:
    def __init__(self, queries: KDTree, targets: KDTree, p: float, radius: float) -> None: ...
    @property
    def queries(self) -> KDTree: ...
    @property
    def targets(self) -> KDTree: ...

@disjoint_base
class TilePredicate(RadiusPredicate):
    def __init__(
        self, queries: KDTree, targets: KDTree, radius: float, tiles: Tiles, remembers: bool
    ) -> None: ...

@final
class BitPredicate(TilePredicate):
    def __init__(
        self,
        queries: KDTree,
        targets: KDTree,
        radius: float,
        tiles: Tiles,
        panels: tuple[NDArray[np.int32], NDArray[np.int32]],
    ) -> None: ...

@final
class Panels:
    def __init__(self, X: NDArray[np.floating], tree: KDTree, quantizer: _Quantizer) -> None: ...
    @property
    def quantizer(self) -> _Quantizer: ...
    @property
    def X(self) -> NDArray[np.floating]: ...
    @property
    def tree(self) -> KDTree: ...
    def fill(self, rows: NDArray[np.floating], leaves: slice) -> None: ...

@final
class QuantizedPredicate(RadiusPredicate):
    def __init__(
        self, queries: Panels, targets: Panels, radius: float, projected_radius: float
    ) -> None: ...

@disjoint_base
class Search:
    def __init__(self, predicate: RadiusPredicate) -> None: ...
    @property
    def predicate(self) -> RadiusPredicate: ...
    def prepare(self, leaves: NDArray[np.int32]) -> None: ...
    def summarize(self) -> None: ...
    def run(self, leaves: NDArray[np.int32]) -> None: ...

@final
class NeighborCount(Search):
    def __init__(
        self,
        predicate: RadiusPredicate,
        weights: NDArray[np.float64] | None,
        limit: float,
        crowd: float,
        counts: NDArray[np.uint8] | NDArray[np.float64],
    ) -> None: ...

@final
class CoreUnionFind(Search):
    def __init__(
        self, predicate: RadiusPredicate, members: NDArray[np.bool], parents: NDArray[np.int32]
    ) -> None: ...

@final
class BorderAssignment(Search):
    def __init__(self, predicate: RadiusPredicate, labels: NDArray[np.int64]) -> None: ...
    def for_queries(
        self, predicate: RadiusPredicate, found: NDArray[np.int64]
    ) -> BorderAssignment: ...

@final
class NeighborSums(Search):
    def __init__(self, predicate: RadiusPredicate, terms: NDArray[np.float64]) -> None: ...
    def set_queries(self, predicate: RadiusPredicate, sums: NDArray[np.float64]) -> None: ...

@final
class Thinning(Search):
    def __init__(self, predicate: RadiusPredicate) -> None: ...
    def thin(self, kept: NDArray[np.uint8], start: int, stop: int) -> None: ...
