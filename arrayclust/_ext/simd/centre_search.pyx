"""Ward, centroid and median linkage, with nearest centres from a shallow tree of boxes.

The tree holds rounded centres in k-d order, WIDTH to a block, under levels of WIDTH boxes each. It
only rules centres out; the rest are costed exactly. A merged centre stays in a parent's slot, whose
boxes grow, and the tree is rebuilt as it empties. Where boxes rule out little, as in many columns,
the search is a plain blocked scan.
"""

cimport cython
from cython cimport floating
from libc.float cimport DBL_EPSILON, DBL_MIN, FLT_EPSILON, FLT_MIN
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport nth_element, sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from arrayclust._ext.merging cimport Centres, HeapMerger, comes_first
from arrayclust._ext.pulse cimport Pulse

import numpy as np

from arrayclust._core.threads import parallel_map, spans


cdef extern from "centre_search.hpp" namespace "centre_search" nogil:
    enum: WIDTH, GROUP

    cdef struct Query:
        const void* values
        double bound, cost
        int32_t cluster, partner

    void score_block(
        bint is_double, Py_ssize_t d, Query** queries, Py_ssize_t count,
        const void* lower, const void* upper, double* scores,
    )
    uint32_t within(const double* scores, double bound)
    int lowest(const double* scores)
    int first_bit "::__builtin_ctz"(uint32_t bits)

cdef enum:
    LEVEL_BITS = 5  # log2(WIDTH)
    MAX_LEVELS = 7
    PACKET = 32  # the most queries that walk the tree together
    SAMPLE = 16  # so many centres choose the column of a split
    NARROW = 8  # up to so many columns, queries have too few blocks in common to walk together
    TASK_WORK = 1 << 19  # in columns of blocks; about 0.2 ms
    CACHE_BYTES = 1 << 19

# (distance + error)^2 is at most (1 + SLACK) distance^2 + (1 + 1 / SLACK) error^2.
cdef double SLACK = 2.0**-12


cdef struct Effort:
    Py_ssize_t queries, blocks, exact_costs


