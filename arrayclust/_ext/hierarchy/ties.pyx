"""Of the equally light spanning trees under mutual reachability, the one with the nearest ends."""

from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from arrayclust._ext.core.bits cimport prefetch
from arrayclust._ext.core.union_find cimport find_root

import numpy as np

cdef enum:
    LOOKAHEAD = 12

# Two searches may round one distance differently.
cdef double ROUNDING = 1 + 1e-9


cdef inline bint join(int32_t* parents, int32_t a, int32_t b) noexcept nogil:
    a, b = find_root(parents, a), find_root(parents, b)
    parents[max(a, b)] = min(a, b)
    return a != b


def nearest_ends(
    const int64_t[::1] low, const int64_t[::1] high, const double[::1] weight,
    const double[::1] cores, const int32_t[:, ::1] partners, const double[:, ::1] distances,
):
    """New ends for a tree's sorted edges, given each row's core distance and nearest rows.

    A row is equally far from all denser rows within its core distance. This is Kruskal's method
    (1956) once more, with those pairs, the nearest first, ahead of the tree's own of that weight.
    """
    cdef Py_ssize_t edge, side, slot, start = 0, stop, done = 0, n = weight.shape[0]
    cdef int64_t[::1] new_low = np.empty(n + 1, np.int64), new_high = np.empty(n + 1, np.int64)
    cdef int32_t[::1] parents = np.arange(n + 1, dtype=np.int32)
    cdef vector[pair[double, int64_t]] tied
    cdef int64_t row, other, ends
    cdef double level
    with nogil:
        while start < n:
            level, stop = weight[start], start
            tied.clear()
            while stop < n and weight[stop] == level:
                for side in range(2):
                    edge = min(stop + LOOKAHEAD, n - 1)
                    row = high[edge] if side else low[edge]
                    prefetch(&cores[row])
                    prefetch(&partners[row, 0])
                    prefetch(&distances[row, 0])
                    prefetch(&parents[row])
                    row = high[stop] if side else low[stop]
                    for slot in range(partners.shape[1] if cores[row] == level else 0):
                        other = partners[row, slot]
                        if other < 0 or distances[row, slot] > level * ROUNDING:
                            break
                        if cores[other] <= level:
                            ends = min(row, other) << 32 | max(row, other)
                            tied.push_back(pair[double, int64_t](distances[row, slot], ends))
                stop += 1
            sort(tied.begin(), tied.end())
            for edge in range(<Py_ssize_t>tied.size()):
                if done >= stop:
                    break
                row, other = tied[edge].second >> 32, <int32_t>tied[edge].second
                new_low[done], new_high[done] = row, other
                done += join(&parents[0], row, other)
            for edge in range(start, stop):
                new_low[done], new_high[done] = low[edge], high[edge]
                done += join(&parents[0], low[edge], high[edge])
            start = stop
    return new_low.base[:n], new_high.base[:n]
