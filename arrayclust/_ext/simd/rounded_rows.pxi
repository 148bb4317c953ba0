# Rows rounded to a lattice, and the way back to their true distances. Part of least_edges.pyx.

def longest(X, const double[::1] origin):
    """The greatest distance from the origin to a row of a C-ordered float matrix."""
    cdef const unsigned char[:, ::1] rows = X.view(np.uint8)
    cdef Py_ssize_t i, d = origin.shape[0]
    cdef double most = 0
    with nogil:
        for i in range(rows.shape[0]):
            if rows.shape[1] == 4 * d:
                most = max(most, squared_length(<const float*>&rows[i, 0], &origin[0], d))
            else:
                most = max(most, squared_length(<const double*>&rows[i, 0], &origin[0], d))
    return sqrt(most)


def round_rows(
    X, const double[::1] origin, double step, int32_t[:, ::1] words, double[::1] squares
):
    """Write ``(X - origin) / step`` as pairs of int16, and the squared lengths of those rows.

    Returns the greatest distance by which rounding moved a row, in steps.
    """
    cdef const unsigned char[:, ::1] rows = X.view(np.uint8)
    cdef Py_ssize_t i, d = origin.shape[0]
    cdef double error, most = 0
    cdef int16_t* out
    with nogil:
        for i in range(rows.shape[0]):
            out = <int16_t*>&words[i, 0]
            out[2 * words.shape[1] - 1] = 0
            if rows.shape[1] == 4 * d:
                error = round_row(<float*>&rows[i, 0], &origin[0], d, 1 / step, out, &squares[i])
            else:
                error = round_row(<double*>&rows[i, 0], &origin[0], d, 1 / step, out, &squares[i])
            most = max(most, error)
    return sqrt(most)


@cython.final
cdef class Gauge:
    """What the entries of a tile say about distances. With no arguments, they are the distances.

    Otherwise they are squares between rounded rows, whose roots are within `error` steps of the
    true lengths. A distance is that length or, given a `factor`, its square times the factor.
    """

    cdef const unsigned char[:, ::1] sources, targets
    cdef Py_ssize_t d
    cdef double step, scale, error, factor

    def __init__(self, sources=None, targets=None, double step=0, double error=0, double factor=0):
        if step:
            self.sources, self.targets = sources.view(np.uint8), targets.view(np.uint8)
            self.d, self.step, self.scale, self.factor = sources.shape[1], step, 1 / step, factor
            # The margins cover the rounding of floats, and squares too small to keep their digits.
            self.error = error + 1e-3 + 1e-150 / step

    cdef inline double bound(self, double entry) noexcept nogil:
        """The least distance that an entry allows."""
        if not self.step:
            return entry
        cdef double length = max(sqrt(entry) - self.error, 0.0) * self.step
        return length * length * self.factor if self.factor else length

    cdef inline double limit(self, double distance) noexcept nogil:
        """No greater entry has a `bound` within this distance."""
        if not self.step:
            return distance
        cdef double length = sqrt(distance / self.factor) if self.factor else distance
        length = length * self.scale + self.error * (1 + 1e-3)
        return length * length

    cdef int measure(
        self, Py_ssize_t i, vector[int32_t]& partners, vector[double]& out
    ) except -1 nogil:
        """The distances from a source to its partners. Both lists are padded to whole groups."""
        cdef vector[double] widened
        cdef const double* x = <const double*>&self.sources[i, 0]
        cdef const unsigned char* rows = &self.targets[0, 0]
        cdef size_t t, group
        if self.sources.shape[1] == 4 * self.d:
            widened.assign(<const float*>x, <const float*>x + self.d)
            x = widened.data()
        partners.resize((partners.size() + GROUP - 1) // GROUP * GROUP)
        out.resize(partners.size())
        for group in range(partners.size() // GROUP):
            t = group * GROUP
            if self.targets.shape[1] == 4 * self.d:
                paired_squares(x, <const float*>rows, self.d, &partners[t], &out[t])
            else:
                paired_squares(x, <const double*>rows, self.d, &partners[t], &out[t])
        for t in range(out.size()):
            out[t] = out[t] * self.factor if self.factor else sqrt(out[t])
        return 0

    def correct(
        self, const double[:, ::1] tile, Py_ssize_t start, double k, const double[::1] weights,
        double[::1] kth,
    ):
        """Turn the k-th entry of each row of a tile into its source's k-th distance.

        Only targets within twice the error of that entry can change places with it.
        """
        cdef vector[int32_t] close
        cdef vector[double] distances
        cdef vector[Neighbour] items
        cdef Py_ssize_t i, j
        cdef double low, high, left
        with nogil:
            for i in range(tile.shape[0]):
                low = max(sqrt(kth[i]) - 2 * self.error, 0.0) ** 2
                high = (sqrt(kth[i]) + 2 * self.error) ** 2
                left = k - weight_below(&tile[i, 0], &weights[0], tile.shape[1], low)
                close.clear()
                for j in range(tile.shape[1]):
                    if (tile[i, j] >= low) & (tile[i, j] <= high):
                        close.push_back(j)
                items.resize(close.size())
                self.measure(start + i, close, distances)
                for j in range(<Py_ssize_t>items.size()):
                    items[j].distance, items[j].weight = distances[j], weights[close[j]]
                j = keep_nearest(items.data(), items.size(), max(left, DBL_MIN))
                kth[i] = items[j - 1].distance
