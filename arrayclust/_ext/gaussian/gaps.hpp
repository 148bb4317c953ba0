// Gaussian densities and moments of rows with NaN in them.
#pragma once
#include "gaussian/gaussians.hpp"

namespace gaussians {

using Doubles = Vec<double>;
constexpr int LANES = lanes<double>;

// Diagonal factors. As in gaussians.hpp, the lanes of a vector are rows.

// Like `score_diagonal`, but a NaN takes its column's share, `peaks`, out of the offset.
inline void score_observed(Tile tile, const double* x, const double* means, const double* factors,
                           const double* peaks, const double* offsets, double* scores) {
    for (ptrdiff_t row = 0; row < tile.n; row += GROUP * LANES) {
        in_blocks<2>(tile.k, [&](auto size, ptrdiff_t first) __attribute__((always_inline)) {
            constexpr int N = size();
            Doubles total[N][GROUP] = {};
            for (ptrdiff_t j = 0; j < tile.d; ++j) {
                if (tile.next < tile.next_end) __builtin_prefetch(tile.next, 0, 2), tile.next += 64;
                UNROLLED(c, N) UNROLLED(g, GROUP) {
                    const ptrdiff_t at = (first + c) * tile.d + j;
                    const Doubles value = load(x + j * tile.stride + row + g * LANES);
                    const Doubles z = (value - means[at]) * factors[at];
                    total[c][g] += value == value ? z * z : splat(2 * peaks[at]);
                }
            }
            UNROLLED(c, N) UNROLLED(g, GROUP) {
                const Doubles score = score_of(total[c][g], offsets[first + c]);
                store(scores + (first + c) * tile.stride + row + g * LANES, score);
            }
        });
    }
}

// One component's sums of r, r * gap and r * gap^2 over the observed values of each column.
inline void add_observed(Tile tile, const double* x, const double* resp, const double* about,
                         double scale, double* counts, double* sums, double* squares) {
    in_blocks<3>(tile.d, [&](auto size, ptrdiff_t first) __attribute__((always_inline)) {
        constexpr int A = size();
        Doubles moments[3 * A] = {};
        for (ptrdiff_t row = 0; row < tile.n; row += LANES) {
            const Doubles r = load(resp + row);
            UNROLLED(a, A) {
                const Doubles value = load(x + (first + a) * tile.stride + row);
                const Doubles gap = value == value ? value - about[first + a] : Doubles{};
                const Doubles part = r * gap;
                moments[a] += value == value ? r : Doubles{};
                moments[A + a] += part;
                moments[2 * A + a] = fma(part, gap, moments[2 * A + a]);
            }
        }
        double totals[16];
        sum_each(moments, totals);
        UNROLLED(a, A) {
            counts[first + a] += scale * totals[a];
            sums[first + a] += scale * totals[A + a];
            squares[first + a] += scale * totals[2 * A + a];
        }
    });
}

// Triangular factors. Each row may have a pattern of its own, so here the lanes are components.

// The `m` missing columns, from the last to the first, and the `n` rows of a tile that lack them.
struct Pattern {
    ptrdiff_t m, n;
    const int *columns, *rows;
};

// One vector of components. `factors` has d * d vectors, and `means` and `peaks` have d.
struct Panel {
    ptrdiff_t d;
    const double *means, *factors, *peaks, *offsets;
};

SIMD_INLINE Doubles entry(const double* vectors, ptrdiff_t at) { return load(vectors + at * LANES); }
SIMD_INLINE void set(double* vectors, ptrdiff_t at, Doubles v) { store(vectors + at * LANES, v); }

SIMD_INLINE Doubles dot(const double* a, const double* b, ptrdiff_t from, ptrdiff_t to) {
    Doubles even{}, odd{};
    for (; from + 1 < to; from += 2) {
        even = fma(entry(a, from), entry(b, from), even);
        odd = fma(entry(a, from + 1), entry(b, from + 1), odd);
    }
    return from < to ? fma(entry(a, from), entry(b, from), even + odd) : even + odd;
}

// Takes the part along the unit vector `q` out of `z`, and returns its size.
SIMD_INLINE Doubles project_out(const double* q, double* z, ptrdiff_t from, ptrdiff_t to) {
    const Doubles along = dot(q, z, from, to);
    for (ptrdiff_t j = from; j < to; ++j) set(z, j, fma(-along, entry(q, j), entry(z, j)));
    return along;
}

// Modified Gram-Schmidt on the factor's rows for the missing columns, which are then R^T Q. Writes
// Q, and the upper triangular `root` = R^-1, whose square is the conditional covariance. Returns
// the offsets of the marginal densities.
SIMD_INLINE Doubles orthogonalize(Panel panel, Pattern pattern, double* Q, double* root) {
    const ptrdiff_t d = panel.d, m = pattern.m;
    for (ptrdiff_t a = 0; a < m; ++a)
        for (ptrdiff_t i = pattern.columns[a], j = i; j < d; ++j)
            set(Q, a * d + j, entry(panel.factors, i * d + j));
    Doubles offsets = load(panel.offsets), shrinkage = splat(1.0);
    for (ptrdiff_t a = 0; a < m; ++a) {
        const ptrdiff_t first = pattern.columns[a];
        double* q = Q + a * d * LANES;
        const Doubles inverse = 1.0 / simd::sqrt(dot(q, q, first, d));
        for (ptrdiff_t j = first; j < d; ++j) set(q, j, entry(q, j) * inverse);
        for (ptrdiff_t b = a + 1; b < m; ++b)
            set(root, b * m + a, project_out(q, Q + b * d * LANES, first, d));
        for (ptrdiff_t b = 0; b < a; ++b)
            set(root, b * m + a, -inverse * dot(root + b * m * LANES, root + a * m * LANES, b, a));
        set(root, a * m + a, inverse);
        offsets -= entry(panel.peaks, first);
        shrinkage *= entry(q, first);
        if (a % 8 == 7 || a == m - 1) offsets += simd::log(shrinkage), shrinkage = splat(1.0);
    }
    return offsets;
}

// The marginal `scores` of a pattern's rows, at a vector for each row of `X`, and unless `fills` is
// null their conditional means, at m vectors for each row in turn. `work` has (m + 6) d vectors.
inline void condition(Panel panel, Pattern pattern, const double* X, double* work, double* root,
                      double* scores, double* fills) {
    const ptrdiff_t d = panel.d, m = pattern.m;
    double *gaps = work, *z = gaps + 3 * d * LANES, *Q = z + 3 * d * LANES;
    const Doubles offsets = orthogonalize(panel, pattern, Q, root);
    in_blocks<3>(pattern.n, [&](auto count, ptrdiff_t done) __attribute__((always_inline)) {
        constexpr int N = count();
        UNROLLED(r, N) {
            const double* row = X + pattern.rows[done + r] * d;
            for (ptrdiff_t j = 0; j < d; ++j) set(gaps, r * d + j, row[j] - entry(panel.means, j));
            for (ptrdiff_t a = 0; a < m; ++a) set(gaps, r * d + pattern.columns[a], Doubles{});
        }
        in_blocks<4>(d, [&](auto size, ptrdiff_t first) __attribute__((always_inline)) {
            constexpr int B = size();
            Doubles total[N][B] = {};
            for (ptrdiff_t i = 0; i < first + B; ++i) UNROLLED(b, B) {
                const Doubles factor = entry(panel.factors, i * d + first + b);
                UNROLLED(r, N) total[r][b] = fma(entry(gaps, r * d + i), factor, total[r][b]);
            }
            UNROLLED(r, N) UNROLLED(b, B) set(z, r * d + first + b, total[r][b]);
        });
        for (ptrdiff_t a = 0; a < m; ++a) UNROLLED(r, N) {
            const double* q = Q + a * d * LANES;
            set(gaps, r * d + a, project_out(q, z + r * d * LANES, pattern.columns[a], d));
        }
        UNROLLED(r, N) {
            const double *left = z + r * d * LANES, *along = gaps + r * d * LANES;
            set(scores, pattern.rows[done + r], offsets + score_of(dot(left, left, 0, d), 0));
            for (ptrdiff_t a = 0; fills && a < m; ++a) {
                const Doubles shift = dot(root + a * m * LANES, along, a, m);
                set(fills, (done + r) * m + a, entry(panel.means, pattern.columns[a]) - shift);
            }
        }
    });
}

// Adds a pattern's conditional covariance, times its rows' `resp` (a vector for each row of the
// tile), to the lower triangle of the d * d vectors `squares`.
inline void add_conditional(ptrdiff_t d, Pattern pattern, const double* root, const double* resp,
                            double scale, double* squares) {
    const ptrdiff_t m = pattern.m;
    Doubles count{};
    for (ptrdiff_t r = 0; r < pattern.n; ++r) count += entry(resp, pattern.rows[r]);
    count *= scale;
    for (ptrdiff_t a = 0; a < m; ++a)
        for (ptrdiff_t b = a; b < m; ++b) {
            const ptrdiff_t at = pattern.columns[a] * d + pattern.columns[b];
            const Doubles covariance = dot(root + a * m * LANES, root + b * m * LANES, b, m);
            set(squares, at, fma(count, covariance, entry(squares, at)));
        }
}

}  // namespace gaussians
