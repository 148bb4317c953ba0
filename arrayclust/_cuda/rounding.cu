// Makes the points of the filter. A row of X is first scaled by its factor, if there are any.
#include "floats.cuh"
#include "halves.cuh"

INLINE double scaled(const Matrix& X, const double* factors, i64 row, int c) {
    return factors ? X(row, c) * factors[row] : X(row, c);
}

// The rows of X, or those that `order` lists.
KERNEL to_floats(Matrix X, const double* factors, const i64* order, const double* frame,
                 i64 n_values, float* values) {
    i64 at = thread_number();
    if (at >= n_values) return;
    i64 row = at / TILE / X.columns * TILE + at % TILE;
    int c = int(at / TILE % X.columns);
    if (row >= X.rows) return void(values[at] = PADDING);
    values[at] = framed(scaled(X, factors, order ? order[row] : row, c), frame, c, FLOAT_RANGE);
}

// Rounds `value` to a normal half or zero, and returns that half's bits.
INLINE u32 round_to_half(float& value) {
    u32 bits = fabsf(value) < LEAST_HALF ? 0 : (__float_as_uint(value) + 0x1000) & ~0x1fffu;
    value = __uint_as_float(bits);
    return bits ? (bits >> 16 & 0x8000) | (((bits & 0x7fffffff) >> 13) - (112 << 10)) : 0;
}

// Four threads to a row, and the grid covers the padding.
KERNEL to_halves(Matrix X, const double* factors, const double* frame, u16* values, float* squares,
                 float* residuals, u32* worst) {
    Halves layout = {};
    layout.columns = X.columns;
    i64 row = thread_number() / 4;
    int part = threadIdx.x % 4;
    uint2* out = reinterpret_cast<uint2*>(values) + layout.quarter_at(row, part);
    float square = 0, lost = 0;
    for (int step = 0; step < layout.steps(); ++step) {
        u32 bits[4] = {};
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            int c = step * STEP + part * 4 + i;
            if (row >= X.rows || c >= X.columns) continue;
            float given = framed(scaled(X, factors, row, c), frame, c, HALF_RANGE), kept = given;
            bits[i] = round_to_half(kept);
            square = fmaf(kept, kept, square);
            lost = fmaf(given - kept, given - kept, lost);
        }
        out[step * STEP_STRIDE] = {bits[0] | bits[1] << 16, bits[2] | bits[3] << 16};
    }
    for (int gap = 1; gap < 4; gap *= 2) {
        square += __shfl_xor_sync(ALL_LANES, square, gap);
        lost += __shfl_xor_sync(ALL_LANES, lost, gap);
    }
    // The extra terms are for the sum of `lost`, and for the way through float32.
    float residual = quick_root(lost) * (1 + 0x1p-9f) + quick_root(square) * 0x1p-23f + FLOOR;
    u32 greatest = warp_max(__float_as_uint(residual), 4);
    if (lane() == 0) atomicMax(worst, greatest);
    if (part) return;
    // A point at the origin must not score zero, which could carry no mark.
    squares[row] = row < X.rows ? square + 0x1p-60f : PADDED_SQUARE;
    residuals[row] = residual;
}
