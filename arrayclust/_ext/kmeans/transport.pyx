"""The transport of rows to centers within limits on their loads, by successive shortest paths.

Each row has a few arcs to centers, and each center has a price. Weight flows only along a row's
arcs of least cost plus price. The paths run over the centers alone: the edge from one to another
stands for the row that is cheapest to hand over.
"""

cimport cython
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint8_t
from libcpp.algorithm cimport make_heap, pop_heap, push_heap
from libcpp.queue cimport priority_queue
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from arrayclust._ext.core.progress cimport ProgressCallback

import numpy as np


cdef extern from * nogil:
    """
    #include <vector>
    struct Handover {
        double rise;
        int32_t row;
        uint8_t source, target;
        bool operator<(const Handover& other) const {
            return rise > other.rise || (rise == other.rise && row > other.row);
        }
    };
    struct Edge {
        Handover first;
        int32_t head;
        bool is_heap;
        std::vector<Handover> waiting;
    };
    """
    # A row's move from one of its arcs to another. The least rise in cost comes first in a heap.
    cdef struct Handover:
        double rise
        int32_t row
        uint8_t source, target

    cdef cppclass Edge:
        Handover first
        int32_t head
        bint is_heap
        vector[Handover] waiting

cdef double ROUNDING = 1e-13


