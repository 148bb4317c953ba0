"""The passes of k-means over CSR rows."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

import numpy as np


cdef extern from "sparse_centres.hpp" namespace "sparse_centres" nogil:
    enum:
        PADDING
    void products(const double*, const int32_t*, Py_ssize_t, const double*, Py_ssize_t, double*)

# Below this share of the squared norms, |x|^2 - 2xc + |c|^2 has lost too many digits.
cdef double CANCELLED = 1e-2


cdef inline void add_exactly(double* high, double* low, double value) noexcept nogil:
    """Add to a sum that is kept in twice the precision (Knuth's two-sum)."""
    cdef double total = high[0] + value, part = total - high[0]
    low[0] += (high[0] - (total - part)) + (value - part)
    high[0] = total


@cython.final
cdef class SparseRows:
    cdef const double[::1] values, weights
    cdef const int32_t[::1] columns
    cdef const int64_t[::1] starts

    def __init__(self, values, columns, starts, weights):
        self.values, self.columns, self.starts, self.weights = values, columns, starts, weights

    def add_up(
        self, const int32_t[::1] labels, const double[::1] distances, const double[:, ::1] centres,
        double[::1] totals, double[:, ::1] offsets, double[::1] scatters, clusters,
    ):
        """Fill the zeroed moments of these `clusters`, in row order."""
        cdef Py_ssize_t row, at, label, low = clusters.start, high = clusters.stop
        cdef double weight
        with nogil:
            for row in range(labels.shape[0]):
                label, weight = labels[row], 1 if self.weights is None else self.weights[row]
                if low <= label < high and weight > 0:
                    totals[label] += weight
                    scatters[label] += weight * distances[row]
                    for at in range(self.starts[row], self.starts[row + 1]):
                        offsets[label, self.columns[at]] += weight * self.values[at]
            for label in range(low, high):
                for at in range(centres.shape[1]):
                    offsets[label, at] -= totals[label] * centres[label, at]


@cython.final
cdef class SparseDistances:
    """Squared distances from rows to centres. Call `lay_out` on every span of centres first."""

    cdef SparseRows rows
    cdef const double[:, ::1] centres
    cdef double[:, ::1] by_column
    cdef double[::1] norms, norm_errors

    def __init__(self, SparseRows rows, const double[:, ::1] centres):
        cdef Py_ssize_t padded = (centres.shape[0] + PADDING - 1) // PADDING * PADDING
        cdef double[::1] room = np.zeros(padded * centres.shape[1] + 8)
        cdef Py_ssize_t start = (64 - <size_t>&room[0] % 64) % 64 // 8
        self.rows, self.centres = rows, centres
        aligned = np.asarray(room)[start:start + padded * centres.shape[1]]
        self.by_column = aligned.reshape(-1, padded)
        self.norms, self.norm_errors = np.zeros((2, padded))

    def lay_out(self, span):
        cdef Py_ssize_t centre, j, start = span.start, stop = span.stop
        cdef double value
        with nogil:
            for j in range(self.centres.shape[1]):
                for centre in range(start, stop):
                    self.by_column[j, centre] = value = self.centres[centre, j]
                    add_exactly(&self.norms[centre], &self.norm_errors[centre], value * value)

    cdef void _measure(self, Py_ssize_t row, double* out) noexcept nogil:
        cdef Py_ssize_t at, start = self.rows.starts[row], stop = self.rows.starts[row + 1]
        cdef double norms, norm = 0
        for at in range(start, stop):
            norm += self.rows.values[at] * self.rows.values[at]
        products(
            &self.rows.values[0] + start, &self.rows.columns[0] + start, stop - start,
            &self.by_column[0, 0], self.by_column.shape[1], out,
        )
        for at in range(self.centres.shape[0]):
            norms = norm + (self.norms[at] + self.norm_errors[at])
            out[at] = norms - 2 * out[at]
            if out[at] < CANCELLED * norms:
                out[at] = self._by_differences(start, stop, at)

    cdef double _by_differences(
        self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t centre
    ) noexcept nogil:
        """Over the row's entries, plus what those leave of the centre's squared norm."""
        cdef double value, total = 0, high = self.norms[centre], low = self.norm_errors[centre]
        cdef Py_ssize_t at
        for at in range(start, stop):
            value = self.by_column[self.rows.columns[at], centre]
            total += (self.rows.values[at] - value) * (self.rows.values[at] - value)
            add_exactly(&high, &low, -(value * value))
        return total + max(high + low, 0)

    def write_all(self, double[:, ::1] out, span):
        cdef Py_ssize_t row, centre, start = span.start, stop = span.stop
        cdef double[::1] distances = np.empty(self.by_column.shape[1])
        with nogil:
            for row in range(start, stop):
                self._measure(row, &distances[0])
                for centre in range(out.shape[1]):
                    out[row, centre] = distances[centre]

    def write_nearest(self, int32_t[::1] labels, double[::1] least, span):
        cdef Py_ssize_t row, centre, start = span.start, stop = span.stop
        cdef double[::1] distances = np.empty(self.by_column.shape[1])
        with nogil:
            for row in range(start, stop):
                self._measure(row, &distances[0])
                labels[row], least[row] = 0, INFINITY
                for centre in range(self.centres.shape[0]):
                    if distances[centre] < least[row]:
                        labels[row], least[row] = centre, distances[centre]
