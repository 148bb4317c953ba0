"""Which cells touch or coincide. A cell is a row of interval numbers, and lists are sorted."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from arrayclust._ext.core.union_find cimport find_root, unite
from arrayclust._ext.grid.sorted_cells cimport binary_search

import numpy as np


cdef class _CellUnionFind:
    """Unites touching cells by walking pairs of runs that agree, within one, on the first axes.

    Trying all 3^d neighbors of a cell would rule out more than a few columns.
    """

    cdef const int32_t* cells
    cdef int32_t* parent
    cdef vector[int32_t] streak  # sets of consecutive cells that are known to be united
    cdef Py_ssize_t d, visits

    cdef inline int32_t at(self, Py_ssize_t cell, Py_ssize_t axis) noexcept nogil:
        return self.cells[cell * self.d + axis]

    cdef inline Py_ssize_t run_end(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t axis
    ) noexcept nogil:
        cdef Py_ssize_t step = 1, last = start
        while step:
            if last + step < stop and self.at(last + step, axis) == self.at(start, axis):
                last += step
                step *= 2
            else:
                step //= 2
        return last + 1

    cdef bint is_one_set(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t first = find_root(self.streak.data(), stop - 1)
        while first > start:
            if find_root(self.parent, first) != find_root(self.parent, first - 1):
                return False
            self.streak[first] = first - 1
            first = find_root(self.streak.data(), first)
        return True

    cdef int within(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t axis, Py_ssize_t moves
    ) except -1 nogil:
        """Join the cells of one run. Touching cells differ on at most `moves` axes."""
        cdef Py_ssize_t before = -1, end
        if stop - start < 2:
            return 0
        while self.at(start, axis) == self.at(stop - 1, axis):
            axis += 1
        if axis + 1 == self.d:  # nothing has touched these cells yet
            for end in range(start + 1, stop):
                if self.at(end - 1, axis) + 1 == self.at(end, axis):
                    self.parent[end] = self.parent[end - 1]
            return 0
        while start < stop:
            end = self.run_end(start, stop, axis)
            self.within(start, end, axis + 1, moves)
            if before >= 0 and self.at(before, axis) + 1 == self.at(start, axis):
                self.between(before, start, start, end, axis + 1, moves - 1)
            before, start = start, end
        return 0

    cdef int between(
        self, Py_ssize_t a, Py_ssize_t a_stop, Py_ssize_t b, Py_ssize_t b_stop, Py_ssize_t axis,
        Py_ssize_t moves,
    ) except -1 nogil:
        cdef Py_ssize_t a_end, near, near_end
        cdef int32_t gap
        self.visits += 1
        if self.visits & 0xFFFFF == 0:
            with gil:
                PyErr_CheckSignals()
        while (
            axis < self.d
            and self.at(a, axis) == self.at(a_stop - 1, axis)
            and self.at(b, axis) == self.at(b_stop - 1, axis)
        ):
            gap = self.at(a, axis) - self.at(b, axis)
            moves -= gap != 0
            if gap > 1 or gap < -1 or moves < 0:
                return 0
            axis += 1
        if axis == self.d:
            unite(self.parent, a, b)
            return 0
        if (
            find_root(self.parent, a) == find_root(self.parent, b)
            and self.is_one_set(a, a_stop)
            and self.is_one_set(b, b_stop)
        ):
            return 0
        cdef int32_t reach = moves > 0
        if axis + 1 == self.d:
            self.between_lines(a, a_stop, b, b_stop, reach)
            return 0
        while a < a_stop:
            a_end = self.run_end(a, a_stop, axis)
            while b < b_stop and self.at(b, axis) < self.at(a, axis) - reach:
                b = self.run_end(b, b_stop, axis)
            near = b
            while near < b_stop and self.at(near, axis) <= self.at(a, axis) + reach:
                near_end = self.run_end(near, b_stop, axis)
                gap = self.at(near, axis) != self.at(a, axis)
                self.between(a, a_end, near, near_end, axis + 1, moves - gap)
                near = near_end
            a = a_end
        return 0

    cdef void between_lines(
        self, Py_ssize_t a, Py_ssize_t a_stop, Py_ssize_t b, Py_ssize_t b_stop, int32_t reach
    ) noexcept nogil:
        """Join two runs that vary on the last axis alone, a stretch without gaps at a time."""
        cdef Py_ssize_t axis = self.d - 1
        cdef Py_ssize_t a_last = self.last_touching(a, a_stop)
        cdef Py_ssize_t b_last = self.last_touching(b, b_stop)
        while True:
            if (
                self.at(a, axis) <= self.at(b_last, axis) + reach
                and self.at(b, axis) <= self.at(a_last, axis) + reach
            ):
                unite(self.parent, a, b)
            if self.at(a_last, axis) < self.at(b_last, axis):
                a = a_last + 1
                if a == a_stop:
                    return
                a_last = self.last_touching(a, a_stop)
            else:
                b = b_last + 1
                if b == b_stop:
                    return
                b_last = self.last_touching(b, b_stop)

    cdef inline Py_ssize_t last_touching(self, Py_ssize_t cell, Py_ssize_t stop) noexcept nogil:
        while cell + 1 < stop and self.at(cell + 1, self.d - 1) == self.at(cell, self.d - 1) + 1:
            cell += 1
        return cell


def connect(const int32_t[:, ::1] cells, vector[Py_ssize_t] starts, bint corners):
    """Number the connected sets by their first cell. Those between two `starts` share a grid."""
    cdef Py_ssize_t n = cells.shape[0], d = cells.shape[1], i
    cdef int32_t n_sets = 0
    found = np.arange(n, dtype=np.int32)
    if n == 0:
        return found
    cdef int32_t[::1] parent = found
    cdef _CellUnionFind sets = _CellUnionFind()
    sets.cells, sets.parent, sets.d = &cells[0, 0], &parent[0], d
    sets.streak.assign(sets.parent, sets.parent + n)
    with nogil:
        for i in range(<Py_ssize_t>starts.size() - 1):
            sets.within(starts[i], starts[i + 1], 0, d if corners else 1)
        for i in range(n):  # a parent precedes its children, so it holds its label by now
            if parent[i] == i:
                parent[i] = n_sets
                n_sets += 1
            else:
                parent[i] = parent[parent[i]]
    return found


def search(const int32_t[:, ::1] known, const int32_t[:, ::1] wanted):
    """The place of each `wanted` cell, in any order, among the `known` ones, or -1."""
    cdef Py_ssize_t i
    found = np.full(wanted.shape[0], -1, np.int32)
    cdef int32_t[::1] places = found
    with nogil:
        for i in range(wanted.shape[0] if known.shape[0] else 0):
            places[i] = binary_search(&known[0, 0], known.shape[0], known.shape[1], &wanted[i, 0])
    return found
