"""DIANA's splits.

Each cluster is a range of one list of members. A member keeps its total distance to its cluster and
its farthest fellow, so that a split reads only the distances of the rows that leave. A cluster is
surveyed afresh once it has shrunk enough to pay for that, or for cancellation to matter.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport partial_sort
from libcpp.queue cimport priority_queue
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from arrayclust._ext.pulse cimport Pulse
from arrayclust._ext.tiles cimport Tiles

import numpy as np

from arrayclust._core.threads import parallel_map, spans

cdef enum:
    SURVEY_ROWS = 8
    TASK_TERMS = 1 << 21
    MOST_FOLLOWERS = 64
    # Looking ahead pays where a pair and a whole row of pairs cost at least so much.
    AHEAD_PAIR = 25
    AHEAD_TERMS = 1 << 18

# Means that differ by less than this share of the diameter count as tied. Totals may fall by
# MOST_CANCELLATION before their rounding errors would come near that.
cdef double TIE = 2.0**-40
cdef double MOST_CANCELLATION = 256


cdef struct Member:
    int32_t row
    int32_t farthest  # once that row is in another cluster, `reach` is only an upper bound
    double reach
    double nearest
    double total


cdef struct Range:
    Py_ssize_t start, stop
    Py_ssize_t surveyed_size
    double surveyed_total  # the largest total at the last survey


include "member_distances.pxi"


@cython.final
cdef class Splitter:
    """`is_norm` says that the distances, or their square roots, obey the triangle inequality.

    If given, ``elsewhere(rows, totals, seed, tie)`` does the work of `grow_by_average` in clusters
    that are too large for a table. It returns a line for each member: whether it has moved, and its
    total and greatest distance within its part. With a seed of -1, no member moves.
    """

    cdef MemberDistances between
    cdef object elsewhere
    cdef Pulse pulse
    cdef Py_ssize_t n, pair_cost, done
    cdef bint is_norm, by_nearest
    cdef vector[Member] members
    cdef vector[int32_t] place_of
    cdef vector[Range] range_of  # by a cluster's lowest row
    cdef priority_queue[pair[double, Py_ssize_t]] widest  # (diameter, -lowest row)
    cdef Range surveying
    cdef Lookahead ahead
    # These three go by a member's place in the cluster being split.
    cdef vector[double] distances, pull
    cdef vector[char] has_moved
    cdef vector[vector[int32_t]] followers  # the rows whose nearest neighbour this is, if known

    def __init__(self, MemberDistances between, pair_cost, is_norm, by_nearest, elsewhere, pulse):
        cdef Py_ssize_t i, n = between.n
        self.between, self.n, self.pair_cost, self.elsewhere = between, n, pair_cost, elsewhere
        self.is_norm, self.by_nearest, self.pulse = is_norm, by_nearest, pulse
        for i in range(n):
            self.members.push_back(Member(i, i, 0, 0, 0))
            self.place_of.push_back(i)
        self.range_of.resize(n)
        self.distances.resize(n)
        self.pull.resize(n)
        self.has_moved.resize(n)
        self.followers.resize(n if by_nearest else 0)

    def run(self, Py_ssize_t n_splits):
        """The two lowest rows and the diameter of each split, and labels for what is left."""
        cdef int64_t[:, ::1] ends = np.empty((2, n_splits), np.int64)
        cdef double[::1] diameters = np.empty(n_splits)
        cdef int64_t[::1] labels = np.empty(self.n, np.int64)
        cdef Py_ssize_t i, middle, label = 0
        cdef Range part, whole = Range(0, self.n, 2 * self.n, 0)
        if self.is_elsewhere(whole):
            self.grow_elsewhere(whole, -1, 0)
        with nogil:
            self.enqueue(whole)
            while self.done < n_splits:
                diameters[self.done] = self.widest.top().first
                part = whole = self.range_of[-self.widest.top().second]
                self.widest.pop()
                middle = self.split(whole, diameters[self.done])
                part.stop = whole.start = middle
                ends[0, self.done], ends[1, self.done] = self.enqueue(part), self.enqueue(whole)
                self.done += 1
            while not self.widest.empty():
                part = self.range_of[-self.widest.top().second]
                self.widest.pop()
                for i in range(part.start, part.stop):
                    labels[self.members[i].row] = label
                label += 1
        return *ends.base, diameters.base, labels.base

    cdef Py_ssize_t enqueue(self, Range cluster) except -1 nogil:
        """Queue a new cluster by its diameter, single rows last. Returns its lowest row."""
        cdef Py_ssize_t i, lowest = self.n, size = cluster.stop - cluster.start
        cdef double diameter = -1
        for i in range(cluster.start, cluster.stop):
            lowest = min(lowest, self.members[i].row)
        if size > 1:
            if size <= self.between.table_rows and not self.between.lines[lowest]:
                cluster.surveyed_size = 2 * size
                with gil:
                    self.between.add_table(self.rows_of(cluster), cluster.start)
            if not self.is_elsewhere(cluster) and (
                4 * size <= 3 * cluster.surveyed_size
                or self.largest_total(cluster) * MOST_CANCELLATION < cluster.surveyed_total
            ):
                self.survey(cluster)
                cluster.surveyed_size, cluster.surveyed_total = size, self.largest_total(cluster)
                if cluster.surveyed_total == INFINITY:
                    raise OverflowError
            diameter = self.diameter(cluster)
        self.range_of[lowest] = cluster
        self.widest.push(pair[double, Py_ssize_t](diameter, -lowest))
        return lowest

    cdef inline bint is_elsewhere(self, Range cluster) noexcept nogil:
        return self.elsewhere is not None and cluster.stop - cluster.start > self.between.table_rows

    cdef rows_of(self, Range cluster):
        cdef int32_t[::1] rows = np.empty(cluster.stop - cluster.start, np.int32)
        cdef Py_ssize_t j
        for j in range(rows.shape[0]):
            rows[j] = self.members[cluster.start + j].row
        return rows.base

    cdef int grow_elsewhere(self, Range cluster, Py_ssize_t seed, double diameter) except -1:
        cdef Member* members = &self.members[cluster.start]
        cdef double[::1] totals = np.empty(cluster.stop - cluster.start)
        cdef const double[:, :] found
        cdef Py_ssize_t j
        for j in range(totals.shape[0]):
            totals[j] = members[j].total
        found = self.elsewhere(self.rows_of(cluster), totals.base, seed, TIE * diameter)
        for j in range(totals.shape[0]):
            self.has_moved[j], members[j].farthest = found[j, 0] != 0, members[j].row
            members[j].total, members[j].reach = found[j, 1], found[j, 2]
            if members[j].total == INFINITY:
                raise OverflowError
        return self.pulse.beat(self.done)

    cdef double largest_total(self, Range cluster) noexcept nogil:
        cdef double largest = 0
        cdef Py_ssize_t i
        for i in range(cluster.start, cluster.stop):
            largest = max(largest, self.members[i].total)
        return largest

    cdef inline bint holds(self, Range cluster, Py_ssize_t row) noexcept nogil:
        return cluster.start <= self.place_of[row] < cluster.stop

    cdef double diameter(self, Range cluster) except -1 nogil:
        cdef double found = 0
        cdef Py_ssize_t i, widest = cluster.start
        cdef priority_queue[pair[double, Py_ssize_t]] suspects
        for i in range(cluster.start, cluster.stop):
            if self.holds(cluster, self.members[i].farthest):
                found = max(found, self.members[i].reach)
            if self.members[i].reach > self.members[widest].reach:
                widest = i
        if self.members[widest].reach <= found:
            return found
        self.summarise(widest, cluster, self.measure(widest, cluster))
        found = max(found, self.members[widest].reach)
        # A wider pair needs two rows of greater reach, and they cannot both be close to `widest`.
        for i in range(cluster.start, cluster.stop):
            if self.members[i].reach > found:
                if not self.is_norm or 5 * self.distances[i - cluster.start] > found:
                    suspects.push(pair[double, Py_ssize_t](self.members[i].reach, i))
        while not suspects.empty() and suspects.top().first > found:
            i = suspects.top().second
            suspects.pop()
            self.summarise(i, cluster, self.measure(i, cluster))
            found = max(found, self.members[i].reach)
        return found

    cdef double* measure(self, Py_ssize_t place, Range cluster) except NULL nogil:
        cdef Py_ssize_t row = self.members[place].row
        self.pulse.beat(self.done)
        self.between.fill(&row, 1, cluster.start, cluster.stop, self.distances.data())
        return self.distances.data()

    cdef void summarise(self, Py_ssize_t place, Range cluster, double* distances) noexcept nogil:
        """Renew a member from its distances to the cluster."""
        cdef Member* member = &self.members[place]
        cdef Py_ssize_t j, own = place - cluster.start, farthest = own
        cdef Py_ssize_t size = cluster.stop - cluster.start
        cdef double reach = 0, nearest = INFINITY, even = 0, odd = 0
        distances[own] = 0
        for j in range(size // 2):
            even += distances[2 * j]
            odd += distances[2 * j + 1]
            if max(distances[2 * j], distances[2 * j + 1]) > reach:
                farthest = 2 * j + (distances[2 * j + 1] > distances[2 * j])
                reach = distances[farthest]
        if size % 2:
            even += distances[size - 1]
            if distances[size - 1] > reach:
                farthest, reach = size - 1, distances[size - 1]
        if self.by_nearest:
            for j in range(size):
                if distances[j] < nearest and j != own:
                    nearest = distances[j]
        member.total, member.reach, member.nearest = even + odd, reach, nearest
        member.farthest = self.members[cluster.start + farthest].row

    cdef int survey(self, Range cluster) except -1 nogil:
        cdef Py_ssize_t size = cluster.stop - cluster.start
        cdef Py_ssize_t task_size = TASK_TERMS // (size * self.pair_cost) + SURVEY_ROWS
        if size <= task_size:
            return self.survey_places(cluster, cluster.start, cluster.stop)
        self.surveying = cluster
        with gil:
            parallel_map(self.survey_span, spans(size, task_size))
        return 0

    def survey_span(self, span):
        cdef Py_ssize_t start = span.start, stop = span.stop, first = self.surveying.start
        with nogil:
            self.survey_places(self.surveying, first + start, first + stop)

    cdef int survey_places(self, Range cluster, Py_ssize_t start, Py_ssize_t stop) except -1 nogil:
        cdef Py_ssize_t r, count, size = cluster.stop - cluster.start
        cdef vector[double] found
        cdef Py_ssize_t rows[SURVEY_ROWS]
        found.resize(SURVEY_ROWS * size)
        while start < stop:
            count = min(SURVEY_ROWS, stop - start)
            for r in range(count):
                rows[r] = self.members[start + r].row
            self.between.fill(rows, count, cluster.start, cluster.stop, found.data())
            for r in range(count):
                self.summarise(start + r, cluster, &found[r * size])
            start += count
        return 0

    cdef Py_ssize_t split(self, Range cluster, double diameter) except -1 nogil:
        """Put the splinter first, and return where the rest begins."""
        cdef Py_ssize_t j, seed, size = cluster.stop - cluster.start
        cdef bint pulled = True
        for j in range(size):
            self.pull[j], self.has_moved[j] = 0, False
        seed = self.leader(cluster, 0, -1, TIE * diameter * size)
        if self.is_elsewhere(cluster):
            with gil:
                self.grow_elsewhere(cluster, seed, diameter)
            return self.partition(cluster)
        if self.by_nearest:
            pulled = 2 * self.grow_by_nearest(cluster, seed) <= size
            for j in range(size):
                if self.has_moved[j] == pulled:
                    self.add_pull(cluster, j, self.measure(cluster.start + j, cluster))
        else:
            self.grow_by_average(cluster, seed, diameter)
        cdef Member* members = &self.members[cluster.start]
        for j in range(size):
            members[j].total = (
                self.pull[j] if self.has_moved[j] == pulled else members[j].total - self.pull[j]
            )
        seed = members[seed].row
        cluster.stop = self.partition(cluster)
        if self.by_nearest:
            self.find_new_neighbours(cluster, seed)
        return cluster.stop

    cdef Py_ssize_t leader(
        self, Range cluster, double factor, double floor, double tie
    ) noexcept nogil:
        """The remaining member with the most of total - factor * pull, if that exceeds `floor`."""
        cdef const Member* members = &self.members[cluster.start]
        cdef const double* pull = self.pull.data()
        cdef Py_ssize_t j, best = -1
        cdef double value, most = floor
        for j in range(cluster.stop - cluster.start):
            value = members[j].total - factor * pull[j]
            if value >= most - tie and value > floor and not self.has_moved[j]:
                if best < 0 or value > most + tie or members[j].row < members[best].row:
                    best, most = j, value
        return best

    cdef void add_pull(self, Range cluster, Py_ssize_t mover, double* distances) noexcept nogil:
        cdef double* pull = self.pull.data()
        cdef Py_ssize_t j
        distances[mover] = 0
        for j in range(cluster.stop - cluster.start):
            pull[j] += distances[j]

    cdef int grow_by_average(
        self, Range cluster, Py_ssize_t mover, double diameter
    ) except -1 nogil:
        cdef Py_ssize_t moved = 0, others = cluster.stop - cluster.start - 1
        cdef double tie = 0, factor = 0
        cdef bint looks_ahead = (
            self.pair_cost >= AHEAD_PAIR and others * self.pair_cost >= AHEAD_TERMS
            and not self.between.lines[self.members[cluster.start].row]
        )
        while mover >= 0:
            self.has_moved[mover] = True
            if looks_ahead and moved >= 2:  # many splits end sooner
                self.add_pull(cluster, mover, self.look_ahead(cluster, mover, factor, moved == 2))
            else:
                self.add_pull(cluster, mover, self.measure(cluster.start + mover, cluster))
            moved, others = moved + 1, others - 1
            if not others:
                break
            # The gain is (total - pull) / others - pull / moved.
            factor, tie = 1 + others / <double>moved, TIE * diameter * others
            mover = self.leader(cluster, factor, tie, tie)
        return 0

    cdef double* look_ahead(
        self, Range cluster, Py_ssize_t mover, double factor, bint is_first
    ) except NULL with gil:
        """The distances from `mover`. If they are not known, those of the next best come along."""
        cdef const Member* members = &self.members[cluster.start]
        cdef vector[pair[double, int32_t]] ranked
        cdef Py_ssize_t j, size = cluster.stop - cluster.start
        cdef double gain
        if is_first:
            self.ahead = Lookahead(self.between.tiles, cluster.start, size)
        if self.ahead.line_of[mover] < 0:
            ranked.push_back(pair[double, int32_t](-INFINITY, mover))
            for j in range(size):
                gain = members[j].total - factor * self.pull[j]
                if gain > 0 and not self.has_moved[j]:
                    ranked.push_back(pair[double, int32_t](-gain, j))
            self.ahead.renew(ranked, members)
            self.pulse.beat(self.done)
        return &self.ahead.lines[self.ahead.line_of[mover], 0]

    cdef Py_ssize_t grow_by_nearest(self, Range cluster, Py_ssize_t seed) except -1 nogil:
        """A row follows when one of its nearest neighbours has moved. Returns how many move."""
        cdef Py_ssize_t j, row, moved = 1, size = cluster.stop - cluster.start
        cdef const Member* members = &self.members[cluster.start]
        cdef const double* distances
        cdef priority_queue[Py_ssize_t] movers
        cdef vector[int32_t] found
        cdef vector[int32_t]* followers
        self.has_moved[seed] = True
        movers.push(-members[seed].row)
        while not movers.empty() and moved < size:
            row = -movers.top()
            movers.pop()
            followers = &self.followers[row]
            if followers.empty():
                distances = self.measure(self.place_of[row], cluster)
                found.assign(1, row)
                for j in range(size):
                    if distances[j] <= members[j].nearest:
                        found.push_back(members[j].row)
                # On a lattice most rows move at every split, so their followers are worth keeping.
                if found.size() <= MOST_FOLLOWERS:
                    followers[0] = found
                followers = &found
            for row in followers[0]:
                j = self.place_of[row] - cluster.start
                if 0 <= j < size and not self.has_moved[j]:
                    self.has_moved[j] = True
                    movers.push(-row)
                    moved += 1
        if moved < size:
            return moved
        while movers.size() > 1:  # the last row has no other to compare with, and stays
            movers.pop()
        self.has_moved[self.place_of[-movers.top()] - cluster.start] = False
        return size - 1

    cdef int find_new_neighbours(self, Range splinter, Py_ssize_t seed) except -1 nogil:
        """Only the seed can have left its nearest neighbours behind."""
        cdef Py_ssize_t j, row, place = self.place_of[seed]
        cdef double* distances = self.measure(place, splinter)
        cdef double before = self.members[place].nearest
        self.summarise(place, splinter, distances)
        for j in range(splinter.stop - splinter.start):
            row = self.members[splinter.start + j].row
            if before < distances[j] <= self.members[place].nearest:
                if not self.followers[row].empty():
                    self.followers[row].push_back(seed)
        return 0

    cdef Py_ssize_t partition(self, Range cluster) noexcept nogil:
        cdef Py_ssize_t low = cluster.start, high = cluster.stop - 1
        while True:
            while low <= high and self.has_moved[low - cluster.start]:
                low += 1
            while low <= high and not self.has_moved[high - cluster.start]:
                high -= 1
            if low > high:
                return low
            self.members[low], self.members[high] = self.members[high], self.members[low]
            self.place_of[self.members[low].row], self.place_of[self.members[high].row] = low, high
            self.between.swap(self.members[low].row, low, high)
            low, high = low + 1, high - 1
