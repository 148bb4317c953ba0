"""Each source's least edges to a list of targets, from tiles of distances."""

from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from arrayclust._ext.tiles cimport Tiles

import numpy as np

cdef enum:
    SOURCES = 32
    TARGETS = 128
    CHAINS = 4


cdef inline void insert(
    double* weights, int32_t* partners, Py_ssize_t count, double weight, int32_t partner
) noexcept nogil:
    """Targets come in order, so an equal weight goes behind, but before any empty slot."""
    cdef Py_ssize_t slot = count - 1
    if weight >= weights[slot] and partners[slot] >= 0:
        return
    while slot and (weight < weights[slot - 1] or partners[slot - 1] < 0):
        weights[slot], partners[slot] = weights[slot - 1], partners[slot - 1]
        slot -= 1
    weights[slot], partners[slot] = weight, partner


def least_edges(
    Tiles tiles, span,
    const double[::1] source_cores, const int32_t[::1] source_labels,
    const double[::1] target_cores, const int32_t[::1] target_labels,
    int32_t[:, ::1] partners, double[:, ::1] weights,
):
    """Fill the rows of `partners` and `weights` for a span of the sources."""
    cdef Py_ssize_t i, j, i0 = span.start, i1, j0, j1, stop = span.stop, count = weights.shape[1]
    cdef vector[double] tile = vector[double](SOURCES * TARGETS)
    cdef const double* found
    cdef double weight, limit
    with nogil:
        partners[i0:stop, :] = -1
        weights[i0:stop, :] = INFINITY
        while i0 < stop:
            i1, j0 = min(i0 + SOURCES, stop), 0
            while j0 < tiles.n_targets:
                j1 = min(j0 + TARGETS, tiles.n_targets)
                tiles.fill(i0, i1, j0, j1, tile.data(), TARGETS)
                for i in range(i0, i1):
                    found, limit = &tile[(i - i0) * TARGETS], weights[i, count - 1]
                    for j in range(j0, j1):
                        if found[j - j0] <= limit and source_labels[i] != target_labels[j]:
                            weight = max(found[j - j0], source_cores[i], target_cores[j])
                            insert(&weights[i, 0], &partners[i, 0], count, weight, j)
                            limit = weights[i, count - 1]
                j0 = j1
            i0 = i1


def paired_squares(
    const floating[:, ::1] sources, const floating[:, ::1] targets, const int32_t[:, ::1] partners
):
    """Each source's squared distances to its `partners`, with the bits of an exact tile."""
    cdef Py_ssize_t i, k, c, t, count = partners.shape[1]
    cdef double[:, ::1] squares = np.empty((sources.shape[0], count))
    cdef const floating* others[CHAINS]
    cdef double totals[CHAINS]
    cdef double gap
    with nogil:
        for i in range(sources.shape[0]):
            # Each sum must wait for its last term, so several advance side by side.
            k = 0
            while k < count:
                for t in range(CHAINS):
                    others[t], totals[t] = &targets[partners[i, min(k + t, count - 1)], 0], 0
                for c in range(sources.shape[1]):
                    for t in range(CHAINS):
                        gap = <double>sources[i, c] - others[t][c]
                        totals[t] += gap * gap
                for t in range(min(CHAINS, count - k)):
                    squares[i, k + t] = totals[t]
                k += CHAINS
    return squares.base
