"""Lists of near rows that improve as groups of rows are joined: measured against one another.

A list holds the nearest of all rows that it was ever offered, by key and then by row. So the order
of the joins, and which thread does them, changes nothing.
"""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libcpp.algorithm cimport sort, upper_bound
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from arrayclust._ext.core.bits cimport lowest_bit, prefetch
from arrayclust._ext.distances.matrix cimport Matrix, add_deviation, matrix_of

import numpy as np


cdef extern from "neighbors/joins.hpp" namespace "joins" nogil:
    enum: ROWS, LANES, HIT_WORDS
    const uint64_t UNUSED

    cdef struct Side:
        const int32_t** words
        const int32_t* halves
        const float* limits

    cdef struct Tile:
        float keys[1]
        uint64_t for_sources[1]
        uint64_t for_targets[1]

    void pack(const int32_t** rows, Py_ssize_t d, int32_t* panel)
    void fill_tile(Side sources, Side targets, const int32_t* panel, Py_ssize_t d, Tile&)
    void fetch(const void* place, Py_ssize_t n_bytes)
    float exact_key(const Matrix&, Py_ssize_t, const Matrix&, Py_ssize_t, double scale)
    uint64_t entry_of(float key, int32_t row)
    int32_t row_of(uint64_t entry)
    float last_key(const uint64_t* entries, Py_ssize_t slots)
    void insert(uint64_t* entries, Py_ssize_t slots, uint64_t entry)

cdef extern from "neighbors/brute_knn.hpp" namespace "brute_knn" nogil:
    enum: GROUP
    void paired_squares[S, T](const S* x, const T* rows, Py_ssize_t d, const int32_t*, double*)

cdef enum:
    TARGETS = 256  # at a time, so that their panels stay in the cache

include "groups.pxi"


@cython.final
cdef class Operand:
    """The rows of a C-ordered float matrix `X`, and their ``QuantizedRows``."""

    cdef readonly object X, quantizer
    cdef Matrix matrix
    cdef const int32_t[:, ::1] words
    cdef const int32_t[::1] halves
    cdef const uint8_t[::1] moved
    cdef bint any_moved

    def __init__(self, X, quantized):
        self.X, self.quantizer, self.matrix = X, quantized.quantizer, matrix_of(X)
        self.words, self.halves = quantized.words, (quantized.squares / 2).astype(np.int32)
        self.moved, self.any_moved = quantized.moved, quantized.moved.any()

    def __len__(self):
        return self.matrix.n_rows


cdef struct Block:
    int32_t rows[TARGETS]
    const int32_t* words[TARGETS]
    int32_t halves[TARGETS]
    float limits[TARGETS]


cdef inline Side side_of(Block* block, Py_ssize_t at) noexcept nogil:
    return Side(&block.words[at], &block.halves[at], &block.limits[at])


