// One iteration of affinity propagation for the messages between all rows and one candidate.
// Every operation is scikit-learn's, in its order, since rounding decides between tied exemplars.
#pragma once
#include <algorithm>

#include "core/simd.hpp"

namespace messages {

using V = simd::Vec<double>;
constexpr int LANES = simd::lanes<double>;

// Access to a whole vector, and to one value of the rest.
struct Whole {
    template <class T> V operator()(const T* from) const { return simd::load_as<double>(from); }
    void operator()(double* to, V v) const { simd::store(to, v); }
    static constexpr int count = LANES;
};
struct Single {
    template <class T> V operator()(const T* from) const { return simd::splat<double>(*from); }
    void operator()(double* to, V v) const { *to = v[0]; }
    static constexpr int count = 1;
};

template <class Body> SIMD_INLINE void each(ptrdiff_t n, Body body) {
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES) body(i, Whole{});
    for (; i < n; ++i) body(i, Single{});
}

// `best` and `second` are each row's two greatest a + s, and `new_best` and `new_second` gather
// those of the next iteration. `floors` is zero, but minus infinity at the candidate.
template <class T> static void update(
    const T* s, double* r, double* a, ptrdiff_t n, double damping, const double* floors,
    const double* best, const double* second, double* new_best, double* new_second
) {
    const double rest = 1 - damping;
    double support = 0;
    each(n, [&](ptrdiff_t i, auto at) {
        V rival = at(a + i) + at(s + i) == at(best + i) ? at(second + i) : at(best + i);
        V value = at(r + i) * damping + (at(s + i) - rival) * rest, floor = at(floors + i);
        at(r + i, value);
        // The sum must be in row order, but few terms are above their floor.
        if (simd::at_most(value, floor) != (1u << LANES) - 1)
            for (int j = 0; j < at.count; ++j) support += std::max(r[i + j], floors[i + j]);
    });
    each(n, [&](ptrdiff_t i, auto at) {
        // This loop finds its values in the cache, so it fetches those of the next candidate.
        __builtin_prefetch(s + n + i, 0, 2);
        __builtin_prefetch(r + n + i, 0, 2);
        __builtin_prefetch(a + n + i, 0, 2);
        V floor = at(floors + i), lack = simd::max(simd::max(at(r + i), floor) - support, floor);
        V value = at(a + i) * damping - lack * rest, sum = value + at(s + i);
        V top = at(new_best + i), next = at(new_second + i);
        at(a + i, value);
        at(new_second + i, simd::max(next, simd::min(sum, top)));
        at(new_best + i, simd::max(top, sum));
    });
}

}  // namespace messages
