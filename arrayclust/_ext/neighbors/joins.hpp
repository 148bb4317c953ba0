// Inner kernels of the approximate search: 16-bit tiles between scattered rows, and shared lists.
// A key is half a squared distance, in steps of the quantizer.
#pragma once
#include <limits>
#include <thread>

#include "distances/quantized.hpp"

namespace joins {
using namespace quantization;

// A tile is ROWS sources by one panel. Its hits are bits, row by row, in so many words.
constexpr int ROWS = 8, LANES = lanes<int32_t>, HIT_WORDS = (ROWS * LANES + 63) / 64;

// Lays LANES rows of `d` words out one to a lane.
static void pack(const int32_t* const* rows, ptrdiff_t d, int32_t* panel) {
    if (d < LANES) {
        for (ptrdiff_t c = 0; c < d; ++c)
            for (int l = 0; l < LANES; ++l) panel[c * LANES + l] = rows[l][c];
        return;
    }
    for (ptrdiff_t start = 0; start < d; start += LANES) {
        const ptrdiff_t c = std::min(start, d - LANES);
        Ints square[LANES];
        UNROLLED(l, LANES) square[l] = load(rows[l] + c);
        transpose(square);
        UNROLLED(l, LANES) store(panel + (c + l) * LANES, square[l]);
    }
}

// Of consecutive sources or targets: their words, |q(x)|^2 / 2, and the greatest keys of use to them.
struct Side {
    const int32_t* const* words;
    const int32_t* halves;
    const float* limits;
};

struct Tile {
    float keys[ROWS * LANES];
    uint64_t for_sources[HIT_WORDS], for_targets[HIT_WORDS];
};

SIMD_INLINE void fill_tile(Side sources, Side targets, const int32_t* panel, ptrdiff_t d, Tile& tile) {
    Ints sums[ROWS] = {};
    const int32_t* rows[ROWS];
    UNROLLED(r, ROWS) rows[r] = sources.words[r];
    for (ptrdiff_t c = 0; c < d; ++c) {
        const Ints y = load(panel + c * LANES);
        UNROLLED(r, ROWS) sums[r] = add_products(sums[r], splat(rows[r][c]), y);
    }
    const Ints halves = load(targets.halves);
    const Floats limits = load(targets.limits);
    UNROLLED(w, HIT_WORDS) tile.for_sources[w] = tile.for_targets[w] = 0;
    UNROLLED(r, ROWS) {
        const Floats keys = __builtin_convertvector(halves + sources.halves[r] - sums[r], Floats);
        store(tile.keys + r * LANES, keys);
        tile.for_sources[r * LANES / 64] |= uint64_t(at_most(keys, splat(sources.limits[r]))) << r * LANES % 64;
        tile.for_targets[r * LANES / 64] |= uint64_t(at_most(keys, limits)) << r * LANES % 64;
    }
}

SIMD_INLINE void fetch(const void* place, ptrdiff_t n_bytes) {
    for (ptrdiff_t at = 0; at < n_bytes; at += 64) __builtin_prefetch((const char*)place + at, 0, 2);
    asm volatile("");  // gcc drops calls to functions that only prefetch
}

// The key of two rows from their differences, in float32 if both are.
static float exact_key(const Matrix& a, ptrdiff_t i, const Matrix& b, ptrdiff_t j, double scale) {
    return a.with_row(i, [&](auto* x, double) {
        return b.with_row(j, [&](auto* y, double) {
            using T = decltype(*x - *y);
            const T factor = std::min<double>(scale, std::numeric_limits<T>::max());
            Vec<T> totals[2] = {};
            ptrdiff_t c = 0;
            for (; c + 2 * lanes<T> <= a.n_columns; c += 2 * lanes<T>)
                UNROLLED(v, 2) {
                    const ptrdiff_t at = c + v * lanes<T>;
                    const Vec<T> gap = (load_as<T>(x + at) - load_as<T>(y + at)) * factor;
                    totals[v] = fma(gap, gap, totals[v]);
                }
            double total = sum(totals[0] + totals[1]);
            for (; c < a.n_columns; ++c) total += std::pow((x[c] - y[c]) * factor, 2);
            return float(std::min(total / 2, 1e38));
        });
    });
}

// An entry of a list is a key's bits, a row, and a last bit that is set while the entry is new.
// With the exponent raised, entries are normal doubles that order by key and then by row, and all
// come after the lock.
constexpr uint64_t LOCKED = uint64_t(1) << 52, RAISED = 2 * LOCKED;
constexpr uint64_t UNUSED = (uint64_t(0x7f800000) << 32 | 0xfffffffe) + RAISED;

SIMD_INLINE uint64_t entry_of(float key, int32_t row) {
    uint32_t bits;
    std::memcpy(&bits, &key, 4);
    return (uint64_t(bits) << 32 | uint64_t(row) << 1 | 1) + RAISED;
}

SIMD_INLINE int32_t row_of(uint64_t entry) { return entry == UNUSED ? -1 : uint32_t(entry) >> 1; }

// A list is a lock and then its entries, in a multiple of 8 `slots`. Its last key only falls, so a
// thread may read it at any time.
SIMD_INLINE float last_key(const uint64_t* list, ptrdiff_t slots) {
    const uint32_t bits = (__atomic_load_n(list + slots - 1, __ATOMIC_RELAXED) - RAISED) >> 32;
    float key;
    std::memcpy(&key, &bits, 4);
    return key;
}

// Without the lock this may miss an entry that another thread is moving, but it invents none.
SIMD_INLINE bool is_listed(const uint64_t* list, ptrdiff_t slots, uint64_t entry) {
    decltype(Doubles{} == 0) equal{};
    for (ptrdiff_t at = 0; at < slots; at += lanes<double>)
        equal |= (Doubles)(load(list + at) | 1) == (Doubles)splat(entry);
    return at_most(Doubles{}, (Doubles)equal) != (1u << lanes<double>) - 1;  // true reads as NaN
}

// Puts the entry in its place, unless it is there already. The last one drops out.
SIMD_INLINE void insert(uint64_t* list, ptrdiff_t slots, uint64_t entry) {
    if (is_listed(list, slots, entry)) return;
    while (__atomic_exchange_n(list, LOCKED, __ATOMIC_ACQUIRE)) std::this_thread::yield();
    const Doubles added = is_listed(list, slots, entry) ? (Doubles)splat(UNUSED) : (Doubles)splat(entry);
    Doubles before{};
    for (ptrdiff_t at = 0; at < slots; at += lanes<double>) {
        const Doubles listed = (Doubles)load(list + at);
        store(list + at, (Vec<uint64_t>)max(pick<lanes<double> - 1, 1>(before, listed), min(listed, added)));
        before = listed;
    }
    __atomic_store_n(list, 0, __ATOMIC_RELEASE);
}

}  // namespace joins
