"""Smooths a table of counts and parts it at its valleys. Tables have a border of zeros."""

from libc.math cimport INFINITY, pow, sqrt
from libc.stdint cimport int32_t
from libcpp.algorithm cimport sort
from libcpp.pair cimport pair
from libcpp.vector cimport vector

from arrayclust._ext.core.union_find cimport find_root

import numpy as np

# A border that is higher than this share of a basin is no valley, however many rows show it.
cdef double DEPTH = 0.55
# A border shorter than twice the side of a basin is a neck, which chance cuts in thin shapes.
cdef double NECK = 2, NECK_POWER = 0.25


def smooth(const float[:, :, ::1] table, double ratio):
    """Spread the middle axis by a quadratic B-spline over cells `ratio` times as wide.

    The position x on that axis becomes ``(x - 1) / ratio + 2``.
    """
    cdef Py_ssize_t n = table.shape[1], inner = table.shape[2], outer, i, j
    found = np.zeros((table.shape[0], int((n - 2.5) / ratio + 2) + 3, inner), np.float32)
    cdef float[:, :, ::1] out = found
    cdef vector[Py_ssize_t] first = vector[Py_ssize_t](n)
    cdef vector[float] offsets = vector[float](n)
    cdef const float* source
    cdef float* into
    cdef float below, above
    with nogil:
        for i in range(1, n - 1):
            first[i] = <Py_ssize_t>((i - 0.5) / ratio + 2) - 1
            offsets[i] = (i - 0.5) / ratio + 1 - first[i]
        for outer in range(table.shape[0]):
            for i in range(1, n - 1):
                source, into = &table[outer, i, 0], &out[outer, first[i], 0]
                below, above = (1 - offsets[i]) * (1 - offsets[i]) / 2, offsets[i] * offsets[i] / 2
                for j in range(inner):
                    into[j] += below * source[j]
                    into[inner + j] += (1 - below - above) * source[j]
                    into[2 * inner + j] += above * source[j]
    return found


cdef struct Basin:
    double mass, squares, cubes
    int32_t peak, head, tail, degree  # its borders are a linked list of their sides


cdef struct Border:
    double saddle, roots, squares, cubes
    int32_t[2] basin
    int32_t[2] after


cdef inline double deviations(double more, double fewer) noexcept nogil:
    """The root of a count has a standard deviation of 1/2."""
    return 2 * (sqrt(max(more, 0.0) + 0.25) - sqrt(fewer + 0.25))


