// Gaussian densities and moments of one tile of rows. A tile is held transposed, so that the
// lanes of a vector are rows, whatever the number of columns and components.
#pragma once
#include "core/elementary.hpp"
#include "core/transpose.hpp"

namespace gaussians {
using namespace simd;

#if defined(__AVX512F__) || defined(__aarch64__)  // 32 registers
constexpr int GROUP = 4, SQUARE = 4;
#else
constexpr int GROUP = 2, SQUARE = 3;
#endif
// So many independent sums hide the latency of an addition. It is a multiple of GROUP.
constexpr int CHAINS = 4;
constexpr int VECTOR_BYTES = SIMD_BYTES;

// Each column or component has a line of `stride` numbers. The first `n` are in use, which is a
// multiple of CHAINS vectors. The rows of the next tile lie from `next` to `next_end`.
struct Tile {
    ptrdiff_t d, k, n, stride;
    const char *next, *next_end;

    // Scoring has too little arithmetic to wait for memory between tiles.
    void prefetch() {
        if (next < next_end) __builtin_prefetch(next, 0, 2), next += 64;
    }
};

// A float64 distance saturates, so that the farthest outlier still has posteriors. A float32 one
// overflows, which tells the caller to use float64.
template <class V>
SIMD_INLINE V score_of(V squared_distance, Element<V> offset, Element<V> scale = -0.5) {
    if constexpr (!is_single<V>) squared_distance = min(squared_distance, splat(1e290));
    return fma(squared_distance, splat(scale), splat(offset));
}

// With z = (x - mean) factor + bias for an upper triangular factor, writes the d lines of z if
// `Whiten`, and otherwise the one line offset - |z|^2 / 2.
template <bool Whiten, class T>
SIMD_INLINE void apply_triangle(Tile& tile, const T* x, const T* mean, const T* factor,
                                const T* bias, T offset, T* out) {
    using V = Vec<T>;
    constexpr int L = lanes<T>;
    const ptrdiff_t d = tile.d, n = tile.n, stride = tile.stride;
    if constexpr (!Whiten) std::fill_n(out, n, T(0));
    in_blocks<6>(d, [&](auto size, ptrdiff_t first) __attribute__((always_inline)) {
        constexpr int N = size();
        // Only the last block turns the sum into a score. With a branch, gcc would spill `z`.
        const T shift = first + N < d ? 0 : offset, scale = first + N < d ? 1 : -0.5;
        for (ptrdiff_t row = 0; row < n; row += GROUP * L) {
            V z[N][GROUP];
            UNROLLED(a, N) UNROLLED(g, GROUP) z[a][g] = splat(bias[first + a]);
            tile.prefetch();
            const T *column = x + row, *entries = factor + first;
            auto add_column = [&](ptrdiff_t j, int from) __attribute__((always_inline)) {
                V gap[GROUP];
                UNROLLED(g, GROUP) gap[g] = load(column + g * L) - mean[j];
                UNROLLED(a, N) UNROLLED(g, GROUP)
                    if (a >= from) z[a][g] = fma(gap[g], splat(entries[a]), z[a][g]);
                column += stride, entries += d;
            };
            for (ptrdiff_t j = 0; j < first; ++j) add_column(j, 0);
            UNROLLED(a, N) add_column(first + a, a);
            UNROLLED(a, N) UNROLLED(g, GROUP) {
                if constexpr (Whiten) store(out + (first + a) * stride + row + g * L, z[a][g]);
                else z[0][g] = fma(z[a][g], z[a][g], a ? z[0][g] : load(out + row + g * L));
            }
            if constexpr (!Whiten)
                UNROLLED(g, GROUP) store(out + row + g * L, score_of(z[0][g], shift, scale));
        }
    });
}

template <class T>
void whiten(Tile tile, const T* x, const T* mean, const T* factor, const T* bias, T* z) {
    apply_triangle<true>(tile, x, mean, factor, bias, T(0), z);
}

// The scores of all components, whose factors are triangular.
template <class T>
void score_full(Tile tile, const T* x, const T* means, const T* factors, const T* biases,
                const T* offsets, T* scores) {
    for (ptrdiff_t c = 0, d = tile.d; c < tile.k; ++c)
        apply_triangle<false>(tile, x, means + c * d, factors + c * d * d, biases + c * d,
                              offsets[c], scores + c * tile.stride);
}

// offset - |factor (x - mean) + bias|^2 / 2 for all components, whose factors are diagonal.
template <class T>
void score_diagonal(Tile tile, const T* x, const T* means, const T* factors, const T* biases,
                    const T* offsets, T* scores) {
    using V = Vec<T>;
    constexpr int L = lanes<T>;
    for (ptrdiff_t row = 0; row < tile.n; row += GROUP * L) {
        in_blocks<4>(tile.k, [&](auto size, ptrdiff_t first) __attribute__((always_inline)) {
            constexpr int N = size();
            V total[N][GROUP] = {};
            for (ptrdiff_t j = 0; j < tile.d; ++j) {
                tile.prefetch();
                V column[GROUP];
                UNROLLED(g, GROUP) column[g] = load(x + j * tile.stride + row + g * L);
                UNROLLED(c, N) {
                    const ptrdiff_t at = (first + c) * tile.d + j;
                    const V mean = splat(means[at]), factor = splat(factors[at]);
                    UNROLLED(g, GROUP) {
                        const V gap = column[g] - mean;
                        V z = gap * factor;
                        if constexpr (is_single<V>) z = fma(gap, factor, splat(biases[at]));
                        total[c][g] = fma(z, z, total[c][g]);
                    }
                }
            }
            UNROLLED(c, N) UNROLLED(g, GROUP) {
                const V score = score_of(total[c][g], offsets[first + c]);
                store(scores + (first + c) * tile.stride + row + g * L, score);
            }
        });
    }
}

// The highest score of each row, and the first component that has it.
template <class T> void find_best(Tile tile, const T* scores, T* best, T* labels) {
    constexpr int L = lanes<T>;
    for (ptrdiff_t row = 0; row < tile.n; row += GROUP * L) {
        Vec<T> top[GROUP], label[GROUP] = {};
        UNROLLED(g, GROUP) top[g] = load(scores + row + g * L);
        for (ptrdiff_t c = 1; c < tile.k; ++c) UNROLLED(g, GROUP) {
            const Vec<T> score = load(scores + c * tile.stride + row + g * L);
            label[g] = score > top[g] ? splat(T(c)) : label[g];
            top[g] = max(score, top[g]);
        }
        UNROLLED(g, GROUP) store(best + row + g * L, top[g]), store(labels + row + g * L, label[g]);
    }
}

// Turns scores into responsibilities times `weights`, with zero for those that trail the best by
// more than -cutoff. Writes each row's log-likelihood and returns their weighted sum.
template <class T>
double normalize(Tile tile, T* scores, const T* weights, T cutoff, T* likelihoods) {
    using V = Vec<T>;
    constexpr int L = lanes<T>;
    for (ptrdiff_t row = 0; row < tile.n; row += CHAINS * L) {
        V top[CHAINS], total[CHAINS] = {};
        auto at = [&](ptrdiff_t c, int g) { return scores + c * tile.stride + row + g * L; };
        UNROLLED(g, CHAINS) top[g] = load(at(0, g));
        for (ptrdiff_t c = 1; c < tile.k; ++c)
            UNROLLED(g, CHAINS) top[g] = max(top[g], load(at(c, g)));
        for (ptrdiff_t c = 0; c < tile.k; ++c) {
            V odds[CHAINS], most = splat(2 * cutoff);
            UNROLLED(g, CHAINS) odds[g] = load(at(c, g)) - top[g];
            UNROLLED(g, CHAINS) most = max(most, odds[g]);
            if (at_most(most, splat(cutoff)) == (1u << L) - 1) {
                UNROLLED(g, CHAINS) store(at(c, g), V{});
                continue;
            }
            exp_above(odds, cutoff);
            UNROLLED(g, CHAINS) total[g] += odds[g], store(at(c, g), odds[g]);
        }
        UNROLLED(g, CHAINS) {
            store(likelihoods + row + g * L, top[g] + simd::log(total[g]));
            total[g] = load(weights + row + g * L) / total[g];
        }
        for (ptrdiff_t c = 0; c < tile.k; ++c)
            UNROLLED(g, CHAINS) store(at(c, g), load(at(c, g)) * total[g]);
    }
    Vec<double> all{};
    for (ptrdiff_t row = 0; row < tile.n; row += lanes<double>)
        all = fma(load_as<double>(weights + row), load_as<double>(likelihoods + row), all);
    return sum(all);
}

// Adds one component's responsibilities to `count`, and returns how many are positive.
template <class T> ptrdiff_t add_count(Tile tile, const T* resp, double scale, double* count) {
    Vec<T> total{};
    ptrdiff_t zeros = 0;
    for (ptrdiff_t row = 0; row < tile.n; row += lanes<T>) {
        total += load(resp + row);
        zeros += __builtin_popcount(at_most(load(resp + row), Vec<T>{}));
    }
    *count += scale * sum(total);
    return tile.n - zeros;
}

template <class T, class Visit>
SIMD_INLINE void for_positive(Tile tile, const T* resp, Visit visit) {
    constexpr int L = lanes<T>;
    for (ptrdiff_t first = 0; first < tile.n; first += 64) {
        uint64_t bits = 0;
        for (ptrdiff_t at = 0; at < std::min<ptrdiff_t>(64, tile.n - first); at += L)
            bits |= uint64_t(at_most(load(resp + first + at), Vec<T>{}) ^ ((1u << L) - 1)) << at;
        for (; bits; bits &= bits - 1) visit(first + __builtin_ctzll(bits));
    }
}

// Packs the rows of the untransposed `X` that have a positive responsibility into `x`, and those
// into `kept`. Returns their tile. `rows` is workspace for the numbers of a tile's rows.
template <class S, class T>
Tile gather_few(Tile tile, const S* X, const T* resp, int* rows, T* x, T* kept) {
    constexpr int L = lanes<T>;
    ptrdiff_t count = 0;
    for_positive(tile, resp, [&](ptrdiff_t row) { rows[count] = row, kept[count++] = resp[row]; });
    tile.n = (count + L - 1) / L * L;
    for (ptrdiff_t i = count; i < tile.n; ++i) rows[i] = rows[0], kept[i] = 0;
    for (ptrdiff_t i = 0; i < tile.n; i += L) {
        const S* from[L];
        UNROLLED(a, L) from[a] = X + rows[i + a] * tile.d;
        ptrdiff_t j = 0;
        for (; j + L <= tile.d; j += L) {
            Vec<T> square[L];
            UNROLLED(a, L) square[a] = load_as<T>(from[a] + j);
            transpose(square);
            UNROLLED(a, L) store(x + (j + a) * tile.stride + i, square[a]);
        }
        for (; j < tile.d; ++j) UNROLLED(a, L) x[j * tile.stride + i + a] = from[a][j];
    }
    return tile;
}

// One component's sums of r * gap, and the lower triangle of r * gap * gap^T, for gap = x - about.
// `gaps`, which may be `x`, is workspace for d lines, and `weighted` for SQUARE lines.
template <class T>
void add_products(Tile tile, const T* x, const T* about, T* gaps, const T* resp, T* weighted,
                  double scale, double* sums, double* squares) {
    using V = Vec<T>;
    constexpr int L = lanes<T>;
    in_blocks<SQUARE>(tile.d, [&](auto size, ptrdiff_t first) __attribute__((always_inline)) {
        constexpr int A = size(), TRIACHAINSLE = A * (A + 1) / 2;
        T totals[32];
        V corner[TRIACHAINSLE + A] = {};
        for (ptrdiff_t row = 0; row < tile.n; row += L) {
            V gap[A];
            const V r = load(resp + row);
            UNROLLED(a, A) {
                gap[a] = load(x + (first + a) * tile.stride + row) - about[first + a];
                store(gaps + (first + a) * tile.stride + row, gap[a]);
                const V part = r * gap[a];
                store(weighted + a * tile.stride + row, part);
                corner[TRIACHAINSLE + a] += part;
                UNROLLED(b, a + 1) {
                    V& entry = corner[a * (a + 1) / 2 + b];
                    entry = fma(part, gap[b], entry);
                }
            }
        }
        sum_each(corner, totals);
        UNROLLED(a, A) {
            sums[first + a] += scale * totals[TRIACHAINSLE + a];
            double* line = squares + (first + a) * tile.d + first;
            UNROLLED(b, a + 1) line[b] += scale * totals[a * (a + 1) / 2 + b];
        }
        for (ptrdiff_t left = 0; left < first; left += SQUARE) {
            V block[A * SQUARE] = {};
            for (ptrdiff_t row = 0; row < tile.n; row += L) {
                V part[A];
                UNROLLED(a, A) part[a] = load(weighted + a * tile.stride + row);
                UNROLLED(b, SQUARE) {
                    const V gap = load(gaps + (left + b) * tile.stride + row);
                    UNROLLED(a, A) block[a * SQUARE + b] = fma(part[a], gap, block[a * SQUARE + b]);
                }
            }
            sum_each(block, totals);
            UNROLLED(a, A) {
                double* line = squares + (first + a) * tile.d + left;
                UNROLLED(b, SQUARE) line[b] += scale * totals[a * SQUARE + b];
            }
        }
    });
}

// The sums of r * gap and r * gap^2 for `count` listed components.
template <class T>
void add_squares(Tile tile, const T* x, const T* resp, const T* about, const int* components,
                 ptrdiff_t count, double scale, double* sums, double* squares) {
    using V = Vec<T>;
    in_blocks<4>(tile.d, [&](auto size, ptrdiff_t first) __attribute__((always_inline)) {
        constexpr int A = size();
        for (ptrdiff_t listed = 0; listed < count; ++listed) {
            const ptrdiff_t c = components[listed], at = c * tile.d + first;
            V moments[2 * A] = {};
            for (ptrdiff_t row = 0; row < tile.n; row += lanes<T>) {
                const V r = load(resp + c * tile.stride + row);
                UNROLLED(a, A) {
                    const V gap = load(x + (first + a) * tile.stride + row) - about[at + a];
                    const V part = r * gap;
                    moments[a] += part;
                    moments[A + a] = fma(part, gap, moments[A + a]);
                }
            }
            T totals[16];
            sum_each(moments, totals);
            UNROLLED(a, A) sums[at + a] += scale * totals[a];
            UNROLLED(a, A) squares[at + a] += scale * totals[A + a];
        }
    });
}

// Like `add_squares`, for one component with few rows, from the untransposed `X`.
template <class S, class T>
void add_few_squares(Tile tile, const S* X, const T* resp, const T* about, double scale,
                     double* __restrict sums, double* __restrict squares) {
    for_positive(tile, resp, [&](ptrdiff_t row) {
        const double r = scale * resp[row];
        const S* values = X + row * tile.d;
        ptrdiff_t j = 0;
        for (; j + lanes<double> <= tile.d; j += lanes<double>) {
            const auto gap = load_as<double>(values + j) - load_as<double>(about + j);
            store(sums + j, load(sums + j) + r * gap);
            store(squares + j, fma(r * gap, gap, load(squares + j)));
        }
        for (; j < tile.d; ++j) {
            const double gap = double(values[j]) - about[j];
            sums[j] += r * gap;
            squares[j] += r * gap * gap;
        }
    });
}

}  // namespace gaussians
