// See PrototypeKernels in __init__.py for the costs and the slots.
#include "groups.cuh"
#include "tiles.cuh"

KERNEL nearest(Span span, Matrix X, Tiles prototypes, const double* factors, const double* caps,
               int* labels, double* costs) {
    i64 row = span.item(), label = 0;
    if (row >= span.stop) return;
    auto measure = [&](i64, const Tiles&, i64 tile, double* sums) {
        X.across(row, [&](int c, double value) {
            double factor = factors[c], cap = caps[c];
            if (value != value) return;
            across_tile(value, prototypes, tile, c, [&](int t, double x, double y) {
                sums[t] += factor * lesser((x - y) * (x - y), cap);
            });
        });
    };
    double least = infinity();
    visit_targets(measure, row, prototypes, 0, prototypes.rows, [&](i64 j, double cost) {
        if (cost < least) least = cost, label = j;
    });
    labels[row] = int(label), costs[row] = least;
}

// A thread to each piece and column. It alone adds to that column's slots, which start as zeros.
KERNEL tally(Matrix X, const double* weights, Groups groups, const i64* first_slots,
             const i64* n_levels, i64 n_slots, double* pieces) {
    i64 number = thread_number() / X.columns;
    if (number >= groups.n_pieces) return;
    int c = int(thread_number() % X.columns);
    Piece piece = groups.piece(number);
    double *slots = pieces + number * n_slots + first_slots[c], weight = 0, sum = 0;
    bool is_category = n_levels[c];
    for (i64 at = piece.start; at < piece.stop; ++at) {
        double w = weights[groups.order[at]], x = X(groups.order[at], c);
        if (x != x) continue;
        if (is_category) slots[i64(x)] += w;
        else weight += w, sum += w * x;
    }
    if (!is_category) slots[0] = weight, slots[1] = sum;
}
