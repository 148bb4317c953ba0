// Euclidean distances of wide rows as |x|^2 - 2xy + |y|^2, in the cases where that is safe.
#pragma once
#include "distances/bits.hpp"
#include "distances/layout.hpp"

namespace distances {

// A square under this share of |x|^2 + |y|^2 has lost ten bits or more, and is computed again.
constexpr double CANCELLED = 0x1p-10;

// Turns the products in `patch.out` into squared distances or, if `rooted`, into distances.
SIMD_INLINE void finish_products(ptrdiff_t d, const Patch patch, const double* row_squares,
                                 const double* target_squares, bool rooted) {
    for (ptrdiff_t i = 0; i < patch.n_rows; ++i) {
        double *out = patch.out + i * patch.stride, direct[WIDTH];
        const V own = simd::splat(row_squares[i]);
        bool measured = false;
        for (ptrdiff_t j = 0; j < WIDTH && j < patch.n_targets; j += LANES) {
            V scale = own + simd::load(target_squares + j);
            V square = scale - 2 * simd::load(out + j), limit = scale * CANCELLED;
            if (__builtin_expect(simd::at_most(square, limit), 0)) {
                const double* row = (const double*)patch.rows + i * d;
                if (!measured) sum_squares(d, {row, patch.panel, 1, WIDTH, direct, WIDTH});
                measured = true;
                square = square <= limit ? simd::load(direct + j) : square;
            }
            simd::store(out + j, rooted ? simd::sqrt(square) : square);
        }
    }
}

// A product needs no register for a difference, so more rows share each load of the panel.
constexpr int PRODUCT_ROWS = 6, PRODUCT_VECTORS = REGISTERS / 8;

// The products of PRODUCT_ROWS rows with a panel. Each column fetches AHEAD more values from `ahead`.
__attribute__((noinline)) static void multiply(ptrdiff_t d, const double* rows, const double* panel,
                                               double* out, ptrdiff_t stride, const double* ahead) {
    constexpr int COUNT = PRODUCT_VECTORS;
    for (int j = 0; j < WIDTH; j += COUNT * LANES) {
        V sums[PRODUCT_ROWS * COUNT] = {};
        const double* line = panel + j;
        ptrdiff_t c = 0;
        do {
            __builtin_prefetch(ahead, 0, 2);
#pragma GCC unroll 24
            for (int s = 0; s < PRODUCT_ROWS * COUNT; ++s)
                sums[s] = simd::fma(simd::splat(rows[s / COUNT * d + c]),
                                    simd::load(line + s % COUNT * LANES), sums[s]);
            line += WIDTH, ahead += AHEAD;
        } while (++c < d);
#pragma GCC unroll 24
        for (int s = 0; s < PRODUCT_ROWS * COUNT; ++s)
            simd::store(out + s / COUNT * stride + j + s % COUNT * LANES, sums[s]);
    }
}

static void by_products(const Metric& metric, const Patch& patch, const double* row_squares,
                        const double* target_squares, const Place* place) {
    const ptrdiff_t d = metric.n_columns;
    const bool rooted = metric.formula == LENGTH;
    // The next panel would otherwise be waited for.
    const double *panel = (const double*)patch.panel, *ahead = panel + WIDTH * d;
    for (ptrdiff_t i = 0; i < patch.n_rows; i += PRODUCT_ROWS) {
        const double* rows = (const double*)patch.rows + i * d;
        Patch group = patch;
        group.rows = rows, group.out += i * patch.stride;
        group.n_rows = std::min<ptrdiff_t>(PRODUCT_ROWS, patch.n_rows - i);
        if (place) fetch_place(*place, patch, i, i + group.n_rows);
        if (group.n_rows == PRODUCT_ROWS && group.n_targets > LANES)
            multiply(d, rows, panel, group.out, group.stride, ahead);
        else
            sweep<1>(d, group, [](Sums& s, V x, V y, ptrdiff_t) { s.total = simd::fma(x, y, s.total); },
                     [](Sums s) { return s.total; });
        ahead += VECTORS / PRODUCT_VECTORS * AHEAD * d;
        // Group by group, the roots overlap with the next products.
        finish_products(d, group, row_squares + i, target_squares, rooted);
    }
    if (!rooted) convert_squares(metric, patch);
}

// Each 32-bit word holds two int16 columns, or 32 columns of bits.
using bits::Words;

template <bool BITS, int ROWS>
SIMD_INLINE void integer_squares(ptrdiff_t d, const int32_t* rows, const int32_t* panel,
                                 const double* row_squares, const double* target_squares,
                                 double* out, ptrdiff_t stride) {
    constexpr int COUNT = VECTORS / 2;
    const ptrdiff_t block = BITS ? bits::MOST_WORDS : d;
    for (ptrdiff_t first = 0; first < d; first += block) {
        Words sums[ROWS][COUNT] = {};
        for (ptrdiff_t c = first; c < std::min(first + block, d); ++c, panel += WIDTH) {
#pragma GCC unroll 8
            for (int r = 0; r < ROWS; ++r) {
                Words x = simd::splat(rows[r * d + c]);
#pragma GCC unroll 2
                for (int v = 0; v < COUNT; ++v) {
                    Words &total = sums[r][v], y = simd::load(panel + v * 2 * LANES);
                    total = BITS ? quantization::wrapping_add(total, bits::count_common(x, y))
                                 : quantization::add_products(total, x, y);
                }
            }
        }
        int32_t products[ROWS][WIDTH];
#pragma GCC unroll 16
        for (int s = 0; s < ROWS * COUNT; ++s) {
            const Words total = sums[s / COUNT][s % COUNT];
            simd::store(products[s / COUNT] + s % COUNT * 2 * LANES, BITS ? bits::add_bytes(total) : total);
        }
        for (int r = 0; r < ROWS; ++r) {
            double* __restrict to = out + r * stride;
            if (first) for (int j = 0; j < WIDTH; ++j) to[j] -= 2.0 * products[r][j];
            else for (int j = 0; j < WIDTH; ++j) to[j] = row_squares[r] + target_squares[j] - 2.0 * products[r][j];
        }
    }
}

template <bool BITS>
static void all_integer_squares(ptrdiff_t d, const Patch patch, const double* row_squares,
                                const double* target_squares) {
    constexpr int ROWS = REGISTERS / 4;
    const auto *rows = (const int32_t*)patch.rows, *panel = (const int32_t*)patch.panel;
    ptrdiff_t i = 0;
    for (; i + ROWS <= patch.n_rows; i += ROWS)
        integer_squares<BITS, ROWS>(d, rows + i * d, panel, row_squares + i, target_squares,
                                    patch.out + i * patch.stride, patch.stride);
    for (; i < patch.n_rows; ++i)
        integer_squares<BITS, 1>(d, rows + i * d, panel, row_squares + i, target_squares,
                                 patch.out + i * patch.stride, patch.stride);
}

// Exact, as long as every squared length is under 2^31. `metric.n_columns` counts words. Between
// bits, a squared distance is the number of mismatches, from which other metrics follow too.
static void by_integer_products(const Metric& shared, const Patch& patch,
                                const double* row_squares, const double* target_squares) {
    const Metric metric = shared;  // a copy stays in registers while distances are stored
    const double n_bits = metric.n_bits;
    (n_bits ? all_integer_squares<true> : all_integer_squares<false>)(
        metric.n_columns, patch, row_squares, target_squares);
    if (metric.formula == HAMMING) {
        transform(patch, [=](V mismatches) { return mismatches / n_bits; });
    } else if (metric.formula == FLAGS) {
        for (ptrdiff_t i = 0; i < patch.n_rows; ++i)
            for (ptrdiff_t j = 0; j < patch.n_targets; j += LANES) {
                double* out = patch.out + i * patch.stride + j;
                const V mismatches = simd::load(out);
                const V both = (row_squares[i] + simd::load(target_squares + j) - mismatches) * 0.5;
                simd::store(out, mismatched_share(metric, n_bits, both, both + mismatches));
            }
    } else if (metric.formula != MANHATTAN) {
        convert_squares(metric, patch);
    }
}

}  // namespace distances
