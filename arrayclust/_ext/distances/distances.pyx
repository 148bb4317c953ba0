"""Tiles of distances that are computed from coordinates."""

from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from arrayclust._ext.distances.tiles cimport Tiles

from functools import partial

import numpy as np

from arrayclust._core.threads import parallel_map, spans

include "few_rows.pxi"


cdef extern from "distances/distances.hpp" namespace "distances" nogil:
    enum: WIDTH

    cpdef enum Formula:
        LENGTH, SQUARE, ARC, MANHATTAN, CHEBYSHEV, MINKOWSKI, HAMMING, FLAGS, GOWER, CANBERRA
        BRAYCURTIS

    cdef struct Metric:
        Formula formula
        Py_ssize_t n_columns
        double constant
        const double* slope
        const double* cap
        const double* weight
        const double* zeros_weight
        double if_both, if_neither
        Py_ssize_t n_bits

    cdef struct Patch:
        const void* rows
        const void* panel
        Py_ssize_t n_rows
        Py_ssize_t n_targets
        double* out
        Py_ssize_t stride

    void by_differences(const Metric&, const Patch&)
    void convert_squares(const Metric&, const Patch&)

cdef extern from "distances/layout.hpp" namespace "distances" nogil:
    cdef struct Place:
        char* direct
        char* mirror
        Py_ssize_t row_bytes
        Py_ssize_t item_bytes
        Py_ssize_t n_mirrored

    void pack_panel[T](const T*, Py_ssize_t, Py_ssize_t, void*)
    void deliver[T](Patch, Place)

cdef extern from "distances/products.hpp" namespace "distances" nogil:
    void by_products(const Metric&, const Patch&, const double*, const double*, const Place*)
    void by_integer_products(const Metric&, const Patch&, const double*, const double*)

cdef extern from "distances/directions.hpp" namespace "distances" nogil:
    void by_single_differences(
        const Metric&, const Patch&, const double*, const double*, const double*, const double*,
        const Place&,
    )

cdef enum:
    SOURCES_PER_PASS = 64
    PACKED_PER_TASK = 1 << 18


def from_squared(squared, int formula, double constant):
    """The distances that tiles give for a vector of squared Euclidean distances."""
    cdef Metric metric
    cdef Py_ssize_t count = len(squared)
    metric.formula, metric.constant = <Formula>formula, constant
    padded = np.concatenate([squared, np.zeros(WIDTH)])
    cdef double[::1] values = padded
    convert_squares(metric, Patch(NULL, NULL, 1, count, &values[0], 0))
    return padded[:count]


