"""The special functions of a variational Gaussian mixture, without NumPy's cost per call."""

from libc.math cimport M_PI, lgamma, log
from scipy.special.cython_special cimport betaln, psi

import numpy as np


def posterior_terms(const double[:, :] concentration, const double[:] mean_precision,
                    const double[:] dof, const double[:, :] diagonals):
    """The mean weights, the offsets of the expected log-densities (Bishop, 2006, eqs. 10.64 to
    10.66), and the log of the posterior's normalizer but for a constant.

    `concentration` has one row for a Dirichlet distribution, or two for the Beta distributions of
    broken sticks. `diagonals` are those of the mean precisions' factors, or of a shared one.
    """
    cdef Py_ssize_t k = dof.shape[0], d = diagonals.shape[1], c, j
    cdef bint sticks = concentration.shape[0] == 2
    cdef double total = 0, left = 1, log_left = 0, normalizer = 0, half_log_det, a, b, half
    result = np.empty((2, k))
    cdef double[:, ::1] out = result
    for c in range(k):
        a = concentration[0, c]
        if sticks:
            b = concentration[1, c]
            out[0, c], out[1, c] = left * a / (a + b), log_left + psi(a) - psi(a + b)
            left, log_left = left * b / (a + b), log_left + psi(b) - psi(a + b)
            normalizer += betaln(a, b)
        else:
            out[0, c], out[1, c] = a, psi(a)
            normalizer += lgamma(a)
        total += out[0, c]
    for c in range(k):
        half_log_det = 0.5 * d * log(2 / dof[c])
        for j in range(d):
            half = 0.5 * (dof[c] - j)
            half_log_det += log(diagonals[c % diagonals.shape[0], j])
            out[1, c] += 0.5 * psi(half)
            normalizer += lgamma(half)
        out[0, c] /= total
        out[1, c] += half_log_det - 0.5 * d * (log(2 * M_PI) + 1 / mean_precision[c])
        out[1, c] -= 0 if sticks else psi(total)
        normalizer += dof[c] * half_log_det - 0.5 * d * log(mean_precision[c])
    return result[0], result[1], normalizer - (0 if sticks else lgamma(total))
