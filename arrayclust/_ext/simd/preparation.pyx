"""Passes over C-ordered rows that check them, or prepare them for a metric."""

from cython cimport floating
from libc.math cimport INFINITY, frexp, ldexp, sqrt


cdef extern from "preparation.hpp" namespace "preparation" nogil:
    cdef struct Survey:
        double least, greatest, finite, asymmetry

    double largest_of[T](const T* values, Py_ssize_t count)
    double square_of[T](const T* row, Py_ssize_t d)
    double sum_of(const double* row, Py_ssize_t d)
    void survey_tile[T](
        const T* matrix, Py_ssize_t width, bint square, Py_ssize_t i0, Py_ssize_t i1,
        Py_ssize_t j0, Py_ssize_t j1, Survey& found,
    )

cdef enum:
    SIDE = 64


def largest_magnitude(const floating[:, ::1] X):
    """It is NaN if any value is."""
    cdef double largest
    with nogil:
        largest = largest_of(&X[0, 0], X.shape[0] * X.shape[1])
    return largest


def write_squares(const floating[:, ::1] X, double[::1] squares):
    """Write the squared length of each row."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(X.shape[0]):
            squares[i] = square_of(&X[i, 0], X.shape[1])


def write_directions(const floating[:, ::1] X, bint centred, double[:, ::1] points):
    """Write unit vectors, with a last column that is 1 for the rows that have no direction."""
    cdef Py_ssize_t i, c, d = X.shape[1]
    cdef const floating* row
    cdef double* point
    with nogil:
        for i in range(X.shape[0]):
            row, point = &X[i, 0], &points[i, 0]
            for c in range(d):
                point[c] = row[c]
            if centred:
                shift(point, d, point[0])
                shift(point, d, sum_of(point, d) / d)
            point[d] = not normalise(point, d)


cdef inline void shift(double* point, Py_ssize_t d, double origin) noexcept nogil:
    cdef Py_ssize_t c
    for c in range(d):
        point[c] -= origin


cdef bint normalise(double* point, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t c
    cdef int exponent
    cdef double length = sqrt(square_of(point, d))
    if not 1e-100 < length < 1e100:
        frexp(largest_of(point, d), &exponent)
        for c in range(d):
            point[c] = ldexp(point[c], -exponent)
        length = sqrt(square_of(point, d))
    for c in range(d if length else 0):
        point[c] /= length
    return length != 0


def survey(const floating[:, ::1] matrix, bint square, Py_ssize_t start, Py_ssize_t stop):
    """A ``Survey`` of these rows. If `square`: from the diagonal on, with the mirror image."""
    cdef Survey found = Survey(INFINITY, 0, 0, 0)
    cdef Py_ssize_t j, end, width = matrix.shape[1], breadth = SIDE if square else width
    with nogil:
        while start < stop:
            j, end = start if square else 0, min(start + SIDE, stop)
            while j < width:
                survey_tile(
                    &matrix[0, 0], width, square, start, end, j, min(j + breadth, width), found
                )
                j += breadth
            start = end
    return found.least, found.greatest, found.finite, found.asymmetry


def write_symmetric(
    const floating[:, ::1] matrix, floating[:, ::1] mended, Py_ssize_t start, Py_ssize_t stop
):
    """Write these rows from the diagonal on, and their mirror image: the lesser of each pair."""
    cdef Py_ssize_t i, j, j0, end, n = matrix.shape[0]
    cdef floating value
    with nogil:
        while start < stop:
            j0, end = start, min(start + SIDE, stop)
            while j0 < n:
                for i in range(start, end):
                    for j in range(max(i, j0), min(j0 + SIDE, n)):
                        value = min(matrix[i, j], matrix[j, i])
                        mended[i, j] = mended[j, i] = value if value > 0 else 0
                j0 += SIDE
            for i in range(start, end):
                mended[i, i] = 0
            start = end
