# The search among many centers: group by group, through byte codes. Part of dense_kmeans.pyx.

cdef extern from "kmeans/codes.hpp" namespace "codes" nogil:
    enum: PANEL, ROWS, HALF_SQUARE

    cdef cppclass Shape:
        Py_ssize_t n_chunks, chunk_words
        Py_ssize_t size()

    void project(const int32_t**, Py_ssize_t, const int32_t*, Py_ssize_t, float, float*)
    void encode(const float*, double, const Shape&, int32_t*)
    void place(const int32_t*, const Shape&, int32_t*)
    void bound_panel(const int32_t**, const int32_t*, const Shape&, float*, float*)
    float least_of(const float*, Py_ssize_t)
    float least_beyond(const float*, float)
    uint64_t within(const float*, Py_ssize_t, float)
    void loosen(float*, const float*, Py_ssize_t)
    int32_t dot(const int32_t*, const int32_t*, Py_ssize_t)

cdef enum:
    TILE = 384  # rows whose codes stay in the cache while all panels pass
    CHUNK = 384  # the most columns to a 16-bit sum; more would need coarser bytes

PANEL_CENTERS, CHUNK_COLUMNS = PANEL, CHUNK
# An upper bound that says nothing. Only the lower bound of a lane without a center exceeds it.
cdef float FARTHEST = 1e37


