// Cosine distances for a float32 matrix, from differences between unit vectors in float32.
//
// With u = 2^-24, a block's sum is off by at most (BLOCK + 2) u. Rounding x and y, which are taken
// about a common origin, moves their difference by at most u (|x| + |y|), and so a square above
// CLOSE (|x|^2 + |y|^2) by 128 u. That makes 2e-5 in all. Under TINY, terms may have vanished.
#pragma once
#include "distances/layout.hpp"

namespace distances {

constexpr int BLOCK = 128;
constexpr double CLOSE = 0x1p-11, TINY = 1e-25;

template <int ROWS>
SIMD_INLINE void single_squares(ptrdiff_t d, const float* rows, const float* panel, double* out,
                                const float* ahead) {
    constexpr int COUNT = VECTORS / 2;
    for (ptrdiff_t first = 0; first < d; first += BLOCK) {
        simd::Vec<float> sums[ROWS][COUNT] = {};
        const ptrdiff_t last = d - first < BLOCK ? d : first + BLOCK;
        for (ptrdiff_t c = first; c < last; ++c, panel += WIDTH) {
            __builtin_prefetch(ahead + c * 2 * AHEAD, 0, 2);
#pragma GCC unroll 8
            for (int r = 0; r < ROWS; ++r) {
                auto x = simd::splat(rows[r * d + c]);
#pragma GCC unroll 2
                for (int v = 0; v < COUNT; ++v) {
                    auto gap = x - simd::load(panel + v * 2 * LANES);
                    sums[r][v] = simd::fma(gap, gap, sums[r][v]);
                }
            }
        }
        float parts[ROWS * WIDTH];
#pragma GCC unroll 8
        for (int r = 0; r < ROWS; ++r)
#pragma GCC unroll 2
            for (int v = 0; v < COUNT; ++v)
                simd::store(parts + r * WIDTH + v * 2 * LANES, sums[r][v]);
        for (int j = 0; j < ROWS * WIDTH; j += LANES) {
            V earlier = first ? simd::load(out + j) : V{};
            simd::store(out + j, earlier + simd::load_as<double>(parts + j));
        }
    }
}

static double exact_square(ptrdiff_t d, const double* x, const double* y) {
    V sums[2] = {};
    ptrdiff_t c = 0;
    for (; c + 2 * LANES <= d; c += 2 * LANES)
        for (int v = 0; v < 2; ++v) {
            V gap = simd::load(x + c + v * LANES) - simd::load(y + c + v * LANES);
            sums[v] = simd::fma(gap, gap, sums[v]);
        }
    double total = simd::sum(sums[0] + sums[1]);
    for (; c < d; ++c) total += (x[c] - y[c]) * (x[c] - y[c]);
    return total;
}

// The patch holds the float32 points, and its rows are WIDTH apart. `sources` and `targets` are the
// unit vectors in float64, row by row.
static void by_single_differences(const Metric& metric, const Patch& patch, const double* sources,
                                  const double* targets, const double* source_squares,
                                  const double* target_squares, const Place& place) {
    constexpr int ROWS = REGISTERS == 32 ? 8 : 6;
    const ptrdiff_t d = metric.n_columns;
    const auto *rows = (const float*)patch.rows, *panel = (const float*)patch.panel;
    ptrdiff_t i = 0;
    for (; i + ROWS <= patch.n_rows; i += ROWS) {
        fetch_place(place, patch, i, i + ROWS);
        // Meanwhile the next panel comes in, which would otherwise be waited for.
        const float* ahead = panel + (WIDTH + i / ROWS * 2 * AHEAD) * d;
        single_squares<ROWS>(d, rows + i * d, panel, patch.out + i * WIDTH, ahead);
    }
    fetch_place(place, patch, i, patch.n_rows);
    for (; i + 4 <= patch.n_rows; i += 4)
        single_squares<4>(d, rows + i * d, panel, patch.out + i * WIDTH, panel);
    for (; i < patch.n_rows; ++i)
        single_squares<1>(d, rows + i * d, panel, patch.out + i * WIDTH, panel);
    for (i = 0; i < patch.n_rows; ++i)
        for (ptrdiff_t j = 0; j < patch.n_targets; j += LANES) {
            double* squares = patch.out + i * WIDTH + j;
            V limit = (source_squares[i] + simd::load(target_squares + j)) * CLOSE + TINY;
            unsigned close = simd::at_most(simd::load(squares), limit);
            for (; close; close &= close - 1) {
                const int t = __builtin_ctz(close);
                if (j + t < patch.n_targets)
                    squares[t] = exact_square(d, sources + i * d, targets + (j + t) * d);
            }
        }
    convert_squares(metric, patch);
}

}  // namespace distances
