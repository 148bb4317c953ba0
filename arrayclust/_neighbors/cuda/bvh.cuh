// A linear bounding volume hierarchy (Lauterbach et al., "Fast BVH construction on GPUs", 2009):
// points in the order of a Hilbert curve, and a binary tree over their tiles.
//
// The root is node 1, the children of node v are 2 v and 2 v + 1, and tile t is node 2^depth + t.
// Wide data has no boxes and keeps its order. A search then meets every tile, in step with the
// other threads.
//
// Searches read the float32 points and boxes of the filter, and the float64 ones for close calls.
// Under a metric that is no norm there are no floats. All rounded keys are then 0, and close calls.
#include "norms.cuh"

// Points, and the row that each one came from.
struct Sorted {
    Tiles tiles;
    Floats floats;
    const i64* rows;
};

// `boxes` holds the rounded pairs of `lower` and `upper`. Rounding is monotonic, so those bound the
// rounded points, and in either precision the keys to a box bound the keys to its points.
struct Bvh {
    Measure measure;
    Tiles tiles;
    Floats floats;
    const i64* rows;
    int depth;
    const double* lower;
    const double* upper;
    const float* boxes;

    INLINE i64 leaf(i64 position) const { return (i64(1) << depth) + position / TILE; }
    INLINE Sorted points() const { return {tiles, floats, rows}; }
};

struct alignas(8) Interval {
    float low, high;
};

// The float64 key from x to the nearest or farthest point of a box, or else to the point `lower`.
// It is a call, which keeps it out of the searches' loops.
enum Target { NEAREST, FARTHEST, POINT };
__device__ __noinline__ double exact_key(int formula, int columns, Point x, Target target,
                                         const double* lower, const double* upper) {
    double key = 0;
#pragma unroll 2
    for (int c = 0; c < columns; ++c) {
        double gap;
        if (target == POINT) gap = fabs(x(c) - Point{lower}(c));
        else if (target == FARTHEST) gap = greater(x(c) - lower[c], upper[c] - x(c));
        else gap = greater(greater(lower[c] - x(c), x(c) - upper[c]), 0.0);
        key = Measure{formula}.extend(key, gap);
    }
    return key;
}

// A float64 key. A rounded key up to `sure` is within it, and one beyond `most` is not.
struct Limit {
    double key;
    float sure, most;

    // Of a rounded key that is not beyond `most`.
    template <class Exact> INLINE bool covers(float rounded, Exact exact) const {
        return rounded <= sure || !is_less(key, exact());
    }
};

// One thread's view of the tree, from the point that it searches for.
struct Search {
    const Bvh& tree;
    Point x;
    const float* rounded;
    Band band;

    INLINE Search(const Bvh& tree, const Sorted& queries, i64 i)
        : tree(tree), x(queries.tiles.point(i)), rounded(nullptr), band{false, 0, endless()} {
        if (!tree.floats.values) return;
        rounded = queries.floats.point(i);
        with_norm(tree.measure, [&](auto norm) { band = tree.floats.band(norm, rounded); });
    }

    INLINE Limit limit(double key) const {
        float length = rounded ? band.length_of(key, *tree.floats.frame) : 0;
        return {key, band.sure_key(length), band.most_key(length)};
    }

    template <class Gap> INLINE float box_key(i64 node, Gap gap) const {
        auto* box = reinterpret_cast<const Interval*>(tree.boxes) + node * tree.tiles.columns;
        float key = 0;
        with_norm(tree.measure, [&](auto norm) {
#pragma unroll 2
            for (int c = 0; c < tree.tiles.columns; ++c)
                key = norm(key, gap(rounded[c * TILE], box[c]));
        });
        return key;
    }
    INLINE float nearest(i64 node) const {
        return box_key(node, [](float x, Interval box) {
            return fmaxf(fmaxf(box.low - x, x - box.high), 0);
        });
    }
    INLINE float farthest(i64 node) const {
        if (!tree.boxes) return endless();
        return box_key(node, [](float x, Interval box) {
            return fmaxf(x - box.low, box.high - x);
        });
    }

