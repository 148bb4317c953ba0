// Nearest centers: by either precision of the filter, or by brute force. Ties go to the lowest.
#include "floats.cuh"
#include "halves.cuh"

constexpr int SHORTLIST = 8;
constexpr float NO_SCORE = -3e38f;

// The rows and centers as they were given.
struct Exact {
    Matrix X;
    const double* factors;
    Matrix centers;
};

// The nearest to a row, in float64, of the centers that it has met.
struct Nearest {
    int center = 0;
    double square = infinity();

    INLINE void meet(int other, double its_square) {
        if (is_less(its_square, square) || (!is_less(square, its_square) && other < center))
            center = other, square = its_square;
    }
    INLINE void meet(const Exact& exact, i64 row, int other) {
        meet(other, exact_square(exact.X, row, exact.factors, exact.centers, other));
    }
};

// A list that any thread may add to. Its order varies, so results must not depend on it.
struct RowList {
    int* rows;
    int* length;

    INLINE void add(int row) const { rows[atomicAdd(length, 1)] = row; }
};

KERNEL by_floats(Span span, Floats rows, Floats centers, Exact exact, int* labels) {
    i64 row = span.item();
    if (row >= span.stop) return;
    const float* x = rows.point(row);
    auto each_tile = [&](auto visit) {
#pragma unroll 1
        for (int first = 0; first < centers.rows; first += TILE) {
            float keys[TILE] = {};
            centers.extend(Squares(), x, first / TILE, 0, centers.columns, keys);
            visit(first, keys);
        }
    };
    float best = endless(), second = endless();
    int leader = 0;
    each_tile([&](int first, const float* keys) {
#pragma unroll
        for (int t = 0; t < TILE; ++t) {
            if (keys[t] < best) leader = first + t;
            second = fminf(second, fmaxf(best, keys[t])), best = fminf(best, keys[t]);
        }
    });
    float most = rows.band(Squares(), x).rival_key(best);
    if (second <= most) {
        Nearest nearest;
        each_tile([&](int first, const float* keys) {
            for (u32 rivals = at_most<TILE>(keys, most); rivals; rivals &= rivals - 1)
                if (int center = first + __ffs(rivals) - 1; center < centers.rows)
                    nearest.meet(exact, row, center);
        });
        leader = nearest.center;
    }
    labels[row] = leader;
}

// Labels each row with its best-scoring center. Rows with a close rival go to `doubtful`, with the
// score to reach in `bars`. Rows for which there is no such bound go to `undecided`.
KERNEL by_halves(Span span, Halves X, Halves centers, RowList doubtful, RowList undecided,
                 float* bars, int* labels) {
    int rows[SLOTS], passes[SLOTS] = {};
    float best[SLOTS], second[SLOTS];
    take_sources(span, rows);
#pragma unroll
    for (int slot = 0; slot < SLOTS; ++slot) best[slot] = second[slot] = NO_SCORE;
    sweep(X, rows, centers, [&](int slot, int pass, const float* scores) {
        float earlier = best[slot];
#pragma unroll
        for (int place = 0; place < PLACES; ++place) {
            // The score carries its place in its last bits, which spares a comparison.
            float score = __uint_as_float((__float_as_uint(scores[place]) & ~15u) | place);
            second[slot] = fmaxf(second[slot], fminf(best[slot], score));
            best[slot] = fmaxf(best[slot], score);
        }
        if (best[slot] > earlier) passes[slot] = pass;
    });
    int leader = 0;
    float top = 0, runner_up = 0;
#pragma unroll
    for (int slot = 0; slot < SLOTS; ++slot) {
        int center = target_at(passes[slot], __float_as_uint(best[slot]) & 15);
        for (int gap = 1; gap < 4; gap *= 2) {
            float other = __shfl_xor_sync(ALL_LANES, best[slot], gap);
            int other_center = __shfl_xor_sync(ALL_LANES, center, gap);
            second[slot] = fmaxf(second[slot], __shfl_xor_sync(ALL_LANES, second[slot], gap));
            second[slot] = fmaxf(second[slot], fminf(best[slot], other));
            if (other > best[slot]) best[slot] = other, center = other_center;
        }
        // Each lane takes over one row. Picking by index would move the arrays out of registers.
        auto take = [&](auto& kept, auto value) {
            value = __shfl_sync(ALL_LANES, value, lane() % 8 * 4);
            if (slot == lane() / 8) kept = value;
        };
        take(leader, center), take(top, best[slot]), take(runner_up, second[slot]);
    }
    if (span.item() >= span.stop) return;
    int row = int(span.item());
    float most = X.band(row, centers).rival_key(Halves::key_of(X.squares[row], top));
    float bar = X.score_of(row, most);
    labels[row] = leader;
    // A marked zero is a denormal, which the GPU flushes, mark and all.
    if (fabsf(top) < 1e-30f || most == endless()) undecided.add(row);
    else if (runner_up >= bar) bars[row] = bar, doubtful.add(row);
}

