// Vectors of the widest size that the compiler targets. Arithmetic, comparisons and `?:` come
// from the vector extensions of gcc and clang; this header adds what those lack.
#pragma once
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#if defined(__AVX__)
#include <immintrin.h>
#elif defined(__x86_64__)
#include <emmintrin.h>  // all that the baseline has, and far quicker to parse
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(__AVX512F__)
#define SIMD_BYTES 64
#define SIMD_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define SIMD_BYTES 32
#define SIMD_X86(name) _mm256_##name
#elif defined(__x86_64__)
#define SIMD_BYTES 16
#define SIMD_X86(name) _mm_##name
#else
#define SIMD_BYTES 16
#endif

#define SIMD_INLINE static inline __attribute__((always_inline))

namespace simd {

template <class T, int N> struct Pack { typedef T type __attribute__((vector_size(N * sizeof(T)))); };
template <class T> constexpr int lanes = SIMD_BYTES / sizeof(T);
template <class T> using Vec = typename Pack<T, lanes<T>>::type;
template <class V> using Element = std::decay_t<decltype(V{}[0])>;
template <class V> constexpr bool is_single = std::is_same_v<Element<V>, float>;

template <class T> SIMD_INLINE Vec<T> splat(T value) { return value - Vec<T>{}; }

// Under AVX2, gcc 12 would copy some vectors through the stack if this were a memcpy.
template <class T> SIMD_INLINE Vec<T> load(const T* from) {
    typedef T Unaligned __attribute__((vector_size(SIMD_BYTES), aligned(1), may_alias));
    return *(const Unaligned*)from;
}

// Loads one vector of T from elements of another type.
template <class T, class S> SIMD_INLINE Vec<T> load_as(const S* from) {
    typename Pack<S, lanes<T>>::type v;
    std::memcpy(&v, from, sizeof v);
#if defined(__AVX512F__)  // gcc 12 would convert the two halves one after the other
    if constexpr (std::is_same_v<S, float> && std::is_same_v<T, double>) return _mm512_cvtps_pd(v);
#elif defined(__AVX2__)
    if constexpr (std::is_same_v<S, float> && std::is_same_v<T, double>) return _mm256_cvtps_pd(v);
#elif defined(__aarch64__)  // or here, each lane
    if constexpr (std::is_same_v<S, float> && std::is_same_v<T, double>) return vcvt_f64_f32(v);
#endif
    return __builtin_convertvector(v, Vec<T>);
}

template <class V> SIMD_INLINE void store(Element<V>* to, V v) {
    typedef Element<V> Unaligned __attribute__((vector_size(sizeof v), aligned(1), may_alias));
    *(Unaligned*)to = v;
}

// As on x86, both give `b` when either argument is NaN.
template <class V> SIMD_INLINE V min(V a, V b) {
#ifdef SIMD_X86
    if constexpr (is_single<V>) return SIMD_X86(min_ps)(a, b);
    else if constexpr (std::is_same_v<Element<V>, double>) return SIMD_X86(min_pd)(a, b);
#endif
    return a < b ? a : b;
}

template <class V> SIMD_INLINE V max(V a, V b) {
#ifdef SIMD_X86
    if constexpr (is_single<V>) return SIMD_X86(max_ps)(a, b);
    else if constexpr (std::is_same_v<Element<V>, double>) return SIMD_X86(max_pd)(a, b);
#endif
    return a > b ? a : b;
}

template <class V> SIMD_INLINE V abs(V v) {
    using Bits = decltype(v < v);
    return (V)((Bits)v & ~(Bits)(-V{}));
}

// a * b + c, rounded once where the hardware can.
template <class V> SIMD_INLINE V fma(V a, V b, V c) {
#if defined(__FMA__)
    if constexpr (is_single<V>) return SIMD_X86(fmadd_ps)(a, b, c);
    else return SIMD_X86(fmadd_pd)(a, b, c);
#elif defined(__aarch64__)
    if constexpr (is_single<V>) return vfmaq_f32(c, a, b);
    else return vfmaq_f64(c, a, b);
#else
    return a * b + c;
#endif
}

template <class V> SIMD_INLINE V sqrt(V v) {
#ifdef SIMD_X86
    if constexpr (is_single<V>) return SIMD_X86(sqrt_ps)(v);
    else return SIMD_X86(sqrt_pd)(v);
#else
    for (int i = 0; i < lanes<Element<V>>; ++i) v[i] = __builtin_sqrt(v[i]);
    return v;
#endif
}

// Bit i is set where a[i] <= b[i]. For float and double.
template <class V> SIMD_INLINE unsigned at_most(V a, V b) {
#if defined(__AVX512F__)
    if constexpr (is_single<V>) return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
    else return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ);
#elif defined(SIMD_X86)
    if constexpr (is_single<V>) return SIMD_X86(movemask_ps)((V)(a <= b));
    else return SIMD_X86(movemask_pd)((V)(a <= b));
#elif defined(__aarch64__)
    if constexpr (is_single<V>) return vaddvq_u32(vcleq_f32(a, b) & uint32x4_t{1, 2, 4, 8});
    else return vaddvq_u64(vcleq_f64(a, b) & uint64x2_t{1, 2});
#else
    unsigned bits = 0;
    for (int i = 0; i < lanes<Element<V>>; ++i) bits |= unsigned(a[i] <= b[i]) << i;
    return bits;
#endif
}

// Combines the lanes by halves; `op` must take vectors of any length.
template <class V, class Op> SIMD_INLINE Element<V> fold(V v, Op op) {
    constexpr int count = sizeof(V) / sizeof(Element<V>);
    if constexpr (count == 2) {
        return op(v[0], v[1]);
    } else {
        typename Pack<Element<V>, count / 2>::type halves[2];
        std::memcpy(halves, &v, sizeof v);
        return fold(op(halves[0], halves[1]), op);
    }
}

template <class V> SIMD_INLINE Element<V> sum(V v) {
    return fold(v, [](auto a, auto b) { return a + b; });
}
// Where a lane is NaN, the result of these two depends on the instruction set.
template <class V> SIMD_INLINE Element<V> least(V v) {
#if defined(__aarch64__)
    if constexpr (std::is_same_v<V, Vec<float>>) return vminnmvq_f32(v);
    if constexpr (std::is_same_v<V, Vec<double>>) return vminnmvq_f64(v);
#endif
    return fold(v, [](auto a, auto b) { return a < b ? a : b; });
}
template <class V> SIMD_INLINE Element<V> greatest(V v) {
#if defined(__aarch64__)
    if constexpr (std::is_same_v<V, Vec<float>>) return vmaxnmvq_f32(v);
    if constexpr (std::is_same_v<V, Vec<double>>) return vmaxnmvq_f64(v);
#endif
    return fold(v, [](auto a, auto b) { return a > b ? a : b; });
}

}  // namespace simd
