"""Graph, tree, GPU or brute force? Every threshold between the indexes is here."""

import math
from typing import Literal, overload

import numpy as np

from arrayclust._core.dispatch import Engine, choose
from arrayclust._neighbors.approximate.index import MANY_QUERIES, ApproximateKnn
from arrayclust._neighbors.brute.knn import BruteKnn
from arrayclust._neighbors.brute.radius import BruteRadius
from arrayclust._neighbors.cuda.bvh import has_boxes
from arrayclust._neighbors.cuda.knn import CudaKnn, KDTreeWithCudaCores
from arrayclust._neighbors.cuda.radius import CudaRadius
from arrayclust._neighbors.forest import key_factor
from arrayclust._neighbors.graph.directed import GraphRadius
from arrayclust._neighbors.graph.symmetric import GraphKnn, is_graph
from arrayclust._neighbors.kdtree.bits import BIT_METRICS, BitRadius
from arrayclust._neighbors.kdtree.knn import KDTreeKnn
from arrayclust._neighbors.kdtree.quantized import QuantizedRadius
from arrayclust._neighbors.kdtree.radius import NormRadius, TileRadius
from arrayclust._neighbors.protocols import KnnIndex, RadiusIndex
from arrayclust._neighbors.queries import (
    AllPairs,
    KNearest,
    KthDistance,
    Lists,
    Nearest,
    Ordering,
    Query,
    SpanningTree,
    WithinRadius,
)
from arrayclust.distances.kernels.cuda_metric import if_measurable
from arrayclust.distances.metric import SPHERE_RADII
from arrayclust.distances.points import MatrixPoints, Points, SparsePoints

Approximate = bool | Literal["auto"]
"""True allows an approximate search. "auto" allows a quick one, where an exact one is slow."""

APPROXIMATE, KD_TREE, GPU_CORES, PRIM = Engine(), Engine(), Engine(), Engine()
# Beside tiles alone: DBSCAN is 4 times as fast on 20,000 rows of 256 bits.
BIT_SCREEN = Engine()

# Building a tree costs about as much as measuring so many queries against every point.
_BREAK_EVEN_QUERIES = {WithinRadius: 8, Nearest: 32, KNearest: 256, Lists: 64}
# Up to so many columns, the boxes of a tree save more within a radius than quantized rows do.
NARROW_COLUMNS = 7
# A screen of bits repays its preparation from so many rows and columns.
_SCREENED_ROWS, _SCREENED_COLUMNS = 1500, 32
# Up to so many columns a tree always pays, and up to so many values it has the least overhead.
_FEW_COLUMNS, _FEW_VALUES = 4, 2**14
# Otherwise it is tried up to so many columns, and may measure this share of all pairs.
_TREE_COLUMNS, _TREE_SHARE = 80, 0.3
# The walk of OPTICS on a tree has one thread, so it must prune far more than a parallel search.
_WALK_COLUMNS, _WALK_SHARE = 32, 0.12
# A tree pays for every column of each pair that it measures. Tiles pay for about so many.
_SPANNING_COLUMNS_PER_PAIR, _WALK_COLUMNS_PER_PAIR = 3, 2
# When k is more than this share of the rows, a tree prunes too little to pay.
_K_SHARE, _SHORT_LIST = 1 / 16, 16
# The approximate index is the quicker from so many rows, and from so many for each neighbor. It
# saves enough to be used unasked from the second number.
_APPROXIMATE_ROWS, _UNASKED_ROWS, _ROWS_PER_NEIGHBOR = 5_000, 10_000, 200
# Longer lists are slow to keep sorted.
_APPROXIMATE_K = 256
# It is slower than a tree that measures so many pairs a row, as one may in up to so many columns.
_APPROXIMATE_PAIRS, _RIVAL_TREE_COLUMNS = 1500, 16
# The host finds fewer neighbors than these in the time that a GPU's launches and copies take.
_GPU_NEIGHBORS = 2**20
_PRIM_ROWS, _PRIM_TERMS, _LOOK_UP_COST = 400, 2**25, 3


@overload
def index_for(points: Points, query: WithinRadius) -> RadiusIndex: ...
@overload
def index_for(points: Points, query: AllPairs) -> BruteKnn: ...
@overload
def index_for(points: Points, query: Ordering) -> KDTreeKnn | BruteKnn | GraphKnn: ...
@overload
def index_for(
    points: Points, query: Nearest | KNearest | Lists | KthDistance | SpanningTree
) -> KnnIndex: ...
def index_for(points: Points, query: Query) -> RadiusIndex | KnnIndex:
    """The index of the points that should answer the query soonest."""
    if isinstance(query, WithinRadius):
        return _radius_index(points, query)
    if is_graph(points) and not isinstance(query, AllPairs):
        return GraphKnn(points)
    return _kd_tree(points, query) or (CudaKnn if _runs_on_gpu(points) else BruteKnn)(points)


def approximate_index(
    points: Points, query: Lists, approximate: Approximate, rng: np.random.RandomState | None
) -> ApproximateKnn | None:
    """That index, if it is allowed and would answer sooner than the exact ones."""
    (n, d), metric, is_asked = points.X.shape, points.metric, approximate != "auto"
    if not (approximate and metric.is_euclidean and _runs_on_cpu(points)):
        return None
    if metric.name in SPHERE_RADII or query.k >= n:
        return None
    least = max(_APPROXIMATE_ROWS if is_asked else _UNASKED_ROWS, _ROWS_PER_NEIGHBOR * query.k)
    pays = n >= least and query.n_queries >= MANY_QUERIES and query.k <= _APPROXIMATE_K
    if pays and d <= _RIVAL_TREE_COLUMNS:
        pays = not _if_it_prunes(KDTreeKnn(points), d, _APPROXIMATE_PAIRS / n)
    return ApproximateKnn(points, rng, thorough=is_asked) if APPROXIMATE.chosen(pays) else None


