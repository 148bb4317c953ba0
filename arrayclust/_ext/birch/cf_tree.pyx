"""Insertion into BIRCH's tree of clustering features."""

from cython cimport final, floating
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libcpp.vector cimport vector


cdef extern from "birch/cf_tree.hpp" namespace "cf_tree" nogil:
    enum: WIDTH
    void squares(
        const double* node, Py_ssize_t start, Py_ssize_t size, const double* x, Py_ssize_t d,
        double* out,
    )
    Py_ssize_t nearest(
        const double* node, Py_ssize_t size, const double* x, Py_ssize_t d, double* square
    )

PANEL_WIDTH = WIDTH


@final
cdef class Inserter:
    """Works in place on arrays with a line for each node. A feature is a mean, a weight and a
    scatter: the weighted sum of the squared distances to the mean.
    """

    cdef double[:, :, :, ::1] panels
    cdef int64_t[:, ::1] children
    cdef int64_t[::1] sizes, next_leaves
    cdef readonly Py_ssize_t n_nodes, root
    cdef Py_ssize_t d, branching_factor
    cdef double limit

    def __init__(
        self, panels, children, sizes, next_leaves, n_nodes, root, branching_factor, limit
    ):
        self.panels, self.children, self.sizes = panels, children, sizes
        self.next_leaves, self.n_nodes, self.root = next_leaves, n_nodes, root
        self.d, self.branching_factor, self.limit = panels.shape[2] - 2, branching_factor, limit

    def insert(self, const floating[:, ::1] X, const double[:] weights):
        """Insert rows for as long as there are nodes to spare, and return how many."""
        cdef Py_ssize_t i = 0, j, d = self.d
        cdef vector[double] row = vector[double](d + 2)
        cdef vector[Py_ssize_t] path
        with nogil:
            while i < X.shape[0]:
                row[d] = 1 if weights is None else weights[i]
                for j in range(d):
                    row[j] = X[i, j]
                if row[d] > 0 and not self.insert_row(row.data(), path):
                    break
                i += 1
        return i

    def leaves(self):
        """The leaves, in order."""
        cdef int64_t node = 0
        found = []
        while node >= 0:
            found.append(node)
            node = self.next_leaves[node]
        return found

    cdef inline double* entry(self, Py_ssize_t node, size_t place) noexcept nogil:
        return &self.panels[node, place // WIDTH, 0, place % WIDTH]

    cdef int insert_row(self, const double* row, vector[Py_ssize_t]& path) except -1 nogil:
        cdef Py_ssize_t node = self.root, place, level, sibling, d = self.d
        cdef double square, weight, scatter
        cdef double* entry
        path.clear()
        while True:
            place = nearest(self.entry(node, 0), self.sizes[node], row, d, &square)
            if self.children[node, 0] < 0:
                break
            path.push_back(node)
            path.push_back(place)
            node = self.children[node, place]
        if self.n_nodes + <Py_ssize_t>path.size() // 2 + 2 > self.sizes.shape[0]:
            return False
        for level in range(0, <Py_ssize_t>path.size(), 2):
            absorb(self.entry(path[level], path[level + 1]), WIDTH, row, d)
        if self.sizes[node]:
            entry = self.entry(node, place)
            weight = entry[d * WIDTH] + row[d]
            scatter = entry[(d + 1) * WIDTH] + square * entry[d * WIDTH] * (row[d] / weight)
            if not scatter < INFINITY:
                with gil:
                    raise OverflowError
            if scatter <= self.limit * weight:
                absorb(entry, WIDTH, row, d)
                entry[(d + 1) * WIDTH] = scatter
                return True
        self.append(node, row, -1)
        while self.sizes[node] > self.branching_factor:
            if path.empty():
                self.root, self.n_nodes = self.n_nodes, self.n_nodes + 1
                self.append(self.root, row, node)  # the split gives it its feature
                path.push_back(self.root)
                path.push_back(0)
            sibling, self.n_nodes = self.n_nodes, self.n_nodes + 1
            level = path.size() - 2
            self.split(node, sibling, path[level], path[level + 1])
            node = path[level]
            path.resize(level)
        return True

    cdef void append(self, Py_ssize_t node, const double* feature, int64_t child) noexcept nogil:
        cdef Py_ssize_t j, place = self.sizes[node]
        cdef double* entry = self.entry(node, place)
        if place % WIDTH == 0:
            for j in range(WIDTH):
                entry[j] = INFINITY
        for j in range(self.d + 2):
            entry[j * WIDTH] = feature[j]
        self.children[node, place], self.sizes[node] = child, place + 1

    cdef int split(
        self, Py_ssize_t node, Py_ssize_t sibling, Py_ssize_t parent, Py_ssize_t place
    ) except -1 nogil:
        """Divide the entries between the two that are farthest apart."""
        cdef Py_ssize_t i, j, first = 0, second = 1, d = self.d, size = self.sizes[node]
        cdef vector[double] features, totals, to_first, to_second
        cdef double farthest = 0
        cdef bint moves
        features.resize(size * (d + 2))
        totals.resize(2 * (d + 2))
        to_first.resize(size + WIDTH)
        to_second.resize(size + WIDTH)
        for i in range(size):
            for j in range(d + 2):
                features[i * (d + 2) + j] = self.entry(node, i)[j * WIDTH]
            squares(self.entry(node, 0), i + 1, size, &features[i * (d + 2)], d, to_first.data())
            for j in range(i + 1, size):
                if to_first[j] > farthest:
                    farthest, first, second = to_first[j], i, j
        squares(self.entry(node, 0), 0, size, &features[first * (d + 2)], d, to_first.data())
        squares(self.entry(node, 0), 0, size, &features[second * (d + 2)], d, to_second.data())
        self.sizes[node] = 0
        for i in range(size):
            moves = i != first and to_second[i] <= to_first[i]
            self.append(sibling if moves else node, &features[i * (d + 2)], self.children[node, i])
            absorb(&totals[moves * (d + 2)], 1, &features[i * (d + 2)], d)
        for j in range(d + 2):
            self.entry(parent, place)[j * WIDTH] = totals[j]
        self.append(parent, &totals[d + 2], sibling)
        self.next_leaves[sibling], self.next_leaves[node] = self.next_leaves[node], sibling
        return 0


cdef inline void absorb(
    double* entry, Py_ssize_t stride, const double* feature, Py_ssize_t d
) noexcept nogil:
    """Update the mean and the weight. The scatter is only needed, and only kept, in leaves."""
    cdef Py_ssize_t j
    entry[d * stride] += feature[d]
    cdef double share = feature[d] / entry[d * stride]
    for j in range(d):
        entry[j * stride] += share * (feature[j] - entry[j * stride])
