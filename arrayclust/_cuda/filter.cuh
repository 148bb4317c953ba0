// The filter: rounded points decide a comparison of distances, and float64 settles the close calls.
//
// A `frame` holds a scale and then an origin. A point x becomes p(x) = scale (x - origin), clamped
// to a box, and then x~, which is p(x) in float32 or half precision. Lengths here are in those
// units. A key is a squared Euclidean length, or the length itself under another norm.
//
// Let D be the true length of a pair (x, y), S = |x~ - y~|, and K its key as the filter finds it.
//  1. Rounding moves x by at most `own`. It moves y by at most `worst`, and by at most
//     unit |y| + floor, where |y| <= size + own + t if y is within t of x. Call the sum shift(t).
//  2. Clamping brings no points farther apart, so S <= D + shift(D).
//  3. If size + S < range, neither point was clamped, so D <= S + shift(S).
//  4. |K - key(S)| <= slip key(S) + drift; floats.cuh and halves.cuh each show why.
// Each function of Band chains 4 with 2 or 3. GUARD covers its own roundings, those of its
// argument, and the relative error of the float64 key. FLOOR, which is part of `own`, covers what a
// GPU flushes to zero, and underflow in the float64 key, since a scale is at most 2^400. As it is
// at least 2^-400, a key that overflows in float64 is out of range. So a verdict is that of the
// float64 key. A pair at exactly the limit is always a close call.
#include "common.cuh"

constexpr float GUARD = 1 + 0x1p-19f, FLOOR = 0x1p-48f;
// Points are clamped to this many times the range, in each column.
constexpr float CLAMP = 1.5f;

INLINE float endless() { return __uint_as_float(0x7f800000); }

// Within 2^-23 of the square root, with no branch.
INLINE float quick_root(float value) {
#ifdef __CUDA_ARCH__
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
#else
    return sqrtf(value);
#endif
}

// Column c of p(x), in float32.
INLINE float framed(double value, const double* frame, int c, float range) {
    return fminf(fmaxf(float((value - frame[1 + c]) * frame[0]), -CLAMP * range), CLAMP * range);
}

// What the keys from one point x say about true lengths.
struct Band {
    bool squared;
    float size, own, worst, unit, floor, slip, drift, range;

    INLINE float key_of(float length) const { return squared ? length * length : length; }
    INLINE float length_of(float key) const {
        return squared ? quick_root(fmaxf(key, 0)) : fmaxf(key, 0);
    }
    // A float64 key between the points as they were given, as a length.
    INLINE float length_of(double key, double scale) const {
        return length_of(float(key * (squared ? scale * scale : scale)));
    }
    INLINE float shift(float length) const {
        return (own + fminf(worst, unit * (size + own + length) + floor)) * GUARD;
    }

    // D <= length implies K <= most_key(length).
    INLINE float most_key(float length) const {
        return (key_of(length + shift(length)) * (1 + slip) + drift) * GUARD;
    }
    // K <= sure_key(length) implies D <= length.
    INLINE float sure_key(float length) const {
        length = fminf(length, range - size);
        float apart = length * (2 - GUARD) - shift(length);
        return apart > 0 ? key_of(apart) * (1 - slip) * (2 - GUARD) - drift * GUARD : -endless();
    }
    // K <= key implies D <= most_length(key). It takes slip <= 1/2.
    INLINE float most_length(float key) const {
        float apart = length_of((key + drift) * (1 + 2 * slip));
        return size + apart < range ? (apart + shift(apart)) * GUARD : endless();
    }
    // K >= key implies D >= least_length(key).
    INLINE float least_length(float key) const {
        float apart = length_of((key - drift) * (1 - slip));
        return apart * (2 - GUARD) - shift(apart);
    }
    // Only a point whose K is at most this can be as near as one whose K is `key`.
    INLINE float rival_key(float key) const { return most_key(most_length(key)); }
};

// Bit t says that keys[t] is at most `most`.
template <int COUNT> INLINE u32 at_most(const float* keys, float most) {
    u32 marks = 0;
#pragma unroll
    for (int t = 0; t < COUNT; ++t) marks |= u32(keys[t] <= most) << t;
    return marks;
}

template <class T> struct alignas(16) Four {
    T values[4];
};

// Each lane has rows of its own, so the loads are wide.
template <bool SCALED>
__device__ __noinline__ double square_between(Matrix X, i64 i, double factor, Matrix Y, i64 j) {
    double square = 0;
    auto add = [&](double x, double y) {
        if (SCALED) x *= factor;
        square += (x - y) * (x - y);
    };
    auto measure = [&](auto* x, auto* y) {
        auto four = [](auto* at) { return *reinterpret_cast<const Four<decltype(+*at)>*>(at); };
        int c = 0;
        if (X.columns % 4 == 0 && (reinterpret_cast<u64>(x) | reinterpret_cast<u64>(y)) % 16 == 0)
#pragma unroll 2
            for (; c < X.columns; c += 4) {
                auto xs = four(x + c);
                auto ys = four(y + c);
#pragma unroll
                for (int at = 0; at < 4; ++at) add(xs.values[at], ys.values[at]);
            }
#pragma unroll 2
        for (; c < X.columns; ++c) add(x[c], y[c]);
    };
    X.typed([&](auto* x) {
        Y.typed([&](auto* y) { measure(x + i * X.columns, y + j * X.columns); });
    });
    return square;
}

// The float64 square that settles a close call between two rows, with the bits that the CPU gives.
// The rows of X are first scaled by their `factors`, if there are any.
INLINE double exact_square(const Matrix& X, i64 i, const double* factors, const Matrix& Y, i64 j) {
    if (factors) return square_between<true>(X, i, factors[i], Y, j);
    return square_between<false>(X, i, 1, Y, j);
}

// Deals out the set bits of word(0), ..., word(count - 1) to the lanes of a warp, so that few lanes
// idle while close calls are settled. All lanes call settle(word's number, bit, is_real) together,
// in an order that repeats. A lane with no bit of its own gets another's. `count` is under 2^26.
template <class Word, class Settle> INLINE void deal_marks(int count, Word word, Settle settle) {
    __shared__ int queues[WARPS][2 * WARP];
    int* queue = queues[threadIdx.x / WARP];
    int next = 0, length = 0;
    for (u32 bits = 0;;) {
        while (length < WARP) {
            u32 holders = __ballot_sync(ALL_LANES, bits != 0);
            int mark = (next - WARP + lane()) * 32 + __ffs(bits) - 1;
            if (bits) queue[length + lanes_before(holders)] = mark;
            bits &= bits - 1, length += __popc(holders);
            if (holders) continue;
            if (next >= count) break;
            if (next + lane() < count) bits = word(next + lane());
            next += WARP;
        }
        if (!length) return;
        int taken = lesser(length, WARP);
        length -= taken;
        __syncwarp();
        int mark = queue[length + lesser(lane(), taken - 1)];
        __syncwarp();
        settle(mark / 32, mark % 32, lane() < taken);
    }
}
