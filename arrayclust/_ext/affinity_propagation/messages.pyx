"""The fused pass of affinity propagation. Matrices have a line for each candidate exemplar."""

from cython cimport floating
from libc.math cimport INFINITY
from libcpp.vector cimport vector

import numpy as np


cdef extern from "affinity_propagation/messages.hpp" namespace "messages" nogil:
    void update[T](
        const T* s, double* r, double* a, Py_ssize_t n, double damping, const double* floors,
        const double* best, const double* second, double* new_best, double* new_second,
    )


def update_span(
    const floating[:, ::1] S, double[:, ::1] R, double[:, ::1] A, double damping,
    const double[::1] best, const double[::1] second, span,
):
    """Update the messages of these candidates. Gives each row's two greatest A + S among them."""
    cdef Py_ssize_t k, n = S.shape[0], start = span.start, stop = span.stop
    cdef vector[double] floors = vector[double](n)
    found = np.full((2, n), -np.inf)
    cdef double[:, ::1] greatest = found
    with nogil:
        for k in range(start, stop):
            floors[k] = -INFINITY
            update(
                &S[k, 0], &R[k, 0], &A[k, 0], n, damping, floors.data(), &best[0], &second[0],
                &greatest[0, 0], &greatest[1, 0],
            )
            floors[k] = 0
    return found
