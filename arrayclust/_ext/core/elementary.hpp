// Vector exp and log, shuffles, and partial loads, for the likelihood kernels.
#pragma once
#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "core/simd.hpp"

#define UNROLLED(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < (count); ++i)

namespace simd {

template <class V> constexpr int lanes_of = sizeof(V) / sizeof(Element<V>);
template <class V> using Bits = decltype(V{} < V{});
template <class T> constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;

template <class T> SIMD_INLINE T* aligned(T* buffer) {
    return (T*)(((uintptr_t)buffer + 63) & ~uintptr_t(63));
}

constexpr auto INVERSE_FACTORIALS = [] {
    std::array<double, 13> values{1};
    for (int n = 1; n < 13; ++n) values[n] = values[n - 1] / n;
    return values;
}();

// exp(x) for x <= 0, in place, and exactly 0 below `cutoff`, whose exp must be a normal number. The
// vectors advance in step, since one alone is a chain too long for the processor to overlap.
template <int N, class V> SIMD_INLINE void exp_above(V (&x)[N], Element<V> cutoff) {
    using T = Element<V>;
    constexpr int DEGREE = is_single<V> ? 6 : 12;
    // Adding this leaves the nearest whole number, biased as an exponent is, in the low bits.
    constexpr T rounder = is_single<V> ? 0x1.8p23 + 127 : 0x1.8p52 + 1023;
    constexpr T ln2_head = 0x1.62e4p-1, ln2_tail = 1.42860682030941723212e-6;
    V rest[N], series[N];
    UNROLLED(i, N) {
        const V kept = max(splat(cutoff), x[i]);
        const V rounded = fma(kept, splat(T(1.4426950408889634)), splat(rounder));
        const V power = rounded - rounder;
        rest[i] = fma(power, splat(-ln2_tail), fma(power, splat(-ln2_head), kept));
        x[i] = x[i] < cutoff ? V{} : (V)((Bits<V>)rounded << fraction_bits<T>);
        series[i] = splat(T(INVERSE_FACTORIALS[DEGREE]));
    }
    UNROLLED(n, DEGREE) UNROLLED(i, N)
        series[i] = fma(series[i], rest[i], splat(T(INVERSE_FACTORIALS[DEGREE - 1 - n])));
    UNROLLED(i, N) x[i] *= series[i];
}

template <class V> SIMD_INLINE V exp_above(V x, Element<V> cutoff) {
    V one[] = {x};
    exp_above(one, cutoff);
    return one[0];
}

// For positive normal numbers. With x = m 2^e, log m = 2 atanh((m - 1) / (m + 1)).
template <class V> SIMD_INLINE V log(V x) {
    using T = Element<V>;
    const Bits<V> power = ((Bits<V>)x - (Bits<V>)splat(T(0.7071067811865476))) >> fraction_bits<T>;
    const V mantissa = (V)((Bits<V>)x - (power << fraction_bits<T>));
    const V z = (mantissa - T(1)) / (mantissa + T(1));
    V series{};
#pragma GCC unroll 16
    for (int n = is_single<V> ? 9 : 21; n > 0; n -= 2) series = fma(series, z * z, splat(T(2) / n));
    // AVX2 cannot convert 64-bit integers, but small ones can be added to a float's low bits.
    constexpr T shifter = is_single<V> ? 0x1.8p23 : 0x1.8p52;
    return fma((V)(power + (Bits<V>)splat(shifter)) - shifter, splat(T(0.6931471805599453)),
               series * z);
}

template <int First, int Step, class V, int... I>
SIMD_INLINE V pick(V a, V b, std::integer_sequence<int, I...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, (First + Step * I)...);
#else
    return __builtin_shuffle(a, b, Bits<V>{(First + Step * I)...});
#endif
}

// Lanes First, First + Step, ... of `a` followed by `b`.
template <int First, int Step, class V> SIMD_INLINE V pick(V a, V b) {
    return pick<First, Step>(a, b, std::make_integer_sequence<int, lanes_of<V>>{});
}

template <int First, int Count, int N, class V> SIMD_INLINE V sum_tree(const V (&vectors)[N]) {
    if constexpr (First >= N) {
        return V{};
    } else if constexpr (Count == 1) {
        return vectors[First];
    } else {
        const V a = sum_tree<First, Count / 2>(vectors);
        const V b = sum_tree<First + Count / 2, Count / 2>(vectors);
        return pick<0, 2>(a, b) + pick<1, 2>(a, b);
    }
}

// The sum of each vector, at three operations apiece. Writes whole vectors to `sums`.
template <int First = 0, int N, class V>
SIMD_INLINE void sum_each(const V (&vectors)[N], Element<V>* sums) {
    store(sums + First, sum_tree<First, lanes_of<V>>(vectors));
    if constexpr (First + lanes_of<V> < N) sum_each<First + lanes_of<V>>(vectors, sums);
}

// The first `count` doubles at `from`, and `fill` in the other lanes.
SIMD_INLINE Vec<double> load_first(const double* from, ptrdiff_t count, double fill) {
    if (count >= lanes<double>) return load(from);
    Vec<double> v = splat(fill);
#if defined(__AVX512F__)
    return _mm512_mask_loadu_pd(v, count > 0 ? (1 << count) - 1 : 0, from);
#elif defined(__AVX2__)
    const auto wanted = Bits<Vec<double>>{0, 1, 2, 3} < count;
    return wanted ? _mm256_maskload_pd(from, (__m256i)wanted) : v;
#else
    if (count > 0) v[0] = *from;
    return v;
#endif
}

// Calls body(size, first) for blocks that cover 0..count; `size` is a compile-time constant.
template <int Most, class Body>
SIMD_INLINE void in_blocks(ptrdiff_t count, Body body, ptrdiff_t first = 0) {
    for (; first + Most <= count; first += Most) body(std::integral_constant<int, Most>{}, first);
    if constexpr (Most > 1) in_blocks<Most - 1>(count, body, first);
}

}  // namespace simd
