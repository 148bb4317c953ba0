// The forward-backward procedure over one chunk of steps; equations are those of Rabiner (1989).
// The lanes of a vector are states. Rows in working buffers, but for the emissions, are aligned and
// padded to `width`.
#pragma once
#include <cmath>

#include "core/elementary.hpp"

namespace hmm {
using namespace simd;
using V = Vec<double>;
using Mask = Bits<V>;

constexpr int L = lanes<double>;
constexpr int PADDING = L < 4 ? 4 : L;
constexpr double NEVER = -std::numeric_limits<double>::infinity();

struct States {
    ptrdiff_t k, width;
};

// Step t emits by row index[t] of `table`, whose rows are not padded. What a whole vector reads
// beyond a row is never NaN or +inf, and meets a prior of no probability.
struct Chunk {
    const double* table;
    const int64_t* index;
    ptrdiff_t n;
};

// Arithmetic on subnormal numbers is slow on x86, and the error bounds allow for their loss.
struct [[maybe_unused]] NoSubnormals {
#if defined(__x86_64__)
    unsigned saved = _mm_getcsr();
    NoSubnormals() { _mm_setcsr(saved | 0x8040); }
    ~NoSubnormals() { _mm_setcsr(saved); }
#endif
};

SIMD_INLINE double greatest_in(States s, const double* row) {
    V top = load(row);
    for (ptrdiff_t j = L; j < s.width; j += L) top = max(top, load(row + j));
    return greatest(top);
}

// Subtracts each of `n` rows' maximum, which goes to `shifts`. Only the last row stays padded.
inline void shift_rows(States s, const double* from, ptrdiff_t n, double* to, double* shifts) {
    // A partial load that misses the cache is slow, and processors do not fetch ahead of one.
    for (ptrdiff_t at = 0; at < n * s.k; at += 8) __builtin_prefetch(from + at);
    const V lowest = splat(std::numeric_limits<double>::lowest());
    if (s.width == L) {
        for (ptrdiff_t t = 0; t < n; ++t) {
            const V row = load_first(from + t * s.k, s.k, NEVER);
            store(to + t * s.k, row - (shifts[t] = greatest(max(lowest, row))));
        }
        return;
    }
    for (ptrdiff_t t = 0; t < n; ++t, from += s.k, to += s.k) {
        V top = lowest;
        for (ptrdiff_t j = 0; j < s.width; j += L)
            top = max(top, load_first(from + j, s.k - j, NEVER));
        const double shift = shifts[t] = greatest(top);
        for (ptrdiff_t j = 0; j < s.width; j += L)
            store(to + j, load_first(from + j, s.k - j, NEVER) - shift);
    }
}

// For the result of `shift_rows`.
inline void exponentiate(States s, const double* from, ptrdiff_t n, double* to) {
    in_blocks<4>(((n - 1) * s.k + s.width + L - 1) / L, [&](auto size, ptrdiff_t first) {
        constexpr int N = size();
        V values[N];
        UNROLLED(i, N) values[i] = load(from + (first + i) * L);
        exp_above(values, -700.0);
        UNROLLED(i, N) store(to + (first + i) * L, values[i]);
    });
}

struct SumProduct {
    static constexpr double none = 0;
    static V times(V a, V b) { return a * b; }
    static V plus(V a, V b) { return a + b; }
    static V times_plus(V a, V b, V c) { return fma(a, b, c); }
};

struct MaxSum {
    static constexpr double none = NEVER;
    static V times(V a, V b) { return a + b; }
    static V plus(V a, V b) { return max(a, b); }
    static V times_plus(V a, V b, V c) { return max(a + b, c); }
};

// out = row times matrix. Several partial results hide the latency of a narrow product.
template <class Ring>
SIMD_INLINE void multiply(States s, const double* row, const double* matrix, double* out) {
    in_blocks<4>(s.width / L, [&](auto size, ptrdiff_t first) __attribute__((always_inline)) {
        constexpr int N = size();
        constexpr int PARTS = N > 2 ? 2 : 4;
        V total[PARTS][N];
        const double* entries = matrix + first * L;
        UNROLLED(p, PARTS) UNROLLED(v, N)
            total[p][v] = Ring::times(splat(row[p]), load(entries + p * s.width + v * L));
        for (ptrdiff_t i = PARTS; i < s.k; i += PARTS) UNROLLED(p, PARTS) UNROLLED(v, N) {
            const V entry = load(entries + (i + p) * s.width + v * L);
            total[p][v] = Ring::times_plus(splat(row[i + p]), entry, total[p][v]);
        }
        UNROLLED(v, N) {
            V all = Ring::plus(total[0][v], total[1][v]);
            if constexpr (PARTS == 4) all = Ring::plus(all, Ring::plus(total[2][v], total[3][v]));
            store(out + (first + v) * L, all);
        }
    });
}

// The same for K states in one register, which saves a trip through memory at every step.
template <class Ring, int K, int First = 0> SIMD_INLINE V multiply(V row, const double* matrix) {
    if constexpr (K == 1) {
        return Ring::times(pick<First, 0>(row, row), load(matrix + First * PADDING));
    } else {
        const V low = multiply<Ring, K / 2, First>(row, matrix);
        return Ring::plus(low, multiply<Ring, K - K / 2, First + K / 2>(row, matrix));
    }
}

// Calls body(K), with K >= k a compile-time constant if the states fit one register, else 0.
template <class Body> SIMD_INLINE auto by_size(States s, Body body) {
    if constexpr (L >= 4)
        if (s.k <= 4) return body(std::integral_constant<int, 4>{});
    if constexpr (L >= 8)
        if (s.k <= 8) return body(std::integral_constant<int, 8>{});
    return body(std::integral_constant<int, 0>{});
}

// Brings a row back near 1, exactly, and returns the power of two that it was divided by. A row
// that fell so far that underflow may have changed its shape gives NaN.
inline __attribute__((noinline)) double rescale(States s, double* row) {
    const double top = greatest_in(s, row);
    if (!(top > 1e-120)) return NAN;
    int64_t bits;
    std::memcpy(&bits, &top, 8);
    const int64_t power = (bits >> 52) - 1023;
    const V factor = (V)((Mask{} + (1023 - power)) << 52);
    for (ptrdiff_t j = 0; j < s.width; j += L) store(row + j, load(row + j) * factor);
    return power;
}

// The forward (eq. 20) or backward (eq. 25) recursion: joint[t] = emission * prior[t] + floor, and
// the next prior is joint[t] * matrix. So alpha is the forward joint, and beta the backward prior.
// `carry` holds the first prior and receives the one after the last. Without a floor the result is
// a lower bound, and with one above the underflow threshold it is an upper bound.
template <int K, bool Backward> struct Recursion {
    States s;
    Chunk chunk;
    const double* matrix;
    double floor;
    double *carry, *priors, *joint;
    V prior = load(carry);
    double powers = 0;

    __attribute__((always_inline)) void step(ptrdiff_t number) {
        const ptrdiff_t t = Backward ? chunk.n - 1 - number : number;
        const ptrdiff_t width = K ? L : s.width;
        const double* emission = chunk.table + chunk.index[t] * s.k;
        double* row = joint + t * width;
        V top{};
        for (ptrdiff_t j = 0; j < width; j += L) {
            if constexpr (K == 0) prior = load(carry + j);
            if constexpr (Backward) store(priors + t * width + j, prior);
            const V product = fma(load(emission + j), prior, splat(floor));
            store(row + j, product);
            top = j ? max(top, product) : product;
        }
        if (__builtin_expect(!at_most(splat(0x1p-64), top), 0)) {
            powers += rescale(s, row);
            top = load(row);
        }
        if constexpr (K > 0) prior = multiply<SumProduct, K>(top, matrix);
        else multiply<SumProduct>(s, row, matrix, carry);
    }

    // The log of all that was divided out.
    __attribute__((always_inline)) double finish() {
        if constexpr (K > 0) store(carry, prior);
        return 0.6931471805599453 * powers;
    }
};

inline double forward(States s, Chunk chunk, const double* transition, double floor, double* carry,
                      double* alpha) {
    NoSubnormals guard;
    return by_size(s, [&](auto size) __attribute__((always_inline)) {
        Recursion<size(), false> ahead{s, chunk, transition, floor, carry, nullptr, alpha};
        for (ptrdiff_t step = 0; step < chunk.n; ++step) ahead.step(step);
        return ahead.finish();
    });
}

// The backward recursion from `later` and, unless `earlier` is null, the forward one from there.
// Each waits mostly on its own last step, so together they take little longer than one.
inline double forward_backward(States s, Chunk chunk, const double* transition,
                               const double* transposed, double floor, double* earlier,
                               double* later, double* alpha, double* beta, double* joint) {
    NoSubnormals guard;
    return by_size(s, [&](auto size) __attribute__((always_inline)) {
        Recursion<size(), true> back{s, chunk, transposed, floor, later, beta, joint};
        if (earlier) {
            Recursion<size(), false> ahead{s, chunk, transition, 0, earlier, nullptr, alpha};
            for (ptrdiff_t step = 0; step < chunk.n; ++step) ahead.step(step), back.step(step);
        } else {
            for (ptrdiff_t step = 0; step < chunk.n; ++step) back.step(step);
        }
        return back.finish();
    });
}

// Scales each row of `alpha` so that the posteriors alpha * beta (eq. 27) sum to `weight`, and puts
// them in `beta`. False if the two overlap so little that what underflow took could matter.
inline bool combine(States s, ptrdiff_t n, double weight, double* alpha, double* beta) {
    NoSubnormals guard;
    for (ptrdiff_t first = 0; first < n; first += L) {
        V overlaps[L];
        UNROLLED(t, L) {
            const ptrdiff_t at = std::min(first + t, n - 1) * s.width;
            overlaps[t] = load(alpha + at) * load(beta + at);
            for (ptrdiff_t j = at + L; j < at + s.width; j += L)
                overlaps[t] = fma(load(alpha + j), load(beta + j), overlaps[t]);
        }
        const V overlap = sum_tree<0, L>(overlaps);
        if (at_most(splat(1e-150), overlap) != (1u << L) - 1) return false;
        double scales[L];
        store(scales, weight / overlap);
        for (ptrdiff_t t = first; t < std::min(first + L, n); ++t) {
            for (ptrdiff_t j = t * s.width; j < (t + 1) * s.width; j += L) {
                const V scaled = load(alpha + j) * scales[t - first];
                store(alpha + j, scaled);
                store(beta + j, scaled * load(beta + j));
            }
        }
    }
    return true;
}

// sums += the outer products of n rows of `left` and `right`: eq. 37 without its factor a_ij.
inline void add_outer(States s, ptrdiff_t n, const double* left, const double* right,
                      double* sums) {
    NoSubnormals guard;
    in_blocks<L == 8 ? 4 : 2>(s.width / L, [&](auto size, ptrdiff_t first) {
        constexpr int N = size();
        for (ptrdiff_t i = 0; i < s.k; i += 4) {
            V total[4][N];
            auto at = [&](int a, int v) { return sums + (i + a) * s.width + (first + v) * L; };
            UNROLLED(a, 4) UNROLLED(v, N) total[a][v] = load(at(a, v));
            for (ptrdiff_t t = 0; t < n; ++t) UNROLLED(a, 4) UNROLLED(v, N) {
                const V later = load(right + t * s.width + (first + v) * L);
                total[a][v] = fma(splat(left[t * s.width + i + a]), later, total[a][v]);
            }
            UNROLLED(a, 4) UNROLLED(v, N) store(at(a, v), total[a][v]);
        }
    });
}

// Adds row t of `rows` to row index[t] of `sums`.
inline void add_rows(States s, ptrdiff_t n, const double* rows, const int64_t* index,
                     double* sums) {
    for (ptrdiff_t t = 0; t < n; ++t, rows += s.width) {
        double* to = sums + index[t] * s.width;
        for (ptrdiff_t j = 0; j < s.width; j += L) store(to + j, load(to + j) + load(rows + j));
    }
}

// Copies `n` rows without their padding.
inline void unpad(States s, ptrdiff_t n, const double* rows, double* to) {
    const double* end = to + n * s.k;
    for (; to < end; to += s.k, rows += s.width) {
        if (to + s.width > end) std::copy_n(rows, s.k, to);
        else for (ptrdiff_t j = 0; j < s.width; j += L) store(to + j, load(rows + j));
    }
}

// Turns a row of logarithms into numbers that sum to `weight`, and returns its log-sum-exp.
inline double softmax(States s, const double* row, double weight, double* out) {
    const double top = greatest_in(s, row);
    if (top == NEVER) return std::fill_n(out, s.width, 0.0), top;
    V total{};
    for (ptrdiff_t j = 0; j < s.width; j += L) {
        store(out + j, exp_above(load(row + j) - top, -700.0));
        total += load(out + j);
    }
    const double all = sum(total);
    for (ptrdiff_t j = 0; j < s.width; j += L) store(out + j, load(out + j) * (weight / all));
    return top + std::log(all);
}

// A `Recursion` on logarithms, which nothing can underflow.
inline double recurse_in_logs(States s, Chunk chunk, const double* matrix, bool reversed,
                              double* carry, double* priors, double* joint) {
    double removed = 0;
    for (ptrdiff_t step = 0; step < chunk.n; ++step) {
        const ptrdiff_t t = reversed ? chunk.n - 1 - step : step;
        const double* emission = chunk.table + chunk.index[t] * s.k;
        double* row = joint + t * s.width;
        if (reversed) std::copy_n(carry, s.width, priors + t * s.width);
        for (ptrdiff_t j = 0; j < s.width; j += L)
            store(row + j, load(carry + j) + load(emission + j));
        const double top = greatest_in(s, row);
        removed += top;
        if (top > NEVER)
            for (ptrdiff_t j = 0; j < s.width; j += L) store(row + j, load(row + j) - top);
        multiply<MaxSum>(s, row, matrix, carry);
        for (ptrdiff_t j = 0; j < s.width; j += L) {
            const V best = load(carry + j), base = best > NEVER ? best : V{};
            V total{};
            for (ptrdiff_t i = 0; i < s.k; ++i)
                total += exp_above(row[i] + load(matrix + i * s.width + j) - base, -60.0);
            store(carry + j, best + simd::log(max(total, splat(1.0))));
        }
    }
    return removed;
}

// `combine` and `add_outer` on logarithms, where each step's `later` row is the next step's joint.
inline void combine_in_logs(States s, ptrdiff_t n, double weight, const double* transition,
                            const double* alpha, double* beta, const double* later, double* sums) {
    for (ptrdiff_t t = 0; t < n; ++t, alpha += s.width, beta += s.width, later += s.width) {
        for (ptrdiff_t j = 0; j < s.width; j += L)
            store(beta + j, load(alpha + j) + load(beta + j));
        const double overlap = softmax(s, beta, weight, beta);
        for (ptrdiff_t i = 0; i < s.k; ++i) {
            if (beta[i] == 0) continue;
            for (ptrdiff_t j = 0, at = i * s.width; j < s.width; j += L, at += L) {
                const V pair = alpha[i] + load(transition + at) + load(later + j) - overlap;
                store(sums + at, load(sums + at) + weight * exp_above(min(pair, V{}), -700.0));
            }
        }
    }
}

}  // namespace hmm
