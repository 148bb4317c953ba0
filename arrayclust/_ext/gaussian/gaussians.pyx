"""Passes of Gaussian components over rows, one cached tile at a time."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t
from libcpp.algorithm cimport fill
from libcpp.vector cimport vector

import numpy as np


cdef extern from "gaussian/gaussians.hpp" namespace "gaussians" nogil:
    const int CHAINS, SQUARE, VECTOR_BYTES
    cdef struct Tile:
        ptrdiff_t d, k, n, stride
        const char* next
        const char* next_end
    T* aligned[T](T*)
    void transpose[S, T](const S*, ptrdiff_t, ptrdiff_t, ptrdiff_t, T*, ptrdiff_t)
    void whiten[T](Tile, const T*, const T*, const T*, const T*, T*)
    void score_full[T](Tile, const T*, const T*, const T*, const T*, const T*, T*)
    void score_diagonal[T](Tile, const T*, const T*, const T*, const T*, const T*, T*)
    void find_best[T](Tile, const T*, T*, T*)
    double normalize[T](Tile, T*, const T*, T, T*)
    ptrdiff_t add_count[T](Tile, const T*, double, double*)
    Tile gather_few[S, T](Tile, const S*, const T*, int*, T*, T*)
    void add_products[T](Tile, const T*, const T*, T*, const T*, T*, double, double*, double*)
    void add_squares[T](Tile, const T*, const T*, const T*, const int*, ptrdiff_t, double,
                        double*, double*)
    void add_few_squares[S, T](Tile, const S*, const T*, const T*, double, double*, double*)

ctypedef fused source:
    float
    double

ctypedef fused real:
    float
    double

cdef enum Layout:
    DIAGONAL
    FULL
    TIED


cdef class Components:
    """Gaussians, packed for arithmetic in float32 if `single` and otherwise in float64.

    Rounding a mean to float32 would move it, so a bias in whitened space makes up the difference.
    Tied components are unit Gaussians in a space that is whitened once, about a heavy component.
    """

    cdef Layout layout
    cdef ptrdiff_t k, d
    cdef readonly bint single
    cdef vector[double] storage
    cdef void *means
    cdef void *factors
    cdef void *biases
    cdef void *offsets
    cdef void *origin
    cdef void *whitening

    def __init__(self, const double[:, ::1] means, factors, const double[::1] offsets, bint single):
        cdef const double[::1] flat = factors.ravel()
        self.k, self.d = means.shape[0], means.shape[1]
        self.layout = DIAGONAL if factors.ndim == 2 else FULL if len(factors) == self.k else TIED
        self.single = single and self.layout != TIED
        self.storage.resize(flat.shape[0] + 3 * self.k * self.d + self.k + self.d)
        if self.single:
            pack(self, <float*>self.storage.data(), &means[0, 0], &flat[0], &offsets[0])
        else:
            pack(self, self.storage.data(), &means[0, 0], &flat[0], &offsets[0])


cdef void pack(Components model, real* storage, const double* means, const double* factors,
               const double* offsets) noexcept:
    cdef ptrdiff_t k = model.k, d = model.d, heavy = 0, c, i, j
    cdef real* centers = storage + k
    cdef real* biases = centers + k * d
    cdef real* packed = biases + k * d
    cdef real* whitening = packed + k * d
    cdef double total
    model.offsets, model.means, model.biases, model.factors = storage, centers, biases, packed
    for c in range(k):
        storage[c] = offsets[c]
        if offsets[c] > offsets[heavy]:
            heavy = c
    for i in range(k * d):
        centers[i] = means[i]
    if model.layout == DIAGONAL:
        for i in range(k * d):
            packed[i] = factors[i]
            biases[i] = factors[i] * (centers[i] - means[i])
    elif model.layout == FULL:
        for i in range(k * d * d):
            packed[i] = factors[i]
        for c in range(k):
            for j in range(d):
                total = 0
                for i in range(j + 1 if real is float else 0):
                    total += factors[(c * d + i) * d + j] * (centers[c * d + i] - means[c * d + i])
                biases[c * d + j] = total
    else:
        model.whitening, model.origin = whitening, whitening + d * d
        for j in range(d):
            whitening[d * d + j] = means[heavy * d + j]
            for i in range(j + 1):
                whitening[i * d + j] = factors[i * d + j]
            for c in range(k):
                total = 0
                for i in range(j + 1):
                    total += whitening[i * d + j] * (means[c * d + i] - means[heavy * d + i])
                centers[c * d + j], packed[c * d + j] = total, 1


cdef class Workspace:
    """The lines of one tile: columns, scratch columns, scores, and a few single ones."""

    cdef Tile tile
    cdef ptrdiff_t capacity, lanes
    cdef vector[char] storage
    cdef vector[int] dense, rows
    cdef char *x
    cdef char *gaps
    cdef char *scores
    cdef char *weights
    cdef char *spare

    def __init__(self, ptrdiff_t n, ptrdiff_t d, ptrdiff_t k, ptrdiff_t itemsize, bint matrices):
        # Longer lines spread the cost of summing lanes; shorter ones stay in the cache.
        cdef ptrdiff_t vectors = 2**18 // (VECTOR_BYTES * (d + k)), fitting, line
        if matrices:
            fitting = 2**14 // (VECTOR_BYTES * d)
            vectors = min(vectors, max(fitting, min(2 * fitting, 32)))
        self.lanes = VECTOR_BYTES // itemsize
        self.capacity = padded(self, min(n, max(16, min(vectors, 64)) * self.lanes))
        self.tile = Tile(d, k, 0, self.capacity + 64 // itemsize, NULL, NULL)
        line = self.tile.stride * itemsize
        self.storage.resize((2 * d + k + SQUARE + 2) * line + 64)
        self.dense.resize(k)
        self.rows.resize(self.capacity)
        self.x = aligned(self.storage.data())
        self.gaps = self.x + d * line
        self.scores = self.gaps + d * line
        self.weights = self.scores + k * line
        self.spare = self.weights + line


cdef inline ptrdiff_t padded(Workspace work, ptrdiff_t n) noexcept nogil:
    cdef ptrdiff_t group = CHAINS * work.lanes
    return (n + group - 1) // group * group


cdef double load_rows(Workspace work, real* x, const source* X, const double* weights,
                      ptrdiff_t n) noexcept nogil:
    """Fill the tile, padded with weightless rows. Its weights are in units of the result."""
    cdef real* scaled = <real*>work.weights
    cdef ptrdiff_t d = work.tile.d, stride = work.tile.stride, i, j
    cdef double unit = 0
    work.tile.n = padded(work, n)
    work.tile.next, work.tile.next_end = <const char*>(X + n * d), <const char*>(X + 2 * n * d)
    transpose(X, d, n, d, x, stride)
    if n < work.tile.n:
        for j in range(d):
            fill(x + j * stride + n, x + j * stride + work.tile.n, x[j * stride])
        fill(scaled + n, scaled + work.tile.n, <real>0)
    if weights == NULL:
        fill(scaled, scaled + n, <real>1)
        return 1
    for i in range(n):
        unit = max(unit, weights[i])
    unit = unit if unit > 0 else 1
    for i in range(n):
        scaled[i] = weights[i] / unit
    return unit


cdef void score_rows(Workspace work, real* x, Components model) noexcept nogil:
    cdef Tile tile = work.tile
    cdef real* scores = <real*>work.scores
    cdef real* means = <real*>model.means
    cdef real* factors = <real*>model.factors
    cdef real* biases = <real*>model.biases
    cdef real* offsets = <real*>model.offsets
    if model.layout == FULL:
        score_full(tile, x, means, factors, biases, offsets, scores)
        return
    if real is double:
        if model.layout == TIED:
            whiten(tile, x, <real*>model.origin, <real*>model.whitening, biases, <real*>work.gaps)
            x = <real*>work.gaps
    score_diagonal(tile, x, means, factors, biases, offsets, scores)


cdef double responsibilities(Workspace work, real* scores, bint hard) noexcept nogil:
    """Turn scores into weighted responsibilities, and return the weighted log-likelihood."""
    cdef Tile tile = work.tile
    cdef real* weights = <real*>work.weights
    cdef real* best = <real*>work.spare
    cdef real* labels = best + tile.stride
    cdef ptrdiff_t i
    cdef double total = 0
    if not hard:
        # Far below rounding, and it leaves most components few rows of well-separated data.
        return normalize(tile, scores, weights, <real>(-30 if real is float else -50), best)
    find_best(tile, scores, best, labels)
    fill(scores, scores + tile.k * tile.stride, <real>0)
    for i in range(tile.n):
        scores[<ptrdiff_t>labels[i] * tile.stride + i] = weights[i]
        total += <double>weights[i] * best[i]
    return total


cdef struct Sums:
    bint matrices
    double* counts
    double* first
    double* second


cdef void add_moments(Workspace work, const source* X, const real* about, double unit,
                      Sums sums, Gaps missing) noexcept nogil:
    """Add each component's moments, row by row where its rows are few."""
    cdef Tile tile = work.tile, own
    cdef ptrdiff_t d = tile.d, n_dense = 0, c, n_rows
    cdef real* x = <real*>work.x
    cdef real* gaps = <real*>work.gaps
    cdef real* kept = <real*>work.spare
    cdef real* resp
    cdef bint few
    # Rough cycles per row, in whole vectors and one at a time.
    cdef double together = (d * (d + 7) / 3.0 if sums.matrices else 1.2 * d) / work.lanes
    cdef double alone = 8 + (1.5 * d + together if sums.matrices else d % 8 + 3.0 * d / 8)
    for c in range(tile.k):
        resp = <real*>work.scores + c * tile.stride
        n_rows = add_count(tile, resp, unit, sums.counts + c)
        if n_rows == 0:
            continue
        few = n_rows * alone < tile.n * together
        if sums.matrices:
            if missing is not None:
                fill_gaps(missing, c, not few)
            own = gather_few(tile, X, resp, work.rows.data(), gaps, kept) if few else tile
            add_products(own, gaps if few else x, about + c * d, gaps, kept if few else resp,
                         kept + tile.stride, unit, sums.first + c * d, sums.second + c * d * d)
        elif few:
            add_few_squares(tile, X, resp, about + c * d, unit, sums.first + c * d,
                            sums.second + c * d)
        else:
            work.dense[n_dense] = c
            n_dense += 1
    add_squares(tile, x, <real*>work.scores, about, work.dense.data(), n_dense, unit,
                sums.first, sums.second)


