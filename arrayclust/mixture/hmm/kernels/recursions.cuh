// The forward (eq. 20) and Viterbi (eq. 33) recursions of Rabiner (1989). A team of lanes takes one
// piece of a sequence, and shares out the states.
//
// The forward rows are the probabilities of probabilities.cuh, rescaled when they get small.
// Viterbi's are logarithms throughout, since it only adds and compares.
//
// A piece acts on the state before it as one step does, with a transition matrix of its own. So the
// pieces of a chain are the steps of a shorter chain above it, which the same kernels solve: a
// parallel scan (Hassan, Sarkka and Garcia-Fernandez, 2021). Its results tell each piece how it
// begins and ends.
#include "probabilities.cuh"

constexpr int MAX_STATES = 256;
constexpr double RESCALE_BELOW = 0x1p-64;

// Sequence s is the steps [offsets[s], offsets[s + 1]) and, if the chain is cut, the pieces
// [first_pieces[s], first_pieces[s + 1]). Otherwise it is piece s, and `order` lists those from
// longest to shortest, so that the teams of a warp finish together. `team_size` is a power of two.
//
// A row of `emissions` is relative to its greatest, whose logarithm is in `shifts`: an outlier's
// huge log-likelihoods would round the prior away.
//
// A chain of pieces has no `log_start`, `transition` or `emissions`, but a `log_transition` into
// each step. The top row of that into a first step is its start.
//
// The topmost chain of pieces fills `imprecise` by sequence. An uncut chain of steps that has it
// too is a repeat of just those sequences, and has no `order`.
struct Chain {
    const double* log_start;
    const double* transition;
    const double* log_transition;
    const double* emissions;
    const double* shifts;
    const i64* symbols;
    const i64* offsets;
    const i64* first_pieces;
    const i64* order;
    int* imprecise;
    i64 n_sequences;
    i64 n_pieces;
    i64 n_steps;
    i64 piece_length;
    int k;
    int team_size;

    INLINE const double* into(i64 t) const { return log_transition + (transition ? 0 : t * k * k); }

    // A piece's matrix holds its `scale`. One that is huge on all paths rounds their odds away, as
    // after an outlier that only an unreachable state explains.
    INLINE void note_scale(i64 sequence, double scale) const {
        if (!transition) imprecise[sequence] = scale < -1e9 && scale > -infinity();
    }
};

// A launch takes this range of each piece's steps. If there are several, each team hands k + 2
// values on to the next in `carried`.
struct Stage {
    i64 from;
    i64 to;
    double* carried;

    INLINE double* of_team(const Chain& chain) const {
        return carried + thread_number() / chain.team_size * (chain.k + 2);
    }
};

// A thread's place, where each piece has `copies` teams. Every lane of a warp takes `turns` steps,
// if only to keep the others company. An idle team has no steps and no states.
struct Team {
    i64 piece, sequence = 0, start = 0, length = 0, turns;
    int copy, member, size, offset, k = 0;
    bool is_first = true, is_last = true;

    INLINE Team(const Chain& chain, int copies = 1) : size(chain.team_size) {
        piece = thread_number() / size / copies, copy = int(thread_number() / size % copies);
        member = lane() % size, offset = threadIdx.x / WARP * MAX_STATES + lane() - member;
        if (piece < chain.n_pieces) place(chain);
        turns = warp_max(length);
    }
    INLINE void place(const Chain& chain) {
        i64 number = 0;
        if (const i64* firsts = chain.first_pieces) {
            sequence = first_where(chain.n_sequences, [&](i64 s) { return firsts[s + 1] > piece; });
            number = piece - firsts[sequence], is_last = piece + 1 == firsts[sequence + 1];
        } else {
            sequence = piece = chain.order ? chain.order[piece] : piece;
            if (!chain.order && !chain.imprecise[sequence]) return;
        }
        is_first = number == 0;
        if (is_first && copy) return;
        start = chain.offsets[sequence] + number * chain.piece_length, k = chain.k;
        length = is_last ? chain.offsets[sequence + 1] - start : chain.piece_length;
    }
};

INLINE double team_max(double value, int team_size) {
    for (int gap = team_size / 2; gap; gap /= 2)
        value = greater(value, __shfl_xor_sync(ALL_LANES, value, gap));
    return value;
}

