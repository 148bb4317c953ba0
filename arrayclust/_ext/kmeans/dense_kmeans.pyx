"""The passes of k-means over dense rows.

`Lloyd.step` is one iteration: an `Assignment` finds the nearest centers, and `Moments` sums each
cluster. Rows of few columns take the way of boxes.pxi instead.
"""

cimport cython
from cython cimport view
from libc.math cimport INFINITY, fabs, fabsf, sqrt, sqrtf
from libc.stdint cimport INT32_MAX, int16_t, int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from arrayclust._ext.core.bits cimport count_bits, lowest_bit, prefetch
from arrayclust._ext.distances.matrix cimport (
    Matrix, add_deviation, matrix_at, matrix_of, squared_distance,
)
from arrayclust._ext.distances.quantized cimport (
    RADIUS, Quantizer, most_error, quantizer_of, write_rows,
)

from functools import partial

import numpy as np

from arrayclust._core.threads import parallel_map, spans, thread_count


cdef extern from "kmeans/dense_kmeans.hpp" namespace "kmeans" nogil:
    enum: LANES, BATCH, GROUP, NARROW

    cdef cppclass CenterPanel:
        const int32_t* words
        Py_ssize_t n_centers, pairs
        float error

    cdef cppclass NarrowBatch:
        void read(const Matrix&, Py_ssize_t)
        void write_squares(const double*, double*)
        uint64_t write_nearest(const double*, Py_ssize_t, int32_t*)

    uint64_t write_batch "quantization::write_panel<kmeans::BATCH, false>"(
        const Matrix&, Py_ssize_t, const Quantizer&, int32_t*
    )
    double weighted_sum(const double*, const double*, Py_ssize_t, Py_ssize_t)
    void nearest_two(
        const int32_t*, Py_ssize_t, const CenterPanel&, const int32_t*, int32_t*, float*, float*
    )
    void within_thresholds(
        const int32_t*, Py_ssize_t, const CenterPanel&, const int32_t*, const int32_t*, uint64_t*
    )
    uint64_t not_positive(const float*)
    void subtract_drifts(float*, const int32_t*, const float*, Py_ssize_t)
    uint64_t unequal(const int32_t*, const int32_t*)
    void pack_lanes(const int32_t*, Py_ssize_t, unsigned, Py_ssize_t, int32_t*, Py_ssize_t)
    bint has_many_hits(const uint64_t*, Py_ssize_t, uint64_t, Py_ssize_t)
    void recheck_in_lanes(
        const Matrix&, const Py_ssize_t*, Py_ssize_t, const double*, Py_ssize_t, const uint64_t*,
        double*, double*, int32_t*,
    )

include "rows.pxi"
include "boxes.pxi"
include "seeding.pxi"
include "groups.pxi"
include "few_rows.pxi"

cdef enum:
    QUEUE_STRIDE = BATCH + LANES
    ENTRIES = 1024
    PREFETCH_AHEAD = 12

cdef double MOST_CANCELLATION = 1e4