include "gaps.pxi"


def moments(const source[:, ::1] X, const double[::1] weights, const real[:, ::1] about,
            bint matrices, Components model, bint hard, const double[:, ::1] given):
    """Counts, first moments, second moments and the log-likelihood, in one flat array.

    Responsibilities come from `model`, in the dtype of `about`, or else they are `given`.
    With `Marginals`, diagonal moments are of the observed values, whose counts follow them.
    """
    cdef ptrdiff_t n = X.shape[0], d = X.shape[1], k = about.shape[0], at = 0, size, c, i, j
    cdef Workspace work = Workspace(n, d, k, sizeof(real), matrices)
    cdef real* scores = <real*>work.scores
    cdef Gaps gaps = Gaps(model, work) if isinstance(model, Marginals) else None
    result = np.zeros(k * (1 + d + (d * d if matrices else d if gaps is None else 2 * d)) + 1)
    cdef double[::1] flat = result
    cdef Sums sums = Sums(matrices, &flat[0], &flat[k], &flat[k + k * d])
    cdef const double* weight = NULL
    cdef double unit
    with nogil:
        while at < n:
            size = min(work.capacity, n - at)
            if gaps is not None:
                size = find_patterns(gaps, &X[at, 0], size)
            if weights is not None:
                weight = &weights[at]
            unit = load_rows(work, <real*>work.x, &X[at, 0], weight, size)
            if gaps is not None:
                score_marginals(gaps, given is None, True)
            elif given is None:
                score_rows(work, <real*>work.x, model)
            if given is None:
                flat[flat.shape[0] - 1] += unit * responsibilities(work, scores, hard)
            elif real is double:
                transpose(&given[at, 0], k, size, k, scores, work.tile.stride)
                for c in range(k):
                    for i in range(0 if weight else size, work.tile.n):
                        scores[c * work.tile.stride + i] *= (<real*>work.weights)[i]
            if gaps is None:
                add_moments(work, &X[at, 0], &about[0, 0], unit, sums, gaps)
            elif real is double:
                add_incomplete(gaps, &about[0, 0], unit, sums)
            at += size
        for c in range(k if matrices else 0):
            for i in range(d * d if gaps is not None else 0):
                sums.second[c * d * d + i] += (
                    gaps.squares[(c // LANES * d * d + i) * LANES + c % LANES]
                )
            for i in range(d):
                for j in range(i):
                    sums.second[(c * d + j) * d + i] = sums.second[(c * d + i) * d + j]
    return result


def evaluate(const source[:, ::1] X, Components model, int64_t[::1] labels=None,
             double[::1] log_likelihoods=None, double[:, ::1] posteriors=None,
             double[:, ::1] log_densities=None):
    """Fill the one output that is given."""
    cdef ptrdiff_t n = X.shape[0], k = model.k, at = 0, size, i
    cdef Workspace work = Workspace(n, model.d, k, sizeof(double), False)
    cdef ptrdiff_t stride = work.tile.stride
    cdef double* scores = <double*>work.scores
    cdef double* line = <double*>work.spare
    cdef Gaps gaps = Gaps(model, work) if isinstance(model, Marginals) else None
    with nogil:
        while at < n:
            size = min(work.capacity, n - at)
            if gaps is not None:
                size = find_patterns(gaps, &X[at, 0], size)
            load_rows(work, <double*>work.x, &X[at, 0], NULL, size)
            if gaps is None:
                score_rows(work, <double*>work.x, model)
            else:
                score_marginals(gaps, True, False)
            if labels is not None:
                find_best(work.tile, scores, line + stride, line)
                for i in range(size):
                    labels[at + i] = <int64_t>line[i]
            elif log_densities is not None:
                transpose(scores, stride, k, size, &log_densities[at, 0], k)
            else:
                normalize(work.tile, scores, <double*>work.weights, -700.0, line)
                if posteriors is not None:
                    transpose(scores, stride, k, size, &posteriors[at, 0], k)
                else:
                    for i in range(size):
                        log_likelihoods[at + i] = line[i]
            at += size
