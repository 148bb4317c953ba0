// The silhouette's sums, from each pair once. Compiled for SINGLE or double precision.
//
// The points are sorted by cluster: cluster g is [ends[g - 1], ends[g]), and none is empty. They
// are cut into pieces, each of up to WARP points of one cluster. A strip is a run of pieces, and
// strips are taken in order. Each point from the strip on adds up its distances to the strip, and
// each later piece leaves the strip's points their sums of distances to it.
//
// In single precision the points are the float32 input times a power of two, so a difference is
// rounded only once. Sums of over 8 columns or 32 points are compensated. So at worst a mean
// distance is off by about 20 x 2^-24 of itself, whatever the shape of X. Most errors cancel.
#include "norms.cuh"
#include "strips.cuh"

template <bool IS_SINGLE> struct Precision { using Type = double; };
template <> struct Precision<true> { using Type = float; };
using real = Precision<SINGLE>::Type;

constexpr int COLUMN_BLOCK = 8, TEAM = 4;

// Kahan's, in single precision.
struct Sum {
    real total = 0, excess = 0;

    INLINE void add(real term) {
        if (!SINGLE) return void(total += term);
        real due = term - excess, next = total + due;
        excess = (next - total) - due, total = next;
    }
};

// `running` is a point's sum for the cluster that the strips so far have cut. A distance as it is
// summed, times `unit`, is a true one.
struct Terms {
    const i64* ends;
    i64 n_clusters;
    double unit;
    double* running;
    double* own;
    double* other;

    INLINE void add(i64 point, int cluster, double part, bool is_last) const {
        double sum = running[point] + part * unit;
        running[point] = is_last ? 0 : sum;
        if (!is_last) return;
        i64 start = cluster ? ends[cluster - 1] : 0, end = ends[cluster];
        if (start <= point && point < end) own[point] = sum;
        else other[point] = lesser(other[point], sum / double(end - start));
    }
};

INLINE void measure_tile(const Measure& measure, const Strip&, const Tiles&, const Floats& points,
                         i64 i, i64 tile, float* values) {
    const float* x = points.point(i);
    int d = points.columns, first = measure.formula == CHEBYSHEV ? d : lesser(d, COLUMN_BLOCK);
    with_norm(measure, [&](auto norm) {
        points.extend(norm, x, tile, 0, first, values);
        if (first == d) return;
        Sum sums[TILE];
#pragma unroll
        for (int t = 0; t < TILE; ++t) sums[t].total = values[t];
        for (int c = first; c < d; c += COLUMN_BLOCK) {
            float parts[TILE] = {};
            points.extend(norm, x, tile, c, lesser(d, c + COLUMN_BLOCK), parts);
#pragma unroll
            for (int t = 0; t < TILE; ++t) sums[t].add(parts[t]), values[t] = sums[t].total;
        }
    });
    if (measure.formula != LENGTH) return;
#pragma unroll
    for (int t = 0; t < TILE; ++t) values[t] = quick_root(values[t]);
}

// The sources of the strip's products are the last of the points.
INLINE void measure_tile(const Measure& measure, const Strip& strip, const Tiles& points,
                         const Floats&, i64 i, i64 tile, double* values) {
    if (!strip.products || !strip.by_products(i - (points.rows - strip.n_sources), tile, values))
        measure(points.point(i), points, tile, values);
#pragma unroll
    for (int t = 0; t < TILE; ++t) values[t] = measure.distance(values[t]);
}

// The sum of value(FIRST), ..., in a tree.
template <int COUNT, int FIRST = 0, class Value> INLINE real tree_sum(Value value) {
    if constexpr (COUNT == 1) return value(FIRST);
    else return tree_sum<COUNT / 2, FIRST>(value) + tree_sum<COUNT / 2, FIRST + COUNT / 2>(value);
}

// Lane t gets the warp's sum of values[t % COUNT]. Each step hands half of them to another lane.
template <int COUNT> INLINE real sum_across_lanes(const real* values) {
    if constexpr (COUNT == 1) {
        return warp_sum(values[0], TILE);
    } else {
        real kept[COUNT / 2];
        bool is_upper = lane() & COUNT / 2;
#pragma unroll
        for (int t = 0; t < COUNT / 2; ++t) {
            real lower = values[t], upper = values[t + COUNT / 2];
            real given = __shfl_xor_sync(ALL_LANES, is_upper ? lower : upper, COUNT / 2);
            kept[t] = (is_upper ? upper : lower) + given;
        }
        return sum_across_lanes<COUNT / 2>(kept);
    }
}

// A warp to each piece, which is [edges[p], edges[p + 1]). `cluster` is the strip's first. If there
// are `partials`, they get a row for each piece from number `later` on.
KERNEL sum_strip(Strip strip, int cluster, Measure measure, Tiles points, Floats floats,
                 const i64* edges, int n_pieces, int later, real* partials, Terms terms) {
    if (warp_number() >= n_pieces) return;
    int piece = int(warp_number()), start = int(strip.start), stop = int(strip.stop);
    int count = int(edges[piece + 1] - edges[piece]), end = int(terms.ends[cluster]);
    bool is_real = lane() < count;
    int i = int(edges[piece]) + (is_real ? lane() : 0);
    real* own_partials = nullptr;
    if (partials && piece >= later) own_partials = partials + i64(piece - later) * (stop - start);
    Sum sum;
    for (int first = start / TILE * TILE; first < stop; first += TILE) {
        real values[TILE] = {};
        measure_tile(measure, strip, points, floats, i, first / TILE, values);
        int last = lesser(first + TILE, stop);
        if (start <= first && first + TILE < lesser(end, stop)) {
            sum.add(tree_sum<TILE>([&](int t) { return values[t]; }));
        } else {
            for (int from = greater(first, start); from < last;) {
                int low = from - first, high = lesser(end, last) - first;
                auto in_cluster = [&](int t) { return low <= t && t < high ? values[t] : 0; };
                sum.add(tree_sum<TILE>(in_cluster));
                if (end > last && last < stop) break;
                if (is_real) terms.add(i, cluster, sum.total, end <= last);
                sum = Sum();
                if (end >= stop) break;
                from = end, end = int(terms.ends[++cluster]);
            }
        }
        if (!own_partials) continue;
        if (count < WARP)
#pragma unroll
            for (int t = 0; t < TILE; ++t) values[t] = is_real ? values[t] : 0;
        real total = sum_across_lanes<TILE>(values);
        if (int j = first + lane(); start <= j && j < last) own_partials[j - start] = total;
    }
}

// Ends the sums of the strip's points, with a team of lanes to each. `cluster` is that of the piece
// numbered `later`, and cluster g ends before piece piece_ends[g].
KERNEL join_strip(Span strip, int cluster, const i64* piece_ends, i64 later, const real* partials,
                  Terms terms) {
    constexpr int POINTS = WARP / TEAM;
    i64 size = strip.stop - strip.start, at = warp_number() * POINTS + lane() % POINTS;
    if (at - lane() % POINTS >= size) return;
    bool leads = at < size && lane() < POINTS;
    at = lesser(at, size - 1);
    for (i64 first = 0; cluster < terms.n_clusters; ++cluster) {
        i64 stop = piece_ends[cluster] - later;
        Sum sum;
#pragma unroll 8
        for (i64 piece = first + lane() / POINTS; piece < stop; piece += TEAM)
            sum.add(partials[piece * size + at]);
        real total = warp_sum(sum.total, POINTS);
        if (leads) terms.add(strip.start + at, cluster, total, true);
        first = stop;
    }
}
