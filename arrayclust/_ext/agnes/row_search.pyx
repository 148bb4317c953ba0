"""Complete, average and weighted linkage, from rows of linkage distances that are updated lazily.

A matrix would be updated down a column at each merge, at a cache miss per entry. Here a merge is
only logged, and a row replays the merges that it has missed when it is next searched, so threads
can search different rows. At first only clusters of three or more points keep a row; the others are
measured anew, unless short lists of neighbors settle their search. Whenever half of the clusters
are gone, the rows are compacted. Small jobs of any linkage keep all rows instead.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from arrayclust._ext.agnes.lance_williams cimport Step, lance_williams, replay, update_row
from arrayclust._ext.agnes.merging cimport Cluster, HeapMerger, comes_first
from arrayclust._ext.core.bits cimport prefetch
from arrayclust._ext.core.union_find cimport find_root
from arrayclust._ext.distances.tiles cimport Tiles

import numpy as np

from arrayclust._core.threads import parallel_map, spans


cdef extern from "agnes/row_search.hpp" namespace "row_search" nogil:
    enum: RUN

    cdef struct Neighbor:
        double cost
        int32_t place, version

    void nearest(const double* row, Py_ssize_t length, Py_ssize_t own, Neighbor* found, int count)

cdef enum:
    LINE = 8  # doubles in a cache line
    STRIP = 512  # targets that are measured at a time
    MOST_IN_GROUP = 12  # clusters that are measured together
    GROUP_CELLS = 1 << 14
    LISTED = 16
    LISTS_PER_TASK = 128
    LEAST_LISTED_TERMS = 1 << 15  # a row that takes less is as quick as a list
    TASK_TERMS = 1 << 21
    STALE = -2  # the version of no cluster

include "row_store.pxi"
include "row_matrix.pxi"


cdef inline bint contains(const int32_t* values, Py_ssize_t count, int32_t value) noexcept nogil:
    cdef Py_ssize_t i
    cdef bint found = False
    for i in range(count):
        found |= values[i] == value
    return found


@cython.final
cdef class RowMerger(HeapMerger):
    cdef Tiles tiles
    cdef RowStore rows
    cdef Py_ssize_t group, pair_cost
    cdef vector[int32_t] wanted
    cdef vector[double*] destinations
    # Per point, a list of clusters; a pair has the lists of both its points. No cluster is nearer
    # to a small one than the least cost listed for its parts, or than `unlisted`.
    cdef readonly Py_ssize_t list_width
    cdef vector[Neighbor] lists
    cdef vector[double] unlisted
    cdef vector[uint8_t] is_settled
    cdef vector[int32_t] parent

    def __init__(self, Tiles tiles, n_columns, pair_cost, linkage, weights):
        cdef Py_ssize_t n = len(weights)
        super().__init__(weights, linkage)
        self.tiles, self.pair_cost = tiles, pair_cost
        self.rows = RowStore(n, self.is_complete)
        self.is_reducible, self.batch = True, n // 16 + 32
        # Rows that are measured together share the loads of the targets, but crowd the cache.
        self.group = min(MOST_IN_GROUP, n_columns // 2 + 1 + GROUP_CELLS // n)
        self.parent = self.rows.occupant
        self.unlisted.resize(n)
        self.list_width = LISTED if n > LISTED and n * pair_cost >= LEAST_LISTED_TERMS else 0
        self.lists.resize(self.list_width * n)

    def take_neighbors(self, const int32_t[:, :] rows, const double[:, :] distances):
        """Start from the `list_width` nearest others of each point, in order."""
        cdef Py_ssize_t i, k
        for i in range(self.n):
            if distances[i, LISTED - 1] < INFINITY:
                self.unlisted[i] = distances[i, LISTED - 1]
                for k in range(LISTED):
                    self.lists[i * LISTED + k] = Neighbor(distances[i, k], rows[i, k], 0)

    cdef int join(self, Step step) except -1 nogil:
        cdef double first = self.unlisted[step.kept], second = self.unlisted[step.gone]
        self.parent[step.gone], self.unlisted[step.kept] = step.kept, 0
        self.rows.log(step)
        if first and second and is_small(&self.rows.updates[step.kept]):
            self.unlisted[step.kept] = lance_williams(self.is_complete, first, second, step.alpha)
            self.lower_list(step.kept, step.alpha)
            self.lower_list(step.gone, 1 - step.alpha)
        return 0

    cdef void lower_list(self, Py_ssize_t point, double alpha) noexcept nogil:
        """Bound a new pair's costs: nothing is nearer to its other point than this one was."""
        cdef Neighbor* entry = &self.lists[point * LISTED]
        cdef Py_ssize_t k
        for k in range(LISTED):
            if entry[k].cost < INFINITY:
                entry[k].cost = lance_williams(
                    self.is_complete, entry[k].cost, self.costs.back(), alpha
                )
                entry[k].version = STALE

    cdef int search(self, vector[int32_t]& clusters) except -1 nogil:
        cdef Py_ssize_t i, n_measured, width
        cdef vector[int32_t] stored
        cdef const Step* parts[2]
        # Once rows are half as long and the merges before that are applied, there is one for all.
        self.rows.has_room = self.rows.compacted_at > 0
        if 2 * (self.n - self.done) <= <Py_ssize_t>self.rows.occupant.size():
            self.rows.compact(self.clusters)
        self.wanted = clusters
        self.is_settled.assign(clusters.size(), False)
        if self.list_width:
            with gil:
                parallel_map(self.search_lists, spans(clusters.size(), LISTS_PER_TASK))
        # The clusters that must be measured come first, so that they fill whole groups.
        self.wanted.clear()
        for i in range(<Py_ssize_t>clusters.size()):
            if not unstored_parts(&self.rows.updates[clusters[i]], parts):
                stored.push_back(clusters[i])
            elif not self.is_settled[i]:
                self.wanted.push_back(clusters[i])
        n_measured, width = self.wanted.size(), self.rows.occupant.size()
        self.wanted.insert(self.wanted.end(), stored.begin(), stored.end())
        self.destinations.clear()
        for i in self.wanted:
            self.destinations.push_back(self.rows.destination(&self.rows.updates[i]))
        with gil:
            parallel_map(self.search_span, self.tasks(n_measured, width))
        for i in range(<Py_ssize_t>self.wanted.size()):
            if self.destinations[i]:
                self.rows.keep(&self.rows.updates[self.wanted[i]], self.destinations[i])
                self.unlisted[self.wanted[i]] = 0
        return 0

    cdef list tasks(self, Py_ssize_t n_measured, Py_ssize_t width):
        """Spans of `wanted`, whose first `n_measured` clusters take far longer than the others."""
        cdef Py_ssize_t count = self.wanted.size(), terms = self.pair_cost * self.n + 16 * width
        if n_measured * terms + (count - n_measured) * 16 * width <= TASK_TERMS:
            return [slice(0, count)]
        size = max(TASK_TERMS // terms + 1, min(self.group, (n_measured + 1) // 2))
        rest = spans(count - n_measured, TASK_TERMS // (16 * width))
        return spans(n_measured, size) + [
            slice(n_measured + span.start, n_measured + span.stop) for span in rest
        ]

    def search_lists(self, span):
        cdef Py_ssize_t i, start = span.start, stop = span.stop
        with nogil:
            for i in range(start, stop):
                if self.unlisted[self.wanted[i]]:
                    self.is_settled[i] = self.search_list(self.wanted[i])

    cdef int search_list(self, Py_ssize_t own) except -1 nogil:
        """Propose a partner if the lists prove one. Merges bring no unlisted cluster nearer."""
        cdef Neighbor best = Neighbor(self.unlisted[own], -1, 0)
        cdef Neighbor* entry
        cdef Py_ssize_t k, side, n_measured = 0
        cdef Py_ssize_t[2] points = [own, self.rows.updates[own].first.points.gone]
        cdef int32_t[2 * LISTED] measured
        for k in range(LISTED):
            for side in range(1 + (points[1] >= 0)):
                entry = &self.lists[points[side] * LISTED + k]
                if entry.cost > best.cost:
                    continue
                if entry.version != self.clusters[entry.place].version:
                    entry.place = find_root(self.parent.data(), entry.place)
                    entry.version = self.clusters[entry.place].version
                    if entry.place == own or contains(measured, n_measured, entry.place):
                        entry.cost = INFINITY
                        continue
                    entry.cost = self.cost_to(own, entry.place)
                    measured[n_measured] = entry.place
                    n_measured += 1
                if entry.cost < best.cost or (
                    entry.cost == best.cost < self.unlisted[own]
                    and comes_first(entry.place, best.place, own)
                ):
                    best = entry[0]
        if best.place >= 0:
            self.propose(own, best.place, best.cost)
        return best.place >= 0

    cdef double cost_to(self, Py_ssize_t small, Py_ssize_t cluster) except -1 nogil:
        cdef const PendingUpdate* other = &self.rows.updates[cluster]
        cdef double second, first = self.distance(self.rows.updates[small].first, other.first)
        if other.alpha < 0:
            return first
        second = self.distance(self.rows.updates[small].first, other.second)
        return lance_williams(self.is_complete, first, second, other.alpha)

    cdef double distance(self, Part small, Part other) except -1 nogil:
        cdef Step own = small.points
        cdef Py_ssize_t k, count = 1 + (own.gone >= 0)
        cdef Py_ssize_t sources[2]
        cdef Py_ssize_t targets[2]
        cdef double found[2]
        cdef double ends[2]
        if other.row and other.replayed >= small.replayed:
            return other.row[self.rows.slot_of[own.kept]]
        sources[0], sources[1] = own.kept, own.gone
        targets[0], targets[1] = other.points.kept, other.points.gone
        for k in range(count):
            if other.row:
                found[k] = other.row[self.rows.slot_of[sources[k]]]
            elif targets[1] < 0:
                self.tiles.gather(sources[k], targets, 1, found + k)
            else:
                self.tiles.gather(sources[k], targets, 2, ends)
                found[k] = lance_williams(self.is_complete, ends[0], ends[1], other.points.alpha)
        if count == 1:
            return found[0]
        return lance_williams(self.is_complete, found[0], found[1], own.alpha)

    def search_span(self, span):
        cdef Py_ssize_t count, start = span.start, stop = span.stop
        storage = np.empty(self.group * (self.rows.length + 4 * STRIP) + LINE)
        cdef double* scratch = aligned(storage)
        with nogil:
            while start < stop:
                count = min(self.group, stop - start)
                self.search_group(start, count, scratch)
                start += count

    cdef int search_group(self, Py_ssize_t first, Py_ssize_t count, double* out) except -1 nogil:
        cdef Py_ssize_t q, k, cluster, n_listed
        cdef Neighbor found[LISTED]
        cdef PendingUpdate* update
        cdef double* row
        self.measure(&self.wanted[first], count, out, out + self.group * self.rows.length)
        for q in range(count):
            cluster = self.wanted[first + q]
            update = &self.rows.updates[cluster]
            row = out + q * self.rows.length
            row = self.rows.assemble(update, row, self.destinations[first + q])
            n_listed = LISTED if self.list_width and not self.destinations[first + q] else 1
            nearest(row, self.rows.occupant.size(), self.rows.slot_of[cluster], found, n_listed)
            if found[0].cost == INFINITY:
                raise OverflowError
            self.propose(cluster, self.rows.occupant[found[0].place], found[0].cost)
            if n_listed == LISTED and found[LISTED - 1].cost < INFINITY:
                self.unlisted[cluster] = found[LISTED - 1].cost
                for k in range(LISTED):
                    found[k].place = self.rows.occupant[found[k].place]
                    found[k].version = self.clusters[found[k].place].version
                    self.lists[cluster * LISTED + k] = found[k]
                    if update.first.points.gone >= 0:
                        self.lists[update.first.points.gone * LISTED + k].cost = INFINITY
        return 0

    cdef int measure(
        self, const int32_t* clusters, Py_ssize_t count, double* out, double* strips
    ) except -1 nogil:
        """Per cluster, the distances to all points from its parts that have no row, combined."""
        cdef Py_ssize_t points[4 * MOST_IN_GROUP]
        cdef Py_ssize_t q, k, size, n_parts, n_points = 0, start = 0
        cdef const Step* parts[2]
        cdef const PendingUpdate* update
        cdef double* sources[2]
        cdef double* strip
        cdef bint is_complete = self.is_complete
        for q in range(count):
            for k in range(unstored_parts(&self.rows.updates[clusters[q]], parts)):
                points[n_points], points[n_points + 1] = parts[k].kept, parts[k].gone
                n_points += 1 + (parts[k].gone >= 0)
        while n_points and start < self.n:
            size, strip = min(STRIP, self.n - start), strips
            self.tiles.fill_chosen(points, n_points, start, start + size, strips, STRIP)
            for q in range(count):
                update = &self.rows.updates[clusters[q]]
                n_parts = unstored_parts(update, parts)
                for k in range(n_parts):
                    sources[k] = strip
                    if parts[k].gone >= 0:
                        update_row(is_complete, strip, strip + STRIP, parts[k].alpha, size, strip)
                    strip += STRIP * (1 + (parts[k].gone >= 0))
                if n_parts == 2:
                    update_row(is_complete, sources[0], sources[1], update.alpha, size, sources[0])
                if n_parts:
                    memcpy(out + q * self.rows.length + start, sources[0], size * sizeof(double))
            start += size
        return 0
