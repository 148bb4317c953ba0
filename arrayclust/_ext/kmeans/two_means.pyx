"""Lloyd's algorithm with two centers on some rows of a matrix, which are read where they are."""

cimport cython
from libc.math cimport fabs, sqrt
from libc.stdint cimport int8_t
from libcpp.vector cimport vector

from arrayclust._ext.distances.matrix cimport (
    Matrix, add_deviation, matrix_at, matrix_of, squared_distance,
)

import numpy as np

from arrayclust._core.threads import parallel_map


cdef extern from "kmeans/two_means.hpp" namespace "kmeans" nogil:
    double along(const Matrix&, Py_ssize_t row, const double*, const double*, double* square)

cdef enum:
    # Where a side's totals follow its sums.
    WEIGHT, SQUARES, PASSED_WEIGHT, PASSED_SQUARES
    BATCH = 512

cdef double MOST_CANCELLATION = 1e5


@cython.final
cdef class TwoMeans:
    """A row is measured again once the centers' total `drift` reaches its lead when it last was.

    Each span of rows keeps its own moments about the first centers, which its changes update.
    """

    cdef Matrix matrix
    cdef const double[::1] weights
    cdef const Py_ssize_t[::1] members
    cdef int8_t[::1] sides
    cdef double[::1] due
    cdef vector[double] pivots, centers, axis, moments, sums
    cdef Py_ssize_t d, stride, span, n_spans, n_measured
    cdef double drift, axis_square
    cdef object X

    def __init__(self, X, const double[::1] weights, const Py_ssize_t[::1] members):
        self.X, self.matrix, self.weights, self.members = X, matrix_of(X), weights, members
        cdef Py_ssize_t n = members.shape[0], d = self.matrix.n_columns
        self.n_spans = max(min(n * (d + 24) >> 18, 16) // 2 * 2, n * d >> 25, 1)
        self.d, self.stride, self.span = d, d + 12, (n - 1) // self.n_spans + 1
        self.sides, self.due = np.full(n, -1, np.int8), np.zeros(n)
        self.moments.resize(self.n_spans * 2 * self.stride)
        self.axis.resize(d)
        self.n_measured = n

    def run(self, const double[:, ::1] start, Py_ssize_t max_iter, double tol, double far):
        """The centers in the rows' dtype, their sides' weights and scatters, and those sides' rows.

        Returns None if a side runs empty, the sums cancel, or a side is `far` from the other.
        """
        cdef Py_ssize_t side, j, d = self.d
        cdef double weight[2]
        cdef double scatter[2]
        cdef double shift, spread, radius, threshold = 0
        cdef vector[double] means = vector[double](2 * d)
        self.pivots.assign(&start[0, 0], &start[0, 0] + 2 * d)
        self.centers = self.pivots
        for iteration in range(max_iter):
            if not self._step(means.data(), weight, scatter):
                return None
            shift = self._move(means.data())
            if not iteration:
                spread = weight[0] / (weight[0] + weight[1]) * weight[1] * self._span_square()
                spread += scatter[0] + scatter[1]
                threshold = tol * spread / (weight[0] + weight[1]) / d
            if shift <= threshold:
                radius = min(scatter[0] / weight[0], scatter[1] / weight[1])
                spread = self._span_square() + scatter[0] / weight[0] + scatter[1] / weight[1]
                if shift and spread > far * radius:
                    return None
                break
        if self.matrix.single:
            for j in range(2 * d):
                means[j] = <float>means[j]
            self._move(means.data())
        if not self._step(means.data(), weight, scatter):
            return None
        cdef double[:, ::1] centers = (found := np.empty((2, d)))
        for side in range(2):
            for j in range(d):
                centers[side, j] = self.centers[side * d + j]
                scatter[side] += weight[side] * (centers[side, j] - means[side * d + j]) ** 2
        return found, weight, scatter, self._halves()

    cdef double _span_square(self) noexcept:
        cdef Matrix centers = matrix_at(self.centers.data(), 2, self.d, False)
        return squared_distance(centers, 1, self.centers.data())

    cdef double _move(self, const double* means) noexcept:
        cdef Matrix centers = matrix_at(self.centers.data(), 2, self.d, False)
        cdef double one = squared_distance(centers, 0, means)
        cdef double other = squared_distance(centers, 1, means + self.d)
        self.drift += (sqrt(one) + sqrt(other)) * 1.000001
        self.centers.assign(means, means + 2 * self.d)
        return one + other

    cdef bint _step(self, double* means, double* weight, double* scatter) except -1:
        """Write the sides' moments about their means, and return whether they can be trusted."""
        cdef Py_ssize_t side, part, j, d = self.d
        cdef double* sums
        for j in range(d):
            self.axis[j] = self.centers[d + j] - self.centers[j]
        self.axis_square = self._span_square()
        is_long = self.n_spans > 1 and self.n_measured * (d + 24) + 2 * len(self.members) > 1 << 19
        self.n_measured = sum((parallel_map if is_long else map)(self._update, range(self.n_spans)))
        self.sums.assign(2 * self.stride, 0)
        for part in range(self.n_spans):
            for j in range(2 * self.stride):
                self.sums[j] += self.moments[part * 2 * self.stride + j]
        for side in range(2):
            sums = &self.sums[side * self.stride]
            weight[side], scatter[side] = sums[d + WEIGHT], sums[d + SQUARES]
            if not sums[d + PASSED_WEIGHT] < MOST_CANCELLATION * weight[side]:
                return False
            for j in range(d):
                means[side * d + j] = self.pivots[side * d + j] + sums[j] / weight[side]
                scatter[side] -= sums[j] / weight[side] * sums[j]
            if not sums[d + PASSED_SQUARES] <= MOST_CANCELLATION * scatter[side] < 1e300:
                return False
        return True

    def _update(self, Py_ssize_t part):
        cdef Py_ssize_t at, i, count, n_measured = 0, first = part * self.span
        cdef Py_ssize_t stop = min(first + self.span, self.members.shape[0])
        cdef Py_ssize_t waiting[BATCH + 1]
        cdef double drift = self.drift
        cdef const double* due = &self.due[0]
        with nogil:
            while first < stop:
                count = 0
                for at in range(first, min(first + BATCH, stop)):
                    waiting[count] = at
                    count += due[at] <= drift
                for i in range(count):
                    if self.d > 8:
                        self.matrix.prefetch(self.members[waiting[min(i + 4, count - 1)]])
                    self._measure(waiting[i], &self.moments[part * 2 * self.stride])
                first, n_measured = first + BATCH, n_measured + count
        return n_measured

    cdef inline void _measure(self, Py_ssize_t at, double* moments) noexcept nogil:
        cdef Py_ssize_t row = self.members[at]
        cdef const double* centers = self.centers.data()
        cdef double square, lead = 2 * along(self.matrix, row, centers, self.axis.data(), &square)
        cdef double error = 1e-10 * (square + self.axis_square)
        lead -= self.axis_square
        # Both distances add up to at most the root of twice the sum of their squares.
        self.due[at] = self.drift * (1 - 1e-12) + (
            (fabs(lead) - error) / sqrt(4 * square - 2 * lead + 1e-300)
        )
        if fabs(lead) <= error:
            lead = squared_distance(self.matrix, row, centers)
            lead -= squared_distance(self.matrix, row, centers + self.d)
        if (lead > 0) != self.sides[at]:
            if self.sides[at] >= 0:
                self._add(row, self.sides[at], -1, moments)
            self.sides[at] = lead > 0
            self._add(row, lead > 0, 1, moments)

    cdef inline void _add(self, Py_ssize_t row, int side, double sign, double* sums) noexcept nogil:
        cdef double squares, weight = 1 if self.weights is None else self.weights[row]
        sums += side * self.stride
        squares = weight * add_deviation(
            self.matrix, row, &self.pivots[side * self.d], sign * weight, sums
        )
        sums += self.d
        sums[WEIGHT] += sign * weight
        sums[SQUARES] += sign * squares
        sums[PASSED_WEIGHT] += weight
        sums[PASSED_SQUARES] += squares

    cdef list _halves(self):
        cdef Py_ssize_t at, low = 0, high = 0, n = self.members.shape[0]
        for at in range(n):
            high += self.sides[at]
        cdef Py_ssize_t[::1] order = (found := np.empty(n, np.intp))
        high = n - high
        for at in range(n):
            order[high if self.sides[at] else low] = self.members[at]
            low, high = low + 1 - self.sides[at], high + self.sides[at]
        return [found[:low], found[low:]]
