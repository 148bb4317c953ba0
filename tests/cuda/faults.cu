// Kernels with a planted fault each, which `faulty` switches on. `out` holds THREADS ints.
#include "common.cuh"

KERNEL barrier_after_write(bool faulty, int* out) {
    __shared__ int staged[THREADS];
    staged[threadIdx.x] = threadIdx.x;
    if (!faulty) __syncthreads();
    out[threadIdx.x] = staged[THREADS - 1 - threadIdx.x];
}

KERNEL barrier_before_reuse(bool faulty, int* out) {
    __shared__ int staged[THREADS];
    for (int round = 0; round < 2; ++round) {
        staged[threadIdx.x] = round;
        __syncthreads();
        out[threadIdx.x] += staged[threadIdx.x ^ 1];
        if (!faulty) __syncthreads();
    }
}

KERNEL warp_barrier_across_warps(bool faulty, int* out) {
    __shared__ int staged[THREADS];
    staged[threadIdx.x] = 1;
    __syncwarp();
    out[threadIdx.x] = staged[threadIdx.x ^ (faulty ? WARP : 1)];
}

KERNEL peek_at_shared(bool faulty, int* out) {
    __shared__ int count;
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    atomicAdd(&count, 1);
    if (!faulty) __syncthreads();
    out[threadIdx.x] = peek(&count);
}

KERNEL unset_shared(bool faulty, int* out) {
    __shared__ int staged[THREADS];
    if (!faulty || threadIdx.x) staged[threadIdx.x] = out[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = staged[threadIdx.x ^ 1];
}

KERNEL write_past_end(bool faulty, int* out) { out[threadIdx.x + faulty] = 1; }

KERNEL read_before_start(bool faulty, int* out) {
    if (threadIdx.x == 0) out[1] = out[-int(faulty)];
}

KERNEL misaligned(bool faulty, int* out) {
    if (threadIdx.x) return;
    uint2* pairs = reinterpret_cast<uint2*>(out + faulty);
    pairs[1] = pairs[0];
}

KERNEL return_before_shuffle(bool faulty, int* out) {
    if (faulty && threadIdx.x > 100) return;
    out[threadIdx.x] = warp_sum(1);
}

KERNEL return_before_barrier(bool faulty, int* out) {
    if (faulty && threadIdx.x >= WARP) return;
    out[threadIdx.x] = int(block_sum(1));
}

KERNEL two_blocks_one_cell(bool faulty, int* out) {
    if (threadIdx.x == 0) out[faulty ? 0 : blockIdx.x] = 1;
}

KERNEL count_by_swapping(bool faulty, int* out) {
    for (int seen = 0, found; (found = atomicCAS(out, seen, seen + 1)) != seen && !faulty;)
        seen = found;
}

KERNEL last_one_wins(int* out) { *static_cast<volatile int*>(out) = threadIdx.x; }

KERNEL scaled(Matrix X, const int* offsets, float factor, i64 extra, double* out) {
    int i = threadIdx.x;
    if (i < X.rows) out[i] = X(i, X.columns - 1) * factor + offsets[i] + extra;
}

// Fault 1 is a float64 literal, 2 an array that is indexed by a value, and 3 a call.
__device__ __noinline__ float tenth(float x) { return x * 0.1; }

template <int FAULT> INLINE void sum_squares(const float* values, int count, double* out) {
    float sums[32] = {};
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
        float x = FAULT == 1 ? values[i] * 0.1 : FAULT == 3 ? tenth(values[i]) : values[i];
        float& sum = sums[FAULT == 2 ? int(x) % 32 : 0];
        sum = fmaf(x, x, sum);
    }
    *out += sums[0];
}

KERNEL lean_loop(const float* values, int count, double* out) {
    sum_squares<0>(values, count, out);
}
KERNEL float64_loop(const float* values, int count, double* out) {
    sum_squares<1>(values, count, out);
}
KERNEL spilled_loop(const float* values, int count, double* out) {
    sum_squares<2>(values, count, out);
}
KERNEL calling_loop(const float* values, int count, double* out) {
    sum_squares<3>(values, count, out);
}
