cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

cdef extern from * nogil:
    """
    static inline double read_bound(const double* bound) {
        double value;
        __atomic_load(bound, &value, __ATOMIC_RELAXED);
        return value;
    }
    // Threads may undo each other's work here, but what stays is always the weight of some edge.
    // Weights are never negative, so their bits compare as they do, and without a branch.
    static inline void lower_bound_to(double* bound, double value) {
        typedef int64_t __attribute__((may_alias)) Bits;
        const int64_t seen = __atomic_load_n((Bits*)bound, __ATOMIC_RELAXED), bits = *(Bits*)&value;
        __atomic_store_n((Bits*)bound, bits < seen ? bits : seen, __ATOMIC_RELAXED);
    }
    """
    double read_bound(const double* bound)
    void lower_bound_to(double* bound, double value)


@cython.final
cdef class Forest:
    cdef readonly Py_ssize_t n_points, n_components, width
    cdef readonly int32_t largest
    cdef const int32_t[::1] rows
    cdef readonly int32_t[::1] components
    cdef int32_t[::1] sizes
    # Per component: the weight of a light edge out of it, most often the lightest known so far.
    # It is negative for the largest component, so that none of its points is ever asked.
    cdef double[::1] bounds
    # Per point: its lightest edge to another component or, with partner -1, a floor under it.
    cdef double[::1] weights
    cdef int32_t[::1] partners
    # Per point: the `width - 1` edges that follow, in order, and how many of them are used up.
    cdef double[:, ::1] spare_weights
    cdef int32_t[:, ::1] spare_partners
    cdef uint8_t[::1] used
    cdef int32_t[:, ::1] found_ends
    cdef double[::1] found_weights

    cdef int64_t ends_of(self, Py_ssize_t i) noexcept nogil
    cdef Py_ssize_t holders(self, Py_ssize_t start, Py_ssize_t stop, int32_t* out) noexcept nogil
    cdef void update_batch(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void find_owners(self, int32_t* owners) noexcept nogil
    cdef void add_edges(self, const int32_t* owners, int32_t* targets) noexcept nogil
    cdef void renumber(self, int32_t* targets, int32_t* numbers, Py_ssize_t count) noexcept nogil

    cdef inline bint needs_search(self, Py_ssize_t i) noexcept nogil:
        """Whether the point has no edge at hand, yet might own its component's lightest one."""
        return (
            (self.partners[i] < 0)
            & (self.weights[i] <= read_bound(&self.bounds[self.components[i]]))
        )

    cdef inline void set_edges(
        self, Py_ssize_t i, const double* weights, const int32_t* partners, Py_ssize_t count
    ) noexcept nogil:
        """Take the point's 1 or `width` lightest edges, in order. Floors may end the list."""
        cdef Py_ssize_t slot
        self.weights[i], self.partners[i] = weights[0], partners[0]
        self.used[i] = self.width - count
        for slot in range(1, count):
            self.spare_weights[i, slot - 1] = weights[slot]
            self.spare_partners[i, slot - 1] = partners[slot]
        if partners[0] >= 0:
            lower_bound_to(&self.bounds[self.components[i]], weights[0])
