"""The bookkeeping of Boruvka's method (1926), for any way of searching for edges.

Edges are ordered by (weight, low row, high row). The order is total, so there is one minimum
spanning tree, whichever thread finds an edge first.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.algorithm cimport fill, sort
from libcpp.numeric cimport iota
from libcpp.utility cimport pair
from libcpp.vector cimport vector

import numpy as np

cdef enum:
    BATCH = 1024


@cython.final
cdef class Forest:
    """A growing forest on points that stand for `rows`, each with a list of `width` >= 2 edges.

    A round is `update_bounds` for all points, a search from those that need one, and `merge`. The
    largest component sits each round out: the others come to it.
    """

    def __init__(self, rows, Py_ssize_t width, Py_ssize_t padding=0):
        cdef Py_ssize_t i
        n = self.n_points = self.n_components = len(rows)
        self.rows, self.width, self.largest = rows, width, -1
        # One allocation is large enough for huge pages, where several would fault page by page.
        slots = n * (width + 2)
        arena = np.empty(12 * slots + 4 * (2 * n + padding), np.uint8)
        reals, numbers = arena[: 8 * slots].view(np.float64), arena[8 * slots :].view(np.int32)
        self.bounds, self.weights, self.found_weights = reals[: 3 * n].reshape(3, n)
        self.spare_weights = reals[3 * n :].reshape(n, width - 1)
        self.sizes, self.partners = numbers[:n], numbers[n : 2 * n]
        self.found_ends = numbers[2 * n : 4 * n].reshape(n, 2)
        self.spare_partners = numbers[4 * n : slots + n].reshape(n, width - 1)
        self.components = numbers[slots + n :]
        for i in range(self.n_points):
            self.bounds[i], self.weights[i], self.sizes[i], self.partners[i] = INFINITY, 0, 1, -1
        for i in range(self.components.shape[0]):
            self.components[i] = i
        self.used = np.empty(n, np.uint8)

    def update_bounds(self, slice span):
        """Drop these points' edges that have become internal, and let the next ones set bounds."""
        cdef Py_ssize_t start = span.start, stop = span.stop
        with nogil:
            while start < stop:
                self.update_batch(start, min(start + BATCH, stop))
                start += BATCH

    cdef Py_ssize_t holders(self, Py_ssize_t start, Py_ssize_t stop, int32_t* out) noexcept nogil:
        """List the points that have an edge at hand, as few do after some rounds. Count them."""
        cdef const int32_t* partners = &self.partners[0]
        cdef Py_ssize_t i, count = 0
        for i in range(start, stop):
            out[count] = i
            count += partners[i] >= 0
        return count

    cdef void update_batch(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        # Points that need work are listed first, because a branch on each could not be predicted.
        cdef int32_t[BATCH] holders, listed
        cdef const int32_t* components = &self.components[0]
        cdef const int32_t* spare_partners = &self.spare_partners[0, 0]
        cdef const double* spare_weights = &self.spare_weights[0, 0]
        cdef int32_t* partners = &self.partners[0]
        cdef double* weights = &self.weights[0]
        cdef double* bounds = &self.bounds[0]
        cdef uint8_t* used = &self.used[0]
        cdef Py_ssize_t i, k, slot, n_listed, count = 0, n_spare = self.width - 1
        cdef Py_ssize_t n_holders = self.holders(start, stop, holders)
        cdef int32_t partner
        cdef bint has_spare
        for k in range(n_holders):
            i = listed[count] = holders[k]
            count += components[partners[i]] == components[i]
        while count:
            n_listed, count = count, 0
            for k in range(n_listed):
                i = listed[count] = listed[k]
                has_spare, slot = used[i] < n_spare, i * n_spare + min(used[i], n_spare - 1)
                # With no spare left, the last weight stays as the floor.
                weights[i] = (&spare_weights[slot] if has_spare else &weights[i])[0]
                partners[i] = partner = spare_partners[slot] | (has_spare - 1)
                used[i] += has_spare
                count += (partner >= 0) & (components[max(partner, 0)] == components[i])
        for k in range(n_holders):
            i = listed[count] = holders[k]
            count += partners[i] >= 0
        for k in range(count):
            lower_bound_to(&bounds[components[listed[k]]], weights[listed[k]])

    def points_to_search(self):
        """The points with no edge at hand that might own their component's lightest."""
        cdef Py_ssize_t i, count = 0
        cdef int64_t[::1] points = np.empty(self.n_points, np.int64)
        for i in range(self.n_points):
            points[count] = i
            count += self.needs_search(i)
        return points.base[:count]

    def take_lists(
        self, const int64_t[::1] points, const int32_t[:, ::1] partners,
        const double[:, ::1] weights,
    ):
        """Give each of the `points` its 1 or `width` lightest edges out of its component."""
        cdef Py_ssize_t i
        for i in range(points.shape[0]):
            self.set_edges(points[i], &weights[i, 0], &partners[i, 0], weights.shape[1])

    def take_neighbors(
        self, const double[::1] cores, const int32_t[:, ::1] partners,
        const double[:, ::1] distances,
    ):
        """Give each point the edges that the sorted list of its nearest proves its lightest."""
        cdef vector[pair[double, int32_t]] edges
        cdef vector[double] weights = vector[double](self.width)
        cdef vector[int32_t] ends = vector[int32_t](self.width)
        cdef Py_ssize_t i, j, slot
        cdef double floor, weight
        with nogil:
            for i in range(self.n_points):
                floor = max(cores[i], distances[i, distances.shape[1] - 1])
                edges.clear()
                for slot in range(partners.shape[1]):
                    j = partners[i, slot]
                    weight = max(distances[i, slot], cores[i], cores[j])
                    if j != i and weight < floor:
                        edges.push_back(pair[double, int32_t](weight, j))
                sort(edges.begin(), edges.end())
                edges.resize(self.width, pair[double, int32_t](floor, -1))
                for slot in range(self.width):
                    weights[slot], ends[slot] = edges[slot].first, edges[slot].second
                self.set_edges(i, weights.data(), ends.data(), self.width)

    cdef int64_t ends_of(self, Py_ssize_t i) noexcept nogil:
        cdef int64_t a = self.rows[i], b = self.rows[self.partners[i]]
        return min(a, b) << 32 | max(a, b)

    def merge(self):
        """Add each component's lightest edge."""
        cdef int32_t[::1] owners = np.empty(self.n_components, np.int32)
        cdef int32_t[::1] targets = np.empty(self.n_components, np.int32)
        cdef Py_ssize_t count = self.n_components
        with nogil:
            self.find_owners(&owners[0])
            self.add_edges(&owners[0], &targets[0])
            self.renumber(&targets[0], &owners[0], count)

    cdef void find_owners(self, int32_t* owners) noexcept nogil:
        """Find the point that holds each component's lightest edge."""
        cdef int32_t[BATCH] listed
        cdef const int32_t* components = &self.components[0]
        cdef const double* weights = &self.weights[0]
        cdef const double* bounds = &self.bounds[0]
        cdef Py_ssize_t k, count, start = 0
        cdef int32_t i, owner
        if self.n_components == self.n_points:
            iota(owners, owners + self.n_points, 0)
            return
        fill(owners, owners + self.n_components, -1)
        while start < self.n_points:
            count = 0
            for k in range(self.holders(start, min(start + BATCH, self.n_points), listed)):
                i = listed[count] = listed[k]
                count += weights[i] <= bounds[components[i]]
            for k in range(count):
                i = listed[k]
                owner = owners[components[i]]
                if owner < 0 or weights[i] < weights[owner] or (
                    weights[i] == weights[owner] and self.ends_of(i) < self.ends_of(owner)
                ):
                    owners[components[i]] = i
            start += BATCH

    cdef void add_edges(self, const int32_t* owners, int32_t* targets) noexcept nogil:
        """Point each component at the one that it joins, or at itself if the others join it."""
        cdef Py_ssize_t edge = self.n_points - self.n_components
        cdef int32_t own, target
        cdef int64_t ends
        cdef bint is_new
        for own in range(self.n_components):
            if own == self.largest:
                targets[own] = own
            else:
                targets[own] = self.components[self.partners[owners[own]]]
        for own in range(self.n_components):
            if own == self.largest:
                continue
            # The only cycles are pairs that chose the same edge. The lower of the two gives it up.
            target = targets[own]
            is_new = targets[target] != own
            targets[own] = own + is_new * (target - own)
            ends = self.ends_of(owners[own])
            self.found_ends[edge, 0], self.found_ends[edge, 1] = ends >> 32, <int32_t>ends
            self.found_weights[edge] = self.weights[owners[own]]
            edge += is_new
        self.n_components = self.n_points - edge

    cdef void renumber(self, int32_t* targets, int32_t* numbers, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        cdef int32_t old, new, moved = 1, n_new = 0
        while moved:
            moved = 0
            for old in range(count):
                new = targets[targets[targets[old]]]
                moved |= new ^ targets[old]
                targets[old] = new
        for old in range(count):
            numbers[old] = n_new
            n_new += targets[old] == old
        # The bounds have served their turn, so the new sizes are added up in their place.
        self.bounds[:n_new] = 0
        for old in range(count):
            targets[old] = numbers[targets[old]]
            self.bounds[targets[old]] += self.sizes[old]
        self.largest = 0
        for new in range(n_new):
            self.sizes[new], self.bounds[new] = <int32_t>self.bounds[new], INFINITY
            if self.sizes[new] > self.sizes[self.largest]:
                self.largest = new
        self.bounds[self.largest] = -1
        for i in range(self.n_points):
            self.components[i] = targets[self.components[i]]

    def edges(self):
        """The finished tree's (low, high) pairs and weights, in the order found."""
        count = self.n_points - 1
        return self.found_ends.base[:count].copy(), self.found_weights.base[:count].copy()
