// Counts the bits of 32-bit words. Counts are kept by the byte, and added up at the end.
#pragma once
#include "distances/quantized.hpp"

namespace bits {
using Words = simd::Vec<int32_t>;

// A byte can hold the counts of so many words.
constexpr int MOST_WORDS = 31;

// In each byte, the number of bits that are set. The upper four must not be.
SIMD_INLINE Words count_nibbles(Words nibbles) {
#if defined(__aarch64__)
    return (Words)vcntq_u8((uint8x16_t)nibbles);
#elif defined(__AVX2__)
    using Raw = simd::Vec<long long>;
    Raw counts;  // of the numbers from 0 to 15
    for (int l = 0; l < simd::lanes<long long>; ++l) counts[l] = l % 2 ? 0x0403030203020201 : 0x0302020102010100;
    return (Words)SIMD_X86(shuffle_epi8)(counts, (Raw)nibbles);
#else
    nibbles -= nibbles >> 1 & 0x05050505;
    return (nibbles & 0x03030303) + (nibbles >> 2 & 0x03030303);
#endif
}

// In each byte, the number of bits that are set in both.
SIMD_INLINE Words count_common(Words x, Words y) {
#if defined(__aarch64__)
    return (Words)vcntq_u8((uint8x16_t)(x & y));
#else
    Words low = y & 0x0f0f0f0f, high = y >> 4 & 0x0f0f0f0f;
#ifdef SIMD_X86  // each side's shifts and masks serve several pairs, unless the compiler regroups them
    asm("" : "+v"(low), "+v"(high));
#endif
    return count_nibbles(x & low) + count_nibbles(x >> 4 & high);
#endif
}

// The sum of the bytes of each word.
SIMD_INLINE Words add_bytes(Words counts) {
#if defined(__AVX2__)
    using Raw = simd::Vec<long long>;
    const Words halves = (Words)SIMD_X86(maddubs_epi16)((Raw)counts, (Raw)simd::splat(0x01010101));
#else
    const Words halves = (counts & 0x00ff00ff) + (counts >> 8 & 0x00ff00ff);
#endif
    return quantization::add_products(Words{}, halves, simd::splat(0x10001));
}

}  // namespace bits
