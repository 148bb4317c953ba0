"""Statistics of columns with gaps, by group. The matrix may have any strides."""

from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

import numpy as np


def extents(
    const floating[:, :] X, const int64_t[::1] groups, const double[::1] weights,
    Py_ssize_t n_groups,
):
    """Per group and column: the number of values, their weight, their least and their greatest."""
    cdef Py_ssize_t i, c
    cdef double x, weight
    cdef double* cell
    cdef bint weighted = weights is not None
    cdef double[:, :, ::1] found = np.tile([0, 0, INFINITY, -INFINITY], (n_groups, X.shape[1], 1))
    with nogil:
        for i in range(X.shape[0]):
            weight = weights[i] if weighted else 1
            for c in range(X.shape[1]):
                x, cell = X[i, c], &found[groups[i], c, 0]
                if x == x:
                    cell[0], cell[1] = cell[0] + 1, cell[1] + weight
                    cell[2], cell[3] = min(x, cell[2]), max(x, cell[3])
    return found.base


def moments(
    const floating[:, :] X, const int64_t[::1] groups, const double[::1] weights,
    const double[:, ::1] origins, const double[::1] scales,
):
    """Per group and column: the weighted sum of ``(x - origin) * scale``, and of its square."""
    cdef Py_ssize_t i, c
    cdef double z, weight
    cdef bint weighted = weights is not None
    cdef double[:, :, ::1] found = np.zeros((origins.shape[0], X.shape[1], 2))
    cdef double* cell
    with nogil:
        for i in range(X.shape[0]):
            weight = weights[i] if weighted else 1
            for c in range(X.shape[1]):
                z, cell = (X[i, c] - origins[groups[i], c]) * scales[c], &found[groups[i], c, 0]
                if z == z:
                    cell[0], cell[1] = cell[0] + weight * z, cell[1] + weight * z * z
    return found.base


def add_offsets(
    const floating[:, :] X, const int64_t[::1] groups, const double[:, ::1] origins,
    const double[::1] scales, double gap_cost, double[::1] costs,
):
    """Add to each row's cost the squares of ``(x - origin) * scale``, and `gap_cost` per gap."""
    cdef Py_ssize_t i, c
    cdef double z, total
    with nogil:
        for i in range(X.shape[0]):
            total = 0
            for c in range(X.shape[1]):
                z = (X[i, c] - origins[groups[i], c]) * scales[c]
                total += z * z if z == z else gap_cost
            costs[i] += total
