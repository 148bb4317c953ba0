"""Puts edges in order, and numbers the clusters that they merge."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from arrayclust._ext.core.bits cimport prefetch
from arrayclust._ext.core.union_find cimport unite

from functools import partial

import numpy as np

from arrayclust._core.threads import parallel_map, spans

cdef enum:
    LOOKAHEAD = 16
    TASK_EDGES = 1 << 15


# Sets are joined by size, and what a merge needs lies in one cache line: the ends of successive
# edges are scattered, so the cost is in the memory accesses.
cdef struct Member:
    int32_t parent
    int32_t cluster
    int32_t size


cdef inline int32_t root_of(Member* members, int32_t row) noexcept nogil:
    # Two steps nearly always reach the root, and taking both is cheaper than a mispredicted branch.
    cdef int32_t parent = members[row].parent, root = members[parent].parent
    while members[root].parent != root:
        root = members[root].parent
    members[row].parent = members[parent].parent = root
    return root


def linkage_matrix(const int64_t[::1] low, const int64_t[::1] high, const double[::1] weight):
    """SciPy's linkage matrix for the edges of a tree, merged in the order given."""
    cdef Py_ssize_t i, n = low.shape[0] + 1
    cdef int32_t[:, ::1] storage = np.empty((n, 3), np.int32)
    cdef Member* members = <Member*>&storage[0, 0]
    cdef Member* a
    cdef Member* b
    cdef int32_t first, second, swap
    cdef double[:, ::1] merges = np.empty((n - 1, 4))
    with nogil:
        for i in range(n):
            members[i] = Member(i, i, 1)
        for i in range(n - 1):
            if i + LOOKAHEAD < n - 1:
                prefetch(members + low[i + LOOKAHEAD])
                prefetch(members + high[i + LOOKAHEAD])
                prefetch(members + members[low[i + LOOKAHEAD // 2]].parent)
                prefetch(members + members[high[i + LOOKAHEAD // 2]].parent)
            first, second = root_of(members, low[i]), root_of(members, high[i])
            swap = (first ^ second) & (members[first].size - members[second].size) >> 31
            a, b = members + (first ^ swap), members + (second ^ swap)
            merges[i, 0] = min(a.cluster, b.cluster)
            merges[i, 1] = max(a.cluster, b.cluster)
            merges[i, 2] = weight[i]
            merges[i, 3] = a.size + b.size
            b.parent = a.parent
            a.cluster = n + i
            a.size += b.size
    return merges.base


def joining_edges(const int64_t[::1] low, const int64_t[::1] high, Py_ssize_t n):
    """The numbers of the edges that, taken in order, join two components of `n` rows."""
    cdef int64_t[::1] parents = np.arange(n, dtype=np.int64)
    cdef uint8_t[::1] joins = np.empty(low.shape[0], np.uint8)
    cdef Py_ssize_t e
    with nogil:
        for e in range(low.shape[0]):
            joins[e] = unite(&parents[0], low[e], high[e])
    return np.flatnonzero(joins.base)


cdef struct Edge:
    double weight
    int64_t ends


cdef inline bint precedes(const Edge& a, const Edge& b) noexcept nogil:
    return a.weight < b.weight or (a.weight == b.weight and a.ends < b.ends)


def sort_edges(ends, const double[::1] weights):
    """The low ends, high ends and weights of the edges, ordered by (weight, low, high)."""
    cdef Py_ssize_t i, n = weights.shape[0]
    # NumPy sorts values many times faster than it argsorts, so an edge's number rides in the low
    # bits of its weight. Runs that agree in the other bits are put right afterwards.
    cdef uint64_t number = (<uint64_t>1 << (<object>n).bit_length()) - 1
    cdef uint64_t leading = ~number << 1 >> 1  # without the sign, which -0.0 has
    cdef uint64_t[::1] keys = np.empty(n, np.uint64)
    for i in range(n):
        keys[i] = (<const uint64_t*>&weights[i])[0] & leading | i
    keys.base.sort()
    edges = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n)
    parallel_map(partial(_arrange, ends, weights, keys, number, *edges), spans(n, TASK_EDGES))
    return edges


def _arrange(
    const int32_t[:, ::1] ends, const double[::1] weights, const uint64_t[::1] keys,
    uint64_t number, int64_t[::1] low, int64_t[::1] high, double[::1] ordered, span,
):
    """Write the edges of those runs of `keys` that begin in the `span`."""
    cdef Py_ssize_t i, edge, start = span.start, stop = span.stop
    cdef vector[Edge] run
    with nogil:
        while 0 < start < stop and keys[start] ^ keys[start - 1] <= number:
            start += 1
        while start < stop < keys.shape[0] and keys[stop] ^ keys[stop - 1] <= number:
            stop += 1
        for i in range(start, stop):
            edge = keys[i] & number
            low[i], high[i], ordered[i] = ends[edge, 0], ends[edge, 1], weights[edge]
        for i in range(start + 1, stop + 1):
            if i < stop and keys[i] ^ keys[start] <= number:
                continue
            if i - start > 1:
                run.resize(i - start)
                for edge in range(start, i):
                    run[edge - start] = Edge(ordered[edge], low[edge] << 32 | high[edge])
                sort(run.begin(), run.end(), precedes)
                for edge in range(start, i):
                    ordered[edge] = run[edge - start].weight
                    low[edge] = run[edge - start].ends >> 32
                    high[edge] = <int32_t>run[edge - start].ends
            start = i