@cython.final
cdef class CentreMerger(HeapMerger):
    cdef Centres centres
    cdef Pulse pulse
    cdef Py_ssize_t d, n_levels, n_built, block_bytes
    cdef bint is_double
    cdef double margin
    cdef double[::1] origin
    cdef object storage
    cdef char* lower[MAX_LEVELS]
    cdef char* upper[MAX_LEVELS]
    cdef vector[int32_t] occupant, slot_of
    cdef vector[double] scratch
    cdef int32_t* wanted
    cdef Effort total
    cdef double blocks_per_query

    def __init__(self, Centres centres, Pulse pulse):
        X = np.asarray(centres.anchors)
        super().__init__(len(X))
        self.centres, self.pulse, self.d = centres, pulse, X.shape[1]
        self.is_reducible = centres.is_ward
        # Rounding errors grow with the distance from the origin.
        sample = np.sort(X[::len(X) // 63 + 1], axis=0)
        self.origin = sample[len(sample) // 2]
        self.slot_of.assign(self.n, -1)
        self.scratch.resize(PACKET * (self.d + 2))
        self.blocks_per_query = self.n / WIDTH + 1
        self.merge_duplicates()
        self.build()

    cdef int merge_duplicates(self) except -1:
        """No box can rule out a tie, so equal rows would be searched in quadratic time."""
        cdef const double[:, ::1] X = self.centres.anchors
        cdef int bits = len(bin(self.n)) - 1
        cdef vector[int32_t] table = vector[int32_t](<size_t>1 << bits, -1)
        cdef uint64_t code, word
        cdef double value
        cdef Py_ssize_t i, c
        for i in range(self.n):
            code = 0
            for c in range(self.d):
                value = X[i, c] + 0.0  # turns -0 into 0
                memcpy(&word, &value, sizeof(word))
                code = (code ^ code >> 32 ^ word ^ word >> 32) * 0x9E3779B97F4A7C15ULL
            code >>= 64 - bits
            while table[code] >= 0 and not equal(&X[table[code], 0], &X[i, 0], self.d):
                code = (code + 1) & (table.size() - 1)
            if table[code] < 0:
                table[code] = i
            else:
                self.merge(table[code], i, 0)
        return 0

    cdef inline double coordinate(self, Py_ssize_t cluster, Py_ssize_t c) noexcept nogil:
        return (
            (self.centres.anchors[cluster, c] - self.origin[c]) * self.centres.scale
            + self.centres.offsets[cluster, c]
        )

    cdef int build(self) except -1:
        cdef vector[pair[double, int32_t]] ranked
        cdef Py_ssize_t i, level, item_bytes = 8 if self.is_double else 4
        for i in range(self.n):
            if self.clusters[i].version >= 0:
                ranked.push_back(pair[double, int32_t](0, i))
        self.n_built = ranked.size()
        self.block_bytes = WIDTH * (self.d + 1) * item_bytes
        self.margin = 1 + 2 * SLACK + 2 * (self.d + 8) * self.epsilon()
        counts = [(self.n_built + WIDTH - 1) // WIDTH]
        while counts[len(counts) - 1] > 1:
            counts.append((counts[len(counts) - 1] + WIDTH - 1) // WIDTH)
        self.n_levels = len(counts)
        self.storage = None
        n_items = ((2 * sum(counts) - counts[0]) * self.block_bytes + 64) // item_bytes
        self.storage = np.full(n_items, NAN, np.float64 if self.is_double else np.float32)
        cdef char* free = <char*>((<size_t>self.storage.ctypes.data + 63) // 64 * 64)
        for level in range(self.n_levels):
            self.lower[level] = free
            self.upper[level] = free + (level > 0) * <Py_ssize_t>counts[level] * self.block_bytes
            free = self.upper[level] + <Py_ssize_t>counts[level] * self.block_bytes
        self.occupant.resize(self.n_built)
        with nogil:
            self.arrange(ranked, 0, self.n_built)
        if self.is_reducible:
            self.batch = self.n_built // 16 + 1
        else:  # a scan that waits for memory has time for more queries
            self.batch = GROUP if self.blocks_per_query * self.block_bytes > CACHE_BYTES else 1
        return 0

    cdef int arrange(
        self, vector[pair[double, int32_t]]& ranked, Py_ssize_t start, Py_ssize_t stop
    ) except -1 nogil:
        """Place centres in k-d order, splitting at borders of blocks. The depth is logarithmic."""
        cdef Py_ssize_t i, c, middle, column = 0, unit = WIDTH, size = stop - start
        cdef double value, widest = 0
        cdef double* gaps = self.scratch.data()
        if size <= WIDTH:
            for i in range(start, stop):
                self.place(ranked[i].second, i)
            return 0
        self.pulse.beat(self.done)
        for c in range(self.d):
            gaps[c] = 0
        for i in range(SAMPLE):
            middle = start + i * (size // 2) // SAMPLE
            for c in range(self.d):
                value = self.coordinate(ranked[middle].second, c)
                value -= self.coordinate(ranked[middle + size // 2].second, c)
                gaps[c] += value * value
        for c in range(self.d):
            if gaps[c] > widest:
                widest, column = gaps[c], c
        for i in range(start, stop):
            ranked[i].first = self.coordinate(ranked[i].second, column)
        while unit * WIDTH < size:
            unit *= WIDTH
        middle = start + (size + unit - 1) // unit // 2 * unit
        nth_element(ranked.begin() + start, ranked.begin() + middle, ranked.begin() + stop)
        self.arrange(ranked, start, middle)
        return self.arrange(ranked, middle, stop)

    cdef inline double epsilon(self) noexcept nogil:
        return DBL_EPSILON if self.is_double else FLT_EPSILON

    cdef inline double tiny(self) noexcept nogil:
        return DBL_MIN if self.is_double else FLT_MIN

    cdef void describe(self, Py_ssize_t cluster, double* values) noexcept nogil:
        """Write a query's values, in the type of the tree."""
        cdef double value, squares = 0, error = 2 * self.epsilon()
        cdef Py_ssize_t c
        for c in range(self.d):
            value = self.coordinate(cluster, c)
            squares += value * value
            put(self.is_double, values, c, value)
        put(self.is_double, values, self.d, max(self.centres.lightness[cluster], self.tiny()))
        put(self.is_double, values, self.d + 1, error * error / SLACK * squares + self.tiny())

    cdef void place(self, Py_ssize_t cluster, Py_ssize_t slot) noexcept nogil:
        cdef double* values = self.scratch.data()
        cdef Py_ssize_t level, block
        cdef bint changed
        self.occupant[slot], self.slot_of[cluster] = cluster, slot
        self.describe(cluster, values)
        self.vacate(slot)
        for level in range(self.n_levels):
            block = (slot >> LEVEL_BITS) * self.block_bytes
            if self.is_double:
                changed = cover[double](
                    values, self.d, self.lower[level] + block, self.upper[level] + block, slot
                )
            else:
                changed = cover[float](
                    <float*>values, self.d, self.lower[level] + block, self.upper[level] + block,
                    slot,
                )
            if not changed:
                break
            slot >>= LEVEL_BITS

    cdef inline void vacate(self, Py_ssize_t slot) noexcept nogil:
        cdef char* block = self.lower[0] + (slot >> LEVEL_BITS) * self.block_bytes
        put(self.is_double, block, self.d * WIDTH + slot % WIDTH, NAN)

    cdef int join(self, Py_ssize_t kept, Py_ssize_t gone) except -1 nogil:
        cdef Py_ssize_t slot = self.slot_of[kept], other = self.slot_of[gone]
        if self.centres.mass[gone] > self.centres.mass[kept]:
            slot, other = other, slot
        self.centres.join(kept, gone)
        if slot >= 0:
            self.vacate(other)
            self.place(kept, slot)
        return 0

    cdef int search(self, vector[int32_t]& clusters) except -1 nogil:
        cdef Py_ssize_t i, size, start = 0, count = clusters.size()
        cdef double least_share = 0.5 if self.d <= NARROW else 0.75
        if self.n_levels > 1 and self.n - self.done < least_share * self.n_built:
            with gil:
                self.build()
        for i in range(count):
            clusters[i] = self.slot_of[clusters[i]]
        sort(clusters.begin(), clusters.end())
        for i in range(count):
            clusters[i] = self.occupant[clusters[i]]
        # The first parts are short, because they measure what a search takes.
        while start < count:
            size = min(count - start, self.total.queries + PACKET, self.n // 16 + PACKET)
            self.search_part(&clusters[start], size)
            start += size
        return 0

    cdef int search_part(self, int32_t* clusters, Py_ssize_t count) except -1 nogil:
        cdef Effort effort = Effort(count, 0, 0)
        cdef double work = (self.blocks_per_query + 8) * (self.d + 16)
        cdef Py_ssize_t task_size = (<Py_ssize_t>(TASK_WORK / work) // PACKET + 1) * PACKET
        if count < 2 * task_size:
            self.search_range(clusters, count, self.scratch.data(), &effort)
        else:
            self.wanted = clusters
            with gil:
                for blocks, exact_costs in parallel_map(self.search_span, spans(count, task_size)):
                    effort.blocks += blocks
                    effort.exact_costs += exact_costs
        self.blocks_per_query = effort.blocks / <double>count
        self.total.queries += count
        self.total.blocks += effort.blocks
        self.total.exact_costs += effort.exact_costs
        if not self.is_double and (
            self.total.exact_costs > 16 * self.total.queries + self.total.blocks + self.n
        ):
            with gil:  # float32 cannot tell near centres apart
                X = np.asarray(self.centres.anchors)
                self.is_double, self.origin = True, np.clip(0, X.min(axis=0), X.max(axis=0))
                self.build()
        return self.pulse.beat(self.done)

    def search_span(self, span):
        cdef Py_ssize_t start = span.start, count = span.stop - span.start
        cdef Effort effort = Effort(count, 0, 0)
        cdef vector[double] values = vector[double](self.scratch.size())
        with nogil:
            self.search_range(self.wanted + start, count, values.data(), &effort)
        return effort.blocks, effort.exact_costs

    cdef int search_range(
        self, const int32_t* clusters, Py_ssize_t count, double* values, Effort* effort
    ) except -1 nogil:
        cdef Query queries[PACKET]
        cdef Query* packet[PACKET]
        cdef Py_ssize_t q, size, start = 0
        while start < count:
            size = 1 if self.d <= NARROW else min(PACKET, count - start)
            for q in range(size):
                packet[q] = &queries[q]
                queries[q].cluster, queries[q].partner = clusters[start + q], -1
                queries[q].cost = queries[q].bound = INFINITY
                queries[q].values = values + q * (self.d + 2)
                self.describe(clusters[start + q], values + q * (self.d + 2))
                self.scan(self.home(packet[q]), &packet[q], 1, effort)
            if self.n_levels > 1:
                self.descend(self.n_levels - 1, 0, packet, size, effort)
            for q in range(size):
                if queries[q].partner < 0:
                    raise OverflowError
                self.propose(queries[q].cluster, queries[q].partner, queries[q].cost)
            start += size
        return 0

    cdef inline Py_ssize_t home(self, const Query* query) noexcept nogil:
        return self.slot_of[query.cluster] >> LEVEL_BITS

    cdef void descend(
        self, Py_ssize_t level, Py_ssize_t block, Query** packet, Py_ssize_t size, Effort* effort
    ) noexcept nogil:
        cdef double scores[PACKET * WIDTH]
        cdef Query* active[PACKET]
        cdef Py_ssize_t q, count, lane, child, at = block * self.block_bytes
        cdef uint32_t lanes = 0
        score_block(
            self.is_double, self.d, packet, size, self.lower[level] + at, self.upper[level] + at,
            scores,
        )
        effort.blocks += size
        for q in range(size):
            lanes |= within(scores + q * WIDTH, packet[q].bound)
        # The nearest box goes first, since it may rule out the others.
        lane = lowest(scores)
        while lanes:
            lanes &= ~(<uint32_t>1 << lane)
            child, count = block * WIDTH + lane, 0
            for q in range(size):
                active[count] = packet[q]
                count += (scores[q * WIDTH + lane] <= packet[q].bound) & (
                    (level > 1) | (child != self.home(packet[q]))
                )
            if count and level > 1:
                self.descend(level - 1, child, active, count, effort)
            elif count:
                self.scan(child, active, count, effort)
            if size == 1:
                lanes &= within(scores, packet[0].bound)
            if lanes:
                lane = first_bit(lanes)

    cdef void scan(
        self, Py_ssize_t block, Query** packet, Py_ssize_t size, Effort* effort
    ) noexcept nogil:
        cdef double scores[PACKET * WIDTH]
        cdef const char* centres = self.lower[0] + block * self.block_bytes
        cdef Py_ssize_t q, lane, other
        cdef Query* query
        cdef double cost
        score_block(self.is_double, self.d, packet, size, centres, centres, scores)
        effort.blocks += size
        for q in range(size):
            query = packet[q]
            while within(scores + q * WIDTH, query.bound):
                lane = lowest(scores + q * WIDTH)
                scores[q * WIDTH + lane] = NAN
                other = self.occupant[block * WIDTH + lane]
                if other == query.cluster:
                    continue
                cost = self.centres.cost(query.cluster, other)
                effort.exact_costs += 1
                if cost < query.cost or (
                    cost == query.cost and comes_first(other, query.partner, query.cluster)
                ):
                    query.cost, query.partner = cost, other
                    query.bound = self.widened(cost)

    cdef inline double widened(self, double cost) noexcept nogil:
        """The highest score of a centre that costs this much. Scores can overflow and vanish."""
        cdef double bound = cost * self.margin + self.tiny()
        return bound if bound < 1 / self.tiny() else INFINITY


cdef inline void put(bint is_double, void* values, Py_ssize_t at, double value) noexcept nogil:
    if is_double:
        (<double*>values)[at] = value
    else:
        (<float*>values)[at] = value


cdef inline bint equal(const double* x, const double* y, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t c = 0
    while c < d and x[c] == y[c]:
        c += 1
    return c == d


cdef inline bint cover(
    const floating* values, Py_ssize_t d, char* lower_block, char* upper_block, Py_ssize_t slot
) noexcept nogil:
    """Grow a box, which may be vacant, to hold a centre and its lightness. Whether it changed."""
    cdef floating* lower = <floating*>lower_block + slot % WIDTH
    cdef floating* upper = <floating*>upper_block + slot % WIDTH
    cdef bint changed = False, is_vacant = upper[d * WIDTH] != upper[d * WIDTH]
    cdef Py_ssize_t c
    for c in range(d + 1):
        if is_vacant:
            lower[c * WIDTH] = upper[c * WIDTH] = values[c]
        else:
            changed |= (values[c] < lower[c * WIDTH]) | (values[c] > upper[c * WIDTH])
            lower[c * WIDTH] = min(lower[c * WIDTH], values[c])
            upper[c * WIDTH] = max(upper[c * WIDTH], values[c])
    return changed or is_vacant