    INLINE double exact(Target target, i64 node) const {
        if (!tree.boxes) return target == NEAREST ? 0 : infinity();
        int d = tree.tiles.columns;
        const double *lower = tree.lower + node * d, *upper = tree.upper + node * d;
        return exact_key(tree.measure.formula, d, x, target, lower, upper);
    }
    INLINE double exact(i64 position) const {
        const Measure& m = tree.measure;
        Point y = tree.tiles.point(position);
        if (m.formula <= CHEBYSHEV)
            return exact_key(m.formula, tree.tiles.columns, x, POINT, y.first, nullptr);
        return plain_distance(m.formula, m.constant, m.table, tree.tiles.columns, x, y);
    }

    // Whether the point, some of the node's box, or all of it is within the limit.
    INLINE bool covers(const Limit& limit, i64 position, float key) const {
        return limit.covers(key, [&] { return exact(position); });
    }
    INLINE bool reaches(const Limit& limit, i64 node, float near) const {
        return limit.covers(near, [&] { return exact(NEAREST, node); });
    }
    INLINE bool encloses(const Limit& limit, i64 node) const {
        float far = farthest(node);
        return far <= limit.most && limit.covers(far, [&] { return exact(FARTHEST, node); });
    }

    // Whether a node's second child is the nearer. Float32 cannot tell in a box too small for it.
    INLINE bool second_is_nearer(i64 node) const {
        float first = nearest(2 * node), second = nearest(2 * node + 1);
        if (first != second || farthest(node) > band.key_of(16 * band.own)) return second < first;
        return is_less(exact(NEAREST, 2 * node + 1), exact(NEAREST, 2 * node));
    }

    // Calls visit(position, rounded key) for the points of each tile that is reached, the nearer
    // child of a node first. enter(node, least rounded key) says whether to look into a node. Both
    // get only keys up to `most`, which they may lower. If the grid has several rows of blocks, a
    // power of two and at most 2^depth, each searches a subtree. Without boxes, the search covers
    // the turn's piece.
    template <class Enter, class Visit>
    INLINE void run(const Turn& turn, const float& most, Enter enter, Visit visit) const {
        int level = tree.depth + 1 - __ffs(gridDim.y), n_tiles = int(tree.tiles.count());
        // Counting `step` upwards walks the tree with no stack. The bits of `flips` swap children.
        int step = blockIdx.y << level, end = step + (1 << level), flips = 0;
        if (!tree.boxes)
            level = 0, step = int(turn.edge(n_tiles, 0)), end = int(turn.edge(n_tiles, 1));
        auto next_tile = [&]() {
            while (step < end) {
                int first = (step ^ flips) >> level << level;
                i64 node = ((i64(1) << tree.depth) + first) >> level;
                float near = tree.boxes ? nearest(node) : 0;
                bool entered = first < n_tiles && near <= most && enter(node, near);
                if (entered && level) {
                    --level;
                    flips = (flips & ~(1 << level)) | int(second_is_nearer(node)) << level;
                    continue;
                }
                step += 1 << level;
                if (tree.boxes) level = __ffs(step) - 1;
                if (entered) return first;
            }
            return -1;
        };
        // The lanes of a warp find their next tiles apart, and measure them together.
        for (int tile; (tile = next_tile()) >= 0;) {
            float keys[TILE] = {};
            if (rounded)
                with_norm(tree.measure, [&](auto norm) {
                    tree.floats.extend(norm, rounded, tile, 0, tree.tiles.columns, keys);
                });
            i64 first = i64(tile) * TILE;
            int count = int(lesser(tree.tiles.rows - first, i64(TILE)));
            u32 marks = at_most<TILE>(keys, most) & ((1 << count) - 1);
            for (; marks; marks &= marks - 1) {
                // Picking by index would move the keys out of registers.
                int at = __ffs(marks) - 1;
                float key = keys[0];
#pragma unroll
                for (int t = 1; t < TILE; ++t) key = t == at ? keys[t] : key;
                if (key <= most) visit(first + at, key);
            }
        }
    }
    template <class Enter, class Visit>
    INLINE void run(const float& most, Enter enter, Visit visit) const {
        run(Turn{0, 0, 0, 1, nullptr}, most, enter, visit);
    }
};
