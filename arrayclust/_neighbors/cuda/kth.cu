// The key within which a point's neighbors weigh k. It takes a few searches and no memory,
// whatever k is: each one counts the keys that are still in question into bins, and keeps a bin.
#include "bvh.cuh"

constexpr int BINS = 32, SCALARS = 8;

// The first search meets any points that weigh k, which bounds the rounded key. The next ones
// narrow that down to one value. The true key lies in the band around it, and the rest find it.
constexpr i64 BOUNDING = 0, ROUNDED = 1, FIRST_EXACT = 2, EXACT = 3;

// All arrays go by position.
KERNEL kth_key(Turn turn, Bvh tree, double k, const double* weights, const double* node_weights,
               double* keys) {
    __shared__ double bins[BINS][THREADS];
    i64 i = turn.item(), phase = BOUNDING;
    if (i >= turn.stop) return;
    Search search(tree, tree.points(), i);
    // Keys are taken as their bits. `below` is the weight under `low`.
    u64 low = 0, high = __float_as_uint(endless()), least = 0, greatest = 0, rounded = 0;
    double below = 0, met = 0;
    turn.restore(low, high, least, greatest, below, met, phase, rounded);
    while (low < high) {
        int shift = 0;
        while ((high - low) >> shift >= BINS) ++shift;
        for (int bin = 0; bin < BINS; ++bin)
            bins[bin][threadIdx.x] = turn.piece() ? turn.slot<double>(SCALARS + bin) : 0;
        if (!turn.piece()) least = high, greatest = low;
        // The points under the rounded k-th key weigh less than k. Those up to `sure` are also no
        // farther than any of the others, so they count as below with no need for their true keys.
        float sure = -endless(), most = __uint_as_float(u32(high));
        if (phase > ROUNDED) {
            float key = __uint_as_float(u32(rounded));
            sure = search.band.sure_key(search.band.least_length(key));
            most = search.band.rival_key(key);
        }
        auto add = [&](u64 from, u64 to, double weight) {
            if (!is_less(0, weight) || !is_less(met, k)) return;
            if (phase == BOUNDING) met += weight;
            else bins[(from - low) >> shift][threadIdx.x] += weight;
            least = lesser(least, from), greatest = greater(greatest, to);
        };
        search.run(
            turn, most,
            [&](i64 node, float near) {
                if (phase == BOUNDING) return is_less(met, k);
                float far = search.farthest(node);
                if (far <= sure) {
                    if (phase == FIRST_EXACT) below += node_weights[node];
                    return false;
                }
                if (near <= sure) return true;
                u64 from = __float_as_uint(near), to = __float_as_uint(far);
                if (phase > ROUNDED) {
                    from = bits_of(search.exact(NEAREST, node));
                    to = bits_of(search.exact(FARTHEST, node));
                }
                if (from > high || to < low) return false;
                if (from < low || to > high || (from - low) >> shift != (to - low) >> shift)
                    return true;
                add(from, to, node_weights[node]);
                return false;
            },
            [&](i64 j, float key) {
                if (key <= sure) {
                    if (phase == FIRST_EXACT) below += or_one(weights, j);
                    return;
                }
                u64 bits = __float_as_uint(key);
                // A precomputed zero may have a sign.
                if (phase > ROUNDED) bits = bits_of(search.exact(j)) << 1 >> 1;
                if (low <= bits && bits <= high) add(bits, bits, or_one(weights, j));
            });
        if (turn.piece() + 1 < turn.n_pieces) {
            for (int bin = 0; bin < BINS; ++bin)
                turn.slot<double>(SCALARS + bin) = bins[bin][threadIdx.x];
            break;
        }
        if (phase == BOUNDING) {
            if (is_less(met, k)) low = high = bits_of(infinity()), phase = EXACT;
            else high = greatest, met = 0, phase = ROUNDED;
        } else {
            // If rounding leaves the sum short of k, the last bin with any weight stands.
            u64 chosen = 0;
            double held = 0;
#pragma unroll 1
            for (int bin = 0; bin < BINS; ++bin) {
                if (!is_less(0, bins[bin][threadIdx.x])) continue;
                below += held, held = bins[bin][threadIdx.x], chosen = bin;
                if (!is_less(below + held, k)) break;
            }
            high = lesser(greatest, low + ((chosen + 1) << shift) - 1);
            low = greater(least, low + (chosen << shift));
            if (phase == FIRST_EXACT) phase = EXACT;
        }
        if (phase == ROUNDED && low >= high)
            rounded = high, low = 0, high = bits_of(infinity()), below = 0, phase = FIRST_EXACT;
        if (turn.n_pieces > 1) break;
    }
    turn.save(low, high, least, greatest, below, met, phase, rounded);
    keys[i] = from_bits(high);
}
