"""Cholesky factors of many small precision matrices, without NumPy's cost per call."""

from scipy.linalg.cython_lapack cimport dpotrf, dtrtri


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
