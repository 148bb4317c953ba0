#include "groups.cuh"

KERNEL find_starts(const int* labels, const i64* order, i64 n_rows, i64 n_groups, i64* starts) {
    i64 group = thread_number();
    if (group <= n_groups)
        starts[group] = first_where(n_rows, [&](i64 at) { return labels[order[at]] >= group; });
}

// One warp to each piece.
KERNEL reduce_pieces(Groups groups, const double* values, Reduction reduce, double* pieces) {
    if (warp_number() >= groups.n_pieces) return;
    Piece piece = groups.piece(warp_number());
    double total = reduce.neutral();
    for (i64 at = piece.start + lane(); at < piece.stop; at += WARP)
        total = reduce(total, values[groups.order ? groups.order[at] : at]);
    total = warp_reduce(total, reduce);
    if (lane() == 0) pieces[warp_number()] = total;
}

// One warp to each group and column. Calls use(group, column, total) in one lane.
template <class Use>
INLINE void join(const Groups& groups, const Matrix& pieces, Reduction reduce, Use use) {
    i64 group = warp_number() / pieces.columns;
    if (group >= groups.n_groups) return;
    i64 stop = groups.first_piece(group + 1);
    int column = int(warp_number() % pieces.columns);
    double total = reduce.neutral();
    for (i64 piece = groups.first_piece(group) + lane(); piece < stop; piece += WARP)
        total = reduce(total, pieces(piece, column));
    total = warp_reduce(total, reduce);
    if (lane() == 0) use(group, column, total);
}

KERNEL join_pieces(Groups groups, Matrix pieces, Reduction reduce, double* totals) {
    join(groups, pieces, reduce, [&](i64, int, double total) { totals[warp_number()] = total; });
}

KERNEL join_moments(Groups groups, Matrix pieces, double* weights, double* offsets,
                    double* scatters) {
    int d = pieces.columns - 2;
    join(groups, pieces, {0}, [&](i64 group, int c, double total) {
        (c < d ? offsets[group * d + c] : c == d ? scatters[group] : weights[group]) = total;
    });
}

constexpr int BATCH = 8;

// The warp's row of `moments` gets the sums of w (x - c), then of w |x - c|^2 and w, over the rows
// row_at(0), ..., row_at(count - 1).
template <class Row>
INLINE void sum_moments(const Matrix& X, const double* factors, const double* weights,
                        const Matrix& centers, i64 group, int count, Row row_at, double* moments) {
    double* out = moments + warp_number() * (X.columns + 2);
    // Narrow rows are taken several at a time, so that few lanes idle.
    int width = 1;
    while (width < lesser(X.columns, WARP)) width *= 2;
    int stride = WARP / width;
    double scatter = 0, weight = 0;
    for (int first = 0; first < X.columns; first += width) {
        int c = first + lane() % width;
        double offset = 0;
        auto add_rows = [&](auto* values) {
            double center = centers(group, c);
            for (int at = lane() / width; at < count; at += BATCH * stride) {
                // The rows lie anywhere, so a batch of loads is started before any is used.
                i64 rows[BATCH];
                double xs[BATCH];
#pragma unroll
                for (int i = 0; i < BATCH; ++i)
                    rows[i] = row_at(lesser(at + i * stride, count - 1));
#pragma unroll
                for (int i = 0; i < BATCH; ++i) xs[i] = values[rows[i] * X.columns + c];
                if (!weights && !factors) {
#pragma unroll
                    for (int i = 0; i < BATCH; ++i) {
                        double gap = at + i * stride < count ? xs[i] - center : 0;
                        offset += gap, scatter = fma(gap, gap, scatter);
                    }
                    continue;
                }
#pragma unroll
                for (int i = 0; i < BATCH; ++i) {
                    double w = at + i * stride < count ? or_one(weights, rows[i]) : 0;
                    double gap = xs[i] * or_one(factors, rows[i]) - center;
                    offset += w * gap;
                    scatter = fma(w * gap, gap, scatter);
                    if (c == 0) weight += w;
                }
            }
        };
        if (c < X.columns) X.typed(add_rows);
        offset = warp_sum(offset, width);
        if (lane() < width && c < X.columns) out[c] = offset;
    }
    scatter = warp_sum(scatter), weight = weights || factors ? warp_sum(weight) : count;
    if (lane() == 0) out[X.columns] = scatter, out[X.columns + 1] = weight;
}

// One warp to a piece.
KERNEL piece_moments(Matrix X, const double* factors, const double* weights, Matrix centers,
                     Groups groups, double* moments) {
    if (warp_number() >= groups.n_pieces) return;
    Piece piece = groups.piece(warp_number());
    const i64* order = groups.order + piece.start;
    sum_moments(X, factors, weights, centers, piece.group, int(piece.stop - piece.start),
                [&](int at) { return order[at]; }, moments);
}

constexpr int MOST_WINDOW = 1024;

// The same for rows that are not sorted. A piece is a group's rows within a window of X.
KERNEL window_moments(Matrix X, const double* factors, const double* weights, Matrix centers,
                      const int* labels, Groups groups, double* moments) {
    __shared__ int lists[WARPS][MOST_WINDOW];
    if (warp_number() >= groups.n_pieces) return;
    int *list = lists[threadIdx.x / WARP], count = 0;
    i64 n_windows = groups.first_piece(1), group = warp_number() / n_windows;
    i64 start = warp_number() % n_windows * groups.window;
    int size = int(lesser(i64(groups.window), X.rows - start));
    for (int first = lane(); first - lane() < size; first += BATCH * WARP) {
        int found[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; ++i)
            found[i] = first + i * WARP < size ? labels[start + first + i * WARP] : -1;
#pragma unroll
        for (int i = 0; i < BATCH; ++i) {
            u32 own = __ballot_sync(ALL_LANES, found[i] == group);
            if (found[i] == group) list[count + lanes_before(own)] = first + i * WARP;
            count += __popc(own);
        }
    }
    __syncwarp();
    sum_moments(X, factors, weights, centers, group, count,
                [&](int at) { return start + list[at]; }, moments);
}
