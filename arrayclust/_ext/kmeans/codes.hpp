// Codes of one byte a column, whose products bound the distances between quantized points from
// below. They run at twice the rate of 16-bit products, and may have far fewer columns.
//
// Let A be the identity or any matrix that lengthens no vector. It splits a quantized point q into
// a head y = Aq and a tail of length t = sqrt(|q|^2 - |y|^2), and q.q' <= y.y' + t t'. The head is
// rounded to s z, with bytes z and an error of length e. For any r > 0, by Cauchy and Schwarz,
//
//     q.q' <= s s' z.z' + slack slack',    where slack^2 = t^2 + r (|y| + e)^2 + e^2 / r.
//
// This is tightest if r is the usual e / |y|, and A holds the leading principal directions.
#pragma once
#include "distances/quantized.hpp"

namespace codes {
using namespace quantization;
using Shorts = Vec<uint16_t>;

// A panel holds PANEL points, one to a lane of each line. ROWS rows meet it at once.
constexpr int LANES = lanes<int32_t>, PANEL = 32, VECTORS = 2, ROWS = SIMD_BYTES == 64 ? 8 : SIMD_BYTES == 32 ? 6 : 4;
// A code is these floats, then chunks: each a word for its sums to start from, and its bytes.
enum { SCALE, SLACK, HALF_SQUARE, HEADER };
// Panels hold bytes plus this, since x86 multiplies unsigned by signed bytes. Two such products
// fit in 16 bits.
constexpr int MOST_BYTE = 90;
// Each half of a word has its own 16-bit sum over a chunk. The sum may wrap on the way, and is
// right in the end if neither factor is longer than this.
constexpr float MOST_LENGTH = 181;

struct Shape {
    ptrdiff_t n_chunks, chunk_words;  // chunk_words is a multiple of 4
    ptrdiff_t size() const { return HEADER + n_chunks * (1 + chunk_words); }
};

#if defined(__AVX512VNNI__)
SIMD_INLINE Ints add_byte_products(Ints total, Ints positive, Ints any) {
    asm("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(positive), "v"(any));
    return total;
}
SIMD_INLINE int32_t as_sums(int32_t low, int32_t high) { return low + high; }
SIMD_INLINE Ints join_halves(Ints sums) { return sums; }
#else
SIMD_INLINE Ints add_byte_products(Ints total, Ints positive, Ints any) {
#if defined(__AVX2__)
    // With intrinsics, gcc 12 takes all the products first, and spills the sums.
    Ints products;
    asm volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0" : "+x"(total), "=&x"(products) : "x"(positive), "x"(any));
    return total;
#else
    const auto high = [](Shorts v) { return (Shorts)((Vec<int16_t>)v >> 8); };
    const Shorts a = (Shorts)positive, b = (Shorts)any;
    return (Ints)((Shorts)total + (a & 255) * high(b << 8) + (a >> 8) * high(b));
#endif
}
SIMD_INLINE int32_t as_sums(int32_t low, int32_t high) { return (uint32_t(low) & 0xffff) | uint32_t(high) << 16; }
SIMD_INLINE Ints join_halves(Ints sums) { return add_products(Ints{}, sums, splat(0x10001)); }
#endif

// Adds to the sums the products of ROWS rows, from word `first` on, with VECTORS vectors of a panel.
template <Ints (*add)(Ints, Ints, Ints)>
SIMD_INLINE void multiply(const int32_t* const* rows, const int32_t* panel, ptrdiff_t first, ptrdiff_t count,
                          Ints (&sums)[ROWS][VECTORS]) {
    ptrdiff_t at = first;
    do {
        Ints lines[VECTORS];
#pragma GCC unroll 2
        for (int v = 0; v < VECTORS; ++v) lines[v] = load(panel + at * PANEL + v * LANES);
#pragma GCC unroll 8
        for (int r = 0; r < ROWS; ++r) {
            const Ints word = splat(rows[r][at]);
#pragma GCC unroll 2
            for (int v = 0; v < VECTORS; ++v) sums[r][v] = add(sums[r][v], lines[v], word);
        }
    } while (++at < first + count);
}

// The heads of ROWS quantized rows: `factor` times their products with panels of 16-bit directions.
static void project(const int32_t* const* rows, ptrdiff_t pairs, const int32_t* directions, ptrdiff_t width,
                    float factor, float* heads) {
    for (ptrdiff_t j = 0; j < width; j += VECTORS * LANES) {
        Ints sums[ROWS][VECTORS] = {};
        multiply<add_products>(rows, directions + j / PANEL * PANEL * pairs + j % PANEL, 0, pairs, sums);
#pragma GCC unroll 16
        for (int s = 0; s < ROWS * VECTORS; ++s)
            store(heads + s / VECTORS * width + j + s % VECTORS * LANES,
                  __builtin_convertvector(sums[s / VECTORS][s % VECTORS], Floats) * factor);
    }
}

// The code of a point with this head and this squared length.
static void encode(const float* head, double square, const Shape& shape, int32_t* code) {
    const ptrdiff_t columns = 4 * shape.chunk_words;
    const auto halves = [](auto v) {  // the sums over the low and the high halves of the words
        typename Pack<Element<decltype(v)>, 2>::type totals{};
        for (int l = 0; l < LANES; ++l) totals[l / 2 % 2] += v[l];
        return totals;
    };
    Floats peaks = splat(1e-3f);
    float longest = 1e-6f;
    double head_square = 0, error_square = 0;
    for (const float* chunk = head; chunk < head + shape.n_chunks * columns; chunk += columns) {
        Floats squares{};
        for (ptrdiff_t j = 0; j < columns; j += LANES) {
            const Floats y = load(chunk + j);
            squares = fma(y, y, squares), peaks = max(peaks, abs(y));
        }
        const auto both = halves(squares);
        longest = std::fmax(longest, std::fmax(both[0], both[1])), head_square += both[0] + both[1];
    }
    const float room = MOST_LENGTH - 0.5f * std::sqrt(columns / 2.0f);  // rounding may take the rest
    const float inverse = std::fmin(MOST_BYTE / greatest(peaks), room / std::sqrt(longest));
    int32_t* chunk = code + HEADER;
    for (ptrdiff_t c = 0; c < shape.n_chunks; ++c, head += columns, chunk += 1 + shape.chunk_words) {
        Floats errors{};
        Ints totals{};
        for (ptrdiff_t j = 0; j < columns; j += LANES) {
            const Floats y = load(head + j) * inverse, rounded = y + 0x1.8p23f - 0x1.8p23f;
            const Ints z = __builtin_convertvector(rounded, Ints);
            errors = fma(y - rounded, y - rounded, errors), totals += z;
            store((int8_t*)(chunk + 1) + j, __builtin_convertvector(z, Pack<int8_t, LANES>::type));
        }
        const auto both = halves(totals * -MOST_BYTE);
        chunk[0] = as_sums(both[0], both[1]), error_square += sum(errors);
    }
    const double error = std::sqrt(error_square) / inverse, length = std::sqrt(head_square) + error;
    const double ratio = std::sqrt(columns / 12.0) / 250;
    // The surplus covers all rounding in float32, here and in `bound_panel`.
    const double tail_square = std::fmax(square - head_square, 0) + 1e-4 * square;
    const float header[HEADER] = {
        1 / inverse, float(std::sqrt(tail_square + ratio * length * length + error * error / ratio)),
        float(0.49999 * square)};
    std::memcpy(code, header, sizeof header);
}

// Copies a code into a lane of a panel, with SCALE and SLACK negated.
static void place(const int32_t* code, const Shape& shape, int32_t* lane) {
    using Bytes = Pack<uint8_t, 4>::type;
    for (ptrdiff_t at = 0; at < HEADER; ++at) lane[at * PANEL] = code[at] ^ (at == HALF_SQUARE ? 0 : INT32_MIN);
    for (ptrdiff_t at = HEADER; at < shape.size(); ++at) lane[at * PANEL] = (int32_t)((Bytes)code[at] + MOST_BYTE);
}

// Lower bounds on half the squared distances from ROWS codes to a panel, and each row's least.
static void bound_panel(const int32_t* const* rows, const int32_t* panel, const Shape& shape,
                        float* __restrict bounds, float* __restrict lowest) {
    const ptrdiff_t size = shape.size(), words = shape.chunk_words;
    for (int lane = 0; lane < PANEL; lane += VECTORS * LANES)
        for (ptrdiff_t at = HEADER; at < size; at += 1 + words) {
            Ints sums[ROWS][VECTORS];
#pragma GCC unroll 16
            for (int s = 0; s < ROWS * VECTORS; ++s) sums[s / VECTORS][s % VECTORS] = splat(rows[s / VECTORS][at]);
            multiply<add_byte_products>(rows, panel + lane, at + 1, words, sums);
            const auto finish = [&](bool is_first) __attribute__((always_inline)) {
#pragma GCC unroll 16
                for (int s = 0; s < ROWS * VECTORS; ++s) {
                    const int r = s / VECTORS, l = lane + s % VECTORS * LANES;
                    const auto ours = [&](int name) { return (Floats)splat(rows[r][name]); };
                    const auto theirs = [&](int name) { return (Floats)load(panel + name * PANEL + l); };
                    const Floats products = __builtin_convertvector(join_halves(sums[r][s % VECTORS]), Floats);
                    const Floats earlier = is_first
                        ? fma(theirs(SLACK), ours(SLACK), theirs(HALF_SQUARE) + ours(HALF_SQUARE))
                        : load(bounds + r * PANEL + l);
                    store(bounds + r * PANEL + l, fma(products * theirs(SCALE), ours(SCALE), earlier));
                }
            };
            at == HEADER ? finish(true) : finish(false);
        }
#pragma GCC unroll 8
    for (int r = 0; r < ROWS; ++r) {
        Floats low = load(bounds + r * PANEL);
        for (int l = LANES; l < PANEL; l += LANES) low = min(low, load(bounds + r * PANEL + l));
        lowest[r] = least(low);
    }
}

// The least of `count` values, which fill whole vectors and hold no NaN.
SIMD_INLINE float least_of(const float* values, ptrdiff_t count) {
    Floats low = load(values);
    for (ptrdiff_t at = LANES; at < count; at += LANES) low = min(low, load(values + at));
    return least(low);
}

// The least of PANEL such values that exceed the limit.
SIMD_INLINE float least_beyond(const float* values, float limit) {
    Floats low = splat(__builtin_inff());
    for (int at = 0; at < PANEL; at += LANES) low = load(values + at) > limit ? min(low, load(values + at)) : low;
    return least(low);
}

// A bit for each of up to 64 such values that is at most the limit.
SIMD_INLINE uint64_t within(const float* values, ptrdiff_t count, float limit) {
    uint64_t bits = 0;
    for (ptrdiff_t at = 0; at < count && at < 64; at += LANES)
        bits |= uint64_t(at_most(load(values + at), splat(limit))) << at;
    return bits;
}

SIMD_INLINE void loosen(float* bounds, const float* drifts, ptrdiff_t count) {
    // The factor makes up for rounding in the subtraction.
    for (ptrdiff_t at = 0; at < count; at += LANES) store(bounds + at, load(bounds + at) * 0.9999997f - load(drifts + at));
}

// The product of two quantized points. It may read, and ignore, up to a vector beyond them.
SIMD_INLINE int32_t dot(const int32_t* a, const int32_t* b, ptrdiff_t pairs) {
    constexpr int32_t NUMBERS[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Ints even{}, odd{};
    ptrdiff_t at = 0;
    for (; at + 2 * LANES <= pairs; at += 2 * LANES) {
        even = add_products(even, load(a + at), load(b + at));
        odd = add_products(odd, load(a + at + LANES), load(b + at + LANES));
    }
    for (; at < pairs; at += LANES)
        even = add_products(even, load(a + at) & (load(NUMBERS) < int32_t(pairs - at)), load(b + at));
    return sum(even + odd);
}

}  // namespace codes
