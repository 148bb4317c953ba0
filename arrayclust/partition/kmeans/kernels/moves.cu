#include "common.cuh"

// `move_centers` of array_api.py, with a warp to each center. A row of `reports` gets the center's
// scatter, its squared move unless that is rounding, and its weight.
KERNEL move_centers(Matrix centers, const double* weights, const double* offsets,
                    const double* scatters, bool spherical, double rounding, double least_move,
                    double* means, double* reports) {
    i64 center = warp_number();
    if (center >= centers.rows) return;
    double weight = weights[center] > 0 ? weights[center] : infinity(), square = 0, move = 0;
    double* mean = means + center * centers.columns;
    bool has_direction = false;
    for (int c = lane(); c < centers.columns; c += WARP) {
        double value = centers(center, c) + offsets[center * centers.columns + c] / weight;
        mean[c] = value, square += value * value, has_direction |= value != 0;
    }
    double length = sqrt(warp_sum(square));
    has_direction = __ballot_sync(ALL_LANES, has_direction);
    for (int c = lane(); c < centers.columns; c += WARP) {
        double old = centers(center, c);
        if (spherical) mean[c] = has_direction ? mean[c] / (length > 0 ? length : 1) : old;
        move += (mean[c] - old) * (mean[c] - old);
    }
    move = warp_sum(move);
    if (lane()) return;
    reports[3 * center] = scatters[center];
    reports[3 * center + 1] = move > scatters[center] / weight * rounding + least_move ? move : 0;
    reports[3 * center + 2] = weights[center];
}
