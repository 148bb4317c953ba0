// Distances from a few source rows to one panel of targets. A panel holds WIDTH targets, column by
// column, so each lane adds up one pair in column order and the bits are those of a plain loop.
#pragma once
#include <cmath>

#include "simd.hpp"

namespace distances {

using V = simd::Vec<double>;
constexpr int LANES = simd::lanes<double>;
constexpr int VECTORS = 4;
constexpr int WIDTH = VECTORS * LANES;
constexpr int REGISTERS = SIMD_BYTES == 64 ? 32 : 16;

enum Formula { LENGTH, SQUARE, ARC, MANHATTAN, CHEBYSHEV, MINKOWSKI, HAMMING, JACCARD, GOWER };

struct Recipe {
    Formula formula;
    ptrdiff_t n_columns;
    double constant;  // a factor for SQUARE and ARC, the order for MINKOWSKI
    const double *slope, *cap, *weight, *zeros_weight;
};

struct Sums { V total{}, weight{}; };

// add(sums, source value, target values, column) for every column, then finish(sums).
template <int ROWS, class Add, class Finish>
SIMD_INLINE void accumulate(ptrdiff_t d, const double* rows, const double* panel, double* out,
                            ptrdiff_t stride, Add add, Finish finish) {
    Sums sums[ROWS][VECTORS];
    for (ptrdiff_t c = 0; c < d; ++c, panel += WIDTH) {
#pragma GCC unroll 4
        for (int r = 0; r < ROWS; ++r) {
            V x = simd::splat(rows[r * d + c]);
#pragma GCC unroll 4
            for (int v = 0; v < VECTORS; ++v) add(sums[r][v], x, simd::load(panel + v * LANES), c);
        }
    }
#pragma GCC unroll 4
    for (int r = 0; r < ROWS; ++r)
#pragma GCC unroll 4
        for (int v = 0; v < VECTORS; ++v)
            simd::store(out + r * stride + v * LANES, finish(sums[r][v]));
}

// SUMS is how many of the two sums `add` uses, which decides how many rows fit the registers.
template <int SUMS, class Add, class Finish>
static void sweep(ptrdiff_t d, const double* rows, ptrdiff_t n_rows, const double* panel,
                  double* out, ptrdiff_t stride, Add add, Finish finish) {
    constexpr int ROWS = REGISTERS / 2 / VECTORS / SUMS;
    ptrdiff_t i = 0;
    for (; i + ROWS <= n_rows; i += ROWS)
        accumulate<ROWS>(d, rows + i * d, panel, out + i * stride, stride, add, finish);
    if constexpr (ROWS > 1)
        for (; i < n_rows; ++i)
            accumulate<1>(d, rows + i * d, panel, out + i * stride, stride, add, finish);
}

static V arc(V squared) {
    V half_chord = simd::min(simd::sqrt(squared) * 0.5, simd::splat(1.0));
    for (int i = 0; i < LANES; ++i) half_chord[i] = std::asin(half_chord[i]);
    return half_chord;
}

static V power(V base, double exponent) {
    for (int i = 0; i < LANES; ++i) base[i] = std::pow(base[i], exponent);
    return base;
}

// Differences are divided by the largest one, so that no power overflows or vanishes.
static void minkowski(ptrdiff_t d, double p, const double* row, const double* panel, double* out) {
    for (int v = 0; v < WIDTH; v += LANES) {
        auto gap = [&](ptrdiff_t c) { return simd::abs(row[c] - simd::load(panel + c * WIDTH + v)); };
        V largest{}, total{};
        for (ptrdiff_t c = 0; c < d; ++c) largest = simd::max(largest, gap(c));
        V unit = largest > 0 ? largest : 1.0;
        for (ptrdiff_t c = 0; c < d; ++c) total += power(gap(c) / unit, p);
        simd::store(out + v, largest * power(total, 1 / p));
    }
}

// Writes WIDTH distances for each of `n_rows` sources.
static void measure(const Recipe& recipe, const double* rows, ptrdiff_t n_rows,
                    const double* panel, double* out, ptrdiff_t stride) {
    const ptrdiff_t d = recipe.n_columns;
    const double constant = recipe.constant;
    auto one_sum = [&](auto add, auto finish) {
        sweep<1>(d, rows, n_rows, panel, out, stride, add, finish);
    };
    auto two_sums = [&](auto add, auto finish) {
        sweep<2>(d, rows, n_rows, panel, out, stride, add, finish);
    };
    auto squares = [](Sums& s, V x, V y, ptrdiff_t) { s.total += (x - y) * (x - y); };
    auto total = [](Sums s) { return s.total; };
    switch (recipe.formula) {
    case LENGTH:
        return one_sum(squares, [](Sums s) { return simd::sqrt(s.total); });
    case SQUARE:
        return one_sum(squares, [=](Sums s) { return s.total * constant; });
    case ARC:
        return one_sum(squares, [=](Sums s) { return arc(s.total) * constant; });
    case MANHATTAN:
        return one_sum([](Sums& s, V x, V y, ptrdiff_t) { s.total += simd::abs(x - y); }, total);
    case CHEBYSHEV:
        return one_sum(
            [](Sums& s, V x, V y, ptrdiff_t) { s.total = simd::max(s.total, simd::abs(x - y)); },
            total);
    case MINKOWSKI:
        for (ptrdiff_t i = 0; i < n_rows; ++i)
            minkowski(d, constant, rows + i * d, panel, out + i * stride);
        return;
    case HAMMING:
        return one_sum(
            [](Sums& s, V x, V y, ptrdiff_t) { s.total = x != y ? s.total + 1 : s.total; },
            [=](Sums s) { return s.total / double(d); });
    case JACCARD:
        return two_sums(
            [](Sums& s, V x, V y, ptrdiff_t) {
                s.total = simd::fma(x, y, s.total);
                s.weight += simd::max(x, y);
            },
            [](Sums s) { return (s.weight - s.total) / simd::max(s.weight, simd::splat(1.0)); });
    case GOWER:
        return two_sums(
            [&](Sums& s, V x, V y, ptrdiff_t c) {
                V gap = simd::abs(x - y);
                V term = simd::min(gap * recipe.slope[c], simd::splat(recipe.cap[c]));
                V weight = simd::splat(x[0] == 0 ? recipe.zeros_weight[c] : recipe.weight[c]);
                weight = y == 0 ? weight : simd::splat(recipe.weight[c]);
                s.total = gap == gap ? s.total + term : s.total;
                s.weight = gap == gap ? s.weight + weight : s.weight;
            },
            [](Sums s) { return s.weight > 0 ? s.total / s.weight : 1.0; });
    }
}

}  // namespace distances
