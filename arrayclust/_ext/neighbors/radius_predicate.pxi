# Which points of a leaf of queries are within reach of which points of a leaf of targets.

from libc.string cimport memcpy

from arrayclust._ext.distances.matrix cimport Matrix, matrix_at
from arrayclust._ext.distances.quantized cimport Quantizer, quantizer_of


cdef extern from "neighbors/radius_predicate.hpp" namespace "radius_search" nogil:
    cdef struct Thresholds:
        int32_t possible, sure

    Bits within_radius(const double* distances, double radius)
    enum: STEP

    Bits screen_bits(const int32_t* queries, Bits rows, const int32_t* targets, Bits, Py_ssize_t)
    Thresholds thresholds_for(double radius, double step, double error)
    Bits compare_quantized(
        const int32_t* queries, Bits rows, Bits moved_rows, const int32_t* targets, Bits wanted,
        Bits moved_targets, Py_ssize_t pairs, Thresholds, Hits*,
    )
    Bits write_leaf "quantization::write_panel<radius_search::LEAF, true>"(
        const Matrix&, Py_ssize_t, const Quantizer&, int32_t*
    )

cdef enum:
    # Leaves remember each other in groups of so many, which keeps that memory linear in the rows.
    MEMO_LEAVES = 8192

STEP_LINES = STEP


cdef class RadiusPredicate:
    """Neighbors under a norm of the coordinates in the trees, which may be one and the same.

    In subclasses that norm is only a lower bound, and `compare` has the last word.
    """

    cdef readonly KDTree queries, targets
    cdef Ball ball
    cdef bint norm_decides
    cdef uint8_t[:, ::1] memo
    cdef bint has_memo

    def __init__(self, KDTree queries, KDTree targets, double p, double radius):
        self.queries, self.targets = queries, targets
        self.ball.norm, self.ball.radius = norm_of(p), radius
        self.ball.n_columns = targets.tree.n_columns
        self.norm_decides = type(self) is RadiusPredicate

    cdef start_memo(self):
        """Remember where comparisons found nothing. The leaves must be full."""
        n_leaves = len(self.targets.leaves)
        self.has_memo = self.queries is self.targets
        if self.has_memo:
            self.memo = np.zeros((n_leaves, min(n_leaves, MEMO_LEAVES)), np.uint8)

    @cython.final
    cdef inline Bits touching(self, const Node* leaf, Bits rows, int32_t node) noexcept nogil:
        """The `rows` of a leaf of queries that may reach a point under `node`."""
        return touching_box(
            self.ball, columns_of(&self.queries.tree, leaf), rows, lower(&self.targets.tree, node)
        )

    @cython.final
    cdef inline Bits covering(self, const Node* leaf, Bits rows, int32_t node) noexcept nogil:
        """Those that are known to reach every point under `node`."""
        if not self.norm_decides:
            return 0
        return covering_box(
            self.ball, columns_of(&self.queries.tree, leaf), rows, lower(&self.targets.tree, node)
        )

    cdef Bits compare(
        self, const Node* leaf, Bits rows, const Node* other, Bits wanted, Hits* hits
    ) noexcept nogil:
        """The `rows` that have hits among the `wanted` points of `other`; only theirs are set."""
        return compare_directly(
            self.ball, columns_of(&self.queries.tree, leaf), rows,
            columns_of(&self.targets.tree, other), wanted, hits,
        )

    cdef bint confirm(self, int32_t query, int32_t target) noexcept nogil:
        """The exact recheck of a doubtful hit between the points at these positions."""
        return True

    @cython.final
    cdef inline uint8_t* note(self, const Node* leaf, const Node* other) noexcept nogil:
        """Where the memo has this pair of leaves, if it does.

        Bit k says that the rows k, k + 8, k + 16 and k + 24 of `leaf` have no hits in `other`.
        """
        cdef uint32_t a = <uint32_t>leaf.start // LEAF, b = <uint32_t>other.start // LEAF
        if self.has_memo and a // MEMO_LEAVES == b // MEMO_LEAVES:
            return &self.memo[a, b % MEMO_LEAVES]
        return NULL

    @cython.final
    cdef inline Bits ruled_out(self, const Node* leaf, const Node* other) noexcept nogil:
        """The rows for which an earlier search, or the mirrored comparison, found no hits."""
        cdef const uint8_t* note = self.note(leaf, other)
        return shared_load(note) * 0x01010101u if note else 0

    @cython.final
    cdef inline Bits find(
        self, const Node* leaf, Bits rows, const Node* other, Bits wanted, Hits* hits
    ) noexcept nogil:
        """`compare`. If that takes most of a leaf, it takes all, and makes a note both ways."""
        cdef uint8_t* note = self.note(leaf, other)
        if not note or shared_load(note) or count_bits(rows) <= LEAF // 2:
            return self.compare(leaf, rows, other, wanted, hits)
        cdef Bits found = self.compare(leaf, all_of(leaf), other, all_of(other), hits)
        cdef Bits left = found, reached = 0
        cdef int r
        while left:
            r = pop_bit(&left)
            reached |= hits.sure[r] | hits.doubtful[r]
            hits.sure[r] &= wanted
            hits.doubtful[r] &= wanted
        shared_store(note, barren_bits(found))
        shared_store(self.note(other, leaf), barren_bits(reached))
        return found & rows


