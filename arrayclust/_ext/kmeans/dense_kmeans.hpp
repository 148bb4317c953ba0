// Inner kernels of k-means on dense rows. A batch is a panel (see quantized.hpp) of BATCH rows.
#pragma once
#include "distances/quantized.hpp"

namespace kmeans {
using namespace quantization;

constexpr int LANES = lanes<int32_t>, BATCH = 64, GROUP = 4;
constexpr int TILES = SIMD_BYTES == 64 ? 4 : 2;  // TILES x GROUP sums fill half the registers

// The sum of values[start:stop], times the weights if there are any.
SIMD_INLINE double weighted_sum(const double* values, const double* weights, ptrdiff_t start, ptrdiff_t stop) {
    Doubles parts{};
    for (; start + lanes<double> <= stop; start += lanes<double>)
        parts += weights ? load(values + start) * load(weights + start) : load(values + start);
    double total = sum(parts);
    for (; start < stop; ++start) total += weights ? values[start] * weights[start] : values[start];
    return total;
}

// Quantized centers in groups of GROUP: each group's half squared norms, then its negated pairs.
struct CenterPanel {
    const int32_t* words;
    ptrdiff_t n_centers, pairs;
    float error;
};

// Calls visit(center, tile, |c|^2 / 2 - x.c) for TILES vectors of rows from `lane` on and every
// center. Meanwhile it fetches those lanes' share of the batch `ahead`.
template <class Visit>
SIMD_INLINE void score(const int32_t* batch, int lane, ptrdiff_t stride, const CenterPanel& panel,
                       const int32_t* ahead, Visit visit) {
    const int32_t *word = panel.words, *rows = batch + lane;
    const ptrdiff_t pairs = panel.pairs, n_centers = panel.n_centers;
    const ptrdiff_t fetches = 2 * pairs * ((n_centers + GROUP - 1) / GROUP);
    const ptrdiff_t step = uint32_t(4 * TILES * LANES * (pairs + 2)) / uint32_t(fetches);
    const char* wanted = (const char*)(ahead + lane * (pairs + 2));
    for (ptrdiff_t center = 0; center < n_centers; center += GROUP) {
        Ints sums[GROUP][TILES];
#pragma GCC unroll 16
        for (int s = 0; s < GROUP * TILES; ++s) sums[s / TILES][s % TILES] = splat(word[s / TILES]);
        word += GROUP;
        ptrdiff_t p = 0;
        do {
            __builtin_prefetch(wanted, 0, 2);
            __builtin_prefetch(wanted + step, 0, 2);
            wanted += 2 * step;
#pragma GCC unroll 16
            for (int s = 0; s < GROUP * TILES; ++s) {
                Ints& total = sums[s / TILES][s % TILES];
                total = add_products(total, load(rows + p * stride + s % TILES * LANES),
                                     splat(word[s / TILES]));
            }
            word += GROUP;
        } while (++p < pairs);
#pragma GCC unroll 16
        for (int s = 0; s < GROUP * TILES; ++s)
            visit(center + s / TILES, s % TILES, sums[s / TILES][s % TILES]);
    }
}

// For each row, by the quantization error bound: the nearest quantized center, Hamerly's upper bound
// on the true distance to it, and his lower bound on that to any other less the upper one.
static void nearest_two(const int32_t* batch, ptrdiff_t stride, const CenterPanel& panel,
                        const int32_t* ahead, int32_t* nearest, float* upper, float* bounds) {
    for (int lane = 0; lane < BATCH; lane += TILES * LANES) {
        Ints best[TILES] = {}, first[TILES], second[TILES];
        for (int t = 0; t < TILES; ++t) first[t] = second[t] = splat(INT32_MAX);
        score(batch, lane, stride, panel, ahead, [&](int32_t center, int t, Ints s) __attribute__((always_inline)) {
            const Ints least = min(first[t], s);
            second[t] = min(second[t], max(first[t], s));
            best[t] = least != first[t] ? splat(center) : best[t];
            first[t] = least;
        });
#pragma GCC unroll 4
        for (int t = 0; t < TILES; ++t) {
            const int at = lane + t * LANES;
            const Ints half_norm = load(batch + panel.pairs * stride + at);
            const Floats error = load((const float*)batch + (panel.pairs + 1) * stride + at) + panel.error;
            const auto distance = [&](Ints s, float floored) {
                const Floats half = __builtin_convertvector(wrapping_add(s, half_norm), Floats);
                return sqrt(max((half + floored) * 2.0f, Floats{}));
            };
            const Floats most = distance(first[t], 1) + error;
            store(nearest + at, best[t]);
            store(upper + at, most);
            store(bounds + at, distance(second[t], 0) - error - most);
        }
    }
}

// For each center, the rows whose score is at most their `thresholds`. `hits` is padded like the panel.
static void within_thresholds(const int32_t* batch, ptrdiff_t stride, const CenterPanel& panel,
                         const int32_t* ahead, const int32_t* thresholds, uint64_t* hits) {
    for (int lane = 0; lane < BATCH; lane += TILES * LANES) {
        uint64_t bits = 0;
        score(batch, lane, stride, panel, ahead, [&](ptrdiff_t center, int t, Ints s) __attribute__((always_inline)) {
            if (t == 0) bits = lane ? hits[center] : 0;
            bits |= ints_at_most(s, load(thresholds + lane + t * LANES)) << (lane + t * LANES);
            if (t == TILES - 1) hits[center] = bits;
        });
    }
}

SIMD_INLINE uint64_t not_positive(const float* values) {
    uint64_t bits = 0;
    for (int at = 0; at < BATCH; at += LANES) bits |= uint64_t(at_most(load(values + at), Floats{})) << at;
    return bits;
}

// Takes from each row's bound the drift listed for its center. `drifts` is readable for 32 values.
SIMD_INLINE void subtract_drifts(float* bounds, const int32_t* labels, const float* drifts, ptrdiff_t n_centers) {
    for (int at = 0; at < BATCH; at += LANES) {
        Floats drift;
#if defined(__AVX512F__)
        if (n_centers <= 32)
            drift = _mm512_permutex2var_ps(load(drifts), (__m512i)load(labels + at), load(drifts + 16));
        else
#endif
            for (int l = 0; l < LANES; ++l) drift[l] = drifts[labels[at + l]];
        // The factor makes up for rounding in the subtraction.
        store(bounds + at, load(bounds + at) * 0.9999997f - drift);
    }
}

SIMD_INLINE uint64_t unequal(const int32_t* a, const int32_t* b) {
    uint64_t bits = 0;
    for (int at = 0; at < BATCH; at += LANES) bits |= ints_at_most(load(a + at) != load(b + at), splat(-1)) << at;
    return bits;
}

// Copies the lanes named by `bits` side by side, for each line. It writes whole vectors.
SIMD_INLINE void pack_lanes(const int32_t* from, ptrdiff_t from_stride, unsigned bits,
                            ptrdiff_t n_lines, int32_t* to, ptrdiff_t to_stride) {
#if !defined(__AVX512F__)
    int32_t order[LANES] = {};
    for (int count = 0; bits; bits &= bits - 1) order[count++] = __builtin_ctz(bits);
#endif
    for (ptrdiff_t line = 0; line < n_lines; ++line, from += from_stride, to += to_stride) {
        __builtin_prefetch(from + n_lines * from_stride, 0, 2);  // the next batch
#if defined(__AVX512F__)
        store(to, (Ints)_mm512_maskz_compress_epi32(bits, (__m512i)load(from)));
#elif defined(__AVX2__)
        store(to, (Ints)_mm256_permutevar8x32_epi32((__m256i)load(from), (__m256i)load(order)));
#else
        for (int l = 0; l < LANES; ++l) to[l] = from[order[l]];
#endif
    }
}

// Float64 distances from a whole batch of narrow rows, one row to a lane. A row of a few columns
// fills no vector, so labeling 500,000 x 6 one by one, with 6 centers, is 3 times slower.
constexpr int NARROW = 16;

struct NarrowBatch {
    static constexpr int N = lanes<double>;
    Doubles values[NARROW][BATCH / N];
    ptrdiff_t count;

