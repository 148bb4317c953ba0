"""Searches of a k-d tree for each point's k-th neighbor and for its lightest edges.

The points of a leaf search together, as a packet: one vector test of a box serves them all, and
only those that pass it go on to measure the box's points. Each search object serves one thread.
Arrays are in tree order and padded as the tree's columns are. Euclidean distances stay squared.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t
from libc.string cimport memcmp, memset
from libcpp.vector cimport vector

from arrayclust._ext.neighbors.boruvka cimport Forest, lower_bound_to, read_bound
from arrayclust._ext.neighbors.kdtree cimport KDTree, Node, Tree, coordinate, lower, upper
from arrayclust._ext.core.quickselect cimport Neighbor, keep_nearest
from arrayclust._ext.neighbors.tree_kernels cimport (
    LANES,
    LIST,
    WIDTH,
    EdgeList,
    Mask,
    Norm,
    Packet,
    differ,
    first_bits,
    insert,
    keep_least,
    limit_by_own_leaf,
    norm_of,
    other_order,
    points_near,
    pop_bit,
    queries_near,
    raise_to_p_norm,
)

import numpy as np

LEAF_SIZE, LIST_WIDTH = WIDTH, LIST


cdef class Search:
    cdef KDTree owner
    cdef const Tree* tree
    cdef Norm norm
    cdef double other_p
    cdef Packet packet
    cdef vector[double] columns
    cdef double[WIDTH] found
    cdef readonly Py_ssize_t n_scans  # how often a query has measured a leaf

    def __init__(self, KDTree tree, double p):
        self.owner, self.tree, self.norm = tree, &tree.tree, norm_of(p)
        self.other_p = other_order(p)
        self.columns.resize(WIDTH * self.tree.n_columns)
        self.packet.columns = self.columns.data()

    cdef Mask queries_for(self, int32_t node, Mask queries) noexcept nogil:
        """Those of the `queries` that need to look inside the node."""
        return queries & queries_near(
            self.norm, self.tree.n_columns, self.packet, lower(self.tree, node), 0, 0
        )

    cdef void scan(self, const Node* leaf, Mask queries) noexcept nogil:
        pass

    @cython.final
    cdef inline void add_query(self, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.tree.n_columns):
            self.packet.columns[j * WIDTH + self.packet.count] = coordinate(self.tree, position, j)
        self.packet.count += 1

    @cython.final
    cdef void add_leaf(self, Node leaf) noexcept nogil:
        """Make the leaf's points the packet, with no limit yet and no interest in ties."""
        cdef int query
        self.packet.count = 0
        for query in range(leaf.stop - leaf.start):
            self.add_query(leaf.start + query)
            self.packet.limit[query], self.packet.tie_row[query] = INFINITY, -1

    @cython.final
    cdef inline Mask measure(self, const Node* leaf, int query, const double* cores) noexcept nogil:
        self.n_scans += 1
        cdef Mask hits = points_near(
            self.norm, self.tree.n_columns, self.packet.columns + query, WIDTH,
            self.tree.columns + leaf.start, self.tree.stride, leaf.stop - leaf.start,
            self.packet.core[query], cores, self.packet.limit[query], self.found,
        )
        if not self.other_p:
            return hits
        return raise_to_p_norm(
            self.other_p, self.tree.n_columns, self.packet.columns + query, WIDTH,
            self.tree.columns + leaf.start, self.tree.stride, hits, self.packet.limit[query],
            self.found,
        )

    @cython.final
    cdef void search_around(self, int32_t node) noexcept nogil:
        """Search the whole tree, outwards from the leaf that the queries are in."""
        cdef Mask queries = first_bits(self.packet.count)
        cdef int32_t parent
        cdef size_t size = self.tree.n_columns * sizeof(double)
        # Among equal rows, the way down from the root meets the lowest ones first.
        if self.packet.count > 1 and not memcmp(
            lower(self.tree, node), upper(self.tree, node), size
        ):
            node = 0
        self.descend(node, queries)
        while node:
            parent = self.tree.nodes[node].parent
            self.descend(2 * self.tree.nodes[parent].child + 1 - node, queries)
            node = parent

    @cython.final
    cdef void descend(self, int32_t node, Mask queries) noexcept nogil:
        cdef int32_t child
        cdef bint far_side
        while True:
            queries = self.queries_for(node, queries)
            if not queries:
                return
            child = self.tree.nodes[node].child
            if not child:
                self.scan(self.tree.nodes + node, queries)
                return
            far_side = self.is_nearer_second(child, queries)
            self.descend(child + far_side, queries)
            node = child + 1 - far_side

    @cython.final
    cdef inline bint is_nearer_second(self, int32_t child, Mask queries) noexcept nogil:
        """Whether a query is past the widest gap between two siblings; never among equal rows."""
        cdef Py_ssize_t j, axis = 0
        cdef const double* before = upper(self.tree, child)
        cdef const double* after = lower(self.tree, child + 1)
        cdef double gap = 0
        for j in range(self.tree.n_columns):
            axis = j if after[j] - before[j] > gap else axis
            gap = max(gap, after[j] - before[j])
        cdef double x = self.packet.columns[axis * WIDTH + pop_bit(&queries)]
        return (gap > 0) & (x - before[axis] > gap / 2)


include "kth_search.pxi"
include "edge_search.pxi"
include "list_search.pxi"
