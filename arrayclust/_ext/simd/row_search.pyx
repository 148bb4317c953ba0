"""Complete, average and weighted linkage, from rows of linkage distances that are updated lazily.

A matrix would be updated down a column at each merge, at a cache miss per entry. Here a merge is
only logged, and a row replays the merges that it has missed when it is next searched, so threads
can search different rows. Only clusters of three or more points keep a row; the others are measured
anew, unless a short list of neighbours settles their search. Whenever half of the
clusters are gone, the rows are closed up.
"""

cimport cython
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from arrayclust._ext.merging cimport HeapMerger, comes_first
from arrayclust._ext.pulse cimport Pulse
from arrayclust._ext.tiles cimport Tiles
from arrayclust._ext.union_find cimport find_root

import numpy as np

from arrayclust._core.threads import parallel_map, spans


cdef extern from "row_search.hpp" namespace "row_search" nogil:
    enum: RUN

    cdef struct Neighbour:
        double cost
        int32_t place, version

    void nearest(const double* row, Py_ssize_t length, Py_ssize_t own, Neighbour* found, int count)
    void prefetch "::__builtin_prefetch"(const void* place)

cdef enum:
    LINE = 8  # doubles in a cache line
    STRIP = 512  # targets that are measured at a time
    MOST_IN_GROUP = 12  # clusters that are measured together
    GROUP_CELLS = 1 << 14
    LISTED = 8
    LEAST_LISTED_TERMS = 1 << 15  # a row that takes less is as quick as a list
    TASK_TERMS = 1 << 22

include "row_recipes.pxi"


