"""Linkages other than single, when only clusters that an edge joins may merge."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from arrayclust._ext.merging cimport Centres, HeapMerger, Step, comes_first, mix
from arrayclust._ext.tiles cimport Tiles

import numpy as np


cdef struct Edge:
    int32_t ends  # the exclusive or of its two clusters, so either gives the other; 0 if dropped
    double cost


def edge_lengths(Tiles tiles, const Py_ssize_t[::1] starts, const Py_ssize_t[::1] targets):
    """The distance for each entry of a graph in CSR form."""
    cdef double[::1] lengths = np.empty(targets.shape[0])
    cdef Py_ssize_t i, first
    for i in range(starts.shape[0] - 1):
        PyErr_CheckSignals()
        first = starts[i]
        if starts[i + 1] > first:
            tiles.gather(i, &targets[first], starts[i + 1] - first, &lengths[first])
    return lengths.base


@cython.final
cdef class GraphMerger(HeapMerger):
    """The edges must be distinct and connect all rows. With `centres`, `lengths` is not read."""

    cdef Centres centres
    cdef vector[Edge] edges
    cdef vector[vector[int64_t]] edges_of
    cdef vector[int64_t] edge_to

    def __init__(
        self, linkage, masses, const int64_t[::1] low, const int64_t[::1] high,
        const double[::1] lengths, Centres centres,
    ):
        cdef Py_ssize_t e
        super().__init__(masses, linkage)
        self.centres = centres
        self.edges.resize(low.shape[0])
        self.edges_of.resize(self.n)
        self.edge_to.assign(self.n, -1)
        for e in range(low.shape[0]):
            self.edges[e].ends = low[e] ^ high[e]
            self.edges[e].cost = lengths[e] if centres is None else centres.cost(low[e], high[e])
            self.edges_of[low[e]].push_back(e)
            self.edges_of[high[e]].push_back(e)

    cdef int search(self, vector[int32_t]& clusters) except -1 nogil:
        cdef int32_t cluster, other, partner
        cdef int64_t e
        cdef double cost
        for cluster in clusters:
            cost, partner = INFINITY, -1
            for e in self.edges_of[cluster]:
                other = self.edges[e].ends ^ cluster
                if other == cluster or self.edges[e].cost > cost:
                    continue
                if self.edges[e].cost < cost or comes_first(other, partner, cluster):
                    cost, partner = self.edges[e].cost, other
            if partner < 0:
                raise OverflowError
            self.propose(cluster, partner, cost)
        return 0

    cdef int join(self, Step step) except -1 nogil:
        cdef Py_ssize_t count = 0, other, kept = step.kept, gone = step.gone
        cdef vector[int64_t]* merged = &self.edges_of[kept]
        cdef vector[int64_t] absorbed
        cdef int64_t e
        cdef Edge* twin
        for e in merged[0]:
            other = self.edges[e].ends ^ kept
            if other != kept and other != gone:
                self.edge_to[other] = merged[0][count] = e
                count += 1
        merged.resize(count)
        absorbed.swap(self.edges_of[gone])
        for e in absorbed:
            other = self.edges[e].ends ^ gone
            if other == kept or other == gone:
                continue
            if self.edge_to[other] < 0:
                self.edges[e].ends = other ^ kept
                merged.push_back(e)
            else:
                twin = &self.edges[self.edge_to[other]]
                twin.cost = mix(self.is_complete, twin.cost, self.edges[e].cost, step.share)
                self.edges[e].ends = 0
        if self.centres is not None:
            self.centres.join(step, self.mass[kept])
        for e in merged[0]:
            other = self.edges[e].ends ^ kept
            self.edge_to[other] = -1
            if self.centres is not None:
                self.edges[e].cost = self.centres.cost(kept, other)
        return 0