@cython.final
cdef class Network:
    """Works in place on the arcs' `heads`, `costs` and `flows`, and on the centers' `prices`.

    A last node, the sink, takes what each center `delivers`, which is within the limits.
    """

    cdef int32_t[:, ::1] heads, edge_numbers
    cdef double[:, ::1] costs, flows
    cdef double[::1] prices
    cdef Py_ssize_t n_arcs, sink
    cdef double low, high, dust
    cdef vector[vector[Edge]] edges
    cdef vector[double] delivers, excess, distances
    cdef vector[int32_t] parents, reached
    cdef priority_queue[pair[double, int32_t]] queue

    def __init__(
        self, int32_t[:, ::1] heads, double[:, ::1] costs, double[:, ::1] flows, double[::1] prices
    ):
        self.heads, self.costs, self.flows, self.prices = heads, costs, flows, prices
        self.n_arcs, self.sink = heads.shape[1], prices.shape[0] - 1
        self.edge_numbers = np.zeros((self.sink, self.sink), np.int32)
        self.edges.resize(self.sink)
        self.parents.resize(self.sink + 1)

    def offer(self, double[:, ::1] squares, Py_ssize_t start, const uint8_t[::1] pinned):
        """Renew the arcs of the rows from `start` on by their `squares`, which are overwritten.

        Arcs with flow stay, and the others go to the cheapest centers. Returns the cost of the
        flow, and by how much at most another flow could lower it.
        """
        cdef Py_ssize_t row, arc, center, worst
        cdef double total = 0, gap = 0, bar, least
        cdef const double* prices = &self.prices[0]
        cdef double* offered
        cdef double* costs
        cdef double* flows
        cdef int32_t* heads
        with nogil:
            for row in range(start, start + squares.shape[0]):
                offered, heads = &squares[row - start, 0], &self.heads[row, 0]
                costs, flows = &self.costs[row, 0], &self.flows[row, 0]
                for arc in range(self.n_arcs):
                    costs[arc], offered[heads[arc]] = offered[heads[arc]], INFINITY
                bar = self._dearest_unused(row, &worst)
                for center in range(self.sink):
                    if offered[center] + prices[center] < bar:
                        heads[worst], costs[worst] = center, offered[center]
                        bar = self._dearest_unused(row, &worst)
                least = self._cheapest(row, &worst)
                for arc in range(self.n_arcs):
                    total += flows[arc] * costs[arc]
                    if not pinned[row]:
                        gap += flows[arc] * (costs[arc] + prices[heads[arc]] - least)
        return total, gap

    cdef inline double _dearest_unused(self, Py_ssize_t row, Py_ssize_t* found) noexcept nogil:
        cdef double priced, most = -INFINITY
        cdef Py_ssize_t arc, dearest = 0
        for arc in range(self.n_arcs):
            priced = self.costs[row, arc] + self.prices[self.heads[row, arc]]
            priced = -INFINITY if self.flows[row, arc] > 0 else priced
            dearest = arc if priced > most else dearest
            most = max(most, priced)
        found[0] = dearest
        return most

    cdef inline double _cheapest(self, Py_ssize_t row, Py_ssize_t* found) noexcept nogil:
        cdef double priced, least = INFINITY
        cdef Py_ssize_t arc, cheapest = 0
        for arc in range(self.n_arcs):
            priced = self.costs[row, arc] + self.prices[self.heads[row, arc]]
            cheapest = arc if priced < least else cheapest
            least = min(least, priced)
        found[0] = cheapest
        return least

    def solve(self, double low, double high, const uint8_t[::1] pinned, ProgressCallback callback):
        """Make the flow the cheapest whose loads are within the limits, or as near as arcs allow.

        Rows that are `pinned` stay. Whole weights and limits give a flow that splits no row.
        """
        cdef Py_ssize_t node, end, n_paths = 0
        # Only weights that rounding has ground to crumbs could take so many.
        cdef Py_ssize_t most_paths = 64 * (self.heads.shape[0] + self.sink)
        self.low, self.high = low, high
        with nogil:
            for node in range(self.sink):
                for end in range(<Py_ssize_t>self.edges[node].size()):
                    self.edge_numbers[node, self.edges[node][end].head] = 0
                self.edges[node].clear()
            self._follow_prices(pinned)
            for node in range(self.sink + 1):
                while self.excess[node] > self.dust and n_paths < most_paths:
                    end = self._search(node)
                    if end < 0:
                        break
                    self._augment(node, end)
                    n_paths += 1
                    if n_paths % 64 == 0:
                        callback.poll(0)
            for node in range(self.sink):
                self.prices[node] -= self.prices[self.sink]
                # Only a center at a limit has a price, whatever rounding has left.
                if self.delivers[node] < high - self.dust:
                    self.prices[node] = min(self.prices[node], 0.0)
                if self.delivers[node] > low + self.dust:
                    self.prices[node] = max(self.prices[node], 0.0)
            self.prices[self.sink] = 0

    cdef int _follow_prices(self, const uint8_t[::1] pinned) except -1 nogil:
        """Move all flow to the cheapest arcs, and find the excess that this leaves at each node."""
        cdef Py_ssize_t row, arc, best, node
        cdef double least, price, cost, total = 0
        cdef double* flows
        self.excess.assign(self.sink + 1, 0)
        self.delivers.assign(self.sink, 0)
        self.distances.assign(self.sink + 1, INFINITY)
        self.reached.clear()
        for row in range(self.heads.shape[0]):
            flows, least = &self.flows[row, 0], self._cheapest(row, &best)
            for arc in range(self.n_arcs * (not pinned[row])):
                cost, price = self.costs[row, arc], self.prices[self.heads[row, arc]]
                if (flows[arc] > 0) & (cost + price - least > ROUNDING * (cost + fabs(price))):
                    flows[best] += flows[arc]
                    flows[arc] = 0
            for arc in range(self.n_arcs):
                if flows[arc] > 0:
                    self.excess[self.heads[row, arc]] += flows[arc]
                    if not pinned[row]:
                        self._enlist(row, arc)
        for node in range(self.sink):
            price = self.prices[node] - self.prices[self.sink]
            total += self.excess[node]
            self.delivers[node] = (
                self.high if price > 0 else self.low if price < 0
                else min(max(self.excess[node], self.low), self.high)
            )
            self.excess[node] -= self.delivers[node]
            self.excess[self.sink] -= self.excess[node]
        self.dust = ROUNDING * total / self.sink
        return 0

    cdef inline Edge* _edge(self, Py_ssize_t tail, Py_ssize_t head) noexcept nogil:
        return &self.edges[tail][self.edge_numbers[tail, head] - 1]

    cdef inline int _enlist(self, Py_ssize_t row, Py_ssize_t source) except -1 nogil:
        """Enter the row in the edges out of a center to which it has begun to flow."""
        cdef Py_ssize_t target, head, tail = self.heads[row, source]
        cdef Handover handover
        cdef Edge* edge
        for target in range(self.n_arcs):
            if target == source:
                continue
            head = self.heads[row, target]
            if not self.edge_numbers[tail, head]:
                self.edges[tail].resize(self.edges[tail].size() + 1)
                self.edge_numbers[tail, head] = self.edges[tail].size()
                edge = self._edge(tail, head)
                edge.head, edge.is_heap, edge.first.rise = head, False, INFINITY
            edge = self._edge(tail, head)
            handover.rise = self.costs[row, target] - self.costs[row, source]
            handover.row, handover.source, handover.target = row, source, target
            edge.waiting.push_back(handover)
            if edge.is_heap:
                push_heap(edge.waiting.begin(), edge.waiting.end())
            if handover.rise < edge.first.rise:
                edge.first = handover
        return 0

    cdef void _delist(self, Py_ssize_t row, Py_ssize_t source) noexcept nogil:
        """Find another first row for the edges that this one led. Elsewhere it is dropped later."""
        cdef Py_ssize_t target
        cdef Edge* edge
        for target in range(self.n_arcs):
            if target == source:
                continue
            edge = self._edge(self.heads[row, source], self.heads[row, target])
            if edge.first.row != row:
                continue
            if not edge.is_heap:
                make_heap(edge.waiting.begin(), edge.waiting.end())
                edge.is_heap = True
            while not edge.waiting.empty():
                edge.first = edge.waiting.front()
                if self.flows[edge.first.row, edge.first.source] > 0:
                    break
                pop_heap(edge.waiting.begin(), edge.waiting.end())
                edge.waiting.pop_back()
            if edge.waiting.empty():
                edge.first.rise = INFINITY

    cdef Py_ssize_t _search(self, Py_ssize_t start) except -2 nogil:
        """The nearest node that lacks weight, or -1. Prices rise so that the way there is free."""
        cdef Py_ssize_t node, other, end = -1
        cdef double distance, bar = INFINITY
        cdef Edge* edge
        for node in self.reached:
            self.distances[node] = INFINITY
        self.reached.assign(1, <int32_t>start)
        self.distances[start] = 0
        self.queue.push(pair[double, int32_t](0, start))
        while not self.queue.empty():
            distance, node = -self.queue.top().first, self.queue.top().second
            self.queue.pop()
            if distance > self.distances[node] or distance >= bar:
                continue
            if node == self.sink:
                for other in range(self.sink):
                    if self.delivers[other] > self.low + self.dust:
                        self._relax(node, other, 0, &bar, &end)
                continue
            if self.delivers[node] < self.high - self.dust:
                self._relax(node, self.sink, 0, &bar, &end)
            for other in range(<Py_ssize_t>self.edges[node].size()):
                edge = &self.edges[node][other]
                self._relax(node, edge.head, edge.first.rise, &bar, &end)
        if end >= 0:
            for node in self.reached:
                if self.distances[node] < bar:
                    self.prices[node] += bar - self.distances[node]
        return end

    cdef inline int _relax(
        self, Py_ssize_t tail, Py_ssize_t head, double rise, double* bar, Py_ssize_t* end
    ) except -1 nogil:
        cdef double distance = max(rise + (self.prices[head] - self.prices[tail]), 0.0)
        distance += self.distances[tail]
        if distance < min(self.distances[head], bar[0]):
            if self.distances[head] == INFINITY:
                self.reached.push_back(head)
            self.distances[head], self.parents[head] = distance, tail
            if self.excess[head] < -self.dust:
                bar[0], end[0] = distance, head
            else:
                self.queue.push(pair[double, int32_t](-distance, head))
        return 0

    cdef int _augment(self, Py_ssize_t start, Py_ssize_t end) except -1 nogil:
        """Send as much as the path that `_search` found can carry."""
        cdef double amount = min(self.excess[start], -self.excess[end])
        cdef Py_ssize_t tail, head = end
        cdef vector[Handover] moves
        cdef Handover move
        while head != start:
            tail = self.parents[head]
            if head == self.sink:
                amount = min(amount, self.high - self.delivers[tail])
            elif tail == self.sink:
                amount = min(amount, self.delivers[head] - self.low)
            else:
                move = self._edge(tail, head).first
                # A row that is handed on twice goes straight there, or a crumb would set the pace.
                if moves.size() and moves.back().row == move.row and (
                    moves.back().source == move.target
                ):
                    move.target = moves.back().target
                    moves.pop_back()
                moves.push_back(move)
            head = tail
        for move in moves:
            amount = min(amount, self.flows[move.row, move.source])
        for move in moves:
            if self.flows[move.row, move.target] == 0:
                self._enlist(move.row, move.target)
            self.flows[move.row, move.target] += amount
            self.flows[move.row, move.source] -= amount
            if self.flows[move.row, move.source] == 0:
                self._delist(move.row, move.source)
        head = end
        while head != start:
            tail = self.parents[head]
            if head == self.sink:
                self.delivers[tail] += amount
            elif tail == self.sink:
                self.delivers[head] -= amount
            head = tail
        self.excess[start] -= amount
        self.excess[end] += amount
        return 0

    def members(self, Py_ssize_t start, Py_ssize_t stop):
        """The flows of these rows as the three arrays of a CSC matrix, with a row for a center."""
        cdef Py_ssize_t row, arc, count = 0, size = (stop - start) * self.n_arcs + 1
        cdef double[::1] flows = np.empty(size)
        cdef int32_t[::1] heads = np.empty(size, np.int32)
        cdef int32_t[::1] offsets = np.zeros(stop - start + 1, np.int32)
        with nogil:
            for row in range(start, stop):
                for arc in range(self.n_arcs):
                    flows[count], heads[count] = self.flows[row, arc], self.heads[row, arc]
                    count += self.flows[row, arc] > 0
                offsets[row - start + 1] = count
        return np.asarray(flows)[:count], np.asarray(heads)[:count], np.asarray(offsets)
