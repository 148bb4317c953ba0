// A round of Boruvka's method. Edges are ordered by (weight, low row, high row), so there is one
// tree, whatever the order of the threads. Arrays go by position, weights are keys, and a component
// is named by its root. `bounds` holds the bits of each component's lightest known edge.
#include "bvh.cuh"
#include "union_find.cuh"

// Edges of the last round that still leave their components give first bounds, and so do neighbors
// on the curve. A point with partner -1 has no edge at hand, and its weight is a floor under all.
KERNEL first_bounds(Bvh tree, const double* cores, const double* components, int* partners,
                    const double* weights, u64* bounds) {
    i64 i = thread_number();
    if (i >= tree.tiles.rows) return;
    if (partners[i] >= 0 && components[partners[i]] == components[i]) partners[i] = -1;
    if (partners[i] >= 0) lower_to(bounds + int(components[i]), bits_of(weights[i]));
    if (i + 1 == tree.tiles.rows || components[i] == components[i + 1]) return;
    Point x = tree.tiles.point(i), y = tree.tiles.point(i + 1);
    double key = exact_key(tree.measure.formula, tree.tiles.columns, x, POINT, y.first, nullptr);
    u64 weight = bits_of(greater(key, greater(cores[i], cores[i + 1])));
    lower_to(bounds + int(components[i]), weight);
    lower_to(bounds + int(components[i + 1]), weight);
}

// The least of each node's cores, rows and components, and the greatest of its components.
struct Summaries {
    const double* cores;
    const double* rows;
    const double* lowest;
    const double* highest;
};

// Finds each point's lightest edge out of its component, unless the component has a lighter one.
KERNEL find_edges(Span span, Bvh tree, const double* cores, const double* components,
                  Summaries nodes, u64* bounds, int* partners, double* weights) {
    i64 i = span.item();
    if (i >= span.stop || partners[i] >= 0) return;
    double own = components[i], core = cores[i], best = infinity();
    u64* bound = bounds + int(own);
    i64 partner = -1, partner_row = tree.tiles.rows;
    double limit = from_bits(peek(bound));
    if (weights[i] > limit) return;
    Search search(tree, tree.points(), i);
    Limit reach = search.limit(limit);
    auto is_own = [&](double component) { return bits_of(component) == bits_of(own); };
    // For one point, the order of equal edges is that of the rows at their other ends.
    auto improves = [&](double weight, i64 row) {
        if (is_less(limit, weight) || is_less(best, weight)) return false;
        return is_less(weight, best) || row < partner_row;
    };
    search.run(
        reach.most,
        [&](i64 node, float near) {
            if (is_own(nodes.lowest[node]) && is_own(nodes.highest[node])) return false;
            double least = larger(core, nodes.cores[node]);
            i64 row = whole(nodes.rows[node]);
            if (!improves(least, row)) return false;
            return near <= reach.sure || improves(larger(least, search.exact(NEAREST, node)), row);
        },
        [&](i64 j, float) {
            double weight = larger(core, cores[j]);
            if (is_own(components[j]) || !improves(weight, tree.rows[j])) return;
            if (!improves(weight = larger(weight, search.exact(j)), tree.rows[j])) return;
            best = weight, partner = j, partner_row = tree.rows[j];
            lower_to(bound, bits_of(best));
            reach = search.limit(limit = from_bits(peek(bound)));
        });
    // Beyond the limit, the search may have passed a lighter edge by.
    partners[i] = best <= limit ? int(partner) : -1;
    weights[i] = greater(weights[i], lesser(best, limit));
}

INLINE u64 ends_of(const Bvh& tree, i64 i, i64 j) {
    return u64(lesser(tree.rows[i], tree.rows[j])) << 32 | greater(tree.rows[i], tree.rows[j]);
}

KERNEL break_ties(Bvh tree, const double* components, const u64* bounds, const int* partners,
                  const double* weights, u64* least_ends) {
    i64 i = thread_number();
    if (i >= tree.tiles.rows || partners[i] < 0) return;
    if (bits_of(weights[i]) == bounds[int(components[i])])
        lower_to(least_ends + int(components[i]), ends_of(tree, i, partners[i]));
}

// Adds each component's lightest edge. If two chose the same one, only the first joins anything.
KERNEL add_edges(Bvh tree, const double* components, const u64* least_ends, const int* partners,
                 const double* weights, int* parents, int* n_edges, int* edge_ends,
                 double* edge_weights) {
    i64 i = thread_number();
    if (i >= tree.tiles.rows || partners[i] < 0) return;
    u64 ends = ends_of(tree, i, partners[i]);
    if (ends != least_ends[int(components[i])] || !unite(parents, int(i), partners[i])) return;
    i64 edge = atomicAdd(n_edges, 1);
    edge_ends[2 * edge] = int(ends >> 32), edge_ends[2 * edge + 1] = int(ends);
    edge_weights[edge] = weights[i];
}

KERNEL name_components(i64 n_points, int* parents, double* components) {
    i64 i = thread_number();
    if (i < n_points) components[i] = find_root(parents, int(i));
}
