// The lightest edges of each source. An edge weighs the greatest of its length and its ends' cores.
#include "bvh.cuh"
#include "heap.cuh"

// A rounded key that the lightest edges are within. A search meets many edges that it later drops,
// and this one spares measuring those. It borrows the empty heap, for the bits of rounded keys.
template <class Excludes>
INLINE float rounded_bound(const Search& search, const Heap& heap, double core,
                           const double* target_cores, Excludes excludes) {
    auto rounded = [&](double weight) {
        if (!is_less(0, weight)) return 0.0f;
        double key = search.tree.measure.key_above(weight);
        return search.band.key_of(search.band.length_of(key, *search.tree.floats.frame));
    };
    float own = rounded(core), worst = endless();
    search.run(
        worst, [&](i64, float near) { return fmaxf(own, near) < worst; },
        [&](i64 j, float key) {
            key = fmaxf(fmaxf(key, own), rounded(target_cores[j]));
            if (key >= worst || excludes(j)) return;
            replace_greatest(heap, from_bits(__float_as_uint(key)), 0);
            // An empty slot would be the greatest.
            if (!*heap.partners) worst = __uint_as_float(u32(bits_of(*heap.weights)));
        });
    for (int slot = 0; slot < heap.size; ++slot) heap.set(slot, infinity(), -1);
    return search.band.rival_key(worst);
}

// Adds to the heaps. The sources' cores and labels go by row, and all else by position.
KERNEL collect(Turn turn, Bvh tree, const double* target_cores, const int* target_labels,
               const double* node_rows, Heaps heaps, Sorted sources, const double* cores,
               const int* labels) {
    i64 i = turn.item();
    if (i >= turn.stop) return;
    Heap heap = heaps.of(i, blockIdx.y);
    Search search(tree, sources, i);
    double core = cores[sources.rows[i]], worst;
    int label = labels[sources.rows[i]];
    auto excludes = [&](i64 j) { return target_labels[j] == label; };
    float bound = endless();
    if (tree.boxes) bound = rounded_bound(search, heap, core, target_cores, excludes);
    Limit limit;
    auto tighten = [&] {
        limit = search.limit(tree.measure.key_above(worst = *heap.weights));
        limit.most = fminf(limit.most, bound);
    };
    tighten();
    search.run(
        turn, limit.most,
        [&](i64 node, float near) {
            double least = core;
            if (near > limit.sure)
                least = larger(core, tree.measure.distance(search.exact(NEAREST, node)));
            return is_less(least, worst) || heap.precedes(least, whole(node_rows[node]), 0);
        },
        [&](i64 j, float) {
            double weight = larger(core, target_cores[j]);
            u32 row = u32(tree.rows[j]);
            if (excludes(j) || !heap.precedes(weight, row, 0)) return;
            weight = larger(weight, tree.measure.distance(search.exact(j)));
            if (!heap.precedes(weight, row, 0)) return;
            replace_greatest(heap, weight, row);
            if (is_less(*heap.weights, worst)) tighten();
        });
}

// Merges each source's heaps into the first, and empties that into its row of the results.
KERNEL sort_heaps(Heaps heaps, const i64* rows, int* partners, double* weights) {
    i64 i = thread_number(), n = heaps.n_sources;
    if (i >= n) return;
    Heap heap = heaps.of(i, 0);
    for (i64 at = heaps.size * n + i; at < heaps.n_parts * n * heaps.size; at += n)
        if (heap.precedes(heaps.weights[at], heaps.partners[at], 0))
            replace_greatest(heap, heaps.weights[at], heaps.partners[at]);
    while (heap.size--) {
        i64 at = (rows ? rows[i] : i) * heaps.size + heap.size;
        partners[at] = int(*heap.partners), weights[at] = *heap.weights;
        replace_greatest(heap, heap.weights[heap.size * n], heap.partners[heap.size * n]);
    }
}
