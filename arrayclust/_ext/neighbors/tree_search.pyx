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

from arrayclust._ext.core.bits cimport count_bits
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
    gap_between,
    greatest_limit,
    insert,
    keep_least,
    list_own_leaf,
    norm_of,
    other_order,
    points_near,
    pop_bit,
    queries_near,
    raise_to_p_norm,
    tilt_edges,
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
    # Per query: the points of the last leaf that are within its limit, and the distances to all.
    cdef Mask[WIDTH] hits
    cdef double[WIDTH][WIDTH] found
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
    cdef Mask measure(self, const Node* leaf, Mask queries, const double* cores) noexcept nogil:
        """Set `hits` and `found` for the queries, and return those that have a hit."""
        cdef Py_ssize_t d = self.tree.n_columns, stride = self.tree.stride
        cdef const double* points = self.tree.columns + leaf.start
        cdef const double* columns = self.packet.columns
        cdef int query, count = leaf.stop - leaf.start
        cdef Norm norm = self.norm
        cdef Mask hits, served = 0
        self.n_scans += count_bits(queries)
        while queries:
            query = pop_bit(&queries)
            hits = points_near(
                norm, d, columns + query, WIDTH, points, stride, count,
                self.packet.core[query] if cores else 0, cores, self.packet.limit[query],
                self.found[query],
            )
            if self.other_p:
                hits = raise_to_p_norm(
                    self.other_p, d, columns + query, WIDTH, points, stride, hits,
                    self.packet.limit[query], self.found[query],
                )
            self.hits[query] = hits
            served |= <Mask>(hits != 0) << query
        return served

    @cython.final
    cdef inline double gap(self, int32_t node, int32_t other) noexcept nogil:
        return gap_between(
            self.norm, self.tree.n_columns, lower(self.tree, node), lower(self.tree, other)
        )

    @cython.final
    cdef inline int32_t sibling(self, int32_t node) noexcept nogil:
        return 2 * self.tree.nodes[self.tree.nodes[node].parent].child + 1 - node

    @cython.final
    cdef void search_around(self, int32_t home, Mask listed=0) noexcept nogil:
        """Search outwards from a node that holds the queries. The `listed` have searched in it."""
        cdef Mask queries = first_bits(self.packet.count)
        cdef int32_t node = home
        cdef size_t size = self.tree.n_columns * sizeof(double)
        # Among equal rows, the way down from the root meets the lowest ones first.
        if self.packet.count > 1 and not listed and not memcmp(
            lower(self.tree, home), upper(self.tree, home), size
        ):
            self.descend(0, queries)
            return
        if queries != listed:
            self.descend(home, queries & ~listed)
        cdef double reach = greatest_limit(self.packet)
        while node:
            if self.gap(home, self.sibling(node)) <= reach:
                self.descend(self.sibling(node), queries)
                reach = greatest_limit(self.packet)
            node = self.tree.nodes[node].parent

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
