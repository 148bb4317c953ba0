// The products of one sparse row with dense centres that are stored column by column.
#pragma once
#include "simd.hpp"

namespace sparse_centres {
using namespace simd;
constexpr int PADDING = lanes<double>;

// Adds to a sum that is kept in twice the precision (Knuth's two-sum).
template <class T> SIMD_INLINE void add_exactly(T* high, T* low, T value) {
    const T total = *high + value, part = total - *high;
    *low += (*high - (total - part)) + (value - part);
    *high = total;
}

static void add_squares(double* high, double* low, const double* values, ptrdiff_t count) {
    Vec<double> highs{}, lows{};
    ptrdiff_t at = 0;
    for (; at + PADDING <= count; at += PADDING)
        add_exactly(&highs, &lows, load(values + at) * load(values + at));
    for (int lane = 0; lane < PADDING; ++lane) add_exactly(high, low, highs[lane]);
    *low += sum(lows);
    for (; at < count; ++at) add_exactly(high, low, values[at] * values[at]);
}

template <int Vectors>
SIMD_INLINE void some_products(const double* values, const int32_t* columns, ptrdiff_t count,
                               const double* centres, ptrdiff_t stride, double* out) {
    Vec<double> sums[Vectors] = {};
    for (ptrdiff_t at = 0; at < count; ++at)
        for (int v = 0; v < Vectors; ++v)
            sums[v] = fma(load(centres + columns[at] * stride + v * PADDING), splat(values[at]), sums[v]);
    for (int v = 0; v < Vectors; ++v) store(out + v * PADDING, sums[v]);
}

// `stride` is the number of centres, padded to a multiple of PADDING.
static void products(const double* values, const int32_t* columns, ptrdiff_t count,
                     const double* centres, ptrdiff_t stride, double* out) {
    ptrdiff_t at = 0;
    const auto run = [&](auto vectors) {
        for (; at + vectors * PADDING <= stride; at += vectors * PADDING)
            some_products<vectors>(values, columns, count, centres + at, stride, out + at);
    };
    run(std::integral_constant<int, 8>{});
    run(std::integral_constant<int, 4>{});
    run(std::integral_constant<int, 2>{});
    run(std::integral_constant<int, 1>{});
}

}  // namespace sparse_centres
