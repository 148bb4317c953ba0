// Distances from one source, which a thread owns, to tiles of targets.
//
// The lanes of a warp read the same targets, so one load serves them all. There is no barrier:
// a thread may skip tiles or leave early.
#include "common.cuh"

constexpr int TILE = 16;

struct Point {
    const double* first;

    INLINE double operator()(int column) const { return first[i64(column) * TILE]; }
};

// Points in float64, TILE at a time and column by column. The last point pads the last tile.
struct Tiles {
    const double* values;
    i64 rows;
    int columns;

    INLINE const double* column(i64 tile, int c) const {
        return values + (tile * columns + c) * TILE;
    }
    INLINE Point point(i64 row) const { return {column(row / TILE, 0) + row % TILE}; }
    INLINE i64 count() const { return (rows + TILE - 1) / TILE; }
};

// Calls step(t, x, y) for each target t of a tile, with its and the source's value in column c.
template <class Step>
INLINE void across_tile(double x, const Tiles& targets, i64 tile, int c, Step step) {
    const double2* pairs = reinterpret_cast<const double2*>(targets.column(tile, c));
#pragma unroll
    for (int t = 0; t < TILE; t += 2) {
        double2 y = pairs[t / 2];
        step(t, x, y.x);
        step(t + 1, x, y.y);
    }
}

// A measure turns a source and a tile into TILE values. This one sums in column order with no
// fused multiply-add, which gives the bits that the CPU gives.
struct SquaredDistance {
    template <class Source>
    INLINE void operator()(Source source, const Tiles& targets, i64 tile, double* sums) const {
        for (int c = 0; c < targets.columns; ++c)
            across_tile(source(c), targets, tile, c,
                        [&](int t, double x, double y) { sums[t] += (x - y) * (x - y); });
    }
};

// Calls visit(j, value) for the targets j of one tile that lie in [first, last), in order.
template <class Measure, class Source, class Visit>
INLINE void visit_tile(const Measure& measure, Source source, const Tiles& targets, i64 tile,
                       i64 first, i64 last, Visit visit) {
    double values[TILE] = {};
    measure(source, targets, tile, values);
    int from = int(greater(first - tile * TILE, i64(0)));
    int to = int(lesser(last - tile * TILE, i64(TILE)));
#pragma unroll
    for (int t = 0; t < TILE; ++t)
        if (t >= from && t < to) visit(tile * TILE + t, values[t]);
}

template <class Measure, class Source, class Visit>
INLINE void visit_targets(const Measure& measure, Source source, const Tiles& targets, i64 first,
                          i64 last, Visit visit) {
    for (i64 tile = first / TILE; tile * TILE < last; ++tile)
        visit_tile(measure, source, targets, tile, first, last, visit);
}
