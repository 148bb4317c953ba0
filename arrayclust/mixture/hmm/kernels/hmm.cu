// Hidden Markov inference; equations are those of Rabiner (1989). `above` is always the same
// kernel's result on the chain of the pieces, or null if the chain is not cut. Only then are
// `likelihoods` filled. The constant BEST is set for Viterbi's kernels. What a kernel makes of a
// last row counts only in the last stage.
#include "recursions.cuh"

INLINE double only(bool chosen) { return !chosen ? -infinity() : BEST ? 0 : 1; }

// Makes a Chain's emissions and shifts, with a team for each row. This is the one exp of a step.
KERNEL shift_emissions(const double* logs, i64 n_rows, int count, int team_size, double* emissions,
                       double* shifts) {
    i64 row = thread_number() / team_size;
    int member = lane() % team_size, k = row < n_rows ? count : 0;
    double shift = -infinity();
    for (int j = member; j < k; j += team_size) shift = greater(shift, logs[row * k + j]);
    shift = finite_or_zero(team_max(shift, team_size));
    for (int j = member; j < k; j += team_size) {
        double relative = logs[row * k + j] - shift;
        emissions[row * k + j] = BEST ? relative : from_log(relative);
    }
    if (k && !member) shifts[row] = shift;
}

// Makes the chain of the pieces, by a recursion over each one from every state.
KERNEL transfer(Stage stage, Chain chain, double* log_transition, double* shifts) {
    Team me(chain, chain.k);
    Forward result = recurse(stage, chain, me, {}, [&](int j) { return only(j == me.copy); });
    for (int j = me.member; j < me.k; j += me.size)
        log_transition[(me.piece * me.k + me.copy) * me.k + j] =
            (BEST ? result.row[j] : to_log(result.row[j])) + result.scale;
    if (me.k && !me.copy && !me.member) shifts[me.piece] = result.shift;
}

KERNEL filter(Stage stage, Chain chain, const double* above, double* alpha, double* priors,
              double* likelihoods) {
    Team me(chain);
    auto entry = [&](int j) { return above[(me.piece - 1) * me.k + j]; };
    Forward result = recurse(stage, chain, me, {alpha, priors, nullptr}, entry);
    // The next piece's priors must follow from this row exactly, not just up to rounding.
    for (int j = me.member; j < me.k && !me.is_last; j += me.size)
        alpha[(me.start + me.length - 1) * me.k + j] = above[me.piece * me.k + j];
    if (above || me.member || !me.k) return;
    double sum = 0;
    for (int j = 0; j < me.k; ++j) sum += plain_or_zero(result.row[j]);
    likelihoods[me.sequence] = result.scale + result.shift + log(sum);
    chain.note_scale(me.sequence, result.scale);
}

// A piece starts from the one state in which the piece before it ends, so their paths always join.
KERNEL decode(Stage stage, Chain chain, const i64* above, u16* pointers, i64* path,
              double* likelihoods) {
    Team me(chain);
    auto entry = [&](int j) { return only(j == above[me.piece - 1]); };
    Forward result = recurse(stage, chain, me, {nullptr, nullptr, pointers}, entry);
    if (me.member || !me.k) return;
    i64 state = 0;
    for (int j = 1; j < me.k; ++j)
        if (result.row[j] > result.row[state]) state = j;
    if (above) {
        state = above[me.piece];
    } else {
        likelihoods[me.sequence] = result.scale + result.shift;
        chain.note_scale(me.sequence, result.scale);
    }
    path[me.start + me.length - 1] = state;
}

// Follows the pointers back (eq. 35) from the last state of each piece, which `decode` has set.
KERNEL trace(Stage stage, Chain chain, const u16* pointers, i64* path) {
    Team me(chain);
    if (me.member || stage.from >= me.length) return;
    i64 step = me.start + me.length - 1 - stage.from, state = path[step];
    for (i64 back = stage.from; back < stage.to && step > me.start; ++back, --step)
        path[step - 1] = state = pointers[step * me.k + state];
}