cdef inline uint8_t barren_bits(Bits found) noexcept nogil:
    return <uint8_t>~(found | found >> 8 | found >> 16 | found >> 24)


cdef class TilePredicate(RadiusPredicate):
    """Any metric, from `tiles` between the points in the order of the trees.

    No distance may be less than the largest difference of the coordinates in the trees. With
    `remembers`, their leaves must be full.
    """

    cdef Tiles tiles
    cdef double radius

    def __init__(self, queries, targets, double radius, Tiles tiles, bint remembers):
        super().__init__(queries, targets, INFINITY, radius)
        self.tiles, self.radius = tiles, radius
        if remembers:
            self.start_memo()

    cdef Bits compare(
        self, const Node* leaf, Bits rows, const Node* other, Bits wanted, Hits* hits
    ) noexcept nogil:
        cdef double tile[32][32]
        cdef Py_ssize_t sources[32]
        cdef Bits found = 0
        cdef int i, r, count = count_bits(rows)
        for i in range(count):
            sources[i] = leaf.start + pop_bit(&rows)
        if count == leaf.stop - leaf.start:
            self.tiles.fill(leaf.start, leaf.stop, other.start, other.stop, &tile[0][0], LEAF)
        else:
            self.tiles.fill_chosen(sources, count, other.start, other.stop, &tile[0][0], LEAF)
        for i in range(count):
            r = sources[i] - leaf.start
            hits.sure[r], hits.doubtful[r] = within_radius(tile[i], self.radius) & wanted, 0
            found |= <Bits>(hits.sure[r] != 0) << r
        return found


