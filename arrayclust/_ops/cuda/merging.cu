// Rounds of merges on a symmetric matrix of the distances between clusters.
//
// For Ward's linkage it holds mean squared distances between their rows, which merge as under
// average linkage. Less half of the two cells on the diagonal, that is the square between centres.
#include "common.cuh"

// The first `n_steps` of the clusters have each absorbed one of `gone`.
struct Round {
    const int* clusters;
    const double* masses;
    const int* gone;
    const double* shares;
    int n_clusters;
    int n_steps;
};

// One thread for each step and cluster.
KERNEL merge(Round round, bool is_complete, i64 n, double* matrix, double* diagonal) {
    int step = int(thread_number() / round.n_clusters), j = int(thread_number() % round.n_clusters);
    if (step >= round.n_steps || (step < j && j < round.n_steps)) return;
    auto mix = [&](double kept, double gone, double share) {
        return is_complete ? greater(kept, gone) : kept + share * (gone - kept);
    };
    i64 own = round.clusters[step], other = round.clusters[j];
    auto to = [&](i64 column) {
        return mix(matrix[own * n + column], matrix[round.gone[step] * n + column],
                   round.shares[step]);
    };
    double distance = to(other);
    if (j < round.n_steps) distance = mix(distance, to(round.gone[j]), round.shares[j]);
    matrix[own * n + other] = matrix[other * n + own] = distance;
    if (diagonal && j == step) diagonal[own] = distance;
}

// One block finds each wanted cluster's partner and height. Ties go to the next cluster after it.
KERNEL search(Round round, i64 n, const double* matrix, const double* diagonal, double* found) {
    i64 own = round.clusters[blockIdx.x];
    double least = infinity(), lightness = 1 / round.masses[blockIdx.x];
    u32 ahead = ~0u;
#pragma unroll 4
    for (int j = threadIdx.x; j < round.n_clusters; j += THREADS) {
        int other = round.clusters[j];
        double height = matrix[own * n + other];
        if (diagonal) {
            double square = greater(2 * height - diagonal[own] - diagonal[other], 0.0);
            height = sqrt(square) / sqrt(lightness + 1 / round.masses[j]);
        }
        u32 gap = u32(other - own);
        if (gap && (height < least || (height == least && gap < ahead)))
            least = height, ahead = gap;
    }
    double best = block_min(least);
    ahead = block_min(least == best ? ahead : ~0u);
    if (threadIdx.x == 0)
        found[2 * blockIdx.x] = u32(own) + ahead, found[2 * blockIdx.x + 1] = best;
}
