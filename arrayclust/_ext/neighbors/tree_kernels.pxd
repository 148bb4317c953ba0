from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint32_t

ctypedef uint32_t Mask

cdef extern from "neighbors/tree_kernels.hpp" namespace "tree_kernels" nogil:
    enum: WIDTH
    enum: LIST
    enum: LANES

    enum Norm:
        SQUARES, SUM, LARGEST

    cppclass Packet:
        double limit[WIDTH]
        double tie_row[WIDTH]
        double core[WIDTH]
        double* columns
        int count

    cppclass EdgeList:
        double weights[LIST]
        int64_t partners[LIST]

    Mask first_bits(int count)
    double box_distance(Norm, Py_ssize_t d, const double* box, const double* x)
    double gap_between(Norm, Py_ssize_t d, const double* box, const double* other)
    double greatest_limit(const Packet&)
    Mask queries_near(
        Norm, Py_ssize_t d, const Packet&, const double* box, double least_core, double lowest_row
    )
    Mask points_near(
        Norm, Py_ssize_t d, const double* x, Py_ssize_t x_stride, const double* leaf,
        Py_ssize_t stride, int count, double core, const double* cores, double limit, double* out,
    )
    Mask raise_to_p_norm(
        double p, Py_ssize_t d, const double* x, Py_ssize_t x_stride, const double* leaf,
        Py_ssize_t stride, Mask hits, double limit, double* out,
    )
    Mask tilt_edges(
        double* edges, int count, double core, const double* cores, double tilt, double limit
    )
    Mask list_own_leaf(
        Norm, Py_ssize_t d, Packet&, const int32_t* rows, int32_t start, EdgeList* lists,
        bint has_cores, double tilt,
    )
    void keep_least(double* least, int k, double* values, int count, int first)
    void insert(EdgeList&, Mask hits, const double* weights, const int32_t* rows, int32_t start)
    Mask at_most(const double* a, const double* b, int count)
    void take_roots(double* values, int count)
    Mask equal(const double* values, double value, int count)
    Mask differ(const int32_t* labels, int32_t label)
    void extremes(
        const double* values, const double* marks, int count, double* least, double* greatest
    )
    int pop_bit(Mask* bits)


cdef inline Norm norm_of(double p) noexcept:
    return SQUARES if p == 2 else SUM if p == 1 else LARGEST


cdef inline double other_order(double p) noexcept:
    """`p` if its `Norm` is only a lower bound, and else 0."""
    return p if norm_of(p) == LARGEST and p < INFINITY else 0
