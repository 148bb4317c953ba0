// Searches within a `radius`, which is a key, among wide Euclidean rows.
#include "screen.cuh"
#include "union_find.cuh"

KERNEL mark(Halves sources, Halves targets, double radius, Marks within, Marks close,
            u64* n_close) {
    int rows[SLOTS];
    float sure[SLOTS], bars[SLOTS];
    take_sources({within.start, within.stop}, rows);
    float length = Band{true}.length_of(radius, *sources.frame);
#pragma unroll
    for (int slot = 0; slot < SLOTS; ++slot) {
        Band band = sources.band(rows[slot], targets);
        sure[slot] = sources.score_of(rows[slot], band.sure_key(length));
        bars[slot] = sources.score_of(rows[slot], band.most_key(length));
    }
    u32 count = 0;
    sweep(sources, rows, targets, [&](int slot, int pass, const float* scores) {
        u32 inside = reaching(scores, sure[slot]), unsure = reaching(scores, bars[slot]) & ~inside;
        within.set(slot, pass, inside), close.set(slot, pass, unsure);
        count += __popc(unsure);
    });
    tally(count, n_close);
}

// A warp takes a `run` of words, which may span several sources.
KERNEL settle(Share share, Matrix sources, Matrix targets, double radius, Marks close, int run,
              Marks within) {
    i64 first = share.warp() * run, left = (close.stop - close.start) * close.n_words - first;
    if (left <= 0) return;
    deal_marks(
        int(lesser(left, i64(run))), [&](int at) { return close.words(close.start)[first + at]; },
        [&](int at, int bit, bool is_real) {
            i64 i = close.start + (first + at) / close.n_words;
            int word = int((first + at) % close.n_words);
            if (!is_real) return;
            if (exact_square(sources, i, nullptr, targets, Marks::target(word, bit)) <= radius)
                atomicOr(within.words(i) + word, 1u << bit);
        });
}

// In the rest, a warp takes a source. Calls visit(j) for a lane's share of its neighbors.
template <class Visit> INLINE void each_neighbor(const Marks& within, i64 i, Visit visit) {
    for (int word = lane(); word < within.n_words; word += WARP)
        for (u32 bits = within.words(i)[word]; bits; bits &= bits - 1)
            visit(Marks::target(word, __ffs(bits) - 1));
}

KERNEL count_within(Marks within, double enough, const double* weights, double* counts) {
    i64 i = within.start + warp_number();
    if (i >= within.stop) return;
    double weight = 0;
    if (weights) {
        each_neighbor(within, i, [&](int j) { if (is_less(weight, enough)) weight += weights[j]; });
        weight = warp_sum(weight);
    } else {
        int count = 0;
        for (int word = lane(); word < within.n_words; word += WARP)
            count += __popc(within.words(i)[word]);
        weight = warp_sum(count);
    }
    if (lane() == 0) counts[i] = lesser(weight, enough);
}

KERNEL join_neighbors(Marks within, const bool* members, int* parents) {
    i64 i = within.start + warp_number();
    if (i >= within.stop || !members[i]) return;
    int root = find_root(parents, int(i));
    each_neighbor(within, i, [&](int j) {
        if (j >= i || !members[j] || __ldca(parents + j) == root) return;
        unite(parents, root, j);
        root = find_root(parents, root);
    });
}

// As unsigned, -1 is the greatest label. With `keep`, a source that has a label keeps it.
KERNEL lowest_label(Marks within, const i64* labels, bool keep, i64* found) {
    i64 i = within.start + warp_number();
    if (i >= within.stop) return;
    u64 lowest = keep ? labels[i] : -1;
    if (i64(lowest) < 0)
        each_neighbor(within, i, [&](int j) { lowest = lesser(lowest, u64(labels[j])); });
    lowest = warp_min(lowest);
    if (lane() == 0) found[i] = i64(lowest);
}
