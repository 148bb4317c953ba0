"""The sequential phases of the Leiden algorithm.

A graph is symmetric, in CSR form, with positive weights and no loops. Its `degrees` include what
loops it had. A node of degree k gains ``w - penalty * k * K`` by joining a community of degree K to
which it has edges of weight w.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t

from arrayclust._ext.core.progress cimport ProgressCallback

import numpy as np


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* place)

# A move must gain this share of the node's degree, so that rounding cannot cause a cycle.
cdef double LEAST_GAIN = 1e-10
cdef enum:
    AHEAD = 4


cdef class Adjacency:
    """A graph's arrays, and a sum of edge weights for each group that some nodes touch."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] columns
    cdef const double[::1] weights, degrees
    cdef double[::1] sums
    cdef int32_t[::1] touched
    cdef ProgressCallback callback
    cdef Py_ssize_t n

    def __init__(self, starts, columns, weights, degrees):
        self.starts, self.columns, self.weights, self.degrees = starts, columns, weights, degrees
        self.n = len(degrees)
        self.sums, self.touched = np.zeros(self.n), np.empty(self.n + 1, np.int32)
        self.callback = ProgressCallback(int)

    cdef inline Py_ssize_t add_edges(
        self, Py_ssize_t node, const int32_t* groups, Py_ssize_t count
    ) noexcept nogil:
        """Add the node's edges to `sums`, and new groups to the first `count` of `touched`."""
        cdef const int32_t* columns = &self.columns[0]
        cdef const double* weights = &self.weights[0]
        cdef double* sums = &self.sums[0]
        cdef int32_t* touched = &self.touched[0]
        cdef int64_t edge
        cdef int32_t group
        for edge in range(self.starts[node], self.starts[node + 1]):
            group = groups[columns[edge]]
            touched[count] = group
            count += sums[group] == 0
            sums[group] += weights[edge]
        return count

    cdef inline void expect(self, Py_ssize_t node, Py_ssize_t later) noexcept nogil:
        """Nodes come in random order, which the processor cannot foresee."""
        cdef int64_t edge = self.starts[node]
        prefetch(&self.starts[later])
        prefetch(&self.degrees[node])
        prefetch(&self.columns[0] + edge)
        prefetch(&self.columns[0] + edge + 16)
        prefetch(&self.weights[0] + edge)
        prefetch(&self.weights[0] + edge + 8)
        prefetch(&self.weights[0] + edge + 16)

    def move_nodes(
        self, int32_t[::1] labels, double penalty, const int32_t[::1] order, double max_visits
    ):
        """Move nodes to their best community. After one round, only neighbors of moved nodes."""
        cdef Py_ssize_t n = self.n, mask = (<Py_ssize_t>1 << int(n).bit_length()) - 1
        cdef double[::1] totals = np.bincount(labels, self.degrees, n)
        cdef int64_t[::1] sizes = np.bincount(labels, minlength=n)
        cdef int32_t[::1] unused = np.empty(n, np.int32), queue = np.zeros(mask + 1, np.int32)
        cdef uint8_t[::1] is_queued = np.ones(n, np.uint8)
        cdef Py_ssize_t i, count, edge, head = 0, tail = n, n_unused = 0
        cdef int32_t node, own, best, other
        cdef double degree, price, gain, most
        cdef bint wakes
        queue[:n] = order
        with nogil:
            for i in range(n):
                unused[n_unused] = i
                n_unused += sizes[i] == 0
            while head < tail and head < max_visits:
                if head % 1024 == 0:
                    self.callback.poll(0)
                self.expect(queue[(head + AHEAD) & mask], queue[(head + 2 * AHEAD) & mask])
                node = queue[head & mask]
                head += 1
                is_queued[node], own, degree = False, labels[node], self.degrees[node]
                count, price = self.add_edges(node, &labels[0], 0), penalty * degree
                totals[own] = totals[own] - degree if sizes[own] > 1 else 0
                best, most = own, self.sums[own] - price * totals[own] + LEAST_GAIN * degree
                if most < 0 and sizes[own] > 1:
                    best, most = -1, 0
                for i in range(count):
                    other = self.touched[i]
                    gain, self.sums[other] = self.sums[other] - price * totals[other], 0
                    best = other if gain > most else best
                    most = max(most, gain)
                if best < 0:
                    n_unused -= 1
                    best = unused[n_unused]
                totals[best] += degree
                if best == own:
                    continue
                labels[node] = best
                sizes[best] += 1
                sizes[own] -= 1
                unused[n_unused] = own
                n_unused += sizes[own] == 0
                for edge in range(self.starts[node], self.starts[node + 1]):
                    other = self.columns[edge]
                    wakes = (labels[other] != best) & (is_queued[other] == 0)
                    queue[tail & mask] = other
                    is_queued[other] |= wakes
                    tail += wakes

    def refine(self, const int32_t[::1] labels, double penalty, const int32_t[::1] order):
        """Connected parts of the communities, each named after one of its nodes.

        A node that is still alone joins the best part in its community. Both must be well
        connected: leaving the community would not pay.
        """
        cdef Py_ssize_t n = self.n, place, i, edge, count
        cdef const double[::1] totals = np.bincount(labels, self.degrees, n)
        cdef double[::1] volumes = np.array(self.degrees), cuts = np.empty(n)
        cdef int32_t[::1] parts = np.arange(n, dtype=np.int32)
        cdef uint8_t[::1] is_alone = np.ones(n, np.uint8)
        cdef int32_t node, best, other, own
        cdef double degree, weight, gain, most, shared
        with nogil:
            for node in range(n):
                weight, own = 0, labels[node]
                for edge in range(self.starts[node], self.starts[node + 1]):
                    weight += self.weights[edge] * (labels[self.columns[edge]] == own)
                cuts[node] = weight
            for place in range(n):
                if place % 1024 == 0:
                    self.callback.poll(0)
                self.expect(order[min(place + AHEAD, n - 1)], order[min(place + 2 * AHEAD, n - 1)])
                node = order[place]
                own, degree = labels[node], self.degrees[node]
                if not is_alone[node] or cuts[node] < penalty * degree * (totals[own] - degree):
                    continue
                count, best, most, shared = self.add_edges(node, &parts[0], 0), node, 0, 0
                for i in range(count):
                    other = self.touched[i]
                    weight, self.sums[other] = self.sums[other], 0
                    gain = weight - penalty * degree * volumes[other]
                    if gain > most and labels[other] == own and (
                        cuts[other] >= penalty * volumes[other] * (totals[own] - volumes[other])
                    ):
                        best, most, shared = other, gain, weight
                if best != node:
                    parts[node], is_alone[best] = best, False
                    volumes[best] += degree
                    cuts[best] += cuts[node] - 2 * shared
        return parts.base

    def aggregate(self, const int32_t[::1] parts, Py_ssize_t n_parts):
        """The four arrays of the graph that has a node for each part."""
        cdef Py_ssize_t part, place, i, count, size = 0, n = self.n
        cdef Py_ssize_t most = min(self.starts[n], n_parts * n_parts) + 1
        cdef int64_t[::1] ends = np.cumsum(np.bincount(parts, minlength=n_parts + 1))
        cdef int32_t[::1] members = np.empty(n, np.int32), columns = np.empty(most, np.int32)
        cdef int64_t[::1] starts = np.zeros(n_parts + 1, np.int64)
        cdef double[::1] weights = np.empty(most)
        cdef int32_t other
        with nogil:
            for i in range(n - 1, -1, -1):
                ends[parts[i]] -= 1
                members[ends[parts[i]]] = i
            for part in range(n_parts):
                count = 0
                for place in range(ends[part], ends[part + 1]):
                    self.expect(
                        members[min(place + AHEAD, n - 1)], members[min(place + 2 * AHEAD, n - 1)]
                    )
                    count = self.add_edges(members[place], &parts[0], count)
                for i in range(count):
                    other = self.touched[i]
                    columns[size], weights[size], self.sums[other] = other, self.sums[other], 0
                    size += other != part
                starts[part + 1] = size
        degrees = np.bincount(parts, self.degrees, n_parts)
        return starts.base, columns.base[:size], weights.base[:size], degrees


def renumber(int32_t[::1] labels):
    """Number labels, which are below their count, by first appearance. Returns how many differ."""
    cdef int32_t[::1] numbers = np.full(labels.shape[0], -1, np.int32)
    cdef Py_ssize_t i, count = 0
    with nogil:
        for i in range(labels.shape[0]):
            if numbers[labels[i]] < 0:
                numbers[labels[i]] = count
                count += 1
            labels[i] = numbers[labels[i]]
    return count
