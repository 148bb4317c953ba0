// The filter in half precision, from products on the tensor cores. It serves wide Euclidean rows.
#include "filter.cuh"

constexpr int STEP = 16;  // columns in one product
constexpr int SLOTS = 4;  // a warp takes SLOTS x 8 sources at once
constexpr int PASS = 64, PLACES = 16;  // and PASS targets, of which a lane scores PLACES
constexpr int STEP_STRIDE = 4 * PASS;  // in quarters of a step
constexpr float HALF_RANGE = 32768, LEAST_HALF = 0x1p-14f;
// The square of the points that pad to whole blocks. No limit reaches them.
constexpr float PADDED_SQUARE = 3e38f, MOST_KEY = 0x1p110f;

// `values` is indexed [row / PASS][step][row % PASS][STEP], so that a warp's loads are contiguous.
// `residuals` bound how far rounding moved each point, and `worst` has the bits of the greatest.
struct Halves {
    const u16* values;
    const float* squares;
    const float* residuals;
    const u32* worst;
    const double* frame;
    int rows;
    int columns;

    INLINE int steps() const { return (columns + STEP - 1) / STEP; }
    INLINE int passes() const { return (rows + PASS - 1) / PASS; }
    INLINE i64 quarter_at(i64 row, int part) const {
        return (row / PASS * steps() * PASS + row % PASS) * 4 + part;
    }
    INLINE const uint2* quarter(i64 row) const {
        return reinterpret_cast<const uint2*>(values) + quarter_at(row, lane() % 4);
    }

    // K = |x~|^2 - 2 score, where a score is x~.y~ - |y~|^2 / 2. Tensor cores multiply exactly. They
    // add four or more products at once, truncating each term and the sum to no fewer than 24 bits
    // of the largest. So a score loses under 1.25 d 2^-23 M, where M = |x~| |y~| + |y~|^2 / 2
    // bounds every partial sum. The squares, summed in float32, add d / 8. The 48 is for a last,
    // partial step, for a mark in a score's last four bits, and for going between scores and keys.
    // Since |y~| <= |x~| + S, 2 M <= 4 |x~|^2 + 5 S^2.
    INLINE Band band(i64 row, const Halves& targets) const {
        float square = squares[row], share = (1.4f * columns + 48) * 0x1p-23f;
        return {true, quick_root(square), residuals[row], __uint_as_float(*targets.worst),
                0x1.1p-11f, 2 * LEAST_HALF * quick_root(float(columns)), 5 * share,
                4 * share * square + 0x1p-56f, HALF_RANGE};
    }
    INLINE static float key_of(float square, float score) { return fmaf(-2, score, square); }
    INLINE float score_of(i64 row, float key) const {
        return 0.5f * (squares[row] - fminf(key, MOST_KEY));
    }
};

// sums[0..1] += upper rows x targets and sums[2..3] += lower rows x targets. Lane 4 g + t holds a
// quarter of row g of each operand, and gets the products of row g with targets 2 t and 2 t + 1.
#ifdef __CUDA_ARCH__
INLINE void multiply_add(float* sums, uint2 upper, uint2 lower, uint2 targets) {
#if __CUDA_ARCH__ >= 800
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(targets.x),
                   "r"(targets.y));
#elif __CUDA_ARCH__ >= 750
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};\n"
                 "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(targets.x),
                   "r"(targets.y));
#else
#error "arrayclust needs a GPU of compute capability 7.5 or later"
#endif
}
#endif

// The target that a score stands for, in the lane that holds quarter `part` of its source.
INLINE int target_at(int pass, int place, int part = lane() % 4) {
    return pass * PASS + place / 2 * 8 + part * 2 + place % 2;
}

// Which of its warp's sources a lane has in a slot.
INLINE int source_at(int slot) { return slot * 8 + lane() / 4; }

// The sources of a warp that takes consecutive ones. The span's last stands in for any past it.
INLINE void take_sources(Span span, int* rows) {
#pragma unroll
    for (int slot = 0; slot < SLOTS; ++slot)
        rows[slot] = int(lesser(span.item() - lane() + source_at(slot), span.stop - 1));
}

// Calls visit(slot, pass, scores) with the first COUNT of a lane's scores for each of its `rows`.
// The nearer a target, the higher its score. The rows of blocks in the grid take turns at the
// passes. The whole warp takes part.
template <int COUNT = PLACES, class Visit>
INLINE void sweep(const Halves& X, const int* rows, const Halves& targets, Visit visit) {
    int steps = X.steps();
    for (int pass = blockIdx.y; pass < targets.passes(); pass += gridDim.y) {
        float sums[SLOTS / 2][COUNT / 2][4];
        const float* squares = targets.squares + target_at(pass, 0);
#pragma unroll
        for (int place = 0; place < COUNT; ++place) {
            float start = -0.5f * squares[target_at(0, place, 0)];
#pragma unroll
            for (int slot = 0; slot < SLOTS; ++slot)
                sums[slot / 2][place / 2][slot % 2 * 2 + place % 2] = start;
        }
        const uint2 *own[SLOTS], *theirs = targets.quarter(i64(pass) * PASS + lane() / 4);
#pragma unroll
        for (int slot = 0; slot < SLOTS; ++slot) own[slot] = X.quarter(rows[slot]);
#pragma unroll 1  // a second step in flight would spill registers
        for (int step = 0; step < steps; ++step, theirs += STEP_STRIDE) {
            uint2 x[SLOTS], y[COUNT / 2];
#pragma unroll
            for (int slot = 0; slot < SLOTS; ++slot) x[slot] = *own[slot], own[slot] += STEP_STRIDE;
#pragma unroll
            for (int group = 0; group < COUNT / 2; ++group) y[group] = theirs[group * WARP];
#pragma unroll
            for (int slot = 0; slot < SLOTS; slot += 2)
#pragma unroll
                for (int group = 0; group < COUNT / 2; ++group)
                    multiply_add(sums[slot / 2][group], x[slot], x[slot + 1], y[group]);
        }
#pragma unroll
        for (int slot = 0; slot < SLOTS; ++slot) {
            float scores[COUNT];
#pragma unroll
            for (int place = 0; place < COUNT; ++place)
                scores[place] = sums[slot / 2][place / 2][slot % 2 * 2 + place % 2];
            visit(slot, pass, scores);
        }
    }
}

// Bit `place` says that its score reaches the bar.
template <int COUNT = PLACES> INLINE u32 reaching(const float* scores, float bar) {
    u32 marks = 0;
#pragma unroll
    for (int place = 0; place < COUNT; ++place) marks |= u32(scores[place] >= bar) << place;
    return marks;
}
