"""Passes over a neighbor graph that compare the borders of clusters with cuts through them."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t

import numpy as np


cdef Py_ssize_t breadth_first(
    const int32_t* starts,
    const int32_t* neighbors,
    int32_t* marks,
    int32_t visited,
    int64_t row,
    int64_t* queue,
) noexcept nogil:
    """Queue the rows that `row` reaches through its own mark, and mark them `visited`."""
    cdef Py_ssize_t head = 0, tail = 1, edge
    cdef int32_t waiting = marks[row]
    queue[0], marks[row] = row, visited
    while head < tail:
        row = queue[head]
        head += 1
        for edge in range(starts[row], starts[row + 1]):
            if marks[neighbors[edge]] == waiting:
                queue[tail], marks[neighbors[edge]] = neighbors[edge], visited
                tail += 1
    return tail


def graph_order(const int32_t[::1] starts, const int32_t[::1] neighbors, const int32_t[::1] labels):
    """The rows of each cluster in a symmetric CSR graph, breadth first from one of its ends."""
    cdef int64_t[::1] order = np.empty(labels.shape[0], np.int64)
    cdef int32_t[::1] marks = np.array(labels)
    cdef Py_ssize_t row, size, done = 0
    with nogil:
        for row in range(labels.shape[0]):
            if marks[row] >= 0:
                size = breadth_first(&starts[0], &neighbors[0], &marks[0], -1, row, &order[done])
                done += breadth_first(
                    &starts[0], &neighbors[0], &marks[0], -2, order[done + size - 1], &order[done]
                )
    return order.base


def moments(
    const double[:, ::1] X,
    const double[::1] weights,
    const int32_t[::1] labels,
    Py_ssize_t n_clusters,
):
    """The lower triangle of each cluster's weighted scatter about its mean."""
    cdef Py_ssize_t i, a, b, d = X.shape[1]
    cdef double[:, :, ::1] scatter = np.zeros((n_clusters, d, d))
    cdef double[:, ::1] means = np.zeros((n_clusters, d))
    cdef double[::1] totals = np.zeros(n_clusters), offset = np.empty(d)
    cdef double share, factor
    with nogil:
        for i in range(X.shape[0]):
            totals[labels[i]] += weights[i]
            share = weights[i] / totals[labels[i]]
            for a in range(d):
                offset[a] = X[i, a] - means[labels[i], a]
                means[labels[i], a] += share * offset[a]
                factor = weights[i] * (1 - share) * offset[a]
                for b in range(a + 1):
                    scatter[labels[i], a, b] += factor * offset[b]
    return scatter.base


def middle_shares(
    const int64_t[::1] order,
    const double[::1] weights,
    const int32_t[::1] labels,
    const double[::1] totals,
):
    """How much of the middle half of its cluster's weight comes before each row in `order`."""
    cdef double[::1] shares = np.empty(order.shape[0]), passed = np.zeros(totals.shape[0])
    cdef Py_ssize_t i, row
    cdef double share
    with nogil:
        for i in range(order.shape[0]):
            row = order[i]
            share = (passed[labels[row]] + weights[row] / 2) / totals[labels[row]]
            shares[row] = min(max(2 * share - 0.5, 0.0), 1.0)
            passed[labels[row]] += weights[row]
    return shares.base


def fluxes(
    const int32_t[:, ::1] neighbors,
    const double[:, ::1] strengths,
    const int32_t[::1] labels,
    const double[:, ::1] shares,
    Py_ssize_t n_clusters,
):
    """The strength of the edges from each cluster to each other. Then, for each cluster and each
    of the two columns of `shares`, the mean strength and number of the edges that a cut severs.
    """
    cdef double[:, ::1] across = np.zeros((n_clusters, n_clusters))
    cdef double[:, ::1] within = np.zeros((n_clusters, 2)), counts = np.zeros((n_clusters, 2))
    cdef Py_ssize_t i, j, slot, own
    cdef double first, second
    cdef double[4] sums
    with nogil:
        for i in range(neighbors.shape[0]):
            own, sums = labels[i], [0, 0, 0, 0]
            for slot in range(neighbors.shape[1]):
                j = neighbors[i, slot]
                if labels[j] != own:
                    across[own, labels[j]] += strengths[i, slot]
                    continue
                first, second = fabs(shares[i, 0] - shares[j, 0]), fabs(shares[i, 1] - shares[j, 1])
                sums[0] += first * strengths[i, slot]
                sums[1] += second * strengths[i, slot]
                sums[2] += first
                sums[3] += second
            for j in range(2):
                within[own, j] += sums[j]
                counts[own, j] += sums[2 + j]
    return across.base, within.base, counts.base
