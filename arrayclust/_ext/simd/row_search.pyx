"""Complete, average and weighted linkage, from rows of linkage distances that are updated lazily.

A matrix would be updated down a column at each merge, at a cache miss per entry. Here a merge is
only logged, and a row replays the merges that it has missed when it is next searched, so threads
can search different rows. Only clusters of three or more points keep a row; the others are measured
anew. Whenever half of the clusters are gone, the rows are closed up.
"""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport int32_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from arrayclust._ext.merging cimport HeapMerger
from arrayclust._ext.pulse cimport Pulse
from arrayclust._ext.tiles cimport Tiles

import numpy as np

from arrayclust._core.threads import parallel_map, spans


cdef extern from "row_search.hpp" namespace "row_search" nogil:
    Py_ssize_t nearest(const double* row, Py_ssize_t length, Py_ssize_t own)
    void prefetch "::__builtin_prefetch"(const void* place)

cdef enum:
    LINE = 8  # doubles in a cache line
    STRIP = 4096  # so many coordinates of targets stay in the first-level cache
    LONGEST_STRIP = 512
    MOST_IN_GROUP = 16
    TASK_TERMS = 1 << 23


cdef struct Step:
    int32_t kept
    int32_t gone
    double share  # the part of the new cluster's distances that comes from `gone`


# A cluster as it was last searched: a row that has replayed so many steps, or one or two points.
cdef struct Part:
    double* row
    Py_ssize_t replayed
    Step points  # `gone` is -1 for a single point


# A cluster that has merged since it was searched has two parts.
cdef struct Recipe:
    Part first
    Part second
    double share  # of the second part; -1 if there is none


