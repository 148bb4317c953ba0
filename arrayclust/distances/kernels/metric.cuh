// Every built-in metric, as a measure for tiles.cuh.
//
// A measure yields keys, which grow with the distance. They are squares for the Euclidean metrics,
// so that comparisons need no root, and the distances themselves for the rest.
#include "tiles.cuh"

// In the order of Formula in cuda_metric.py.
enum Formula {
    LENGTH, SQUARE, ARC, MANHATTAN, CHEBYSHEV, MINKOWSKI, HAMMING, FLAGS, GOWER, LOOK_UP,
    LOOK_UP_BACKWARDS, CANBERRA, BRAYCURTIS
};

INLINE double share(double part, double whole) { return part / (whole > 0 ? whole : 1); }

// `table` holds the precomputed distances; or Gower's slopes, caps, weights and zeros' weights; or
// what a match of set flags and one of unset flags count.
// The call keeps this rarer code out of the callers' unrolled loops.
__device__ __noinline__ double plain_distance(int formula, double p, Matrix table, int columns,
                                              Point x, Point y) {
    if (formula == LOOK_UP) return table(i64(x(0)), int(y(0)));
    if (formula == LOOK_UP_BACKWARDS) return table(i64(y(0)), int(x(0)));
    double total = 0, weight = 0;
    if (formula == MINKOWSKI) {
        // In units of the largest difference, no power overflows or vanishes.
        double largest = 0;
        for (int c = 0; c < columns; ++c) largest = fmax(largest, fabs(x(c) - y(c)));
        if (largest == 0) return 0;
        for (int c = 0; c < columns; ++c) total += pow(fabs(x(c) - y(c)) / largest, p);
        return largest * pow(total, 1 / p);
    }
    if (formula == GOWER) {
        for (int c = 0; c < columns; ++c) {
            double gap = fabs(x(c) - y(c));
            if (gap != gap) continue;
            total += fmin(gap * table(0, c), table(1, c));
            weight += table(x(c) == 0 && y(c) == 0 ? 3 : 2, c);
        }
        return weight > 0 ? total / weight : 1;
    }
    if (formula == CANBERRA) {
        for (int c = 0; c < columns; ++c)
            total += share(fabs(x(c) - y(c)), fabs(x(c)) + fabs(y(c)));
        return total;
    }
    if (formula == BRAYCURTIS) {
        for (int c = 0; c < columns; ++c) total += fabs(x(c) - y(c)), weight += x(c) + y(c);
        return share(total, weight);
    }
    int different = 0, present = 0;
    for (int c = 0; c < columns; ++c) different += x(c) != y(c), present += x(c) != 0 || y(c) != 0;
    if (formula == HAMMING) return share(different, columns);
    double matches = table(0, 0) * (present - different) + table(0, 1) * (columns - present);
    return share(different, different + matches);
}

__device__ __noinline__ double half_arc(double square) {
    return square < infinity() ? asin(fmin(sqrt(square) / 2, 1.0)) : square;
}

// `constant` is the factor of SQUARE and ARC, and the order of MINKOWSKI.
struct Measure {
    int formula;
    double constant;
    Matrix table;

    INLINE void operator()(Point source, const Tiles& targets, i64 tile, double* keys) const {
        auto by_columns = [&](auto step) {
            for (int c = 0; c < targets.columns; ++c)
                across_tile(source(c), targets, tile, c, step);
        };
        if (formula <= ARC) {
            SquaredDistance()(source, targets, tile, keys);
        } else if (formula == MANHATTAN) {
            by_columns([&](int t, double x, double y) { keys[t] += fabs(x - y); });
        } else if (formula == CHEBYSHEV) {
            by_columns([&](int t, double x, double y) { keys[t] = greater(keys[t], fabs(x - y)); });
        } else {
#pragma unroll
            for (int t = 0; t < TILE; ++t)
                keys[t] = plain_distance(formula, constant, table, targets.columns, source,
                                         targets.point(tile * TILE + t));
        }
    }

    // A key so far, with one more column's gap. It is for the formulas up to CHEBYSHEV.
    INLINE double extend(double key, double gap) const {
        return formula <= ARC ? key + gap * gap : formula == MANHATTAN ? key + gap : fmax(key, gap);
    }

    INLINE double distance(double key) const {
        if (formula == LENGTH) return sqrt(key);
        return formula > ARC ? key : (formula == ARC ? half_arc(key) : key) * constant;
    }
    // Up to rounding, no greater key is within the distance. A chord is shorter than its arc.
    INLINE double key_above(double distance) const {
        if (formula == LENGTH) return distance * distance;
        double share = distance * (1 / constant);
        return formula > ARC ? distance : formula == ARC ? 4 * share * share : share;
    }
};