def repays_tree(query: WithinRadius | Nearest | KNearest | Lists) -> bool:
    return KD_TREE.chosen(query.n_queries >= _BREAK_EVEN_QUERIES[type(query)])


def suits_prim(points: Points) -> bool:
    """Whether one thread can measure all pairs in the time that an index needs to start.

    Single linkage then takes 1.3 ms against Boruvka's 8.0 on 900 x 25 rows, and 2.4 against 8.3 on
    a stored matrix of 1,000.
    """
    (n, d), metric = points.X.shape, points.metric
    if not _runs_on_cpu(points) or isinstance(points, SparsePoints) or is_graph(points):
        return False
    # A k-d tree is the quickest to start, and the fewer the columns, the sooner it pays.
    most_rows = _PRIM_ROWS * (10 if metric.p is None else d**0.5)
    cost = _LOOK_UP_COST if isinstance(points, MatrixPoints) else points.pair_cost
    return PRIM.chosen(n <= most_rows and n * n * cost <= _PRIM_TERMS)


def _runs_on_cpu(points: Points) -> bool:
    return choose(points.X, array_api=False, cpu=True)


def _runs_on_gpu(points: Points) -> bool:
    return choose(points.X, array_api=False, cuda=if_measurable(points, True))


def _radius_index(points: Points, query: WithinRadius) -> RadiusIndex:
    metric, eps = points.metric, query.eps
    if is_graph(points):
        return GraphRadius(points, eps)
    if not len(points) or metric.function is not None:
        return BruteRadius(points, eps)
    # With no boxes to prune by, sums are a matrix product over tiles of distances.
    if _runs_on_gpu(points) and (has_boxes(points) or not query.needs_sums):
        return CudaRadius(points, eps)
    if not (_runs_on_cpu(points) and repays_tree(query)):
        return BruteRadius(points, eps)
    has_bits = metric.name in BIT_METRICS and not isinstance(points, SparsePoints)
    pays = len(points) >= _SCREENED_ROWS and points.X.shape[1] >= _SCREENED_COLUMNS
    if has_bits and BIT_SCREEN.chosen(pays):
        return BitRadius(points, eps)
    return radius_tree(points, eps)


def radius_tree(points: Points, eps: float) -> NormRadius | TileRadius | QuantizedRadius:
    """A k-d tree of points on the host, with the quickest exact test for their metric."""
    if points.metric.is_euclidean and points.X.shape[1] > NARROW_COLUMNS:
        return QuantizedRadius(points, eps)
    return (NormRadius if points.metric.p in (1, 2, math.inf) else TileRadius)(points, eps)


def _kd_tree(points: Points, query: Query) -> KDTreeKnn | None:
    metric, (n, d) = points.metric, points.X.shape
    if metric.p is None:
        return None
    match query:
        case Nearest() | KNearest() if repays_tree(query):
            return _if_it_prunes(KDTreeKnn(points), _TREE_COLUMNS, _TREE_SHARE)
        case Lists(k) if repays_tree(query) and k <= max(_K_SHARE * n, _SHORT_LIST):
            return _if_it_prunes(KDTreeKnn(points), _TREE_COLUMNS, _TREE_SHARE)
        case KthDistance(k) if k <= _K_SHARE * n:
            return _if_it_prunes(KDTreeKnn(points), _TREE_COLUMNS, _TREE_SHARE)
        case SpanningTree(alpha) if key_factor(metric, alpha):
            columns = _SPANNING_COLUMNS_PER_PAIR * (1 if metric.is_euclidean else 2)
            return _if_it_prunes(KDTreeKnn(points), _TREE_COLUMNS, min(_TREE_SHARE, columns / d))
        case Ordering(k) if d <= _WALK_COLUMNS:
            share = min(_WALK_SHARE, _WALK_COLUMNS_PER_PAIR / d)
            if metric.name == "minkowski":  # a tree spares most pairs it meets the slow formula
                share *= 2
            return _if_it_prunes(_tree_on_host(points, k), _WALK_COLUMNS, share)
    return None


def _tree_on_host(points: Points, k: float) -> KDTreeKnn:
    """A sequential walk is spared most pairs on the host's tree, even for points on a GPU."""
    if not _runs_on_gpu(points):
        return KDTreeKnn(points)
    if has_boxes(points) and GPU_CORES.chosen(k * len(points) >= _GPU_NEIGHBORS):
        return KDTreeWithCudaCores(points.to_host(), CudaKnn(points))
    return KDTreeKnn(points.to_host())


def _if_it_prunes(tree: KDTreeKnn, max_columns: int, max_share: float) -> KDTreeKnn | None:
    """That depends on how the rows lie more than on their width, so a few searches are tried."""
    points, (n, d) = tree.points, tree.points.X.shape
    if not _runs_on_cpu(points):
        return None
    is_small = d <= _FEW_COLUMNS or (n * d <= _FEW_VALUES and points.metric.name != "minkowski")
    pays = d <= max_columns and (is_small or tree.measured_share() <= max_share)
    return tree if KD_TREE.chosen(pays) else None
