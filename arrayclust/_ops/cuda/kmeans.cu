#include "groups.cuh"
#include "tiles.cuh"

// Labels all rows, or the listed ones, by float64 brute force. The grid has a thread for every row
// of X. Those that a short list leaves idle form teams, which share out each row's centres.
KERNEL label_exactly(Matrix X, const double* factors, Tiles centres, RowList listed, int* labels) {
    i64 count = listed.rows ? *listed.length : X.rows;
    int team = 1;
    while (team < WARP && team < centres.count() && 2 * team * count <= X.rows) team *= 2;
    if (warp_number() * WARP >= count * team) return;
    i64 place = thread_number() / team, row = lesser(place, count - 1);
    if (listed.rows) row = listed.rows[row];
    double factor = or_one(factors, row), least = infinity();
    int nearest = 0;
    for (i64 tile = lane() % team; tile < centres.count(); tile += team)
        visit_tile(SquaredDistance(), [&](int c) { return X(row, c) * factor; }, centres, tile, 0,
                   centres.rows, [&](i64 centre, double square) {
                       if (square < least) least = square, nearest = int(centre);
                   });
    for (int gap = team / 2; gap; gap /= 2) {
        double square = __shfl_xor_sync(ALL_LANES, least, gap);
        int centre = __shfl_xor_sync(ALL_LANES, nearest, gap);
        if (square < least || (square == least && centre < nearest))
            least = square, nearest = centre;
    }
    if (place < count && lane() % team == 0) labels[row] = nearest;
}

// One warp to a piece. Its row of `moments` gets the sums of w (x - c), then of w |x - c|^2 and w.
KERNEL piece_moments(Matrix X, const double* factors, const double* weights, Matrix centres,
                     Groups groups, double* moments) {
    if (warp_number() >= groups.n_pieces) return;
    Piece piece = groups.piece(warp_number());
    double* out = moments + warp_number() * (X.columns + 2);
    // Narrow rows are taken several at a time, so that few lanes idle.
    int width = 1;
    while (width < lesser(X.columns, WARP)) width *= 2;
    double scatter = 0, weight = 0;
    for (int first = 0; first < X.columns; first += width) {
        int c = first + lane() % width;
        double offset = 0;
        if (c < X.columns) {
            double centre = centres(piece.group, c);
#pragma unroll 4
            for (i64 at = piece.start + lane() / width; at < piece.stop; at += WARP / width) {
                i64 row = groups.order[at];
                double w = or_one(weights, row), gap = X(row, c) * or_one(factors, row) - centre;
                offset += w * gap;
                scatter = fma(w * gap, gap, scatter);
                if (c == 0) weight += w;
            }
        }
        offset = warp_sum(offset, width);
        if (lane() < width && c < X.columns) out[c] = offset;
    }
    scatter = warp_sum(scatter), weight = warp_sum(weight);
    if (lane() == 0) out[X.columns] = scatter, out[X.columns + 1] = weight;
}
