// The search of one row of linkage distances, in which NaN marks the clusters that are gone.
#pragma once
#include <cmath>

#include "simd.hpp"

namespace row_search {

using V = simd::Vec<double>;
constexpr int LANES = simd::lanes<double>;
constexpr int RUN = 32;

// The first place in [start, stop) of the least value, if that is under `best`, which it lowers.
static ptrdiff_t first_least(const double* row, ptrdiff_t start, ptrdiff_t stop, double& best,
                             ptrdiff_t place) {
    for (; start < stop && start % RUN; ++start)
        if (row[start] < best) best = row[place = start];
    while (start + RUN <= stop) {
        const ptrdiff_t block = start;
        V least[4];
        for (V& v : least) v = simd::splat(best);
        for (int run = 0; run < 8 && start + RUN <= stop; ++run, start += RUN)
#pragma GCC unroll 16
            for (int v = 0; v < RUN / LANES; ++v)
                least[v % 4] = simd::min(simd::load(row + start + v * LANES), least[v % 4]);
        V all = simd::min(simd::min(least[0], least[1]), simd::min(least[2], least[3]));
        if (simd::at_most(simd::splat(best), all) != (1u << LANES) - 1) {
            best = simd::least(all);
            unsigned hits;
            for (place = block; !(hits = simd::at_most(simd::load(row + place), simd::splat(best)));)
                place += LANES;
            place += __builtin_ctz(hits);
        }
    }
    for (; start < stop; ++start)
        if (row[start] < best) best = row[place = start];
    return place;
}

// The place of the least finite value other than `own`, or -1. Ties go to the next place after it.
static ptrdiff_t nearest(const double* row, ptrdiff_t length, ptrdiff_t own) {
    double best = INFINITY;
    return first_least(row, 0, own, best, first_least(row, own + 1, length, best, -1));
}

}  // namespace row_search
