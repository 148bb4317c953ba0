// A sparse row times a panel of vectors. Memory bounds it, so the baseline build is the only one.
#pragma once
#include "core/simd.hpp"

namespace panel {

constexpr int COLUMNS = 16, LANES = simd::lanes<double>, AHEAD = 24;

// Sums the panel's rows that the entries from `first` to `stop` name. Entry `last` exists.
static inline void product(const int32_t* columns, const double* values, int64_t first,
                           int64_t stop, int64_t last, const double* rows, double* sums) {
    simd::Vec<double> totals[COLUMNS / LANES] = {};
    for (int64_t entry = first; entry < stop; ++entry) {
        const int64_t later = columns[entry + AHEAD < last ? entry + AHEAD : last];
        __builtin_prefetch(rows + later * COLUMNS);
        __builtin_prefetch(rows + later * COLUMNS + COLUMNS / 2);
        const double* row = rows + int64_t(columns[entry]) * COLUMNS;
#pragma GCC unroll 16
        for (int j = 0; j < COLUMNS; j += LANES)
            totals[j / LANES] += values[entry] * simd::load(row + j);
    }
#pragma GCC unroll 16
    for (int j = 0; j < COLUMNS; j += LANES) simd::store(sums + j, totals[j / LANES]);
}

}  // namespace panel
