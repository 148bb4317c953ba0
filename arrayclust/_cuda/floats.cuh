// The filter in float32, from differences. It serves narrow rows, few targets and boxes.
#include "filter.cuh"
#include "tiles.cuh"

// No key overflows within this range, even to the padding.
constexpr float FLOAT_RANGE = 0x1p50f, PADDING = 0x1p53f;

// A norm extends a key by one column's gap.
struct Squares {
    static constexpr bool SQUARED = true;
    INLINE float operator()(float key, float gap) const { return fmaf(gap, gap, key); }
};
struct Magnitudes {
    static constexpr bool SQUARED = false;
    INLINE float operator()(float key, float gap) const { return key + fabsf(gap); }
};
struct Greatest {
    static constexpr bool SQUARED = false;
    INLINE float operator()(float key, float gap) const { return fmaxf(key, fabsf(gap)); }
};

// Rounded points, laid out as Tiles are. What pads the last tile is farther than any point.
struct Floats {
    const float* values;
    const double* frame;
    i64 rows;
    int columns;

    // Its column c is at [c * TILE].
    INLINE const float* point(i64 row) const {
        return values + row / TILE * columns * TILE + row % TILE;
    }

    // Extends the keys from x to the first COUNT points of a tile by the columns in [from, to).
    template <int COUNT = TILE, class Norm>
    INLINE void extend(Norm norm, const float* x, i64 tile, int from, int to, float* keys) const {
        auto* y = reinterpret_cast<const Four<float>*>(values + (tile * columns + from) * TILE);
        x += i64(from) * TILE;
#pragma unroll 2
        for (int c = from; c < to; ++c, x += TILE, y += TILE / 4) {
            float own = *x;
#pragma unroll
            for (int t = 0; t < COUNT; t += 4) {
                Four<float> theirs = y[t / 4];
#pragma unroll
                for (int i = 0; i < 4; ++i) keys[t + i] = norm(keys[t + i], own - theirs.values[i]);
            }
        }
    }

    // Framing rounds a value by 2^-24 of itself. A term of a key has that error twice from its
    // difference, and once from each of d sums. The terms have one sign, so the key's relative
    // error is under (d + 2) 2^-23. Squares that are flushed come to less than `drift`.
    template <class Norm> INLINE Band band(Norm norm, const float* x) const {
        float key = 0, unit = 0x1.1p-24f;
#pragma unroll 1
        for (int c = 0; c < columns; ++c) key = norm(key, x[c * TILE]);
        float size = Norm::SQUARED ? quick_root(key) : key, slip = (columns + 2) * 0x1p-23f;
        return {Norm::SQUARED, size, unit * size + FLOOR, endless(), unit, 0, slip, 0x1p-100f,
                FLOAT_RANGE};
    }
};
