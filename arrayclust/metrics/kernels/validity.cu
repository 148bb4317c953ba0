// The points are sorted by cluster: cluster g is [ends[g - 1], ends[g]), and none is empty.
#include "strips.cuh"

INLINE i64 cluster_of(i64 point, const i64* ends, i64 n_clusters) {
    return first_where(n_clusters, [&](i64 g) { return ends[g] > point; });
}

// Among the later points, so that the longest threads start first. `bits` is lowered to those of
// the least key between clusters, and to the inverted ones of the greatest key within one.
KERNEL extremes(Turn turn, Strip strip, Measure measure, Tiles points, const i64* ends,
                i64 n_clusters, u64* bits) {
    i64 i = turn.item(), first = greater(strip.edge(turn, 0), i + 1);
    if (i >= turn.stop) return;
    i64 end = ends[cluster_of(i, ends, n_clusters)];
    double least = infinity(), greatest = 0;
    strip.visit(measure, points, i, points, first, strip.edge(turn, 1), [&](i64 j, double key) {
        if (j < end) greatest = greater(greatest, key);
        else least = lesser(least, key);
    });
    lower_to(bits, bits_of(fabs(least)));
    lower_to(bits + 1, ~bits_of(greatest));
}

KERNEL offset_lengths(Matrix X, const int* labels, Matrix centers, double* lengths) {
    i64 row = thread_number();
    if (row >= X.rows) return;
    double square = 0;
    for (int c = 0; c < X.columns; ++c) {
        double gap = X(row, c) - centers(labels[row], c);
        square += gap * gap;
    }
    lengths[row] = sqrt(square);
}
