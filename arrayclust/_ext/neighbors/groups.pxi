# Groups of rows, each as a run of one array. Part of joins.pyx.

def invert(const int32_t[:, :] table, Py_ssize_t n_groups, int mark_bits=0):
    """The starts and rows of groups that hold the rows naming them, by column and then by row.

    Negative entries name no group. The last `mark_bits` of an entry are handed on to its row.
    """
    cdef int64_t[::1] starts = np.zeros(n_groups + 2, np.int64)
    cdef Py_ssize_t i, j
    cdef int32_t entry
    with nogil:
        for i in range(table.shape[0]):
            for j in range(table.shape[1]):
                if table[i, j] >= 0:
                    starts[(table[i, j] >> mark_bits) + 2] += 1
        for i in range(n_groups):
            starts[i + 2] += starts[i + 1]
    cdef int32_t[::1] rows = np.empty(starts[n_groups + 1], np.int32)
    with nogil:
        for j in range(table.shape[1]):
            for i in range(table.shape[0]):
                entry = table[i, j]
                if entry >= 0:
                    rows[starts[(entry >> mark_bits) + 1]] = (
                        i << mark_bits | entry & ((1 << mark_bits) - 1)
                    )
                    starts[(entry >> mark_bits) + 1] += 1
    return starts.base[: n_groups + 1], rows.base


def add_deviations(
    X, groups, span, const double[:, ::1] centers, double[:, ::1] sums, double[::1] squares
):
    """For this `span` of the `groups`, add up their rows' differences from their centers."""
    cdef Matrix matrix = matrix_of(X)
    cdef const int64_t[::1] starts = groups.starts
    cdef const int32_t[::1] rows = groups.rows
    cdef Py_ssize_t group, at, start = span.start, stop = span.stop
    with nogil:
        for group in range(start, stop):
            for at in range(starts[group], starts[group + 1]):
                squares[group] += add_deviation(
                    matrix, rows[at], &centers[group, 0], 1, &sums[group, 0]
                )
