// Distances from a few source rows to one panel of targets. A panel holds WIDTH targets, column by
// column, so each lane adds up one pair in column order and the bits are those of a plain loop.
#pragma once
#include <cmath>

#include "distances/curves.hpp"

namespace distances {

using V = simd::Vec<double>;
constexpr int LANES = simd::lanes<double>;
constexpr int VECTORS = 4;
constexpr int WIDTH = VECTORS * LANES;
#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int REGISTERS = 32;
#else
constexpr int REGISTERS = 16;
#endif
constexpr int CACHE_LINE = 64;
// By so many values a column, a pass of 64 rows fetches about all of the next panel.
constexpr int AHEAD = LANES == 8 ? 3 : 1;

enum Formula {
    LENGTH, SQUARE, ARC, MANHATTAN, CHEBYSHEV, MINKOWSKI, HAMMING, FLAGS, GOWER, CANBERRA, BRAYCURTIS
};

struct Metric {
    Formula formula;
    ptrdiff_t n_columns;
    double constant;  // a factor for SQUARE and ARC, the order for MINKOWSKI
    const double *slope, *cap, *weight, *zeros_weight;
    double if_both, if_neither;  // what a match counts for FLAGS
    ptrdiff_t n_bits;            // if not 0, a row is so many bits, in `n_columns` words
};

// `n_rows` sources, the first `n_targets` targets of a panel, and where their distances go.
// Each row of `out` has space for WIDTH of them.
struct Patch {
    const void *rows, *panel;
    ptrdiff_t n_rows, n_targets;
    double* out;
    ptrdiff_t stride;
};

struct Sums { V total{}, weight{}; };

// add(sums, source value, target values, column) for every column, then finish(sums).
template <int ROWS, int COUNT, class Add, class Finish>
SIMD_INLINE void accumulate(ptrdiff_t d, const double* rows, const double* panel, double* out,
                            ptrdiff_t stride, Add add, Finish finish) {
    Sums sums[ROWS][COUNT];
    for (ptrdiff_t c = 0; c < d; ++c, panel += WIDTH) {
#pragma GCC unroll 4
        for (int r = 0; r < ROWS; ++r) {
            V x = simd::splat(rows[r * d + c]);
#pragma GCC unroll 4
            for (int v = 0; v < COUNT; ++v) add(sums[r][v], x, simd::load(panel + v * LANES), c);
        }
    }
#pragma GCC unroll 4
    for (int r = 0; r < ROWS; ++r)
#pragma GCC unroll 4
        for (int v = 0; v < COUNT; ++v)
            simd::store(out + r * stride + v * LANES, finish(sums[r][v]));
}

// SUMS is how many of the two sums `add` uses, which decides how many rows fit the registers.
template <int SUMS, class Add, class Finish>
static void sweep(ptrdiff_t d, const Patch& patch, Add add, Finish finish) {
    constexpr int ROWS = REGISTERS / 2 / VECTORS / SUMS;
    const auto *rows = (const double*)patch.rows, *panel = (const double*)patch.panel;
    const ptrdiff_t stride = patch.stride, n_targets = patch.n_targets;
    double* out = patch.out;
    ptrdiff_t left = patch.n_rows;
    if (n_targets <= WIDTH - LANES)
        for (; left >= 4; left -= 4, rows += 4 * d, out += 4 * stride)
            for (ptrdiff_t j = 0; j < n_targets; j += LANES)
                accumulate<4, 1>(d, rows, panel + j, out + j, stride, add, finish);
    for (; left >= ROWS; left -= ROWS, rows += ROWS * d, out += ROWS * stride)
        accumulate<ROWS, VECTORS>(d, rows, panel, out, stride, add, finish);
    if constexpr (ROWS > 1)
        for (; left; --left, rows += d, out += stride)
            accumulate<1, VECTORS>(d, rows, panel, out, stride, add, finish);
}

template <class Map> SIMD_INLINE void transform(const Patch patch, Map map) {
    for (ptrdiff_t i = 0; i < patch.n_rows; ++i)
        for (ptrdiff_t j = 0; j < patch.n_targets; j += LANES) {
            double* values = patch.out + i * patch.stride + j;
            simd::store(values, map(simd::load(values)));
        }
}

// Turns the squared Euclidean distances in `patch.out` into the metric's.
static void convert_squares(const Metric& metric, const Patch& patch) {
    const double constant = metric.constant;
    if (metric.formula == LENGTH) transform(patch, [](V s) { return simd::sqrt(s); });
    else if (metric.formula == SQUARE) transform(patch, [=](V s) { return s * constant; });
    else transform(patch, [=](V s) {
        V arc = curves::asin(simd::min(simd::sqrt(s) * 0.5, simd::splat(1.0))) * constant;
        return s < HUGE_VAL ? arc : s;
    });
}

static void sum_squares(ptrdiff_t d, const Patch& patch) {
    sweep<1>(d, patch, [](Sums& s, V x, V y, ptrdiff_t) { s.total += (x - y) * (x - y); },
             [](Sums s) { return s.total; });
}

static void minkowski(ptrdiff_t d, double p, const Patch patch) {
    for (ptrdiff_t i = 0; i < patch.n_rows; ++i)
        for (ptrdiff_t j = 0; j < patch.n_targets; j += LANES) {
            const double* x = (const double*)patch.rows + i * d;
            const double* y = (const double*)patch.panel + j;
            auto gap = [&](ptrdiff_t c) { return simd::abs(x[c] - simd::load(y + c * WIDTH)); };
            simd::store(patch.out + i * patch.stride + j, curves::p_norm(d, p, gap));
        }
}

SIMD_INLINE V share(V part, V whole) { return part / (whole > 0 ? whole : 1.0); }

// Of `count` flags, so many are set in both rows and in either.
SIMD_INLINE V mismatched_share(const Metric& metric, double count, V both, V either) {
    V matches = metric.if_both * both + metric.if_neither * (count - either);
    return share(either - both, either - both + matches);
}

static void by_differences(const Metric& metric, const Patch& patch) {
    const ptrdiff_t d = metric.n_columns;
    auto one_sum = [&](auto add, auto finish) { sweep<1>(d, patch, add, finish); };
    auto two_sums = [&](auto add, auto finish) { sweep<2>(d, patch, add, finish); };
    auto total = [](Sums s) { return s.total; };
    switch (metric.formula) {
    case LENGTH:  // fused, so that the roots overlap with the sums of the next rows
        return one_sum([](Sums& s, V x, V y, ptrdiff_t) { s.total += (x - y) * (x - y); },
                       [](Sums s) { return simd::sqrt(s.total); });
    case SQUARE:
    case ARC:
        sum_squares(d, patch);
        if (metric.constant != 1) convert_squares(metric, patch);
        return;
    case MANHATTAN:
        return one_sum([](Sums& s, V x, V y, ptrdiff_t) { s.total += simd::abs(x - y); }, total);
    case CHEBYSHEV:
        return one_sum(
            [](Sums& s, V x, V y, ptrdiff_t) { s.total = simd::max(s.total, simd::abs(x - y)); },
            total);
    case MINKOWSKI:
        return minkowski(d, metric.constant, patch);
    case HAMMING:
        return one_sum(
            [](Sums& s, V x, V y, ptrdiff_t) { s.total = x != y ? s.total + 1 : s.total; },
            [=](Sums s) { return s.total / double(d); });
    case CANBERRA:
        return one_sum(
            [](Sums& s, V x, V y, ptrdiff_t) {
                s.total += share(simd::abs(x - y), simd::abs(x) + simd::abs(y));
            },
            total);
    case BRAYCURTIS:
        return two_sums(
            [](Sums& s, V x, V y, ptrdiff_t) {
                s.total += simd::abs(x - y);
                s.weight += x + y;
            },
            [](Sums s) { return share(s.total, s.weight); });
    case FLAGS:
        return two_sums(
            [](Sums& s, V x, V y, ptrdiff_t) {
                s.total = simd::fma(x, y, s.total);
                s.weight += simd::max(x, y);
            },
            [&](Sums s) { return mismatched_share(metric, d, s.total, s.weight); });
    case GOWER:
        return two_sums(
            [&](Sums& s, V x, V y, ptrdiff_t c) {
                V gap = simd::abs(x - y);
                V term = simd::min(gap * metric.slope[c], simd::splat(metric.cap[c]));
                V weight = simd::splat(x[0] == 0 ? metric.zeros_weight[c] : metric.weight[c]);
                weight = y == 0 ? weight : simd::splat(metric.weight[c]);
                s.total = gap == gap ? s.total + term : s.total;
                s.weight = gap == gap ? s.weight + weight : s.weight;
            },
            [](Sums s) { return s.weight > 0 ? s.total / s.weight : 1.0; });
    }
}

}  // namespace distances
