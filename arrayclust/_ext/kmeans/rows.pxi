# Weighted rows and centers, in float64 and quantized. Part of dense_kmeans.pyx.

BATCH_ROWS, NARROW_COLUMNS = BATCH, NARROW
# Covers the float32 arithmetic on bounds, which are below 2 * RADIUS.
cdef double FLOAT_SLACK = 0.05


cdef int32_t[::1] aligned_words(Py_ssize_t count, bint zeroed=True):
    """Words that start on a cache line or, if they are many, fill huge pages."""
    # NumPy asks for huge pages from 4 MiB on. Faulting small ones in costs as much as ten passes.
    cdef size_t boundary = 1 << 21 if count >= 1 << 17 else 64
    cdef int32_t[::1] words = (np.zeros if zeroed else np.empty)(count + boundary // 2, np.int32)
    cdef Py_ssize_t start = (boundary - <size_t>&words[0] % boundary) % boundary // 4
    return words[start:start + count]


def new_labels(Py_ssize_t count):
    return np.asarray(aligned_words(count, False))


cdef inline int32_t threshold_of(double distance, int32_t half_norm) noexcept nogil:
    """The highest score of a center that is within `distance` steps of a quantized row."""
    cdef double score = 0.5 * distance * distance + 1 - half_norm
    return <int32_t>(score if score < INT32_MAX else INT32_MAX)


@cython.final
cdef class WeightedRows:
    """Weighted rows, each times its factor, in batches that a `quantizer` turns into panels."""

    cdef Matrix matrix
    cdef const double* weights
    cdef object owners
    cdef readonly Py_ssize_t n_rows, n_columns, n_batches, n_lines
    cdef Quantizer quantizer
    cdef double gap_width
    cdef int32_t[::1] stored
    cdef bint is_quantized, is_stored

    def __init__(self, X, const double[::1] weights, const double[::1] factors, quantizer=None):
        self.matrix = matrix_of(X)
        self.matrix.factors = <const double*>NULL if factors is None else &factors[0]
        self.weights = <const double*>NULL if weights is None else &weights[0]
        self.owners = X, weights, factors, quantizer
        self.n_rows, self.n_columns = X.shape
        self.n_batches = (self.n_rows + BATCH - 1) // BATCH
        self.n_lines = (self.n_columns + 1) // 2 + 2
        self.is_quantized = quantizer is not None
        if self.is_quantized:
            self.quantizer, self.gap_width = quantizer_of(quantizer), quantizer.gap_width

    def store(self, list batch_spans):
        """Keep the panels, which each pass would otherwise make anew."""
        self.stored = aligned_words(self.n_batches * self.n_lines * BATCH, False)
        parallel_map(self._store_batches, batch_spans)
        self.is_stored = True

    def _store_batches(self, span):
        cdef Py_ssize_t index, start = span.start, stop = span.stop
        with nogil:
            for index in range(start, stop):
                self.batch(index, &self.stored[index * self.n_lines * BATCH])

    cdef inline const int32_t* batch(self, Py_ssize_t index, int32_t* scratch) noexcept nogil:
        if self.is_stored:
            return &self.stored[index * self.n_lines * BATCH]
        cdef uint64_t moved = write_batch(self.matrix, index * BATCH, self.quantizer, scratch)
        cdef float* errors = <float*>scratch + (self.n_lines - 1) * BATCH
        # A row that is moved has no upper bounds, and must be compared with every center.
        while moved:
            errors[lowest_bit(moved)], moved = INFINITY, moved & (moved - 1)
        return scratch

    cdef inline const int32_t* after(self, Py_ssize_t index) noexcept nogil:
        """What is worth fetching while a batch is scored."""
        index = min(index + 1, self.n_batches - 1)
        if self.is_stored:
            return &self.stored[index * self.n_lines * BATCH]
        index *= BATCH * self.n_columns * (1 if self.matrix.single else 2)
        return <const int32_t*>self.matrix.values + index

    cdef inline uint64_t rows_of(self, Py_ssize_t index) noexcept nogil:
        """A bit for each row of a batch; the last batch may be short."""
        return ~(<uint64_t>0) >> max(0, (index + 1) * BATCH - self.n_rows)

    cdef inline bint pays_to_transpose(self, Py_ssize_t n_distances) noexcept nogil:
        """Whether to measure as a `NarrowBatch` one of which so many distances are wanted."""
        return self.n_columns <= NARROW and n_distances * LANES >= 32 * (self.n_columns + 6)

    cdef inline double value(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef Py_ssize_t at = row * self.n_columns + column
        cdef double factor = self.matrix.factors[row] if self.matrix.factors else 1
        if self.matrix.single:
            return (<const float*>self.matrix.values)[at] * factor
        return (<const double*>self.matrix.values)[at] * factor

    cdef inline double weight(self, Py_ssize_t row) noexcept nogil:
        return self.weights[row] if self.weights else 1


@cython.final
cdef class Centers:
    """Centers in float64 and, if the rows are, quantized. Those `moved` give only lower bounds."""

    cdef const double[:, ::1] exact
    cdef Py_ssize_t count, padded
    cdef CenterPanel panel
    cdef int32_t[::1] words
    cdef uint8_t[::1] moved
    cdef bint any_moved

    def __init__(self, WeightedRows data, const double[:, ::1] exact):
        if exact.shape[1] != data.n_columns:
            raise ValueError("The centers and the rows differ in their number of columns.")
        self.exact, self.count = exact, exact.shape[0]
        self.padded = (self.count + GROUP - 1) // GROUP * GROUP
        if data.is_quantized:
            self._quantize(data.quantizer, data.n_lines - 2)

    cdef inline Matrix matrix(self) noexcept nogil:
        return matrix_at(&self.exact[0, 0], self.count, self.exact.shape[1], False)

    cdef _quantize(self, const Quantizer& quantizer, Py_ssize_t pairs):
        cdef vector[int32_t] rows = vector[int32_t](self.count * pairs)
        cdef vector[double] squares = vector[double](self.count)
        cdef Py_ssize_t center, pair
        cdef uint32_t* column
        cdef uint32_t both
        self.words = np.zeros(self.padded * (pairs + 1), np.int32)
        self.moved = np.zeros(self.padded, np.uint8)
        self.panel.words, self.panel.pairs, self.panel.n_centers = &self.words[0], pairs, self.count
        with nogil:
            self.panel.error = FLOAT_SLACK + write_rows(
                self.matrix(), quantizer, rows.data(), squares.data(), &self.moved[0]
            )
            for center in range(self.padded):
                column = <uint32_t*>&self.words[(center - center % GROUP) * (pairs + 1)]
                column += center % GROUP
                if center >= self.count:  # padding scores higher than any center
                    column[0] = <uint32_t>(1.5 * RADIUS * RADIUS) + 1
                    continue
                column[0] = <uint32_t>(squares[center] / 2)
                self.any_moved |= self.moved[center]
                for pair in range(pairs):
                    both = rows[center * pairs + pair]
                    column[(pair + 1) * GROUP] = (-both & 0xffffU) | -(both >> 16) << 16


cdef center_moves(const double[:, ::1] old, const double[:, ::1] new, double scale):
    """How far each center moved, times `scale`."""
    result = np.empty(new.shape[0])
    cdef double[::1] moves = result
    cdef Matrix matrix = matrix_at(&new[0, 0], new.shape[0], new.shape[1], False)
    cdef Py_ssize_t center
    for center in range(new.shape[0]):
        moves[center] = sqrt(squared_distance(matrix, center, &old[center, 0])) * scale
    return result


cdef class Assignment:
    """The nearest center of every row.

    Subclasses have `set_centers`, and then for every span of batches `update`, which brings their
    labels up to date and returns how many changed.
    """

    cdef WeightedRows data
    cdef Centers centers
    cdef int32_t[::1] labels, previous
    cdef uint64_t[::1] changed

    def __init__(self, WeightedRows data):
        self.data = data
        self.labels = aligned_words(data.n_batches * BATCH)
        self.previous = aligned_words(data.n_batches * BATCH, False)
        self.changed = np.zeros(data.n_batches, np.uint64)

    def current_labels(self):
        return np.asarray(self.labels)[:self.data.n_rows]

    def inertia(self, span):
        """The weighted squared distances of these batches' rows from their centers."""
        cdef Py_ssize_t row, start = span.start * BATCH
        cdef Py_ssize_t stop = min(span.stop * BATCH, self.data.n_rows)
        cdef const double[:, ::1] centers = self.centers.exact
        cdef Matrix matrix = self.data.matrix
        cdef double weight, total = 0
        with nogil:
            for row in range(start, stop):
                weight = self.data.weight(row)
                if weight:
                    total += weight * squared_distance(matrix, row, &centers[self.labels[row], 0])
        return total

    @cython.final
    cdef inline void _relabel(self, Py_ssize_t row, int32_t label) noexcept nogil:
        cdef int32_t old = self.labels[row]
        self.changed[row // BATCH] |= <uint64_t>(label != old) << row % BATCH
        self.previous[row], self.labels[row] = old, label

    @cython.final
    cdef Py_ssize_t _count_changes(self, Py_ssize_t start, Py_ssize_t stop) noexcept:
        cdef Py_ssize_t index, count = 0
        for index in range(start, stop):
            count += count_bits(self.changed[index])
        return count
