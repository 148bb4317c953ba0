// One iteration of affinity propagation for the messages between all rows and one candidate.
// Every operation is scikit-learn's, in its order, since rounding decides between tied exemplars.
#pragma once
#include <cmath>

#include "core/simd.hpp"

namespace messages {

SIMD_INLINE double larger(double a, double b) { return a > b ? a : b; }

// The sum, in row order, of the values above their floors. Few are, so most vectors are skipped.
SIMD_INLINE double support(const double* r, const double* floors, ptrdiff_t n) {
    constexpr int LANES = simd::lanes<double>;
    double total = 0;
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES)
        if (simd::at_most(simd::load(r + i), simd::load(floors + i)) != (1u << LANES) - 1)
            for (int j = 0; j < LANES; ++j) total += larger(r[i + j], floors[i + j]);
    for (; i < n; ++i) total += larger(r[i], floors[i]);
    return total;
}

// `best` and `second` are each row's two greatest a + s, and `new_best` and `new_second` gather
// those of the next iteration. `floors` is zero, but minus infinity at the candidate.
template <class T> static void update(
    const T* __restrict s, double* __restrict r, double* __restrict a, ptrdiff_t n, double damping,
    const double* __restrict floors, const double* __restrict best, const double* __restrict second,
    double* __restrict new_best, double* __restrict new_second
) {
    for (ptrdiff_t i = 0; i < n; ++i) {
        double top = best[i], next = second[i], rival = a[i] + s[i] == top ? next : top;
        r[i] = r[i] * damping + (s[i] - rival) * (1 - damping);
    }
    const double total = support(r, floors, n);
    for (ptrdiff_t i = 0; i < n; ++i) {
        a[i] = a[i] * damping - larger(larger(r[i], floors[i]) - total, floors[i]) * (1 - damping);
        double sum = a[i] + s[i], top = new_best[i];
        new_second[i] = larger(new_second[i], sum < top ? sum : top);
        new_best[i] = larger(top, sum);
    }
}

}  // namespace messages
