"""Smooths a table of counts and parts it at its valleys. Tables have a border of zeros."""

from libc.math cimport INFINITY, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from arrayclust._ext.core.union_find cimport find_root

import numpy as np

# A border that is higher than this share of a basin is no valley, however many rows show it.
cdef double DEPTH = 0.55
# A border shorter than twice the side of a basin is a neck, which chance cuts in thin shapes.
cdef double NECK = 2

cdef enum:
    RUN = 16  # cells that are handled at once, without branches
    RECENT = 4096  # borders that are remembered by a hash of their basins


def places(const float[:, ::1] positions, float scale, float origin, vector[int32_t] shape):
    """The flat places of ``positions * scale + origin``, a row for each axis, in a table."""
    found = np.zeros(positions.shape[1], np.intp)
    cdef Py_ssize_t[::1] out = found
    cdef Py_ssize_t axis, i, size
    with nogil:
        for axis in range(positions.shape[0]):
            size = shape[axis]
            for i in range(positions.shape[1]):
                out[i] = out[i] * size + <int32_t>(positions[axis, i] * scale + origin)
    return found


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
    double roots, squares, cubes
    float saddle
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
    cdef int64_t[::1] order  # the borders that may yet be crossed, from the highest saddle down
    cdef Py_ssize_t n_open
    cdef const float[::1] values
    cdef double gain, section, breadth, bias
    cdef readonly object basin_of

    def __init__(self, const float[::1] values, vector[int32_t] steps, int n_axes, double gain):
        self.values, self.gain, self.breadth = values, gain, (n_axes - 1.0) / n_axes
        self.bias = n_axes / 4.0  # a peak lies on some row, which lifts it by about so much
        # So many pairs of cells along a border make one independent look at it.
        self.section = 1.4 * 1.5 ** (n_axes - 1) * pow(gain, self.breadth)
        self.basin_of = np.full(values.shape[0], -1, np.int32)
        cdef int32_t[::1] basin = self.basin_of
        cdef vector[int32_t] cells
        with nogil:
            self.climb(&basin[0], values.shape[0], steps, cells)
            self.measure(&basin[0], steps, cells)
        self.order = order = np.empty(self.borders.size(), np.int64)
        cdef int32_t i, bits = 0
        for i in range(len(order)):
            memcpy(&bits, &self.borders[i].saddle, 4)  # positive floats ascend as their bits do
            self.order[i] = i - (<int64_t>bits << 32)
        order.sort()
        self.n_open = len(order)

    def __len__(self):
        return self.basins.size()

    cdef void climb(
        self, int32_t* basin, Py_ssize_t n, vector[int32_t]& steps, vector[int32_t]& cells
    ) noexcept nogil:
        """List the occupied `cells`, and number each by the peak to which steepest steps lead."""
        cdef const float* values = &self.values[0]
        cdef const float* beside
        cdef float[RUN] highest
        cdef int32_t[RUN] best
        cdef int32_t first = steps.back(), cell, step, i, size, count = 0, moved = 1
        cdef vector[int32_t] peaks
        cells.resize(n)
        while first < n - steps.back():
            size, moved = min(<Py_ssize_t>RUN, n - steps.back() - first), count
            for i in range(size):
                highest[i], best[i], cells[count] = values[first + i], 0, first + i
                count += highest[i] > 0
            if count > moved:
                for step in steps:
                    beside = values + first + step
                    for i in range(size):
                        best[i] += (step - best[i]) & -<int32_t>(beside[i] > highest[i])
                        highest[i] = max(highest[i], beside[i])
                for i in range(moved, count):
                    step = best[cells[i] - first]
                    basin[cells[i]] = cells[i] + step
                    if not step:
                        peaks.push_back(cells[i])
            first += RUN
        cells.resize(count)
        moved = 1
        while moved:  # each sweep at least halves every path
            moved = 0
            for cell in cells:
                step = basin[basin[cell]]
                basin[cell] = basin[step]
                moved |= basin[cell] ^ step
        cdef vector[int32_t] numbers = vector[int32_t](n)
        for cell in peaks:
            numbers[cell] = self.basins.size()
            self.parent.push_back(numbers[cell])
            self.basins.push_back(Basin(0, 0, 0, cell, -1, -1, 0))
        for cell in cells:
            basin[cell] = numbers[basin[cell]]

    cdef int32_t border(self, int32_t a, int32_t b) noexcept nogil:
        cdef Border* found
        cdef Basin* own
        if self.basins[b].degree < self.basins[a].degree:
            a, b = b, a
        cdef int32_t side = self.basins[a].head, number = self.borders.size()
        while side >= 0:
            found = &self.borders[side >> 1]
            if found.basin[~side & 1] == b:
                return side >> 1
            side = found.after[side & 1]
        self.borders.resize(number + 1)
        found = &self.borders.back()
        found.basin[0], found.basin[1] = a, b
        for side in range(2):
            own = &self.basins[found.basin[side]]
            found.after[side], own.head = own.head, 2 * number + side
            own.tail = own.tail if own.degree else own.head
            own.degree += 1
        return number

    cdef void measure(
        self, const int32_t* basin, vector[int32_t]& steps, vector[int32_t]& cells
    ) noexcept nogil:
        cdef const float* values = &self.values[0]
        cdef int32_t[RUN * 13] here, there  # a cell has at most 13 earlier neighbors
        cdef vector[int64_t] keys = vector[int64_t](RECENT)
        cdef int32_t[RECENT] numbers
        cdef int32_t cell, a, b, count, slot, n_steps = steps.size() // 2
        cdef Py_ssize_t first = 0, n = cells.size(), i, j
        cdef int64_t key
        cdef float lower
        cdef double value
        cdef Border* border
        self.borders.reserve(4 * self.basins.size())
        while first < n:
            count = 0
            for i in range(first, min(first + RUN, n)):
                cell = cells[i]
                a, value = basin[cell], self.gain * values[cell]
                self.basins[a].mass += value
                self.basins[a].squares += value * value
                self.basins[a].cubes += value * value * value
                for j in range(n_steps):
                    here[count], there[count] = cell, cell + steps[j]
                    b = basin[cell + steps[j]]
                    count += (b != a) & (b >= 0)
            for i in range(count):
                a, b = basin[here[i]], basin[there[i]]
                key = (<int64_t>min(a, b) << 32) + max(a, b)
                slot = (37 * min(a, b) + max(a, b)) & (RECENT - 1)
                if keys[slot] != key:
                    keys[slot], numbers[slot] = key, self.border(a, b)
                border, lower = &self.borders[numbers[slot]], min(values[here[i]], values[there[i]])
                border.saddle, value = max(border.saddle, lower), self.gain * lower
                border.roots += sqrt(value)
                border.squares += value * value
                border.cubes += value * value * value
            first += RUN

    cdef void gather(self, Border* whole, int32_t a, int32_t b) noexcept nogil:
        """Move all that lies between the merged basins `a` and `b` into one of their borders."""
        cdef int32_t* link = &self.basins[a].head
        cdef int32_t side
        cdef Border* part
        while link[0] >= 0:
            side = link[0]
            part = &self.borders[side >> 1]
            if part != whole and part.roots and self.root(part.basin[~side & 1]) == b:
                whole.roots += part.roots
                whole.squares += part.squares
                whole.cubes += part.cubes
                part.roots = 0
            if part.roots:
                link, self.basins[a].tail = &part.after[side & 1], side
            else:  # so that no later walk meets it
                link[0] = part.after[side & 1]
                self.basins[a].degree -= 1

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
        return deviations(height - self.bias, valley) * sqrt(length) * sqrt(sqrt(contact))

    cdef void merge(self, double least) noexcept nogil:
        """Merge basins across the borders with less evidence, from the highest saddle down."""
        cdef Py_ssize_t i, n_kept = 0
        cdef int32_t a, b
        cdef Border* border
        cdef Basin* into
        cdef Basin* gone
        for i in range(self.n_open):
            border = &self.borders[<uint32_t>self.order[i]]
            if not border.roots:
                continue
            a, b = self.root(border.basin[0]), self.root(border.basin[1])
            if a == b:
                border.roots = 0
                continue
            if self.basins[a].degree > self.basins[b].degree:
                a, b = b, a
            self.gather(border, a, b)
            if self.evidence(border, a, b) > least:
                self.order[n_kept] = self.order[i]
                n_kept += 1
                continue
            border.roots = 0
            self.parent[a], gone, into = b, &self.basins[a], &self.basins[b]
            into.mass += gone.mass
            into.squares += gone.squares
            into.cubes += gone.cubes
            into.degree += gone.degree
            if self.values[gone.peak] > self.values[into.peak]:
                into.peak = gone.peak
            self.borders[into.tail >> 1].after[into.tail & 1], into.tail = gone.head, gone.tail
        self.n_open = n_kept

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
        cdef Border* border
        with nogil:
            self.merge(least)
            self.merge(least)  # a merger changes the heights by which earlier borders were judged
            for i in range(self.n_open):
                border = &self.borders[<uint32_t>self.order[i]]
                a, b = self.root(border.basin[0]), self.root(border.basin[1])
                if a != b and border.roots:
                    own = max(least, self.evidence(border, a, b))
                    weakest[a], weakest[b] = min(weakest[a], own), min(weakest[b], own)
            for a in range(n):
                if self.parent[a] != a:
                    continue
                own = weakest[a]
                if own == INFINITY:
                    own = deviations(self.height(a) - self.bias, 0)
                if own >= least:
                    cluster[a], peaks[count] = count, self.basins[a].peak
                    mass[count], evidence[count] = self.basins[a].mass / self.gain, own
                    count += 1
            for a in range(n):
                cluster[a] = cluster[self.root(a)]
        return found[0], found[1][:count], found[2][:count], found[3][:count]
