// k-means++. A block takes a chunk of `chunk` rows, and each warp leaves a partial sum.
#include "tiles.cuh"

// For up to TILE candidates: gains[warp][t] is how much candidate t would lower the mass of the
// warp's rows, and bit t of improves[row] says that it is nearer than the row's nearest seed.
KERNEL try_candidates(Matrix X, const double* factors, const double* weights, int chunk,
                      const double* closest, Tiles candidates, u16* improves, double* gains) {
    double saved[TILE] = {};
    i64 start = i64(blockIdx.x) * chunk, stop = lesser(start + chunk, X.rows);
    for (i64 row = start + threadIdx.x; row < stop; row += THREADS) {
        double factor = or_one(factors, row), weight = or_one(weights, row), now = closest[row];
        double squares[TILE] = {};
        SquaredDistance()([&](int c) { return X(row, c) * factor; }, candidates, 0, squares);
        u32 nearer = 0;
#pragma unroll
        for (int t = 0; t < TILE; ++t)
            if (squares[t] < now) saved[t] += (now - squares[t]) * weight, nearer |= 1u << t;
        improves[row] = u16(nearer);
    }
#pragma unroll
    for (int t = 0; t < TILE; ++t) {
        double total = warp_sum(saved[t]);
        if (lane() == 0) gains[warp_number() * TILE + t] = total;
    }
}

// Adds `seed`, if there is one, and sums each chunk's mass. Given `improves`, it measures only the
// rows that have bit `tried_as` set.
KERNEL add_seed(Matrix X, const double* factors, const double* weights, int chunk, double* closest,
                const double* seed, bool is_first, const u16* improves, int tried_as,
                double* masses) {
    double mass = 0;
    i64 start = i64(blockIdx.x) * chunk, stop = lesser(start + chunk, X.rows);
    for (i64 row = start + threadIdx.x; row < stop; row += THREADS) {
        double now = closest[row];
        if (seed && (!improves || improves[row] >> tried_as & 1)) {
            double factor = or_one(factors, row), square = 0;
            for (int c = 0; c < X.columns; ++c) {
                double gap = X(row, c) * factor - seed[c];
                square += gap * gap;
            }
            closest[row] = now = is_first ? square : lesser(now, square);
        }
        mass += now * or_one(weights, row);
    }
    mass = block_sum(mass);
    if (threadIdx.x == 0) masses[blockIdx.x] = mass;
}

// Copies out the masses of the rows in the chosen chunks, one block to each.
KERNEL chunk_masses(i64 n_rows, const double* weights, int chunk, const double* closest,
                    const i64* chosen, double* masses) {
    for (int i = threadIdx.x; i < chunk; i += THREADS) {
        i64 row = chosen[blockIdx.x] * chunk + i;
        double mass = row < n_rows ? closest[row] * or_one(weights, row) : 0;
        masses[i64(blockIdx.x) * chunk + i] = mass;
    }
}
