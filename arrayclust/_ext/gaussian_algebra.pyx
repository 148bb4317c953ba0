"""The algebra on Gaussians' parameters between passes, without NumPy's cost per call."""

from libc.math cimport M_PI, log, sqrt
from scipy.linalg.cython_lapack cimport dpotrf, dtrtri

import numpy as np


def invert_in_place(double[:, :, ::1] matrices):
    """Replace each covariance by the upper triangular U for which U U^T is its inverse.

    Returns the numbers of the matrices that are not positive definite, and leaves those undefined.
    """
    cdef int d = matrices.shape[1], info
    cdef Py_ssize_t c, i, j
    failed = []
    for c in range(matrices.shape[0]):
        # LAPACK's lower triangle is the upper one in C order.
        dpotrf("L", &d, &matrices[c, 0, 0], &d, &info)
        if info:
            failed.append(c)
            continue
        dtrtri("L", "N", &d, &matrices[c, 0, 0], &d, &info)
        for i in range(d):
            for j in range(i):
                matrices[c, i, j] = 0
    return failed


def inverse_roots(const double[::1] variances, Py_ssize_t k, Py_ssize_t d):
    """One over the root of each of k * d variances, or of k that each stand for d."""
    cdef Py_ssize_t repeats = k * d // variances.shape[0], i, j
    result = np.empty((k, d))
    cdef double[:, ::1] roots = result
    cdef double* flat = &roots[0, 0]
    for i in range(variances.shape[0]):
        if not variances[i] > 0:
            return None
        for j in range(repeats):
            flat[i * repeats + j] = 1 / sqrt(variances[i])
    return result


def centre(const double[:, :] about, const double[:] counts, const double[:, :] sums, squares,
           const double[:] floor, double limit):
    """Means, covariances shaped like `squares`, and whether every squared shift of a mean is at
    most `limit` times its variance plus half the column's `floor`."""
    cdef Py_ssize_t k = about.shape[0], d = about.shape[1], c, i, j
    cdef bint matrices = squares.ndim == 3, resolved = True
    cdef double count, shift, variance
    new_means, covariances = np.empty((k, d)), squares.copy()
    cdef double[:, ::1] means = new_means
    cdef double[::1] flat = covariances.ravel()
    cdef double* line = &flat[0]
    for c in range(k):
        count = max(counts[c], 1e-300)
        for i in range(d):
            means[c, i] = sums[c, i] / count
        for i in range(d):
            shift = means[c, i]
            if matrices:
                for j in range(d):
                    line[j] = line[j] / count - shift * means[c, j]
                variance = line[i]
            else:
                line[0] = variance = line[0] / count - shift * shift
            resolved &= shift * shift / limit - variance <= floor[i] / 2
            line += d if matrices else 1
        for i in range(d):
            means[c, i] += about[c, i]
    return new_means, covariances, resolved


def log_normalisers(const double[:, :] diagonals, const double[:] weights):
    """The log of each weight times its density's peak, from the diagonals of the precisions'
    factors, of which there may be one for all."""
    cdef Py_ssize_t d = diagonals.shape[1], c, j
    cdef double peak = 0
    result = np.empty(weights.shape[0])
    cdef double[::1] offsets = result
    for c in range(weights.shape[0]):
        if c < diagonals.shape[0]:
            peak = -0.5 * d * log(2 * M_PI)
            for j in range(d):
                peak += log(diagonals[c, j])
        offsets[c] = peak + log(max(weights[c], 1e-300))
    return result
