// The rounds of k-means++. The filter marks the rows that a candidate may be nearer to than their
// nearest seeds, with a bit for each of up to TRIED candidates. Only those pairs are measured.
#include "floats.cuh"
#include "halves.cuh"

constexpr int TRIED = 8;

KERNEL mark_by_floats(Floats rows, Floats candidates, const double* closest, u16* marks) {
    i64 row = thread_number();
    if (row >= rows.rows) return;
    float keys[TRIED] = {};
    candidates.extend<TRIED>(Squares(), rows.point(row), 0, 0, rows.columns, keys);
    Band band = rows.band(Squares(), rows.point(row));
    float most = band.most_key(band.length_of(closest[row], *rows.frame));
    marks[row] = u16(at_most<TRIED>(keys, most) & ((1 << candidates.rows) - 1));
}

KERNEL mark_by_halves(Halves X, Halves candidates, const double* closest, u16* marks) {
    int rows[SLOTS], row = int(lesser(thread_number(), i64(X.rows - 1)));
    take_sources({0, X.rows}, rows);
    Band band = X.band(row, candidates);
    float bar = X.score_of(row, band.most_key(band.length_of(closest[row], *X.frame)));
    u32 own = 0;
    sweep<TRIED / 4>(X, rows, candidates, [&](int slot, int, const float* scores) {
        u32 found = reaching<TRIED / 4>(scores, __shfl_sync(ALL_LANES, bar, source_at(slot)));
        found <<= target_at(0, 0);
        for (int gap = 1; gap < 4; gap *= 2) found |= __shfl_xor_sync(ALL_LANES, found, gap);
        found = __shfl_sync(ALL_LANES, found, lane() % 8 * 4);
        if (slot == lane() / 8) own = found;
    });
    if (thread_number() < X.rows) marks[row] = u16(own);
}

// A warp takes a chunk of `size` rows, and leaves sums for it.
struct Chunks {
    Matrix X;
    const double* factors;
    const double* weights;
    int size;

    INLINE i64 start() const { return warp_number() * size; }
    INLINE int count() const { return int(lesser(i64(size), X.rows - start())); }

    // Calls use(row, bit, square) for the `wanted` marks, which are all set if there are none.
    // pick(bit) is the row of `points` to measure to.
    template <class Pick, class Use>
    INLINE void measure(const u16* marks, u32 wanted, Matrix points, Pick pick, Use use) const {
        deal_marks(
            count(), [&](int at) { return marks ? marks[start() + at] & wanted : wanted; },
            [&](int at, int bit, bool is_real) {
                i64 row = start() + at;
                if (is_real) use(row, bit, exact_square(X, row, factors, points, pick(bit)));
            });
    }
};

// gains[t][chunk] is how much candidate t would lower the chunk's potential.
KERNEL try_candidates(Chunks chunks, const double* closest, Matrix candidates, const u16* marks,
                      i64 n_chunks, double* gains) {
    __shared__ double saved[TRIED][THREADS];
    if (warp_number() >= n_chunks) return;
    for (int t = 0; t < TRIED; ++t) saved[t][threadIdx.x] = 0;
    chunks.measure(
        marks, (1u << candidates.rows) - 1, candidates, [](int t) { return t; },
        [&](i64 row, int t, double square) {
            if (is_less(square, closest[row]))
                saved[t][threadIdx.x] += (closest[row] - square) * or_one(chunks.weights, row);
        });
    __syncwarp();
    int t = lane() % TRIED, first = threadIdx.x - t;
    double total = 0;
    for (int at = first; at < first + TRIED; ++at) total += saved[t][at];
    total = warp_sum(total, TRIED);
    if (lane() < candidates.rows) gains[t * n_chunks + warp_number()] = total;
}

// Adds `seed`, if there is one, and sums each chunk's potential. Given `marks`, it measures only
// the rows that have bit `tried_as` set.
KERNEL add_seed(Chunks chunks, double* closest, Matrix seed, bool is_first, const u16* marks,
                int tried_as, double* potentials) {
    if (chunks.start() >= chunks.X.rows) return;
    if (seed.rows)
        chunks.measure(
            marks, 1u << tried_as, seed, [](int) { return 0; },
            [&](i64 row, int, double square) {
                if (is_first || is_less(square, closest[row])) closest[row] = square;
            });
    __syncwarp();
    double potential = 0;
    for (i64 row = chunks.start() + lane(); row < chunks.start() + chunks.count(); row += WARP)
        potential = fma(closest[row], or_one(chunks.weights, row), potential);
    potential = warp_sum(potential);
    if (lane() == 0) potentials[warp_number()] = potential;
}

// The first place in [start, stop) at which the running potential exceeds `target` or, failing
// that, the last with any. What lies before it is taken off the target. All the block takes part.
template <class Potential>
INLINE i64 passing(i64 start, i64 stop, double& target, Potential potential) {
    __shared__ double sums[THREADS];
    while (stop - start > 1) {
        i64 step = (stop - start + THREADS - 1) / THREADS, from = start + threadIdx.x * step;
        double sum = 0, held = 0;
        for (i64 at = from; at < lesser(from + step, stop); ++at) sum += potential(at);
        __syncthreads();  // the last step may still be reading
        sums[threadIdx.x] = sum;
        __syncthreads();
        int chosen = 0;
        for (int part = 0; part < THREADS && !(held > target); ++part)
            if (sums[part] > 0) target -= held, held = sums[part], chosen = part;
        start += chosen * step, stop = lesser(start + step, stop);
    }
    return start;
}

// A block to each target.
KERNEL draw(i64 n_rows, const double* weights, int chunk, const double* closest,
            const double* potentials, const double* targets, i64* rows) {
    double target = targets[blockIdx.x];
    i64 n_chunks = (n_rows + chunk - 1) / chunk;
    i64 start = chunk * passing(0, n_chunks, target, [&](i64 at) { return potentials[at]; });
    i64 row = passing(start, lesser(start + chunk, n_rows), target,
                      [&](i64 at) { return closest[at] * or_one(weights, at); });
    if (threadIdx.x == 0) rows[blockIdx.x] = row;
}
