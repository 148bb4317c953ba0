"""Neighbor queries, and the spanning tree that is built from them.

Describe the question with a query, let `index_for` choose an index, and ask that::

    index = index_for(points, WithinRadius(eps))
    counts = index.count(limit=5)

A new kind of index is a class that satisfies `RadiusIndex` or `KnnIndex`, and a branch in
`index_for`.
"""

from arrayclust._neighbors.choice import Approximate, index_for
from arrayclust._neighbors.edges import Edges, joining_edges, linkage_matrix, sorted_edges
from arrayclust._neighbors.fitted import FittedPoints, NeighborsEstimator
from arrayclust._neighbors.lists import neighbor_lists
from arrayclust._neighbors.nearest import kth_distance, lightest_edges, nearest_point, thin_out
from arrayclust._neighbors.protocols import KnnIndex, NeighborLists, RadiusIndex
from arrayclust._neighbors.queries import AllPairs, KNearest, Nearest, Ordering, WithinRadius
from arrayclust._neighbors.spanning import reachability_tree, spanning_tree

__all__ = [
    "AllPairs",
    "Approximate",
    "Edges",
    "FittedPoints",
    "KNearest",
    "KnnIndex",
    "Nearest",
    "NeighborLists",
    "NeighborsEstimator",
    "Ordering",
    "RadiusIndex",
    "WithinRadius",
    "index_for",
    "joining_edges",
    "kth_distance",
    "lightest_edges",
    "linkage_matrix",
    "nearest_point",
    "neighbor_lists",
    "reachability_tree",
    "sorted_edges",
    "spanning_tree",
    "thin_out",
]
