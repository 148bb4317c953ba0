// Searches within a `radius`, which is a key. Arrays go by position in the tree, except for
// results, which go by row. Those named for nodes hold a summary of each node.
#include "bvh.cuh"
#include "union_find.cuh"

KERNEL count_within(Turn turn, Bvh tree, double radius, double enough, const double* weights,
                    double* counts) {
    i64 i = turn.item();
    if (i >= turn.stop) return;
    Search search(tree, tree.points(), i);
    Limit limit = search.limit(radius);
    // Points without weights are counted in an integer.
    double weight = 0;
    i64 count = 0, needed = i64(-floor(-lesser(enough, 0x1p40)));
    turn.restore(weight, count);
    auto is_short = [&] { return count < needed && is_less(weight, enough); };
    search.run(
        turn, limit.most,
        [&](i64 node, float near) { return is_short() && search.reaches(limit, node, near); },
        [&](i64 j, float key) {
            if (!is_short() || !search.covers(limit, j, key)) return;
            if (weights) weight += weights[j];
            else ++count;
        });
    turn.save(weight, count);
    counts[tree.rows[i]] = lesser(weight + double(count), enough);
}

// A node is tight if it is no wider than the radius. Its points are then all neighbors.
KERNEL find_tight_nodes(Bvh tree, double radius, bool* tight) {
    i64 node = thread_number();
    if (node >= i64(2) << tree.depth) return;
    double key = 0;
    for (i64 at = node * tree.tiles.columns; node && at < (node + 1) * tree.tiles.columns; ++at)
        key = tree.measure.extend(key, tree.upper[at] - tree.lower[at]);
    tight[node] = node && key <= radius;
}

// `members` holds each member's own position, and infinity for the other points; `node_firsts` is
// its minimum.
KERNEL join_tight_nodes(Bvh tree, const bool* tight, const double* members,
                        const double* node_firsts, int* parents) {
    i64 i = thread_number(), parent = i;
    if (i >= tree.tiles.rows) return;
    if (is_less(members[i], infinity()))
        for (i64 node = tree.leaf(i); tight[node]; node /= 2) parent = i64(node_firsts[node]);
    parents[i] = int(parent);
}

// Each member joins its earlier neighbors, and passes over tight nodes that it has joined already.
KERNEL join_neighbors(Turn turn, Bvh tree, double radius, const bool* tight, const double* members,
                      const double* node_firsts, int* parents) {
    i64 i = turn.item();
    if (i >= turn.stop || !is_less(members[i], infinity())) return;
    Search search(tree, tree.points(), i);
    Limit limit = search.limit(radius);
    double own = members[i];
    int root = find_root(parents, int(i));
    search.run(
        turn, limit.most,
        [&](i64 node, float near) {
            if (!is_less(node_firsts[node], own)) return false;
            if (!search.reaches(limit, node, near)) return false;
            if (!tight || !tight[node]) return true;
            root = find_root(parents, root);
            return find_root(parents, whole(node_firsts[node])) != root;
        },
        [&](i64 j, float key) {
            if (!is_less(members[j], own) || __ldca(parents + j) == root) return;
            if (!search.covers(limit, j, key)) return;
            unite(parents, root, int(j));
            root = find_root(parents, root);
        });
}

// `roots` goes by row, as `is_member` does, and is -1 for the other rows.
KERNEL find_first_rows(i64 n_points, const i64* rows, const bool* is_member, int* parents,
                       int* first_rows, int* roots) {
    i64 i = thread_number();
    if (i >= n_points) return;
    int row = int(rows ? rows[i] : i), root = is_member[row] ? find_root(parents, int(i)) : -1;
    roots[row] = root;
    if (root >= 0) lower_to(first_rows + root, row);
}

// A point with no label has infinity. With `keep`, the queries are the tree's points, and those
// that have a label keep it.
KERNEL lowest_label(Turn turn, Bvh tree, double radius, const double* labels,
                    const double* node_labels, Sorted queries, bool keep, i64* found) {
    i64 i = turn.item();
    if (i >= turn.stop) return;
    double lowest = keep ? labels[i] : infinity();
    if (lowest == infinity()) {
        Search search(tree, queries, i);
        Limit limit = search.limit(radius);
        turn.restore(lowest);
        search.run(
            turn, limit.most,
            [&](i64 node, float near) {
                return is_less(node_labels[node], lowest) && search.reaches(limit, node, near);
            },
            [&](i64 j, float key) {
                if (is_less(labels[j], lowest) && search.covers(limit, j, key)) lowest = labels[j];
            });
        turn.save(lowest);
    }
    found[queries.rows[i]] = lowest < infinity() ? i64(lowest) : -1;
}