cdef class ComputedTiles(Tiles):
    """Between C-ordered float matrices, or int32 ones of int16 pairs or of `n_bits` bits a row.

    Given the squared lengths of both, as integers must be, it works by dot products.
    """

    cdef Metric metric
    cdef const unsigned char[:, ::1] sources
    cdef const double[:, ::1] terms
    cdef const double[::1] source_squares
    cdef double[::1] target_squares
    cdef unsigned char[::1] storage
    cdef char* panels
    cdef Py_ssize_t word
    cdef bint singles, products

    def __init__(
        self, sources, targets, int formula, double constant, terms=None, squares=None,
        Py_ssize_t n_bits=0,
    ):
        cdef Py_ssize_t d = sources.shape[1], padded = (len(targets) + WIDTH - 1) // WIDTH * WIDTH
        self.n_sources, self.n_targets = len(sources), len(targets)
        self.sources, self.singles = sources.view(np.uint8), sources.dtype == np.float32
        self.word = 4 if targets.dtype == np.int32 else 8
        self.storage = np.empty(padded * d * self.word + 64, np.uint8)
        # Loads that straddle cache lines take twice as long.
        self.panels = <char*>((<size_t>&self.storage[0] + 63) // 64 * 64)
        self.metric.formula, self.metric.constant = <Formula>formula, constant
        self.metric.n_columns, self.metric.n_bits = d, n_bits
        if len(targets) * d <= PACKED_PER_TASK:
            self._pack(targets, slice(0, len(targets)))
        else:
            step = (PACKED_PER_TASK // d // WIDTH + 1) * WIDTH
            parallel_map(partial(self._pack, targets), spans(len(targets), step))
        if formula == <int>FLAGS:
            self.metric.if_both, self.metric.if_neither = terms
        elif terms is not None:
            self.terms = np.array(terms)
            self.metric.slope, self.metric.cap = &self.terms[0, 0], &self.terms[1, 0]
            self.metric.weight, self.metric.zeros_weight = &self.terms[2, 0], &self.terms[3, 0]
        self.products = squares is not None
        if self.products:
            self.source_squares = squares[0]
            self.target_squares = np.concatenate([squares[1], np.zeros(WIDTH)])

    def _pack(self, targets, span):
        cdef const unsigned char[:, ::1] points = targets.view(np.uint8)
        cdef Py_ssize_t count, j = span.start, stop = span.stop, d = self.metric.n_columns
        cdef bint singles = targets.dtype == np.float32
        with nogil:
            while j < stop:
                count = min(WIDTH, stop - j)
                if self.word == 4:
                    pack_panel(<const int32_t*>&points[j, 0], count, d, self.target(j))
                elif singles:
                    pack_panel(<const float*>&points[j, 0], count, d, self.target(j))
                else:
                    pack_panel(<const double*>&points[j, 0], count, d, self.target(j))
                j += WIDTH

    def write_rows(self, matrix, Py_ssize_t i0, Py_ssize_t i1, bint mirrored):
        """``tiles.write_rows`` by panels, which lets the arithmetic hide the wait for memory."""
        cdef unsigned char[:, ::1] cells = matrix.view(np.uint8)
        cdef double values[SOURCES_PER_PASS * WIDTH]
        cdef vector[double] widened
        cdef Patch patch = Patch(NULL, NULL, 0, 0, &values[0], WIDTH)
        cdef Place place = Place(NULL, NULL, cells.shape[1], matrix.itemsize, 0)
        cdef Py_ssize_t i, j, stop
        with nogil:
            while i0 < i1:
                patch.n_rows = min(SOURCES_PER_PASS, i1 - i0)
                patch.rows = self.rows(i0, patch.n_rows, widened)
                j, stop = 0, i0 + patch.n_rows if mirrored else self.n_targets
                while j < stop:
                    patch.panel, patch.n_targets = self.target(j), min(WIDTH, stop - j)
                    place.direct = <char*>&cells[i0, j * place.item_bytes]
                    if mirrored:
                        place.mirror = <char*>&cells[j, i0 * place.item_bytes]
                        place.n_mirrored = max(0, min(patch.n_targets, i0 - j))
                    self.measure_for(place, patch, i0, j)
                    if place.item_bytes == 4:
                        deliver[float](patch, place)
                    else:
                        deliver[double](patch, place)
                    j += WIDTH
                for i in range(i0, stop if mirrored else 0):
                    memset(&cells[i, i * place.item_bytes], 0, place.item_bytes)
                i0 += patch.n_rows

    cdef void measure_for(
        self, const Place& place, const Patch& patch, Py_ssize_t i, Py_ssize_t j
    ) noexcept nogil:
        self.measure(
            patch, self.squares_from(i), &self.target_squares[j] if self.products else NULL, &place
        )

    cdef inline char* target(self, Py_ssize_t j) noexcept nogil:
        return self.panels + (j // WIDTH * WIDTH * self.metric.n_columns + j % WIDTH) * self.word

    cdef inline void copy_target(self, char* to, const char* origin) noexcept nogil:
        cdef Py_ssize_t c
        if self.word == 4:
            for c in range(self.metric.n_columns):
                (<int32_t*>to)[c * WIDTH] = (<const int32_t*>origin)[c * WIDTH]
        else:
            for c in range(self.metric.n_columns):
                (<double*>to)[c * WIDTH] = (<const double*>origin)[c * WIDTH]

    cdef inline const void* rows(
        self, Py_ssize_t i, Py_ssize_t count, vector[double]& widened
    ) noexcept nogil:
        cdef const float* singles = <const float*>&self.sources[i, 0]
        if not self.singles:
            return singles
        widened.assign(singles, singles + count * self.metric.n_columns)
        return widened.data()

    cdef inline const double* squares_from(self, Py_ssize_t i) noexcept nogil:
        return &self.source_squares[i] if self.products else NULL

    cdef inline void measure(
        self, const Patch& patch, const double* source_squares, const double* squares,
        const Place* place=NULL,
    ) noexcept nogil:
        if not self.products:
            by_differences(self.metric, patch)
        elif self.word == 4:
            by_integer_products(self.metric, patch, source_squares, squares)
        else:
            by_products(self.metric, patch, source_squares, squares, place)

    cdef inline void fill_pass(
        self, const void* rows, const double* squares, Py_ssize_t n_rows,
        Py_ssize_t j0, Py_ssize_t j1, double* out, Py_ssize_t stride,
    ) noexcept nogil:
        cdef double edge[SOURCES_PER_PASS * WIDTH]
        cdef Py_ssize_t r, low, high, j = j0 // WIDTH * WIDTH
        cdef Patch patch
        patch.rows, patch.n_rows = rows, n_rows
        while j < j1:
            low, high = max(j, j0), min(j + WIDTH, j1)
            patch.panel, patch.n_targets = self.target(j), high - j
            if high - low == WIDTH:
                patch.out, patch.stride = out + j - j0, stride
            else:
                patch.out, patch.stride = edge, WIDTH
            self.measure(patch, squares, &self.target_squares[j] if self.products else NULL)
            if high - low < WIDTH:
                for r in range(n_rows):
                    memcpy(
                        out + r * stride + low - j0, &edge[r * WIDTH + low - j],
                        (high - low) * sizeof(double),
                    )
            j += WIDTH

    cdef int fill(
        self, Py_ssize_t i0, Py_ssize_t i1, Py_ssize_t j0, Py_ssize_t j1,
        double* out, Py_ssize_t stride,
    ) except -1 nogil:
        cdef vector[double] widened
        cdef Py_ssize_t n_rows
        while i0 < i1:
            n_rows = min(SOURCES_PER_PASS, i1 - i0)
            self.fill_pass(
                self.rows(i0, n_rows, widened), self.squares_from(i0), n_rows, j0, j1, out, stride
            )
            i0 += n_rows
            out += n_rows * stride
        return 0

    cdef int fill_chosen(
        self, const Py_ssize_t* sources, Py_ssize_t count, Py_ssize_t j0, Py_ssize_t j1,
        double* out, Py_ssize_t stride,
    ) except -1 nogil:
        cdef Py_ssize_t r, n_rows, row_bytes = self.metric.n_columns * self.word
        cdef vector[double] widened, rows
        cdef double squares[SOURCES_PER_PASS]
        rows.resize(min(SOURCES_PER_PASS, count) * self.metric.n_columns)
        while count > 0:
            n_rows = min(SOURCES_PER_PASS, count)
            for r in range(n_rows):
                memcpy(
                    <char*>rows.data() + r * row_bytes, self.rows(sources[r], 1, widened), row_bytes
                )
                squares[r] = self.source_squares[sources[r]] if self.products else 0
            self.fill_pass(rows.data(), squares, n_rows, j0, j1, out, stride)
            sources, count, out = sources + n_rows, count - n_rows, out + n_rows * stride
        return 0

    cdef int gather(
        self, Py_ssize_t i, const Py_ssize_t* targets, Py_ssize_t count, double* out
    ) except -1 nogil:
        cdef Py_ssize_t start = 0, t
        cdef vector[double] widened, panel = vector[double](WIDTH * self.metric.n_columns)
        cdef double found[WIDTH]
        cdef double squares[WIDTH]
        cdef Patch patch = Patch(self.rows(i, 1, widened), panel.data(), 1, 0, &found[0], WIDTH)
        for t in range(WIDTH):
            squares[t] = 0
        while start < count:
            patch.n_targets = min(WIDTH, count - start)
            for t in range(patch.n_targets):
                self.copy_target(
                    <char*>panel.data() + t * self.word, self.target(targets[start + t])
                )
                if self.products:
                    squares[t] = self.target_squares[targets[start + t]]
            self.measure(patch, self.squares_from(i), squares)
            memcpy(out + start, found, patch.n_targets * sizeof(double))
            start += WIDTH
        return 0

    cdef void move_target(self, Py_ssize_t to, Py_ssize_t origin) noexcept nogil:
        self.copy_target(self.target(to), self.target(origin))
        if self.products:
            self.target_squares[to] = self.target_squares[origin]


cdef class SingleCosines(ComputedTiles):
    """Cosine distances between float64 unit vectors, at float32's speed. Only for `write_rows`.

    `rounded` has both sides in float32 about a common origin, and `squares` their squared lengths.
    """

    cdef const double[:, ::1] exact_sources, exact_targets

    def __init__(self, sources, targets, rounded, squares):
        self.exact_sources, self.exact_targets = sources, targets
        first, second = rounded
        # As integers, the panels keep their 32 bits.
        first, second = first.view(np.int32), second.view(np.int32)
        super().__init__(first, second, <int>SQUARE, 0.5, None, squares)

    cdef void measure_for(
        self, const Place& place, const Patch& patch, Py_ssize_t i, Py_ssize_t j
    ) noexcept nogil:
        by_single_differences(
            self.metric, patch, &self.exact_sources[i, 0], &self.exact_targets[j, 0],
            &self.source_squares[i], &self.target_squares[j], place,
        )
