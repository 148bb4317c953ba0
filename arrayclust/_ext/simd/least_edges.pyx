"""Each source's least edges and k-th distance to a list of targets, from tiles of distances."""

cimport cython
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, sqrt
from libc.stdint cimport INT64_MAX, int16_t, int32_t, int64_t
from libcpp.algorithm cimport fill
from libcpp.mutex cimport mutex
from libcpp.vector cimport vector

from arrayclust._ext.quickselect cimport Neighbour, keep_nearest
from arrayclust._ext.simd.tree_kernels cimport WIDTH, Mask, at_most, differ, equal, pop_bit
from arrayclust._ext.tiles cimport Tiles

import numpy as np


cdef extern from "least_edges.hpp" namespace "least_edges" nogil:
    enum: GROUP

    Mask within(const double* values, double limit, int count)
    void insert(double* edges, Py_ssize_t size, double weight, double partner)
    double offer_to_all(const double*, double, double, const double*, double*, double*, Py_ssize_t)
    void paired_squares[T](const double* x, const T* rows, Py_ssize_t d, const int32_t*, double*)
    double weight_below(const double* values, const double* weights, Py_ssize_t n, double limit)
    double squared_length[T](const T* row, const double* origin, Py_ssize_t d)
    double round_row[T](const T*, const double*, Py_ssize_t d, double scale, int16_t*, double*)

cdef enum:
    TARGETS = 128

GROUP_SIZE = GROUP

include "rounded_rows.pxi"
include "prim.pxi"


def weighted_kth(const double[:, ::1] tile, double k, const double[::1] weights):
    """Per row, the least entry at which the columns within it weigh `k`, which all of them do."""
    cdef double[::1] kth = np.empty(tile.shape[0])
    cdef vector[Neighbour] items = vector[Neighbour](tile.shape[1])
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(tile.shape[0]):
            for j in range(tile.shape[1]):
                items[j].distance, items[j].weight = tile[i, j], weights[j]
            kth[i] = items[keep_nearest(items.data(), items.size(), k) - 1].distance
    return kth.base


