"""Tiles of distances that are computed from coordinates."""

from cython cimport floating
from libc.string cimport memcpy
from libcpp.vector cimport vector

from arrayclust._ext.tiles cimport Tiles

import numpy as np


cdef extern from "distances.hpp" namespace "distances" nogil:
    enum: WIDTH

    cpdef enum Formula:
        LENGTH, SQUARE, ARC, MANHATTAN, CHEBYSHEV, MINKOWSKI, HAMMING, JACCARD, GOWER

    cdef cppclass Recipe:
        Formula formula
        Py_ssize_t n_columns
        double constant
        const double* slope
        const double* cap
        const double* weight
        const double* zeros_weight

    void measure(
        const Recipe&, const double* rows, Py_ssize_t n_rows, const double* panel,
        double* out, Py_ssize_t stride,
    )

cdef enum:
    SOURCES_PER_PASS = 32


cdef void pack(const floating[:, ::1] points, double* panels) noexcept nogil:
    cdef Py_ssize_t j, c, d = points.shape[1]
    cdef double* first
    for j in range(points.shape[0]):
        first = panels + j // WIDTH * WIDTH * d + j % WIDTH
        for c in range(d):
            first[c * WIDTH] = points[j, c]


cdef class ComputedTiles(Tiles):
    cdef Recipe recipe
    cdef const double[:, ::1] sources, terms
    cdef double[::1] storage
    cdef double* panels

    def __init__(self, sources, targets, int formula, double constant, terms):
        cdef Py_ssize_t d = sources.shape[1]
        self.n_sources, self.n_targets = len(sources), len(targets)
        self.sources = np.ascontiguousarray(sources, np.float64)
        self.storage = np.zeros((self.n_targets + WIDTH - 1) // WIDTH * WIDTH * d + 8)
        # Loads that straddle cache lines take twice as long.
        self.panels = <double*>((<size_t>&self.storage[0] + 63) // 64 * 64)
        if targets.dtype == np.float32:
            pack[float](np.ascontiguousarray(targets), self.panels)
        else:
            pack[double](np.ascontiguousarray(targets, np.float64), self.panels)
        self.recipe.formula, self.recipe.constant = <Formula>formula, constant
        self.recipe.n_columns = d
        if terms is not None:
            self.terms = np.array(terms)
            self.recipe.slope, self.recipe.cap = &self.terms[0, 0], &self.terms[1, 0]
            self.recipe.weight, self.recipe.zeros_weight = &self.terms[2, 0], &self.terms[3, 0]

    cdef inline double* target(self, Py_ssize_t j) noexcept nogil:
        return self.panels + j // WIDTH * WIDTH * self.recipe.n_columns + j % WIDTH

    cdef int fill(
        self, Py_ssize_t i0, Py_ssize_t i1, Py_ssize_t j0, Py_ssize_t j1,
        double* out, Py_ssize_t stride,
    ) except -1 nogil:
        cdef double edge[SOURCES_PER_PASS * WIDTH]
        cdef Py_ssize_t i = i0, j, r, count, low, high
        cdef const double* rows
        while i < i1:
            count = min(SOURCES_PER_PASS, i1 - i)
            rows = &self.sources[i, 0]
            j = j0 // WIDTH * WIDTH
            while j < j1:
                low, high = max(j, j0), min(j + WIDTH, j1)
                if high - low == WIDTH:
                    measure(self.recipe, rows, count, self.target(j), out + j - j0, stride)
                else:
                    measure(self.recipe, rows, count, self.target(j), edge, WIDTH)
                    for r in range(count):
                        memcpy(
                            out + r * stride + low - j0, &edge[r * WIDTH + low - j],
                            (high - low) * sizeof(double),
                        )
                j += WIDTH
            i += count
            out += count * stride
        return 0

    cdef int gather(
        self, Py_ssize_t i, const Py_ssize_t* targets, Py_ssize_t count, double* out
    ) except -1 nogil:
        cdef Py_ssize_t start = 0, t, c, size, d = self.recipe.n_columns
        cdef vector[double] panel = vector[double](WIDTH * d)
        cdef double found[WIDTH]
        cdef const double* target
        while start < count:
            size = min(WIDTH, count - start)
            for t in range(size):
                target = self.target(targets[start + t])
                for c in range(d):
                    panel[c * WIDTH + t] = target[c * WIDTH]
            measure(self.recipe, &self.sources[i, 0], 1, panel.data(), found, WIDTH)
            memcpy(out + start, found, size * sizeof(double))
            start += size
        return 0

    cdef void move_target(self, Py_ssize_t to, Py_ssize_t origin) noexcept nogil:
        cdef Py_ssize_t c
        for c in range(self.recipe.n_columns):
            self.target(to)[c * WIDTH] = self.target(origin)[c * WIDTH]
