// Builds the tree of bvh.cuh.
#include "floats.cuh"

constexpr int MAX_COLUMNS = 16;

// Each row's place on a Hilbert curve through `cube` (the least values, then the side). Rows
// outside it are clamped. The construction is Skilling's, "Programming the Hilbert curve" (2004).
// A place has up to 128 bits. `high` takes the upper 64, and may be null for one or two columns.
KERNEL curve_places(Matrix X, const double* cube, u64* low, u64* high) {
    i64 row = thread_number();
    if (row >= X.rows) return;
    int d = X.columns, bits = lesser(128 / d, 31);
    u32 cell[MAX_COLUMNS], top = 1u << (bits - 1);
    for (int c = 0; c < d; ++c) {
        double share = (X(row, c) - cube[c]) / cube[d];
        cell[c] = u32(fmin(fmax(share * (2.0 * top), 0.0), 2.0 * top - 1));
    }
    // Each level reflects or swaps the axes of the levels below it.
    u64 upper = 0, lower = 0;
    for (u32 bit = top; bit; bit /= 2)
        for (int c = 0; c < d; ++c) {
            bool is_set = cell[c] & bit;
            // The bits are a Gray code, and their running parity is its number.
            upper = upper << 1 | lower >> 63, lower = lower << 1 | ((lower & 1) ^ is_set);
            u32 change = is_set ? bit - 1 : (cell[0] ^ cell[c]) & (bit - 1);
            cell[0] ^= change;
            if (!is_set) cell[c] ^= change;
        }
    low[row] = lower;
    if (high) high[row] = upper;
}

// From values by position to values by row.
KERNEL scatter(i64 n_points, const i64* rows, const double* values, double* by_row) {
    i64 i = thread_number();
    if (i < n_points) by_row[rows[i]] = values[i];
}

// One thread to each leaf and column. Leaves past the last tile are neutral.
KERNEL reduce_leaves(Tiles values, int depth, Reduction reduce, double* nodes) {
    i64 tile = thread_number() / values.columns, n_leaves = i64(1) << depth;
    if (tile >= n_leaves) return;
    double total = reduce.neutral();
    for (i64 at = tile * TILE; at < lesser((tile + 1) * TILE, values.rows); ++at)
        total = reduce(total, values.point(at)(int(thread_number() % values.columns)));
    nodes[n_leaves * values.columns + thread_number()] = total;
}

// The boxes in float32, as pairs. Node 0 stands for nothing.
KERNEL round_boxes(i64 count, int columns, const double* lower, const double* upper,
                   const double* frame, float* boxes) {
    i64 at = thread_number();
    if (at < columns || at >= count) return;
    boxes[2 * at] = framed(lower[at], frame, int(at % columns), FLOAT_RANGE);
    boxes[2 * at + 1] = framed(upper[at], frame, int(at % columns), FLOAT_RANGE);
}

// Fills the nodes from `first` up to `done` out of the level that starts at node `done`.
KERNEL reduce_levels(i64 first, i64 done, int columns, Reduction reduce, double* nodes) {
    i64 node = first + thread_number() / columns, column = thread_number() % columns, width = 1;
    if (node >= done) return;
    while (node * width < done) width *= 2;
    double total = reduce.neutral();
    for (i64 below = node * width; below < (node + 1) * width; ++below)
        total = reduce(total, nodes[below * columns + column]);
    nodes[node * columns + column] = total;
}
