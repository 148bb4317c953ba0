// The points are sorted by cluster: cluster g is [ends[g - 1], ends[g]), and none is empty.
#include "measure.cuh"

KERNEL silhouette_terms(Turn turn, Measure measure, Tiles points, const i64* ends, double* own,
                        double* other) {
    i64 i = turn.item(), first = turn.edge(points.rows, 0), last = turn.edge(points.rows, 1);
    if (i >= turn.stop) return;
    i64 cluster = 0, start = 0, end = *ends;
    double sum = 0, least = infinity();
    turn.restore(cluster, start, end, sum, least);
    visit_targets(measure, points.point(i), points, first, last, [&](i64 j, double key) {
        if (j == end) start = end, end = ends[++cluster], sum = 0;
        sum += measure.distance(key);
        if (j + 1 < end) return;
        if (start <= i && i < end) own[i] = sum;
        else least = lesser(least, sum / double(end - start));
    });
    turn.save(cluster, start, end, sum, least);
    other[i] = least;
}

// Among the earlier points: the least distance to another cluster, and the greatest within one.
KERNEL extremes(Turn turn, Measure measure, Tiles points, const i64* ends, i64 n_clusters,
                double* separations, double* diameters) {
    i64 i = turn.item(), first = turn.edge(points.rows, 0), last = turn.edge(points.rows, 1);
    if (i >= turn.stop) return;
    i64 cluster = first_where(n_clusters, [&](i64 g) { return ends[g] > i; });
    i64 start = cluster ? ends[cluster - 1] : 0;
    double least = infinity(), greatest = 0;
    turn.restore(least, greatest);
    visit_targets(measure, points.point(i), points, first, lesser(last, i), [&](i64 j, double key) {
        if (j < start) least = lesser(least, key);
        else greatest = greater(greatest, key);
    });
    turn.save(least, greatest);
    separations[i] = measure.distance(least), diameters[i] = measure.distance(greatest);
}

KERNEL offset_lengths(Matrix X, const int* labels, Matrix centres, double* lengths) {
    i64 row = thread_number();
    if (row >= X.rows) return;
    double square = 0;
    for (int c = 0; c < X.columns; ++c) {
        double gap = X(row, c) - centres(labels[row], c);
        square += gap * gap;
    }
    lengths[row] = sqrt(square);
}
