// Compiled for each WIDTH, the number of terms, so that the sums stay in registers.
#include "bvh.cuh"

// sums[part][query's row] gets the terms of the query's neighbors in that part of the tree.
KERNEL sums_within(Span span, Bvh tree, double radius, const double* terms,
                   const double* node_terms, Sorted queries, double* sums) {
    i64 i = span.item();
    if (i >= span.stop) return;
    Search search(tree, queries, i);
    Limit limit = search.limit(radius);
    double totals[WIDTH] = {};
    auto add = [&](const double* values) {
#pragma unroll
        for (int c = 0; c < WIDTH; ++c) totals[c] += values[c];
    };
    search.run(
        limit.most,
        [&](i64 node, float near) {
            if (!search.reaches(limit, node, near)) return false;
            if (!search.encloses(limit, node)) return true;
            add(node_terms + node * WIDTH);
            return false;
        },
        [&](i64 j, float key) { if (search.covers(limit, j, key)) add(terms + j * WIDTH); });
#pragma unroll
    for (int c = 0; c < WIDTH; ++c)
        sums[(blockIdx.y * queries.tiles.rows + queries.rows[i]) * WIDTH + c] = totals[c];
}
