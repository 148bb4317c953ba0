// The search of one row of linkage distances, in which NaN marks the clusters that are gone.
#pragma once
#include <cmath>

#include "simd.hpp"

namespace row_search {

using V = simd::Vec<double>;
constexpr int LANES = simd::lanes<double>;
constexpr int RUN = 32;

struct Neighbour {
    double cost;
    int32_t place, version;
};

// Enters the values in [start, stop) that are under the last of the sorted list.
static void offer(const double* row, ptrdiff_t start, ptrdiff_t stop, Neighbour* list, int count) {
    auto enter = [=](ptrdiff_t place) {
        int k = count - 1;
        if (!(row[place] < list[k].cost)) return;
        for (; k && row[place] < list[k - 1].cost; --k) list[k] = list[k - 1];
        list[k] = {row[place], int32_t(place), 0};
    };
    for (; start < stop && start % LANES; ++start) enter(start);
    for (; start + RUN <= stop; start += RUN) {
        const V bound = simd::splat(list[count - 1].cost);
        uint32_t others = 0;
#pragma GCC unroll 16
        for (int j = 0; j < RUN; j += LANES)  // `min` turns NaN into the bound
            others |= simd::at_most(bound, simd::min(simd::load(row + start + j), bound)) << j;
        for (uint32_t under = ~others; under; under &= under - 1)
            enter(start + __builtin_ctz(under));
    }
    for (; start < stop; ++start) enter(start);
}

// The `count` least finite values but the one at `own`, padded with infinity. Ties go to the next
// place after `own`.
static void nearest(const double* row, ptrdiff_t length, ptrdiff_t own, Neighbour* list, int count) {
    for (int k = 0; k < count; ++k) list[k] = {INFINITY, 0, 0};
    offer(row, own + 1, length, list, count);
    offer(row, 0, own, list, count);
}

}  // namespace row_search
