# Labels for a few rows. Part of dense_kmeans.pyx.

cdef extern from "kmeans/dense_kmeans.hpp" namespace "kmeans" nogil:
    void rough_squares[T](const T*, Py_ssize_t, const T*, Py_ssize_t, Py_ssize_t, T*)


def nearest_in_place(WeightedRows data, const cython.floating[:, ::1] centers):
    """The labels of a few rows, from centers that are read as they are: nothing is prepared.

    Squares in the centers' own type leave a few to measure in float64. None if one is not finite.
    """
    cdef Py_ssize_t row, center, j, count = centers.shape[0], d = data.n_columns
    if centers.shape[1] != d:
        raise ValueError("The centers and the rows differ in their number of columns.")
    dtype = np.float32 if cython.floating is float else np.float64
    cdef cython.floating[:, ::1] rounded = np.empty((data.n_rows, d), dtype)
    cdef cython.floating[:, ::1] rough = np.empty((data.n_rows, count), dtype)
    cdef double[::1] point = np.empty(d)
    cdef double least, square, limit, margin = 1 + (d + 8) * np.finfo(dtype).eps
    # Squares below the type's range are lost.
    cdef double underflow = 2 * sqrt(d * float(np.finfo(dtype).tiny))
    cdef bint is_finite = True
    result = np.zeros(data.n_rows, np.int32)
    cdef int32_t[::1] labels = result
    with nogil:
        for row in range(data.n_rows):
            for j in range(d):
                rounded[row, j] = data.value(row, j)
        rough_squares(&rounded[0, 0], data.n_rows, &centers[0, 0], count, d, &rough[0, 0])
        for row in range(data.n_rows):
            least = INFINITY
            for center in range(count):
                least = min(least, rough[row, center])
                is_finite &= rough[row, center] < INFINITY
            for j in range(d):
                point[j] = rounded[row, j]
            limit = 2 * sqrt(squared_distance(data.matrix, row, &point[0])) + underflow
            limit, least = ((sqrt(least) * margin + limit) * margin) ** 2, INFINITY
            for center in range(count * is_finite):
                if rough[row, center] <= limit:
                    for j in range(d):
                        point[j] = centers[center, j]
                    square = squared_distance(data.matrix, row, &point[0])
                    labels[row] = center if square < least else labels[row]
                    least = min(least, square)
    return result if is_finite else None
