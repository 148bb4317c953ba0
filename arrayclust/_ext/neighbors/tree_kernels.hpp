// Distances between the points and boxes of a k-d tree. Euclidean ones stay squared. Each lane adds
// up its columns in order, so a box is never farther than a point inside it, even after rounding.
#pragma once
#include <cfloat>
#include <cmath>

#include "distances/curves.hpp"

#define INLINED __attribute__((always_inline))

namespace tree_kernels {

using V = simd::Vec<double>;
using Bits = simd::Vec<int64_t>;  // of doubles, which order as these do unless they are negative
using Mask = uint32_t;
constexpr int LANES = simd::lanes<double>;
constexpr int WIDTH = 32;  // the most points in a leaf or a packet: one for each bit of a Mask
constexpr int LIST = 4;
constexpr int VECTORS = 4;

enum Norm { SQUARES, SUM, LARGEST };

// Queries that walk the tree together. One takes only what is within its limit, and at exactly the
// limit only rows below its tie_row.
struct Packet {
    double limit[WIDTH], tie_row[WIDTH], core[WIDTH];
    double* columns;  // column j of query i is columns[j * WIDTH + i]
    int count;
};

// The least edges of a query, in order. A partner holds its row above its position's 32 bits.
struct EdgeList {
    double weights[LIST];
    int64_t partners[LIST];
};

SIMD_INLINE Mask first_bits(int count) { return Mask((uint64_t(1) << count) - 1); }

SIMD_INLINE int pop_bit(Mask* bits) {
    int lowest = __builtin_ctz(*bits);
    *bits &= *bits - 1;
    return lowest;
}

// Returns body(add, d), where add(total, difference) takes one more column into a distance. The
// commonest widths are passed as constants, so that the loops over them unroll.
template <class Body> SIMD_INLINE auto with_norm(Norm norm, ptrdiff_t d, Body body) {
    auto squares = [](auto total, auto gap) { return total + gap * gap; };
    if (norm == SQUARES && d == 2) return body(squares, std::integral_constant<ptrdiff_t, 2>{});
    if (norm == SQUARES && d == 3) return body(squares, std::integral_constant<ptrdiff_t, 3>{});
    if (norm == SQUARES) return body(squares, d);
    auto size = [](auto gap) { return gap < 0 ? -gap : gap; };
    if (norm == SUM) return body([=](auto total, auto gap) { return total + size(gap); }, d);
    return body([=](auto total, auto gap) { return total > size(gap) ? total : size(gap); }, d);
}

SIMD_INLINE double box_distance(Norm norm, ptrdiff_t d, const double* box, const double* x) {
    return with_norm(norm, d, [&](auto add, auto d) INLINED {
        double total = 0;
        for (ptrdiff_t j = 0; j < d; ++j) {
            double above = x[j] > box[j] ? x[j] : box[j];
            total = add(total, x[j] - (above < box[d + j] ? above : box[d + j]));
        }
        return total;
    });
}

SIMD_INLINE double gap_between(Norm norm, ptrdiff_t d, const double* box, const double* other) {
    return with_norm(norm, d, [&](auto add, auto d) INLINED {
        V total{};  // of vectors, whose `max` is never compiled to a branch
        for (ptrdiff_t j = 0; j < d; ++j) {
            V over = simd::splat(box[j] - other[d + j]), under = simd::splat(other[j] - box[d + j]);
            total = add(total, simd::max(simd::max(over, under), V{}));
        }
        return total[0];
    });
}

SIMD_INLINE V lane_numbers() {
    V numbers;
    for (int i = 0; i < LANES; ++i) numbers[i] = i;
    return numbers;
}

SIMD_INLINE double greatest_limit(const Packet& packet) {
    V greatest{};
    for (int i = 0; i < packet.count; i += LANES) {
        V limit = lane_numbers() < double(packet.count - i) ? simd::load(packet.limit + i) : V{};
        greatest = simd::max(greatest, limit);
    }
    return simd::greatest(greatest);
}

// The queries that may take a point from this box, given its least core distance and lowest row.
SIMD_INLINE Mask queries_near(Norm norm, ptrdiff_t d, const Packet& packet, const double* box,
                              double least_core, double lowest_row) {
    return with_norm(norm, d, [&](auto add, auto d) INLINED {
        Mask near = 0;
        for (int i = 0; i < packet.count; i += LANES) {
            V total{};
            for (ptrdiff_t j = 0; j < d; ++j) {
                V x = simd::load(packet.columns + j * WIDTH + i);
                V inside = simd::min(simd::max(x, simd::splat(box[j])), simd::splat(box[d + j]));
                total = add(total, x - inside);
            }
            total = simd::max(total, simd::splat(least_core));
            total = simd::max(total, simd::load(packet.core + i));
            // Where a tie would lose, this steps to the number before the limit; from 0, to NaN.
            Bits step = (Bits)(simd::load(packet.tie_row + i) <= lowest_row);
            near |= simd::at_most(total, (V)((Bits)simd::load(packet.limit + i) + step)) << i;
        }
        return near;
    });
}

// Writes the distances from x to the points of a leaf, raised to at least `core` and to the points'
// `cores` if there are any, and returns the points at which they are within `limit`.
SIMD_INLINE Mask points_near(Norm norm, ptrdiff_t d, const double* x, ptrdiff_t x_stride,
                             const double* leaf, ptrdiff_t stride, int count, double core,
                             const double* cores, double limit, double* out) {
    return first_bits(count) & with_norm(norm, d, [&](auto add, auto d) INLINED {
        Mask near = 0;
        for (int i = 0; i < (WIDTH > VECTORS * LANES ? count : 1); i += VECTORS * LANES) {
            V totals[VECTORS] = {};
            for (ptrdiff_t j = 0; j < d; ++j)
                for (int v = 0; v < VECTORS; ++v) {
                    V y = simd::load(leaf + j * stride + i + v * LANES);
                    totals[v] = add(totals[v], x[j * x_stride] - y);
                }
            for (int v = 0; v < VECTORS; ++v) {
                V total = simd::max(totals[v], simd::splat(core));
                if (cores) total = simd::max(total, simd::load(cores + i + v * LANES));
                simd::store(out + i + v * LANES, total);
                near |= simd::at_most(total, simd::splat(limit)) << (i + v * LANES);
            }
        }
        return near;
    });
}

// Under any other p, the searches go by the LARGEST difference, which no p-norm is less than. This
// raises the `hits` of points_near to their p-norms, and returns those that stay within `limit`.
__attribute__((noinline))
static Mask raise_to_p_norm(double p, ptrdiff_t d, const double* x, ptrdiff_t x_stride,
                            const double* leaf, ptrdiff_t stride, Mask hits, double limit,
                            double* out) {
    Mask near = 0;
    for (int i = 0; i < WIDTH; i += LANES) {
        if (!(hits >> i & first_bits(LANES))) continue;
        const V norms = curves::p_norm(d, p, [&](ptrdiff_t j) INLINED {
            return simd::abs(x[j * x_stride] - simd::load(leaf + j * stride + i));
        });
        const V total = simd::max(norms, simd::load(out + i));
        simd::store(out + i, total);
        near |= simd::at_most(total, simd::splat(limit)) << i;
    }
    return near & hits;
}

// An edge weighs the greater of its length and its ends' core distance, plus a share of its length.
SIMD_INLINE V tilted(V length, V core, double tilt) {
    return simd::max(length, core) + tilt * simd::min(length, simd::splat(DBL_MAX));  // never NaN
}

// Turns the lengths of edges to a leaf into `tilted` weights, and returns those within `limit`.
SIMD_INLINE Mask tilt_edges(double* edges, int count, double core, const double* cores, double tilt,
                            double limit) {
    Mask near = 0;
    for (int i = 0; i < count; i += LANES) {
        V both = simd::max(simd::splat(core), simd::load(cores + i));
        V weight = tilted(simd::load(edges + i), both, tilt);
        simd::store(edges + i, weight);
        near |= simd::at_most(weight, simd::splat(limit)) << i;
    }
    return near;
}

// Lists the least edges within a packet that is the whole leaf from `start` on, and limits it.
// `weigh(length, cores)` gives their weights. An edge's far end rides in the low bits of its weight
// through a sorting network. Returns the queries with edges that only those bits could tell apart:
// they get no list.
template <class Weigh>
SIMD_INLINE Mask list_within(Norm norm, ptrdiff_t d, Packet& packet, const int32_t* rows,
                             int32_t start, EdgeList* lists, Weigh weigh) {
    constexpr int64_t END = WIDTH - 1;
    // Keys stay normal and finite, and that of a query's edge to itself is the greatest.
    double floors[2 * WIDTH];
    for (double& floor : floors) floor = DBL_MIN;
    floors[WIDTH] = DBL_MAX;
    const V most = simd::splat(DBL_MAX);
    Mask tied = 0;
    for (int i = 0; i < packet.count; i += LANES) {
        V least[LIST + 1], weights[WIDTH];
        for (V& slot : least) slot = most;
        with_norm(norm, d, [&](auto add, auto d) INLINED {
            for (int64_t other = 0; other < packet.count; ++other) {
                V total{};
                for (const double* x = packet.columns; x < packet.columns + d * WIDTH; x += WIDTH)
                    total = add(total, simd::load(x + i) - x[other]);
                V cores = simd::max(simd::load(packet.core + i), simd::splat(packet.core[other]));
                V key = weights[other] = weigh(total, cores);
                key = simd::min(simd::max(key, simd::load(floors + WIDTH + i - other)), most);
                key = (V)(((Bits)key & ~END) | other);
                for (int slot = LIST; slot > 0; --slot)
                    least[slot] = simd::min(least[slot], simd::max(least[slot - 1], key));
                least[0] = simd::min(least[0], key);
            }
        });
        Mask ties = 0;
        Bits keys[LIST];
        for (int slot = 0; slot < LIST; ++slot) {
            keys[slot] = (Bits)least[slot];
            ties |= simd::at_most(least[slot + 1], (V)(keys[slot] | END));
        }
        // The next number up is over every weight with that key. After DBL_MAX, it is infinity.
        simd::store(packet.limit + i, (V)((keys[LIST - 1] | END) + 1));
        tied |= ties << i;
        for (Mask sure = ~ties & first_bits(LANES) & first_bits(packet.count - i); sure;) {
            const int lane = pop_bit(&sure);
            for (int slot = 0; slot < LIST; ++slot) {
                const int32_t other = keys[slot][lane] & END, position = start + other;
                lists[i + lane].weights[slot] = weights[other][lane];
                lists[i + lane].partners[slot] = int64_t(rows[position]) << 32 | position;
            }
        }
    }
    return tied & first_bits(packet.count);
}

SIMD_INLINE Mask list_own_leaf(Norm norm, ptrdiff_t d, Packet& packet, const int32_t* rows,
                               int32_t start, EdgeList* lists, bool has_cores, double tilt) {
    if (!has_cores)
        return list_within(norm, d, packet, rows, start, lists, [](V length, V) { return length; });
    return list_within(norm, d, packet, rows, start, lists,
                       [=](V length, V core) { return tilted(length, core, tilt); });
}

// For the LANES queries from `first` on: merges `count` values each into their `k` least ones, and
// leaves infinity in their place. Both arrays hold one row of WIDTH for each rank.
SIMD_INLINE void keep_least(double* least, int k, double* values, int count, int first) {
    const V infinity = simd::splat<double>(INFINITY);
    // Two values pass down the ranks together, which halves the loads and stores.
    for (double* pair = values + first; pair < values + count * WIDTH; pair += 2 * WIDTH) {
        V a = simd::load(pair), b = simd::load(pair + WIDTH);
        simd::store(pair, infinity), simd::store(pair + WIDTH, infinity);
        V low = simd::min(a, b), high = simd::max(a, b), above{}, two_above{};
        for (double* slot = least + first; slot < least + k * WIDTH; slot += WIDTH) {
            V old = simd::load(slot);
            V entering = simd::min(simd::max(above, low), simd::max(two_above, high));
            simd::store(slot, simd::min(old, entering));
            two_above = above, above = old;
        }
    }
}

// Takes the `hits` in a leaf into the list. No branch depends on a weight, since none would be
// predictable.
SIMD_INLINE void insert(EdgeList& list, Mask hits, const double* weights, const int32_t* rows,
                        int32_t start) {
    typename simd::Pack<double, LIST>::type w;
    typename simd::Pack<int64_t, LIST>::type p;
    std::memcpy(&w, list.weights, sizeof w), std::memcpy(&p, list.partners, sizeof p);
    do {
        int hit = pop_bit(&hits);
        auto weight = weights[hit] - decltype(w){};
        auto partner = (int64_t(rows[start + hit]) << 32 | (start + hit)) - decltype(p){};
        decltype(w) w_before{-1.0, w[0], w[1], w[2]};
        decltype(p) p_before{0, p[0], p[1], p[2]};
        auto moves = (weight < w_before) | ((weight == w_before) & (partner < p_before));
        auto changes = (weight < w) | ((weight == w) & (partner < p));
        p = moves ? p_before : changes ? partner : p;
        w = moves ? w_before : changes ? weight : w;
    } while (hits);
    std::memcpy(list.weights, &w, sizeof w), std::memcpy(list.partners, &p, sizeof p);
}

template <class Test> SIMD_INLINE Mask where(int count, Test test) {
    Mask bits = 0;
    for (int i = 0; i < WIDTH; i += LANES) bits |= test(i) << i;
    return bits & first_bits(count);
}

SIMD_INLINE Mask at_most(const double* a, const double* b, int count) {
    return where(count, [&](int i) { return simd::at_most(simd::load(a + i), simd::load(b + i)); });
}

SIMD_INLINE void take_roots(double* values, int count) {
    for (int i = 0; i < count; i += LANES)
        simd::store(values + i, simd::sqrt(simd::load(values + i)));
}

SIMD_INLINE Mask equal(const double* values, double value, int count) {
    return where(count, [&](int i) {
        V a = simd::load(values + i), b = simd::splat(value);
        return simd::at_most(a, b) & simd::at_most(b, a);
    });
}

SIMD_INLINE Mask differ(const int32_t* labels, int32_t label) {
    Mask bits = 0;
    for (int i = 0; i < WIDTH; i += simd::lanes<float>) {
        auto other = __builtin_convertvector(simd::load(labels + i) != label, simd::Vec<float>);
        bits |= simd::at_most(other, simd::splat(-1.0f)) << i;
    }
    return bits;
}

// The least and the greatest of the values whose marks are not NaN.
SIMD_INLINE void extremes(const double* values, const double* marks, int count, double* least,
                          double* greatest) {
    V low = simd::splat<double>(INFINITY), high = -low, position = lane_numbers();
    for (int i = 0; i < WIDTH; i += LANES) {
        V mark = simd::load(marks + i);
        V value = position < double(count - i) ? simd::load(values + i) : simd::splat<double>(NAN);
        value = mark == mark ? value : mark;
        low = simd::min(value, low), high = simd::max(value, high);
    }
    *least = simd::least(low), *greatest = simd::greatest(high);
}

}  // namespace tree_kernels
