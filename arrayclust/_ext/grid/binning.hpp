// Inner kernels of the grid methods. Each sees a tile of rows as one flat run of values, beside
// per-column constants that are repeated to the same length and padded to whole vectors.
#pragma once
#include "core/simd.hpp"

namespace binning {

using Real = simd::Vec<double>;
constexpr int width = simd::lanes<double>;
using Whole = simd::Pack<int32_t, width>::type;

// The processor's own prefetcher loses the stream of rows among the random accesses to cells.
SIMD_INLINE void fetch_ahead(const void* place) {
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(place) + 4096));
}

template <class T> SIMD_INLINE Real load_some(const T* from, std::ptrdiff_t available) {
    if (available >= width) return simd::load_as<double>(from);
    T padded[width] = {};
    std::memcpy(padded, from, available * sizeof(T));
    return simd::load_as<double>(padded);
}

SIMD_INLINE Real to_real(Whole v) {
#if defined(__AVX2__)  // gcc 12 would convert the two halves one after the other
    return SIMD_X86(cvtepi32_pd)((simd::Pack<long long, width / 2>::type)v);
#else
    return __builtin_convertvector(v, Real);
#endif
}

// `poison` becomes NaN where a value is not finite.
template <class T>
void widen(const T* x, std::ptrdiff_t count, double* low, double* high, double* poison) {
    std::ptrdiff_t i = 0;
    for (; i + width <= count; i += width) {
        fetch_ahead(x + i);
        const Real v = simd::load_as<double>(x + i);
        simd::store(low + i, simd::min(v, simd::load(low + i)));
        simd::store(high + i, simd::max(v, simd::load(high + i)));
        simd::store(poison + i, simd::load(poison + i) + v * 0.0);
    }
    for (; i < count; ++i) {
        if (x[i] < low[i]) low[i] = x[i];
        if (x[i] > high[i]) high[i] = x[i];
        poison[i] += x[i] * 0.0;
    }
}

// Widens `low` and `high` by the values within the fences. Lists the others' `rows`, with repeats.
template <class T>
std::ptrdiff_t fence(const T* x, std::ptrdiff_t count, const double* lower, const double* upper,
                     double* low, double* high, const int32_t* rows, int32_t* beyond) {
    std::ptrdiff_t n_beyond = 0;
    for (std::ptrdiff_t i = 0; i < count; i += width) {
        fetch_ahead(x + i);
        const Real v = load_some(x + i, count - i);
        const Real first = simd::load(lower + i), last = simd::load(upper + i);
        const Real least = simd::load(low + i), most = simd::load(high + i);
        const auto within = (first <= v) & (v <= last);
        simd::store(low + i, within ? simd::min(v, least) : least);
        simd::store(high + i, within ? simd::max(v, most) : most);
        if (const unsigned out = ~(simd::at_most(first, v) & simd::at_most(v, last));
            out & ((1u << width) - 1)) {
            for (int lane = 0; lane < width; ++lane) {
                beyond[n_beyond] = rows[i + lane];
                n_beyond += (out >> lane & 1) & (i + lane < count);
            }
        }
    }
    return n_beyond;
}

// Guesses each value's interval by arithmetic, or -1 for a finite value out of bounds. A guess
// holds if farther than `slack` intervals from an edge; the places of the others go to `doubts`.
template <class T>
std::ptrdiff_t guess(const T* x, std::ptrdiff_t count, const double* low, const double* high,
                     const double* scale, const double* offset, double slack, int32_t* out,
                     int32_t* doubts, bool* outside) {
    const Real reach = simd::splat(0.5 - slack), ceiling = simd::splat(1e9);
    std::ptrdiff_t n_doubts = 0;
    for (std::ptrdiff_t i = 0; i < count; i += width) {
        fetch_ahead(x + i);
        const Real v = load_some(x + i, count - i), first = simd::load(low + i);
        Real position = (v - first) * simd::load(scale + i) + simd::load(offset + i);
        position = simd::min(simd::max(position, Real{}), ceiling);
        const Whole interval = __builtin_convertvector(position, Whole);
        simd::store(out + i, interval);
        const Real from_middle = position - to_real(interval) - 0.5;
        const Real last = simd::load(high + i);
        const unsigned within = simd::at_most(first, v) & simd::at_most(v, last);
        unsigned sure = within & simd::at_most(simd::abs(from_middle), reach);
        if (within != (1u << width) - 1) {
            const Real marked = ((first <= v) & (v <= last)) ? position : simd::splat(-1.0);
            simd::store(out + i, __builtin_convertvector(marked, Whole));
            sure |= ~within & simd::at_most(v * 0.0, Real{});
            *outside = true;
        }
        for (unsigned rest = ~sure & ((1u << width) - 1); rest; rest &= rest - 1) {
            doubts[n_doubts] = i + __builtin_ctz(rest);
            n_doubts += doubts[n_doubts] < count;
        }
    }
    return n_doubts;
}

// Both read a batch of keys before they write, so that no load waits to learn where a store goes.
constexpr int batch = 8;

inline void tally(const int32_t* keys, std::ptrdiff_t count, uint32_t* totals) {
    std::ptrdiff_t i = 0;
    for (; i + batch <= count; i += batch) {
        fetch_ahead(keys + i);
        std::ptrdiff_t held[batch];
        for (int j = 0; j < batch; ++j) held[j] = keys[i + j];
        for (int j = 0; j < batch; ++j) ++totals[held[j]];
    }
    for (; i < count; ++i) ++totals[keys[i]];
}

inline void look_up(int32_t* keys, std::ptrdiff_t count, const int32_t* table) {
    std::ptrdiff_t i = 0;
    for (; i + batch <= count; i += batch) {
        fetch_ahead(keys + i);
        int32_t held[batch];
        for (int j = 0; j < batch; ++j) held[j] = table[keys[i + j]];
        std::memcpy(keys + i, held, sizeof held);
    }
    for (; i < count; ++i) keys[i] = table[keys[i]];
}

}  // namespace binning