@cython.final
cdef class Lists:
    """For each of the `sources`, the `width` or more nearest `targets` that it has met.

    If the two are one, a meeting serves both rows. With `labels` for the sources and the targets,
    a pair with equal labels does not count.
    """

    cdef readonly Operand sources, targets
    cdef readonly Py_ssize_t width
    cdef bint mirrored
    cdef Py_ssize_t slots, d
    cdef object storage
    cdef uint64_t* lists
    cdef const int32_t[::1] source_labels, target_labels
    # Keys are measured exactly where 16 bits do not resolve them: below `fine`, from `coarse` on,
    # and for moved rows. So a poor quantizer costs time, not neighbors.
    cdef float fine, coarse
    cdef double scale

    def __init__(self, Operand sources, Operand targets, Py_ssize_t width, labels=None):
        self.sources, self.targets, self.mirrored = sources, targets, sources is targets
        self.slots, self.d = width // 8 * 8 + 8, targets.words.shape[1]
        self.width = self.slots - 1
        self.source_labels, self.target_labels = labels or (None, None)
        self.scale = 1 / targets.quantizer.step
        self.fine = 2048 + 8 * self.d
        self.coarse = min((targets.quantizer.gap_width * self.scale) ** 2 / 2, 1e38)
        cdef uint64_t[::1] storage = np.full(len(sources) * self.slots + 8, UNUSED, np.uint64)
        self.storage, self.lists = storage, <uint64_t*>((<size_t>&storage[0] + 63) // 64 * 64)
        cdef Py_ssize_t i
        for i in range(len(sources)):
            self.list_of(i)[0] = 0

    cdef inline uint64_t* list_of(self, Py_ssize_t i) noexcept nogil:
        return self.lists + i * self.slots

    cdef inline float limit_of(self, Py_ssize_t i) noexcept nogil:
        return max(last_key(self.list_of(i), self.slots), self.fine)

    def join(self, sources, targets, span):
        """Join this `span` of the rows in the `sources` ``Groups`` with their groups' `targets`."""
        cdef const int64_t[::1] a_starts = sources.starts, b_starts = targets.starts
        cdef const int32_t[::1] a = sources.rows, b = targets.rows
        cdef Py_ssize_t end, start = span.start, stop = span.stop
        cdef const int64_t* first = &a_starts[0]
        cdef Py_ssize_t group = upper_bound(first, first + len(a_starts), start) - first - 1
        cdef bint is_among = self.mirrored and sources is targets
        cdef vector[int32_t] panels
        with nogil:
            while start < stop:
                end = min(a_starts[group + 1], stop)
                self.meet(
                    &a[0] + start, end - start, &b[0] + b_starts[group],
                    b_starts[group + 1] - b_starts[group],
                    start - a_starts[group] if is_among else b.shape[0], panels,
                )
                start, group = end, group + 1

    def join_around(self, const int32_t[:, ::1] graph, reverse, Py_ssize_t most, order):
        """The local joins of NN-descent, around the rows in `order`.

        `graph` is from `marked`, and `reverse` is its inverse. Of the rows that list a row, the
        first `most` meet one another. Any more new ones only meet the new neighbors.
        """
        cdef const int64_t[::1] starts = reverse.starts
        cdef const int32_t[::1] listers = reverse.rows, centers = order
        cdef vector[int32_t] panels, extra
        cdef vector[int32_t] by_age[2]
        cdef Py_ssize_t t, i, at, slot, n_new, n_left
        cdef int32_t entry
        cdef bint is_mutual
        with nogil:
            for t in range(centers.shape[0]):
                i = centers[t]
                by_age[0].clear()
                by_age[1].clear()
                extra.clear()
                for slot in range(graph.shape[1]):
                    if graph[i, slot] >= 0:
                        by_age[graph[i, slot] & 1].push_back(graph[i, slot] >> 1)
                n_left = most
                for at in range(starts[i], starts[i + 1]):
                    entry, is_mutual = listers[at], False
                    for slot in range(graph.shape[1]):
                        is_mutual |= graph[i, slot] >> 1 == entry >> 1
                    if not is_mutual and n_left:
                        by_age[entry & 1].push_back(entry >> 1)
                        n_left -= 1
                    elif not is_mutual and entry & 1:
                        extra.push_back(entry >> 1)
                n_new = by_age[1].size()
                by_age[1].insert(by_age[1].end(), by_age[0].begin(), by_age[0].end())
                by_age[1].insert(by_age[1].end(), extra.begin(), extra.end())
                self.meet(by_age[1].data(), by_age[1].size(), by_age[1].data(), n_new, 0, panels)

    cdef int meet(
        self, const int32_t* a, Py_ssize_t n_a, const int32_t* b, Py_ssize_t n_b,
        Py_ssize_t diagonal, vector[int32_t]& storage,
    ) except -1 nogil:
        """Measure source `a[i]` against target `b[j]` wherever j < i + `diagonal`."""
        cdef Block sources, targets
        cdef Tile tile
        cdef Py_ssize_t i, j, count, n_rows, stop, d = self.d, first = 0
        n_b = min(n_b, n_a - 1 + diagonal) if n_a else 0
        if <Py_ssize_t>storage.size() < (min(n_b, TARGETS) + 2 * LANES) * d + 16:
            storage.resize((min(n_b, TARGETS) + 2 * LANES) * d + 16)
        cdef int32_t* panels = <int32_t*>((<size_t>storage.data() + 63) // 64 * 64)
        while first < n_b:
            count = min(n_b - first, TARGETS)
            self.fetch_rows(self.targets, b + first, min(count, 2 * LANES), self.mirrored)
            j = 0
            while j < count:
                self.read(self.targets, b + first, j, count, LANES, &targets, self.mirrored)
                self.fetch_rows(
                    self.targets, b + first + j + 2 * LANES, min(count - j - 2 * LANES, LANES),
                    self.mirrored,
                )
                pack(&targets.words[j], d, panels + j * d)
                j += LANES
            i = max(first - diagonal, 0)
            while i < n_a:
                n_rows = min(n_a - i, ROWS)
                self.read(self.sources, a + i, 0, n_rows, ROWS, &sources, True)
                self.fetch_rows(self.sources, a + i + ROWS, min(n_a - i - ROWS, ROWS), True)
                j, stop = 0, min(count, i + n_rows - 1 + diagonal - first)
                while j < stop:
                    fill_tile(side_of(&sources, 0), side_of(&targets, j), panels + j * d, d, tile)
                    self.take(tile, &sources, n_rows, &targets, j, count, i + diagonal - first)
                    j += LANES
                i += ROWS
            first += TARGETS
        return 0

    cdef inline void fetch_rows(
        self, Operand operand, const int32_t* rows, Py_ssize_t count, bint has_lists
    ) noexcept nogil:
        cdef Py_ssize_t t
        for t in range(count):
            fetch(&operand.words[rows[t], 0], min(4 * self.d, 4096))
            prefetch(&operand.halves[rows[t]])
            if has_lists:
                fetch(self.list_of(rows[t]), 8 * self.slots)

    cdef inline void read(
        self, Operand operand, const int32_t* rows, Py_ssize_t start, Py_ssize_t stop,
        Py_ssize_t size, Block* block, bint has_lists,
    ) noexcept nogil:
        """Fill `size` places of a block. Those from `stop` on repeat the last row."""
        cdef Py_ssize_t t
        cdef int32_t row
        for t in range(start, start + size):
            row = block.rows[t] = rows[min(t, stop - 1)]
            block.words[t], block.halves[t] = &operand.words[row, 0], operand.halves[row]
            block.limits[t] = self.limit_of(row) if has_lists and t < stop else -INFINITY

    cdef inline void take(
        self, const Tile& tile, Block* sources, Py_ssize_t n_rows, Block* targets, Py_ssize_t j0,
        Py_ssize_t count, Py_ssize_t diagonal,
    ) noexcept nogil:
        cdef int word, r, bit
        cdef Py_ssize_t j
        cdef uint64_t hits, valid
        cdef float key
        for word in range(HIT_WORDS):
            if not tile.for_sources[word] | tile.for_targets[word]:
                continue
            valid = 0
            for r in range(word * 64 // LANES, min(n_rows, (word + 1) * 64 // LANES)):
                j = max(0, min(min(count, r + diagonal) - j0, LANES))
                valid |= ((<uint64_t>1 << j) - 1) << (r * LANES % 64)
            hits = tile.for_sources[word] & valid
            while hits:
                bit, hits = 64 * word + lowest_bit(hits), hits & (hits - 1)
                r, j, key = bit // LANES, j0 + bit % LANES, tile.keys[bit]
                self.offer(sources.rows[r], targets.rows[j], key, &sources.limits[r])
            hits = tile.for_targets[word] & valid
            while hits:
                bit, hits = 64 * word + lowest_bit(hits), hits & (hits - 1)
                r, j, key = bit // LANES, j0 + bit % LANES, tile.keys[bit]
                self.offer(targets.rows[j], sources.rows[r], key, &targets.limits[j])

    cdef inline void offer(self, int32_t i, int32_t j, float key, float* limit) noexcept nogil:
        if key > limit[0]:
            return
        if self.source_labels is not None and self.source_labels[i] == self.target_labels[j]:
            return
        cdef float floor = key if key >= self.fine else 0
        if not self.fine <= key < self.coarse or (
            (self.sources.any_moved or self.targets.any_moved)
            and self.sources.moved[i] | self.targets.moved[j]
        ):
            if self.mirrored and i == j:
                return
            if entry_of(floor, j) > self.list_of(i)[self.width]:
                return
            key = max(exact_key(self.sources.matrix, i, self.targets.matrix, j, self.scale), floor)
        insert(self.list_of(i), self.slots, entry_of(key, j))
        limit[0] = self.limit_of(i)

    def rows(self, Py_ssize_t start, Py_ssize_t stop):
        """The rows in these slots of each list, or -1 in unused ones."""
        cdef int32_t[:, ::1] rows = np.empty((len(self.sources), stop - start), np.int32)
        cdef Py_ssize_t i, slot
        with nogil:
            for i in range(rows.shape[0]):
                for slot in range(start, stop):
                    rows[i, slot - start] = row_of(self.list_of(i)[slot + 1])
        return rows.base

    def keys(self, sources, Py_ssize_t width):
        """Integers that order as the distances in the first slots of a few sources' lists do."""
        return np.array([[self.list_of(i)[j + 1] >> 32 for j in range(width)] for i in sources])

    def marked(self, Py_ssize_t width):
        """Twice the first `rows`, plus 1 where new since the last call; and how many are."""
        cdef int32_t[:, ::1] rows = np.empty((len(self.sources), width), np.int32)
        cdef Py_ssize_t i, slot, n_new = 0
        cdef uint64_t* entries
        with nogil:
            for i in range(rows.shape[0]):
                entries = self.list_of(i) + 1
                for slot in range(width):
                    rows[i, slot] = <int32_t>entries[slot]
                    n_new += entries[slot] & 1
                    entries[slot] &= ~<uint64_t>1
        return rows.base, n_new

    def write(
        self, const int32_t[::1] order, double factor, int32_t[:, ::1] rows,
        double[:, ::1] distances,
    ):
        """Give out these sources' lists by true distance: a length, or a square times `factor`."""
        cdef Py_ssize_t t, i, slot, k = rows.shape[1], size = (k + GROUP - 1) // GROUP * GROUP
        cdef vector[int32_t] listed = vector[int32_t](size)
        cdef vector[double] squares = vector[double](size)
        cdef vector[pair[double, int32_t]] found = vector[pair[double, int32_t]](size)
        with nogil:
            for t in range(order.shape[0]):
                i = order[t]
                for slot in range(size):
                    found[slot].second = (
                        row_of(self.list_of(i)[slot + 1]) if slot < self.width else -1
                    )
                    listed[slot] = max(found[slot].second, 0)
                    self.targets.matrix.prefetch(listed[slot])
                for slot in range(size // GROUP):
                    self.measure(i, &listed[slot * GROUP], &squares[slot * GROUP])
                for slot in range(size):
                    found[slot].first = (
                        INFINITY if found[slot].second < 0
                        else squares[slot] * factor if factor else sqrt(squares[slot])
                    )
                sort(found.begin(), found.end())
                for slot in range(k):
                    distances[i, slot], rows[i, slot] = found[slot].first, found[slot].second

    cdef inline void measure(self, Py_ssize_t i, const int32_t* rows, double* out) noexcept nogil:
        """The squares to a group of targets, with the bits that the exact searches give them."""
        cdef const Matrix* a = &self.sources.matrix
        cdef const Matrix* b = &self.targets.matrix
        cdef Py_ssize_t d = a.n_columns
        if a.single and b.single:
            paired_squares(<const float*>a.values + i * d, <const float*>b.values, d, rows, out)
        elif a.single:
            paired_squares(<const float*>a.values + i * d, <const double*>b.values, d, rows, out)
        elif b.single:
            paired_squares(<const double*>a.values + i * d, <const float*>b.values, d, rows, out)
        else:
            paired_squares(<const double*>a.values + i * d, <const double*>b.values, d, rows, out)
