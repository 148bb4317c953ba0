// The products of one sparse row with dense centres that are stored column by column.
#pragma once
#include "simd.hpp"

namespace sparse_centres {
using namespace simd;
constexpr int PADDING = lanes<double>;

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