def row_bytes(Py_ssize_t n):
    """The most memory that rows take: at full length, there is at most one per two merges."""
    return (n // 4 + 2) * (n // (2 * LINE) + 1) * 2 * LINE * sizeof(double)


@cython.final
cdef class RowMerger(HeapMerger):
    cdef Tiles tiles
    cdef Pulse pulse
    cdef bint is_complete, is_average
    cdef Py_ssize_t group, pair_cost, length
    cdef double[::1] mass
    cdef object storage, spare_scratch
    cdef vector[double*] free_rows
    cdef vector[Recipe] recipes
    # Places in a row are called slots. They were last closed up after `closed_at` steps.
    cdef Py_ssize_t closed_at
    cdef vector[int32_t] occupant, slot_of, survivors
    cdef vector[Step] steps, slot_steps
    cdef vector[int32_t] wanted
    cdef vector[double*] destinations
    cdef vector[Part*] stored
    # Per small cluster: its nearest clusters, and a bound under which no other can come.
    cdef vector[Neighbour] lists
    cdef vector[double] unlisted
    cdef vector[int32_t] parent

    def __init__(self, Tiles tiles, n_columns, pair_cost, linkage, masses, Pulse pulse):
        cdef Py_ssize_t i, n = len(masses)
        super().__init__(n)
        self.tiles, self.pulse, self.pair_cost = tiles, pulse, pair_cost
        self.is_complete, self.is_average = linkage == "complete", linkage == "average"
        self.is_reducible, self.batch = True, n // 16 + 32
        # Rows that are measured together share the loads of the targets, but crowd the cache.
        self.group = min(MOST_IN_GROUP, n_columns // 2 + 1 + GROUP_CELLS // n)
        self.mass, self.spare_scratch = np.array(masses, np.float64), []
        self.length = (n // (2 * LINE) + 1) * 2 * LINE
        self.storage = np.empty(row_bytes(n) // 8 + LINE + RUN)  # untouched pages cost nothing
        cdef double* first = aligned(self.storage)
        for i in reversed(range(row_bytes(n) // 8 // self.length)):
            self.free_rows.push_back(first + i * self.length)
        self.recipes.resize(n)
        for i in range(n):
            self.recipes[i].first, self.recipes[i].share = Part(NULL, 0, Step(i, -1, 0)), -1
            self.occupant.push_back(i)
        self.slot_of = self.parent = self.occupant
        self.unlisted.resize(n)
        self.lists.resize(LISTED * n if n * pair_cost >= LEAST_LISTED_TERMS else 0)

    cdef int join(self, Py_ssize_t kept, Py_ssize_t gone) except -1 nogil:
        cdef double total = self.mass[kept] + self.mass[gone]
        cdef double share = self.mass[gone] / total if self.is_average else 0.5
        cdef Recipe* recipe = &self.recipes[kept]
        self.mass[kept], self.parent[gone] = total, kept
        self.unlisted[kept] = 0
        self.steps.push_back(Step(kept, gone, share))
        self.slot_steps.push_back(Step(self.slot_of[kept], self.slot_of[gone], share))
        if is_point(recipe.first) and is_point(self.recipes[gone].first):
            recipe.first = Part(NULL, self.done, Step(kept, gone, share))
        else:
            recipe.second, recipe.share = self.recipes[gone].first, share
        return 0

    cdef int search(self, vector[int32_t]& clusters) except -1 nogil:
        cdef Py_ssize_t i, count, task_size, terms = 1
        cdef Recipe* recipe
        cdef double* row
        if 2 * (self.n - self.done) <= <Py_ssize_t>self.occupant.size():
            self.close_up()
        self.wanted.clear()
        self.destinations.clear()
        for i in range(<Py_ssize_t>clusters.size()):
            recipe = &self.recipes[clusters[i]]
            if is_small(recipe) and self.search_list(clusters[i]):
                continue
            self.wanted.push_back(clusters[i])
            row = recipe.first.row
            if recipe.share >= 0 and not row:
                row = recipe.second.row
                if not row:
                    row = self.free_rows.back()
                    self.free_rows.pop_back()
            self.destinations.push_back(row)
            terms += 16 * self.occupant.size()
            if not recipe.first.row or (recipe.share >= 0 and not recipe.second.row):
                terms += self.pair_cost * self.n
        count = self.wanted.size()
        task_size = TASK_TERMS * count // terms + 1
        task_size = max(task_size, min(self.group, (count + 1) // 2))
        with gil:
            if count > task_size:
                parallel_map(self.search_span, spans(count, task_size))
            else:
                self.search_range(0, count)
        for i in range(count):
            recipe, row = &self.recipes[self.wanted[i]], self.destinations[i]
            if not row:
                continue
            if recipe.share >= 0 and recipe.second.row and recipe.second.row != row:
                self.free_rows.push_back(recipe.second.row)
            recipe.first.row, recipe.first.replayed, recipe.share = row, self.done, -1
        return 0

    cdef int search_list(self, Py_ssize_t own) except -1 nogil:
        """Propose a partner if the list proves one. Merges bring no unlisted cluster nearer."""
        cdef Neighbour best = Neighbour(self.unlisted[own], -1, 0)
        cdef Neighbour* entry
        cdef Recipe* other
        cdef double second
        cdef Py_ssize_t k
        for k in range(LISTED if best.cost else 0):
            entry = &self.lists[own * LISTED + k]
            if entry.version != self.clusters[entry.place].version:
                entry.place = find_root(self.parent.data(), entry.place)
                entry.version = self.clusters[entry.place].version
                other = &self.recipes[entry.place]
                entry.cost = self.distance(self.recipes[own].first, other.first)
                if other.share >= 0:
                    second = self.distance(self.recipes[own].first, other.second)
                    entry.cost = self.mix(entry.cost, second, other.share)
            if entry.cost < best.cost or (
                entry.cost == best.cost < self.unlisted[own]
                and comes_first(entry.place, best.place, own)
            ):
                best = entry[0]
        if best.place >= 0:
            self.propose(own, best.place, best.cost)
        return best.place >= 0

    cdef double distance(self, Part small, Part other) except -1 nogil:
        cdef Step own = small.points
        cdef Py_ssize_t k, count = 1 + (own.gone >= 0)
        cdef Py_ssize_t sources[2]
        cdef Py_ssize_t targets[2]
        cdef double found[2]
        cdef double ends[2]
        if other.row and other.replayed >= small.replayed:
            return other.row[self.slot_of[own.kept]]
        sources[0], sources[1] = own.kept, own.gone
        targets[0], targets[1] = other.points.kept, other.points.gone
        for k in range(count):
            if other.row:
                found[k] = other.row[self.slot_of[sources[k]]]
            elif targets[1] < 0:
                self.tiles.gather(sources[k], targets, 1, found + k)
            else:
                self.tiles.gather(sources[k], targets, 2, ends)
                found[k] = self.mix(ends[0], ends[1], other.points.share)
        return found[0] if count == 1 else self.mix(found[0], found[1], own.share)

    cdef inline double mix(self, double kept, double gone, double share) noexcept nogil:
        return max(kept, gone) if self.is_complete else blend(kept, gone, share)

    def search_span(self, span):
        self.search_range(span.start, span.stop)

    cdef int search_range(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Py_ssize_t count
        try:
            storage = self.spare_scratch.pop()
        except IndexError:
            storage = np.empty(self.group * (self.length + 4 * STRIP) + LINE)
        cdef double* scratch = aligned(storage)
        with nogil:
            while start < stop:
                count = min(self.group, stop - start)
                self.search_group(start, count, scratch)
                start += count
        self.spare_scratch.append(storage)
        return 0

    cdef int search_group(self, Py_ssize_t first, Py_ssize_t count, double* rows) except -1 nogil:
        cdef Py_ssize_t q, k, cluster, n_listed
        cdef Neighbour found[LISTED]
        cdef Recipe* recipe
        cdef double* row
        self.measure(&self.wanted[first], count, rows, rows + self.group * self.length)
        for q in range(count):
            cluster = self.wanted[first + q]
            recipe = &self.recipes[cluster]
            row = self.assemble(recipe, rows + q * self.length, self.destinations[first + q])
            n_listed = LISTED if is_small(recipe) and not self.lists.empty() else 1
            nearest(row, self.occupant.size(), self.slot_of[cluster], found, n_listed)
            if found[0].cost == INFINITY:
                raise OverflowError
            self.propose(cluster, self.occupant[found[0].place], found[0].cost)
            if n_listed == LISTED and self.n - self.done > LISTED:
                self.unlisted[cluster] = found[LISTED - 1].cost
                for k in range(LISTED):
                    found[k].place = self.occupant[found[k].place]
                    found[k].version = self.clusters[found[k].place].version
                    self.lists[cluster * LISTED + k] = found[k]
        return 0

    cdef int measure(
        self, const int32_t* clusters, Py_ssize_t count, double* rows, double* strips
    ) except -1 nogil:
        """Per cluster, the distances to all points from its parts that have no row, combined."""
        cdef Py_ssize_t points[4 * MOST_IN_GROUP]
        cdef Py_ssize_t q, k, size, n_parts, n_points = 0, start = 0
        cdef const Step* parts[2]
        cdef const Recipe* recipe
        cdef double* sources[2]
        cdef double* strip
        for q in range(count):
            for k in range(unstored_parts(&self.recipes[clusters[q]], parts)):
                points[n_points], points[n_points + 1] = parts[k].kept, parts[k].gone
                n_points += 1 + (parts[k].gone >= 0)
        while n_points and start < self.n:
            size, strip = min(STRIP, self.n - start), strips
            self.tiles.fill_chosen(points, n_points, start, start + size, strips, STRIP)
            for q in range(count):
                recipe = &self.recipes[clusters[q]]
                n_parts = unstored_parts(recipe, parts)
                for k in range(n_parts):
                    sources[k] = strip
                    if parts[k].gone >= 0:
                        self.combine(strip, strip + STRIP, parts[k].share, size, strip)
                    strip += STRIP * (1 + (parts[k].gone >= 0))
                if n_parts == 2:
                    self.combine(sources[0], sources[1], recipe.share, size, sources[0])
                if n_parts:
                    memcpy(rows + q * self.length + start, sources[0], size * sizeof(double))
            start += size
        return 0

    cdef double* assemble(self, Recipe* recipe, double* measured, double* out) noexcept nogil:
        """A cluster's current row, in `out` unless that is null."""
        cdef Py_ssize_t slot, width = self.occupant.size()
        cdef double* first = recipe.first.row
        cdef double* second = recipe.second.row if recipe.share >= 0 else NULL
        if not first or (recipe.share >= 0 and not second):
            self.replay(measured, self.steps.data(), 0, self.done)
            if self.closed_at:
                for slot in range(width):
                    measured[slot] = measured[self.occupant[slot]]
        if not first and not second:
            return <double*>memcpy(out, measured, width * sizeof(double)) if out else measured
        first = self.updated(&recipe.first) if first else measured
        if recipe.share >= 0:
            second = self.updated(&recipe.second) if second else measured
            self.combine(first, second, recipe.share, width, out)
        return out

    cdef inline double* updated(self, Part* part) noexcept nogil:
        cdef Py_ssize_t j
        if 32 * (self.done - part.replayed) > <Py_ssize_t>self.occupant.size():
            for j in range(<Py_ssize_t>self.occupant.size() // LINE):
                prefetch(part.row + j * LINE)
        self.replay(part.row, self.slot_steps.data(), part.replayed, self.done)
        part.replayed = self.done
        return part.row

    cdef void replay(
        self, double* row, const Step* steps, Py_ssize_t start, Py_ssize_t stop
    ) noexcept nogil:
        cdef Py_ssize_t t
        cdef Step step
        if self.is_complete:
            for t in range(start, stop):
                step = steps[t]
                row[step.kept] = max(row[step.kept], row[step.gone])
                row[step.gone] = NAN
        else:
            for t in range(start, stop):
                step = steps[t]
                row[step.kept] = blend(row[step.kept], row[step.gone], step.share)
                row[step.gone] = NAN

    cdef void combine(
        self, const double* first, const double* second, double share, Py_ssize_t count, double* out
    ) noexcept nogil:
        cdef Py_ssize_t j
        if self.is_complete:
            for j in range(count):
                out[j] = max(first[j], second[j])
        else:
            for j in range(count):
                out[j] = blend(first[j], second[j], share)

    cdef int close_up(self) except -1 nogil:
        cdef Py_ssize_t slot, cluster, half = self.length // 2
        cdef vector[double*] halves
        cdef Part* part
        self.survivors.clear()
        self.stored.clear()
        for slot in range(<Py_ssize_t>self.occupant.size()):
            cluster = self.occupant[slot]
            if self.clusters[cluster].version >= 0:
                self.survivors.push_back(slot)
                if self.recipes[cluster].first.row:
                    self.stored.push_back(&self.recipes[cluster].first)
                if self.recipes[cluster].share >= 0 and self.recipes[cluster].second.row:
                    self.stored.push_back(&self.recipes[cluster].second)
        with gil:
            task_size = TASK_TERMS // 32 // self.occupant.size()
            parallel_map(self.close_up_span, spans(self.stored.size(), task_size))
        for slot in range(<Py_ssize_t>self.survivors.size()):
            self.occupant[slot] = self.occupant[self.survivors[slot]]
            self.slot_of[self.occupant[slot]] = slot
        self.occupant.resize(self.survivors.size())
        if not self.closed_at:  # from now on, each row has room for two
            for slot in range(<Py_ssize_t>self.free_rows.size()):
                halves.push_back(self.free_rows[slot] + half)
                halves.push_back(self.free_rows[slot])
            for part in self.stored:
                halves.push_back(part.row + half)
            self.free_rows = halves
        self.closed_at = self.done
        return 0

    def close_up_span(self, span):
        cdef Py_ssize_t i, slot, start = span.start, stop = span.stop
        cdef double* row
        with nogil:
            for i in range(start, stop):
                row = self.updated(self.stored[i])
                for slot in range(<Py_ssize_t>self.survivors.size()):
                    row[slot] = row[self.survivors[slot]]


cdef inline double* aligned(double[::1] storage):
    return <double*>((<size_t>&storage[0] + 63) // 64 * 64)
