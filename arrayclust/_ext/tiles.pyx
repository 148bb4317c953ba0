"""Distances from a list of sources to a list of targets, on demand and without the GIL.

Any number of threads may read one object at a time.
"""

import numpy as np


cdef class Tiles:
    cdef int fill(
        self, Py_ssize_t i0, Py_ssize_t i1, Py_ssize_t j0, Py_ssize_t j1,
        double* out, Py_ssize_t stride,
    ) except -1 nogil:
        raise NotImplementedError

    cdef int gather(
        self, Py_ssize_t i, const Py_ssize_t* targets, Py_ssize_t count, double* out
    ) except -1 nogil:
        cdef Py_ssize_t t
        for t in range(count):
            self.fill(i, i + 1, targets[t], targets[t] + 1, out + t, 1)
        return 0

    cdef void move_target(self, Py_ssize_t to, Py_ssize_t origin) noexcept nogil:
        pass

    def write(self, double[:, :] out, Py_ssize_t i0=0, Py_ssize_t j0=0):
        """Fill `out`, whose rows are contiguous, starting at source `i0` and target `j0`."""
        cdef Py_ssize_t stride = out.strides[0] // <Py_ssize_t>sizeof(double)
        with nogil:
            self.fill(i0, i0 + out.shape[0], j0, j0 + out.shape[1], &out[0, 0], stride)


cdef class StoredTiles(Tiles):
    """Chosen rows and columns of a C-ordered float32 or float64 matrix."""

    cdef const float[:, ::1] singles
    cdef const double[:, ::1] doubles
    cdef bint is_single
    cdef Py_ssize_t[::1] rows, columns

    def __init__(self, matrix, rows, columns):
        self.is_single = matrix.dtype == np.float32
        if self.is_single:
            self.singles = matrix
        else:
            self.doubles = matrix
        self.rows, self.columns = rows.astype(np.intp), columns.astype(np.intp)
        self.n_sources, self.n_targets = len(rows), len(columns)

    cdef int fill(
        self, Py_ssize_t i0, Py_ssize_t i1, Py_ssize_t j0, Py_ssize_t j1,
        double* out, Py_ssize_t stride,
    ) except -1 nogil:
        cdef Py_ssize_t i, j
        cdef const Py_ssize_t* columns = &self.columns[0] + j0
        cdef const float* singles
        cdef const double* doubles
        for i in range(i0, i1):
            if self.is_single:
                singles = &self.singles[self.rows[i], 0]
                for j in range(j1 - j0):
                    out[j] = singles[columns[j]]
            else:
                doubles = &self.doubles[self.rows[i], 0]
                for j in range(j1 - j0):
                    out[j] = doubles[columns[j]]
            out += stride
        return 0

    cdef void move_target(self, Py_ssize_t to, Py_ssize_t origin) noexcept nogil:
        self.columns[to] = self.columns[origin]


cdef class PythonTiles(Tiles):
    """Tiles that ``measure(sources, targets)`` computes, under the GIL."""

    cdef object measure, sources, targets

    def __init__(self, measure, sources, targets):
        self.measure, self.sources, self.targets = measure, sources, targets.copy()
        self.n_sources, self.n_targets = len(sources), len(targets)

    cdef int fill(
        self, Py_ssize_t i0, Py_ssize_t i1, Py_ssize_t j0, Py_ssize_t j1,
        double* out, Py_ssize_t stride,
    ) except -1 nogil:
        with gil:
            return copy_tile(self.measure(self.sources[i0:i1], self.targets[j0:j1]), out, stride)

    cdef void move_target(self, Py_ssize_t to, Py_ssize_t origin) noexcept nogil:
        with gil:
            self.targets[to] = self.targets[origin]


cdef int copy_tile(const double[:, :] tile, double* out, Py_ssize_t stride) except -1:
    cdef Py_ssize_t i, j
    for i in range(tile.shape[0]):
        for j in range(tile.shape[1]):
            out[i * stride + j] = tile[i, j]
    return 0
