// What every kernel uses. THREADS (per block) and WARP come from source.py.
// NVRTC has no standard headers.

using u16 = unsigned short;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#define INLINE __device__ __forceinline__

constexpr u32 ALL_LANES = 0xffffffffu;
constexpr int WARPS = THREADS / WARP;

INLINE double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }
INLINE int lane() { return threadIdx.x % WARP; }
INLINE int lanes_before(u32 lanes) { return __popc(lanes & ((1u << lane()) - 1)); }
INLINE i64 thread_number() { return i64(blockIdx.x) * THREADS + threadIdx.x; }
INLINE i64 warp_number() { return thread_number() / WARP; }
INLINE i64 thread_count() { return i64(gridDim.x) * THREADS; }
template <class T> INLINE T lesser(T a, T b) { return b < a ? b : a; }
template <class T> INLINE T greater(T a, T b) { return a < b ? b : a; }

// What one load can fetch.
template <class T> struct alignas(16) WideLoad {
    static constexpr int LENGTH = 16 / sizeof(T);
    T values[LENGTH];
};

// Calls step(c, value) for the `count` values at `own`, in order.
template <class T, class Step> INLINE void across_values(const T* own, int count, Step step) {
    int c = 0;
    if (count % WideLoad<T>::LENGTH == 0 && reinterpret_cast<u64>(own) % sizeof(WideLoad<T>) == 0)
        for (; c < count; c += WideLoad<T>::LENGTH) {
            auto loaded = *reinterpret_cast<const WideLoad<T>*>(own + c);
#pragma unroll
            for (int i = 0; i < WideLoad<T>::LENGTH; ++i) step(c + i, double(loaded.values[i]));
        }
#pragma unroll 1
    for (; c < count; ++c) step(c, double(own[c]));
}

// A C-ordered matrix of either float type. One of the two pointers is null.
struct Matrix {
    const float* floats;
    const double* doubles;
    i64 rows;
    int columns;

    INLINE double operator()(i64 row, int column) const {
        i64 at = row * columns + column;
        return floats ? double(floats[at]) : doubles[at];
    }
    // Calls use(values). A loop inside it can start several loads before it needs the first.
    template <class Use> INLINE void typed(Use use) const { floats ? use(floats) : use(doubles); }
    // Calls step(c, value) along a row. Where each lane has a row of its own, a load costs the same
    // whatever its width, so these are as wide as can be.
    template <class Step> INLINE void across(i64 row, Step step) const {
        typed([&](auto* values) { across_values(values + row * columns, columns, step); });
    }
};

// The items that a launch covers, one to a thread.
struct Span {
    i64 start;
    i64 stop;

    INLINE i64 item() const { return start + thread_number(); }
};

// In place of a Span, it lets the launcher cut each item's pass over its targets into pieces too.
// The launches for the same items are numbered by `stage`, and take the pieces in order.
struct Turn {
    i64 start;
    i64 stop;
    int stage;
    int n_pieces;
    u64* saved;

    INLINE i64 item() const { return start + thread_number(); }
    INLINE int piece() const { return stage % n_pieces; }
    // This launch takes the targets from edge(count, 0) up to edge(count, 1). Each row of blocks in
    // the grid has a part of its own.
    INLINE i64 edge(i64 count, int side) const {
        return count * (i64(blockIdx.y) * n_pieces + piece() + side) / (i64(gridDim.y) * n_pieces);
    }

    // A thread may hand up to 40 values, of 8 bytes each, to its next stage.
    template <class T> INLINE T& slot(int number) const {
        static_assert(sizeof(T) == sizeof(u64));
        i64 at = (i64(number) * gridDim.y + blockIdx.y) * (stop - start) + thread_number();
        return reinterpret_cast<T*>(saved)[at];
    }
    template <class... T> INLINE void save(T... values) const {
        int number = 0;
        if (saved) ((slot<T>(number++) = values), ...);
    }
    template <class... T> INLINE void restore(T&... values) const {
        int number = 0;
        if (stage) ((values = slot<T>(number++)), ...);
    }
};

// An array that may be absent, in which case every entry is one.
INLINE double or_one(const double* values, i64 at) { return values ? values[at] : 1.0; }

// The first of 0..count-1 for which `reached` holds, or count. It must hold from there on.
template <class Test> INLINE i64 first_where(i64 count, Test reached) {
    i64 low = 0;
    while (low < count) {
        i64 middle = low + (count - low) / 2;
        if (reached(middle)) count = middle;
        else low = middle + 1;
    }
    return low;
}

// Reductions run in a fixed order, so their bits repeat. Every lane must take part, and every lane
// gets the result. With `stride`, lanes combine only with those a multiple of it away.
template <class T, class Combine> INLINE T warp_reduce(T value, Combine combine, int stride = 1) {
    for (int gap = WARP / 2; gap >= stride; gap /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, gap));
    return value;
}

template <class T> INLINE T warp_sum(T value, int stride = 1) {
    return warp_reduce(value, [](T a, T b) { return a + b; }, stride);
}

template <class T> INLINE T warp_min(T value, int stride = 1) {
    return warp_reduce(value, [](T a, T b) { return lesser(a, b); }, stride);
}

template <class T> INLINE T warp_max(T value, int stride = 1) {
    return warp_reduce(value, [](T a, T b) { return greater(a, b); }, stride);
}

template <class T, class Combine> INLINE T block_reduce(T value, Combine combine) {
    __shared__ T parts[WARPS];
    value = warp_reduce(value, combine);
    __syncthreads();  // an earlier call may still be reading
    if (lane() == 0) parts[threadIdx.x / WARP] = value;
    __syncthreads();
    value = parts[0];
    for (int warp = 1; warp < WARPS; ++warp) value = combine(value, parts[warp]);
    return value;
}

INLINE double block_sum(double value) {
    return block_reduce(value, [](double a, double b) { return a + b; });
}

template <class T> INLINE T block_min(T value) {
    return block_reduce(value, [](T a, T b) { return lesser(a, b); });
}

template <class T> INLINE T block_max(T value) {
    return block_reduce(value, [](T a, T b) { return greater(a, b); });
}

// A reduction that is chosen at run time; see Reduction in groups.py.
struct Reduction {
    int kind;

    INLINE double neutral() const { return kind == 0 ? 0 : kind == 1 ? infinity() : -infinity(); }
    INLINE double operator()(double a, double b) const {
        return kind == 0 ? a + b : kind == 1 ? fmin(a, b) : fmax(a, b);
    }
};

// Doubles that are not negative are ordered as their bits are.
INLINE u64 bits_of(double value) { return u64(__double_as_longlong(value)); }
INLINE double from_bits(u64 bits) { return __longlong_as_double(i64(bits)); }

// These spare the float64 unit, which a workstation's GPU has little of. They too are for doubles
// that are not negative, and `whole` is for an integer under 2^31.
INLINE bool is_less(double a, double b) { return i64(bits_of(a)) < i64(bits_of(b)); }
INLINE double larger(double a, double b) { return is_less(a, b) ? b : a; }
INLINE int whole(double value) {
    int exponent = int(bits_of(value) >> 52) - 1023;
    return exponent < 0 ? 0 : int((bits_of(value) << 11 | 1ull << 63) >> (63 - exponent));
}

// The present value of a cell that other threads may be changing.
template <class T> INLINE T peek(const T* cell) { return *static_cast<const volatile T*>(cell); }

// Looking first spares most of the atomics, which would queue on a popular cell.
template <class T> INLINE void lower_to(T* cell, T value) {
    if (value < peek(cell)) atomicMin(cell, value);
}
