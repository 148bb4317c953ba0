"""Condenses a dendrogram to its clusters of some least size, and chooses among them.

Stability and the choice by it are those of Campello, Moulavi and Sander (2013).
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from arrayclust._ext.core.bits cimport prefetch

import numpy as np

cdef enum:
    LOOKAHEAD = 24


cdef struct Branch:
    double height
    double size
    # How many large enough clusters it is made of just below its height, counting no further than
    # 2. Merges at one height thus act as one, in whatever order they were listed.
    int32_t pieces
    int32_t cluster


cdef struct Cluster:
    double parent
    double birth
    double death
    double size
    double stability


cdef inline int32_t pieces_below(const Branch* branch, double height, double size) noexcept nogil:
    return branch.size >= size if branch.height < height else branch.pieces


cdef inline void leave(Cluster* cluster, double height, double size) noexcept nogil:
    if size > 0:
        cluster.death = min(cluster.death, height)
        cluster.stability += size * (1 / height - 1 / cluster.birth)


def condense(
    const double[:, ::1] merges, const double[::1] cores, const double[::1] weights, double min_size
):
    """A table of the clusters, parents first; each row's last cluster and where it leaves that."""
    cdef Py_ssize_t i, side, n = cores.shape[0]
    cdef double[:, ::1] storage = np.empty((2 * n - 1, sizeof(Branch) // sizeof(double)))
    cdef Branch* branches = <Branch*>&storage[0, 0]
    cdef Branch* branch
    cdef Branch* child
    cdef vector[Cluster] clusters
    cdef int32_t pieces
    cdef int64_t[::1] last_clusters = np.empty(n, np.int64)
    cdef double[::1] exits = np.empty(n)
    with nogil:
        # A row's own height is where the copies that its weight stands for would part.
        for i in range(n):
            branches[i] = Branch(cores[i], weights[i], 0, 0)
        for i in range(n - 1):
            branch = branches + n + i
            branch[0] = Branch(merges[i, 2], 0, 0, 0)
            for side in range(2):
                prefetch(branches + <Py_ssize_t>merges[min(i + LOOKAHEAD, n - 2), side])
                child = branches + <Py_ssize_t>merges[i, side]
                branch.size += child.size
                branch.pieces = min(2, branch.pieces + pieces_below(child, branch.height, min_size))
        clusters.push_back(Cluster(-1, INFINITY, INFINITY, branches[2 * n - 2].size, 0))
        # From here on, a branch that has left its cluster has no size and the height of its exit.
        for i in reversed(range(n - 1)):
            branch = branches + n + i
            for side in range(2):
                prefetch(branches + <Py_ssize_t>merges[max(i - LOOKAHEAD, 0), side])
                child = branches + <Py_ssize_t>merges[i, side]
                child.cluster = branch.cluster
                pieces = pieces_below(child, branch.height, min_size) if branch.size else 0
                if not pieces:
                    if branch.size:
                        leave(&clusters[branch.cluster], branch.height, child.size)
                    child.height, child.size = branch.height, 0
                elif child.height == branch.height:  # the same split goes on
                    child.pieces = branch.pieces
                elif branch.pieces == 2:
                    leave(&clusters[branch.cluster], branch.height, child.size)
                    child.cluster = clusters.size()
                    clusters.push_back(
                        Cluster(branch.cluster, branch.height, INFINITY, child.size, 0)
                    )
        for i in range(n):
            leave(&clusters[branches[i].cluster], branches[i].height, branches[i].size)
            last_clusters[i], exits[i] = branches[i].cluster, branches[i].height
    cdef double[:, ::1] table = np.empty((clusters.size(), sizeof(Cluster) // sizeof(double)))
    for i in range(table.shape[0]):
        (<Cluster*>&table[i, 0])[0] = clusters[i]
    return table.base, last_clusters.base, exits.base


def most_stable(
    const int64_t[::1] parents, const double[::1] stability, const uint8_t[::1] allowed
):
    """The allowed clusters that are at least as stable as the best choice among those below."""
    cdef Py_ssize_t i
    cdef double[::1] below = np.zeros(parents.shape[0])
    cdef uint8_t[::1] chosen = np.zeros(parents.shape[0], np.uint8)
    for i in reversed(range(parents.shape[0])):
        chosen[i] = allowed[i] and stability[i] >= below[i]
        if i:
            below[parents[i]] += stability[i] if chosen[i] else below[i]
    return chosen.base.view(bool)


def raised(const int64_t[::1] parents, const uint8_t[::1] chosen, const uint8_t[::1] yields):
    """The choice, after every cluster that `yields` has handed its place to its parent."""
    cdef Py_ssize_t i
    cdef uint8_t[::1] result = np.array(chosen)
    for i in range(parents.shape[0] - 1, 0, -1):
        if result[i] and yields[i]:
            result[i], result[parents[i]] = False, True
    return result.base.view(bool)


def highest_chosen(const int64_t[::1] parents, const uint8_t[::1] chosen):
    """For each cluster, the highest chosen one that holds it, or -1."""
    cdef Py_ssize_t i
    cdef int64_t[::1] owners = np.full(parents.shape[0], -1, np.int64)
    for i in range(parents.shape[0]):
        if i and owners[parents[i]] >= 0:
            owners[i] = owners[parents[i]]
        elif chosen[i]:
            owners[i] = i
    return owners.base


def least_below(const int64_t[::1] parents, const double[::1] values):
    """For each cluster, the least of the values of itself and all clusters below it."""
    cdef Py_ssize_t i
    cdef double[::1] least = np.array(values)
    for i in range(parents.shape[0] - 1, 0, -1):
        least[parents[i]] = min(least[parents[i]], least[i])
    return least.base


def preorder(const int64_t[::1] parents):
    """Each cluster's place in an order in which those below it follow it, and the end of those."""
    cdef Py_ssize_t i
    cdef int64_t[::1] places = np.zeros(parents.shape[0], np.int64)
    cdef int64_t[::1] counts = np.ones(parents.shape[0], np.int64)
    for i in range(parents.shape[0] - 1, 0, -1):
        places[i] = counts[parents[i]]
        counts[parents[i]] += counts[i]
    for i in range(1, parents.shape[0]):
        places[i] += places[parents[i]]
    return places.base, places.base + counts.base
