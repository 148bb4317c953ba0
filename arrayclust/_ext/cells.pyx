"""Routines on lists of occupied cells. A cell is a row of interval numbers."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t
from libcpp.vector cimport vector

from arrayclust._ext.union_find cimport find_root, unite

import numpy as np


cdef inline bint same(const int32_t* a, const int32_t* b, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(d):
        if a[j] != b[j]:
            return False
    return True


cdef class CellIndex:
    """A hash table of the distinct rows of `cells`, numbered as they first appear.

    `numbers` has the number of every row, or -1 if it has a negative entry.
    """

    cdef vector[int32_t] table, known
    cdef Py_ssize_t d, size
    cdef int shift
    cdef readonly object numbers

    def __init__(self, const int32_t[:, ::1] cells):
        cdef Py_ssize_t i, j, place
        cdef int32_t signs
        self.d = cells.shape[1]
        self.numbers = np.empty(cells.shape[0], np.int32)
        cdef int32_t[::1] numbers = self.numbers
        self.shift = 63 - len(bin(cells.shape[0])[2:])
        self.table.assign(<size_t>1 << (64 - self.shift), -1)
        self.known.resize(cells.shape[0] * self.d)
        with nogil:
            for i in range(cells.shape[0]):
                signs = 0
                for j in range(self.d):
                    signs |= cells[i, j]
                if signs < 0:
                    numbers[i] = -1
                    continue
                place = self.place(&cells[i, 0])
                if self.table[place] < 0:
                    self.table[place] = self.size
                    for j in range(self.d):
                        self.known[self.size * self.d + j] = cells[i, j]
                    self.size += 1
                numbers[i] = self.table[place]

    cdef inline Py_ssize_t place(self, const int32_t* cell) noexcept nogil:
        cdef uint64_t mixed = 0
        cdef Py_ssize_t j
        for j in range(self.d):
            mixed = ((mixed ^ (mixed >> 29)) + <uint64_t>cell[j]) * 0x9E3779B97F4A7C15ULL
        mixed >>= self.shift
        while self.table[mixed] >= 0:
            if same(cell, &self.known[self.table[mixed] * self.d], self.d):
                break
            mixed = (mixed + 1) & (self.table.size() - 1)
        return mixed

    def distinct(self):
        """The cells, by number."""
        cells = np.empty((self.size, self.d), np.int32)
        cdef int32_t[::1] out = cells.reshape(-1)
        cdef Py_ssize_t i
        for i in range(out.shape[0]):
            out[i] = self.known[i]
        return cells

    def find(self, const int32_t[:, ::1] cells):
        """The number of each of `cells`, or -1."""
        found = np.empty(cells.shape[0], np.int32)
        cdef int32_t[::1] out = found
        cdef Py_ssize_t i
        with nogil:
            for i in range(cells.shape[0]):
                out[i] = self.table[self.place(&cells[i, 0])]
        return found


def pool(
    const int32_t[::1] groups, Py_ssize_t n_groups, const double[::1] weights,
    const double[:, ::1] parts,
):
    """The weight and moments of each group; parts of group -1 are left out.

    Moments are the mean, the sums of the 2nd to 4th powers of deviations, minimum and maximum.
    `parts` has these six columns, or one of single values, or is None.
    """
    counts = np.zeros(n_groups)
    cdef double[::1] count = counts
    cdef bint weighted = weights is not None
    cdef Py_ssize_t i, g
    with nogil:
        for i in range(groups.shape[0]):
            if groups[i] >= 0:
                count[groups[i]] += weights[i] if weighted else 1
    if parts is None:
        return counts, None
    moments = np.empty((n_groups, 6))
    moments[:] = 0, 0, 0, 0, INFINITY, -INFINITY
    cdef double[:, ::1] out = moments
    cdef bint single = parts.shape[1] == 1
    cdef double weight, gap, square
    cdef double* into
    cdef const double* part
    with nogil:
        for i in range(groups.shape[0]):
            weight = weights[i] if weighted else 1
            if groups[i] >= 0 and weight > 0:
                into, part = &out[groups[i], 0], &parts[i, 0]
                if into[4] == INFINITY:  # sums start from the first value, to keep their digits
                    into[0] = part[0]
                into[1] += weight * (part[0] - into[0])
                into[4] = min(into[4], part[0 if single else 4])
                into[5] = max(into[5], part[0 if single else 5])
        for g in range(n_groups):
            if count[g] > 0:
                out[g, 0] += out[g, 1] / count[g]
                out[g, 1] = 0
        for i in range(groups.shape[0]):
            weight = weights[i] if weighted else 1
            if groups[i] >= 0 and weight > 0:
                into, part = &out[groups[i], 0], &parts[i, 0]
                gap = part[0] - into[0]
                square = weight * gap * gap
                into[1] += square
                into[2] += square * gap
                into[3] += square * gap * gap
                if not single:
                    into[1] += part[1]
                    into[2] += part[2] + 3 * gap * part[1]
                    into[3] += part[3] + 4 * gap * part[2] + 6 * gap * gap * part[1]
    return counts, moments


cdef class _Joiner:
    """Unites touching cells by walking pairs of runs that agree, within one, on the first axes.

    Trying all 3^d neighbours of a cell would rule out more than a few columns.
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
        while a < a_stop:
            a_end = self.run_end(a, a_stop, axis)
            while b < b_stop and self.at(b, axis) < self.at(a, axis) - reach:
                b = self.run_end(b, b_stop, axis)
            near = b
            while near < b_stop and self.at(near, axis) <= self.at(a, axis) + reach:
                if axis + 1 == self.d:
                    unite(self.parent, a, near)
                    near += 1
                    continue
                near_end = self.run_end(near, b_stop, axis)
                gap = self.at(near, axis) != self.at(a, axis)
                self.between(a, a_end, near, near_end, axis + 1, moves - gap)
                near = near_end
            a = a_end
        return 0