// Lists the rivals of the doubtful rows at these `places`, and measures them. Rows with too many go
// to `undecided`.
KERNEL recheck(Span places, Halves X, Halves centers, RowList doubtful, RowList undecided,
               const float* bars, Exact exact, int* labels) {
    __shared__ int counts[THREADS], rivals[SHORTLIST][THREADS];
    places.stop = lesser(places.stop, i64(*doubtful.length));
    if (places.item() - lane() >= places.stop) return;
    int rows[SLOTS];
    float bar[SLOTS];
    take_sources(places, rows);
#pragma unroll
    for (int slot = 0; slot < SLOTS; ++slot)
        rows[slot] = doubtful.rows[rows[slot]], bar[slot] = bars[rows[slot]];
    counts[threadIdx.x] = 0;
    __syncwarp();
    sweep(X, rows, centers, [&](int slot, int pass, const float* scores) {
        u32 reached = reaching(scores, bar[slot]);
        int owner = threadIdx.x - lane() + source_at(slot);
        int at = reached ? atomicAdd(&counts[owner], __popc(reached)) : 0;
        for (; reached && at < SHORTLIST; reached &= reached - 1)
            rivals[at++][owner] = target_at(pass, __ffs(reached) - 1);
    });
    __syncwarp();
    if (places.item() >= places.stop) return;
    int row = doubtful.rows[places.item()], count = counts[threadIdx.x];
    if (count == 0 || count > SHORTLIST) return undecided.add(row);
    Nearest nearest;
    for (int at = 0; at < count; ++at) nearest.meet(exact, row, rivals[at][threadIdx.x]);
    labels[row] = nearest.center;
}

// Labels the rows at these `places` of X, or of the list if there is one. Threads that a short list
// would leave idle form teams, which share out each row's centers.
KERNEL by_brute_force(Span places, RowList listed, Exact exact, int* labels) {
    if (listed.rows) places.stop = lesser(places.stop, i64(*listed.length));
    i64 count = places.stop - places.start;
    int team = 1, n_centers = int(exact.centers.rows);
    while (team < WARP && team < n_centers && 2 * team * count <= thread_count()) team *= 2;
    for (i64 thread = thread_number(); thread - lane() < count * team; thread += thread_count()) {
        i64 place = thread >> (__ffs(team) - 1), row = places.start + place;
        Nearest nearest;
        if (place < count) {
            if (listed.rows) row = listed.rows[row];
            for (int center = lane() % team; center < n_centers; center += team)
                nearest.meet(exact, row, center);
        }
        for (int gap = team / 2; gap; gap /= 2) {
            int center = __shfl_xor_sync(ALL_LANES, nearest.center, gap);
            nearest.meet(center, __shfl_xor_sync(ALL_LANES, nearest.square, gap));
        }
        if (place < count && lane() % team == 0) labels[row] = nearest.center;
    }
}
