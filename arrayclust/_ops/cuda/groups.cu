#include "groups.cuh"

KERNEL find_starts(const int* labels, const i64* order, i64 n_rows, i64 n_groups, i64* starts) {
    i64 group = thread_number();
    if (group <= n_groups)
        starts[group] = first_where(n_rows, [&](i64 at) { return labels[order[at]] >= group; });
}

// One warp to each group and column.
KERNEL add_pieces(Groups groups, Matrix pieces, double* totals) {
    i64 group = warp_number() / pieces.columns;
    if (group >= groups.n_groups) return;
    i64 stop = groups.first_piece(group + 1);
    double total = 0;
    for (i64 piece = groups.first_piece(group) + lane(); piece < stop; piece += WARP)
        total += pieces(piece, int(warp_number() % pieces.columns));
    total = warp_sum(total);
    if (lane() == 0) totals[warp_number()] = total;
}