def connect(const int32_t[:, ::1] cells, const Py_ssize_t[::1] starts, bint corners):
    """Number the connected sets of cells by their first cell.

    The cells between two `starts` lie in one grid, and are distinct and sorted.
    """
    cdef Py_ssize_t n = cells.shape[0], i
    labels = np.arange(n, dtype=np.int32)
    if n == 0:
        return labels
    cdef int32_t[::1] parent = labels
    cdef _Joiner joiner = _Joiner()
    joiner.cells, joiner.parent, joiner.d = &cells[0, 0], &parent[0], cells.shape[1]
    joiner.streak.assign(&parent[0], &parent[0] + n)
    cdef int32_t n_sets = 0
    with nogil:
        for i in range(starts.shape[0] - 1):
            joiner.within(starts[i], starts[i + 1], 0, joiner.d if corners else 1)
        for i in range(n):  # a parent precedes its children, so it holds its label by now
            if parent[i] == i:
                parent[i] = n_sets
                n_sets += 1
            else:
                parent[i] = parent[parent[i]]
    return labels


def filter_last_axis(
    const int32_t[:, ::1] cells, const double[::1] values, const double[::1] taps, Py_ssize_t limit
):
    """``out[o] = sum(taps[j] * values[2 * o + 1 - j])`` along the last axis of sorted cells.

    That axis becomes the first of the result, which is sorted too, and None if it would have more
    than `limit` cells.
    """
    cdef Py_ssize_t n = cells.shape[0], d = cells.shape[1], first = 0, last = taps.shape[0] - 1
    cdef Py_ssize_t i, j, o, reached = 0, size = 0, position, place
    while taps[first] == 0:
        first += 1
    while taps[last] == 0:
        last -= 1
    for i in range(n):
        size = max(size, cells[i, d - 1])
    # A counting sort by the new coordinate: first the sizes, then where each one's cells end.
    cdef vector[Py_ssize_t] ends = vector[Py_ssize_t]((size + last) // 2 + 2)
    for i in range(n):
        if i and not same(&cells[i, 0], &cells[i - 1, 0], d - 1):
            reached = 0
        position = cells[i, d - 1]
        for o in range(max(reached, (position + first) // 2), (position + last + 1) // 2):
            ends[o + 1] += 1
            reached = o + 1
    for o in range(1, <Py_ssize_t>ends.size()):
        ends[o] += ends[o - 1]
    if ends.back() > limit:
        return None
    found = np.empty((ends.back(), d), np.int32), np.zeros(ends.back())
    cdef int32_t[:, ::1] out_cells = found[0]
    cdef double[::1] out = found[1]
    with nogil:
        for i in range(n):
            if i == 0 or not same(&cells[i, 0], &cells[i - 1, 0], d - 1):
                reached = 0
            position = cells[i, d - 1]
            for o in range((position + first) // 2, (position + last + 1) // 2):
                if o >= reached:
                    place, reached = ends[o], o + 1
                    ends[o] += 1
                    out_cells[place, 0] = o
                    for j in range(d - 1):
                        out_cells[place, j + 1] = cells[i, j]
                out[ends[o] - 1] += taps[2 * o + 1 - position] * values[i]
    return found