def row_bytes(Py_ssize_t n):
    """The most memory that rows take: at full length, there is at most one per two merges."""
    return (n // 4 + 2) * (n // (2 * LINE) + 1) * 2 * LINE * sizeof(double)


@cython.final
cdef class RowMerger(HeapMerger):
    cdef Tiles tiles
    cdef Pulse pulse
    cdef bint is_complete, is_average
    cdef Py_ssize_t strip, group, pair_cost, length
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

    def __init__(self, Tiles tiles, n_columns, pair_cost, linkage, masses, Pulse pulse):
        cdef Py_ssize_t i, n = len(masses)
        super().__init__(n)
        self.tiles, self.pulse, self.pair_cost = tiles, pulse, pair_cost
        self.is_complete, self.is_average = linkage == "complete", linkage == "average"
        self.is_reducible, self.batch = True, n // 32 + 1
        self.strip = min(LONGEST_STRIP, (STRIP // 32 // n_columns + 1) * 32)
        self.group = min(MOST_IN_GROUP, (n_columns + 2) // 3)
        self.mass, self.spare_scratch = np.array(masses, np.float64), []
        self.length = (n // (2 * LINE) + 1) * 2 * LINE
        self.storage = np.empty(row_bytes(n) // 8 + LINE)  # pages count only once they are touched
        cdef double* first = aligned(self.storage)
        for i in reversed(range(row_bytes(n) // 8 // self.length)):
            self.free_rows.push_back(first + i * self.length)
        self.recipes.resize(n)
        for i in range(n):
            self.recipes[i].first, self.recipes[i].share = Part(NULL, 0, Step(i, -1, 0)), -1
            self.occupant.push_back(i)
        self.slot_of = self.occupant

    cdef int join(self, Py_ssize_t kept, Py_ssize_t gone) except -1 nogil:
        cdef double total = self.mass[kept] + self.mass[gone]
        cdef double share = self.mass[gone] / total if self.is_average else 0.5
        cdef Recipe* recipe = &self.recipes[kept]
        self.mass[kept] = total
        self.steps.push_back(Step(kept, gone, share))
        self.slot_steps.push_back(Step(self.slot_of[kept], self.slot_of[gone], share))
        if is_point(recipe.first) and is_point(self.recipes[gone].first):
            recipe.first.points = Step(kept, gone, share)
        else:
            recipe.second, recipe.share = self.recipes[gone].first, share
        return 0

    cdef int search(self, vector[int32_t]& clusters) except -1 nogil:
        cdef Py_ssize_t i, terms, task_size, count = clusters.size()
        cdef Recipe* recipe
        cdef double* row
        if 2 * (self.n - self.done) <= <Py_ssize_t>self.occupant.size():
            self.close_up()
        self.wanted, terms = clusters, 0
        self.destinations.clear()
        for i in range(count):
            recipe = &self.recipes[clusters[i]]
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
        task_size = (TASK_TERMS * count // terms // self.group + 1) * self.group
        with gil:
            parallel_map(self.search_span, spans(count, task_size))
        for i in range(count):
            recipe, row = &self.recipes[clusters[i]], self.destinations[i]
            if recipe.share >= 0 and recipe.second.row and recipe.second.row != row:
                self.free_rows.push_back(recipe.second.row)
            recipe.first.row, recipe.first.replayed, recipe.share = row, self.done, -1
        return 0

    def search_span(self, span):
        cdef Py_ssize_t count, start = span.start, stop = span.stop
        try:
            storage = self.spare_scratch.pop()
        except IndexError:
            storage = np.empty(self.group * self.length + LINE)
        cdef double* scratch = aligned(storage)
        with nogil:
            while start < stop:
                count = min(self.group, stop - start)
                self.search_group(start, count, scratch)
                start += count
        self.spare_scratch.append(storage)

    cdef int search_group(self, Py_ssize_t first, Py_ssize_t count, double* scratch) except -1 nogil:
        cdef Py_ssize_t q, cluster, slot, start = 0, width = self.occupant.size()
        cdef double* row
        # All queries pass over one strip of the targets while it is in the cache.
        while start < self.n:
            for q in range(count):
                self.measure(
                    &self.recipes[self.wanted[first + q]], start, min(start + self.strip, self.n),
                    scratch + q * self.length + start,
                )
            start += self.strip
        for q in range(count):
            cluster = self.wanted[first + q]
            row = self.assemble(
                &self.recipes[cluster], scratch + q * self.length, self.destinations[first + q]
            )
            slot = nearest(row, width, self.slot_of[cluster])
            if slot < 0:
                raise OverflowError
            self.propose(cluster, self.occupant[slot], row[slot])
        return 0

    cdef int measure(
        self, const Recipe* recipe, Py_ssize_t start, Py_ssize_t stop, double* out
    ) except -1 nogil:
        """The distances to these points from the parts that have no row, taken together."""
        cdef double other[LONGEST_STRIP]
        if not recipe.first.row:
            self.measure_part(recipe.first.points, start, stop, out)
        if recipe.share >= 0 and not recipe.second.row:
            if recipe.first.row:
                return self.measure_part(recipe.second.points, start, stop, out)
            self.measure_part(recipe.second.points, start, stop, other)
            self.combine(out, other, recipe.share, stop - start, out)
        return 0

    cdef int measure_part(
        self, Step points, Py_ssize_t start, Py_ssize_t stop, double* out
    ) except -1 nogil:
        cdef double other[LONGEST_STRIP]
        self.tiles.fill(points.kept, points.kept + 1, start, stop, out, 0)
        if points.gone >= 0:
            self.tiles.fill(points.gone, points.gone + 1, start, stop, other, 0)
            self.combine(out, other, points.share, stop - start, out)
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


cdef inline bint is_point(Part part) noexcept nogil:
    return not part.row and part.points.gone < 0


cdef inline double blend(double kept, double gone, double share) noexcept nogil:
    """The weighted mean, in a form that keeps equal distances tied."""
    return kept + share * (gone - kept)


cdef inline double* aligned(double[::1] storage):
    return <double*>((<size_t>&storage[0] + 63) // 64 * 64)
