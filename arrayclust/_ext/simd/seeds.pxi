# Each row's float64 squared distance to its nearest seed, for k-means++.
#
# The sketch only rules out the rows that a candidate cannot bring closer, so the draws are those
# of the plain algorithm.


@cython.final
cdef class Seeds:
    """Per round: `propose` candidates, `try_out` all spans, then `accept` one on all spans."""

    cdef Points points
    cdef Centres candidates
    cdef double[::1] closest, masses
    cdef int32_t[::1] reach
    cdef uint64_t[:, ::1] improved
    cdef bint is_empty

    def __init__(self, Points points):
        cdef Py_ssize_t index
        self.points, self.is_empty = points, True
        # With no seed yet, rows are drawn by weight alone.
        self.closest = np.ones(points.n_rows)
        self.masses = np.empty(points.n_batches)
        if points.sketched:
            self.reach = np.zeros(points.n_batches * BATCH, np.int32)
        for index in range(points.n_batches):
            self._weigh(index)

    cdef inline double _mass(self, Py_ssize_t row) noexcept nogil:
        return self.closest[row] * self.points.weight(row)

    cdef void _weigh(self, Py_ssize_t index) noexcept nogil:
        cdef Py_ssize_t row
        cdef double parts[4]
        parts[:] = [0, 0, 0, 0]
        for row in range(index * BATCH, min((index + 1) * BATCH, self.points.n_rows)):
            parts[row & 3] += self._mass(row)
        self.masses[index] = (parts[0] + parts[1]) + (parts[2] + parts[3])

    def mass(self):
        cdef Py_ssize_t index
        cdef double total = 0
        for index in range(self.points.n_batches):
            total += self.masses[index]
        return total

    def draw(self, const double[::1] targets):
        """For each target, the first row at which the running mass exceeds it."""
        found = np.empty(targets.shape[0], np.intp)
        cdef Py_ssize_t[::1] rows = found
        cdef Py_ssize_t at, index, row, batch = 0
        cdef double left
        for at in range(targets.shape[0]):
            # If rounding carries a target past the end, it lands on the last row with any mass.
            left = targets[at]
            for index in range(self.points.n_batches):
                if self.masses[index] > 0:
                    batch = index
                    if left < self.masses[index]:
                        break
                    left -= self.masses[index]
            else:
                left = INFINITY
            rows[at] = 0
            for row in range(batch * BATCH, min((batch + 1) * BATCH, self.points.n_rows)):
                if self._mass(row) > 0:
                    rows[at] = row
                    left -= self._mass(row)
                    if left < 0:
                        break
        return found

    def propose(self, const double[:, ::1] candidates, bint is_first):
        self.candidates, self.is_empty = Centres(self.points, candidates), is_first
        self.improved = np.empty((self.points.n_batches, self.candidates.padded), np.uint64)

    def try_out(self, span):
        """By how much each candidate would lower the mass of these batches."""
        cdef Py_ssize_t index, candidate, row, start = span.start, stop = span.stop
        cdef Table table = self.points.table
        cdef bint filtered = self.points.sketched
        cdef int32_t[::1] scratch = self._scratch()
        cdef const double* exact
        cdef uint64_t* hits
        cdef uint64_t bits
        cdef double gain, saved
        result = np.zeros(self.candidates.count)
        cdef double[::1] gains = result
        with nogil:
            for index in range(start, stop):
                if filtered:
                    self._find_hits(index, &scratch[0])
                else:
                    memset(&self.improved[index, 0], 0xff, 8 * self.candidates.padded)
                hits = &self.improved[index, 0]
                for candidate in range(self.candidates.count):
                    bits = hits[candidate] & self.points.rows_of(index)
                    exact, gain = &self.candidates.exact[candidate, 0], 0
                    while bits:
                        row, bits = index * BATCH + lowest_bit(bits), bits & (bits - 1)
                        saved = self.closest[row] - squared_distance(table, row, exact)
                        gain += max(saved, 0) * self.points.weight(row)
                    gains[candidate] += gain
        return result

    cdef inline void _find_hits(self, Py_ssize_t index, int32_t* scratch) noexcept nogil:
        within_reach(
            self.points.batch(index, scratch), BATCH, self.candidates.panel,
            &self.reach[index * BATCH], &self.improved[index, 0],
        )

    cdef int32_t[::1] _scratch(self):
        return aligned_words(self.points.n_lines * BATCH) if self.points.sketched else None

    def accept(self, Py_ssize_t candidate, span):
        """Make a seed of a candidate that was tried out, or of the very first one."""
        cdef Py_ssize_t index, lane, row, start = span.start, stop = span.stop
        cdef Table table = self.points.table
        cdef int32_t[::1] scratch = self._scratch()
        cdef const double* exact = &self.candidates.exact[candidate, 0]
        cdef const int32_t* half_norms = NULL
        # No later candidate can have a larger rounding error than this.
        cdef double distance, error = 0.5 * sqrt(self.points.n_columns) + FLOAT_SLACK
        cdef uint64_t bits
        with nogil:
            for index in range(start, stop):
                bits = self.points.rows_of(index)
                if not self.is_empty:
                    bits &= self.improved[index, candidate]
                if not bits:
                    continue
                if self.points.sketched:
                    half_norms = self.points.batch(index, &scratch[0])
                    half_norms += (self.points.n_lines - 2) * BATCH
                while bits:
                    lane, bits = lowest_bit(bits), bits & (bits - 1)
                    row = index * BATCH + lane
                    distance = squared_distance(table, row, exact)
                    if not self.is_empty:
                        distance = min(distance, self.closest[row])
                    self.closest[row] = distance
                    if half_norms:
                        distance = sqrt(distance) * self.points.scale + error
                        distance += (<const float*>half_norms)[BATCH + lane]
                        self.reach[row] = reach_of(distance, half_norms[lane])
                self._weigh(index)
