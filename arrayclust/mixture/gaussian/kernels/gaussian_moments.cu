// Moments about each component's own origin. A thread owns a few sums, over every n_parts-th row.
#include "gaussian_precision.cuh"

// How many components or rows a thread has in hand, and the side of its patch of a matrix.
constexpr int GROUP = 8;
constexpr int SIDE = 4;
// How many rows a thread adds up before its sums join the float64 ones.
constexpr i64 RUN = SINGLE ? 256 : 1 << 30;

// For each part, the sums of r, then of r g, then of r g^2 or r g g'. Parts are the last axis.
struct Sums {
    double* values;
    int n_parts;

    INLINE void add(i64 cell, i64 part, double value) const {
        values[cell * n_parts + part] += value;
    }
};

// A thread has one column of a GROUP of components. The counts are a further column, of ones.
KERNEL column_moments(Matrix X, const real* resp, Matrix about, Sums sums) {
    int k = int(about.rows), d = X.columns, n_groups = (k + GROUP - 1) / GROUP;
    i64 part = thread_number() / (d + 1) / n_groups;
    if (part >= sums.n_parts) return;
    int first = int(thread_number() / (d + 1) % n_groups) * GROUP;
    int column = int(thread_number() % (d + 1)), read = lesser(column, d - 1);
    real origins[GROUP];
#pragma unroll
    for (int g = 0; g < GROUP; ++g)
        origins[g] = column < d ? entry(about, lesser(first + g, k - 1), column) : 0;
    for (i64 row = part; row < X.rows;) {
        real firsts[GROUP] = {}, seconds[GROUP] = {};
#pragma unroll 4
        for (i64 stop = lesser(X.rows, row + RUN * sums.n_parts); row < stop; row += sums.n_parts) {
            real x = entry(X, row, read);
#pragma unroll
            for (int g = 0; g < GROUP; ++g) {
                real gap = (column < d ? x : 1) - origins[g];
                real term = resp[row * k + lesser(first + g, k - 1)] * gap;
                firsts[g] += term, seconds[g] = fma(term, gap, seconds[g]);
            }
        }
#pragma unroll
        for (int g = 0; g < GROUP; ++g) {
            if (first + g >= k) break;
            i64 cell = column < d ? k + i64(first + g) * d + column : first + g;
            sums.add(cell, part, firsts[g]);
            if (column < d) sums.add(cell + i64(k) * d, part, seconds[g]);
        }
    }
}

// A thread has one patch of one component's lower triangle. It skips zero responsibilities.
KERNEL cross_moments(Matrix X, const real* resp, Matrix about, int n_patches, Sums sums) {
    int k = int(about.rows), d = X.columns;
    i64 part = thread_number() / n_patches / k;
    if (part >= sums.n_parts) return;
    int component = int(thread_number() / n_patches % k), top = 0;
    int left = int(thread_number() % n_patches) * SIDE, columns[2 * SIDE];
    while (left > top) top += SIDE, left -= top;
    real origins[2 * SIDE];
#pragma unroll
    for (int i = 0; i < 2 * SIDE; ++i) {
        columns[i] = lesser((i < SIDE ? top : left) + i % SIDE, d - 1);
        origins[i] = entry(about, component, columns[i]);
    }
    for (i64 start = part; start < X.rows;) {
        real products[SIDE][SIDE] = {}, firsts[SIDE] = {}, count = 0;
        i64 stop = lesser(X.rows, start + RUN * sums.n_parts);
        for (; start < stop; start += GROUP * sums.n_parts) {
            real own[GROUP], gaps[2 * SIDE];
#pragma unroll
            for (int g = 0; g < GROUP; ++g) {
                i64 row = start + g * sums.n_parts;
                own[g] = row < X.rows ? resp[row * k + component] : 0;
            }
#pragma unroll
            for (int g = 0; g < GROUP; ++g) {
                if (own[g] == 0) continue;
                count += own[g];
#pragma unroll
                for (int i = 0; i < 2 * SIDE; ++i)
                    gaps[i] = entry(X, start + g * sums.n_parts, columns[i]) - origins[i];
#pragma unroll
                for (int i = 0; i < SIDE; ++i) {
                    real term = own[g] * gaps[i];
                    firsts[i] += term;
#pragma unroll
                    for (int j = 0; j < SIDE; ++j)
                        products[i][j] = fma(term, gaps[SIDE + j], products[i][j]);
                }
            }
        }
        if (!top) sums.add(component, part, count);
        i64 line = k + i64(component) * d, matrix = k + (k + i64(component) * d) * d;
#pragma unroll
        for (int cell = 0; cell < SIDE * SIDE; ++cell) {
            i64 i = top + cell / SIDE, j = left + cell % SIDE;
            real product = products[cell / SIDE][cell % SIDE];
            if (i >= d || j > i) continue;
            sums.add(matrix + i * d + j, part, product);
            if (j < i) sums.add(matrix + j * d + i, part, product);
            else sums.add(line + i, part, firsts[cell / SIDE]);
        }
    }
}
