// What checking and preparing points needs of a run of values.
#pragma once
#include <cmath>

#include "simd.hpp"

namespace preparation {

using V = simd::Vec<double>;
constexpr int LANES = simd::lanes<double>;

// Magnitudes are ordered as their bits are, with NaN above infinity.
template <class T> static double largest_of(const T* values, ptrdiff_t count) {
    using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    constexpr Bits UNSIGNED = std::make_unsigned_t<Bits>(-1) >> 1;
    Bits most = 0, bits;
    for (ptrdiff_t j = 0; j < count; ++j) {
        std::memcpy(&bits, values + j, sizeof bits);
        most = (bits & UNSIGNED) > most ? bits & UNSIGNED : most;
    }
    T largest;
    std::memcpy(&largest, &most, sizeof largest);
    return largest;
}

// Eight running sums on every instruction set, so that all builds round alike.
template <bool SQUARED, class T> SIMD_INLINE double add_up(const T* values, ptrdiff_t count) {
    V parts[8 / LANES] = {};
    double total = 0;
    ptrdiff_t j = 0;
    if (count >= 8) {
        for (; j + 8 <= count; j += 8)
            for (int v = 0; v < 8 / LANES; ++v) {
                V x = simd::load_as<double>(values + j + v * LANES);
                parts[v] += SQUARED ? x * x : x;
            }
        double p[8];
        std::memcpy(p, parts, sizeof p);
        total = ((p[0] + p[1]) + (p[2] + p[3])) + ((p[4] + p[5]) + (p[6] + p[7]));
    }
    for (; j < count; ++j) total += SQUARED ? double(values[j]) * values[j] : values[j];
    return total;
}

template <class T> static double square_of(const T* row, ptrdiff_t d) { return add_up<true>(row, d); }
static inline double sum_of(const double* row, ptrdiff_t d) { return add_up<false>(row, d); }

struct Survey { double least, greatest, finite, asymmetry; };

// Takes in rows `i0` to `i1` and columns `j0` to `j1` and, if `square`, their mirror image.
template <class T>
static void survey_tile(const T* matrix, ptrdiff_t width, bool square, ptrdiff_t i0, ptrdiff_t i1,
                        ptrdiff_t j0, ptrdiff_t j1, Survey& found) {
    V least = simd::splat(found.least), greatest = simd::splat(found.greatest);
    V finite = simd::splat(found.finite), asymmetry = simd::splat(found.asymmetry);
    auto note = [&](V a, V b) __attribute__((always_inline)) {
        V low = simd::min(a, b), high = simd::max(a, b);
        least = simd::min(a + b == a + b ? low : -HUGE_VAL, least);
        greatest = simd::max(high, greatest);
        finite = simd::max(high < HUGE_VAL ? high : 0.0, finite);
        asymmetry = simd::max(high - low, asymmetry);
    };
    for (ptrdiff_t i = i0; i < i1; ++i) {
        const T *row = matrix + i * width, *column = square ? matrix + i : row;
        const ptrdiff_t down = square ? width : 1;
        ptrdiff_t j = j0;
        for (; j + LANES <= j1; j += LANES) {
            typename simd::Pack<T, LANES>::type mirrored;
#pragma GCC unroll 8
            for (int k = 0; k < LANES; ++k) mirrored[k] = column[(j + k) * down];
            note(simd::load_as<double>(row + j), __builtin_convertvector(mirrored, V));
        }
        for (; j < j1; ++j) note(simd::splat<double>(row[j]), simd::splat<double>(column[j * down]));
    }
    found = {simd::least(least), simd::greatest(greatest), simd::greatest(finite),
             simd::greatest(asymmetry)};
}

}  // namespace preparation
