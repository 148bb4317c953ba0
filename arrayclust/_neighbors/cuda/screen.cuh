// What the filter makes of all pairs from a strip of wide Euclidean sources to the targets.
#include "halves.cuh"

// A row of bits for each source. A pass takes four u16, one from each lane that scored the source.
struct Marks {
    u16* bits;
    i64 start;
    i64 stop;
    int n_words;

    INLINE u32* words(i64 source) const {
        return reinterpret_cast<u32*>(bits) + (source - start) * n_words;
    }
    // For a kernel whose warps take consecutive sources.
    INLINE void set(int slot, int pass, u32 places) const {
        i64 row = thread_number() - lane() + source_at(slot);
        if (start + row < stop) bits[row * 2 * n_words + pass * 4 + lane() % 4] = u16(places);
    }
    INLINE static int target(int word, int bit) {
        return target_at(word / 2, bit % PLACES, word % 2 * 2 + bit / PLACES);
    }
};

// Adds up how many marks a launch leaves to float64. The whole warp takes part.
INLINE void tally(u32 count, u64* total) {
    count = warp_sum(count);
    if (count && lane() == 0) atomicAdd(total, u64(count));
}

// Many close calls are settled in several launches. Each takes every `count`-th warp's work, since
// the work may be bunched.
struct Share {
    int number;
    int count;

    INLINE i64 warp() const { return warp_number() * count + number; }
};