// Given the next state, a step depends on its past alone. So the posteriors (eq. 27) follow from
// the forward rows, and never exceed one. `reversed` is the transposed transition matrix, and the
// `weights` are in units of `unit`.
//
// Each prior is replaced for count_xi: by the weighted posterior over it or, if it is too small to
// divide by, by its logarithm.
KERNEL smooth(Stage stage, Chain chain, const double* above, const double* reversed,
              const double* alpha, double* priors, const double* weights, double unit,
              double* posteriors) {
    // The next step's posteriors over its priors; or, where those are too small, their negatives.
    __shared__ double shared[2][WARPS * MAX_STATES];
    Team me(chain);
    double weight = me.k ? or_one(weights, me.sequence) : 0, whole_weight = weight * unit;
    double* carried = stage.of_team(chain);
    for (int j = me.member; j < me.k && stage.from && stage.from < me.length; j += me.size)
        shared[stage.from % 2][me.offset + j] = carried[j];
    __syncwarp();
    for (i64 back = stage.from; back < lesser(me.turns, stage.to); ++back) {
        int k = back < me.length ? me.k : 0;
        i64 step = me.start + me.length - 1 - back, at = step * k;
        double *later = shared[back % 2] + me.offset, *ratios = shared[1 - back % 2] + me.offset;
        auto last = [&](int j) {
            return above ? above[me.piece * k + j] : plain_or_zero(alpha[at + j]);
        };
        double last_total = 0;
        for (int j = 0; back == 0 && j < k; ++j) last_total += last(j);
        for (int i = me.member; i < k; i += me.size) {
            const double* log_transition = chain.into(step + 1) + i * k;
            double own = alpha[at + i], prior = priors[at + i], sum = 0, posterior = 0;
            for (int j = 0; back && j < k; ++j) {
                if (is_plain(later[j])) {
                    sum = fma(reversed[j * k + i], later[j], sum);
                } else if (bits_of(later[j])) {
                    double given = to_log(own) + log_transition[j] - priors[at + k + j];
                    posterior -= later[j] * exp(given);
                }
            }
            if (back) posterior = fma(plain_or_zero(own), sum, posterior);
            else if (last_total > 0) posterior = last(i) / last_total;
            posteriors[at + i] = posterior * whole_weight;
            if (!is_plain(posterior) || bits_of(prior) == bits_of(infinity()))
                ratios[i] = priors[at + i] = 0;
            else if (chain.transition && prior > TRUSTED)
                priors[at + i] = (ratios[i] = posterior / prior) * weight;
            else ratios[i] = -posterior, priors[at + i] = to_log(prior);
            if (stage.carried && back + 1 == stage.to) carried[i] = ratios[i];
        }
        __syncwarp();
    }
}

// sums[i][j][part] gets the expected transitions (eq. 37) from i to j into every n_parts-th step.
// `ratios` are what smooth made of the priors.
KERNEL count_xi(Chain chain, const double* alpha, const double* ratios, double unit,
                const double* posteriors, int n_parts, double* sums) {
    int k = chain.k, i = int(thread_number() / k % k), j = int(thread_number() % k);
    i64 part = thread_number() / (k * k), signs = 0;
    if (part >= n_parts) return;
    double sum = 0, log_a = chain.log_transition[i * k + j];
    // With no branch in it, the loads of several steps are under way at once.
#pragma unroll 4
    for (i64 step = 1 + part; step < chain.n_steps; step += n_parts) {
        double ratio = ratios[step * k + j];
        sum = fma(plain_or_zero(alpha[(step - 1) * k + i]), plain_or_zero(ratio), sum);
        signs |= __double_as_longlong(ratio);
    }
    sum = sum * chain.transition[i * k + j] * unit;
    for (i64 step = 1 + part; signs < 0 && step < chain.n_steps; step += n_parts)
        if (double log_prior = ratios[step * k + j]; log_prior < 0) {
            double given = to_log(alpha[(step - 1) * k + i]) + log_a - log_prior;
            sum += posteriors[step * k + j] * exp(lesser(given, 0.0));
        }
    sums[i64(i * k + j) * n_parts + part] = sum;
}