@cython.final
cdef class BitPredicate(TilePredicate):
    """Tiles, for only the rows that `screen_bits` lets through. It has a panel for each full leaf.

    The trees only put the rows in order.
    """

    cdef const int32_t[:, :, ::1] query_panels, target_panels

    def __init__(self, queries, targets, double radius, Tiles tiles, panels):
        super().__init__(queries, targets, radius, tiles, True)
        self.ball.radius = INFINITY
        self.query_panels, self.target_panels = panels

    cdef Bits compare(
        self, const Node* leaf, Bits rows, const Node* other, Bits wanted, Hits* hits
    ) noexcept nogil:
        rows = screen_bits(
            &self.query_panels[leaf.start // LEAF, 0, 0], rows,
            &self.target_panels[other.start // LEAF, 0, 0], wanted,
            self.target_panels.shape[1] // STEP,
        )
        return TilePredicate.compare(self, leaf, rows, other, wanted, hits) if rows else 0


def project(
    const floating[:, ::1] X, const double[::1] center, const double[:, ::1] axes,
    double[:, ::1] out,
):
    """``out = (X - center) @ axes`` for N_AXES axes, without waking the threads of BLAS."""
    with nogil:
        project_rows(&X[0, 0], X.shape[0], X.shape[1], &center[0], &axes[0, 0], &out[0, 0])


@cython.final
cdef class Panels:
    """The rows of `X`, quantized and laid out by the full leaves of `tree`. Call `fill` first."""

    cdef readonly KDTree tree
    cdef readonly object X, quantizer
    cdef Py_ssize_t pairs
    cdef int32_t[::1] storage
    cdef int32_t* words
    # For each leaf: the points that are moved, and the greatest rounding error.
    cdef uint32_t[::1] moved
    cdef float[::1] errors

    def __init__(self, X, KDTree tree, quantizer):
        n_leaves = len(tree.leaves)
        self.X, self.tree, self.quantizer, self.pairs = X, tree, quantizer, (X.shape[1] + 1) // 2
        self.storage = np.empty(n_leaves * LEAF * (self.pairs + 2) + 16, np.int32)
        self.words = <int32_t*>((<size_t>&self.storage[0] + 63) // 64 * 64)
        self.moved, self.errors = np.zeros(n_leaves, np.uint32), np.zeros(n_leaves, np.float32)

    cdef inline int32_t* panel(self, Py_ssize_t start) noexcept nogil:
        return self.words + start * (self.pairs + 2)

    def fill(self, const floating[:, ::1] rows, leaves):
        """Quantize a span of `leaves`, from `rows` that have the same neighbors as those of `X`."""
        cdef Py_ssize_t leaf, lane, count, d = rows.shape[1]
        cdef Py_ssize_t start = leaves.start, stop = leaves.stop
        cdef Quantizer quantizer = quantizer_of(self.quantizer)
        cdef floating[:, ::1] gathered = np.empty((LEAF, d), rows.base.dtype)
        cdef const float* errors
        with nogil:
            for leaf in range(start, stop):
                count = min(LEAF, rows.shape[0] - leaf * LEAF)
                for lane in range(count):
                    memcpy(
                        &gathered[lane, 0], &rows[self.tree.tree.order[leaf * LEAF + lane], 0],
                        d * sizeof(floating),
                    )
                self.moved[leaf] = write_leaf(
                    matrix_at(&gathered[0, 0], count, d, floating is float), 0, quantizer,
                    self.panel(leaf * LEAF),
                )
                errors = <const float*>self.panel(leaf * LEAF) + (self.pairs + 1) * LEAF
                for lane in range(count):
                    self.errors[leaf] = max(self.errors[leaf], errors[lane])


@cython.final
cdef class QuantizedPredicate(RadiusPredicate):
    """Euclidean neighbors in many columns.

    The trees hold projections, between which neighbors are within `projected_radius`. Products of
    the quantized rows decide most of the remaining pairs, and float64 differences decide the rest.
    Both sides have the same quantizer, without gaps. Both radii are squared.
    """

    cdef Panels query_panels, target_panels
    cdef double radius
    cdef Thresholds thresholds
    cdef bint is_single
    cdef const float[:, ::1] query_singles, target_singles
    cdef const double[:, ::1] query_doubles, target_doubles

    def __init__(self, Panels queries, Panels targets, double radius, double projected_radius):
        super().__init__(queries.tree, targets.tree, 2, projected_radius)
        self.query_panels, self.target_panels, self.radius = queries, targets, radius
        error = float(np.max(queries.errors)) + float(np.max(targets.errors))
        self.thresholds = thresholds_for(sqrt(radius), targets.quantizer.step, error)
        self.is_single = queries.X.dtype == targets.X.dtype == np.float32
        if self.is_single:
            self.query_singles, self.target_singles = queries.X, targets.X
        else:
            self.query_doubles = np.asarray(queries.X, np.float64)
            self.target_doubles = np.asarray(targets.X, np.float64)
        self.start_memo()

    cdef Bits compare(
        self, const Node* leaf, Bits rows, const Node* other, Bits wanted, Hits* hits
    ) noexcept nogil:
        return compare_quantized(
            self.query_panels.panel(leaf.start), rows, self.query_panels.moved[leaf.start // LEAF],
            self.target_panels.panel(other.start), wanted,
            self.target_panels.moved[other.start // LEAF], self.target_panels.pairs,
            self.thresholds, hits,
        )

    cdef bint confirm(self, int32_t query, int32_t target) noexcept nogil:
        cdef Py_ssize_t i = self.queries.tree.order[query], j = self.targets.tree.order[target]
        if self.is_single:
            return is_within(
                &self.query_singles[i, 0], &self.target_singles[j, 0],
                self.target_singles.shape[1], self.radius,
            )
        return is_within(
            &self.query_doubles[i, 0], &self.target_doubles[j, 0],
            self.target_doubles.shape[1], self.radius,
        )
