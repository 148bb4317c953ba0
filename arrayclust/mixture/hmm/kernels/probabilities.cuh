// Probabilities that cannot underflow. A positive number stands for itself. One that would fall
// below TINY is held as its logarithm instead, which is negative, so that zero is minus infinity.
// The order of the numbers is that of the probabilities, and only the tiny ones need exp and log.
#include "common.cuh"

constexpr double TINY = 1e-280, LOG_TINY = -644.7238260383328;
// A sum of at least this much loses nothing by leaving out the terms that are logarithms.
constexpr double TRUSTED = 1e-250;

// The sign is read as an integer, since even a comparison takes the float64 unit.
INLINE bool is_plain(double p) { return __double_as_longlong(p) > 0; }
INLINE double plain_or_zero(double p) { return is_plain(p) ? p : 0; }
INLINE double from_log(double value) { return value > LOG_TINY ? exp(value) : value; }
INLINE double to_log(double p) { return is_plain(p) ? log(p) : p; }
INLINE double finite_or_zero(double value) { return value > -infinity() ? value : 0; }

INLINE double times(double p, double q) {
    if (double product = p * q; is_plain(p) && product > TINY) return product;
    return lesser(p, q) > -infinity() ? from_log(to_log(p) + to_log(q)) : -infinity();
}

// The sum of row[i] exp(logs[i * k]) over the k states.
INLINE double dot_in_logs(const double* row, const double* logs, int k) {
    double top = -infinity(), total = 0;
    for (int i = 0; i < k; ++i) {
        if (lesser(row[i], logs[i * k]) == -infinity()) continue;
        double term = to_log(row[i]) + logs[i * k], odds = exp(-fabs(term - top));
        total = term > top ? fma(total, odds, 1.0) : total + odds, top = greater(top, term);
    }
    return total > 0 ? from_log(top + log(total)) : top;
}

// Brings a row whose greatest is `top` back near one: by a power of two, unless all of it is tiny.
struct Rescaling {
    double factor = 0, log_removed;

    INLINE Rescaling(double top) : log_removed(top) {
        if (!is_plain(top)) return;
        int power = int(bits_of(top) >> 52) - 1023;
        factor = from_bits(u64(1023 - power) << 52), log_removed = power * 0.6931471805599453;
    }
    INLINE double operator()(double p) const {
        return is_plain(p) ? p * factor : from_log(p - finite_or_zero(log_removed));
    }
};
