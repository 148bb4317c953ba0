#include "groups.cuh"
#include "strips.cuh"

KERNEL two_nearest(Span span, Measure measure, Tiles rows, Tiles medoids, i64* slots,
                   double* firsts, double* seconds) {
    i64 i = span.item(), slot = 0;
    if (i >= span.stop) return;
    double first = infinity(), second = infinity();
    visit_targets(measure, rows.point(i), medoids, 0, medoids.rows, [&](i64 j, double key) {
        double distance = measure.distance(key);
        if (distance < first) second = first, first = distance, slot = j;
        else second = lesser(second, distance);
    });
    slots[i] = slot, firsts[i] = first, seconds[i] = second;
}

// `rows` are sorted by medoid, and `terms` has the first and second distance and the weight of
// each. A warp takes one piece of the rows and up to WARP candidates. The piece's row of `changes`
// gets what removing its medoid costs for each candidate, and then what adding each one saves.
KERNEL swap_changes(Strip strip, Measure measure, Tiles candidates, Tiles rows, const double* terms,
                    Groups groups, double* changes) {
    i64 warps_per_piece = (candidates.rows + WARP - 1) / WARP;
    i64 number = warp_number() / warps_per_piece;
    i64 candidate = warp_number() % warps_per_piece * WARP + lane();
    if (number >= groups.n_pieces || candidate >= candidates.rows) return;
    Piece piece = groups.piece(number);
    double removed = 0, added = 0;
    auto add = [&](i64 j, double key) {
        double first = terms[3 * j], second = terms[3 * j + 1], weight = terms[3 * j + 2];
        double change = measure.distance(key) - first, gain = lesser(change, 0.0);
        added = fma(weight, gain, added);
        removed = fma(weight, lesser(change, second - first) - gain, removed);
    };
    strip.visit(measure, candidates, candidate, rows, piece.start, piece.stop, add);
    changes[2 * number * candidates.rows + candidate] = removed;
    changes[(2 * number + 1) * candidates.rows + candidate] = added;
}
