// The lightest edges of each source. An edge weighs the greatest of its length and its ends' cores.
#include "bvh.cuh"
#include "heap.cuh"

// Adds to the heaps. The sources' cores and labels go by row, and all else by position.
KERNEL collect(Turn turn, Bvh tree, const double* target_cores, const int* target_labels,
               const double* node_rows, Heaps heaps, Sorted sources, const double* cores,
               const int* labels) {
    i64 i = turn.item();
    if (i >= turn.stop) return;
    Heap heap = heaps.of(i, blockIdx.y);
    Search search(tree, sources, i);
    double core = cores[sources.rows[i]], worst = *heap.weights;
    int label = labels[sources.rows[i]];
    Limit limit = search.limit(tree.measure.key_above(worst));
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
            if (target_labels[j] == label || !heap.precedes(weight, row, 0)) return;
            weight = larger(weight, tree.measure.distance(search.exact(j)));
            if (!heap.precedes(weight, row, 0)) return;
            replace_greatest(heap, weight, row);
            if (is_less(*heap.weights, worst))
                limit = search.limit(tree.measure.key_above(worst = *heap.weights));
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