// The greatest of logs[i] + log_transition[i][j], and the lowest i that has it.
INLINE double max_sum(const double* logs, const double* log_transition, int k, int j, int& from) {
    double best = -infinity();
    for (int i = 0; i < k; ++i) {
        double score = logs[i] + log_transition[i * k + j];
        if (score > best) best = score, from = i;
    }
    return best;
}

// The probability of state j after this `row`, of which `plain` leaves the tiny entries out.
INLINE double sum_product(const Chain& chain, const double* row, const double* plain,
                          const double* log_transition, int j) {
    int k = chain.k;
    if (chain.transition) {
        double sum = 0;
        for (int i = 0; i < k; ++i) sum = fma(plain[i], chain.transition[i * k + j], sum);
        if (sum > TRUSTED) return sum;
    }
    return dot_in_logs(row, log_transition + j, k);
}

// The last row is `row` times exp(scale + shift), of which `shift` is the same on every path.
struct Forward {
    const double* row;
    double scale, shift;
};

// What to fill by step, if given: the rescaled forward rows; what they were before the step's
// emission, or infinity at a first step; and the back pointers (eq. 33b).
struct Outputs {
    double *alpha, *priors;
    u16* pointers;
};

// The recursion over all paths or the BEST, from the row entry(j) before the piece.
template <class Entry>
INLINE Forward recurse(const Stage& stage, const Chain& chain, const Team& me, Outputs out,
                       Entry entry) {
    __shared__ double shared[3][WARPS * MAX_STATES];
    double *row = shared[0] + me.offset, *plain = shared[1] + me.offset;
    double* next = shared[2] + me.offset;
    Forward result = {row, 0, 0};
    double* carried = stage.of_team(chain);
    if (me.k && stage.from) result.scale = carried[me.k], result.shift = carried[me.k + 1];
    for (int j = me.member; j < me.k && (stage.from || !me.is_first); j += me.size)
        plain[j] = plain_or_zero(row[j] = stage.from ? carried[j] : entry(j));
    __syncwarp();
    for (i64 t = stage.from; t < lesser(me.turns, stage.to); ++t) {
        int k = t < me.length ? me.k : 0;
        i64 step = me.start + t, emitted = k && chain.symbols ? chain.symbols[step] : step;
        const double* log_transition = chain.into(step);
        double top = -infinity();
        for (int j = me.member; j < k; j += me.size) {
            int from = 0;
            bool begins = me.is_first && t == 0;
            double value;
            if (begins) {
                value = (chain.transition ? chain.log_start : log_transition)[j];
                if (!BEST) value = from_log(value);
            } else {
                value = BEST ? max_sum(row, log_transition, k, j, from)
                             : sum_product(chain, row, plain, log_transition, j);
            }
            if (out.pointers) out.pointers[step * k + j] = u16(from);
            if (out.priors) out.priors[step * k + j] = begins ? infinity() : value;
            if (chain.emissions) {
                double emission = chain.emissions[emitted * k + j];
                value = BEST ? value + emission : times(value, emission);
            }
            top = greater(top, next[j] = value);
        }
        top = team_max(top, me.size);
        if (k) result.shift += chain.shifts[emitted];
        if (k && BEST) {
            result.scale += top;
            for (int j = me.member; j < k; j += me.size) next[j] -= finite_or_zero(top);
        } else if (k && top < RESCALE_BELOW) {
            Rescaling rescaled(top);
            result.scale += rescaled.log_removed;
            for (int j = me.member; j < k; j += me.size) next[j] = rescaled(next[j]);
        }
        __syncwarp();
        for (int j = me.member; j < k; j += me.size) {
            row[j] = next[j];
            if (!BEST) plain[j] = plain_or_zero(next[j]);
            if (out.alpha) out.alpha[step * k + j] = next[j];
        }
        __syncwarp();
    }
    if (!me.k || !stage.carried) return result;
    for (int j = me.member; j < me.k; j += me.size) carried[j] = row[j];
    if (!me.member) carried[me.k] = result.scale, carried[me.k + 1] = result.shift;
    return result;
}