@cython.final
cdef class Lloyd:
    """Labels, bounds and moments, which carry over from one set of centers to the next."""

    cdef readonly WeightedRows data
    cdef readonly Py_ssize_t n_centers
    cdef Assignment assignment
    cdef Moments moments
    cdef list batches
    cdef bytes last_centers

    def __init__(self, Assignment assignment, Py_ssize_t n_centers, list batches):
        self.assignment, self.n_centers, self.batches = assignment, n_centers, batches
        self.data = assignment.data

    cdef Py_ssize_t _assign(self, centers) except -1:
        """Bring the labels up to date, and return how many changed."""
        # Labels are often asked for right after a step or a score.
        key = centers.tobytes()
        if key == self.last_centers:
            return 0
        self.last_centers = key
        self.assignment.set_centers(np.frombuffer(key).reshape(centers.shape))
        return sum(parallel_map(self.assignment.update, self.batches))

    def step(self, centers):
        """Each cluster's weight, offset and scatter."""
        cdef Py_ssize_t n_changed = self._assign(centers), n_rows = self.data.n_rows
        if self.moments is None:
            self.moments, n_changed = Moments(self.assignment), n_rows
        if 3 * n_changed > n_rows:
            self.moments.discard()
            self._update_moments(self.moments.recount, n_rows)
        elif n_changed:
            self._update_moments(self.moments.follow, 4 * n_changed)
        sums = np.empty(self.n_centers), np.empty(centers.shape), np.empty(self.n_centers)
        while self.moments.about_centers(*sums):
            self._update_moments(self.moments.recount, n_rows)
        return sums

    @property
    def has_stepped(self):
        return self.moments is not None

    def labels(self, centers):
        """Each row's nearest center. Unless this `has_stepped`, it must not be used again."""
        if self.moments is None:
            self._assign(centers)
            return self.assignment.current_labels()
        self.step(centers)
        return self.assignment.current_labels().copy()

    def inertia(self, centers, list batch_spans):
        """The weighted squared distances to the nearest centers, added up span by span."""
        self.moments = None  # they will no longer match the labels
        self._assign(centers)
        return sum(parallel_map(self.assignment.inertia, batch_spans))

    cdef _update_moments(self, kernel, Py_ssize_t n_entries):
        cdef Py_ssize_t row_cost = self.data.n_columns + 16
        cdef Py_ssize_t n_parts = 1 + n_entries * row_cost // (1 << 19)
        n_parts = min(n_parts, thread_count())
        clusters = spans(self.n_centers, (self.n_centers + n_parts - 1) // n_parts)
        # In pieces, so that Ctrl-C is heard.
        for batches in spans(self.data.n_batches, (1 << 27) // BATCH // row_cost):
            parallel_map(partial(kernel, batches), clusters)


cdef struct Queue:
    # Quantized rows from several batches, packed into one.
    int32_t* lines
    Py_ssize_t count
    Py_ssize_t rows[QUEUE_STRIDE]
    float upper[QUEUE_STRIDE]


cdef inline void drop_batch(Queue* queue, Py_ssize_t n_lines) noexcept nogil:
    """Move the rows beyond the first batch to the front."""
    cdef Py_ssize_t line
    cdef int32_t* words = queue.lines
    queue.count = max(0, queue.count - BATCH)
    for line in range(n_lines):
        memcpy(words + line * QUEUE_STRIDE, words + line * QUEUE_STRIDE + BATCH, 4 * LANES)
    memcpy(queue.rows, &queue.rows[BATCH], sizeof(Py_ssize_t) * LANES)
    memcpy(queue.upper, &queue.upper[BATCH], 4 * LANES)


cdef struct Workspace:
    Queue expired
    Queue doubtful
    int32_t* scratch
    const int32_t* ahead
    uint64_t* hits


@cython.final
cdef class HamerlyAssignment(Assignment):
    """As in Hamerly (2010), "Making k-means even faster", a row has two bounds.

    They are an upper bound on the distance to its center and a lower bound on that to any other,
    which the centers' drift loosens. Only their difference is kept, in `bounds`. Rows for which it
    is no longer positive are scored against the quantized centers, and those still in doubt are
    rechecked in float64.
    """

    cdef float[::1] bounds, drifts
    cdef bint is_fresh
    cdef int packing_limit

    def __init__(self, WeightedRows data):
        Assignment.__init__(self, data)
        if data.is_quantized:
            self.bounds = new_labels(data.n_batches * BATCH).view(np.float32)

    def set_centers(self, const double[:, ::1] centers):
        self.is_fresh = self.centers is None or self.centers.count != centers.shape[0]
        if self.data.is_quantized and not self.is_fresh:
            self._measure_drifts(self.centers.exact, centers)
        self.centers = Centers(self.data, centers)
        # In cycles a row. Packing reads every line of a batch, and costs more for each row packed.
        cdef double scoring = 1.5 + centers.shape[0] * (self.data.n_lines + 0.5) / 32
        self.packing_limit = <int>(BATCH * (scoring - self.data.n_lines / 3.0) / (scoring + 10))

    cdef _measure_drifts(self, const double[:, ::1] old, const double[:, ::1] new):
        """A row's bound falls by at most its center's move plus the largest other move."""
        cdef Py_ssize_t center, count = new.shape[0]
        cdef double move, largest = 0, second = 0
        cdef double[::1] moves = center_moves(old, new, self.data.quantizer.scale)
        for center in range(count):
            move = moves[center]
            second, largest = max(second, min(largest, move)), max(largest, move)
        self.drifts = np.zeros(count + 32, np.float32)
        for center in range(count):
            move = moves[center] + (second if moves[center] == largest else largest)
            self.drifts[center] = min(move * 1.000001 + 1e-30, 1e30)

    def update(self, span):
        cdef Py_ssize_t index, start = span.start, stop = span.stop
        cdef Py_ssize_t queue_words = self.data.n_lines * QUEUE_STRIDE
        cdef int32_t[::1] words
        cdef uint64_t[::1] hits
        cdef Workspace work
        if self.data.is_quantized:
            words, hits = aligned_words(3 * queue_words), np.empty(self.centers.padded, np.uint64)
            work.expired.lines, work.doubtful.lines = &words[0], &words[queue_words]
            work.scratch, work.hits = &words[2 * queue_words], &hits[0]
            work.expired.count = work.doubtful.count = 0
        with nogil:
            memset(&self.changed[start], 0, 8 * (stop - start))
            if self.data.is_quantized:
                self._filter(start, stop, &work)
            else:
                for index in range(start, stop):
                    self._compare_batch(index)
        return self._count_changes(start, stop)

    cdef void _compare_batch(self, Py_ssize_t index) noexcept nogil:
        cdef uint64_t present = self.data.rows_of(index), doubtful = present
        cdef Py_ssize_t lane, first = index * BATCH
        cdef int32_t nearest[BATCH]
        cdef const double* centers = &self.centers.exact[0, 0]
        cdef NarrowBatch columns
        if count_bits(present) * LANES >= 128 and self.data.n_columns <= NARROW:
            columns.read(self.data.matrix, first)
            doubtful &= columns.write_nearest(centers, self.centers.count, nearest)
            self._relabel_batch(first, nearest, present & ~doubtful)
        while doubtful:
            lane, doubtful = lowest_bit(doubtful), doubtful & (doubtful - 1)
            self._compare_with_all(first + lane)

    cdef inline void _relabel_batch(
        self, Py_ssize_t first, const int32_t* nearest, uint64_t chosen
    ) noexcept nogil:
        cdef int32_t* labels = &self.labels[first]
        cdef int32_t* previous = &self.previous[first]
        cdef Py_ssize_t lane
        chosen &= unequal(nearest, labels)
        self.changed[first // BATCH] |= chosen
        while chosen:
            lane, chosen = lowest_bit(chosen), chosen & (chosen - 1)
            previous[lane], labels[lane] = labels[lane], nearest[lane]

    cdef void _compare_with_all(self, Py_ssize_t row) noexcept nogil:
        cdef int32_t center, best = 0
        cdef double distance, least = INFINITY
        for center in range(self.centers.count):
            distance = squared_distance(self.data.matrix, row, &self.centers.exact[center, 0])
            best = center if distance < least else best
            least = min(least, distance)
        self._relabel(row, best)

    cdef void _filter(self, Py_ssize_t start, Py_ssize_t stop, Workspace* work) noexcept nogil:
        cdef Py_ssize_t index
        cdef const int32_t* batch
        cdef const float* drifts = <float*>NULL if self.is_fresh else &self.drifts[0]
        cdef float* bounds
        cdef uint64_t due
        for index in range(start, stop):
            due = self.data.rows_of(index)
            if drifts:
                bounds = &self.bounds[index * BATCH]
                subtract_drifts(bounds, &self.labels[index * BATCH], drifts, self.centers.count)
                due &= not_positive(bounds)
                if not due:
                    continue
            batch, work.ahead = self.data.batch(index, work.scratch), self.data.after(index)
            if count_bits(due) > self.packing_limit:
                self._score(batch, BATCH, index * BATCH, NULL, self.data.rows_of(index), work)
            else:
                self._enqueue(&work.expired, batch, BATCH, index * BATCH, NULL, NULL, due, work)
        if work.expired.count:
            self._flush(&work.expired, work)
        if work.doubtful.count:
            self._flush(&work.doubtful, work)

    cdef inline void _enqueue(
        self, Queue* queue, const int32_t* batch, Py_ssize_t stride, Py_ssize_t first,
        const Py_ssize_t* rows, const float* upper, uint64_t chosen, Workspace* work,
    ) noexcept nogil:
        """Queue the `chosen` lanes, which hold `rows` or else the rows from `first` on."""
        cdef Py_ssize_t lane, tile, count
        cdef unsigned bits
        while chosen:
            tile = lowest_bit(chosen) // LANES * LANES
            bits = (chosen >> tile) & ((1 << LANES) - 1)
            chosen ^= <uint64_t>bits << tile
            count = queue.count
            pack_lanes(
                batch + tile, stride, bits, self.data.n_lines, queue.lines + count, QUEUE_STRIDE
            )
            while bits:
                lane, bits = tile + lowest_bit(bits), bits & (bits - 1)
                queue.rows[count] = rows[lane] if rows else first + lane
                if upper:
                    queue.upper[count] = upper[lane]
                    self.data.matrix.prefetch(queue.rows[count])
                count += 1
            queue.count = count
            if count >= BATCH:
                self._flush(queue, work)

    cdef void _flush(self, Queue* queue, Workspace* work) noexcept nogil:
        cdef uint64_t present = ~(<uint64_t>0) >> max(0, BATCH - queue.count)
        if queue == &work.expired:
            self._score(queue.lines, QUEUE_STRIDE, 0, queue.rows, present, work)
        else:
            self._recheck(queue, present, work.hits)
        drop_batch(queue, self.data.n_lines)

    cdef void _score(
        self, const int32_t* batch, Py_ssize_t stride, Py_ssize_t first, const Py_ssize_t* rows,
        uint64_t present, Workspace* work,
    ) noexcept nogil:
        cdef int32_t nearest[BATCH]
        cdef float upper[BATCH]
        cdef float bounds[BATCH]
        cdef Py_ssize_t lane
        cdef uint64_t doubtful, bits
        cdef int32_t labels[BATCH]
        nearest_two(batch, stride, self.centers.panel, work.ahead, nearest, upper, bounds)
        cdef double gap_width = self.data.gap_width * self.data.quantizer.scale - FLOAT_SLACK
        if self.centers.any_moved or gap_width < INFINITY:
            for lane in range(BATCH):
                if self.centers.moved[nearest[lane]] or upper[lane] >= gap_width:
                    upper[lane], bounds[lane] = INFINITY, 0
        doubtful = present & not_positive(bounds)
        if rows:
            for lane in range(count_bits(present)):
                self.bounds[rows[lane]], labels[lane] = bounds[lane], self.labels[rows[lane]]
            bits = present & ~doubtful & unequal(nearest, labels)
            while bits:
                lane, bits = lowest_bit(bits), bits & (bits - 1)
                self._relabel(rows[lane], nearest[lane])
        else:
            memcpy(&self.bounds[first], bounds, sizeof(bounds))
            self._relabel_batch(first, nearest, present & ~doubtful)
        if doubtful:
            self._enqueue(&work.doubtful, batch, stride, first, rows, upper, doubtful, work)

    cdef void _recheck(self, Queue* queue, uint64_t present, uint64_t* hits) noexcept nogil:
        """Compare each row in float64 with the centers that may be within its upper bound."""
        cdef const int32_t* half_norms = queue.lines + (self.data.n_lines - 2) * QUEUE_STRIDE
        cdef const float* errors = <const float*>half_norms + QUEUE_STRIDE
        cdef int32_t center
        cdef int32_t thresholds[BATCH]
        cdef int32_t best[BATCH]
        cdef double least[BATCH]
        cdef double second[BATCH]
        cdef Py_ssize_t lane, count = count_bits(present)
        cdef double distance, scale = self.data.quantizer.scale
        cdef uint64_t bits
        cdef bint in_lanes
        memset(thresholds, 0, sizeof(thresholds))
        for lane in range(count):
            distance = <double>queue.upper[lane] + errors[lane] + self.centers.panel.error
            thresholds[lane] = threshold_of(distance, half_norms[lane])
            least[lane], second[lane], best[lane] = INFINITY, INFINITY, 0
        within_thresholds(
            queue.lines, QUEUE_STRIDE, self.centers.panel, queue.lines, thresholds, hits
        )
        in_lanes = has_many_hits(hits, self.centers.count, present, self.data.n_columns)
        if in_lanes:
            recheck_in_lanes(
                self.data.matrix, queue.rows, count, &self.centers.exact[0, 0], self.centers.count,
                hits, least, second, best,
            )
        for center in range(0 if in_lanes else self.centers.count):
            bits = hits[center] & present
            while bits:
                lane, bits = lowest_bit(bits), bits & (bits - 1)
                distance = squared_distance(
                    self.data.matrix, queue.rows[lane], &self.centers.exact[center, 0]
                )
                second[lane] = min(second[lane], max(least[lane], distance))
                best[lane] = center if distance < least[lane] else best[lane]
                least[lane] = min(least[lane], distance)
        for lane in range(count):
            # The centers that were passed over are beyond the upper bound.
            distance = min(sqrt(second[lane]) * scale, queue.upper[lane], 1e30)
            distance = distance * (1 - 1e-12) - min(sqrt(least[lane]) * scale, 1e30)
            self.bounds[queue.rows[lane]] = distance
            self._relabel(queue.rows[lane], best[lane])


cdef struct Totals:
    double weight, squares, passed_weight, passed_squares


cdef struct Entry:
    Py_ssize_t row
    int32_t cluster, sign


@cython.final
cdef class Moments:
    """Each cluster's weight, sum and sum of squares, updated by the rows that changed cluster.

    Sums are taken about a pivot near the cluster. Taking rows out again cancels, so each cluster
    also totals all that passed through its sums, and is counted afresh when that dwarfs the result.
    Threads split the clusters, not the rows: every sum runs in row order on any number of threads.
    """

    cdef WeightedRows data
    cdef Assignment assignment
    cdef double[:, ::1] pivots, sums
    cdef uint8_t[::1] stale

    def __init__(self, Assignment assignment):
        cdef Py_ssize_t count = assignment.centers.count
        self.assignment, self.data = assignment, assignment.data
        self.pivots = np.empty((count, self.data.n_columns))
        # A cluster's totals follow its sums, then a gap, so that threads share no cache line.
        self.sums = np.empty((count, (self.data.n_columns + 7) // 8 * 8 + 24))
        self.stale = np.empty(count, np.uint8)

    cdef inline Totals* _totals(self, Py_ssize_t cluster) noexcept nogil:
        return <Totals*>&self.sums[cluster, self.data.n_columns]

    def discard(self):
        """Make every cluster stale."""
        cdef Py_ssize_t cluster
        for cluster in range(self.stale.shape[0]):
            self._discard(cluster)

    cdef void _discard(self, Py_ssize_t cluster) noexcept nogil:
        cdef size_t size = 8 * self.data.n_columns
        memcpy(&self.pivots[cluster, 0], &self.assignment.centers.exact[cluster, 0], size)
        memset(&self.sums[cluster, 0], 0, size)
        memset(self._totals(cluster), 0, sizeof(Totals))
        self.stale[cluster] = True

    def recount(self, batches, clusters):
        """Add the rows of these batches to those of the `clusters` that are stale."""
        cdef Py_ssize_t row, count = 0, start = batches.start * BATCH
        cdef Py_ssize_t stop = min(batches.stop * BATCH, self.data.n_rows)
        cdef uint32_t low = clusters.start, width = clusters.stop - clusters.start
        cdef const int32_t* labels = &self.assignment.labels[0]
        cdef const uint8_t* stale = &self.stale[0]
        cdef Entry entries[ENTRIES]
        with nogil:
            for row in range(start, stop):
                entries[count] = Entry(row, labels[row], 1)
                count += (labels[row] - low < width) & stale[labels[row]]
                if count == ENTRIES:
                    count = self._add_entries(entries, count)
            self._add_entries(entries, count)

    def follow(self, batches, clusters):
        """Move the relabelled rows of these batches out of and into the `clusters`."""
        cdef Py_ssize_t index, row, count = 0, start = batches.start, stop = batches.stop
        cdef uint32_t low = clusters.start, width = clusters.stop - clusters.start
        cdef const int32_t* labels = &self.assignment.labels[0]
        cdef const int32_t* previous = &self.assignment.previous[0]
        cdef uint64_t bits
        cdef Entry entries[ENTRIES + 2 * BATCH]
        with nogil:
            for index in range(start, stop):
                bits = self.assignment.changed[index]
                while bits:
                    row, bits = index * BATCH + lowest_bit(bits), bits & (bits - 1)
                    entries[count] = Entry(row, previous[row], -1)
                    count += previous[row] - low < width
                    entries[count] = Entry(row, labels[row], 1)
                    count += labels[row] - low < width
                if count >= ENTRIES:
                    count = self._add_entries(entries, count)
            self._add_entries(entries, count)

    cdef Py_ssize_t _add_entries(self, const Entry* entries, Py_ssize_t count) noexcept nogil:
        """Add the entries to the sums, and return the number left: none."""
        cdef Matrix matrix = self.data.matrix
        cdef Py_ssize_t at, cluster
        cdef double weight, squares
        cdef Totals* totals
        for at in range(count):
            matrix.prefetch(entries[min(at + PREFETCH_AHEAD, count - 1)].row)
            weight, cluster = self.data.weight(entries[at].row), entries[at].cluster
            if weight == 0:
                continue
            squares = weight * add_deviation(
                matrix, entries[at].row, &self.pivots[cluster, 0], weight * entries[at].sign,
                &self.sums[cluster, 0],
            )
            totals = self._totals(cluster)
            totals.weight += weight * entries[at].sign
            totals.squares += squares * entries[at].sign
            totals.passed_weight += weight
            totals.passed_squares += squares
        return 0

    def about_centers(self, double[::1] weights, double[:, ::1] offsets, double[::1] scatters):
        """Write the moments about the centers. Return whether some turned stale."""
        cdef const double[:, ::1] centers = self.assignment.centers.exact
        cdef Py_ssize_t cluster, j
        cdef double gap, scatter
        cdef bint any_stale = False
        cdef Totals* totals
        for cluster in range(centers.shape[0]):
            totals = self._totals(cluster)
            scatter = totals.squares
            for j in range(centers.shape[1]):
                gap = centers[cluster, j] - self.pivots[cluster, j]
                offsets[cluster, j] = self.sums[cluster, j] - totals.weight * gap
                scatter -= gap * (self.sums[cluster, j] + offsets[cluster, j])
            weights[cluster], scatters[cluster] = totals.weight, scatter
            if self.stale[cluster]:
                self.stale[cluster] = False
            elif not (
                totals.passed_squares <= MOST_CANCELLATION * scatter
                and totals.passed_weight <= MOST_CANCELLATION * totals.weight
            ):
                self._discard(cluster)
                any_stale = True
        return any_stale


def move_centers(
    const double[:, ::1] centers, const double[:] weights,
    const double[:, ::view.contiguous] offsets, const double[:] scatters, double rounding,
):
    """The means, the inertia, the squared moves beyond `rounding`, and whether any is empty."""
    result = np.empty((centers.shape[0], centers.shape[1]))
    cdef double[:, ::1] means = result
    cdef double share, move, inertia = 0, shift = 0
    cdef bint any_empty = False
    cdef Py_ssize_t cluster, j
    cdef Matrix moved = matrix_at(&means[0, 0], means.shape[0], means.shape[1], False)
    for cluster in range(centers.shape[0]):
        any_empty |= not weights[cluster] > 0
        share = weights[cluster] if weights[cluster] > 0 else INFINITY
        for j in range(centers.shape[1]):
            means[cluster, j] = centers[cluster, j] + offsets[cluster, j] / share
        move = squared_distance(moved, cluster, &centers[cluster, 0])
        inertia += scatters[cluster]
        if move > scatters[cluster] / share * rounding:
            shift += move
    return result, inertia, shift, any_empty
