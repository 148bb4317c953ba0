// Squared distances from a row to the entries of a node. A panel holds WIDTH entries, column by
// column, with their weights and scatters last. There is no fma, so all builds grow the same tree.
#pragma once
#include <cmath>

#include "core/simd.hpp"

namespace cf_tree {

using V = simd::Vec<double>;
constexpr int WIDTH = 8, LANES = simd::lanes<double>, PARTS = WIDTH / LANES;

SIMD_INLINE void measure(const double* panel, const double* x, ptrdiff_t d, V* sums) {
    V even[PARTS] = {}, odd[PARTS] = {};  // one sum would wait for its own additions
    auto add = [&](V* to, ptrdiff_t j) {
        for (int p = 0; p < PARTS; ++p) {
            V gap = simd::load(panel + j * WIDTH + p * LANES) - x[j];
            to[p] += gap * gap;
        }
    };
    for (ptrdiff_t j = 0; j + 1 < d; j += 2) add(even, j), add(odd, j + 1);
    if (d % 2) add(even, d - 1);
    for (int p = 0; p < PARTS; ++p) sums[p] = even[p] + odd[p];
}

// Fills `out` in whole panels, from that of entry `start` on.
static inline void squares(
    const double* node, ptrdiff_t start, ptrdiff_t size, const double* x, ptrdiff_t d, double* out
) {
    for (ptrdiff_t e = start / WIDTH * WIDTH; e < size; e += WIDTH) {
        V sums[PARTS];
        measure(node + e * (d + 2), x, d, sums);
        std::memcpy(out + e, sums, sizeof sums);
    }
}

// The first of the nearest entries. Free places in the last panel must be infinitely far.
SIMD_INLINE ptrdiff_t nearest(
    const double* node, ptrdiff_t size, const double* x, ptrdiff_t d, double* square
) {
    static constexpr double PLACES[WIDTH] = {0, 1, 2, 3, 4, 5, 6, 7};
    V best = simd::splat<double>(INFINITY), found{}, places = simd::load(PLACES);
    for (ptrdiff_t e = 0; e < size; e += WIDTH) {
        V sums[PARTS];
        measure(node + e * (d + 2), x, d, sums);
        for (int p = 0; p < PARTS; ++p, places += double(LANES)) {
            found = sums[p] < best ? places : found;
            best = simd::min(sums[p], best);
        }
    }
    *square = simd::least(best);
    return simd::least(best == *square ? found : simd::splat<double>(INFINITY));
}

}  // namespace cf_tree
