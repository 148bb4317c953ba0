"""The edges that Lumbermark cuts out of a spanning tree."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from arrayclust._ext.core.progress cimport ProgressCallback

import numpy as np


# Of a row's edges that are not yet peeled off: their count, and the XORs of their numbers and of
# their other ends. When one edge is left, it is the one to the row's parent.
cdef struct Row:
    int32_t degree
    int32_t edge
    int32_t parent
    int32_t n_below
    double size


cdef class RootedTree:
    """A tree whose nodes are in preorder, so that those below a node follow it in one run.

    A piece is named by its top node. `sizes` has what lies below each node within its piece.
    """

    cdef int32_t[::1] parents, ends, pieces, lower_nodes
    cdef double[::1] sizes

    def __init__(self, const int64_t[::1] low, const int64_t[::1] high, const double[::1] sizes):
        cdef int32_t i, row, node, count = 0, n = sizes.shape[0]
        cdef double[:, ::1] storage = np.empty((n, sizeof(Row) // sizeof(double)))
        cdef Row* rows = <Row*>&storage[0, 0]
        cdef Row* above
        cdef int32_t[::1] peeled = np.empty(n, np.int32)
        self.parents, self.ends, self.pieces, self.lower_nodes = np.zeros((4, n), np.int32)
        self.sizes = np.empty(n)
        with nogil:
            for i in range(n):
                rows[i] = Row(0, 0, 0, 1, sizes[i])
            for i in range(n - 1):
                link(rows + low[i], i, high[i], 1)
                link(rows + high[i], i, low[i], 1)
            for i in range(1, n):
                row = i
                while 0 < row <= i and rows[row].degree == 1:
                    above = rows + rows[row].parent
                    link(above, rows[row].edge, row, -1)
                    above.size += rows[row].size
                    # From here on, `degree` is minus the row's offset from its parent.
                    rows[row].degree = -above.n_below
                    above.n_below += rows[row].n_below
                    peeled[count], row = row, rows[row].parent
                    count += 1
            self.sizes[0] = rows[0].size
            for i in reversed(range(n - 1)):
                row = peeled[i]
                above = rows + rows[row].parent
                rows[row].degree += above.degree
                node = -rows[row].degree
                self.parents[node], self.ends[node] = -above.degree, node + rows[row].n_below
                self.sizes[node], self.lower_nodes[rows[row].edge] = rows[row].size, node

    cdef inline double smaller_side(self, Py_ssize_t edge) noexcept nogil:
        cdef int32_t node = self.lower_nodes[edge]
        return min(self.sizes[node], self.sizes[self.pieces[node]] - self.sizes[node])

    cdef void cut(self, Py_ssize_t edge) noexcept nogil:
        cdef int32_t i, node = self.lower_nodes[edge], top = self.pieces[node]
        cdef int32_t* pieces = &self.pieces[0]
        for i in range(node, self.ends[node]):
            pieces[i] = node if pieces[i] == top else pieces[i]
        i = node
        while i != top:
            i = self.parents[i]
            self.sizes[i] -= self.sizes[node]


cdef inline void link(Row* row, int32_t edge, int32_t other, int32_t change) noexcept nogil:
    row.degree += change
    row.edge ^= edge
    row.parent ^= other


def cut_edges(
    const int64_t[::1] low, const int64_t[::1] high, const double[::1] lengths,
    const double[::1] sizes, const double[::1] bounds, ProgressCallback callback,
):
    """For each of the falling `bounds`, the heaviest edge that leaves so much on both sides.

    The edges come lightest first. Where none will do, the bound is halved until one does. An
    infinite edge always does.
    """
    cdef RootedTree tree = RootedTree(low, high, sizes)
    cdef Py_ssize_t edge, done = 0, last = low.shape[0] - 1
    cdef int64_t[::1] cuts = np.empty(bounds.shape[0], np.int64)
    # Cuts only shrink the sides of other edges, so an old measure is an upper bound.
    cdef double[::1] sides = np.full(low.shape[0], INFINITY)
    cdef double greatest, bound = INFINITY
    with nogil:
        while done < bounds.shape[0]:
            while sides[last] < 0:
                last -= 1
            bound, edge = min(bound, bounds[done]), last
            while edge >= 0 and lengths[last] < INFINITY:
                if sides[edge] >= bound:
                    sides[edge] = max(tree.smaller_side(edge), 0)
                    if sides[edge] >= bound:
                        break
                edge -= 1
            if edge < 0:
                greatest = 0
                for edge in range(last + 1):
                    greatest = max(greatest, sides[edge])
                while bound > greatest:
                    bound = bound / 2 if greatest else 0
                continue
            tree.cut(edge)
            cuts[done], sides[edge] = edge, -1
            done += 1
            callback.poll(done)
    return cuts.base