cdef class Watershed:
    """The basins of attraction of a flat table's peaks, and the borders between them.

    `steps` lead to a cell's neighbors, and ascend. A value times `gain` varies by chance like a
    count of rows. The height of a basin or border is ``sum(v ** 3) / sum(v ** 2)`` over its cells:
    about that of its upper part, and steadier than that of its highest cell.
    """

    cdef vector[Basin] basins
    cdef vector[Border] borders
    cdef vector[int32_t] parent
    cdef const float[::1] values
    cdef double gain, section, breadth, bias
    cdef readonly object basin_of

    def __init__(self, const float[::1] values, vector[int32_t] steps, int n_axes, double gain):
        self.values, self.gain, self.breadth = values, gain, (n_axes - 1.0) / n_axes
        self.bias = n_axes / 4.0  # a peak lies on some row, which lifts it by about so much
        # So many pairs of cells along a border make one independent look at it.
        self.section = 1.4 * 1.5 ** (n_axes - 1) * pow(gain, self.breadth)
        self.basin_of = np.empty(values.shape[0], np.int32)
        cdef int32_t[::1] basin = self.basin_of
        with nogil:
            self.climb(&basin[0], values.shape[0], steps)
            self.measure(&basin[0], values.shape[0], steps)

    def __len__(self):
        return self.basins.size()

    cdef void climb(self, int32_t* basin, Py_ssize_t n, vector[int32_t]& steps) noexcept nogil:
        """Number each cell by the peak to which the steepest steps lead, or -1 if it is empty."""
        cdef const float* values = &self.values[0]
        cdef int32_t cell, step, best, end
        cdef float highest
        for cell in range(n):
            basin[cell], highest, best = -1, values[cell], 0
            if highest > 0:
                for step in steps:
                    best = step if values[cell + step] > highest else best
                    highest = max(highest, values[cell + step])
                basin[cell] = -2 - (cell + best)
                if not best:
                    basin[cell] = self.basins.size()
                    self.parent.push_back(basin[cell])
                    self.basins.push_back(Basin(0, 0, 0, cell, -1, -1, 0))
        for cell in range(n):
            end = cell
            while basin[end] < -1:
                end = -2 - basin[end]
            step = cell
            while step != end:
                basin[step], step = basin[end], -2 - basin[step]

    cdef Border* border(self, int32_t a, int32_t b) noexcept nogil:
        cdef Border* found
        cdef Basin* own
        if self.basins[b].degree < self.basins[a].degree:
            a, b = b, a
        cdef int32_t side = self.basins[a].head
        while side >= 0:
            found = &self.borders[side >> 1]
            if found.basin[~side & 1] == b:
                return found
            side = found.after[side & 1]
        self.borders.resize(self.borders.size() + 1)
        found = &self.borders.back()
        found.basin[0], found.basin[1] = a, b
        for side in range(2):
            own = &self.basins[found.basin[side]]
            found.after[side], own.head = own.head, 2 * (self.borders.size() - 1) + side
            own.tail = own.tail if own.degree else own.head
            own.degree += 1
        return found

    cdef void measure(
        self, const int32_t* basin, Py_ssize_t n, vector[int32_t]& steps
    ) noexcept nogil:
        cdef int32_t cell, a, b, last_a = -1, last_b = -1
        cdef size_t i
        cdef double value
        cdef Border* border = NULL
        for cell in range(n):
            a, value = basin[cell], self.gain * self.values[cell]
            if a < 0:
                continue
            self.basins[a].mass += value
            self.basins[a].squares += value * value
            self.basins[a].cubes += value * value * value
            for i in range(steps.size() // 2):
                b = basin[cell + steps[i]]
                if b != a and b >= 0:
                    if a != last_a or b != last_b:
                        border, last_a, last_b = self.border(a, b), a, b
                    value = self.gain * min(self.values[cell], self.values[cell + steps[i]])
                    border.saddle = max(border.saddle, value)
                    border.roots += sqrt(value)
                    border.squares += value * value
                    border.cubes += value * value * value

    cdef void gather(self, Border* whole, int32_t a, int32_t b) noexcept nogil:
        """Move all that lies between the merged basins `a` and `b` into one of their borders."""
        cdef int32_t side = self.basins[a].head
        cdef Border* part
        while side >= 0:
            part = &self.borders[side >> 1]
            if part != whole and part.roots and self.root(part.basin[~side & 1]) == b:
                whole.roots += part.roots
                whole.squares += part.squares
                whole.cubes += part.cubes
                part.roots = 0
            side = part.after[side & 1]

    cdef inline int32_t root(self, int32_t basin) noexcept nogil:
        return find_root(self.parent.data(), basin)

    cdef inline double height(self, int32_t a) noexcept nogil:
        return self.basins[a].cubes / self.basins[a].squares

    cdef double evidence(self, Border* border, int32_t a, int32_t b) noexcept nogil:
        """By about how many standard deviations the border lies below the lower basin."""
        cdef double height = min(self.height(a), self.height(b))
        cdef double valley = border.cubes / border.squares
        if valley > DEPTH * height:
            return 0
        cdef double length = max(1.0, border.roots / sqrt(valley) / self.section)
        cdef double area = min(
            self.basins[a].mass / self.height(a), self.basins[b].mass / self.height(b)
        )
        cdef double contact = min(1.0, length / NECK / pow(area / self.gain, self.breadth))
        return deviations(height - self.bias, valley) * sqrt(length) * pow(contact, NECK_POWER)

    cdef void merge(self, double least) noexcept nogil:
        """Merge basins across the borders with less evidence, from the highest saddle down."""
        cdef vector[pair[double, int32_t]] order
        cdef pair[double, int32_t] entry
        cdef int32_t a, b
        cdef Border* border
        cdef Basin* into
        cdef Basin* gone
        for a in range(<int32_t>self.borders.size()):
            if self.borders[a].roots:
                order.push_back(pair[double, int32_t](-self.borders[a].saddle, a))
        sort(order.begin(), order.end())
        for entry in order:
            border = &self.borders[entry.second]
            a, b = self.root(border.basin[0]), self.root(border.basin[1])
            if a == b or not border.roots:
                border.roots = 0
                continue
            if self.basins[a].degree > self.basins[b].degree:
                a, b = b, a
            self.gather(border, a, b)
            if self.evidence(border, a, b) > least:
                continue
            self.parent[a], gone, into = b, &self.basins[a], &self.basins[b]
            into.mass += gone.mass
            into.squares += gone.squares
            into.cubes += gone.cubes
            into.degree += gone.degree
            if self.values[gone.peak] > self.values[into.peak]:
                into.peak = gone.peak
            self.borders[into.tail >> 1].after[into.tail & 1], into.tail = gone.head, gone.tail

    def clusters(self, double least):
        """Merge on until borders have the `least` evidence.

        Returns each basin's cluster, or -1 in an island with less, and each cluster's peak cell,
        mass, and weakest evidence.
        """
        cdef Py_ssize_t n = self.basins.size(), i, count = 0
        cdef int32_t a, b
        cdef vector[double] weakest = vector[double](n, INFINITY)
        found = np.full(n, -1, np.int32), np.empty(n, np.int32), np.empty(n), np.empty(n)
        cdef int32_t[::1] cluster = found[0], peaks = found[1]
        cdef double[::1] mass = found[2], evidence = found[3]
        cdef double own
        with nogil:
            self.merge(least)
            self.merge(least)  # a merger changes the heights by which earlier borders were judged
            for i in range(<Py_ssize_t>self.borders.size()):
                a, b = self.root(self.borders[i].basin[0]), self.root(self.borders[i].basin[1])
                if a != b and self.borders[i].roots:
                    own = max(least, self.evidence(&self.borders[i], a, b))
                    weakest[a], weakest[b] = min(weakest[a], own), min(weakest[b], own)
            for a in range(n):
                own = weakest[a]
                if own == INFINITY:
                    own = deviations(self.height(a) - self.bias, 0)
                if self.parent[a] == a and own >= least:
                    cluster[a], peaks[count] = count, self.basins[a].peak
                    mass[count], evidence[count] = self.basins[a].mass / self.gain, own
                    count += 1
            for a in range(n):
                cluster[a] = cluster[self.root(a)]
        return found[0], found[1][:count], found[2][:count], found[3][:count]
