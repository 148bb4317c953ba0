// Compiled for each WIDTH, the number of whitened columns that a thread works on at once.
#include "tiles.cuh"

// Component c gives row x the score offsets[c] - |(x - means[c]) factors[c]|^2 / 2. The factors
// are diagonals if `stride` is 0, or else upper triangles whose rows are padded to that length.
struct Gaussians {
    const double* means;
    const double* factors;
    const double* offsets;
    int count;
    int stride;
    bool is_shared;

    INLINE double score(Point x, int d, int component) const {
        const double* mean = means + i64(component) * d;
        double square = 0;
        if (!stride) {
            for (int c = 0; c < d; ++c) {
                double whitened = (x(c) - mean[c]) * factors[i64(component) * d + c];
                square = fma(whitened, whitened, square);
            }
        }
        for (int first = 0; first < stride; first += WIDTH) {
            const double* row = factors + (is_shared ? 0 : i64(component) * d * stride) + first;
            double whitened[WIDTH] = {};
            for (int c = 0; c < lesser(d, first + WIDTH); ++c, row += stride) {
                double gap = x(c) - mean[c];
#pragma unroll
                for (int t = 0; t < WIDTH; t += 2) {
                    double2 pair = reinterpret_cast<const double2*>(row)[t / 2];
                    whitened[t] = fma(gap, pair.x, whitened[t]);
                    whitened[t + 1] = fma(gap, pair.y, whitened[t + 1]);
                }
            }
#pragma unroll
            for (int t = 0; t < WIDTH; ++t) square = fma(whitened[t], whitened[t], square);
        }
        return offsets[component] - 0.5 * (square < 1e290 ? square : 1e290);
    }
};

// In the order of Table in gaussians.py.
enum Table { SCORES, POSTERIORS, SOFT_SHARES, HARD_SHARES };

// Fills a row of `table`, a label and a log-likelihood for each row. Shares are posteriors in which
// negligible ones are zero, so that the moments can skip them.
KERNEL score_rows(Tiles rows, Gaussians gaussians, int kind, double* table, i64* labels,
                  double* likelihoods) {
    i64 i = thread_number();
    if (i >= rows.rows) return;
    double *own = table + i * gaussians.count, top = -infinity(), total = 0;
    int label = 0;
    for (int c = 0; c < gaussians.count; ++c) {
        double score = own[c] = gaussians.score(rows.point(i), rows.columns, c);
        if (score > top) top = score, label = c;
    }
    labels[i] = label;
    if (kind == SCORES) return;
    for (int c = 0; c < gaussians.count; ++c)
        total += own[c] = kind == HARD_SHARES ? c == label : exp(own[c] - top);
    for (int c = 0; c < gaussians.count; ++c)
        own[c] = kind != POSTERIORS && own[c] < 1e-21 ? 0 : own[c] / total;
    likelihoods[i] = top + log(total);
}
