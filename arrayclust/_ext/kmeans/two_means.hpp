// Measures a row against two centers in one reading.
#pragma once
#include "distances/matrix.hpp"

namespace kmeans {
using namespace matrices;

// With g = row - center: writes g.g to `square`, and returns g.axis.
SIMD_INLINE double along(const Matrix& matrix, ptrdiff_t i, const double* center,
                         const double* axis, double* square) {
    return matrix.with_row(i, [&](auto* row, double) __attribute__((always_inline)) {
        constexpr int N = lanes<double>;
        const ptrdiff_t d = matrix.n_columns;
        ptrdiff_t j = 0;
        double squared = 0, product = 0;
        if (d >= N) {
            Doubles squares[2]{}, products[2]{};
            const auto add = [&](int half) __attribute__((always_inline)) {
                const Doubles gap = load_as<double>(row + j) - load(center + j);
                squares[half] = simd::fma(gap, gap, squares[half]);
                products[half] = simd::fma(gap, load(axis + j), products[half]);
                j += N;
            };
            while (j + 2 * N <= d) add(0), add(1);
            if (j + N <= d) add(0);
            squared = sum(squares[0] + squares[1]), product = sum(products[0] + products[1]);
        }
        for (int tail = 1; tail < N && j < d; ++tail, ++j) {
            const double gap = row[j] - center[j];
            squared += gap * gap, product += gap * axis[j];
        }
        *square = squared;
        return product;
    });
}

}  // namespace kmeans
