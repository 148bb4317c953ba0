"""Chooses the engine for a linkage, and places the rows that have no weight."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from arrayclust._ops.linkage import Edges, linkage_matrix
from arrayclust._ops.merging import (
    CENTRE_LINKAGES,
    merge_along_graph,
    merge_by_centres,
    merge_by_rows,
)
from arrayclust._ops.metric import Points
from arrayclust._ops.nearest import nearest_point
from arrayclust._ops.spanning import spanning_tree
from arrayclust.hierarchy.connectivity import connected_edges, graph_spanning_tree

LINKAGES = ("single", "complete", "average", "weighted", *CENTRE_LINKAGES)


class Agglomeration(NamedTuple):
    """The linkage matrix, and how many components the connectivity graph had."""

    merges: np.ndarray
    n_components: int


def agglomerate(
    points: Points, linkage: str, masses: np.ndarray | None = None, graph: csr_array | None = None
) -> Agglomeration:
    """Merge all rows. Those of mass zero join their nearest other row first, at height 0."""
    if masses is None or masses.all():
        masses = np.ones(len(points)) if masses is None else masses
        edges, n_components = _merge(points, linkage, masses, graph)
        return Agglomeration(linkage_matrix(edges), n_components)
    counted, ignored = np.flatnonzero(masses), np.flatnonzero(masses == 0)
    kept, graph = points.take(counted), None if graph is None else graph[counted][:, counted]
    edges, n_components = _merge(kept, linkage, masses[counted], graph)
    hosts = nearest_point(kept, points.take(ignored))[0]
    edges = Edges(
        np.concat([ignored, counted[edges.low]]),
        counted[np.concat([hosts, edges.high])],
        np.concat([np.zeros(len(ignored)), edges.weight]),
    )
    return Agglomeration(linkage_matrix(edges), n_components)


def _merge(
    points: Points, linkage: str, masses: np.ndarray, graph: csr_array | None
) -> tuple[Edges, int]:
    if len(points) == 1:
        return Edges(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)), 1
    if graph is not None:
        low, high, n_components = connected_edges(graph, points)
        if linkage == "single":
            return graph_spanning_tree(points, low, high), n_components
        return merge_along_graph(points, masses, linkage, low, high), n_components
    if linkage == "single":
        return spanning_tree(points), 1
    engine = merge_by_centres if linkage in CENTRE_LINKAGES else merge_by_rows
    return engine(points, masses, linkage), 1
