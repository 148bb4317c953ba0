// Inner kernels that compare the points of one leaf with a box, or with those of another leaf.
// A set of a leaf's points is a word with one bit for each.
#pragma once
#include <cmath>

#include "core/simd.hpp"
#include "distances/bits.hpp"
#include "distances/quantized.hpp"
#include "neighbors/tree_kernels.hpp"

namespace radius_search {
using namespace simd;
using Bits = tree_kernels::Mask;
using tree_kernels::Norm, tree_kernels::SQUARES, tree_kernels::SUM, tree_kernels::LARGEST;
using Doubles = Vec<double>;
using Ints = Vec<int32_t>;

constexpr int LEAF = tree_kernels::WIDTH, LANES = lanes<double>, AXES = 16;

// For SQUARES, `radius` is squared.
struct Ball { Norm norm; double radius; ptrdiff_t n_columns; };

// The points of a leaf, column by column. LEAF values of each column can be read.
struct Columns { const double* values; ptrdiff_t stride; };

// Per query point, the targets that are within reach and those that need an exact check.
struct Hits { Bits sure[LEAF], doubtful[LEAF]; };

// The `wanted` points whose gap(values, column) have a norm within the ball. Each lane adds in
// column order, as the distances do, and rounding is monotonic: bounds from boxes are exact too.
template <Norm NORM, class Gap>
SIMD_INLINE Bits inside(const Ball& ball, Columns points, Bits wanted, Gap gap) {
    constexpr int STRIP = 4 * LANES;
    Bits found = 0;
    for (int first = 0; first < LEAF; first += STRIP) {
        if (STRIP < LEAF && !(wanted >> first << (LEAF - STRIP))) continue;
        Doubles totals[4] = {};
        const double* column = points.values + first;
        ptrdiff_t c = 0;
        do {
#pragma GCC unroll 4
            for (int v = 0; v < 4; ++v) {
                const Doubles g = gap(load(column + v * LANES), c);
                if constexpr (NORM == SQUARES) totals[v] += g * g;
                else if constexpr (NORM == SUM) totals[v] += abs(g);
                else totals[v] = max(totals[v], abs(g));
            }
            column += points.stride;
        } while (++c < ball.n_columns);
#pragma GCC unroll 4
        for (int v = 0; v < 4; ++v)
            found |= at_most(totals[v], splat(ball.radius)) << (first + v * LANES);
    }
    return found & wanted;
}

template <class Gap>
SIMD_INLINE Bits inside(const Ball& ball, Columns points, Bits wanted, Gap gap) {
    if (ball.norm == SQUARES) return inside<SQUARES>(ball, points, wanted, gap);
    if (ball.norm == SUM) return inside<SUM>(ball, points, wanted, gap);
    return inside<LARGEST>(ball, points, wanted, gap);
}

// A box is its least values followed by its greatest.
SIMD_INLINE Bits touching_box(const Ball& ball, Columns points, Bits rows, const double* box) {
    return inside(ball, points, rows, [&](Doubles x, ptrdiff_t c) {
        return x - min(max(x, splat(box[c])), splat(box[ball.n_columns + c]));
    });
}

SIMD_INLINE Bits covering_box(const Ball& ball, Columns points, Bits rows, const double* box) {
    return inside(ball, points, rows, [&](Doubles x, ptrdiff_t c) {
        return max(x - box[c], box[ball.n_columns + c] - x);
    });
}

// Each of these returns the rows that have hits, and fills in the hits of those rows.
static Bits compare_directly(const Ball& shared, Columns queries, Bits rows, Columns targets,
                             Bits wanted, Hits* hits) {
    const Ball ball = shared;  // a copy stays in registers while hits are stored
    Bits found = 0;
    for (; rows; rows &= rows - 1) {
        const int r = __builtin_ctz(rows);
        const Bits near = inside(ball, targets, wanted, [&](Doubles x, ptrdiff_t c) {
            return x - queries.values[c * queries.stride + r];
        });
        hits->sure[r] = near, hits->doubtful[r] = 0;
        found |= Bits(near != 0) << r;
    }
    return found;
}

SIMD_INLINE Bits within_radius(const double* distances, double radius) {
    Bits found = 0;
    for (int first = 0; first < LEAF; first += LANES)
        found |= at_most(load(distances + first), splat(radius)) << first;
    return found;
}

// The `rows` that differ from a `wanted` target in no more bits than their two allowances. A panel
// has a line of LEAF allowances, then `n_steps` of STEP lines of words, with four bits to a byte.
constexpr int STEP = 4;

static Bits screen_bits(const int32_t* queries, Bits rows, const int32_t* targets, Bits wanted,
                        ptrdiff_t n_steps) {
    constexpr int WIDTH = lanes<int32_t>, VECTORS = LEAF / WIDTH;
    int32_t allowances[LEAF];
    for (int j = 0; j < LEAF; ++j) allowances[j] = wanted & Bits(1) << j ? targets[j] : INT32_MIN / 2;
    Ints left[LEAF][VECTORS];
    // Step by step, without a branch for each row. Most rows are out long before the last step.
    const auto step = [&](const int32_t* x, const int32_t* y, bool is_first) __attribute__((always_inline)) {
        for (Bits todo = rows; todo; todo &= todo - 1) {
            const int r = __builtin_ctz(todo);
            Ints signs = splat(-1);
#pragma GCC unroll 8
            for (int v = 0; v < VECTORS; ++v) {
                Ints counts{};
#pragma GCC unroll 4
                for (int at = 0; at < STEP * LEAF; at += LEAF)
                    counts += bits::count_nibbles(load(y + at + v * WIDTH) ^ x[at + r]);
                const Ints earlier = is_first ? load(allowances + v * WIDTH) + queries[r] : left[r][v];
                signs &= left[r][v] = earlier - bits::add_bytes(counts);
            }
            rows ^= Bits(!quantization::ints_at_most(Ints{}, signs)) << r;
        }
    };
    step(queries + LEAF, targets + LEAF, true);
    for (ptrdiff_t at = (1 + STEP) * LEAF; rows && --n_steps; at += STEP * LEAF) step(queries + at, targets + at, false);
    return rows;
}

// The quantization error bound (see quantized.hpp) in terms of h = h(x) + h(y) - q(x).q(y), where
// h(x) is half a squared length rounded down: |q(x) - q(y)|^2 / 2 lies between h and h + 1.
struct Thresholds { int32_t possible, sure; };

// For neighbors within `radius`, given the most that e(x) + e(y) can be. The small terms cover the
// rounding of the exact check, and squares that underflow in it.
SIMD_INLINE Thresholds thresholds_for(double radius, double step, double error) {
    const auto half_square = [](double x) { return int32_t(std::fmin(0.5 * x * x, INT32_MAX)); };
    const double outer = (radius * (1 + 1e-6) + 1e-150) / step + error * (1 + 1e-6);
    const double inner = (radius * (1 - 1e-6) - 1e-150) / step - error * (1 + 1e-6);
    return {half_square(outer), inner > 0 ? half_square(inner) - 1 : -2};
}

// `queries` and `targets` are panels of LEAF points. No hit of a point that is moved can be sure.
static Bits compare_quantized(const int32_t* queries, Bits rows, Bits moved_rows, const int32_t* targets,
                              Bits wanted, Bits moved_targets, ptrdiff_t pairs, Thresholds thresholds,
                              Hits* hits) {
    using quantization::add_products, quantization::ints_at_most;
    constexpr int ROWS = SIMD_BYTES == 64 ? 8 : 4, WIDTH = lanes<int32_t>;
    const int32_t *own = queries + pairs * LEAF, *other = targets + pairs * LEAF;
    Bits found = 0;
    while (rows) {
        ptrdiff_t row[ROWS];
#pragma GCC unroll 8
        for (int r = 0; r < ROWS; ++r, rows &= rows - 1)
            row[r] = rows ? __builtin_ctz(rows) : row[0];
        for (int first = 0; first < LEAF; first += 2 * WIDTH) {
            Ints sums[ROWS][2];  // they end as -h
#pragma GCC unroll 16
            for (int s = 0; s < 2 * ROWS; ++s)
                sums[s / 2][s % 2] = -load(other + first + s % 2 * WIDTH) - own[row[s / 2]];
            const int32_t *x = queries, *y = targets + first;
            do {
                const Ints left = load(y), right = load(y + WIDTH);
#pragma GCC unroll 8
                for (int r = 0; r < ROWS; ++r) {
                    const Ints pair = splat(x[row[r]]);
                    sums[r][0] = add_products(sums[r][0], pair, left);
                    sums[r][1] = add_products(sums[r][1], pair, right);
                }
                x += LEAF, y += LEAF;
            } while (x != own);
#if defined(__AVX512VNNI__)
            // Without this, gcc 12 copies every sum to another register in each step of that loop.
#pragma GCC unroll 16
            for (int s = 0; s < 2 * ROWS; ++s) asm("" : "+v"(sums[s / 2][s % 2]));
#endif

            const auto passing = [&](int r, int32_t threshold) __attribute__((always_inline)) {
                const Bits left = ints_at_most(splat(-threshold), sums[r][0]);
                const Bits right = ints_at_most(splat(-threshold), sums[r][1]);
                return ((left | right << WIDTH) << first) & wanted;
            };
            Ints highest = splat(INT32_MIN);
#pragma GCC unroll 8
            for (int r = 0; r < ROWS; ++r) highest = max(highest, max(sums[r][0], sums[r][1]));
            if (!ints_at_most(splat(-thresholds.possible), highest)) continue;
#pragma GCC unroll 8
            for (int r = 0; r < ROWS; ++r) {
                const Bits possible = passing(r, thresholds.possible);
                const Bits sure = moved_rows >> row[r] & 1 ? 0 : passing(r, thresholds.sure) & ~moved_targets;
                const Bits earlier = -(found >> row[r] & 1);
                hits->sure[row[r]] = (hits->sure[row[r]] & earlier) | sure;
                hits->doubtful[row[r]] = (hits->doubtful[row[r]] & earlier) | (possible & ~sure);
                found |= Bits(possible != 0) << row[r];
            }
        }
    }
    return found;
}

// Whether the squared differences, added in column order, come to at most `radius`.
template <class T> static bool is_within(const T* x, const T* y, ptrdiff_t d, double radius) {
    const auto add_from = [&](ptrdiff_t c, double total) {
        for (; c < d; ++c) total += std::pow(double(x[c]) - y[c], 2);
        return total;
    };
    Doubles squares[2] = {};
    ptrdiff_t c = 0;
    for (; c + 2 * LANES <= d; c += 2 * LANES)
        for (int v = 0; v < 2; ++v) {
            const ptrdiff_t at = c + v * LANES;
            const Doubles gap = load_as<double>(x + at) - load_as<double>(y + at);
            squares[v] += gap * gap;
        }
    // Adding by lanes rounds differently, which matters only in a very close call.
    const double total = add_from(c, sum(squares[0] + squares[1]));
    return (std::fabs(total - radius) > 1e-15 * d * radius ? total : add_from(0, 0)) <= radius;
}

// out = (rows - center) @ axes, where `axes` has AXES columns. The result is always finite.
template <class T>
static void project(const T* rows, ptrdiff_t n, ptrdiff_t d, const double* center,
                    const double* axes, double* out) {
    constexpr int VECTORS = AXES / LANES, ROWS = 8 / VECTORS;
    for (ptrdiff_t first = 0; first < n; first += ROWS) {
        Doubles sums[ROWS][VECTORS] = {};
        const auto at = [&](int r) { return first + r < n ? first + r : first; };
        for (ptrdiff_t c = 0; c < d; ++c)
#pragma GCC unroll 8
            for (int s = 0; s < ROWS * VECTORS; ++s) {
                Doubles& total = sums[s / VECTORS][s % VECTORS];
                total = fma(splat(rows[at(s / VECTORS) * d + c] - center[c]),
                            load(axes + c * AXES + s % VECTORS * LANES), total);
            }
#pragma GCC unroll 8
        for (int s = 0; s < ROWS * VECTORS; ++s)
            store(out + at(s / VECTORS) * AXES + s % VECTORS * LANES,
                  min(max(sums[s / VECTORS][s % VECTORS], splat(-1e300)), splat(1e300)));
    }
}

SIMD_INLINE Bits labels_above(const int32_t* labels, int32_t least) {
    Bits at_most = 0;
    for (int first = 0; first < LEAF; first += lanes<int32_t>)
        at_most |= quantization::ints_at_most(load(labels + first), splat(least)) << first;
    return ~at_most;
}

// Adds the `chosen` points to `sums`, which holds LANES partial sums for each column.
SIMD_INLINE void add_chosen(Columns points, ptrdiff_t n_columns, Bits chosen, double* sums) {
    constexpr int VECTORS = LEAF / LANES;
#if !defined(__AVX512F__)
    Vec<int64_t> masks[VECTORS], lane_bits;
    for (int l = 0; l < LANES; ++l) lane_bits[l] = 1 << l;
    for (int v = 0; v < VECTORS; ++v) masks[v] = (lane_bits & int64_t(chosen >> v * LANES)) != 0;
#endif
    for (ptrdiff_t c = 0; c < n_columns; ++c) {
        Doubles total = load(sums + c * LANES);
#pragma GCC unroll 16
        for (int v = 0; v < VECTORS; ++v) {
            const Doubles x = load(points.values + c * points.stride + v * LANES);
#if defined(__AVX512F__)
            total = _mm512_mask_add_pd(total, chosen >> v * LANES, total, x);
#else
            total += (Doubles)((Vec<int64_t>)x & masks[v]);
#endif
        }
        store(sums + c * LANES, total);
    }
}

}  // namespace radius_search