@cython.final
cdef class Encoder:
    """Quantizes points and makes their codes, along `directions` if there are any.

    Those are int16 rows, a multiple of `PANEL_CENTERS` in number and of even length. None may be
    longer than a quantized point. Times `factor`, they must lengthen no vector.
    """

    cdef object owner
    cdef Quantizer quantizer
    cdef double gap_width
    cdef Py_ssize_t pairs, width
    cdef Shape shape
    cdef int32_t[::1] directions
    cdef float factor

    def __init__(self, quantizer, directions=None, float factor=0):
        self.owner, self.quantizer, self.factor = quantizer, quantizer_of(quantizer), factor
        self.gap_width = quantizer.gap_width * self.quantizer.scale - FLOAT_SLACK
        self.pairs = (len(quantizer.origin) + 1) // 2
        self.width = 2 * self.pairs
        if directions is not None:
            self.width = len(directions)
            panels = directions.view(np.int32).reshape(-1, PANEL, self.pairs).swapaxes(1, 2)
            self.directions = aligned_words(panels.size, False)
            np.asarray(self.directions)[:] = panels.ravel()
        self.shape.n_chunks = (self.width + CHUNK - 1) // CHUNK
        self.shape.chunk_words = 4 * ((self.width - 1) // (16 * self.shape.n_chunks) + 1)

    @property
    def code_words(self):
        return self.shape.size()


@cython.final
cdef class Encoded:
    """Points, both quantized and as codes. `errors` bound their rounding, in steps."""

    cdef Encoder encoder
    cdef int32_t[::1] words, codes
    cdef double[::1] squares
    cdef float[::1] errors
    cdef uint8_t[::1] moved

    def __init__(self, Encoder encoder, Py_ssize_t count):
        self.encoder = encoder
        self.words = aligned_words(count * encoder.pairs + LANES, False)
        self.codes = aligned_words(count * encoder.shape.size(), False)
        self.squares, self.errors = np.empty(count), np.empty(count, np.float32)
        self.moved = np.empty(count, np.uint8)

    cdef inline int32_t* point(self, Py_ssize_t at) noexcept nogil:
        return &self.words[at * self.encoder.pairs]

    cdef inline void fetch(self, Py_ssize_t at) noexcept nogil:
        cdef Py_ssize_t word
        for word in range(0, self.encoder.pairs, 16):
            prefetch(self.point(at) + word)

    cdef inline int32_t* code(self, Py_ssize_t at) noexcept nogil:
        return &self.codes[at * self.encoder.shape.size()]

    cdef int write(
        self, Matrix matrix, Py_ssize_t first, Py_ssize_t count, Py_ssize_t to
    ) except -1 nogil:
        """Encode `count` rows from the `first` on, as the points from `to` on."""
        cdef Py_ssize_t at, r, j, width = self.encoder.width
        cdef const int32_t* rows[ROWS]
        cdef const int16_t* columns
        cdef vector[float] heads
        heads.resize(ROWS * width + 4 * self.encoder.shape.size())
        matrix.values = <const char*>matrix.values + first * matrix.n_columns * (
            4 if matrix.single else 8
        )
        matrix.factors, matrix.n_rows = matrix.factors + first if matrix.factors else NULL, count
        cdef float error = FLOAT_SLACK + write_rows(
            matrix, self.encoder.quantizer, self.point(to), &self.squares[to], &self.moved[to]
        )
        # The last of the heads is followed by zeros, as a code with spare columns needs.
        cdef float* head = &heads[ROWS * width]
        for at in range(count):
            if self.encoder.factor and at % ROWS == 0:
                for r in range(ROWS):
                    rows[r] = self.point(to + min(at + r, count - 1))
                project(
                    rows, self.encoder.pairs, &self.encoder.directions[0], width,
                    self.encoder.factor, heads.data(),
                )
            if self.encoder.factor:
                memcpy(head, &heads[at % ROWS * width], 4 * width)
            else:
                columns = <const int16_t*>self.point(to + at)
                for j in range(width):
                    head[j] = columns[j]
            encode(head, self.squares[to + at], self.encoder.shape, self.code(to + at))
            self.errors[to + at] = error
        return 0


cdef struct Candidate:
    # A center, bounds on its distance in steps, and its float64 square or, until needed, -1.
    int32_t center
    float lower, upper
    double square


cdef struct Tile:
    # `count` rows from the `first` on, which are the encoded ones from `at` on.
    Py_ssize_t first, count, at
    Candidate nearest[TILE]
    float* bounds  # by row and group
    int32_t* due  # for each group, the rows that must be compared with it
    int32_t* n_due


@cython.final
cdef class GroupedAssignment(Assignment):
    """As in Ding et al. (2015), "Yinyang k-means", a row has a lower bound for each group.

    It bounds the distance to all of the group's centers but the row's own, and falls by their
    largest drift. A group that may hold a nearer center meets three filters, each for the centers
    that the last one left: codes, quantized points, and float64.

    ``arrange(centers)`` orders them so that each run of `group_size` lies close together. Unless
    `is_kept`, nothing is stored for the rows, and each pass starts afresh.
    """

    cdef Encoder encoder
    cdef Encoded rows, points
    cdef object arrange
    cdef Py_ssize_t group_panels, n_panels, n_groups, stride
    cdef int32_t[::1] members, places, panels
    cdef float[::1] bounds, uppers, moves, drifts
    cdef float error
    cdef bint is_kept, is_fresh, is_encoded

    def __init__(
        self, WeightedRows data, Encoder encoder, Py_ssize_t n_centers, Py_ssize_t group_size,
        arrange, bint is_kept,
    ):
        Assignment.__init__(self, data)
        self.encoder, self.arrange, self.is_kept = encoder, arrange, is_kept
        self.group_panels, self.n_panels = group_size // PANEL, (n_centers + PANEL - 1) // PANEL
        self.n_groups = (n_centers + group_size - 1) // group_size
        self.stride = (self.n_groups + LANES - 1) // LANES * LANES
        self.points = Encoded(encoder, n_centers)
        self.panels = aligned_words(self.n_panels * PANEL * encoder.shape.size())
        panels = np.asarray(self.panels).view(np.float32).reshape(self.n_panels, -1, PANEL)
        panels[:, HALF_SQUARE] = INFINITY  # for the lanes without a center
        if is_kept:
            self.rows = Encoded(encoder, data.n_rows)
            self.bounds = new_labels(data.n_rows * self.stride).view(np.float32)
            self.uppers = np.empty(data.n_rows, np.float32)

    def set_centers(self, const double[:, ::1] centers):
        self.is_encoded = self.is_kept and self.centers is not None
        self.is_fresh = not (self.is_encoded and self._measure_drifts(centers))
        self.centers = Centers(self.data, centers)
        if self.is_fresh:
            order = self.arrange(np.asarray(centers))
            self.members, self.places = order.astype(np.int32), order.argsort().astype(np.int32)
        size = max(PANEL, (1 << 17) // centers.shape[1])
        parallel_map(self._encode_centers, spans(centers.shape[0], size))
        self.error = np.max(self.points.errors)

    cdef bint _measure_drifts(self, const double[:, ::1] centers) except -1:
        """Return whether the groups still hold, as they do not after a new start."""
        moves = center_moves(self.centers.exact, centers, self.encoder.quantizer.scale)
        self.moves = np.minimum(moves * 1.000001 + 1e-30, 1e30).astype(np.float32)
        drifts = np.zeros(self.stride * self.group_panels * PANEL, np.float32)
        drifts[self.places] = self.moves
        self.drifts = drifts.reshape(self.stride, -1).max(axis=1)
        return np.median(moves) ** 2 <= np.median(self.points.squares)

    def _encode_centers(self, span):
        cdef Py_ssize_t center, at, start = span.start, stop = span.stop
        with nogil:
            self.points.write(self.centers.matrix(), start, stop - start, start)
            for center in range(start, stop):
                at = self.places[center]
                at = (at - at % PANEL) * self.encoder.shape.size() + at % PANEL
                place(self.points.code(center), self.encoder.shape, &self.panels[at])

    def update(self, span):
        cdef Py_ssize_t start = span.start, stop = span.stop
        cdef Py_ssize_t end = min(stop * BATCH, self.data.n_rows)
        cdef Encoded rows = self.rows if self.is_kept else Encoded(self.encoder, TILE)
        cdef float[::1] bounds = self.bounds
        if not self.is_kept:
            bounds = np.empty(TILE * self.stride, np.float32)
        cdef int32_t[::1] due = np.empty(self.n_groups * TILE, np.int32)
        cdef int32_t[::1] n_due = np.zeros(self.n_groups, np.int32)
        cdef Tile tile
        tile.first, tile.due, tile.n_due = start * BATCH, &due[0], &n_due[0]
        with nogil:
            memset(&self.changed[start], 0, 8 * (stop - start))
            while tile.first < end:
                tile.count, tile.at = min(TILE, end - tile.first), tile.first * self.is_kept
                tile.bounds = &bounds[tile.at * self.stride]
                if not self.is_encoded:
                    rows.write(self.data.matrix, tile.first, tile.count, tile.at)
                self._search(rows, &tile)
                tile.first += TILE
        return self._count_changes(start, stop)

    cdef void _search(self, Encoded rows, Tile* tile) noexcept nogil:
        cdef Py_ssize_t at, i, group, count = 0
        cdef int32_t unsettled[TILE]
        cdef uint64_t bits
        if self.is_fresh:
            self._start(rows, tile)
        for i in range(tile.count):
            unsettled[count] = i
            count += self.is_fresh or self._loosen(tile, i)
        for at in range(count):
            i = unsettled[at]
            if not self.is_fresh:
                rows.fetch(tile.at + unsettled[min(at + 2, count - 1)])
                tile.nearest[i] = self._measure(rows, tile, i, tile.nearest[i].center)
                if tile.nearest[i].upper == FARTHEST:
                    self._make_exact(tile.first + i, &tile.nearest[i])
            for group in range(0, self.n_groups, 64):
                bits = within(
                    tile.bounds + i * self.stride + group, self.stride - group,
                    tile.nearest[i].upper,
                )
                while bits:
                    self._enlist(tile, i, group + lowest_bit(bits))
                    bits &= bits - 1
        self._sweep(rows, tile, True)
        for i in range(tile.count):
            self._relabel(tile.first + i, tile.nearest[i].center)
            if self.is_kept:
                self.uppers[tile.first + i] = tile.nearest[i].upper

    cdef inline void _enlist(self, Tile* tile, Py_ssize_t i, Py_ssize_t group) noexcept nogil:
        tile.due[group * TILE + tile.n_due[group]] = i
        tile.n_due[group] += 1

    cdef void _start(self, Encoded rows, Tile* tile) noexcept nogil:
        """Bound every group by codes alone, then search each row's most promising one."""
        cdef Py_ssize_t i, group
        cdef float* bounds
        cdef float lowest
        for i in range(tile.count):
            tile.nearest[i] = Candidate(-1, 0, FARTHEST, -1)
            for group in range(self.n_groups):
                self._enlist(tile, i, group)
            for group in range(self.n_groups, self.stride):
                tile.bounds[i * self.stride + group] = INFINITY
        self._sweep(rows, tile, False)
        for i in range(tile.count):
            bounds, group = tile.bounds + i * self.stride, 0
            lowest = least_of(bounds, self.stride)
            while bounds[group] > lowest:
                group += 1
            self._enlist(tile, i, group)
        self._sweep(rows, tile, True)

    cdef inline bint _loosen(self, Tile* tile, Py_ssize_t i) noexcept nogil:
        """Allow for the centers' drift, and return whether the row's label is now in doubt."""
        cdef int32_t own = self.labels[tile.first + i]
        cdef float upper = (self.uppers[tile.first + i] + self.moves[own]) * 1.000001
        tile.nearest[i] = Candidate(own, 0, upper, -1)
        loosen(tile.bounds + i * self.stride, &self.drifts[0], self.stride)
        return least_of(tile.bounds + i * self.stride, self.stride) <= upper

    cdef void _sweep(self, Encoded rows, Tile* tile, bint compare) noexcept nogil:
        """Renew the bounds that are due and, if `compare`, try the centers that codes leave."""
        cdef Py_ssize_t group, panel, at, r, i, count, size = self.encoder.shape.size()
        cdef const int32_t* due
        cdef const int32_t* codes[ROWS]
        cdef float halves[ROWS * PANEL]
        cdef float lowest[ROWS]
        cdef float* bound
        cdef float lower
        for group in range(self.n_groups):
            due, count = tile.due + group * TILE, tile.n_due[group]
            tile.n_due[group] = 0
            for at in range(count):
                tile.bounds[due[at] * self.stride + group] = INFINITY
            panel = group * self.group_panels
            for panel in range(panel, min(panel + self.group_panels, self.n_panels)):
                at = 0
                while at < count:
                    for r in range(ROWS):
                        codes[r] = rows.code(tile.at + due[min(at + r, count - 1)])
                    bound_panel(
                        codes, &self.panels[panel * PANEL * size], self.encoder.shape, halves,
                        lowest,
                    )
                    for r in range(min(<Py_ssize_t>ROWS, count - at)):
                        i = due[at + r]
                        lower = self._lower(rows, tile.at + i, lowest[r])
                        if compare and lower <= tile.nearest[i].upper:
                            lower = self._compare(rows, tile, i, panel, halves + r * PANEL)
                        bound = tile.bounds + i * self.stride + group
                        bound[0] = min(bound[0], lower)
                    at += ROWS

    cdef inline float _lower(self, Encoded rows, Py_ssize_t at, float half) noexcept nogil:
        """A bound on the true distance, from one on half the square between quantized points."""
        return sqrtf(half + fabsf(half)) - rows.errors[at] - self.error

    cdef float _compare(
        self, Encoded rows, Tile* tile, Py_ssize_t i, Py_ssize_t panel, float* halves
    ) noexcept nogil:
        """Try the centers of a panel that codes leave, and return the bound on the others."""
        cdef const int32_t* members = &self.members[panel * PANEL]
        cdef Py_ssize_t lane
        if tile.nearest[i].center < 0:
            lane = lowest_bit(within(halves, PANEL, least_of(halves, PANEL)))
            self._challenge(rows, tile, i, members[lane])
        cdef float reach = min(tile.nearest[i].upper + rows.errors[tile.at + i] + self.error, 1e18)
        cdef uint64_t bits = within(halves, PANEL, 0.500001 * reach * reach)
        cdef float half = least_beyond(halves, 0.500001 * reach * reach)
        while bits:
            lane, bits = lowest_bit(bits), bits & (bits - 1)
            self._challenge(rows, tile, i, members[lane])
        return self._lower(rows, tile.at + i, half)

    cdef inline void _challenge(
        self, Encoded rows, Tile* tile, Py_ssize_t i, int32_t center
    ) noexcept nogil:
        """Keep the nearer of this center and the row's best. The other lowers its group's bound."""
        cdef Candidate* best = &tile.nearest[i]
        if center == best.center:
            return
        cdef Candidate other = self._measure(rows, tile, i, center)
        cdef bint wins = best.center < 0 or other.upper < best.lower
        if not wins and other.lower <= best.upper:
            self._make_exact(tile.first + i, best)
            self._make_exact(tile.first + i, &other)
            wins = other.square < best.square
            wins |= other.square == best.square and center < best.center
        if wins:
            best[0], other = other, best[0]
        cdef float* bound = tile.bounds + i * self.stride
        if other.center >= 0:
            bound += <uint32_t>self.places[other.center] // <uint32_t>(self.group_panels * PANEL)
            bound[0] = min(bound[0], other.lower)

    cdef inline Candidate _measure(
        self, Encoded rows, const Tile* tile, Py_ssize_t i, int32_t center
    ) noexcept nogil:
        cdef Py_ssize_t at = tile.at + i
        cdef double product = dot(rows.point(at), self.points.point(center), self.encoder.pairs)
        cdef float distance = sqrtf(rows.squares[at] + self.points.squares[center] - 2 * product)
        cdef float error = rows.errors[at] + self.error, upper = distance + error
        if rows.moved[at] or self.points.moved[center] or upper >= self.encoder.gap_width:
            upper = FARTHEST
        return Candidate(center, distance - error, upper, -1)

    cdef void _make_exact(self, Py_ssize_t row, Candidate* candidate) noexcept nogil:
        if candidate.square >= 0:
            return
        candidate.square = squared_distance(
            self.data.matrix, row, &self.centers.exact[candidate.center, 0]
        )
        cdef double distance = sqrt(candidate.square) * self.encoder.quantizer.scale
        candidate.lower = min(distance * 0.999999 - FLOAT_SLACK, 1e30)
        candidate.upper = min(distance * 1.000001 + FLOAT_SLACK, <double>FARTHEST)
