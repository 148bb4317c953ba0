// Hidden Markov recursions. A team of lanes walks one sequence, and shares out the states.
//
// The rows that are kept are logarithms, so nothing underflows. Products with the transition matrix
// are taken on plain probabilities, and redone on logarithms if the result is too small to trust.
#include "common.cuh"

constexpr int MAX_STATES = 256;
constexpr double LOG_TINY = -575;  // about 1e-250

// Sequence s is the steps [edges[s], edges[s + 1]). `order` lists them from longest to shortest,
// so that the teams of a warp finish together. `team` is a power of two, at most WARP.
struct Chain {
    const double* log_start;
    const double* moves;
    const double* log_moves;
    const i64* edges;
    const i64* order;
    i64 n_sequences;
    int k;
    int team;
};

// A thread's place. Every lane of a warp takes `turns` steps, if only to keep the others company.
struct Walker {
    i64 sequence, start, length, turns;
    int member, team, offset;

    INLINE Walker(const Chain& chain) : member(lane() % chain.team), team(chain.team) {
        i64 rank = thread_number() / team;
        sequence = rank < chain.n_sequences ? chain.order[rank] : -1;
        start = sequence < 0 ? 0 : chain.edges[sequence];
        length = sequence < 0 ? 0 : chain.edges[sequence + 1] - start;
        turns = warp_max(length);
        offset = threadIdx.x / WARP * MAX_STATES + lane() - member;
    }
    INLINE double team_max(double value) const {
        for (int gap = team / 2; gap; gap /= 2)
            value = greater(value, __shfl_xor_sync(ALL_LANES, value, gap));
        return value;
    }
};

INLINE double finite_or_zero(double value) { return value > -infinity() ? value : 0; }

// The greatest of logs[i] + log_moves[i][j], and the lowest i that has it.
INLINE double best_move(const Chain& chain, const double* logs, int j, int& from) {
    double best = -infinity();
    for (int i = 0; i < chain.k; ++i) {
        double score = logs[i] + chain.log_moves[i * chain.k + j];
        if (score > best) best = score, from = i;
    }
    return best;
}

INLINE double log_prior(const Chain& chain, const double* logs, const double* plain, int j) {
    double sum = 0;
    for (int i = 0; i < chain.k; ++i) sum = fma(plain[i], chain.moves[i * chain.k + j], sum);
    if ((sum = log(sum)) > LOG_TINY) return sum;
    int from;
    double best = best_move(chain, logs, j, from), total = 0;
    if (best == -infinity()) return best;
    for (int i = 0; i < chain.k; ++i)
        total += exp(logs[i] + chain.log_moves[i * chain.k + j] - best);
    return best + log(total);
}

// Fills, by step, whichever are given: `rows`, the forward rows less their maxima; `priors`, what
// they were before the step's evidence, or infinity at a first step; `pointers`, which asks for the
// best path instead of all. `lasts` then gets the state in which that path ends.
KERNEL forward(Chain chain, const double* table, const i64* index, double* rows, double* priors,
               u16* pointers, int* lasts, double* likelihoods) {
    __shared__ double shared[3][WARPS * MAX_STATES];
    Walker me(chain);
    double *logs = shared[0] + me.offset, *plain = shared[1] + me.offset;
    double *next = shared[2] + me.offset, total = 0;
    for (i64 t = 0; t < me.turns; ++t) {
        int k = t < me.length ? chain.k : 0;
        i64 step = me.start + t;
        const double* evidence = table + (k && index ? index[step] : step) * k;
        // An outlier's huge log-likelihoods would round the prior away.
        double shift = -infinity(), top = -infinity();
        for (int j = me.member; j < k; j += me.team) shift = greater(shift, evidence[j]);
        shift = finite_or_zero(me.team_max(shift));
        for (int j = me.member; j < k; j += me.team) {
            int from = 0;
            double prior = t == 0    ? chain.log_start[j]
                           : pointers ? best_move(chain, logs, j, from)
                                      : log_prior(chain, logs, plain, j);
            if (pointers) pointers[step * k + j] = u16(from);
            if (priors) priors[step * k + j] = t ? prior : infinity();
            top = greater(top, next[j] = prior + (evidence[j] - shift));
        }
        top = me.team_max(top);
        if (k) total += top + shift;
        __syncwarp();
        for (int j = me.member; j < k; j += me.team) {
            logs[j] = next[j] - finite_or_zero(top);
            if (!pointers) plain[j] = exp(logs[j]);
            if (rows) rows[step * k + j] = logs[j];
        }
        __syncwarp();
    }
    if (me.member || me.sequence < 0) return;
    double sum = 0;
    for (int j = chain.k; j--;) {
        if (!pointers) sum += plain[j];
        else if (logs[j] == 0 || total == -infinity()) lasts[me.sequence] = j;
    }
    likelihoods[me.sequence] = pointers ? total : total + log(sum);
}

// Given the next state, a step depends on its past alone. So the posteriors follow from the
// forward rows, and never exceed one. `reversed` is the transposed transition matrix.
KERNEL smooth(Chain chain, const double* reversed, const double* rows, const double* priors,
              const double* weights, double* posteriors) {
    // The next step's posteriors over its priors; or, where that might overflow, their negatives.
    __shared__ double shared[2][WARPS * MAX_STATES];
    Walker me(chain);
    double weight = me.length ? weights[me.sequence] : 0;
    for (i64 back = 0; back < me.turns; ++back) {
        int k = back < me.length ? chain.k : 0;
        i64 at = (me.start + me.length - 1 - back) * k;
        double *later = shared[back % 2] + me.offset, *ratios = shared[1 - back % 2] + me.offset;
        double last_total = 0;
        for (int j = 0; back == 0 && j < k; ++j) last_total += exp(rows[at + j]);
        for (int i = me.member; i < k; i += me.team) {
            double own = rows[at + i], prior = priors[at + i], sum = 0, rare = 0;
            for (int j = 0; back && j < k; ++j) {
                if (later[j] >= 0) sum = fma(reversed[j * k + i], later[j], sum);
                else rare -= later[j] * exp(own + chain.log_moves[i * k + j] - priors[at + k + j]);
            }
            if (!back) sum = 1 / last_total;
            double posterior = own == -infinity() ? 0 : exp(own) * sum + rare;
            posteriors[at + i] = posterior * weight;
            ratios[i] = prior > LOG_TINY ? posterior * exp(-prior) : -posterior;
        }
        __syncwarp();
    }
}

// sums[part][i][j] gets the expected moves from i to j into every n_parts-th step.
KERNEL count_moves(Chain chain, i64 n_steps, const double* rows, const double* priors,
                   const double* posteriors, int n_parts, double* sums) {
    int k = chain.k, i = int(thread_number() / k % k), j = int(thread_number() % k);
    i64 part = thread_number() / (k * k);
    if (part >= n_parts) return;
    double log_move = chain.log_moves[i * k + j], sum = 0;
    for (i64 step = 1 + part; step < n_steps && log_move > -infinity(); step += n_parts)
        if (double posterior = posteriors[step * k + j])
            sum += posterior * exp(rows[(step - 1) * k + i] + log_move - priors[step * k + j]);
    sums[thread_number()] = sum;
}

KERNEL trace_back(Chain chain, const u16* pointers, const int* lasts, i64* path) {
    if (thread_number() >= chain.n_sequences) return;
    i64 sequence = chain.order[thread_number()];
    int state = lasts[sequence];
    for (i64 step = chain.edges[sequence + 1]; step-- > chain.edges[sequence];)
        path[step] = state, state = pointers[step * chain.k + state];
}
