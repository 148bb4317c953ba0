// Counts the bits that two bitmaps share.
#pragma once
#include "core/simd.hpp"

// `n_words` is a multiple of 8. The bytes of a tally hold the bits of 31 vectors.
SIMD_INLINE uint64_t count_common(const uint64_t* a, const uint64_t* b, std::ptrdiff_t n_words) {
#if defined(__AVX2__)
    using Words = simd::Vec<uint64_t>;
    using Native = simd::Vec<long long>;
    Words bits_in_nibble;
    for (int i = 0; i < simd::lanes<uint64_t>; ++i)
        bits_in_nibble[i] = i % 2 ? 0x0403030203020201 : 0x0302020102010100;
    Words total = {};
    for (std::ptrdiff_t i = 0; i < n_words;) {
        const std::ptrdiff_t most = i + 31 * simd::lanes<uint64_t>;
        Words tally = {};
        for (; i < n_words && i < most; i += simd::lanes<uint64_t>) {
            const Words both = simd::load(a + i) & simd::load(b + i);
            const Words low = both & 0x0f0f0f0f0f0f0f0f, high = both >> 4 & 0x0f0f0f0f0f0f0f0f;
            tally += (Words)SIMD_X86(shuffle_epi8)((Native)bits_in_nibble, (Native)low) +
                     (Words)SIMD_X86(shuffle_epi8)((Native)bits_in_nibble, (Native)high);
        }
        total += (Words)SIMD_X86(sad_epu8)((Native)tally, Native{});
    }
    return simd::sum(total);
#elif defined(__aarch64__)
    uint64x2_t total = {};
    for (std::ptrdiff_t i = 0; i < n_words; i += 8) {
        uint8x16_t tally = {};
        for (int j = 0; j < 8; j += 2)
            tally += vcntq_u8((uint8x16_t)(simd::load(a + i + j) & simd::load(b + i + j)));
        total = vpadalq_u32(total, vpaddlq_u16(vpaddlq_u8(tally)));
    }
    return vaddvq_u64(total);
#else
    uint64_t total = 0;
    for (std::ptrdiff_t i = 0; i < n_words; ++i) total += __builtin_popcountll(a[i] & b[i]);
    return total;
#endif
}
