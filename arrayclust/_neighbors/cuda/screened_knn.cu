// The lightest edges among wide Euclidean rows.
//
// The targets fall into groups. Each group has an edge that weighs no more than its least rounded
// key allows, so the n-th least of those keys bounds the n lightest edges. A second sweep marks the
// edges that may be within that bound, and only those are measured.
#include "heap.cuh"
#include "metric.cuh"
#include "screen.cuh"

// `floors` are the cores as rounded keys.
struct Ends {
    Matrix X;
    Halves halves;
    const double* cores;
    const float* floors;
    const int* labels;
};

// A core that is cut off at 2^100 is out of range, so it bounds nothing.
KERNEL round_cores(i64 count, const double* cores, Measure measure, const double* frame,
                   float* floors) {
    i64 i = thread_number();
    if (i >= count) return;
    floors[i] = fminf(float(measure.key_above(cores[i]) * *frame * *frame), 0x1p100f);
}

// Calls visit(slot, pass, keys) with the rounded keys of edges, but for the sources' own cores.
// An edge within a label has an infinite one.
template <class Visit>
INLINE void sweep_edges(const Ends& sources, const int* rows, const Ends& targets, Visit visit) {
    float floors[PLACES];
    int labels[PLACES];
    sweep(sources.halves, rows, targets.halves, [&](int slot, int pass, const float* scores) {
        float keys[PLACES], square = sources.halves.squares[rows[slot]];
        int label = sources.labels[rows[slot]];
#pragma unroll
        for (int place = 0; place < PLACES; ++place) {
            if (slot == 0) {
                int j = lesser(target_at(pass, place), targets.halves.rows - 1);
                floors[place] = targets.floors[j], labels[place] = targets.labels[j];
            }
            float key = fmaxf(Halves::key_of(square, scores[place]), floors[place]);
            keys[place] = labels[place] == label ? endless() : key;
        }
        visit(slot, pass, keys);
    });
}

// A group is the targets that one lane scores. `least` has a row for each source.
KERNEL least_in_groups(Span span, Ends sources, Ends targets, float* least) {
    int rows[SLOTS];
    take_sources(span, rows);
    float found[SLOTS] = {endless(), endless(), endless(), endless()};
    sweep_edges(sources, rows, targets, [&](int slot, int, const float* keys) {
#pragma unroll
        for (int place = 0; place < PLACES; ++place) found[slot] = fminf(found[slot], keys[place]);
    });
#pragma unroll
    for (int slot = 0; slot < SLOTS; ++slot)
        if (i64 row = thread_number() - lane() + source_at(slot); span.start + row < span.stop)
            least[(row * gridDim.y + blockIdx.y) * 4 + lane() % 4] = found[slot];
}

// Without `bounds`, it marks every edge.
KERNEL mark(Ends sources, Ends targets, const float* bounds, Marks marks, u64* n_marks) {
    int rows[SLOTS];
    float most[SLOTS];
    take_sources({marks.start, marks.stop}, rows);
#pragma unroll
    for (int slot = 0; slot < SLOTS; ++slot) {
        float bound = bounds ? bounds[rows[slot] - marks.start] : endless();
        Band band = sources.halves.band(rows[slot], targets.halves);
        most[slot] = fminf(band.rival_key(fmaxf(bound, sources.floors[rows[slot]])), MOST_KEY);
    }
    u32 count = 0;
    sweep_edges(sources, rows, targets, [&](int slot, int pass, const float* keys) {
        u32 found = at_most<PLACES>(keys, most[slot]);
        marks.set(slot, pass, found), count += __popc(found);
    });
    tally(count, n_marks);
}

// A warp takes a source, and each row of blocks a part of its targets.
KERNEL collect(Share share, Measure measure, Ends sources, Ends targets, Marks marks, Heaps heaps) {
    i64 i = marks.start + share.warp();
    if (i >= marks.stop) return;
    Heap heap = heaps.of(share.warp(), blockIdx.y);
    auto edge = [&](int part) { return int(i64(marks.n_words) * part / gridDim.y); };
    int first = edge(blockIdx.y);
    deal_marks(
        edge(blockIdx.y + 1) - first, [&](int at) { return marks.words(i)[first + at]; },
        [&](int at, int bit, bool enters) {
            int j = Marks::target(first + at, bit);
            double weight = larger(sources.cores[i], targets.cores[j]);
            if ((enters = enters && heap.precedes(weight, j, 0))) {
                double square = exact_square(sources.X, i, nullptr, targets.X, j);
                enters = heap.precedes(weight = larger(weight, measure.distance(square)), j, 0);
            }
            // The lanes take turns at the heap.
            for (u32 waiting = __ballot_sync(ALL_LANES, enters); waiting; waiting &= waiting - 1) {
                __syncwarp();
                if (lane() == __ffs(waiting) - 1 && heap.precedes(weight, j, 0))
                    replace_greatest(heap, weight, j);
            }
        });
}
