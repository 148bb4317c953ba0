#include "measure.cuh"

// The distance between the thread's own point i and other point j goes to
// out[i * own_stride + j * other_stride], of which one is given.
KERNEL fill(Span span, Measure measure, Tiles own, Tiles others, i64 own_stride, i64 other_stride,
            float* floats, double* doubles) {
    i64 i = span.item();
    if (i >= span.stop) return;
    for (i64 tile = blockIdx.y; tile < others.count(); tile += gridDim.y)
        visit_tile(measure, own.point(i), others, tile, 0, others.rows, [&](i64 j, double key) {
            i64 at = i * own_stride + j * other_stride;
            double distance = measure.distance(key);
            if (floats) floats[at] = float(distance);
            else doubles[at] = distance;
        });
}
