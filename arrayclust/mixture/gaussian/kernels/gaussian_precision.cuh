// The type of the arithmetic. With SINGLE, which only float32 rows get, it is float32.
#include "common.cuh"

template <bool> struct Precision { using type = double; };
template <> struct Precision<true> { using type = float; };
using real = Precision<SINGLE>::type;

INLINE real entry(const Matrix& X, i64 row, int column) {
    if constexpr (SINGLE) return X.floats[row * X.columns + column];
    else return real(X(row, column));
}