    void read(const Matrix& matrix, ptrdiff_t first) {
        count = matrix.n_columns;
        for (int vector = 0; vector < BATCH / N; ++vector)
            for (ptrdiff_t j = 0; j < matrix.n_columns; j += N) {
                Doubles square[N];
                matrix.read_square(first + vector * N, j, square);
                for (int c = 0; c < N; ++c) values[j + c][vector] = square[c];
            }
    }

    // The squared distances to `point` of GROUP vectors of rows.
    __attribute__((always_inline)) void measure(int vector, const double* point, Doubles* squares) const {
        for (int v = 0; v < GROUP; ++v) squares[v] = Doubles{};
        for (ptrdiff_t j = 0; j < count; ++j)
            for (int v = 0; v < GROUP; ++v) {
                const Doubles gap = values[j][vector + v] - point[j];
                squares[v] = fma(gap, gap, squares[v]);
            }
    }

    void write_squares(const double* point, double* out) const {
        for (int vector = 0; vector < BATCH / N; vector += GROUP) {
            Doubles squares[GROUP];
            measure(vector, point, squares);
            for (int v = 0; v < GROUP; ++v) store(out + (vector + v) * N, squares[v]);
        }
    }

    // Writes each row's nearest center. Returns the rows for which the order of a sum may decide.
    uint64_t write_nearest(const double* centers, ptrdiff_t n_centers, int32_t* nearest) const {
        uint64_t doubtful = 0;
        for (int vector = 0; vector < BATCH / N; vector += GROUP) {
            Doubles best[GROUP] = {}, first[GROUP], second[GROUP], squares[GROUP];
            for (int v = 0; v < GROUP; ++v) first[v] = second[v] = splat(__builtin_inf());
            for (ptrdiff_t center = 0; center < n_centers; ++center) {
                measure(vector, centers + center * count, squares);
                for (int v = 0; v < GROUP; ++v) {
                    best[v] = squares[v] < first[v] ? splat(double(center)) : best[v];
                    second[v] = min(second[v], max(first[v], squares[v]));
                    first[v] = min(first[v], squares[v]);
                }
            }
            for (int v = 0; v < GROUP; ++v) {
                const int lane = (vector + v) * N;
                store(nearest + lane, __builtin_convertvector(best[v], Pack<int32_t, N>::type));
                doubtful |= uint64_t(at_most(second[v], first[v] * (1 + 1e-14) + 1e-300)) << lane;
            }
        }
        return doubtful;
    }
};

// The exact recheck of rows that the filter leaves with many possible centers, one row to a lane.
// It makes a fit 4.8 times faster on 30,000 x 6 with 300 centers and two codes in a column.
constexpr int LANE_COLUMNS = 64;

// The sums run in the order of `squared_distance`. Which of the two a row meets depends on its
// queue, and so on the number of threads, so they must give the same bits.
SIMD_INLINE Doubles squared_distances(const Doubles* columns, ptrdiff_t d, const double* point) {
    constexpr int N = lanes<double>;
    const auto square = [&](ptrdiff_t j) __attribute__((always_inline)) {
        return (columns[j] - point[j]) * (columns[j] - point[j]);
    };
    Doubles parts[N] = {};
    if (d < N) {
        for (ptrdiff_t j = 0; j < d; ++j) parts[0] += square(j);
        return parts[0];
    }
#pragma GCC unroll 8
    for (int l = 0; l < N; ++l) parts[l] = square(l);
    ptrdiff_t j = N;
    for (; j + N <= d; j += N)
#pragma GCC unroll 8
        for (int l = 0; l < N; ++l) parts[l] += square(j + l);
#pragma GCC unroll 8
    for (int l = 0; l < N; ++l)
        if (d - N + l >= j) parts[l] += square(d - N + l);
#pragma GCC unroll 3
    for (int half = N / 2; half; half /= 2)
#pragma GCC unroll 4
        for (int l = 0; l < half; ++l) parts[l] += parts[l + half];
    return parts[0];
}

// Whether `recheck_in_lanes` is quicker than measuring only the `hits`, one by one.
static bool has_many_hits(const uint64_t* hits, ptrdiff_t n_centers, uint64_t present, ptrdiff_t d) {
    if (d > LANE_COLUMNS) return false;
    ptrdiff_t n_hits = 0;
    for (ptrdiff_t at = 0; at < n_centers; ++at) n_hits += __builtin_popcountll(hits[at] & present);
    const ptrdiff_t count = __builtin_popcountll(present);
    return n_hits > 4 * count && n_hits * (32 + d) * lanes<double> > 4 * count * n_centers * (d + 6);
}

// For each of `count` rows: the two least squared distances among at least its `hits`, and the
// lowest center at the least. The results are written in whole vectors.
static void recheck_in_lanes(const Matrix& matrix, const ptrdiff_t* rows, ptrdiff_t count, const double* centers,
                         ptrdiff_t n_centers, const uint64_t* hits, double* least, double* second,
                         int32_t* best) {
    constexpr int N = lanes<double>;
    const ptrdiff_t d = matrix.n_columns;
    Doubles columns[LANE_COLUMNS];
    for (ptrdiff_t lane = 0; lane < count; lane += N) {
        for (int l = 0; l < N; ++l)
            matrix.with_row(rows[lane + l < count ? lane + l : lane], [&](auto* row, double factor) {
                for (ptrdiff_t j = 0; j < d; ++j) ((double*)columns)[j * N + l] = row[j] * factor;
                return 0;
            });
        Doubles first = splat(__builtin_inf()), next = first, winner{};
        for (ptrdiff_t center = 0; center < n_centers; ++center) {
            if (!(hits[center] >> lane & ((1u << N) - 1))) continue;
            const Doubles distance = squared_distances(columns, d, centers + center * d);
            next = min(next, max(first, distance));
            winner = distance < first ? splat(double(center)) : winner;
            first = min(first, distance);
        }
        store(least + lane, first);
        store(second + lane, next);
        for (int l = 0; l < N; ++l) best[lane + l] = int32_t(winner[l]);
    }
}

// The squared distances from each row to each center, in T. Every center is fetched once.
template <class T>
static void rough_squares(const T* rows, ptrdiff_t n_rows, const T* centers, ptrdiff_t n_centers, ptrdiff_t d, T* out) {
    constexpr int N = lanes<T>, AT_ONCE = 8;
    // Centers that are measured at once lie far apart, so that each is read as one long stream.
    const ptrdiff_t apart = (n_centers + AT_ONCE - 1) / AT_ONCE;
    for (ptrdiff_t first = 0; first < apart; ++first) {
        ptrdiff_t numbers[AT_ONCE];
        for (int c = 0; c < AT_ONCE; ++c) numbers[c] = first + c * apart < n_centers ? first + c * apart : first;
        for (ptrdiff_t i = 0; i < n_rows; ++i) {
            const T* row = rows + i * d;
            Vec<T> sums[AT_ONCE] = {};
            ptrdiff_t j = 0;
            for (; j + N <= d; j += N)
#pragma GCC unroll 8
                for (int c = 0; c < AT_ONCE; ++c) {
                    const Vec<T> gap = load(row + j) - load(centers + numbers[c] * d + j);
                    sums[c] = fma(gap, gap, sums[c]);
                }
#pragma GCC unroll 8
            for (int c = 0; c < AT_ONCE; ++c) {
                const T* center = centers + numbers[c] * d;
                T total = sum(sums[c]);
                for (ptrdiff_t rest = j; rest < d; ++rest) total += (row[rest] - center[rest]) * (row[rest] - center[rest]);
                out[i * n_centers + numbers[c]] = total;
            }
        }
    }
}

}  // namespace kmeans
