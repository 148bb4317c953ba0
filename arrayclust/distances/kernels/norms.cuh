// The metrics that the filter can follow in float32.
#include "floats.cuh"
#include "metric.cuh"

// Calls use(norm), for a formula up to CHEBYSHEV. Loops inside it need not test the formula.
template <class Use> INLINE void with_norm(const Measure& measure, Use use) {
    if (measure.formula <= ARC) use(Squares());
    else if (measure.formula == MANHATTAN) use(Magnitudes());
    else use(Greatest());
}
