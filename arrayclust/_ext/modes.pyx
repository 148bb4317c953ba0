"""The bookkeeping of mean shift: equal rows, and seeds that have arrived."""

from libc.math cimport NAN, isnan
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

import numpy as np


cdef inline uint64_t hash_of(const double* row, Py_ssize_t d) noexcept nogil:
    cdef uint64_t bits, mixed = 0
    cdef double value
    cdef Py_ssize_t j
    for j in range(d):
        # Adding zero turns -0.0 into 0.0, after which equal values have equal bits.
        value = NAN if isnan(row[j]) else row[j] + 0.0
        memcpy(&bits, &value, sizeof(bits))
        mixed ^= bits
        mixed = (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15ULL
    return mixed


cdef inline bint are_equal(const double* a, const double* b, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(d):
        if a[j] != b[j] and not (isnan(a[j]) and isnan(b[j])):
            return False
    return True


def distinct_rows(const double[:, ::1] X):
    cdef Py_ssize_t i, place, count = 0, d = X.shape[1]
    cdef int64_t[::1] first = np.empty(X.shape[0], np.int64), numbers = np.empty_like(first.base)
    cdef int bits = (<object>X.shape[0]).bit_length() + 1
    cdef vector[int32_t] table = vector[int32_t](<size_t>1 << bits, -1)
    with nogil:
        for i in range(X.shape[0]):
            place = hash_of(&X[i, 0], d) >> (64 - bits)
            while table[place] >= 0 and not are_equal(&X[i, 0], &X[first[table[place]], 0], d):
                place = (place + 1) & (table.size() - 1)
            if table[place] < 0:
                table[place], first[count] = count, i
                count += 1
            numbers[i] = table[place]
    return first.base[:count], numbers.base


def sift(
    const double[:, ::1] places, const double[::1] weights, const double[:, ::1] sums,
    double unit, double limit,
):
    """The seeds' new places and weights, those that move on first, and how many do."""
    cdef Py_ssize_t i, j, to, d = places.shape[1], n_moving = 0, n_arrived = 0
    cdef double[:, ::1] means = np.empty((places.shape[0], d))
    cdef double[::1] totals = np.empty(places.shape[0])
    cdef double total, shift, square
    with nogil:
        for i in range(places.shape[0]):
            total, square, to = sums[i, d], 0, n_moving
            for j in range(d):
                means[to, j] = sums[i, j] / total if total else places[i, j]
                shift = (means[to, j] - places[i, j]) / unit
                square += shift * shift
            if square <= limit:
                n_arrived += 1
                to = places.shape[0] - n_arrived
                for j in range(d):
                    means[to, j] = means[n_moving, j]
            else:
                n_moving += 1
            totals[to] = total if total else weights[i]
    return means.base, totals.base, n_moving
