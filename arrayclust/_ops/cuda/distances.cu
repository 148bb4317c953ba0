#include "measure.cuh"

// The distance between the thread's own point i and other point j goes to
// out[i * own_stride + j * other_stride], of which one is given.
KERNEL fill(Turn turn, Measure measure, Tiles own, Tiles others, i64 own_stride, i64 other_stride,
            float* floats, double* doubles) {
    i64 i = turn.item(), last = turn.edge(others.count(), 1);
    if (i >= turn.stop) return;
    for (i64 tile = turn.edge(others.count(), 0); tile < last; ++tile)
        visit_tile(measure, own.point(i), others, tile, 0, others.rows, [&](i64 j, double key) {
            i64 at = i * own_stride + j * other_stride;
            double distance = measure.distance(key);
            if (floats) floats[at] = float(distance);
            else doubles[at] = distance;
        });
}
