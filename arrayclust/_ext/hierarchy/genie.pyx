"""The order in which Genie merges along a spanning tree."""

from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from arrayclust._ext.core.progress cimport ProgressCallback
from arrayclust._ext.core.union_find cimport find_root

import numpy as np

# Sizes are compared by bin. Bins are 1 wide up to this size, and then widen as floats do.
cdef double EXACT_SIZES = 4096
cdef uint64_t FIRST_BIN = (1023 + 12) << 12


cdef inline int32_t bin_of(double size) noexcept nogil:
    cdef uint64_t bits
    size += EXACT_SIZES
    memcpy(&bits, &size, 8)
    return (bits >> 40) - FIRST_BIN


cdef inline double size_of(int32_t number) noexcept nogil:
    cdef uint64_t bits = (FIRST_BIN + number) << 40
    cdef double size
    memcpy(&size, &bits, 8)
    return size - EXACT_SIZES


cdef struct Tally:
    double count
    double total


# The Gini index of some sizes is `differences` / ((count - 1) * total).
cdef struct Sizes:
    double differences
    vector[int32_t] counts
    # A Fenwick tree over the bins, from entry 1. Its last entry covers them all.
    vector[Tally] sums


cdef inline void add(Sizes* sizes, int32_t number, int32_t count) noexcept nogil:
    """Add `count` sizes to a bin, or take them away."""
    cdef Tally whole = sizes.sums.back(), below = Tally(0, 0)
    cdef double size = size_of(number)
    cdef size_t i = number
    while <size_t>number >= sizes.counts.size():
        sizes.counts.resize(2 * sizes.counts.size())
        sizes.sums.resize(sizes.counts.size())
        sizes.sums.push_back(whole)
    while i:
        below.count += sizes.sums[i].count
        below.total += sizes.sums[i].total
        i &= i - 1
    sizes.differences += count * (
        size * (2 * below.count - whole.count) + whole.total - 2 * below.total
    )
    sizes.counts[number] += count
    i = number + 1
    while i < sizes.sums.size():
        sizes.sums[i].count += count
        sizes.sums[i].total += count * size
        i += i & -i


cdef struct Link:
    int32_t low
    int32_t high
    int32_t edge


def merge_order(
    const int64_t[::1] low, const int64_t[::1] high, const double[::1] row_sizes, double threshold,
    ProgressCallback callback,
):
    """The numbers of a forest's edges, which come lightest first, in the order of their merges."""
    cdef Py_ssize_t i, n = row_sizes.shape[0], n_edges = low.shape[0]
    cdef int64_t[::1] order = np.empty(n_edges, np.int64)
    cdef int32_t[::1] parents = np.arange(n, dtype=np.int32), bins = np.empty(n, np.int32)
    cdef double[::1] masses = np.array(row_sizes)
    cdef vector[Link] links = vector[Link](n_edges)
    cdef Link* link
    cdef Sizes sizes
    cdef Tally whole
    cdef int32_t a, b, smallest = 0
    # No unused link lies before `first`, and none before `place` touches a smallest cluster.
    cdef Py_ssize_t done = 0, first = 0, place = 0, end = n_edges, kept
    sizes.differences = 0
    sizes.counts.resize(1)
    sizes.sums.resize(2)
    with nogil:
        for i in range(n):
            bins[i] = bin_of(masses[i])
            add(&sizes, bins[i], 1)
        for i in range(n_edges):
            links[i] = Link(low[i], high[i], i)
        while done < n_edges:
            while links[first].edge < 0:
                first += 1
            whole, link = sizes.sums.back(), &links[first]
            if threshold < 1 and sizes.differences > threshold * (whole.count - 1) * whole.total:
                if place == end or not sizes.counts[smallest]:
                    smallest += 1 if place else 0
                    while not sizes.counts[smallest]:
                        smallest += 1
                    kept = 0
                    for i in range(first, end):
                        links[kept] = links[i]
                        kept += links[i].edge >= 0
                    first, place, end = 0, 0, kept
                    callback.poll(done)
                link = &links[place]
                place += 1
                if link.edge < 0:
                    continue
                link.low = find_root(&parents[0], link.low)
                link.high = find_root(&parents[0], link.high)
                if min(bins[link.low], bins[link.high]) > smallest:
                    continue
            a, b = find_root(&parents[0], link.low), find_root(&parents[0], link.high)
            if masses[a] < masses[b]:
                a, b = b, a
            add(&sizes, bins[a], -1)
            add(&sizes, bins[b], -1)
            parents[b] = a
            masses[a] += masses[b]
            bins[a] = bin_of(masses[a])
            add(&sizes, bins[a], 1)
            order[done], link.edge = link.edge, -1
            done += 1
            if not done % 65536:
                callback.poll(done)
    return order.base
