// Rows sorted into groups, and cut into pieces of bounded size however uneven the groups are.
#include "common.cuh"

struct Piece {
    i64 group, start, stop;
};

// Group g is order[starts[g]..starts[g + 1]). A piece is the part of a group within one window of
// `window` places, and its number is that of the group plus that of the window. It may be empty.
// Without `starts`, every group has the same number of pieces.
struct Groups {
    const i64* order;
    const i64* starts;
    i64 n_groups;
    i64 n_pieces;
    int window;

    INLINE i64 first_piece(i64 group) const {
        return starts ? group + starts[group] / window : group * (n_pieces / n_groups);
    }
    INLINE Piece piece(i64 number) const {
        i64 group = first_where(n_groups, [&](i64 g) { return first_piece(g) > number; }) - 1;
        i64 from = (number - group) * window;
        return {group, greater(from, starts[group]), lesser(from + window, starts[group + 1])};
    }
};
