// Moments about each component's own origin. A thread owns a few sums, over every n_parts-th row.
#include "common.cuh"

constexpr int SIDE = 4;

struct Shares {
    const double* table;
    const double* weights;
    int count;

    INLINE double operator()(i64 row, int component) const {
        return table[row * count + component] * or_one(weights, row);
    }
};

// sums[part][component][column] gets the sums of r, r g and r g^2.
KERNEL column_moments(Matrix X, Shares shares, Matrix about, int n_parts, double* sums) {
    i64 cell = thread_number() / X.columns, part = cell / shares.count;
    if (part >= n_parts) return;
    int component = int(cell % shares.count), column = int(thread_number() % X.columns);
    double origin = about(component, column), count = 0, sum = 0, square = 0;
#pragma unroll 4
    for (i64 row = part; row < X.rows; row += n_parts) {
        double share = shares(row, component), gap = X(row, column) - origin;
        if (share != 0) count += share, sum += share * gap, square = fma(share * gap, gap, square);
    }
    double* out = sums + 3 * thread_number();
    out[0] = count, out[1] = sum, out[2] = square;
}

// sums[part][component][patch] gets the sums of r g g' in a square patch, SIDE on a side. The
// patch starts at the two columns that `corners` lists.
KERNEL cross_moments(Matrix X, Shares shares, Matrix about, const int* corners, int n_patches,
                     int n_parts, double* sums) {
    i64 cell = thread_number() / n_patches, part = cell / shares.count;
    if (part >= n_parts) return;
    int component = int(cell % shares.count), columns[2 * SIDE];
    double origins[2 * SIDE], products[SIDE * SIDE] = {};
#pragma unroll
    for (int i = 0; i < 2 * SIDE; ++i) {
        int corner = corners[thread_number() % n_patches * 2 + i / SIDE];
        columns[i] = lesser(corner + i % SIDE, X.columns - 1);
        origins[i] = about(component, columns[i]);
    }
    for (i64 row = part; row < X.rows; row += n_parts) {
        double share = shares(row, component), gaps[2 * SIDE];
        if (share == 0) continue;
#pragma unroll
        for (int i = 0; i < 2 * SIDE; ++i) gaps[i] = X(row, columns[i]) - origins[i];
#pragma unroll
        for (int i = 0; i < SIDE * SIDE; ++i)
            products[i] = fma(share * gaps[i / SIDE], gaps[SIDE + i % SIDE], products[i]);
    }
#pragma unroll
    for (int i = 0; i < SIDE * SIDE; ++i) sums[thread_number() * SIDE * SIDE + i] = products[i];
}
