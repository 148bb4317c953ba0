// A thread owns one component, and scores one tile of rows.
#include "gaussian_precision.cuh"

// How many rows and how many whitened columns a thread works on at once.
constexpr int TILE = 16;
constexpr int SIDE = 4;
// How many lanes share a row of scores.
constexpr int TEAM = 8;

// Rows, TILE at a time and column by column. The last row pads the last tile.
struct Rows {
    const real* values;
    i64 count;
    int columns;

    // Calls step(t, x) for each row t of a tile, with its value in column c.
    template <class Step> INLINE void across(i64 tile, int c, Step step) const {
        constexpr int LENGTH = WideLoad<real>::LENGTH;
        auto loads = reinterpret_cast<const WideLoad<real>*>(values + (tile * columns + c) * TILE);
#pragma unroll
        for (int t = 0; t < TILE; t += LENGTH) {
            WideLoad<real> loaded = loads[t / LENGTH];
#pragma unroll
            for (int i = 0; i < LENGTH; ++i) step(t + i, loaded.values[i]);
        }
    }
};

// Spans of rows are small enough for 32 bits. A wider division would take the float64 unit.
KERNEL lay_out(Matrix X, u32 n_values, real* values) {
    u32 at = u32(thread_number()), d = X.columns, row = at / TILE / d * TILE + at % TILE;
    if (at < n_values) values[at] = entry(X, lesser(i64(row), X.rows - 1), int(at / TILE % d));
}

// Component c gives row x the score offsets[c] - |(x - means[c]) factors[c] + biases[c]|^2 / 2.
// The biases make up for the rounding of the means. Components lie along the last axis, so that the
// lanes read neighbors. Factors are diagonals, or `n_triangles` upper triangles, whose rows and
// biases are padded to whole SIDEs.
struct Gaussians {
    const real* means;
    const real* factors;
    const real* biases;
    const real* offsets;
    int count;
    int n_triangles;
};

// add(tile, component, squares) gives the squared distances. In float32 they may overflow.
template <class Add>
INLINE void score_tile(const Rows& rows, const Gaussians& gaussians, real* scores, Add add) {
    i64 tile = u32(thread_number()) / u32(gaussians.count);
    if (tile * TILE >= rows.count) return;
    int component = int(thread_number() - tile * gaussians.count);
    real squares[TILE] = {}, offset = gaussians.offsets[component];
    add(tile, component, squares);
#pragma unroll
    for (int t = 0; t < TILE; ++t) {
        if constexpr (!SINGLE) squares[t] = real(fmin(double(squares[t]), 1e290));
        if (i64 row = tile * TILE + t; row < rows.count)
            scores[row * gaussians.count + component] = offset - real(0.5) * squares[t];
    }
}

KERNEL score_diagonal(Rows rows, Gaussians gaussians, real* scores) {
    score_tile(rows, gaussians, scores, [&](i64 tile, i64 at, real* squares) {
        for (int c = 0; c < rows.columns; ++c, at += gaussians.count) {
            real mean = gaussians.means[at], factor = gaussians.factors[at];
            real bias = gaussians.biases[at];
            rows.across(tile, c, [&](int t, real x) {
                real whitened = fma(x - mean, factor, bias);
                squares[t] = fma(whitened, whitened, squares[t]);
            });
        }
    });
}

KERNEL score_full(Rows rows, Gaussians gaussians, real* scores) {
    score_tile(rows, gaussians, scores, [&](i64 tile, int component, real* squares) {
        i64 count = gaussians.n_triangles, stride = (rows.columns + SIDE - 1) / SIDE * SIDE * count;
        for (int first = 0; first < rows.columns; first += SIDE) {
            const real* row = gaussians.factors + first * count + (count > 1 ? component : 0);
            const real* biases = gaussians.biases + i64(first) * gaussians.count + component;
            real whitened[SIDE][TILE], factors[SIDE];
#pragma unroll
            for (int i = 0; i < SIDE * TILE; ++i)
                whitened[i / TILE][i % TILE] = biases[i / TILE * gaussians.count];
            for (int c = 0; c < lesser(rows.columns, first + SIDE); ++c, row += stride) {
#pragma unroll
                for (int s = 0; s < SIDE; ++s) factors[s] = row[s * count];
                real mean = gaussians.means[i64(c) * gaussians.count + component];
                rows.across(tile, c, [&](int t, real x) {
#pragma unroll
                    for (int s = 0; s < SIDE; ++s)
                        whitened[s][t] = fma(x - mean, factors[s], whitened[s][t]);
                });
            }
#pragma unroll
            for (int i = 0; i < SIDE * TILE; ++i) {
                real value = whitened[i / TILE][i % TILE];
                squares[i % TILE] = fma(value, value, squares[i % TILE]);
            }
        }
    });
}

// Turns each row of scores into its posteriors, or into its argmax if `hard`, with zero for those
// below `least`. These and the log-likelihoods are multiplied by the weights.
KERNEL responsibilities(real* scores, i64 n_rows, int count, const real* weights, bool hard,
                        float least, i64* labels, real* likelihoods) {
    constexpr int STRIDE = WARP / TEAM;
    i64 row = warp_number() * STRIDE + lane() % STRIDE;
    int member = lane() / STRIDE, k = row < n_rows ? count : 0, label = count;
    real *own = scores + row * k, best = real(-infinity()), total = 0;
    for (int c = member; c < k; c += TEAM)
        if (own[c] > best) best = own[c], label = c;
    real top = warp_max(best, STRIDE);
    label = warp_min(best == top ? label : count, STRIDE);
    for (int c = member; c < k; c += TEAM) total += own[c] = hard ? c == label : exp(own[c] - top);
    total = warp_sum(total, STRIDE);
    if (!k) return;
    real weight = weights ? weights[row] : 1, scale = weight / total;
    for (int c = member; c < k; c += TEAM) own[c] = own[c] < least ? 0 : own[c] * scale;
    if (labels && !member) labels[row] = label;
    if (likelihoods && !member) likelihoods[row] = weight * (top + log(total));
}