@cython.final
cdef class EdgeLists:
    """Each source's `size` least edges, by weight and then by target. `size` is in whole groups.

    `sources` and `targets` are ``Ends``. If `mirrored`, their points are the same, and each pair is
    measured once. With a `gauge`, the tiles are of rounded rows and the weights are lower bounds.
    Threads may share out the sources in any way; the result is the same.
    """

    cdef Tiles tiles
    cdef Gauge gauge
    cdef bint mirrored
    cdef Py_ssize_t size
    cdef const double[::1] source_cores, target_cores
    cdef const int32_t[::1] source_labels, target_labels
    # Per source: the weights and then the partners. An empty slot has infinity for both.
    cdef double[:, ::1] lists
    # Per source: no greater entry of a tile can get on its list.
    cdef double[::1] limits
    cdef vector[mutex] locks  # one for every WIDTH sources

    def __init__(self, Tiles tiles, sources, targets, Py_ssize_t size, bint mirrored, Gauge gauge):
        self.tiles, self.size, self.mirrored, self.gauge = tiles, size, mirrored, gauge
        self.source_cores, self.target_cores = sources.cores, targets.cores
        padding = np.zeros(WIDTH, np.int32)
        self.source_labels = np.concatenate([sources.labels, padding])
        self.target_labels = np.concatenate([targets.labels, padding])
        self.lists = np.full((tiles.n_sources, 2 * size), np.inf)
        self.limits = np.full(tiles.n_sources + WIDTH, np.inf)
        self.locks = vector[mutex](tiles.n_sources // WIDTH + 1)

    def search(self, Py_ssize_t start, Py_ssize_t stop):
        cdef vector[double] tile = vector[double](WIDTH * TARGETS)
        cdef Py_ssize_t i1, j, j0, j1
        with nogil:
            while start < stop:
                i1 = min(start // WIDTH * WIDTH + WIDTH, stop)
                j1 = i1 if self.mirrored else self.tiles.n_targets
                # In sorted rows, going back from the diagonal meets the nearest first.
                while j1:
                    j = j0 = (j1 - 1) // TARGETS * TARGETS
                    self.tiles.fill(start, i1, j0, j1, tile.data(), TARGETS)
                    while j < j1:
                        self.scan(&tile[j - j0], start, i1, j, min(WIDTH, j1 - j))
                        if self.mirrored and j < start:
                            self.scan_mirror(&tile[j - j0], start, i1, j, min(WIDTH, start - j))
                        j += WIDTH
                    j1 = j0
                start = i1

    cdef int scan(
        self, const double* tile, Py_ssize_t i0, Py_ssize_t i1, Py_ssize_t j0, int count
    ) except -1 nogil:
        cdef Py_ssize_t i, j
        cdef Mask hits
        self.locks[i0 // WIDTH].lock()
        for i in range(i0, i1):
            hits = within(tile, self.limits[i], count)
            hits &= differ(&self.target_labels[j0], self.source_labels[i])
            while hits:
                j = pop_bit(&hits)
                self.offer(i, j0 + j, tile[j])
            tile += TARGETS
        self.locks[i0 // WIDTH].unlock()
        return 0

    cdef int scan_mirror(
        self, const double* tile, Py_ssize_t i0, Py_ssize_t i1, Py_ssize_t j0, int count
    ) except -1 nogil:
        """`scan`, with the columns of the tile as the sources."""
        cdef Py_ssize_t i, j
        cdef Mask hits
        self.locks[j0 // WIDTH].lock()
        for i in range(i0, i1):
            hits = at_most(tile, &self.limits[j0], count)
            hits &= differ(&self.source_labels[j0], self.target_labels[i])
            while hits:
                j = pop_bit(&hits)
                self.offer(j0 + j, i, tile[j])
            tile += TARGETS
        self.locks[j0 // WIDTH].unlock()
        return 0

    cdef inline void offer(self, Py_ssize_t i, Py_ssize_t j, double entry) noexcept nogil:
        if entry > self.limits[i]:
            return
        cdef double* edges = &self.lists[i, 0]
        cdef double weight = self.raised(i, j, self.gauge.bound(entry))
        if self.is_beyond(edges, weight, j):
            return
        insert(edges, self.size, weight, j)
        self.limits[i] = self.gauge.limit(edges[self.size - 1])

    cdef inline double raised(self, Py_ssize_t i, Py_ssize_t j, double distance) noexcept nogil:
        return max(distance, self.source_cores[i], self.target_cores[j])

    cdef inline bint is_beyond(self, const double* edges, double weight, double j) noexcept nogil:
        cdef double last = edges[self.size - 1]
        return weight > last or (weight == last and j > edges[2 * self.size - 1])

    def write(self, span, int32_t[:, ::1] partners, double[:, ::1] weights):
        """Once all sources are searched, give out these ones' lists with their true weights.

        From where an edge that was not listed could come in, slots hold -1 and a floor.
        """
        cdef Py_ssize_t i, slot, start = span.start, stop = span.stop
        cdef vector[double] weighed = vector[double](2 * self.size)
        cdef const double* edges
        with nogil:
            for i in range(start, stop):
                edges = &self.lists[i, 0]
                if self.gauge.step:
                    self.weigh(i, weighed)
                    edges = weighed.data()
                for slot in range(weights.shape[1]):
                    if edges[self.size + slot] < INFINITY:
                        partners[i, slot] = <int32_t>edges[self.size + slot]
                        weights[i, slot] = edges[slot]
                    else:
                        partners[i, slot], weights[i, slot] = -1, self.lists[i, self.size - 1]

    cdef int weigh(self, Py_ssize_t i, vector[double]& weighed) except -1 nogil:
        cdef const double* edges = &self.lists[i, 0]
        cdef vector[int32_t] partners
        cdef vector[double] distances
        cdef Py_ssize_t slot, count = 0
        cdef double weight
        while count < self.size and edges[self.size + count] < INFINITY:
            count += 1
        partners.assign(edges + self.size, edges + self.size + count)
        self.gauge.measure(i, partners, distances)
        fill(weighed.begin(), weighed.end(), INFINITY)
        for slot in range(count):
            weight = self.raised(i, partners[slot], distances[slot])
            if not self.is_beyond(edges, weight, partners[slot]):
                insert(weighed.data(), self.size, weight, partners[slot])
        return 0
