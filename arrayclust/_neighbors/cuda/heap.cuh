// The `size` least (weight, partner) pairs so far, greatest first. Slots are `stride` apart, so
// that the threads of a warp share cache lines. As unsigned, an empty slot's -1 is the greatest.
#include "common.cuh"

struct Heap {
    double* weights;
    u32* partners;
    i64 stride;
    int size;

    INLINE bool precedes(double weight, u32 partner, int slot) const {
        double held = weights[slot * stride];
        if (is_less(held, weight)) return false;
        return is_less(weight, held) || partner < partners[slot * stride];
    }
    INLINE void set(int slot, double weight, u32 partner) const {
        weights[slot * stride] = weight, partners[slot * stride] = partner;
    }
};

__device__ __noinline__ void replace_greatest(Heap heap, double weight, u32 partner) {
    int slot = 0;
    for (int child; (child = 2 * slot + 1) < heap.size; slot = child) {
        i64 at = child * heap.stride;
        if (child + 1 < heap.size && heap.precedes(heap.weights[at], heap.partners[at], child + 1))
            ++child, at += heap.stride;
        if (!heap.precedes(weight, partner, child)) break;
        heap.set(slot, heap.weights[at], heap.partners[at]);
    }
    heap.set(slot, weight, partner);
}

// They are indexed [part][slot][source].
struct Heaps {
    double* weights;
    u32* partners;
    i64 n_sources;
    int size;
    int n_parts;

    INLINE Heap of(i64 source, int part) const {
        i64 first = i64(part) * size * n_sources + source;
        return {weights + first, partners + first, n_sources, size};
    }
};
