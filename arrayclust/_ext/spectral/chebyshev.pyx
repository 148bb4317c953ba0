"""One step of a three-term recurrence in a sparse matrix, on a panel of vectors at once."""

from libc.stdint cimport int32_t, int64_t


cdef extern from "spectral/panel.hpp" namespace "panel" nogil:
    enum: COLUMNS
    void product(
        const int32_t* columns, const double* values, int64_t first, int64_t stop, int64_t last,
        const double* rows, double* sums,
    )

PANEL = COLUMNS


def step(
    const int64_t[::1] starts, const int32_t[::1] columns, const double[::1] values,
    const double[:, ::1] current, double[:, ::1] previous,
    double a, double b, double c, Py_ssize_t start, Py_ssize_t stop,
):
    """``previous = a * M @ current + b * current + c * previous`` in these rows of two panels."""
    cdef double sums[COLUMNS]
    cdef Py_ssize_t i, j, last = starts[stop] - 1
    with nogil:
        for i in range(start, stop):
            product(&columns[0], &values[0], starts[i], starts[i + 1], last, &current[0, 0], sums)
            for j in range(COLUMNS):
                previous[i, j] = a * sums[j] + b * current[i, j] + c * previous[i, j]
